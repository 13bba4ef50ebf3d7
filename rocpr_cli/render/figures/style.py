"""How figures look: colours and sizes, `--plot-style` sheets, and fallback fonts."""

import logging
import os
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
MAX_CURVES = len(_COLOURS)
MAX_PANELS = 6
FONT_SIZE = 10
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")

# matplotlib's rcParams, which a style sheet overrides.
RC_PARAMS: dict[str, Any] = {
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

_DEFAULT_WIDTH = 5.4  # inches
_MIN_SCALE = 0.7  # journals take type down to 7 points
_SCALED_SETTINGS = ("font.size", "lines.linewidth", "lines.markersize")  # shrink with the figure
_MAX_PIXELS = 250_000_000

# Parts of the file names of fonts that cover Chinese, Japanese and Korean.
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
    """A row of the legend. `style` is its sample's `Line2D` options; without one it is a note."""

    text: str
    style: dict[str, Any] | None = None
    is_curve: bool = False  # stands for a result, and so uses up a colour


def line_style(index: int) -> dict[str, Any]:
    """Return the colour and dashes of the `index`th line, from the current style's cycle."""
    cycle = list(rcParams["axes.prop_cycle"])
    properties = cycle[index % len(cycle)]
    dashes = properties.get("linestyle", _DASHES[index % len(_DASHES)])
    return {"color": to_hex(properties.get("color", text_colour())), "linestyle": dashes}


def text_colour() -> str:
    """Return the current style's text colour."""
    return to_hex(rcParams["text.color"])


def background_colour() -> str:
    """Return the current style's background colour."""
    colour = rcParams["axes.facecolor"]
    return "white" if colour == "none" else to_hex(colour)


def faint_colour() -> str:
    """Return a colour between the text's and the background's: grey, by default."""
    pairs = zip(to_rgb(text_colour()), to_rgb(background_colour()), strict=True)
    red, green, blue = (0.62 * text + 0.38 * background for text, background in pairs)
    return to_hex((red, green, blue))


def reference_style(colour: str | None = None) -> dict[str, Any]:
    """Return the style of a reference line, such as that of a model that guesses."""
    return {
        "color": colour or faint_colour(),
        "linewidth": 0.8,
        "linestyle": (0, (4, 3)),
        "zorder": 1,
    }


def set_unit_limits(axes: Axes, x_label: str, y_label: str) -> None:
    """Label both axes, and make them run from 0 to 1."""
    axes.set(xlim=(-0.015, 1.015), ylim=(-0.015, 1.015), xlabel=x_label, ylabel=y_label)


def set_log_scale(axes: Axes, axis_name: str, limits: tuple[float, float]) -> None:
    """Give the "x" or "y" axis a log scale, with plain-text labels at the powers of ten."""
    axes.set(**{f"{axis_name}scale": "log", f"{axis_name}lim": limits})
    axis = getattr(axes, f"{axis_name}axis")
    axis.set_major_formatter(FuncFormatter(_power_of_ten))
    axis.set_minor_formatter(NullFormatter())


def _power_of_ten(value: float, _: object) -> str:
    """Format a tick of a log axis: "0.001", "10⁻⁴"."""
    power = round(log10(value))
    return f"{value:g}" if power > -4 else f"10{str(power).translate(_SUPERSCRIPTS)}"


class StyleSheet(NamedTuple):
    """A style sheet's rcParams, and warnings about those that cannot be applied."""

    settings: dict[str, Any]
    warnings: list[Diagnostic]


def read_sheet(path: str | None) -> StyleSheet:
    """Load --plot-style: a file, or the name of one of matplotlib's styles.

    Text and lines shrink to suit a small `figure.figsize`. Raises `UsageError` if the sheet
    cannot be read, or asks for an impossible size.
    """
    if path is None:
        return StyleSheet({}, [])
    if path in matplotlib.style.library and not os.path.isfile(path):
        settings = {str(key): value for key, value in matplotlib.style.library[path].items()}
        problems: list[str] = []
    else:
        settings, problems = _read_file(path)
    if size := settings.get("figure.figsize"):
        if min(size) < 1:
            raise UsageError(f"--plot-style {path}: figure.figsize is under an inch")
        scale = max(min(size[0] / _DEFAULT_WIDTH, 1.2 * size[1] / _DEFAULT_WIDTH, 1), _MIN_SCALE)
        settings = {key: RC_PARAMS[key] * scale for key in _SCALED_SETTINGS} | settings
    dpi = settings.get("savefig.dpi", "figure")
    dpi = (RC_PARAMS | settings)["figure.dpi"] if dpi == "figure" else dpi
    if dpi < 10 or prod(size or (8, 8)) * dpi**2 > _MAX_PIXELS:
        raise UsageError(f"--plot-style {path}: no picture of this size can have {dpi:g} dpi")
    problems += _ignored_settings(settings)
    return StyleSheet(
        settings, [diagnose("plot_style", file=path, fault=problem) for problem in problems]
    )


def _read_file(path: str) -> tuple[dict[str, Any], list[str]]:
    """Return a style file's settings, and a message for each line that matplotlib skips."""
    log, handler = logging.getLogger("matplotlib"), BufferingHandler(1000)
    log.addHandler(handler)  # a faulty line is only logged
    try:
        settings = matplotlib.rc_params_from_file(os.path.abspath(path), use_default_template=False)
    except OSError as error:
        known = matplotlib.style.available
        raise UsageError(f"--plot-style {path}: {error.strerror}.{hint(path, known)}") from None
    except ValueError as error:
        raise UsageError(f"--plot-style {path}: not a matplotlib style sheet: {error}") from None
    finally:
        log.removeHandler(handler)
    problems = [record.getMessage().strip().partition("\n")[0] for record in handler.buffer]
    if problems and not settings:
        raise UsageError(f"--plot-style {path}: not a matplotlib style sheet: {problems[0]}")
    return {str(key): value for key, value in settings.items()}, problems


def _ignored_settings(settings: dict[str, Any]) -> Iterator[str]:
    """Yield a message for each valid setting that will have no effect."""
    if settings.get("text.usetex"):
        yield "text.usetex is ignored, so that names stay text"
    installed = {name.lower() for name in font_manager.get_font_names()}
    families = settings.get("font.family", ["sans-serif"])
    # A generic family stands for a list of fonts, of which the first that is installed is used.
    names = [name for family in families for name in settings.get(f"font.{family}", [family])]
    if not any(name.lower() in installed | font_manager.font_family_aliases for name in names):
        yield f"the font {names[0]} is not installed, so only an SVG can show it"


class FallbackFonts:
    """Finds installed fonts for the characters of `names` that the style's font lacks.

    `missing` holds the characters that no installed font has.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._characters_by_file: dict[str, set[str]] = {}
        self.missing = {char for name in names for char in printable(name) if not char.isascii()}
        if self.missing:
            self.missing -= _covered_characters(
                font_manager.findfont(FontProperties()), self.missing
            )
        if not self.missing:
            return
        # Matplotlib's own list is a cache, which may be older than the font.
        for path in sorted(font_manager.findSystemFonts(), key=_font_sort_key):
            if covered := _covered_characters(path, self.missing):
                self._characters_by_file[path] = covered
                self.missing -= covered
            if not self.missing:
                break

    def add_to_matplotlib(self) -> None:
        """Register the fonts, so that one text can mix several. This changes global state."""
        for path in self._characters_by_file:
            if not _is_registered(path):
                font_manager.fontManager.addfont(path)

    def apply(self, figure: Figure) -> None:
        """Set the fonts on each text that needs them, so that they hold whenever it is drawn."""
        if not self._characters_by_file:
            return
        for text in figure.findobj(Text):
            characters = set(text.get_text())
            paths = [
                path for path, covered in self._characters_by_file.items() if covered & characters
            ]
            if not paths:
                continue
            if all(map(_is_registered, paths)):
                text.set_fontfamily([*text.get_fontfamily(), *map(_family, paths)])
            else:
                # Matplotlib falls back only among registered fonts, so one must serve for all.
                best_path = max(paths, key=lambda path: len(_covered_characters(path, characters)))
                text.get_fontproperties().set_file(best_path)


def _family(path: str) -> str:
    return font_manager.get_font(path).family_name


def _is_registered(path: str) -> bool:
    """Return whether the font's family is in matplotlib's list of fonts."""
    return _family(path) in font_manager.fontManager.get_font_names()


def _font_sort_key(path: str) -> tuple[bool, bool, bool, str]:
    """Sort well-known CJK fonts first, then sans-serif ones, then regular weights."""
    name = path.lower()
    is_cjk = any(word in name for word in _CJK_FILE_WORDS)
    return not is_cjk, "serif" in name, "regular" not in name, name


def _covered_characters(path: str, characters: set[str]) -> set[str]:
    """Return those of `characters` that a font file can draw."""
    try:
        font = font_manager.get_font(path)
    except (OSError, RuntimeError):
        return set()
    # A last-resort font has a placeholder for every character.
    if not font.scalable or font.family_name.lstrip(".").replace(" ", "").startswith("LastResort"):
        return set()
    return {character for character in characters if font.get_char_index(ord(character))}
