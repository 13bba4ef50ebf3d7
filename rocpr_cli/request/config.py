"""Options from TOML files, under the flags given beside them."""

import os
from collections.abc import Mapping
from itertools import chain
from typing import Any

from rocpr_cli.request import values
from rocpr_cli.request.gates import StoredGate
from rocpr_cli.request.options import (
    CONFIG,
    OPTIONS,
    PANELS,
    SHOW_VERSION,
    option_hint,
    read_options,
)
from rocpr_cli.support.errors import UsageError
from rocpr_cli.support.prose import quote

_GATES = [option.name for option in PANELS["Gates"]]
_NAME_BY_KEY = {
    option.flag.removeprefix("--"): option.name
    for option in OPTIONS.values()
    if option not in (CONFIG, SHOW_VERSION)
}
_OPPOSITE_KEYS = {
    f"no-{key}": key for key, name in _NAME_BY_KEY.items() if OPTIONS[name].has_opposite
}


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
