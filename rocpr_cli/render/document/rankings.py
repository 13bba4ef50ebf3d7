"""Lists of results, with a column for each name; and the list of models ranked by AUC."""

from collections.abc import Callable, Sequence
from functools import partial
from math import isnan, nan
from typing import NamedTuple, TypeVar

from rocpr_cli.analysis import gates
from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.plan import AT_EACH_POINT, point_measures
from rocpr_cli.analysis.result import Result, ResultTable
from rocpr_cli.render.common import words
from rocpr_cli.render.document.model import Cell, Grid, Link, Section, Tone
from rocpr_cli.render.document.summary import (
    has_interval,
    interval_title,
    is_one_sample,
    name_title,
    other_names,
    reading_lines,
    shown_measures,
    tuned_measures,
)
from rocpr_cli.render.document.titles import Titles, slice_values
from rocpr_cli.request.measures import CELLS
from rocpr_cli.request.names import AP, AUC, DROPPED, PREVALENCE, ROWS, Name
from rocpr_cli.request.points import MAX_F1, YOUDEN, Point
from rocpr_cli.support.prose import plural

Item = TypeVar("Item")
FAIL = "FAIL"
ALL_LISTED = "-f csv and -f json list all"
_MOST_WITH_BOTH_POINTS = 12  # a longer leaderboard shows only the first of the default points


class Column(NamedTuple):
    """One column of a list of results."""

    title: str
    text: Callable[[Result], str]
    averaged: Name | None = None  # what its Mean and SD are of
    tone: Tone = ""
    is_attached: bool = False  # to the column before


def best_first(models: Sequence[Result]) -> list[Result]:
    def key(result: Result) -> tuple[bool, float]:
        auc = result.number(AUC)
        return isnan(auc), 0 if isnan(auc) else -auc

    return sorted(models, key=key)


def ends(items: Sequence[Item], most: int) -> list[Item | None]:
    """Both ends of a long list, with None where the middle is left out."""
    if len(items) <= most:
        return list(items)
    tail = max(most // 4, 1)
    return [*items[: most - tail], None, *items[-tail:]]


def grid_of(
    corner: str,
    results: Sequence[Result | None],
    title: Callable[[Result], str],
    columns: list[Column],
) -> Grid:
    rows = []
    for result in results:
        if result is None:
            rows.append([Cell("...", "dim"), *(Cell("") for _ in columns)])
        else:
            cells = (Cell(column.text(result), column.tone) for column in columns)
            name = title(result)
            short = name.removesuffix(result.identity.group) + slice_values(result)
            link = Link(result.identity)
            rows.append([Cell(name, "", short if result.is_slice else "", link), *cells])
    attached = frozenset(at for at, column in enumerate(columns, 1) if column.is_attached)
    return Grid([corner, *(column.title for column in columns)], rows, attached=attached)


class Lister:
    """Makes the lists of one report, each of about `most` rows at the most."""

    def __init__(self, evaluation: Evaluation, digits: int, most: int) -> None:
        self.evaluation = evaluation
        self.settings = evaluation.settings
        self.digits = digits
        self.most = most
        self.titles = Titles.of(evaluation)

    @property
    def heading(self) -> str:
        files = list(dict.fromkeys(table.identity.file for table in self.evaluation.results.tables))
        return plural(len(files), "file") if len(files) > 1 else self.titles.file(files[0])

    def columns(self, name: Name, title: str = "", interval: bool = True) -> list[Column]:
        averaged = None if name.about.is_count or name.field else name
        value = partial(words.value, name=name, digits=self.digits)
        columns = [
            Column(title or name_title(name), value, averaged, "strong" if name == AUC else "")
        ]
        if interval and not name.field and has_interval(self.evaluation, name):
            span = partial(words.span, name=name, digits=self.digits)
            columns.append(Column(interval_title(self.settings), span, None, "dim", True))
        return columns

    def others(self, of_slices: bool = False) -> list[Column]:
        names = (n for n in other_names(self.evaluation) if not (of_slices and n.is_summary))
        return [column for name in names for column in self.columns(name)]

    def failures(self, tables: Sequence[ResultTable]) -> list[Column]:
        """A mark on each result that failed a check, if any of these tables has one."""
        checks = self.evaluation.checks
        if not any(checks.failed_rows(table).any() for table in tables):
            return []
        return [Column("", lambda result: FAIL if checks.has_failed(result) else "", None, "bad")]

    def against_best(self) -> list[Column]:
        """Under --against-best, whether each model's AUC can be told from the best one's."""
        if not self.settings.against_best or self.settings.interval == "none":
            return []
        marks = {gates.WORSE: "worse", gates.UNCLEAR: "as good"}

        def mark(result: Result) -> str:
            verdict = gates.verdicts(result.values, AUC, self.evaluation.plan).item()
            return "best" if result.provenance.is_own_baseline else marks.get(verdict, verdict)

        return [Column("", mark, None, "strong")]

    @property
    def note_on_order(self) -> str:
        if not self.settings.against_best:
            return "The order may be noise; --against-best tests it."
        note = "As good means that these rows cannot tell the model from the best."
        if len({result.number(ROWS) for result in self.evaluation.results.overall}) > 1:
            note += " Each mark is from the rows that the model shares with the best."
        return note

    def point_columns(self, point: Point) -> list[Column]:
        asked = {name.measure for name in self.settings.measure if name.point == point}
        bounded = {name.measure for name in self.settings.measure if name.field in ("low", "high")}
        columns = []
        for measure in (*shown_measures(self.settings), *(cell for cell in CELLS if cell in asked)):
            name = Name(measure, "", point)
            is_shown = measure in bounded or self.settings.interval == "bootstrap"
            columns += self.columns(name, name.about.title, is_shown)
            if measure == "threshold" and self.settings.logits:
                text = partial(words.probability_at, point=point, digits=self.digits)
                columns.append(Column("Probability", text, None, "dim"))
        if self.settings.tune_on is not None and point.is_chosen:
            for measure in tuned_measures(point):
                text = partial(self._tuned, point, measure)
                columns.append(Column(f"Tuning {measure}", text, None, "dim"))
        return columns

    def _tuned(self, point: Point, measure: str, result: Result) -> str:
        tuned = result.points[point].tuned if point in result.points else None
        return words.decimal(tuned.value(measure) if tuned else nan, self.digits)

    def sizes(self, tables: Sequence[ResultTable]) -> list[Column]:
        has_dropped = any(table.values[DROPPED].any() for table in tables)
        return self.columns(ROWS) + (self.columns(DROPPED) if has_dropped else [])

    def leaderboard(self, models: Sequence[Result]) -> Section:
        shown = ends(best_first(models), self.most)
        is_one_size = len({result.number(ROWS) for result in models}) == 1
        chance = partial(words.value, name=PREVALENCE, digits=self.digits)
        columns = [
            *self.failures([result.table for result in shown if result]),
            *self.columns(AUC),
            *self.against_best(),
            *self.columns(AP),
            Column("AP chance", chance, None, "dim"),
        ]
        if not is_one_size:
            columns += self.sizes([result.table for result in models])

        def title(result: Result) -> str:
            return self.titles.model(result.identity)

        grids = [grid_of("Model", shown, title, [*columns, *self.others()])]
        points = self.settings.at
        if points == (YOUDEN, MAX_F1) and len(shown) > _MOST_WITH_BOTH_POINTS:
            points = points[:1]
        grids += [grid_of(point.title, shown, title, self.point_columns(point)) for point in points]

        lines = reading_lines(models, self.settings, self.titles)
        if is_one_size and not is_one_sample(models):
            lines.insert(1, f"{plural(models[0].number(ROWS), 'row')} each.")
        footer = "Chance AUC is 0.5. Recall (TPR) is the share of positives flagged,"
        footer += " FPR that of negatives, J their gap."
        if None in shown:
            footer = f"{len(models) - len(shown) + 1:,} models are not shown; {ALL_LISTED}."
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
            or settings.interval == "bootstrap"
            or len(point_measures(settings)) > len(AT_EACH_POINT)
            or any(name.measure in CELLS for name in settings.measure)
        )
