"""CSV and its relatives, parsed by Arrow wherever Arrow reads them rightly.

Arrow converts the numbers if it can, or else leaves them as text. A chunk with odd lines in it is
left to Python's parser.
"""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Self

import numpy as np
import pyarrow as pa
from pyarrow import csv

from rocpr_cli.inputs.cells import arrays
from rocpr_cli.inputs.cells.arrays import Arrow
from rocpr_cli.inputs.cells.numbers import WHOLE_DOUBLES, is_missing, looks_numeric
from rocpr_cli.inputs.cells.vocabulary import is_known
from rocpr_cli.inputs.files.revisions import FileFacts, Indivisible, RevisionNeeded, StrayQuotes
from rocpr_cli.inputs.files.text import Text, last_line_end
from rocpr_cli.inputs.tables import dialect
from rocpr_cli.inputs.tables.block import Block, ColumnRequest
from rocpr_cli.inputs.tables.dialect import Record, is_comment
from rocpr_cli.inputs.tables.layout import TOTALS, find_layout, footer_fault
from rocpr_cli.inputs.tables.lined import LinedTable
from rocpr_cli.inputs.tables.table import SAMPLE_ROWS
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.diagnostics import diagnose, raise_stops
from rocpr_cli.support.errors import InputError

_NULLS = ["", "NA", "N/A", "n/a", "null", "NULL", "None", "?", "#N/A"]
_CODED = pa.dictionary(pa.int32(), pa.string())
_ENDS_RULER = np.array([chr(code) in "-=:" for code in range(256)])

_EXCEL_HINT = re.compile(r'\ufeff?"?sep=(.)"?[,;\t ]*[\r\n]', re.IGNORECASE)
_ENDING_BYTES = 1 << 16
_RARELY_QUOTED = "\t|"


def parse(table: "DelimitedTable", data: bytes, request: ColumnRequest) -> dict[str, Arrow] | None:
    """The requested columns; None if Arrow fails, or may have taken an odd line for a row."""
    data = table.dialect.tidy(data)
    converted = [name for name in request.only_numbers if _is_convertible(table, name)]
    cells = _read(table, data, request, converted)
    if converted and (cells is None or _may_have_rounded(data, [cells[n] for n in converted])):
        converted = []
        cells = _read(table, data, request, converted)
    if cells is None or _may_hold_odd_lines(table, data, cells, converted):
        return None
    return cells


def _is_convertible(table: "DelimitedTable", column: str) -> bool:
    style = table.style(column)
    return style.bare and not style.percent and (style.mark is not None or not table.doubts_dots)


def _read(
    table: "DelimitedTable", data: bytes, request: ColumnRequest, converted: list[str]
) -> dict[str, Arrow] | None:
    marks = {table.style(name).mark or "." for name in converted}
    if len(marks) > 1:
        return None
    types = dict.fromkeys(request.columns, pa.string()) | dict.fromkeys(converted, pa.float64())
    for name in request.coded:
        is_one_letter = all(len(cell) == 1 for cell in table.sample[name][:20])
        if name not in request.text and name not in request.numbers and not is_one_letter:
            types[name] = _CODED
    try:
        parsed = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=list(table.positions)
            ),
            csv.ParseOptions(
                delimiter=table.dialect.delimiter,
                quote_char='"' if table.dialect.quoted else False,
                newlines_in_values=b'"' in data,
            ),
            csv.ConvertOptions(
                include_columns=list(types),
                column_types=types,
                null_values=_NULLS,
                decimal_point=marks.pop() if marks else ".",
                check_utf8=len(converted) < len(types),
            ),
        )
    except pa.ArrowInvalid:
        return None
    return {name: arrays.one_array(parsed[name]) for name in types}


def _may_hold_odd_lines(
    table: "DelimitedTable", data: bytes, cells: dict[str, Arrow], converted: list[str]
) -> bool:
    """Whether an empty row or a repeated header may have passed for a row of data."""
    if b"#" in data and (data.startswith(b"# ") or b"\n# " in data or b"\r# " in data):
        return True
    skipped = table.layout.skipped
    # The converted columns come first, as one of them settles the matter at a glance.
    for name in converted:
        if not cells[name].null_count and not any(map(looks_numeric, _above(table, name))):
            return False  # every row has a number there, and no odd line does
    for name, array in cells.items():
        if name not in converted and not _may_hold(array, _above(table, name)):
            return False
    if any(max(row, key=len).encode(errors="replace") in data for row in skipped):
        return True
    blank = rb'[ \t"\x1a%b]' % re.escape(table.dialect.delimiter).encode()
    return bool(re.search(rb"[\r\n]%b++[\r\n]|---|===" % blank, b"\n" + data + b"\n"))


def _above(table: "DelimitedTable", column: str) -> list[str]:
    """A column's cells in the header and in the lines above that."""
    position = table.positions[column]
    return [row[position] for row in table.layout.skipped if len(row) > position]


def _may_hold(array: Arrow, texts: list[str]) -> bool:
    """Whether a cell may be blank, padded, a ruler or one of the texts, going by its ends."""
    offsets, letters = arrays.text_bytes(array.dictionary if array.type == _CODED else array)
    lengths = np.diff(offsets)
    if not len(lengths) or not lengths.all():
        return True
    firsts = letters[offsets[:-1]]
    lasts = letters[offsets[1:] - 1]
    is_odd = (firsts <= ord(" ")) | (firsts == 0xEF) | (lasts <= ord(" ")) | _ENDS_RULER[lasts]
    for text in filter(None, (text.encode(errors="replace") for text in texts)):
        is_odd |= (lengths == len(text)) & (firsts == text[0]) & (lasts == text[-1])
    return bool(is_odd.any())


def _may_have_rounded(data: bytes, columns: list[Arrow]) -> bool:
    """Whether some cell may be a number that no double holds, which only its text can show."""
    for column in columns:
        values = arrays.to_numpy(column, np.float64, 1.0)
        if not len(values):
            continue
        lowest = values.min()
        highest = values.max()
        if np.isnan(lowest):
            lowest = np.fmin.reduce(values)
            highest = np.fmax.reduce(values)
        if max(-lowest, highest) >= WHOLE_DOUBLES:
            return True
        if lowest <= 0 <= highest and b"-" in data and not values.all():
            letters = np.frombuffer(data + b"   ", np.uint8)
            minus = (letters == ord("-")).nonzero()[0]
            exponents = minus[letters[minus - 1] | 32 == ord("e")]
            if ((letters[exponents[:, None] + (1, 2, 3)] - ord("0")) < 10).all(1).any():
                return True
    return False


def _lines_of(data: bytes) -> list[str]:
    return dialect.split_lines(data.decode(errors="surrogateescape"))


class DelimitedTable(LinedTable):
    """A text table: its dialect and layout, found from the top, and its chunks parsed by them."""

    options = frozenset(("encoding", "delimiter", "header"))

    def __init__(self, text: Text, settings: Settings, one_column: bool = False) -> None:
        super().__init__(text, settings.decimal)
        head, is_whole = text.head()
        text.refuse_binary(head, 0)
        lines = _lines_of(head)
        shown = [*lines]
        if lines:
            shown[0] = lines[0].removeprefix("\ufeff")
        hinted = _EXCEL_HINT.match(lines[0]) if lines else None
        if hinted:
            shown[0] = "\n"
        for index, line in enumerate(shown):
            if line.strip() and not is_comment(line):
                break
            if line.count('"') % 2:
                shown[index] = line.replace('"', "")  # a comment's quote opens no field
        delimiter = settings.delimiter or (hinted and hinted[1].isascii() and hinted[1])
        if delimiter:
            self.dialect = dialect.dialect_for(delimiter, "".join(shown[:SAMPLE_ROWS]))
        else:
            self.dialect = dialect.ONE_COLUMN if one_column else dialect.detect(shown)
        self.doubts_dots = self.dialect.delimiter in ";\t|"
        self._settle_quotes("".join(shown).encode(errors="surrogateescape"), is_whole)
        self._survey(lines, shown, is_whole, settings)

    def _settle_quotes(self, head: bytes, is_whole: bool) -> None:
        quotes = dialect.scan(head, self.dialect.delimiter, self.dialect.padded, is_whole)
        self.is_divisible = not len(quotes.inner_breaks)
        if quotes.runaway is not None:
            if self.dialect.delimiter not in _RARELY_QUOTED:
                raise self._runaway_quote(f"line {len(_lines_of(head[: quotes.runaway] + b'.'))}")
            self.dialect = self.dialect._replace(quoted=False)

    def _runaway_quote(self, place: str) -> InputError:
        cause = 'a quote opens here and is not properly closed; write a quote inside a cell as ""'
        return InputError(self.title, cause, place)

    def _survey(
        self, lines: list[str], shown: list[str], is_whole: bool, settings: Settings
    ) -> None:
        comments = next(
            (i for i, line in enumerate(shown) if line.strip() and not is_comment(line)), 0
        )
        records = list(islice(self.dialect.records(shown), comments + SAMPLE_ROWS + 1))
        self.complete = is_whole and len(records) <= comments + SAMPLE_ROWS
        if not self.complete and len(records) > 2:
            records.pop()  # it may be cut short
        self.layout = find_layout(
            records, settings, self.title, commas=self.dialect.delimiter == ","
        )
        try:
            "".join(self.layout.names).encode()
        except UnicodeError:
            header = records[self.layout.first_row - 1].line
            offset = len("".join(lines[:header]).encode(errors="surrogateescape"))
            raise self.text.undecodable(self.text.read(offset, _ENDING_BYTES), offset) from None
        self.has_header = self.layout.has_header
        self.name_columns(self.layout.names)
        self.notes = self.dialect.notes + self.layout.notes
        body = records[self.layout.first_row :]
        above = lines[: body[0].line] if body else lines
        self.start = len("".join(above).encode(errors="surrogateescape"))
        self.complete &= bool(body) or is_whole
        rows = [cells for _, cells in self._rows(iter(body), 0)]
        columns = zip(*rows, strict=True) if rows else [()] * len(self.columns)
        self.sample = dict(zip(self.columns, map(list, columns), strict=True))

    def _rows(self, records: Iterator[Record], offset: int) -> Iterator[Record]:
        """The records that are data. Their lines count from `offset`."""
        width = len(self.positions)
        odd_starts = {cells[0] for cells in self.layout.skipped}
        for record in records:
            line, cells = record
            first = cells[0].strip(" \t\ufeff\x1a") if len(cells) == width else ""
            if first.strip("-=:+") and first not in odd_starts and not first.startswith("# "):
                yield record
                continue
            try:
                row = self.layout.row(cells)
            except ValueError as misfit:
                place = f"line {self.text.line_at(offset) + line}"
                raise InputError(self.title, str(misfit), place) from None
            if row is not None:
                yield Record(line, row)

    def end_of_records(self, data: bytes, offset: int, is_last: bool) -> int:
        if not self.dialect.quoted:
            return last_line_end(data)
        quotes = dialect.scan(data, self.dialect.delimiter, self.dialect.padded, is_last)
        if self.stop is not None and (len(quotes.inner_breaks) or quotes.runaway is not None):
            raise RevisionNeeded(Indivisible(self.title))
        start = self._swallowing(data, quotes) if quotes.runaway is None else quotes.runaway
        if start is not None:
            if self.dialect.delimiter in _RARELY_QUOTED:
                raise RevisionNeeded(StrayQuotes(self.title))
            place = self.text.place(offset + start)
            if quotes.runaway is not None:
                raise self._runaway_quote(place)
            raise_stops([diagnose("quoted_rows").at(self.title, place)])
        return quotes.end

    def _swallowing(self, data: bytes, quotes: dialect.Quotes) -> int | None:
        """Where a stray quote, closed by chance by a later one, joins lines that are whole rows."""
        delimiter = self.dialect.delimiter
        layout = self.layout
        if not len(quotes.inner_breaks) or not layout.numeric:
            return None
        for start, *lines in dialect.row_like_pairs(
            data, quotes.inner_breaks, delimiter, len(layout.names), layout.numeric[0]
        ):
            if all(layout.fits(line.decode(errors="replace").split(delimiter)) for line in lines):
                return start
        return None

    def check_ending(self, data: bytes, offset: int) -> None:
        start = last_line_end(data, max(len(data) - _ENDING_BYTES, 0))
        ending = data[-500:].decode(errors="ignore").casefold()
        if not any(word in ending for word in TOTALS):
            return
        rows = [row for row in self.dialect.records(_lines_of(data[start:])) if any(row.cells)]
        others = [row.cells for row in rows[:-1]]
        if rows and (fault := footer_fault(rows[-1].cells, others)):
            raise InputError(
                self.title, fault, f"line {self.text.line_at(offset + start) + rows[-1].line}"
            )

    def with_facts(self, facts_by_title: Mapping[str, FileFacts]) -> Self:
        table = super().with_facts(facts_by_title)
        if table.facts.ignores_quotes:
            table.dialect = self.dialect._replace(quoted=False)
        return table

    def parse(self, data: bytes, offset: int, request: ColumnRequest) -> Block:
        self.text.refuse_binary(data, offset)
        cells = parse(self, data, request)
        if cells is None:
            cells = self._by_python(data, offset, request)
        rows = len(next(iter(cells.values())))
        return Block(self, rows, cells, partial(self.place, offset, len(data)))

    def _by_python(self, data: bytes, offset: int, request: ColumnRequest) -> dict[str, Arrow]:
        rows = [cells for _, cells in self._rows(self.dialect.records(_lines_of(data)), offset)]
        cells = {}
        for name in request.columns:
            position = self.positions[name]
            texts = [row[position] for row in rows]
            try:
                "".join(texts).encode()
            except UnicodeError:
                raise self.text.undecodable(data, offset) from None
            cells[name] = arrays.from_texts(texts)
        return cells

    def row_lines(self, data: bytes, offset: int) -> list[int]:
        return [line for line, _ in self._rows(self.dialect.records(_lines_of(data)), offset)]


def is_one_list(text: Text, decimal: str | None) -> bool:
    """Whether a file is a bare list of numbers, whose commas then separate nothing."""
    lines = [line.strip() for line in _lines_of(text.head()[0])[:SAMPLE_ROWS]]
    lines = [line for line in lines if not is_comment(line)] or lines
    if lines and "," in lines[0] and any(map(is_known, lines[0].split(","))):
        return False  # under `label,score`, the row 1,92 is two cells
    cells = [cell for cell in lines[1:] if not is_missing(cell)]
    if not all(looks_numeric(cell) and " " not in cell for cell in cells):
        return False
    wholes = [cell.partition(",")[0] for cell in cells if "," in cell]
    return decimal == "," or not wholes or len(set(wholes)) < len(wholes)
