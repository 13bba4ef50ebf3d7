"""Batches, shards, spilling and a real Dask cluster, each against the plain in-memory run."""

import errno
import gzip
import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import CLEAN, COMMAND, process, write
from distributed import Client, LocalCluster, WorkerPlugin
from reference import sample

from rocpr_cli import InputError, evaluate
from rocpr_cli.engines import collect, dask_client, runs, store
from rocpr_cli.engines import dask_reading as cluster
from rocpr_cli.inputs.files import sources, text
from rocpr_cli.support import budget

EVERYTHING = {
    "at": ["youden", "max_f1", "max_mcc", "precision=0.6", "recall=0.9", "top=5%", "cost=1:4", 0.5],
    "measure": "auc.se,ap.se,eer,ks,brier,ece,pauc@fpr=0.2,oe,ne,calibration_slope,"
    "calibration_intercept,net_benefit,dor,threshold@eer,threshold.low@npv=0.8,"
    "threshold.low@precision=0.6,threshold.low@fpr=0.1",
}
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and rlimits")


def shaped(shape, rows=30_000):
    generator = np.random.default_rng(0)
    frame = sample(1, rows).assign(
        w=generator.uniform(0.1, 3, rows).round(3), site=generator.integers(4, size=rows)
    )
    if shape == "one score":
        frame.loc[generator.random(rows) < 0.9, "score"] = 0.5
    if shape == "skewed":
        frame["score"] **= 40
    return frame.sort_values({"sorted": "score", "by class": "label"}.get(shape, "w"))


def assert_same(got, want):
    assert list(got.columns) == list(want.columns)
    for name in want.columns.drop("file", errors="ignore"):
        if want[name].dtype.kind == "f" and not name.startswith("threshold"):
            np.testing.assert_allclose(
                got[name], want[name], rtol=1e-12, atol=1e-12 * want[name].abs().max(), err_msg=name
            )
        else:
            assert got[name].equals(want[name]), name


@pytest.fixture
def spills(monkeypatch):
    """Makes a small file spill into many runs and stretches, and counts the runs."""
    monkeypatch.setattr(text, "CHUNK_BYTES", 40_000)
    monkeypatch.setattr(runs, "STRIDE", 64)
    monkeypatch.setattr(store, "STRETCH_ROWS", 4096 * 40)
    spilled, spill = [], runs.Run.spill
    monkeypatch.setattr(
        runs.Run, "spill", lambda run, scratch: spilled.append(1) or spill(run, scratch)
    )
    return spilled


@pytest.mark.parametrize("shape", ["shuffled", "sorted", "by class", "skewed", "one score"])
@pytest.mark.parametrize(
    "options", [{}, {"weight": "w", "by": "site"}, {"prevalence": 0.01, "count": "site"}], ids=str
)
def test_a_spilled_run_equals_the_run_in_memory(spills, shape, options):
    path = write(shaped(shape))
    held = evaluate(path, curve=True, **EVERYTHING, **options)
    assert not spills
    spilled = evaluate(path, memory="256K", curve=True, **EVERYTHING, **options)
    assert len(spills) > 10
    assert_same(spilled.to_frame(), held.to_frame())
    assert_same(spilled.curve(), held.curve())
    for kind in ("pr", "calibration"):
        lines = (report.figure(kind).axes[0].lines for report in (spilled, held))
        for ours, theirs in zip(*lines, strict=True):
            np.testing.assert_allclose(ours.get_xydata(), theirs.get_xydata(), rtol=1e-12)


def test_a_large_pipe_spills_and_leaves_nothing(tmp_path):
    path = write(shaped("sorted", 100_000))
    (folder := tmp_path / "tmp").mkdir()
    piped = process(
        "--memory",
        "1M",
        "--print",
        "auc,tp",
        input=path.read_bytes(),
        env=os.environ | {"TMPDIR": str(folder)},
    )
    report = evaluate(path)
    assert piped.rows == [[report["auc"], report["tp"]]] and not list(folder.iterdir())


@posix_only
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_ends_the_run_silently_and_leaves_nothing(tmp_path, number, status):
    (folder := tmp_path / "tmp").mkdir()
    run = subprocess.Popen(
        [*COMMAND, "-", "-o", "r.json"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(folder)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    run.stdin.write(CLEAN.encode() * 40_000)  # returns once rocpr has been copying it aside
    run.send_signal(number)
    assert (run.communicate(timeout=60)[1], run.returncode) == (b"", status)
    assert [path.name for path in tmp_path.rglob("*")] == ["tmp"]


def test_a_full_disk_gets_a_clear_error(rocpr, spills, monkeypatch):
    class Full(tempfile.SpooledTemporaryFile):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Full())
    assert rocpr(write(shaped("sorted")), "--memory 256K").refused("No space left", "TMPDIR")


@pytest.mark.parametrize(
    "flags", ["--interval bootstrap", "--baseline-score w", "--cluster site", "--baseline data.csv"]
)
def test_what_cannot_spill_says_what_it_needs(rocpr, monkeypatch, flags):
    monkeypatch.setattr(budget, "SMALLEST", budget.PROCESS + budget.MB)
    assert rocpr(write(shaped("sorted")), "--memory 1M", flags).refused(
        "needs", "M of memory", "--memory"
    )


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/pods/job\n",
            "sys/fs/cgroup/pods/job/memory.max": "max\n",
            "sys/fs/cgroup/pods/memory.max": f"{1 << 29}\n",
            "sys/fs/cgroup/pods/job/cpu.max": "250000 100000\n",
            "sys/fs/cgroup/pods/cpu.max": "max 100000\n",
        },
        {
            "proc/self/cgroup": "4:memory:/job\n3:cpu,cpuacct:/job\n",
            "sys/fs/cgroup/memory/job/memory.limit_in_bytes": f"{1 << 29}\n",
            "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us": "250000\n",
            "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us": "100000\n",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "-1\n",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
        },
    ],
    ids=["cgroup v2", "cgroup v1"],
)
def test_a_container_limits_memory_and_cores(files, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert budget.machine_cores(tmp_path) == 64 and budget.machine_memory(tmp_path) > 1 << 29
    for name, content in files.items():
        write(content, name)
    assert (budget.machine_cores(tmp_path), budget.machine_memory(tmp_path)) == (3, 1 << 29)


@pytest.fixture
def many_files():
    paths = [write(sample(seed, 50), f"runs/r{seed:03}/p.csv") for seed in range(110)]
    write("label,score\n", "runs/r050/p.csv")
    write("notes", "runs/README.md")
    return paths


def test_a_batch_keeps_its_order_and_survives_a_bad_file(rocpr, many_files):
    parallel = process("runs", "-f", "json", "-j", "2", "-o", "r.csv")
    assert parallel.status == 2 and "r050" in parallel.err
    assert parallel.out == rocpr("runs/*/p.csv -f json -j 1").out
    assert [Path(r["file"]) for r in parallel.json["results"]] == many_files[:50] + many_files[51:]
    assert len(parallel.json["errors"]) == 1 and len(pd.read_csv("r.csv")) == 109


def test_a_leaderboard_has_short_names_in_order_of_auc(rocpr, many_files):
    best = max(many_files[:5], key=lambda path: evaluate(path)["auc"])
    lines = rocpr("runs/r00[0-4]/*.csv").out.splitlines()
    assert next(line for line in lines if line.startswith("r0")).split()[0] == best.parent.name


def test_a_bad_file_outranks_a_failed_gate(rocpr, clean):
    assert rocpr(clean, "gone.csv --require auc>1").status == 2
    assert rocpr("*.tsv").refused("matches no files")


def test_shared_files_are_read_once(rocpr, monkeypatch):
    frame = sample(0).assign(id=range(60))
    for name in ("a.csv", "b.csv", "old.csv"):
        write(frame[["id", "score"]], name)
    write(frame[["id", "label"]], "truth.csv")
    write(frame, "tune.csv")
    opened, reopen = [], sources.Source.open
    monkeypatch.setattr(
        sources.Source, "open", lambda source: opened.append(source.name) or reopen(source)
    )
    flags = "--truth truth.csv --id id --baseline old.csv --tune-on tune.csv"
    assert rocpr("a.csv", flags).status == 0
    once = [name for name in opened if name != "a.csv"]
    opened.clear()
    assert rocpr("a.csv b.csv", flags).status == 0
    assert [name for name in opened if name not in ("a.csv", "b.csv")] == once


def spark_folder(frame):
    write("", "out/_SUCCESS")
    write(b"\0\1", "out/.part-0.crc")
    write("", "out/part-0.csv")
    write(frame[:0], "out/part-1.csv")
    write(frame[frame.label == 0][frame.columns[::-1]], "out/part-2.csv")
    positives = frame[frame.label == 1]
    write(
        gzip.compress(positives[:9].to_csv(sep=";", decimal=",", index=False).encode()),
        "out/part-3.csv.gz",
    )
    positives[9:].to_parquet("out/part-4.parquet", row_group_size=500)
    return "out"


def test_shards_pool_into_one_data_set(rocpr):
    frame = shaped("shuffled", 3000)
    pooled = evaluate(spark_folder(frame), pool=True, by="site", **EVERYTHING)
    assert_same(pooled.to_frame(), evaluate(frame, by="site", **EVERYTHING).to_frame())
    write(frame, "out/_temporary/0/part-2.csv")
    assert rocpr("out out/_temporary --print rows --pool").rows == [[6000]]
    assert rocpr("out/* --pool --print rows").rows == [[3000]]
    write("label,other\n1,0.5\n", "out/part-5.csv")
    assert rocpr("out --pool").refused("part-5.csv", "'score'")
    write("label,score\n1,50%\n", "out/part-5.csv")
    assert rocpr("out --pool").refused("part-5.csv", "percentages")
    assert rocpr("out/part-2.csv out/part-2.csv --pool").refused("twice")


def test_shards_may_spell_labels_and_slices_differently(rocpr):
    write("label,score,g\n1,.9,1\n0,.8,1\n", "a.csv")
    write("label,score,g\nTrue,.7,1.0\nFalse,.1,1.0\n", "b.csv")
    ran = rocpr("a.csv b.csv --pool --by g --print auc")
    assert ran.rows[0] == [0.75] and "'1' and '1.0'" in ran.err


@pytest.fixture(scope="module")
def dask():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            **options,
        ) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def address(dask, monkeypatch):
    monkeypatch.setattr(cluster, "PART_BYTES", (100_000, 100_000))
    dask.wait_for_workers(2, timeout=60)
    return dask.scheduler.address


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ("sorted", {}),
        ("one score", {"by": "site"}),
        ("skewed", {"weight": "w", "by": "site", "shared_threshold": True}),
    ],
)
def test_a_cluster_equals_the_local_run(address, shape, options, monkeypatch):
    path = write(shaped(shape))
    local = evaluate(path, curve=True, **EVERYTHING, **options)
    monkeypatch.setattr(collect.Collector, "add", lambda *_: pytest.fail("rows reached the client"))
    remote = evaluate(path, scheduler=address, curve=True, **EVERYTHING, **options)
    assert_same(remote.to_frame(), local.to_frame())
    assert_same(remote.curve(), local.curve())


def test_a_cluster_reads_shards_and_quoted_line_breaks(address):
    frame = shaped("shuffled")
    want = evaluate(frame).to_frame()
    assert_same(evaluate(spark_folder(frame), pool=True, scheduler=address).to_frame(), want)
    notes = np.where(np.arange(len(frame)) > 9000, "a\n1,0.5,1,1,b\nc", "plain")
    assert_same(evaluate(write(frame.assign(note=notes)), scheduler=address).to_frame(), want)


def test_a_cluster_gives_the_whole_model_and_the_micro_average(address, monkeypatch):
    monkeypatch.setattr(cluster, "PART_BYTES", (50_000, 50_000))
    generator = np.random.default_rng(0)
    records = np.zeros(9000, [("label", "i8"), ("logits", "f4", 3), ("site", "i8")])
    records["label"], records["site"] = generator.integers(3, size=(2, 9000))
    records["logits"] = generator.normal(size=(9000, 3)) + np.eye(3)[records["label"]]
    np.save("all.npy", records)
    options = {"logits": True, "average": "micro,macro", "by": "site", "interval": "none"}
    spread = evaluate("all.npy", scheduler=address, **options).to_frame()
    assert_same(spread, evaluate("all.npy", **options).to_frame())
    assert spread.top1.count() == 4


def test_a_cluster_reports_the_line_of_a_bad_cell(address):
    path = write(shaped("sorted").to_csv(index=False) + "1,oops,1,1\n")
    with pytest.raises(InputError, match="line 30002: 'oops'"):
        evaluate(path, scheduler=address)


def test_a_batch_fans_out_over_a_cluster(rocpr, address, many_files):
    flags = "runs/r0[45]* -f json --interval bootstrap --resamples 20"
    remote = process(*flags.split(), "--scheduler", address)
    assert (remote.status, remote.out) == (2, rocpr(flags).out)


def test_a_killed_worker_changes_nothing(dask, address, tmp_path):
    class DieOnce(WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if finish == "executing" and "_sort_partition" in str(key):
                try:
                    (tmp_path / "killed").touch(exist_ok=False)
                except FileExistsError:
                    return
                os._exit(1)

    path = write(shaped("shuffled"))
    dask.register_plugin(DieOnce(), name="die")
    try:
        remote = evaluate(path, scheduler=address, by="site", **EVERYTHING)
    finally:
        dask.wait_for_workers(2, timeout=60)
        dask.unregister_worker_plugin("die")
    assert (tmp_path / "killed").exists()
    assert_same(remote.to_frame(), evaluate(path, by="site", **EVERYTHING).to_frame())


def test_an_unreachable_scheduler_or_a_missing_extra(rocpr, clean, monkeypatch):
    monkeypatch.setattr(dask_client, "CONNECT_SECONDS", 0.5)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        flag = f"--scheduler tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        assert rocpr(clean, flag).refused("cannot reach")
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert rocpr(clean, flag).refused("cluster extra")
