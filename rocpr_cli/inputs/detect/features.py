"""Choose the columns that `--find-slices` searches, and tell from a sample what each holds."""

import re
from collections.abc import Iterator, Mapping

from rocpr_cli.inputs.cells import numbers, vocabulary
from rocpr_cli.inputs.cells.arrays import from_texts, texts_of
from rocpr_cli.inputs.cells.dates import is_missing_date, read_day, without_times
from rocpr_cli.inputs.cells.refs import DATA, TRUTH, ColumnRef
from rocpr_cli.inputs.cells.spelling import normal_spelling
from rocpr_cli.inputs.detect.read_plan import ReadPlan
from rocpr_cli.inputs.rows.features import Feature
from rocpr_cli.inputs.rows.groupings import with_date_order
from rocpr_cli.inputs.tables.sample import is_pattern, match_column, matches_pattern
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.request.conditions import Periods
from rocpr_cli.request.settings import Settings
from rocpr_cli.support import limits
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import listing, quote

_PLAIN_WHOLE_NUMBER = re.compile(r"-?\d{1,15}(\.0+)?")
_LEADING_ZERO = re.compile(r"0\d")  # as in a postcode
_YEAR = re.compile(r"(?:19|20)\d\d|\d/\d\d?/\d\d")  # so that the version 1.2.13 is no date
_PARSED_DATES = 20  # enough to tell a column of dates, as parsing is slow
_ROWS_PER_CATEGORY = 4  # of the sample, at least, for each value
_MAX_CODES = 100  # with no more distinct numbers in the sample, they may be codes


def feature_of(ref: ColumnRef, table: Table) -> Feature:
    """Return a column as a feature, of the kind that most of its distinct values are."""
    cells = {cell.strip() for cell in table.sample[ref.column] if not is_missing_date(cell.strip())}
    numeric = list(filter(numbers.looks_numeric, cells))
    with_year = [cell for cell in cells.difference(numeric) if _YEAR.search(cell)]
    if 2 * len(with_year) > len(cells):
        days = with_date_order(Periods("day"), table, ref.column)
        step = len(with_year) // _PARSED_DATES + 1
        tried = texts_of(without_times(from_texts(sorted(with_year)[::step])))
        if 2 * sum(read_day(text, days) is not None for text in tried) > len(tried):
            return Feature(ref, "date", days)
    if 2 * len(numeric) < len(cells) or any(map(_LEADING_ZERO.match, numeric)):
        return Feature(ref, "text")
    if len(numeric) <= _MAX_CODES:  # as numbers, the versions 1.1 and 1.10 would be one
        values = {numbers.parse(cell, table.style(ref.column)) for cell in numeric}
        if len(values) < len(set(map(normal_spelling, numeric))):
            return Feature(ref, "text")
    is_whole = all(map(_PLAIN_WHOLE_NUMBER.fullmatch, numeric))
    return Feature(ref, "whole number" if is_whole else "number")


def with_all_features(plan: ReadPlan, tables: Mapping[str, Table], settings: Settings) -> ReadPlan:
    """Add the spare columns that the patterns match, and put all the features in file order."""
    data = tables[DATA]
    if any(task.class_set for task in plan.tasks):
        cause = "--find-slices searches one class against the rest; name it with --positive"
        raise InputError(data.title, cause)
    refs = {feature.ref for feature in plan.features}
    spare = list(_spare_columns(plan, tables, settings))
    passed_over: list[ColumnRef] = []
    for pattern in filter(lambda name: is_pattern(data, name), settings.searched_columns):
        matches = [ref for ref in spare if matches_pattern(ref.column, pattern)]
        passed_over += [ref for ref in matches if _is_named_like_output(ref.column)]
        if not (matches := [ref for ref in matches if ref not in passed_over]):
            cause = f"--find-slices {quote(pattern)} matches no spare column among"
            raise InputError(data.title, f"{cause} {listing(data.columns, 12)}")
        refs.update(matches)
    if len(refs) > limits.SEARCHED_COLUMNS:
        cause = f"--find-slices matches {len(refs):,} columns, and its limit is"
        raise InputError(data.title, f"{cause} {limits.SEARCHED_COLUMNS}; name fewer")
    ordered = sorted(
        refs,
        key=lambda ref: (ref.file_role != DATA, tables[ref.file_role].columns.index(ref.column)),
    )
    return plan._replace(
        features=tuple(feature_of(ref, tables[ref.file_role]) for ref in ordered),
        unsearched=tuple(ref.column for ref in dict.fromkeys(passed_over) if ref not in refs),
        # A column that is constant at the top of the file may be of another kind below.
        needs_wider_sample=plan.needs_wider_sample
        or any(len(set(tables[ref.file_role].sample[ref.column])) < 2 for ref in refs),
    )


def _is_named_like_output(name: str) -> bool:
    return vocabulary.names_a_score(name) or vocabulary.names_a_prediction(name)


def _is_id(table: Table, name: str) -> bool:
    """Return whether a column tells rows apart, unlike a `country_id` with a few values."""
    cells = table.sample[name]
    return vocabulary.is_id(name) and _ROWS_PER_CATEGORY * len(set(cells)) > len(cells)


def _spare_columns(
    plan: ReadPlan, tables: Mapping[str, Table], settings: Settings
) -> Iterator[ColumnRef]:
    """Yield the columns that are no ids, and that nothing but `--where` uses."""
    seen: set[str | None] = set()
    for role in filter(tables.__contains__, (DATA, TRUTH)):
        table = tables[role]
        seen.update(plan._replace(features=(), where=()).request(role).columns)
        seen.update(match_column(table, name) for name in settings.id)
        shards = [file for file in table.files if file.has_rows]
        for name in table.columns:
            is_nested = name in table.children or table.style(name).width
            is_in_all = all(name in file.columns for file in shards)
            if is_in_all and not (name in seen or is_nested or _is_id(table, name)):
                yield ColumnRef(name, None, role)
        seen.update(table.columns)
