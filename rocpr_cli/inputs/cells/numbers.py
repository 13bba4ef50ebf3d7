"""Numbers as people write them, parsed a cell or a column at a time."""

import re
from collections.abc import Iterable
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
_CALL = r"(?:tensor|[aA]rray|Decimal|DenseVector|tf\.Tensor|(?:\w+\.)?(?:float|int|bool|str)\w*)"
_WRAPPERS = re.compile(
    rf"{_CALL}\((.*?)(?:,\s*\w+=.*)?\)|\[([^,;\s]*)\s*\]|\[\s+([^,;\s]*)\s*\]|\[(\[.*\])\]"
    r"|b?'(.*)'|=?\"(.*)\"|np\.(True|False)_",
    re.DOTALL,
)
_VECTOR = re.compile(r"\[([^\[\]]+)\]|\(([^()]+,[^()]+)\)")
_EXPONENT = r"(?:[eE](?P<exponent>[+-]?\d{1,9}))?"

_WORTH_ARROW = 2000  # rows; importing pyarrow.compute costs more than parsing fewer in Python
_MOST_WRAPPERS = 16  # one for each device that a tensor may be on
_PLAIN_LIST = r"^\[ *[-+.\d][-+.,\deE\s]*\d\.? *\]$"
WHOLE_DOUBLES = 2**53


def _spelling(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{other} '])(?:\d\d(?P=gap))*\d{{3}}(?:(?P=gap)\d{{3}})*"
    return re.compile(
        rf"(?P<sign>[+-]?)(?=[{mark}]?\d)(?P<whole>{grouped}|\d*)(?:[{mark}](?P<part>\d*))?"
        rf"{_EXPONENT} ?(?P<percent>%?)",
        re.ASCII,
    )


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_INFINITY = re.compile(r"[+-]?inf(?:inity)?", re.IGNORECASE)
_PLAIN = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII)


class Style(NamedTuple):
    """How a column writes its numbers. None is what no cell has settled yet."""

    mark: str | None = None
    percent: bool | None = False
    width: int = 0  # the length of the list in each cell, if cells hold lists
    bare: bool = True  # nothing but the number, so that the CSV parser can convert it


def unwrap(cell: str) -> str:
    """A cell without its padding, and without the `tensor(...)` or `[...]` around one value."""
    text = (cell if cell.isascii() else cell.translate(_TO_ASCII)).strip()
    for _ in range(4):
        wrapped = _WRAPPERS.fullmatch(text) if text.endswith((")", "]", "'", '"', "_")) else None
        if wrapped is None:
            break
        text = wrapped[wrapped.lastindex or 0].strip()
    is_starred = text.startswith("*") and _PLAIN.fullmatch(text, 1)  # Weka's predicted class
    return text[1:] if is_starred else text


def wrapper_of(cell: str) -> tuple[str, str] | None:
    """The text before and after a plain number, as in `tensor(0.4, device='cuda:0')`."""
    if cell.isascii() and _PLAIN.fullmatch(inner := unwrap(cell)):
        for found in re.finditer(re.escape(inner), cell):
            before = cell[: found.start()]
            after = cell[found.end() :]
            if unwrap(f"{before}-7.25{after}") == "-7.25":
                return before, after
    return None


def elements(text: str) -> list[str]:
    """The items of an unwrapped list such as `[0.1, 0.9]`; nothing if it is not one."""
    vector = _VECTOR.fullmatch(text)
    return (vector[1] or vector[2]).replace(",", " ").split() if vector else []


@lru_cache(maxsize=256)  # a sample's cells are asked for each of their items in turn
def items_of(cell: str) -> list[str]:
    return elements(unwrap(cell))


def is_missing(cell: str) -> bool:
    text = unwrap(cell)
    return text.lower() in MISSING or text in _DASHES


def looks_numeric(cell: str) -> bool:
    """Whether some convention reads the cell as a number, or a list of numbers."""
    if _PLAIN.fullmatch(cell):
        return True
    text = unwrap(cell)
    if items := elements(text):
        return all(_PLAIN.fullmatch(unwrap(item)) for item in items[:4])
    return bool(
        _SPELLINGS["."].fullmatch(text)
        or _SPELLINGS[","].fullmatch(text)
        or _INFINITY.fullmatch(text)
    )


def literal(cell: str, style: Style, element: int | None = None) -> str | None:
    """The cell as Python would write it: `nan` if it is missing, None if it is no number."""
    if element is not None and element < len(items := items_of(cell)) == style.width:
        item = items[element]
        return item if _PLAIN.fullmatch(item) else literal(item, Style("."))
    if is_missing(cell):
        return "nan"
    if element is not None:
        return None
    text = unwrap(cell)
    if _INFINITY.fullmatch(text):
        return text
    parts = _SPELLINGS[style.mark or "."].fullmatch(text)
    if parts is None:
        return None
    whole = parts["whole"].replace(parts["gap"], "") if parts["gap"] else parts["whole"]
    digits = whole if parts["part"] is None else f"{whole}.{parts['part']}"
    if bool(parts["percent"]) != bool(style.percent) and digits.strip("0."):
        return None
    # A percentage moves the exponent, since 41 / 100 need not round to the same double as 0.41.
    exponent = int(parts["exponent"] or 0) - (2 if parts["percent"] else 0)
    return parts["sign"] + digits + (f"e{exponent}" if exponent else "")


def parse(cell: str, style: Style, element: int | None = None) -> float:
    """The cell's value, or NaN if it has none."""
    if element is None and style.mark == "." and not style.percent and _PLAIN.fullmatch(cell):
        return float(cell)
    text = literal(cell, style, element)
    return nan if text is None else float(text)


def is_beyond_doubles(text: str) -> bool:
    """Whether a literal is too small, too large or too long a whole number for a double."""
    value = float(text)
    mantissa = text.lower().partition("e")[0].lstrip("+-")
    if value == 0 or abs(value) == inf:
        return any(digit in mantissa for digit in "123456789")
    return text.lstrip("+-").isdigit() and int(mantissa.lstrip("0")) != abs(value)


def mark_of(cell: str) -> str | None:
    """The one decimal mark under which the cell is a number, if there is just one."""
    if "." not in cell and "," not in cell:
        return None
    text = unwrap(cell)
    fits = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(text)]
    return fits[0] if len(fits) == 1 else None


def is_ambiguous(cell: str, mark: str) -> bool:
    """Whether the mark in a cell such as `1,234` could be a decimal mark or digit grouping."""
    return mark in cell and all(way.fullmatch(unwrap(cell)) for way in _SPELLINGS.values())


def is_whole(cell: str) -> bool:
    return cell.strip().lstrip("-").isdigit()


def ask_for_mark(cell: str, column: str) -> str:
    return (
        f"{quote(cell.strip())} in column {quote(column)} may have a decimal mark or digit"
        " grouping; name the decimal mark with --decimal . or --decimal ,"
    )


def style_of(cells: Iterable[str], mark: str | None) -> Style:
    """The convention that the first telling cells of a column show."""
    percent = None
    bare = True
    for cell in cells:
        if not _PLAIN.fullmatch(cell.strip().replace(",", ".")):
            if not looks_numeric(cell):
                continue
            if items := elements(unwrap(cell)):
                return Style(".", False, len(items), False)
            bare = False
        mark = mark or mark_of(cell)
        if percent is None and (cell.rstrip().endswith(("%", "％")) or cell.strip(" 0.,")):
            percent = unwrap(cell).endswith("%")
        if mark and percent is not None:
            break
    return Style(mark, percent, 0, bare)


class Numbers(NamedTuple):
    """A column as 64-bit floats, with the cells that are no numbers marked."""

    values: Array  # NaN where missing or unreadable
    unreadable: Array | None = None
    rounded: str | None = None  # a cell that no double can hold, if there is one


def to_numbers(array: Arrow, style: Style) -> Numbers:
    kind = array.type
    if pa.types.is_dictionary(kind):
        return to_numbers(array.dictionary_decode(), style)
    if pa.types.is_float64(kind):
        return Numbers(to_numpy(array, np.float64, np.nan))
    if pa.types.is_float32(kind):
        with np.errstate(invalid="ignore"):  # a signalling NaN is as missing as any other
            return Numbers(to_numpy(array, np.float32, np.nan).astype(np.float64))
    if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        values = to_numpy(array.cast(pa.float64(), safe=False), np.float64, np.nan)
        return Numbers(values, None, _first_rounded(array, values, style))
    if not is_text(kind):
        array = from_texts(texts_of(array))
    values = np.full(len(array), np.nan)
    left = np.arange(len(array))
    if len(array) > _WORTH_ARROW:
        done, converted = _convert_common(array, style)
        values[done] = converted
        left = (~done).nonzero()[0]
    cells = texts_of(array if len(left) == len(array) else array.take(from_numpy(left)))
    literals = {cell: literal(cell, style) for cell in set(cells)}
    values[left] = [float(literals[cell] or "nan") for cell in cells]
    unreadable = None
    if None in literals.values():
        unreadable = np.zeros(len(array), bool)
        unreadable[left] = [literals[cell] is None for cell in cells]
    return Numbers(values, unreadable, _first_rounded(array, values, style))


def to_matrix(array: Arrow, width: int) -> Numbers:
    """A column of lists, as items × rows. A list of another length is unreadable throughout."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    items, is_misfit = _items(array, width)
    values, unreadable, rounded = to_numbers(items, Style("."))
    if is_misfit.any():
        misfits = is_misfit.repeat(width)
        unreadable = misfits if unreadable is None else unreadable | misfits
    by_item = np.ascontiguousarray(values.reshape(-1, width).T)
    return Numbers(
        by_item, None if unreadable is None else unreadable.reshape(-1, width).T, rounded
    )


def _items(array: Arrow, width: int) -> tuple[Arrow, Array]:
    """`width` items for each row, and the rows whose cell is neither such a list nor missing."""
    import pyarrow.compute as pc

    lists = array
    if is_text(array.type) and pc.all(pc.match_substring_regex(array, _PLAIN_LIST)).as_py():
        spaced = pc.replace_substring(pc.ascii_trim(array, "[] "), ",", " ")
        lists = pc.ascii_split_whitespace(spaced)
    is_even = is_list(lists.type) and lists.value_lengths().unique().to_pylist() == [width]
    if is_even and not lists.null_count:
        return lists.flatten(), np.zeros(len(array), bool)
    items: list[str] = []
    is_misfit = np.zeros(len(array), bool)
    for row, cell in enumerate(texts_of(array)):
        own = items_of(cell)
        if len(own) != width:
            own = [""] * width
            is_misfit[row] = not is_missing(cell)
        items += own
    return from_texts(items), is_misfit


def _convert_common(array: Arrow, style: Style) -> tuple[Array, Array]:
    """Which cells are spelt the way the column's first ones are, and their values."""
    import pyarrow.compute as pc

    mark = "," if style.mark == "," else r"\."
    number = rf"[+-]?(?:\d+{mark}?\d*|{mark}\d+)" + (
        "" if style.percent else r"(?:[eE][+-]?\d{1,4})?"
    )
    text = pc.utf8_trim_whitespace(array)
    if style.percent:
        shape = rf"^({number}) ?%$"
    elif style.bare or style.mark == ",":
        shape = rf"^({number})$"
    else:
        return _convert_wrapped(text, rf"^{number}$")
    fits = pc.match_substring_regex(text, shape)
    text = text.filter(fits)
    if style.percent:
        text = pc.replace_substring_regex(text, shape, r"\1e-2")
    if style.mark == ",":
        text = pc.replace_substring(text, ",", ".")
    return to_numpy(fits, bool, False), to_numpy(text.cast(pa.float64()), np.float64)


def _convert_wrapped(text: Arrow, number: str) -> tuple[Array, Array]:
    """Cuts off each wrapper as a fixed text, which is many times quicker than capturing."""
    import pyarrow.compute as pc

    done = np.zeros(len(text), bool)
    values = np.empty(len(text))
    left = np.arange(len(text))
    for _ in range(_MOST_WRAPPERS):
        wrappers = map(wrapper_of, texts_of(text[:50]))
        if (wrapper := next(filter(None, wrappers), None)) is None:
            break
        before, after = wrapper
        inner = pc.utf8_slice_codeunits(text, len(before), -len(after) or None)
        fits = pc.and_(pc.starts_with(text, before), pc.ends_with(text, after))
        fits = to_numpy(pc.and_(fits, pc.match_substring_regex(inner, number)), bool, False)
        if not fits.any():
            break
        if not fits.all():
            inner = inner.take(from_numpy(fits.nonzero()[0]))
        values[left[fits]] = to_numpy(inner.cast(pa.float64()), np.float64)
        done[left[fits]] = True
        text = text.take(from_numpy((~fits).nonzero()[0]))
        left = left[~fits]
    return done, values[done]


def rounded_to(float_type: type, number: float) -> float:
    """The number as a narrower float holds it, if one can."""
    with np.errstate(over="ignore"):
        rounded = float(float_type(number))
    return rounded if 0 < abs(rounded) < np.inf else number


def at_the_limits(values: Array) -> Array:
    """Where a double may stand for a number that it cannot hold."""
    is_suspect: Array = (values == 0) | (np.abs(values) >= WHOLE_DOUBLES)
    return is_suspect


def _first_rounded(array: Arrow, values: Array, style: Style) -> str | None:
    if pa.types.is_floating(array.type) or pa.types.is_boolean(array.type):
        return None
    suspects = at_the_limits(values).nonzero()[0]
    if not len(suspects):
        return None
    if len(array) > _WORTH_ARROW:
        cells = texts_of(array.take(from_numpy(suspects)).unique())
    else:
        everything = texts_of(array)
        cells = list(dict.fromkeys(everything[row] for row in suspects))
    for cell in cells:
        if is_beyond_doubles(literal(cell, style) or "0"):
            return cell
    return None
