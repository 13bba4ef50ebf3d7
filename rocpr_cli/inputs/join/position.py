"""Pairing predictions with a truth file's labels row by row, as a stream, and checking that."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from rocpr_cli.inputs.cells.arrays import Array, to_numpy
from rocpr_cli.inputs.cells.numbers import is_whole
from rocpr_cli.inputs.detect.columns import DATA, TRUTH, Ref, Sample
from rocpr_cli.inputs.detect.read_plan import ReadPlan
from rocpr_cli.inputs.detect.spelling import is_same_name
from rocpr_cli.inputs.detect.vocabulary import label_rank
from rocpr_cli.inputs.files.text import count_lines
from rocpr_cli.inputs.join.joined_file import is_id_like
from rocpr_cli.inputs.rows.natural_order import in_natural_order
from rocpr_cli.inputs.rows.view import Aligned, View, WholeTable
from rocpr_cli.inputs.tables.block import Block, Chunk, ColumnRequest
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.support.diagnostics import Diagnostic, warning
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import plural, quote
from rocpr_cli.support.threads import ordered_map

_TELLING_ROWS = 10  # fewer may well be in order by chance


class PositionPairer:
    """`views` gives the rows side by side. Its `warnings` are known once all have been seen."""

    def __init__(self, tables: Mapping[str, Table], read_plan: ReadPlan, threads: int) -> None:
        self.tables = tables
        self.read_plan = read_plan
        self.threads = threads
        self.id_pairs = _id_pairs(tables[DATA], tables[TRUTH], read_plan)
        self.note = f"labels from {tables[TRUTH].title} paired by position"
        self._rows = {DATA: 0, TRUTH: 0}
        self._has_gaps = {DATA: False, TRUTH: False}
        self._labels = _Sortedness()

    def request(self, file_role: str) -> ColumnRequest:
        request = self.read_plan.request(file_role)
        ids = (ref.column for pair in self.id_pairs for ref in pair if ref.file_role == file_role)
        return self.tables[file_role].at_least_one(request._replace(text=(*request.text, *ids)))

    def views(self) -> Iterator[tuple[View, int]]:
        """Each with the size of the input's chunk."""
        truths = (block for block, _ in self._blocks(TRUTH))
        waiting: list[Block] = []
        for block, size in self._blocks(DATA):
            while self._rows[TRUTH] < self._rows[DATA] and (more := next(truths, None)):
                waiting.append(more)
            if self._rows[TRUTH] >= self._rows[DATA] and block.rows:
                labels = _take(waiting, block.rows)
                view = View(block.rows, {DATA: Aligned(block), TRUTH: Aligned(labels)})
                self._check(view)
                yield view, size
        for _ in truths:
            pass
        if self._rows[DATA] != self._rows[TRUTH]:
            raise self._other_count()

    def check_all(self) -> list[Diagnostic]:
        """For when the rows are paired by other means."""
        deque(self.views(), maxlen=0)
        return list(self.warnings())

    def _blocks(self, file_role: str) -> Iterator[tuple[Block, int]]:
        def load(chunk: Chunk) -> tuple[Block, int]:
            block = chunk.load()
            # Gaps in the input alone are harmless, and its lines are long to count.
            if chunk.lines and (file_role == TRUTH or self._has_gaps[TRUTH] or block.rows < 5000):
                self._has_gaps[file_role] |= count_lines(chunk.lines.rstrip()) >= block.rows > 0
            return block, chunk.size

        chunks = self.tables[file_role].chunks(self.request(file_role))
        threads = self.threads if file_role == DATA else 1
        for block, size in ordered_map(load, chunks, threads, threads):
            self._rows[file_role] += block.rows
            yield block, size

    def _other_count(self) -> InputError:
        data, truth = self.tables[DATA], self.tables[TRUTH]
        cause = f"{plural(self._rows[DATA], 'row')}, but {truth.title} has {self._rows[TRUTH]:,}"
        if len(truth.columns) == 1 and truth.has_header and not label_rank(truth.columns[0]):
            cause += f" (if {quote(truth.columns[0])} is a label and no header, add --no-header)"
        elif any(self._has_gaps.values()):
            cause += " (empty lines are not counted)"
        remedy = "paired by position, they must be as many; if they have ids, add --id"
        return InputError(data.title, f"{cause}; {remedy}")

    def _check(self, view: View) -> None:
        for ours, theirs in self.id_pairs:
            import pyarrow.compute as pc

            differs = to_numpy(pc.not_equal(view.text(ours), view.text(theirs)), bool)
            if differs.any():
                row = int(differs.argmax())
                cause = (
                    f"{quote(ours.column)} is {quote(view.cell(ours, row))} here but"
                    f" {quote(view.cell(theirs, row))} in {self.tables[TRUTH].title}, so the rows"
                    " cannot be paired by position; pair them with --id"
                )
                raise view.error(ours, row, cause)
        if self._labels.may_be_sorted and not self.read_plan.grading:
            self._labels.add(*view.coded(self.read_plan.labels[0]))

    def warnings(self) -> Iterator[Diagnostic]:
        data, truth = self.tables[DATA], self.tables[TRUTH]
        if not self.read_plan.tasks:  # the scan was only to count the classes
            return
        # A row counter agrees in any two files, so it vouches for nothing.
        if not all(Sample(data).is_counter(ours.column) for ours, _ in self.id_pairs):
            return
        scores = Sample(data).values(self.read_plan.tasks[0].score)
        are_ranked = scores in (sorted(scores), sorted(scores, reverse=True))
        reasons = {
            "they are sorted, so a reordering would go unseen": self._labels.is_sorted,
            "the scores are sorted": are_ranked and len(set(scores)) >= _TELLING_ROWS,
            "both files have empty lines, which are skipped": all(self._has_gaps.values()),
            "the shards come in alphabetical order, 10 before 2": (
                _is_misordered(data) != _is_misordered(truth)
            ),
        }
        for reason in (reason for reason, holds in reasons.items() if holds):
            yield warning("unchecked_pairing.truth", reason=reason, truth=truth.title)


class _Sortedness:
    """Whether each class's rows come all together."""

    def __init__(self) -> None:
        self.runs: list[str] = []
        self.may_be_sorted = True

    def add(self, values: Sequence[str], codes: Array) -> None:
        starts = np.append(0, np.flatnonzero(codes[1:] != codes[:-1]) + 1)
        for code in codes[starts[: len(values) + 1]].tolist():
            if values[code] not in self.runs[-1:]:
                self.runs.append(values[code])
        self.may_be_sorted = len(set(self.runs)) == len(self.runs)

    @property
    def is_sorted(self) -> bool:
        return self.may_be_sorted and len(self.runs) > 1


def _take(waiting: list[Block], rows: int) -> Block | WholeTable:
    """Removes so many rows from the front."""
    taken = []
    while rows:
        block = waiting.pop(0)
        if block.rows > rows:
            waiting.insert(0, block.part(rows, block.rows - rows))
            block = block.part(0, rows)
        taken.append(block)
        rows -= block.rows
    return taken[0] if len(taken) == 1 else WholeTable(taken)


def _is_misordered(table: Table) -> bool:
    names = [file.name for file in table.files if file.has_rows]
    return names == sorted(names) != in_natural_order(names)


def _id_pairs(data: Table, truth: Table, read_plan: ReadPlan) -> list[tuple[Ref, Ref]]:
    """The id-like columns that both files have: under one name, or with the same values."""
    used = {*read_plan.labels, *(Ref(task.score.column) for task in read_plan.tasks)}
    theirs = list(_id_columns(truth, TRUTH, used))
    return [
        (ours, other)
        for ours in (_id_columns(data, DATA, used) if theirs else ())
        for other in theirs
        if (data.has_header and is_same_name(ours.column, other.column))
        or _share_values(data.sample[ours.column], truth.sample[other.column])
    ]


def _id_columns(table: Table, file_role: str, used: set[Ref]) -> Iterable[Ref]:
    for column, cells in table.sample.items():
        is_numbered = not table.has_header and all(map(is_whole, cells))
        is_id = len(set(cells)) == len(cells) > 2 if is_numbered else is_id_like(table, column)
        if is_id and (ref := Ref(column, None, file_role)) not in used:
            yield ref


def _share_values(ours: Sequence[str], theirs: Sequence[str]) -> bool:
    """Counters from 0 and from 1 overlap too, so whole numbers must all be shared."""
    shared = set(ours).intersection(theirs)
    if all(map(is_whole, ours)):
        return len(shared) == len(ours) == len(theirs)
    return len(shared) > 1
