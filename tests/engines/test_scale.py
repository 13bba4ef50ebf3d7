"""Batches, shards and spilling, each against the plain in-memory run."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import CLEAN, COMMAND, process, write
from reference import sample
from scenarios import EVERYTHING, ROW_WORK, assert_same, posix_only, row_work, shaped, spark_folder
from sklearn.metrics import roc_auc_score

from rocpr_cli import evaluate
from rocpr_cli.engines import sorted_runs, store
from rocpr_cli.inputs.files import sources, text
from rocpr_cli.inputs.join.by_position import PositionJoin
from rocpr_cli.support import budget, partitions


@pytest.fixture
def spills(monkeypatch):
    """Makes a small file spill into many runs and stretches, and counts the runs."""
    monkeypatch.setattr(text, "CHUNK_BYTES", 40_000)
    monkeypatch.setattr(sorted_runs, "INDEX_STRIDE", 64)
    monkeypatch.setattr(store, "MERGE_ROWS", 2048)
    spilled, spill = [], sorted_runs.SortedRun.spill
    monkeypatch.setattr(
        sorted_runs.SortedRun,
        "spill",
        lambda run, scratch: spilled.append(1) or spill(run, scratch),
    )
    return spilled


@pytest.mark.parametrize("shape", ["shuffled", "sorted", "by class", "skewed", "one score"])
@pytest.mark.parametrize(
    "options", [{}, {"weight": "w", "by": "site"}, {"prevalence": 0.01, "count": "site"}], ids=str
)
def test_a_spilled_run_equals_the_run_in_memory(spills, shape, options):
    path = write(shaped(shape, 9000 if "by" in options else 30_000))  # slices spill far sooner
    held = evaluate(path, curve=True, **EVERYTHING, **options)
    assert not spills
    jobs = 2 if shape == "shuffled" else 1  # threads crawl on pieces this small
    spilled = evaluate(path, memory="256K", jobs=jobs, curve=True, **EVERYTHING, **options)
    assert len(spills) > 10
    assert_same(spilled.to_frame(), held.to_frame())
    assert_same(spilled.curve(), held.curve())
    for kind in ("pr", "calibration"):
        lines = (report.figure(kind).axes[0].lines for report in (spilled, held))
        for ours, theirs in zip(*lines, strict=True):
            np.testing.assert_allclose(ours.get_xydata(), theirs.get_xydata(), rtol=1e-12)


@pytest.mark.parametrize("name", ROW_WORK)
def test_joins_pairs_and_clusters_spill_and_equal_the_run_in_memory(spills, name, monkeypatch):
    path, options = row_work(name)
    held = evaluate(path, **options)
    shelved, spill = [], partitions._OnDisk
    monkeypatch.setattr(partitions, "_OnDisk", lambda *kept: shelved.append(1) or spill(*kept))
    monkeypatch.setattr(budget, "_MIN_PARTITION_BYTES", 50_000)
    spilled = evaluate(path, memory="64K", **options)
    assert len(shelved) > 10 or name == "labels by position"
    assert_same(spilled.to_frame(), held.to_frame())
    assert spilled.warnings == held.warnings


@pytest.mark.parametrize("name", ["three files by position", "baseline of the kept rows"])
def test_rows_meet_their_partners_across_partitions(spills, name, monkeypatch):
    path, options = row_work(name)
    edges, views = {}, PositionJoin.joined_partitions

    def noting_edges(join, files, partition_bytes):
        edges.update({role: tuple(file.edges) for role, file in files.items()})
        return views(join, files, partition_bytes)

    monkeypatch.setattr(PositionJoin, "joined_partitions", noting_edges)
    monkeypatch.setattr(budget, "_MIN_PARTITION_BYTES", 10_000)
    report = evaluate(path, memory="64K", **options)
    assert len(set(edges.values())) == 3 and all(len(own) > 3 for own in edges.values())

    kept = pd.read_csv(row_work("paired")[0]).query("site != 2")  # all the columns in one file
    one_table = evaluate(kept, label="label", score="score", baseline_score="old")
    assert report["auc.baseline"] == pytest.approx(roc_auc_score(kept.label, kept.old))
    for measure in ("rows", "auc", "auc.delta_low", "auc.delta_high"):
        assert report[measure] == pytest.approx(one_table[measure], rel=1e-12)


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


@posix_only
@pytest.mark.parametrize("name", ["gate", "by position", "classes", None])
def test_a_full_disk_gets_a_clear_error(name):
    """The system refuses the write, as it does when a disk fills."""
    import resource

    path, options = row_work(name, 60_000) if name else (write(shaped("sorted", 60_000)), {})
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    write("old", "r.json")
    ran = process(
        *(path, *flags, "--memory", "256K", "-o", "r.json"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )
    assert ran.refused("cannot write to the temporary folder", "TMPDIR")
    report = json.loads(Path("r.json").read_text())
    assert not report["passed"] and "temporary folder" in report["errors"][0]["message"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_device_with_no_space_is_named_as_such(rocpr, spills, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: open("/dev/full", "r+b", 0))  # noqa: SIM115
    assert rocpr(write(shaped("sorted")), "--memory 256K").refused("No space left", "TMPDIR")


@posix_only
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
@pytest.mark.parametrize("nth", [1, 12])
def test_a_signal_during_a_spill_leaves_nothing(tmp_path, number, status, nth):
    (folder := tmp_path / "tmp").mkdir()
    script = (
        "import itertools, os, time\n"
        "from rocpr_cli.support.scratch import ScratchFile\n"
        "from rocpr_cli.cli.main import run\n"
        "append, calls = ScratchFile.append, itertools.count(1)\n"
        "def signalling(scratch, data):\n"
        f"    if next(calls) == {nth}:\n"
        f"        os.kill(os.getpid(), {int(number)})\n"
        "    return append(scratch, data)\n"
        "ScratchFile.append = signalling\n"
        "run()\n"
    )
    path, _ = row_work("gate")
    flags = "--truth truth.csv --id id --baseline old.csv --cluster user --memory 64K -o r.json"
    done = subprocess.run(
        [sys.executable, "-c", script, path, *flags.split()],
        capture_output=True,
        env=os.environ | {"TMPDIR": str(folder)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert (done.returncode, done.stdout, done.stderr) == (status, b"", b"")
    assert not list(folder.iterdir()) and not os.path.exists("r.json")


@pytest.mark.parametrize(
    "flags", ["", "--baseline-score w", "--cluster site", "--baseline copy.csv"]
)
def test_the_bootstrap_says_what_it_needs(rocpr, monkeypatch, flags):
    monkeypatch.setattr(budget, "MIN_BUDGET", budget.PROCESS_BYTES + budget.MB)
    write(shaped("sorted"), "copy.csv")
    assert rocpr(write(shaped("sorted")), "--memory 1M --interval bootstrap", flags).refused(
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
    ran = rocpr("a.csv b.csv --pool --by g --print group,rows,auc")
    assert ran.rows == [["all", 4, 0.75], ["g=1", 4, 0.75]] and not ran.err
