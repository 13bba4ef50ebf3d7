"""Lay out the score axis of the figures and the HTML report: positions, bars and ticks."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from math import ceil, floor, log, log10
from typing import NamedTuple

import numpy as np

from rocpr_cli.render.common import formatting
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.measures.distribution import Histogram

_LONGEST_LABEL = 7  # characters
# Widths, as shares of the main axis.
_SLOT = 0.035
_GAP = 0.06  # between the main axis and a slot
_MARGIN = 0.025
_SCALE_NOTES = {
    "linear": "",
    "log": "log scale",
    "logit": "logit scale",
    "asinh": "log scale from 0",
}


class Tick(NamedTuple):
    """A labelled position on the axis."""

    position: float
    label: str


class ScoreAxis:
    """The x axis for one result's histogram of scores.

    A score's position is its value on the histogram's scale (linear, log, ...), less `offset`;
    usually that is the score itself. Scores beyond the main axis, such as infinities and far
    outliers, go in a "slot": a separate bar at either end.
    """

    def __init__(self, histogram: Histogram) -> None:
        self.histogram = histogram
        self._scale = histogram.bars.scale
        self._low, self._high = histogram.bars.edges[[0, -1]].tolist()
        self.offset = _choose_offset(self._low, self._high) if self._scale.kind == "linear" else 0.0
        self.edges = self._scale.forward(histogram.bars.edges) - self.offset
        first, last = self.edges[[0, -1]].tolist()
        self._width = width = last - first
        to_slot = (_GAP + _SLOT / 2) * width
        self._slot_centres = first - to_slot, last + to_slot
        self._has_slots = [bool(histogram.binned[:, end].any()) for end in (0, -1)]
        before, after = (_MARGIN + (_GAP + _SLOT) * has_slot for has_slot in self._has_slots)
        self.limits = first - before * width, last + after * width

    def places(self, scores: Array) -> Array:
        """Return the position of each score on the axis."""
        inside = self._scale.forward(scores) - self.offset
        return np.asarray(
            np.select([scores < self._low, scores > self._high], self._slot_centres, inside)
        )

    def title(self, noun: str, *remarks: str) -> str:
        """Return the axis label: "Score (risk, log scale)", "Threshold − 1e6"."""
        if self.offset:
            noun += f" {'−' if self.offset > 0 else '+'} {_tick_label(abs(self.offset))}"
        remark = ", ".join(filter(None, (*remarks, _SCALE_NOTES[self._scale.kind])))
        return f"{noun} ({remark})" if remark else noun

    def bars(self) -> tuple[Array, Array]:
        """Return each bar's left and right edge, and its share of the positives and the negatives.

        The shapes are (bars, 2) and (2, bars). The first and last bars are the slots.
        """
        below, above = (
            centre + np.array([-0.5, 0.5]) * _SLOT * self._width for centre in self._slot_centres
        )
        bar_edges = np.vstack((below, np.column_stack((self.edges[:-1], self.edges[1:])), above))
        return bar_edges, self.histogram.binned

    def breaks(self) -> list[float]:
        """Return the positions of the break marks between the main axis and the slots in use."""
        gaps = self.edges[[0, -1]] + np.array([-0.5, 0.5]) * _GAP * self._width
        return [
            gap for gap, has_slot in zip(gaps.tolist(), self._has_slots, strict=True) if has_slot
        ]

    def ticks(self, axis_characters: float) -> list[Tick]:
        """Return as many round ticks as fit on an axis that is this many characters long."""
        character_width: float = (self.limits[1] - self.limits[0]) / axis_characters

        def are_apart(first: Tick, second: Tick) -> bool:
            needed = (len(first.label + second.label) / 2 + 1.5) * character_width
            return abs(first.position - second.position) >= needed

        def without_overlaps(ticks: Iterable[Tick]) -> list[Tick]:
            kept: list[Tick] = []
            for tick in ticks:
                if all(are_apart(tick, earlier) for earlier in kept):
                    kept.append(tick)
            return kept

        choices = [ticks for count in range(6, 1, -1) if len(ticks := self._round_ticks(count)) > 1]
        fewest = choices[-1] if choices else []
        main_ticks = next((ticks for ticks in choices if without_overlaps(ticks) == ticks), fewest)
        return sorted(without_overlaps((*self._slot_ticks(), *main_ticks)))

    def _slot_ticks(self) -> Iterator[Tick]:
        """Yield a tick for each slot in use: its only score, or "lower", "higher", "to inf"."""
        for end, vague_label in enumerate(("lower", "higher")):
            label = _tick_label(self.histogram.bars.extremes[end].item())
            can_show_score = (
                self.histogram.is_only_extreme_beyond[end] and len(label) <= _LONGEST_LABEL
            )
            if "inf" in label:
                label = label if can_show_score else f"to {label}"
            elif self.offset or not can_show_score:
                label = vague_label
            if self._has_slots[end]:
                yield Tick(self._slot_centres[end], label)

    def _round_ticks(self, count: int) -> list[Tick]:
        """Return about `count` ticks at round scores on the main axis."""
        if self._scale.kind == "linear":
            first, last = self.edges[[0, -1]] + np.array([-_MARGIN, _MARGIN]) * self._width
            return [Tick(value, _tick_label(value)) for value in _round_numbers(first, last, count)]
        decades = self._width / log(10)
        steps = (1, 2, 3, 5, 10, 20, 50, 100, 200, 500)
        step = next(step for step in steps if decades / step <= count + 1)
        labels = self._power_labels(step)
        if len(labels) < 2 and step == 1:
            labels = {
                value: _tick_label(value) for value in _round_numbers(self._low, self._high, count)
            }
        return list(map(Tick, self.places(np.array(list(labels))).tolist(), labels.values()))

    def _power_labels(self, step: int) -> dict[float, str]:
        """Map every `step`th power of ten on the axis to its label.

        The centre of the scale comes first, as the earlier of two overlapping ticks is kept.
        """
        powers = [float(f"1e{exponent}") for exponent in range(-300, 301, step)]
        if self._scale.kind == "logit":
            small = [power for power in reversed(powers) if power < 1]
            labels = {0.5: "0.5"} | {power: _tick_label(power) for power in small}
            for power in (power for power in small if power > 1e-16):
                labels[1 - power] = f"{1 - power:g}" if power >= 1e-4 else f"1−{_tick_label(power)}"
        else:
            if self._scale.kind == "asinh":
                large = [power for power in powers if power >= self._scale.unit]
                powers = [0, *(sign * power for power in large for sign in (1, -1))]
            labels = {power: _tick_label(power) for power in powers}
        return {value: text for value, text in labels.items() if self._low <= value <= self._high}


def _tick_label(value: float) -> str:
    """Format a number exactly, in scientific form where that is clearly shorter: "1e6"."""
    text = formatting.exact(float(value) + 0.0)  # -0.0 becomes 0.0
    if np.isfinite(value) and value:
        scientific = f"{Decimal(text).normalize():e}".replace("+", "")
        if "e" in text or len(text) >= max(len(scientific) + 2, 6):
            text = scientific
    return f"−{text[1:]}" if text.startswith("-") else text


def _round_numbers(low: float, high: float, count: int) -> list[float]:
    """Return evenly spaced round numbers from `low` to `high`, in about `count` steps or fewer."""
    power = floor(log10(max((high - low) / count, 1e-320)))
    steps = (Decimal(factor).scaleb(power) for factor in (1, 2, 5, 10))
    step = next(step for step in steps if Decimal(high - low) / step <= count + Decimal("0.6"))
    first, last = ceil(Decimal(low) / step), floor(Decimal(high) / step)
    return [float(index * step) for index in range(first, last + 1)]


def _choose_offset(low: float, high: float) -> float:
    """Return a round number to subtract if the tick labels would be too long, or else 0."""
    if all(
        len(_tick_label(abs(value))) <= _LONGEST_LABEL for value in _round_numbers(low, high, 6)
    ):
        return 0.0
    width = high - low
    candidates = _round_numbers(low - 10 * width, high + 10 * width, 30)
    return min(candidates, key=lambda value: (len(_tick_label(value)), abs(value - low)))
