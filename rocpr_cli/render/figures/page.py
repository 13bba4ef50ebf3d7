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
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.text import Text

from rocpr_cli.render.figures.labels import LABEL
from rocpr_cli.render.figures.style import (
    FONT_SIZE,
    MOST_CURVES,
    MOST_PANELS,
    LegendEntry,
    faint,
    line_style,
)
from rocpr_cli.request.outputs import PLOT_KINDS
from rocpr_cli.support.errors import UsageError
from rocpr_cli.support.prose import printable

# In inches, at the usual size of type.
_WIDTH, _TWO_COLUMN_WIDTH = 5.4, 7.6
_BESIDE_PANEL, _AROUND_PANEL = 0.85, 0.75
_TITLE, _LEGEND_ROW = 0.3, 0.18
_LOWEST_PANEL = 1.8  # with its labels and its share of the legend
_LARGEST_LEGEND = 0.33  # of a height that a style sheet fixes
_SAVING = ("font.", "savefig.", "svg.", "pdf.", "text.", "axes.formatter.")  # read only then
_STRIP = "rocpr-strip"  # marks what an earlier call drew

# The ids that mark what an earlier call drew.
_CURVE, _KIND = "rocpr-curve", "rocpr-"


class FigureLayout(NamedTuple):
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

    def title_for(self, layout: FigureLayout) -> str:
        return layout.title if self._title is None else printable(self._title)

    def axes(self, layout: FigureLayout) -> list[Axes]:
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

    def _usual_size(self, layout: FigureLayout, rows: int, columns: int) -> tuple[float, float]:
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


class CallersAxes(Page):
    """Keeps what the axes hold in view, takes unused colours, and adds to their legend."""

    def __init__(self, title: str | None, axes: Axes, kind: str) -> None:
        super().__init__(title)
        if not isinstance(axes, Axes):
            raise UsageError(f"ax= takes one matplotlib Axes, not a {type(axes).__name__}")
        self._axes = axes
        self.figure = axes.figure.figure  # the axes may be in a subfigure
        self._kind = kind
        groups = axes.get_shared_x_axes(), axes.get_shared_y_axes()
        drawn = [set(filter(None, map(_kind_on, group.get_siblings(axes)))) for group in groups]
        if any(drawn) and not PLOT_KINDS[kind].can_overlay:
            raise UsageError(f"the {kind} figure needs axes that it shares with no other figure")
        if _kind_on(axes) not in ("", kind):
            raise UsageError(f"these axes hold the {_kind_on(axes)} figure already")
        limits = zip(drawn, (axes.get_xlim(), axes.get_ylim()), strict=True)
        self._earlier_limits = [own if kind in kinds else () for kinds, own in limits]
        self.curves_before = sum(line.get_gid() == _CURVE for line in axes.lines)
        used = {to_hex(line.get_color()) for line in axes.lines}
        taken = (index for index in range(MOST_CURVES) if line_style(index)["color"] in used)
        self.first_colour = max(max(taken, default=-1) + 1, self.curves_before)

    def axes(self, layout: FigureLayout) -> list[Axes]:
        host = self._axes
        host.set_gid(_KIND + self._kind)
        for label in [text for text in host.texts if str(text.get_gid()).startswith(LABEL)]:
            label.remove()
        if self._title is not None or not host.get_title():
            host.set_title(self.title_for(layout))
        if layout.legend and layout.legend_place:
            self._extend_legend(layout)
        if layout.panels == 1:
            return [host]
        host.set_axis_off()
        rows = ceil(layout.panels / 2)
        places = (divmod(index, 2) for index in range(layout.panels))
        return [
            host.inset_axes((0.1 + 0.52 * column, 1.09 - (row + 1) / rows, 0.36, 1 / rows - 0.15))
            for row, column in places
        ]

    def _extend_legend(self, layout: FigureLayout) -> None:
        """By empty lines with labels, which a later `legend()` of the caller's finds too."""
        host = self._axes
        labels = host.get_legend_handles_labels()[1]
        for entry in layout.legend:
            if entry.is_curve or entry.text not in labels:
                # A leading underscore would hide the entry.
                line = host.add_line(legend_handle(entry))
                line.set(label=re.sub("^_", " _", entry.text), gid=_CURVE * entry.is_curve or None)
                line.set_in_layout(False)
        below: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (0, 0)}
        place = {"loc": layout.legend_place} if layout.panels == 1 else below
        host.legend(fontsize="x-small", **place)

    def settle(self) -> None:
        if engine := self.figure.get_layout_engine():
            engine.execute(self.figure)
        self._axes.apply_aspect()

    def finish(self) -> Figure:
        host = self._axes
        for name, axis, earlier in zip(
            "xy", (host.xaxis, host.yaxis), self._earlier_limits, strict=True
        ):
            ends = [*axis.get_view_interval(), *earlier]
            ends = [end for end in ends if end > 0 or axis.get_scale() != "log"]
            if earlier:
                host.set(**{f"{name}lim": (min(ends), max(ends))})
        for place, panel in enumerate([] if host.axison else host.child_axes):
            for text in (panel.title, panel.xaxis.label, panel.yaxis.label):
                text.set_fontsize("x-small")
            panel.tick_params(labelsize="xx-small")
            panel.yaxis.label.set_visible(place % 2 == 0)
        self.settle()
        fit_labels(host)
        return self.figure


def _kind_on(axes: Axes) -> str:
    """Clearing the axes leaves their id."""
    mark = axes.get_gid() or ""
    is_held = mark.startswith(_KIND) and (axes.has_data() or axes.child_axes)
    return mark.removeprefix(_KIND) if is_held else ""
