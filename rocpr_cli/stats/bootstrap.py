"""The bootstrap: draw resamples, measure each, and turn the replicates into intervals and tests.

A resample is a count for each distinct row, so the rows are sorted only once. `Resampler` draws the
counts, `Replicator` measures them, and `bootstrap_interval` and `bootstrap_difference` summarise
the results. A *key* is the score negated, so that the most positive row sorts first.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Literal, NamedTuple

import numpy as np

from rocpr_cli.request.measures import MEASURES
from rocpr_cli.request.names import Name
from rocpr_cli.stats.core.columns import map_columns, take
from rocpr_cli.stats.core.rows import Rows, sort_as_one_slice
from rocpr_cli.stats.core.segments import Array, Number, Segments
from rocpr_cli.stats.core.sorted_blocks import Cuts, SortedBlock
from rocpr_cli.stats.core.sorting import to_keys
from rocpr_cli.stats.core.sums import NEGATIVE, POSITIVE, ClassRows, Prices, Totals, WeightSums
from rocpr_cli.stats.inference.intervals import Difference
from rocpr_cli.stats.inference.wilson import Interval
from rocpr_cli.stats.measures.formulas import (
    calibration_measure,
    curve_reducer,
    measure_at_threshold,
)
from rocpr_cli.stats.measures.probability import Probabilities
from rocpr_cli.stats.thresholds.choice import FixedThreshold, Rule
from rocpr_cli.stats.thresholds.optima import LeastRowCost

_CHUNK_CELLS = 1 << 18  # resamples × rows that are drawn and measured at once

# Where the confidence bands of the ROC and precision-recall curves are evaluated.
FPR_GRID = np.unique(np.concatenate((np.linspace(0, 1, 201), np.geomspace(1e-4, 0.05, 30))))
RECALL_GRID = np.linspace(0.005, 1, 200)


def _distinct_rows(rows: Rows) -> Rows:
    """Merge equal rows into counts, positives first, in an order independent of the file's."""
    prices = () if rows.prices is None else rows.prices.T
    columns = [
        column
        for column in (
            *prices,
            rows.clusters,
            rows.weights,
            rows.baseline,
            rows.keys,
            ~rows.positive,
        )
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


def _positives_first(rows: Rows) -> Rows:
    """Put the positives first, keeping each class's order, and give every row a count."""
    rows = take(rows, (~rows.positive).argsort(kind="stable"))
    return rows._replace(counts=np.ones(len(rows.keys))) if rows.counts is None else rows


class Urn:
    """Samples with replacement from items that each have a number of `copies`."""

    def __init__(self, copies: Array) -> None:
        self.items, self.total = len(copies), int(copies.sum())
        # With many copies of each item, one multinomial is cheaper than drawing copy by copy.
        is_crowded = self.total > 8 * self.items
        self.shares = copies / self.total if is_crowded else None
        has_copies = not is_crowded and self.total > self.items
        self.item_of_copy: Array | None = None
        if has_copies:
            self.item_of_copy = np.repeat(np.arange(self.items), copies.astype(int))

    def draw(self, generator: "np.random.Generator", resamples: int) -> Array:
        """Return resamples × items: how often each item came up in `total` draws."""
        if not self.items:
            return np.zeros((resamples, 0), np.int64)
        if self.shares is not None:
            return generator.multinomial(self.total, self.shares, resamples)
        drawn = generator.integers(self.total, size=(resamples, self.total))
        if self.item_of_copy is not None:
            drawn = self.item_of_copy[drawn]
        if resamples > 1:  # give each resample its own range, so that one bincount serves all
            drawn += np.arange(resamples)[:, None] * self.items
        return np.bincount(drawn.ravel(), minlength=resamples * self.items).reshape(resamples, -1)


class ResampledBlock(SortedBlock):
    """Resamples of one slice, each as a segment. They share the original's keys and cuts.

    For each class, `row_counts` is resamples × rows, and `weights` has the sample weights.
    """

    def __init__(
        self, original: SortedBlock, row_counts: list[Array], weights: list[Array | None]
    ) -> None:
        count = len(row_counts[0])
        classes, class_segments = [], []
        for rows, counts, class_weights in zip(original.classes, row_counts, weights, strict=True):
            class_weights = None if class_weights is None else np.tile(class_weights, count)
            classes.append(ClassRows.of(np.tile(rows.keys, count), counts.ravel(), class_weights))
            class_segments.append(Segments.equal(count, len(rows.keys)))
        pos_segments, neg_segments = class_segments
        pos, neg = classes
        sample = original.totals
        totals = sample._replace(pos=pos.sums(pos_segments), neg=neg.sums(neg_segments))
        if sample.rescaled and sample.has_both_classes.all():
            # Each resample is rescaled to the same prevalence as the original.
            odds = sample.factor * sample.neg.weight_sum / sample.pos.weight_sum
            totals = totals._replace(scale=odds * totals.pos.weight_sum / totals.neg.weight_sum)
        sums_before = WeightSums.zeros(count), WeightSums.zeros(count)
        slices = np.arange(count)
        super().__init__((pos, neg), (pos_segments, neg_segments), slices, sums_before, totals)
        self.original = original

    def _repeat_cuts(self, cuts: Cuts) -> Cuts:
        """Return the original's cuts, repeated in every resample's segment."""
        pos_firsts, neg_firsts = (segments.firsts[:, None] for segments in self.class_segments)
        neg_end = neg_start = (cuts.neg_end + neg_firsts).ravel()
        if cuts.neg_start is not cuts.neg_end:
            neg_start = (cuts.neg_start + neg_firsts).ravel()
        segments = Segments.equal(self.count, len(cuts.keys))
        pos_end = (cuts.pos_end + pos_firsts).ravel()
        return Cuts(np.tile(cuts.keys, self.count), segments, pos_end, neg_end, neg_start)

    @cached_property
    def cuts(self) -> Cuts:
        return self._repeat_cuts(self.original.cuts)

    def every_cut(self) -> Cuts:
        return self._repeat_cuts(self.original.every_cut())

    def search(
        self, class_index: int, keys: Array, segments: Segments, edge: Literal["left", "right"]
    ) -> Array:
        within = self.original.search(class_index, keys, segments, edge)
        positions: Array = within + segments.broadcast(self.class_segments[class_index].firsts)
        return positions

    @cached_property
    def is_candidate(self) -> Array:
        """A mask of the steps that may be chosen, which leaves out positives not drawn."""
        return self.steps.gain > 0


class Draw(NamedTuple):
    """A chunk of resamples, as counts."""

    row_counts: Array  # resamples × distinct rows: how many copies were drawn
    unit_counts: Array  # how often each row's cluster, or the row itself, was drawn


class OriginalSample(NamedTuple):
    """One model's distinct rows as a sorted block, and by class, the order that sorted them."""

    block: SortedBlock
    orders: Sequence[Array | slice]


class Resampler:
    """Draws resamples of one slice.

    It resamples whole clusters if there are any; otherwise each class apart if the prevalence is
    fixed; otherwise rows. With `keeps_order`, the draws do not depend on the scores, so runs that
    have their rows in the same order share them.
    """

    def __init__(self, rows: Rows, totals: Totals, seed: int, keeps_order: bool = False) -> None:
        self.rows = _positives_first(rows) if keeps_order else _distinct_rows(rows)
        self.totals, self.seed, self.keeps_order = totals, seed, keeps_order
        assert self.rows.counts is not None
        self.copies = self.rows.counts
        self.positives = int(self.rows.positive.sum())
        if self.rows.clusters is not None:
            self.urns = [Urn(np.ones(self.rows.clusters.max() + 1))]
        elif totals.rescaled:
            self.urns = [Urn(copies) for copies in np.split(self.copies, [self.positives])]
        else:
            self.urns = [Urn(self.copies)]
        draws = sum(urn.total if urn.shares is None else urn.items for urn in self.urns)
        self.chunk_size = min(256, max(1, _CHUNK_CELLS // max(draws, len(self.copies))))

    def original(self, is_baseline: bool) -> OriginalSample:
        """Sort the distinct rows by the model's keys, or the baseline's."""
        sorted_rows = sort_as_one_slice(self.rows, is_baseline)
        block = sorted_rows.as_block(self.totals)
        _ = block.cuts  # cache them now, before the threads share the block
        if is_baseline or self.keeps_order:
            return OriginalSample(block, sorted_rows.orders)
        # The rows are already in the order of the new model's keys.
        return OriginalSample(block, (slice(self.positives), slice(self.positives, None)))

    def draw(self, chunk: int, resamples: int) -> Draw:
        """Draw the resamples of chunk number `chunk`, redrawing any that lost a class.

        Each chunk has its own random stream, so the result does not depend on threads.
        """
        generator = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(chunk,)))
        unit_counts = self._draw_units(generator, resamples)
        while self.totals.has_both_classes.all():
            has_positive = unit_counts[:, : self.positives].any(1)
            has_both = has_positive & unit_counts[:, self.positives :].any(1)
            if has_both.all():
                break
            unit_counts[~has_both] = self._draw_units(generator, int((~has_both).sum()))
        row_counts = unit_counts if self.rows.clusters is None else unit_counts * self.copies
        return Draw(row_counts, unit_counts)

    def _draw_units(self, generator: "np.random.Generator", resamples: int) -> Array:
        by_urn = [urn.draw(generator, resamples) for urn in self.urns]
        unit_counts = by_urn[0] if len(by_urn) == 1 else np.concatenate(by_urn, axis=1)
        return unit_counts if self.rows.clusters is None else unit_counts[:, self.rows.clusters]

    def out_of_bag_counts(self, draw: Draw) -> Array:
        """Return how many copies of each row each resample is expected to have left out."""
        if self.rows.clusters is not None:
            missed: Array = self.copies * (draw.unit_counts == 0)
            return missed
        return self.copies * (1 - 1 / self.copies) ** draw.unit_counts

    def block(
        self, original: OriginalSample, row_counts: Array, prices: Prices | None
    ) -> SortedBlock:
        """Return one model's resamples as a block, given resamples × distinct rows of counts.

        With `prices`, each row is weighted by its own, so that a sum of weights is a cost.
        """
        weights = [take(self.rows.weights, order) for order in original.orders]
        by_class = [row_counts[:, order] for order in original.orders]
        block = ResampledBlock(original.block, by_class, weights)
        if prices is None:
            return block
        weights = [take(self.rows.weighted_by(prices).weights, order) for order in original.orders]
        priced = ResampledBlock(original.block, by_class, weights)
        priced.totals = priced.totals._replace(
            weighted=True, scale=block.totals.scale, prices=Prices(1.0, 1.0)
        )
        return priced


class Replicates(NamedTuple):
    """A measure's value in each resample.

    Where a resample chose a threshold, `on_original` is the measure at that threshold on the
    original rows, and `out_of_bag` is the same on the rows that the resample left out.
    """

    in_bag: Array
    on_original: Array | None = None
    out_of_bag: Array | None = None


class ResampledModel(NamedTuple):
    """What to measure of one model. `rules` has each measure's threshold rule, or None."""

    rules: Mapping[Name, Rule | None]
    is_lower: bool
    is_baseline: bool = False
    out_of_bag: bool = False
    are_logits: bool = False


class Replicator:
    """Computes one model's measures in the resamples that a `Resampler` draws."""

    def __init__(self, resampler: Resampler, model: ResampledModel) -> None:
        self.resampler = resampler
        self.model = model
        self.original = resampler.original(model.is_baseline)

    def _block(self, row_counts: Array, prices: Prices | None = None) -> SortedBlock:
        return self.resampler.block(self.original, row_counts, prices)

    def measure(self, draw: Draw) -> dict[Name, Replicates]:
        """Return each measure's replicates, choosing thresholds afresh in every resample."""
        # Each of these gives a block by the prices that weight it, and builds it only once.
        in_bag = cache(partial(self._block, draw.row_counts))
        priced_original = cache(partial(self._block, self.resampler.copies[None]))
        left_out = None
        if self.model.out_of_bag:
            left_out = cache(partial(self._block, self.resampler.out_of_bag_counts(draw)))
        rules, prices = self.model.rules, self.resampler.totals.prices
        cuts = {
            rule: self._choose_cuts(
                rule, in_bag(rule.prices if isinstance(rule, LeastRowCost) else None)
            )
            for rule in set(rules.values())
            if rule
        }
        replicates = {}
        for name, rule in rules.items():
            row_prices = prices if name.measure == "cost" and prices.vary_by_row else None
            if rule is None:
                look_up = calibration_measure if name.definition.is_calibration else curve_reducer
                measure = look_up(name, self.model.are_logits)
                replicates[name] = Replicates(measure.on_whole_slices(in_bag(None)))
            elif isinstance(rule, FixedThreshold) or name.measure == "threshold":
                replicates[name] = Replicates(
                    self._measure_at(name, in_bag(row_prices), cuts[rule])
                )
            else:
                original = priced_original(row_prices) if row_prices else self.original.block
                replicates[name] = Replicates(
                    self._measure_at(name, in_bag(row_prices), cuts[rule]),
                    self._measure_at(name, original, cuts[rule]),
                    self._out_of_bag(name, left_out, row_prices, cuts[rule]) if left_out else None,
                )
        return replicates

    def _choose_cuts(self, rule: Rule, resamples: SortedBlock) -> Cuts:
        """Locate each resample's threshold in the original rows. With none, it flags nothing."""
        chosen, original = rule.on_whole_slices(resamples), self.original.block
        cuts = original.cuts_at(np.fmax(chosen.key, -np.inf), original.one_per_segment)
        cuts.pos_end[np.isnan(chosen.key)] = 0
        cuts.neg_end[np.isnan(chosen.key)] = 0
        return cuts

    def _measure_at(self, name: Name, block: SortedBlock, cuts: Cuts) -> Array:
        """Compute a measure in `block` at each resample's threshold."""
        pos_segments, neg_segments = block.class_segments
        tp = block.cumulative(POSITIVE, cuts.pos_end + pos_segments.firsts, block.one_per_segment)
        fp = block.cumulative(NEGATIVE, cuts.neg_end + neg_segments.firsts, block.one_per_segment)
        thresholds = to_keys(cuts.keys, self.model.is_lower)
        odds = Probabilities(self.model.are_logits).odds(cuts.keys)
        values: Array = measure_at_threshold(
            name.point_measure, tp, fp, block.totals, thresholds, odds
        )
        return values

    def _out_of_bag(
        self,
        name: Name,
        left_out: Callable[[Prices | None], SortedBlock],
        prices: Prices | None,
        cuts: Cuts,
    ) -> Array:
        values = self._measure_at(name, left_out(prices), cuts)
        if name.definition.is_count:  # scale up from the third of the rows that are out of bag
            values = values * (self.resampler.totals.weight_sum / left_out(None).totals.weight_sum)
        return values

    def curves(self, draw: Draw) -> Array:
        """Return each resample's recall on `FPR_GRID`, then its precision on `RECALL_GRID`."""
        block = self._block(draw.row_counts)
        steps, totals = block.steps, map_columns(block.cuts.segments.broadcast, block.totals)
        # Each step is two points of the ROC curve: before its rows, and after.
        fpr = np.stack((steps.fp_before, steps.fp)) / totals.neg.weight_sum
        tpr = np.stack((steps.tp - steps.gain, steps.tp)) / totals.pos.weight_sum
        fpr, tpr = fpr.T.reshape(block.count, -1), tpr.T.reshape(block.count, -1)
        precision = measure_at_threshold("precision", steps.tp, steps.fp, totals, np.nan)
        precision = precision.reshape(block.count, -1)
        curves = np.empty((block.count, len(FPR_GRID) + len(RECALL_GRID)))
        for index, curve in enumerate(curves):
            reached = tpr[index, 1::2].searchsorted(RECALL_GRID - 1e-12)
            curve[: len(FPR_GRID)] = np.interp(FPR_GRID, fpr[index], tpr[index], left=0)
            curve[len(FPR_GRID) :] = precision[index, reached]
        return curves


def _percentile_bounds(values: Array, confidence: float) -> tuple[float, float]:
    """Return the percentile interval, counting each NaN replicate as lying in both tails."""
    defined = np.sort(values[~np.isnan(values)])
    tail_size = max(int((len(values) + 1) * (1 - confidence) / 2 + 1e-9) - 1, 0)
    tail_size -= len(values) - len(defined)
    if tail_size < 0:
        return np.nan, np.nan
    return float(defined[tail_size]), float(defined[-1 - tail_size])


def _standard_error(values: Array) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.std(ddof=1)) if len(defined) > 1 else np.nan


def finite_mean(values: Array) -> float:
    """Return the mean of the finite values, or NaN if there are none."""
    finite = values[np.isfinite(values)]
    return float(finite.mean()) if len(finite) else np.nan


def optimism(replicates: Replicates) -> float:
    """Return how much a measure gains from a threshold chosen on the same rows (Efron 1983).

    It is the mean of in-bag less original values, as in predab.resample of the R package rms.
    """
    in_bag, on_original, _ = replicates
    return np.nan if on_original is None else finite_mean(in_bag - on_original)


def out_of_bag(replicates: Replicates) -> float:
    """Return the mean of a measure on the rows that each resample left out, as in cutpointr."""
    return np.nan if replicates.out_of_bag is None else finite_mean(replicates.out_of_bag)


class _StabilisingScale:
    """A variance-stabilising transformation of a measure.

    It is arcsin √x for a bounded measure, arctan √x for a ratio and √x for a count. A measure with
    no lower limit is left as it is.
    """

    def __init__(self, name: Name) -> None:
        self.low, self.high = MEASURES[name.point_measure].limits
        self.is_odds = name.definition.is_ratio

    def forward(self, value: Number) -> Number:
        if self.is_odds:
            return np.arctan(np.sqrt(value))
        if np.isinf(self.low):
            return value
        if np.isinf(self.high):
            return np.sqrt(value)
        return np.arcsin(np.sqrt(np.clip((value - self.low) / (self.high - self.low), 0, 1)))

    def inverse(self, value: float) -> float:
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
    """Return the standard error and percentile interval, as in SciPy's bootstrap.

    At a chosen threshold the interval is corrected for optimism, by a method of our own (see
    docs/methods.md). It is always widened to hold the estimate.
    """
    in_bag, on_original, _ = replicates
    with np.errstate(all="ignore"):
        if on_original is None:
            low, high = _percentile_bounds(in_bag, confidence)
        else:
            # A resample's optimism against the original rows mimics the sample's against the
            # population. The interval spans that error, and the spread from choosing again.
            scale = _StabilisingScale(name)
            centre, replicated = scale.forward(estimate), scale.forward(in_bag)
            optimisms = replicated - scale.forward(on_original)
            at_threshold = _percentile_bounds(centre - optimisms, confidence)
            shift = centre - finite_mean(optimisms) - finite_mean(replicated)
            at_rule = _percentile_bounds(replicated + shift, confidence)
            low = scale.inverse(np.minimum(at_threshold[0], at_rule[0]))
            high = scale.inverse(np.maximum(at_threshold[1], at_rule[1]))
            low = max(low, name.definition.limits[0])
        if np.isnan(low) or np.isnan(high):
            return Interval(np.nan, np.nan, np.nan)
        return Interval(_standard_error(in_bag), min(low, estimate), max(high, estimate))


def bootstrap_difference(
    delta: float, new: Replicates, old: Replicates, confidence: float
) -> Difference:
    """Return the percentile interval and two-sided p of `delta`, from paired resamples.

    The p counts the sample itself, as SciPy's permutation_test does. The allowance for optimism at
    chosen thresholds is our own.
    """
    with np.errstate(all="ignore"):
        deltas = np.where(new.in_bag == old.in_bag, 0, new.in_bag - old.in_bag)
        versions = [deltas]
        if new.on_original is not None and old.on_original is not None:
            # One model may have more optimism than the other. The correction for that is itself
            # noisy, so a difference must show both with it and without.
            optimism = finite_mean(deltas - (new.on_original - old.on_original))
            versions.append(deltas + (delta - optimism - finite_mean(deltas)))
        bounds = np.array([_percentile_bounds(version, confidence) for version in versions])
        if np.isnan(bounds).any():
            return Difference(np.nan, np.nan, np.nan, np.nan)
        # The replicates that fail to show the difference, in its better supported direction.
        contrary = min(
            max(np.count_nonzero(~(sign * version > 0)) for version in versions) for sign in (1, -1)
        )
        # Counting the sample itself among the resamples keeps p above zero.
        p = min(1.0, 2 * (contrary + 1) / (len(deltas) + 1))
        low, high = float(bounds.min()), float(bounds.max())
        return Difference(_standard_error(deltas), low, high, float(p))
