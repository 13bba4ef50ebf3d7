"""Dealing rows out by a text, so that equal texts meet. Arrow has no kernel for a hash."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from rocpr_cli.inputs.cells.arrays import Array, Arrow, text_bytes

BUCKETS = 1 << 14
_ODD = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, which scatters a word's bits
_MASKS = np.array([(1 << 8 * length) - 1 for length in range(9)], np.uint64)


def buckets_of(texts: Arrow) -> Array:
    """A number below BUCKETS that depends on every byte, and on nothing but the text."""
    if not len(texts):
        return np.empty(0, np.uint16)
    offsets, letters = text_bytes(texts)
    padded = np.concatenate((letters[offsets[0] : offsets[-1]], np.zeros(8, np.uint8)))
    words = np.ndarray(len(padded) - 7, "<u8", padded, strides=1)  # one starts at every byte
    starts, left = (offsets[:-1] - offsets[0]).astype(np.intp), np.diff(offsets)
    hashes = np.zeros(len(texts), np.uint64)
    rows: Array | slice = slice(None)
    while len(starts):
        mixed = (hashes[rows] ^ (words[starts] & _MASKS.take(left, mode="clip"))) * _ODD
        hashes[rows] = (mixed ^ (mixed >> 29)) * _ODD
        is_longer = left > 8
        if not is_longer.all():
            rows = is_longer.nonzero()[0] if isinstance(rows, slice) else rows[is_longer]
            starts, left = starts[is_longer], left[is_longer]
        starts, left = starts + 8, left - 8
    return (hashes >> 50).astype(np.uint16)


def rows_for_each(destinations: Array, count: int) -> Iterator[Array]:
    """The rows that go to each of `count` parts, in their order."""
    order = destinations.astype(np.min_scalar_type(count)).argsort(kind="stable")
    ends = np.bincount(destinations, minlength=count).cumsum().tolist()
    return (order[start:end] for start, end in pairwise([0, *ends]))
