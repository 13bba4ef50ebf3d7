"""Graded labels, such as a toxicity from 0 to 1, made into classes by `-p '>=0.5'`."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from rocpr_cli.inputs.cells.arrays import Coded
from rocpr_cli.inputs.cells.classes import class_key
from rocpr_cli.inputs.cells.refs import ColumnRef
from rocpr_cli.inputs.files.revisions import NamedClass, RevisionNeeded
from rocpr_cli.inputs.rows.view import JoinedBlock
from rocpr_cli.inputs.tables.sample import Sample
from rocpr_cli.request.conditions import Comparison, parse_comparison
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.prose import quote

_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "=": "!=", "==": "!=", "!=": "="}


class Grading(NamedTuple):
    """The classes that the options describe, each by its typed name, and the name of the rest."""

    classes: tuple[tuple[str, Comparison], ...]
    rest: str

    @property
    def names(self) -> list[str]:
        return [*(name for name, _ in self.classes), self.rest]

    def coded(self, view: JoinedBlock, label: ColumnRef, kept: np.ndarray | None) -> Coded:
        """Each row's class, as if the file had held that in place of the grade."""
        grades, unreadable, _ = view.numbers(label)
        is_read = np.ones(view.rows, bool) if kept is None else kept
        if unreadable is not None and (unreadable & is_read).any():
            raise self._not_a_grade(view, label, int((unreadable & is_read).argmax()))
        rest = len(self.classes)
        codes = np.where(np.isnan(grades), rest + 1, rest).astype(np.int32)
        for code, (_, comparison) in enumerate(self.classes):
            meets = view.compare(label, grades, comparison)
            if (both := meets & (codes != rest) & is_read).any():
                row = int(both.argmax())
                cause = f"the label {view.cell(label, row)} meets both --positive and --negative"
                raise view.error(label, row, cause)
            codes[meets] = code
        return Coded([*self.names, ""], codes)

    def _not_a_grade(self, view: JoinedBlock, label: ColumnRef, row: int) -> Exception:
        cell = view.cell(label, row)
        cause = f"{quote(cell)} in column {quote(label.column)} is not a number to compare"
        error = view.error(label, row, cause)
        is_spelt_so = class_key(cell) in map(class_key, self.names[:-1])
        return RevisionNeeded(NamedClass()) if is_spelt_so else error


def grading_of(sample: Sample, label: str, settings: Settings) -> Grading | None:
    """None unless a class is given as a comparison, and no label is spelt that way."""
    typed = [text.strip() for text in (settings.positive, settings.negative) if text is not None]
    if not any(map(parse_comparison, typed)) or not sample.is_numeric(label):
        return None
    spelt: Collection[str] = sample.classes(label)
    if any(parse_comparison(text) and class_key(text) in spelt for text in typed):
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
