"""Running the bootstrap, a slice at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from rocpr_cli.analysis.estimates import Estimates, Model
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
_THREAD_ROW_BYTES = 160


class Wanted(NamedTuple):
    """For each name, the slices in which the bootstrap is to give each kind of field."""

    intervals: dict[Name, Array]
    tests: dict[Name, Array]
    out_of_bag: dict[Name, Array]


class Resampled:
    """What the bootstrap found, as columns that are undefined where it did not run."""

    def __init__(self, count: int) -> None:
        self.intervals: dict[Name, Array] = defaultdict(lambda: np.full((3, count), np.nan))
        self.tests: dict[Name, Array] = defaultdict(lambda: np.full((4, count), np.nan))
        self.out_of_bag: dict[Name, Array] = defaultdict(lambda: np.full(count, np.nan))
        # How much choosing the threshold on these rows flatters a measure.
        self.optimism: dict[Name, Array] = defaultdict(lambda: np.full(count, np.nan))


def resample(
    new: Estimates, old: Estimates | None, deltas: dict[Name, Array], wanted: Wanted, engine: Engine
) -> Resampled:
    resampled = Resampled(len(new.model.totals.rows))
    masks = [mask for by_name in wanted for mask in by_name.values()]
    slices = np.any(masks, axis=0).nonzero()[0].tolist() if masks else []
    confidence = engine.settings.confidence
    with engine.progress.task("Slices", len(slices) if len(slices) > 1 else None) as advance:
        for index in slices:
            intervals, tests, out_of_bag = (
                [name for name, mask in by_name.items() if mask[index]] for by_name in wanted
            )
            models = [_model(new, [*intervals, *tests, *out_of_bag], index, bool(out_of_bag))]
            if old is not None and tests:
                models.append(_model(old, tests, index, False))
            models = [model._replace(are_logits=engine.settings.logits) for model in models]
            ours, *theirs = _replicate(*_one_slice(new.model, index), models, engine)
            for name in intervals:
                estimate = new.values[name][index]
                interval = bootstrap.bootstrap_interval(name, estimate, ours[name], confidence)
                resampled.intervals[name][:, index] = interval
                resampled.optimism[name][index] = bootstrap.optimism(ours[name])
            for name in tests:
                resampled.tests[name][:, index] = bootstrap.bootstrap_difference(
                    deltas[name][index], ours[name], theirs[0][name], confidence
                )
            for name in out_of_bag:
                resampled.out_of_bag[name][index] = bootstrap.out_of_bag(ours[name])
            advance(1)
    return resampled


def _one_slice(model: Model, index: int) -> tuple[Rows, Totals]:
    assert model.rows is not None
    return model.rows.one_slice(index), take(model.totals, slice(index, index + 1))


def _model(found: Estimates, names: Sequence[Name], index: int, out_of_bag: bool) -> ResampledModel:
    own = {point: rule.for_slice(index) for point, rule in found.rules.items()}
    rules = {name: own[point] if (point := name.operating_point) else None for name in names}
    return ResampledModel(rules, found.model.is_lower, found.model.is_baseline, out_of_bag)


def _over_resamples(
    resampler: Resampler, work: Callable[[Draw], Output], engine: Engine
) -> Iterator[Output]:
    total, size = engine.settings.resamples, resampler.chunk_size
    chunks = list(enumerate(min(size, total - start) for start in range(0, total, size)))
    room = engine.budget.for_rows // (2 * _THREAD_ROW_BYTES * len(resampler.copies))
    threads = max(1, min(engine.budget.threads, room))
    with engine.progress.task("Resampling", total) as advance:
        found = ordered_map(lambda chunk: work(resampler.draw(*chunk)), chunks, threads)
        for (_, resamples), result in zip(chunks, found, strict=True):
            yield result
            advance(resamples)


def _replicate(
    rows: Rows, totals: Totals, models: Sequence[ResampledModel], engine: Engine
) -> list[dict[Name, Replicates]]:
    """Every model sees the same resamples."""
    resampler = Resampler(rows, totals, engine.settings.seed)
    replicators = [Replicator(resampler, model) for model in models]
    chunks = list(
        _over_resamples(resampler, lambda draw: [r.measure(draw) for r in replicators], engine)
    )
    return [
        {name: concatenate([chunk[index][name] for chunk in chunks]) for name in model.rules}
        for index, model in enumerate(models)
    ]


def curve_bands(model: Model, index: int, engine: Engine) -> Array:
    """Pointwise percentile bounds on one slice's ROC and precision-recall curves."""
    rows, totals = _one_slice(model, index)
    resampler = Resampler(rows._replace(baseline=None), totals, engine.settings.seed)
    replicator = Replicator(resampler, ResampledModel({}, model.is_lower))
    curves = np.concatenate(list(_over_resamples(resampler, replicator.curves, engine)))
    tail = (1 - engine.settings.confidence) / 2
    return np.quantile(curves, (tail, 1 - tail), axis=0)
