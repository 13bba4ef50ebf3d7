"""What a Delta or Iceberg table holds now, as `deltalake` and `pyiceberg` read it from the log."""

import gzip
import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rocpr_cli.inputs.files.filesystems import OBJECT_STORE, failure_text, filesystem_of, is_remote
from rocpr_cli.inputs.files.lakes import EXPORT_ADVICE, ICEBERG_METADATA, TablePath
from rocpr_cli.request.values import is_url
from rocpr_cli.support.errors import InputError

_FIELD_ID = b"PARQUET:field_id"
# A feature that is not listed may change what the files mean.
_DELTA_FEATURES = """
    columnMapping deletionVectors timestampNtz typeWidening v2Checkpoint vacuumProtocolCheck
    variantType
"""

FieldKey = Callable[[Any], object]


class DataFile(NamedTuple):
    """One of a table's current Parquet files."""

    path: str
    stored_rows: int
    constants: Mapping[str, Any]  # the values of columns that the log gives for the whole file
    defaults: Mapping[str, Any]  # the values of columns that it turns out not to store
    is_live: Any  # an Arrow array with a boolean for each stored row, or None if none is deleted

    @property
    def rows(self) -> int:
        return self.stored_rows if self.is_live is None else int(self.is_live.true_count)


class Snapshot(NamedTuple):
    """One version of a table.

    A column may have had another name when a file was written, so they are matched by keys:
    `column_key` of a field of `schema` equals `stored_key` of the file's field that holds it.
    """

    version: str
    schema: Any
    files: list[DataFile]
    column_key: FieldKey
    stored_key: FieldKey
    with_keys: Callable[[Any], Any] = pa.schema  # a file's schema, with any keys that it lacks


def read_snapshot(table: TablePath, folder: str) -> Snapshot:
    """Return the current version of the table at the absolute `folder`, or raise InputError."""
    if table.kind == "Hudi":
        raise InputError(table, f"this is a Hudi table, which rocpr does not read; {EXPORT_ADVICE}")
    try:
        return _read_delta(folder) if table.kind == "Delta" else _read_iceberg(table, folder)
    except ImportError:
        advice = "install rocpr with its lakes extra, as in pip install '.[lakes]'"
        raise InputError(table, f"to read this {table.kind} table, {advice}") from None
    except MemoryError:
        raise
    except Exception as error:  # the libraries raise errors of many types for a damaged log
        cause = f"this {table.kind} table cannot be read: {failure_text(error)}"
        raise InputError(table, cause) from None


def _path_from_uri(uri: str) -> str:
    """Convert a URI from a log to a local path, or to a URL that rocpr reads."""
    return re.sub(r"^s3[an]://", "s3://", re.sub(r"^file:(//)?", "", uri))


def _live_rows(stored_rows: int, deleted_positions: Any) -> Any:
    is_live = np.ones(stored_rows, bool)
    is_live[deleted_positions] = False
    return pa.array(is_live)


def _field_metadata(key: bytes, field: Any) -> bytes:
    if key not in (field.metadata or {}):
        raise pa.ArrowInvalid(f"the column {field.name} has no {key.decode()}")
    return bytes(field.metadata[key])


def _folded_name(field: Any) -> bytes:
    return bytes(field.name.encode().lower())


# Delta


def _read_delta(folder: str) -> Snapshot:
    from deltalake import DeltaTable

    if unquote(folder) != folder:  # it would read the log of the folder that this spells
        raise ValueError("deltalake misreads a path with a % escape in it; rename the folder")
    uri = quote(folder, ":/=") if is_remote(folder) else Path(folder).as_uri()
    table = DeltaTable(uri, storage_options=_delta_options(folder))
    features = {name.removesuffix("-preview") for name in table.protocol().reader_features or ()}
    if unknown := features - set(_DELTA_FEATURES.split()):
        raise ValueError(f"it uses the feature {min(unknown)}; {EXPORT_ADVICE}")

    def path_of(uri: str) -> str:
        is_absolute = is_url(uri) or uri.startswith(("file:", "/"))
        path = unquote(uri)
        return _path_from_uri(path) if is_absolute else filesystem_of(folder).join(folder, path)

    vectors = {
        path_of(uri.as_py()): vector.values
        for batch in map(pa.record_batch, table.deletion_vectors())
        for uri, vector in zip(batch["filepath"], batch["selection_vector"], strict=True)
    }
    actions = pa.table(table.get_add_actions())
    needed = {"path", "num_records", "partition"}.intersection(actions.column_names)
    files = []
    for action in actions.select(list(needed)).to_pylist():
        path, rows, is_live = path_of(action["path"]), action["num_records"], None
        if rows is None:  # statistics are optional
            with filesystem_of(path).open_ranges(path) as stream:
                rows = pq.read_metadata(stream).num_rows
        if (vector := vectors.pop(path, None)) is not None:  # it may end at the last deleted row
            is_live = _live_rows(rows, np.flatnonzero(~vector.to_numpy(zero_copy_only=False)))
        files.append(DataFile(path, rows, action.get("partition") or {}, {}, is_live))
    if vectors:
        raise ValueError(f"the deletion vector for {min(vectors)} matches none of its files")
    metadata = table.metadata()
    mapping = metadata.configuration.get("delta.columnMapping.mode", "none").lower()
    keys_by_mapping: dict[str, tuple[FieldKey, FieldKey]] = {
        "none": (_folded_name, _folded_name),
        "name": (_physical_name, _folded_name),
        "id": (
            partial(_field_metadata, b"delta.columnMapping.id"),
            partial(_field_metadata, _FIELD_ID),
        ),
    }
    keys = keys_by_mapping[mapping]
    schema = pa.schema(table.schema().to_arrow())
    return Snapshot(f"Delta version {table.version()}", schema, files, *keys)


def _physical_name(field: Any) -> bytes:
    return _field_metadata(b"delta.columnMapping.physicalName", field).lower()


def _delta_options(folder: str) -> dict[str, str]:
    """Return the options that make `deltalake`'s S3 client reach the same server as Arrow's."""
    if not folder.startswith("s3://"):
        return {}
    options = {"AWS_REGION": OBJECT_STORE.region(folder) or "us-east-1"}
    if endpoint := os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"):
        options |= {"AWS_ENDPOINT_URL": endpoint, "AWS_ALLOW_HTTP": "true"}
    return options


# Iceberg


def _read_iceberg(table: TablePath, folder: str) -> Snapshot:
    from pyiceberg.io.pyarrow import schema_to_pyarrow
    from pyiceberg.table import DataScan
    from pyiceberg.transforms import IdentityTransform

    log = filesystem_of(folder).join(folder, "metadata")
    name = _latest_metadata(log) if table == table.folder else os.path.basename(table)
    metadata = _read_metadata(log, name)
    written_at = _path_from_uri(metadata.location).rstrip("/") + "/"

    def path_of(uri: str) -> str:
        """Map an absolute path in the log into `folder`, as the table may have been moved."""
        path = _path_from_uri(uri)
        is_inside = path.startswith(written_at)
        return f"{folder}/{path.removeprefix(written_at)}" if is_inside else path

    def manifest(uri: str) -> Any:
        path = path_of(uri)
        return SimpleNamespace(location=uri, open=lambda **_: filesystem_of(path).open(path))

    file_io: Any = SimpleNamespace(new_input=manifest, properties={})
    schema = metadata.schema()
    defaults = {
        field.name: field.initial_default
        for field in schema.fields
        if field.initial_default is not None
    }
    names = {field.field_id: field.name for field in schema.fields}
    specs = metadata.specs()
    files = []
    for task in DataScan(metadata, file_io).plan_files():
        file = task.file
        for part in (file, *task.delete_files):
            if part.file_format.name != "PARQUET":
                raise ValueError(f"it has {part.file_format.name} files; {EXPORT_ADVICE}")
        partition = {
            names[field.source_id]: file.partition[position]
            for position, field in enumerate(specs[file.spec_id].fields)
            if isinstance(field.transform, IdentityTransform) and field.source_id in names
        }
        is_live = None
        if task.delete_files:
            paths = (path_of(deletes.file_path) for deletes in task.delete_files)
            positions = [_deleted_positions(path, file.file_path) for path in paths]
            is_live = _live_rows(file.record_count, np.concatenate(positions))
        path = path_of(file.file_path)
        files.append(DataFile(path, file.record_count, {}, defaults | partition, is_live))
    _check_manifests(metadata.current_snapshot(), len(files), file_io, path_of)
    field_id = partial(_field_metadata, _FIELD_ID)
    with_ids = partial(_with_field_ids, metadata.name_mapping())
    return Snapshot(
        f"Iceberg {name}", schema_to_pyarrow(schema), files, field_id, field_id, with_ids
    )


def _check_manifests(
    snapshot: Any, file_count: int, file_io: Any, path_of: Callable[[str], str]
) -> None:
    """Raise ValueError for a manifest that is cut off, which `pyiceberg` takes for a short one."""
    if snapshot is None:
        return
    for manifest in snapshot.manifests(file_io):
        path = path_of(manifest.manifest_path)
        if filesystem_of(path).state(path).size < manifest.manifest_length:
            raise ValueError(f"{os.path.basename(path)} is cut off")
    stated_count = snapshot.summary and snapshot.summary["total-data-files"]
    if stated_count and int(stated_count) != file_count:
        raise ValueError(f"its manifests list {file_count:,} data files, and not {stated_count}")


def _deleted_positions(delete_file: str, data_file_uri: str) -> Any:
    with filesystem_of(delete_file).open_ranges(delete_file) as stream:
        deletes = pq.read_table(
            stream, columns=["pos"], filters=[("file_path", "=", data_file_uri)]
        )
    return deletes["pos"].to_numpy()


def _with_field_ids(name_mapping: Any, stored_schema: Any) -> Any:
    """Add field ids by name, for a file that was added to a table and not written for it."""
    from pyiceberg.io.pyarrow import pyarrow_to_schema, schema_to_pyarrow

    return schema_to_pyarrow(
        pyarrow_to_schema(stored_schema, name_mapping, downcast_ns_timestamp_to_us=True)
    )


def _read_metadata(log: str, name: str) -> Any:
    from pyiceberg.table.metadata import TableMetadataUtil

    filesystem = filesystem_of(log)
    with filesystem.open(filesystem.join(log, name)) as stream:
        content = stream.read()
    content = gzip.decompress(content) if ".gz" in name else content
    return TableMetadataUtil.parse_raw(content.decode())


def _latest_metadata(log: str) -> str:
    """Return the metadata file with the highest version, or raise if it may not be current.

    Only the table's catalog knows which file is current. A failed commit leaves one behind, and so
    does a table that was dropped.
    """
    filesystem = filesystem_of(log)
    names = sorted(name for name, _ in filesystem.entries(log))
    by_version: dict[int, list[str]] = {}
    for match in filter(None, map(ICEBERG_METADATA.fullmatch, names)):
        by_version.setdefault(int(match[1]), []).append(match[0])
    latest, *same_version = by_version[max(by_version)]
    warnings = [f"{duplicate} has the same version" for duplicate in same_version]
    if "version-hint.text" in names:
        with filesystem.open(filesystem.join(log, "version-hint.text")) as stream:
            hint = stream.read().decode().strip()
        if hint not in (str(max(by_version)), latest, latest.removesuffix(".metadata.json")):
            warnings.append(f"version-hint.text says {hint}")
    table_uuid = _read_metadata(log, latest).table_uuid
    for version, group in by_version.items():
        if len(group) > 1 or version == min(by_version):
            foreign = (name for name in group if _read_metadata(log, name).table_uuid != table_uuid)
            warnings += [f"{name} is of another table" for name in foreign]
    if warnings:
        advice = "name the metadata file that its catalog gives, in place of the folder"
        raise ValueError(f"{latest} may not be current, as {warnings[0]}; {advice}")
    return latest
