"""Results, kept as tables with a column for each name. A `Result` is a view of one row."""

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
from rocpr_cli.inputs.tables.rescans import FetchedRows
from rocpr_cli.request.measures import IDENTITY
from rocpr_cli.request.names import (
    AUC,
    COMPARISON_FIELDS,
    NEGATIVES,
    POSITIVES,
    PREVALENCE,
    Name,
    NameParser,
)
from rocpr_cli.request.points import Point
from rocpr_cli.stats.core.columns import row_of
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.core.sums import Totals
from rocpr_cli.stats.inference.unpaired import Dependence
from rocpr_cli.stats.measures.distribution import Histogram, KeyRanges
from rocpr_cli.stats.measures.probability import Reliability
from rocpr_cli.stats.measures.trace import Trace
from rocpr_cli.support.diagnostics import Diagnostic
from rocpr_cli.support.scratch import DiskDict, ScratchFile

# Measured, and with their shares of making a report: a table, and each of its names and rows.
_TABLE_BYTES, _NAME_BYTES, _ROW_BYTES = 5000, 260, 250
_ARRAY_BYTES, _CURVE_BYTES = 130, 3000
_POINT_ARRAYS = 20


class Identity(NamedTuple):
    """The values of `file`, `score`, `group` and `class`."""

    file: str
    score: str
    group: str
    class_name: str


class RoleColumns(NamedTuple):
    """The names of the columns that these options found, which may have been typed as positions."""

    weight: str | None
    counts: str | None
    cluster: str | None
    predicted: str | None


class Provenance(NamedTuple):
    """How a file was read for a result."""

    label: str
    positive: str
    negative: NegativeClasses | None  # None for an average
    baseline: str | None
    notes: tuple[str, ...]
    lower_is_positive: bool
    is_baseline_lower: bool
    parser: NameParser
    class_set: ClassSet | None
    is_own_baseline: bool  # the two have the same score on every row
    role_columns: RoleColumns
    tuned_score: str | None  # the column of the tuning file
    is_stacked: bool  # --by tells apart several models or runs of the same rows
    is_average: bool = False

    @property
    def is_one_of_classes(self) -> bool:
        """Or their average."""
        return self.class_set is not None


class ClassSizes(NamedTuple):
    """The rows of each class, and the positives' share of the weight."""

    positives: float
    negatives: float
    prevalence: float


class ClassConfusion(NamedTuple):
    """True against highest-scoring class: the cells that hold any weight."""

    classes: list[str]
    truth: Array
    highest: Array
    weight_sum: Array

    @classmethod
    def of(cls, classes: list[str], cells: Mapping[int, float]) -> "ClassConfusion":
        numbers = sorted(cells)
        truth, highest = np.divmod(np.array(numbers, np.intp), len(classes))
        return cls(classes, truth, highest, np.array([cells[number] for number in numbers]))

    @property
    def sizes(self) -> Array:
        return np.bincount(self.truth, self.weight_sum, len(self.classes))


class Mistakes(NamedTuple):
    """Which of some fetched rows are one result's mistakes, worst first."""

    rows: FetchedRows
    false_positives: Array
    false_negatives: Array


class Curves(NamedTuple):
    """What figures are drawn from."""

    trace: Trace
    histogram: Histogram
    bins: Reliability | None  # if the scores are probabilities
    rows: Array | None  # how many each point of the trace flags, if they are weighted
    bands: Array | None = None  # low and high, along the bootstrap's two grids
    baseline: "Result | None" = None  # with curves of its own

    @property
    def nbytes(self) -> int:
        own: int = _CURVE_BYTES + (3 if self.rows is None else 4) * self.trace.keys.nbytes
        other = self.baseline.curves if self.baseline else None
        return own + (_TABLE_BYTES + other.nbytes if other else 0)


@dataclass(repr=False, eq=False)
class ResultTable:
    """One score column against one class: its overall result, or one row for each of its slices."""

    identity: Identity  # of the overall result
    provenance: Provenance
    groups: Sequence[str]
    values: dict[Name, Array]
    totals: Totals | None = None  # None for the macro and weighted averages
    degrees_of_freedom: Array | None = None  # of the analytic variances
    # Under --baseline-slice: the rows that are compared, and what clusters do to that.
    is_compared: Array | None = None
    dependences: dict[Name, Dependence] = field(default_factory=dict)
    # Of an overall result: its unpaired baseline's, and all its slices, small ones too.
    baseline_sizes: ClassSizes | None = None
    all_slices: Sequence[str] = ()
    mistakes: Mistakes | None = None
    confusion: ClassConfusion | None = None  # on a model's first average, over all rows
    ranges: KeyRanges | None = None  # if any measure needs probabilities
    points: Mapping[Point, OperatingPoint] = field(default_factory=dict)
    curves: MutableMapping[int, Curves] = field(default_factory=dict)  # by row
    thresholds: dict[int, Callable[[], Iterator[Trace]]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.groups)

    def __getstate__(self) -> dict[str, Any]:
        """A worker sends the columns as one array, as each array takes long to pickle."""
        return vars(self) | {"values": (tuple(self.values), np.array(list(self.values.values())))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, values=dict(zip(*state["values"], strict=True)))

    @property
    def kept_bytes(self) -> int:
        """About the memory that it takes until the run ends, without its details."""
        cells = len(self.values) * (_NAME_BYTES + 8 * len(self))
        fetched = self.mistakes.rows.cells.values() if self.mistakes else ()
        mistakes: int = sum(_TABLE_BYTES + array.nbytes for array in fetched)
        return _TABLE_BYTES + cells + _ROW_BYTES * len(self) + mistakes

    @property
    def detail_bytes(self) -> int:
        """Likewise for its curves and operating points."""
        points = len(self.points) * _POINT_ARRAYS * (_ARRAY_BYTES + 8 * len(self))
        return points + sum(curves.nbytes for curves in self.curves.values())

    def spill_details(self, scratch: ScratchFile) -> None:
        self.curves = DiskDict(scratch, self.curves) if self.curves else self.curves
        self.points = DiskDict(scratch, self.points) if self.points else self.points

    @property
    def is_slices(self) -> bool:
        return isinstance(self.groups, SliceNames)

    @property
    def is_average(self) -> bool:
        return self.provenance.is_average

    @property
    def pools_models(self) -> bool:
        """Such an overall result is of no one model, so people and gates pass it over."""
        return self.provenance.is_stacked and not self.is_slices

    @property
    def class_sizes(self) -> ClassSizes:
        """Of an overall result."""
        return ClassSizes(*(self.values[n].item() for n in (POSITIVES, NEGATIVES, PREVALENCE)))

    def has(self, name: Name) -> bool:
        """Whether the name belongs to any of these results."""
        if self.is_compared is not None and name.field in COMPARISON_FIELDS:
            return name in self.values and bool(self.is_compared.any())
        return not (name.is_of_whole_model or name.is_summary) or name in self.values

    def belongs(self, name: Name) -> Array:
        """The rows that it belongs to."""
        if self.is_compared is not None and name.field in COMPARISON_FIELDS and name in self.values:
            return self.is_compared
        return np.full(len(self), self.has(name))

    def numbers(self, name: Name) -> Array:
        """Undefined where the name does not belong."""
        return self.values[name] if self.has(name) else np.full(len(self), np.nan)

    def identity_of(self, row: int) -> Identity:
        file, score, _, class_name = self.identity
        return Identity(file, score, self.groups[row], class_name)

    def is_whole(self, name: Name) -> bool:
        """Whether it is a count that no weight has touched."""
        is_weighted = self.totals is not None and (self.totals.weighted or self.totals.rescaled)
        about = name.about
        if name.field == "slices":
            return True
        return about.is_count and not name.field and (about.kind == "size" or not is_weighted)

    def column(self, name: Name) -> Sequence[Any]:
        """As `Result.value` gives each."""
        if name.measure == "group":
            return self.groups
        if name.measure in IDENTITY:
            return [self.identity[IDENTITY.index(name.measure)]] * len(self)
        numbers: list[float] = self.numbers(name).tolist()
        if self.is_whole(name):
            return [int(number) if number.is_integer() else number for number in numbers]
        return numbers

    def attach(self, diagnostic: Diagnostic, rows: Array | None = None) -> Diagnostic:
        """The warning, as one about these rows, or about all."""
        subjects = _Subjects(self, np.arange(len(self)) if rows is None else rows)
        return diagnostic._replace(file=self.identity.file, about=subjects)


class _Subjects(Sequence[Identity]):
    """The identities of some rows, made only when they are looked at."""

    def __init__(self, table: ResultTable, rows: Array) -> None:
        self.table = table
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        return self.table.identity_of(self.rows[index])


class Result:
    """Look values up by name: `result["auc"]`, `result["f1@max_f1"]`, `result["group"]`."""

    def __init__(self, table: ResultTable, row: int) -> None:
        self.table = table
        self.row = row
        self.identity = table.identity_of(row)
        self.provenance = table.provenance
        self.is_slice = table.is_slices
        self.thresholds = table.thresholds.get(row)

    @cached_property
    def curves(self) -> Curves | None:
        return self.table.curves.get(self.row)

    @cached_property
    def values(self) -> dict[Name, float]:
        return {name: column.item(self.row) for name, column in self.table.values.items()}

    @cached_property
    def totals(self) -> Totals | None:
        return row_of(self.table.totals, self.row)

    @cached_property
    def points(self) -> dict[Point, OperatingPoint]:
        points = row_of(dict(self.table.points), self.row)
        for point, operating in points.items():
            if operating.tuned and np.isnan(operating.tuned.totals.rows):  # no such slice there
                points[point] = operating._replace(tuned=None)
        return points

    def number(self, name: Name) -> float:
        """Raises KeyError for what was not computed and does not follow from what was."""
        follows = name.about.kind == "point" and not name.field and not name.about.takes_odds
        if name in self.table.values or not follows or not name.point:
            return float(self.table.numbers(name)[self.row])
        return float(self.points[name.point].value(name.measure))

    def value(self, name: Name) -> float | int | str:
        """Text for identity, and a whole number for a count that no weight has touched."""
        if name.measure in IDENTITY:
            return self.identity[IDENTITY.index(name.measure)]
        number = self.number(name)
        return int(number) if self.table.is_whole(name) and number.is_integer() else number

    def __getitem__(self, name: str) -> float | int | str:
        try:
            return self.value(self.provenance.parser.name(name))
        except KeyError:
            raise KeyError(f"{name} was not computed; ask for it with measure={name!r}") from None

    def __repr__(self) -> str:
        pairs = zip(IDENTITY, self.identity, strict=True)
        shown = ", ".join(f"{name}={text!r}" for name, text in pairs)
        return f"Result({shown}, auc={self.number(AUC):.4f})"


class Results:
    """The tables of a whole run, in input order, seen as one list of results."""

    def __init__(self, tables: Sequence[ResultTable]) -> None:
        self.tables = tables
        self._starts = [0, *accumulate(map(len, tables))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Result]:
        return (Result(table, row) for table in self.tables for row in range(len(table)))

    def __getitem__(self, index: int) -> Result:
        table = bisect_right(self._starts, index) - 1
        return Result(self.tables[table], index - self._starts[table])

    @cached_property
    def overall(self) -> list[Result]:
        return [Result(table, 0) for table in self.tables if not table.is_slices]

    @cached_property
    def whole_models(self) -> list[Result]:
        """The first average of each model with a score for each class."""
        return [Result(table, 0) for table in self.tables if table.confusion]

    def having(self, name: Name) -> "Results":
        return Results([table for table in self.tables if table.has(name)])

    def places_of(self, name: Name) -> Array:
        """The results that a name belongs to."""
        masks = [table.belongs(name) for table in self.tables]
        return np.concatenate([np.empty(0, bool), *masks]).nonzero()[0]

    def mask(self, test: Callable[[ResultTable], bool]) -> Array:
        """For each result, whether its table passes a test."""
        return np.repeat(list(map(test, self.tables)), list(map(len, self.tables)))

    def with_curves(self) -> list[Result]:
        return [Result(table, row) for table in self.tables for row in table.curves]

    @property
    def have_probabilities(self) -> bool:
        """Whether any result that has curves does."""
        return any(curves.bins for table in self.tables for curves in table.curves.values())

    def numbers(self, name: Name) -> Array:
        return np.concatenate([table.numbers(name) for table in self.tables])

    def set_numbers(self, name: Name, numbers: Array) -> None:
        for table, own in zip(self.tables, np.split(numbers, self._starts[1:-1]), strict=True):
            table.values[name] = own

    def rows(self, names: Sequence[Name]) -> Iterator[tuple[Any, ...]]:
        """Each result's values, without making a `Result` of it."""
        for table in self.tables:
            yield from zip(*map(table.column, names), strict=True)
