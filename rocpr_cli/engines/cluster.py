"""On Dask: workers read the parts, Dask shuffles them by band, and workers sweep the bands."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from rocpr_cli.engines.budget import MB, Budget
from rocpr_cli.engines.collect import Collected, Keeping
from rocpr_cli.engines.local import Companion, Engine, Gathered
from rocpr_cli.engines.runs import STRIDE, make_runs
from rocpr_cli.engines.store import ALL, LocalStore, Store, Tallies, Task
from rocpr_cli.inputs.decode import Group, Seen
from rocpr_cli.inputs.reading import Reading
from rocpr_cli.inputs.table import Table
from rocpr_cli.spec.errors import RocprError, UsageError
from rocpr_cli.spec.progress import Progress
from rocpr_cli.spec.settings import Settings
from rocpr_cli.spec.version import VERSION
from rocpr_cli.stats.band import TOP, Array, Side, Totals
from rocpr_cli.stats.reduce import finish_all
from rocpr_cli.stats.trace import Trace

CONNECT_SECONDS, WORKER_SECONDS = 5, 10
PART_BYTES = (1 * MB, 64 * MB)
BAND_ROWS = 1 << 22
_ON_A_WORKER = Budget(1 << 60, 1)  # Dask manages a worker's memory and threads


def _installed_version() -> str:
    from rocpr_cli.spec.version import VERSION as installed

    return installed


@contextmanager
def connect(address: str) -> Iterator[Any]:
    try:
        import dask.dataframe  # noqa: F401
        from distributed import Client, KilledWorker
        from distributed.client import FutureCancelledError
    except ImportError:
        raise UsageError(
            "--scheduler needs Dask: install rocpr with its cluster extra, as in pip install"
            " '.[cluster]'"
        ) from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RocprError(
            f"cannot reach a Dask scheduler at {address} (--scheduler): {error}"
        ) from None
    with client, client.as_current():
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise RocprError(f"the scheduler at {address} has no workers") from None
        try:
            versions = set(client.run(_installed_version).values())
        except Exception:  # whatever stops a worker from importing it
            versions = set()
        if versions != {VERSION}:
            raise RocprError(f"every worker of {address} needs rocpr {VERSION} installed")
        try:
            yield client
        except (KilledWorker, FutureCancelledError) as error:
            raise RocprError(f"the cluster at {address} lost the work: {error}") from None


def worker_count(client: Any) -> int:
    return max(sum(client.nthreads().values()), 1)


class _Summary(NamedTuple):
    """What the client learns of a part: no rows, but one key in thousands to place the bands."""

    seen: Seen
    groups: list[Group]
    dropped: list[Array]
    marks: list[Array]  # by model
    has_counts: bool


def _read_part(part: Table, reading: Reading, settings: Settings) -> Collected:
    part.check(reading.want())
    return Engine(settings, _ON_A_WORKER, Progress()).gather(part, {}, reading, None).collected


def _stores(collected: Collected) -> list[LocalStore]:
    return [
        store for stores in collected.stores for store in stores if isinstance(store, LocalStore)
    ]


def _summarise(collected: Collected) -> _Summary:
    stores = _stores(collected)
    marks = [np.concatenate([run.marks for (run,) in store.whole]) for store in stores]
    runs = [run for store in stores for side in (*store.whole, *store.sliced) for run in side]
    has_counts = any(run.side.counts is not None for run in runs)
    return _Summary(collected.seen, collected.groups, collected.dropped, marks, has_counts)


def _frame(
    collected: Collected, model: int, edges: Array, codes: Array | None, types: dict[str, str]
) -> Any:
    import pandas as pd

    store, frames = _stores(collected)[model], []
    for side, (run,) in enumerate(store.whole if codes is None else store.sliced):
        keys = run.side.keys
        columns = {"band": edges.searchsorted(keys, "right"), "side": np.full(len(keys), side)}
        columns |= {
            name: np.ones(len(keys)) if values is None else values
            for name, values in run.side._asdict().items()
            if name in types
        }
        if codes is not None:
            columns["group"] = np.repeat(codes[: len(run.starts) - 1], np.diff(run.starts))
        frames.append(
            pd.DataFrame({name: columns[name].astype(kind) for name, kind in types.items()})
        )
    return pd.concat(frames, ignore_index=True)


def _sort_band(frame: Any, groups: int) -> LocalStore:
    made = []
    for side in range(2):
        rows = frame["side"].to_numpy() == side
        keys, counts, mass, square, codes = (
            frame[name].to_numpy()[rows] if name in frame else None
            for name in (*Side._fields, "group")
        )
        assert keys is not None
        made.append(make_runs(Side(keys, counts, mass, square), codes))
    (pos, pos_sliced), (neg, neg_sliced) = made
    sliced = ([pos_sliced], [neg_sliced]) if pos_sliced and neg_sliced else ([], [])
    return LocalStore(([pos], [neg]), sliced, groups, 1)


def _tallies(store: LocalStore, groups: int) -> list[Tallies]:
    return [store.tallies(group) for group in (*range(groups), ALL)]


class _Reduce:
    """A callable, so that Dask does not search thousands of tasks for futures."""

    def __init__(self, tasks: list[Task], above: list[Tallies]) -> None:
        self.tasks, self.above = tasks, above

    def __call__(self, store: LocalStore) -> list[list[list[Any]]]:
        return [list(store.reduce(task, self.above[task.group])) for task in self.tasks]


def _thresholds(store: LocalStore, group: int, totals: Totals, above: Tallies) -> list[Trace]:
    return list(store.thresholds(group, totals, above))


class ClusterStore(Store):
    def __init__(self, client: Any, bands: list[Any], groups: int) -> None:
        self.client, self.bands = client, bands
        self.above = [[TOP] * (groups + 1)]
        for tallies in client.gather([client.submit(_tallies, band, groups) for band in bands]):
            self.above.append(
                [
                    (a[0].plus(b[0]), a[1].plus(b[1]))
                    for a, b in zip(self.above[-1], tallies, strict=True)
                ]
            )

    def tallies(self, group: int) -> Tallies:
        return self.above[-1][group]

    def sweep(self, tasks: Iterable[Task]) -> Iterator[list[Any]]:
        tasks = list(tasks)
        futures = [
            self.client.submit(_Reduce(tasks, above), band, pure=False)
            for band, above in zip(self.bands, self.above, strict=False)
        ]
        by_band = self.client.gather(futures)
        for index, task in enumerate(tasks):
            yield finish_all(
                task.reducers, (part for band in by_band for part in band[index]), task.totals
            )

    def thresholds(self, group: int, totals: Totals) -> Iterator[Trace]:
        for band, above in zip(self.bands, self.above, strict=False):
            yield from self.client.submit(
                _thresholds, band, group, totals, above[group], pure=False
            ).result()


def _widened(table: Table) -> dict[str, list[str]] | None:
    return table.sample if table.widen() else None


class ClusterEngine(Engine):
    def __init__(self, client: Any, settings: Settings, budget: Budget, progress: Progress) -> None:
        super().__init__(settings, budget, progress)
        self.client, self.workers = client, worker_count(client)

    def widen(self, table: Table) -> bool:
        sample = self.client.submit(_widened, table, pure=False).result()
        if sample is not None:
            table.sample, table.is_widened = sample, True
        return sample is not None

    def gather(
        self,
        table: Table,
        companions: Mapping[str, Companion],
        reading: Reading,
        keeping: Keeping | None,
    ) -> Gathered:
        assert not companions and (not keeping or keeping.is_optional), (
            "what needs all rows at once goes whole to one worker"
        )
        table.check(reading.want())
        size = int(np.clip((table.size or 0) // (4 * self.workers), *PART_BYTES))
        submit = self.client.submit
        parts = [
            submit(_read_part, part, reading, self.settings, pure=False)
            for part in table.parts(size)
        ]
        pending = [submit(_summarise, part) for part in parts]
        summaries: list[_Summary] = []
        with self.progress.task(f"Reading {table.title}", len(parts)) as advance:
            for future in pending:
                summaries.append(future.result())
                advance(1)
        seen = Seen()
        known: dict[Group, int] = {}
        codes = [
            np.array([known.setdefault(g, len(known)) for g in s.groups], int) for s in summaries
        ]
        dropped = [np.zeros(len(known)) for _ in reading.series]
        for summary, renumbered in zip(summaries, codes, strict=True):
            seen.add(summary.seen)
            for total, counts in zip(dropped, summary.dropped, strict=True):
                total[renumbered] += counts
        types = {"band": "int16", "side": "int8", "keys": "float64"}
        types |= {"counts": "float64"} if any(summary.has_counts for summary in summaries) else {}
        types |= {"mass": "float64", "square": "float64"} if reading.weight else {}
        types |= {"group": "int32"} if reading.by else {}
        models = 2 if self.settings.compares else 1
        with self.progress.task("Shuffling", None):
            stores = [
                self._shuffle(parts, summaries, codes, model, types, len(known))
                for model in range(len(reading.series) * models)
            ]
        by_series = [stores[start : start + models] for start in range(0, len(stores), models)]
        return Gathered(Collected(seen, list(known), by_series, dropped))

    def _shuffle(
        self,
        parts: list[Any],
        summaries: Sequence[_Summary],
        codes: list[Array],
        model: int,
        types: dict[str, str],
        groups: int,
    ) -> Store:
        import dask.dataframe as dd
        import pandas as pd
        from dask.delayed import delayed

        marks = np.sort(np.concatenate([summary.marks[model] for summary in summaries]))
        count = min(max(2 * self.workers, len(marks) * STRIDE // BAND_ROWS), 30_000)
        step = max(-(-len(marks) // count), 1)
        edges = np.unique(marks[step::step])
        frames = [
            delayed(_frame)(part, model, edges, renumbered if "group" in types else None, types)
            for part, renumbered in zip(parts, codes, strict=True)
        ]
        meta = pd.DataFrame({name: pd.Series(dtype=kind) for name, kind in types.items()})
        rows = dd.from_delayed(frames, meta=meta, verify_meta=False)
        banded = rows.set_index("band", divisions=list(range(len(edges) + 2)), shuffle_method="p2p")
        bands = [delayed(_sort_band)(band, groups) for band in banded.to_delayed()]
        return ClusterStore(self.client, self.client.compute(bands), groups)
