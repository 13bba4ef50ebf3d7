"""Giving each row its influence, for paired tests, clusters and averages.

A sweep finds each band's values. Once all bands are known, the values are centred and scaled.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from rocpr_cli.stats.core.band import Band
from rocpr_cli.stats.core.columns import concatenate, take
from rocpr_cli.stats.core.segments import Array, Segments
from rocpr_cli.stats.core.sums import Totals
from rocpr_cli.stats.inference.influence import Influence, Placement, carried_back


class BandSummary(NamedTuple):
    """What the other bands need to know of one, for one measure. All is by segment."""

    slices: Array
    estimate: Any
    cross: Array
    carries: tuple[Array, ...]  # by class


class BandValues(NamedTuple):
    """One class's entries in stretches of equal value, and where each segment's stretches start."""

    values: Array
    ends: Array
    starts: Array

    def placed(self, placement: Placement) -> Array:
        """The influence of a unit of each entry's weight."""
        spread = Segments(self.starts).spread
        values: Array = (self.values - spread(placement.centre)) * spread(placement.scale)
        return values.repeat(self.ends - np.concatenate(([0], self.ends[:-1])))


def sweep_band(influence: Influence, band: Band) -> tuple[BandSummary, list[BandValues]]:
    with np.errstate(all="ignore"):
        classes, cross = influence.effects(band)
        carries = tuple(one.carry for one in classes)
        summary = BandSummary(band.slices, influence.measure.of(band), cross, carries)
    return summary, [BandValues(one.values, one.ends, one.segments.starts) for one in classes]


def placements(
    influence: Influence, bands: Sequence[BandSummary], totals: Totals
) -> list[list[Placement]]:
    """By band and then class, given every band in order."""
    whole = concatenate(bands)
    by_slice = Segments.of_equal_values(whole.slices)
    if by_slice.count < len(totals.pos.rows):
        totals = take(totals, whole.slices[by_slice.firsts])
    estimate = influence.measure.finish(whole.estimate, by_slice, totals)
    by_class = []
    found = influence.placements(estimate, by_slice.sum(whole.cross), totals)
    for (centre, scale), carry in zip(found, whole.carries, strict=True):
        centre = centre.take(by_slice.owners) - carried_back(carry, by_slice)
        by_class.append((centre, scale.take(by_slice.owners)))
    ends = accumulate(len(band.slices) for band in bands)
    spans = (slice(end - len(band.slices), end) for band, end in zip(bands, ends, strict=True))
    return [[Placement(centre[at], scale[at]) for centre, scale in by_class] for at in spans]
