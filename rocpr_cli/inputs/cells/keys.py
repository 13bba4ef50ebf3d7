"""Texts as keys, such as ids and clusters: made compact, and dealt out so that equal ones meet.

Arrow has no kernel for a hash. A key of up to eight bytes is kept as those bytes in one number,
which Arrow moves and compares several times faster than text.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from rocpr_cli.inputs.cells.arrays import Array, Arrow, from_numpy, text_bytes, to_numpy

BUCKETS = 1 << 14
_ODD = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, which scatters a word's bits
_IN_CACHE = 1 << 15  # keys
_MASKS = np.array([(1 << 8 * length) - 1 for length in range(9)], np.uint64)


def _words(texts: Arrow) -> tuple[Array, Array, Array]:
    """The eight bytes that start at each byte; where each text starts; and its length."""
    offsets, letters = text_bytes(texts)
    padded = np.concatenate((letters[offsets[0] : offsets[-1]], np.zeros(8, np.uint8)))
    words = np.ndarray(len(padded) - 7, "<u8", padded, strides=1)
    return words, (offsets[:-1] - offsets[0]).astype(np.intp), np.diff(offsets)


def as_keys(texts: Arrow) -> Arrow:
    if not len(texts):
        return from_numpy(np.empty(0, np.uint64))
    offsets, letters = text_bytes(texts)
    if np.diff(offsets).max() > 8 or not letters[offsets[0] : offsets[-1]].all():
        return texts.cast(pa.string())
    words, starts, lengths = _words(texts)
    return from_numpy(words[starts] & _MASKS.take(lengths))


def as_texts(keys: Arrow) -> Arrow:
    if keys.type != pa.uint64():
        return keys
    letters = to_numpy(keys, np.uint64).astype("<u8").view(np.uint8).reshape(-1, 8)
    offsets = np.append(0, np.count_nonzero(letters, axis=1).cumsum()).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(letters[letters != 0])]
    return pa.Array.from_buffers(pa.string(), len(keys), buffers)


def alike(parts: Sequence[Arrow]) -> list[Arrow]:
    """In one form, so that they can be compared or joined. There is at least one."""
    if len({keys.type for keys in parts}) > 1:
        return list(map(as_texts, parts))
    return list(parts) or [from_numpy(np.empty(0, np.uint64))]


def _mixed(words: Array) -> Array:
    words = words * _ODD
    words ^= words >> 29
    words *= _ODD
    return words


def buckets_of(keys: Arrow) -> Array:
    """A number below BUCKETS that depends on every byte of a key, and not on its form."""
    if keys.type == pa.uint64():
        return (_mixed(to_numpy(keys, np.uint64)) >> 50).astype(np.uint16)
    buckets = np.empty(len(keys), np.uint16)
    for start in range(0, len(keys), _IN_CACHE):
        buckets[start : start + _IN_CACHE] = _hashes(keys[start : start + _IN_CACHE]) >> 50
    return buckets


def checksum(keys: Arrow) -> int:
    """The same for the same keys in any order. Those of several arrays add up, modulo 2⁶⁴."""
    return int(hashes_of(keys).sum())


def hashes_of(keys: Arrow) -> Array:
    """Return a 64-bit hash of each key."""
    return _mixed(to_numpy(keys, np.uint64)) if keys.type == pa.uint64() else _hashes(keys)


def _hashes(texts: Arrow) -> Array:
    words, starts, left = _words(texts)
    hashes = np.zeros(len(texts), np.uint64)
    rows: Array | slice = slice(None)
    while len(starts):
        hashes[rows] = _mixed(hashes[rows] ^ (words[starts] & _MASKS.take(left, mode="clip")))
        is_longer = left > 8
        if not is_longer.all():
            rows = is_longer.nonzero()[0] if isinstance(rows, slice) else rows[is_longer]
            starts, left = starts[is_longer], left[is_longer]
        starts, left = starts + 8, left - 8
    return hashes


def rows_for_each(destinations: Array, count: int) -> Iterator[Array]:
    """The rows that go to each of `count` parts, in their order."""
    order = destinations.astype(np.min_scalar_type(count)).argsort(kind="stable")
    ends = np.bincount(destinations, minlength=count).cumsum().tolist()
    return (order[start:end] for start, end in pairwise([0, *ends]))
