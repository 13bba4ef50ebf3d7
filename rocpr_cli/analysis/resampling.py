"""Runs the bootstrap one slice at a time. The statistics are in `stats/bootstrap.py`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from rocpr_cli.analysis.estimates import Estimates, ModelScores
from rocpr_cli.engines.local import Engine
from rocpr_cli.request.names import Name
from rocpr_cli.stats import bootstrap
from rocpr_cli.stats.bootstrap import Draw, Replicates, Replicator, ResampledModel, Resampler
from rocpr_cli.stats.core.columns import concatenate, take
from rocpr_cli.stats.core.rows import Rows
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.core.sums import Totals
from rocpr_cli.support.threads import ordered_map

Output = TypeVar("Output")
_THREAD_ROW_BYTES = 160  # the working memory of one thread, for each row


class BootstrapRequest(NamedTuple):
    """What to bootstrap: for each kind of field and each name, a mask of the slices."""

    intervals: dict[Name, Array]
    tests: dict[Name, Array]
    out_of_bag: dict[Name, Array]


class BootstrapResults:
    """The bootstrap's results by name, with one entry for each slice; NaN where it did not run.

    The rows of an `intervals` array are the fields of `Interval`, and of `tests` those of
    `Difference`.
    """

    def __init__(self, slice_count: int, resamples: int) -> None:
        # Under --runs, each estimate and delta in every resample, as slices × resamples.
        self.replicates: dict[Name, Array] = defaultdict(
            lambda: np.full((slice_count, resamples), np.nan)
        )
        self.intervals: dict[Name, Array] = defaultdict(lambda: np.full((3, slice_count), np.nan))
        self.tests: dict[Name, Array] = defaultdict(lambda: np.full((4, slice_count), np.nan))
        self.out_of_bag: dict[Name, Array] = defaultdict(lambda: np.full(slice_count, np.nan))
        # How much choosing the threshold on these rows inflates a measure (Efron 1983).
        self.optimism: dict[Name, Array] = defaultdict(lambda: np.full(slice_count, np.nan))


def resample(
    estimates: Estimates,
    baseline: Estimates | None,
    deltas: dict[Name, Array],
    request: BootstrapRequest,
    engine: Engine,
) -> BootstrapResults:
    """Bootstrap what `request` lists. `deltas` are the observed differences from `baseline`."""
    resampled = BootstrapResults(len(estimates.model.totals.rows), engine.settings.resamples)
    masks = [mask for by_name in request for mask in by_name.values()]
    slices = np.any(masks, axis=0).nonzero()[0].tolist() if masks else []
    confidence = engine.settings.confidence
    with engine.progress.task("Slices", len(slices) if len(slices) > 1 else None) as advance:
        for index in slices:
            intervals, tests, out_of_bag = (
                [name for name, mask in by_name.items() if mask[index]] for by_name in request
            )
            models = [
                _resampled_model(
                    estimates, [*intervals, *tests, *out_of_bag], index, bool(out_of_bag)
                )
            ]
            if baseline is not None and tests:
                models.append(_resampled_model(baseline, tests, index, out_of_bag=False))
            models = [model._replace(are_logits=engine.settings.logits) for model in models]
            replicates = _replicate(*_one_slice(estimates.model, index), models, engine)
            of_model = replicates[0]
            for name in intervals:
                estimate = estimates.values[name][index]
                interval = bootstrap.bootstrap_interval(name, estimate, of_model[name], confidence)
                resampled.intervals[name][:, index] = interval
                resampled.optimism[name][index] = bootstrap.optimism(of_model[name])
            for name in tests:
                resampled.tests[name][:, index] = bootstrap.bootstrap_difference(
                    deltas[name][index], of_model[name], replicates[1][name], confidence
                )
            for name in out_of_bag:
                resampled.out_of_bag[name][index] = bootstrap.out_of_bag(of_model[name])
            if engine.settings.runs_share_rows:
                for name in intervals:
                    resampled.replicates[name][index] = of_model[name].in_bag
                for name in tests:
                    deltas_in_bag = of_model[name].in_bag - replicates[1][name].in_bag
                    resampled.replicates[name.with_field("delta")][index] = deltas_in_bag
            advance(1)
    return resampled


def _one_slice(model: ModelScores, index: int) -> tuple[Rows, Totals]:
    """Return the rows and the class totals of slice `index`."""
    assert model.rows is not None
    return model.rows.one_slice(index), take(model.totals, slice(index, index + 1))


def _resampled_model(
    estimates: Estimates, names: Sequence[Name], index: int, out_of_bag: bool
) -> ResampledModel:
    """Describe what to measure in each resample of slice `index`, and by which threshold rule."""
    by_point = {point: rule.for_slice(index) for point, rule in estimates.rules.items()}
    rules = {name: by_point[point] if (point := name.operating_point) else None for name in names}
    return ResampledModel(rules, estimates.model.is_lower, estimates.model.is_baseline, out_of_bag)


def _map_resamples(
    resampler: Resampler, work: Callable[[Draw], Output], engine: Engine
) -> Iterator[Output]:
    """Yield `work` of each chunk of resamples, in order, on as many threads as memory allows."""
    total, size = engine.settings.resamples, resampler.chunk_size
    chunks = list(enumerate(min(size, total - start) for start in range(0, total, size)))
    threads_that_fit = engine.budget.for_rows // (2 * _THREAD_ROW_BYTES * len(resampler.copies))
    threads = max(1, min(engine.budget.threads, threads_that_fit))
    with engine.progress.task("Resampling", total) as advance:
        results = ordered_map(lambda chunk: work(resampler.draw(*chunk)), chunks, threads)
        for (_, resamples), result in zip(chunks, results, strict=True):
            yield result
            advance(resamples)


def _replicate(
    rows: Rows, totals: Totals, models: Sequence[ResampledModel], engine: Engine
) -> list[dict[Name, Replicates]]:
    """Return each model's values in every resample. All models see the same resamples."""
    resampler = Resampler(rows, totals, engine.settings.seed, engine.settings.runs_share_rows)
    replicators = [Replicator(resampler, model) for model in models]

    def measure(draw: Draw) -> list[dict[Name, Replicates]]:
        with np.errstate(all="ignore"):
            return [replicator.measure(draw) for replicator in replicators]

    chunks = list(_map_resamples(resampler, measure, engine))
    return [
        {name: concatenate([chunk[index][name] for chunk in chunks]) for name in model.rules}
        for index, model in enumerate(models)
    ]


def curve_bands(model: ModelScores, index: int, engine: Engine) -> Array:
    """Return pointwise percentile bounds on the ROC and precision-recall curves of one slice."""
    rows, totals = _one_slice(model, index)
    resampler = Resampler(rows._replace(baseline=None), totals, engine.settings.seed)
    replicator = Replicator(resampler, ResampledModel({}, model.is_lower))
    curves = np.concatenate(list(_map_resamples(resampler, replicator.curves, engine)))
    tail = (1 - engine.settings.confidence) / 2
    return np.quantile(curves, (tail, 1 - tail), axis=0)
