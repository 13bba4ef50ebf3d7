"""Choose which results a figure shows, with their names, line styles and legend entries."""

from math import isnan, nan
from typing import Any, NamedTuple

from rocpr_cli.analysis.across_slices import slice_heterogeneity
from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.gates import significance_level
from rocpr_cli.analysis.result import Result
from rocpr_cli.render.common import formatting
from rocpr_cli.render.common.formatting import shorten
from rocpr_cli.render.common.geometry import baselines, best_and_worst, sliced_tables
from rocpr_cli.render.document.summary import interval_title
from rocpr_cli.render.document.titles import Titles
from rocpr_cli.render.figures.style import MAX_CURVES, LegendEntry, faint_colour, line_style
from rocpr_cli.request.names import Name
from rocpr_cli.request.points import Point


class PlottedCurve(NamedTuple):
    """One result in a figure, with its name and the `Line2D` options of its line."""

    result: Result
    name: str
    line: dict[str, Any]

    @property
    def colour(self) -> str:
        return str(self.line["color"])

    def values_at(self, point: Point, *measures: str) -> tuple[float, ...] | None:
        """Return the measures at an operating point, or None if any is undefined there."""
        values = tuple(self.result.number(Name(measure, "", point)) for measure in measures)
        return None if any(map(isnan, values)) else values


class PlotSelection:
    """The results that one figure shows: all of them, or the best and the worst if too many.

    Parameters
    ----------
    evaluation : Evaluation
        The results, computed with their curves.
    digits : int
        Decimals in legends and labels.
    max_curves : int
        How many results to draw at most, not counting their baselines.
    first_colour : int
        The index, for `line_style`, of the first curve's colour.

    Attributes
    ----------
    settings : Settings
        The options of the evaluation.
    curves : list of PlottedCurve
        The chosen results, in the order of the legend.
    baselines : list of PlottedCurve
        Their baselines, except any that is already among `curves`.
    left_out : int
        How many more results have a curve.
    is_explained : bool
        Whether the figure teaches, as under `--explain`.
    whole_models : list of (str, Result)
        Each multiclass model's name, and the result that holds its confusion matrix.
    sliced : list of (str, ResultTable, ResultTable)
        Each sliced model's name, its table of slices, and its overall table.
    """

    def __init__(
        self,
        evaluation: Evaluation,
        digits: int,
        max_curves: int = MAX_CURVES,
        first_colour: int = 0,
    ) -> None:
        self.settings = evaluation.settings
        self.digits = digits
        shown, self.left_out = best_and_worst(evaluation, max_curves)
        self.is_explained = evaluation.presentation.explain and bool(shown)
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

    def entry(self, curve: PlottedCurve, detail: str = "") -> LegendEntry:
        """Return a curve's legend entry, "NAME: DETAIL", with the name shortened to fit."""
        name = shorten(curve.name, max(68 - len(detail), 20))
        return LegendEntry(f"{name}: {detail}" if detail else name, curve.line, is_curve=True)

    def entries(self, name: Name | None = None) -> list[LegendEntry]:
        """Return the legend entries of all curves, each with its value of `name` if given."""
        named = self.curves + (self.baselines if len(self.baselines) == 1 else [])
        entries = [
            self.entry(curve, self._value_text(curve, name) if name else "") for curve in named
        ]
        if len(self.baselines) > 1:
            style = self.baselines[0].line | {"color": faint_colour()}
            entries.append(LegendEntry("Thin lines: the baseline of each", style))
        return entries

    def has_interval(self, curve: PlottedCurve, name: Name) -> bool:
        """Return whether a curve's value of `name` has a defined interval."""
        return not isnan(curve.result.values.get(name.with_field("low"), nan))

    def _value_text(self, curve: PlottedCurve, name: Name) -> str:
        """Format a curve's value for the legend: "AUC 0.95 (0.93 to 0.97)"."""
        text = f"{name.definition.title} {formatting.value(curve.result, name, self.digits)}"
        if not self.has_interval(curve, name):
            return text
        level = f"{interval_title(self.settings)} " if self.is_single else ""
        return f"{text} ({level}{formatting.interval_text(curve.result, name, self.digits)})"

    @property
    def notes(self) -> list[LegendEntry]:
        """Legend notes on what is not drawn, and on slices that differ only by chance."""
        notes = []
        if self.left_out:
            notes.append(f"{self.left_out:,} more left out; the highest and lowest are drawn")
        baseline_results = set(baselines([curve.result for curve in self.curves]).values())
        baseline_names = [curve.name for curve in self.curves if curve.result in baseline_results]
        if baseline_names and not self.baselines:
            notes.append(f"The baseline's curve is that of {shorten(baseline_names[0], 36)}")
        test = slice_heterogeneity(self.sliced[0][1]) if len(self.sliced) == 1 else None
        if test and test.p >= significance_level(self.settings):
            notes.append("The slices' AUCs differ by no more than chance")
        return list(map(LegendEntry, notes))


def _baseline_curves(curves: list[PlottedCurve], titles: Titles) -> list[PlottedCurve]:
    """Style the baselines: a single one is grey, and several are thin in their results' colours."""
    curve_of = {curve.result: curve for curve in curves}
    owners = {
        baseline: curve_of[result]
        for result, baseline in baselines(list(curve_of)).items()
        if baseline not in curve_of
    }
    if len(owners) == 1:
        ((baseline, owner),) = owners.items()
        line = {"color": faint_colour(), "linestyle": "-", "linewidth": 1.2}
        return [PlottedCurve(baseline, titles.baseline_curve(owner.result), line)]
    thin = {"linewidth": 0.7, "alpha": 0.7}
    return [PlottedCurve(baseline, "", owner.line | thin) for baseline, owner in owners.items()]
