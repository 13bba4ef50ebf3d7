"""Read several files (shards) as one table, and open them all within the memory budget."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from typing import Self

from rocpr_cli.inputs.cells import numbers, vocabulary
from rocpr_cli.inputs.files.revisions import FileFacts
from rocpr_cli.inputs.tables.block import Chunk, ColumnRequest
from rocpr_cli.inputs.tables.layout import EmptyFile
from rocpr_cli.inputs.tables.table import SAMPLE_ROWS, Table
from rocpr_cli.support.budget import IN_FLIGHT_BYTES, Budget, OverBudget
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import listing, quote
from rocpr_cli.support.scratch import ScratchFile

# The memory that a spilled shard still takes, including the copies made for each read attempt.
_SHARD_BYTES = 5000
_COLUMN_BYTES = 220
_MARGIN = 1.5  # the rows being sorted take their share of a larger budget too


class Pool(Table):
    """The rows of several shards, concatenated, with columns matched by name.

    Each shard keeps its own format and number styles. The column names are those of the first shard
    with a header, and the sample takes some rows from every shard that has them all.
    """

    def __init__(
        self, name: str, shards: Sequence[Table], decimal: str | None, notes: Sequence[str] = ()
    ) -> None:
        super().__init__(name, name, decimal)
        self.notes = list(notes)
        self._rowless = [shard for shard in shards if not shard.has_rows]
        shards = [shard for shard in shards if shard.has_rows]
        if not shards:
            raise InputError(name, "no rows in any of the files")
        first = next((shard for shard in shards if shard.has_header), shards[0])
        self.columns = first.columns
        self.repeated = first.repeated
        self.has_header = first.has_header
        self.children = first.children
        self.class_by_column = first.class_by_column
        self.shards = [_with_names_of(first, shard) for shard in shards]
        rows_per_shard = max(10 * SAMPLE_ROWS // len(self.shards), 2)
        sampled_shards = [shard for shard in self.shards if set(self.columns) <= set(shard.columns)]
        self.sample = {
            name: [cell for shard in sampled_shards for cell in shard.sample[name][:rows_per_shard]]
            for name in self.columns
        }
        self.is_fully_sampled = all(
            shard.is_fully_sampled and len(shard.sample[shard.columns[0]]) <= rows_per_shard
            for shard in self.shards
        )
        sizes = [shard.size for shard in self.shards]
        self.size = None if None in sizes else sum(filter(None, sizes))
        self.is_picklable = all(shard.is_picklable for shard in self.shards)

    @property
    def files(self) -> Sequence[Table]:
        return (*self.shards, *self._rowless)

    def with_facts(self, facts_by_title: Mapping[str, FileFacts]) -> Self:
        pool = copy(self)
        pool.shards = [shard.with_facts(facts_by_title) for shard in self.shards]
        return pool

    def check(self, request: ColumnRequest) -> None:
        for shard in self.shards:
            if missing := [name for name in request.columns if name not in shard.columns]:
                cause = f"no column {quote(missing[0])}, which the first shard has"
                raise InputError(shard.title, f"{cause}; it has {listing(shard.columns)}")
        for shard in self._rowless:
            if shard.columns and not self._has_matching_header(shard, request):
                cause = f"no rows, and {quote(' '.join(shard.columns))} is not the shards' header"
                raise InputError(shard.title, f"{cause}; mend or remove the file")

    def check_numbers(self, columns: Sequence[str]) -> None:
        for name in columns:
            self._check_units(name)
            self._check_decimal_marks(name)

    def _has_matching_header(self, shard: Table, request: ColumnRequest) -> bool:
        """Return whether a shard with no rows holds a plausible header for this pool.

        An error page saved in place of a shard also parses as a header with no rows.
        """
        if self.has_header:
            return set(request.columns) <= set(shard.columns)
        is_as_wide = len(shard.columns) == len(self.columns)
        return is_as_wide and any(map(vocabulary.is_known_name, shard.columns))

    def _check_units(self, column: str) -> None:
        """Raise if the shards disagree on whether a column holds percentages or lists."""
        shard_by_unit = {}
        for shard in self.shards:
            style = shard.style(column)
            if style.percent is not None:
                shard_by_unit[style.percent, style.width] = shard
        if len(shard_by_unit) > 1:
            first, second, *_ = shard_by_unit.values()
            cause = f"holds percentages or lists here or in {first.title}, but not in both"
            raise InputError(second.title, f"column {quote(column)} {cause}")

    def _check_decimal_marks(self, column: str) -> None:
        """Raise if the other shards make one shard's `1.234` ambiguous, as it is in one file."""
        unproven = [
            shard
            for shard in self.shards
            if not shard.decimal and not shard.shows_decimal_mark(column)
        ]
        if not unproven:
            return
        marks = {shard.style(column).mark for shard in self.shards if shard not in unproven}
        cells = (cell for shard in self.shards for cell in shard.sample[column])
        has_whole_numbers = any(map(numbers.is_integer_text, cells))
        for shard in unproven:
            if "," in marks or (not marks and has_whole_numbers and shard.dot_may_mean_thousands):
                for cell in shard.sample[column]:
                    if numbers.is_ambiguous(cell, "."):
                        raise InputError(shard.title, numbers.ambiguous_mark_message(cell, column))

    def read_chunks(self, request: ColumnRequest) -> Iterator[Chunk]:
        self.check(request)
        for shard in self.shards:
            yield from shard.chunks(request)

    def parts(self, size: int) -> Sequence[Table]:
        return [part for shard in self.shards for part in shard.parts(size)]

    def reading_notes(self, columns: Sequence[str]) -> list[str]:
        notes = (note for shard in self.shards for note in shard.reading_notes(columns))
        return list(dict.fromkeys((*self.notes, *notes)))


def _with_names_of(first: Table, shard: Table) -> Table:
    """Give a headerless shard the column names of `first`, if it is as wide.

    The Unix `split` command leaves the header in the first shard only.
    """
    if not shard.has_header and len(shard.columns) == len(first.columns):
        return shard.with_names(first.columns)
    return shard


def open_shards(
    name: str, count: int, open_shard: Callable[[int, Budget], Table], budget: Budget
) -> list[Table]:
    """Open `count` shards with `open_shard(index, budget)`, and return all but the empty files.

    Once their cells exceed a share of the budget, all are spilled to a scratch file. If some shards
    do not fit in memory, the error names the one that needs most.
    """
    shards: list[Table] = []
    scratch: ScratchFile | None = None
    held_bytes = 0  # of cells in memory, which spilling frees
    overhead_bytes = 0  # which spilling does not free
    refusals: list[OverBudget] = []

    def spill_all() -> None:
        nonlocal scratch, held_bytes
        scratch, held_bytes = ScratchFile(), 0
        for index, shard in enumerate(shards):
            shards[index] = shard.spilled(scratch)

    def open_or_spill(index: int) -> Table:
        """Open a shard in the memory that is left, spilling the earlier ones if it needs more."""
        if held_bytes:
            with suppress(OverBudget):
                return open_shard(index, budget._replace(memory=max(budget.memory - held_bytes, 1)))
            spill_all()
        return open_shard(index, budget)

    for index in range(count):
        try:
            shard = open_or_spill(index)
        except EmptyFile:
            continue
        except OverBudget as refusal:  # a later file may need more still
            refusals.append(refusal)
            continue
        except InputError:
            if not refusals:
                raise
            break
        overhead_bytes += _SHARD_BYTES + _COLUMN_BYTES * len(shard.columns)
        if not budget.allows(overhead_bytes - IN_FLIGHT_BYTES):
            projected_bytes = _MARGIN * overhead_bytes * count / (index + 1)
            budget.reserve(name, "a pool of this many files", projected_bytes)
        if scratch:
            shards.append(shard.spilled(scratch))
        else:
            shards.append(shard)
            if (held_bytes := held_bytes + shard.held_bytes) > budget.for_file_details:
                spill_all()
    if refusals:
        raise max(refusals, key=lambda refusal: refusal.size)
    return shards
