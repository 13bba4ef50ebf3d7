"""Several files read as one table, and opening that many within the memory budget."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from typing import Self

from rocpr_cli.inputs.cells import numbers, vocabulary
from rocpr_cli.inputs.files.revisions import FileFacts
from rocpr_cli.inputs.tables.block import Chunk, ColumnRequest
from rocpr_cli.inputs.tables.layout import EmptyFile
from rocpr_cli.inputs.tables.table import SAMPLE_ROWS, Table
from rocpr_cli.support.budget import IN_FLIGHT, Budget, OverBudget
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import listing, quote
from rocpr_cli.support.scratch import ScratchFile

# What stays in memory of a shelved shard, with the copies that an attempt makes of it.
_SHARD_BYTES = 5000
_COLUMN_BYTES = 220
_MARGIN = 1.5  # the rows being sorted take their share of a larger budget too


class Pool(Table):
    """Each shard keeps its own format and number conventions; columns are matched by name."""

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
        self.class_of = first.class_of
        self.shards = [_named_like(first, shard) for shard in shards]
        share = max(10 * SAMPLE_ROWS // len(self.shards), 2)
        alike = [shard for shard in self.shards if set(self.columns) <= set(shard.columns)]
        self.sample = {
            name: [cell for shard in alike for cell in shard.sample[name][:share]]
            for name in self.columns
        }
        self.complete = all(
            shard.complete and len(shard.sample[shard.columns[0]]) <= share for shard in self.shards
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
            if absent := [name for name in request.columns if name not in shard.columns]:
                cause = f"no column {quote(absent[0])}, which the first shard has"
                raise InputError(shard.title, f"{cause}; it has {listing(shard.columns)}")
        for shard in self._rowless:
            if shard.columns and not self._is_bare_header(shard, request):
                cause = f"no rows, and {quote(' '.join(shard.columns))} is not the shards' header"
                raise InputError(shard.title, f"{cause}; mend or remove the file")

    def check_numbers(self, columns: Sequence[str]) -> None:
        for name in columns:
            self._check_units(name)
            self._check_decimal_marks(name)

    def _is_bare_header(self, shard: Table, request: ColumnRequest) -> bool:
        """An error page saved in place of a shard also looks like a header with no rows."""
        if self.has_header:
            return set(request.columns) <= set(shard.columns)
        is_as_wide = len(shard.columns) == len(self.columns)
        return is_as_wide and any(map(vocabulary.is_known, shard.columns))

    def _check_units(self, column: str) -> None:
        styles = ((shard.style(column), shard) for shard in self.shards)
        units = {(s.percent, s.width): shard for s, shard in styles if s.percent is not None}
        if len(units) > 1:
            one, other, *_ = units.values()
            cause = f"holds percentages or lists here or in {one.title}, but not in both"
            raise InputError(other.title, f"column {quote(column)} {cause}")

    def _check_decimal_marks(self, column: str) -> None:
        """One shard's `1.234` is in doubt if the others make it so, as it would be in one file."""
        unsettled = [s for s in self.shards if not s.decimal and not s.shows_decimal_mark(column)]
        if not unsettled:
            return
        marks = {shard.style(column).mark for shard in self.shards if shard not in unsettled}
        cells = (cell for shard in self.shards for cell in shard.sample[column])
        has_whole_numbers = any(map(numbers.is_whole, cells))
        for shard in unsettled:
            if "," in marks or (not marks and has_whole_numbers and shard.doubts_dots):
                for cell in shard.sample[column]:
                    if numbers.is_ambiguous(cell, "."):
                        raise InputError(shard.title, numbers.ask_for_mark(cell, column))

    def read_chunks(self, request: ColumnRequest) -> Iterator[Chunk]:
        self.check(request)
        for shard in self.shards:
            yield from shard.chunks(request)

    def parts(self, size: int) -> Sequence[Table]:
        return [part for shard in self.shards for part in shard.parts(size)]

    def reading_notes(self, columns: Sequence[str]) -> list[str]:
        notes = (note for shard in self.shards for note in shard.reading_notes(columns))
        return list(dict.fromkeys((*self.notes, *notes)))


def _named_like(first: Table, shard: Table) -> Table:
    """`split` leaves the header in the first shard only."""
    if not shard.has_header and len(shard.columns) == len(first.columns):
        return shard.with_names(first.columns)
    return shard


def open_shards(
    name: str, count: int, open_shard: Callable[[int, Budget], Table], budget: Budget
) -> list[Table]:
    """Those that are not empty. Past a share of the budget, their cells go to a scratch file."""
    shards: list[Table] = []
    scratch: ScratchFile | None = None
    held = fixed = 0
    refusals: list[OverBudget] = []

    def spill_all() -> None:
        nonlocal scratch, held
        scratch, held = ScratchFile(), 0
        for index, shard in enumerate(shards):
            shards[index] = shard.spilled(scratch)

    def opened(index: int) -> Table:
        if held:
            with suppress(OverBudget):
                return open_shard(index, budget._replace(memory=max(budget.memory - held, 1)))
            spill_all()
        return open_shard(index, budget)

    for index in range(count):
        try:
            shard = opened(index)
        except EmptyFile:
            continue
        except OverBudget as refusal:  # a later file may need more still
            refusals.append(refusal)
            continue
        except InputError:
            if not refusals:
                raise
            break
        fixed += _SHARD_BYTES + _COLUMN_BYTES * len(shard.columns)
        if not budget.allows(fixed - IN_FLIGHT):
            whole = _MARGIN * fixed * count / (index + 1)
            budget.reserve(name, "a pool of this many files", whole)
        if scratch:
            shards.append(shard.spilled(scratch))
        else:
            shards.append(shard)
            if (held := held + shard.held_bytes) > budget.for_small_things:
                spill_all()
    if refusals:
        raise max(refusals, key=lambda refusal: refusal.size)
    return shards
