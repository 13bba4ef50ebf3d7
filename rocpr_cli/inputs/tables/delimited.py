"""Read CSV and other delimited text.

The dialect and the layout are detected from the top of the file. Each chunk is then parsed by
Arrow, which is fast. Python's parser takes over if Arrow fails, or if the chunk may hold a non-data
line (a comment, a blank row, a ruler or a repeated header) that Arrow would take for a row.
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
from rocpr_cli.inputs.cells.numbers import MAX_EXACT_INTEGER, is_missing, looks_numeric
from rocpr_cli.inputs.cells.vocabulary import is_known_name
from rocpr_cli.inputs.files.revisions import FileFacts, Indivisible, RevisionNeeded, StrayQuotes
from rocpr_cli.inputs.files.text import Text, last_line_end
from rocpr_cli.inputs.tables import dialect
from rocpr_cli.inputs.tables.block import Block, ColumnRequest
from rocpr_cli.inputs.tables.dialect import PADDING, Record, is_comment
from rocpr_cli.inputs.tables.layout import TOTALS_WORDS, find_layout, totals_row_message
from rocpr_cli.inputs.tables.lined import LineBasedTable
from rocpr_cli.inputs.tables.table import SAMPLE_ROWS
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.diagnostics import diagnose, raise_stops
from rocpr_cli.support.errors import InputError

_NULLS = ["", "NA", "N/A", "n/a", "null", "NULL", "None", "?", "#N/A"]
_CODED = pa.dictionary(pa.int32(), pa.string())
_ENDS_RULER = np.array([chr(code) in "-=:" for code in range(256)])  # indexed by byte

_EXCEL_SEP_LINE = re.compile(r'\ufeff?"?sep=(.)"?[,;\t ]*[\r\n]', re.IGNORECASE)
_ENDING_BYTES = 1 << 16
_RARELY_QUOTED = "\t|"  # with these delimiters, an unbalanced quote is an ordinary character


class DelimitedTable(LineBasedTable):
    """A delimited text file. `one_column` skips delimiter detection for a bare list of numbers."""

    options = frozenset(("encoding", "delimiter", "header"))

    def __init__(self, text: Text, settings: Settings, one_column: bool = False) -> None:
        super().__init__(text, settings.decimal)
        head, is_whole_file = text.head()
        text.refuse_binary(head, 0)
        lines = _lines_of(head)
        # Detection works on a cleaned copy. The original lines give the byte offsets.
        cleaned = [*lines]
        if lines:
            cleaned[0] = lines[0].removeprefix("\ufeff")
        sep_hint = _EXCEL_SEP_LINE.match(lines[0]) if lines else None
        if sep_hint:
            cleaned[0] = "\n"
        for index, line in enumerate(cleaned):
            if line.strip() and not is_comment(line):
                break
            if line.count('"') % 2:
                cleaned[index] = line.replace('"', "")  # a quote in a comment opens no field
        delimiter = settings.delimiter or (sep_hint and sep_hint[1].isascii() and sep_hint[1])
        if delimiter:
            self.dialect = dialect.dialect_for(delimiter, "".join(cleaned[:SAMPLE_ROWS]))
        else:
            self.dialect = dialect.ONE_COLUMN if one_column else dialect.detect(cleaned)
        self.dot_may_mean_thousands = self.dialect.delimiter in ";\t|"
        self._check_head_quotes("".join(cleaned).encode(errors="surrogateescape"), is_whole_file)
        self._read_head(lines, cleaned, is_whole_file, settings)

    def _check_head_quotes(self, head: bytes, is_whole_file: bool) -> None:
        """Check the quotes at the top of the file. An unclosed one raises, or turns quoting off."""
        quotes = dialect.scan_quotes(
            head, self.dialect.delimiter, self.dialect.padded, is_whole_file
        )
        self.is_divisible = not len(quotes.quoted_breaks)
        if quotes.unclosed is not None:
            if self.dialect.delimiter not in _RARELY_QUOTED:
                raise self._unclosed_quote_error(
                    f"line {len(_lines_of(head[: quotes.unclosed] + b'.'))}"
                )
            self.dialect = self.dialect._replace(quoted=False)

    def _unclosed_quote_error(self, place: str) -> InputError:
        cause = 'a quote opens here and is not properly closed; write a quote inside a cell as ""'
        return InputError(self.title, cause, place)

    def _read_head(
        self, lines: list[str], cleaned: list[str], is_whole_file: bool, settings: Settings
    ) -> None:
        """Set the layout, the column names, the offset of the first row and the sample."""
        comment_lines = next(
            (index for index, line in enumerate(cleaned) if line.strip() and not is_comment(line)),
            0,
        )
        records = list(islice(self.dialect.records(cleaned), comment_lines + SAMPLE_ROWS + 1))
        self.is_fully_sampled = is_whole_file and len(records) <= comment_lines + SAMPLE_ROWS
        if not self.is_fully_sampled and len(records) > 2:
            records.pop()  # it may be cut short
        self.layout = find_layout(
            records, settings, self.title, commas=self.dialect.delimiter == ","
        )
        try:
            "".join(self.layout.names).encode()
        except UnicodeError:
            header_line = records[self.layout.first_row - 1].line
            offset = len("".join(lines[:header_line]).encode(errors="surrogateescape"))
            raise self.text.undecodable_error(
                self.text.read(offset, _ENDING_BYTES), offset
            ) from None
        self.has_header = self.layout.has_header
        self.name_columns(self.layout.names)
        self.notes = self.dialect.notes + self.layout.notes
        body = records[self.layout.first_row :]
        above = lines[: body[0].line] if body else lines
        self.start = len("".join(above).encode(errors="surrogateescape"))
        self.is_fully_sampled &= bool(body) or is_whole_file
        rows = [record.cells for record in self._data_records(iter(body), 0)]
        columns = zip(*rows, strict=True) if rows else [()] * len(self.columns)
        self.sample = dict(zip(self.columns, map(list, columns), strict=True))

    def _data_records(self, records: Iterator[Record], offset: int) -> Iterator[Record]:
        """Yield the records that are data, raising on a malformed one. They start at `offset`."""
        width = len(self.positions)
        skipped_starts = {cells[0] for cells in self.layout.skipped}
        for record in records:
            line, cells = record
            first = cells[0].strip(PADDING) if len(cells) == width else ""
            # Fast path: the first cell shows that this is no ruler, header or comment.
            is_plain = first.isalnum() or (first.strip("-=:+") and not first.startswith("# "))
            if is_plain and first not in skipped_starts:
                yield record
                continue
            try:
                row = self.layout.row(cells)
            except ValueError as error:
                place = f"line {self.text.line_at(offset) + line}"
                raise InputError(self.title, str(error), place) from None
            if row is not None:
                yield Record(line, row)

    def end_of_records(self, data: bytes, offset: int, is_last: bool) -> int:
        """Return the end of the last whole record. Bad quoting raises, or requests a reread."""
        if not self.dialect.quoted:
            return last_line_end(data)
        quotes = dialect.scan_quotes(data, self.dialect.delimiter, self.dialect.padded, is_last)
        # This is one part of a split file, and the split may have fallen inside a quoted cell.
        if self.stop is not None and (len(quotes.quoted_breaks) or quotes.unclosed is not None):
            raise RevisionNeeded(Indivisible(self.title))
        bad_quote = (
            self._find_joined_rows(data, quotes) if quotes.unclosed is None else quotes.unclosed
        )
        if bad_quote is not None:
            if self.dialect.delimiter in _RARELY_QUOTED:
                raise RevisionNeeded(StrayQuotes(self.title))
            place = self.text.place(offset + bad_quote)
            if quotes.unclosed is not None:
                raise self._unclosed_quote_error(place)
            raise_stops([diagnose("quoted_rows").at(self.title, place)])
        return quotes.end

    def _find_joined_rows(self, data: bytes, quotes: dialect.Quotes) -> int | None:
        """Return the offset of a line whose stray quote joins it to the next row, or None."""
        delimiter = self.dialect.delimiter
        layout = self.layout
        if not len(quotes.quoted_breaks) or not layout.numeric:
            return None
        for start, *lines in dialect.row_like_pairs(
            data, quotes.quoted_breaks, delimiter, len(layout.names), layout.numeric[0]
        ):
            if all(layout.fits(line.decode(errors="replace").split(delimiter)) for line in lines):
                return start
        return None

    def check_ending(self, data: bytes, offset: int) -> None:
        """Raise `InputError` if the file ends in a row of totals."""
        start = last_line_end(data, max(len(data) - _ENDING_BYTES, 0))
        ending = data[-500:].decode(errors="ignore").casefold()
        if not any(word in ending for word in TOTALS_WORDS):
            return
        rows = [row for row in self.dialect.records(_lines_of(data[start:])) if any(row.cells)]
        earlier_rows = [row.cells for row in rows[:-1]]
        if rows and (fault := totals_row_message(rows[-1].cells, earlier_rows)):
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
        cells = _parse_with_arrow(self, data, request)
        if cells is None:
            cells = self._parse_with_python(data, offset, request)
        rows = len(next(iter(cells.values())))
        return Block(self, rows, cells, partial(self.place, offset, len(data)))

    def _parse_with_python(
        self, data: bytes, offset: int, request: ColumnRequest
    ) -> dict[str, Arrow]:
        """Return a chunk's requested columns as text, skipping the non-data lines."""
        rows = [
            cells for _, cells in self._data_records(self.dialect.records(_lines_of(data)), offset)
        ]
        cells = {}
        for name in request.columns:
            position = self.positions[name]
            texts = [row[position] for row in rows]
            try:
                "".join(texts).encode()
            except UnicodeError:
                raise self.text.undecodable_error(data, offset) from None
            cells[name] = arrays.from_texts(texts)
        return cells

    def row_lines(self, data: bytes, offset: int) -> list[int]:
        return [
            line for line, _ in self._data_records(self.dialect.records(_lines_of(data)), offset)
        ]


def is_number_list(text: Text, decimal: str | None) -> bool:
    """Return whether a file is a bare list of numbers, whose commas are then not delimiters."""
    lines = [line.strip() for line in _lines_of(text.head()[0])[:SAMPLE_ROWS]]
    lines = [line for line in lines if not is_comment(line)] or lines
    if lines and "," in lines[0] and any(map(is_known_name, lines[0].split(","))):
        return False  # under `label,score`, the row 1,92 is two cells
    cells = [cell for cell in lines[1:] if not is_missing(cell)]
    if not all(looks_numeric(cell) and " " not in cell for cell in cells):
        return False
    # With decimal commas the integer parts repeat. If they are all distinct, they are ids.
    integer_parts = [cell.partition(",")[0] for cell in cells if "," in cell]
    return decimal == "," or not integer_parts or len(set(integer_parts)) < len(integer_parts)


def _parse_with_arrow(
    table: DelimitedTable, data: bytes, request: ColumnRequest
) -> dict[str, Arrow] | None:
    """Return a chunk's requested columns, or None if the chunk needs Python's parser.

    Arrow converts the numeric columns where it can do so faithfully, and otherwise leaves them as
    text.
    """
    data = table.dialect.strip_padding(data)
    converted = [name for name in request.only_numbers if _is_convertible(table, name)]
    cells = _read_csv(table, data, request, converted)
    if converted and (
        cells is None or _may_have_rounded(data, [cells[column] for column in converted])
    ):
        converted = []
        cells = _read_csv(table, data, request, converted)
    if cells is None or _may_have_non_data_lines(table, data, cells, converted):
        return None
    return cells


def _is_convertible(table: DelimitedTable, column: str) -> bool:
    """Return whether a column's number style is simple enough for Arrow to convert."""
    style = table.style(column)
    return (
        style.bare
        and not style.percent
        and (style.mark is not None or not table.dot_may_mean_thousands)
    )


def _read_csv(
    table: DelimitedTable, data: bytes, request: ColumnRequest, converted: list[str]
) -> dict[str, Arrow] | None:
    """Run Arrow's parser, reading the `converted` columns as floats. Return None if it fails."""
    marks = {table.style(name).mark or "." for name in converted}
    if len(marks) > 1:
        return None
    types = dict.fromkeys(request.columns, pa.string()) | dict.fromkeys(converted, pa.float64())
    for name in request.coded:
        # One-character labels are quicker to code from their bytes than through a dictionary.
        is_one_character = all(len(cell) == 1 for cell in table.sample[name][:20])
        if name not in request.text and name not in request.numbers and not is_one_character:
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
    return {name: arrays.to_single_array(parsed[name]) for name in types}


def _may_have_non_data_lines(
    table: DelimitedTable, data: bytes, cells: dict[str, Arrow], converted: list[str]
) -> bool:
    """Return whether Arrow may have taken a comment, blank row, ruler or header for data."""
    if b"#" in data and (data.startswith(b"# ") or b"\n# " in data or b"\r# " in data):
        return True
    skipped = table.layout.skipped
    # One column can rule such lines out. The converted ones are the cheapest to check.
    for name in converted:
        if not cells[name].null_count and not any(map(looks_numeric, _header_cells(table, name))):
            return False  # every row has a number there, and no non-data line does
    for name, array in cells.items():
        if name not in converted and not _may_have_non_data_cells(
            array, _header_cells(table, name)
        ):
            return False
    if any(max(row, key=len).encode(errors="replace") in data for row in skipped):
        return True
    blank_byte = rb'[ \t"\x1a%b]' % re.escape(table.dialect.delimiter).encode()
    return bool(re.search(rb"[\r\n]%b++[\r\n]|---|===" % blank_byte, b"\n" + data + b"\n"))


def _header_cells(table: DelimitedTable, column: str) -> list[str]:
    """Return a column's cells in the header and in the lines above it."""
    position = table.positions[column]
    return [row[position] for row in table.layout.skipped if len(row) > position]


def _may_have_non_data_cells(array: Arrow, texts: list[str]) -> bool:
    """Return whether any cell may be blank, padded, a ruler or one of `texts`.

    For speed, only each cell's length and its first and last bytes are compared.
    """
    offsets, codes = arrays.text_bytes(array.dictionary if array.type == _CODED else array)
    lengths = np.diff(offsets)
    if not len(lengths) or not lengths.all():
        return True
    first_bytes = codes[offsets[:-1]]
    last_bytes = codes[offsets[1:] - 1]
    # 0xEF starts a byte order mark.
    is_suspect = (
        (first_bytes <= ord(" "))
        | (first_bytes == 0xEF)
        | (last_bytes <= ord(" "))
        | _ENDS_RULER[last_bytes]
    )
    for text in filter(None, (text.encode(errors="replace") for text in texts)):
        is_suspect |= (lengths == len(text)) & (first_bytes == text[0]) & (last_bytes == text[-1])
    return bool(is_suspect.any())


def _may_have_rounded(data: bytes, columns: list[Arrow]) -> bool:
    """Return whether converting to float64 may have lost a huge integer or underflowed to zero.

    Only a cell's text can show whether it did.
    """
    for column in columns:
        values = arrays.to_numpy(column, np.float64, 1.0)
        if not len(values):
            continue
        lowest = values.min()
        highest = values.max()
        if np.isnan(lowest):
            lowest = np.fmin.reduce(values)
            highest = np.fmax.reduce(values)
        if max(-lowest, highest) >= MAX_EXACT_INTEGER:
            return True
        may_have_underflowed = lowest <= 0 <= highest and b"-" in data and not values.all()
        if may_have_underflowed and _has_tiny_exponent(data):
            return True
    return False


def _has_tiny_exponent(data: bytes) -> bool:
    """Return whether the data has `e-` or `E-` followed by three digits, as in 1e-400."""
    codes = np.frombuffer(data + b"   ", np.uint8)
    minus_signs = (codes == ord("-")).nonzero()[0]
    exponent_signs = minus_signs[(codes[minus_signs - 1] | 32) == ord("e")]
    next_three = codes[exponent_signs[:, None] + (1, 2, 3)]
    is_digit = next_three - ord("0") < 10  # unsigned, so lower bytes wrap around
    return bool(is_digit.all(axis=1).any())


def _lines_of(data: bytes) -> list[str]:
    """Decode bytes into lines, keeping invalid UTF-8 so that it can be reported or re-encoded."""
    return dialect.split_lines(data.decode(errors="surrogateescape"))
