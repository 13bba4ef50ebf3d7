"""A real Dask cluster on loopback, against the local run."""

import json
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from conftest import COMMAND, process, write
from dask import config as dask_config
from distributed import Client, LocalCluster, WorkerPlugin
from scenarios import EVERYTHING, ROW_WORK, assert_same, posix_only, row_work, shaped, spark_folder

from rocpr_cli import InputError, evaluate
from rocpr_cli.engines import collect, dask_cluster, dask_engine, local
from rocpr_cli.support.budget import Budget


@pytest.fixture(scope="module")
def dask():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with (
        # Else a worker that is down again 15 s after an earlier death is taken as gone for good.
        dask_config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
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
    monkeypatch.setattr(dask_engine, "SMALLEST_PARTITION", 1)
    monkeypatch.setattr(dask_engine, "worker_memory", lambda _: 1)  # so that parts are small
    dask.wait_for_workers(2, timeout=60)
    return dask.scheduler.address


@pytest.mark.parametrize("name", ROW_WORK)
def test_joins_pairs_and_clusters_are_spread_and_equal_the_local_run(address, name, monkeypatch):
    path, options = row_work(name)
    here = evaluate(path, **options)
    for owner, method in ((collect.Collector, "add"), (local.Engine, "read_partitions")):
        monkeypatch.setattr(owner, method, lambda *_: pytest.fail("rows reached the client"))
    spread = evaluate(path, scheduler=address, **options)
    assert_same(spread.to_frame(), here.to_frame())
    assert spread.warnings == here.warnings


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
    assert_same(*(report.curve().loc[:, :"j"] for report in (remote, local)))


def test_a_cluster_reads_shards_and_quoted_line_breaks(address):
    frame = shaped("shuffled")
    want = evaluate(frame).to_frame()
    assert_same(evaluate(spark_folder(frame), pool=True, scheduler=address).to_frame(), want)
    notes = np.where(np.arange(len(frame)) > 9000, "a\nb\n1,0.5,1,1,c\nd", "plain")
    assert_same(evaluate(write(frame.assign(note=notes)), scheduler=address).to_frame(), want)
    only_rows = np.where(np.arange(len(frame)) == 9001, "a\n1,0.5,1,1,b", "plain")
    with pytest.raises(InputError, match="line 9003: quotes enclose"):
        evaluate(write(frame.assign(note=only_rows)), scheduler=address)


def test_a_cluster_gives_the_whole_model_and_the_micro_average(address):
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


@pytest.mark.parametrize(
    ("name", "task"),
    [
        ("join", "match_part"),
        ("gate", "shuffle"),
        ("gate", "unsort_influences"),
        ("giant cluster", "number"),
        ("paired", "merge"),
        ("best", "unmerge_influences"),
        ("classes", "call_on_sliced_rows"),
    ],
)
def test_a_killed_worker_changes_nothing(dask, address, tmp_path, name, task):
    class DieOnce(WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if finish == "executing" and task in str(key):
                try:
                    (tmp_path / "killed").touch(exist_ok=False)
                except FileExistsError:
                    return
                os._exit(1)

    path, options = row_work(name)
    dask.register_plugin(DieOnce(), name="die")
    try:
        remote = evaluate(path, scheduler=address, **options)
    finally:
        dask.wait_for_workers(2, timeout=60)
        dask.unregister_worker_plugin("die")
    assert (tmp_path / "killed").exists()
    assert_same(remote.to_frame(), evaluate(path, **options).to_frame())


def test_an_unreachable_scheduler_or_a_missing_extra(rocpr, clean, monkeypatch):
    monkeypatch.setattr(dask_cluster, "CONNECT_SECONDS", 0.5)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        flag = f"--scheduler tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        assert rocpr(clean, flag).refused("cannot reach")
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert rocpr(clean, flag).refused("dask extra")


@contextmanager
def busy_run(tmp_path):
    """A scheduler, a worker, and the command with a task on that worker that does not end."""
    (stall := tmp_path / "stall.py").write_text(
        "import pathlib, time, rocpr_cli.engines.dask_engine as reading\n"
        "reading._scan_blocks = lambda *_: pathlib.Path('busy').touch() or time.sleep(99)\n"
    )
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{free.getsockname()[1]}"
    local_only = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--host", "127.0.0.1"]
    dask = [sys.executable, "-m", "dask"]
    commands = (
        [*dask, "scheduler", *local_only, "--port", address.rpartition(":")[2]],
        [*dask, "worker", address, *local_only, "--no-nanny", "--preload", str(stall)],
    )
    started = [subprocess.Popen(one, stderr=subprocess.DEVNULL) for one in commands]
    try:
        with Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=60)
        run = subprocess.Popen(
            [*COMMAND, write(shaped("shuffled", 100)), "-o", "r.json", "--scheduler", address],
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        started.append(run)
        while not os.path.exists("busy") and run.poll() is None:
            time.sleep(0.05)
        yield started
    finally:
        for one in started:
            one.kill()
            one.wait()


@posix_only
@pytest.mark.parametrize(
    ("victim", "number", "status", "said"),
    [
        (0, signal.SIGTERM, 2, "stopped"),
        (0, 9, 2, "stopped"),
        (1, 9, 2, "no worker is left"),
        (2, signal.SIGINT, 130, ""),
        (2, signal.SIGTERM, 143, ""),
    ],
    ids=["scheduler ends", "scheduler dies", "last worker dies", "interrupt", "terminate"],
)
def test_a_run_that_cannot_go_on_stops_cleanly(tmp_path, victim, number, status, said):
    with busy_run(tmp_path) as processes:
        processes[victim].send_signal(number)
        _, errors = processes[2].communicate(timeout=60)
    assert (processes[2].returncode, len(errors.splitlines())) == (status, bool(said)), errors
    assert said in errors and os.path.exists("r.json") == bool(said)
    if said:
        report = json.loads(Path("r.json").read_text())
        assert not report["passed"] and said in report["errors"][0]["message"]


@pytest.mark.parametrize("name", ["one_group.parquet", "all.csv.gz", "all.feather"])
def test_a_file_that_cannot_be_entered_midway_is_still_shared_out(address, name, monkeypatch):
    frame = shaped("shuffled", 200_000)[["label", "score", "w"]]
    getattr(frame.reset_index(drop=True), f"to_{name.split('.')[1]}")(name)
    shares, count = [], dask_engine.DaskEngine._split_table
    monkeypatch.setattr(
        dask_engine.DaskEngine,
        "_split_table",
        lambda *given: shares.extend(count(*given)) or shares,
    )
    monkeypatch.setattr(Budget, "partition_bytes", 1 << 19)
    spread = evaluate(name, weight="w", scheduler=address)
    assert len(shares) > 2
    assert_same(spread.to_frame(), evaluate(name, weight="w").to_frame())
