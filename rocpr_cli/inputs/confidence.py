"""Recognising a confidence in the predicted class, which is no score for the positive one."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from rocpr_cli.inputs import numbers, vocabulary
from rocpr_cli.inputs.classes import class_key, is_no_class, polarity
from rocpr_cli.inputs.columns import Ref, Sample


class Suspicion(NamedTuple):
    predicted: str | None
    is_sure: bool


def predicted_key(cell: str) -> str:
    return class_key(class_key(cell).removeprefix("label_"))  # Hugging Face's default names


def suspect_confidence(
    sample: Sample, score: Ref, taken: Collection[str], positive: Collection[str], classes: int
) -> Suspicion | None:
    """Such a score never falls below a half, whichever class is predicted."""
    floor, style = 1 / max(classes, 2) - 0.005, sample.table.style(score.column)
    cells = sample.table.sample[score.column]
    if any(numbers.parse(cell, style, score.element) < floor for cell in cells[:6]):
        return None
    scores = sample.values(score)
    known = [value for value in scores if value == value]
    if not known or not (
        floor <= min(known) <= max(known) <= 1 or 50 <= min(known) <= max(known) <= 100
    ):
        return None
    for name in sample.table.columns:
        if name in taken or not (
            vocabulary.names_a_prediction(name) or vocabulary.label_rank(name)
        ):
            continue
        if not sample.is_classlike(name) or len(sample.classes(name)) > max(classes, 2):
            continue
        by_class = defaultdict(list)
        for cell, value in zip(sample.table.sample[name], scores, strict=True):
            if value == value and not is_no_class(key := predicted_key(cell)):
                by_class[key in positive or (polarity(key) is True)].append(value)
        if True not in by_class:
            return Suspicion(name, True)
        if False not in by_class:
            return None if sample.table.complete else Suspicion(name, False)
        if max(by_class[False]) > min(by_class[True]):
            return Suspicion(name, True)
    is_called_so = "confidence" in vocabulary.meanings(vocabulary.words(score.column))
    return Suspicion(None, False) if is_called_so else None
