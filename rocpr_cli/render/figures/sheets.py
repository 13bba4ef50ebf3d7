"""Reading a `--plot-style` sheet."""

import logging
import os
from collections.abc import Iterator
from logging.handlers import BufferingHandler
from math import prod
from typing import Any, NamedTuple

import matplotlib
import matplotlib.style
from matplotlib import font_manager

from rocpr_cli.render.figures.style import SETTINGS
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.errors import UsageError
from rocpr_cli.support.prose import hint

_USUAL_INCHES = 5.4
_LEAST_SCALE = 0.7  # journals take type down to 7 points
_SCALED = ("font.size", "lines.linewidth", "lines.markersize")  # to a small figure
_MOST_PIXELS = 250_000_000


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
