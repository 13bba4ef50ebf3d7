"""Which results a figure shows, and what it calls them."""

from math import isnan, nan
from typing import Any, NamedTuple

from rocpr_cli.analysis.across_slices import slices_differ
from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.gates import significance
from rocpr_cli.analysis.result import Result
from rocpr_cli.render.common import words
from rocpr_cli.render.common.geometry import baselines, best_and_worst, sliced_tables
from rocpr_cli.render.document.summary import interval_title
from rocpr_cli.render.document.titles import Titles
from rocpr_cli.render.figures.style import MOST_CURVES, LegendEntry, clip, faint, line_style
from rocpr_cli.request.names import Name
from rocpr_cli.request.points import Point


class PlottedCurve(NamedTuple):
    """One result in a figure, with its name and the look of its line."""

    result: Result
    name: str
    line: dict[str, Any]

    @property
    def colour(self) -> str:
        return str(self.line["color"])

    def at(self, point: Point, *measures: str) -> tuple[float, ...] | None:
        """The measures at a point, or None if any is undefined there."""
        values = tuple(self.result.number(Name(measure, "", point)) for measure in measures)
        return None if any(map(isnan, values)) else values


class PlotSelection:
    """The results that one figure shows: all of them, or the best and the worst if too many."""

    def __init__(
        self, evaluation: Evaluation, digits: int, most: int = MOST_CURVES, first_colour: int = 0
    ) -> None:
        self.settings = evaluation.settings
        self.digits = digits
        shown, self.left_out = best_and_worst(evaluation, most)
        titles = Titles.of(evaluation)
        self.whole_models = [
            (titles.whole_model(model.identity), model) for model in evaluation.results.whole_models
        ]
        self.sliced = [
            (titles.model(table.identity), table, overall)
            for table, overall in sliced_tables(evaluation.results)
        ]
        self.curves = [
            PlottedCurve(result, titles.curve(result.identity), line_style(index))
            for index, result in enumerate(shown, first_colour)
        ]
        self.baselines = _baseline_curves(self.curves, titles)

    @property
    def is_single(self) -> bool:
        return len(self.curves) == 1

    @property
    def lines(self) -> list[PlottedCurve]:
        """Every curve to draw, with the first result last and so on top."""
        return [*self.baselines, *reversed(self.curves)]

    def entry(self, curve: PlottedCurve, figures: str = "") -> LegendEntry:
        name = clip(curve.name, max(68 - len(figures), 20))
        return LegendEntry(f"{name}: {figures}" if figures else name, curve.line, is_curve=True)

    def entries(self, name: Name | None = None) -> list[LegendEntry]:
        """For the curves and their baselines, each with its value of a measure if one is named."""
        named = self.curves + (self.baselines if len(self.baselines) == 1 else [])
        entries = [self.entry(c, self._measured(c, name) if name else "") for c in named]
        if len(self.baselines) > 1:
            style = self.baselines[0].line | {"color": faint()}
            entries.append(LegendEntry("Thin lines: the baseline of each", style))
        return entries

    def has_interval(self, curve: PlottedCurve, name: Name) -> bool:
        return not isnan(curve.result.values.get(name.with_field("low"), nan))

    def _measured(self, curve: PlottedCurve, name: Name) -> str:
        text = f"{name.about.title} {words.value(curve.result, name, self.digits)}"
        if not self.has_interval(curve, name):
            return text
        level = f"{interval_title(self.settings)} " if self.is_single else ""
        return f"{text} ({level}{words.span(curve.result, name, self.digits)})"

    @property
    def notes(self) -> list[LegendEntry]:
        notes = []
        if self.left_out:
            notes.append(f"{self.left_out:,} more left out; the highest and lowest are drawn")
        olds = set(baselines([curve.result for curve in self.curves]).values())
        same = [curve.name for curve in self.curves if curve.result in olds]
        if same and not self.baselines:
            notes.append(f"The baseline's curve is that of {clip(same[0], 36)}")
        found = slices_differ(self.sliced[0][1]) if len(self.sliced) == 1 else None
        if found and found.p >= significance(self.settings):
            notes.append("The slices' AUCs differ by no more than chance")
        return list(map(LegendEntry, notes))


def _baseline_curves(curves: list[PlottedCurve], titles: Titles) -> list[PlottedCurve]:
    """A lone baseline is grey. Of several, each is a thin line in its result's colour."""
    own = {curve.result: curve for curve in curves}
    owners = {old: own[new] for new, old in baselines(list(own)).items() if old not in own}
    if len(owners) == 1:
        ((baseline, owner),) = owners.items()
        line = {"color": faint(), "linestyle": "-", "linewidth": 1.2}
        return [PlottedCurve(baseline, titles.baseline_curve(owner.result), line)]
    thin = {"linewidth": 0.7, "alpha": 0.7}
    return [PlottedCurve(old, "", owner.line | thin) for old, owner in owners.items()]
