"""The conditions that `--find-slices` tries on one column: its common values, and round ranges."""

from datetime import date
from itertools import combinations
from math import ceil, inf, log10
from typing import NamedTuple

import numpy as np

from rocpr_cli.inputs.rows.features import MAX_STRAY_WORDS, MIN_VALUE_SHARE, Feature, FeatureWords
from rocpr_cli.inputs.rows.where import Filter
from rocpr_cli.request.conditions import Comparison
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.slice_search import MIN_CLASS_ROWS, CodedColumn

# In percent of the rows: where ranges may end, and where they may in the first pass over pairs.
_EDGES = (1, 2.5, *range(5, 100, 5), 97.5, 99)
_PAIRED_EDGES, _PAIRED_BAND_EDGES = (5, *range(10, 100, 10), 95), (20, 40, 60, 80)
_MAX_PAIRED_VALUES = 24


class Range(NamedTuple):
    """The numbers from `low` up to, but not including, `high`."""

    low: float
    high: float
    is_value: bool = False  # it holds only `low`


Condition = Range | int  # or the bits of a word


class FeatureConditions:
    """The conditions on one feature, chosen from the `values` of the rows to be searched."""

    def __init__(self, feature: Feature, words: FeatureWords, values: Array, counts: Array) -> None:
        self.feature = feature
        self.words = words
        is_word = np.isnan(values)
        min_rows = max(counts.sum() * MIN_VALUE_SHARE, 2 * MIN_CLASS_ROWS)
        bits, word_codes, word_rows = _tally(values[is_word].view(np.uint64), counts[is_word])
        numbers, number_codes, number_rows = _tally(values[~is_word], counts[~is_word])

        rows_by_value: dict[Condition, float] = {
            word: rows
            for word, rows in zip(
                bits[word_rows >= min_rows].tolist(), word_rows[word_rows >= min_rows], strict=True
            )
            if word in words.spellings
        }
        is_code = (number_rows >= min_rows) & (numbers == numbers.round())
        if feature.kind == "whole number":
            for number, rows in zip(numbers[is_code].tolist(), number_rows[is_code], strict=True):
                rows_by_value[Range(number, np.nextafter(number, inf), is_value=True)] = rows
        # For each kind of condition, whether each of them is tried in every pair.
        commonest = sorted(rows_by_value, key=rows_by_value.__getitem__, reverse=True)
        paired = set(commonest[:_MAX_PAIRED_VALUES])
        kinds: list[dict[Condition, bool]] = [{value: value in paired for value in commonest}]
        has_two_codes = feature.kind == "whole number" and len(numbers) == 2 and is_code.all()
        if len(numbers) > 1 and len(words.strays) <= MAX_STRAY_WORDS and not has_two_codes:
            kinds += self._ranges(numbers, number_rows)
        self.conditions = [condition for kind in kinds for condition in kind]

        ranges = [condition for condition in self.conditions if isinstance(condition, Range)]
        edges = np.unique([end for low, high, _ in ranges for end in (low, high) if abs(end) < inf])
        named = np.sort(np.array([word for word in commonest if isinstance(word, int)], np.uint64))
        first_word = len(edges) + 1
        codes = np.empty(len(values), np.intp)
        codes[~is_word] = edges.searchsorted(numbers, "right")[number_codes]
        word_positions = np.where(np.isin(bits, named), named.searchsorted(bits), len(named))
        codes[is_word] = (first_word + word_positions)[word_codes]

        def span(condition: Condition) -> tuple[int, int]:
            if isinstance(condition, int):
                code = first_word + int(named.searchsorted(np.uint64(condition)))
                return code, code + 1
            start, stop = edges.searchsorted(condition[:2], "right").tolist()
            return start, first_word if condition.high == inf else stop

        starts, stops = np.array(list(map(span, self.conditions)), np.intp).reshape(-1, 2).T
        all_codes = np.arange(first_word + len(named) + 1)
        members = (starts[:, None] <= all_codes) & (all_codes < stops[:, None])
        rivals = np.array([len(kind) for kind in kinds for _ in kind])
        is_paired = np.array([flag for kind in kinds for flag in kind.values()], bool)
        self.coded = CodedColumn(codes, members, rivals, is_paired)

    def _ranges(self, numbers: Array, rows: Array) -> list[dict[Condition, bool]]:
        """Return the one-sided ranges and the two-sided ones, given the distinct numbers' rows."""
        is_finite = np.isfinite(numbers)
        numbers, rows = numbers[is_finite], rows[is_finite]
        if len(numbers) < 2:
            return []
        percents = 100 * rows.cumsum() / rows.sum()
        round_between = _round_day if self.feature.kind == "date" else _round_number
        edges = {}
        for percent in _EDGES:
            slack = min(2.4, 0.3 * percent, 0.3 * (100 - percent))
            first, last = percents.searchsorted([percent - slack, percent + slack]).clip(
                1, len(numbers) - 1
            )
            edges[percent] = round_between(numbers[first - 1], numbers[last])
        ends = sorted(set(edges.values()))
        paired_ends = {edges[percent] for percent in _PAIRED_EDGES}
        band_ends = {edges[percent] for percent in _PAIRED_BAND_EDGES}
        return [
            {
                one_sided: end in paired_ends
                for end in ends
                for one_sided in (Range(-inf, end), Range(end, inf))
            },
            {Range(low, high): {low, high} <= band_ends for low, high in combinations(ends, 2)},
        ]

    def mask(self, index: int, values: Array) -> Array:
        """Return which of some other rows' `values` meet the condition at `index`."""
        condition = self.conditions[index]
        if isinstance(condition, int):
            return np.asarray(np.ascontiguousarray(values).view(np.uint64) == np.uint64(condition))
        return np.asarray(
            (values >= condition.low)
            & ((values < condition.high) | (condition.high == inf))
            & ~np.isnan(values)
        )

    def filters(self, index: int) -> list[Filter]:
        """Return the condition at `index` as values of `--where`."""
        condition = self.conditions[index]
        if isinstance(condition, int):
            word = self.words.spellings[condition]
            comparisons = [Comparison("==" if word.startswith("=") else "=", word)]
        elif condition.is_value:
            comparisons = [Comparison("=", self._text(condition.low))]
        else:  # --where refuses to bound a word, unless it is ruled out
            comparisons = [Comparison("!=", word) for word in sorted(self.words.strays)]
            ends = (">=", condition.low), ("<", condition.high)
            comparisons += [
                Comparison(sign, self._text(end)) for sign, end in ends if abs(end) < inf
            ]
        return [
            Filter(self.feature.ref, comparison, self.feature.days) for comparison in comparisons
        ]

    def _text(self, number: float) -> str:
        if self.feature.kind == "date":
            return date.fromordinal(int(number)).isoformat()
        return repr(number + 0.0).removesuffix(".0")


def _tally(values: Array, counts: Array) -> tuple[Array, Array, Array]:
    """Return the distinct values, each row's position among them, and the rows of each."""
    distinct, codes = np.unique(values, return_inverse=True)
    return distinct, codes, np.bincount(codes, counts, len(distinct))


def _round_number(low: float, high: float) -> float:
    """Return the roundest number that is above `low` and at most `high`."""
    if low < 0 <= high:
        return 0.0
    for exponent in range(ceil(log10(max(abs(low), abs(high)))), -324, -1):
        for digit, power in ((1, exponent), (5, exponent - 1)):
            step = digit * 10.0**power
            nearest = round((low / 2 + high / 2) / step)
            for multiple in (nearest, nearest + 1):
                if low < (number := float(f"{multiple * digit}e{power}")) <= high:
                    return number
    return float(high)


def _round_day(low: float, high: float) -> float:
    """Do as `_round_number` for counts of days: prefer the start of a year, or of a month."""
    last = date.fromordinal(int(high))
    starts = (last.replace(month=1, day=1).toordinal(), last.replace(day=1).toordinal())
    return float(next((day for day in starts if day > low), ceil((low + high) / 2)))
