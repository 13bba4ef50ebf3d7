"""Tables of typed Arrow columns: Feather files, and a library caller's arrays and data frames.

`ArrowTable` is also the base of the Parquet, Delta and Iceberg readers.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from rocpr_cli.inputs.cells import arrays
from rocpr_cli.inputs.cells.arrays import Arrow
from rocpr_cli.inputs.cells.nested import dense_values, is_spark_vector
from rocpr_cli.inputs.files.filesystems import is_remote
from rocpr_cli.inputs.files.sources import Source
from rocpr_cli.inputs.tables.block import Block, Chunk, ColumnRequest, RowNumbering
from rocpr_cli.inputs.tables.derived import with_labelled_scores
from rocpr_cli.inputs.tables.table import SAMPLE_ROWS, Derivation, InMemoryTable, Table
from rocpr_cli.support.budget import Budget
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import listing

# Memory for a record batch, as a multiple of its stored size. It may be compressed, and the
# previous batch is still in use.
_BATCH_GROWTH = 4
# A very wide table has fewer rows in its sample, as a wide text file does.
_SAMPLE_CELLS, _MIN_SAMPLE_ROWS = 50_000, 40


class ArrowTable(Table):
    """The base class of formats that Arrow reads as batches of typed columns.

    A subclass implements `open`, `read_schema` and `batches`, and calls `read_head` when it is
    created.
    """

    first_row = 0  # in a table from `parts`, the index of its first row in the whole table

    def read_head(self) -> None:
        """Set the schema, the column names and the sample while opening."""
        with self.open() as stream:
            self.schema = self.read_schema(stream)
            self.name_columns(self.schema.names)
        cell_rows = _SAMPLE_CELLS // max(len(self.columns), 1)
        self.sample_rows = min(SAMPLE_ROWS, max(cell_rows, _MIN_SAMPLE_ROWS))
        self._class_labels = _class_label_columns(self.schema)
        with self.open() as stream:
            sampled = self.read_sample(stream)
        self.sample = dict(zip(self.columns, sampled, strict=True))
        self.is_fully_sampled = not sampled or len(sampled[0]) < self.sample_rows

    def open(self) -> AbstractContextManager[Any]:
        """Return a context manager for the `stream` that the other methods take."""
        raise NotImplementedError

    def read_schema(self, stream: Any) -> Any:
        """Return the Arrow schema."""
        raise NotImplementedError

    def batches(self, stream: Any, positions: list[int], rows: int) -> Iterator[list[Arrow]]:
        """Yield the columns at `positions`, up to `rows` rows at a time, after `decode_array`."""
        raise NotImplementedError

    def decode_array(self, array: Arrow, field: Any) -> Arrow:
        """Apply `to_plain_array`, or turn the -1 of a Hugging Face `ClassLabel` into null."""
        if (
            self._class_labels
            and field.name in self._class_labels
            and pa.types.is_signed_integer(array.type)
        ):
            import pyarrow.compute as pc

            return pc.if_else(pc.less(array, 0), None, array)
        return to_plain_array(array, field)

    def read_sample(self, stream: Any) -> list[list[str]]:
        """Return the sampled cells of each column."""
        positions = list(range(len(self.columns)))
        return self.sample_batches(
            self.batches(stream, positions, self.sample_rows), len(positions)
        )

    def sample_batches(self, batches: Iterable[Sequence[Arrow]], width: int) -> list[list[str]]:
        """Return the first `sample_rows` cells of each of `width` columns, as text."""
        columns: list[list[str]] = [[] for _ in range(width)]
        for batch in batches:
            rows_left = self.sample_rows - len(columns[0])
            for cells, array in zip(columns, batch, strict=True):
                cells += arrays.texts_of(array[:rows_left])
            if len(batch[0]) >= rows_left:
                break
        return columns

    def with_struct_columns(self) -> Table:
        """Return the table with a column for each field of each struct column."""
        table: Table = self
        structs = [
            index for index, field in enumerate(self.schema) if pa.types.is_struct(field.type)
        ]
        for position in structs:
            rows = len(self.sample[self.columns[position]])
            with self.open() as stream:
                batches = self.batches(stream, [position], SAMPLE_ROWS)
                pieces: list[Arrow] = []
                while sum(map(len, pieces)) < rows:
                    pieces += next(batches)
            if pieces and all(pa.types.is_struct(piece.type) for piece in pieces):
                sampled = pa.concat_arrays(pieces)[:rows]
                table = _with_struct_fields(table, self.columns[position], sampled)
        return table

    def read_chunks(self, request: ColumnRequest) -> Iterator[Chunk]:
        start = self.first_row
        with self.open() as stream:
            positions = [self.positions[name] for name in request.columns]
            for batch in self.batches(stream, positions, self.block_rows(request.columns)):
                cells = dict(zip(request.columns, batch, strict=True))
                rows = len(batch[0])
                yield Chunk(
                    partial(Block, self, rows, cells, RowNumbering("row", start).place), rows
                )
                start += rows


class ArrowFileTable(ArrowTable):
    """An `ArrowTable` that is stored in one file, whose Arrow errors are reported as damage."""

    def __init__(self, source: Source, decimal: str | None) -> None:
        super().__init__(source.name, source.title, decimal)
        source.make_seekable()
        self.source = source
        self.is_picklable = source.is_picklable
        self.read_head()

    @contextmanager
    def open(self) -> Iterator[Any]:
        try:
            with self.source.open_ranges() as stream:
                yield stream
        except (pa.ArrowException, UnicodeError) as error:
            raise self.source.damaged_error(error) from None


class FeatherTable(ArrowFileTable):
    """A Feather file, or an Arrow stream. Arrow reads each record batch whole."""

    def __init__(self, source: Source, decimal: str | None, budget: Budget) -> None:
        source.make_seekable()
        if not budget.allows(_BATCH_GROWTH * source.size):
            purpose = "reading a record batch this large (smaller ones would stream)"
            budget.reserve(source.title, purpose, _BATCH_GROWTH * _largest_batch_bytes(source))
        super().__init__(source, decimal)

    @staticmethod
    def _open_reader(stream: Any) -> tuple[Any, Iterator[Any]]:
        """Return the schema and an iterator of record batches, for either Arrow IPC format."""
        is_file = stream.read(6) == b"ARROW1"
        stream.seek(0)
        if not is_file:
            reader = pa.ipc.open_stream(stream)
            return reader.schema, iter(reader)
        reader = pa.ipc.open_file(stream)
        return reader.schema, map(reader.get_batch, range(reader.num_record_batches))

    def read_schema(self, stream: Any) -> Any:
        return self._open_reader(stream)[0]

    def batches(self, stream: Any, positions: list[int], rows: int) -> Iterator[list[Arrow]]:
        for batch in self._open_reader(stream)[1]:
            batch.validate(full=True)
            for start in range(0, batch.num_rows, rows):
                yield [
                    self.decode_array(batch[position].slice(start, rows), batch.field(position))
                    for position in positions
                ]


def _largest_batch_bytes(source: Source) -> int:
    """Return the stored bytes of the largest record batch, or 0 if the file is not on local disk.

    Mapping the file lets Arrow step over the batches without reading them.
    """
    largest = 0
    if source.path is not None and not is_remote(source.path):
        with pa.memory_map(source.path) as mapped, suppress(pa.ArrowException, OSError):
            mapped.seek(8 if mapped.read(6) == b"ARROW1" else 0)
            for message in pa.ipc.MessageReader.open_stream(mapped):
                largest = max(largest, message.body.size if message.body else 0)
    return largest


def table_from_columns(name: str, columns: Mapping[Any, Any], decimal: str | None) -> Table:
    """Build a table from a mapping of names to sequences, arrays or Series.

    Rows are paired by position, so all Series must have the same index.
    """
    indexes = [values.index for values in columns.values() if hasattr(values, "iloc")]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise InputError(name, "the columns have different indexes; align them, or pass arrays")
    names = []
    converted = []
    for column, values in columns.items():
        names.append(str(column))
        converted.append(_to_arrow(name, str(column), values))
    if len({len(array) for array in converted}) > 1:
        lengths = listing(
            f"{column} has {len(array):,}" for column, array in zip(names, converted, strict=True)
        )
        raise InputError(name, f"the columns differ in length: {lengths}")
    table = InMemoryTable(name, name, decimal)
    table.set_columns(names, converted, RowNumbering("row"))
    unpacked: Table = table
    for column, array in zip(table.columns, converted, strict=True):
        if pa.types.is_struct(array.type):
            unpacked = _with_struct_fields(unpacked, column, array[:SAMPLE_ROWS])
    return with_labelled_scores(unpacked)


def _to_arrow(name: str, column: str, values: Any) -> Arrow:
    """Convert one column of the table `name`. A matrix gives lists, and mixed types give text."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return to_plain_array(arrays.to_single_array(values))
    if isinstance(values, str | bytes | set | Mapping) or not hasattr(values, "__len__"):
        raise InputError(name, f"{column} must be a sequence, not {type(values).__name__}")
    if getattr(values, "ndim", 1) not in (1, 2):
        raise InputError(name, f"{column} must have one or two dimensions")
    if hasattr(values, "__array__") and not hasattr(values, "iloc"):
        values = np.asanyarray(values)
    if getattr(values, "ndim", 1) == 2:
        matrix = values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
        flat = _to_arrow(name, column, matrix.ravel())
        return (
            flat
            if matrix.shape[1] == 1
            else pa.FixedSizeListArray.from_arrays(flat, matrix.shape[1])
        )
    try:
        return to_plain_array(arrays.to_single_array(pa.array(values, from_pandas=True)))
    except (pa.ArrowException, OverflowError, TypeError):
        return arrays.from_texts([arrays.text_of(value) for value in values])


def _with_struct_fields(table: Table, column: str, sampled: Arrow) -> Table:
    """Return the table with a `column.field` column for each field of a struct, as in JSON.

    `sampled` holds the struct column's sampled rows. Nothing is added if any of the names is taken.
    """
    fields = dict(_leaf_fields(sampled, column))
    sample = [arrays.texts_of(array) for array in fields.values()]
    if any(name in table.columns for name in fields):
        return table
    return table.with_children(Derivation(tuple(fields), (column,), _compute_struct_fields), sample)


def _leaf_fields(array: Arrow, name: str) -> Iterator[tuple[str, Arrow]]:
    """Yield the dotted name and the array of each leaf field of a possibly nested struct."""
    if not pa.types.is_struct(array.type):
        yield name, array
        return
    for field, child in zip(array.type, array.flatten(), strict=True):
        yield from _leaf_fields(to_plain_array(child, field), f"{name}.{field.name}")


def _compute_struct_fields(block: Block, column: str) -> list[Arrow]:
    return list(dict(_leaf_fields(block.cells[column], column)).values())


def to_plain_array(array: Arrow, field: Any = None) -> Arrow:
    """Convert pandas periods and intervals, Spark vectors and string views to ordinary arrays.

    Other arrays are returned unchanged. The metadata of the schema's `field` identifies an
    extension type that is not registered in this process.
    """
    arrow_type = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
    if pa.types.is_floating(arrow_type):
        return array
    name, metadata = _extension_info(arrow_type, field)
    if name in ("pandas.period", "pandas.interval"):
        return _format_like_pandas(array, json.loads(metadata))
    if pa.types.is_struct(array.type) and is_spark_vector([child.name for child in arrow_type]):
        children = dict(zip((child.name for child in arrow_type), array.flatten(), strict=True))
        if "indices" not in children or children["indices"].null_count == len(array):
            return children["values"]
        vectors = (vector and dense_values(vector) for vector in array.to_pylist())
        return arrays.from_texts(list(map(arrays.text_of, vectors)))
    return array.cast(pa.large_string()) if pa.types.is_string_view(array.type) else array


def _extension_info(arrow_type: Any, field: Any) -> tuple[str, bytes]:
    """Return the name and JSON metadata of an Arrow extension type. The name is empty if none."""
    if isinstance(arrow_type, pa.ExtensionType):
        return arrow_type.extension_name, arrow_type.__arrow_ext_serialize__()
    metadata = (field and field.metadata) or {}
    name = metadata.get(b"ARROW:extension:name", b"").decode(errors="replace")
    return name, metadata.get(b"ARROW:extension:metadata", b"{}")


def _format_like_pandas(array: Arrow, metadata: dict[str, str]) -> Arrow:
    """Return periods or intervals as pandas prints them, such as `2026-01` or `(0, 10]`."""
    if pa.types.is_dictionary(array.type):
        return _format_like_pandas(array.dictionary, metadata).take(array.indices)
    stored = array.storage if isinstance(array, pa.ExtensionArray) else array
    if "freq" in metadata:
        from pandas import Period

        encoded = stored.dictionary_encode()
        ordinals = encoded.dictionary.to_pylist()
        texts = [str(Period(ordinal=ordinal, freq=metadata["freq"])) for ordinal in ordinals]
        return arrays.from_texts(texts).take(encoded.indices)
    opening = "[" if metadata["closed"] in ("left", "both") else "("
    closing = "]" if metadata["closed"] in ("right", "both") else ")"
    return arrays.from_texts(
        [
            f"{opening}{interval['left']}, {interval['right']}{closing}" if interval else ""
            for interval in stored.to_pylist()
        ]
    )


def _class_label_columns(schema: Any) -> set[str]:
    """Return the columns that Hugging Face's schema metadata marks as `ClassLabel`."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {
            name
            for name, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
    except (TypeError, LookupError, ValueError, AttributeError):  # some other tool wrote the file
        return set()
