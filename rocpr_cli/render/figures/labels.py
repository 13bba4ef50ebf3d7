"""Place a label near its point, clear of the lines and of other labels."""

from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.path import Path
from matplotlib.transforms import Bbox

from rocpr_cli.render.figures.style import faint_colour
from rocpr_cli.stats.core.segments import Array

LABEL_ID_PREFIX = "rocpr-label"  # lets a later call on the same axes remove the labels
_DISTANCES = (0.6, 1.7, 3.4, 6, 9, 13)  # from the point to its label, in font sizes
_DIRECTIONS = ((1, -1), (1, 0), (1, 1), (-1, 1), (-1, -1), (-1, 0), (0, -1), (0, 1))


class Labeller:
    """Places labels on one axes. Create it after the lines are drawn and the layout is done."""

    def __init__(self, axes: Axes) -> None:
        self._axes = axes
        obstacles = [*axes.child_axes, *filter(None, [axes.get_legend()])]
        self._occupied_boxes = [box for obstacle in obstacles if (box := obstacle.get_tightbbox())]
        self._occupied_boxes += [text.get_window_extent() for text in axes.texts]
        lines = [line.get_transform().transform(line.get_xydata()) for line in axes.lines]
        self._line_pixels = np.concatenate([_sample_line(line) for line in lines if len(line)])
        self._leaders: list[Path] = []

    def label(self, text: str, point: tuple[float, float], colour: str) -> None:
        """Label a point, given in data coordinates, in the nearest place that covers least."""
        axes = self._axes
        probe = axes.text(0, 0, text, fontsize="small")
        width, height = probe.get_window_extent().size
        em = probe.get_fontproperties().get_size_in_points() * axes.figure.dpi / 72
        probe.remove()
        x, y = axes.transData.transform(point)
        allowed = axes.bbox.padded(-0.4 * em)
        candidates = []
        for distance, (dx, dy) in product(_DISTANCES, _DIRECTIONS):
            left = x + dx * distance * em + (dx - 1) * width / 2
            bottom = y + dy * distance * em + (dy - 1) * height / 2
            left = min(max(left, allowed.x0), allowed.x1 - width)
            bottom = min(max(bottom, allowed.y0), allowed.y1 - height)
            candidates.append((distance, Bbox.from_bounds(left, bottom, width, height)))
        distance, box = min(
            candidates,
            key=lambda candidate: self._overlap_cost(candidate[1].padded(0.3 * em), (x, y)),
        )
        self._occupied_boxes.append(box)
        self._leaders.append(_leader((x, y), box))
        leader = {"arrowstyle": "-", "color": faint_colour(), "linewidth": 0.6, "shrinkB": 4}
        corner = axes.transAxes.inverted().transform((box.x0, box.y0))
        axes.annotate(
            text,
            point,
            (corner[0], corner[1]),
            textcoords="axes fraction",
            fontsize="small",
            color=colour,
            va="bottom",
            arrowprops=leader if distance > _DISTANCES[0] else None,
        ).set(in_layout=False, gid=f"{LABEL_ID_PREFIX}-{len(axes.texts)}")

    def _overlap_cost(self, box: Bbox, point: tuple[float, float]) -> int:
        """Score how much a label and its leader would cover. Text counts far more than a line."""
        crossings = ((self._line_pixels > box.min) & (self._line_pixels < box.max)).all(1).sum()
        leader = _leader(point, box)
        struck_out = sum(map(leader.intersects_bbox, self._occupied_boxes))
        struck_out += sum(other.intersects_bbox(box) for other in self._leaders)
        return int(crossings + 300 * struck_out + 1000 * box.count_overlaps(self._occupied_boxes))


def _leader(point: tuple[float, float], box: Bbox) -> Path:
    """Return the line, in pixels, from a point to the middle of its label."""
    return Path([point, box.get_points().mean(0)])


def _sample_line(line: Array) -> Array:
    """Return points every few pixels along a line that is given in pixels."""
    distance = np.append(0, np.hypot(*np.diff(line, axis=0).T).cumsum())
    samples = np.linspace(0, distance[-1], int(min(distance[-1] / 4, 5000)) + 1)
    return np.column_stack([np.interp(samples, distance, axis) for axis in line.T])
