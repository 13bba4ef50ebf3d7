"""The slices of `--by`: numbering them as their rows are read, then naming and ordering them."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from rocpr_cli.inputs.cells.arrays import Array, Arrow, from_bytes, from_numpy, text_bytes, to_numpy
from rocpr_cli.inputs.cells.spelling import in_natural_order, may_be_respelt, normal_spelling
from rocpr_cli.inputs.rows.groupings import SliceColumn
from rocpr_cli.inputs.rows.view import JoinedBlock
from rocpr_cli.request.conditions import Bands, Grouping

# A slice's key is its cells, joined. Neither of these bytes occurs in UTF-8.
JOINER = b"\xff"
UNMATCHED = b"\xfe"  # the cell of a row that has no partner in the column's file

_ID_DIGITS = 7

# The slices of one block: an Arrow array of its distinct keys, or a numpy array of each row's id.
BlockSlices = Any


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


def slice_codes(
    view: JoinedBlock, by: Sequence[SliceColumn], kept: Array | None
) -> tuple[BlockSlices, Array | None]:
    """A block's slices, and which of them each row is in."""
    if not by:
        return [b""], None
    import pyarrow.compute as pc

    columns = []
    for one in by:
        cells = one.cells(view, kept).view(pa.large_binary())
        if (absent := view.absent(one.ref)) is not None and absent.any():
            rows = np.where(absent, view.rows, np.arange(view.rows))
            cells = pa.concat_arrays([cells, from_bytes([UNMATCHED])]).take(from_numpy(rows))
        columns.append(cells)
    keys = columns[0]
    if len(by) > 1:
        keys = pc.binary_join_element_wise(*columns, from_bytes([JOINER])[0])
    elif _are_ids(keys):
        return to_numpy(keys.cast(pa.int32()), np.int32), np.arange(len(keys))
    encoded = keys.dictionary_encode()
    return encoded.dictionary, to_numpy(encoded.indices, np.int32)


def _are_ids(keys: Arrow) -> bool:
    """Whether all are small whole numbers, spelt in the one way that gives back the same text."""
    if not len(keys):
        return False
    offsets, letters = text_bytes(keys.view(pa.large_string()))
    lengths = np.diff(offsets)
    if not 0 < lengths.min() <= lengths.max() <= _ID_DIGITS:
        return False
    are_digits = (letters[offsets[0] : offsets[-1]] - ord("0")).max() <= 9
    return bool(are_digits and not ((letters.take(offsets[:-1]) == ord("0")) & (lengths > 1)).any())


def _as_keys(slices: BlockSlices) -> Arrow:
    if isinstance(slices, np.ndarray):
        return from_numpy(slices).cast(pa.large_string()).view(pa.large_binary())
    return slices


class _IdTable:
    """Numbers ids by looking them up at their own position, which is far quicker than hashing."""

    def __init__(self) -> None:
        self.numbers = np.zeros(10**_ID_DIGITS, np.int32)  # one too high; unused pages cost nothing
        self.ids = [np.empty(0, np.int32)]
        self.count = 0

    def number(self, ids: Array) -> Array:
        numbers = self.numbers.take(ids)
        if len(unknown := (numbers == 0).nonzero()[0]):
            new = np.sort(ids[unknown])
            new = new[np.diff(new, prepend=-1) > 0]
            self.numbers[new] = self.count + 1 + np.arange(len(new))
            self.ids.append(new)
            self.count += len(new)
            numbers[unknown] = self.numbers.take(ids[unknown])
        return numbers - 1


class SliceNumbering:
    """The slices met so far, numbered as they came."""

    def __init__(self, by: Sequence[SliceColumn]) -> None:
        self.columns = [one.ref.column for one in by]
        self.groupings = [one.grouping for one in by]
        self._keys: Arrow = from_bytes([] if by else [b""])  # every spelling
        self._normal = self._keys  # the same in their normal spelling
        self._firsts: Array | None = None  # each slice's first key, once two keys are one slice
        self._ids: _IdTable | None = None  # in place of the keys, while every key is an id

    def __len__(self) -> int:
        return (
            self._ids.count
            if self._ids
            else len(self._keys if self._firsts is None else self._firsts)
        )

    @property
    def keys(self) -> Arrow:
        if self._ids:
            return _as_keys(np.concatenate(self._ids.ids))
        return self._keys if self._firsts is None else self._keys.take(from_numpy(self._firsts))

    @property
    def hashed(self) -> int:
        """How many known keys each call of `number` hashes again."""
        return len(self._keys)

    def number(self, blocks: Sequence[BlockSlices]) -> list[Array]:
        """Each block's slices' numbers."""
        if not self.columns or not blocks:
            return [np.zeros(1, np.int32)] * len(blocks)
        if not self.hashed and all(isinstance(block, np.ndarray) for block in blocks):
            self._ids = self._ids or _IdTable()
            return list(map(self._ids.number, blocks))
        known = self.keys if self._ids else self._keys
        encoded = pa.concat_arrays([known, *map(_as_keys, blocks)]).dictionary_encode()
        self._keys, self._ids = encoded.dictionary, None
        numbers = self._merged(to_numpy(encoded.indices, np.int32)[len(known) :])
        return np.split(numbers, np.cumsum([len(block) for block in blocks[:-1]], dtype=int))

    def _merged(self, key_numbers: Array) -> Array:
        """The spellings of one value, such as 7 and 7.0, get the number of the first."""
        new = normal_keys(self._keys[len(self._normal) :])
        self._normal = pa.concat_arrays([self._normal, new])
        if self._normal.equals(self._keys):
            return key_numbers
        numbers = to_numpy(self._normal.dictionary_encode().indices, np.int32)
        self._firsts = np.unique(numbers, return_index=True)[1]
        return numbers.take(key_numbers)

    def finish(self) -> Slices:
        ids = np.concatenate(self._ids.ids) if self._ids else None
        return Slices(self.columns, self.groupings, self.keys, ids)
