"""Build grids with a row for each result, among them the leaderboard of models by AUC.

The sections on classes and on slices build their grids from the same columns.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from math import isnan, nan
from typing import NamedTuple, TypeVar

from rocpr_cli.analysis import gates
from rocpr_cli.analysis.against_best import models_of
from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.plan import DEFAULT_POINT_MEASURES, point_measures, shows_cost
from rocpr_cli.analysis.result import ARGMAX_MEASURES, Result, ResultTable
from rocpr_cli.render.common import formatting
from rocpr_cli.render.document.model import Cell, Grid, Link, Section, Tone
from rocpr_cli.render.document.summary import (
    extra_names,
    has_interval,
    have_same_rows,
    input_lines,
    interval_title,
    measure_title,
    name_title,
    shown_measures,
)
from rocpr_cli.render.document.titles import Titles, slice_values
from rocpr_cli.request.measures import CONFUSION_CELLS
from rocpr_cli.request.names import AP, AUC, DROPPED, PREVALENCE, ROWS, Name
from rocpr_cli.request.points import ARGMAX, EVERYTHING, MAX_F1, NOTHING, YOUDEN, Point
from rocpr_cli.support.prose import plural

Item = TypeVar("Item")
FAIL = "FAIL"
WHERE_TO_SEE_ALL = "-f csv and -f json list all"
_MAX_MODELS_WITH_BOTH_POINTS = 12  # a longer leaderboard shows only the first default point


class Column(NamedTuple):
    """One column of a grid of results: its title, and how to get each result's text."""

    title: str
    text: Callable[[Result], str]
    averaged: Name | None = None  # the value whose Mean and SD go below a grid of slices
    tone: Tone = ""
    is_attached: bool = False  # stays with the column before if the grid is split


def best_first(models: Sequence[Result]) -> list[Result]:
    """Sort by falling AUC, with undefined AUCs last."""

    def key(result: Result) -> tuple[bool, float]:
        auc = result.number(AUC)
        return isnan(auc), 0 if isnan(auc) else -auc

    return sorted(models, key=key)


def elide_middle(items: Sequence[Item], max_rows: int) -> list[Item | None]:
    """Keep `max_rows` items from the two ends of a longer list, with None for the gap."""
    if len(items) <= max_rows:
        return list(items)
    tail = max(max_rows // 4, 1)
    return [*items[: max_rows - tail], None, *items[-tail:]]


def results_grid(
    corner: str,
    results: Sequence[Result | None],
    row_title: Callable[[Result], str],
    columns: list[Column],
) -> Grid:
    """Build a grid with a row for each result, and a row of "..." for each None.

    The first column is headed `corner`, and holds each result's `row_title`.
    """
    rows = []
    for result in results:
        if result is None:
            rows.append([Cell("...", "dim"), *(Cell("") for _ in columns)])
        else:
            cells = (Cell(column.text(result), column.tone) for column in columns)
            name = row_title(result)
            short = name.removesuffix(result.identity.group) + slice_values(result)
            link = Link(result.identity)
            rows.append([Cell(name, short=short if result.is_slice else "", link=link), *cells])
    attached = frozenset(index for index, column in enumerate(columns, 1) if column.is_attached)
    return Grid([corner, *(column.title for column in columns)], rows, attached=attached)


class TableBuilder:
    """Builds the columns and the leaderboard of one report, in grids of about `max_rows` rows."""

    def __init__(self, evaluation: Evaluation, digits: int, max_rows: int) -> None:
        self.evaluation = evaluation
        self.settings = evaluation.settings
        self.digits = digits
        self.max_rows = max_rows
        self.titles = Titles.of(evaluation)

    @property
    def heading(self) -> str:
        """The name of the input file, or "3 files"."""
        files = list(dict.fromkeys(table.identity.file for table in self.evaluation.results.tables))
        return plural(len(files), "file") if len(files) > 1 else self.titles.file(files[0])

    def model_title(self, result: Result) -> str:
        """Return the title of a model's or a class's row."""
        return self.titles.model(result.identity)

    def columns(self, name: Name, title: str = "", interval: bool = True) -> list[Column]:
        """Return the column for a name, then that for its interval if wanted and computed."""
        averaged = None if name.definition.is_count or name.field else name
        value = partial(formatting.value, name=name, digits=self.digits)
        columns = [
            Column(
                title or name_title(name, self.settings),
                value,
                averaged,
                "strong" if name == AUC else "",
            )
        ]
        if interval and not name.field and has_interval(self.evaluation, name):
            interval_text = partial(formatting.interval_text, name=name, digits=self.digits)
            columns.append(
                Column(interval_title(self.settings), interval_text, tone="dim", is_attached=True)
            )
        return columns

    def extra_columns(self, of_slices: bool = False) -> list[Column]:
        """Return the columns that --measure adds; for slices, without summaries like `auc.mean`."""
        names = extra_names(self.evaluation)
        if of_slices:
            names = [name for name in names if not name.is_summary]
        return [column for name in names for column in self.columns(name)]

    def ap_chance_column(self) -> Column:
        """Return the column for the AP of a model that guesses, which is the prevalence."""
        prevalence = partial(formatting.value, name=PREVALENCE, digits=self.digits)
        return Column("AP chance", prevalence, tone="dim")

    def failure_columns(self, tables: Sequence[ResultTable]) -> list[Column]:
        """Return a column that marks failed checks, or none if these tables have no failure."""
        checks = self.evaluation.checks
        if not any(checks.failed_rows(table).any() for table in tables):
            return []
        return [Column("", lambda result: FAIL if checks.has_failed(result) else "", tone="bad")]

    def against_best_columns(self) -> list[Column]:
        """Return a column that says "best", "as good" or "worse", or none if not tested."""
        if not self.settings.against_best or self.settings.interval == "none":
            return []
        marks = {gates.WORSE: "worse", gates.UNCLEAR: "as good"}

        def mark(result: Result) -> str:
            verdict = gates.verdicts(result.values, AUC, self.evaluation.plan).item()
            return "best" if result.provenance.equals_baseline else marks.get(verdict, verdict)

        return [Column("", mark, tone="strong")]

    @property
    def note_on_order(self) -> str:
        """A footnote on how far the ranking of the models can be trusted."""
        if not self.settings.against_best:
            return "The order may be noise; --against-best tests it."
        note = "As good means that these rows cannot tell the model from the best."
        if len({result.number(ROWS) for result in self.evaluation.results.overall}) > 1:
            note += " Each mark is from the rows that the model shares with the best."
        return note

    def point_columns(self, point: Point) -> list[Column]:
        """Return the columns for the threshold and the measures at one operating point."""
        asked = {name.measure for name in self.settings.measure if name.point == point}
        asked_anywhere = {name.measure for name in self.settings.measure}
        if point == ARGMAX:
            asked_anywhere.update(ARGMAX_MEASURES)
        columns = []
        for measure in (
            *shown_measures(self.settings),
            *(cell for cell in CONFUSION_CELLS if cell in asked),
        ):
            name = Name(measure, "", point)
            if measure == "threshold" and not point.has_threshold:
                continue
            shows_interval = measure in asked_anywhere or self.settings.interval_style.resamples_all
            columns += self.columns(name, measure_title(measure, self.settings), shows_interval)
            if measure == "cost" and shows_cost(self.settings):
                columns += self.columns(Name("cost", "", NOTHING), "Flag none")
                columns += self.columns(Name("cost", "", EVERYTHING), "Flag all")
            if measure == "threshold" and self.settings.logits:
                text = partial(formatting.probability_at, point=point, digits=self.digits)
                columns.append(Column("Probability", text, tone="dim"))
        if self.settings.tune_on is not None and point.is_chosen:
            for measure in point.definition.aims:
                text = partial(self._tuning_text, point, measure)
                columns.append(Column(f"Tuning {measure}", text, tone="dim"))
        return columns

    def _tuning_text(self, point: Point, measure: str, result: Result) -> str:
        """Format a measure as it was on the tuning file."""
        tuned = result.points[point].tuned if point in result.points else None
        return formatting.decimal(tuned.value(measure) if tuned else nan, self.digits)

    def size_columns(self, tables: Sequence[ResultTable]) -> list[Column]:
        """Return a column of row counts, and one of dropped rows if there are any."""
        has_dropped = any(table.values[DROPPED].any() for table in tables)
        return self.columns(ROWS) + (self.columns(DROPPED) if has_dropped else [])

    def leaderboard(self, models: Sequence[Result]) -> Section:
        """Build the section that ranks models by AUC, with a grid for each operating point."""
        shown = elide_middle(best_first(models), self.max_rows)
        is_one_size = len({result.number(ROWS) for result in models}) == 1
        columns = [
            *self.failure_columns([result.table for result in shown if result]),
            *self.columns(AUC),
            *self.against_best_columns(),
            *self.columns(AP),
            self.ap_chance_column(),
        ]
        if not is_one_size:
            columns += self.size_columns([result.table for result in models])
        grids = [results_grid("Model", shown, self.model_title, [*columns, *self.extra_columns()])]
        points = self.settings.at
        if points == (YOUDEN, MAX_F1) and len(shown) > _MAX_MODELS_WITH_BOTH_POINTS:
            points = points[:1]
        grids += [
            results_grid(point.title, shown, self.model_title, self.point_columns(point))
            for point in points
        ]

        lines = input_lines(models, self.settings, self.titles)
        if is_one_size and not have_same_rows(models):
            lines.insert(1, f"{plural(models[0].number(ROWS), 'row')} each.")
        footer = "Chance AUC is 0.5. Recall (TPR) is the share of positives flagged,"
        footer += " FPR that of negatives, J their gap."
        if None in shown:
            footer = f"{len(models) - len(shown) + 1:,} models are not shown; {WHERE_TO_SEE_ALL}."
        footer = f"{self.note_on_order} {footer}"
        return Section(f"{self.heading}, ranked by AUC", lines, grids, footer)

    @property
    def shows_points(self) -> bool:
        """Whether any option is about thresholds, so that each point deserves a grid."""
        settings = self.settings
        return (
            settings.at != (YOUDEN, MAX_F1)
            or settings.shared_threshold
            or settings.tune_on is not None
            or settings.interval_style.resamples_all
            or len(point_measures(settings)) > len(DEFAULT_POINT_MEASURES)
            or any(name.measure in CONFUSION_CELLS for name in settings.measure)
        )

    @cached_property
    def shows_argmax_instead(self) -> bool:
        """Whether classes are shown at argmax, as they are used, in place of the default points."""
        results = self.evaluation.results
        if self.shows_points or self.settings.run_columns or len(results.overall) < 2:
            return False
        return all(model.table.confusion for model in models_of(results, self.settings))
