"""The slices of `--by`, once all are known: their names and their order."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from rocpr_cli.inputs.cells.arrays import Array, Arrow, from_bytes, to_numpy
from rocpr_cli.inputs.cells.spelling import may_be_respelt, normal_spelling
from rocpr_cli.inputs.rows.natural_order import in_natural_order
from rocpr_cli.request.groupings import Bands, Grouping

# A slice's key is its cells, joined. Neither of these bytes occurs in UTF-8.
JOINER = b"\xff"
UNMATCHED = b"\xfe"  # the cell of a row that has no partner in the column's file


class Slices:
    """`keys` has each slice's key, by its number; `ids` the same as whole numbers, if all are."""

    def __init__(
        self,
        columns: Sequence[str],
        groupings: Sequence[Grouping | None],
        keys: Arrow,
        ids: Array | None,
    ) -> None:
        self.columns = columns
        self.groupings = groupings
        self.keys = keys
        self.ids = ids

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def cells(self) -> list[list[str]]:
        """For each column, every slice's value."""
        if self.ids is not None:
            return [self.keys.view(pa.large_string()).to_pylist()]
        keys = list(map(_text, self.keys.to_pylist()))
        if len(self.columns) < 2:
            return [keys] if self.columns else []
        joiner = _text(JOINER)
        return list(map(list, zip(*(key.split(joiner) for key in keys), strict=True)))

    @cached_property
    def spellings(self) -> list[list[str]]:
        """For each column, its distinct values. Ids have none, as they cannot be misspelt."""
        if self.ids is not None:
            return []
        unmatched = _text(UNMATCHED)
        return [
            [cell for cell in dict.fromkeys(cells) if cell != unmatched] for cells in self.cells
        ]

    @cached_property
    def natural_order(self) -> Array:
        """The slices' numbers, without those of rows that have no partner in a joined file."""
        if self.ids is not None:
            return self.ids.argsort()
        ranks = []
        for cells, distinct, grouping in zip(
            self.cells, self.spellings, self.groupings, strict=True
        ):
            ordered = (
                [*grouping.names, ""] if isinstance(grouping, Bands) else in_natural_order(distinct)
            )
            places = dict(zip(ordered, range(len(ordered)), strict=True))
            ranks.append(np.array([places.get(cell, -1) for cell in cells]))
        order: Array = np.lexsort(ranks[::-1])
        is_matched: Array = np.min(ranks, axis=0) >= 0
        return order[is_matched[order]]

    def in_order(self, mask: Array) -> Array:
        """The numbers of the slices for which the mask is true, in natural order."""
        return self.natural_order[mask[self.natural_order]]

    def names(self, numbers: Array) -> "SliceNames":
        return SliceNames(self, numbers)

    def places_in(self, other: "Slices") -> Array:
        """Each slice's number among another data set's, or -1."""
        import pyarrow.compute as pc

        return to_numpy(pc.index_in(normal_keys(self.keys), normal_keys(other.keys)), np.int32, -1)


class SliceNames(Sequence[str]):
    """Names such as `site=eu,sex=f`, made only when they are looked at."""

    def __init__(self, slices: Slices, numbers: Array) -> None:
        self.slices = slices
        self.numbers = numbers

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        number = self.numbers.item(index)
        pairs = zip(self.slices.columns, self.slices.cells, strict=True)
        return ",".join([f"{column}={cells[number]}" for column, cells in pairs])

    def cells(self, row: int) -> list[str]:
        return [cells[self.numbers.item(row)] for cells in self.slices.cells]

    @property
    def are_ordered(self) -> bool:
        """Whether they are bands or periods, whose order means something."""
        return any(self.slices.groupings)

    def matching(self, typed: str) -> Array:
        """The rows of the slice of that name; its columns' case, and spaces, are forgiven."""
        columns = self.slices.columns
        parts = (rf"\s*(?i:{re.escape(column)})\s*=(.*?)" for column in columns)
        if (found := re.fullmatch(",".join(parts), typed, re.DOTALL)) is None:
            return np.empty(0, np.intp)
        is_match = np.ones(len(self.slices), bool)
        for cells, value in zip(self.slices.cells, found.groups(), strict=True):
            is_match &= np.array(list(map(normal_spelling, cells)), object) == normal_spelling(
                value
            )
        return is_match[self.numbers].nonzero()[0]


def normal_keys(keys: Arrow) -> Arrow:
    """The keys, or the very same array if all are in their normal spelling."""
    if not len(keys) or not may_be_respelt(keys.view(pa.large_string())):
        return keys
    cells = (_text(key).split(_text(JOINER)) for key in keys.to_pylist())
    texts = (_text(JOINER).join(map(normal_spelling, own)) for own in cells)
    return from_bytes([text.encode(errors="surrogateescape") for text in texts])


def normal_group(name: str) -> str:
    """A slice's name, as it is compared with those of another file."""
    return "".join(map(normal_spelling, re.split("([=,])", name)))


def _text(key: bytes) -> str:
    return key.decode(errors="surrogateescape")
