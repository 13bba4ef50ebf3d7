"""Detect a text table's delimiter and quoting, and split its text into records and cells.

A record is one line, or several if a quoted cell holds line breaks. `scan_quotes` finds where
records end without parsing them, so that a file can be cut into chunks.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from importlib.util import find_spec, module_from_spec
from io import StringIO
from itertools import islice
from types import ModuleType
from typing import NamedTuple

import numpy as np

from rocpr_cli.inputs.cells.arrays import Array
from rocpr_cli.inputs.cells.numbers import looks_numeric
from rocpr_cli.inputs.files.text import last_line_end
from rocpr_cli.support import limits

PADDING = " \t\ufeff\x1a"  # spaces, tabs, a byte order mark, and the DOS end-of-file mark

_COMMENT = re.compile("[\ufeff ]*(?:#|```|//)")
_ERROR_CELL = re.compile(r"#(?:N/A|DIV/0!|VALUE!|NUM!|REF!|NAME\?|NULL!|NV\b|NA\b)")

_NO_OFFSETS = np.empty(0, np.intp)
# Lookup tables, indexed by byte.
_IS_DIGIT = np.array([chr(code) in "0123456789" for code in range(256)])
_STARTS_MISSING_VALUE = np.array([chr(code) in "Nn?#" for code in range(256)])  # NA, null, ?, #N/A

# The first wins a tie, since a comma or a space is the likeliest to be inside a cell.
_DELIMITERS = ("\t", ";", "|", ",", " ")
_DELIMITER_NAMES = {"\t": "tabs", ";": "semicolons", "|": "bars", " ": "spaces"}
_QUOTED = rb'("(?:[^"]++|"")*+")'
_TRIAL_RECORDS = 40
_OTHER_LINE_ENDS = "\v\f\x1c\x1d\x1e\x85\u2028\u2029"


class Record(NamedTuple):
    """The cells of one line, or of several that a quoted cell spans."""

    line: int  # counted from 0
    cells: list[str]


def trimmed_cells(cells: Sequence[str]) -> tuple[str, ...]:
    """Return the cells without padding, and without the empty ones at the end."""
    trimmed = [cell.strip(PADDING) for cell in cells]
    while trimmed and not trimmed[-1]:
        trimmed.pop()
    return tuple(trimmed)


def is_comment(text: str) -> bool:
    """Return whether text starts with `#`, `//` or a code fence, and is not an error like #N/A."""
    return _COMMENT.match(text) is not None and not _ERROR_CELL.match(text)


def is_ruler(cells: Sequence[str]) -> bool:
    """Return whether a record only draws a line, as under the header of a Markdown table."""
    if (cells and cells[0][:1].isalnum()) or "".join(cells).strip("-=:+" + PADDING):
        return False
    filled = trimmed_cells(cells)
    has_rule = any(rule in filled[-1] for rule in ("--:", "---", ":--", "==="))
    return has_rule and not "".join(filled).strip("-=:+ ")


def _private_csv_module() -> ModuleType:
    """Return a private instance of the `_csv` module that accepts very long cells.

    The limit on a cell belongs to the module, so raising that of `csv` would raise it for the whole
    program that uses this library.
    """
    spec = find_spec("_csv")
    assert spec is not None and spec.loader is not None
    parser = module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(4 * limits.LINE_BYTES)
    return parser


_CSV = _private_csv_module()


class Dialect(NamedTuple):
    """The delimiter and the quoting of a text table."""

    delimiter: str = ","  # a space stands for any run of spaces and tabs
    quoted: bool = True  # False makes a quote an ordinary character
    padded: bool = False  # spaces come between a delimiter and an opening quote

    @property
    def notes(self) -> list[str]:
        """The report's note on the delimiter, unless it is a comma or there is only one column."""
        name = _DELIMITER_NAMES.get(self.delimiter, repr(self.delimiter))
        return [] if self.delimiter in ",\x1f" else [f"separated by {name}"]

    def records(self, lines: Iterable[str]) -> Iterator[Record]:
        """Parse lines with Python's parser, which is slow but forgiving and tracks line numbers."""
        if self.delimiter == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        reader = _CSV.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.padded or self.delimiter == " ",
        )
        line = 0
        for cells in reader:
            yield tuple.__new__(Record, (line, cells))  # half the cost of `Record(...)`
            line = reader.line_num

    def strip_padding(self, data: bytes) -> bytes:
        """Return the same records without the spacing that Arrow's parser cannot skip."""
        if self.delimiter == " ":
            if self.quoted and b'"' in data:
                data = re.sub(_QUOTED + rb"|[ \t]+", lambda match: match[1] or b" ", data)
            else:
                data = data.replace(b"\t", b" ")
                while b"  " in data:
                    data = data.replace(b"  ", b" ")
            for line_end in (b"\n", b"\r"):
                data = data.replace(b" " + line_end, line_end).replace(line_end + b" ", line_end)
            return data.strip(b" ")
        if self.padded:
            boundary = re.escape(self.delimiter).encode() + rb"\r\n"
            return re.sub(rb"(?<![^%b]) *+%b" % (boundary, _QUOTED), rb"\1", data)
        return data


ONE_COLUMN = Dialect("\x1f")  # a control character that is not expected in any cell


def split_lines(text: str) -> list[str]:
    """Split at CR, LF or CRLF only, unlike `str.splitlines`, and keep the line ends."""
    if any(end in text for end in _OTHER_LINE_ENDS):
        return StringIO(text, newline="").readlines()
    return text.splitlines(keepends=True)  # several times quicker


def dialect_for(delimiter: str, text: str) -> Dialect:
    """Return the dialect with this delimiter, padded if `text` has spaces before opening quotes."""
    is_padded = delimiter != " " and bool(re.search(rf'{re.escape(delimiter)} +"', text))
    return Dialect(delimiter, True, is_padded)


def detect(lines: list[str]) -> Dialect:
    """Return the dialect that gives the most rows of one width, and then the most numbers."""
    filled = filter(str.strip, lines)
    uncommented = (line for line in filled if line[0].isalnum() or not is_comment(line))
    body = list(islice(uncommented, 4 * _TRIAL_RECORDS))
    if len(body) < 2:  # every id may start with #
        body = lines[-4 * _TRIAL_RECORDS :]
    text = "".join(body)
    dialects = [dialect_for(delimiter, text) for delimiter in _DELIMITERS if delimiter in text]
    if len(dialects) == 1 and dialects[0].delimiter != " ":
        return dialects[0]
    ranks = {dialect: _rank_dialect(dialect, body) for dialect in (*dialects, ONE_COLUMN)}
    return max(ranks, key=ranks.__getitem__)


def _rank_dialect(dialect: Dialect, lines: list[str]) -> tuple[bool, float, float]:
    """Return a sort key for how well a dialect parses the lines; higher is better.

    The key is: whether rows have several cells and some numbers, the share of rows of the usual
    width, and the numbers per row.
    """
    rows = [cells for _, cells in islice(dialect.records(lines), _TRIAL_RECORDS) if any(cells)]
    if not rows:
        return False, 0, 0
    widths = Counter(len(cells) for cells in rows[len(rows) // 2 :])
    width = max(widths, key=widths.__getitem__)
    usual_rows = [cells for cells in rows if len(cells) == width]
    numbers_per_row = sum(
        looks_numeric(cell) for cells in usual_rows for cell in cells[:200]
    ) / len(usual_rows)
    if width == 1 and dialect is not ONE_COLUMN:
        return False, -1, 0
    if width == 1:
        return False, 0, numbers_per_row
    return numbers_per_row > 0.3, len(usual_rows) / len(rows), numbers_per_row


class Quotes(NamedTuple):
    """Where quoting affects the record boundaries in some data. All values are byte offsets."""

    end: int  # just past the last whole record
    quoted_breaks: Array = _NO_OFFSETS  # the line breaks inside quoted cells, in the whole records
    unclosed: int | None = None  # an opening quote that is never properly closed


def scan_quotes(data: bytes, delimiter: str, padded: bool, is_last: bool) -> Quotes:
    """Find the last record boundary in `data`, the quoted line breaks, and any unclosed quote.

    `padded` is as in `Dialect`. `is_last` says that no data follows, so an open quote will never
    close.
    """
    if b'"' not in data:
        return Quotes(last_line_end(data))
    codes = np.frombuffer(data, np.uint8)
    quote_offsets = None if padded else _quotes_by_parity(codes, delimiter, is_last)
    unclosed = None
    if quote_offsets is None:
        quote_offsets, unclosed = _quotes_by_regex(data, delimiter, padded, is_last)
    breaks = _line_breaks(codes)
    # A line break is inside quotes if an odd number of opening and closing quotes precede it.
    is_inside = quote_offsets.searchsorted(breaks) % 2 == 1
    end = int(breaks[~is_inside].max(initial=-1)) + 1
    return Quotes(end, breaks[is_inside & (is_last | (breaks < end))], unclosed)


def _line_breaks(codes: Array) -> Array:
    """Return the offset of every CR and LF byte."""
    low = (codes <= ord("\r")).nonzero()[0]
    breaks: Array = low[(codes[low] == ord("\n")) | (codes[low] == ord("\r"))]
    return breaks


def _quotes_by_parity(codes: Array, delimiter: str, is_last: bool) -> Array | None:
    """Return the offsets of all quotes if they simply alternate between opening and closing.

    This is the fast path. It returns None unless every quote opens a field, closes one, or is
    doubled.
    """
    quotes = (codes == ord('"')).nonzero()[0]
    may_touch = np.zeros(256, bool)
    may_touch[list(f'{delimiter}\r\n"'.encode())] = True
    # At either end of the data, clipping makes a quote its own neighbour.
    before = codes.take(quotes[::2] - 1, mode="clip")
    after = codes.take(quotes[1::2] + 1, mode="clip")
    is_regular = may_touch[before].all() and may_touch[after].all()
    return quotes if is_regular and not (is_last and len(quotes) % 2) else None


def _quotes_by_regex(
    data: bytes, delimiter: str, padded: bool, is_last: bool
) -> tuple[Array, int | None]:
    """Return the start and end of each quoted field with line breaks, and any unclosed quote."""
    boundary = re.escape(delimiter).encode() + rb"\r\n"
    padding = rb" *+" if padded else b""
    field = re.compile(rb'(?<![^%b])%b"((?:[^"]++|"")*+)("?)' % (boundary, padding))
    field_end = re.compile(rb" *(?:[%b]|\Z)" % boundary)
    offsets: list[int] = []
    for match in field.finditer(data):
        has_break = b"\n" in match[1] or b"\r" in match[1]
        if (is_last and not match[2]) or (has_break and not field_end.match(data, match.end())):
            return np.array([*offsets, match.start()], np.intp), match.start()
        if has_break:
            offsets += match.start(), match.end() - len(match[2])
    return np.array(offsets, np.intp), None


def row_like_pairs(
    data: bytes, quoted_breaks: Array, delimiter: str, width: int, numeric_column: int
) -> Iterator[tuple[int, bytes, bytes]]:
    """Yield (offset, line, next line) where a quote joins two lines of `width` cells each.

    Such a quote is probably a stray one. As a quick filter, the second line's cell in
    `numeric_column` must start or end like a number or a missing value.
    """
    codes = np.frombuffer(data, np.uint8)
    breaks = _line_breaks(codes)
    starts = np.append(0, breaks + 1)
    ends = np.append(breaks, len(data))
    is_filled = ends > starts
    starts = starts[is_filled]
    ends = ends[is_filled]
    delimiters = (codes == ord(delimiter)).nonzero()[0]
    first_delimiter = delimiters.searchsorted(starts)
    is_full = np.diff(first_delimiter, append=len(delimiters)) == width - 1
    lines = (is_full[:-1] & is_full[1:]).nonzero()[0]
    # Locate the numeric cell in the second line of each pair.
    next_delimiter = first_delimiter[lines + 1] + numeric_column
    cell_start = delimiters[next_delimiter - 1] + 1 if numeric_column else starts[lines + 1]
    cell_end = delimiters[next_delimiter] if numeric_column < width - 1 else ends[lines + 1]
    first_byte = codes.take(cell_start, mode="clip")
    last_byte = codes[cell_end - 1]
    may_fit = (
        (cell_start == cell_end)
        | _STARTS_MISSING_VALUE[first_byte]
        | _IS_DIGIT[first_byte]
        | _IS_DIGIT[last_byte]
    )
    lines = lines[may_fit]
    for line in lines[np.isin(ends[lines], quoted_breaks, kind="table")].tolist():
        if b'"' in (text := data[starts[line] : ends[line]]):
            yield int(starts[line]), text, data[starts[line + 1] : ends[line + 1]]
