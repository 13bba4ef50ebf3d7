"""Adding up, batch by batch, how a model with a score for each class does on whole rows."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from rocpr_cli.inputs.decoding.decoder import take_rows
from rocpr_cli.stats.core.rows import Rows, SlicedRows
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.inference.variances import mean_sums
from rocpr_cli.stats.measures.whole_model import row_values


class ScoredRows(NamedTuple):
    """The rows of a batch that have every class's score."""

    rows: Rows  # its values are each measure, then any baseline's, then their differences
    sums: Array  # by the batch's own slices
    confusion: dict[int, float]


def score_rows(
    classes: Sequence[Rows], taken: Sequence[Array | None], are_log_odds: bool
) -> ScoredRows:
    classes = _shared_rows(classes, taken)
    truth = np.zeros(len(classes[0].keys), np.intp)
    for index, rows in enumerate(classes):
        truth[rows.positive] = index
    keys = np.stack([rows.keys for rows in classes])
    values = row_values(keys, truth, are_log_odds)
    if classes[0].baseline is not None:
        old = row_values(np.stack([rows.keys_of(True) for rows in classes]), truth, are_log_odds)
        change = np.subtract(values, old, out=np.zeros_like(old), where=values != old)
        values = np.concatenate((values, old, change))
    first = classes[0]._replace(positive=np.ones(len(truth), bool), baseline=None)
    sliced = SlicedRows(first, 1 if first.slices is None else first.slices.max(initial=-1) + 1)
    cells, codes = np.unique(truth * len(classes) + keys.argmin(0), return_inverse=True)
    masses = np.bincount(codes, sliced.times_weight(np.ones(len(truth))))
    confusion = dict(zip(cells.tolist(), masses.tolist(), strict=True))
    return ScoredRows(first._replace(values=values.T), mean_sums(values, sliced), confusion)


def _shared_rows(classes: Sequence[Rows], taken: Sequence[Array | None]) -> Sequence[Rows]:
    """Under --drop-missing, each class has left out rows of its own."""
    if not (kept := [positions for positions in taken if positions is not None]):
        return classes
    common = reduce(lambda a, b: a if np.array_equal(a, b) else np.intersect1d(a, b), kept)
    return [
        take_rows(rows, common if positions is None else positions.searchsorted(common))
        for rows, positions in zip(classes, taken, strict=True)
    ]


class WholeModelSums:
    """`confusion` has the weight of each cell, numbered `true × classes + highest-scoring`."""

    def __init__(self) -> None:
        self.confusion: Counter[int] = Counter()
        self._sums: Array | None = None  # with spare room for slices

    def add(self, scored: ScoredRows, numbers: Array) -> None:
        """`numbers` has the number of each of the batch's slices."""
        self._add_sums(scored.sums, numbers)
        self.confusion.update(scored.confusion)

    def merge(self, other: "WholeModelSums", numbers: Array) -> None:
        if other._sums is not None:
            self._add_sums(other._sums[:, : len(numbers)], numbers)
            self.confusion.update(other.confusion)

    def _add_sums(self, sums: Array, numbers: Array) -> None:
        numbers = numbers[: sums.shape[1]]
        if self._sums is None:
            self._sums = np.zeros((len(sums), 0))
        if (needed := numbers.max(initial=0) + 1) > self._sums.shape[1]:
            self._sums = np.pad(self._sums, ((0, 0), (0, needed)))
        with np.errstate(all="ignore"):
            for total, more in zip(self._sums, sums, strict=True):
                np.add.at(total, numbers, more)

    def overall(self) -> Array:
        assert self._sums is not None
        total: Array = self._sums.sum(1, keepdims=True)
        return total

    def by_slice(self, slices: int) -> Array:
        assert self._sums is not None
        return np.pad(self._sums, ((0, 0), (0, max(slices - self._sums.shape[1], 0))))[:, :slices]
