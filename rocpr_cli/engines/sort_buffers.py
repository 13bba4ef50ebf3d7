"""Gathering rows by model and class into sorted runs, which spill if they outgrow the budget."""

from operator import methodcaller
from typing import Any

import numpy as np

from rocpr_cli.engines.sorted_runs import SortedRun, make_sorted_run
from rocpr_cli.engines.store import LocalStore, ModelStores
from rocpr_cli.stats.core.columns import map_columns, take
from rocpr_cli.stats.core.rows import Rows
from rocpr_cli.stats.core.sorted_blocks import SORTED_BLOCK_ROWS
from rocpr_cli.support.scratch import ScratchFile
from rocpr_cli.support.threads import ordered_map


def split_by_class(rows: Rows) -> list[Rows]:
    """Return the model's positives and negatives, and then any baseline's, each as its `keys`."""
    unneeded: Any = None  # within one class, `positive` would only take room
    members = rows.positive.nonzero()[0], (~rows.positive).nonzero()[0]
    models = [
        rows._replace(positive=unneeded, keys=keys, baseline=None)
        for keys in (rows.keys, rows.baseline)
        if keys is not None
    ]
    return [map_columns(methodcaller("take", index), own) for own in models for index in members]


class _SortBuffer:
    """One class of one model: rows that await sorting, and the runs made of earlier ones."""

    def __init__(self, likely_rows: int) -> None:
        self.likely_rows = likely_rows  # a capacity worth reaching in few steps, as each copies
        self.columns: list[Any] = []
        self.length = 0
        self.overall: list[SortedRun] = []
        self.sliced: list[SortedRun] = []

    def add(self, piece: Rows) -> int:
        """Returns the bytes added. Spare capacity costs nothing until it is written to."""
        start, end = self.length, self.length + len(piece.keys)
        if not self.columns:
            self.columns = list(piece)
        else:
            for index, values in enumerate(piece):
                if values is None:
                    continue
                if end > len(self.columns[index]):
                    larger = np.empty(max(4 * end, min(64 * end, self.likely_rows)), values.dtype)
                    larger[:start] = self.columns[index][:start]
                    self.columns[index] = larger
                self.columns[index][start:end] = values
        self.length = end
        return sum(values.nbytes for values in piece if values is not None)

    def sort(self, is_sliced: bool, threads: int, scratch: ScratchFile | None) -> None:
        nothing = Rows(
            np.empty(0), np.empty(0), slices=np.empty(0, np.int32) if is_sliced else None
        )
        piece = take(Rows._make(self.columns or nothing), slice(self.length))
        self.columns, self.length = [], 0
        rows = piece.for_sorting(slice(None))
        runs = []
        if piece.slices is not None:
            runs.append(make_sorted_run(rows, piece.slices, threads))
        runs.insert(
            0, make_sorted_run(rows, None, threads)
        )  # last, as it may sort the keys in place
        for kept, run in zip((self.overall, self.sliced), runs, strict=False):
            kept.append(run if scratch is None else run.spill(scratch))


class SortBuffers:
    """A lane for each task, model and class. Past `most_bytes`, they are sorted and spilled."""

    def __init__(
        self, tasks: int, models: int, is_sliced: bool, most_bytes: int, threads: int
    ) -> None:
        likely_rows = (1 << 24) // max(tasks * models, 1)
        self.by_task = [[_SortBuffer(likely_rows) for _ in range(2 * models)] for _ in range(tasks)]
        self.is_sliced = is_sliced
        self.most_bytes = most_bytes
        self.threads = threads
        self.buffered_bytes = 0
        self.scratch: ScratchFile | None = None

    def add(self, task: int, pieces: list[Rows]) -> None:
        for buffer, piece in zip(self.by_task[task], pieces, strict=True):
            self.buffered_bytes += buffer.add(piece)
        if self.buffered_bytes > self.most_bytes:
            self.scratch = self.scratch or ScratchFile()
            self._sort()

    def _sort(self) -> None:
        buffers = [buffer for buffers in self.by_task for buffer in buffers]
        rows = sum(buffer.length for buffer in buffers)
        threads = self.threads if rows > SORTED_BLOCK_ROWS else 1

        def sort(buffer: _SortBuffer) -> None:
            share = round(threads * buffer.length / max(rows, 1))
            buffer.sort(self.is_sliced, share, self.scratch)

        list(ordered_map(sort, buffers, threads))
        self.buffered_bytes = 0

    def finish(self, slices: int) -> list[list[ModelStores]]:
        """By task: the model's stores, then any baseline's."""

        def stores(pos: _SortBuffer, neg: _SortBuffer) -> ModelStores:
            overall = LocalStore((pos.overall, neg.overall), 1, self.threads)
            if not self.is_sliced:
                return ModelStores(overall)
            return ModelStores(overall, LocalStore((pos.sliced, neg.sliced), slices, self.threads))

        self._sort()
        return [list(map(stores, buffers[::2], buffers[1::2])) for buffers in self.by_task]
