"""Confusion matrices of a size that can be drawn."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rocpr_cli.analysis.result import ClassConfusion, Result
from rocpr_cli.stats.core.segments import Array

MOST_CLASSES = 20


class Matrix(NamedTuple):
    """A row for each true class. A last column may gather the classes that are not shown."""

    title: str
    rows: list[str]
    columns: list[str]
    cells: Array

    @property
    def shares(self) -> Array:
        totals = self.cells.sum(1, keepdims=True)
        shares: Array = self.cells / np.where(totals > 0, totals, 1)
        return shares


def of_classes(title: str, model: Result, most: int) -> Matrix:
    found = model.table.confusion
    assert found is not None
    shown = range(len(found.classes)) if len(found.classes) <= most else _most_confused(found, most)
    places = np.full(len(found.classes), len(shown))
    places[shown] = np.arange(len(shown))
    cells = np.zeros((len(shown) + 1, len(shown) + 1))
    np.add.at(cells, (places[found.truth], places[found.highest]), found.mass)
    names = [found.classes[index] for index in shown]
    columns = names if len(shown) == len(found.classes) else [*names, "(others)"]
    return Matrix(title, names, columns, cells[:-1, : len(columns)])


def _most_confused(found: ClassConfusion, most: int) -> Sequence[int]:
    """The two classes of each of the heaviest mistakes, side by side."""
    order = np.lexsort((-found.mass, found.truth == found.highest))
    pairs = np.stack((found.truth[order], found.highest[order]), axis=1)
    return list(dict.fromkeys(pairs.ravel().tolist()))[:most]
