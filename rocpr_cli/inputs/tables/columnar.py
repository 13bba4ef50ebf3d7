"""Tables of typed Arrow columns: Feather, and what it shares with Parquet and data frames."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any

import pyarrow as pa

from rocpr_cli.inputs.cells import arrays
from rocpr_cli.inputs.cells.arrays import Arrow
from rocpr_cli.inputs.cells.nested import dense_values, is_spark_vector
from rocpr_cli.inputs.files.filesystems import is_remote
from rocpr_cli.inputs.files.sources import Source
from rocpr_cli.inputs.tables.block import Block, Chunk, ColumnRequest, Numbering
from rocpr_cli.inputs.tables.derived import with_labelled_scores
from rocpr_cli.inputs.tables.table import SAMPLE_ROWS, Derivation, HeldTable, Table
from rocpr_cli.support.budget import Budget
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import listing


def plain(array: Arrow, field: Any = None) -> Arrow:
    """The values that a column stands for. Its field tells of a type that is not registered."""
    kind = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
    if pa.types.is_floating(kind):
        return array
    name, details = _extension(kind, field)
    if name in ("pandas.period", "pandas.interval"):
        return _as_pandas_spells(array, json.loads(details))
    if pa.types.is_struct(array.type) and is_spark_vector([child.name for child in kind]):
        parts = dict(zip((child.name for child in kind), array.flatten(), strict=True))
        if "indices" not in parts or parts["indices"].null_count == len(array):
            return parts["values"]
        vectors = (vector and dense_values(vector) for vector in array.to_pylist())
        return arrays.from_texts(list(map(arrays.text_of, vectors)))
    return array.cast(pa.large_string()) if pa.types.is_string_view(array.type) else array


def class_label_columns(schema: Any) -> set[str]:
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {
            name
            for name, kind in features.items()
            if isinstance(kind, dict) and kind.get("_type") == "ClassLabel"
        }
    except (TypeError, LookupError, ValueError, AttributeError):  # some other tool wrote the file
        return set()


def _extension(kind: Any, field: Any) -> tuple[str, bytes]:
    if isinstance(kind, pa.ExtensionType):
        return kind.extension_name, kind.__arrow_ext_serialize__()
    metadata = (field and field.metadata) or {}
    name = metadata.get(b"ARROW:extension:name", b"").decode(errors="replace")
    return name, metadata.get(b"ARROW:extension:metadata", b"{}")


def _as_pandas_spells(array: Arrow, details: dict[str, str]) -> Arrow:
    """A period as `2026-01`, and an interval as `(0, 10]`."""
    if pa.types.is_dictionary(array.type):
        return _as_pandas_spells(array.dictionary, details).take(array.indices)
    stored = array.storage if isinstance(array, pa.ExtensionArray) else array
    if "freq" in details:
        from pandas import Period

        encoded = stored.dictionary_encode()
        ordinals = encoded.dictionary.to_pylist()
        texts = [str(Period(ordinal=ordinal, freq=details["freq"])) for ordinal in ordinals]
        return arrays.from_texts(texts).take(encoded.indices)
    opening = "[" if details["closed"] in ("left", "both") else "("
    closing = "]" if details["closed"] in ("right", "both") else ")"
    return arrays.from_texts(
        [
            f"{opening}{ends['left']}, {ends['right']}{closing}" if ends else ""
            for ends in stored.to_pylist()
        ]
    )


def with_struct_fields(table: Table, column: str, sampled: Arrow) -> Table:
    """A struct's fields get dotted names, as those of a JSON object do."""
    fields = dict(_fields(sampled, column))
    sample = [arrays.texts_of(array) for array in fields.values()]
    if any(name in table.columns for name in fields):
        return table
    return table.with_children(Derivation(tuple(fields), (column,), _compute), sample)


def _fields(array: Arrow, name: str) -> Iterator[tuple[str, Arrow]]:
    if not pa.types.is_struct(array.type):
        yield name, array
        return
    for field, child in zip(array.type, array.flatten(), strict=True):
        yield from _fields(plain(child, field), f"{name}.{field.name}")


def _compute(block: Block, column: str) -> list[Arrow]:
    return list(dict(_fields(block.cells[column], column)).values())


def first_texts(batches: Iterable[Sequence[Arrow]], width: int) -> list[list[str]]:
    columns: list[list[str]] = [[] for _ in range(width)]
    for batch in batches:
        room = SAMPLE_ROWS - len(columns[0])
        for cells, array in zip(columns, batch, strict=True):
            cells += arrays.texts_of(array[:room])
        if len(batch[0]) >= room:
            break
    return columns


_BATCH_GROWTH = 4  # of its stored size: it may be packed, and the one before is still in use


class ArrowTable(Table):
    """Typed columns, which Arrow reads in batches."""

    first_row = 0

    def read_columns(self) -> None:
        """While opening, take the columns' names and their sample."""
        with self.open() as stream:
            self.schema = self.read_schema(stream)
            self.name_columns(self.schema.names)
        self._class_labels = class_label_columns(self.schema)
        with self.open() as stream:
            sampled = self.first_cells(stream)
        self.sample = dict(zip(self.columns, sampled, strict=True))
        self.complete = not sampled or len(sampled[0]) < SAMPLE_ROWS

    def open(self) -> AbstractContextManager[Any]:
        """The `stream` that the other methods are given."""
        raise NotImplementedError

    def read_schema(self, stream: Any) -> Any:
        raise NotImplementedError

    def batches(self, stream: Any, positions: list[int], rows: int) -> Iterator[list[Arrow]]:
        raise NotImplementedError

    def values_of(self, array: Arrow, field: Any) -> Arrow:
        """Hugging Face's `ClassLabel` has -1 for a row with no label."""
        if field.name in self._class_labels and pa.types.is_signed_integer(array.type):
            import pyarrow.compute as pc

            return pc.if_else(pc.less(array, 0), None, array)
        return plain(array, field)

    def first_cells(self, stream: Any) -> list[list[str]]:
        """The sample of each column."""
        positions = list(range(len(self.columns)))
        return first_texts(self.batches(stream, positions, SAMPLE_ROWS), len(positions))

    def with_structs(self) -> Table:
        """With a column for each field of its structs."""
        table: Table = self
        structs = [at for at, field in enumerate(self.schema) if pa.types.is_struct(field.type)]
        for position in structs:
            rows = len(self.sample[self.columns[position]])
            with self.open() as stream:
                batches = self.batches(stream, [position], SAMPLE_ROWS)
                pieces: list[Arrow] = []
                while sum(map(len, pieces)) < rows:
                    pieces += next(batches)
            if pieces and all(pa.types.is_struct(piece.type) for piece in pieces):
                sampled = pa.concat_arrays(pieces)[:rows]
                table = with_struct_fields(table, self.columns[position], sampled)
        return table

    def read_chunks(self, request: ColumnRequest) -> Iterator[Chunk]:
        start = self.first_row
        with self.open() as stream:
            positions = [self.positions[name] for name in request.columns]
            for batch in self.batches(stream, positions, self.block_rows(request.columns)):
                cells = dict(zip(request.columns, batch, strict=True))
                rows = len(batch[0])
                yield Chunk(partial(Block, self, rows, cells, Numbering("row", start).place), rows)
                start += rows


class ArrowFileTable(ArrowTable):
    """One file of typed columns."""

    def __init__(self, source: Source, decimal: str | None) -> None:
        super().__init__(source.name, source.title, decimal)
        source.make_seekable()
        self.source = source
        self.is_picklable = source.is_picklable
        self.read_columns()

    @contextmanager
    def open(self) -> Iterator[Any]:
        try:
            with self.source.open_ranges() as stream:
                yield stream
        except (pa.ArrowException, UnicodeError) as error:
            raise self.source.damaged(error) from None


class FeatherTable(ArrowFileTable):
    """A Feather file, or an Arrow stream. Arrow reads each record batch whole."""

    def __init__(self, source: Source, decimal: str | None, budget: Budget) -> None:
        source.make_seekable()
        if not budget.allows(_BATCH_GROWTH * source.size):
            purpose = "reading a record batch this large (smaller ones would stream)"
            budget.reserve(source.title, purpose, _BATCH_GROWTH * _largest_batch(source))
        super().__init__(source, decimal)

    @staticmethod
    def _reader(stream: Any) -> tuple[Any, Iterator[Any]]:
        is_file = stream.read(6) == b"ARROW1"
        stream.seek(0)
        if not is_file:
            reader = pa.ipc.open_stream(stream)
            return reader.schema, iter(reader)
        reader = pa.ipc.open_file(stream)
        return reader.schema, map(reader.get_batch, range(reader.num_record_batches))

    def read_schema(self, stream: Any) -> Any:
        return self._reader(stream)[0]

    def batches(self, stream: Any, positions: list[int], rows: int) -> Iterator[list[Arrow]]:
        for batch in self._reader(stream)[1]:
            batch.validate(full=True)
            for start in range(0, batch.num_rows, rows):
                yield [
                    self.values_of(batch[at].slice(start, rows), batch.field(at))
                    for at in positions
                ]


def _largest_batch(source: Source) -> int:
    """As stored. Mapping the file lets Arrow step over the batches without reading them."""
    largest = 0
    if source.path is not None and not is_remote(source.path):
        with pa.memory_map(source.path) as mapped, suppress(pa.ArrowException, OSError):
            mapped.seek(8 if mapped.read(6) == b"ARROW1" else 0)
            for message in pa.ipc.MessageReader.open_stream(mapped):
                largest = max(largest, message.body.size if message.body else 0)
    return largest


def table_of(name: str, columns: Mapping[Any, Any], decimal: str | None) -> Table:
    """A table from sequences, arrays or Series. Rows are taken by position."""
    indexes = [values.index for values in columns.values() if hasattr(values, "iloc")]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise InputError(name, "the columns have different indexes; align them, or pass arrays")
    names = []
    held = []
    for column, values in columns.items():
        names.append(str(column))
        held.append(_to_arrow(name, str(column), values))
    if len({len(array) for array in held}) > 1:
        lengths = listing(
            f"{column} has {len(array):,}" for column, array in zip(names, held, strict=True)
        )
        raise InputError(name, f"the columns differ in length: {lengths}")
    table = HeldTable(name, name, decimal)
    table.hold(names, held, Numbering("row"))
    unpacked: Table = table
    for column, array in zip(table.columns, held, strict=True):
        if pa.types.is_struct(array.type):
            unpacked = with_struct_fields(unpacked, column, array[:SAMPLE_ROWS])
    return with_labelled_scores(unpacked)


def _to_arrow(name: str, column: str, values: Any) -> Arrow:
    import numpy as np

    if isinstance(values, pa.Array | pa.ChunkedArray):
        return plain(arrays.one_array(values))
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
        return plain(arrays.one_array(pa.array(values, from_pandas=True)))
    except (pa.ArrowException, OverflowError, TypeError):
        return arrays.from_texts([arrays.text_of(value) for value in values])
