"""Matching the rows of files one to one, by ids compared as text.

Each file's rows are dealt out by id. Arrow's dictionary encoding matches those of each part, and
the other files' cells then go to the section of the input that their partners are in. So the
input keeps its order, and nothing is larger than a part.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from rocpr_cli.inputs.cells.arrays import Array, Arrow, from_numpy, from_texts, to_numpy
from rocpr_cli.inputs.cells.keys import BUCKETS, as_keys, buckets_of, rows_for_each
from rocpr_cli.inputs.cells.refs import BASELINE, DATA, TRUTH
from rocpr_cli.inputs.cells.spelling import comparable
from rocpr_cli.inputs.detect.read_plan import ReadPlan
from rocpr_cli.inputs.join.base import Disagreement, Join, JoinedPartitions, SharedColumn
from rocpr_cli.inputs.join.match import (
    JOINER,
    Examples,
    Findings,
    KeyedRows,
    match,
    refuse_repeats,
    repeats,
)
from rocpr_cli.inputs.join.partitioned import Cells, JoinInput, Partition, PartitionedFile, by_kind
from rocpr_cli.inputs.rows.view import Aligned, JoinedBlock
from rocpr_cli.inputs.rows.where import Matches
from rocpr_cli.support.diagnostics import diagnose
from rocpr_cli.support.partitions import ShuffleOutput
from rocpr_cli.support.prose import plural, quote

# Columns of the cells that are dealt. No column of a file has such a name.
_ID, _KEPT = " id", " kept"
_CROWDED = 4096  # rows of a section in one bucket
_MATCH_ROW_BYTES = 40  # what matching takes for each row, besides its cells
# Matching is quickest in parts that stay in cache, until their pieces become too many.
_IN_CACHE, _FEW_PARTS = 16 << 20, 160


class Dealing(NamedTuple):
    """What dealing a file's rows, or some of them, has shown."""

    first_blank: int | None  # the number of a kept row with no id
    kept: int
    conditions: Matches

    @classmethod
    def total(cls, parts: Sequence["Dealing"]) -> "Dealing":
        blanks = (part.first_blank for part in parts if part.first_blank is not None)
        conditions = set(chain.from_iterable(part.conditions for part in parts))
        return cls(next(blanks, None), sum(part.kept for part in parts), conditions)


class RightOnlyRows(NamedTuple):
    """Rows of the first other file that have no partner."""

    cells: list[Cells]
    are_excused: list[Array]  # the input has the id, on a row that --where leaves out

    def unless_excused(self, does_excuse: bool) -> list[Cells]:
        if not does_excuse:
            return self.cells
        return [one.picked((~own).nonzero()[0]) for one, own in zip(*self, strict=True)]


class Partners(NamedTuple):
    """Rows of another file, and for each row of a section the position of its own, or -1."""

    cells: list[Cells]
    positions: Array

    @classmethod
    def of(cls, pieces: Sequence[tuple[Cells, Array]], rows: int) -> "Partners":
        """From cells that each come with the rows of the section that they belong to."""
        index, joined, count = np.full(rows, -1, np.int32), [], 0
        for positions in by_kind([cells for cells, _ in pieces]):
            joined.append(Cells.joined([pieces[at][0] for at in positions]))
            owners = np.concatenate([pieces[at][1] for at in positions])
            index[owners] = np.arange(count, count + len(owners), dtype=np.int32)
            count += len(owners)
        return cls(joined, index)


class Pairing(NamedTuple):
    """The rows of a section of the input that are kept, and their partners by file role."""

    kept: Array
    partners: dict[str, Partners]

    def view(self, sides: Mapping[str, JoinInput], section: Partition, first: int) -> JoinedBlock:
        data = sides[DATA].whole(section, first)
        rows = None if self.kept.all() else self.kept.nonzero()[0]
        sources = {DATA: Aligned(data, rows)}
        for file_role, (cells, index) in self.partners.items():
            whole = sides[file_role].origin.whole(cells)
            sources[file_role] = Aligned(whole, index if rows is None else index[rows])
        return JoinedBlock(data.rows if rows is None else len(rows), sources, is_filtered=True)


class IdJoin(Join):
    """Pairs rows one to one by their ids. It uses up the sections that are not shared."""

    def views(
        self, files: Mapping[str, PartitionedFile], partition_bytes: int
    ) -> list[JoinedPartitions]:
        sides, data = self.sides(files), files[DATA]
        count = _part_count(files.values(), partition_bytes)
        received, dealings = [], {}
        for file_role, side in sides.items():
            file = files[file_role]
            parts = file.parts if file.is_shared else file.parts.consume()
            dealt, rest, summaries = parts.split(3, partial(_deal, side, count), file.firsts)
            received.append(dealt.shuffle(count))
            dealings[file_role] = Dealing.total(summaries.values())
            if file_role == DATA:
                sections = rest

        roles = list(sides)[1:]
        work = partial(_match_part, roles, np.array(data.edges), self.settings.drop_missing)
        dealt, spares, summaries = received[0].split(3, work, *received[1:])
        del received
        by_part = summaries.values()
        findings = {role: Findings.total([part[role] for part in by_part]) for role in roles}
        self._check(sides, dealings, findings)
        self.scan_stats.filtered = data.rows - findings[roles[-1]].kept

        sizes = np.diff(data.edges).tolist()
        pairings = dealt.shuffle(len(sections)).map(partial(_pairing, roles), sizes)
        del dealt
        if self.shared:
            compare = partial(_compare, sides, self.shared)
            self.check_agreement(list(sections.results(compare, pairings, data.firsts)))
        views = [
            JoinedPartitions(
                partial(_view, sides), sections.consume(), (pairings.consume(), data.firsts)
            )
        ]
        first = findings[roles[0]]
        if (first.unexcused if first.does_excuse else first.right_only).ids:
            views.append(
                JoinedPartitions(partial(_spare_view, sides, roles[0], first.does_excuse), spares)
            )
        return views

    def _check(
        self,
        sides: Mapping[str, JoinInput],
        dealings: Mapping[str, Dealing],
        findings: Mapping[str, Findings],
    ) -> None:
        drops_missing = self.settings.drop_missing
        for role, side in sides.items():
            self.check_filter(side, dealings[role].kept, dealings[role].conditions)
            if (blank := dealings[role].first_blank) is not None:
                raise side.origin.error(blank, f"no id in column {quote(side.ids[0])}")
            if role == DATA:
                continue
            purpose = "labels from" if role == TRUTH else "paired with"
            self.notes.append(f"{purpose} {side.title} by {', '.join(self.ids)}")
            findings[role].check(sides[DATA], side, drops_missing)
            if role == BASELINE and findings[role].lost:
                rows = plural(findings[role].lost, "row")
                lost = diagnose("unpaired_rows.where", rows=rows, baseline=side.title)
                self.warnings.append(lost.unless_named(drops_missing, "--drop-missing"))


def _view(
    sides: Mapping[str, JoinInput], section: Partition, pairing: Pairing, first: int
) -> JoinedBlock:
    return pairing.view(sides, section, first)


def _compare(
    sides: Mapping[str, JoinInput],
    shared: Sequence[SharedColumn],
    section: Partition,
    pairing: Pairing,
    first: int,
) -> list[Disagreement]:
    view = pairing.view(sides, section, first)
    return [column.compare(view, first) for column in shared]


def _spare_view(
    sides: Mapping[str, JoinInput], owner: str, does_excuse: bool, spares: RightOnlyRows
) -> JoinedBlock:
    """Rows that only another file has, so that they are dropped and counted too."""
    cells = sides[owner].origin.whole(spares.unless_excused(does_excuse))
    nobody = np.full(cells.rows, -1)
    sources = {role: Aligned(side.origin.whole([]), nobody) for role, side in sides.items()}
    sources[owner] = Aligned(cells, np.arange(cells.rows))
    return JoinedBlock(cells.rows, sources, is_filtered=True)


def refuse_repeated_ids(
    file: PartitionedFile, ids: Sequence[str], read_plan: ReadPlan, partition_bytes: int
) -> None:
    """Among the rows of one slice that --where keeps."""
    side = JoinInput(DATA, file.origin, file.rows, ids, (), read_plan.where, read_plan.by)
    count = _part_count([file], partition_bytes)
    dealt, _, _ = file.parts.consume().split(3, partial(_deal, side, count), file.firsts)
    refuse_repeats(side, Examples.total(list(dealt.shuffle(count).results(_repeats_in))))


def _repeats_in(dealt: list[list[Cells]]) -> Examples:
    return repeats(_gathered(dealt, is_in_order=False)[1])


def _part_count(files: Iterable[PartitionedFile], partition_bytes: int) -> int:
    size = sum(file.size + _MATCH_ROW_BYTES * file.rows for file in files)
    return min(max(size // partition_bytes, min(size // _IN_CACHE, _FEW_PARTS), 1), BUCKETS)


def _deal(
    side: JoinInput, count: int, section: Partition, first: int
) -> tuple[ShuffleOutput, Partition, Dealing]:
    met: Matches = set()
    opened, kept = side.open(section, first, met)
    dealt = ShuffleOutput([] for _ in range(count))
    blanks: list[int] = []
    start = 0
    for cells in opened:
        own, start = kept[start : start + cells.size], start + cells.size
        ids, is_blank = _ids_of(side, cells, own)
        assert cells.numbers is not None
        blanks += cells.numbers[is_blank & own][:1].tolist()
        carried = cells.only(() if side.file_role == DATA else side.columns)
        keyed = carried._replace(columns={**carried.columns, _ID: ids})
        if side.filters:
            keyed.columns[_KEPT] = from_numpy(own)
        for pieces, piece in zip(dealt, _pieces(keyed, own, count), strict=True):
            pieces += piece
    rest = [cells.only(side.columns) for cells in section] if side.file_role == DATA else []
    return dealt, rest, Dealing(next(iter(blanks), None), int(np.count_nonzero(kept)), met)


def _ids_of(side: JoinInput, cells: Cells, kept: Array) -> tuple[Arrow, Array]:
    """Each row's id as one text, and whether it is blank."""
    (block,) = side.origin.whole([cells]).blocks
    parts = list(map(block.text, side.ids))
    is_blank = np.all([to_numpy(pc.binary_length(part), np.int64) == 0 for part in parts], axis=0)
    parts += (comparable(one.cells(JoinedBlock.of(block), kept)) for one in side.slices)
    if len(parts) > 1:
        parts = [pc.binary_join_element_wise(*parts, from_texts([JOINER])[0])]
    return as_keys(parts[0]), is_blank


def _pieces(keyed: Cells, kept: Array, count: int) -> Iterable[list[Cells]]:
    if count == 1:
        return [[keyed]]
    buckets = buckets_of(keyed.columns[_ID])
    if np.bincount(buckets).max() > _CROWDED:
        # One id on many rows would all go to one part. Two of them tell all that there is to know.
        codes = (
            to_numpy(keyed.columns[_ID].dictionary_encode().indices, np.int32) * np.int64(2) + kept
        )
        order = codes.argsort(kind="stable")
        is_third = np.append([False, False], codes[order[2:]] == codes[order[:-2]])
        rows = np.sort(order[~is_third])
        keyed, buckets = keyed.picked(rows), buckets[rows]
    by_part = rows_for_each(buckets % np.uint16(count), count)
    return ([keyed.picked(rows)] if len(rows) else [] for rows in by_part)


def _gathered(dealt: list[list[Cells]], is_in_order: bool) -> tuple[list[Cells], KeyedRows]:
    """A part's rows of one file: by kind without their ids, and all together as ids."""
    pieces = list(chain(*dealt))
    kinds = [Cells.joined([pieces[at] for at in own]) for own in by_kind(pieces, is_in_order)]
    ids = [cells.columns.pop(_ID) for cells in kinds]
    kept = [
        to_numpy(cells.columns.pop(_KEPT), bool)
        if _KEPT in cells.columns
        else np.ones(cells.size, bool)
        for cells in kinds
    ]
    numbers = np.concatenate([np.empty(0, np.int32), *(cells.numbers for cells in kinds)])
    return kinds, KeyedRows(ids, numbers, np.concatenate([np.empty(0, bool), *kept]))


class _Paired(NamedTuple):
    """What one part has found for one section: its kept rows, and their partners by file role."""

    rows: Array
    partners: dict[str, list[tuple[Cells, Array]]]


def _match_part(
    roles: Sequence[str],
    edges: Array,
    keeps_spares: bool,
    input_rows: list[list[Cells]],
    *others: list[list[Cells]],
) -> tuple[ShuffleOutput, RightOnlyRows, dict[str, Findings]]:
    _, ours = _gathered(input_rows, is_in_order=True)
    spares, findings, partners = RightOnlyRows([], []), {}, {}
    for role, dealt in zip(roles, others, strict=True):
        kinds, theirs = _gathered(dealt, is_in_order=False)
        found, findings[role] = match(ours, theirs)
        ours, partners[role] = ours._replace(kept=found.kept), (kinds, found.partner)
        if keeps_spares and role == roles[0]:
            for cells, rows, places in _by_kind(kinds, found.right_only):
                spares.cells.append(cells.picked(rows))
                spares.are_excused.append(found.is_excused[places])
    kept = ours.kept.nonzero()[0]
    numbers = ours.numbers[kept]
    cuts = numbers.searchsorted(edges).tolist()
    by_section = ShuffleOutput()
    for first, start, stop in zip(edges.tolist(), cuts, cuts[1:], strict=False):
        own = numbers[start:stop] - first
        pieces = {
            role: [
                (cells.picked(rows), own[places])
                for cells, rows, places in _by_kind(kinds, partner[kept[start:stop]])
            ]
            for role, (kinds, partner) in partners.items()
        }
        by_section.append(_Paired(own, pieces) if len(own) else None)
    return by_section, spares, findings


def _by_kind(kinds: list[Cells], rows: Array) -> Iterable[tuple[Cells, Array, Array]]:
    """For rows that count through all kinds: each kind's, and their places among those given."""
    start = 0
    for cells in kinds:
        if len(places := ((rows >= start) & (rows < start + cells.size)).nonzero()[0]):
            yield cells, rows[places] - start, places
        start += cells.size


def _pairing(roles: Sequence[str], dealt: list[_Paired | None], rows: int) -> Pairing:
    found = [one for one in dealt if one is not None]
    kept = np.zeros(rows, bool)
    for one in found:
        kept[one.rows] = True
    pieces = {role: [piece for one in found for piece in one.partners[role]] for role in roles}
    return Pairing(kept, {role: Partners.of(own, rows) for role, own in pieces.items()})
