"""The options that decide what is written: report formats, plot kinds and presentation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from rocpr_cli.request import values
from rocpr_cli.request.declaration import choice, option, select_options, switch
from rocpr_cli.request.names import AP, AUC, OE, SLOPE, Name


class PlotKind(NamedTuple):
    """One `--plot-kind`: the function that draws it, and what it needs from the evaluation."""

    function: str  # `module:function` in render/figures, which draws a PlotSelection on a Page
    has_panels: bool = False  # each result gets axes of its own, so fewer results fit
    has_bands: bool = False  # shades a confidence band under --interval bootstrap
    needs_probabilities: bool = False
    needs_slices: bool = False
    can_overlay: bool = True  # several reports can be drawn on the same axes
    legend: tuple[Name, ...] = ()  # measures to compute for its legend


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


class ReportFormat(NamedTuple):
    """One `--format`: the function that renders it, and the file extensions that select it."""

    function: str  # `module:function` in render/formats, returning text or an iterator of it
    extensions: tuple[str, ...]
    has_explorer: bool = False  # embeds curves on which the reader moves the threshold
    is_human_readable: bool = False  # so it takes --explain, --title and --name


FORMATS = {
    "table": ReportFormat("terminal:as_text", (".txt",), is_human_readable=True),
    "json": ReportFormat("json_report:render", (".json",)),
    "csv": ReportFormat("rows:as_csv", (".csv",)),
    "markdown": ReportFormat("markdown:render", (".md", ".markdown"), is_human_readable=True),
    "junit": ReportFormat("junit:render", (".xml",)),
    "html": ReportFormat(
        "html:render", (".html", ".htm"), has_explorer=True, is_human_readable=True
    ),
}
FORMAT_BY_EXTENSION = {
    extension: name for name, declared in FORMATS.items() for extension in declared.extensions
}


@dataclass(frozen=True, repr=False, eq=False)
class Presentation:
    """The options for how reports and figures look, which the library accepts too."""

    # fmt: off
    explain: bool = switch(
        "Presentation", "Work each number out from your own counts. Figures also get labels that"
        " explain them.",
        default=False, guesses="why teach")
    title: str | None = option(
        "Presentation", "TEXT", "The title of reports and figures; '' for none.",
        default=None, guesses="heading caption")
    name: tuple[str, ...] = option(
        "Presentation", "COL=TEXT",
        "What tables and figures call a score column or a file. Repeats.",
        default=(), read=values.display_name, guesses="rename alias legend")
    plot_style: str | None = option(
        "Presentation", "FILE",
        "A matplotlib style sheet, for the figures' size, resolution, fonts and colours.",
        default=None, read=values.path, guesses="style theme dpi figsize font mplstyle")
    # fmt: on


def build_presentation(options: Mapping[str, Any]) -> Presentation:
    return Presentation(**select_options(Presentation, options))


@dataclass(frozen=True, repr=False, eq=False)
class OutputOptions:
    """The options for what the command writes, before `cli/outputs.py` checks and resolves them."""

    # fmt: off
    format: str | None = choice(
        "Output", "FORMAT", "What goes to stdout", tuple(FORMATS),
        default=None, short="-f")
    output: tuple[str, ...] = option(
        "Output", "FILE",
        "Also write a report: .html .json .csv .md .xml .txt. Repeats; - is stdout.",
        default=(), read=values.path, short="-o", guesses="out save report")
    print: tuple[str, ...] = option(
        "Output", "NAMES",
        "Print only these values, as in auc,ap. They are tab-separated, a line for each result.",
        default=())
    plot: str | None = option(
        "Output", "DIR", "Write roc.png and pr.png in this folder.",
        default=None, read=values.path)
    plot_kind: tuple[str, ...] = option(
        "Output", "KINDS", f"Figures to write: {', '.join(PLOT_KINDS)} or all.",
        default=(), choices=(*PLOT_KINDS, "all"))
    plot_format: str | None = choice(
        "Output", "FORMAT", "File type of the figures", PLOT_FORMATS,
        default=None)
    show: bool = switch(
        "Output", "Draw the curves in the terminal.",
        default=False)
    curve: str | None = option(
        "Output", "FILE", "Write the counts and rates at every threshold (.csv, .parquet), or"
        " plots for DVC (.json).",
        default=None, read=values.path)
    mistakes: str | None = option(
        "Output", "FILE",
        "Write the 1,000 worst false positives and 1,000 worst false negatives (.csv, .parquet).",
        default=None, read=values.path, guesses="errors misclassified worst")
    digits: int = option(
        "Output", "N", "Decimals in tables. Default: 3.",
        default=3, read=values.integer(0, 17), guesses="decimals round")
    quiet: bool = switch(
        "Output", "Hide warnings and progress. Errors and failed gates still show.",
        default=False, short="-q", guesses="silent")
    # fmt: on


def build_output_options(options: Mapping[str, Any]) -> OutputOptions:
    return OutputOptions(**select_options(OutputOptions, options))
