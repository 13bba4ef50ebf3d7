"""Checking that the input and its baseline agree on the rows that they are paired by."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from rocpr_cli.inputs.cells.arrays import Array, to_numpy
from rocpr_cli.inputs.cells.classes import class_key, is_no_class, polarity
from rocpr_cli.inputs.detect.columns import BASELINE, Ref
from rocpr_cli.inputs.rows.view import ABSENT, View


class Disagreement(NamedTuple):
    """How many rows of a section differ in some column, and the first with its two cells."""

    rows: int
    first: int = 0  # its position in the section
    cells: tuple[str, str] = ("", "")


class Agreement(NamedTuple):
    """Of one section: a disagreement for each pair of columns, and the classes as they come."""

    by_column: list[Disagreement]
    runs: list[object] | None  # None if some class comes back

    @classmethod
    def of(
        cls, view: View, texts: Sequence[str], label: Ref | None, theirs: Ref | None
    ) -> "Agreement":
        """`texts` are the columns that must be equal as text, and `theirs` the baseline's label."""
        found = []
        for column in texts:
            refs = Ref(column), Ref(column, None, BASELINE)
            differs = to_numpy(pc.not_equal(*map(view.text, refs)), bool)
            found.append(_disagreement(view, *refs, differs))
        if label is None:
            return cls(found, None)
        numbers: dict[object, int] = {}
        ours = _class_numbers(view, label, numbers)
        if theirs is not None:
            other = _class_numbers(view, theirs, numbers)
            found.append(
                _disagreement(view, label, theirs, (ours != other) & (ours >= 0) & (other >= 0))
            )
        labelled, classes = ours[ours >= 0], list(numbers)
        runs = labelled[np.diff(labelled, prepend=-1) != 0]
        return cls(found, [classes[run] for run in runs] if len(runs) <= len(classes) else None)


def are_sorted(sections: Sequence[Agreement]) -> bool:
    """Whether each class's rows come all together."""
    if any(section.runs is None for section in sections):
        return False
    runs = [run for section in sections for run in section.runs or ()]
    return sum(one != following for one, following in pairwise(runs)) < len(set(runs))


def _disagreement(view: View, ours: Ref, theirs: Ref, differs: Array) -> Disagreement:
    if not differs.any():
        return Disagreement(0)
    row = int(differs.argmax())
    cells = view.cell(ours, row), view.cell(theirs, row)
    places = view.sources[ours.file_role].rows
    return Disagreement(
        int(np.count_nonzero(differs)), row if places is None else places.item(row), cells
    )


def _class_numbers(view: View, label: Ref, numbers: dict[object, int]) -> Array:
    """A number for each row's class, the same for `yes` and `1`; -1 where there is no label."""
    values, codes = view.coded(label)
    keys = [class_key(value) for value in values]
    meanings = [
        key if polarity(key) is None or (key == "-1" and "0" in keys) else polarity(key)
        for key in keys
    ]
    return np.array(
        [
            -1 if key == ABSENT or is_no_class(key) else numbers.setdefault(meaning, len(numbers))
            for key, meaning in zip(keys, meanings, strict=True)
        ],
        np.int32,
    )[codes]
