"""Putting a label near its point, clear of the lines and of other labels."""

from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from rocpr_cli.render.figures.style import faint
from rocpr_cli.stats.core.segments import Array

LABEL = "rocpr-label"  # starts their ids, by which a later curve clears them
_DISTANCES = (0.6, 1.7, 3.4, 6, 9, 13)  # in heights of the type
_DIRECTIONS = ((1, -1), (1, 0), (1, 1), (-1, 1), (-1, -1), (-1, 0), (0, -1), (0, 1))


class Labeller:
    """Places labels on one axes. Make it once the lines are drawn and the page is settled."""

    def __init__(self, axes: Axes) -> None:
        self.axes = axes
        others = [*axes.child_axes, *filter(None, [axes.get_legend()])]
        self.taken = [box for other in others if (box := other.get_tightbbox())]
        self.taken += map(Text.get_window_extent, axes.texts)
        lines = [line.get_transform().transform(line.get_xydata()) for line in axes.lines]
        self.ink = np.concatenate([_dotted(line) for line in lines if len(line)])

    def label(self, text: str, at: tuple[float, float], colour: str) -> None:
        axes = self.axes
        probe = axes.text(0, 0, text, fontsize="small")
        width, height = probe.get_window_extent().size
        em = probe.get_fontproperties().get_size_in_points() * axes.figure.dpi / 72
        probe.remove()
        x, y = axes.transData.transform(at)
        free = axes.bbox.padded(-0.4 * em)
        places = []
        for distance, (dx, dy) in product(_DISTANCES, _DIRECTIONS):
            left = min(max(x + dx * distance * em + (dx - 1) * width / 2, free.x0), free.x1 - width)
            base = min(
                max(y + dy * distance * em + (dy - 1) * height / 2, free.y0), free.y1 - height
            )
            places.append((distance, Bbox.from_bounds(left, base, width, height)))
        distance, box = min(places, key=lambda place: self._clashes(place[1].padded(0.3 * em)))
        self.taken.append(box)
        leader = {"arrowstyle": "-", "color": faint(), "linewidth": 0.6, "shrinkB": 4}
        corner = axes.transAxes.inverted().transform((box.x0, box.y0))
        axes.annotate(
            text,
            at,
            (corner[0], corner[1]),
            textcoords="axes fraction",
            fontsize="small",
            color=colour,
            va="bottom",
            arrowprops=leader if distance > _DISTANCES[0] else None,
        ).set(in_layout=False, gid=f"{LABEL}-{len(axes.texts)}")

    def _clashes(self, box: Bbox) -> int:
        crossings = ((self.ink > box.min) & (self.ink < box.max)).all(1).sum()
        return int(crossings + 1000 * box.count_overlaps(self.taken))


def _dotted(line: Array) -> Array:
    """Points every few pixels along a line."""
    travelled = np.append(0, np.hypot(*np.diff(line, axis=0).T).cumsum())
    stops = np.linspace(0, travelled[-1], int(min(travelled[-1] / 4, 5000)) + 1)
    return np.column_stack([np.interp(stops, travelled, axis) for axis in line.T])
