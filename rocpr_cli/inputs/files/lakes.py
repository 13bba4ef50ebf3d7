"""Recognising Delta, Iceberg and Hudi tables.

Their folders keep deleted rows and old column names, so their files cannot be read one by one.
"""

import os
import re
from collections.abc import Collection, Iterable
from functools import cache

from rocpr_cli.inputs.files.filesystems import filesystem_of, is_remote
from rocpr_cli.support.errors import InputError

ICEBERG_METADATA = re.compile(r"v?(\d+)(?:-[\w-]+)?(?:\.gz)?\.metadata\.json(?:\.gz)?")
EXPORT_ADVICE = "read it with its own engine, and save the rows as plain Parquet"
_KIND_BY_LOG_FOLDER = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata": "Iceberg"}


class TablePath(str):
    """The path of a whole table: its folder, or one of an Iceberg table's metadata files."""

    kind: str  # Delta, Iceberg or Hudi
    folder: str


def _table_path(path: str, kind: str, folder: str) -> TablePath:
    table = TablePath(path)
    table.kind, table.folder = kind, folder
    return table


def table_at(folder: str, names: Collection[str] = _KIND_BY_LOG_FOLDER) -> TablePath | None:
    """Return the table in a folder, if any. Passing its subfolders' `names` saves look-ups."""
    filesystem = filesystem_of(folder)
    for name, kind in _KIND_BY_LOG_FOLDER.items():
        log = filesystem.join(folder, name)
        try:
            if name not in names or not filesystem.is_folder(log):
                continue
            if kind != "Iceberg" or any(
                ICEBERG_METADATA.fullmatch(entry) for entry, _ in filesystem.entries(log)
            ):
                return _table_path(folder, kind, folder)
        except (PermissionError, FileNotFoundError):  # the folders above may be unreadable
            continue
    return None


def as_iceberg_version(file: str) -> TablePath | None:
    """Return the table as of this Iceberg metadata file, or None if it is no such file."""
    log, name = os.path.split(file)
    if not ICEBERG_METADATA.fullmatch(name):
        return None
    filesystem = filesystem_of(file)
    return _table_path(file, "Iceberg", filesystem.parent(filesystem.resolve(log)))


def refuse_files_of_tables(files: Iterable[str]) -> None:
    """Raise InputError for a data file that lies inside a table."""

    @cache
    def table_around(folder: str) -> TablePath | None:
        parent = filesystem_of(folder).parent(folder)
        return table_at(folder) or (None if parent == folder else table_around(parent))

    # One file stands for each folder. A table's files are Parquet, though not all are named so.
    candidates = {
        os.path.dirname(file): file
        for file in files
        if file != "-" and not isinstance(file, TablePath)
        if not re.search(r"(?i)\.(?!parq|orc|avro)[a-z]+$", file)
    }
    for folder, file in candidates.items():
        try:
            table = table_around(filesystem_of(file).resolve(folder))
        except OSError as error:
            raise InputError(file, str(error.strerror)) from None
        if table:
            is_nearby = not is_remote(table) and table.startswith(os.getcwd())
            shown = os.path.relpath(table) if is_nearby else table
            advice = EXPORT_ADVICE if table.kind == "Hudi" else "name the table's folder instead"
            cause = f"this file of the {table.kind} table {shown} may hold deleted rows"
            raise InputError(file, f"{cause}; {advice}")
