"""The options that change only what people read, and no number or machine format."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rocpr_cli.request import values
from rocpr_cli.request.declaration import given_for, option, switch


@dataclass(frozen=True, repr=False, eq=False)
class Presentation:
    """Each field declares the option of its name."""

    # fmt: off
    explain: bool = switch(
        "Presentation", "Work each number out from your own counts.",
        default=False, guesses="why teach")
    title: str | None = option(
        "Presentation", "TEXT", "The title of reports and figures; '' for none.",
        default=None, guesses="heading caption")
    name: tuple[str, ...] = option(
        "Presentation", "COL=TEXT",
        "What tables and figures call a score column or a file. Repeats.",
        default=(), read=values.naming, guesses="rename alias legend")
    plot_style: str | None = option(
        "Presentation", "FILE",
        "A matplotlib style sheet, for the figures' size, resolution, fonts and colours.",
        default=None, read=values.path, guesses="style theme dpi figsize font mplstyle")
    # fmt: on


def build_presentation(options: Mapping[str, Any]) -> Presentation:
    return Presentation(**given_for(Presentation, options))
