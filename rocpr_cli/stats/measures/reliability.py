"""One slice's rows in bins of about equal weight, for the calibration figure."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from rocpr_cli.stats.core.band import Band
from rocpr_cli.stats.core.segments import Array, Segments
from rocpr_cli.stats.core.sums import MASS, Totals, WeightSums
from rocpr_cli.stats.measures.probability import Probabilities
from rocpr_cli.stats.measures.trace import Trace

_FEWEST_BINS, _MOST_BINS = 3, 10
_BIN_ROWS = 40
_TOP_POSITIVES = 20  # a top bin with fewer is not halved


class Edges(NamedTuple):
    """The last key of each bin."""

    keys: Array
    is_top_split: bool


def bin_edges(trace: Trace, totals: Totals) -> Edges:
    """No bin parts equal scores. Where the top bin would hold most of the positives, as it does
    when they are rare, it is halved until it holds few."""
    count = int(np.clip(totals.rows // _BIN_ROWS, _FEWEST_BINS, _MOST_BINS))
    reached = trace.tp + totals.factor * trace.fp
    steps = np.diff(reached, prepend=0)
    for _ in range(count):  # a tie fills one bin however large it is, and the rest share the others
        steps = np.minimum(steps, steps.sum() / count)
    filled = steps.cumsum()
    levels = filled[-1] * np.arange(1, count + 1) / count
    ends = np.unique(abs(filled - levels[:, None]).argmin(1)[:-1]).tolist()
    found, halves = trace.tp / totals.pos.mass, []
    if ends and found[top := ends[0]] > 0.5:
        while top and found[top] > max(0.2, _TOP_POSITIVES / totals.pos.effective_rows):
            top = int(abs(reached[:top] - reached[top] / 2).argmin())
            halves.append(top)
    return Edges(trace.keys[np.unique([*halves, *ends, len(reached) - 1])], bool(halves))


class BinSums(NamedTuple):
    """Each bin's rows by class, and the positives that its probabilities expect."""

    pos: WeightSums
    neg: WeightSums
    expected: Array

    @classmethod
    def of(cls, edges: Array, are_logits: bool, band: Band) -> "BinSums":
        sums, expected = [], []
        for rows in band.classes:
            bins = Segments(np.append(0, rows.keys.searchsorted(edges, "right")))
            with np.errstate(over="ignore"):
                probability = Probabilities(are_logits).probability(rows.keys)
            mass = rows.column(MASS)
            sums.append(rows.sums(bins))
            expected.append(bins.sum(probability if mass is None else mass * probability))
        return cls(sums[0], sums[1], expected[0] + band.totals.factor * expected[1])

    @classmethod
    def total(cls, parts: list["BinSums"]) -> "BinSums":
        pos, neg, expected = zip(*parts, strict=True)
        return cls(
            reduce(WeightSums.plus, pos), reduce(WeightSums.plus, neg), reduce(np.add, expected)
        )


class Reliability(NamedTuple):
    """Each bin's mean probability, and its share of positives with an interval, if any."""

    predicted: Array
    observed: Array
    low: Array
    high: Array
    is_top_split: bool
