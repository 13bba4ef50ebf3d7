"""The options that decide what is read and computed, and the checks on how they combine."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal, NamedTuple, TypeVar

from rocpr_cli.request import values
from rocpr_cli.request.conditions import Where, names_periods, parse_where, strip_grouping
from rocpr_cli.request.declaration import choice, option, select_options, switch, to_flag
from rocpr_cli.request.gates import (
    SLICES,
    Gate,
    RegressionGate,
    Requirement,
    parse_regression_gates,
    parse_requirement,
)
from rocpr_cli.request.measures import ALIASES, AVERAGES, MACRO, WEIGHTED
from rocpr_cli.request.names import (
    AUC,
    COMPARISON_FIELDS,
    INTERVAL_FIELDS,
    PAIRED_FIELDS,
    Name,
    NameParser,
)
from rocpr_cli.request.points import MAX_F1, YOUDEN, Point, parse_point
from rocpr_cli.support.errors import UsageError
from rocpr_cli.support.prose import quote

T = TypeVar("T")


class IntervalStyle(NamedTuple):
    """What a value of --interval means. `analysis/methods.py` picks each measure's method by it.

    Attributes
    ----------
    bounds : {"widened", "logit", "wald"}
        How a standard error becomes bounds. "widened" allows for errors that a small sample may
        not show, as docs/methods.md explains.
    resamples_all : bool
        Whether the bootstrap replaces the formulas.
    is_published : bool
        Whether only published methods are used, with nothing added. They assume equal, independent
        rows and a fixed threshold, and a value that has no such method has no interval.
    remark : str
        What a report adds to its list of methods.
    """

    bounds: Literal["widened", "logit", "wald"] = "widened"
    resamples_all: bool = False
    is_published: bool = False
    remark: str = ""


INTERVALS = {
    "auto": IntervalStyle(remark="widened by rocpr"),
    "standard": IntervalStyle("wald", is_published=True),
    "logit": IntervalStyle("logit", remark="areas on the logit scale"),
    "wald": IntervalStyle("wald", remark="areas by Wald's method"),
    "bootstrap": IntervalStyle(resamples_all=True),
    "none": IntervalStyle(),
}
DEFAULT_POINTS = (YOUDEN, MAX_F1)
REST = "rest"  # the --baseline-slice that means all the other slices
FILES = "files"  # the --runs or --folds that makes each input file one
FILE_COLUMN = "run file"  # the column that then names each row's file
# Each of these names one more column.
ROW_COLUMN_OPTIONS = ("weight", "count", "cluster", "predicted", "runs", "folds")
DEFAULT_AVERAGES = (MACRO, WEIGHTED)

_BASELINE_FLAGS = "--baseline or --baseline-score, --baseline-slice or --against-best"
# The first option of each pair needs the second.
_NEEDS = (
    ("positive_scores", "negative_scores"),
    ("negative_scores", "positive_scores"),
    ("baseline_slice", "by"),
    ("unpaired", "baseline"),
)
_LABEL_OPTIONS = (
    "demo",
    "label",
    "positive",
    "negative",
    "predicted",
    "truth",
    "pool",
    "runs",
    "folds",
)
# The options of each pair cannot be used together.
_CLASHES = (
    *(("positive_scores", name) for name in _LABEL_OPTIONS),
    ("predicted", "lower_is_positive"),
    ("predicted", "lower"),
    ("predicted", "logits"),
    ("logits", "lower_is_positive"),
    ("logits", "lower"),
    ("predicted", "baseline_score"),
    *product(("against_best", "baseline_slice"), ("baseline", "baseline_score")),
    ("against_best", "baseline_slice"),
    ("against_best", "predicted"),
    *product(["find_slices"], ("by", "runs", "folds", "unpaired", "positive_scores")),
)


@dataclass(frozen=True, repr=False, eq=False)
class Settings:
    """The validated options that decide what a run reads and computes.

    Make one with `build_settings`, which parses names and gates and checks how the options
    combine. Each field declares the option of the same name, and its help text below gives the
    details. The order of the fields is that of `--help` and of the settings in a JSON report.
    An option that repeats is a tuple, and one that was not given has its default.

    Attributes
    ----------
    demo, truth, positive_scores, negative_scores, pool
        Data other than the input files, and whether those files are shards of one data set.
    label, score, predicted, id, weight, count, cluster
        The columns to read, as typed: names, patterns or positions, not yet matched to a file.
    positive, negative, lower_is_positive, lower, logits
        How to interpret labels and scores.
    where, drop_missing
        Which rows to keep.
    delimiter, decimal, encoding, header, sheet
        How to read a file. None means to detect it.
    measure : tuple of Name
        Values to add to the report.
    at : tuple of Point
        The operating points. Never empty; the first is the default for names without `@`.
    average, prevalence
        The averages over classes, and the share of positives to reweight to.
    tune_on, shared_threshold
        Which rows choose the thresholds, if not each result's own.
    by, find_slices, min_rows
        How to split the rows into slices, or which columns to search for them.
    runs, folds
        The columns that tell apart training runs and cross-validation folds, or `FILES`.
    baseline, baseline_score, unpaired, baseline_slice, against_best
        What to compare each result with.
    interval, confidence, resamples, seed
        How to compute confidence intervals.
    require, no_regression
        The gates, as `Requirement`s and `RegressionGate`s.
    jobs, memory, scheduler
        The cores, bytes of memory and Dask cluster to use.
    aliases, cost_points
        Derived from the options: the aliases, such as `ppv`, that `measure` used; and every
        `cost=` point of the run, which `plan_evaluation` fills in.
    """

    # fmt: off
    demo: bool = switch(
        "Input", "Evaluate the real predictions shipped with rocpr.",
        default=False)
    label: str | None = option(
        "Input", "COL", "Column of true classes. Give any COL by name, or by position from 1. For"
        " a column of labels for each class: -l 'true_*' -s 'prob_*'.",
        default=None, short="-l",
        guesses="target y y_true actual outcome response label_col label_column")
    score: tuple[str, ...] = option(
        "Input", "COL", "Column of the model's scores. Repeat it, or use a * pattern, for several"
        " models or for a score for each class.",
        default=(), short="-s",
        guesses="prob proba probability pred prediction predictions y_score y_pred score_col")
    positive: str | None = option(
        "Input", "CLASS", "The class to detect; all others are negative. Also takes several (a,b),"
        " or a comparison ('>=0.5') for numeric labels.",
        default=None, read=values.class_names, short="-p",
        guesses="pos pos_label positive_label positive_class")
    negative: str | None = option(
        "Input", "CLASS", "The negative class, written as for --positive. Rows of any other class"
        " are dropped.",
        default=None, read=values.class_names,
        guesses="neg neg_label negative_label negative_class")
    lower_is_positive: bool = switch(
        "Input", "Low scores mean positive, as with p-values and distances.",
        default=False, guesses="reverse invert flip direction")
    lower: tuple[str, ...] = option(
        "Input", "COL", "Low scores mean positive in this column only, in a baseline too. Repeats;"
        " takes * patterns.",
        default=())
    logits: bool = switch(
        "Input", "The scores are logits, not probabilities. With a column for each class, softmax"
        " is applied.",
        default=False, guesses="softmax sigmoid from_logits raw margin")
    predicted: str | None = option(
        "Input", "COL", "Column of predicted classes, when the score is the confidence in that"
        " prediction. With three or more classes, tests whether the confidence tells right"
        " predictions from wrong.",
        default=None)
    drop_missing: bool = switch(
        "Input", "Drop and count rows with no label, score or matching id, which otherwise stop"
        " the run.",
        default=False, guesses="dropna drop_na skip_missing ignore_missing na_rm")
    truth: str | None = option(
        "Input", "FILE", "Take the labels from this file. Rows are matched by --id, or else in"
        " order.",
        default=None, read=values.path, guesses="gold ground_truth solution")
    id: tuple[str, ...] = option(
        "Input", "COL", "Column that identifies a row, to match it across files or runs. Repeat it"
        " for a key of several columns.",
        default=(), guesses="key join on")
    positive_scores: str | None = option(
        "Input", "FILE", "A file of the positives' scores, in place of FILE. Needs"
        " --negative-scores.",
        default=None, read=values.path)
    negative_scores: str | None = option(
        "Input", "FILE", "A file of the negatives' scores. Needs --positive-scores.",
        default=None, read=values.path)
    where: tuple[Where, ...] = option(
        "Input", "CONDITION", "Keep only rows that meet a condition, as in 'age>=65', with = != <"
        " <= > or >=. Repeats: all must hold, but several = on one column mean any of them.",
        default=(), read=parse_where, guesses="filter query subset")
    delimiter: str | None = option(
        "Input", "CHAR", "Field separator, or tab or space.",
        default=None, read=values.delimiter, short="-d", guesses="sep separator")
    decimal: str | None = option(
        "Input", "MARK", "Decimal mark: . or ,",
        default=None, read=values.decimal_mark)
    encoding: str | None = option(
        "Input", "NAME", "Text encoding, such as cp1252 or big5.",
        default=None, read=values.encoding)
    header: bool | None = switch(
        "Input", "Whether the first line holds column names. Default: detect it.",
        default=None)
    sheet: str | None = option(
        "Input", "SHEET", "Workbook sheet: a name or a 1-based position.",
        default=None)

    measure: tuple[Name, ...] = option(
        "Analysis", "NAMES", "Add measures to the report, as in brier,sensitivity,auc.se. Names"
        " are listed below.",
        default=(), short="-m", guesses="metric metrics")
    at: tuple[Point, ...] = option(
        "Analysis", "POINT", "Threshold to report, as in 0.5 or recall=0.9. cost=1:20 prices a"
        " false alarm at 1 and a miss at 20, and either may be a column. argmax takes each row's"
        " best-scoring class. Repeats. Default: youden (the best TPR - FPR) and max_f1.",
        default=DEFAULT_POINTS,
        guesses="threshold thresholds thresh cutoff cut_off cut point operating_point")
    average: tuple[str, ...] = option(
        "Analysis", "KINDS", "Averages over classes: macro, weighted (the defaults), micro.",
        default=DEFAULT_AVERAGES, read=values.list_of(*AVERAGES), choices=AVERAGES)
    tune_on: str | None = option(
        "Analysis", "FILE", "Choose the thresholds of --at on this other file, or look them up in"
        " this stored JSON report, and apply them unchanged.",
        default=None, read=values.path, guesses="validation val")
    weight: str | None = option(
        "Analysis", "COL", "Column of sampling weights, which say how much each row matters.",
        default=None, guesses="sample_weight")
    count: str | None = option(
        "Analysis", "COL", "Column that says how many identical rows each line stands for.",
        default=None)
    prevalence: float | None = option(
        "Analysis", "P", "Reweight the rows so that this share is positive, as in production: 2%.",
        default=None, read=values.proportion)
    by: tuple[str, ...] = option(
        "Analysis", "COL", "Also evaluate each slice of this column. A slice is the rows that share"
        " a value, a band (age:30,50) or a period (time:day, week, month, quarter, year). Two --by"
        " are crossed, giving a slice for each pair of values.",
        default=(),
        guesses="group groups group_by groupby slice slice_by strata stratify segment subgroup")
    find_slices: tuple[str, ...] = option(
        "Analysis", "COLS", "Search these columns, alone and in pairs, for up to five slices where"
        " AUC is clearly lower. Takes names with commas, and patterns: '*' is every unused column"
        " that is no id, and not named like a score.",
        default=(), guesses="slice_finder discover_slices weak_spots blind_spots subgroups")
    min_rows: int = option(
        "Analysis", "N", "Leave out slices with fewer rows than this.",
        default=0, read=values.integer(0))
    shared_threshold: bool = switch(
        "Analysis", "Give every slice the threshold chosen on all rows, not one of its own.",
        default=False)
    runs: str | None = option(
        "Analysis", "COL", "Report the mean over training runs, such as seeds, that score the same"
        " rows. COL names each row's run. Write --runs files if each file is a run.",
        default=None, guesses="seeds run repeats trials replicates")
    folds: str | None = option(
        "Analysis", "COL", "Report the mean over cross-validation folds. COL names each row's test"
        " fold. Write --folds files if each file is a fold. For repeated cross-validation, --runs"
        " names the repeat.",
        default=None, guesses="fold cv kfold cross_validation")
    baseline: str | None = option(
        "Analysis", "FILE", "Compare with an older model's file or JSON report. A file must score"
        " the same rows, unless --unpaired.",
        default=None, read=values.path, guesses="compare against reference vs")
    baseline_score: str | None = option(
        "Analysis", "COL", "Compare with the older model's scores in this column of the input, or"
        " of --baseline.",
        default=None)
    unpaired: bool = switch(
        "Analysis", "The --baseline file holds other rows than the input, such as another cohort.",
        default=False, guesses="independent")
    baseline_slice: str | None = option(
        "Analysis", "GROUP", "Compare each slice of --by with this one (sex=male), or with all the"
        " others (rest).",
        default=None, read=values.slice_name, guesses="reference_group privileged")
    against_best: bool = switch(
        "Analysis", "Test each model against the one with the highest AUC.",
        default=False, guesses="best vs_best")
    interval: str = choice(
        "Analysis", "METHOD", "How intervals are computed", tuple(INTERVALS),
        remark="The default, auto, is careful with small samples. standard uses only published"
        " methods, for a paper.",
        default="auto", guesses="ci bootstrap delong")
    confidence: float = option(
        "Analysis", "LEVEL", "Confidence level of intervals and tests. Default: 0.95.",
        default=0.95, read=values.confidence, guesses="alpha level")
    resamples: int = option(
        "Analysis", "N", "How many samples the bootstrap draws. Default: 2000.",
        default=2000, read=values.integer(2, 10**6))
    seed: int = option(
        "Analysis", "N", "Random seed of the bootstrap and of --find-slices. Default: 0.",
        default=0, read=values.integer(0))
    cluster: str | None = option(
        "Analysis", "COL", "Column, such as a patient or user, whose rows are not independent."
        " Intervals and tests allow for that.",
        default=None)

    require: tuple[Requirement, ...] = option(
        "Gates", "CHECK", "Exit 1 unless this holds, as in 'auc>=0.9'. It checks every model,"
        " class and slice. End it with 'on all' (the overall result), 'on slices', 'on site=eu',"
        " 'on macro' or 'on class=cat' to check only those. Repeats.",
        default=(), guesses="gate check assert fail_under min_auc")
    no_regression: tuple[RegressionGate, ...] = option(
        "Gates", "NAME", "Exit 1 if this measure, such as auc, is clearly worse than the"
        " baseline's. It may end with 'on ...', as for --require. Repeats.",
        default=())

    pool: bool = switch(
        "Scale", "Evaluate all the files as one data set, not each on its own.",
        default=False)
    jobs: int | None = option(
        "Scale", "N", "Cores to use. Default: all.",
        default=None, read=values.integer(1, 1024), short="-j",
        guesses="threads workers cores n_jobs")
    memory: int | None = option(
        "Scale", "SIZE", "Memory budget, such as 512M. Rows beyond it go to disk. Default: half of"
        " the machine's.",
        default=None, read=values.byte_size)
    scheduler: str | None = option(
        "Scale", "ADDRESS", "Run on this Dask cluster.",
        default=None, read=values.path)
    # fmt: on

    aliases: tuple[str, ...] = ()
    cost_points: tuple[Point, ...] = ()

    @property
    def parser(self) -> NameParser:
        """The parser for names outside gates, where a missing `@POINT` means the first --at."""
        return NameParser(self.at[0], self.logits)

    @property
    def interval_style(self) -> IntervalStyle:
        return INTERVALS[self.interval]

    def word_for(self, measure: str) -> str:
        """Return the name by which the user asked for a measure, such as `ppv` for precision."""
        return next((alias for alias in self.aliases if ALIASES[alias] == measure), measure)

    @property
    def price_columns(self) -> list[str]:
        """The columns from which `cost=` points take each row's price."""
        return list(
            dict.fromkeys(name for point in self.cost_points for name in point.price_columns)
        )

    @property
    def gates(self) -> tuple[Gate, ...]:
        return *self.require, *self.no_regression

    @property
    def comparing_gates(self) -> list[Gate]:
        """The gates that need a baseline."""
        return [gate for gate in self.gates if gate.checked.field in COMPARISON_FIELDS]

    @property
    def compares(self) -> bool:
        """Whether results are compared with a baseline of any kind."""
        has_other_model = self.is_paired or self.unpaired or self.against_best
        return has_other_model or self.compares_slices

    @property
    def compares_slices(self) -> bool:
        """Whether slices are compared with other rows, and not with another model."""
        has_other_model = self.is_paired or self.against_best
        return bool(self.baseline_slice or (self.find_slices and not has_other_model))

    @property
    def has_slices(self) -> bool:
        """Whether there may be results for slices, which are either named or searched for."""
        return bool(self.by or self.find_slices)

    @property
    def searched_columns(self) -> list[str]:
        """The names and patterns of --find-slices."""
        return [name.strip() for names in self.find_slices for name in names.split(",")]

    @property
    def is_paired(self) -> bool:
        """Whether each row also has a score from the baseline model."""
        has_baseline = self.baseline is not None or self.baseline_score is not None
        return has_baseline and not self.unpaired

    def without_comparisons(self) -> "Settings":
        """Return a copy with no baseline, nor gates or added measures, which may need one."""
        return replace(
            self,
            baseline=None,
            baseline_score=None,
            unpaired=False,
            baseline_slice=None,
            find_slices=(),
            against_best=False,
            measure=(),
            require=(),
            no_regression=(),
        )

    @property
    def run_columns(self) -> dict[str, str]:
        """The columns of --runs and --folds, by flag. It is empty if neither was given."""
        typed = {"--runs": self.runs, "--folds": self.folds}
        return {
            flag: FILE_COLUMN if name == FILES else name for flag, name in typed.items() if name
        }

    @property
    def run_noun(self) -> str:
        """What the results are means over: "run" or "fold"."""
        return "fold" if self.folds else "run"

    @property
    def runs_share_rows(self) -> bool:
        """Whether results are means over runs that each score the same rows, unlike folds."""
        return bool(self.runs and not self.folds)

    @property
    def has_run_files(self) -> bool:
        """Whether each input file is a run or a fold, so that together they are one data set."""
        return FILES in (self.runs, self.folds)

    @property
    def pairs_truth_by_position(self) -> bool:
        """Whether the --truth file is matched to the input row by row, for lack of an --id."""
        return self.truth is not None and not self.id

    @property
    def reweighted(self) -> bool:
        """Whether counts are sums of weights, under --weight or --prevalence."""
        return self.weight is not None or self.prevalence is not None

    @property
    def non_score_columns(self) -> tuple[str, ...]:
        """Every text in the options that may name a column, apart from score columns."""
        single = (getattr(self, name) for name in ("label", *ROW_COLUMN_OPTIONS))
        filtered = (split.column for where in self.where for split in where.splits)
        by = *self.by, *map(strip_grouping, self.by), *self.run_columns.values()
        return (
            *filter(None, single),
            *self.id,
            *by,
            *filtered,
            *self.searched_columns,
            *self.price_columns,
        )

    @property
    def column_names(self) -> tuple[str, ...]:
        """Every text in the options that may name a column."""
        return (
            *self.non_score_columns,
            *self.score,
            *self.lower,
            *filter(None, [self.baseline_score]),
        )

    @property
    def expected_words(self) -> tuple[str, ...]:
        """The column names, --where values and classes that the user expects in the file."""
        where_values = [split.comparison.value for where in self.where for split in where.splits]
        class_lists = filter(None, (self.positive, self.negative))
        classes = [name for class_list in class_lists for name in class_list.split(",")]
        return *self.column_names, *where_values, *classes

    def can_compare(self, name: Name) -> bool:
        """Return whether the baseline can have a value for `name`.

        It cannot at a threshold chosen by --tune-on if its scores come from a --baseline file,
        because the tuning file has no scores of that model.
        """
        return not (name.is_at_chosen_point and self.tune_on and self.baseline and self.is_paired)


def build_settings(options: Mapping[str, Any]) -> Settings:
    """Build `Settings` from the options that `merge_config` returns.

    Points, names and gates are parsed here, so a mistake raises `UsageError` before any file is
    read.
    """
    fields = select_options(Settings, options)
    are_logits = fields.get("logits", False)

    def parse_points(texts: Iterable[str]) -> tuple[Point, ...]:
        return _distinct(parse_point(text, are_logits) for text in texts)

    def parser_for(gate: str) -> NameParser:
        """Return a gate's parser, which has a default point only if there is just one."""
        first, *further_points = parse_points(getattr(gate, "at", ())) or typed_points or [YOUDEN]
        return NameParser(None if further_points else first, are_logits)

    typed_points = parse_points(fields.get("at", ()))
    fields["at"] = typed_points or DEFAULT_POINTS
    parser = NameParser(fields["at"][0], are_logits)
    words = re.findall(r"(?:^|,)\s*(\w+)", ",".join(fields.get("measure", ())).lower())
    fields["aliases"] = _distinct(filter(ALIASES.__contains__, words))
    if fields.get("tune_on") and any(map(names_periods, fields.get("by", ()))):
        fields["shared_threshold"] = True  # a tuning file is of other periods
    fields["measure"] = _distinct(parser.names(fields.get("measure", ())))
    fields["no_regression"] = _distinct(
        gate
        for text in fields.get("no_regression", ())
        for gate in parse_regression_gates(text, parser_for(text))
    )
    fields["require"] = _distinct(
        parse_requirement(text, parser_for(text)) for text in fields.get("require", ())
    )
    kinds = (kind for kind_list in fields.get("average", ()) for kind in kind_list)
    fields["average"] = _distinct(kinds) or DEFAULT_AVERAGES
    settings = Settings(**fields)
    _check_combinations(settings)
    for gate in settings.no_regression:
        _check_regression_gate(gate.name, settings)
    for checked in settings.gates if settings.find_slices else ():
        _check_search_gate(checked, settings)
    for name in (*settings.measure, *(gate.name for gate in settings.require)):
        check_name(name, settings)
    return settings


def _distinct(items: Iterable[T]) -> tuple[T, ...]:
    """Drop duplicates, keeping the order."""
    return tuple(dict.fromkeys(items))


def _check_combinations(settings: Settings) -> None:
    for name, needed in _NEEDS:
        if getattr(settings, name) and not getattr(settings, needed):
            raise UsageError(f"{to_flag(name)} needs {to_flag(needed)}")
    for first, second in _CLASHES:
        if getattr(settings, first) and getattr(settings, second):
            raise UsageError(f"{to_flag(first)} cannot be used with {to_flag(second)}")
    for name in ("min_rows", "shared_threshold"):
        if getattr(settings, name) and not settings.has_slices:
            raise UsageError(f"{to_flag(name)} needs --by or --find-slices")
    if settings.interval_style.is_published and (settings.weight or settings.cluster):
        flag = "--weight" if settings.weight else "--cluster"
        raise UsageError(
            f"--interval {settings.interval} is for equal, independent rows, and cannot be used"
            f" with {flag}"
        )
    if settings.find_slices and settings.interval == "none":
        raise UsageError("--find-slices cannot be used with --interval none")
    if settings.runs and settings.runs == settings.folds:
        raise UsageError(f"--runs and --folds cannot both be {settings.runs}")
    if settings.pool and settings.has_run_files:
        raise UsageError(f"--pool cannot be used with --{settings.run_noun}s files")


def _check_search_gate(gate: Gate, settings: Settings) -> None:
    """Refuse a gate on found slices, unless the search looks for the slices that would fail it."""
    is_comparison = gate.checked.field in COMPARISON_FIELDS
    is_only_on_slices = gate.scope == SLICES or (is_comparison and settings.compares_slices)
    if is_only_on_slices and gate.name.estimate != AUC:
        searched = "searches by auc alone"
    elif gate.scope in ("", SLICES) and not (is_comparison or settings.compares_slices):
        searched = "with a baseline searches for a fall in auc"
    else:
        return
    overall = "" if is_only_on_slices else ", or end the gate with 'on all'"
    raise UsageError(
        f"--find-slices {searched}, so it may miss the slices that fail {quote(str(gate))};"
        f" gate those with --by{overall}"
    )


def _check_regression_gate(name: Name, settings: Settings) -> None:
    if name.field:
        raise UsageError(f"--no-regression takes a measure with no field, such as {name.estimate}")
    if not name.definition.better:
        raise UsageError(f"--no-regression {name}: neither direction of {name.measure} is better")
    if not settings.compares:
        raise UsageError(f"--no-regression needs {_BASELINE_FLAGS}")
    if settings.interval == "none":
        raise UsageError("--no-regression cannot be used with --interval none")
    check_name(name.with_field("p_holm"), settings)


def check_name(name: Name, settings: Settings) -> None:
    """Raise `UsageError` for a name that can have no value under these settings."""
    if name.field in COMPARISON_FIELDS and not settings.compares:
        raise UsageError(f"{name} needs {_BASELINE_FLAGS}")
    if (name.measure == "runs" or name.field == "run_sd") and not settings.run_columns:
        raise UsageError(f"{name} needs --runs or --folds")
    if name.is_summary and not settings.by:
        raise UsageError(f"{name} is a summary of slices, and needs --by")
    if name.field in (*INTERVAL_FIELDS, *PAIRED_FIELDS) and settings.interval == "none":
        raise UsageError(f"{name} cannot be used with --interval none")
    if name.is_of_whole_model and settings.prevalence:
        raise UsageError(f"{name} cannot be used with --prevalence, which is that of one class")
    if name.field == "oob" and settings.tune_on:
        raise UsageError(f"{name} cannot be used with --tune-on, which already tests on new rows")


def check_pairing(names: Iterable[Name], settings: Settings) -> None:
    """Raise `UsageError` for options and names that cannot be used with a paired baseline.

    This is separate from `build_settings`, as it must wait until it is known whether --baseline is
    a file of scores or a JSON report.
    """
    if settings.positive_scores and settings.baseline and settings.is_paired:
        raise UsageError(
            "--positive-scores cannot be used with --baseline, unless it is --unpaired"
        )
    if settings.find_slices and settings.unpaired:
        raise UsageError("--find-slices needs the baseline's scores, which a JSON report lacks")
    for name in names:
        if name.field in COMPARISON_FIELDS and not settings.can_compare(name):
            raise UsageError(
                f"{name} cannot be used with both --tune-on and --baseline: the tuning file has no"
                " baseline scores. Keep both models in the same files and use --baseline-score; or"
                " run the baseline with its own --tune-on and -o old.json, and use that report"
            )
