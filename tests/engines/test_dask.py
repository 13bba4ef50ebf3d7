"""A real Dask cluster on loopback, against the local run."""

import logging
import os
import socket
import sys

import numpy as np
import pytest
from conftest import process, write
from distributed import Client, LocalCluster, WorkerPlugin
from scenarios import EVERYTHING, ROW_WORK, assert_same, row_work, shaped, spark_folder

from rocpr_cli import InputError, evaluate
from rocpr_cli.engines import collect, dask_client, dask_reading, local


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
    monkeypatch.setattr(dask_reading, "SMALLEST_PART", 1)
    monkeypatch.setattr(dask_reading, "worker_memory", lambda _: 1)  # so that parts are small
    dask.wait_for_workers(2, timeout=60)
    return dask.scheduler.address


@pytest.mark.parametrize("name", ROW_WORK)
def test_joins_pairs_and_clusters_are_spread_and_equal_the_local_run(address, name, monkeypatch):
    path, options = row_work(name)
    here = evaluate(path, **options)
    for owner, method in ((collect.Collector, "add"), (local.Engine, "read_sections")):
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
    assert_same(remote.curve(), local.curve())


def test_a_cluster_reads_shards_and_quoted_line_breaks(address):
    frame = shaped("shuffled")
    want = evaluate(frame).to_frame()
    assert_same(evaluate(spark_folder(frame), pool=True, scheduler=address).to_frame(), want)
    notes = np.where(np.arange(len(frame)) > 9000, "a\n1,0.5,1,1,b\nc", "plain")
    assert_same(evaluate(write(frame.assign(note=notes)), scheduler=address).to_frame(), want)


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
        ("gate", "gather_effects"),
        ("giant cluster", "number"),
        ("paired", "merge"),
        ("best", "deal_effects"),
        ("classes", "on_part"),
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
    monkeypatch.setattr(dask_client, "CONNECT_SECONDS", 0.5)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        flag = f"--scheduler tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        assert rocpr(clean, flag).refused("cannot reach")
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert rocpr(clean, flag).refused("cluster extra")
