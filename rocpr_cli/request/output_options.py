"""The options that decide what the command writes. The library has methods for these."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rocpr_cli.request import values
from rocpr_cli.request.declaration import choice, given_for, option, switch
from rocpr_cli.request.plot_kinds import PLOT_FORMATS, PLOT_KINDS
from rocpr_cli.request.report_formats import FORMATS


@dataclass(frozen=True, repr=False, eq=False)
class OutputOptions:
    """The output options as they were given. Each field declares the option of its name."""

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
        "Output", "FILE", "Write every threshold (.csv, .parquet), or DVC plots (.json).",
        default=None, read=values.path)
    mistakes: str | None = option(
        "Output", "FILE",
        "Write the 1,000 worst false positives and 1,000 worst false negatives (.csv, .parquet).",
        default=None, read=values.path, guesses="errors misclassified worst")
    digits: int = option(
        "Output", "N", "Decimals in tables. Default: 3.",
        default=3, read=values.whole(0, 17), guesses="decimals round")
    quiet: bool = switch(
        "Output", "No warnings or progress.",
        default=False, short="-q", guesses="silent")
    # fmt: on


def build_output_options(options: Mapping[str, Any]) -> OutputOptions:
    return OutputOptions(**given_for(OutputOptions, options))
