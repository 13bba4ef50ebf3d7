"""The pictures of the HTML report that need no script: slices, and classes that are confused."""

from math import ceil, floor, isnan
from typing import NamedTuple

import numpy as np

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.result import Result, ResultTable
from rocpr_cli.render import geometry
from rocpr_cli.render.document import words
from rocpr_cli.render.document.model import Cell, Link
from rocpr_cli.render.document.slices import listed_slices, sliced_by, verdict_on_slices
from rocpr_cli.render.document.titles import Titles, slice_values
from rocpr_cli.render.matrices import MOST_CLASSES, of_classes
from rocpr_cli.request.names import AUC
from rocpr_cli.support.prose import printable

_MOST_MODELS, _MOST_SLICES = 4, 30
_FIELDS = ("", "low", "high", "baseline")
_SHADES = 8


class SliceDot(NamedTuple):
    """One slice's line in the chart."""

    name: Cell
    has_failed: bool
    value: str
    places: dict[str, str]  # along the axis, for each of the AUC's fields that has a value


class SliceChart(NamedTuple):
    """One model's slices, along one axis of AUC."""

    title: str
    dots: list[SliceDot]
    ends: tuple[str, str]
    overall: str  # the place of the AUC of all rows, unless those are of several models
    left_out: int


class HeatMap(NamedTuple):
    """True against highest-scoring class."""

    title: str
    columns: list[str]
    rows: list[tuple[str, list[tuple[str, int]]]]  # each cell has its count and its shade
    classes: int
    top: str


def slice_charts(evaluation: Evaluation, digits: int) -> list[SliceChart]:
    sliced = geometry.sliced_tables(evaluation.results)
    sliced.sort(key=lambda pair: not evaluation.checks.failed_rows(pair[0]).any())
    return [
        _slice_chart(table, overall, evaluation, digits)
        for table, overall in sliced[:_MOST_MODELS]
        if not np.isnan(table.values[AUC]).all()
    ]


def _slice_chart(
    table: ResultTable, overall: ResultTable, evaluation: Evaluation, digits: int
) -> SliceChart:
    has_failed = evaluation.checks.failed_rows(table)
    is_worse = verdict_on_slices(table, evaluation.settings)[1]
    rows = listed_slices(table, has_failed, is_worse, _MOST_SLICES)
    results = [Result(table, row) for row in rows if row is not None]
    numbers = np.array(
        [[r.values.get(AUC.with_field(f), np.nan) for f in _FIELDS] for r in results]
    )
    whole = overall.values[AUC].item()
    every = np.append(numbers, whole).clip(0, 1)
    high = max(ceil(20 * np.nanmax(every)), 1) / 20
    low = min(floor(20 * np.nanmin(every)) / 20, high - 0.05)

    def place(auc: float) -> str:
        return f"{100 * np.clip((auc - low) / (high - low), 0, 1):.1f}%"

    dots = [
        SliceDot(
            Cell(printable(slice_values(result)), link=Link(result.identity)),
            has_failed[result.row],
            words.value(result, AUC, digits),
            {f or "value": place(n) for f, n in zip(_FIELDS, own, strict=True) if not isnan(n)},
        )
        for result, own in zip(results, numbers.tolist(), strict=True)
    ]
    titles = Titles.of(evaluation)
    subject = "" if titles.is_only_model else f"{titles.model(table.identity)}: "
    title = printable(f"{subject}AUC by {sliced_by(table)}")
    line = "" if overall.pools_models else place(whole)
    return SliceChart(title, dots, (f"{low:g}", f"{high:g}"), line, len(table) - len(dots))


def heat_maps(evaluation: Evaluation) -> list[HeatMap]:
    titles, maps = Titles.of(evaluation), []
    for model in evaluation.results.whole_models[:_MOST_MODELS]:
        assert model.table.confusion is not None
        matrix = of_classes(titles.whole_model(model.identity), model, MOST_CLASSES)
        counts = [[words.count(n) if n else "" for n in row] for row in matrix.cells.tolist()]
        shades = np.ceil(matrix.shares * _SHADES).astype(int).tolist()
        rows = [
            (printable(name), list(zip(*cells, strict=True)))
            for name, *cells in zip(matrix.rows, counts, shades, strict=True)
        ]
        columns = list(map(printable, matrix.columns))
        classes = len(model.table.confusion.classes)
        maps.append(
            HeatMap(printable(matrix.title), columns, rows, classes, f"{words.top(model)}-scoring")
        )
    return maps
