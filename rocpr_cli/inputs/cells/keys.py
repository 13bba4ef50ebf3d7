"""Compact keys for ids and clusters, and the hashes that send equal keys to one partition.

An array of keys has one of two forms. Texts of up to eight bytes are packed into uint64, which
Arrow moves and compares several times faster. Otherwise they stay strings. The hash is written
here because Arrow has no kernel for one.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from rocpr_cli.inputs.cells.arrays import Array, Arrow, from_numpy, text_bytes, to_numpy

BUCKETS = 1 << 14  # keys are hashed to buckets, and a partition takes whole buckets
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, which scatters bits well
_KEYS_PER_BATCH = 1 << 15  # few enough to be hashed in the CPU cache
_MASK_BY_LENGTH = np.array([(1 << 8 * length) - 1 for length in range(9)], np.uint64)


def as_keys(texts: Arrow) -> Arrow:
    """Pack texts into uint64 if all have at most eight bytes and no NUL. Else keep them as text."""
    if not len(texts):
        return from_numpy(np.empty(0, np.uint64))
    offsets, data = text_bytes(texts)
    if np.diff(offsets).max() > 8 or not data[offsets[0] : offsets[-1]].all():
        return texts.cast(pa.string())
    words, starts, lengths = _words_of(texts)
    return from_numpy(words[starts] & _MASK_BY_LENGTH.take(lengths))


def as_texts(keys: Arrow) -> Arrow:
    """Return keys of either form as texts."""
    if keys.type != pa.uint64():
        return keys
    data = to_numpy(keys, np.uint64).astype("<u8").view(np.uint8).reshape(-1, 8)
    offsets = np.append(0, np.count_nonzero(data, axis=1).cumsum()).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data[data != 0])]
    return pa.Array.from_buffers(pa.string(), len(keys), buffers)


def in_same_form(arrays: Sequence[Arrow]) -> list[Arrow]:
    """Convert arrays of keys to one form, to compare or concatenate them. Returns at least one."""
    if len({keys.type for keys in arrays}) > 1:
        return list(map(as_texts, arrays))
    return list(arrays) or [from_numpy(np.empty(0, np.uint64))]


def buckets_of(keys: Arrow) -> Array:
    """Return each key's bucket, below `BUCKETS`. It is the same for both forms of a key."""
    if keys.type == pa.uint64():
        return (mix(to_numpy(keys, np.uint64)) >> 50).astype(np.uint16)
    buckets = np.empty(len(keys), np.uint16)
    for start in range(0, len(keys), _KEYS_PER_BATCH):
        batch = slice(start, start + _KEYS_PER_BATCH)
        buckets[batch] = _hash_texts(keys[batch]) >> 50
    return buckets


def checksum(keys: Arrow) -> int:
    """Return a sum that is the same for the same keys in any order.

    The checksums of several arrays add up, modulo 2⁶⁴.
    """
    return int(hashes_of(keys).sum())


def hashes_of(keys: Arrow) -> Array:
    """Return a 64-bit hash of each key."""
    return mix(to_numpy(keys, np.uint64)) if keys.type == pa.uint64() else _hash_texts(keys)


def rows_by_partition(destinations: Array, count: int) -> Iterator[Array]:
    """Yield the row positions for each of `count` partitions, given each row's partition."""
    order = destinations.astype(np.min_scalar_type(count)).argsort(kind="stable")
    ends = np.bincount(destinations, minlength=count).cumsum().tolist()
    return (order[start:end] for start, end in pairwise([0, *ends]))


def _hash_texts(texts: Arrow) -> Array:
    """Hash all texts together, eight bytes in each pass, dropping those that have ended."""
    words, starts, remaining = _words_of(texts)
    hashes = np.zeros(len(texts), np.uint64)
    rows: Array | slice = slice(None)
    while len(starts):
        next_words = words[starts] & _MASK_BY_LENGTH.take(remaining, mode="clip")
        hashes[rows] = mix(hashes[rows] ^ next_words)
        is_longer = remaining > 8
        if not is_longer.all():
            rows = is_longer.nonzero()[0] if isinstance(rows, slice) else rows[is_longer]
            starts, remaining = starts[is_longer], remaining[is_longer]
        starts, remaining = starts + 8, remaining - 8
    return hashes


def _words_of(texts: Arrow) -> tuple[Array, Array, Array]:
    """Return the 8-byte word that starts at each byte, and each text's start and length."""
    offsets, data = text_bytes(texts)
    padded = np.concatenate((data[offsets[0] : offsets[-1]], np.zeros(8, np.uint8)))
    words = np.ndarray(len(padded) - 7, "<u8", padded, strides=1)
    return words, (offsets[:-1] - offsets[0]).astype(np.intp), np.diff(offsets)


def mix(words: Array) -> Array:
    """Scatter the bits of each 64-bit word."""
    words = words * _MULTIPLIER
    words ^= words >> 29
    words *= _MULTIPLIER
    return words
