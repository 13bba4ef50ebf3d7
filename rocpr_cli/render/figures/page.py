"""Provide the axes that a plot is drawn on: those of a new figure, or the caller's own."""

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

from rocpr_cli.render.figures.labels import LABEL_ID_PREFIX
from rocpr_cli.render.figures.style import (
    FONT_SIZE,
    MAX_CURVES,
    MAX_PANELS,
    LegendEntry,
    faint_colour,
    line_style,
)
from rocpr_cli.request.outputs import PLOT_KINDS
from rocpr_cli.support.errors import UsageError
from rocpr_cli.support.prose import printable

# In inches, at the default font size.
_WIDTH, _TWO_COLUMN_WIDTH = 5.4, 7.6
_LABELS_WIDTH, _LABELS_HEIGHT = 0.85, 0.75  # for a panel's labels
_TITLE_HEIGHT, _LEGEND_ROW_HEIGHT = 0.3, 0.18
_MIN_PANEL_HEIGHT = 1.8  # with its labels and its share of the legend

_MAX_LEGEND_SHARE = 0.33  # of the figure's height, if a style sheet fixes that
# The rcParams that matplotlib reads only when it saves a figure.
_SAVE_TIME_SETTINGS = ("font.", "savefig.", "svg.", "pdf.", "text.", "axes.formatter.")

# Artist ids, by which a later call on the same axes finds what an earlier one drew.
_STRIP_ID = "rocpr-strip"
_CURVE_ID = "rocpr-curve"
_KIND_ID_PREFIX = "rocpr-"  # followed by the plot kind


class FigureLayout(NamedTuple):
    """What a drawing function asks of its `Page`: a title, a legend and a number of panels."""

    title: str
    legend: Sequence[LegendEntry]
    panels: int = 1
    aspect: float | None = None  # about a panel's height over its width; None for a true square
    margin: float = 0.0  # extra inches beside each panel, for long tick labels
    legend_location: Any = "best"  # `loc` on the caller's axes; None for no legend there


class StyledFigure(Figure):
    """A figure that is saved with the settings that it was made with, and shows in a notebook."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._settings = {
            key: rcParams[key] for key in rcParams if key.startswith(_SAVE_TIME_SETTINGS)
        }
        FigureCanvasAgg(self)  # attaches itself, so that text can be measured

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with matplotlib.rc_context(self._settings):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        picture = BytesIO()
        self.savefig(picture, format="png", dpi=200)
        return picture.getvalue(), {"width": round(100 * self.get_figwidth())}


class Page:
    """A new figure to draw on, with the legend below the axes, where it covers no curve.

    A drawing function calls `axes` once and draws on the result. It calls `apply_layout` before
    anything that depends on the final size. `FigureWriter` then calls `finish`.

    Parameters
    ----------
    title : str or None
        Replaces the plot's own title, unless it is None. "" gives no title.
    size : sequence of float, optional
        Width and height in inches, from a style sheet. By default they suit the contents.

    Attributes
    ----------
    figure : matplotlib.figure.Figure
        The figure, once `axes` has been called.
    curves_before : int
        How many curves earlier calls drew on the same axes. Only `CallersAxes` can have any.
    first_colour : int
        The index, for `line_style`, of the first colour after those in use.
    """

    curves_before = first_colour = 0

    def __init__(self, title: str | None, size: Sequence[float] | None = None) -> None:
        self._title = title
        self._size = size
        self.figure: Figure

    @property
    def max_panels(self) -> int:
        """How many panels fit: fewer, if a style sheet fixes the height."""
        if self._size is None:
            return MAX_PANELS
        return min(2 * max(int(self._size[1] / _MIN_PANEL_HEIGHT), 1), MAX_PANELS)

    def title_for(self, layout: FigureLayout) -> str:
        return layout.title if self._title is None else printable(self._title)

    def axes(self, layout: FigureLayout) -> list[Axes]:
        """Create the figure with its title and legend, and return the axes of each panel."""
        columns = min(layout.panels, 2)
        rows = ceil(layout.panels / columns)
        width, height = self._size or self._default_size(layout, rows, columns)
        self.figure = figure = StyledFigure((width, height), layout="constrained")
        figure.get_layout_engine().set(w_pad=0.08, h_pad=0.06, wspace=0.04)  # type: ignore[union-attr, call-arg]
        grid = figure.add_gridspec(rows, columns)
        panels = [figure.add_subplot(grid[index]) for index in range(layout.panels)]
        if layout.aspect is None:
            for axes in panels:
                axes.set_box_aspect(1)
        if title := self.title_for(layout):
            _wrap(figure.suptitle(title), 0.97 * figure.bbox.width)
        if layout.legend:
            self._add_legend(layout.legend)
        return panels

    def _default_size(self, layout: FigureLayout, rows: int, columns: int) -> tuple[float, float]:
        """Return the width and height, in inches, that suit the panels and the legend."""
        font_scale = rcParams["font.size"] / FONT_SIZE
        width = _WIDTH if columns == 1 else _TWO_COLUMN_WIDTH
        panel_height = (width / columns - _LABELS_WIDTH) * (layout.aspect or 1)
        text_height = rows * _LABELS_HEIGHT + _LEGEND_ROW_HEIGHT * len(layout.legend)
        figure_title = _TITLE_HEIGHT if self.title_for(layout) else 0
        panel_titles = _TITLE_HEIGHT * (rows if columns > 1 else -0.3)  # a lone panel has none
        text_height += figure_title + panel_titles
        width += columns * layout.margin * font_scale
        return width, rows * panel_height + text_height * font_scale

    def _add_legend(self, entries: Sequence[LegendEntry]) -> None:
        """Add the legend, in a smaller font if it is too large, or in two columns if that helps."""
        figure_box = self.figure.bbox
        max_height = _MAX_LEGEND_SHARE * figure_box.height if self._size else figure_box.height
        font_size = FontProperties(size=rcParams["legend.fontsize"]).get_size_in_points()

        def draw_legend(columns: int, overflow: float = 1) -> Legend:
            handles, placeholders = list(map(_legend_handle, entries)), ["x"] * len(entries)
            location: Any = "outside lower left"
            legend = self.figure.legend(
                handles,
                placeholders,
                loc=location,
                ncols=columns,
                handlelength=2.6,
                fontsize=font_size / overflow,
            )
            _set_legend_texts(legend, entries)
            return legend

        def overflow_with(columns: int) -> float:
            """Return the factor by which the legend would be too large, or 1 if it fits."""
            legend = draw_legend(columns)
            width, height = legend.get_window_extent().size
            legend.remove()
            return float(max(width / (0.96 * figure_box.width), height / max_height, 1))

        column_counts = (1, 2) if self._size else (1,)
        overflow, columns = min((overflow_with(count), count) for count in column_counts)
        draw_legend(columns, overflow)

    def strip_below(self, axes: Axes) -> Axes:
        """Return a low strip of axes below `axes`, sharing its x. An earlier strip is reused."""
        spec = axes.get_subplotspec()
        if spec is None:  # the caller placed the axes by hand
            return axes.inset_axes((0, -0.2, 1, 0.17), sharex=axes)
        for sibling in axes.figure.axes:
            if sibling.get_gid() == _STRIP_ID and sibling.get_gridspec() is spec.get_gridspec():
                return sibling
        rows = spec.subgridspec(2, 1, height_ratios=(6, 1), hspace=0.03)
        axes.set_subplotspec(rows[0])
        return axes.figure.add_subplot(rows[1], sharex=axes, gid=_STRIP_ID)

    def apply_layout(self) -> None:
        """Give the axes their final size, so that text can be fitted to them."""
        self.figure.get_layout_engine().execute(self.figure)  # type: ignore[union-attr]
        for axes in self.figure.axes:
            axes.apply_aspect()

    def finish(self) -> Figure:
        """Fit the axis labels, and return the figure."""
        self.apply_layout()
        for axes in self.figure.axes:
            _fit_labels(axes)
        return self.figure


class CallersAxes(Page):
    """A `Page` on axes that the caller gave, as in `report.figure("roc", ax=ax)`.

    What the axes already hold stays in view. New curves take unused colours, and join the legend.
    """

    def __init__(self, title: str | None, axes: Axes, kind: str) -> None:
        super().__init__(title)
        if not isinstance(axes, Axes):
            raise UsageError(f"ax= takes one matplotlib Axes, not a {type(axes).__name__}")
        self._axes = axes
        self.figure = axes.figure.figure  # the axes may be in a subfigure
        self._kind = kind
        shared_axes = axes.get_shared_x_axes(), axes.get_shared_y_axes()
        # For x, then y: the plot kinds on these axes and on any that share that axis.
        kinds_drawn = [
            set(filter(None, map(_plot_kind_on, group.get_siblings(axes)))) for group in shared_axes
        ]
        if any(kinds_drawn) and not PLOT_KINDS[kind].can_overlay:
            raise UsageError(f"the {kind} figure needs axes that it shares with no other figure")
        if _plot_kind_on(axes) not in ("", kind):
            raise UsageError(f"these axes hold the {_plot_kind_on(axes)} figure already")
        limits = zip(kinds_drawn, (axes.get_xlim(), axes.get_ylim()), strict=True)
        self._earlier_limits = [limit if kind in kinds else () for kinds, limit in limits]
        self.curves_before = sum(line.get_gid() == _CURVE_ID for line in axes.lines)
        used_colours = {to_hex(line.get_color()) for line in axes.lines}
        used_indices = (
            index for index in range(MAX_CURVES) if line_style(index)["color"] in used_colours
        )
        self.first_colour = max(max(used_indices, default=-1) + 1, self.curves_before)

    def axes(self, layout: FigureLayout) -> list[Axes]:
        """Return the caller's axes, or insets within them if there are several panels."""
        host = self._axes
        host.set_gid(_KIND_ID_PREFIX + self._kind)
        for text in list(host.texts):
            if str(text.get_gid()).startswith(LABEL_ID_PREFIX):
                text.remove()
        if self._title is not None or not host.get_title():
            host.set_title(self.title_for(layout))
        if layout.legend and layout.legend_location:
            self._extend_legend(layout)
        if layout.panels == 1:
            return [host]
        host.set_axis_off()
        rows = ceil(layout.panels / 2)
        grid_cells = (divmod(index, 2) for index in range(layout.panels))
        return [
            host.inset_axes((0.1 + 0.52 * column, 1.09 - (row + 1) / rows, 0.36, 1 / rows - 0.15))
            for row, column in grid_cells
        ]

    def _extend_legend(self, layout: FigureLayout) -> None:
        """Add the entries as empty labelled lines, so that a later `ax.legend()` keeps them."""
        host = self._axes
        labels = host.get_legend_handles_labels()[1]
        for entry in layout.legend:
            if entry.is_curve or entry.text not in labels:
                label = re.sub("^_", " _", entry.text)  # a leading underscore would hide the entry
                line = host.add_line(_legend_handle(entry))
                line.set(label=label, gid=_CURVE_ID if entry.is_curve else None)
                line.set_in_layout(False)
        below: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (0, 0)}
        location = {"loc": layout.legend_location} if layout.panels == 1 else below
        host.legend(fontsize="x-small", **location)

    def apply_layout(self) -> None:
        if engine := self.figure.get_layout_engine():
            engine.execute(self.figure)
        self._axes.apply_aspect()

    def finish(self) -> Figure:
        """Widen the limits to keep earlier plots in view, fit the text, and return the figure."""
        host = self._axes
        for name, axis, earlier in zip(
            "xy", (host.xaxis, host.yaxis), self._earlier_limits, strict=True
        ):
            bounds = [*axis.get_view_interval(), *earlier]
            bounds = [bound for bound in bounds if bound > 0 or axis.get_scale() != "log"]
            if earlier:
                host.set(**{f"{name}lim": (min(bounds), max(bounds))})
        panels = [] if host.axison else host.child_axes  # the host is off if it holds panels
        for index, panel in enumerate(panels):
            for text in (panel.title, panel.xaxis.label, panel.yaxis.label):
                text.set_fontsize("x-small")
            panel.tick_params(labelsize="xx-small")
            panel.yaxis.label.set_visible(index % 2 == 0)
        self.apply_layout()
        _fit_labels(host)
        return self.figure


def _legend_handle(entry: LegendEntry) -> Line2D:
    """Return an empty line that shows the entry's style in a legend."""
    return Line2D([], [], **(entry.style or {"linestyle": "none"}))


def _set_legend_texts(legend: Legend, entries: Sequence[LegendEntry]) -> None:
    """Replace the placeholders. Passed at creation, a leading underscore would hide an entry."""
    for text, entry in zip(legend.get_texts(), entries, strict=True):
        text.set_text(entry.text)
        if not entry.style:
            text.set_color(faint_colour())


def _fit_labels(axes: Axes) -> None:
    """Break an axis label that is too long after its colon or before its bracket, and shrink it."""
    labels = axes.xaxis.label, axes.yaxis.label
    for label, axis_pixels in zip(labels, axes.bbox.size, strict=True):
        if max(label.get_window_extent().size) > 1.1 * axis_pixels:
            label.set_text(re.sub(r"(?<=:) | (?=\()", "\n", label.get_text(), count=1))
            _shrink(label, 1.15 * axis_pixels)


def _wrap(text: Text, max_pixels: float) -> None:
    """Wrap a text to `max_pixels`. Matplotlib's own wrapping reads $...$ as a formula."""
    if (length := text.get_window_extent().width) > max_pixels:
        line_length = max(int(len(text.get_text()) * max_pixels / length), 1)
        text.set_text(fill(text.get_text(), line_length, break_on_hyphens=False))
        _shrink(text, max_pixels)


def _shrink(text: Text, max_pixels: float) -> None:
    """Reduce a text's font size if it is longer than `max_pixels`."""
    if (length := max(text.get_window_extent().size)) > max_pixels:
        text.set_fontsize(text.get_fontproperties().get_size_in_points() * max_pixels / length)


def _plot_kind_on(axes: Axes) -> str:
    """Return the plot kind that an earlier call drew on these axes, or ""."""
    gid = axes.get_gid() or ""
    # Clearing the axes leaves their id, so check that something is still drawn.
    is_drawn = gid.startswith(_KIND_ID_PREFIX) and (axes.has_data() or axes.child_axes)
    return gid.removeprefix(_KIND_ID_PREFIX) if is_drawn else ""
