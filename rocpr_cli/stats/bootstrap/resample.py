"""Drawing bootstrap resamples, as how often each distinct row is taken."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from rocpr_cli.stats.core.band import Band, Cuts
from rocpr_cli.stats.core.columns import take
from rocpr_cli.stats.core.rows import Rows, rank
from rocpr_cli.stats.core.segments import Array, Segments
from rocpr_cli.stats.core.sums import ClassRows, Totals, WeightSums

CHUNK_CELLS = 1 << 18


def canonical(rows: Rows) -> Rows:
    """Distinct rows with their counts, positives first, in an order that ignores the file's."""
    columns = [
        column
        for column in (rows.clusters, rows.weights, rows.baseline, rows.keys, ~rows.positive)
        if column is not None
    ]
    order = np.lexsort(columns)
    is_first = np.zeros(len(order), bool)
    is_first[0] = True
    for column in columns:
        in_order = column[order]
        is_first[1:] |= in_order[1:] != in_order[:-1]
    starts = is_first.nonzero()[0]
    copies = np.ones(len(order)) if rows.counts is None else rows.counts[order]
    return take(rows, order[starts])._replace(counts=np.add.reduceat(copies, starts))


class Urn:
    """Draws as many items as it holds, with replacement. Each item has a number of copies."""

    def __init__(self, copies: Array) -> None:
        self.items, self.total = len(copies), int(copies.sum())
        is_crowded = self.total > 8 * self.items
        self.shares = copies / self.total if is_crowded else None
        has_copies = not is_crowded and self.total > self.items
        self.owners = np.repeat(np.arange(self.items), copies.astype(int)) if has_copies else None

    def draw(self, generator: "np.random.Generator", resamples: int) -> Array:
        if not self.items:
            return np.zeros((resamples, 0), np.int64)
        if self.shares is not None:
            return generator.multinomial(self.total, self.shares, resamples)
        drawn = generator.integers(self.total, size=(resamples, self.total))
        if self.owners is not None:
            drawn = self.owners[drawn]
        if resamples > 1:
            drawn += np.arange(resamples)[:, None] * self.items
        return np.bincount(drawn.ravel(), minlength=resamples * self.items).reshape(resamples, -1)


class ResampledBand(Band):
    """Resamples of one slice, a segment each. All have the original's keys, and so its cuts."""

    def __init__(self, original: Band, taken: list[Array], weights: list[Array | None]) -> None:
        count = len(taken[0])
        classes, spans = [], []
        for rows, counts, own in zip(original.classes, taken, weights, strict=True):
            own = None if own is None else np.tile(own, count)
            classes.append(ClassRows.of(np.tile(rows.keys, count), counts.ravel(), own))
            spans.append(Segments.equal(count, len(rows.keys)))
        whole = original.totals
        totals = whole._replace(pos=classes[0].sums(spans[0]), neg=classes[1].sums(spans[1]))
        if whole.rescaled and whole.has_both_classes.all():
            odds = whole.factor * whole.neg.mass / whole.pos.mass
            totals = totals._replace(scale=odds * totals.pos.mass / totals.neg.mass)
        above = WeightSums.zeros(count), WeightSums.zeros(count)
        slices = np.arange(count)
        super().__init__((classes[0], classes[1]), (spans[0], spans[1]), slices, above, totals)
        self.original = original

    def _repeated(self, cuts: Cuts) -> Cuts:
        pos_firsts, neg_firsts = (span.firsts[:, None] for span in self.spans)
        neg_end = neg_start = (cuts.neg_end + neg_firsts).ravel()
        if cuts.neg_start is not cuts.neg_end:
            neg_start = (cuts.neg_start + neg_firsts).ravel()
        segments = Segments.equal(self.count, len(cuts.keys))
        pos_end = (cuts.pos_end + pos_firsts).ravel()
        return Cuts(np.tile(cuts.keys, self.count), segments, pos_end, neg_end, neg_start)

    @cached_property
    def cuts(self) -> Cuts:
        return self._repeated(self.original.cuts)

    def every_cut(self) -> Cuts:
        return self._repeated(self.original.every_cut())

    def search(
        self, side: int, keys: Array, segments: Segments, edge: Literal["left", "right"]
    ) -> Array:
        within = self.original.search(side, keys, segments, edge)
        positions: Array = within + segments.spread(self.spans[side].firsts)
        return positions

    @cached_property
    def candidates(self) -> Array:
        """A positive that was not drawn is no threshold."""
        return self.steps.gain > 0


class Draw(NamedTuple):
    """Some resamples."""

    taken: Array  # resamples × distinct rows
    units: Array  # how often each row's cluster, or the row itself, was drawn


class Original(NamedTuple):
    """One model's band over the distinct rows, and which of them its entries are, by class."""

    band: Band
    orders: Sequence[Array | slice]


class Resampler:
    """Resamples rows; or each class apart, at a fixed prevalence; or whole clusters."""

    def __init__(self, rows: Rows, totals: Totals, seed: int) -> None:
        self.rows, self.totals, self.seed = canonical(rows), totals, seed
        assert self.rows.counts is not None
        self.copies = self.rows.counts
        self.positives = int(self.rows.positive.sum())
        if self.rows.clusters is not None:
            self.urns = [Urn(np.ones(self.rows.clusters.max() + 1))]
        elif totals.rescaled:
            self.urns = [Urn(part) for part in np.split(self.copies, [self.positives])]
        else:
            self.urns = [Urn(self.copies)]
        drawn = sum(urn.total if urn.shares is None else urn.items for urn in self.urns)
        self.chunk_size = min(256, max(1, CHUNK_CELLS // max(drawn, len(self.copies))))

    def original(self, is_baseline: bool) -> Original:
        ranked = rank(self.rows, is_baseline)
        band = ranked.as_band(self.totals)
        _ = band.cuts  # found once, for all threads
        if is_baseline:
            return Original(band, ranked.orders)
        # The rows are already in the order of the new model's keys.
        return Original(band, (slice(self.positives), slice(self.positives, None)))

    def draw(self, chunk: int, resamples: int) -> Draw:
        """Each chunk has its own stream, so the threads that take them cannot change the result."""
        generator = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(chunk,)))
        units = self._draw_units(generator, resamples)
        while self.totals.has_both_classes.all():
            has_both = units[:, : self.positives].any(1) & units[:, self.positives :].any(1)
            if has_both.all():
                break
            units[~has_both] = self._draw_units(generator, int((~has_both).sum()))
        return Draw(units if self.rows.clusters is None else units * self.copies, units)

    def _draw_units(self, generator: "np.random.Generator", resamples: int) -> Array:
        parts = [urn.draw(generator, resamples) for urn in self.urns]
        units = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        return units if self.rows.clusters is None else units[:, self.rows.clusters]

    def left_out(self, draw: Draw) -> Array:
        """How many copies of each row a resample can be expected to have missed."""
        if self.rows.clusters is not None:
            missed: Array = self.copies * (draw.units == 0)
            return missed
        return self.copies * (1 - 1 / self.copies) ** draw.units

    def band(self, original: Original, taken: Array) -> Band:
        """One model in every resample."""
        weights = [take(self.rows.weights, index) for index in original.orders]
        return ResampledBand(original.band, [taken[:, index] for index in original.orders], weights)
