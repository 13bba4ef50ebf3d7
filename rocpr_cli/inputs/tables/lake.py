"""Read the current rows of a Delta or Iceberg table, under its current column names.

The table's library supplies a snapshot: the schema and the list of Parquet data files. The files
are streamed here, because `pyiceberg` holds whole files in memory, and `deltalake` may give the
rows in another order each time.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from copy import copy
from typing import Any

import pyarrow as pa

from rocpr_cli.inputs.cells.arrays import Arrow
from rocpr_cli.inputs.files.filesystems import failure_text, filesystem_of
from rocpr_cli.inputs.files.lakes import TablePath
from rocpr_cli.inputs.files.snapshots import DataFile, read_snapshot
from rocpr_cli.inputs.tables.block import rows_for_text
from rocpr_cli.inputs.tables.columnar import ArrowTable
from rocpr_cli.inputs.tables.parquet import (
    ROW_BYTES,
    SUBSET_COLUMNS,
    parquet_reader,
    text_cell_bytes,
)
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.support.errors import InputError


class LakeTable(ArrowTable):
    """The version of a table that was current when it was opened, or some of its data files."""

    def __init__(self, path: TablePath, folder: str, decimal: str | None) -> None:
        super().__init__(path, str(path), decimal)
        snapshot = read_snapshot(path, filesystem_of(folder).resolve(folder))
        self.data_files = sorted(snapshot.files, key=lambda file: file.path)
        self._snapshot = snapshot._replace(files=[])  # so that a part pickles only its files
        self.size = sum(file.rows for file in self.data_files)
        self.notes.append(snapshot.version)
        self.read_head()

    def open(self) -> Any:
        return nullcontext()  # each data file is opened in its turn

    def read_schema(self, stream: Any) -> Any:
        return self._snapshot.schema

    def read_sample(self, stream: Any) -> list[list[str]]:
        positions = list(range(len(self.columns)))
        subsets = (
            positions[start : start + SUBSET_COLUMNS] for start in positions[::SUBSET_COLUMNS]
        )
        return [
            cells
            for subset in subsets
            for cells in self.sample_batches(
                self.batches(stream, subset, self.sample_rows), len(subset)
            )
        ]

    def batches(self, stream: Any, positions: list[int], rows: int) -> Iterator[list[Arrow]]:
        fields = [self.schema.field(position) for position in positions]
        for file in self.data_files:
            try:
                yield from self._read_file(file, fields, rows)
            except (OSError, ValueError, TypeError, pa.ArrowException) as error:
                name = os.path.basename(file.path)
                cause = f"its data file {name} cannot be read: {failure_text(error)}"
                raise InputError(self.title, cause) from None

    def _read_file(self, file: DataFile, fields: list[Any], rows: int) -> Iterator[list[Arrow]]:
        """Yield one data file's undeleted rows, as columns of the current schema's `fields`.

        Columns are matched by the snapshot's keys, since their names may have changed. A partition
        column, or one added after the file was written, is filled with a constant.
        """
        snapshot = self._snapshot
        with filesystem_of(file.path).open_ranges(file.path) as stream:
            reader = parquet_reader(stream)
            if reader.metadata.num_rows != file.stored_rows:
                raise ValueError(f"the log says that it has {file.stored_rows:,} rows")
            stored_by_key = {
                snapshot.stored_key(field): field
                for field in snapshot.with_keys(reader.schema_arrow)
            }
            stored_fields = [
                None
                if field.name in file.constants
                else stored_by_key.get(snapshot.column_key(field))
                for field in fields
            ]
            constants = {**file.defaults, **file.constants}
            names = [
                stored_field.name for stored_field in stored_fields if stored_field is not None
            ]
            rows = rows_for_text(rows, text_cell_bytes(stream, reader, names, None))
            start = 0
            for batch in reader.iter_batches(rows, columns=names, use_threads=False):
                batch.validate(full=True)
                columns = [
                    pa.repeat(pa.scalar(constants.get(field.name), field.type), len(batch))
                    if stored_field is None
                    else self._cast_to_current(
                        batch[stored_field.name], stored_field.type, field.type
                    )
                    for field, stored_field in zip(fields, stored_fields, strict=True)
                ]
                if file.is_live is not None:
                    is_live = file.is_live.slice(start, len(batch))
                    columns = [column.filter(is_live) for column in columns]
                start += len(batch)
                if len(columns[0]):
                    yield list(map(self.decode_array, columns, fields))

    def _cast_to_current(self, array: Arrow, stored_type: Any, current_type: Any) -> Arrow:
        """Cast stored values to the table's current type, matching a struct's fields by key."""
        if pa.types.is_struct(current_type):
            stored = {
                self._snapshot.stored_key(field): (child, field.type)
                for field, child in zip(stored_type, array.flatten(), strict=True)
            }
            children = [
                self._cast_to_current(*stored[key], field.type)
                if (key := self._snapshot.column_key(field)) in stored
                else pa.nulls(len(array), field.type)
                for field in current_type
            ]
            names = [field.name for field in current_type]
            return pa.StructArray.from_arrays(children, names, mask=array.is_null())
        if pa.types.is_list(current_type) or pa.types.is_large_list(current_type):
            lists = array.cast(pa.large_list(array.type.value_field))
            items = self._cast_to_current(
                lists.values, stored_type.value_type, current_type.value_type
            )
            return pa.LargeListArray.from_arrays(lists.offsets, items, mask=lists.is_null())
        if pa.types.is_map(current_type):
            keys = self._cast_to_current(array.keys, stored_type.key_type, current_type.key_type)
            items = self._cast_to_current(
                array.items, stored_type.item_type, current_type.item_type
            )
            return pa.MapArray.from_arrays(array.offsets, keys, items, mask=array.is_null())
        return array.cast(current_type, safe=not pa.types.is_timestamp(current_type))

    def parts(self, size: int) -> Sequence[Table]:
        parts: list[LakeTable] = []
        row = 0
        for file in self.data_files:
            if not parts or (row - parts[-1].first_row) * ROW_BYTES >= size:
                part = copy(self)
                part.first_row = row
                part.data_files = []
                parts.append(part)
            row += file.rows
            parts[-1].data_files.append(file)
            parts[-1].size = row - parts[-1].first_row
        return parts
