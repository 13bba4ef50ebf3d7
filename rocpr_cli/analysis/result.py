"""The results of a run, stored as tables with an array for each `Name`.

A `ResultTable` holds the values, a `Result` is a view of one of its rows, and `Results` presents
all the tables of a run as one list.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from rocpr_cli.analysis.estimates import OperatingPoint
from rocpr_cli.engines.dataset import NegativeClasses
from rocpr_cli.inputs.detect.tasks import ClassSet
from rocpr_cli.inputs.rows.slices import SliceNames
from rocpr_cli.inputs.rows.where import Filter
from rocpr_cli.inputs.tables.rescans import FetchedRows
from rocpr_cli.request.measures import AVERAGES, IDENTITY_FIELDS
from rocpr_cli.request.names import (
    AUC,
    COMPARISON_FIELDS,
    EXTREME_COSTS,
    NEGATIVES,
    POSITIVES,
    PREVALENCE,
    Name,
    NameParser,
)
from rocpr_cli.request.points import Point
from rocpr_cli.stats.core.columns import row_of, take
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.core.sums import Totals
from rocpr_cli.stats.inference.runs import Errors
from rocpr_cli.stats.inference.unpaired import Dependence
from rocpr_cli.stats.measures.distribution import Histogram, KeyRanges
from rocpr_cli.stats.measures.probability import Reliability
from rocpr_cli.stats.measures.trace import Trace
from rocpr_cli.support.diagnostics import Diagnostic
from rocpr_cli.support.scratch import DiskDict, ScratchFile

# Measured memory costs for the budget, including each item's share of rendering the report.
_TABLE_BYTES, _NAME_BYTES, _ROW_BYTES = 5000, 260, 250
_ARRAY_BYTES, _CURVE_BYTES = 130, 3000
_ARRAYS_PER_POINT = 20

ARGMAX_MEASURES = ("precision", "recall", "f1")


class Identity(NamedTuple):
    """What identifies a result: the report's `file`, `score`, `group` and `class` columns."""

    file: str
    score: str
    group: str
    class_name: str


class RoleColumns(NamedTuple):
    """The column that each of these options resolved to, since an option may give a position."""

    weight: str | None
    counts: str | None
    cluster: str | None
    predicted: str | None


class Provenance(NamedTuple):
    """How the input was read for a result: which columns, classes and score direction."""

    label: str  # the label column
    positive: str  # the positive class, as the file spells it
    negative: NegativeClasses | None  # None for an average
    baseline: str | None  # a description for the report
    notes: tuple[str, ...]
    lower_is_positive: bool
    is_baseline_lower: bool
    parser: NameParser
    class_set: ClassSet | None  # the model, if it has a score for each class or label
    equals_baseline: bool  # the model and its baseline have the same score on every row
    non_score_columns: RoleColumns
    tuned_score: str | None  # the score column of the --tune-on file
    is_stacked: bool  # the slices are several models or runs scored on the same rows
    score_range: list[float]  # the lowest and the highest
    is_average: bool = False

    @property
    def is_in_class_set(self) -> bool:
        """Whether this is one class of a multiclass or multilabel model, or their average."""
        return self.class_set is not None


class ClassSizes(NamedTuple):
    """The number of rows in each class, and the positives' share of the total weight."""

    positives: float
    negatives: float
    prevalence: float
    # What totals such as `fp` and `cost` grow with, besides the rows. NaN where it does not apply.
    total_weight: float = np.nan
    total_price: float = np.nan  # of getting every row wrong


class ClassConfusion(NamedTuple):
    """A sparse multiclass confusion matrix, with one array entry for each non-empty cell."""

    classes: list[str]
    truth: Array  # the true class, as an index into `classes`
    highest: Array  # the class with the highest score, likewise
    weight_sum: Array

    @classmethod
    def of(cls, classes: list[str], cells: Mapping[int, float]) -> "ClassConfusion":
        """Build the matrix from weights keyed by `truth * len(classes) + highest`."""
        flat_indexes = sorted(cells)
        truth, highest = np.divmod(np.array(flat_indexes, np.intp), len(classes))
        return cls(classes, truth, highest, np.array([cells[index] for index in flat_indexes]))

    @property
    def sizes(self) -> Array:
        """The total weight of each true class."""
        return np.bincount(self.truth, self.weight_sum, len(self.classes))

    def classification_report(self) -> dict[str, dict[str, float]]:
        """Return the `ARGMAX_MEASURES` of each class, and of each kind of average."""
        count, sizes = len(self.classes), self.sizes
        tp = np.bincount(self.truth, self.weight_sum * (self.truth == self.highest), count)
        flagged = np.bincount(self.highest, self.weight_sum, count)
        with np.errstate(all="ignore"):
            by_class = np.array([tp / flagged, tp / sizes, 2 * tp / (flagged + sizes)])
        averages = by_class.mean(1), by_class @ sizes / sizes.sum(), [tp.sum() / sizes.sum()] * 3
        rows = zip((*AVERAGES, *self.classes), (*averages, *by_class.T), strict=True)
        return {name: dict(zip(ARGMAX_MEASURES, values, strict=True)) for name, values in rows}


class Mistakes(NamedTuple):
    """A result's misclassified rows, worst first, as indexes into `rows`."""

    rows: FetchedRows
    false_positives: Array
    false_negatives: Array


class RunValues(NamedTuple):
    """The runs or folds that a table's values are means over."""

    names: list[str]
    areas: dict[Name, Array]  # each one's AUC, any AP and any baseline's AUC, as runs × table rows
    # For AUC and its delta, the share of the variance that comes from the runs and not the rows.
    variance_shares: dict[Name, Array]


class SliceSearch(NamedTuple):
    """What `--find-slices` searched for one model."""

    columns: list[str]
    idle_columns: list[str]  # those that gave no slice, having one value or no common one
    unsearched: Sequence[str]  # those that a pattern left out, for being named like scores
    slices: int  # how many were looked at
    rows: int


class FoundSlices(Sequence[str]):
    """The names of the slices that `--find-slices` found, such as `device=web,age>=75`.

    Each argument has an item for each slice: its values of `--where`, the AUC of all other rows,
    and whether its scores vary little.
    """

    def __init__(
        self, filters: Sequence[Sequence[Filter]], other_aucs: list[float], are_narrow: list[bool]
    ) -> None:
        self.filters = [list(map(str, parts)) for parts in filters]
        self.other_aucs = other_aucs
        self.are_narrow = are_narrow

    def __len__(self) -> int:
        return len(self.filters)

    def __getitem__(self, index: Any) -> Any:
        return ",".join(self.filters[index])


class RunDetails(NamedTuple):
    """What the mean over runs needs from one run's table, besides its values.

    Arrays are in order of slice number, and `order` gives that of each row of the table.
    """

    order: Array
    errors: dict[Name, Errors]  # by estimate or delta. Folds share no rows, and have none
    sample: Any = None  # the `EffectiveSample` of the areas, if they have intervals
    optimisms: Mapping[Name, Array] = {}


class Curves(NamedTuple):
    """The data from which one result's figures are drawn."""

    trace: Trace  # the ROC and precision-recall curves, thinned for drawing
    next_keys: Array  # for each of its points, the first key that is not flagged, or NaN
    histogram: Histogram
    bins: Reliability | None  # the calibration curve, if the scores are probabilities
    rows: Array | None  # the number of rows flagged at each point of the trace, if weighted
    bands: Array | None = None  # bootstrap lower and upper bounds of the two curves
    baseline: "Result | None" = None  # with curves of its own
    runs: tuple["Result", ...] = ()  # each run or fold alone, if this is their mean
    # All their rows at one threshold, scaled to one pass over the rows. The fields above are its.
    together: "Result | None" = None

    @property
    def nbytes(self) -> int:
        """The approximate memory of these curves, and those of their baseline and runs."""
        size: int = _CURVE_BYTES + (4 if self.rows is None else 5) * self.trace.keys.nbytes
        others = (result.curves for result in (self.baseline, *self.runs) if result)
        return size + sum(_TABLE_BYTES + curves.nbytes for curves in others if curves)


@dataclass(repr=False, eq=False)
class ResultTable:
    """The results of one score column against one class, stored by column.

    An overall table has one row, computed from all the data. Under `--by` it is followed by a
    table with one row for each slice.

    Parameters
    ----------
    identity : Identity
        The identity of the overall result. A slice's differs only in its group.
    provenance : Provenance
        How the input was read.
    groups : sequence of str
        The group name of each row: `["all"]`, a `SliceNames` or a `FoundSlices`.
    values : dict of Name to ndarray
        One float for each row, by name. NaN means undefined.
    totals : Totals, optional
        Row counts and weight sums by class. None for the macro and weighted averages.
    degrees_of_freedom : ndarray, optional
        Of each row's analytic variances, for unpaired tests.
    is_compared : ndarray of bool, optional
        Under `--baseline-slice`, the rows that are compared with the baseline.
    dependences : dict of Name to Dependence
        Under `--baseline-slice`, the correlation caused by clusters that span slices.
    baseline_sizes : ClassSizes, optional
        The class sizes of an unpaired baseline. Overall tables only.
    all_slices : sequence of str
        Every slice, including those below `--min-rows`. Overall tables only.
    mistakes : Mistakes, optional
        The worst misclassified rows, if they were requested. Overall tables only.
    confusion : ClassConfusion, optional
        Set only on the overall table of a multiclass model's first average.
    ranges : KeyRanges, optional
        The score range of each class, if any measure needs probabilities.
    points : mapping of Point to OperatingPoint
        The threshold of each operating point, and what it flags.
    curves : mapping of int to Curves
        By row, for the rows that may be drawn.
    thresholds : dict of int to callable
        By row, a function that reads the full threshold table back from disk.
    search : SliceSearch, optional
        Under `--find-slices`, what was searched. Overall tables only.
    runs : RunValues, optional
        The runs or folds, if the values are means over them.
    run_details : RunDetails, optional
        Set only on the table of one run, until it has been added to the mean.

    Examples
    --------
    >>> from rocpr_cli import evaluate
    >>> labels, scores = [1, 0, 1, 0, 1, 0], [0.9, 0.6, 0.5, 0.1, 0.7, 0.8]
    >>> report = evaluate(labels, scores, by=["eu", "eu", "eu", "eu", "us", "us"])
    >>> table = report.results[-1].table
    >>> len(table)
    2
    >>> table.column(AUC)
    [0.75, 0.0]
    >>> table.column(POSITIVES)
    [2, 1]
    """

    identity: Identity
    provenance: Provenance
    groups: Sequence[str]
    values: dict[Name, Array]
    totals: Totals | None = None
    degrees_of_freedom: Array | None = None
    is_compared: Array | None = None
    dependences: dict[Name, Dependence] = field(default_factory=dict)
    baseline_sizes: ClassSizes | None = None
    all_slices: Sequence[str] = ()
    mistakes: Mistakes | None = None
    confusion: ClassConfusion | None = None
    ranges: KeyRanges | None = None
    points: Mapping[Point, OperatingPoint] = field(default_factory=dict)
    curves: MutableMapping[int, Curves] = field(default_factory=dict)
    thresholds: dict[int, Callable[[], Iterator[Trace]]] = field(default_factory=dict)
    search: SliceSearch | None = None
    runs: RunValues | None = None
    run_details: RunDetails | None = None

    def __len__(self) -> int:
        return len(self.groups)

    def __getstate__(self) -> dict[str, Any]:
        """Pack the columns into one array, since pickling many small arrays is slow."""
        return vars(self) | {"values": (tuple(self.values), np.array(list(self.values.values())))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, values=dict(zip(*state["values"], strict=True)))

    @property
    def kept_bytes(self) -> int:
        """The approximate memory held until the run ends, without curves and operating points."""
        cells = len(self.values) * (_NAME_BYTES + 8 * len(self))
        fetched = self.mistakes.rows.cells.values() if self.mistakes else ()
        mistakes: int = sum(_TABLE_BYTES + array.nbytes for array in fetched)
        return _TABLE_BYTES + cells + _ROW_BYTES * len(self) + mistakes

    @property
    def detail_bytes(self) -> int:
        """The approximate memory of the curves and operating points."""
        points = len(self.points) * _ARRAYS_PER_POINT * (_ARRAY_BYTES + 8 * len(self))
        return points + sum(curves.nbytes for curves in self.curves.values())

    def spill_details(self, scratch: ScratchFile) -> None:
        """Move the curves and operating points to disk."""
        self.curves = DiskDict(scratch, self.curves) if self.curves else self.curves
        self.points = DiskDict(scratch, self.points) if self.points else self.points

    @property
    def is_by_slice(self) -> bool:
        """Whether the rows are slices, as opposed to one overall result."""
        return isinstance(self.groups, SliceNames | FoundSlices)

    @property
    def is_found(self) -> bool:
        """Whether the rows are slices that a search found, whose p-values are already adjusted."""
        return isinstance(self.groups, FoundSlices)

    @property
    def key(self) -> tuple[Identity, bool]:
        """What tells this table from the others of its data set."""
        return self.identity, self.is_by_slice

    @property
    def is_average(self) -> bool:
        return self.provenance.is_average

    @property
    def pools_models(self) -> bool:
        """Whether this overall result mixes several models, so that reports and gates skip it."""
        return self.provenance.is_stacked and not self.is_by_slice

    @property
    def class_sizes(self) -> ClassSizes:
        """The class sizes of an overall result. Not for a table of slices."""
        counts = (self.values[name] for name in (POSITIVES, NEGATIVES, PREVALENCE))
        return ClassSizes(*(size.item() for size in (*counts, *self.weights_and_prices)))

    @property
    def weights_and_prices(self) -> tuple[Array, Array]:
        """Each result's `total_weight` and `total_price`, as `ClassSizes` describes them."""
        unknown = np.full(len(self), np.nan)
        weights = self.totals.weight_sum if self.totals and self.totals.weighted else unknown
        misses, false_alarms = (self.values.get(name, unknown) for name in EXTREME_COSTS)
        return weights, misses + false_alarms

    def has(self, name: Name) -> bool:
        """Return whether `name` applies to any row. A summary, for one, applies to no slice."""
        if self.is_compared is not None and name.field in COMPARISON_FIELDS:
            return name in self.values and bool(self.is_compared.any())
        return not (name.is_of_whole_model or name.is_summary) or name in self.values

    def applies_mask(self, name: Name) -> Array:
        """Return a mask of the rows to which `name` applies."""
        if self.is_compared is not None and name.field in COMPARISON_FIELDS and name in self.values:
            return self.is_compared
        return np.full(len(self), self.has(name))

    def numbers(self, name: Name) -> Array:
        """Return the column for `name`, or NaNs if it does not apply to this table."""
        return self.values[name] if self.has(name) else np.full(len(self), np.nan)

    def identity_of(self, row: int) -> Identity:
        file, score, _, class_name = self.identity
        return Identity(file, score, self.groups[row], class_name)

    def is_whole(self, name: Name) -> bool:
        """Return whether `name` is an unweighted count, and so is shown as an integer."""
        is_weighted = self.totals is not None and (self.totals.weighted or self.totals.rescaled)
        measure = name.definition
        if name.field == "slices":
            return True
        return measure.is_count and not name.field and (measure.kind == "size" or not is_weighted)

    def column(self, name: Name) -> Sequence[Any]:
        """Return a column as Python values, of the types that `Result.value` gives."""
        if name.measure == "group":
            return self.groups
        if name.measure in IDENTITY_FIELDS:
            return [self.identity[IDENTITY_FIELDS.index(name.measure)]] * len(self)
        numbers: list[float] = self.numbers(name).tolist()
        if self.is_whole(name):
            return [int(number) if number.is_integer() else number for number in numbers]
        return numbers

    def attach(self, diagnostic: Diagnostic, rows: Array | None = None) -> Diagnostic:
        """Return `diagnostic` marked as being about the given row indexes, or about every row."""
        subjects = _LazyIdentities(self, np.arange(len(self)) if rows is None else rows)
        return diagnostic._replace(file=self.identity.file, about=subjects)


class _LazyIdentities(Sequence[Identity]):
    """The identities of some rows, built on demand because there may be very many slices."""

    def __init__(self, table: ResultTable, rows: Array) -> None:
        self.table = table
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        return self.table.identity_of(self.rows[index])


class Result:
    """The values for one file, score column, class and slice, looked up by name.

    `result[name]` takes any name that `--print` does. It returns NaN for an undefined value, and
    raises `KeyError` for one that was not computed. Get results from `Report.results`.

    Parameters
    ----------
    table : ResultTable
        The table that holds the values.
    row : int
        This result's row in it.

    Attributes
    ----------
    identity : Identity
        The file, score column, group and class.
    provenance : Provenance
        How the input was read.
    is_slice : bool
        Whether this is one slice, as opposed to all rows.
    thresholds : callable or None
        Reads back the full threshold table, if it was kept.

    Examples
    --------
    >>> from rocpr_cli import evaluate
    >>> result = evaluate([1, 0, 1, 0], [0.9, 0.6, 0.5, 0.1]).results[0]
    >>> result["auc"], result["f1@max_f1"], result["group"]
    (0.75, 0.8, 'all')
    """

    def __init__(self, table: ResultTable, row: int) -> None:
        self.table = table
        self.row = row
        self.identity = table.identity_of(row)
        self.provenance = table.provenance
        self.is_slice = table.is_by_slice
        self.thresholds = table.thresholds.get(row)

    @cached_property
    def curves(self) -> Curves | None:
        return self.table.curves.get(self.row)

    @cached_property
    def values(self) -> dict[Name, float]:
        """Every stored value of this result, by name."""
        return {name: column.item(self.row) for name, column in self.table.values.items()}

    @cached_property
    def totals(self) -> Totals | None:
        return row_of(self.table.totals, self.row)

    @cached_property
    def points(self) -> dict[Point, OperatingPoint]:
        """Each operating point for this row alone, with plain numbers in place of arrays."""
        points = row_of(dict(self.table.points), self.row)
        for point, operating in points.items():
            # NaN rows mean that the tuning file lacks this slice.
            if operating.tuned and np.isnan(operating.tuned.totals.rows):
                points[point] = operating._replace(tuned=None)
        return points

    def alone(self) -> "Result":
        """Return a copy that does not keep the other rows of its table in memory."""
        table, row = self.table, np.array([self.row])
        values, totals, points = take((table.values, table.totals, dict(table.points)), row)
        copy = ResultTable(
            table.identity, table.provenance, [self.identity.group], values, totals, points=points
        )
        if self.curves:
            copy.curves[0] = self.curves
        return Result(copy, 0)

    def number(self, name: Name) -> float:
        """Return a stored value, or derive it from a stored operating point; else KeyError."""
        is_derivable = (
            name.definition.kind == "point"
            and not name.field
            and not name.definition.takes_odds
            and name.measure != "cost"  # its prices may vary by row
        )
        if name in self.table.values or not is_derivable or not name.point:
            return float(self.table.numbers(name)[self.row])
        return float(self.points[name.point].value(name.measure))

    def value(self, name: Name) -> float | int | str:
        """Return text for an identity column, an int for an unweighted count, or else a float."""
        if name.measure in IDENTITY_FIELDS:
            return self.identity[IDENTITY_FIELDS.index(name.measure)]
        number = self.number(name)
        return int(number) if self.table.is_whole(name) and number.is_integer() else number

    def __getitem__(self, name: str) -> float | int | str:
        try:
            return self.value(self.provenance.parser.name(name))
        except KeyError:
            raise KeyError(f"{name} was not computed; ask for it with measure={name!r}") from None

    def __repr__(self) -> str:
        pairs = zip(IDENTITY_FIELDS, self.identity, strict=True)
        shown = ", ".join(f"{name}={text!r}" for name, text in pairs)
        return f"Result({shown}, auc={self.number(AUC):.4f})"


class Results:
    """All the result tables of a run, presented as one list of `Result`.

    Parameters
    ----------
    tables : sequence of ResultTable
        In input order, each overall table before the table of its slices.

    Examples
    --------
    >>> from rocpr_cli import evaluate
    >>> scores = {"old": [0.9, 0.6, 0.5, 0.1], "new": [0.9, 0.2, 0.5, 0.1]}
    >>> results = Results([result.table for result in evaluate([1, 0, 1, 0], scores).results])
    >>> results[1]["score"]
    'new'
    >>> results.numbers(AUC).tolist()
    [0.75, 1.0]
    """

    def __init__(self, tables: Sequence[ResultTable]) -> None:
        self.tables = tables
        self._starts = [0, *accumulate(map(len, tables))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Result]:
        return (Result(table, row) for table in self.tables for row in range(len(table)))

    def __getitem__(self, index: int) -> Result:
        position = bisect_right(self._starts, index) - 1
        return Result(self.tables[position], index - self._starts[position])

    @cached_property
    def overall(self) -> list[Result]:
        """The results that are not slices."""
        return [Result(table, 0) for table in self.tables if not table.is_by_slice]

    @cached_property
    def whole_models(self) -> list[Result]:
        """The first average of each multiclass model, which holds measures such as `top1`."""
        return [Result(table, 0) for table in self.tables if table.confusion]

    def restricted_to(self, name: Name) -> "Results":
        """Return the results of only those tables to which `name` applies."""
        return Results([table for table in self.tables if table.has(name)])

    def indexes_with(self, name: Name) -> Array:
        """Return the indexes of the results to which `name` applies."""
        masks = [table.applies_mask(name) for table in self.tables]
        return np.concatenate([np.empty(0, bool), *masks]).nonzero()[0]

    def mask(self, test: Callable[[ResultTable], bool]) -> Array:
        """Return, for each result, whether its table passes `test`."""
        return np.repeat(list(map(test, self.tables)), list(map(len, self.tables)))

    def with_curves(self) -> list[Result]:
        """Return the results whose curves were kept for drawing."""
        return [Result(table, row) for table in self.tables for row in table.curves]

    @property
    def have_probabilities(self) -> bool:
        """Whether the scores of any result with curves are probabilities."""
        return any(curves.bins for table in self.tables for curves in table.curves.values())

    def numbers(self, name: Name) -> Array:
        """Return every result's value for `name`, with NaN where it does not apply."""
        return np.concatenate([table.numbers(name) for table in self.tables])

    def rows(self, names: Sequence[Name]) -> Iterator[tuple[Any, ...]]:
        """Yield a tuple of the named values for each result, without building a `Result`."""
        for table in self.tables:
            yield from zip(*map(table.column, names), strict=True)
