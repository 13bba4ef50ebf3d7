"""Turn numeric labels, such as a toxicity from 0 to 1, into classes, for `-p '>=0.5'`."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from rocpr_cli.inputs.cells.arrays import Coded
from rocpr_cli.inputs.cells.classes import class_key
from rocpr_cli.inputs.cells.refs import ColumnRef
from rocpr_cli.inputs.files.revisions import ComparisonIsClassName, RevisionNeeded
from rocpr_cli.inputs.rows.joined_block import JoinedBlock
from rocpr_cli.inputs.tables.sample import Sample
from rocpr_cli.request.conditions import Comparison, parse_comparison
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.prose import quote

_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "=": "!=", "==": "!=", "!=": "="}


class Grading(NamedTuple):
    """The rule that turns a numeric label, or grade, into a class."""

    classes: tuple[tuple[str, Comparison], ...]  # each as it was typed, and its test
    rest: str  # the name of the class of all other grades

    @property
    def names(self) -> list[str]:
        return [*(name for name, _ in self.classes), self.rest]

    def coded(self, block: JoinedBlock, label: ColumnRef, kept: np.ndarray | None) -> Coded:
        """Return each row's class, as if the file held that. Only `kept` rows must be valid."""
        grades, unreadable, _ = block.numbers(label)
        is_kept = np.ones(block.rows, bool) if kept is None else kept
        if unreadable is not None and (unreadable & is_kept).any():
            raise self._not_a_grade(block, label, int((unreadable & is_kept).argmax()))
        rest = len(self.classes)
        # The code after `rest` is an empty label, which counts as missing.
        codes = np.where(np.isnan(grades), rest + 1, rest).astype(np.int32)
        for code, (_, comparison) in enumerate(self.classes):
            meets = block.compare(label, grades, comparison)
            if (overlap := meets & (codes != rest) & is_kept).any():
                row = int(overlap.argmax())
                cause = f"the label {block.cell(label, row)} meets both --positive and --negative"
                raise block.error(label, row, cause)
            codes[meets] = code
        return Coded([*self.names, ""], codes)

    def _not_a_grade(self, block: JoinedBlock, label: ColumnRef, row: int) -> Exception:
        """Return the exception for a label that is not a number.

        If the label is the typed text itself, such as `>50`, that was a class and not a comparison,
        and the file is read again.
        """
        cell = block.cell(label, row)
        cause = f"{quote(cell)} in column {quote(label.column)} is not a number to compare"
        error = block.error(label, row, cause)
        is_typed_class = class_key(cell) in map(class_key, self.names[:-1])
        return RevisionNeeded(ComparisonIsClassName()) if is_typed_class else error


def grading_of(sample: Sample, label: str, settings: Settings) -> Grading | None:
    """Return the grading that `--positive` and `--negative` describe, or None.

    There is one only if a class is typed as a comparison, and no sampled label is that very text.
    """
    typed = [text.strip() for text in (settings.positive, settings.negative) if text is not None]
    if not any(map(parse_comparison, typed)) or not sample.is_numeric(label):
        return None
    sampled_classes: Collection[str] = sample.classes(label)
    if any(parse_comparison(text) and class_key(text) in sampled_classes for text in typed):
        return None
    classes = []
    for text in typed:
        for name in [text] if parse_comparison(text) else dict.fromkeys(text.split(",")):
            if (comparison := parse_comparison(name) or parse_comparison(f"={name}")) is None:
                raise sample.fail(f"{quote(name)} is neither a number nor a comparison with one")
            classes.append((name.strip(), comparison))
    _, first = classes[0]
    rest = f"{_OPPOSITE[first.operator]}{first.value}" if len(classes) == 1 else "other"
    return Grading(tuple(classes), rest)
