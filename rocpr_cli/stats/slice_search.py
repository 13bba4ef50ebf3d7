"""Search for slices of one or two columns in which a model's AUC is low.

A column gives each row a code, and a *condition* is a set of codes. The rows are counted by code,
class and bin of rank, and a matrix product gives every condition's AUC at once. These AUCs are only
close, so the caller tests and reports each candidate with exact ones.

A slice's *merit* is its squared z-score, less what a search among as many slices like it would find
in noise. So a second condition is added only if it earns its place. The method is our own.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np

from rocpr_cli.stats.core.rows import Rows
from rocpr_cli.stats.core.segments import Array

_BINS = 16
_CELLS = 2 * _BINS  # the negatives' bins, and then the positives'
# The chance that a row of one bin outranks a row of another.
_WINS = np.triu(np.ones((_BINS, _BINS))) - np.eye(_BINS) / 2
_CLASS_OF_CELL = np.eye(2).repeat(_BINS, axis=0)
MIN_CLASS_ROWS = 5  # among the searched rows, inside a slice and outside it
_NOISE_FACTOR = 1.6  # the best of n independent slices has a squared z-score of about this × ln n
_MAX_OVERLAP = 0.5  # of the smaller of two slices; with more, one explains the other


class CodedColumn(NamedTuple):
    """A code for each row, and the conditions on them."""

    codes: Array
    members: Array  # conditions × codes: whether the condition holds
    rivals: Array  # for each condition, how many of its kind the column has
    is_paired: Array  # whether it is tried with every other column's, or only to refine a pair

    def mask(self, condition: int) -> Array:
        meets: Array = self.members[condition].take(self.codes)
        return meets


class _PairedColumn(NamedTuple):
    """A column's paired conditions, with the codes that they do not tell apart merged."""

    position: int
    conditions: Array  # their positions among all the column's
    codes: Array
    members: Array

    @classmethod
    def of(cls, position: int, column: CodedColumn) -> "_PairedColumn":
        conditions = column.is_paired.nonzero()[0]
        members, merged = np.unique(column.members[conditions], axis=1, return_inverse=True)
        return cls(position, conditions, merged.take(column.codes), members.astype(float))


class Candidate(NamedTuple):
    """A slice, as the (column, condition) of each of its parts."""

    merit: float
    parts: tuple[tuple[int, int], ...]


def count_slices(columns: Sequence[CodedColumn]) -> int:
    """Return how many slices one round of the search looks at."""
    paired = [int(column.is_paired.sum()) for column in columns]
    pairs = sum(first * second for first, second in combinations(paired, 2))
    return sum(len(column.members) for column in columns) + pairs


def search(rows: Rows, columns: Sequence[CodedColumn], min_share: float) -> Iterator[Candidate]:
    """Yield the best slice, and then the best of the other rows while it stands out from noise.

    With a baseline's keys, it looks for where the model is worse than that. A slice holds at least
    `min_share` of the rows.
    """
    weights = np.ones(len(rows.keys)) if rows.counts is None else rows.counts
    sample_weights = np.ones(len(weights)) if rows.weights is None else rows.weights
    # What a unit of weight is worth in rows, in each class (Kish 1965).
    sums = (np.bincount(rows.positive, weights * sample_weights**power, 2) for power in (1, 2))
    worth = np.divide(*sums)
    weights = weights * sample_weights
    models = (keys for keys in (rows.keys, rows.baseline) if keys is not None)
    cells = [_cells(keys, rows.positive, weights) for keys in models]
    paired = [_PairedColumn.of(*pair) for pair in enumerate(columns) if pair[1].is_paired.any()]

    masks: list[Array] = []
    min_weight = min_share * weights.sum()
    while best := _Round(cells, weights, worth, min_weight).best(columns, paired):
        if masks and best.merit <= 0:
            return
        mask = np.all([columns[column].mask(condition) for column, condition in best.parts], axis=0)
        overlaps = ((mask & other).sum() / min(mask.sum(), other.sum()) for other in masks)
        if max(overlaps, default=0) <= _MAX_OVERLAP:
            yield best
        masks.append(mask)
        weights = np.where(mask, 0, weights)


def _cells(keys: Array, positive: Array, weights: Array) -> Array:
    """Return each row's class and bin of rank. Both classes count alike in placing the bins."""
    order = keys.argsort()
    balanced = weights / np.bincount(positive, weights, 2)[positive.astype(np.intp)] / 2
    ranks = balanced[order].cumsum().searchsorted(np.arange(1, _BINS) / _BINS)
    cells: Array = keys[order[ranks.clip(max=len(keys) - 1)]].searchsorted(keys) + _BINS * positive
    return cells


class _Round:
    """One search for the best slice. Rows that earlier slices hold have no weight."""

    def __init__(self, cells: list[Array], weights: Array, worth: Array, min_weight: float) -> None:
        self.cells = cells  # of the model, and then of any baseline
        self.weights = weights
        self.worth = worth
        self.min_weight = min_weight
        self.totals = [np.bincount(model, weights, _CELLS) for model in cells]

    def best(
        self, columns: Sequence[CodedColumn], paired: Sequence[_PairedColumn]
    ) -> Candidate | None:
        """Return the slice of highest merit, or None if none is worse at all."""
        costs = [_NOISE_FACTOR * np.log(len(columns) * column.rivals) for column in columns]
        singles = (
            self._best_condition(index, columns[index], costs[index], self.weights)
            for index in range(len(columns))
        )
        pair = max(self._best_pairs(paired, costs), default=None)
        for _ in range(2):  # hold each part in turn, and try every condition for the other
            if pair is not None and pair.merit > -np.inf:
                (held, condition), (free, _) = pair.parts
                weights = self.weights * columns[held].mask(condition)
                cost = costs[free] + costs[held][condition]
                merit, (part,) = self._best_condition(free, columns[free], cost, weights)
                pair = Candidate(merit, (part, (held, condition)))
        best = max(chain(singles, filter(None, [pair])), default=None)
        return (
            best._replace(parts=tuple(sorted(best.parts)))
            if best and best.merit > -np.inf
            else None
        )

    def _best_condition(
        self, index: int, column: CodedColumn, costs: Array, weights: Array
    ) -> Candidate:
        size = column.members.shape[1] * _CELLS
        tables = (np.bincount(column.codes * _CELLS + cells, weights, size) for cells in self.cells)
        counts = [column.members @ table.reshape(-1, _CELLS) for table in tables]
        merits = np.append(self._squared_z(counts) - costs, -np.inf)
        return Candidate(merits.max(), ((index, int(merits.argmax())),))

    def _best_pairs(
        self, paired: Sequence[_PairedColumn], costs: Sequence[Array]
    ) -> Iterator[Candidate]:
        """Yield the best slice of each pair of columns."""
        for position, first in enumerate(paired):
            first_size = first.members.shape[1]
            offsets = [first.codes * _CELLS + cells for cells in self.cells]
            for second in paired[position + 1 :]:
                counts, second_size = [], second.members.shape[1]
                for offset in offsets:
                    indexes = second.codes * (first_size * _CELLS) + offset
                    table = np.bincount(indexes, self.weights, second_size * first_size * _CELLS)
                    by_second = second.members @ table.reshape(second_size, -1)
                    counts.append(first.members @ by_second.reshape(-1, first_size, _CELLS))
                merits = self._squared_z(counts) - costs[first.position][first.conditions]
                merits -= costs[second.position][second.conditions, None]
                row, column = np.unravel_index(merits.argmax(), merits.shape)
                parts = (
                    (first.position, first.conditions.item(column)),
                    (second.position, second.conditions.item(row)),
                )
                yield Candidate(merits.max(), parts)

    def _squared_z(self, counts: Sequence[Array]) -> Array:
        """Return the squared z-score of each slice that is worse, and -inf for the others.

        `counts` has each model's rows by slice and cell.
        """
        sizes = counts[0] @ _CLASS_OF_CELL
        other_sizes = self.totals[0] @ _CLASS_OF_CELL - sizes
        inside = [_auc(model, sizes) for model in counts]
        outside = [
            _auc(total - model, other_sizes)
            for total, model in zip(self.totals, counts, strict=True)
        ]
        expected = outside[0] if len(counts) == 1 else inside[1]
        middle = (inside[0] + expected) / 2
        own, other = (_auc_variance(middle, rows * self.worth) for rows in (sizes, other_sizes))
        z = (inside[0] - expected) / np.sqrt(own + other)
        if len(counts) > 1:  # it must also have lost more than the other rows have
            z = np.maximum(
                (inside[0] - expected) / np.sqrt(own),
                z - (outside[0] - outside[1]) / np.sqrt(own + other),
            )
        fewest = (np.minimum(sizes, other_sizes) * self.worth).min(-1)
        is_worse = (z < 0) & (fewest >= MIN_CLASS_ROWS - 1e-9) & (sizes.sum(-1) >= self.min_weight)
        return np.where(is_worse, z**2, -np.inf)


def _auc(counts: Array, sizes: Array) -> Array:
    """Return the AUC of counts by cell, whose sums by class are `sizes`."""
    wins = np.einsum("...i,...i", counts[..., _BINS:] @ _WINS, counts[..., :_BINS])
    auc: Array = wins / (sizes[..., 0] * sizes[..., 1])
    return auc


def _auc_variance(auc: Array, sizes: Array) -> Array:
    """Return a variance of AUC that rests only on its value and the classes' sizes."""
    variance: Array = np.maximum(auc * (1 - auc), 1e-3) * (1 / sizes).sum(-1) / 3
    return variance
