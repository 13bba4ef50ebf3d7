"""Build the section on multiclass and multilabel models.

It shows each whole model (top-1 accuracy and the like), its averages over the classes, and its
weakest classes, each scored against the rest.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from rocpr_cli.analysis.result import ARGMAX_MEASURES, ClassConfusion, Result
from rocpr_cli.render.common import formatting
from rocpr_cli.render.document.model import Cell, Grid, Section
from rocpr_cli.render.document.rankings import (
    WHERE_TO_SEE_ALL,
    Column,
    TableBuilder,
    best_first,
    elide_middle,
    results_grid,
)
from rocpr_cli.render.document.summary import (
    has_interval,
    input_lines,
    interval_title,
    measure_title,
)
from rocpr_cli.request.names import (
    AP,
    AUC,
    CROSS_ENTROPY,
    DROPPED,
    POSITIVES,
    ROWS,
    TOP1,
    TOP5,
    WHOLE_MODEL,
    Name,
)
from rocpr_cli.request.points import ARGMAX
from rocpr_cli.support.prose import plural

_MIN_CLASSES_SHOWN = 10  # when there are too many to list them all


def is_informative(name: Name, model: Result) -> bool:
    """Return False only for top-5 accuracy among five classes or fewer, where it is always 1."""
    confusion = model.table.confusion
    return name != TOP5 or (confusion is not None and len(confusion.classes) > 5)


def class_section(builder: TableBuilder) -> Section:
    """Build the section for a report in which some model has a score for each class."""
    results = builder.evaluation.results
    classes = [
        result
        for result in results.overall
        if result.provenance.class_set and not result.table.is_average
    ]
    # The averages over classes, and any binary models in the same report.
    models = [
        result
        for result in results.overall
        if result.table.is_average or not result.provenance.class_set
    ]
    is_one_model = len(models) == len(builder.settings.average)
    weakest = sorted(classes, key=lambda result: np.nan_to_num(result.number(AUC), nan=-1))
    if len(weakest) > builder.max_rows:
        weakest = weakest[: max(_MIN_CLASSES_SHOWN, builder.max_rows // 4)]

    auc_ap_columns = [*builder.columns(AUC), *builder.columns(AP), builder.ap_chance_column()]
    shown_models = models if is_one_model else elide_middle(best_first(models), builder.max_rows)
    marks = builder.against_best_columns()
    grids = [
        *_whole_model_grids(builder, is_one_model),
        results_grid(
            "Average" if is_one_model else "Model",
            shown_models,
            builder.model_title,
            auc_ap_columns + marks + builder.extra_columns(),
        ),
        _class_grid(builder, weakest, auc_ap_columns),
    ]
    points = builder.settings.at if builder.shows_points else builder.settings.at[:1]
    listed = [*weakest, *shown_models]
    if builder.shows_argmax_instead:
        grids.append(
            results_grid(ARGMAX.title, listed, builder.model_title, _argmax_columns(builder))
        )
        # A gate with no @ is not at argmax, so show the values that it does check.
        gated = {gate.name.point for gate in builder.settings.gates}
        points = tuple(point for point in builder.settings.at if point in gated)
    grids += [
        results_grid(point.title, listed, builder.model_title, builder.point_columns(point))
        for point in points
    ]

    lines = input_lines(results.overall, builder.settings, builder.titles)
    if is_one_model:
        lines.insert(1, _sizes_line(classes))
    measures = "AUC, AP and thresholds" if points else "AUC and AP"
    notes = [f"{measures} set each class against the rest; AUC's chance level is 0.5."]
    if builder.shows_argmax_instead:
        notes.append("argmax takes each row's best-scoring class.")
        if points:
            notes.append("To gate on that, add @argmax to the measure.")
    if not is_one_model:
        notes.append(builder.note_on_order)
    if results.whole_models:
        top = formatting.top(results.whole_models[0])
        notes.append(f"Taken for is the wrong class that most often scores {top}.")
    if unshown := len(classes) - len(weakest):
        notes.append(f"{unshown:,} stronger classes are not shown; {WHERE_TO_SEE_ALL}.")
    if None in shown_models:
        unshown = len(models) - len(shown_models) + 1
        notes.append(f"{unshown:,} models are not shown; {WHERE_TO_SEE_ALL}.")
    return Section(builder.heading, lines, grids, " ".join(notes))


def _argmax_columns(builder: TableBuilder) -> list[Column]:
    """Return precision, recall and F1 at argmax, which the confusion matrices give at no cost."""
    values: dict[tuple[object, ...], dict[str, float]] = {}
    for model in builder.evaluation.results.whole_models:
        assert model.table.confusion is not None
        for class_name, by_measure in model.table.confusion.classification_report().items():
            values[model.identity.file, model.provenance.class_set, class_name] = by_measure

    def text(measure: str, result: Result) -> str:
        key = result.identity.file, result.provenance.class_set, result.identity.class_name
        return formatting.decimal(values[key][measure], builder.digits)

    return [
        Column(measure_title(measure, builder.settings), partial(text, measure))
        for measure in ARGMAX_MEASURES
    ]


def _sizes_line(classes: Sequence[Result]) -> str:
    """Return a line like "900 rows, 4 classes"."""
    class_set = classes[0].provenance.class_set
    kind = "classes" if class_set and class_set.is_exclusive else "labels"
    rows = max(result.number(ROWS) for result in classes)
    dropped = max(result.number(DROPPED) for result in classes)
    dropped_note = f"; up to {formatting.count(dropped)} dropped for one" if dropped else ""
    return f"{plural(rows, 'row')}, {len(classes):,} {kind}{dropped_note}."


def _whole_model_grids(builder: TableBuilder, is_one_model: bool) -> list[Grid]:
    """Build the grid of top-1, top-5 and cross-entropy, or none if no model has them."""
    models = [model for model in builder.evaluation.results.whole_models if model.table.has(TOP1)]
    if not models:
        return []
    names = [name for name in WHOLE_MODEL if any(is_informative(name, model) for model in models)]
    if is_one_model:
        return [_one_model_grid(builder, models[0], names)]
    ranked = elide_middle(sorted(models, key=lambda model: -model.number(TOP1)), builder.max_rows)
    columns = [column for name in names for column in builder.columns(name, interval=name == TOP1)]

    def title(model: Result) -> str:
        return builder.titles.whole_model(model.identity)

    return [results_grid("Whole model", ranked, title, columns)]


def _one_model_grid(builder: TableBuilder, model: Result, names: Sequence[Name]) -> Grid:
    """Build the grid of one model's whole-model measures, beside their chance levels.

    Chance is what a model gets that knows how common the classes are, and nothing else.
    """
    assert model.table.confusion is not None
    sizes = model.table.confusion.sizes
    shares = np.sort(sizes[sizes > 0])[::-1] / sizes.sum()
    chance = {TOP1: shares[0], TOP5: shares[:5].sum(), CROSS_ENTROPY: -shares @ np.log(shares)}
    has_intervals = has_interval(builder.evaluation, TOP1)
    header = ["", "", "Value", *([interval_title(builder.settings)] if has_intervals else [])]
    rows = []
    for name in names:
        row = [Cell(name.definition.title, "strong"), Cell(name.definition.meaning, "dim")]
        row.append(Cell(formatting.value(model, name, builder.digits), "strong"))
        if has_intervals:
            row.append(Cell(formatting.interval_text(model, name, builder.digits)))
        rows.append([*row, Cell(formatting.decimal(chance[name], builder.digits), "dim")])
    return Grid([*header, "Chance"], rows, keys=2)


def _class_grid(
    builder: TableBuilder, classes: Sequence[Result], auc_ap_columns: list[Column]
) -> Grid:
    """Build the grid with a row for each class, and its usual mistake if that is known."""
    models = builder.evaluation.results.whole_models
    confusions = {
        (model.identity.file, model.provenance.class_set): model.table.confusion for model in models
    }

    def top1_and_mistake(result: Result) -> tuple[float, str]:
        confusion = confusions.get((result.identity.file, result.provenance.class_set))
        if not confusion:
            return np.nan, ""
        return _top1_and_mistake(confusion, result.identity.class_name)

    columns = [*builder.columns(POSITIVES, "Pos."), *auc_ap_columns]
    if models:
        has_argmax = builder.shows_argmax_instead or ARGMAX in builder.settings.at
        top1 = Column(
            "Top-1", lambda result: formatting.decimal(top1_and_mistake(result)[0], builder.digits)
        )
        columns = [
            *builder.columns(POSITIVES, "Rows"),
            *builder.columns(AUC),
            *builder.columns(AP, interval=False),
            *([] if has_argmax else [top1]),  # it is the recall at argmax
            Column("Taken for", lambda result: top1_and_mistake(result)[1]),
        ]
    text_columns = frozenset([len(columns)] if models else [])
    columns += builder.extra_columns()
    grid = results_grid("Weakest first", classes, builder.model_title, columns)
    return grid._replace(text_columns=text_columns)


def _top1_and_mistake(confusion: ClassConfusion, class_name: str) -> tuple[float, str]:
    """Return a class's top-1 accuracy, and the class it is most often taken for: "dog (12.0%)"."""
    index = confusion.classes.index(class_name)
    is_of_class = confusion.truth == index
    if not is_of_class.any():
        return np.nan, ""
    weights = np.bincount(
        confusion.highest[is_of_class], confusion.weight_sum[is_of_class], len(confusion.classes)
    )
    shares = weights / weights.sum()
    accuracy = shares.item(index)
    shares[index] = 0
    mistaken_for = int(shares.argmax())
    if not shares[mistaken_for]:
        return accuracy, ""
    return (
        accuracy,
        f"{confusion.classes[mistaken_for]} ({formatting.percent(shares[mistaken_for])})",
    )
