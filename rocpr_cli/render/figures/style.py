"""One look for every figure. Colours and sizes come from matplotlib's settings, which a style
sheet may change."""

import unicodedata
from math import log10
from typing import Any, NamedTuple

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, NullFormatter

from rocpr_cli.support.prose import printable

# Okabe and Ito's palette, less its yellow. The dashes tell the curves apart in grey as well.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C6D31")
_DASHES: tuple[Any, ...] = (
    "-",
    (0, (5, 1.2)),
    (0, (1.2, 1)),
    (0, (5, 1, 1.2, 1)),
    "-",
    (0, (3, 1)),
    (0, (1, 1.4)),
    (0, (8, 2)),
)
MARKERS = ("o", "s", "^", "D", "v", "P")
MOST_CURVES = len(_COLOURS)
MOST_PANELS = 6
FONT_SIZE = 10
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")

SETTINGS: dict[str, Any] = {
    "font.size": FONT_SIZE,
    "text.color": "#222222",
    "figure.dpi": 200,
    "figure.titleweight": "bold",
    "axes.prop_cycle": cycler(color=_COLOURS),
    "axes.titlesize": "medium",
    "axes.titlelocation": "left",
    "axes.edgecolor": "#777777",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E9E9E9",
    "grid.linewidth": 0.6,
    "xtick.labelsize": "small",
    "ytick.labelsize": "small",
    "lines.linewidth": 1.7,
    "lines.markersize": 6.5,
    "legend.fontsize": "small",
    "legend.frameon": False,
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "rocpr",
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
}
# Whatever the style, a name from the user's file is never read as a formula.
PLAIN_TEXT = {"text.parse_math": False, "text.usetex": False, "axes.formatter.use_mathtext": False}


class LegendEntry(NamedTuple):
    """A line of the legend. With no style, it is a note."""

    text: str
    style: dict[str, Any] | None = None
    is_curve: bool = False  # of a result, so it has a colour to itself


def line_style(index: int) -> dict[str, Any]:
    """The colour and dashes of one of several lines."""
    cycle = list(rcParams["axes.prop_cycle"])
    own = cycle[index % len(cycle)]
    dashes = own.get("linestyle", _DASHES[index % len(_DASHES)])
    return {"color": to_hex(own.get("color", ink())), "linestyle": dashes}


def ink() -> str:
    return to_hex(rcParams["text.color"])


def paper() -> str:
    colour = rcParams["axes.facecolor"]
    return "white" if colour == "none" else to_hex(colour)


def faint() -> str:
    pairs = zip(to_rgb(ink()), to_rgb(paper()), strict=True)
    red, green, blue = (0.62 * dark + 0.38 * light for dark, light in pairs)
    return to_hex((red, green, blue))


def chance(colour: str | None = None) -> dict[str, Any]:
    """The line of a model that guesses."""
    return {"color": colour or faint(), "linewidth": 0.8, "linestyle": (0, (4, 3)), "zorder": 1}


def clip(text: str, most: int) -> str:
    """Shortened in the middle, since names tend to differ at their ends."""
    text = printable(text)
    width = width_of(text)
    if width <= most:
        return text
    half = max(int(len(text) * most / width - 1) // 2, 1)
    return f"{text[:half]}…{text[-half:]}"


def width_of(text: str) -> float:
    """Roughly, in lower-case letters."""
    return sum(map(_character_width, text))


def _character_width(character: str) -> float:
    if unicodedata.east_asian_width(character) in ("W", "F") or character in "WMmw@%":
        return 1.8
    return 1.25 if character.isupper() else 1


def unit_square(axes: Axes, x_label: str, y_label: str) -> None:
    axes.set(xlim=(-0.015, 1.015), ylim=(-0.015, 1.015), xlabel=x_label, ylabel=y_label)


def logarithmic(axes: Axes, axis: str, limits: tuple[float, float]) -> None:
    axes.set(**{f"{axis}scale": "log", f"{axis}lim": limits})
    own = getattr(axes, f"{axis}axis")
    own.set_major_formatter(FuncFormatter(_power_of_ten))
    own.set_minor_formatter(NullFormatter())


def _power_of_ten(value: float, _: object) -> str:
    power = round(log10(value))
    return f"{value:g}" if power > -4 else f"10{str(power).translate(_SUPERSCRIPTS)}"
