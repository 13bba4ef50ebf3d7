"""Measuring resamples, with each threshold chosen again in each."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rocpr_cli.request.names import Name
from rocpr_cli.stats.bootstrap.resample import Draw, Resampler
from rocpr_cli.stats.core.band import Band, Cuts
from rocpr_cli.stats.core.columns import map_columns
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.core.sorting import to_keys
from rocpr_cli.stats.core.sums import NEGATIVE, POSITIVE
from rocpr_cli.stats.measures.formulas import at_point, calibration_measure, over_curve
from rocpr_cli.stats.measures.probability import Probabilities
from rocpr_cli.stats.thresholds.choice import Fixed, Rule

FPR_GRID = np.unique(np.concatenate((np.linspace(0, 1, 201), np.geomspace(1e-4, 0.05, 30))))
RECALL_GRID = np.linspace(0.005, 1, 200)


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

    def _band(self, taken: Array) -> Band:
        return self.resampler.band(self.original, taken)

    def measure(self, draw: Draw) -> dict[Name, Replicates]:
        with np.errstate(all="ignore"):
            inside = self._band(draw.taken)
            outside = self._band(self.resampler.left_out(draw)) if self.model.out_of_bag else None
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
                        self._at(name, self.original.band, chosen[rule]),
                        self._out_of_bag(name, outside, chosen[rule]) if outside else None,
                    )
            return found

    def _choose(self, rule: Rule, resamples: Band) -> Cuts:
        """Each resample's threshold among the original rows. If it has none, it flags nothing."""
        chosen, original = rule.whole(resamples), self.original.band
        cuts = original.cuts_at(np.fmax(chosen.key, -np.inf), original.one_each)
        cuts.pos_end[np.isnan(chosen.key)] = 0
        cuts.neg_end[np.isnan(chosen.key)] = 0
        return cuts

    def _at(self, name: Name, band: Band, cuts: Cuts) -> Array:
        tp = band.through(POSITIVE, cuts.pos_end + band.spans[POSITIVE].firsts, band.one_each)
        fp = band.through(NEGATIVE, cuts.neg_end + band.spans[NEGATIVE].firsts, band.one_each)
        thresholds = to_keys(cuts.keys, self.model.is_lower)
        odds = Probabilities(self.model.are_logits).odds(cuts.keys)
        values: Array = at_point(name.point_measure, tp, fp, band.totals, thresholds, odds)
        return values

    def _out_of_bag(self, name: Name, outside: Band, cuts: Cuts) -> Array:
        values = self._at(name, outside, cuts)
        if name.about.is_count:  # a third of the rows are left out; this is the scale of them all
            values = values * (self.resampler.totals.mass / outside.totals.mass)
        return values

    def curves(self, draw: Draw) -> Array:
        """For each resample, recall along `FPR_GRID` and then precision along `RECALL_GRID`."""
        band = self._band(draw.taken)
        steps, totals = band.steps, map_columns(band.cuts.segments.spread, band.totals)
        # Each step is two points of the ROC curve: before its rows, and after.
        fpr = np.stack((steps.fp_before, steps.fp)) / totals.neg.mass
        tpr = np.stack((steps.tp - steps.gain, steps.tp)) / totals.pos.mass
        fpr, tpr = fpr.T.reshape(band.count, -1), tpr.T.reshape(band.count, -1)
        precision = at_point("precision", steps.tp, steps.fp, totals, np.nan).reshape(
            band.count, -1
        )
        curves = np.empty((band.count, len(FPR_GRID) + len(RECALL_GRID)))
        for index, curve in enumerate(curves):
            reached = tpr[index, 1::2].searchsorted(RECALL_GRID - 1e-12)
            curve[: len(FPR_GRID)] = np.interp(FPR_GRID, fpr[index], tpr[index], left=0)
            curve[len(FPR_GRID) :] = precision[index, reached]
        return curves
