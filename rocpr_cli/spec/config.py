"""Options from a TOML file, under the flags given beside it."""

import os
from collections.abc import Mapping
from typing import Any

from rocpr_cli.spec import values
from rocpr_cli.spec.errors import UsageError, hint, quote
from rocpr_cli.spec.options import OPTIONS, read_options

_GATES = ("require", "no_regression")
_KEYS = {
    option.flag[2:]: name for name, option in OPTIONS.items() if name not in ("config", "version")
}


def merge_config(given: Mapping[str, object]) -> dict[str, Any]:
    """Convert the given options, laid over those of their `config` file if they name one."""
    options = read_options(given)
    if "config" not in options:
        return options
    path = options["config"]
    try:
        stored = read_options(_load(path))
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    # --print and --format both say what goes to stdout, so either flag replaces both keys.
    if "print" in options or "format" in options:
        stored = {name: value for name, value in stored.items() if name not in ("print", "format")}
    gates = {name: stored.get(name, ()) + options.get(name, ()) for name in _GATES}
    return stored | options | gates


def _load(path: str) -> dict[str, object]:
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
        if astray := [key for key in document if key.replace("_", "-") in _KEYS]:
            raise UsageError(f"the key {quote(astray[0])} belongs under [tool.rocpr]")
        document = tools["rocpr"]
    options: dict[str, object] = {}
    for key, value in document.items():
        if key == "no-header" and isinstance(value, bool):
            key, value = "header", not value
        name = _KEYS.get(key.replace("_", "-"))
        if name is None:
            raise UsageError(f"unknown key {quote(key)}.{hint(key, _KEYS)}")
        if name in options:
            raise UsageError(f"the key {quote(key)} is given twice")
        is_path = OPTIONS[name].read is values.path and name != "scheduler"
        options[name] = _beside(path, value) if is_path else value
    return options


def _beside(config: str, value: object) -> object:
    if isinstance(value, list):
        return [_beside(config, item) for item in value]
    if isinstance(value, str) and value not in ("", "-"):
        return os.path.join(os.path.dirname(config), os.path.expanduser(value))
    return value
