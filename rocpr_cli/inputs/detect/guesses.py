"""Signs that a guessed label or score, or a typed threshold, is not what it was taken for.

A "stop" is a diagnostic that ends the run, because the numbers might not be of what the user meant.
"""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from math import inf
from typing import NamedTuple

from rocpr_cli.inputs.cells import numbers, vocabulary
from rocpr_cli.inputs.cells.classes import (
    ClassCounts,
    is_missing_class,
    known_class_pair,
    polarity,
    predicted_key,
    requested_class_keys,
)
from rocpr_cli.inputs.cells.refs import ColumnRef
from rocpr_cli.inputs.detect.tasks import BinaryTask
from rocpr_cli.inputs.tables.sample import Sample
from rocpr_cli.inputs.tables.table import SAMPLE_ROWS, Table
from rocpr_cli.request.points import parse_real
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import quote

_MIN_RANKED_SCORES = 10  # fewer may well be in order by chance
_ROUNDING = 0.005  # of a probability written with two decimals


class LabelCheck(NamedTuple):
    """A stop to raise unless some AUC lies more than `standard_errors` from chance."""

    stop: Diagnostic
    standard_errors: float


def is_label_named(settings: Settings) -> bool:
    """Return whether an option says where the labels are."""
    return bool(settings.label or settings.truth or settings.positive_scores or settings.demo)


def confidence_warning(
    sample: Sample, task: BinaryTask, taken: Collection[str], class_counts: ClassCounts
) -> Diagnostic | None:
    """Return a stop if the score looks like the confidence in whichever class was predicted.

    Hugging Face pipelines and PyCaret write such a score, which is high for confident negatives
    too. A real score is lower for every predicted negative than for any predicted positive.
    """
    if not _stays_high(sample, task.score, len(class_counts)):
        return None
    warning = partial(diagnose, "confidence_score", score=quote(str(task.score)))
    for name in sample.classlike_columns:
        keys = sample.classes(name).keys()
        is_named = vocabulary.names_a_prediction(name) or vocabulary.label_rank(name)
        if name in taken or not (is_named or (len(keys) > 1 and keys <= class_counts.keys())):
            continue
        scores = _scores_by_prediction(sample, name, task)
        if False not in scores and sample.spans_table:
            return None  # every row is predicted positive, so the two readings agree
        if len(scores) < 2 or max(scores[False]) > min(scores[True]):
            return warning(column=shlex.quote(name))
    is_named_confidence = "confidence" in vocabulary.meanings(vocabulary.words(task.score.column))
    return warning(column="COL") if is_named_confidence else None


def _stays_high(sample: Sample, score: ColumnRef, class_count: int) -> bool:
    """Return whether a score is almost never below 1 / `class_count`.

    The probability of the likeliest class never is. One row in twenty may be an exception.
    """
    floor = 1 / max(class_count, 2) - _ROUNDING
    style = sample.table.style(score.column)
    first_cells = sample.table.sample[score.column][:12]  # enough to rule out most columns
    if sum(numbers.parse(cell, style, score.element) < floor for cell in first_cells) > 2:
        return False
    values = [value for value in sample.values(score) if value == value]
    scale = 1 if max(values, default=0) <= 1 else 100  # probabilities or percentages
    outliers = sum(not floor * scale <= value <= scale for value in values)
    return bool(values) and outliers <= len(values) // 20


def _scores_by_prediction(sample: Sample, column: str, task: BinaryTask) -> dict[bool, list[float]]:
    """Group the scores by whether `column` predicts the positive class in their row."""
    scores = defaultdict(list)
    for cell, value in zip(sample.table.sample[column], sample.values(task.score), strict=True):
        if value == value and not is_missing_class(key := predicted_key(cell)):
            positive_polarity = polarity(min(task.positive)) is not False
            scores[key in task.positive or polarity(key) is positive_polarity].append(value)
    return scores


def find_rival_label(sample: Sample, task: BinaryTask) -> str | None:
    """Return another column that may hold the true classes, or None.

    Some tools call their prediction `Label`, and leave the true class under its original name.
    """
    label = task.label.column
    if label not in sample.table.columns:
        return None
    for name in sample.classlike_columns:
        keys = sample.classes(name).keys()
        is_output = vocabulary.names_a_prediction(name) or vocabulary.names_a_score(name)
        is_alike = len(keys) == 2 and (
            keys == sample.classes(label).keys() or known_class_pair(keys)
        )
        if is_alike and not is_output and sample.table.sample[name] != sample.table.sample[label]:
            return name
    return None


def why_label_is_a_guess(
    sample: Sample, tasks: Sequence[BinaryTask], class_counts: ClassCounts, settings: Settings
) -> str | None:
    """Return the weak reason for which the label was chosen, or None if there is a good one."""
    column = tasks[0].label.column
    rank = vocabulary.label_rank(column)
    score_words = {word for task in tasks for word in vocabulary.words(task.score.column)}
    subject = set(vocabulary.subject_of(column))
    has_named_classes = known_class_pair(class_counts) is None and not any(
        map(numbers.looks_numeric, class_counts)
    )
    is_vouched_for = (
        # A plain name, such as `label` (rank 2) or `y_true` (3), and not `churn_label` (1).
        rank > 1
        # Each class has a score column.
        or tasks[0].class_set is not None
        # `is_fraud` beside `fraud_prob`.
        or (sample.table.has_header and bool(subject) and subject <= score_words)
        # The class `cat` beside `prob_cat`, or with `-p cat`.
        or (
            has_named_classes
            and any(set(vocabulary.words(key)) <= score_words for key in class_counts)
        )
        or (has_named_classes and bool(requested_class_keys(settings.positive, settings.negative)))
    )
    if is_vouched_for:
        return None
    return "only for a word in its name" if rank else "only as it is the one column that could be"


def is_feature(table: Table, column: str) -> bool:
    """Return whether a column looks like a model's input: no label, output or id.

    Ids are judged file by file, as each shard may number its rows from the start.
    """
    if vocabulary.is_bookkeeping(column) or vocabulary.is_known_name(column):
        return False
    files = [file for file in table.files if file.sample.get(column)]
    return not files or not all(_holds_ids(Sample(file), column) for file in files)


def _holds_ids(sample: Sample, column: str) -> bool:
    """Return whether a column holds row numbers, or single words that never repeat."""
    if sample.is_numeric(column):
        return sample.is_counter(column)
    cells = sample.table.sample[column]
    return len(set(cells)) == len(cells) and not any(" " in cell.strip() for cell in cells)


def is_sorted_by_score(sample: Sample, score: ColumnRef) -> bool:
    """Return whether the rows seem to have been sorted by this score."""
    scores = [value for value in sample.values(score)[:SAMPLE_ROWS] if value == value]
    is_sorted = scores in (sorted(scores), sorted(scores, reverse=True))
    return is_sorted and len(set(scores)) >= _MIN_RANKED_SCORES


def threshold_scale_stops(
    typed: str, number: str, table: Table, score: ColumnRef, scores: Sequence[float]
) -> Iterator[Diagnostic]:
    """Yield a stop for a threshold such as 50, which is above every probability and means 50%.

    `number` is the threshold as typed, where a leading `+` says that it is meant. `typed` describes
    it in the message. `scores` need only span the column's range.
    """
    threshold, highest = parse_real(number) or 0, max(1, *scores)
    is_percent = table.style(score.column).percent
    is_scaled = is_percent or (min(scores) >= 0 and highest == 1)
    if is_scaled and highest < threshold < inf and not number.startswith("+"):
        yield diagnose(
            "threshold_scale",
            typed=typed,
            score=quote(str(score)),
            kind="percentages" if is_percent else "probabilities",
            number=f"{threshold:.15g}",
        ).at(table.title)
