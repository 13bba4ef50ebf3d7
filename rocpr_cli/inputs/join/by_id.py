"""Joining files one to one by ids, which are compared as text.

This is a hash join with two shuffles. The first sends every file's rows to hash partitions, in
which equal ids meet and are matched. The second sends each matched right row to the partition of
the input that its partner is in. So the input keeps its order, and no step holds a whole file.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from rocpr_cli.inputs.cells.arrays import Array, Arrow, from_numpy, to_numpy
from rocpr_cli.inputs.cells.keys import BUCKETS, buckets_of, rows_by_partition
from rocpr_cli.inputs.cells.refs import BASELINE, DATA, TRUTH, ColumnRef
from rocpr_cli.inputs.detect.read_plan import ReadPlan
from rocpr_cli.inputs.join.base import (
    OTHER_FOLDS_ADVICE,
    Disagreement,
    Join,
    JoinedPartitions,
    SharedColumn,
)
from rocpr_cli.inputs.join.match import (
    FaultyIds,
    KeyedRows,
    MatchStats,
    find_duplicates,
    match,
    refuse_duplicates,
)
from rocpr_cli.inputs.join.partitioned import (
    JoinInput,
    Partition,
    PartitionedFile,
    RowBatch,
    group_by_schema,
)
from rocpr_cli.inputs.rows.joined_block import AlignedCells, JoinedBlock
from rocpr_cli.inputs.rows.slices import row_keys
from rocpr_cli.inputs.rows.where import FilterMatches
from rocpr_cli.support.diagnostics import diagnose
from rocpr_cli.support.partitions import ShuffleOutput
from rocpr_cli.support.prose import plural, quote

# Extra columns of the shuffled rows. No column of a file has such a name.
_ID, _KEPT = " id", " kept"
_SKEWED_BUCKET_ROWS = 4096  # more of a partition's rows in one bucket suggest a duplicate id
_MATCH_ROW_BYTES = 40  # the memory that matching takes for each row, besides its cells
# Matching is fastest in partitions that fit the CPU cache, until the shuffle has too many pieces.
_CACHE_BYTES = 16 << 20
_MAX_CACHE_SIZED_PARTITIONS = 160

# One file's rows in one hash partition: the batches that each of the file's partitions sent there.
_ShuffledRows = list[list[RowBatch]]
# Right rows, and for each the position of its partner in a partition of the input.
_MatchedBatch = tuple[RowBatch, Array]


class _IdScan(NamedTuple):
    """What reading the ids of a file, or of one of its partitions, has found."""

    first_blank_row: int | None  # the number of the first kept row that has no id
    kept_rows: int
    matches: FilterMatches  # the --where values that occur

    @classmethod
    def combine(cls, scans: Sequence["_IdScan"]) -> "_IdScan":
        blank_rows = (scan.first_blank_row for scan in scans if scan.first_blank_row is not None)
        matches = set(chain.from_iterable(scan.matches for scan in scans))
        return cls(next(blank_rows, None), sum(scan.kept_rows for scan in scans), matches)


class RightOnlyRows(NamedTuple):
    """The rows of the first right file that have no partner, in one hash partition."""

    batches: list[RowBatch]
    is_filtered_on_left: list[Array]  # a mask for each batch, as in `Match`

    def unexpected(self, filter_splits_ids: bool) -> list[RowBatch]:
        """Return the rows that --where does not account for. See `MatchStats`."""
        if not filter_splits_ids:
            return self.batches
        return [
            batch.take((~is_filtered).nonzero()[0])
            for batch, is_filtered in zip(self.batches, self.is_filtered_on_left, strict=True)
        ]


class _MatchedPiece(NamedTuple):
    """What one hash partition sends back to one partition of the input."""

    kept_positions: Array  # in that partition of the input
    right_rows: dict[str, list[_MatchedBatch]]  # by file role


class _Partners(NamedTuple):
    """The rows of one right file that match a partition of the input."""

    batches: list[RowBatch]
    positions: Array  # for each left row, its partner's position in all the batches, or -1

    @classmethod
    def of(cls, matched: Sequence[_MatchedBatch], left_rows: int) -> "_Partners":
        positions = np.full(left_rows, -1, np.int32)
        batches, start = [], 0
        for group in group_by_schema([batch for batch, _ in matched]):
            batches.append(RowBatch.concat([matched[index][0] for index in group]))
            left_positions = np.concatenate([matched[index][1] for index in group])
            stop = start + len(left_positions)
            positions[left_positions] = np.arange(start, stop, dtype=np.int32)
            start = stop
        return cls(batches, positions)


class _Pairing(NamedTuple):
    """The result of the join for one partition of the input."""

    kept: Array  # for each row, whether it passes the --where of every file
    partners: dict[str, _Partners]  # by file role


class IdJoin(Join):
    """Pairs rows one to one by their ids. It frees the partitions of files that are not shared."""

    def joined_partitions(
        self, files: Mapping[str, PartitionedFile], partition_bytes: int
    ) -> list[JoinedPartitions]:
        inputs, left = self.join_inputs(files), files[DATA]
        right_roles = list(inputs)[1:]

        # Shuffle every file by id.
        count = _hash_partition_count(files.values(), partition_bytes)
        shuffled, scans = [], {}
        for role, join_input in inputs.items():
            file = files[role]
            stored = file.partitions if file.is_shared else file.partitions.consume()
            split_by_id = partial(_split_by_id, join_input, count)
            outgoing, unshuffled, partition_scans = stored.split(3, split_by_id, file.first_rows)
            shuffled.append(outgoing.shuffle(count))
            scans[role] = _IdScan.combine(partition_scans.values())
            if role == DATA:
                left_partitions = unshuffled

        # Match the ids in each hash partition.
        edges, drop_missing = np.array(left.edges), self.settings.drop_missing
        match_partition = partial(_match_partition, right_roles, edges, drop_missing)
        outgoing, right_only, partition_stats = shuffled[0].split(3, match_partition, *shuffled[1:])
        del shuffled
        all_stats = partition_stats.values()
        stats = {
            role: MatchStats.combine([by_role[role] for by_role in all_stats])
            for role in right_roles
        }
        self._check(inputs, scans, stats)
        self.scan_stats.filtered = left.rows - stats[right_roles[-1]].kept_rows

        # Shuffle the matched rows back to the input's partitions.
        pairings = outgoing.shuffle(len(left_partitions)).map(
            partial(_collect_pairing, right_roles), np.diff(edges).tolist()
        )
        del outgoing
        if self.shared:
            compare = partial(_compare_shared_columns, inputs, self.shared)
            self.check_agreement(list(left_partitions.results(compare, pairings, left.first_rows)))
        arguments = pairings.consume(), left.first_rows
        joined = [
            JoinedPartitions(partial(_joined_block, inputs), left_partitions.consume(), arguments)
        ]
        role = right_roles[0]
        if stats[role].unexpected_right_only.total:
            make_block = partial(_right_only_block, inputs, role, stats[role].filter_splits_ids)
            joined.append(JoinedPartitions(make_block, right_only))
        return joined

    def _check(
        self,
        inputs: Mapping[str, JoinInput],
        scans: Mapping[str, _IdScan],
        stats: Mapping[str, MatchStats],
    ) -> None:
        """Refuse blank, duplicate and unmatched ids, and record the join's notes and warnings."""
        drop_missing = self.settings.drop_missing
        for role, file in inputs.items():
            self.check_filter(file, scans[role].kept_rows, scans[role].matches)
            if (blank_row := scans[role].first_blank_row) is not None:
                raise file.origin.error(blank_row, f"no id in column {quote(file.id_columns[0])}")
            if role == DATA:
                continue
            purpose = "labels from" if role == TRUTH else "paired with"
            self.notes.append(f"{purpose} {file.title} by {', '.join(self.id_columns)}")
            advice = OTHER_FOLDS_ADVICE if self.settings.folds and role == BASELINE else ""
            stats[role].check(inputs[DATA], file, drop_missing, advice)
            if role == BASELINE and stats[role].lost_rows:
                rows = plural(stats[role].lost_rows, "row")
                warning = diagnose("unpaired_rows.where", rows=rows, baseline=file.title)
                self.warnings.append(warning.unless_named(drop_missing, "--drop-missing"))


def refuse_duplicate_ids(
    file: PartitionedFile, ids: Sequence[str], read_plan: ReadPlan, partition_bytes: int
) -> None:
    """Raise InputError if two kept rows of one slice have the same values in the `ids` columns."""
    join_input = JoinInput(DATA, file.origin, file.rows, ids, (), read_plan.where, read_plan.by)
    count = _hash_partition_count([file], partition_bytes)
    split_by_id = partial(_split_by_id, join_input, count)
    outgoing, _, _ = file.partitions.consume().split(3, split_by_id, file.first_rows)
    duplicates = list(outgoing.shuffle(count).results(_duplicates_in))
    refuse_duplicates(join_input, FaultyIds.combine(duplicates))


def _duplicates_in(shuffled: _ShuffledRows) -> FaultyIds:
    _, keyed_rows = _concat_shuffled(shuffled, keep_order=False)
    return find_duplicates(keyed_rows)


# The shuffle by id


def _hash_partition_count(files: Iterable[PartitionedFile], partition_bytes: int) -> int:
    size = sum(file.size + _MATCH_ROW_BYTES * file.rows for file in files)
    count_for_cache = min(size // _CACHE_BYTES, _MAX_CACHE_SIZED_PARTITIONS)
    return min(max(size // partition_bytes, count_for_cache, 1), BUCKETS)


def _split_by_id(
    file: JoinInput, count: int, partition: Partition, first_row: int
) -> tuple[ShuffleOutput, Partition, _IdScan]:
    """Split a partition's rows among `count` hash partitions.

    Returns the rows to shuffle, the columns that stay in place, and what the ids showed. A right
    file's columns travel with its ids, but the left file sends only its ids.
    """
    is_left = file.file_role == DATA
    matches: FilterMatches = set()
    numbered = file.with_row_numbers(partition, first_row)
    kept = file.kept_mask(numbered, matches)
    outgoing = ShuffleOutput([] for _ in range(count))
    blank_rows: list[int] = []
    start = 0
    for batch in numbered:
        batch_kept = kept[start : start + batch.rows]
        start += batch.rows
        ids, is_blank = _id_keys(file, batch, batch_kept)
        assert batch.row_numbers is not None
        blank_rows += batch.row_numbers[is_blank & batch_kept][:1].tolist()
        keyed = batch.select(() if is_left else file.columns)
        keyed.columns[_ID] = ids
        if file.filters:
            keyed.columns[_KEPT] = from_numpy(batch_kept)
        pieces = _split_by_hash(keyed, batch_kept, count)
        for destination, piece in zip(outgoing, pieces, strict=True):
            destination += piece
    unshuffled = [batch.select(file.columns) for batch in partition] if is_left else []
    scan = _IdScan(next(iter(blank_rows), None), int(np.count_nonzero(kept)), matches)
    return outgoing, unshuffled, scan


def _id_keys(file: JoinInput, batch: RowBatch, kept: Array) -> tuple[Arrow, Array]:
    """Return each row's id and slice values as one key, and whether its id is blank."""
    (block,) = file.origin.as_blocks([batch]).blocks
    refs = map(ColumnRef, file.id_columns)
    return row_keys(JoinedBlock.of(block), list(refs), file.slice_columns, kept)


def _split_by_hash(batch: RowBatch, kept: Array, count: int) -> Iterable[list[RowBatch]]:
    """Return a list for each hash partition, which holds its rows of the batch or is empty."""
    if count == 1:
        return [[batch]]
    buckets = buckets_of(batch.columns[_ID])
    if np.bincount(buckets).max() > _SKEWED_BUCKET_ROWS:
        # All the rows of one id would go to one partition. Two are enough to report a duplicate,
        # so only the first two kept rows and the first two filtered rows of each id are sent.
        id_codes = to_numpy(batch.columns[_ID].dictionary_encode().indices, np.int32)
        codes = id_codes * np.int64(2) + kept
        order = codes.argsort(kind="stable")
        is_third_or_later = np.append([False, False], codes[order[2:]] == codes[order[:-2]])
        to_send = np.sort(order[~is_third_or_later])
        batch, buckets = batch.take(to_send), buckets[to_send]
    by_partition = rows_by_partition(buckets % np.uint16(count), count)
    return ([batch.take(positions)] if len(positions) else [] for positions in by_partition)


# Matching in one hash partition


def _match_partition(
    right_roles: Sequence[str],
    left_edges: Array,
    keep_right_only: bool,
    left_shuffled: _ShuffledRows,
    *right_shuffled: _ShuffledRows,
) -> tuple[ShuffleOutput, RightOnlyRows, dict[str, MatchStats]]:
    """Match the left rows with those of each right file in turn.

    Returns a `_MatchedPiece` or None for each partition of the input (whose bounds are
    `left_edges`), the right-only rows if they are to be kept, and the statistics by file role.
    """
    _, left = _concat_shuffled(left_shuffled, keep_order=True)
    right_only, stats, matched = RightOnlyRows([], []), {}, {}
    for role, shuffled in zip(right_roles, right_shuffled, strict=True):
        batches, right = _concat_shuffled(shuffled, keep_order=False)
        result, stats[role] = match(left, right)
        left = left._replace(kept=result.kept)
        matched[role] = batches, result.partners
        if keep_right_only and role == right_roles[0]:
            for batch, indices in _take_across(batches, result.right_only):
                right_only.batches.append(batch)
                right_only.is_filtered_on_left.append(result.is_filtered_on_left[indices])

    kept = left.kept.nonzero()[0]
    row_numbers = left.row_numbers[kept]
    cuts = row_numbers.searchsorted(left_edges).tolist()  # the left rows are still in order
    outgoing = ShuffleOutput()
    for first_row, start, stop in zip(left_edges.tolist(), cuts, cuts[1:], strict=False):
        left_positions = row_numbers[start:stop] - first_row
        right_rows = {
            role: [
                (batch, left_positions[indices])
                for batch, indices in _take_across(batches, partners[kept[start:stop]])
            ]
            for role, (batches, partners) in matched.items()
        }
        outgoing.append(_MatchedPiece(left_positions, right_rows) if len(left_positions) else None)
    return outgoing, right_only, stats


def _concat_shuffled(shuffled: _ShuffledRows, keep_order: bool) -> tuple[list[RowBatch], KeyedRows]:
    """Return the rows in as few batches as their schemas allow, and their ids separately."""
    pieces = list(chain(*shuffled))
    batches = [
        RowBatch.concat([pieces[index] for index in group])
        for group in group_by_schema(pieces, keep_order)
    ]
    ids = [batch.columns.pop(_ID) for batch in batches]
    kept = [
        to_numpy(batch.columns.pop(_KEPT), bool)
        if _KEPT in batch.columns
        else np.ones(batch.rows, bool)
        for batch in batches
    ]
    row_numbers = np.concatenate([np.empty(0, np.int32), *(batch.row_numbers for batch in batches)])
    return batches, KeyedRows(ids, row_numbers, np.concatenate([np.empty(0, bool), *kept]))


def _take_across(batches: list[RowBatch], positions: Array) -> Iterable[tuple[RowBatch, Array]]:
    """Take the rows at `positions`, which count through all the batches; -1 takes nothing.

    Yields the rows taken from each batch, with their indices in `positions`.
    """
    start = 0
    for batch in batches:
        indices = ((positions >= start) & (positions < start + batch.rows)).nonzero()[0]
        if len(indices):
            yield batch.take(positions[indices] - start), indices
        start += batch.rows


# Back in the input's partitions


def _collect_pairing(
    right_roles: Sequence[str], received: list[_MatchedPiece | None], left_rows: int
) -> _Pairing:
    """Combine what every hash partition sent to one partition of the input."""
    pieces = [piece for piece in received if piece is not None]
    kept = np.zeros(left_rows, bool)
    for piece in pieces:
        kept[piece.kept_positions] = True
    partners = {}
    for role in right_roles:
        matched = [batch for piece in pieces for batch in piece.right_rows[role]]
        partners[role] = _Partners.of(matched, left_rows)
    return _Pairing(kept, partners)


def _joined_block(
    inputs: Mapping[str, JoinInput], partition: Partition, pairing: _Pairing, first_row: int
) -> JoinedBlock:
    """Return the kept rows of a partition of the input, lined up with their partners."""
    left = inputs[DATA].as_blocks(partition, first_row)
    kept = None if pairing.kept.all() else pairing.kept.nonzero()[0]
    sources = {DATA: AlignedCells(left, kept)}
    for role, (batches, positions) in pairing.partners.items():
        right = inputs[role].origin.as_blocks(batches)
        sources[role] = AlignedCells(right, positions if kept is None else positions[kept])
    return JoinedBlock(left.rows if kept is None else len(kept), sources, is_filtered=True)


def _compare_shared_columns(
    inputs: Mapping[str, JoinInput],
    shared: Sequence[SharedColumn],
    partition: Partition,
    pairing: _Pairing,
    first_row: int,
) -> list[Disagreement]:
    joined = _joined_block(inputs, partition, pairing, first_row)
    return [column.compare(joined, first_row) for column in shared]


def _right_only_block(
    inputs: Mapping[str, JoinInput],
    right_role: str,
    filter_splits_ids: bool,
    right_only: RightOnlyRows,
) -> JoinedBlock:
    """Return right-only rows with no partners, so that the decoder drops and counts them too."""
    right = inputs[right_role].origin.as_blocks(right_only.unexpected(filter_splits_ids))
    absent = np.full(right.rows, -1)
    sources = {
        role: AlignedCells(file.origin.as_blocks([]), absent) for role, file in inputs.items()
    }
    sources[right_role] = AlignedCells(right, np.arange(right.rows))
    return JoinedBlock(right.rows, sources, is_filtered=True)
