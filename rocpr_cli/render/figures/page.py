"""Where a figure is drawn: on a page of its own, or on the caller's axes."""

import re
from collections.abc import Sequence
from io import BytesIO
from math import ceil
from textwrap import fill
from typing import Any, NamedTuple

import matplotlib
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.text import Text

from rocpr_cli.render.figures.style import FONT_SIZE, MOST_PANELS, LegendEntry, faint
from rocpr_cli.support.prose import printable

# In inches, at the usual size of type.
_WIDTH, _TWO_COLUMN_WIDTH = 5.4, 7.6
_BESIDE_PANEL, _AROUND_PANEL = 0.85, 0.75
_TITLE, _LEGEND_ROW = 0.3, 0.18
_LOWEST_PANEL = 1.8  # with its labels and its share of the legend
_LARGEST_LEGEND = 0.33  # of a height that a style sheet fixes
_SAVING = ("font.", "savefig.", "svg.", "pdf.", "text.", "axes.formatter.")  # read only then
_STRIP = "rocpr-strip"  # marks what an earlier call drew


class Layout(NamedTuple):
    """What a figure holds besides its data."""

    title: str
    legend: Sequence[LegendEntry]
    panels: int = 1
    aspect: float | None = None  # about a panel's height over its width; None for a true square
    margin: float = 0.0  # more inches for long tick labels
    legend_place: Any = "best"  # on the caller's axes; None for no legend there


class StyledFigure(Figure):
    """A figure that is saved with the settings that it was made with, and shows in a notebook."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._settings = {key: rcParams[key] for key in rcParams if key.startswith(_SAVING)}
        FigureCanvasAgg(self)  # attaches itself, so that text can be measured

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with matplotlib.rc_context(self._settings):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        picture = BytesIO()
        self.savefig(picture, format="png", dpi=200)
        return picture.getvalue(), {"width": round(100 * self.get_figwidth())}


class Page:
    """A figure with the legend below its axes, where it can cover no curve.

    `title` replaces the usual one, and `size` is a style sheet's.
    """

    curves_before = first_colour = 0

    def __init__(self, title: str | None, size: Sequence[float] | None = None) -> None:
        self._title = title
        self._size = size
        self.figure: Figure

    @property
    def most_panels(self) -> int:
        """Fewer fit a height that a style sheet fixes."""
        if self._size is None:
            return MOST_PANELS
        return min(2 * max(int(self._size[1] / _LOWEST_PANEL), 1), MOST_PANELS)

    def title_for(self, layout: Layout) -> str:
        return layout.title if self._title is None else printable(self._title)

    def axes(self, layout: Layout) -> list[Axes]:
        columns = min(layout.panels, 2)
        rows = ceil(layout.panels / columns)
        width, height = self._size or self._usual_size(layout, rows, columns)
        self.figure = figure = StyledFigure((width, height), layout="constrained")
        figure.get_layout_engine().set(w_pad=0.08, h_pad=0.06, wspace=0.04)  # type: ignore[union-attr, call-arg]
        grid = figure.add_gridspec(rows, columns)
        panels = [figure.add_subplot(grid[index]) for index in range(layout.panels)]
        for axes in panels if layout.aspect is None else ():
            axes.set_box_aspect(1)
        if title := self.title_for(layout):
            _wrap(figure.suptitle(title), 0.97 * figure.bbox.width)
        if layout.legend:
            self._add_legend(layout.legend)
        return panels

    def _usual_size(self, layout: Layout, rows: int, columns: int) -> tuple[float, float]:
        scale = rcParams["font.size"] / FONT_SIZE
        width = _WIDTH if columns == 1 else _TWO_COLUMN_WIDTH
        panel = (width / columns - _BESIDE_PANEL) * (layout.aspect or 1)
        text = rows * _AROUND_PANEL + _LEGEND_ROW * len(layout.legend)
        text += _TITLE * bool(self.title_for(layout)) + _TITLE * (rows if columns > 1 else -0.3)
        return width + columns * layout.margin * scale, rows * panel + text * scale

    def _add_legend(self, entries: Sequence[LegendEntry]) -> None:
        """In smaller type if it would not fit, or in two columns where that saves more."""
        page = self.figure.bbox
        tallest = _LARGEST_LEGEND * page.height if self._size else page.height

        def drawn(columns: int, excess: float = 1) -> Legend:
            handles, blanks = list(map(legend_handle, entries)), ["x"] * len(entries)
            size = FontProperties(size=rcParams["legend.fontsize"]).get_size_in_points() / excess
            place: Any = "outside lower left"
            legend = self.figure.legend(
                handles, blanks, loc=place, ncols=columns, handlelength=2.6, fontsize=size
            )
            _word(legend, entries)
            return legend

        def excess_of(columns: int) -> float:
            legend = drawn(columns)
            width, height = legend.get_window_extent().size
            legend.remove()
            return float(max(width / (0.96 * page.width), height / tallest, 1))

        excess, columns = min((excess_of(n), n) for n in ((1, 2) if self._size else (1,)))
        drawn(columns, excess)

    def strip_below(self, axes: Axes) -> Axes:
        """Low axes with the same x, in room taken from these. A second call gives the same."""
        place = axes.get_subplotspec()
        if place is None:  # the caller placed the axes by hand
            return axes.inset_axes((0, -0.2, 1, 0.17), sharex=axes)
        for other in axes.figure.axes:
            if other.get_gid() == _STRIP and other.get_gridspec() is place.get_gridspec():
                return other
        rows = place.subgridspec(2, 1, height_ratios=(6, 1), hspace=0.03)
        axes.set_subplotspec(rows[0])
        return axes.figure.add_subplot(rows[1], sharex=axes, gid=_STRIP)

    def settle(self) -> None:
        """Gives the axes their last size, so that text can be fitted to them."""
        self.figure.get_layout_engine().execute(self.figure)  # type: ignore[union-attr]
        for axes in self.figure.axes:
            axes.apply_aspect()

    def finish(self) -> Figure:
        self.settle()
        for axes in self.figure.axes:
            fit_labels(axes)
        return self.figure


def legend_handle(entry: LegendEntry) -> Line2D:
    return Line2D([], [], **(entry.style or {"linestyle": "none"}))


def _word(legend: Legend, entries: Sequence[LegendEntry]) -> None:
    """The text is set late, as a leading underscore would hide an entry."""
    for text, entry in zip(legend.get_texts(), entries, strict=True):
        text.set_text(entry.text)
        if not entry.style:
            text.set_color(faint())


def fit_labels(axes: Axes) -> None:
    """An axis's label that is longer than the axis is broken before its explanation."""
    for label, room in zip((axes.xaxis.label, axes.yaxis.label), axes.bbox.size, strict=True):
        if max(label.get_window_extent().size) > 1.1 * room:
            label.set_text(re.sub(r"(?<=:) | (?=\()", "\n", label.get_text(), count=1))
            _shrink(label, 1.15 * room)


def _wrap(text: Text, room: float) -> None:
    """Matplotlib's own wrapping reads what stands between dollar signs as a formula."""
    if (length := text.get_window_extent().width) > room:
        letters = max(int(len(text.get_text()) * room / length), 1)
        text.set_text(fill(text.get_text(), letters, break_on_hyphens=False))
        _shrink(text, room)


def _shrink(text: Text, room: float) -> None:
    if (length := max(text.get_window_extent().size)) > room:
        text.set_fontsize(text.get_fontproperties().get_size_in_points() * room / length)
