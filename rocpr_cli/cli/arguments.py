"""From the command line to raw options, by a typer command built from the table of options."""

from collections.abc import Callable, Sequence
from inspect import Parameter, Signature
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperCommand

from rocpr_cli.cli.console import stdout_console
from rocpr_cli.request.declaration import Option
from rocpr_cli.request.measures import MEASURES
from rocpr_cli.request.options import OPTIONS, option_hint, read_options
from rocpr_cli.request.points import SAMPLE_POINTS
from rocpr_cli.support.errors import UsageError
from rocpr_cli.support.prose import quote

_NUMERIC = [name for name, measure in MEASURES.items() if measure.kind != "identity"]


class Arguments(NamedTuple):
    """A command line: its files, and its options as typed."""

    files: list[str]
    options: dict[str, Any]


class _TextCommand(TyperCommand):
    """A command that hands its values on as typer's parser found them.

    Typer would check each with pydantic, whose import takes a quarter of a small run. The values
    are all text or switches, and `read_options` checks them.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:  # which is how typer says that it is completing
            values, rest, given = self.make_parser(ctx).parse_args(list(args))
            # Typer's own options, such as --help, expose no value and act while being checked.
            if all(parameter.expose_value for parameter in given):
                ctx.params.update(values)
                return rest
        return super().parse_args(ctx, args)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        from rocpr_cli.cli.help import print_help

        print_help(stdout_console())


def _completer(option: Option) -> Callable[[str], list[str]] | None:
    by_metavar = {"NAMES": list(MEASURES), "NAME": _NUMERIC, "POINT": SAMPLE_POINTS}
    known = by_metavar.get(option.metavar, option.choices)

    def complete(incomplete: str) -> list[str]:
        done, comma, _ = incomplete.rpartition(",")
        return [done + comma + word for word in known]

    return complete if known else None


def _parameter(option: Option) -> Parameter:
    # Values are collected in a list, so that one given twice is seen and not just replaced.
    kind = bool if option.is_switch else list[str]
    declared = typer.Option(
        *filter(None, (option.spellings, option.short)),
        help=option.summary,  # shown by some shells' completion
        autocompletion=_completer(option),
    )
    return Parameter(
        option.name,
        Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, declared],
    )


def _one_value_each(given: dict[str, Any], typed: Sequence[str]) -> dict[str, Any]:
    """Of several values for one option the last wins, unless the choice would change a number."""
    options = dict(given)
    for name, values in given.items():
        option = OPTIONS[name]
        if option.has_opposite and option.flag in typed and option.opposite in typed:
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


def _application(function: Callable[..., None]) -> typer.Typer:
    """Typer reads a function's signature, so this gives it one with a parameter for each option."""
    parameters = [
        Parameter(
            "files",
            Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[list[str] | None, typer.Argument(metavar="FILE")],
        ),
        *map(_parameter, OPTIONS.values()),
    ]
    function.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app = typer.Typer(context_settings={"help_option_names": ["-h", "--help"]})
    app.command(cls=_TextCommand)(function)
    return app


def parse(arguments: Sequence[str]) -> Arguments | None:
    """None when help or completion has answered."""
    parsed = []

    def rocpr(files: list[str] | None, **options: Any) -> None:
        given = {name: value for name, value in options.items() if value is not None}
        parsed.append(Arguments(files or [], _one_value_each(given, arguments)))

    command = typer.main.get_command(_application(rocpr))
    try:
        status = command.main(list(arguments), "rocpr", standalone_mode=False)
    except typer.TyperException as error:
        raise UsageError(_explain(error, arguments)) from None
    except SystemExit as stop:
        # typer and rich exit with 1, which here would mean a failed gate.
        if isinstance(stop.__context__, BrokenPipeError):
            raise BrokenPipeError from None
        status = stop.code
    if status == 130:
        raise KeyboardInterrupt
    if status:
        raise UsageError("shell completion failed")
    return parsed[0] if parsed else None


def _explain(error: typer.TyperException, arguments: Sequence[str]) -> str:
    if not hasattr(error, "possibilities"):  # only the error for an unknown option has these
        return error.format_message()
    flag: str = error.option_name  # type: ignore[attr-defined]
    # `-threshold` is read as a run of letters, and only the first is blamed.
    flag = next((typed for typed in arguments if typed.startswith(flag)), flag).partition("=")[0]
    advice = option_hint(flag, is_flag=True) or " rocpr --help lists them."
    return f"no such option: {flag}.{advice}"
