"""Summarize a table's sampled cells for column detection, and find columns by name or pattern."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import chain, filterfalse, pairwise
from math import isnan

from rocpr_cli.inputs.cells import numbers, vocabulary
from rocpr_cli.inputs.cells.classes import (
    ClassCount,
    ClassCounts,
    add_counts,
    class_key,
    is_missing_class,
)
from rocpr_cli.inputs.cells.refs import BASELINE, DATA, ColumnRef
from rocpr_cli.inputs.cells.vocabulary import is_same_name
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import hint, listing, quote


class NoSuchColumn(InputError):
    """An option names a column that the table lacks. Reading more rows cannot fix that."""


class Sample:
    """Answers detection's questions about columns from a table's sample, without reading the file.

    Answers are computed on first use, and the costly ones are cached. They describe only the
    sampled rows, so a full read may contradict them.

    Parameters
    ----------
    table : Table
        The table whose `sample` is examined.
    file_role : str, default DATA
        Which input this is: `DATA`, `TRUTH` or `BASELINE`. Every `ColumnRef` returned carries it.
    has_logits : bool, default False
        Whether the user gave --logits.
    """

    def __init__(self, table: Table, file_role: str = DATA, has_logits: bool = False) -> None:
        self.table = table
        self.file_role = file_role
        self.has_logits = has_logits
        self._classes: dict[str, ClassCounts] = {}
        self._is_numeric: dict[str, bool] = {}
        self._has_numbers: dict[str, bool] = {}
        self._values: dict[ColumnRef, list[float]] = {}
        self._named: dict[str, frozenset[ColumnRef]] = {}

    def fail(self, cause: str) -> InputError:
        """Return an `InputError` about this table, for the caller to raise."""
        return InputError(self.table.title, cause)

    @property
    def score_flag(self) -> str:
        """The option that names this file's scores."""
        return "--baseline-score" if self.file_role == BASELINE else "--score"

    def classes(self, column: str) -> ClassCounts:
        """Return the classes in a column's sample, each with its spelling and row count."""
        if column not in self._classes:
            class_counts: ClassCounts = {}
            for cell, rows in Counter(self.table.sample[column]).items():
                if not is_missing_class(key := class_key(cell)):
                    add_counts(class_counts, {key: ClassCount(cell, rows)})
            self._classes[column] = class_counts
        return self._classes[column]

    def values(self, ref: ColumnRef) -> list[float]:
        """Return each sampled row's number, with NaN where a cell holds none."""
        if ref not in self._values:
            self._values[ref] = list(self._parse(ref))
        return self._values[ref]

    def _parse(self, ref: ColumnRef) -> Iterator[float]:
        style = self.table.style(ref.column)
        return (numbers.parse(cell, style, ref.element) for cell in self.table.sample[ref.column])

    def is_numeric(self, column: str) -> bool:
        """Return whether the first cells hold at least as many numbers as words, or are blank."""
        if column not in self._is_numeric:
            cells = self.table.sample[column][:30]
            non_numbers = [cell for cell in cells if not numbers.looks_numeric(cell)]
            word_count = sum(not numbers.is_missing(cell) for cell in non_numbers)
            self._is_numeric[column] = len(cells) - len(non_numbers) >= word_count
        return self._is_numeric[column]

    def has_numbers(self, column: str) -> bool:
        """Return whether any sampled cell is a number."""
        if column not in self._has_numbers:  # asked for each item of a list
            self._has_numbers[column] = any(map(numbers.looks_numeric, self.table.sample[column]))
        return self._has_numbers[column]

    @property
    def spans_table(self) -> bool:
        """Whether the sample spans the whole table, so that a sorted file hides no values."""
        return self.table.is_fully_sampled or self.table.has_wide_sample

    def is_blank(self, column: str) -> bool:
        """Return whether every sampled cell is a missing value."""
        return all(map(numbers.is_missing, self.table.sample[column]))

    def is_classlike(self, column: str) -> bool:
        """Return whether a column could hold classes: few values, and at most one fraction."""
        cells = self.table.sample[column]
        if _has_fractions(set(map(class_key, cells[:4]))):  # most columns of scores end here
            return False
        keys = self.classes(column)
        return not _has_fractions(keys) and 0 < len(keys) <= max(12, len(cells) // 2)

    @cached_property
    def classlike_columns(self) -> list[str]:
        """The columns that could hold classes, except those named as ids, folds or the like."""
        names = (name for name in self.table.columns if not vocabulary.is_bookkeeping(name))
        return list(filter(self.is_classlike, names))

    def is_counter(self, column: str) -> bool:
        """Return whether a column starts with strictly increasing integers, like row numbers."""
        cells = [cell.strip() for cell in self.table.sample[column][:50]]
        if len(cells) < 3 or not all(cell.isdecimal() and len(cell) < 30 for cell in cells):
            return False
        return all(int(previous) < int(current) for previous, current in pairwise(cells))

    @cached_property
    def nested_columns(self) -> set[str]:
        """The columns extracted from other columns' cells. Detection considers them last."""
        return {name for names in self.table.children.values() for name in names}

    def refs(self, column: str) -> list[ColumnRef]:
        """Return the scores that a column holds: itself, each list item, or its numeric children.

        Children named like scores are preferred to their siblings, unless each child is a class's
        score.
        """
        if numeric := list(filter(self.has_numbers, self.table.children.get(column, ()))):
            scores = list(filter(vocabulary.names_a_score, numeric))
            is_by_class = numeric[0] in self.table.class_by_column
            chosen = scores if scores and not is_by_class else numeric
            return [ref for name in chosen for ref in self.refs(name)]
        width = self.table.style(column).width
        return [
            ColumnRef(column, element, self.file_role)
            for element in (range(width) if width else [None])
        ]

    def numeric_refs(self, taken: Collection[str]) -> list[ColumnRef]:
        """Return all that could be scores, whatever their names, outside the `taken` columns."""
        free = (name for name in self.table.columns if name not in taken and self.has_numbers(name))
        return [ref for name in free if name not in self.table.children for ref in self.refs(name)]

    def named(self, requested: str) -> frozenset[ColumnRef]:
        """Return the scores that a user's name or pattern selects, or none if it is invalid."""
        if requested not in self._named:
            try:
                self._named[requested] = frozenset(requested_scores(self, requested, ""))
            except InputError:
                self._named[requested] = frozenset()
        return self._named[requested]

    def have_constant_sum(self, refs: Sequence[ColumnRef], total: float | None = None) -> bool:
        """Return whether the columns have the same sum in every row, as class probabilities do.

        If `total` is given, the sum must equal it. Rows with a missing value are ignored.
        """
        if len(refs) < 2:
            return False
        rows = zip(*map(self._parse, refs), strict=True)
        sums = filterfalse(isnan, map(sum, rows))
        if (first := next(sums, None)) is None:
            return False
        expected = first if total is None else total
        tolerance = 0.0051 * len(refs) * max(1, abs(expected))  # for values rounded to two places
        return all(abs(value - expected) <= tolerance for value in chain([first], sums))


def match_column(table: Table, requested: str) -> str | None:
    """Return the column that the user means by `requested`, or None.

    Tries the exact name, the name in any case, the same words however joined, and a position from
    1.
    """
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
    """Like `match_column`, but raise an error that names the option `flag` if nothing matches."""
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
    """Return whether `requested` has a `*` wildcard and is not itself a column's name."""
    return "*" in requested and requested not in table.columns


def matches_pattern(name: str, pattern: str) -> bool:
    """Return whether a name matches a pattern, ignoring case. Only `*` is a wildcard."""
    return fnmatchcase(name.casefold(), re.sub(r"[?\[]", r"[\g<0>]", pattern.casefold()))


def requested_scores(
    sample: Sample, requested: str, flag: str, taken: Collection[str] = ()
) -> list[ColumnRef]:
    """Return the scores that one value of `flag` selects: a name, a pattern or `name[index]`.

    A pattern matches only numeric columns that are not in `taken`.
    """
    table = sample.table
    if is_pattern(table, requested):
        matches = [name for name in table.columns if matches_pattern(name, requested)]
        matches = [name for name in matches if name not in taken and sample.is_numeric(name)]
        if not matches:
            raise sample.fail(
                f"{flag} {quote(requested)} matches no column of numbers among"
                f" {listing(table.columns, 12)}"
            )
        return [ref for name in matches for ref in sample.refs(name)]
    indexed = re.fullmatch(r"(.+)\[(\d{1,6})\]", requested)
    if indexed and requested not in table.columns and (column := match_column(table, indexed[1])):
        refs = [ref for ref in sample.refs(column) if ref.element == int(indexed[2])]
        if not refs:
            raise sample.fail(f"column {quote(column)} holds no list with an item {indexed[2]}")
        return refs
    if requested not in table.columns and (vector := f"{requested}.values") in table.columns:
        return sample.refs(vector)  # a Spark vector, as the JSON readers name it
    return sample.refs(find_column(table, requested, flag))


def is_lower(sample: Sample, score: ColumnRef, settings: Settings) -> bool:
    """Return whether a low score in this column means positive."""
    return settings.lower_is_positive or any(score in sample.named(name) for name in settings.lower)


def _has_fractions(keys: Collection[str]) -> bool:
    """Return whether at least two of the class keys are numbers with a decimal point."""
    return sum("." in key and numbers.looks_numeric(key) for key in keys) > 1
