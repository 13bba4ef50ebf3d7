"""The table of plot kinds. It names the drawing functions, so matplotlib loads only to draw."""

from typing import NamedTuple

from rocpr_cli.request.names import AP, AUC, OE, SLOPE, Name


class PlotKind(NamedTuple):
    """One `--plot-kind`: what draws it, and what it needs from the run."""

    function: str  # `module:function` in render/figures, which draws a PlotSelection on a Page
    has_panels: bool = False  # each result gets axes of its own, so fewer results fit
    has_bands: bool = False  # shades a band under --interval bootstrap
    needs_probabilities: bool = False
    needs_slices: bool = False
    can_overlay: bool = True  # its axes mean the same for any report
    legend: tuple[Name, ...] = ()  # measures that are worked out only to be shown there


PLOT_KINDS = {
    "roc": PlotKind("curves:roc", has_bands=True, legend=(AUC,)),
    "pr": PlotKind("curves:pr", has_bands=True, legend=(AP,)),
    "det": PlotKind("curves:det"),
    "threshold": PlotKind("panels:threshold", has_panels=True, can_overlay=False),
    "scores": PlotKind("panels:scores", has_panels=True, can_overlay=False),
    "calibration": PlotKind(
        "probabilities:calibration", needs_probabilities=True, legend=(SLOPE, OE)
    ),
    "decision": PlotKind("probabilities:decision", needs_probabilities=True),
    "gain": PlotKind("curves:gain"),
    "confusion": PlotKind("confusion:confusion", has_panels=True, can_overlay=False),
    "slices": PlotKind("slices:slices", needs_slices=True, can_overlay=False),
}
DEFAULT_PLOT_KINDS = ("roc", "pr")
PLOT_FORMATS = ("png", "svg", "pdf")
