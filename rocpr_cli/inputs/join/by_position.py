"""Pairing each section of the input with the rows of another file that stand in the same places."""

from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from rocpr_cli.inputs.cells.arrays import Array
from rocpr_cli.inputs.detect.columns import TRUTH
from rocpr_cli.inputs.join.sections import Cells, Section, Sections
from rocpr_cli.inputs.join.sides import Pairing, Partners, Side
from rocpr_cli.inputs.rows.where import Matches
from rocpr_cli.support.parts import Dealt, Parts


class Kept(NamedTuple):
    """How many rows of each section are kept, and the conditions whose values occur."""

    counts: list[int]
    conditions: Matches

    @property
    def edges(self) -> list[int]:
        return list(accumulate(self.counts, initial=0))


def filtered(side: Side, file: Sections) -> tuple[Parts[Pairing], Kept]:
    """Each section as yet with no partners."""
    pairings, found = file.parts.split(2, partial(_filter, side), file.firsts)
    counts, conditions = zip(*found.values(), strict=True)
    return pairings, Kept(list(counts), set().union(*conditions))


def _filter(side: Side, section: Section, first: int) -> tuple[Pairing, tuple[int, Matches]]:
    met: Matches = set()
    _, kept = side.open(section, first, met)
    return Pairing(kept, {}), (int(np.count_nonzero(kept)), met)


class Attached(NamedTuple):
    """The sections with one more file's rows, and how many of each are kept."""

    pairings: Parts[Pairing]
    counts: list[int]
    loses_rows: bool  # the other file's --where leaves out the partner of a kept row


def attach(
    pairings: Parts[Pairing], edges: list[int], side: Side, file: Sections, ranks: list[int] | None
) -> Attached:
    """By the rows' numbers. Or, given the `ranks` of the first kept row in each of the other
    file's sections, by their ranks among the kept rows, which `edges` then count too."""
    by_rank = ranks is not None
    work = partial(_deal, side, edges, by_rank)
    dealt = file.parts.map(work, file.firsts, (ranks or file.edges)[:-1])
    add = partial(_attach, side.file_role, by_rank)
    joined, found = pairings.split(2, add, dealt.exchange(len(pairings)))
    counts, losses = zip(*found.values(), strict=True)
    return Attached(joined, list(counts), any(losses))


_Piece = tuple[Cells, Array, Array]  # cells, their places in a section, and which are kept


def _deal(
    side: Side, edges: list[int], by_rank: bool, section: Section, first: int, place: int
) -> Dealt:
    opened, kept = side.open(section, first, set())
    dealt: dict[int, list[_Piece]] = {}
    for cells in opened:
        own, kept = kept[: cells.size], kept[cells.size :]
        rows = own.nonzero()[0] if by_rank else np.arange(cells.size)
        cuts = np.clip(np.subtract(edges, place), 0, len(rows))
        for to, (start, stop) in enumerate(pairwise(cuts.tolist())):
            if len(some := rows[start:stop]):
                places = np.arange(start, stop, dtype=np.int32) + (place - edges[to])
                dealt.setdefault(to, []).append(
                    (cells.only(side.columns).picked(some), places, own[some])
                )
        place += len(rows)
    return Dealt(map(dealt.get, range(len(edges) - 1)))


def _attach(
    file_role: str, by_rank: bool, pairing: Pairing, dealt: list[list[_Piece] | None]
) -> tuple[Pairing, tuple[int, bool]]:
    kept = pairing.kept
    rows = kept.nonzero()[0] if by_rank else np.arange(len(kept))
    theirs, pieces = np.ones(len(kept), bool), []
    for cells, places, own in (piece for one in dealt for piece in one or ()):
        pieces.append((cells, rows[places]))
        theirs[rows[places]] = own
    loses_rows = bool((kept & ~theirs).any())
    kept = kept & theirs if file_role == TRUTH else kept
    partners = {**pairing.partners, file_role: Partners.of(pieces, len(kept))}
    return Pairing(kept, partners), (int(np.count_nonzero(kept)), loses_rows)
