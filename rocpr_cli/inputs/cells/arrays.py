"""Conversions between Arrow arrays, numpy arrays and Python strings.

They work on raw buffers, because pyarrow's own converters import pandas, which takes 0.6 s.
"""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]
Arrow = Any  # pyarrow ships no types

_FLOAT_TYPES = pa.float32(), pa.float64()


class Coded(NamedTuple):
    """A dictionary-encoded column: row `i` holds the text `values[codes[i]]`.

    A value may be listed twice, or be held by no row.
    """

    values: list[str]
    codes: Array


def to_numpy(array: Arrow, dtype: Any, null: Any = 0) -> Array:
    """Convert an Arrow array of exactly this `dtype` to numpy, with `null` for missing values."""
    if not len(array):
        return np.empty(0, dtype)
    if dtype is bool:
        values = _unpack_bits(array.buffers()[1], array)
    else:
        values = np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]
    return np.where(_null_mask(array), null, values) if array.null_count else values


def _null_mask(array: Arrow) -> Array:
    if not array.null_count:
        return np.zeros(len(array), bool)
    return ~_unpack_bits(array.buffers()[0], array)


def _unpack_bits(buffer: Any, array: Arrow) -> Array:
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(bool)


def from_numpy(values: Array) -> Arrow:
    """Convert a vector of numbers or booleans to an Arrow array."""
    arrow_type = pa.from_numpy_dtype(values.dtype)
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    return pa.Array.from_buffers(
        arrow_type, len(values), [None, pa.py_buffer(np.ascontiguousarray(data))]
    )


def from_texts(texts: Sequence[str]) -> Arrow:
    """Convert strings to an Arrow large_string array."""
    return from_bytes([text.encode(errors="replace") for text in texts]).view(pa.large_string())


def from_bytes(encoded: Sequence[bytes]) -> Arrow:
    """Convert byte strings to an Arrow large_binary array."""
    offsets = np.zeros(len(encoded) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, encoded), np.int64, len(encoded)), out=offsets[1:])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_binary(), len(encoded), buffers)


def to_single_array(column: Arrow) -> Arrow:
    """Return a column as a single array, combining its chunks if it has several."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def is_text(dtype: Any) -> bool:
    return bool(pa.types.is_string(dtype) or pa.types.is_large_string(dtype))


def is_list(dtype: Any) -> bool:
    types = pa.types
    return bool(
        types.is_list(dtype) or types.is_large_list(dtype) or types.is_fixed_size_list(dtype)
    )


def text_of(value: object) -> str:
    """Return a typed value as a CSV of the same data would hold it."""
    if value is None:
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return f"{value:f}" if isinstance(value, Decimal) else str(value)  # or 0 would be 0E-10


def texts_of(array: Arrow) -> list[str]:
    """Return each cell of an Arrow array of any type as text, with "" for a null."""
    if array.type in _FLOAT_TYPES and not array.null_count:  # the bulk of a wide table's sample
        return list(map(repr, to_numpy(array, f"f{array.type.byte_width}").tolist()))
    try:
        return [text_of(value) for value in array.to_pylist()]
    except (OverflowError, ValueError, LookupError):
        if len(array) > 1:
            return [texts_of(array.slice(row, 1))[0] for row in range(len(array))]
        return [_arrow_text(array)]


def _arrow_text(cell: Arrow) -> str:
    """Format a one-cell array that Python's types cannot hold, such as a date after 9999."""
    return " ".join(cell.to_string(skip_new_lines=True).strip("[] \n").split())


def coded(array: Arrow) -> Coded:
    """Dictionary-encode an array of any type. Values are stripped texts, and "" for a null."""
    if pa.types.is_string(array.type) and (encoded := _one_byte_codes(array)):
        return encoded
    if pa.types.is_signed_integer(array.type) and (encoded := _close_integer_codes(array)):
        return encoded
    if not pa.types.is_dictionary(array.type):
        is_extension = isinstance(array.type, pa.BaseExtensionType)  # such as a UUID
        if is_extension or pa.types.is_nested(array.type) or pa.types.is_null(array.type):
            array = from_texts(texts_of(array))
        elif pa.types.is_float16(array.type):
            array = array.cast(pa.float32())
        array = array.dictionary_encode()
    values = [text.strip() for text in texts_of(array.dictionary)]
    indices = array.indices if array.indices.type == pa.int32() else array.indices.cast(pa.int32())
    codes = to_numpy(indices, np.int32, len(values))
    return Coded([*values, ""] if array.null_count else values, codes)


def _one_byte_codes(array: Arrow) -> Coded | None:
    """Encode cells of one ASCII character, such as "0" and "1", without hashing. Else None."""
    if array.null_count or not len(array):
        return None
    offsets, data = text_bytes(array)
    if offsets[-1] - offsets[0] != len(array) or (offsets[1:] == offsets[:-1]).any():
        return None
    cell_bytes = data[offsets[0] : offsets[-1]]
    lowest, highest = int(cell_bytes.min()), int(cell_bytes.max())
    if highest > 127:
        return None
    return Coded([chr(code).strip() for code in range(lowest, highest + 1)], cell_bytes - lowest)


def _close_integer_codes(array: Arrow) -> Coded | None:
    """Encode integers that lie close together, as classes do, without hashing. Else return None."""
    if array.null_count or not len(array):
        return None
    values = to_numpy(array, f"i{array.type.byte_width}")
    lowest, highest = int(values.min()), int(values.max())
    if highest == lowest + 1:
        return Coded([str(lowest), str(highest)], (values != lowest).view(np.int8))
    if highest - lowest > len(values):
        return None
    offsets = values.astype(np.int64, copy=False) - lowest
    occurs = np.bincount(offsets) > 0
    texts = [str(lowest + offset) for offset in occurs.nonzero()[0].tolist()]
    return Coded(texts, (occurs.cumsum(dtype=np.int32) - 1).take(offsets))


def text_bytes(array: Arrow) -> tuple[Array, Array]:
    """Return a string array's `len + 1` offsets, and the UTF-8 bytes that they index."""
    _, offset_buffer, data = array.buffers()
    offset_type = np.int64 if pa.types.is_large_string(array.type) else np.int32
    offsets = np.frombuffer(offset_buffer, offset_type, array.offset + len(array) + 1)
    return offsets[array.offset :], np.frombuffer(data or b"", np.uint8)
