"""Pairing predictions with a truth file's labels row by row, as a stream, and checking that."""

from collections import deque
from collections.abc import Iterator, Mapping

from rocpr_cli.inputs.detect.columns import DATA, TRUTH, Ref, Sample
from rocpr_cli.inputs.detect.read_plan import ReadPlan
from rocpr_cli.inputs.detect.vocabulary import label_rank
from rocpr_cli.inputs.files.text import count_lines
from rocpr_cli.inputs.join.agreement import Disagreement, shared_columns
from rocpr_cli.inputs.join.sections import Origin
from rocpr_cli.inputs.rows.view import Aligned, View, WholeTable
from rocpr_cli.inputs.tables.block import Block, Chunk, ColumnRequest
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.support.diagnostics import diagnose, raise_stops
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import plural, quote
from rocpr_cli.support.threads import ordered_map


class PositionPairer:
    """`views` gives the rows side by side, and after the last it refuses what does not pair."""

    def __init__(self, tables: Mapping[str, Table], read_plan: ReadPlan, threads: int) -> None:
        self.tables = tables
        self.read_plan = read_plan
        self.threads = threads
        used = {*read_plan.labels, *(Ref(task.score.column) for task in read_plan.tasks)}
        self.shared = shared_columns(tables[DATA], Sample(tables[TRUTH], TRUTH), used)
        self.note = f"labels from {tables[TRUTH].title} paired by position"
        self._rows = {DATA: 0, TRUTH: 0}
        self._gaps: dict[str, list[int]] = {DATA: [], TRUTH: []}  # the row after each empty line

    def request(self, file_role: str) -> ColumnRequest:
        request = self.read_plan.request(file_role)
        shared = ((one.ours if file_role == DATA else one.theirs).column for one in self.shared)
        return self.tables[file_role].at_least_one(request._replace(text=(*request.text, *shared)))

    def views(self) -> Iterator[tuple[View, int]]:
        """Each with the size of the input's chunk."""
        truths = (block for block, _ in self._blocks(TRUTH))
        waiting: list[Block] = []
        totals = [Disagreement()] * len(self.shared)
        for block, size in self._blocks(DATA):
            while self._rows[TRUTH] < self._rows[DATA] and (more := next(truths, None)):
                waiting.append(more)
            if self._rows[TRUTH] >= self._rows[DATA] and block.rows:
                labels = _take(waiting, block.rows)
                view = View(block.rows, {DATA: Aligned(block), TRUTH: Aligned(labels)})
                first = self._rows[DATA] - block.rows
                totals = [
                    total.plus(one.compare(view, first))
                    for one, total in zip(self.shared, totals, strict=True)
                ]
                yield view, size
        for _ in truths:
            pass
        if self._rows[DATA] != self._rows[TRUTH]:
            raise self._other_count()
        self._check(totals)

    def check_all(self) -> None:
        """For when the rows are paired by other means."""
        deque(self.views(), maxlen=0)

    def _blocks(self, file_role: str) -> Iterator[tuple[Block, int]]:
        table = self.tables[file_role]

        def load(chunk: Chunk) -> tuple[Block, int, list[int]]:
            block, gaps = chunk.load(), []
            # In a bare list, an empty line may be a missing value.
            if len(table.columns) == 1 and count_lines(chunk.lines) > block.rows:
                empty = [at for at, line in enumerate(chunk.lines.splitlines()) if not line.strip()]
                gaps = [line - earlier for earlier, line in enumerate(empty)]
            return block, chunk.size, gaps

        threads = self.threads if file_role == DATA else 1
        chunks = table.chunks(self.request(file_role))
        for block, size, gaps in ordered_map(load, chunks, threads, threads):
            self._gaps[file_role] += (self._rows[file_role] + row for row in gaps)
            self._rows[file_role] += block.rows
            yield block, size

    def _other_count(self) -> InputError:
        data, truth = self.tables[DATA], self.tables[TRUTH]
        cause = f"{plural(self._rows[DATA], 'row')}, but {truth.title} has {self._rows[TRUTH]:,}"
        if len(truth.columns) == 1 and truth.has_header and not label_rank(truth.columns[0]):
            cause += f" (if {quote(truth.columns[0])} is a label and no header, add --no-header)"
        elif any(self._gaps.values()):
            cause += " (empty lines are not counted)"
        remedy = "paired by position, they must be as many; if they have ids, add --id"
        return InputError(data.title, f"{cause}; {remedy}")

    def _check(self, totals: list[Disagreement]) -> None:
        data, truth = self.tables[DATA], self.tables[TRUTH]
        for one, total in zip(self.shared, totals, strict=True):
            if fault := one.fault(total, truth.title):
                origin = Origin(data, self.request(DATA))
                raise origin.error(total.first, f"{fault}; pair the rows with --id")
        ours, theirs = (
            {row for row in gaps if 0 < row < self._rows[DATA]} for gaps in self._gaps.values()
        )
        if ours and theirs and ours != theirs:
            reason = f"it and {truth.title} have empty lines in different places"
            raise_stops([diagnose("unchecked_pairing", reason=reason)], data.title)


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
