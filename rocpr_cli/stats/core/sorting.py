"""Sort rows by slice and then by key, by the fastest method that their columns allow.

A *key* is the score negated, so that the most positive row sorts first. Where lower scores are
positive (`is_lower`), it is the score itself. Sorted keys are 64-bit, whatever they were before.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np

from rocpr_cli.stats.core.segments import LONG_SEGMENT, Array, Number, Segments
from rocpr_cli.stats.core.sums import ClassRows
from rocpr_cli.support.threads import ordered_map

Output = TypeVar("Output")
_FEWEST_KEYS_TO_PACK = 4096  # below this, numpy's own argsort is used
_WORTH_THREADS = 1 << 20  # values; a shorter array is sorted on one thread
_PIECE = 1 << 16  # values; few enough to stay in the processor's cache


def to_keys(scores: Number, is_lower: bool) -> Number:
    """Convert scores to keys, or keys back to scores. Either way -0.0 becomes 0.0."""
    return scores + 0.0 if is_lower else 0.0 - scores


def slice_key_pairs(slices: Array, keys: Array) -> Array:
    """Combine slices and keys into complex numbers, which numpy orders by slice and then key."""
    pairs = np.empty(len(keys), np.complex128)
    pairs.real = slices
    pairs.imag = keys
    return pairs


def _map_pieces(function: Callable[[slice], Output], length: int, threads: int) -> list[Output]:
    """Call `function` on consecutive cache-sized pieces of a long array, on several threads."""
    pieces = (slice(start, start + _PIECE) for start in range(0, length, _PIECE))
    return list(ordered_map(function, pieces, threads))


def gather(values: Array, order: Array, threads: int) -> Array:
    """Return `values[order]`, computed on several threads."""
    gathered = np.empty(len(order), values.dtype)
    _map_pieces(
        lambda piece: values.take(order[piece], out=gathered[piece], mode="clip"),
        len(order),
        threads,
    )
    return gathered


def sort_values(values: Array, threads: int) -> None:
    """Sort in place. A long array is split at medians, and the parts are sorted in parallel."""
    parts = [values]
    while len(parts) < threads and len(parts[0]) > _WORTH_THREADS:
        part = parts.pop(0)
        part.partition(len(part) // 2)
        parts += part[: len(part) // 2], part[len(part) // 2 :]
    list(ordered_map(np.ndarray.sort, parts, threads))


def sort_keys(keys: Array, slices: Array | None = None, threads: int = 1) -> tuple[Array, Array]:
    """Return the stable sorting order by slice and then key, and the keys in that order.

    The method is our own, and several times faster than numpy's argsort. The slice, the key's
    leading bits and the row's position are packed into one 64-bit word, and the words go through
    numpy's vectorised sort of values. Only keys that *collide*, by agreeing in those leading bits,
    can be left out of order, and they are sorted again.
    """
    keys = keys.astype(float, copy=False)
    if len(keys) < _FEWEST_KEYS_TO_PACK:
        order = keys.argsort(kind="stable") if slices is None else np.lexsort((keys, slices))
        return order, keys[order]
    position_bits = len(keys).bit_length()
    words = _pack_words(keys, slices, position_bits, threads)
    for span in _long_slices(slices) or [slice(None)]:
        sort_values(words[span], threads)

    def find_collisions(piece: slice) -> Array:
        piece_words = words[piece.start : piece.stop + 1]
        return np.flatnonzero((piece_words[1:] ^ piece_words[:-1]) < (1 << position_bits)) + int(
            piece.start
        )

    collisions = np.concatenate(_map_pieces(find_collisions, len(keys), threads))
    words &= (1 << position_bits) - 1
    order = words.view(np.int64)
    keys = gather(keys, order, threads)
    _sort_collisions(order, keys, collisions)
    return order, keys


def _sort_collisions(order: Array, keys: Array, collisions: Array) -> None:
    """Sort, in place, each run of colliding keys that is out of order.

    `collisions` are the positions whose slice and leading bits equal those of the next position.
    """
    is_reversed = keys.take(collisions) > keys[1:].take(collisions)
    if not is_reversed.any():
        return
    # Consecutive positions are one run, which also includes the position after its last.
    runs = Segments.of_equal_values(collisions - np.arange(len(collisions)))
    is_unsorted = np.logical_or.reduceat(is_reversed, runs.firsts)
    unsorted = Segments(np.concatenate(([0], (runs.sizes[is_unsorted] + 1).cumsum())))
    shifts = collisions[runs.firsts[is_unsorted]] - unsorted.firsts
    positions = np.arange(unsorted.starts[-1]) + unsorted.broadcast(shifts)
    resorted = positions[
        slice_key_pairs(unsorted.segment_ids, keys[positions]).argsort(kind="stable")
    ]
    order[positions] = order[resorted]
    keys[positions] = keys[resorted]


def _pack_words(keys: Array, slices: Array | None, position_bits: int, threads: int) -> Array:
    """Return a 64-bit word for each row: its slice, its key's leading bits, and its position."""
    slice_bits = 0 if slices is None else int(slices.max()).bit_length()
    words = np.empty(len(keys), np.uint64)

    def pack(piece: slice) -> None:
        bits = keys[piece].view(np.int64)
        # With its sign flipped, and all bits if it is negative, a float sorts as an integer.
        word = (bits ^ ((bits >> 63) | np.iinfo(np.int64).min)).view(np.uint64)
        word >>= slice_bits + position_bits
        word <<= position_bits
        if slices is not None and slice_bits:
            word |= slices[piece].astype(np.uint64) << (64 - slice_bits)
        positions = np.arange(piece.start, piece.start + len(word), dtype=np.uint64)
        np.bitwise_or(word, positions, out=words[piece])

    _map_pieces(pack, len(keys), threads)
    return words


def slice_starts(slices: Array, count: int = 0) -> Array:
    """Return where each of at least `count` slices starts once sorted, and where the last ends."""
    if _is_ascending(slices):
        return _starts_of_ascending(slices, count)
    sizes = np.zeros(max(count, int(slices.max()) + 1), np.intp)
    np.add.at(sizes, slices, 1)  # bincount would first widen all the slices' numbers
    return np.concatenate(([0], sizes.cumsum()))


def _starts_of_ascending(slices: Array, count: int = 0) -> Array:
    count = max(count, int(slices[-1:].max(initial=-1)) + 1)
    return slices.searchsorted(np.arange(count + 1, dtype=slices.dtype))


def _is_ascending(values: Array) -> bool:
    return all((part[1:] >= part[:-1]).all() for part in (values[:_PIECE], values))


def _long_slices(slices: Array | None) -> list[slice]:
    """Return the span of each slice, if they are long and lie in order already. Else none."""
    if slices is None or not len(slices) or len(slices) < LONG_SEGMENT * int(slices[-1]):
        return []
    spans = pairwise(_starts_of_ascending(slices).tolist()) if _is_ascending(slices) else ()
    return [slice(*span) for span in spans]


def sort_rows(rows: ClassRows, slices: Array | None = None, threads: int = 1) -> ClassRows:
    """Sort rows by slice and then key. Keys with no other column and no slices sort in place."""
    spans = [slice(None)] if slices is None else _long_slices(slices)
    if not spans or any(column is not None for column in rows[1:]):
        return argsort_rows(rows, slices, threads)[1]
    keys = rows.keys if slices is None else rows.keys.copy()
    for span in spans:
        sort_values(keys[span], threads)
    return ClassRows(keys.astype(float, copy=False))


def argsort_rows(rows: ClassRows, slices: Array | None, threads: int) -> tuple[Array, ClassRows]:
    """Return the order that sorts the rows by slice and then key, and the sorted rows."""
    order, keys = sort_keys(rows.keys, slices, threads)
    other_columns = (
        None if column is None else gather(column, order, threads) for column in rows[1:]
    )
    return order, ClassRows(keys, *other_columns)


def concatenate_class_rows(parts: Sequence[ClassRows]) -> ClassRows:
    """Concatenate rows into new arrays. A column that only some parts have is filled with ones."""

    def joined(columns: Sequence[Array | None]) -> Array | None:
        if all(column is None for column in columns):
            return None
        return np.concatenate(
            [
                np.ones(len(part.keys)) if column is None else column
                for part, column in zip(parts, columns, strict=True)
            ]
        )

    keys, *other_columns = zip(*parts, strict=True)
    return ClassRows(np.concatenate(keys), *map(joined, other_columns))


def merge_ties(rows: ClassRows, ends: Array) -> ClassRows:
    """Merge each run of equal keys into one entry. `ends` has the position just past each run."""
    starts = np.concatenate(([0], ends[:-1]))
    sums = (None if column is None else np.add.reduceat(column, starts) for column in rows[1:])
    merged = ClassRows(rows.keys[starts], *sums)
    if merged.counts is None:
        return merged._replace(counts=(ends - starts).astype(np.float64))
    return merged
