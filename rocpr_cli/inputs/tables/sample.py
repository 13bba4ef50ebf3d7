"""A table's columns: what a sample of rows shows of each, and finding one by its name."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import chain, pairwise

from rocpr_cli.inputs.cells import numbers, vocabulary
from rocpr_cli.inputs.cells.classes import (
    ClassCount,
    ClassCounts,
    add_counts,
    class_key,
    is_no_class,
)
from rocpr_cli.inputs.cells.refs import BASELINE, DATA, ColumnRef
from rocpr_cli.inputs.cells.vocabulary import is_same_name
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import hint, listing, quote


class NoSuchColumn(InputError):
    """An option names a column that the table lacks, which no further row can change."""


def _has_fractions(keys: Collection[str]) -> bool:
    return sum("." in key and numbers.looks_numeric(key) for key in keys) > 1


class Sample:
    """What the sampled cells say about each column, worked out only when asked."""

    def __init__(self, table: Table, file_role: str = DATA, has_logits: bool = False) -> None:
        self.table = table
        self.file_role = file_role
        self.has_logits = has_logits
        self._classes: dict[str, ClassCounts] = {}
        self._is_numeric: dict[str, bool] = {}
        self._values: dict[ColumnRef, list[float]] = {}
        self._named: dict[str, frozenset[ColumnRef]] = {}

    def fail(self, cause: str) -> InputError:
        return InputError(self.table.title, cause)

    @property
    def score_flag(self) -> str:
        """The option that names this file's scores."""
        return "--baseline-score" if self.file_role == BASELINE else "--score"

    def classes(self, column: str) -> ClassCounts:
        if column not in self._classes:
            class_counts: ClassCounts = {}
            for cell, rows in Counter(self.table.sample[column]).items():
                if not is_no_class(key := class_key(cell)):
                    add_counts(class_counts, {key: ClassCount(cell, rows)})
            self._classes[column] = class_counts
        return self._classes[column]

    def values(self, ref: ColumnRef) -> list[float]:
        """Every sampled row's number, or NaN."""
        if ref not in self._values:
            self._values[ref] = list(self._parse(ref))
        return self._values[ref]

    def _parse(self, ref: ColumnRef) -> Iterator[float]:
        style = self.table.style(ref.column)
        return (numbers.parse(cell, style, ref.element) for cell in self.table.sample[ref.column])

    def is_numeric(self, column: str) -> bool:
        """Mostly numbers. A column that is blank so far may yet be."""
        if column not in self._is_numeric:
            cells = self.table.sample[column][:30]
            others = [cell for cell in cells if not numbers.looks_numeric(cell)]
            words = sum(not numbers.is_missing(cell) for cell in others)
            self._is_numeric[column] = len(cells) - len(others) >= words
        return self._is_numeric[column]

    def has_numbers(self, column: str) -> bool:
        return any(map(numbers.looks_numeric, self.table.sample[column]))

    @property
    def is_thorough(self) -> bool:
        """Whether the rows come from all through the table, so that sorting hides nothing."""
        return self.table.complete or self.table.is_widened

    def is_blank(self, column: str) -> bool:
        return all(map(numbers.is_missing, self.table.sample[column]))

    def is_classlike(self, column: str) -> bool:
        """Few values, and at most one of them a fraction."""
        cells = self.table.sample[column]
        if _has_fractions(set(map(class_key, cells[:4]))):  # most columns of scores end here
            return False
        keys = self.classes(column)
        return not _has_fractions(keys) and 0 < len(keys) <= max(12, len(cells) // 2)

    @cached_property
    def classlike_columns(self) -> list[str]:
        names = (name for name in self.table.columns if not vocabulary.is_bookkeeping(name))
        return list(filter(self.is_classlike, names))

    def is_counter(self, column: str) -> bool:
        """Whole numbers that only rise, as row numbers do."""
        cells = [cell.strip() for cell in self.table.sample[column][:50]]
        if len(cells) < 3 or not all(cell.isdecimal() and len(cell) < 30 for cell in cells):
            return False
        return all(int(a) < int(b) for a, b in pairwise(cells))

    @cached_property
    def nested(self) -> set[str]:
        """The columns taken out of other columns' cells. Detection turns to them last."""
        return {name for names in self.table.children.values() for name in names}

    def refs(self, column: str) -> list[ColumnRef]:
        if numeric := list(filter(self.has_numbers, self.table.children.get(column, ()))):
            scores = list(filter(vocabulary.names_a_score, numeric))
            is_by_class = numeric[0] in self.table.class_of
            chosen = scores if scores and not is_by_class else numeric
            return [ref for name in chosen for ref in self.refs(name)]
        width = self.table.style(column).width
        return [
            ColumnRef(column, element, self.file_role)
            for element in (range(width) if width else [None])
        ]

    def numeric_refs(self, taken: Collection[str]) -> list[ColumnRef]:
        """All that could be scores, whatever their names."""
        free = (name for name in self.table.columns if name not in taken and self.has_numbers(name))
        return [ref for name in free if name not in self.table.children for ref in self.refs(name)]

    def named(self, typed: str) -> frozenset[ColumnRef]:
        """The columns that a typed name or pattern stands for, if any."""
        if typed not in self._named:
            try:
                self._named[typed] = frozenset(requested_scores(self, typed, ""))
            except InputError:
                self._named[typed] = frozenset()
        return self._named[typed]

    def add_up_evenly(self, refs: Sequence[ColumnRef], total: float | None = None) -> bool:
        """Whether the columns have one sum in every row, as the probabilities of all classes do."""
        if len(refs) < 2:
            return False
        rows = zip(*map(self._parse, refs), strict=True)
        sums = (value for row in rows if (value := sum(row)) == value)
        if (first := next(sums, None)) is None:
            return False
        expected = first if total is None else total
        slack = 0.0051 * len(refs) * max(1, abs(expected))  # for values rounded to two places
        return all(abs(value - expected) <= slack for value in chain([first], sums))


def match_column(table: Table, requested: str) -> str | None:
    """The column of that name; failing that, of the same words; failing that, at that position."""
    if requested in table.columns:
        return requested
    for is_same in (
        lambda name: name.casefold() == requested.strip().casefold(),
        lambda name: is_same_name(requested, name),
    ):
        if len(matches := list(filter(is_same, table.columns))) == 1:
            return matches[0]
    if requested.isdecimal() and len(requested) < 9 and 0 < int(requested) <= len(table.columns):
        return table.columns[int(requested) - 1]
    return None


def find_column(table: Table, requested: str, flag: str) -> str:
    if (column := match_column(table, requested)) is not None:
        return column
    if requested in table.repeated:
        raise InputError(
            table.title, f"several columns are named {quote(requested)}; give {flag} a position"
        )
    raise NoSuchColumn(
        table.title,
        f"no column {quote(requested)} for {flag}.{hint(requested, table.columns)}"
        f" The columns are {listing(table.columns, 12)}",
    )


def is_pattern(table: Table, requested: str) -> bool:
    return "*" in requested and requested not in table.columns


def fits_pattern(name: str, typed: str) -> bool:
    """Only `*` is special."""
    return fnmatchcase(name.casefold(), re.sub(r"[?\[]", r"[\g<0>]", typed.casefold()))


def requested_scores(
    sample: Sample, requested: str, flag: str, taken: Collection[str] = ()
) -> list[ColumnRef]:
    """The columns that one `--score` stands for."""
    table = sample.table
    if is_pattern(table, requested):
        matches = [name for name in table.columns if fits_pattern(name, requested)]
        matches = [name for name in matches if name not in taken and sample.is_numeric(name)]
        if not matches:
            raise sample.fail(
                f"{flag} {quote(requested)} matches no column of numbers among"
                f" {listing(table.columns, 12)}"
            )
        return [ref for name in matches for ref in sample.refs(name)]
    item = re.fullmatch(r"(.+)\[(\d{1,6})\]", requested)
    if item and requested not in table.columns and (column := match_column(table, item[1])):
        refs = [ref for ref in sample.refs(column) if ref.element == int(item[2])]
        if not refs:
            raise sample.fail(f"column {quote(column)} holds no list with an item {item[2]}")
        return refs
    if requested not in table.columns and (vector := f"{requested}.values") in table.columns:
        return sample.refs(vector)  # as JSON has Spark's
    return sample.refs(find_column(table, requested, flag))


def is_lower(sample: Sample, score: ColumnRef, settings: Settings) -> bool:
    """Whether a low score in this column means positive."""
    return settings.lower_is_positive or any(score in sample.named(name) for name in settings.lower)
