"""The slices of `--by`: number them as their rows are read, then name and order them.

A slice is the rows with one combination of `--by` values, and its key is those values as bytes.
`slice_codes` finds the slices of one block, `SliceNumbering` numbers them across blocks, and
`Slices` is the result. One column of small whole numbers ("ids") takes a faster path.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from rocpr_cli.inputs.cells.arrays import (
    Array,
    Arrow,
    from_bytes,
    from_numpy,
    from_texts,
    text_bytes,
    to_numpy,
)
from rocpr_cli.inputs.cells.keys import as_keys
from rocpr_cli.inputs.cells.refs import ColumnRef
from rocpr_cli.inputs.cells.spelling import (
    comparable_texts,
    in_natural_order,
    may_need_normalizing,
    normal_spelling,
)
from rocpr_cli.inputs.rows.groupings import SliceColumn
from rocpr_cli.inputs.rows.joined_block import JoinedBlock
from rocpr_cli.request.conditions import Bands

# A key is the slice's values with JOINER between them. Neither of these bytes occurs in UTF-8.
JOINER = b"\xff"
UNMATCHED = b"\xfe"  # the value of a row that has no match in the column's file

MISSING_TITLE = "(missing)"  # how reports show the empty value of a slice
ID_SEPARATOR = "\x1f"  # between the values of an id that has several columns
_ID_DIGITS = 7  # at most, so that a table indexed by id stays small
_NO_KEYS, _ONE_BLANK_KEY = from_bytes([]), from_bytes([b""])

# The slices of one block: an Arrow array of its distinct keys, or a numpy array of each row's id.
BlockSlices = Any


class Slices:
    """All the slices of a data set. A slice's number is its position in `keys`.

    `columns` and `groupings` have an item for each `--by`. `ids` holds the keys as integers if they
    are all ids, and is otherwise None.
    """

    def __init__(
        self,
        columns: Sequence[str],
        groupings: Sequence[object],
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
        """Return, for each column, every slice's value."""
        if self.ids is not None:
            return [self.keys.view(pa.large_string()).to_pylist()]
        keys = list(map(_decode, self.keys.to_pylist()))
        if len(self.columns) < 2:
            return [keys] if self.columns else []
        joiner = _decode(JOINER)
        return list(map(list, zip(*(key.split(joiner) for key in keys), strict=True)))

    @cached_property
    def spellings(self) -> list[list[str]]:
        """Return each column's distinct values. Ids give none, as they cannot be misspelt."""
        if self.ids is not None:
            return []
        unmatched = _decode(UNMATCHED)
        return [
            [cell for cell in dict.fromkeys(cells) if cell != unmatched] for cells in self.cells
        ]

    @cached_property
    def natural_order(self) -> Array:
        """Return the slices' numbers in report order, without the slices of unmatched rows."""
        if self.ids is not None:
            return self.ids.argsort()
        ranks = []
        for cells, distinct, grouping in zip(
            self.cells, self.spellings, self.groupings, strict=True
        ):
            ordered = (
                [*grouping.names, ""] if isinstance(grouping, Bands) else in_natural_order(distinct)
            )
            rank_by_value = dict(zip(ordered, range(len(ordered)), strict=True))
            ranks.append(np.array([rank_by_value.get(cell, -1) for cell in cells]))
        order: Array = np.lexsort(ranks[::-1])
        is_matched: Array = np.min(ranks, axis=0) >= 0
        return order[is_matched[order]]

    def in_order(self, mask: Array) -> Array:
        """Return the numbers of the slices for which `mask` is true, in natural order."""
        return self.natural_order[mask[self.natural_order]]

    def names(self, numbers: Array) -> "SliceNames":
        """Return the names of the slices with these numbers."""
        return SliceNames(self, numbers)

    def of_columns(self, by: Sequence[SliceColumn], span: slice) -> tuple["Slices", Array]:
        """Return the slices of the columns `by[span]` alone, and which of them each is in."""
        numbering = SliceNumbering(by[span])
        keys = from_bytes([JOINER.join(key.split(JOINER)[span]) for key in self.keys.to_pylist()])
        numbers = numbering.number([keys])[0] if by[span] else np.zeros(len(self), np.int32)
        return numbering.finish(), numbers

    def numbers_in(self, other: "Slices") -> Array:
        """Return each slice's number in another data set, or -1 if it is not there."""
        import pyarrow.compute as pc

        return to_numpy(
            pc.index_in(_normalize_keys(self.keys), _normalize_keys(other.keys)), np.int32, -1
        )


class SliceNames(Sequence[str]):
    """The names of some slices, such as `site=eu,sex=f`, each built only when it is needed."""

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
        """Return each column's value for the slice at this position."""
        return [cells[self.numbers.item(row)] for cells in self.slices.cells]

    @property
    def are_ordered(self) -> bool:
        """Return whether the slices are bands or periods, whose order means something."""
        return any(self.slices.groupings)

    def matching(self, typed: str) -> Array:
        """Return the positions of the slice with this name, ignoring spaces and column case."""
        columns = self.slices.columns
        parts = (rf"\s*(?i:{re.escape(column)})\s*=(.*?)" for column in columns)
        if (match := re.fullmatch(",".join(parts), typed, re.DOTALL)) is None:
            return np.empty(0, np.intp)
        is_match = np.ones(len(self.slices), bool)
        for cells, value in zip(self.slices.cells, match.groups(), strict=True):
            normal_cells = np.array(list(map(normal_spelling, cells)), object)
            is_blank = value.strip() == MISSING_TITLE and MISSING_TITLE not in cells
            is_match &= normal_cells == ("" if is_blank else normal_spelling(value))
        return is_match[self.numbers].nonzero()[0]


def _normalize_keys(keys: Arrow) -> Arrow:
    """Return the keys in their normal spelling, such as 7 for 7.0."""
    if not len(keys) or not may_need_normalizing(keys.view(pa.large_string())):
        return keys
    split_keys = (_decode(key).split(_decode(JOINER)) for key in keys.to_pylist())
    texts = (_decode(JOINER).join(map(normal_spelling, cells)) for cells in split_keys)
    return from_bytes([text.encode(errors="surrogateescape") for text in texts])


def normal_slice_name(name: str) -> str:
    """Return a slice's name in its normal spelling, to compare with those of another file."""
    return "".join(map(normal_spelling, re.split("([=,])", name)))


def _decode(key: bytes) -> str:
    return key.decode(errors="surrogateescape")


def slice_codes(
    block: JoinedBlock, by: Sequence[SliceColumn], kept: Array | None
) -> tuple[BlockSlices, Array | None]:
    """Return a block's slices, and each row's index among them, or None without `--by`.

    Only the `kept` rows must hold valid values.
    """
    if not by:
        return [b""], None
    import pyarrow.compute as pc

    columns = []
    for column in by:
        cells = column.cells(block, kept).view(pa.large_binary())
        if (absent := block.absent(column.ref)) is not None and absent.any():
            rows = np.where(absent, block.rows, np.arange(block.rows))
            cells = pa.concat_arrays([cells, from_bytes([UNMATCHED])]).take(from_numpy(rows))
        columns.append(cells)
    keys = columns[0]
    if len(by) > 1:
        keys = pc.binary_join_element_wise(*columns, from_bytes([JOINER])[0])
    elif _are_ids(keys):
        return to_numpy(keys.cast(pa.int32()), np.int32), np.arange(len(keys))
    encoded = keys.dictionary_encode()
    return encoded.dictionary, to_numpy(encoded.indices, np.int32)


def row_keys(
    block: JoinedBlock, ids: Sequence[ColumnRef], by: Sequence[SliceColumn], kept: Array | None
) -> tuple[Arrow, Array]:
    """Return each row's id and slice values as one key, and a mask of the blank ids."""
    import pyarrow.compute as pc

    texts = list(map(block.text, ids))
    is_blank = np.all([to_numpy(pc.binary_length(text), np.int64) == 0 for text in texts], axis=0)
    texts += [comparable_texts(column.cells(block, kept)) for column in by]
    if len(texts) > 1:
        texts = [pc.binary_join_element_wise(*texts, from_texts([ID_SEPARATOR])[0])]
    return as_keys(texts[0]), is_blank


def _are_ids(keys: Arrow) -> bool:
    """Return whether all keys are small whole numbers, without a sign or a leading zero."""
    if not len(keys):
        return False
    offsets, data = text_bytes(keys.view(pa.large_string()))
    lengths = np.diff(offsets)
    if not 0 < lengths.min() <= lengths.max() <= _ID_DIGITS:
        return False
    # The bytes are unsigned, so those below "0" wrap around and exceed 9 too.
    if (data[offsets[0] : offsets[-1]] - ord("0")).max() > 9:
        return False
    has_leading_zero = (data.take(offsets[:-1]) == ord("0")) & (lengths > 1)
    return not has_leading_zero.any()


def _as_keys(slices: BlockSlices) -> Arrow:
    """Return slices as an Arrow array of keys, converting ids to text."""
    if isinstance(slices, np.ndarray):
        return from_numpy(slices).cast(pa.large_string()).view(pa.large_binary())
    return slices


class _IdTable:
    """Numbers ids through an array indexed by id, which is far quicker than hashing."""

    def __init__(self) -> None:
        # Each id's number plus 1, or 0 if it is unseen. Pages that stay untouched cost no memory.
        self.numbers = np.zeros(10**_ID_DIGITS, np.int32)
        self.ids = [np.empty(0, np.int32)]
        self.count = 0

    def number(self, ids: Array) -> Array:
        """Return each id's slice number, giving new ids the next free ones."""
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
    """Gives each slice one number across all blocks, as it is first seen."""

    def __init__(self, by: Sequence[SliceColumn]) -> None:
        self.columns = [column.ref.column for column in by]
        self.groupings = [column.grouping for column in by]
        self._keys: Arrow = _NO_KEYS if by else _ONE_BLANK_KEY  # every spelling seen so far
        self._normal_keys = self._keys  # the same in their normal spelling
        # Each slice's first position in `_keys`. None until two spellings share a slice.
        self._first_keys: Array | None = None
        self._ids: _IdTable | None = None  # in place of the keys, while every key is an id

    def __len__(self) -> int:
        if self._ids:
            return self._ids.count
        return len(self._keys if self._first_keys is None else self._first_keys)

    @property
    def keys(self) -> Arrow:
        """Return one key for each slice, in the order of their numbers."""
        if self._ids:
            return _as_keys(np.concatenate(self._ids.ids))
        return (
            self._keys
            if self._first_keys is None
            else self._keys.take(from_numpy(self._first_keys))
        )

    @property
    def hashed(self) -> int:
        """Return how many known keys each call of `number` has to hash again."""
        return len(self._keys)

    def number(self, blocks: Sequence[BlockSlices]) -> list[Array]:
        """Return, for each block, the overall number of each of its slices."""
        if not self.columns or not blocks:
            return [np.zeros(1, np.int32)] * len(blocks)
        if not self.hashed and all(isinstance(block, np.ndarray) for block in blocks):
            self._ids = self._ids or _IdTable()
            return list(map(self._ids.number, blocks))
        known = self.keys if self._ids else self._keys
        encoded = pa.concat_arrays([known, *map(_as_keys, blocks)]).dictionary_encode()
        self._keys, self._ids = encoded.dictionary, None
        numbers = self._merge_spellings(to_numpy(encoded.indices, np.int32)[len(known) :])
        return np.split(numbers, np.cumsum([len(block) for block in blocks[:-1]], dtype=int))

    def _merge_spellings(self, key_numbers: Array) -> Array:
        """Turn key numbers into slice numbers, which spellings such as 7 and 7.0 share."""
        new = _normalize_keys(self._keys[len(self._normal_keys) :])
        self._normal_keys = pa.concat_arrays([self._normal_keys, new])
        if self._normal_keys.equals(self._keys):
            return key_numbers
        numbers = to_numpy(self._normal_keys.dictionary_encode().indices, np.int32)
        self._first_keys = np.unique(numbers, return_index=True)[1]
        return numbers.take(key_numbers)

    def finish(self) -> Slices:
        """Return the slices seen."""
        ids = np.concatenate(self._ids.ids) if self._ids else None
        return Slices(self.columns, self.groupings, self.keys, ids)
