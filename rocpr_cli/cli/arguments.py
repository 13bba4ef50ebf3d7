"""Parse the command line with a Typer command that is built from the table of options.

Typer only splits the words and completes them in a shell. Values stay text here, and are checked
by `read_options`, as those from config files and the library are.
"""

import os
import re
from collections.abc import Callable, Sequence
from inspect import Parameter, Signature
from typing import Annotated, Any, NamedTuple

import typer

from rocpr_cli.cli.console import stdout_console
from rocpr_cli.request.declaration import Option
from rocpr_cli.request.measures import MEASURES
from rocpr_cli.request.options import OPTIONS, option_hint, read_options
from rocpr_cli.request.points import SAMPLE_POINTS
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.errors import UsageError
from rocpr_cli.support.prose import quote

_NUMERIC_MEASURES = [name for name, measure in MEASURES.items() if measure.kind != "identity"]
_INTERRUPTED = 130  # what Typer returns after Ctrl-C


class Arguments(NamedTuple):
    """A command line: its files, and its options as typed."""

    files: list[str]
    options: dict[str, Any]


def parse(arguments: Sequence[str]) -> Arguments | None:
    """Split `arguments` into files and options, or raise `UsageError`.

    Returns None if there is nothing left to do, because help or a completion has been printed.
    """
    values: dict[str, Any] = {}
    app = _build_app(lambda **parsed: values.update(parsed))
    try:
        status = app(list(arguments), prog_name="rocpr", standalone_mode=False)
    except typer.TyperException as error:
        raise UsageError(_with_hint(error.format_message(), arguments)) from None
    except SystemExit as stop:
        # Typer exits with 1 on a closed pipe, which here would mean a failed gate.
        if isinstance(stop.__context__, BrokenPipeError):
            raise BrokenPipeError from None
        status = stop.code
    if status == _INTERRUPTED:
        raise KeyboardInterrupt
    if status:
        raise UsageError("shell completion failed")
    if not values:
        return None
    if values.pop("help"):
        from rocpr_cli.cli.help import print_help

        print_help(stdout_console())
        return None
    files = values.pop("files") or []
    given = {name: value for name, value in values.items() if value is not None}
    return Arguments(files, _resolve_repeats(given, arguments))


def refuse_split_pattern(arguments: Sequence[str], files: list[str], settings: Settings) -> None:
    """Raise `UsageError` if a pattern that was meant for an option may have given input files.

    The shell makes several words of `--baseline old/*.csv`. The option gets the first, and the rest
    would be mixed into the input's runs or shards. A pool's files may all come last, though.
    """
    for flag, path, following in zip(arguments, arguments[1:], arguments[2:], strict=False):
        if flag not in ("--baseline", "--tune-on") or following not in files:
            continue
        would_mix = settings.has_run_files or (settings.pool and following != files[0])
        if would_mix and os.path.isfile(path):
            raise UsageError(
                f"{flag} takes only {path}, so {following} would join the input; put a pattern for"
                f" {flag} in quotes, and all input files before it"
            )


def _build_app(function: Callable[..., None]) -> typer.Typer:
    """Return a Typer app that calls `function` with `files`, `help` and each option as keywords."""
    annotations = {
        "files": Annotated[list[str] | None, typer.Argument(metavar="FILE")],
        "help": Annotated[bool | None, typer.Option("--help", "-h", help="Show the help.")],
        **{name: _annotation(option) for name, option in OPTIONS.items()},
    }
    # Typer learns a command's options from the signature of its function.
    function.__annotations__ = annotations
    function.__signature__ = Signature(  # type: ignore[attr-defined]
        [
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in annotations.items()
        ]
    )
    app = typer.Typer(pretty_exceptions_enable=False)
    app.command(add_help_option=False)(function)
    return app


def _annotation(option: Option) -> object:
    """Return the type annotation that declares an option to Typer."""
    # Values are collected in a list, so that one given twice is seen and not just replaced.
    value_type = bool if option.is_switch else list[str]
    declaration = typer.Option(
        *filter(None, (option.spellings, option.short)),
        help=option.summary,  # shown by some shells' completion
        autocompletion=_completer(option),
    )
    return Annotated[value_type | None, declaration]


def _completer(option: Option) -> Callable[[str], list[str]] | None:
    """Return a function that offers the option's values to a shell, or None if it has no list."""
    by_metavar = {"NAMES": list(MEASURES), "NAME": _NUMERIC_MEASURES, "POINT": SAMPLE_POINTS}
    choices = by_metavar.get(option.metavar, option.choices)

    def complete(incomplete: str) -> list[str]:
        earlier_values, comma, _ = incomplete.rpartition(",")
        return [earlier_values + comma + choice for choice in choices]

    return complete if choices else None


def _resolve_repeats(given: dict[str, Any], arguments: Sequence[str]) -> dict[str, Any]:
    """Reduce each single-valued option to the last value that it was given.

    Conflicting values of an input or analysis option raise `UsageError` instead, because the choice
    between them would change the results.
    """
    options = dict(given)
    for name, values in given.items():
        option = OPTIONS[name]
        if option.has_opposite and option.flag in arguments and option.opposite in arguments:
            raise UsageError(f"{option.flag} cannot be used with {option.opposite}")
        if option.is_switch or option.repeats:
            continue
        options[name] = values[-1]
        if option.panel in ("Input", "Analysis"):
            distinct = {read_options({name: value})[name]: value for value in values}.values()
            if len(distinct) > 1:
                joined = f"; for several, write {','.join(distinct)}"
                advice = joined if option.metavar == "CLASS" else ""
                given_twice = " and ".join(map(quote, distinct))
                raise UsageError(f"{option.flag} takes one value, not {given_twice}{advice}")
    return options


def _with_hint(message: str, arguments: Sequence[str]) -> str:
    """Return Typer's error message, or for an unknown option our own, with a suggestion."""
    if not (unknown := re.match(r"No such option: (\S+)", message)):
        return message
    # `-threshold` is read as the short flags -t -h -r ..., and Typer names only the first.
    typed = next((word for word in arguments if word.startswith(unknown[1])), unknown[1])
    flag = typed.partition("=")[0]
    advice = option_hint(flag, is_flag=True) or " rocpr --help lists them."
    return f"no such option: {flag}.{advice}"
