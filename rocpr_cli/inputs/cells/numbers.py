"""Parsing numbers as people write them, a cell or a column at a time.

A cell may have a decimal comma, digit grouping, a percent sign, or a wrapper such as `tensor(...)`.
A column's `Style` records which. "Mark" is short for the decimal mark, and a plain number is one
with none of these, as Python writes it.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from math import inf, nan
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rocpr_cli.inputs.cells.arrays import (
    Array,
    Arrow,
    from_numpy,
    from_texts,
    is_list,
    is_text,
    text_bytes,
    texts_of,
    to_numpy,
)
from rocpr_cli.support.prose import quote

MISSING = frozenset(
    (
        "",
        "na",
        "nan",
        "-nan",
        "n/a",
        "n.a.",
        "<na>",
        "null",
        "none",
        "nil",
        "?",
        ".",
        "\\n",
        "missing",
    )
) | {"#n/a", "#na", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!", "#nv"}
_DASHES = ("-", "--", "–", "—")

_TO_ASCII = {
    **{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)},  # full-width forms
    **dict.fromkeys((0xA0, 0x2009, 0x202F, 0x3000), " "),
    **dict.fromkeys((0xFEFF, 0x200B), None),
    0x2212: "-",
    0x2019: "'",
    0x221E: "inf",
}
# The name of a function whose call may wrap a number.
_CALL = r"(?:tensor|[aA]rray|Decimal|DenseVector|tf\.Tensor|(?:\w+\.)?(?:float|int|bool|str)\w*)"
_WRAPPERS = re.compile(
    rf"{_CALL}\((.*?)(?:,\s*\w+=.*)?\)|\[([^,;\s]*)\s*\]|\[\s+([^,;\s]*)\s*\]|\[(\[.*\])\]"
    r"|b?'(.*)'|=?\"(.*)\"|np\.(True|False)_",
    re.DOTALL,
)
_VECTOR = re.compile(r"\[([^\[\]]+)\]|\(([^()]+,[^()]+)\)")
_EXPONENT = r"(?:[eE](?P<exponent>[+-]?\d{1,9}))?"

_WORTH_ARROW = 2000  # rows; importing pyarrow.compute costs more than parsing fewer in Python
_MAX_WRAPPERS = 16  # one for each device that a tensor may be on
_PLAIN_LIST = r"^\[ *[-+.\d][-+.,\deE\s]*\d\.? *\]$"
MAX_EXACT_INTEGER = 2**53  # a float64 holds every integer up to this


def _number_pattern(mark: str, group_separator: str) -> re.Pattern[str]:
    """Return the pattern of a number with this decimal mark, whose digits may be grouped."""
    # Digits are grouped in threes, or in India's twos before the last three.
    grouped = (
        rf"[1-9]\d{{0,2}}(?P<gap>[{group_separator} '])"
        r"(?:\d\d(?P=gap))*\d{3}(?:(?P=gap)\d{3})*"
    )
    return re.compile(
        rf"(?P<sign>[+-]?)(?=[{mark}]?\d)(?P<integer>{grouped}|\d*)"
        rf"(?:[{mark}](?P<fraction>\d*))?{_EXPONENT} ?(?P<percent>%?)",
        re.ASCII,
    )


_PATTERN_BY_MARK = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_INFINITY = re.compile(r"[+-]?inf(?:inity)?", re.IGNORECASE)
_PLAIN = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII)


class Style(NamedTuple):
    """How a column writes its numbers. A field is None until some cell has settled it."""

    mark: str | None = None  # "." or ","
    percent: bool | None = False  # whether its numbers end in %
    width: int = 0  # the length of the list in each cell, if cells hold lists
    bare: bool = True  # nothing but the number, so that the CSV parser can convert it


def plain_forms(text: str) -> str:
    """Rewrite full-width forms, odd spaces and the like as ASCII."""
    return text if text.isascii() else text.translate(_TO_ASCII)


def unwrap(cell: str) -> str:
    """Strip a cell as `unwrap_as_spelt` does, after rewriting full-width forms as ASCII."""
    return unwrap_as_spelt(plain_forms(cell))


def unwrap_as_spelt(cell: str) -> str:
    """Strip a cell's padding, and any `tensor(...)`, `[...]` or quotes around a single value."""
    text = cell.strip()
    for _ in range(4):
        wrapped = _WRAPPERS.fullmatch(text) if text.endswith((")", "]", "'", '"', "_")) else None
        if wrapped is None:
            break
        text = wrapped[wrapped.lastindex or 0].strip()
    is_starred = text.startswith("*") and _PLAIN.fullmatch(text, 1)  # Weka's predicted class
    return text[1:] if is_starred else text


def _wrapper_of(cell: str) -> tuple[str, str] | None:
    """Return the text before and after a plain number, as in `tensor(0.4, device='cuda:0')`."""
    if cell.isascii() and _PLAIN.fullmatch(inner := unwrap(cell)):
        for match in re.finditer(re.escape(inner), cell):
            before = cell[: match.start()]
            after = cell[match.end() :]
            # The digits may also occur in the wrapper, so try another number in their place.
            if unwrap(f"{before}-7.25{after}") == "-7.25":
                return before, after
    return None


def _list_items(text: str) -> list[str]:
    """Return the items of an unwrapped list such as `[0.1, 0.9]`, or none if it is no list."""
    vector = _VECTOR.fullmatch(text)
    return (vector[1] or vector[2]).replace(",", " ").split() if vector else []


@lru_cache(maxsize=256)  # a sample's cells are asked for each of their items in turn
def list_items_of(cell: str) -> list[str]:
    """Return the items of a cell such as `tensor([0.1, 0.9])`, or none if it holds no list."""
    return _list_items(unwrap(cell))


def is_missing(cell: str) -> bool:
    text = unwrap(cell)
    return text.lower() in MISSING or text in _DASHES


def looks_numeric(cell: str) -> bool:
    """Return whether the cell is a number, or a list of numbers, in any style."""
    if _PLAIN.fullmatch(cell):
        return True
    text = unwrap(cell)
    if items := _list_items(text):
        return all(_PLAIN.fullmatch(unwrap(item)) for item in items[:4])
    return bool(
        _PATTERN_BY_MARK["."].fullmatch(text)
        or _PATTERN_BY_MARK[","].fullmatch(text)
        or _INFINITY.fullmatch(text)
    )


def to_float_literal(cell: str, style: Style, element: int | None = None) -> str | None:
    """Rewrite a cell, or one `element` of its list, as a text that `float` reads.

    Returns "nan" if it is missing, and None if it is no number in this style.
    """
    if element is not None and element < len(items := list_items_of(cell)) == style.width:
        item = items[element]
        return item if _PLAIN.fullmatch(item) else to_float_literal(item, Style("."))
    if is_missing(cell):
        return "nan"
    if element is not None:
        return None
    text = unwrap(cell)
    if _INFINITY.fullmatch(text):
        return text
    match = _PATTERN_BY_MARK[style.mark or "."].fullmatch(text)
    if match is None:
        return None
    integer = match["integer"].replace(match["gap"], "") if match["gap"] else match["integer"]
    digits = integer if match["fraction"] is None else f"{integer}.{match['fraction']}"
    if bool(match["percent"]) != bool(style.percent) and digits.strip("0."):
        return None
    # A percentage moves the exponent, since 41 / 100 need not round to the same double as 0.41.
    exponent = int(match["exponent"] or 0) - (2 if match["percent"] else 0)
    return match["sign"] + digits + (f"e{exponent}" if exponent else "")


def parse(cell: str, style: Style, element: int | None = None) -> float:
    """Return the value of a cell, or of one `element` of its list, or NaN if it has none."""
    if element is None and style.mark == "." and not style.percent and _PLAIN.fullmatch(cell):
        return float(cell)
    text = to_float_literal(cell, style, element)
    return nan if text is None else float(text)


def _is_beyond_float64(text: str) -> bool:
    """Return whether a literal underflows, overflows, or is an integer that would be rounded."""
    value = float(text)
    mantissa = text.lower().partition("e")[0].lstrip("+-")
    if value == 0 or abs(value) == inf:
        return any(digit in mantissa for digit in "123456789")
    return text.lstrip("+-").isdigit() and int(mantissa.lstrip("0")) != abs(value)


def decimal_mark_of(cell: str) -> str | None:
    """Return the decimal mark if the cell is a number with just one of the two, else None."""
    if "." not in cell and "," not in cell:
        return None
    text = unwrap(cell)
    marks = [mark for mark, pattern in _PATTERN_BY_MARK.items() if pattern.fullmatch(text)]
    return marks[0] if len(marks) == 1 else None


def is_ambiguous(cell: str, mark: str) -> bool:
    """Return whether `mark` could be a decimal mark or digit grouping, as in `1,234`."""
    patterns = _PATTERN_BY_MARK.values()
    return mark in cell and all(pattern.fullmatch(unwrap(cell)) for pattern in patterns)


def is_integer_text(cell: str) -> bool:
    """Return whether a cell is an integer written in digits alone."""
    return cell.strip().lstrip("-").isdigit()


def ambiguous_mark_message(cell: str, column: str) -> str:
    """Return the error text for a cell whose decimal mark is ambiguous."""
    return (
        f"{quote(cell.strip())} in column {quote(column)} may have a decimal mark or digit"
        " grouping; name the decimal mark with --decimal . or --decimal ,"
    )


def style_of(cells: Iterable[str], mark: str | None) -> Style:
    """Infer a column's style from the first cells that show it. `mark` is given if it is known."""
    percent = None
    bare = True
    for cell in cells:
        if not _PLAIN.fullmatch(cell.strip().replace(",", ".")):
            if not looks_numeric(cell):
                continue
            if items := _list_items(unwrap(cell)):
                return Style(".", percent=False, width=len(items), bare=False)
            bare = False
        mark = mark or decimal_mark_of(cell)
        if percent is None and (cell.rstrip().endswith(("%", "％")) or cell.strip(" 0.,")):
            percent = unwrap(cell).endswith("%")
        if mark and percent is not None:
            break
    return Style(mark, percent, bare=bare)


class Numbers(NamedTuple):
    """A column parsed as float64, or left as float32, and what went wrong in parsing it."""

    values: Array  # NaN where missing or unreadable
    unreadable: Array | None = None  # a mask of the cells that are neither numbers nor missing
    rounded: str | None = None  # a cell that no double can hold, if there is one

    def widened(self) -> "Numbers":
        """Return the same with 64-bit values."""
        with np.errstate(invalid="ignore"):  # a signalling NaN is as missing as any other
            return self._replace(values=self.values.astype(float, copy=False))


def to_numbers(array: Arrow, style: Style) -> Numbers:
    """Parse an Arrow array of any type. In a long text column, Arrow parses what cells it can."""
    dtype = array.type
    if pa.types.is_dictionary(dtype):
        return to_numbers(array.dictionary_decode(), style)
    if pa.types.is_float64(dtype):
        return Numbers(to_numpy(array, np.float64, np.nan))
    if pa.types.is_float32(dtype):
        return Numbers(to_numpy(array, np.float32, np.nan))
    if pa.types.is_floating(dtype) or pa.types.is_integer(dtype) or pa.types.is_boolean(dtype):
        values = to_numpy(array.cast(pa.float64(), safe=False), np.float64, np.nan)
        return Numbers(values, None, _first_rounded(array, values, style))
    if not is_text(dtype):
        array = from_texts(texts_of(array))
    values = np.full(len(array), np.nan)
    remaining = np.arange(len(array))
    if len(array) > _WORTH_ARROW:
        is_converted, converted = _convert_common(array, style)
        values[is_converted] = converted
        remaining = (~is_converted).nonzero()[0]
    cells = texts_of(array if len(remaining) == len(array) else array.take(from_numpy(remaining)))
    literals = {cell: to_float_literal(cell, style) for cell in set(cells)}
    values[remaining] = [float(literals[cell] or "nan") for cell in cells]
    unreadable = None
    if None in literals.values():
        unreadable = np.zeros(len(array), bool)
        unreadable[remaining] = [literals[cell] is None for cell in cells]
    return Numbers(values, unreadable, _first_rounded(array, values, style))


def to_matrix(array: Arrow, width: int) -> Numbers:
    """Parse a column of lists into an array of shape (width, rows).

    Every item of a list of another length is marked unreadable.
    """
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    items, is_misfit = _flatten_lists(array, width)
    values, unreadable, rounded = to_numbers(items, Style("."))
    if is_misfit.any():
        misfits = is_misfit.repeat(width)
        unreadable = misfits if unreadable is None else unreadable | misfits
    by_item = np.ascontiguousarray(values.reshape(-1, width).T)
    return Numbers(
        by_item, None if unreadable is None else unreadable.reshape(-1, width).T, rounded
    )


def _flatten_lists(array: Arrow, width: int) -> tuple[Arrow, Array]:
    """Return `width` items for each row, and which rows are neither such a list nor missing."""
    import pyarrow.compute as pc

    lists = array
    if is_text(array.type) and pc.all(pc.match_substring_regex(array, _PLAIN_LIST)).as_py():
        spaced = pc.replace_substring(pc.ascii_trim(array, "[] "), ",", " ")
        lists = pc.ascii_split_whitespace(spaced)
    has_even_width = is_list(lists.type) and lists.value_lengths().unique().to_pylist() == [width]
    if has_even_width and not lists.null_count:
        return lists.flatten(), np.zeros(len(array), bool)
    items: list[str] = []
    is_misfit = np.zeros(len(array), bool)
    for row, cell in enumerate(texts_of(array)):
        cell_items = list_items_of(cell)
        if len(cell_items) != width:
            cell_items = [""] * width
            is_misfit[row] = not is_missing(cell)
        items += cell_items
    return from_texts(items), is_misfit


def _convert_common(array: Arrow, style: Style) -> tuple[Array, Array]:
    """Convert with Arrow the cells that follow `style`. Return their mask and their values."""
    import pyarrow.compute as pc

    offsets, data = text_bytes(array)
    has_only_digits = (data[offsets[0] : offsets[-1]] - ord("-")).max(initial=0) <= ord("9") - ord(
        "-"
    )
    if has_only_digits and style.bare and not (style.percent or style.mark == ","):
        with suppress(pa.ArrowInvalid):  # matching a pattern takes four times as long as this
            return np.ones(len(array), bool), to_numpy(array.cast(pa.float64()), np.float64, np.nan)
    mark = "," if style.mark == "," else r"\."
    exponent = "" if style.percent else r"(?:[eE][+-]?\d{1,4})?"
    number = rf"[+-]?(?:\d+{mark}?\d*|{mark}\d+){exponent}"
    text = pc.utf8_trim_whitespace(array)
    if style.percent:
        pattern = rf"^({number}) ?%$"
    elif style.bare or style.mark == ",":
        pattern = rf"^({number})$"
    else:
        return _convert_wrapped(text, rf"^{number}$")
    fits = pc.match_substring_regex(text, pattern)
    text = text.filter(fits)
    if style.percent:
        text = pc.replace_substring_regex(text, pattern, r"\1e-2")
    if style.mark == ",":
        text = pc.replace_substring(text, ",", ".")
    return to_numpy(fits, bool, False), to_numpy(text.cast(pa.float64()), np.float64)


def _convert_wrapped(text: Arrow, number_pattern: str) -> tuple[Array, Array]:
    """Do as `_convert_common` for numbers in a wrapper such as `tensor(...)`.

    Each wrapper is cut off as a fixed prefix and suffix, many times faster than by a regex group.
    """
    import pyarrow.compute as pc

    is_converted = np.zeros(len(text), bool)
    values = np.empty(len(text))
    remaining = np.arange(len(text))
    for _ in range(_MAX_WRAPPERS):
        wrappers = map(_wrapper_of, texts_of(text[:50]))
        if (wrapper := next(filter(None, wrappers), None)) is None:
            break
        before, after = wrapper
        inner = pc.utf8_slice_codeunits(text, len(before), -len(after) or None)
        fits = pc.and_(pc.starts_with(text, before), pc.ends_with(text, after))
        fits = to_numpy(pc.and_(fits, pc.match_substring_regex(inner, number_pattern)), bool, False)
        if not fits.any():
            break
        if not fits.all():
            inner = inner.take(from_numpy(fits.nonzero()[0]))
        values[remaining[fits]] = to_numpy(inner.cast(pa.float64()), np.float64)
        is_converted[remaining[fits]] = True
        text = text.take(from_numpy((~fits).nonzero()[0]))
        remaining = remaining[~fits]
    return is_converted, values[is_converted]


def rounded_to(float_type: type, number: float) -> float:
    """Round a number to a narrower float type, unless it would underflow or overflow there."""
    with np.errstate(over="ignore"):
        rounded = float(float_type(number))
    return rounded if 0 < abs(rounded) < np.inf else number


def _may_be_rounded(values: Array) -> Array:
    """Return a mask of the values that could result from underflow, overflow or a long integer."""
    is_suspect: Array = (values == 0) | (np.abs(values) >= MAX_EXACT_INTEGER)
    return is_suspect


def _first_rounded(array: Arrow, values: Array, style: Style) -> str | None:
    """Return the first cell that a float64 cannot hold, or None."""
    if pa.types.is_floating(array.type) or pa.types.is_boolean(array.type):
        return None
    suspects = _may_be_rounded(values).nonzero()[0]
    if not len(suspects):
        return None
    if len(array) > _WORTH_ARROW:
        cells = texts_of(array.take(from_numpy(suspects)).unique())
    else:
        all_cells = texts_of(array)
        cells = list(dict.fromkeys(all_cells[row] for row in suspects))
    for cell in cells:
        if _is_beyond_float64(to_float_literal(cell, style) or "0"):
            return cell
    return None
