"""The rows for `--find-slices`: a half to search and a half to test on, and then each slice's own.

The halves depend on the seed, and not on the order of the rows. Rows that are alike in every way
are brought together and dealt out at random, and a cluster goes whole to one half.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from math import ceil

import numpy as np

from rocpr_cli.engines.collect import renumber_slices
from rocpr_cli.engines.dataset import SortedDataset
from rocpr_cli.engines.retained import RetainedRows, Tally, WithFeatures, sum_by_class
from rocpr_cli.inputs.cells.arrays import from_bytes
from rocpr_cli.inputs.cells.keys import hashes_of, mix, rows_by_partition
from rocpr_cli.inputs.decoding.decoder import concatenate_rows, take_rows
from rocpr_cli.inputs.rows.groupings import Memberships, SliceColumn
from rocpr_cli.inputs.rows.slices import Slices
from rocpr_cli.inputs.rows.where import Filter
from rocpr_cli.stats.core.rows import Rows
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.support.budget import Budget
from rocpr_cli.support.partitions import LocalPartitions, Partitions, ShuffleOutput

MAX_SAMPLE_ROWS = 500_000  # in both halves; more would find little else
_MIN_SAMPLE_ROWS = 20_000  # whatever the budget, as fewer would let a gate pass too easily
_COPIES = 6  # of the sample, that drawing and searching it take
INSIDE, OUTSIDE = "found=0", "found=1"
_TWO_SLICES = Slices(["found"], [None], from_bytes([b"0", b"1"]), np.arange(2))


def draw_halves(dataset: SortedDataset, task: int, seed: int, budget: Budget) -> tuple[Rows, Rows]:
    """Return a task's rows to search, and those to test on. Together they fit in the budget."""
    retained, key = dataset.collected.retained, WithFeatures(task)
    assert retained is not None
    lines, rows = sum(retained.tally.block_sizes[key]), retained.tally.sums[key][:, 0].sum()
    row_bytes = 8 * (len(dataset.read_plan.features) + 6)
    max_rows = min(MAX_SAMPLE_ROWS, max(budget.for_rows // (_COPIES * row_bytes), _MIN_SAMPLE_ROWS))
    share = (1 if lines <= max_rows else max_rows / rows) / 2

    blocks = retained.get_blocks(key, True)
    count = ceil(lines / max_rows)
    pieces = blocks.map(partial(_split_by_hash, count)).shuffle(count)
    del blocks
    halves = list(pieces.results(partial(_deal, share, seed), list(range(count))))
    searched, held_out = map(concatenate_rows, zip(*halves, strict=True))
    return searched, held_out


def _row_hashes(rows: Rows) -> Array:
    """Return a hash of all that each row holds, but its count."""
    assert rows.features is not None
    hashes = rows.positive.astype(np.uint64)
    if rows.cluster_names is not None:
        hashes ^= hashes_of(rows.cluster_names)
    prices = () if rows.prices is None else rows.prices.T
    for column in (rows.keys, rows.baseline, rows.weights, *prices, *rows.features.T):
        if column is not None:
            hashes = mix(hashes + np.ascontiguousarray(column, float).view(np.uint64))
            hashes ^= hashes >> np.uint64(32)
    return hashes


def _split_by_hash(count: int, rows: Rows) -> ShuffleOutput:
    hashes = _row_hashes(rows)
    return ShuffleOutput(
        (take_rows(rows, positions), hashes[positions])
        for positions in rows_by_partition((hashes % np.uint64(count)).astype(np.intp), count)
    )


def _deal(
    share: float, seed: int, pieces: list[tuple[Rows, Array]], partition: int
) -> tuple[Rows, Rows]:
    """Give each half a `share` of one partition's rows, with those that are alike as a count."""
    rows = concatenate_rows(rows for rows, _ in pieces)
    all_hashes = np.concatenate([hashes for _, hashes in pieces])
    _, firsts, codes = np.unique(all_hashes, return_index=True, return_inverse=True)
    counts = np.bincount(codes, rows.counts).astype(np.int64)
    if rows.cluster_names is None:
        generator = np.random.default_rng([seed, partition])
        searched = generator.binomial(counts, share)
        held_out = generator.binomial(counts - searched, share / (1 - share))
    else:
        salt = np.random.default_rng(seed).integers(2**64, dtype=np.uint64)
        sides = mix(hashes_of(rows.cluster_names)[firsts] ^ salt) / 2.0**64 // share
        searched, held_out = counts * (sides == 0), counts * (sides == 1)
    first, second = (
        take_rows(rows, firsts[dealt > 0])._replace(counts=dealt[dealt > 0].astype(float))
        for dealt in (searched, held_out)
    )
    return first, second


def inside_and_outside(
    dataset: SortedDataset, task: int, rows: Rows, is_inside: Array
) -> SortedDataset:
    """Return some of a task's rows as a data set with the slices `INSIDE` and `OUTSIDE`."""
    assert dataset.collected.retained is not None
    rows = rows._replace(features=None, slices=(~is_inside).astype(np.int32))
    tally = Tally()
    tally.add(0, len(rows.keys), sum_by_class(rows))
    retained = dataset.collected.retained._replace(
        get_blocks=lambda *_: LocalPartitions.of(rows), tally=tally, partition_rows=len(rows.keys)
    )
    return _in_two_slices(dataset, task, retained, np.zeros(2))


def read_slices(
    dataset: SortedDataset, task: int, slices: Sequence[tuple[Filter, ...]]
) -> list[SortedDataset]:
    """Scan again, and return all of a task's rows for each slice, as `inside_and_outside` does.

    The scan applies the filters as `--where` does, so the two always agree.
    """
    read_plan = dataset.read_plan
    column = SliceColumn(slices[0][0].ref, Memberships(tuple(slices)))
    collected = dataset.scan(
        read_plan._replace(tasks=(read_plan.tasks[task],), by=(column,), features=())
    )
    assert collected.retained is not None
    memberships = np.array(collected.slices.cells[0], np.int32)
    datasets = []
    for bit in range(len(slices)):
        numbers = 1 - (memberships >> bit & 1)
        get_blocks = partial(_renumbered, collected.retained.get_blocks, numbers)
        retained = collected.retained._replace(get_blocks=get_blocks)
        datasets.append(
            _in_two_slices(dataset, task, retained, np.bincount(numbers, collected.dropped[0], 2))
        )
    return datasets


def _renumbered(
    get_blocks: Callable[[Hashable, bool], Partitions[Rows]], numbers: Array, key: Hashable, _: bool
) -> Partitions[Rows]:
    return get_blocks(key, False).map(partial(renumber_slices, slice_numbers=numbers))


def _in_two_slices(
    dataset: SortedDataset, task: int, retained: RetainedRows, dropped: Array
) -> SortedDataset:
    read_plan = dataset.read_plan._replace(tasks=(dataset.read_plan.tasks[task],))
    collected = dataset.collected._replace(slices=_TWO_SLICES, dropped=[dropped], retained=retained)
    return dataset._replace(read_plan=read_plan, collected=collected)
