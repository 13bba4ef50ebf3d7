"""Buffering rows by task, model and class, and sorting each buffer into a `SortedRun`.

This is the first half of an external merge sort: buffers that outgrow the budget are sorted and
spilled to disk, and `LocalStore` merges the sorted runs as it reads them.
"""

from typing import Any

import numpy as np

from rocpr_cli.engines.sorted_runs import SortedRun, make_sorted_run
from rocpr_cli.engines.store import LocalStore, ModelStores
from rocpr_cli.stats.core.columns import take
from rocpr_cli.stats.core.rows import Rows
from rocpr_cli.stats.core.sorted_blocks import SORTED_BLOCK_ROWS
from rocpr_cli.support.scratch import ScratchFile
from rocpr_cli.support.threads import ordered_map


def split_by_class(rows: Rows) -> list[Rows]:
    """Return the model's positives and negatives, then any baseline's, with scores in `keys`."""
    unneeded: Any = None  # within one class, `positive` would only take memory
    rows = rows.with_wide_keys()
    class_positions = rows.positive.nonzero()[0], (~rows.positive).nonzero()[0]
    by_model = [
        rows._replace(positive=unneeded, keys=keys, baseline=None)
        for keys in (rows.keys, rows.baseline)
        if keys is not None
    ]
    return [
        Rows._make([None if column is None else column.take(positions) for column in model_rows])
        for model_rows in by_model
        for positions in class_positions
    ]


class SortBuffers:
    """A buffer for each task, model and class. Past `max_bytes` in all, they spill to disk."""

    def __init__(
        self, task_count: int, model_count: int, is_sliced: bool, max_bytes: int, threads: int
    ) -> None:
        likely_rows = (1 << 24) // max(task_count * model_count, 1)
        self.by_task = [
            [_SortBuffer(likely_rows) for _ in range(2 * model_count)] for _ in range(task_count)
        ]
        self.is_sliced = is_sliced
        self.max_bytes = max_bytes
        self.threads = threads
        self.buffered_bytes = 0
        self.scratch: ScratchFile | None = None

    def add(self, task: int, pieces: list[Rows]) -> None:
        """Append rows, as `split_by_class` returns them, to the task at this position."""
        for buffer, rows in zip(self.by_task[task], pieces, strict=True):
            self.buffered_bytes += buffer.add(rows)
        if self.buffered_bytes > self.max_bytes:
            self.scratch = self.scratch or ScratchFile()
            self._sort_all()

    def finish(self, slice_count: int) -> list[list[ModelStores]]:
        """Sort what is left, and return for each task the model's stores, then any baseline's."""

        def model_stores(pos: _SortBuffer, neg: _SortBuffer) -> ModelStores:
            overall = LocalStore((pos.overall, neg.overall), 1, self.threads)
            if not self.is_sliced:
                return ModelStores(overall)
            sliced = LocalStore((pos.sliced, neg.sliced), slice_count, self.threads)
            return ModelStores(overall, sliced)

        self._sort_all()
        return [list(map(model_stores, buffers[::2], buffers[1::2])) for buffers in self.by_task]

    def _sort_all(self) -> None:
        """Sort every buffer, giving each a share of the threads in proportion to its rows."""
        buffers = [buffer for task_buffers in self.by_task for buffer in task_buffers]
        row_count = sum(buffer.length for buffer in buffers)
        threads = self.threads if row_count > SORTED_BLOCK_ROWS else 1

        def sort(buffer: _SortBuffer) -> None:
            buffer_threads = round(threads * buffer.length / max(row_count, 1))
            buffer.sort(self.is_sliced, buffer_threads, self.scratch)

        list(ordered_map(sort, buffers, threads))
        self.buffered_bytes = 0


class _SortBuffer:
    """One class of one model: the rows that await sorting, and the sorted runs of earlier rows."""

    def __init__(self, likely_rows: int) -> None:
        self.likely_rows = likely_rows  # a capacity to reach in few steps, as each step copies
        self.columns: list[Any] = []  # the fields of `Rows`, filled as far as `length`
        self.length = 0
        self.overall: list[SortedRun] = []  # sorted by key
        self.sliced: list[SortedRun] = []  # the same rows, by slice and then key

    def add(self, rows: Rows) -> int:
        """Append rows, and return their bytes. Spare capacity costs nothing until it is filled."""
        start, end = self.length, self.length + len(rows.keys)
        if not self.columns:
            self.columns = list(rows)
        else:
            for index, values in enumerate(rows):
                if values is None:
                    continue
                if end > len(self.columns[index]):
                    larger = np.empty(max(4 * end, min(64 * end, self.likely_rows)), values.dtype)
                    larger[:start] = self.columns[index][:start]
                    self.columns[index] = larger
                self.columns[index][start:end] = values
        self.length = end
        return sum(values.nbytes for values in rows if values is not None)

    def sort(self, is_sliced: bool, threads: int, scratch: ScratchFile | None) -> None:
        """Empty the buffer into sorted runs, which are spilled if there is a `scratch` file."""

        def stored(sorted_run: SortedRun) -> SortedRun:
            return sorted_run if scratch is None else sorted_run.spill(scratch)

        no_slices = np.empty(0, np.int32) if is_sliced else None
        no_rows = Rows(np.empty(0), np.empty(0), slices=no_slices)
        buffered = take(Rows._make(self.columns or no_rows), slice(self.length))
        self.columns, self.length = [], 0
        rows = buffered.for_sorting(slice(None))
        if buffered.slices is not None:
            self.sliced.append(stored(make_sorted_run(rows, buffered.slices, threads)))
        # This comes second, as it may sort the keys in place.
        self.overall.append(stored(make_sorted_run(rows, None, threads)))
