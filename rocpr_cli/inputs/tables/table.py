"""What every format becomes: named columns, a sample of their text, and blocks of rows."""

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
from rocpr_cli.inputs.files.sources import Stamp
from rocpr_cli.inputs.tables.block import Block, Chunk, ColumnRequest, Numbering, block_rows
from rocpr_cli.support import limits
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import quote
from rocpr_cli.support.scratch import DiskDict, ScratchFile
from rocpr_cli.support.threads import ordered_map

SAMPLE_ROWS = 200
_TEXT_BYTES = 64  # a str in a list, besides its letters
FORMAT_OPTIONS = {
    "sheet": "no file is a workbook",
    "header": "no file is a text table or a workbook",
    "delimiter": "no file is a text table",
    "encoding": "no file is text",
}


Picker = Callable[[Array], tuple[Block, Array]]  # from some rows to their cells and their lines


class Derivation(NamedTuple):
    """Columns that the file does not hold, and how to work them out from some that it does."""

    names: tuple[str, ...]
    sources: tuple[str, ...]
    compute: Callable[..., Sequence[Arrow]]  # given a block, and then each source's name


class Table:
    """Rows in named columns. Once opened it never changes: `assuming` and `with_*` give copies."""

    name: str  # as given, for reports
    title: str  # for messages
    columns: list[str]
    sample: SampleCells
    complete: bool  # the sample is the whole table
    is_widened = False  # the sample has rows from all through the table
    size: int | None = None  # the sum of the chunks' sizes, where known
    has_header = True
    is_bare_array = False  # its one column has no name, and holds whatever the file was given for
    doubts_dots = False  # 1.234 may be a thousand and more
    hides_merges = False  # an empty cell may be a merged one
    is_picklable = True  # another process can read it
    options: frozenset[str] = frozenset()  # those of FORMAT_OPTIONS that this format heeds
    stamp: Stamp | None = None
    facts = FileFacts()

    def __init__(self, name: str, title: str, decimal: str | None) -> None:
        self.name = name
        self.title = title
        self.decimal = decimal
        self.notes: list[str] = []
        self.repeated: set[str] = set()
        # The columns that were taken out of another's cells, and the class that some are scores of.
        self.children: Mapping[str, tuple[str, ...]] = {}
        self.class_of: Mapping[str, str] = {}
        self._derivations: tuple[Derivation, ...] = ()
        self._sampled_styles: dict[str, Style] = {}  # a cache

    def name_columns(self, names: Sequence[str]) -> None:
        """While opening, take the names, made distinct; a blank one is named by its position."""
        if len(names) > limits.COLUMNS:
            raise InputError(self.title, f"{len(names):,} columns; the limit is {limits.COLUMNS:,}")
        names = [" ".join(name.split()) for name in names]
        self.repeated = {name for name, times in Counter(names).items() if name and times > 1}
        self.columns = [
            f"{name} (column {index})" if name in self.repeated else name or f"column {index}"
            for index, name in enumerate(names, 1)
        ]
        if len(set(self.columns)) < len(self.columns):
            self.columns = [f"{name} ({index})" for index, name in enumerate(self.columns, 1)]
        self.positions = {name: position for position, name in enumerate(self.columns)}

    @property
    def files(self) -> Sequence["Table"]:
        """The tables of single files that make up this one."""
        return (self,)

    @property
    def has_rows(self) -> bool:
        return not self.complete or any(self.sample.values())

    @property
    def guessed_encoding(self) -> str | None:
        return None

    # Derived tables

    def assuming(self, assumptions: Assumptions, file_role: str) -> Self:
        """The table that an attempt with these assumptions reads."""
        table = self.with_facts(assumptions.files) if assumptions.files else self
        if file_role in assumptions.wide_samples:
            table = table._with_sample(assumptions.wide_samples[file_role])
            table.is_widened = True
        return table

    def with_facts(self, facts_by_title: Mapping[str, FileFacts]) -> Self:
        table = copy(self)
        table.facts = facts_by_title.get(self.title, self.facts)
        return table

    def with_names(self, names: list[str]) -> Self:
        new = dict(zip(self.columns, names, strict=True))

        def renamed(old: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(new[name] for name in old)

        table = self._with_sample({new[name]: cells for name, cells in self.sample.items()})
        table.positions = {new[name]: position for name, position in self.positions.items()}
        table.children = {new[parent]: renamed(own) for parent, own in self.children.items()}
        table.class_of = {new[name]: text for name, text in self.class_of.items()}
        table._derivations = tuple(
            Derivation(renamed(own), renamed(sources), compute)
            for own, sources, compute in self._derivations
        )
        return table

    def with_derived(self, derivation: Derivation, sample: Sequence[list[str]]) -> Self:
        """New columns go last. One that has its source's name takes the source's place."""
        added = dict(zip(derivation.names, sample, strict=True))
        table = self._with_sample({**self.sample, **added})
        table._derivations = (*self._derivations, derivation)
        return table

    def with_children(self, derivation: Derivation, sample: Sequence[list[str]]) -> Self:
        """With columns for the parts of the source's cells."""
        if taken := [name for name in derivation.names if name in self.sample]:
            raise InputError(self.title, f"several columns would be named {quote(taken[0])}")
        table = self.with_derived(derivation, sample)
        table.children = {**self.children, derivation.sources[0]: derivation.names}
        return table

    def _with_sample(self, sample: SampleCells) -> Self:
        table = copy(self)
        table.sample = self.sample.beside(sample) if isinstance(self.sample, DiskDict) else sample
        table.columns = list(sample)
        table._sampled_styles = {}
        return table

    @property
    def held_bytes(self) -> int:
        """About the memory that `spilled` would free."""
        return sum(len("".join(cells)) + _TEXT_BYTES * len(cells) for cells in self.sample.values())

    def spilled(self, scratch: ScratchFile) -> Self:
        """The same table, with the cells that it holds moved to a scratch file."""
        table = copy(self)
        table.sample = DiskDict(scratch, self.sample)
        return table

    def parts(self, size: int) -> Sequence["Table"]:
        """Tables of about `size` bytes that make up this one and can be read apart."""
        return [self]

    # Rows

    def read_chunks(self, request: ColumnRequest) -> Iterator[Chunk]:
        """The file's own columns. Each format implements this."""
        raise NotImplementedError

    def chunks(self, request: ColumnRequest) -> Iterator[Chunk]:
        needed: list[Derivation] = []
        for derivation in reversed(self._derivations):
            made = set(derivation.names)
            if not made.isdisjoint(request.columns):
                needed.insert(0, derivation)
                numeric, coded, text = (tuple(n for n in own if n not in made) for own in request)
                request = ColumnRequest(numeric, coded, (*text, *derivation.sources))
        chunks = self.read_chunks(request)
        if not needed:
            return chunks
        return (chunk._replace(load=partial(self._derive, needed, chunk.load)) for chunk in chunks)

    def _derive(self, derivations: Sequence[Derivation], load: Callable[[], Block]) -> Block:
        block = load()
        for names, sources, compute in derivations:
            derived = dict(zip(names, compute(block, *sources), strict=True))
            block = Block(self, block.rows, {**block.cells, **derived}, block.place)
        return block

    def pickers(self, request: ColumnRequest, threads: int) -> Iterator[tuple[int, Picker]]:
        """For each chunk, its number of rows, and the means to get some of them."""

        def pick(block: Block, rows: Array) -> tuple[Block, Array]:
            lines = [int(block.place(row).split()[-1]) for row in rows.tolist()]
            return block.pick(rows), np.array(lines)

        for block in ordered_map(lambda chunk: chunk.load(), self.chunks(request), threads):
            yield block.rows, partial(pick, block)

    def block_rows(self, columns: Sequence[str]) -> int:
        """The rows in a block of these columns, each item of a list counting as one."""
        firsts = (self.sample[name][0] for name in columns if self.sample[name])
        return block_rows(sum(cell.count(",") + 1 if cell[:1] == "[" else 1 for cell in firsts))

    def at_least_one(self, request: ColumnRequest) -> ColumnRequest:
        """Rows can be counted only by reading some column."""
        return request if request.columns else ColumnRequest(text=(self.columns[0],))

    # Numbers

    def style(self, column: str) -> Style:
        if column in self.facts.styles:
            return self.facts.styles[column]
        if column not in self._sampled_styles:
            self._sampled_styles[column] = numbers.style_of(self.sample[column], self.decimal)
        return self._sampled_styles[column]

    def shows_decimal_mark(self, column: str) -> bool:
        """Whether some cell reads under one decimal mark only."""
        return self.style(column).mark is not None and column not in self.facts.unproven_marks

    # Checks, and what the report says

    def verify(self) -> None:
        """Refuse a table whose files have changed since they were opened."""
        for file in self.files:
            if file.stamp:
                file.stamp.verify()

    def check(self, request: ColumnRequest) -> None:
        """Refuse columns that only some of the table has."""

    def check_numbers(self, columns: Sequence[str]) -> None:
        """After reading, refuse columns whose numbers its parts write in ways that clash."""

    def reading_notes(self, columns: Sequence[str]) -> list[str]:
        """What was inferred in reading these numeric columns."""
        styles = [self.style(column) for column in columns]
        notes = list(self.notes)
        if any(style.mark == "," for style in styles):
            notes.append("decimal commas")
        if any(style.percent for style in styles):
            notes.append("percentages as fractions")
        return notes


class HeldTable(Table):
    """A workbook's sheet, a JSON document, or columns that a caller of the library holds."""

    def hold(self, names: Sequence[str], columns: Sequence[Arrow], numbering: Numbering) -> None:
        self.name_columns(names)
        self._cells: Mapping[int, Arrow] = dict(enumerate(map(arrays.one_array, columns)))
        self._numbering = numbering
        self.size = len(columns[0]) if columns else 0
        self.complete = self.size <= SAMPLE_ROWS
        self.sample = {
            name: arrays.texts_of(array[:SAMPLE_ROWS])
            for name, array in zip(self.columns, self._cells.values(), strict=True)
        }

    @property
    def held_bytes(self) -> int:
        cells: int = sum(array.get_total_buffer_size() for array in self._cells.values())
        return super().held_bytes + cells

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
