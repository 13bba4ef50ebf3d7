"""How figures look: colours and sizes, `--plot-style` sheets, and fallback fonts."""

import logging
import os
import unicodedata
from collections.abc import Iterable, Iterator
from logging.handlers import BufferingHandler
from math import log10, prod
from typing import Any, NamedTuple

import matplotlib
import matplotlib.style
from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, NullFormatter

from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.errors import UsageError
from rocpr_cli.support.prose import hint, printable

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

_USUAL_INCHES = 5.4
_LEAST_SCALE = 0.7  # journals take type down to 7 points
_SCALED = ("font.size", "lines.linewidth", "lines.markersize")  # to a small figure
_MOST_PIXELS = 250_000_000

_CJK_FILE_WORDS = (
    "cjk",
    "sourcehan",
    "pingfang",
    "msyh",
    "msjh",
    "hiragino",
    "wqy",
    "simhei",
    "yugoth",
    "unifont",
)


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


class Sheet(NamedTuple):
    """A style sheet's settings, and what in it cannot be followed."""

    settings: dict[str, Any]
    warnings: list[Diagnostic]


def read_sheet(path: str | None) -> Sheet:
    """`path` may also be the name of one of matplotlib's own styles."""
    if path is None:
        return Sheet({}, [])
    if path in matplotlib.style.library and not os.path.isfile(path):
        settings = {str(key): value for key, value in matplotlib.style.library[path].items()}
        faults: list[str] = []
    else:
        settings, faults = _read_file(path)
    if size := settings.get("figure.figsize"):
        if min(size) < 1:
            raise UsageError(f"--plot-style {path}: figure.figsize is under an inch")
        scale = max(min(size[0] / _USUAL_INCHES, 1.2 * size[1] / _USUAL_INCHES, 1), _LEAST_SCALE)
        settings = {key: SETTINGS[key] * scale for key in _SCALED} | settings
    dpi = settings.get("savefig.dpi", "figure")
    dpi = (SETTINGS | settings)["figure.dpi"] if dpi == "figure" else dpi
    if dpi < 10 or prod(size or (8, 8)) * dpi**2 > _MOST_PIXELS:
        raise UsageError(f"--plot-style {path}: no picture of this size can have {dpi:g} dpi")
    faults += _unfollowed(settings)
    return Sheet(settings, [diagnose("plot_style", file=path, fault=fault) for fault in faults])


def _read_file(path: str) -> tuple[dict[str, Any], list[str]]:
    """Matplotlib skips a faulty line and logs it."""
    log, heard = logging.getLogger("matplotlib"), BufferingHandler(1000)
    log.addHandler(heard)
    try:
        found = matplotlib.rc_params_from_file(os.path.abspath(path), use_default_template=False)
    except OSError as error:
        known = matplotlib.style.available
        raise UsageError(f"--plot-style {path}: {error.strerror}.{hint(path, known)}") from None
    except ValueError as error:
        raise UsageError(f"--plot-style {path}: not a matplotlib style sheet: {error}") from None
    finally:
        log.removeHandler(heard)
    faults = [record.getMessage().strip().partition("\n")[0] for record in heard.buffer]
    if faults and not found:
        raise UsageError(f"--plot-style {path}: not a matplotlib style sheet: {faults[0]}")
    return {str(key): value for key, value in found.items()}, faults


def _unfollowed(settings: dict[str, Any]) -> Iterator[str]:
    if settings.get("text.usetex"):
        yield "text.usetex is ignored, so that names stay text"
    installed = {name.lower() for name in font_manager.get_font_names()}
    families = settings.get("font.family", ["sans-serif"])
    # A generic family stands for a list of fonts, of which the first that is installed is used.
    names = [name for family in families for name in settings.get(f"font.{family}", [family])]
    if not any(name.lower() in installed | font_manager.font_family_aliases for name in names):
        yield f"the font {names[0]} is not installed, so only an SVG can show it"


class FallbackFonts:
    """The font files that some names need, and the characters that no installed font has."""

    def __init__(self, names: Iterable[str]) -> None:
        self._characters_by_file: dict[str, set[str]] = {}
        self.missing = {char for name in names for char in printable(name) if not char.isascii()}
        if self.missing:
            self.missing -= _covered(font_manager.findfont(FontProperties()), self.missing)
        if not self.missing:
            return
        # Matplotlib's own list is a cache, which may be older than the font.
        for path in sorted(font_manager.findSystemFonts(), key=_preference):
            if covered := _covered(path, self.missing):
                self._characters_by_file[path] = covered
                self.missing -= covered
            if not self.missing:
                break

    def add_to_matplotlib(self) -> None:
        """Lets a text mix these fonts with others, at the price of changing global state."""
        for path in self._characters_by_file:
            if not _is_listed(path):
                font_manager.fontManager.addfont(path)

    def apply(self, figure: Figure) -> None:
        """Sets the fonts on each text that needs them, so that they hold whenever it is drawn."""
        if not self._characters_by_file:
            return
        for text in figure.findobj(Text):
            characters = set(text.get_text())
            paths = [path for path, has in self._characters_by_file.items() if has & characters]
            if not paths:
                continue
            if all(map(_is_listed, paths)):
                text.set_fontfamily([*text.get_fontfamily(), *map(_family, paths)])
            else:
                # Matplotlib falls back only among listed families. One file must do for it all.
                fullest = max(paths, key=lambda path: len(_covered(path, characters)))
                text.get_fontproperties().set_file(fullest)


def _family(path: str) -> str:
    return font_manager.get_font(path).family_name


def _is_listed(path: str) -> bool:
    return _family(path) in font_manager.fontManager.get_font_names()


def _preference(path: str) -> tuple[bool, bool, bool, str]:
    """Sorts well-known CJK fonts first, then sans-serif ones, then regular weights."""
    name = path.lower()
    is_cjk = any(word in name for word in _CJK_FILE_WORDS)
    return not is_cjk, "serif" in name, "regular" not in name, name


def _covered(path: str, characters: set[str]) -> set[str]:
    try:
        font = font_manager.get_font(path)
    except (OSError, RuntimeError):
        return set()
    # A last-resort font has a placeholder for every character.
    if not font.scalable or font.family_name.lstrip(".").replace(" ", "").startswith("LastResort"):
        return set()
    return {character for character in characters if font.get_char_index(ord(character))}
