"""Matching the rows of two files by id within one partition, and counting the ids at fault.

The shuffle in `by_id` brings equal ids into one partition, so the counts of all partitions add up.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rocpr_cli.inputs.cells.arrays import (
    Array,
    Arrow,
    from_numpy,
    texts_of,
    to_numpy,
    to_single_array,
)
from rocpr_cli.inputs.cells.keys import as_texts, hashes_of, in_same_form
from rocpr_cli.inputs.join.partitioned import JoinInput
from rocpr_cli.inputs.rows.slices import ID_SEPARATOR
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import listing, plural, quote

_MAX_EXAMPLES = 3


class IdExample(NamedTuple):
    """An id to show in an error message."""

    row_number: int  # of the first row that has it
    text: str
    error_row_number: int  # the row to point at, which for a duplicate id is the second


class FaultyIds(NamedTuple):
    """The number of ids that have some fault, and the first few of them in file order."""

    total: int = 0
    examples: Sequence[IdExample] = ()

    @classmethod
    def combine(cls, by_partition: Sequence["FaultyIds"]) -> "FaultyIds":
        examples = sorted(example for faulty in by_partition for example in faulty.examples)
        return cls(sum(faulty.total for faulty in by_partition), examples[:_MAX_EXAMPLES])

    def __str__(self) -> str:
        ids = listing(quote(example.text.replace(ID_SEPARATOR, "/")) for example in self.examples)
        return f"{ids}, ..." if self.total > _MAX_EXAMPLES else ids


class KeyedRows(NamedTuple):
    """The ids of one file's rows in one partition."""

    ids: list[Arrow]  # the chunks of one column, as `as_keys` gives them
    row_numbers: Array
    kept: Array  # for each row, whether --where keeps it

    def faulty_ids(self, positions: Array, error_positions: Array | None = None) -> FaultyIds:
        """Summarise the ids at `positions`. An error points there, or at `error_positions`."""
        if not len(positions):
            return FaultyIds()
        if error_positions is None:
            error_positions = positions
        earliest = self.row_numbers[positions].argsort()[:_MAX_EXAMPLES]
        keys = pa.concat_arrays(in_same_form(self.ids)).take(from_numpy(positions[earliest]))
        examples = map(
            IdExample,
            self.row_numbers[positions[earliest]].tolist(),
            texts_of(as_texts(keys)),
            self.row_numbers[error_positions[earliest]].tolist(),
        )
        return FaultyIds(len(positions), list(examples))


class MatchStats(NamedTuple):
    """The faults and counts from matching the left file with one right file.

    A row or an id is kept if it passes --where, and filtered if it does not.
    """

    left_duplicates: FaultyIds
    right_duplicates: FaultyIds
    left_only: FaultyIds  # kept on the left, and on no right row
    right_only: FaultyIds  # kept on the right, and on no kept left row
    strictly_right_only: FaultyIds  # of those, the ids that no filtered left row has either
    kept_rows: int  # left rows that neither file's --where filters
    lost_rows: int  # kept left rows whose partner is filtered
    filtered_rows_with_kept_id: int  # filtered left rows whose id a kept left row has too

    @classmethod
    def combine(cls, by_partition: Sequence["MatchStats"]) -> "MatchStats":
        return cls._make(
            FaultyIds.combine(values) if isinstance(values[0], FaultyIds) else sum(values)
            for values in zip(*by_partition, strict=True)
        )

    @property
    def filter_splits_ids(self) -> bool:
        """Whether --where keeps some ids and filters others, as `split=test` does.

        The right file may then have the filtered ids too. By contrast, `model=a` picks one of
        several sets of the same ids, and that set should have every id of the right file.
        """
        return not self.filtered_rows_with_kept_id

    @property
    def unexpected_right_only(self) -> FaultyIds:
        """The right-only ids that --where does not account for."""
        return self.strictly_right_only if self.filter_splits_ids else self.right_only

    def check(self, left: JoinInput, right: JoinInput, drop_missing: bool, advice: str) -> None:
        """Raise InputError for duplicate ids, or for ids that only one file has.

        `drop_missing` allows the latter, unless no id matches at all. If `advice` is not empty,
        it is the remedy that the error suggests for unmatched ids.
        """
        refuse_duplicates(left, self.left_duplicates)
        refuse_duplicates(right, self.right_duplicates)
        right_only = self.unexpected_right_only
        matches_none = self.left_only.total == self.kept_rows
        if (self.left_only.total or right_only.total) and (matches_none or not drop_missing):
            faults = [
                f"{plural(ids.total, 'id')} only in {file.title} ({ids})"
                for file, ids in ((left, self.left_only), (right, right_only))
                if ids.total
            ]
            remedy = "--drop-missing leaves them out"
            if matches_none:
                remedy = "check --id; ids are compared as text, so 7 is not 7.0 or 007"
            raise InputError(
                left.title, f"the ids do not match: {'; '.join(faults)}; {advice or remedy}"
            )


class Match(NamedTuple):
    """How the rows of two files pair up. Positions count within the partition."""

    partners: Array  # for each left row, the position of its right row, or -1
    kept: Array  # for each left row, whether it passes the --where of both files
    right_only: Array  # the positions of the kept right rows that have no partner
    is_filtered_on_left: Array  # for each of those, whether a filtered left row has its id


def match(left: KeyedRows, right: KeyedRows) -> tuple[Match, MatchStats]:
    """Pair each left row with the kept right row that has the same id."""
    left_codes, right_codes, id_count = _factorize(left, right)
    left_by_code, left_duplicates = _index_by_code(left, left_codes, id_count)
    right_by_code, right_duplicates = _index_by_code(right, right_codes, id_count)
    partners, kept = right_by_code.take(left_codes), left.kept
    if not right.kept.all():  # a left row whose partner is filtered is filtered with it
        is_on_right = np.zeros(id_count, bool)
        is_on_right[right_codes] = True
        kept = kept & ((partners >= 0) | ~is_on_right[left_codes])
    filtered_codes = left_codes[~left.kept]
    is_filtered_code = np.zeros(id_count, bool)
    is_filtered_code[filtered_codes] = True
    right_only = (right.kept & (left_by_code.take(right_codes) < 0)).nonzero()[0]
    is_filtered_on_left = is_filtered_code[right_codes[right_only]]
    stats = MatchStats(
        left_duplicates,
        right_duplicates,
        left_only=left.faulty_ids((kept & (partners < 0)).nonzero()[0]),
        right_only=right.faulty_ids(right_only),
        strictly_right_only=right.faulty_ids(right_only[~is_filtered_on_left]),
        kept_rows=int(np.count_nonzero(kept)),
        lost_rows=int(np.count_nonzero(left.kept & ~kept)),
        filtered_rows_with_kept_id=int(np.count_nonzero(left_by_code[filtered_codes] >= 0)),
    )
    return Match(partners, kept, right_only, is_filtered_on_left), stats


def find_duplicates(rows: KeyedRows) -> FaultyIds:
    """Return the ids that are on more than one kept row."""
    no_rows = KeyedRows([], rows.row_numbers[:0], rows.kept[:0])
    codes, _, id_count = _factorize(rows, no_rows)
    return _index_by_code(rows, codes, id_count)[1]


def refuse_duplicates(file: JoinInput, duplicates: FaultyIds) -> None:
    """Raise InputError if there are any duplicate ids."""
    if duplicates.total:
        raise file.origin.error(
            duplicates.examples[0].error_row_number,
            f"{plural(duplicates.total, 'id')} on more than one row ({duplicates}); each must be"
            " unique: add another --id column, or filter with --where",
        )


def _factorize(left: KeyedRows, right: KeyedRows) -> tuple[Array, Array, int]:
    """Number the distinct ids. Return the left rows' codes, the right rows', and the id count."""
    right_rows = len(right.kept)
    ids = pa.chunked_array(in_same_form([*right.ids, *left.ids]))
    if len(ids) == 2 * right_rows > 0:  # files mostly match one to one, which is quicker to show
        partners = _one_to_one(*map(to_single_array, (ids[right_rows:], ids[:right_rows])))
        if partners is not None:
            return partners, np.arange(right_rows, dtype=np.int32), right_rows
    encoded = ids.dictionary_encode()
    codes = np.concatenate(
        [np.empty(0, np.int32), *(to_numpy(chunk.indices, np.int32) for chunk in encoded.chunks)]
    )
    return codes[right_rows:], codes[:right_rows], int(codes.max(initial=-1)) + 1


def _one_to_one(left: Arrow, right: Arrow) -> Array | None:
    """Return the position in `right` of each id of `left`, if both have the same distinct ids.

    Both are sorted by hash, which takes half as long as a hash table. So the result is also None
    in the rare case that two ids have the same hash.
    """
    position_mask = np.uint64((1 << len(left).bit_length()) - 1)
    positions = np.arange(len(left), dtype=np.uint64)
    left_words, right_words = (hashes_of(ids) & ~position_mask | positions for ids in (left, right))
    left_words.sort()
    right_words.sort()
    if ((right_words[1:] ^ right_words[:-1]) <= position_mask).any():
        return None
    partners = np.empty(len(left), np.int32)
    partners[(left_words & position_mask).view(np.int64)] = right_words & position_mask
    return partners if right.take(from_numpy(partners)).equals(left) else None


def _index_by_code(rows: KeyedRows, codes: Array, id_count: int) -> tuple[Array, FaultyIds]:
    """Return the position of a kept row for each id code (-1 if none), and the duplicate ids."""
    kept = rows.kept.nonzero()[0]
    positions = np.full(id_count, -1, np.int32)
    positions[codes if len(kept) == len(codes) else codes[kept]] = kept
    if np.count_nonzero(positions >= 0) == len(kept):
        return positions, FaultyIds()
    kept = kept[np.lexsort((rows.row_numbers[kept], codes[kept]))]
    _, starts, counts = np.unique(codes[kept], return_index=True, return_counts=True)
    duplicate_starts = starts[counts > 1]
    return positions, rows.faulty_ids(kept[duplicate_starts], kept[duplicate_starts + 1])
