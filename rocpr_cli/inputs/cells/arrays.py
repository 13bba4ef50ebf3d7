"""Between Arrow and numpy through raw buffers: pyarrow's own converters import pandas (0.6 s)."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]
Arrow = Any  # pyarrow ships no types


class Coded(NamedTuple):
    """A column of few values: its distinct texts, and which of them each row holds."""

    values: list[str]
    codes: Array


def nulls_of(array: Arrow) -> Array:
    if not array.null_count:
        return np.zeros(len(array), bool)
    return ~_bits(array.buffers()[0], array)


def _bits(buffer: Any, array: Arrow) -> Array:
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(bool)


def to_numpy(array: Arrow, dtype: Any, null: Any = 0) -> Array:
    """The values of an array of exactly this primitive type."""
    if not len(array):
        return np.empty(0, dtype)
    if dtype is bool:
        values = _bits(array.buffers()[1], array)
    else:
        values = np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]
    return np.where(nulls_of(array), null, values) if array.null_count else values


def from_numpy(values: Array) -> Arrow:
    """A vector of numbers or booleans."""
    kind = pa.from_numpy_dtype(values.dtype)
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    return pa.Array.from_buffers(
        kind, len(values), [None, pa.py_buffer(np.ascontiguousarray(data))]
    )


def from_texts(texts: Sequence[str]) -> Arrow:
    return from_bytes([text.encode(errors="replace") for text in texts]).view(pa.large_string())


def from_bytes(encoded: Sequence[bytes]) -> Arrow:
    offsets = np.zeros(len(encoded) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, encoded), np.int64, len(encoded)), out=offsets[1:])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_binary(), len(encoded), buffers)


def one_array(column: Arrow) -> Arrow:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def is_text(kind: Any) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def is_list(kind: Any) -> bool:
    types = pa.types
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def text_of(value: object) -> str:
    """A typed value as a CSV of the same data would hold it."""
    if value is None:
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return f"{value:f}" if isinstance(value, Decimal) else str(value)  # or 0 would be 0E-10


def texts_of(array: Arrow) -> list[str]:
    try:
        return [text_of(value) for value in array.to_pylist()]
    except (OverflowError, ValueError, LookupError):
        if len(array) > 1:
            return [texts_of(array.slice(row, 1))[0] for row in range(len(array))]
        return [_beyond_python(array)]


def _beyond_python(one: Arrow) -> str:
    """A value that Python's types cannot hold, such as a date after the year 9999."""
    return " ".join(one.to_string(skip_new_lines=True).strip("[] \n").split())


def coded(array: Arrow) -> Coded:
    if pa.types.is_string(array.type) and not array.null_count and (one := _one_byte_codes(array)):
        return one
    if pa.types.is_signed_integer(array.type) and (few := _offset_codes(array)):
        return few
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


def _offset_codes(array: Arrow) -> Coded | None:
    """Likewise for the numbers 0 and 1, or any two in a row."""
    if array.null_count or not len(array):
        return None
    values = to_numpy(array, f"i{array.type.byte_width}")
    lowest = int(values.min())
    if int(values.max()) != lowest + 1:
        return None
    return Coded([str(lowest), str(lowest + 1)], (values != lowest).view(np.int8))


def text_bytes(array: Arrow) -> tuple[Array, Array]:
    """Where each text starts and the last one ends, and the bytes that those offsets index."""
    _, offsets, data = array.buffers()
    width = np.int64 if pa.types.is_large_string(array.type) else np.int32
    ends = np.frombuffer(offsets, width, array.offset + len(array) + 1)[array.offset :]
    return ends, np.frombuffer(data or b"", np.uint8)


def _one_byte_codes(array: Arrow) -> Coded | None:
    """Labels such as 0 and 1 are their own codes, which saves hashing every row."""
    if not len(array):
        return None
    offsets, data = text_bytes(array)
    if offsets[-1] - offsets[0] != len(array) or (offsets[1:] == offsets[:-1]).any():
        return None
    letters = data[offsets[0] : offsets[-1]]
    lowest, highest = int(letters.min()), int(letters.max())
    if highest > 127:
        return None
    return Coded([chr(code).strip() for code in range(lowest, highest + 1)], letters - lowest)
