"""Plan the scores that need converting: predicted classes, and the logits of several classes."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from rocpr_cli.inputs.cells import vocabulary
from rocpr_cli.inputs.cells.classes import ClassCounts, known_class_pair
from rocpr_cli.inputs.cells.refs import ColumnRef
from rocpr_cli.inputs.detect.class_columns import covering_pattern, group_by_stem, name_classes
from rocpr_cli.inputs.detect.outline import Outliner
from rocpr_cli.inputs.detect.read_plan import HardScore, ReadPlan
from rocpr_cli.inputs.detect.tasks import BinaryTask, unless_scores_named
from rocpr_cli.inputs.tables.sample import Sample
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import quote

_MAX_CHECKED_COLUMNS = 20  # keeps a model with many classes quick to plan


def with_score_kinds(
    read_plan: ReadPlan,
    outliner: Outliner,
    taken: Mapping[str, Collection[str]],
    classes: Mapping[ColumnRef, ClassCounts],
) -> ReadPlan:
    """Return the plan with `hard` and `softmax` filled in, and warnings about logits added.

    `taken` holds, by file role, the columns that have another use.
    """
    samples, settings = outliner.samples, outliner.settings
    task_scores = [
        (task, ref) for task in read_plan.tasks for ref in (task.score, task.baseline) if ref
    ]
    # With these options, whole numbers are scores even if they match the classes.
    has_order = bool(read_plan.grading or read_plan.predicted or settings.logits)
    hard = (
        _hard_score(sample, ref, task, classes[task.label])
        for task, ref in task_scores
        if not (sample := samples[ref.file_role]).has_numbers(ref.column)
        or (not has_order and _holds_digit_classes(sample, ref, task, classes[task.label]))
    )
    read_plan = read_plan._replace(hard=tuple(filter(None, hard)))

    has_logits = settings.logits
    # Each model is a tuple of columns, one for each class.
    models = list(_multiclass_models(read_plan))
    if not read_plan.tasks[0].label_name and not read_plan.predicted:
        for task, ref in task_scores:
            class_counts = classes[task.label]
            if not task.class_set and (has_logits or len(class_counts) > 2):
                role = ref.file_role
                models += _siblings(samples[role], taken[role], ref, task, class_counts)
    models = list(dict.fromkeys(models))
    if has_logits:
        in_models = {ref for model in models for ref in model}
        alone = [(ref,) for _, ref in task_scores if ref not in in_models][:_MAX_CHECKED_COLUMNS]
        warnings = [_check_logits(samples[model[0].file_role], model) for model in models + alone]
        task = read_plan.tasks[0]
        if models and not task.class_set and len(models[0]) > len(classes[task.label]) == 2:
            warnings.append(diagnose("not_logits.spare", count=len(models[0])))
        notes = [f"softmax over {covering_pattern(model)}" for model in models]
        read_plan = read_plan._replace(
            softmax=tuple(models), notes=(*read_plan.notes, *dict.fromkeys(notes))
        )
    else:
        warnings = [
            _check_probabilities(samples[model[0].file_role], model, settings) for model in models
        ]
    return read_plan._replace(warnings=(*read_plan.warnings, *filter(None, warnings)))


def _holds_digit_classes(
    sample: Sample, ref: ColumnRef, task: BinaryTask, class_counts: ClassCounts
) -> bool:
    """Return whether a numeric column holds predicted classes, as `y_pred` does with 1, 2 and 3.

    Such numbers have no order, unless the user gives them one with `--lower`.
    """
    is_lower = task.is_lower if ref == task.score else task.is_baseline_lower
    if task.class_set or is_lower or ref.element is not None or not sample.is_classlike(ref.column):
        return False
    keys, is_score = sample.classes(ref.column).keys(), vocabulary.names_a_score(ref.column)
    if keys <= {"0", "1"}:  # these may be a tree's probabilities, and are right as such for class 1
        names_a_class = name_classes(sample, [ref], class_counts, task.label.column)
        return (
            "1" not in task.positive
            and keys <= class_counts.keys()
            and not (is_score or names_a_class)
        )
    # A model may predict a class that no row has.
    is_mostly_classes = 2 * len(keys & class_counts.keys()) > len(keys) and len(class_counts) > 2
    return keys <= class_counts.keys() or (
        is_mostly_classes and vocabulary.names_a_prediction(ref.column) and not is_score
    )


def _hard_score(
    sample: Sample, ref: ColumnRef, task: BinaryTask, class_counts: ClassCounts
) -> HardScore | None:
    """Return which of a column's predicted classes are positive, or None if that is unknown.

    The column may use the label's own classes, or another known pair, such as yes and no.
    """
    predicted = sample.classes(ref.column).keys()
    family = known_class_pair([*predicted, *class_counts])
    if family and predicted and not task.positive.isdisjoint(family.negative):  # as with `-p no`
        return HardScore(ref, family.negative, family.positive)
    if (
        not family
        and predicted
        and (predicted <= class_counts.keys() or sample.has_numbers(ref.column))
    ):
        return HardScore(ref, task.positive, frozenset((*class_counts, *predicted)) - task.positive)
    family = (family or known_class_pair(predicted)) if predicted else None
    return family and HardScore(ref, *family)


def _multiclass_models(read_plan: ReadPlan) -> Iterator[tuple[ColumnRef, ...]]:
    """Yield the columns of each multi-class model, and those of its baseline."""
    for class_set, positions in read_plan.class_sets.items():
        if class_set.is_exclusive:
            tasks = [read_plan.tasks[index] for index in positions]
            yield tuple(task.score for task in tasks)
            if baselines := tuple(task.baseline for task in tasks if task.baseline):
                yield baselines


def _siblings(
    sample: Sample,
    taken: Collection[str],
    ref: ColumnRef,
    task: BinaryTask,
    class_counts: ClassCounts,
) -> Iterator[tuple[ColumnRef, ...]]:
    """Yield the columns, one for each class, of the model that `ref` is part of, if any."""
    namings = name_classes(sample, sample.numeric_refs(taken), class_counts, task.label.column)
    if ref in namings:
        (group,) = (group for group in group_by_stem(namings) if ref in group)
        if len(group) > 1 and {namings[sibling].key for sibling in group} >= class_counts.keys():
            yield tuple(group)
    elif ref.element is not None and len(items := sample.refs(ref.column)) == len(class_counts):
        yield tuple(items)


def _check_logits(sample: Sample, group: Sequence[ColumnRef]) -> Diagnostic | None:
    """Return a stop if columns given as `--logits` lie between 0 and 1, as probabilities do."""
    values = (value for ref in group[:_MAX_CHECKED_COLUMNS] for value in sample.values(ref))
    if any(value < 0 or value > 1 for value in values):
        return None
    name = covering_pattern(group) if len(group) > 1 else str(group[0])
    return diagnose("not_logits", scores=quote(name)).at(sample.table.title)


def _check_probabilities(
    sample: Sample, group: Sequence[ColumnRef], settings: Settings
) -> Diagnostic | None:
    """Return a diagnostic if a model's class scores look like logits and not probabilities.

    Percentages and votes pass: they have the same sum in every row, so they rank as probabilities
    do.
    """
    values = [value for ref in group[:_MAX_CHECKED_COLUMNS] for value in sample.values(ref)]
    is_outside = any(value < 0 or value > 1 for value in values)
    is_plain = len(group) > _MAX_CHECKED_COLUMNS and not is_outside
    if is_plain or (not any(value < 0 for value in values) and sample.have_constant_sum(group)):
        return None
    why = "lie outside 0 to 1" if is_outside else "do not add up to 1"
    warning = diagnose("maybe_logits", scores=quote(covering_pattern(group)), why=why)
    return unless_scores_named(warning, sample, group, settings)
