"""A file's rows as partitions that can be spilled or sent, and can still name their lines."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rocpr_cli.inputs.cells import vocabulary
from rocpr_cli.inputs.cells.arrays import Array, Arrow, from_numpy
from rocpr_cli.inputs.cells.refs import BASELINE
from rocpr_cli.inputs.files.revisions import Assumptions
from rocpr_cli.inputs.rows.groupings import SliceColumn
from rocpr_cli.inputs.rows.view import ConcatenatedBlocks, JoinedBlock
from rocpr_cli.inputs.rows.where import Filter, Matches, matching
from rocpr_cli.inputs.tables.block import Block, ColumnRequest
from rocpr_cli.inputs.tables.sample import Sample, fits_pattern, match_column
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.partitions import Partitions, size_of


class Cells(NamedTuple):
    """Some rows of one file. Their numbers count through the table, and are None in a section."""

    title: str
    columns: dict[str, Arrow]
    size: int
    numbers: Array | None = None

    @property
    def kind(self) -> tuple[object, ...]:
        """Cells of one kind can be joined end to end."""
        return self.title, *(column.type for column in self.columns.values())

    @classmethod
    def joined(cls, parts: Sequence["Cells"]) -> "Cells":
        first = parts[0]
        columns = {
            name: pa.concat_arrays([part.columns[name] for part in parts]) for name in first.columns
        }
        numbers = None if first.numbers is None else np.concatenate([p.numbers for p in parts])
        return cls(first.title, columns, sum(part.size for part in parts), numbers)

    def picked(self, rows: Array) -> "Cells":
        import pyarrow.compute as pc

        index = from_numpy(rows)
        columns = {
            name: pc.call_function("array_take", [own, index]) for name, own in self.columns.items()
        }
        numbers = None if self.numbers is None else self.numbers.take(rows)
        return Cells(self.title, columns, len(rows), numbers)

    def only(self, names: Iterable[str]) -> "Cells":
        return self._replace(columns={name: self.columns[name] for name in names})


Partition = list[Cells]


def into_partitions(
    blocks: Iterable[Block], most_bytes: float, more_row_bytes: float
) -> Iterator[Partition]:
    """At least one. `more_row_bytes` is what each row will later gain from other files."""
    runs: list[list[Cells]] = []
    filled, is_first = 0.0, True
    for block in blocks:
        cells = Cells(block.table.title, dict(block.cells), block.rows)
        if not block.rows:
            continue
        if runs and runs[-1][0].kind == cells.kind:
            runs[-1].append(cells)
        else:
            runs.append([cells])
        filled += sum(one.nbytes for one in cells.columns.values()) + more_row_bytes * block.rows
        if filled >= most_bytes:
            section, runs, filled, is_first = list(map(Cells.joined, runs)), [], 0, False
            yield section
    if runs or is_first:
        yield list(map(Cells.joined, runs))


def measure(section: Partition) -> tuple[int, int]:
    """Its rows and its bytes."""
    return sum(cells.size for cells in section), size_of(section)


def numbered(section: Partition, first: int, total: int) -> Partition:
    """`first` is the number of its first row, among `total`."""
    kind, found = np.int32 if total < 2**31 else np.int64, []
    for cells in section:
        found.append(cells._replace(numbers=np.arange(first, first + cells.size, dtype=kind)))
        first += cells.size
    return found


def by_kind(parts: Sequence[Cells], is_in_order: bool = False) -> list[list[int]]:
    """The positions of those that can be joined; if they are to stay in order, of neighbours."""
    if is_in_order:
        return [list(run) for _, run in groupby(range(len(parts)), lambda at: parts[at].kind)]
    kinds: dict[tuple[object, ...], list[int]] = {}
    for position, cells in enumerate(parts):
        kinds.setdefault(cells.kind, []).append(position)
    return list(kinds.values())


class Origin(NamedTuple):
    """The table that some cells are from, and how it was read."""

    table: Table
    request: ColumnRequest

    def whole(self, parts: Sequence[Cells]) -> ConcatenatedBlocks:
        """Of numbered cells."""
        files = {file.title: file for file in self.table.files}
        return ConcatenatedBlocks(
            [
                Block(files[title], size, columns, partial(self._place, numbers))
                for title, columns, size, numbers in parts
            ]
        )

    def _find(self, number: int) -> tuple[Block, int]:
        """Only an error needs a row's line, so it is found by reading again."""
        for chunk in self.table.chunks(self.request):
            if number < (block := chunk.load()).rows:
                return block, number
            number -= block.rows
        raise InputError(self.table.title, "the file changed while it was read")

    def _place(self, numbers: Array | None, row: int) -> str:
        assert numbers is not None
        block, row = self._find(numbers.item(row))
        return block.place(row)

    def error(self, number: int, cause: str) -> InputError:
        block, row = self._find(number)
        return block.error(row, cause)


class PartitionedFile(NamedTuple):
    """All the rows of a table."""

    origin: Origin
    parts: Partitions[Partition]
    edges: list[int]  # the number of each section's first row, and then the number of rows
    size: int  # in bytes
    is_shared: bool = False  # another join will want them too

    @classmethod
    def of(
        cls, origin: Origin, parts: Partitions[Partition], sizes: Sequence[tuple[int, int]]
    ) -> "PartitionedFile":
        rows, size = np.transpose(sizes)
        return cls(origin, parts, [0, *rows.cumsum().tolist()], int(size.sum()))

    @property
    def rows(self) -> int:
        return self.edges[-1]

    @property
    def firsts(self) -> list[int]:
        return self.edges[:-1]


class JoinInput(NamedTuple):
    """One file of a join."""

    file_role: str
    origin: Origin
    rows: int
    ids: Sequence[str]
    columns: Sequence[str]  # those that are wanted once the rows are paired
    filters: Sequence[Filter]
    slices: Sequence[SliceColumn] = ()  # an id may come once in each

    @property
    def title(self) -> str:
        return self.origin.table.title

    def whole(self, section: Partition, first: int) -> ConcatenatedBlocks:
        """Return a section's cells, given the number of its first row."""
        return self.origin.whole(numbered(section, first, self.rows))

    def open(self, section: Partition, first: int, met: Matches) -> tuple[Partition, Array]:
        """A section with its rows numbered, and which of them --where keeps."""
        section = numbered(section, first, self.rows)
        view = JoinedBlock.of(self.origin.whole(section), self.file_role)
        kept = matching(view, self.filters, met)
        return section, np.ones(view.rows, bool) if kept is None else kept


class JoinedFile:
    """Keeps a file's rows, and the assumptions they were read under, for a whole batch."""

    def __init__(self, opened: Table, file_role: str) -> None:
        self._opened = opened
        self.file_role = file_role
        self.assumptions = Assumptions()
        self.table = opened
        self.rows: PartitionedFile | None = None
        self.is_shared = True  # by several data sets

    def __getstate__(self) -> dict[str, object]:
        """Another process reads the rows for itself, as they may be in a scratch file."""
        return vars(self) | {"rows": None}

    def lend(self) -> PartitionedFile:
        """The rows, which it has read. They are given up unless another data set will want them."""
        rows = self.rows
        assert rows is not None
        if not self.is_shared:
            self.rows = None
        return rows._replace(is_shared=self.is_shared)

    def assume(self, assumptions: Assumptions) -> None:
        """The rows are dropped only if something new is known of this very file."""
        own = assumptions.about(self.file_role, [file.title for file in self._opened.files])
        if own != self.assumptions:
            self.assumptions = own
            self.table = self._opened.assuming(own, self.file_role)
            self.rows = None

    def request(self, settings: Settings) -> ColumnRequest:
        """Every column that some prediction file could call for."""
        table = self.table
        sample = Sample(table)
        named = {match_column(table, name) for name in settings.role_columns}
        is_baseline = self.file_role == BASELINE
        numbers = [column for column in table.columns if is_baseline and sample.is_numeric(column)]
        text = [
            column
            for column in table.columns
            if column in named
            or vocabulary.label_rank(column)
            or sample.is_classlike(column)
            or fits_pattern(column, settings.label or "")
            or (
                is_baseline
                and column not in numbers
                and (not settings.id or sample.has_numbers(column))
            )
            or (is_baseline and (vocabulary.is_id(column) or not table.has_header))
        ]
        return ColumnRequest(numbers=tuple(numbers), text=tuple(text))
