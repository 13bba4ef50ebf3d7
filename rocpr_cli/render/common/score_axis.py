"""The axis of scores that the figures and the HTML report share: its places, bars and ticks."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from math import ceil, floor, log, log10
from typing import NamedTuple

import numpy as np

from rocpr_cli.render.common import words
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.measures.distribution import Histogram

_LONGEST_LABEL = 7
_SLOT, _GAP, _MARGIN = 0.035, 0.06, 0.025  # of the axis proper
_SCALES = {"linear": "", "log": "log scale", "logit": "logit scale", "asinh": "log scale from 0"}


class Tick(NamedTuple):
    """A labelled place on the axis."""

    place: float
    label: str


class ScoreAxis:
    """Scores that the scale cannot hold, such as infinity, get a slot apart at either end.

    A place is a score on its scale, less `offset`; on most axes, that is the score itself.
    """

    def __init__(self, histogram: Histogram) -> None:
        self.histogram = histogram
        self._scale = histogram.bars.scale
        self._low, self._high = histogram.bars.edges[[0, -1]].tolist()
        self.offset = _offset(self._low, self._high) if self._scale.kind == "linear" else 0.0
        self.edges = self._scale.forward(histogram.bars.edges) - self.offset
        first, last = self.edges[[0, -1]].tolist()
        self._width = width = last - first
        self._slots = first - (_GAP + _SLOT / 2) * width, last + (_GAP + _SLOT / 2) * width
        self._has_slots = [bool(histogram.binned[:, end].any()) for end in (0, -1)]
        before, after = (_MARGIN + (_GAP + _SLOT) * has for has in self._has_slots)
        self.limits = first - before * width, last + after * width

    def places(self, scores: Array) -> Array:
        inside = self._scale.forward(scores) - self.offset
        return np.asarray(np.select([scores < self._low, scores > self._high], self._slots, inside))

    def title(self, noun: str, *remarks: str) -> str:
        if self.offset:
            noun += f" {'−' if self.offset > 0 else '+'} {_short(abs(self.offset))}"
        remark = ", ".join(filter(None, (*remarks, _SCALES[self._scale.kind])))
        return f"{noun} ({remark})" if remark else noun

    def bars(self) -> tuple[Array, Array]:
        """Each bar's two sides, and its share of each class. The first and last are the slots."""
        below, above = (slot + np.array([-0.5, 0.5]) * _SLOT * self._width for slot in self._slots)
        sides = np.vstack((below, np.column_stack((self.edges[:-1], self.edges[1:])), above))
        return sides, self.histogram.binned

    def breaks(self) -> list[float]:
        """The places between the axis proper and a slot."""
        gaps = self.edges[[0, -1]] + np.array([-0.5, 0.5]) * _GAP * self._width
        return [gap for gap, has in zip(gaps.tolist(), self._has_slots, strict=True) if has]

    def ticks(self, letters: float) -> list[Tick]:
        """As many as an axis that is this many letters long has room for."""
        letter = (self.limits[1] - self.limits[0]) / letters

        def fitting(ticks: Iterable[Tick]) -> list[Tick]:
            taken: list[Tick] = []
            for tick in ticks:
                rooms = ((len(tick.label + other.label) / 2 + 1.5) * letter for other in taken)
                pairs = zip(taken, rooms, strict=True)
                if all(abs(tick.place - other.place) >= room for other, room in pairs):
                    taken.append(tick)
            return taken

        choices = [ticks for count in range(6, 1, -1) if len(ticks := self._round_ticks(count)) > 1]
        fewest = choices[-1] if choices else []
        even = next((ticks for ticks in choices if fitting(ticks) == ticks), fewest)
        return sorted(fitting((*self._slot_ticks(), *even)))

    def _slot_ticks(self) -> Iterator[Tick]:
        for end, several in enumerate(("lower", "higher")):
            label = _short(self.histogram.bars.extremes[end].item())
            is_named = self.histogram.is_one_beyond[end] and len(label) <= _LONGEST_LABEL
            if "inf" in label:
                label = label if is_named else f"to {label}"
            elif self.offset or not is_named:
                label = several
            if self._has_slots[end]:
                yield Tick(self._slots[end], label)

    def _round_ticks(self, count: int) -> list[Tick]:
        if self._scale.kind == "linear":
            first, last = self.edges[[0, -1]] + np.array([-_MARGIN, _MARGIN]) * self._width
            return [Tick(value, _short(value)) for value in _evenly(first, last, count)]
        decades = self._width / log(10)
        step = next(n for n in (1, 2, 3, 5, 10, 20, 50, 100, 200, 500) if decades / n <= count + 1)
        labels = self._powers(step)
        if len(labels) < 2 and step == 1:
            labels = {value: _short(value) for value in _evenly(self._low, self._high, count)}
        return list(map(Tick, self.places(np.array(list(labels))).tolist(), labels.values()))

    def _powers(self, step: int) -> dict[float, str]:
        """Every `step`th power of ten on the axis, with the scale's centre first."""
        powers = [float(f"1e{exponent}") for exponent in range(-300, 301, step)]
        if self._scale.kind == "logit":
            small = [power for power in reversed(powers) if power < 1]
            labels = {0.5: "0.5"} | {power: _short(power) for power in small}
            for power in (power for power in small if power > 1e-16):
                labels[1 - power] = f"{1 - power:g}" if power >= 1e-4 else f"1−{_short(power)}"
        else:
            if self._scale.kind == "asinh":
                powers = [0, *(s * p for p in powers if p >= self._scale.unit for s in (1, -1))]
            labels = {power: _short(power) for power in powers}
        return {value: text for value, text in labels.items() if self._low <= value <= self._high}


def _short(value: float) -> str:
    """Exact, in plain or scientific form, whichever is shorter by a few letters."""
    plain = words.exact(float(value) + 0.0)
    if np.isfinite(value) and value:
        scientific = f"{Decimal(plain).normalize():e}".replace("+", "")
        plain = scientific if "e" in plain or len(scientific) + 2 <= len(plain) > 5 else plain
    return plain.replace("-", "−", plain.startswith("-"))


def _evenly(low: float, high: float, count: int) -> list[float]:
    """Round numbers between the two, at most `count` steps apart."""
    power = floor(log10(max((high - low) / count, 1e-320)))
    steps = (Decimal(factor).scaleb(power) for factor in (1, 2, 5, 10))
    step = next(step for step in steps if Decimal(high - low) / step <= count + Decimal("0.6"))
    first, last = ceil(Decimal(low) / step), floor(Decimal(high) / step)
    return [float(index * step) for index in range(first, last + 1)]


def _offset(low: float, high: float) -> float:
    """0, or if the ticks would differ only in far digits, the roundest number near them."""
    if all(len(_short(abs(value))) <= _LONGEST_LABEL for value in _evenly(low, high, 6)):
        return 0.0
    width = high - low
    near = _evenly(low - 10 * width, high + 10 * width, 30)
    return min(near, key=lambda value: (len(_short(value)), abs(value - low)))
