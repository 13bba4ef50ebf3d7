"""The section on models of several classes: the whole model, its averages, its weakest classes."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from rocpr_cli.analysis.result import ClassConfusion, Result
from rocpr_cli.render.common import words
from rocpr_cli.render.document.model import Cell, Grid, Section
from rocpr_cli.render.document.rankings import ALL_LISTED, Column, Lister, best_first, ends, grid_of
from rocpr_cli.render.document.summary import has_interval, interval_title, reading_lines
from rocpr_cli.request.names import (
    AP,
    AUC,
    CROSS_ENTROPY,
    DROPPED,
    POSITIVES,
    PREVALENCE,
    ROWS,
    TOP1,
    TOP5,
    WHOLE_MODEL,
    Name,
)
from rocpr_cli.support.prose import plural

_WEAKEST = 10  # of a model with too many classes to list


def is_telling(name: Name, model: Result) -> bool:
    """Among five classes or fewer, the true one is always in the top five."""
    confusion = model.table.confusion
    return name != TOP5 or (confusion is not None and len(confusion.classes) > 5)


def class_section(lister: Lister) -> Section:
    results = lister.evaluation.results
    classes = [r for r in results.overall if r.provenance.class_set and not r.table.is_average]
    others = [r for r in results.overall if r.table.is_average or not r.provenance.class_set]
    is_one_model = len(others) == len(lister.settings.average)
    weakest = sorted(classes, key=lambda result: np.nan_to_num(result.number(AUC), nan=-1))
    if len(weakest) > lister.most:
        weakest = weakest[: max(_WEAKEST, lister.most // 4)]

    def title(result: Result) -> str:
        return lister.titles.model(result.identity)

    chance = partial(words.value, name=PREVALENCE, digits=lister.digits)
    areas = [*lister.columns(AUC), *lister.columns(AP), Column("AP chance", chance, None, "dim")]
    averages = others if is_one_model else ends(best_first(others), lister.most)
    marks = lister.against_best()
    grids = [
        *_whole_model_grids(lister, is_one_model),
        grid_of(
            "Average" if is_one_model else "Model", averages, title, areas + marks + lister.others()
        ),
        _class_grid(lister, weakest, areas),
    ]
    points = lister.settings.at if lister.shows_points else lister.settings.at[:1]
    listed = [*weakest, *averages]
    grids += [grid_of(point.title, listed, title, lister.point_columns(point)) for point in points]

    lines = reading_lines(results.overall, lister.settings, lister.titles)
    if is_one_model:
        lines.insert(1, _sizes(classes))
    notes = ["AUC, AP and thresholds set each class against the rest; AUC's chance level is 0.5."]
    if not is_one_model:
        notes.append(lister.note_on_order)
    if results.whole_models:
        top = words.top(results.whole_models[0])
        notes.append(f"Taken for is the wrong class that most often scores {top}.")
    if unshown := len(classes) - len(weakest):
        notes.append(f"{unshown:,} stronger classes are not shown; {ALL_LISTED}.")
    if None in averages:
        notes.append(f"{len(others) - len(averages) + 1:,} models are not shown; {ALL_LISTED}.")
    return Section(lister.heading, lines, grids, " ".join(notes))


def _sizes(classes: Sequence[Result]) -> str:
    class_set = classes[0].provenance.class_set
    kind = "classes" if class_set and class_set.is_exclusive else "labels"
    rows = max(result.number(ROWS) for result in classes)
    dropped = max(result.number(DROPPED) for result in classes)
    lost = f"; up to {words.count(dropped)} dropped for one" if dropped else ""
    return f"{plural(rows, 'row')}, {len(classes):,} {kind}{lost}."


def _whole_model_grids(lister: Lister, is_one_model: bool) -> list[Grid]:
    models = [model for model in lister.evaluation.results.whole_models if model.table.has(TOP1)]
    if not models:
        return []
    names = [name for name in WHOLE_MODEL if any(is_telling(name, model) for model in models)]
    if is_one_model:
        return [_one_model_grid(lister, models[0], names)]
    ranked = ends(sorted(models, key=lambda model: -model.number(TOP1)), lister.most)
    columns = [column for name in names for column in lister.columns(name, interval=name == TOP1)]

    def title(model: Result) -> str:
        return lister.titles.model(model.identity).rpartition(": ")[0]

    return [grid_of("Whole model", ranked, title, columns)]


def _one_model_grid(lister: Lister, model: Result, names: Sequence[Name]) -> Grid:
    """Chance is what a model gets that knows how common the classes are, and nothing else."""
    assert model.table.confusion is not None
    sizes = model.table.confusion.sizes
    shares = np.sort(sizes[sizes > 0])[::-1] / sizes.sum()
    chance = {TOP1: shares[0], TOP5: shares[:5].sum(), CROSS_ENTROPY: -shares @ np.log(shares)}
    has_intervals = has_interval(lister.evaluation, TOP1)
    header = ["", "", "Value", *([interval_title(lister.settings)] if has_intervals else [])]
    rows = []
    for name in names:
        row = [Cell(name.about.title, "strong"), Cell(name.about.meaning, "dim")]
        row.append(Cell(words.value(model, name, lister.digits), "strong"))
        if has_intervals:
            row.append(Cell(words.span(model, name, lister.digits)))
        rows.append([*row, Cell(words.decimal(chance[name], lister.digits), "dim")])
    return Grid([*header, "Chance"], rows, 2)


def _class_grid(lister: Lister, classes: Sequence[Result], areas: list[Column]) -> Grid:
    models = lister.evaluation.results.whole_models
    confusions = {(m.identity.file, m.provenance.class_set): m.table.confusion for m in models}

    def confusion_of(result: Result) -> tuple[float, str]:
        confusion = confusions.get((result.identity.file, result.provenance.class_set))
        return _outcome(confusion, result.identity.class_name) if confusion else (np.nan, "")

    columns = [*lister.columns(POSITIVES, "Pos."), *areas]
    if models:
        columns = [
            *lister.columns(POSITIVES, "Rows"),
            *lister.columns(AUC),
            *lister.columns(AP, interval=False),
            Column("Top-1", lambda result: words.decimal(confusion_of(result)[0], lister.digits)),
            Column("Taken for", lambda result: confusion_of(result)[1]),
        ]
    worded = frozenset([len(columns)] if models else [])
    columns += lister.others()
    grid = grid_of("Weakest first", classes, lambda r: lister.titles.model(r.identity), columns)
    return grid._replace(worded=worded)


def _outcome(confusion: ClassConfusion, class_name: str) -> tuple[float, str]:
    """The share of a class's rows in which it scores highest, and what most often does instead."""
    index = confusion.classes.index(class_name)
    is_own = confusion.truth == index
    if not is_own.any():
        return np.nan, ""
    masses = np.bincount(
        confusion.highest[is_own], confusion.weight_sum[is_own], len(confusion.classes)
    )
    shares = masses / masses.sum()
    right = shares.item(index)
    shares[index] = 0
    rival = int(shares.argmax())
    if not shares[rival]:
        return right, ""
    return right, f"{confusion.classes[rival]} ({words.percent(shares[rival])})"
