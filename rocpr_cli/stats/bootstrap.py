"""The bootstrap: drawing resamples, measuring each, and percentile intervals and tests.

Percentile intervals are as in SciPy's bootstrap, and a p counts the sample itself as its
permutation_test does. Optimism is as in predab.resample of the R package rms (Efron 1983), and
out-of-bag values as in cutpointr. How optimism enters an interval or a test is our own device.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from rocpr_cli.request.measures import MEASURES
from rocpr_cli.request.names import Name
from rocpr_cli.stats.core.columns import map_columns, take
from rocpr_cli.stats.core.rows import Rows, rank
from rocpr_cli.stats.core.segments import Array, Number, Segments
from rocpr_cli.stats.core.sorted_blocks import Cuts, SortedBlock
from rocpr_cli.stats.core.sorting import to_keys
from rocpr_cli.stats.core.sums import NEGATIVE, POSITIVE, ClassRows, Totals, WeightSums
from rocpr_cli.stats.inference.intervals import Difference
from rocpr_cli.stats.inference.wilson import Interval
from rocpr_cli.stats.measures.formulas import at_point, calibration_measure, over_curve
from rocpr_cli.stats.measures.probability import Probabilities
from rocpr_cli.stats.thresholds.choice import Fixed, Rule

CHUNK_CELLS = 1 << 18

FPR_GRID = np.unique(np.concatenate((np.linspace(0, 1, 201), np.geomspace(1e-4, 0.05, 30))))
RECALL_GRID = np.linspace(0.005, 1, 200)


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


class ResampledBlock(SortedBlock):
    """Resamples of one slice, a segment each. All have the original's keys, and so its cuts."""

    def __init__(
        self, original: SortedBlock, taken: list[Array], weights: list[Array | None]
    ) -> None:
        count = len(taken[0])
        classes, spans = [], []
        for rows, counts, own in zip(original.classes, taken, weights, strict=True):
            own = None if own is None else np.tile(own, count)
            classes.append(ClassRows.of(np.tile(rows.keys, count), counts.ravel(), own))
            spans.append(Segments.equal(count, len(rows.keys)))
        whole = original.totals
        totals = whole._replace(pos=classes[0].sums(spans[0]), neg=classes[1].sums(spans[1]))
        if whole.rescaled and whole.has_both_classes.all():
            odds = whole.factor * whole.neg.weight_sum / whole.pos.weight_sum
            totals = totals._replace(scale=odds * totals.pos.weight_sum / totals.neg.weight_sum)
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

    block: SortedBlock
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
        block = ranked.as_block(self.totals)
        _ = block.cuts  # found once, for all threads
        if is_baseline:
            return Original(block, ranked.orders)
        # The rows are already in the order of the new model's keys.
        return Original(block, (slice(self.positives), slice(self.positives, None)))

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

    def block(self, original: Original, taken: Array) -> SortedBlock:
        """One model in every resample."""
        weights = [take(self.rows.weights, index) for index in original.orders]
        return ResampledBlock(
            original.block, [taken[:, index] for index in original.orders], weights
        )


class Replicates(NamedTuple):
    """A measure in each resample; and at its threshold, on all rows and on those left out."""

    inside: Array
    original: Array | None = None
    outside: Array | None = None


class ResampledModel(NamedTuple):
    """What to measure of one model. `rules` has each name's rule, or None if it needs none."""

    rules: Mapping[Name, Rule | None]
    is_lower: bool
    is_baseline: bool = False
    out_of_bag: bool = False
    are_logits: bool = False


class Replicator:
    """Measures one model in any number of draws."""

    def __init__(self, resampler: Resampler, model: ResampledModel) -> None:
        self.resampler = resampler
        self.model = model
        self.original = resampler.original(model.is_baseline)

    def _block(self, taken: Array) -> SortedBlock:
        return self.resampler.block(self.original, taken)

    def measure(self, draw: Draw) -> dict[Name, Replicates]:
        with np.errstate(all="ignore"):
            inside = self._block(draw.taken)
            outside = self._block(self.resampler.left_out(draw)) if self.model.out_of_bag else None
            rules = self.model.rules
            chosen = {rule: self._choose(rule, inside) for rule in set(rules.values()) if rule}
            found = {}
            for name, rule in rules.items():
                if rule is None:
                    measure = calibration_measure if name.about.is_calibration else over_curve
                    found[name] = Replicates(measure(name, self.model.are_logits).whole(inside))
                elif isinstance(rule, Fixed) or name.measure == "threshold":
                    found[name] = Replicates(self._at(name, inside, chosen[rule]))
                else:
                    found[name] = Replicates(
                        self._at(name, inside, chosen[rule]),
                        self._at(name, self.original.block, chosen[rule]),
                        self._out_of_bag(name, outside, chosen[rule]) if outside else None,
                    )
            return found

    def _choose(self, rule: Rule, resamples: SortedBlock) -> Cuts:
        """Each resample's threshold among the original rows. If it has none, it flags nothing."""
        chosen, original = rule.whole(resamples), self.original.block
        cuts = original.cuts_at(np.fmax(chosen.key, -np.inf), original.one_each)
        cuts.pos_end[np.isnan(chosen.key)] = 0
        cuts.neg_end[np.isnan(chosen.key)] = 0
        return cuts

    def _at(self, name: Name, block: SortedBlock, cuts: Cuts) -> Array:
        tp = block.through(POSITIVE, cuts.pos_end + block.spans[POSITIVE].firsts, block.one_each)
        fp = block.through(NEGATIVE, cuts.neg_end + block.spans[NEGATIVE].firsts, block.one_each)
        thresholds = to_keys(cuts.keys, self.model.is_lower)
        odds = Probabilities(self.model.are_logits).odds(cuts.keys)
        values: Array = at_point(name.point_measure, tp, fp, block.totals, thresholds, odds)
        return values

    def _out_of_bag(self, name: Name, outside: SortedBlock, cuts: Cuts) -> Array:
        values = self._at(name, outside, cuts)
        if name.about.is_count:  # a third of the rows are left out; this is the scale of them all
            values = values * (self.resampler.totals.weight_sum / outside.totals.weight_sum)
        return values

    def curves(self, draw: Draw) -> Array:
        """For each resample, recall along `FPR_GRID` and then precision along `RECALL_GRID`."""
        block = self._block(draw.taken)
        steps, totals = block.steps, map_columns(block.cuts.segments.spread, block.totals)
        # Each step is two points of the ROC curve: before its rows, and after.
        fpr = np.stack((steps.fp_before, steps.fp)) / totals.neg.weight_sum
        tpr = np.stack((steps.tp - steps.gain, steps.tp)) / totals.pos.weight_sum
        fpr, tpr = fpr.T.reshape(block.count, -1), tpr.T.reshape(block.count, -1)
        precision = at_point("precision", steps.tp, steps.fp, totals, np.nan).reshape(
            block.count, -1
        )
        curves = np.empty((block.count, len(FPR_GRID) + len(RECALL_GRID)))
        for index, curve in enumerate(curves):
            reached = tpr[index, 1::2].searchsorted(RECALL_GRID - 1e-12)
            curve[: len(FPR_GRID)] = np.interp(FPR_GRID, fpr[index], tpr[index], left=0)
            curve[len(FPR_GRID) :] = precision[index, reached]
        return curves


def _tails(values: Array, confidence: float) -> tuple[float, float]:
    """The outer percentiles, with any undefined replicate counted against both."""
    defined = np.sort(values[~np.isnan(values)])
    beyond = max(int((len(values) + 1) * (1 - confidence) / 2 + 1e-9) - 1, 0)
    beyond -= len(values) - len(defined)
    if beyond < 0:
        return np.nan, np.nan
    return float(defined[beyond]), float(defined[-1 - beyond])


def _deviation(values: Array) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.std(ddof=1)) if len(defined) > 1 else np.nan


def finite_mean(values: Array) -> float:
    finite = values[np.isfinite(values)]
    return float(finite.mean()) if len(finite) else np.nan


def optimism(replicates: Replicates) -> float:
    """How much choosing the threshold on some rows flatters a measure on them."""
    inside, original, _ = replicates
    return np.nan if original is None else finite_mean(inside - original)


def out_of_bag(replicates: Replicates) -> float:
    return np.nan if replicates.outside is None else finite_mean(replicates.outside)


class _Scale:
    """A scale on which a measure's noise hardly depends on its value: the arcsine, if bounded."""

    def __init__(self, name: Name) -> None:
        self.low, self.high = MEASURES[name.point_measure].limits
        self.is_odds = name.about.is_ratio

    def forth(self, value: Number) -> Number:
        if self.is_odds:
            return np.arctan(np.sqrt(value))
        if np.isinf(self.low):
            return value
        if np.isinf(self.high):
            return np.sqrt(value)
        return np.arcsin(np.sqrt(np.clip((value - self.low) / (self.high - self.low), 0, 1)))

    def back(self, value: float) -> float:
        if self.is_odds:
            return np.inf if value >= np.pi / 2 else float(np.tan(np.maximum(value, 0)) ** 2)
        if np.isinf(self.low):
            return min(value, self.high)
        if np.isinf(self.high):
            return float(np.maximum(value, 0) ** 2)
        return float(self.low + (self.high - self.low) * np.sin(np.clip(value, 0, np.pi / 2)) ** 2)


def bootstrap_interval(
    name: Name, estimate: float, replicates: Replicates, confidence: float
) -> Interval:
    inside, original, _ = replicates
    with np.errstate(all="ignore"):
        if original is None:
            low, high = _tails(inside, confidence)
        else:
            # A resample flatters its own threshold, against all rows, as the sample does against
            # the truth. The interval spans that error, and the spread from choosing again.
            scale = _Scale(name)
            centre, chosen = scale.forth(estimate), scale.forth(inside)
            optimism = chosen - scale.forth(original)
            at_threshold = _tails(centre - optimism, confidence)
            shift = centre - finite_mean(optimism) - finite_mean(chosen)
            at_rule = _tails(chosen + shift, confidence)
            low = scale.back(np.minimum(at_threshold[0], at_rule[0]))
            high = scale.back(np.maximum(at_threshold[1], at_rule[1]))
            low = max(low, name.about.limits[0])
        if np.isnan(low) or np.isnan(high):
            return Interval(np.nan, np.nan, np.nan)
        return Interval(_deviation(inside), min(low, estimate), max(high, estimate))


def bootstrap_difference(
    delta: float, new: Replicates, old: Replicates, confidence: float
) -> Difference:
    with np.errstate(all="ignore"):
        deltas = np.where(new.inside == old.inside, 0, new.inside - old.inside)
        views = [deltas]
        if new.original is not None and old.original is not None:
            # One model's threshold may flatter it more than the other's does. That correction is
            # itself noisy, so a difference must show both with it and without.
            optimism = finite_mean(deltas - (new.original - old.original))
            views.append(deltas + (delta - optimism - finite_mean(deltas)))
        tails = np.array([_tails(view, confidence) for view in views])
        if np.isnan(tails).any():
            return Difference(np.nan, np.nan, np.nan, np.nan)
        doubting = min(
            max(np.count_nonzero(~(sign * view > 0)) for view in views) for sign in (1, -1)
        )
        # Counting the sample itself among the resamples keeps p above zero.
        p = min(1.0, 2 * (doubting + 1) / (len(deltas) + 1))
        return Difference(_deviation(deltas), float(tails.min()), float(tails.max()), float(p))
