"""Read JSON Lines, which streams, and whole JSON documents of records or of columns."""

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
from rocpr_cli.inputs.cells.vocabulary import is_known_name
from rocpr_cli.inputs.files.text import Text
from rocpr_cli.inputs.tables.block import BLOCK_ROWS, Block, ColumnRequest, RowNumbering
from rocpr_cli.inputs.tables.lined import LineBasedTable
from rocpr_cli.inputs.tables.table import SAMPLE_ROWS, InMemoryTable
from rocpr_cli.support import limits
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import listing, quote

_PREAMBLE = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s*+(?:```|//)[^\r\n]*+)*+\s*+")
_OPENING = re.compile(rb'\{\s*["}]|\[\s*[{\[\]]')
_TOO_DEEP = f"JSON is nested deeper than the limit of {limits.JSON_DEPTH} levels"
# The measured memory of the Python objects that each punctuation mark implies.
_PUNCTUATION_BYTES = {",": 45, ":": 90, "{": 150, "[": 130}
_ARROW_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}


def json_start(head: bytes) -> int | None:
    """Return where the JSON starts, after any comment or code fence, or None if it is not JSON."""
    preamble = _PREAMBLE.match(head)
    start = preamble.end() if preamble else 0
    return start if _OPENING.match(head, start) else None


def has_line_end(head: bytes, start: int) -> bool:
    """Return whether the line at `start` ends within `head`, with more data after it."""
    return head.find(b"\n", start, -1) >= 0


def is_json_lines(head: bytes) -> bool:
    """Return whether the first line is a whole object that is one record, not the entire table."""
    first, *rest = re.split(rb"[\r\n]+", head, maxsplit=1)
    if not first.startswith(b"{") or not first.rstrip(b" \t,").endswith(b"}"):
        return False
    has_second_record = bool(rest) and rest[0].lstrip().startswith(b"{")
    return has_second_record or (b"[" not in first and b"{" not in first[1:])


def parsing_memory(piece: bytes) -> int:
    """Estimate the peak memory needed to parse this piece of a JSON document.

    Punctuation is counted because many short values cost more than a few long ones.
    """
    codes = np.frombuffer(piece, np.uint8)
    # Punctuation that follows a letter is inside a string. `| 32` lowers the case.
    outside_prose = codes[1:][(codes[:-1] | 32) - ord("a") >= 26]
    object_bytes = sum(
        cost * np.count_nonzero(outside_prose == ord(mark))
        for mark, cost in _PUNCTUATION_BYTES.items()
    )
    is_wide = not piece.isascii()  # Python may then take four bytes for every character
    return (10 if is_wide else 6) * len(piece) + int(object_bytes)


class JsonLinesTable(LineBasedTable):
    """A file with a JSON object on each line. The columns are the keys of the sampled records."""

    options = frozenset(("encoding",))

    def __init__(self, text: Text, start: int, decimal: str | None) -> None:
        super().__init__(text, decimal)
        self.start = start
        head, is_whole_file = text.head()
        records = [
            record for _, record in islice(self._records(head[start:], start), SAMPLE_ROWS + 1)
        ]
        self.is_fully_sampled = is_whole_file and len(records) <= SAMPLE_ROWS
        keys = list(dict.fromkeys(key for record in records for key in record))
        self.name_columns(keys)
        self._keys = dict(zip(self.columns, keys, strict=True))
        values = {name: [record.get(key) for record in records] for name, key in self._keys.items()}
        self.sample = {name: list(map(arrays.text_of, cells)) for name, cells in values.items()}
        self._types = {name: set(map(type, cells)) - {type(None)} for name, cells in values.items()}

    def with_names(self, names: list[str]) -> Self:
        table = super().with_names(names)
        new_name = dict(zip(self.columns, names, strict=True))
        table._keys = {new_name[name]: key for name, key in self._keys.items()}
        table._types = {new_name[name]: types for name, types in self._types.items()}
        return table

    def _records(self, data: bytes, offset: int) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yield each record of a chunk, flattened, with its line number within the chunk."""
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
                raise self.text.undecodable_error(data, offset) from None
            except (ValueError, RecursionError) as error:
                place = f"line {self.text.line_at(offset) + line}"
                raise InputError(self.title, _error_message(error), place) from None
            yield line, flat

    def parse(self, data: bytes, offset: int, request: ColumnRequest) -> Block:
        cells = self._parse_with_arrow(data, request)
        if cells is None:
            records = [record for _, record in self._records(data, offset)]
            cells = {
                name: _text_column([record.get(self._keys[name]) for record in records])
                for name in request.columns
            }
        rows = len(next(iter(cells.values())))
        return Block(self, rows, cells, partial(self.place, offset, len(data)))

    def _parse_with_arrow(self, data: bytes, request: ColumnRequest) -> dict[str, Arrow] | None:
        """Parse a chunk with Arrow, or return None if it needs Python's slower parser.

        Arrow is used for top-level scalar fields that keep their sampled type, with one record on
        every line.
        """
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
        return {name: arrays.to_single_array(table[self._keys[name]]) for name in request.columns}

    def row_lines(self, data: bytes, offset: int) -> list[int]:
        return [line for line, _ in self._records(data, offset)]


class JsonTable(InMemoryTable):
    """One JSON document, read whole."""

    options = frozenset(("encoding",))

    def __init__(self, text: Text, data: bytes, start: int, decimal: str | None) -> None:
        super().__init__(text.source.name, text.title, decimal)
        self.notes = text.notes
        self._guessed_encoding = text.guess
        try:
            document = data.decode()
        except UnicodeError:
            raise text.undecodable_error(data, start) from None
        try:
            columns = self._find_columns(self._parse(document))
            converted = [_text_column(values) for values in columns.values()]
        except (ValueError, RecursionError) as error:
            if isinstance(error, InputError):
                raise
            place = None
            if isinstance(error, json.JSONDecodeError):
                place = text.place(start + len(document[: error.pos].encode()))
            raise InputError(self.title, _error_message(error), place) from None
        self.set_columns(list(columns), converted, RowNumbering("record"))

    @property
    def guessed_encoding(self) -> str | None:
        return self._guessed_encoding

    @staticmethod
    def _parse(document: str) -> Any:
        """Parse one JSON value, or several in a row (as jq prints them) into a list."""
        values = []
        position = 0
        separator = re.compile(r"(?:\s|```[^\r\n]*)*+")
        while position < len(document):
            value, end = _DECODER.raw_decode(document, position)
            values.append(value)
            skipped = separator.match(document, end)
            position = skipped.end() if skipped else end
        return values[0] if len(values) == 1 else values

    def _find_columns(self, document: Any, depth: int = 1) -> dict[str, Sequence[Any]]:
        """Find the table in a parsed document, and return its values by column.

        The document may be a list of rows, pandas' `columns` and `data`, an object with one list of
        records, an object of equally long lists, an object of objects, a single record, or any of
        these wrapped in an object.
        """
        if depth > limits.JSON_DEPTH:
            raise RecursionError
        if isinstance(document, list):
            return self._from_rows(document)
        if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
            return self._from_rows(document["data"], list(map(str, document["columns"])))
        lists = {key: value for key, value in document.items() if isinstance(value, list)}
        record_lists = [key for key, value in lists.items() if value and isinstance(value[0], dict)]
        objects = {key: value for key, value in document.items() if isinstance(value, dict)}
        if len(record_lists) > 1:
            raise InputError(
                self.title, f"several lists of records ({listing(record_lists)}); extract one"
            )
        if record_lists:
            self.notes.append(f"records under {quote(record_lists[0])}")
            return self._from_rows(lists[record_lists[0]])
        if len(lists) > 2:
            lists.pop("classes", None)  # the names of the classes, as scikit-learn calls them
        if lists:
            if len({len(values) for values in lists.values()}) > 1:
                lengths = listing(f"{key} has {len(values):,}" for key, values in lists.items())
                raise InputError(self.title, f"the columns differ in length: {lengths}")
            return dict(lists)
        if len(objects) == 1:
            return self._find_columns(next(iter(objects.values())), depth + 1)
        return self._from_objects(objects) if objects else self._from_rows([document])

    def _from_objects(self, objects: dict[str, dict[str, Any]]) -> dict[str, Sequence[Any]]:
        """Return the columns of pandas' {index: {column: value}} or {column: {index: value}}."""
        inner_keys = list(dict.fromkeys(key for values in objects.values() for key in values))
        outer_known = sum(map(is_known_name, islice(objects, 1000))) / min(len(objects), 1000)
        inner_known = sum(map(is_known_name, inner_keys[:1000])) / max(
            min(len(inner_keys), 1000), 1
        )
        # The columns are on the level with more known names, or on a tie with fewer keys.
        if (outer_known, len(inner_keys)) < (inner_known, len(objects)):
            return {"index": list(objects), **self._from_rows(list(objects.values()))}
        self.name_columns(list(objects))  # enforces the column limit before they are built
        columns = {
            name: [values.get(key) for key in inner_keys] for name, values in objects.items()
        }
        return {"index": inner_keys, **columns}

    def _from_rows(
        self, rows: list[Any], names: list[str] | None = None
    ) -> dict[str, Sequence[Any]]:
        """Return the columns of rows that are all objects, or all lists under these `names`."""
        row_type: type = type(rows[0]) if rows else dict
        if row_type is list and not names and scores_by_label(rows[0]):
            return {"scores": rows}  # a Hugging Face pipeline's output, as it is
        for number, row in enumerate(rows, 1):
            if (
                row_type not in (dict, list)
                or not isinstance(row, row_type)
                or (row_type is list and len(row) != len(names or rows[0]))
            ):
                raise InputError(self.title, "not a record like the others", f"record {number}")
        if row_type is list:
            self.has_header = names is not None
            names = names or [f"column {index + 1}" for index in range(len(rows[0]))]
            if len(set(names)) < len(names):
                raise InputError(self.title, f"column names repeat: {listing(names)}")
            return dict(zip(names, zip(*rows, strict=True), strict=True))
        records = [_flatten(row) for row in rows]
        keys = list(dict.fromkeys(key for record in records for key in record))
        self.name_columns(keys)  # enforces the column limit before they are built
        return {key: [record.get(key) for record in records] for key in keys}


def _flatten(record: dict[str, Any], prefix: str = "", depth: int = 1) -> dict[str, Any]:
    """Return a record with its nested objects replaced by keys with dotted names."""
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


def _text_column(values: Sequence[Any]) -> Arrow:
    """Convert values to a column of text, in batches since Python strings take much more memory."""
    batches = (
        values[start : start + BLOCK_ROWS] for start in range(0, len(values) or 1, BLOCK_ROWS)
    )
    parts = [arrays.from_texts([arrays.text_of(value) for value in batch]) for batch in batches]
    return parts[0] if len(parts) == 1 else pa.concat_arrays(parts)


def _error_message(error: Exception) -> str:
    """Return the message for an error from parsing JSON."""
    if isinstance(error, RecursionError):
        return _TOO_DEEP
    return f"not valid JSON: {getattr(error, 'msg', error)}".removesuffix(" at")


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build an object, raising on a duplicate key where `json` would silently keep the last."""
    record = dict(pairs)
    if len(record) < len(pairs):
        keys = [key for key, _ in pairs]
        duplicate = next(key for index, key in enumerate(keys) if key in keys[:index])
        raise ValueError(f"the key {quote(duplicate)} occurs twice in one object")
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys)
