"""The library: `evaluate`, and the report that it returns. Nothing here prints or exits."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Unpack

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.plan import EXPLORER_NAMES, EvaluationPlan, plan_evaluation
from rocpr_cli.analysis.result import Result
from rocpr_cli.inputs import in_memory
from rocpr_cli.inputs.in_memory import Columns
from rocpr_cli.inputs.opening import InputSpec, data_sets
from rocpr_cli.inputs.tables.columnar import table_of
from rocpr_cli.pipeline import run
from rocpr_cli.render.document.titles import presented
from rocpr_cli.render.formats import json_report
from rocpr_cli.render.formats.dispatch import render_report
from rocpr_cli.request.keywords import Options
from rocpr_cli.request.names import AUC
from rocpr_cli.request.options import LIBRARY_KEYWORDS, OPTIONS, merge_config, option_hint
from rocpr_cli.request.outputs import FORMATS, PLOT_KINDS, build_presentation
from rocpr_cli.request.settings import Settings, build_settings
from rocpr_cli.support.errors import InputError, RocprError, UsageError
from rocpr_cli.support.progress import Progress
from rocpr_cli.support.prose import hint, quote

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

__all__ = ["Options", "Report", "Result", "evaluate"]


class Report:
    """What `evaluate` found. With one result, `report["auc"]` is that result's value."""

    def __init__(
        self,
        evaluation: Evaluation,
        settings: Settings,
        run_again: Callable[[EvaluationPlan], Evaluation],
    ) -> None:
        self._evaluation = evaluation
        self._settings = settings  # as given; the run may have settled some
        self._run_again = run_again

    @cached_property
    def results(self) -> Sequence[Result]:
        """One for each file, score column, class and slice, in input order."""
        return tuple(self._evaluation.results)

    @property
    def passed(self) -> bool:
        """Whether every file was scored and every gate held."""
        return self._evaluation.passed

    def __bool__(self) -> bool:
        return self.passed

    @property
    def checks(self) -> list[dict[str, Any]]:
        return json_report.checks(self._evaluation)

    @property
    def warnings(self) -> list[dict[str, Any]]:
        return json_report.warnings(self._evaluation)

    @property
    def errors(self) -> list[dict[str, Any]]:
        """The files of a batch that could not be scored."""
        return json_report.errors(self._evaluation)

    def __getitem__(self, name: str) -> float | int | str:
        if self._evaluation.errors:
            raise self._evaluation.errors[0]
        results = self._evaluation.results
        with suppress(UsageError):  # some names belong to one result of the many
            parsed = self._settings.parser.name(name)
            if len(owners := results.places_of(parsed)) == 1:
                return results[owners.item()][name]
        if len(results) != 1:
            raise KeyError(
                f"there are {len(results)} results; use .results[i][{name!r}] or .to_frame()"
            )
        return results[0][name]

    def to_frame(self) -> "DataFrame":
        """A row for each result, with the columns of `-f csv`."""
        from pandas import DataFrame

        names = self._evaluation.names
        rows = list(self._evaluation.results.rows(names))
        return DataFrame(rows, columns=list(map(str, names)))

    def curve(self) -> "DataFrame":
        """Every threshold, as `--curve` writes it. Needs `evaluate(..., curve=True)`."""
        import pyarrow as pa

        from rocpr_cli.render.formats.curve_file import tables

        if not any(table.thresholds for table in self._evaluation.results.tables):
            raise UsageError("the threshold table was not kept; call evaluate(..., curve=True)")
        frame: DataFrame = pa.concat_tables(tables(self._evaluation)).to_pandas()
        return frame

    def mistakes(self) -> "DataFrame":
        """The worst mistakes, as `--mistakes` writes them. The data is read again for this,
        unless `evaluate` was given `mistakes=True`."""
        from rocpr_cli.render.formats.mistakes_file import as_table

        evaluation = self._evaluation
        if not evaluation.plan.keeps_mistakes:
            evaluation = self._read_again(plan_evaluation(self._settings, keeps_mistakes=True))
        frame: DataFrame = as_table(evaluation).to_pandas()
        return frame

    def _read_again(self, plan: EvaluationPlan) -> Evaluation:
        evaluation = self._run_again(plan)
        old, new = (one.results.numbers(AUC) for one in (self._evaluation, evaluation))
        if old.shape != new.shape or (abs(old - new) > 1e-9).any():
            raise InputError("data", "it has changed since it was evaluated")
        return evaluation._replace(presentation=self._evaluation.presentation)

    def figure(self, kind: str = "roc", *, digits: int = 3, ax: "Axes | None" = None) -> "Figure":
        """A matplotlib figure of any `--plot-kind`: a new one, or that of `ax`, drawn on.

        For the slope and O/E in the legend of `calibration` the data is read again, unless they
        were asked for or it is gone.
        """
        from rocpr_cli.render.figures.writer import FigureWriter

        if PLOT_KINDS[_one_of(kind, PLOT_KINDS)].needs_slices and not self._evaluation.settings.by:
            raise UsageError(f"the {kind} figure needs by=")
        evaluation, legend = self._evaluation, PLOT_KINDS[kind].legend
        if not set(legend) <= set(evaluation.plan.names):
            with suppress(RocprError):
                plan = plan_evaluation(self._settings, curves="best_and_worst", legend=legend)
                evaluation = self._read_again(plan)
        return FigureWriter(evaluation, digits).figure(kind, ax)

    def render(self, format: str = "table", digits: int = 3) -> str:
        """The report as `--format` would print it."""
        return render_report(self._evaluation, _one_of(format, FORMATS), digits)

    def _repr_html_(self) -> str:
        from rocpr_cli.render.formats.html import tables

        return tables(self._evaluation, digits=3)

    def __str__(self) -> str:
        return self.render()

    def __repr__(self) -> str:
        return f"Report(results={len(self._evaluation.results)}, passed={self.passed})"


def _one_of(word: str, valid: Collection[str]) -> str:
    if word not in valid:
        raise UsageError(f"{quote(word)} is not one of {', '.join(valid)}.{hint(word, valid)}")
    return word


def evaluate(
    data: Any = None,
    scores: Any = None,
    *,
    curve: bool = False,
    mistakes: bool = False,
    **options: Unpack[Options],
) -> Report:
    """Evaluate a path, a list of paths, a DataFrame, a dict of columns, or labels and `scores`.

    `scores` is one array, a matrix with a column for each class, or a dict of arrays by model.
    Beside data in memory, `weight`, `count`, `cluster`, `by` and `baseline` may be arrays too.
    Raises `RocprError` for bad options or bad input.
    """
    for name in options:
        if name not in LIBRARY_KEYWORDS:
            advice = " The report's methods give outputs." if name in OPTIONS else option_hint(name)
            raise UsageError(f"unknown option {quote(name)}.{advice}")
    paths = _paths_in(data) if scores is None else None
    columns, chosen = _columns_and_options(data, scores, options, is_in_memory=paths is None)
    settings, presentation = build_settings(chosen), build_presentation(chosen)
    plan = plan_evaluation(
        settings,
        drawn=EXPLORER_NAMES,
        is_full_report=True,
        curves="best_and_worst",
        keeps_thresholds=curve,
        draws_bands=True,
        keeps_mistakes=mistakes,
    )
    specs = _data_sets(paths, columns, settings)
    # Starting processes needs an `if __name__ == "__main__"` guard, so only `jobs` asks for them.
    run_plan = partial(run, specs, progress=Progress(), may_spawn="jobs" in chosen)
    return Report(presented(run_plan(plan), presentation), settings, run_plan)


def _columns_and_options(
    data: Any, scores: Any, options: Mapping[str, Any], is_in_memory: bool
) -> tuple[Columns, dict[str, Any]]:
    if not is_in_memory:
        in_memory.refuse_arrays(options)
        return {}, merge_config(options)
    if scores is None:
        columns, implied = in_memory.of_table(data), dict[str, Any]()
    else:
        in_memory.refuse_numbers(options)
        columns, implied = in_memory.of_labels_and_scores(data, scores)
    columns, named = in_memory.with_arrays(columns, options)
    return columns, implied | merge_config(named)


def _data_sets(paths: list[str] | None, columns: Columns, settings: Settings) -> list[InputSpec]:
    if paths is not None:
        if not paths and not settings.demo and not settings.positive_scores:
            raise UsageError("nothing to evaluate")
        return data_sets(paths, settings)
    if settings.demo or settings.positive_scores:
        raise UsageError("data cannot be used with demo or positive_scores")
    return [InputSpec("data", table=table_of("data", columns, settings.decimal))]


def _paths_in(data: Any) -> list[str] | None:
    """None if the data are held in memory."""
    if data is None:
        return []
    items = data if isinstance(data, list | tuple) else [data]
    if all(isinstance(item, str | os.PathLike) for item in items):
        return [os.fspath(item) for item in items]
    return None
