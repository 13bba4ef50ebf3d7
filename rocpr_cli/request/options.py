"""Every option by name, and the reading of raw values from any front end.

Options are declared as the fields of `Settings`, `OutputOptions` and `Presentation`.
"""

import os
from collections.abc import Iterable, Mapping
from typing import Any, get_args

from rocpr_cli.request import values
from rocpr_cli.request.declaration import Option, Panel, options_of
from rocpr_cli.request.output_options import OutputOptions
from rocpr_cli.request.presentation import Presentation
from rocpr_cli.request.report_formats import FORMATS
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.errors import UsageError
from rocpr_cli.support.prose import nearest, quote

# These two are acted on before there are any settings, so they are fields of no class.
CONFIG = Option(
    "config",
    "Input",
    "FILE",
    "Read options from a TOML file. Repeats: later settings win, and gates add up.",
    values.path,
    repeats=True,
)
SHOW_VERSION = Option("version", "Output", "", "Show the version and exit.")

_CLASSES = (Settings, OutputOptions, Presentation)
_DECLARED = (*(option for each in _CLASSES for option in options_of(each)), CONFIG, SHOW_VERSION)
PANELS: dict[Panel, list[Option]] = {
    panel: [option for option in _DECLARED if option.panel == panel] for panel in get_args(Panel)
}
OPTIONS = {option.name: option for options in PANELS.values() for option in options}
LIBRARY_KEYWORDS = {name for name, option in OPTIONS.items() if option.panel != "Output"}


def option_hint(wrong: str, is_flag: bool = False) -> str:
    """A sentence that offers the option that was likely meant, by sense or else by spelling."""
    key = wrong.lstrip("-").lower().replace("-", "_")
    format_name = {"md": "markdown", "xml": "junit"}.get(key, key)
    if is_flag and format_name in FORMATS:
        return f" Did you mean -f {format_name}?"
    meant = (option.name for option in OPTIONS.values() if key in option.guesses)
    name = next(meant, None) or nearest(key, OPTIONS)
    if name is None:
        return ""
    return f" Did you mean {OPTIONS[name].flag if is_flag else quote(name)}?"


def read_options(given: Mapping[str, object]) -> dict[str, Any]:
    """Check raw values, from whichever front end, and convert them. None means not given."""
    read: dict[str, Any] = {}
    for name, value in given.items():
        if name not in OPTIONS:
            raise UsageError(f"unknown option {quote(name)}.{option_hint(name)}")
        option = OPTIONS[name]
        if value is None:
            continue
        if option.read is values.naming and isinstance(value, Mapping):
            value = [f"{typed}={text}" for typed, text in value.items()]
        if option.repeats:
            items = value if isinstance(value, list | tuple) else [value]
            read[name] = tuple(_read_one(option, item) for item in items)
        else:
            read[name] = _read_one(option, value)
    return read


def _read_one(option: Option, value: object) -> object:
    if option.is_switch:
        if not isinstance(value, bool):
            raise UsageError(f"{option.flag} is true or false, not {value!r}")
        return value
    if isinstance(value, list | tuple | dict | set):
        raise UsageError(f"{option.flag} takes a single value here, not {value!r}")
    is_data = isinstance(value, Iterable) and getattr(value, "ndim", 1) > 0
    if (is_data or option.is_path) and not isinstance(value, str | int | os.PathLike):
        raise UsageError(f"{option.flag} cannot take a {type(value).__name__}")
    text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    try:
        return option.read(text)
    except ValueError as expected:
        raise UsageError(f"{option.flag} {quote(text)}: {expected}") from None
