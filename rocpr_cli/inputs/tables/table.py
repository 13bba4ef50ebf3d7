"""The base class of every input format, and a table that is held in memory.

`formats.open_table` picks the subclass for a file. Detection then looks at the table's sample (its
first rows, as text) to choose the columns, and an engine reads those through `Table.chunks`.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from rocpr_cli.inputs.cells import arrays, numbers
from rocpr_cli.inputs.cells.arrays import Array, Arrow
from rocpr_cli.inputs.cells.numbers import Style
from rocpr_cli.inputs.files.revisions import Assumptions, FileFacts, SampleCells
from rocpr_cli.inputs.files.sources import FileStamp
from rocpr_cli.inputs.tables.block import Block, Chunk, ColumnRequest, RowNumbering, block_rows
from rocpr_cli.support import limits
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import quote
from rocpr_cli.support.scratch import DiskDict, ScratchFile
from rocpr_cli.support.threads import ordered_map

SAMPLE_ROWS = 200
_STR_OVERHEAD_BYTES = 64  # of a str in a list, on top of its characters
# The options that only some formats use, each with the reason given when it has no effect.
FORMAT_OPTIONS = {
    "sheet": "no file is a workbook",
    "header": "no file is a text table or a workbook",
    "delimiter": "no file is a text table",
    "encoding": "no file is text",
}

# Takes row indexes within one block. Returns those rows, and their line numbers in the file.
RowPicker = Callable[[Array], tuple[Block, Array]]


class Derivation(NamedTuple):
    """How to compute the columns `names`, which the file lacks, from its columns `sources`."""

    names: tuple[str, ...]
    sources: tuple[str, ...]
    compute: Callable[..., Sequence[Arrow]]  # compute(block, *sources): an array for each name


class Table:
    """An opened input: named columns, a sample of their text, and a stream of rows.

    A new format calls `name_columns` and sets `sample` and `is_fully_sampled` in its `__init__`,
    and implements `read_chunks`. It may override `parts`, so that Dask workers can share one file.
    It inherits derived columns, renaming, number styles and the check for a changed file.

    Once open, a table never changes: `with_assumptions` and the `with_*` methods return copies.

    Parameters
    ----------
    name : str
        The input as the user gave it, for reports.
    title : str
        What error messages call the input. It also identifies the file in `Assumptions`.
    decimal : str or None
        The value of --decimal. None infers each column's decimal mark from its cells.

    Attributes
    ----------
    columns : list of str
        The distinct column names, with any derived columns last.
    positions : dict of str to int
        The index in the file of each stored column.
    sample : mapping of str to list of str
        Each column's first cells as text, usually about `SAMPLE_ROWS` of them.
    is_fully_sampled : bool
        Whether the sample holds every row.
    has_wide_sample : bool
        Whether the sample has been extended with rows from throughout the table.
    size : int or None
        The total of `Chunk.size`, if known: bytes for a line-based format, and otherwise rows.
    has_header : bool
        Whether the column names come from the file.
    repeated : set of str
        The names that occur more than once in the header.
    children : mapping of str to tuple of str
        For a column of structs or lists, the columns that were extracted from its cells.
    class_by_column : mapping of str to str
        For a column extracted from a list of labelled scores, the class that it scores.
    notes : list of str
        What was inferred on opening, for the report.
    options : frozenset of str
        The keys of `FORMAT_OPTIONS` that this format uses.
    is_bare_array : bool
        Whether this is one unnamed array, which may hold either labels or scores.
    dot_may_mean_thousands : bool
        Whether the dot in `1.234` may be a thousands separator.
    is_picklable : bool
        Whether another process can read the table.
    stamp : Stamp or None
        The state of the file when it was opened, for `verify`.
    facts : FileFacts
        What an earlier attempt to read the file learned from rows beyond the sample.

    Examples
    --------
    >>> class TwoRows(Table):
    ...     def __init__(self):
    ...         super().__init__("demo", "demo", decimal=None)
    ...         self.name_columns(["label", "score"])
    ...         self.sample = {"label": ["1", "0"], "score": ["0,9", "0,2"]}
    ...         self.is_fully_sampled = True
    ...
    ...     def read_chunks(self, request):
    ...         cells = {name: arrays.from_texts(self.sample[name]) for name in request.columns}
    ...         yield Chunk(lambda: Block(self, 2, cells, RowNumbering("row").place), size=2)
    >>> table = TwoRows()
    >>> (chunk,) = table.chunks(ColumnRequest(numbers=("score",)))
    >>> chunk.load().numbers("score").values.tolist()
    [0.9, 0.2]
    >>> table.reading_notes(["score"])
    ['decimal commas']
    """

    name: str
    title: str
    columns: list[str]
    sample: SampleCells
    is_fully_sampled: bool
    has_wide_sample = False
    size: int | None = None
    has_header = True
    is_bare_array = False
    dot_may_mean_thousands = False
    is_picklable = True
    options: frozenset[str] = frozenset()
    stamp: FileStamp | None = None
    facts = FileFacts()

    def __init__(self, name: str, title: str, decimal: str | None) -> None:
        self.name = name
        self.title = title
        self.decimal = decimal
        self.notes: list[str] = []
        self.repeated: set[str] = set()
        self.children: Mapping[str, tuple[str, ...]] = {}
        self.class_by_column: Mapping[str, str] = {}
        self._derivations: tuple[Derivation, ...] = ()
        self._sampled_styles: dict[str, Style] = {}  # a cache

    def name_columns(self, names: Sequence[str]) -> None:
        """Set the column names while opening. A blank or repeated name gets its position added."""
        if len(names) > limits.COLUMNS:
            raise InputError(self.title, f"{len(names):,} columns; the limit is {limits.COLUMNS:,}")
        names = [" ".join(name.split()) for name in names]
        self.repeated = {name for name, count in Counter(names).items() if name and count > 1}
        self.columns = [
            f"{name} (column {index})" if name in self.repeated else name or f"column {index}"
            for index, name in enumerate(names, 1)
        ]
        if len(set(self.columns)) < len(self.columns):
            self.columns = [f"{name} ({index})" for index, name in enumerate(self.columns, 1)]
        self.positions = {name: position for position, name in enumerate(self.columns)}

    @property
    def files(self) -> Sequence["Table"]:
        """The single-file tables that make up this one: itself, unless it is a `Pool`."""
        return (self,)

    @property
    def has_rows(self) -> bool:
        return not self.is_fully_sampled or any(self.sample.values())

    @property
    def guessed_encoding(self) -> str | None:
        """The name of the text encoding, if it was guessed and so may be wrong."""
        return None

    # Modified copies

    def with_assumptions(self, assumptions: Assumptions, file_role: str) -> Self:
        """Return this table with the file facts and wide sample that earlier attempts found.

        `file_role` says which input this is: the data, the truth or the baseline.
        """
        table = self.with_facts(assumptions.files) if assumptions.files else self
        if file_role in assumptions.wide_samples:
            table = table._with_sample(assumptions.wide_samples[file_role])
            table.has_wide_sample = True
        return table

    def with_facts(self, facts_by_title: Mapping[str, FileFacts]) -> Self:
        """Return a copy that reads each of its files by that file's entry, if there is one."""
        table = copy(self)
        table.facts = facts_by_title.get(self.title, self.facts)
        return table

    def with_names(self, names: list[str]) -> Self:
        """Return a copy whose columns are renamed, in order, to `names`."""
        new_name = dict(zip(self.columns, names, strict=True))

        def rename(old_names: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(new_name[name] for name in old_names)

        table = self._with_sample({new_name[name]: cells for name, cells in self.sample.items()})
        table.positions = {new_name[name]: position for name, position in self.positions.items()}
        table.children = {
            new_name[parent]: rename(children) for parent, children in self.children.items()
        }
        table.class_by_column = {
            new_name[name]: label for name, label in self.class_by_column.items()
        }
        table._derivations = tuple(
            Derivation(rename(outputs), rename(sources), compute)
            for outputs, sources, compute in self._derivations
        )
        return table

    def with_derived(self, derivation: Derivation, sample: Sequence[list[str]]) -> Self:
        """Return a copy with derived columns, given the sampled cells of each in `sample`.

        New columns go last. One that has the name of an existing column replaces it.
        """
        added = dict(zip(derivation.names, sample, strict=True))
        table = self._with_sample({**self.sample, **added})
        table._derivations = (*self._derivations, derivation)
        return table

    def with_children(self, derivation: Derivation, sample: Sequence[list[str]]) -> Self:
        """Like `with_derived`, and record the new columns as the `children` of their source."""
        if (count := len(derivation.names)) > limits.COLUMNS:
            cause = f"the lists in {quote(derivation.sources[0])} make {count:,} columns"
            raise InputError(self.title, f"{cause}; the limit is {limits.COLUMNS:,}")
        if clashes := [name for name in derivation.names if name in self.sample]:
            raise InputError(self.title, f"several columns would be named {quote(clashes[0])}")
        table = self.with_derived(derivation, sample)
        table.children = {**self.children, derivation.sources[0]: derivation.names}
        return table

    def _with_sample(self, sample: SampleCells) -> Self:
        table = copy(self)
        table.sample = (
            self.sample.in_same_file(sample) if isinstance(self.sample, DiskDict) else sample
        )
        table.columns = list(sample)
        table._sampled_styles = {}
        return table

    @property
    def held_bytes(self) -> int:
        """An estimate of the memory that `spilled` would free."""
        return sum(
            len("".join(cells)) + _STR_OVERHEAD_BYTES * len(cells) for cells in self.sample.values()
        )

    def spilled(self, scratch: ScratchFile) -> Self:
        """Return a copy that keeps its cells in a scratch file instead of in memory."""
        table = copy(self)
        table.sample = DiskDict(scratch, self.sample)
        return table

    def parts(self, size: int) -> Sequence["Table"]:
        """Split into tables of about `size` bytes that can be read independently, if possible."""
        return [self]

    # Rows

    def read_chunks(self, request: ColumnRequest) -> Iterator[Chunk]:
        """Yield the requested stored columns, in row order. Each format implements this.

        Callers use `chunks`, which also handles derived columns.
        """
        raise NotImplementedError

    def chunks(self, request: ColumnRequest) -> Iterator[Chunk]:
        """Return the chunks of the requested columns, stored or derived, in row order."""
        needed: list[Derivation] = []
        for derivation in reversed(self._derivations):
            derived = set(derivation.names)
            if not derived.isdisjoint(request.columns):
                needed.insert(0, derivation)
                request = request.without(derived)
                request = request._replace(text=(*request.text, *derivation.sources))
        chunks = self.read_chunks(request)
        if not needed:
            return chunks
        return (chunk._replace(load=partial(self._derive, needed, chunk.load)) for chunk in chunks)

    def _derive(self, derivations: Sequence[Derivation], load: Callable[[], Block]) -> Block:
        """Load a block and add the derived columns to it."""
        block = load()
        for names, sources, compute in derivations:
            derived = dict(zip(names, compute(block, *sources), strict=True))
            block = Block(self, block.rows, {**block.cells, **derived}, block.place)
        return block

    def row_pickers(self, request: ColumnRequest, threads: int) -> Iterator[tuple[int, RowPicker]]:
        """Yield each block's row count, and a function that selects rows with line numbers."""

        def pick(block: Block, rows: Array) -> tuple[Block, Array]:
            lines = [int(block.place(row).split()[-1]) for row in rows.tolist()]
            return block.pick(rows), np.array(lines)

        for block in ordered_map(lambda chunk: chunk.load(), self.chunks(request), threads):
            yield block.rows, partial(pick, block)

    def block_rows(self, columns: Sequence[str]) -> int:
        """Return the rows per block for these columns."""
        return block_rows(sum(map(self.width_of, columns)))

    def width_of(self, column: str) -> float:
        """Return how many 64-bit cells a column adds to a row. Each item of a list is one."""
        cell = next(iter(self.sample[column]), "")
        return cell.count(",") + 1 if cell.startswith("[") else 1

    def nonempty_request(self, request: ColumnRequest) -> ColumnRequest:
        """Return the request, or the first column if it is empty, so that rows can be counted."""
        return request if request.columns else ColumnRequest(text=(self.columns[0],))

    # Numbers

    def style(self, column: str) -> Style:
        """Return how a column writes its numbers, from a full scan if any, or else the sample."""
        if column in self.facts.styles:
            return self.facts.styles[column]
        if column not in self._sampled_styles:
            self._sampled_styles[column] = numbers.style_of(self.sample[column], self.decimal)
        return self._sampled_styles[column]

    def shows_decimal_mark(self, column: str) -> bool:
        """Return whether some cell of the column proves which decimal mark it uses."""
        return self.style(column).mark is not None and column not in self.facts.unproven_marks

    # Checks, and what the report says

    def verify(self) -> None:
        """Raise `InputError` if any file has changed since it was opened."""
        for file in self.files:
            if file.stamp:
                file.stamp.verify()

    def check(self, request: ColumnRequest) -> None:
        """Raise `InputError` if some file lacks a requested column. Only a `Pool` can fail."""

    def check_numbers(self, columns: Sequence[str]) -> None:
        """After reading, raise `InputError` if files write these columns' numbers differently."""

    def reading_notes(self, columns: Sequence[str]) -> list[str]:
        """Return the report's notes on what was inferred about the file and these columns."""
        styles = [self.style(column) for column in columns]
        notes = list(self.notes)
        if any(style.mark == "," for style in styles):
            notes.append("decimal commas")
        if any(style.percent for style in styles):
            notes.append("percentages as fractions")
        return notes


class InMemoryTable(Table):
    """A table held whole in memory: a sheet, a JSON document, or a library caller's columns."""

    def set_columns(
        self, names: Sequence[str], columns: Sequence[Arrow], numbering: RowNumbering
    ) -> None:
        """Set the names, cells and sample while opening. `numbering` locates rows for errors."""
        self.name_columns(names)
        self._cells: Mapping[int, Arrow] = dict(enumerate(map(arrays.to_single_array, columns)))
        self._numbering = numbering
        self.size = len(columns[0]) if columns else 0
        self.is_fully_sampled = self.size <= SAMPLE_ROWS
        self.sample = {
            name: arrays.texts_of(array[:SAMPLE_ROWS])
            for name, array in zip(self.columns, self._cells.values(), strict=True)
        }

    @property
    def held_bytes(self) -> int:
        cell_bytes: int = sum(array.get_total_buffer_size() for array in self._cells.values())
        return super().held_bytes + cell_bytes

    def spilled(self, scratch: ScratchFile) -> Self:
        table = super().spilled(scratch)
        table._cells = DiskDict(scratch, self._cells)
        return table

    def read_chunks(self, request: ColumnRequest) -> Iterator[Chunk]:
        columns = {name: self._cells[self.positions[name]] for name in request.columns}
        size = self.size or 0
        step = self.block_rows(request.columns)
        for start in range(0, size, step):
            rows = min(step, size - start)
            cells = {name: array.slice(start, rows) for name, array in columns.items()}
            place = self._numbering._replace(start=start).place
            yield Chunk(partial(Block, self, rows, cells, place), rows)
