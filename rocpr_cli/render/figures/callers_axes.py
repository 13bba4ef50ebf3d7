"""Drawing on axes that the library's caller made, and that may hold other curves."""

import re
from math import ceil
from typing import Any

from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from rocpr_cli.render.figures.labels import LABEL
from rocpr_cli.render.figures.page import Layout, Page, fit_labels, legend_handle
from rocpr_cli.render.figures.style import MOST_CURVES, line_style
from rocpr_cli.request.plot_kinds import PLOT_KINDS
from rocpr_cli.support.errors import UsageError

# The ids that mark what an earlier call drew.
_CURVE, _KIND = "rocpr-curve", "rocpr-"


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

    def axes(self, layout: Layout) -> list[Axes]:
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

    def _extend_legend(self, layout: Layout) -> None:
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
