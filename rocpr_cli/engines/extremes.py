"""Tracking the highest-ranked negatives and lowest-ranked positives, which --mistakes lists.

Rows rank by *key*, which is lowest for the most positive score.
"""

from typing import NamedTuple

import numpy as np

from rocpr_cli.stats.core.rows import Rows
from rocpr_cli.stats.core.segments import Array

MAX_MISTAKES = 1000  # of each class


class _WorstRows(NamedTuple):
    """The worst-ranked rows of one class, worst first. Of tied rows, the earliest comes first."""

    badness: Array  # a positive's key, or a negative's key negated
    row_numbers: Array  # in the input, from 0

    def updated(self, badness: Array, row_numbers: Array, is_in_class: Array) -> "_WorstRows":
        """Return the worst among these rows and the later ones that `is_in_class` selects."""
        is_candidate = is_in_class
        if len(self.row_numbers) == MAX_MISTAKES:
            is_candidate = is_in_class & (badness > self.badness[-1])
        candidates = is_candidate.nonzero()[0]
        if not len(candidates):
            return self
        badness = np.append(self.badness, badness[candidates])
        row_numbers = np.append(self.row_numbers, row_numbers[candidates])
        worst = np.argsort(-badness, kind="stable")[:MAX_MISTAKES]
        return _WorstRows(badness[worst], row_numbers[worst])


class Extremes:
    """The worst-ranked negatives and positives of one task, among the rows added so far."""

    def __init__(self) -> None:
        self.negatives = self.positives = _WorstRows(np.empty(0), np.empty(0, np.intp))

    def add(self, rows: Rows, row_numbers: Array) -> None:
        """Take the next rows, with the number of each in the input."""
        self.negatives = self.negatives.updated(-rows.keys, row_numbers, ~rows.positive)
        self.positives = self.positives.updated(rows.keys, row_numbers, rows.positive)

    def mistakes(self, key: float) -> tuple[Array, Array]:
        """Return the row numbers of the false positives and negatives at the threshold `key`."""
        false_positives = self.negatives.row_numbers[-self.negatives.badness <= key]
        false_negatives = self.positives.row_numbers[self.positives.badness > key]
        return false_positives, false_negatives
