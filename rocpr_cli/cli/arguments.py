"""From the command line to raw options.

Importing typer takes as long as the rest of a small run, so ordinary command lines are split here,
from the same table. Help, completion and anything unusual or wrong go to typer.
"""

import os
from collections.abc import Sequence
from typing import Any

from rocpr_cli.spec.options import OPTIONS

Parsed = tuple[list[str], dict[str, Any]]
_BY_FLAG = {
    flag: option for option in OPTIONS.values() for flag in (option.flag, option.short) if flag
}


def split_ordinary(arguments: Sequence[str]) -> Parsed | None:
    files: list[str] = []
    options: dict[str, Any] = {}
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "-" or not argument.startswith("-"):
            files.append(argument)
        elif (option := _BY_FLAG.get(argument)) is None:
            return None
        elif not option.metavar:
            options[option.name] = True
        elif (value := next(remaining, None)) is None:
            return None
        elif option.repeats:
            options.setdefault(option.name, []).append(value)
        else:
            options[option.name] = value
    return files, options


def parse(arguments: Sequence[str]) -> Parsed | None:
    """None when help or completion has answered."""
    if "_ROCPR_COMPLETE" not in os.environ and (parsed := split_ordinary(arguments)):
        return parsed
    from rocpr_cli.cli.app import parse_with_typer

    return parse_with_typer(arguments)
