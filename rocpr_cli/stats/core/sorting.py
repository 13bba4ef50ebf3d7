"""Putting rows in order of slice and key, as cheaply as what they carry allows."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from rocpr_cli.stats.core.segments import Array, Number, Segments
from rocpr_cli.stats.core.sums import ClassRows
from rocpr_cli.support.threads import ordered_map

Output = TypeVar("Output")
_FEW_KEYS = 4096
_WORTH_THREADS = 1 << 20
_PIECE = 1 << 16


def paired(slices: Array, keys: Array) -> Array:
    """numpy orders complex numbers by real part and then imaginary: here by slice and then key."""
    pairs = np.empty(len(keys), np.complex128)
    pairs.real = slices
    pairs.imag = keys
    return pairs


def _in_pieces(work: Callable[[slice], Output], length: int, threads: int) -> list[Output]:
    """Work on a long array in pieces that stay in cache."""
    pieces = (slice(start, start + _PIECE) for start in range(0, length, _PIECE))
    return list(ordered_map(work, pieces, threads))


def gather(values: Array, order: Array, threads: int) -> Array:
    taken = np.empty(len(order), values.dtype)
    _in_pieces(lambda at: values.take(order[at], out=taken[at], mode="clip"), len(order), threads)
    return taken


def sort_values(values: Array, threads: int) -> None:
    """In place."""
    parts = [values]
    while len(parts) < threads and len(parts[0]) > _WORTH_THREADS:
        part = parts.pop(0)
        part.partition(len(part) // 2)
        parts += part[: len(part) // 2], part[len(part) // 2 :]
    list(ordered_map(np.ndarray.sort, parts, threads))


def sort_keys(keys: Array, slices: Array | None = None, threads: int = 1) -> tuple[Array, Array]:
    """A stable order by slice and then key, and the keys in that order.

    It is several times faster than numpy's argsort: the slice, the key's leading bits and the
    position share one word through the vectorised sort of values. That leaves out of order only
    keys that agree in those bits, and they are sorted again. The device is our own.
    """
    if len(keys) < _FEW_KEYS:
        order = keys.argsort(kind="stable") if slices is None else np.lexsort((keys, slices))
        return order, keys[order]
    position_bits = len(keys).bit_length()
    words = _packed(keys, slices, position_bits, threads)
    sort_values(words, threads)

    def alike_to_next(piece: slice) -> Array:
        own = words[piece.start : piece.stop + 1]
        return np.flatnonzero((own[1:] ^ own[:-1]) < (1 << position_bits)) + int(piece.start)

    alike = np.concatenate(_in_pieces(alike_to_next, len(keys), threads))
    words &= (1 << position_bits) - 1
    order = words.view(np.int64)
    keys = gather(keys, order, threads)
    _mend(order, keys, alike)
    return order, keys


def _mend(order: Array, keys: Array, alike: Array) -> None:
    """Sorts each run of alike keys that is out of order. Each of `alike` is alike to its next."""
    is_reversed = keys.take(alike) > keys[1:].take(alike)
    if not is_reversed.any():
        return
    runs = Segments.of_equal_values(alike - np.arange(len(alike)))
    is_unsorted = np.logical_or.reduceat(is_reversed, runs.firsts)
    unsorted = Segments(np.concatenate(([0], (runs.sizes[is_unsorted] + 1).cumsum())))
    shifts = alike[runs.firsts[is_unsorted]] - unsorted.firsts
    positions = np.arange(unsorted.starts[-1]) + unsorted.spread(shifts)
    mended = positions[paired(unsorted.owners, keys[positions]).argsort(kind="stable")]
    order[positions] = order[mended]
    keys[positions] = keys[mended]


def _packed(keys: Array, slices: Array | None, position_bits: int, threads: int) -> Array:
    slice_bits = 0 if slices is None else int(slices.max()).bit_length()
    words = np.empty(len(keys), np.uint64)

    def pack(piece: slice) -> None:
        bits = keys[piece].view(np.int64)
        # With its sign flipped, and all bits if it is negative, a float sorts as a whole number.
        word = (bits ^ ((bits >> 63) | np.iinfo(np.int64).min)).view(np.uint64)
        word >>= slice_bits + position_bits
        word <<= position_bits
        if slices is not None and slice_bits:
            word |= slices[piece].astype(np.uint64) << (64 - slice_bits)
        positions = np.arange(piece.start, piece.start + len(word), dtype=np.uint64)
        np.bitwise_or(word, positions, out=words[piece])

    _in_pieces(pack, len(keys), threads)
    return words


def slice_starts(slices: Array, count: int = 0) -> Array:
    """Where each slice will start once its rows are in order, and the last will end."""
    sizes = np.zeros(max(count, int(slices.max(initial=-1)) + 1), np.intp)
    np.add.at(sizes, slices, 1)  # bincount would first widen all the slices' numbers
    return np.concatenate(([0], sizes.cumsum()))


def sort_rows(rows: ClassRows, slices: Array | None = None, threads: int = 1) -> ClassRows:
    """Bare keys with no slices are sorted in place."""
    if slices is None and rows.counts is None and rows.weight_sum is None:
        sort_values(rows.keys, threads)
        return rows
    return argsort_rows(rows, slices, threads)[1]


def argsort_rows(rows: ClassRows, slices: Array | None, threads: int) -> tuple[Array, ClassRows]:
    order, keys = sort_keys(rows.keys, slices, threads)
    others = (None if column is None else gather(column, order, threads) for column in rows[1:])
    return order, ClassRows(keys, *others)


def join_rows(parts: Sequence[ClassRows]) -> ClassRows:
    """Concatenate into fresh arrays."""

    def joined(columns: Sequence[Array | None]) -> Array | None:
        if all(column is None for column in columns):
            return None
        return np.concatenate(
            [
                np.ones(len(part.keys)) if column is None else column
                for part, column in zip(parts, columns, strict=True)
            ]
        )

    keys, *others = zip(*parts, strict=True)
    return ClassRows(np.concatenate(keys), *map(joined, others))


def merge_ties(rows: ClassRows, ends: Array) -> ClassRows:
    """One entry for each run of rows that share a key."""
    starts = np.concatenate(([0], ends[:-1]))
    counts, weight_sum, squared_weight_sum = (
        None if column is None else np.add.reduceat(column, starts) for column in rows[1:]
    )
    if counts is None:
        counts = (ends - starts).astype(np.float64)
    return ClassRows(rows.keys[starts], counts, weight_sum, squared_weight_sum)


def to_keys(scores: Number, is_lower: bool) -> Number:
    """Scores to keys, and keys back to scores. Either way -0.0 becomes 0.0."""
    return scores + 0.0 if is_lower else 0.0 - scores
