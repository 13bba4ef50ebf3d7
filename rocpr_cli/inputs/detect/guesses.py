"""Signs that a guessed label or score, or a typed threshold, is not what it was taken for."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from math import inf
from typing import NamedTuple

from rocpr_cli.inputs.cells import numbers, vocabulary
from rocpr_cli.inputs.cells.classes import (
    ClassCounts,
    family_of,
    is_no_class,
    polarity,
    predicted_key,
    typed_keys,
)
from rocpr_cli.inputs.cells.refs import ColumnRef
from rocpr_cli.inputs.detect.tasks import BinaryTask
from rocpr_cli.inputs.tables.sample import Sample
from rocpr_cli.inputs.tables.table import SAMPLE_ROWS, Table
from rocpr_cli.request.points import parse_real
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import quote

_RANKED_SCORES = 10  # fewer may well be in order by chance


class LabelCheck(NamedTuple):
    """A stop, unless the AUC lies more than so many standard errors from chance."""

    stop: Diagnostic
    standard_errors: float


def is_label_named(settings: Settings) -> bool:
    return bool(settings.label or settings.truth or settings.positive_scores or settings.demo)


def _stays_high(sample: Sample, score: ColumnRef, classes: int) -> bool:
    """Whether, but for a few strays, a score is never below one over the number of classes."""
    floor = 1 / max(classes, 2) - 0.005
    style = sample.table.style(score.column)
    first = sample.table.sample[score.column][:12]
    if sum(numbers.parse(cell, style, score.element) < floor for cell in first) > 2:
        return False
    known = [value for value in sample.values(score) if value == value]
    whole = 1 if max(known, default=0) <= 1 else 100
    strays = sum(not floor * whole <= value <= whole for value in known)
    return bool(known) and strays <= len(known) // 20


def _by_side(sample: Sample, column: str, task: BinaryTask) -> dict[bool, list[float]]:
    """The scores of the rows where a column names the positive class, and of the others."""
    sides = defaultdict(list)
    for cell, value in zip(sample.table.sample[column], sample.values(task.score), strict=True):
        if value == value and not is_no_class(key := predicted_key(cell)):
            is_plain = polarity(min(task.positive)) is not False
            sides[key in task.positive or polarity(key) is is_plain].append(value)
    return sides


def confidence_doubt(
    sample: Sample, task: BinaryTask, taken: Collection[str], class_counts: ClassCounts
) -> Diagnostic | None:
    """A confidence in the predicted class stays high whichever class is predicted."""
    if not _stays_high(sample, task.score, len(class_counts)):
        return None
    warning = partial(diagnose, "confidence_score", score=quote(str(task.score)))
    for name in sample.classlike_columns:
        keys = sample.classes(name).keys()
        is_named = vocabulary.names_a_prediction(name) or vocabulary.label_rank(name)
        if name in taken or not (is_named or (len(keys) > 1 and keys <= class_counts.keys())):
            continue
        sides = _by_side(sample, name, task)
        if False not in sides and sample.is_thorough:
            return None
        if len(sides) < 2 or max(sides[False]) > min(sides[True]):
            return warning(column=shlex.quote(name))
    is_called_so = "confidence" in vocabulary.meanings(vocabulary.words(task.score.column))
    return warning(column="COL") if is_called_so else None


def rival_label(sample: Sample, task: BinaryTask) -> str | None:
    """Another column that may hold the true classes. Some tools call their prediction `Label`."""
    label = task.label.column
    for name in sample.classlike_columns if label in sample.table.columns else ():
        keys = sample.classes(name).keys()
        is_output = vocabulary.names_a_prediction(name) or vocabulary.names_a_score(name)
        is_alike = len(keys) == 2 and (keys == sample.classes(label).keys() or family_of(keys))
        if is_alike and not is_output and sample.table.sample[name] != sample.table.sample[label]:
            return name
    return None


def why_label_is_a_guess(
    sample: Sample, tasks: Sequence[BinaryTask], class_counts: ClassCounts, settings: Settings
) -> str | None:
    """None if something vouches for it: its name, a score's, or -p."""
    column = tasks[0].label.column
    rank = vocabulary.label_rank(column)
    score_words = {word for task in tasks for word in vocabulary.words(task.score.column)}
    subject = set(vocabulary.subject_of(column))
    is_wordy = family_of(class_counts) is None and not any(map(numbers.looks_numeric, class_counts))
    is_vouched_for = (
        rank > 1
        or tasks[0].class_set is not None
        or (sample.table.has_header and bool(subject) and subject <= score_words)
        or (is_wordy and any(set(vocabulary.words(key)) <= score_words for key in class_counts))
        or (is_wordy and bool(typed_keys(settings.positive, settings.negative)))
    )
    if is_vouched_for:
        return None
    return "only for a word in its name" if rank else "only as it is the one column that could be"


def is_feature(table: Table, column: str) -> bool:
    """Neither a model's output nor an id. Each shard may count its rows anew."""
    if vocabulary.is_bookkeeping(column) or vocabulary.is_known(column):
        return False
    files = [file for file in table.files if file.sample.get(column)]
    return not files or not all(_holds_ids(Sample(file), column) for file in files)


def _holds_ids(sample: Sample, column: str) -> bool:
    """Row numbers, or single words that never repeat."""
    if sample.is_numeric(column):
        return sample.is_counter(column)
    cells = sample.table.sample[column]
    return len(set(cells)) == len(cells) and not any(" " in cell.strip() for cell in cells)


def is_ranked(sample: Sample, score: ColumnRef) -> bool:
    """Whether the rows seem to have been sorted by this score."""
    scores = [value for value in sample.values(score)[:SAMPLE_ROWS] if value == value]
    is_sorted = scores in (sorted(scores), sorted(scores, reverse=True))
    return is_sorted and len(set(scores)) >= _RANKED_SCORES


def threshold_scale(
    typed: str, number: str, table: Table, score: ColumnRef, scores: Sequence[float]
) -> Iterator[Diagnostic]:
    """50 is above every probability, and was meant as 50%. `scores` span those of the column."""
    threshold, most = parse_real(number) or 0, max(1, *scores)
    is_percent = table.style(score.column).percent
    is_scaled = is_percent or (min(scores) >= 0 and most == 1)
    if is_scaled and most < threshold < inf and not number.startswith("+"):
        yield diagnose(
            "threshold_scale",
            typed=typed,
            score=quote(str(score)),
            kind="percentages" if is_percent else "probabilities",
            number=f"{threshold:.15g}",
        ).at(table.title)
