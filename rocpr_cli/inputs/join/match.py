"""Matching some rows of two files by id, and the faults that this finds over all rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rocpr_cli.inputs.cells.arrays import Array, Arrow, from_numpy, texts_of, to_numpy
from rocpr_cli.inputs.cells.keys import alike, as_texts
from rocpr_cli.inputs.join.partitioned import JoinInput
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import listing, plural, quote

JOINER = "\x1f"
_SHOWN = 3


class Examples(NamedTuple):
    """How many ids have some fault, and the first few: each one's row, text and row to blame."""

    ids: int = 0
    firsts: Sequence[tuple[int, str, int]] = ()

    @classmethod
    def total(cls, parts: Sequence["Examples"]) -> "Examples":
        firsts = sorted(one for part in parts for one in part.firsts)
        return cls(sum(part.ids for part in parts), firsts[:_SHOWN])

    def __str__(self) -> str:
        listed = listing(quote(text.replace(JOINER, "/")) for _, text, _ in self.firsts)
        return f"{listed}, ..." if self.ids > _SHOWN else listed


class KeyedRows(NamedTuple):
    """Some of one file's rows, each with its id as one text."""

    ids: list[Arrow]  # as keys, end to end
    numbers: Array
    kept: Array  # by --where

    def examples(self, rows: Array, blamed: Array | None = None) -> Examples:
        if not len(rows):
            return Examples()
        firsts = self.numbers[rows].argsort()[:_SHOWN]
        texts = texts_of(as_texts(pa.concat_arrays(alike(self.ids)).take(from_numpy(rows[firsts]))))
        numbers = (
            self.numbers[own[firsts]].tolist() for own in (rows, rows if blamed is None else blamed)
        )
        return Examples(len(rows), list(zip(next(numbers), texts, next(numbers), strict=True)))


class Findings(NamedTuple):
    """What matching the input with one other file has shown."""

    our_repeats: Examples
    their_repeats: Examples
    left_only: Examples  # ours, with no partner
    right_only: Examples  # theirs, with no partner
    unexcused: Examples  # of those, the ids that the input does not have at all
    kept: int  # of ours
    lost: int  # of ours, to their --where
    shared_with_left_out: int  # our rows that --where leaves out, though it keeps their id

    @classmethod
    def total(cls, parts: Sequence["Findings"]) -> "Findings":
        columns = zip(*parts, strict=True)
        return cls._make(
            Examples.total(c) if isinstance(c[0], Examples) else sum(c) for c in columns
        )

    @property
    def does_excuse(self) -> bool:
        """--where may split the ids (split=test), or pick one full set of them (model=a)."""
        return not self.shared_with_left_out

    def check(self, ours: JoinInput, theirs: JoinInput, drop_missing: bool) -> None:
        refuse_repeats(ours, self.our_repeats)
        refuse_repeats(theirs, self.their_repeats)
        right_only = self.unexcused if self.does_excuse else self.right_only
        matches_none = self.left_only.ids == self.kept
        if (self.left_only.ids or right_only.ids) and (matches_none or not drop_missing):
            faults = [
                f"{plural(examples.ids, 'id')} only in {side.title} ({examples})"
                for side, examples in ((ours, self.left_only), (theirs, right_only))
                if examples.ids
            ]
            remedy = "--drop-missing leaves them out"
            if matches_none:
                remedy = "check --id; ids are compared as text, so 7 is not 7.0 or 007"
            raise InputError(ours.title, f"the ids do not match: {'; '.join(faults)}; {remedy}")


def refuse_repeats(side: JoinInput, repeated: Examples) -> None:
    if repeated.ids:
        raise side.origin.error(
            repeated.firsts[0][2],
            f"{plural(repeated.ids, 'id')} on more than one row ({repeated}); each must be"
            " unique: add another --id column, or filter with --where",
        )


def repeats(rows: KeyedRows) -> Examples:
    codes, _, size = _codes(rows, KeyedRows([], rows.numbers[:0], rows.kept[:0]))
    return _positions(rows, codes, size)[1]


class Match(NamedTuple):
    """How some rows of two files pair up."""

    partner: Array  # for each of our rows, their row, or -1
    kept: Array  # our rows that neither side's --where has left out
    right_only: Array  # their rows that have no partner
    is_excused: Array  # for each of those, whether we have its id on a row that is left out


def match(ours: KeyedRows, theirs: KeyedRows) -> tuple[Match, Findings]:
    our_codes, their_codes, size = _codes(ours, theirs)
    our_rows, our_repeats = _positions(ours, our_codes, size)
    their_rows, their_repeats = _positions(theirs, their_codes, size)
    partner, kept = their_rows.take(our_codes), ours.kept
    if not theirs.kept.all():
        is_known = np.zeros(size, bool)
        is_known[their_codes] = True
        kept = kept & ((partner >= 0) | ~is_known[our_codes])
    left_out = our_codes[~ours.kept]
    is_left_out = np.zeros(size, bool)
    is_left_out[left_out] = True
    right_only = (theirs.kept & (our_rows.take(their_codes) < 0)).nonzero()[0]
    is_excused = is_left_out[their_codes[right_only]]
    findings = Findings(
        our_repeats,
        their_repeats,
        ours.examples((kept & (partner < 0)).nonzero()[0]),
        theirs.examples(right_only),
        theirs.examples(right_only[~is_excused]),
        int(np.count_nonzero(kept)),
        int(np.count_nonzero(ours.kept & ~kept)),
        int(np.count_nonzero(our_rows[left_out] >= 0)),
    )
    return Match(partner, kept, right_only, is_excused), findings


def _codes(ours: KeyedRows, theirs: KeyedRows) -> tuple[Array, Array, int]:
    """A number for each id, the same in both; and how many there are."""
    encoded = pa.chunked_array(alike([*theirs.ids, *ours.ids])).dictionary_encode()
    codes = np.concatenate(
        [np.empty(0, np.int32), *(to_numpy(c.indices, np.int32) for c in encoded.chunks)]
    )
    return codes[len(theirs.kept) :], codes[: len(theirs.kept)], int(codes.max(initial=-1)) + 1


def _positions(file: KeyedRows, codes: Array, size: int) -> tuple[Array, Examples]:
    """A kept row that has each id, or -1; and the ids that several have."""
    rows = file.kept.nonzero()[0]
    positions = np.full(size, -1, np.int32)
    positions[codes if len(rows) == len(codes) else codes[rows]] = rows
    if np.count_nonzero(positions >= 0) == len(rows):
        return positions, Examples()
    rows = rows[np.lexsort((file.numbers[rows], codes[rows]))]
    _, firsts, times = np.unique(codes[rows], return_index=True, return_counts=True)
    return positions, file.examples(rows[firsts[times > 1]], rows[firsts[times > 1] + 1])
