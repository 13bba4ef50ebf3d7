"""JSON Lines, and whole JSON documents of records or of columns."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np
import pyarrow as pa

from rocpr_cli.inputs.cells import arrays
from rocpr_cli.inputs.cells.arrays import Arrow
from rocpr_cli.inputs.cells.nested import dense_values, is_spark_vector, scores_by_label
from rocpr_cli.inputs.cells.vocabulary import is_known
from rocpr_cli.inputs.files.text import Text
from rocpr_cli.inputs.tables.block import BLOCK_ROWS, Block, ColumnRequest, Numbering
from rocpr_cli.inputs.tables.lined import LinedTable
from rocpr_cli.inputs.tables.table import SAMPLE_ROWS, HeldTable
from rocpr_cli.support import limits
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import listing, quote

_LEAD = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s*+(?:```|//)[^\r\n]*+)*+\s*+")
_OPENING = re.compile(rb'\{\s*["}]|\[\s*[{\[\]]')
_TOO_DEEP = f"JSON is nested deeper than the limit of {limits.JSON_DEPTH} levels"
_SIGN_BYTES = {",": 45, ":": 90, "{": 150, "[": 130}  # measured
_ARROW_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}


def json_start(head: bytes) -> int | None:
    """Where the JSON starts, after any comment or code fence; None if this is not JSON."""
    lead = _LEAD.match(head)
    start = lead.end() if lead else 0
    return start if _OPENING.match(head, start) else None


def has_line_end(head: bytes, start: int) -> bool:
    return head.find(b"\n", start, -1) >= 0


def is_json_lines(head: bytes) -> bool:
    """Whether the first line is a whole object that is one record, not the entire table."""
    first, *rest = re.split(rb"[\r\n]+", head, maxsplit=1)
    if not first.startswith(b"{") or not first.rstrip(b" \t,").endswith(b"}"):
        return False
    return (bool(rest) and rest[0].lstrip().startswith(b"{")) or (
        b"[" not in first and b"{" not in first[1:]
    )


def _flatten(record: dict[str, Any], prefix: str = "", depth: int = 1) -> dict[str, Any]:
    """Nested objects become columns with dotted names."""
    if depth > limits.JSON_DEPTH:
        raise RecursionError
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict) and is_spark_vector(value):
            flat[f"{prefix}{key}.values"] = dense_values(value)
        elif isinstance(value, dict):
            flat.update(_flatten(value, f"{prefix}{key}.", depth + 1))
        else:
            flat[prefix + key] = value
    return flat


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        keys = [key for key, _ in pairs]
        twice = next(key for index, key in enumerate(keys) if key in keys[:index])
        raise ValueError(f"the key {quote(twice)} occurs twice in one object")
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys)


def _cause(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return _TOO_DEEP
    return f"not valid JSON: {getattr(error, 'msg', error)}".removesuffix(" at")


def _column(values: Sequence[Any]) -> Arrow:
    """A lot at a time, as the texts on their way take several times the room of the column."""
    lots = (values[at : at + BLOCK_ROWS] for at in range(0, len(values) or 1, BLOCK_ROWS))
    parts = [arrays.from_texts([arrays.text_of(value) for value in lot]) for lot in lots]
    return parts[0] if len(parts) == 1 else pa.concat_arrays(parts)


def document_bytes(piece: bytes) -> int:
    """The peak memory of reading this much of a document. Short values cost most for their size."""
    codes = np.frombuffer(piece, np.uint8)
    signs = codes[1:][(codes[:-1] | 32) - ord("a") >= 26]  # one that follows a letter is prose
    objects = sum(cost * np.count_nonzero(signs == ord(sign)) for sign, cost in _SIGN_BYTES.items())
    is_wide = not piece.isascii()  # Python may then take four bytes for every letter
    return (10 if is_wide else 6) * len(piece) + int(objects)


class JsonLinesTable(LinedTable):
    """An object on each line. The columns are the keys of the sampled records."""

    options = frozenset(("encoding",))

    def __init__(self, text: Text, start: int, decimal: str | None) -> None:
        super().__init__(text, decimal)
        self.start = start
        head, is_whole = text.head()
        records = [
            record for _, record in islice(self._records(head[start:], start), SAMPLE_ROWS + 1)
        ]
        self.complete = is_whole and len(records) <= SAMPLE_ROWS
        keys = list(dict.fromkeys(key for record in records for key in record))
        self.name_columns(keys)
        self._keys = dict(zip(self.columns, keys, strict=True))
        values = {name: [record.get(key) for record in records] for name, key in self._keys.items()}
        self.sample = {name: list(map(arrays.text_of, cells)) for name, cells in values.items()}
        self._types = {name: set(map(type, cells)) - {type(None)} for name, cells in values.items()}

    def with_names(self, names: list[str]) -> Self:
        table = super().with_names(names)
        new = dict(zip(self.columns, names, strict=True))
        table._keys = {new[name]: key for name, key in self._keys.items()}
        table._types = {new[name]: types for name, types in self._types.items()}
        return table

    def _records(self, data: bytes, offset: int) -> Iterator[tuple[int, dict[str, Any]]]:
        for line, raw in enumerate(data.splitlines()):
            try:
                text = raw.decode().strip(" \t\ufeff")
                if not text or text.startswith(("```", "//")):
                    continue
                record = _DECODER.decode(text.removesuffix(","))
                if not isinstance(record, dict):
                    raise ValueError("each line must be an object")
                flat = _flatten(record)
            except UnicodeError:
                raise self.text.undecodable(data, offset) from None
            except (ValueError, RecursionError) as error:
                place = f"line {self.text.line_at(offset) + line}"
                raise InputError(self.title, _cause(error), place) from None
            yield line, flat

    def parse(self, data: bytes, offset: int, request: ColumnRequest) -> Block:
        cells = self._by_arrow(data, request)
        if cells is None:
            records = [record for _, record in self._records(data, offset)]
            cells = {
                name: _column([record.get(self._keys[name]) for record in records])
                for name in request.columns
            }
        rows = len(next(iter(cells.values())))
        return Block(self, rows, cells, partial(self.place, offset, len(data)))

    def _by_arrow(self, data: bytes, request: ColumnRequest) -> dict[str, Arrow] | None:
        """For top-level fields that keep the type that they had in the sample."""
        from pyarrow import json as arrow_json

        fields = []
        for name in request.columns:
            types = self._types[name]
            if types == {int, float} and name in request.only_numbers:
                types = {float}
            if len(types) != 1 or not types <= _ARROW_TYPES.keys() or "." in self._keys[name]:
                return None
            fields.append((self._keys[name], _ARROW_TYPES[next(iter(types))]))
        try:
            table = arrow_json.read_json(
                pa.BufferReader(data),
                arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                arrow_json.ParseOptions(pa.schema(fields), unexpected_field_behavior="ignore"),
            )
            table.validate(full=True)
        except pa.ArrowException:
            return None
        if table.num_rows != data.count(b"\n") + (not data.endswith(b"\n")):
            return None
        return {name: arrays.one_array(table[self._keys[name]]) for name in request.columns}

    def row_lines(self, data: bytes, offset: int) -> list[int]:
        return [line for line, _ in self._records(data, offset)]


class JsonTable(HeldTable):
    """One JSON document, read whole."""

    options = frozenset(("encoding",))

    def __init__(self, text: Text, data: bytes, start: int, decimal: str | None) -> None:
        super().__init__(text.source.name, text.title, decimal)
        self.notes = text.notes
        self._guess = text.guess
        try:
            document = data.decode()
        except UnicodeError:
            raise text.undecodable(data, start) from None
        try:
            columns = self._columns(self._parse(document))
            held = [_column(values) for values in columns.values()]
        except (ValueError, RecursionError) as error:
            if isinstance(error, InputError):
                raise
            place = None
            if isinstance(error, json.JSONDecodeError):
                place = text.place(start + len(document[: error.pos].encode()))
            raise InputError(self.title, _cause(error), place) from None
        self.hold(list(columns), held, Numbering("record"))

    @property
    def guessed_encoding(self) -> str | None:
        return self._guess

    @staticmethod
    def _parse(document: str) -> Any:
        """One value; or several, as jq prints them, which are then a list."""
        values = []
        position = 0
        gap = re.compile(r"(?:\s|```[^\r\n]*)*+")
        while position < len(document):
            value, end = _DECODER.raw_decode(document, position)
            values.append(value)
            spaces = gap.match(document, end)
            position = spaces.end() if spaces else end
        return values[0] if len(values) == 1 else values

    def _columns(self, document: Any, depth: int = 1) -> dict[str, Sequence[Any]]:
        if depth > limits.JSON_DEPTH:
            raise RecursionError
        if isinstance(document, list):
            return self._from_rows(document)
        if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
            return self._from_rows(document["data"], list(map(str, document["columns"])))
        lists = {key: value for key, value in document.items() if isinstance(value, list)}
        tables = [key for key, value in lists.items() if value and isinstance(value[0], dict)]
        objects = {key: value for key, value in document.items() if isinstance(value, dict)}
        if len(tables) > 1:
            raise InputError(
                self.title, f"several lists of records ({listing(tables)}); extract one"
            )
        if tables:
            self.notes.append(f"records under {quote(tables[0])}")
            return self._from_rows(lists[tables[0]])
        if len(lists) > 2:
            lists.pop("classes", None)  # the names of the classes, as scikit-learn calls them
        if lists:
            if len({len(values) for values in lists.values()}) > 1:
                lengths = listing(f"{key} has {len(values):,}" for key, values in lists.items())
                raise InputError(self.title, f"the columns differ in length: {lengths}")
            return dict(lists)
        if len(objects) == 1:
            return self._columns(next(iter(objects.values())), depth + 1)
        return self._from_objects(objects) if objects else self._from_rows([document])

    def _from_objects(self, objects: dict[str, dict[str, Any]]) -> dict[str, Sequence[Any]]:
        """pandas' two shapes: rows by their index, or columns that each map the index to values."""
        inner = list(dict.fromkeys(key for values in objects.values() for key in values))
        outer_known = sum(map(is_known, islice(objects, 1000))) / min(len(objects), 1000)
        inner_known = sum(map(is_known, inner[:1000])) / max(min(len(inner), 1000), 1)
        if (outer_known, len(inner)) < (inner_known, len(objects)):
            return {"index": list(objects), **self._from_rows(list(objects.values()))}
        self.name_columns(list(objects))
        columns = {name: [values.get(key) for key in inner] for name, values in objects.items()}
        return {"index": inner, **columns}

    def _from_rows(
        self, rows: list[Any], names: list[str] | None = None
    ) -> dict[str, Sequence[Any]]:
        kind: type = type(rows[0]) if rows else dict
        if kind is list and not names and scores_by_label(rows[0]):
            return {"scores": rows}  # a Hugging Face pipeline's output, as it is
        for number, row in enumerate(rows, 1):
            if (
                kind not in (dict, list)
                or not isinstance(row, kind)
                or (kind is list and len(row) != len(names or rows[0]))
            ):
                raise InputError(self.title, "not a record like the others", f"record {number}")
        if kind is list:
            self.has_header = names is not None
            names = names or [f"column {index + 1}" for index in range(len(rows[0]))]
            if len(set(names)) < len(names):
                raise InputError(self.title, f"column names repeat: {listing(names)}")
            return dict(zip(names, zip(*rows, strict=True), strict=True))
        records = [_flatten(row) for row in rows]
        keys = list(dict.fromkeys(key for record in records for key in record))
        self.name_columns(keys)
        return {key: [record.get(key) for record in records] for key in keys}
