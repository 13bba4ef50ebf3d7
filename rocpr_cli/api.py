"""The public library: `evaluate`, and the `Report` that it returns.

It runs the same pipeline as the command, but never prints or exits.
"""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Unpack

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.plan import (
    EXPLORER_CURVES,
    EXPLORER_NAMES,
    FIGURE_SLICES,
    EvaluationPlan,
    plan_evaluation,
)
from rocpr_cli.analysis.result import Result
from rocpr_cli.inputs import in_memory
from rocpr_cli.inputs.in_memory import Columns
from rocpr_cli.inputs.opening import InputSpec, input_specs
from rocpr_cli.inputs.tables.columnar import table_from_columns
from rocpr_cli.pipeline import run
from rocpr_cli.render.document.titles import apply_presentation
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


def evaluate(
    data: Any = None,
    scores: Any = None,
    *,
    classes: Iterable[object] | None = None,
    curve: bool = False,
    mistakes: bool = False,
    **options: Unpack[Options],
) -> "Report":
    """Measure how well scores separate the classes: AUC, average precision, thresholds and more.

    This does what the `rocpr` command does, on files or on data in memory. Every option of the
    command, except those that write output, is a keyword with underscores for hyphens, and an
    option that repeats takes a list. The commonest are below; `rocpr --help` lists them all.

    Parameters
    ----------
    data : array-like, DataFrame, dict, path or list of paths
        If `scores` is given, the true labels. Otherwise a table with both labels and scores: a
        pandas, polars or Arrow table, a dict of columns, or files (a path, a folder or a glob).
    scores : array-like or dict of array-like, optional
        The scores, where higher means more likely positive. Give one array; a matrix with a
        column for each of the classes 0, 1, 2 and so on, as from `predict_proba`; or a dict of
        arrays by model name.
    classes : array-like, optional
        The class of each column of a score matrix, as in `classes=model.classes_`. Of two, the
        second is positive, unless they are a known pair or `positive` names the first.
    curve : bool, default=False
        Keep the counts at every threshold, for `Report.curve`.
    mistakes : bool, default=False
        Keep the worst mistakes, so that `Report.mistakes` need not read the data again.
    label : str or int, optional
        The table's column of true classes, by name or 1-based position. Guessed if omitted.
    score : str, int or list of them, optional
        The table's columns of scores. A name may be a `*` pattern. Guessed if omitted.
    positive : object, optional
        The positive class. It is inferred for labels such as 0/1 and True/False.
    measure : str or list of str, optional
        Values to compute besides the usual ones, such as "brier" or "recall.low@fpr=0.01". A name
        has the form `MEASURE[.FIELD][@POINT]`, and one with no `@` is at the first point of `at`.
    at : str, float or list of them, default=["youden", "max_f1"]
        The operating points: a threshold such as 0.5, or a rule that chooses one, such as
        "recall=0.9", "fpr=0.01", "top=100" or "cost=1:20".
    by : str, array-like or list of them, optional
        Also evaluate each slice of the rows that share a value of this column.
    weight : str or array-like, optional
        Sample weights.
    baseline : path or array-like, optional
        Another model's scores for the same rows, or an earlier JSON report, to compare with. For
        a column of the same table, use `baseline_score`.
    require : str or list of str, optional
        Gates such as "auc>=0.9". One that fails raises nothing, but makes `Report.passed` false.
    interval : {"auto", "standard", "logit", "wald", "bootstrap", "none"}, default="auto"
        The method for confidence intervals.
    confidence : float, default=0.95
        Their confidence level.
    **options
        Any other option, such as `where`, `cluster`, `logits`, `tune_on` or `drop_missing`.
        Several files are evaluated in separate processes only if `jobs` is given, and the script
        then needs an `if __name__ == "__main__":` guard.

    Returns
    -------
    Report
        The results, with methods that give them as tables, text and figures.

    Raises
    ------
    UsageError
        If an option is unknown or invalid, or cannot be used with another.
    InputError
        If the data cannot be read, or is too ambiguous to score. When there are several files,
        a bad one is listed in `Report.errors` instead. Both exceptions are subclasses of
        `RocprError`, which is a `ValueError`.

    See Also
    --------
    Report : Look up values, and make tables and figures.
    Result : The values for one file, score column, class or slice.

    Notes
    -----
    `by`, `weight` and `baseline` take arrays only when the data is in memory too. All pandas
    Series must share one index.

    Examples
    --------
    Labels and scores:

    >>> from rocpr_cli import evaluate
    >>> y_true = [1, 0, 1, 1, 0, 0]
    >>> y_score = [0.9, 0.7, 0.6, 0.8, 0.2, 0.1]
    >>> round(evaluate(y_true, y_score)["auc"], 3)
    0.889

    Precision and recall at a threshold, and one more measure:

    >>> report = evaluate(y_true, y_score, at=0.5, measure="brier")
    >>> report["precision"], report["recall"], round(report["brier"], 3)
    (0.75, 1.0, 0.125)

    A table, with a result for each site and a gate on all of them:

    >>> table = {"sick": y_true, "risk": y_score, "site": ["a", "a", "a", "b", "b", "b"]}
    >>> report = evaluate(table, label="sick", score="risk", by="site", require="auc>=0.8")
    >>> [(result["group"], round(result["auc"], 3)) for result in report.results]
    [('all', 0.889), ('site=a', 0.5), ('site=b', 1.0)]
    >>> report.passed
    False
    """
    check_keywords(options)
    keywords: Mapping[str, Any] = options
    if classes is not None:
        scores, keywords = in_memory.with_classes(scores, list(classes), options)
    paths = _as_paths(data) if scores is None else None
    columns, converted = columns_and_options(data, scores, keywords, is_in_memory=paths is None)
    settings, presentation = build_settings(converted), build_presentation(converted)
    plan = plan_evaluation(
        settings,
        drawn=EXPLORER_NAMES,
        is_full_report=True,
        curves="best_and_worst",
        keeps_thresholds=curve,
        draws_bands=True,
        keeps_mistakes=mistakes,
    )
    specs = specs_for(paths, columns, settings)
    # Starting processes needs an `if __name__ == "__main__"` guard, so only `jobs` asks for them.
    run_plan = partial(run, specs, progress=Progress(), may_spawn="jobs" in converted)
    return Report(apply_presentation(run_plan(plan), presentation), settings, run_plan)


class Report:
    """The results of `evaluate`. Do not construct one yourself.

    A report has a result for each file, score column, class and slice. If there is only one,
    look its values up directly, as in `report["auc"]`. Printing a report shows the command's
    tables, and a notebook shows them as HTML. A report is true if it `passed`.

    Attributes
    ----------
    results : sequence of Result
        Every result.
    passed : bool
        Whether every file was scored and every gate held.
    checks, warnings, errors : list of dict
        The outcome of each gate, the warnings, and the files that could not be scored.

    See Also
    --------
    evaluate : Make a report.
    Report.to_frame : All results as a DataFrame.
    Report.figure : Plot the ROC curve, the precision-recall curve and more.

    Examples
    --------
    >>> from rocpr_cli import evaluate
    >>> report = evaluate([1, 0, 1, 0], [0.9, 0.6, 0.5, 0.1])
    >>> report
    Report(results=1, passed=True)
    >>> report["auc"], report["f1@max_f1"]
    (0.75, 0.8)
    """

    def __init__(
        self,
        evaluation: Evaluation,
        settings: Settings,
        run_again: Callable[[EvaluationPlan], Evaluation],
    ) -> None:
        self._evaluation = evaluation
        self._settings = settings  # as given; `evaluation.settings` has what the run filled in
        self._run_again = run_again

    @cached_property
    def results(self) -> Sequence[Result]:
        """The result for each file, score column, class and slice, in input order.

        Returns
        -------
        sequence of Result
            Each takes the same names as the report, as in `result["auc"]`. The names "file",
            "score", "group" (the slice) and "class" say what it is the result for.

        See Also
        --------
        to_frame : The same results as a DataFrame.

        Examples
        --------
        >>> from rocpr_cli import evaluate
        >>> models = {"old": [0.9, 0.6, 0.5, 0.1], "new": [0.9, 0.4, 0.5, 0.1]}
        >>> report = evaluate([1, 0, 1, 0], models)
        >>> [(result["score"], result["auc"]) for result in report.results]
        [('old', 0.75), ('new', 1.0)]
        """
        return tuple(self._evaluation.results)

    @property
    def passed(self) -> bool:
        """Whether every file was scored and every gate held.

        Returns
        -------
        bool
            True exactly when the command would exit with status 0. Gates are set by the keywords
            `require` and `no_regression`.

        See Also
        --------
        checks : The outcome of each gate.
        errors : The files that could not be scored.

        Examples
        --------
        >>> from rocpr_cli import evaluate
        >>> evaluate([1, 0, 1, 0], [0.9, 0.6, 0.5, 0.1], require="auc>=0.9").passed
        False
        """
        return self._evaluation.passed

    def __bool__(self) -> bool:
        """Return `passed`, so that `assert report` fails when a gate does."""
        return self.passed

    @property
    def checks(self) -> list[dict[str, Any]]:
        """The outcome of each gate on each result that it applies to.

        Returns
        -------
        list of dict
            As in the JSON report, with the keys "check" (the gate), "kind", "name", "file",
            "score", "group", "class", "value", "bound" and "passed". For `no_regression`, "value"
            is the difference from the baseline, and "bound" is the significance level for
            "p_holm". A check that could not be trusted fails, and has a "reason".

        See Also
        --------
        passed : Whether all of them held.

        Examples
        --------
        >>> from rocpr_cli import evaluate
        >>> report = evaluate([1, 0, 1, 0], [0.9, 0.6, 0.5, 0.1], require="auc>=0.9")
        >>> [(check["check"], check["value"], check["passed"]) for check in report.checks]
        [('auc>=0.9', 0.75, False)]
        """
        return list(json_report.check_records(self._evaluation))

    @property
    def warnings(self) -> list[dict[str, Any]]:
        """The warnings about the data and the results. They are not printed or raised.

        Returns
        -------
        list of dict
            As in the JSON report, with the keys "code", "message", "file", "score", "group" and
            "class". The last four are None where they do not apply. Codes are stable between
            releases, and messages are not.

        See Also
        --------
        errors : The files that could not be scored at all.

        Examples
        --------
        >>> from rocpr_cli import evaluate
        >>> report = evaluate([1, 0, 1, 0], [0.9, 0.6, 0.5, 0.1])
        >>> [warning["code"] for warning in report.warnings]
        ['tied_optimum', 'few_rows']
        """
        return list(json_report.warning_records(self._evaluation))

    @property
    def errors(self) -> list[dict[str, Any]]:
        """The files that could not be scored, when several were given.

        Returns
        -------
        list of dict
            One for each such file, with the keys "file" and "message". With a single input,
            `evaluate` raises `InputError` instead.

        See Also
        --------
        passed : False if there are any.

        Examples
        --------
        >>> from rocpr_cli import evaluate
        >>> evaluate([1, 0, 1, 0], [0.9, 0.6, 0.5, 0.1]).errors
        []
        """
        return json_report.error_records(self._evaluation)

    def __getitem__(self, name: str) -> float | int | str:
        """Return a value by name, provided that only one result has it.

        Parameters
        ----------
        name : str
            `MEASURE[.FIELD][@POINT]`, such as "auc", "auc.low" or "recall@max_f1". A measure that
            needs a threshold and has no `@` is taken at the first point of `at`.

        Returns
        -------
        float, int or str
            NaN if the value is undefined. An unweighted count is an int, and "file", "score",
            "group" and "class" are text.

        Raises
        ------
        KeyError
            If several results have the value, or it was not computed. Use `results` for the
            first, and `evaluate(..., measure=name)` for the second.
        UsageError
            If the name is not valid.
        InputError
            If any file could not be scored.

        See Also
        --------
        results : Look values up in each result.

        Examples
        --------
        >>> from rocpr_cli import evaluate
        >>> report = evaluate([1, 0, 1, 0], [0.9, 0.6, 0.5, 0.1], at=0.5)
        >>> report["tp"], report["fp"], report["recall"]
        (2, 1, 1.0)
        """
        if self._evaluation.errors:
            raise self._evaluation.errors[0]
        results = self._evaluation.results
        with suppress(UsageError):  # a name such as top1 may belong to only one of the results
            parsed = self._settings.parser.name(name)
            if len(positions := results.indexes_with(parsed)) == 1:
                return results[positions.item()][name]
        if len(results) != 1:
            raise KeyError(
                f"there are {len(results)} results; use .results[i][{name!r}] or .to_frame()"
            )
        return results[0][name]

    def metrics(self) -> dict[str, float]:
        """Return every defined number in one flat dict, as `mlflow.log_metrics` takes it.

        Returns
        -------
        dict of str to float
            A key is a name with `_at_` for `@`, and `_` for other signs. Whatever tells results
            apart comes first, each part with a `/`: the file, the model, the class and the slice.

        Raises
        ------
        InputError
            If any file could not be scored.

        See Also
        --------
        to_frame : The same numbers as a table.

        Examples
        --------
        >>> from rocpr_cli import evaluate
        >>> sites = {"site": ["eu", "eu", "us", "us"]}
        >>> metrics = evaluate([1, 0, 1, 0], [0.9, 0.6, 0.5, 0.1], at="fpr=0.1", by=sites).metrics()
        >>> metrics["auc"], metrics["recall_at_fpr_0.1"], metrics["site_eu/auc"]
        (0.75, 0.5, 1.0)
        """
        from rocpr_cli.render.formats.flat_metrics import flat_metrics

        if self._evaluation.errors:
            raise self._evaluation.errors[0]
        return flat_metrics(self._evaluation)

    def to_frame(self) -> "DataFrame":
        """Return the results as a table.

        Returns
        -------
        pandas.DataFrame
            A row for each result and a column for each value, as in `render("csv")`.

        See Also
        --------
        curve : A row for each threshold.

        Examples
        --------
        >>> from rocpr_cli import evaluate
        >>> models = {"old": [0.9, 0.6, 0.5, 0.1], "new": [0.9, 0.4, 0.5, 0.1]}
        >>> evaluate([1, 0, 1, 0], models).to_frame()[["score", "rows", "auc"]]
          score  rows   auc
        0   old     4  0.75
        1   new     4  1.00
        """
        from pandas import DataFrame

        names = self._evaluation.names
        rows = list(self._evaluation.results.rows(names))
        return DataFrame(rows, columns=list(map(str, names)))

    def curve(self) -> "DataFrame":
        """Return the confusion matrix and rates at every threshold, as `--curve` writes them.

        Returns
        -------
        pandas.DataFrame
            The columns threshold, tp, fp, fn, tn, recall, fpr, precision, f1 and j, and then any
            others that `measure` asked for. Each curve starts with a row at which nothing is
            predicted positive. With several results, the first columns say which one a row
            belongs to.

        Raises
        ------
        UsageError
            If `evaluate` was not given `curve=True`.

        See Also
        --------
        figure : Plot the curves.

        Examples
        --------
        >>> from rocpr_cli import evaluate
        >>> report = evaluate([1, 0, 1, 0], [0.9, 0.6, 0.5, 0.1], curve=True)
        >>> report.curve()[["threshold", "fpr", "recall"]]
           threshold  fpr  recall
        0        inf  0.0     0.0
        1        0.9  0.0     0.5
        2        0.6  0.5     0.5
        3        0.5  0.5     1.0
        4        0.1  1.0     1.0
        """
        import pyarrow as pa

        from rocpr_cli.render.formats.curve_file import threshold_tables

        if not any(table.thresholds for table in self._evaluation.results.tables):
            raise UsageError("the threshold table was not kept; call evaluate(..., curve=True)")
        frame: DataFrame = pa.concat_tables(threshold_tables(self._evaluation)).to_pandas()
        return frame

    def mistakes(self) -> "DataFrame":
        """Return the worst false positives and false negatives, as `--mistakes` writes them.

        They are those at the first point of `at`. The data is read again to find them, unless
        `evaluate` was given `mistakes=True`.

        Returns
        -------
        pandas.DataFrame
            For each file, score column and class, up to 1,000 false positives and then up to
            1,000 false negatives, worst first. The column "mistake" is "fp" or "fn", "line" is
            the line in a text file or else the row's number from 1, and the input's own columns
            follow.

        Raises
        ------
        InputError
            If the data can no longer be read, or its AUC has changed since it was evaluated.

        See Also
        --------
        curve : The number of mistakes at every threshold.

        Examples
        --------
        >>> from rocpr_cli import evaluate
        >>> report = evaluate([1, 0, 1, 0], [0.9, 0.6, 0.5, 0.1], at=0.55)
        >>> report.mistakes()[["mistake", "line", "score"]]
          mistake  line  score
        0      fp     2    0.6
        1      fn     3    0.5
        """
        from rocpr_cli.render.formats.mistakes_file import as_table

        evaluation = self._evaluation
        if not evaluation.plan.keeps_mistakes:
            evaluation = self._read_again(plan_evaluation(self._settings, keeps_mistakes=True))
        frame: DataFrame = as_table(evaluation).to_pandas()
        return frame

    def _read_again(self, plan: EvaluationPlan) -> Evaluation:
        """Evaluate the same data under another plan. Raise `InputError` if its AUCs changed."""
        evaluation = self._run_again(plan)
        old, new = self._evaluation.results.numbers(AUC), evaluation.results.numbers(AUC)
        if old.shape != new.shape or (abs(old - new) > 1e-9).any():
            raise InputError("data", "it has changed since it was evaluated")
        return evaluation._replace(presentation=self._evaluation.presentation)

    def figure(self, kind: str = "roc", *, digits: int = 3, ax: "Axes | None" = None) -> "Figure":
        """Plot the results with matplotlib.

        Parameters
        ----------
        kind : str, default="roc"
            "roc", "pr" (precision-recall), "det", "gain", "threshold", "scores", "confusion",
            "calibration", "decision" or "slices". "calibration" and "decision" need scores that
            are probabilities, and "slices" needs `evaluate(..., by=...)`.
        digits : int, default=3
            The number of decimals in the figure's text.
        ax : matplotlib.axes.Axes, optional
            Axes to draw on, in place of a new figure. Several reports can share axes, except for
            "threshold", "scores", "confusion" and "slices".

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or the one that holds `ax`. Save it with its `savefig` method.

        Raises
        ------
        RocprError
            If `kind` is unknown, or cannot be drawn for these results.

        See Also
        --------
        curve : The points of the curves, as a table.

        Notes
        -----
        The legend of "calibration" shows the slope and O/E. Unless "calibration_slope" and "oe"
        were asked for, the data is read again for them; if that fails, they are left out.

        Examples
        --------
        >>> from rocpr_cli import evaluate
        >>> report = evaluate([1, 0, 1, 0], [0.9, 0.6, 0.5, 0.1])
        >>> figure = report.figure("pr")
        >>> figure.axes[0].get_xlabel()
        'Recall (share of positives flagged)'
        """
        from rocpr_cli.render.figures.writer import FigureWriter

        _check_choice(kind, PLOT_KINDS)
        if PLOT_KINDS[kind].needs_slices and not self._evaluation.settings.has_slices:
            raise UsageError(f"the {kind} figure needs by= or find_slices=")
        evaluation, legend = self._evaluation, PLOT_KINDS[kind].legend
        if not set(legend) <= set(evaluation.plan.names):
            with suppress(RocprError):
                plan = plan_evaluation(self._settings, curves="best_and_worst", legend=legend)
                evaluation = self._read_again(plan)
        return FigureWriter(evaluation, digits).figure(kind, ax)

    def render(self, format: str = "table", digits: int = 3) -> str:
        """Return the report as text, in any format of the command's `--format`.

        Parameters
        ----------
        format : {"table", "json", "csv", "markdown", "junit", "html"}, default="table"
            "html" is a self-contained page with interactive curves. With more than ten slices, the
            data is read again for theirs; if that fails, only some have one.
        digits : int, default=3
            The number of decimals. JSON and CSV always have full precision.

        Returns
        -------
        str
            The whole report. `str(report)` is the same as `report.render()`.

        Raises
        ------
        UsageError
            If `format` is unknown.

        See Also
        --------
        to_frame : The results as a DataFrame.

        Examples
        --------
        >>> import json
        >>> from rocpr_cli import evaluate
        >>> report = evaluate([1, 0, 1, 0], [0.9, 0.6, 0.5, 0.1])
        >>> json.loads(report.render("json"))["results"][0]["auc"]
        0.75
        """
        _check_choice(format, FORMATS)
        evaluation = self._evaluation
        tables = evaluation.results.tables
        if FORMATS[format].has_explorer and any(len(table) > FIGURE_SLICES for table in tables):
            with suppress(RocprError):
                plan = evaluation.plan.remake(self._settings, drawn_slices=EXPLORER_CURVES)
                evaluation = self._read_again(plan)
        return render_report(evaluation, format, digits)

    def _repr_html_(self) -> str:
        from rocpr_cli.render.formats.html import render_for_notebook

        return render_for_notebook(self._evaluation, digits=3)

    def __str__(self) -> str:
        return self.render()

    def __repr__(self) -> str:
        return f"Report(results={len(self._evaluation.results)}, passed={self.passed})"


def check_keywords(options: Iterable[str]) -> None:
    """Raise `UsageError` for a keyword that is no option of the library."""
    for name in options:
        if name not in LIBRARY_KEYWORDS:
            advice = " The report's methods give outputs." if name in OPTIONS else option_hint(name)
            raise UsageError(f"unknown option {quote(name)}.{advice}")


def _as_paths(data: Any) -> list[str] | None:
    """Return `data` as a list of paths, or None if it is data in memory."""
    if data is None:
        return []
    items = data if isinstance(data, list | tuple) else [data]
    if all(isinstance(item, str | os.PathLike) for item in items):
        return [os.fspath(item) for item in items]
    return None


def columns_and_options(
    data: Any, scores: Any, options: Mapping[str, Any], is_in_memory: bool
) -> tuple[Columns, dict[str, Any]]:
    """Return the in-memory data as named columns, and the converted options.

    An array passed as an option, such as `weight`, becomes a column, and the option its name. For
    files there are no columns.
    """
    if not is_in_memory:
        in_memory.refuse_arrays(options)
        return {}, merge_config(options)
    if scores is None:
        columns, implied = in_memory.columns_of_table(data), dict[str, Any]()
    else:
        in_memory.refuse_numbers(options)
        columns, implied = in_memory.columns_of_arrays(data, scores)
    columns, options_by_column_name = in_memory.with_arrays(columns, options)
    return columns, implied | merge_config(options_by_column_name)


def specs_for(paths: list[str] | None, columns: Columns, settings: Settings) -> list[InputSpec]:
    """Return the data sets to evaluate: those at `paths`, or if that is None, `columns`."""
    if paths is not None:
        if not paths and not settings.demo and not settings.positive_scores:
            raise UsageError("nothing to evaluate")
        return input_specs(paths, settings)
    if settings.demo or settings.positive_scores:
        raise UsageError("data cannot be used with demo or positive_scores")
    return [InputSpec("data", table=table_from_columns("data", columns, settings.decimal))]


def _check_choice(word: str, valid: Collection[str]) -> None:
    if word not in valid:
        raise UsageError(f"{quote(word)} is not one of {', '.join(valid)}.{hint(word, valid)}")
