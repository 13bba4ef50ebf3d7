"""Joining files by position: the nth row of the input goes with the nth row of another file.

`_Zipper` does the pairing. It gives each block of the input as many rows of the other files, which
it takes from queues. The queues are filled from a stream, or from partitions that were read before.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

import numpy as np

from rocpr_cli.inputs.cells.arrays import Array
from rocpr_cli.inputs.cells.refs import BASELINE, DATA, TRUTH
from rocpr_cli.inputs.cells.vocabulary import label_rank
from rocpr_cli.inputs.files.text import count_lines
from rocpr_cli.inputs.join.base import (
    USE_ID_ADVICE,
    Disagreement,
    Join,
    JoinedPartitions,
    SharedColumn,
)
from rocpr_cli.inputs.join.partitioned import JoinInput, Partition, PartitionedFile
from rocpr_cli.inputs.rows.joined_block import AlignedCells, ConcatenatedBlocks, JoinedBlock
from rocpr_cli.inputs.rows.where import Filter, FilterMatches, passing_rows
from rocpr_cli.inputs.tables.block import Block
from rocpr_cli.inputs.tables.lined import LineBasedTable
from rocpr_cli.support.diagnostics import diagnose, raise_stops
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import plural, quote
from rocpr_cli.support.threads import ordered_map


class _RowQueue:
    """Hands out the rows of some blocks in order, any number at a time."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        self._blocks = iter(blocks)
        self._leftover: Block | None = None
        self._rows_read = 0

    def take(self, count: int) -> Block | ConcatenatedBlocks:
        """Remove and return the next `count` rows, or all that are left if those are fewer."""
        taken = []
        while count and (block := self._leftover or self._read()):
            self._leftover = block.part(count, block.rows - count) if block.rows > count else None
            taken.append(block.part(0, count) if self._leftover else block)
            count -= taken[-1].rows
        return taken[0] if len(taken) == 1 else ConcatenatedBlocks(taken)

    def _read(self) -> Block | None:
        if block := next(self._blocks, None):
            self._rows_read += block.rows
        return block

    def total_rows(self) -> int:
        """Read to the end, and count every row, taken or not."""
        return self._rows_read + sum(block.rows for block in self._blocks)


class _Summary(NamedTuple):
    """What pairing one block of the input has shown."""

    kept_rows: int  # by --where
    loses_rows: bool  # --where keeps a row, but does not hold for its partner in the baseline
    disagreements: list[Disagreement]


class _Zipper(NamedTuple):
    """Lines up the right files' rows with the input's. It holds no rows, so it can be pickled."""

    where: Sequence[Filter]
    shared: Sequence[SharedColumn]
    baseline_filters: Sequence[Filter] = ()
    skips_filtered: bool = False  # the baseline's queue has only the rows that --where keeps

    def join_block(
        self, block: Block | ConcatenatedBlocks, queues: Mapping[str, _RowQueue]
    ) -> JoinedBlock:
        """Return a block of the input with the next rows of each right file's queue beside it."""
        joined = JoinedBlock(block.rows, sources := {DATA: AlignedCells(block)})
        for role, queue in queues.items():  # the truth comes first, as --where may need it
            if role == BASELINE and self.skips_filtered:
                kept = _kept_mask(joined, self.where)
                positions = np.where(kept, kept.cumsum() - 1, -1)
                sources[role] = AlignedCells(queue.take(int(kept.sum())), positions)
            else:
                sources[role] = AlignedCells(queue.take(block.rows))
        return joined

    def summarize(self, joined: JoinedBlock, first_row: int) -> _Summary:
        """Count the rows that --where keeps, and compare the shared columns."""
        kept = _kept_mask(joined, self.where)
        kept_block = joined if kept.all() else joined.select(kept.nonzero()[0])
        disagreements = [
            column.compare(joined if role == TRUTH else kept_block, first_row)
            for column in self.shared
            if (role := column.right.file_role) in joined.sources
        ]
        loses_rows = bool((kept & ~_kept_mask(joined, self.baseline_filters)).any())
        return _Summary(kept_block.rows, loses_rows, disagreements)


def _kept_mask(joined: JoinedBlock, filters: Sequence[Filter]) -> Array:
    kept = passing_rows(joined, filters, set())
    return np.ones(joined.rows, bool) if kept is None else kept


class _Overlap(NamedTuple):
    """The partitions of another file that hold the partners of one partition of the input."""

    positions: range
    first_rows: list[int]  # of each, in its file
    rows_to_skip: int  # that belong to earlier partitions of the input


class PositionJoin(Join):
    """Pairs rows by their numbers, and refuses files whose rows seem to be in another order."""

    def stream(self, threads: int) -> Iterator[tuple[JoinedBlock, int]]:
        """Join the input with its truth file while both are read, and check the pairs at the end.

        Yields each block of joined rows with the size of the input's chunk, for the progress bar.
        """
        data_chunks, truth_chunks = (
            self.tables[role].chunks(self.request(role)) for role in (DATA, TRUTH)
        )
        truth = _RowQueue(chunk.load() for chunk in truth_chunks)
        zipper = _Zipper((), self.shared)
        disagreements, rows = [], 0
        blocks = ordered_map(
            lambda chunk: (chunk.load(), chunk.size), data_chunks, threads, threads
        )
        for block, size in blocks:
            joined = zipper.join_block(block, {TRUTH: truth})
            if joined.sources[TRUTH].cells.rows == block.rows > 0:
                disagreements.append(zipper.summarize(joined, rows).disagreements)
                yield joined, size
            rows += block.rows
        self._check_truth(rows, truth.total_rows())
        self.check_agreement(disagreements)

    def joined_partitions(
        self, files: Mapping[str, PartitionedFile], partition_bytes: int
    ) -> list[JoinedPartitions]:
        inputs, data = self.join_inputs(files), files[DATA]
        zipper = _Zipper(self.read_plan.where, self.shared)
        # For each other file, the row numbers at which the input's partitions and its own start.
        edges: dict[str, tuple[list[int], list[int]]] = {}

        def pair_rows() -> tuple[JoinedPartitions, list[_Summary]]:
            """Pair the rows as `edges` and `zipper` now say, and summarise each partition."""
            overlaps = {role: _overlaps(files[role], *edges[role]) for role in edges}
            groups = [
                files[role].partitions.grouped([overlap.positions for overlap in overlaps[role]])
                for role in edges
            ]
            by_partition = [
                {role: overlaps[role][index] for role in edges}
                for index in range(len(data.partitions))
            ]
            make_block = partial(_joined_block, zipper, inputs)
            arguments = data.first_rows, by_partition, *groups
            summaries = data.partitions.results(
                partial(_summarize_partition, zipper, make_block), *arguments
            )
            joined = JoinedPartitions(make_block, data.partitions.consume(), arguments)
            return joined, list(summaries)

        if TRUTH in files:
            self._check_truth(data.rows, files[TRUTH].rows)
            edges[TRUTH] = data.edges, files[TRUTH].edges
        baseline = files.get(BASELINE)
        is_as_long = baseline is not None and baseline.rows == data.rows
        if baseline:
            self.notes.append(f"paired with {inputs[BASELINE].title} by position")
            kept_in_baseline = self._count_kept(inputs[BASELINE], baseline)
            if is_as_long:
                edges[BASELINE] = data.edges, baseline.edges
                zipper = zipper._replace(baseline_filters=inputs[BASELINE].filters)
        joined, summaries = pair_rows()

        if baseline and (not is_as_long or any(summary.loses_rows for summary in summaries)):
            # Row numbers do not pair the files, but the ranks among the kept rows may.
            left_edges = list(accumulate((summary.kept_rows for summary in summaries), initial=0))
            right_edges = list(accumulate(kept_in_baseline, initial=0))
            if left_edges[-1] != right_edges[-1]:
                title = inputs[BASELINE].title
                cause = f"{left_edges[-1]:,} rows, but the baseline {title} has {right_edges[-1]:,}"
                raise InputError(self.tables[DATA].title, f"{cause}; {USE_ID_ADVICE}")
            edges[BASELINE] = left_edges, right_edges
            zipper = zipper._replace(baseline_filters=(), skips_filtered=True)
            joined, summaries = pair_rows()

        self.check_agreement([summary.disagreements for summary in summaries])
        if baseline:
            self.check_baseline_order(keeps_other_lines=is_as_long and zipper.skips_filtered)
        return [joined]

    def _count_kept(self, join_input: JoinInput, file: PartitionedFile) -> Sequence[int]:
        """Return how many rows of each partition --where keeps."""
        results = file.partitions.results(partial(_count_kept_rows, join_input), file.first_rows)
        counts, matches = zip(*results, strict=True)
        self.check_filter(join_input, sum(counts), set().union(*matches))
        return counts

    def _check_truth(self, rows: int, truth_rows: int) -> None:
        """Refuse a truth file of another length than the input, or with empty lines elsewhere."""
        data, truth = self.tables[DATA], self.tables[TRUTH]
        self.notes.append(f"labels from {truth.title} paired by position")
        truth_gaps = self._rows_after_empty_lines(TRUTH, truth_rows)
        if rows != truth_rows:
            cause = f"{plural(rows, 'row')}, but {truth.title} has {truth_rows:,}"
            if len(truth.columns) == 1 and truth.has_header and not label_rank(truth.columns[0]):
                cause += (
                    f" (if {quote(truth.columns[0])} is a label and no header, add --no-header)"
                )
            elif truth_gaps or self._rows_after_empty_lines(DATA, rows):
                cause += " (empty lines are not counted)"
            remedy = "paired by position, they must be as many; if they have ids, add --id"
            raise InputError(data.title, f"{cause}; {remedy}")
        ends = {0, rows}
        if truth_gaps - ends:
            gaps = self._rows_after_empty_lines(DATA, rows) - ends
            if gaps and gaps != truth_gaps - ends:
                reason = f"it and {truth.title} have empty lines in different places"
                raise_stops([diagnose("unchecked_pairing", reason=reason)], data.title)

    def _rows_after_empty_lines(self, file_role: str, rows: int) -> set[int]:
        """Return the numbers of the rows that follow an empty line, in a one-column text file.

        Such a line may be a missing value, and skipping it shifts the rows after it.
        """
        table, request = self.tables[file_role], self.request(file_role)
        if len(table.columns) > 1 or not isinstance(table.files[0], LineBasedTable):
            return set()
        texts = (chunk.lines for chunk in table.chunks(request))
        if sum(count_lines(text) + (text[-1:] not in b"\r\n") for text in texts) <= rows:
            return set()
        gaps: set[int] = set()
        first_row = 0
        for chunk in table.chunks(request):
            chunk_rows = chunk.load().rows
            if len(lines := chunk.lines.splitlines()) > chunk_rows:
                # pandas writes a missing value in a lone column as "".
                empty = (number for number, line in enumerate(lines) if not line.strip(b' \t"'))
                gaps.update(
                    first_row + number - earlier_count for earlier_count, number in enumerate(empty)
                )
            first_row += chunk_rows
        return gaps


def _overlaps(
    file: PartitionedFile, left_edges: list[int], right_edges: list[int]
) -> list[_Overlap]:
    """Return, for each partition of the input, the partitions of `file` that overlap it."""
    overlaps = []
    for start, stop in pairwise(left_edges):
        first = bisect_right(right_edges, start) - 1
        last = max(bisect_left(right_edges, stop), first)
        overlaps.append(
            _Overlap(range(first, last), file.edges[first:last], start - right_edges[first])
        )
    return overlaps


def _count_kept_rows(
    join_input: JoinInput, partition: Partition, first_row: int
) -> tuple[int, FilterMatches]:
    matches: FilterMatches = set()
    kept = join_input.kept_mask(join_input.with_row_numbers(partition, first_row), matches)
    return int(np.count_nonzero(kept)), matches


def _joined_block(
    zipper: _Zipper,
    inputs: Mapping[str, JoinInput],
    partition: Partition,
    first_row: int,
    overlaps: Mapping[str, _Overlap],
    *groups: list[Partition],
) -> JoinedBlock:
    """Join one partition of the input. `groups` has each right file's overlapping partitions."""
    queues = {}
    for (role, overlap), group in zip(overlaps.items(), groups, strict=True):
        join_input = inputs[role]
        tables = map(join_input.as_blocks, group, overlap.first_rows)
        blocks: Iterable[Block] = chain.from_iterable(table.blocks for table in tables)
        if role == BASELINE and zipper.skips_filtered:
            blocks = [
                block.pick(_kept_mask(JoinedBlock.of(block, role), join_input.filters).nonzero()[0])
                for block in blocks
            ]
        queues[role] = _RowQueue(blocks)
        queues[role].take(overlap.rows_to_skip)
    return zipper.join_block(inputs[DATA].as_blocks(partition, first_row), queues)


def _summarize_partition(
    zipper: _Zipper,
    make_block: partial[JoinedBlock],
    partition: Partition,
    first_row: int,
    *arguments: object,
) -> _Summary:
    return zipper.summarize(make_block(partition, first_row, *arguments), first_row)
