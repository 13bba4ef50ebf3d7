"""Whole columns to numbers. Arrow takes the common spellings, and `numbers.literal` the rest."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rocpr_cli.inputs.cells import numbers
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
from rocpr_cli.inputs.cells.numbers import Style

_WORTH_ARROW = 2000  # rows; importing pyarrow.compute costs more than parsing fewer in Python
_MOST_WRAPPERS = 16  # one for each device that a tensor may be on
_PLAIN_LIST = r"^\[ *[-+.\d][-+.,\deE\s]*\d\.? *\]$"
WHOLE_DOUBLES = 2**53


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
    literals = {cell: numbers.literal(cell, style) for cell in set(cells)}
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
        own = numbers.items_of(cell)
        if len(own) != width:
            own = [""] * width
            is_misfit[row] = not numbers.is_missing(cell)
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
        wrappers = map(numbers.wrapper_of, texts_of(text[:50]))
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
        if numbers.is_beyond_doubles(numbers.literal(cell, style) or "0"):
            return cell
    return None
