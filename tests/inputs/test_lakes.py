"""Delta and Iceberg tables, as `deltalake` and `pyiceberg` write them."""

import base64
import datetime
import json
import os
import shutil
import struct
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import write
from deltalake import DeltaTable, write_deltalake
from object_store import KEY_ID, bucket, one_worker_cluster, s3_server  # noqa: F401
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestWriterV2,
)
from pyiceberg.typedef import Record
from pyiceberg.types import DoubleType
from pyroaring import BitMap64
from sklearn.metrics import roc_auc_score
from test_budget import on_linux, peak_of
from test_object_stores import proxy  # noqa: F401

from rocpr_cli import evaluate
from rocpr_cli.engines import dask_engine

# ruff: noqa: F811
PRINT = "--print rows,auc"
SITES = ["a b", "50%/é", "c"]


def predictions(rows=90, seed=0, first_id=0):
    random = np.random.default_rng(seed)
    label = random.integers(0, 2, rows)
    return pa.table(
        {
            "id": np.arange(rows) + first_id,
            "label": label,
            "score": label * 0.3 + random.random(rows) * 0.7,
            "noise": random.random(rows),
            "site": pa.array(SITES).take(np.arange(rows) % 3),
        }
    )


OLD, NEW, MORE = predictions(seed=1), predictions(seed=2), predictions(30, 3, first_id=90)


def expected(*tables, where="id >= 0", score="score"):
    frame = pa.concat_tables(tables).to_pandas().query(where)
    return [[len(frame), pytest.approx(roc_auc_score(frame.label, frame[score]), abs=1e-12)]]


def iceberg(rows, name="t", partition=None):
    """A table in the folder `name`, with a catalog of its own."""
    catalog = SqlCatalog("test", uri="sqlite:///:memory:", warehouse=Path.cwd().as_uri())
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", rows.schema, location=f"file://{Path.cwd() / name}")
    if partition:
        with table.update_spec() as spec:
            spec.add_identity(partition)
    if len(rows):
        table.append(rows)
    return table


def with_history(kind, name="t", partition=None):
    """Overwritten, appended to and deleted from. It holds `CURRENT`."""
    if kind == "Iceberg":
        table = iceberg(OLD, name, partition)
        table.overwrite(NEW)
        table.append(MORE)
        table.delete("id < 10")
    else:
        for rows, mode in ((OLD, "error"), (NEW, "overwrite"), (MORE, "append")):
            write_deltalake(name, rows, mode=mode, partition_by=partition)
        DeltaTable(name).delete("id < 10")


CURRENT = expected(NEW, MORE, where="id >= 10")
each_kind = pytest.mark.parametrize("kind", ["Delta", "Iceberg"])


@each_kind
@pytest.mark.parametrize("partition", [None, "site"])
def test_a_table_gives_its_current_rows(rocpr, kind, partition):
    with_history(kind, partition=partition)
    for flags in ("t", "t/", "t --pool", "t*", ". --pool"):
        assert rocpr(flags, PRINT).rows == CURRENT
    for site in SITES:
        wanted = expected(NEW, MORE, where=f"id >= 10 and site == '{site}'")
        assert rocpr("t --where", [f"site={site}"], PRINT).rows == wanted
    assert evaluate(Path("t"))["rows"] == 110


@each_kind
@pytest.mark.parametrize("place", ["copy", "a b%#é/copy"])
def test_a_copy_reads_its_own_files(rocpr, kind, place):
    with_history(kind, partition="site")
    shutil.copytree("t", place)
    for file in Path("t").rglob("*.parquet"):
        file.write_bytes(b"spoilt")
    assert rocpr([place], PRINT).rows == CURRENT
    assert rocpr("t").refused("t: its data file", "cannot be read")
    shutil.rmtree("t")
    os.symlink(place, "link")
    assert rocpr("link", PRINT).rows == CURRENT


@each_kind
def test_a_table_as_truth_baseline_or_tuning_file(rocpr, kind):
    with_history(kind, partition="site")
    frame = pa.concat_tables([NEW, MORE]).to_pandas()[10:]
    write(frame, "rows.csv")
    write(frame[["id", "label"]].assign(score=frame.score.round(1)), "new.csv")
    write(frame[["id", "score"]], "scores.csv")
    for flags in (
        "scores.csv --truth {} --id id --print auc",
        "new.csv --baseline {} --id id --print auc.delta",
        "new.csv --baseline {} --unpaired --print auc.delta",
        "new.csv --tune-on {} --at youden --print threshold",
        "scores.csv --truth rows.csv --tune-on {} --at youden --print threshold",
    ):
        assert rocpr(flags.format("t")).rows == rocpr(flags.format("rows.csv")).rows
    for flags in ("scores.csv --truth t", "new.csv --baseline t", "t --baseline new.csv"):
        assert rocpr(flags).refused("no order", "--id")
    assert rocpr("t --baseline t/ --id id").refused("this very file")
    assert rocpr("t ./t --pool").refused("same file")


def test_even_a_table_of_one_file_has_no_order_as_it_may_have_been_compacted(rocpr):
    write_deltalake("t", NEW.select(["label"]))
    assert rocpr(write(NEW.select(["score"]).to_pandas()), "--truth t").refused("no order")


def test_tables_among_other_files(rocpr):
    with_history("Delta", "runs/model=a")
    with_history("Iceberg", "runs/model=b")
    write(OLD.to_pandas(), "runs/model=c/rows.csv")
    for argument in ("runs", "runs/*"):
        assert rocpr(argument, PRINT).rows == CURRENT * 2 + expected(OLD)
        assert rocpr(argument, "--pool --by model", PRINT).rows[1:] == CURRENT * 2 + expected(OLD)


@each_kind
def test_mistakes_are_the_tables_own_rows(kind):
    with_history(kind, partition="site")
    mistakes = evaluate("t").mistakes()
    scores = pa.concat_tables([NEW, MORE]).to_pandas().set_index("id").score
    assert len(mistakes) and list(mistakes["score"]) == list(scores[mistakes["id"]])


@each_kind
def test_files_picked_from_a_table_are_refused(rocpr, kind):
    with_history(kind, partition="site")
    file = sorted(Path("t").rglob("*.parquet"))[-1]
    os.symlink(file.parent, "link")
    for flags in (
        [str(file)],
        [str(file.parent), "--pool"],
        "t/**/*.parquet --pool",
        "t/*",
        "link",
        ["--demo", "--tune-on", str(file)],
    ):
        assert rocpr(flags).refused(f"{kind} table t ", "name the table's folder")
    assert rocpr(write(NEW.to_pandas(), "t/export.csv"), PRINT).rows == expected(NEW)


def test_a_hudi_table_is_refused(rocpr):
    pq.write_table(NEW, write("", "lake/t/a-0_0-1-1_100.parquet"))
    write("", "lake/t/.hoodie/100.commit")
    for flags in ("lake/t", "lake --pool", "lake/t/*.parquet"):
        assert rocpr(flags).refused("Hudi", "plain Parquet")


def test_a_folder_called_metadata_is_no_table(rocpr):
    pq.write_table(NEW, write("", "out/metadata/rows.parquet"))
    assert rocpr("out", PRINT).rows == expected(NEW)


@each_kind
def test_without_the_extra_the_error_says_what_to_install(rocpr, monkeypatch, kind):
    with_history(kind)
    for name in [name for name in sys.modules if name.startswith(("deltalake", "pyiceberg"))]:
        monkeypatch.setitem(sys.modules, name, None)
    assert rocpr("t").refused(kind, "[lakes]")


@each_kind
def test_a_table_with_no_rows_or_with_lost_files(rocpr, kind):
    iceberg(NEW[:0], "empty") if kind == "Iceberg" else DeltaTable.create("empty", NEW.schema)
    assert rocpr("empty").refused("no rows")
    with_history(kind)
    files = list(Path("t").rglob("*.parquet"))
    for file in files:
        pq.write_table(pq.read_table(file)[:5], file)
    assert rocpr("t").refused("the log says")
    for file in files:
        file.unlink()
    assert rocpr("t").refused("its data file", "No such file")


@each_kind
def test_a_table_on_s3(rocpr, bucket, kind):
    with_history(kind, "my lake/t=1", partition="site")
    url = bucket.upload("my lake")
    shutil.rmtree("my lake")
    for argument in (url, f"{url}/t=1/", f"{url}/t*"):
        assert rocpr([argument], PRINT).rows == CURRENT
    assert rocpr([f"{url}/**/*.parquet"]).refused(f"{kind} table {url}/t=1")


@each_kind
def test_a_log_on_s3_that_cannot_be_fetched(rocpr, bucket, proxy, kind):
    with_history(kind)
    url = bucket.upload("t")
    proxy.fault = lambda answer: answer.path.endswith(".json") and answer.refuse(message=KEY_ID)
    ran = rocpr(url)
    assert ran.refused(url, f"{kind} table cannot be read") and KEY_ID not in ran.err


def test_tables_on_dask(monkeypatch):
    monkeypatch.setattr(dask_engine, "SMALLEST_PARTITION", 1)
    monkeypatch.setattr(dask_engine, "worker_memory", lambda _: 1)  # so that parts are small
    rows = predictions(120_000)
    write_deltalake("lake/delta", rows, partition_by="site")
    iceberg(rows, "lake/iceberg", "site")
    with one_worker_cluster() as cluster:
        for path, count in (("lake/delta", 1), ("lake/iceberg", 1), ("lake", 2)):
            results = evaluate(path, scheduler=cluster.scheduler_address).results
            assert [[result["rows"], result["auc"]] for result in results] == expected(rows) * count


@on_linux
@each_kind
def test_a_table_streams_within_the_budget(kind):
    rows = predictions(8_000_000).select(["label", "score", "noise"])
    iceberg(rows) if kind == "Iceberg" else write_deltalake("t", rows)
    assert peak_of("t", "320M") <= 320


# Delta


def delta_actions(version):
    lines = Path(f"t/_delta_log/{version:020}.json").read_text().splitlines()
    return [json.loads(line) for line in lines]


def delta_action(kind):
    return next(action[kind] for action in delta_actions(0) if kind in action)


def delta_commit(version, *actions):
    """For what other engines do, and `deltalake` cannot."""
    write("\n".join(map(json.dumps, actions)), f"t/_delta_log/{version:020}.json")


def swap(fields, first, second):
    for field in fields:
        field["name"] = {first: second, second: first}.get(field["name"], field["name"])


@pytest.mark.parametrize("mode", ["name", "id"])
def test_delta_columns_that_were_swapped(rocpr, mode):
    nested = pa.StructArray.from_arrays([NEW[n].chunk(0) for n in ("score", "noise")], ["a", "b"])
    mapping = {"delta.columnMapping.mode": mode}
    write_deltalake("t", NEW.append_column("s", nested), configuration=mapping, partition_by="site")
    assert rocpr("t -s s.a", PRINT).rows == rocpr("t", PRINT).rows == expected(NEW)
    metadata = delta_action("metaData")
    schema = json.loads(metadata["schemaString"])
    swap(schema["fields"], "score", "noise")
    swap(schema["fields"], "site", "place")
    swap(schema["fields"][-1]["type"]["fields"], "a", "b")
    metadata |= {"schemaString": json.dumps(schema), "partitionColumns": ["place"]}
    delta_commit(1, {"metaData": metadata})
    for column in ("score", "s.a"):
        wanted = expected(NEW, where="site == 'c'", score="noise")
        assert rocpr("t --where place=c -s", column, PRINT).rows == wanted


def inline_deletion_vector(positions):
    bitmap = struct.pack("<I", 1681511377) + BitMap64(positions).serialize()
    z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
    b85 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
    text = base64.b85encode(bitmap, pad=True).decode().translate(str.maketrans(b85, z85))
    sizes = {"sizeInBytes": len(bitmap), "cardinality": len(positions)}
    return {"storageType": "i", "pathOrInlineDv": text, **sizes}


def test_delta_deletion_vectors(rocpr, bucket):
    rows = predictions(70_000).drop_columns("site")
    rows = rows.append_column("site", pa.repeat("50% é", len(rows)))
    enabled = {"delta.enableDeletionVectors": "true"}
    write_deltalake("t", rows, configuration=enabled, partition_by="site")
    added = delta_action("add")
    ids = pq.read_table(next(Path("t").rglob("*.parquet")))["id"].to_numpy()
    deleted = [*range(300), 66_000, 66_002]
    added["deletionVector"] = inline_deletion_vector(deleted)
    delta_commit(1, {"remove": {"path": added["path"], "dataChange": True}}, {"add": added})
    wanted = expected(rows, where=f"id not in {ids[deleted].tolist()}")
    assert rocpr("t", PRINT).rows == wanted
    assert rocpr(bucket.upload("t"), PRINT).rows == wanted


def test_a_delta_log_may_lack_statistics(rocpr):
    write_deltalake("t", NEW)
    delta_commit(1, {"add": delta_action("add") | {"stats": None}})
    assert rocpr("t", PRINT).rows == expected(NEW)


def test_a_delta_folder_is_not_taken_for_the_one_that_its_name_spells(rocpr):
    write_deltalake("t", NEW)
    shutil.copytree("t", "%74")
    assert rocpr("%74").refused("rename the folder")


def test_delta_partitions_keep_their_types_and_may_be_the_label(rocpr):
    days = pa.array([datetime.date(2026, 1, 1), None] * 45)
    write_deltalake("t", NEW.append_column("day", days), partition_by=["label", "day"])
    assert rocpr("t", PRINT).rows == expected(NEW)
    assert rocpr("t --where day=2026-01-01", PRINT).rows == expected(NEW, where="id % 2 == 0")


def test_a_delta_column_that_was_added_is_missing_in_old_rows(rocpr):
    write_deltalake("t", OLD.drop_columns("score"))
    write_deltalake("t", MORE, mode="append", schema_mode="merge")
    assert rocpr("t -s score").refused("--drop-missing")
    assert rocpr("t -s score --drop-missing", PRINT).rows == expected(MORE)


def test_a_delta_log_may_start_at_a_checkpoint_and_have_strays(rocpr):
    with_history("Delta")
    DeltaTable("t").create_checkpoint()
    for version in range(3):
        os.remove(f"t/_delta_log/{version:020}.json")
    pq.write_table(OLD, "t/never-committed.parquet")
    write(json.dumps({"add": {"path": "never-committed.parquet"}}), "t/_delta_log/_commit_1.tmp")
    assert rocpr("t", PRINT).rows == CURRENT


@pytest.mark.parametrize("damage", ["first lost", "middle lost", "cut off"])
def test_a_damaged_delta_log_is_refused(rocpr, damage):
    with_history("Delta")
    commits = sorted(Path("t/_delta_log").glob("*.json"))
    if damage == "cut off":
        commits[-1].write_bytes(commits[-1].read_bytes()[:-40])
    else:
        commits[0 if damage == "first lost" else 2].unlink()
    assert rocpr("t").refused("Delta table cannot be read")


def test_an_unknown_delta_feature_is_refused(rocpr):
    write_deltalake("t", NEW)
    features = {"readerFeatures": ["future"], "writerFeatures": ["future"]}
    delta_commit(1, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    assert rocpr("t").refused("Delta", "future")


# Iceberg


def rename(table, *steps):
    for old, new in steps:
        with table.update_schema() as update:
            update.rename_column(old, new)


def test_iceberg_columns_that_were_swapped(rocpr):
    nested = pa.StructArray.from_arrays([NEW[n].chunk(0) for n in ("score", "noise")], ["a", "b"])
    table = iceberg(NEW.append_column("s", nested), partition="site")
    rename(table, ("score", "x"), ("noise", "score"), ("x", "noise"), ("site", "place"))
    rename(table, ("s.a", "x"), ("s.b", "a"), ("s.x", "b"))
    for column in ("score", "s.a"):
        wanted = expected(NEW, where="site == 'c'", score="noise")
        assert rocpr("t --where place=c -s", column, PRINT).rows == wanted


def test_an_iceberg_column_that_was_dropped_and_added_again_is_empty(rocpr):
    table = iceberg(OLD)
    with table.update_schema() as update:
        update.delete_column("score")
    with table.update_schema() as update:
        update.add_column("score", DoubleType())
    table.append(MORE)
    assert rocpr("t -s score --drop-missing", PRINT).rows == expected(MORE)


@each_kind
def test_lists_and_maps_are_read_as_in_a_parquet_file(rocpr, kind):
    scores = NEW["score"].to_pylist()
    rows = pa.table(
        {
            "label": NEW["label"],
            "probability": [[1 - score, score] for score in scores],
            "output": [[{"name": "a", "value": score}] if score > 0.5 else [] for score in scores],
            "tags": pa.array([[("k", 1)], None] * 45, pa.map_(pa.string(), pa.int64())),
            "time": pa.array(range(90), pa.timestamp("us", "UTC")),
        }
    )
    iceberg(rows) if kind == "Iceberg" else write_deltalake("t", rows)
    pq.write_table(rows, "rows.parquet")
    assert rocpr("t -s probability", PRINT).rows == expected(NEW)
    ours, theirs = (
        evaluate(path, score="probability").mistakes() for path in ("t", "rows.parquet")
    )
    pd.testing.assert_frame_equal(ours, theirs)


def test_iceberg_files_that_were_added_have_no_field_ids(rocpr):
    pq.write_table(NEW, "outside.parquet")
    table = iceberg(NEW[:0])
    table.add_files([Path("outside.parquet").resolve().as_uri()])
    rename(table, ("score", "before"), ("noise", "after"))
    assert rocpr("t -s before", PRINT).rows == expected(NEW)


def test_an_iceberg_table_that_was_rolled_back(rocpr):
    table = iceberg(NEW)
    first = table.current_snapshot().snapshot_id
    table.append(MORE)
    table.manage_snapshots().rollback_to_snapshot(first).commit()
    assert rocpr("t", PRINT).rows == expected(NEW)


@pytest.mark.parametrize("content", ["POSITION_DELETES", "EQUALITY_DELETES"])
def test_iceberg_delete_files(rocpr, monkeypatch, content):
    table = iceberg(NEW)
    (task,) = table.scan().plan_files()
    uris = [task.file.file_path] * 3 + ["file:///zz/other.parquet"]
    path = Path("t/data/deletes.parquet").resolve()
    pq.write_table(pa.table({"file_path": uris, "pos": [0, 5, 89, 7]}), path)
    deletes = DataFile.from_args(
        content=DataFileContent[content],
        file_path=path.as_uri(),
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=4,
        file_size_in_bytes=path.stat().st_size,
        equality_ids=[1] if content == "EQUALITY_DELETES" else None,
    )
    # pyiceberg writes no delete files, so its next manifest is marked as a list of them.
    monkeypatch.setattr(ManifestWriterV2, "content", lambda _: ManifestContent.DELETES)
    with table.transaction() as change, change.update_snapshot().fast_append() as append:
        append.append_data_file(deletes)
    shutil.move("t", "moved")
    if content == "EQUALITY_DELETES":
        assert rocpr("moved").refused("Iceberg", "equality deletes")
    else:
        assert rocpr("moved", PRINT).rows == expected(NEW, where="id not in (0, 5, 89)")


def test_iceberg_metadata_that_may_not_be_current(rocpr):
    table = iceberg(NEW)
    committed = os.path.relpath(table.metadata_location.removeprefix("file://"))
    table.append(MORE)
    later = os.path.relpath(table.metadata_location.removeprefix("file://"))
    hint = write(os.path.basename(committed), "t/metadata/version-hint.text")
    assert rocpr("t").refused("may not be current", "version-hint.text")
    hint.write_text(os.path.basename(later))
    assert rocpr("t", PRINT).rows == expected(NEW, MORE)
    hint.unlink()
    assert rocpr(committed, later, "--pool").refused("same file")
    os.rename(later, "t/metadata/00001-ffff.metadata.json")  # as the loser of a race leaves it
    assert rocpr("t").refused("may not be current", "same version")
    assert rocpr(committed, PRINT).rows == expected(NEW)


def test_an_iceberg_table_in_the_folder_of_a_dropped_one(rocpr):
    with_history("Iceberg")
    iceberg(OLD)
    assert rocpr("t").refused("may not be current", "another table")


@pytest.mark.parametrize("pattern", ["*-m0.avro", "snap-*.avro"])
def test_a_damaged_iceberg_manifest_is_refused(rocpr, pattern):
    iceberg(NEW)
    (manifest,) = Path("t/metadata").glob(pattern)
    content = manifest.read_bytes()
    sync_marker = content[-16:]
    for size in (len(content) - 40, content.index(sync_marker) + 16, 100):
        manifest.write_bytes(content[:size])
        assert rocpr("t").refused("Iceberg table cannot be read")
