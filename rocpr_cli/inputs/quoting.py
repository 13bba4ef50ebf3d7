"""Where quoted fields are, so that a chunk never ends inside one."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rocpr_cli.inputs.text import last_line_end

_ROW_BYTES = 2000
_BREAK = re.compile(rb"[\r\n]")


class Quotes(NamedTuple):
    end: int  # of the last whole record
    inner_breaks: Sequence[int] = ()  # the line ends inside quotes
    runaway: int | None = None  # a quote that swallows the lines after it


def scan(data: bytes, delimiter: str, padded: bool, is_last: bool) -> Quotes:
    if b'"' not in data:
        return Quotes(last_line_end(data))
    return _by_parity(data, delimiter, padded, is_last) or _by_field(
        data, delimiter, padded, is_last
    )


def _by_parity(data: bytes, delimiter: str, padded: bool, is_last: bool) -> Quotes | None:
    """Quick, but right only if every quote opens a field, closes one, or is doubled."""
    letters = np.frombuffer(b"\n" + data + b"\n", np.uint8)
    quotes = (letters == ord('"')).nonzero()[0]
    may_touch = np.zeros(256, bool)
    may_touch[list(f'{delimiter}\r\n"'.encode())] = True
    if padded or (is_last and len(quotes) % 2):
        return None
    if not (
        may_touch[letters[quotes[::2] - 1]].all() and may_touch[letters[quotes[1::2] + 1]].all()
    ):
        return None
    breaks = ((letters[:-1] == 10) | (letters[:-1] == 13)).nonzero()[0]
    is_inside = quotes.searchsorted(breaks) % 2 == 1
    return Quotes(int(breaks[~is_inside][-1]), (breaks[is_inside] - 1).tolist())


def _by_field(data: bytes, delimiter: str, padded: bool, is_last: bool) -> Quotes:
    edge = re.escape(delimiter).encode() + rb"\r\n"
    padding = rb" *+" if padded else b""
    field = re.compile(rb'(?<![^%b])%b"((?:[^"]++|"")*+)("?)' % (edge, padding))
    follower = re.compile(rb" *(?:[%b]|\Z)" % edge)
    end = free_from = 0
    inner: list[int] = []
    for match in field.finditer(data):
        if (line_end := _line_end_between(data, free_from, match.start())) > 0:
            end = line_end
        free_from = match.end()
        has_break = b"\n" in match[1] or b"\r" in match[1]
        inner += (found.start() for found in _BREAK.finditer(data, *match.span()) if has_break)
        if (is_last and not match[2]) or (has_break and not follower.match(data, match.end())):
            return Quotes(end, inner, match.start())
    return Quotes(_line_end_between(data, free_from, len(data)) or end, inner)


def lines_around(data: bytes, breaks: Sequence[int]) -> Iterator[tuple[int, bytes, bytes]]:
    """For each line end, where its line starts, that line, and the next."""
    for at in breaks:
        start = _line_end_between(data, max(at - _ROW_BYTES, 0), at)
        if b'"' in (line := data[max(start, at - _ROW_BYTES) : at]):
            following = data[at : at + _ROW_BYTES].lstrip(b"\r\n")
            yield start, line, _BREAK.split(following, 1)[0]


def _line_end_between(data: bytes, start: int, stop: int) -> int:
    return max(data.rfind(b"\n", start, stop), data.rfind(b"\r", start, stop)) + 1
