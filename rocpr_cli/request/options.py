"""The table of all options, and the conversion of their values from flags, keywords and TOML.

Options are declared as the fields of `Settings`, `OutputOptions` and `Presentation`.
"""

import os
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any, get_args

from rocpr_cli.request import values
from rocpr_cli.request.declaration import Option, Panel, declared_options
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

_DECLARED = (
    *declared_options(Settings),
    *declared_options(OutputOptions),
    *declared_options(Presentation),
    CONFIG,
    SHOW_VERSION,
)
PANELS: dict[Panel, list[Option]] = {
    panel: [option for option in _DECLARED if option.panel == panel] for panel in get_args(Panel)
}
OPTIONS = {option.name: option for options in PANELS.values() for option in options}
LIBRARY_KEYWORDS = {name for name, option in OPTIONS.items() if option.panel != "Output"}

_GATE_OPTIONS = [option.name for option in PANELS["Gates"]]
# A key in a config file is a long flag without its leading hyphens.
_NAME_BY_KEY = {
    option.flag.removeprefix("--"): option.name
    for option in OPTIONS.values()
    if option not in (CONFIG, SHOW_VERSION)
}
_OPPOSITE_KEYS = {
    f"no-{key}": key for key, name in _NAME_BY_KEY.items() if OPTIONS[name].has_opposite
}


def option_hint(unknown: str, is_flag: bool = False) -> str:
    """Return a "Did you mean" sentence for an unknown option, or "" if nothing is close.

    Other tools' names for an option are tried before similar spellings. With `is_flag` the
    suggestion is written as a flag, and otherwise as a keyword.
    """
    key = unknown.lstrip("-").lower().replace("-", "_")
    format_name = {"md": "markdown", "xml": "junit"}.get(key, key)
    if is_flag and format_name in FORMATS:
        return f" Did you mean -f {format_name}?"
    synonyms = (option.name for option in OPTIONS.values() if key in option.guesses)
    name = next(synonyms, None) or nearest(key, OPTIONS)
    if name is None:
        return ""
    return f" Did you mean {OPTIONS[name].flag if is_flag else quote(name)}?"


def merge_config(given: Mapping[str, object]) -> dict[str, Any]:
    """Return the converted options, merged with those of any `config` files that they name.

    Later files override earlier ones, and the given options override all. Gates accumulate.
    """
    options = read_options(given)
    merged: dict[str, Any] = {}
    for path in options.get("config", ()):
        try:
            merged = _overlay(merged, _pin_gate_points(read_options(_load_config(path))))
        except UsageError as error:
            raise UsageError(f"{path}: {error}") from None
    return _overlay(merged, options)


def read_options(given: Mapping[str, object]) -> dict[str, Any]:
    """Check and convert raw values from the command line, a config file or the library.

    Values of None count as not given, and are left out. An option that repeats becomes a tuple.
    """
    converted: dict[str, Any] = {}
    for name, value in given.items():
        if name not in OPTIONS:
            raise UsageError(f"unknown option {quote(name)}.{option_hint(name)}")
        option = OPTIONS[name]
        if value is None:
            continue
        if option.read is values.display_name and isinstance(value, Mapping):
            value = [f"{column}={text}" for column, text in value.items()]
        if option.repeats:
            items = value if isinstance(value, list | tuple) else [value]
            converted[name] = tuple(_read_value(option, item) for item in items)
        else:
            converted[name] = _read_value(option, value)
    return converted


def _read_value(option: Option, value: object) -> object:
    if option.is_switch:
        if not isinstance(value, bool):
            raise UsageError(f"{option.flag} is true or false, not {value!r}")
        return value
    if isinstance(value, list | tuple | dict | set):
        raise UsageError(f"{option.flag} takes a single value here, not {value!r}")
    is_array = isinstance(value, Iterable) and getattr(value, "ndim", 1) > 0
    if (is_array or option.is_path) and not isinstance(value, str | int | os.PathLike):
        raise UsageError(f"{option.flag} cannot take a {type(value).__name__}")
    text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    try:
        return option.read(text)
    except ValueError as error:
        raise UsageError(f"{option.flag} {quote(text)}: {error}") from None


def _pin_gate_points(config: dict[str, Any]) -> dict[str, Any]:
    """Attach a config file's `at` to its gates, so that a later --at cannot move them."""
    gates = {name: tuple(map(StoredGate, config.get(name, ()))) for name in _GATE_OPTIONS}
    for gate in chain(*gates.values()):
        gate.at = config.get("at", ())
    return config | gates


def _overlay(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """Merge two sets of options. The later values win, except that gates accumulate."""
    # --print and --format both say what goes to stdout, so either replaces both.
    if "print" in later or "format" in later:
        earlier = {key: value for key, value in earlier.items() if key not in ("print", "format")}
    gates = {name: earlier.get(name, ()) + later.get(name, ()) for name in _GATE_OPTIONS}
    return earlier | later | gates


def _read_toml(path: str) -> dict[str, object]:
    """Return the [tool.rocpr] table of a TOML file, or the whole file if it has no [tool]."""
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
        if misplaced := [key for key in document if key.replace("_", "-") in _NAME_BY_KEY]:
            raise UsageError(f"the key {quote(misplaced[0])} belongs under [tool.rocpr]")
        document = tools["rocpr"]
    return document


def _load_config(path: str) -> dict[str, object]:
    """Return a config file's raw values by option name, with relative paths resolved."""
    options: dict[str, object] = {}
    for key, value in _read_toml(path).items():
        if key in _OPPOSITE_KEYS and isinstance(value, bool):
            key = _OPPOSITE_KEYS[key]
            value = not value
        name = _NAME_BY_KEY.get(key.replace("_", "-"))
        if name is None:
            raise UsageError(f"unknown key {quote(key)}.{option_hint(key)}")
        if name in options:
            raise UsageError(f"the key {quote(key)} is given twice")
        options[name] = _resolve_paths(path, value) if OPTIONS[name].is_path else value
    return options


def _resolve_paths(config_path: str, value: object) -> object:
    """Make a path, or each path in a list, relative to the config file's folder."""
    if isinstance(value, list):
        return [_resolve_paths(config_path, item) for item in value]
    if isinstance(value, str) and value not in ("", "-") and not values.is_url(value):
        return os.path.join(os.path.dirname(config_path), os.path.expanduser(value))
    return value
