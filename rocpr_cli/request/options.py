"""Every option by name, and reading their values from flags, keywords and config files.

Options are declared as the fields of `Settings`, `OutputOptions` and `Presentation`.
"""

import os
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any, get_args

from rocpr_cli.request import values
from rocpr_cli.request.declaration import Option, Panel, options_of
from rocpr_cli.request.gates import StoredGate
from rocpr_cli.request.outputs import FORMATS, OutputOptions, Presentation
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

_GATES = [option.name for option in PANELS["Gates"]]
_NAME_BY_KEY = {
    option.flag.removeprefix("--"): option.name
    for option in OPTIONS.values()
    if option not in (CONFIG, SHOW_VERSION)
}
_OPPOSITE_KEYS = {
    f"no-{key}": key for key, name in _NAME_BY_KEY.items() if OPTIONS[name].has_opposite
}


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


def merge_config(given: Mapping[str, object]) -> dict[str, Any]:
    """Convert the given options, laid over those of each `config` file in turn."""
    options = read_options(given)
    merged: dict[str, Any] = {}
    for path in options.get("config", ()):
        try:
            merged = _overlay(merged, _with_own_points(read_options(_load(path))))
        except UsageError as error:
            raise UsageError(f"{path}: {error}") from None
    return _overlay(merged, options)


def _with_own_points(stored: dict[str, Any]) -> dict[str, Any]:
    """A later `--at` must not move a stored gate."""
    gates = {name: tuple(map(StoredGate, stored.get(name, ()))) for name in _GATES}
    for gate in chain(*gates.values()):
        gate.at = stored.get("at", ())
    return stored | gates


def _overlay(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    # --print and --format both say what goes to stdout, so either replaces both.
    if "print" in later or "format" in later:
        earlier = {key: value for key, value in earlier.items() if key not in ("print", "format")}
    gates = {name: earlier.get(name, ()) + later.get(name, ()) for name in _GATES}
    return earlier | later | gates


def _read_table(path: str) -> dict[str, object]:
    """The whole of a TOML file, or its [tool.rocpr] table."""
    import tomllib

    try:
        with open(path, encoding="utf-8-sig") as file:
            document = tomllib.loads(file.read())
    except OSError as error:
        raise UsageError(f"cannot read the config file: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"not valid TOML: {error}") from None
    if "tool" in document or os.path.basename(path) == "pyproject.toml":
        tools = document.get("tool")
        if not isinstance(tools, dict) or not isinstance(tools.get("rocpr"), dict):
            raise UsageError("there is no [tool.rocpr] table")
        if astray := [key for key in document if key.replace("_", "-") in _NAME_BY_KEY]:
            raise UsageError(f"the key {quote(astray[0])} belongs under [tool.rocpr]")
        document = tools["rocpr"]
    return document


def _load(path: str) -> dict[str, object]:
    options: dict[str, object] = {}
    for key, value in _read_table(path).items():
        if key in _OPPOSITE_KEYS and isinstance(value, bool):
            key = _OPPOSITE_KEYS[key]
            value = not value
        name = _NAME_BY_KEY.get(key.replace("_", "-"))
        if name is None:
            raise UsageError(f"unknown key {quote(key)}.{option_hint(key)}")
        if name in options:
            raise UsageError(f"the key {quote(key)} is given twice")
        options[name] = _beside(path, value) if OPTIONS[name].is_path else value
    return options


def _beside(config: str, value: object) -> object:
    """A relative path in a config file starts from that file's folder."""
    if isinstance(value, list):
        return [_beside(config, item) for item in value]
    if isinstance(value, str) and value not in ("", "-") and not values.is_url(value):
        return os.path.join(os.path.dirname(config), os.path.expanduser(value))
    return value
