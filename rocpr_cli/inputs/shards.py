"""Opening the many files of a pool within the memory budget."""

from collections.abc import Callable
from contextlib import suppress

from rocpr_cli.inputs.tables.layout import EmptyFile
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.support.budget import IN_FLIGHT, Budget, OverBudget
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.scratch import Scratch

# What stays in memory of a shelved shard, with the copies that an attempt makes of it.
_SHARD_BYTES = 5000
_COLUMN_BYTES = 220
_MARGIN = 1.5  # the rows being sorted take their share of a larger budget too


def open_shards(
    name: str, count: int, open_shard: Callable[[int, Budget], Table], budget: Budget
) -> list[Table]:
    """Those that are not empty. Past a share of the budget, their cells go to a scratch file."""
    shards: list[Table] = []
    scratch: Scratch | None = None
    held = fixed = 0
    refusals: list[OverBudget] = []

    def shelve_all() -> None:
        nonlocal scratch, held
        scratch, held = Scratch(), 0
        for index, shard in enumerate(shards):
            shards[index] = shard.shelved(scratch)

    def opened(index: int) -> Table:
        if held:
            with suppress(OverBudget):
                return open_shard(index, budget._replace(memory=max(budget.memory - held, 1)))
            shelve_all()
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
            shards.append(shard.shelved(scratch))
        else:
            shards.append(shard)
            if (held := held + shard.held_bytes) > budget.for_small_things:
                shelve_all()
    if refusals:
        raise max(refusals, key=lambda refusal: refusal.size)
    return shards
