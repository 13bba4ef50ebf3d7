"""How the text of a table splits into records and cells: delimiters and quotes."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from importlib.util import find_spec, module_from_spec
from io import StringIO
from itertools import filterfalse, islice
from types import ModuleType
from typing import NamedTuple

import numpy as np

from rocpr_cli.inputs.cells.arrays import Array
from rocpr_cli.inputs.cells.numbers import looks_numeric
from rocpr_cli.inputs.files.text import last_line_end
from rocpr_cli.support import limits

_COMMENT = re.compile("[\ufeff ]*(?:#|```|//)")
_ERROR_CELL = re.compile(r"#(?:N/A|DIV/0!|VALUE!|NUM!|REF!|NAME\?|NULL!|NV\b|NA\b)")

_NONE = np.empty(0, np.intp)
_EDGES_A_NUMBER = np.array([chr(code) in "0123456789" for code in range(256)])
_STARTS_A_GAP = np.array([chr(code) in "Nn?#" for code in range(256)])

_CANDIDATES = ("\t", ";", "|", ",", " ")  # a comma or a space is the likeliest to be in a cell
_TITLES = {"\t": "tabs", ";": "semicolons", "|": "bars", " ": "spaces"}
_QUOTED = rb'("(?:[^"]++|"")*+")'
_TRIAL_RECORDS = 40
_OTHER_LINE_ENDS = "\v\f\x1c\x1d\x1e\x85\u2028\u2029"


class Record(NamedTuple):
    """The cells of one line, or of several that a quoted cell spans."""

    line: int  # counted from 0
    cells: list[str]


def trimmed_cells(cells: Sequence[str]) -> tuple[str, ...]:
    """The cells without padding, and without the empty ones at the end."""
    trimmed = [cell.strip(" \t\ufeff\x1a") for cell in cells]
    while trimmed and not trimmed[-1]:
        trimmed.pop()
    return tuple(trimmed)


def is_comment(text: str) -> bool:
    return _COMMENT.match(text) is not None and not _ERROR_CELL.match(text)


def is_ruler(cells: Sequence[str]) -> bool:
    """Whether a record only draws a line, as under the header of a Markdown table."""
    if "".join(cells).strip("-=:+ \t\ufeff\x1a"):
        return False
    filled = trimmed_cells(cells)
    has_rule = any(rule in filled[-1] for rule in ("--:", "---", ":--", "==="))
    return has_rule and not "".join(filled).strip("-=:+ ")


class Quotes(NamedTuple):
    """What the quotes in some data mean for its lines."""

    end: int  # of the last whole record
    inner_breaks: Array = _NONE  # the line ends inside quotes, up to there
    runaway: int | None = None  # a quote that swallows the lines after it


def scan(data: bytes, delimiter: str, padded: bool, is_last: bool) -> Quotes:
    if b'"' not in data:
        return Quotes(last_line_end(data))
    letters = np.frombuffer(data, np.uint8)
    edges = None if padded else _by_parity(letters, delimiter, is_last)
    runaway = None
    if edges is None:
        edges, runaway = _by_field(data, delimiter, padded, is_last)
    breaks = _line_breaks(letters)
    is_inside = edges.searchsorted(breaks) % 2 == 1
    end = int(breaks[~is_inside].max(initial=-1)) + 1
    return Quotes(end, breaks[is_inside & (is_last | (breaks < end))], runaway)


def _line_breaks(letters: Array) -> Array:
    low = (letters <= ord("\r")).nonzero()[0]
    breaks: Array = low[(letters[low] == ord("\n")) | (letters[low] == ord("\r"))]
    return breaks


def _by_parity(letters: Array, delimiter: str, is_last: bool) -> Array | None:
    """Where quotes open and close, if every one opens a field, closes one, or is doubled."""
    quotes = (letters == ord('"')).nonzero()[0]
    may_touch = np.zeros(256, bool)
    may_touch[list(f'{delimiter}\r\n"'.encode())] = True
    # At either end of the data, clipping makes a quote its own neighbour.
    before = letters.take(quotes[::2] - 1, mode="clip")
    after = letters.take(quotes[1::2] + 1, mode="clip")
    is_tidy = may_touch[before].all() and may_touch[after].all()
    return quotes if is_tidy and not (is_last and len(quotes) % 2) else None


def _by_field(data: bytes, delimiter: str, padded: bool, is_last: bool) -> tuple[Array, int | None]:
    """Where the quoted fields that hold line ends open and close, and any runaway quote."""
    edge = re.escape(delimiter).encode() + rb"\r\n"
    padding = rb" *+" if padded else b""
    field = re.compile(rb'(?<![^%b])%b"((?:[^"]++|"")*+)("?)' % (edge, padding))
    follower = re.compile(rb" *(?:[%b]|\Z)" % edge)
    edges: list[int] = []
    for match in field.finditer(data):
        has_break = b"\n" in match[1] or b"\r" in match[1]
        if (is_last and not match[2]) or (has_break and not follower.match(data, match.end())):
            return np.array([*edges, match.start()], np.intp), match.start()
        if has_break:
            edges += match.start(), match.end() - len(match[2])
    return np.array(edges, np.intp), None


def row_like_pairs(
    data: bytes, inner_breaks: Array, delimiter: str, width: int, number_at: int
) -> Iterator[tuple[int, bytes, bytes]]:
    """Where a quote joins two lines that each have `width` cells: the first's start, and both.

    As a quick test of the second line, its cell `number_at` must look like a number or a gap.
    """
    letters = np.frombuffer(data, np.uint8)
    breaks = _line_breaks(letters)
    starts = np.append(0, breaks + 1)
    ends = np.append(breaks, len(data))
    is_filled = ends > starts
    starts = starts[is_filled]
    ends = ends[is_filled]
    marks = (letters == ord(delimiter)).nonzero()[0]
    first_mark = marks.searchsorted(starts)
    is_full = np.diff(first_mark, append=len(marks)) == width - 1
    lines = (is_full[:-1] & is_full[1:]).nonzero()[0]
    mark = first_mark[lines + 1] + number_at
    left = marks[mark - 1] + 1 if number_at else starts[lines + 1]
    right = marks[mark] if number_at < width - 1 else ends[lines + 1]
    first = letters.take(left, mode="clip")
    last = letters[right - 1]
    may_fit = (
        (left == right) | _STARTS_A_GAP[first] | _EDGES_A_NUMBER[first] | _EDGES_A_NUMBER[last]
    )
    lines = lines[may_fit]
    for line in lines[np.isin(ends[lines], inner_breaks, kind="table")].tolist():
        if b'"' in (text := data[starts[line] : ends[line]]):
            yield int(starts[line]), text, data[starts[line + 1] : ends[line + 1]]


def _own_csv_parser() -> ModuleType:
    """An instance of the parser behind `csv` that reads cells as long as our longest line.

    The limit on a cell belongs to the module, so raising that of `csv` would raise it for the whole
    program that uses this library.
    """
    spec = find_spec("_csv")
    assert spec is not None and spec.loader is not None
    parser = module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(4 * limits.LINE_BYTES)
    return parser


_CSV = _own_csv_parser()


class Dialect(NamedTuple):
    """The delimiter and the quoting of a text table."""

    delimiter: str = ","  # a space stands for any run of spaces and tabs
    quoted: bool = True
    padded: bool = False  # spaces come between a delimiter and an opening quote

    @property
    def notes(self) -> list[str]:
        title = _TITLES.get(self.delimiter, repr(self.delimiter))
        return [] if self.delimiter in ",\x1f" else [f"separated by {title}"]

    def records(self, lines: Iterable[str]) -> Iterator[Record]:
        """The reference parser: slow, forgiving, and aware of line numbers."""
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
            yield Record(line, cells)
            line = reader.line_num

    def tidy(self, data: bytes) -> bytes:
        """The same records without the spacing that Arrow's parser cannot skip."""
        if self.delimiter == " ":
            if self.quoted and b'"' in data:
                data = re.sub(_QUOTED + rb"|[ \t]+", lambda found: found[1] or b" ", data)
            else:
                data = data.replace(b"\t", b" ")
                while b"  " in data:
                    data = data.replace(b"  ", b" ")
            for line_end in (b"\n", b"\r"):
                data = data.replace(b" " + line_end, line_end).replace(line_end + b" ", line_end)
            return data.strip(b" ")
        if self.padded:
            edge = re.escape(self.delimiter).encode() + rb"\r\n"
            return re.sub(rb"(?<![^%b]) *+%b" % (edge, _QUOTED), rb"\1", data)
        return data


ONE_COLUMN = Dialect("\x1f")


def split_lines(text: str) -> list[str]:
    """At CR, LF or both, and not at the other characters that `str.splitlines` takes for ends."""
    if any(end in text for end in _OTHER_LINE_ENDS):
        return StringIO(text, newline="").readlines()
    return text.splitlines(keepends=True)  # several times quicker


def dialect_for(delimiter: str, text: str) -> Dialect:
    is_padded = delimiter != " " and bool(re.search(rf'{re.escape(delimiter)} +"', text))
    return Dialect(delimiter, True, is_padded)


def detect(lines: list[str]) -> Dialect:
    """The delimiter that gives the most rows of one width, and then the most numbers."""
    body = list(islice(filterfalse(is_comment, filter(str.strip, lines)), 4 * _TRIAL_RECORDS))
    if len(body) < 2:  # every id may start with #
        body = lines[-4 * _TRIAL_RECORDS :]
    text = "".join(body)
    dialects = [dialect_for(delimiter, text) for delimiter in _CANDIDATES if delimiter in text]
    if len(dialects) == 1 and dialects[0].delimiter != " ":
        return dialects[0]
    fits = {dialect: _fit(dialect, body) for dialect in (*dialects, ONE_COLUMN)}
    return max(fits, key=fits.__getitem__)


def _fit(dialect: Dialect, lines: list[str]) -> tuple[bool, float, float]:
    rows = [cells for _, cells in islice(dialect.records(lines), _TRIAL_RECORDS) if any(cells)]
    if not rows:
        return False, 0, 0
    widths = Counter(len(cells) for cells in rows[len(rows) // 2 :])
    width = max(widths, key=widths.__getitem__)
    even = [cells for cells in rows if len(cells) == width]
    numeric = sum(looks_numeric(cell) for cells in even for cell in cells[:200]) / len(even)
    if width == 1 and dialect is not ONE_COLUMN:
        return False, -1, 0
    if width == 1:
        return False, 0, numeric
    return numeric > 0.3, len(even) / len(rows), numeric
