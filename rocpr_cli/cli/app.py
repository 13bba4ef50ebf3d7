"""The typer command, built from the table of options."""

from collections.abc import Callable, Sequence
from inspect import Parameter, Signature
from typing import Annotated, Any

import typer

from rocpr_cli.spec.errors import UsageError
from rocpr_cli.spec.measures import MEASURES
from rocpr_cli.spec.names import FIELDS
from rocpr_cli.spec.options import PANELS, Option
from rocpr_cli.spec.points import EXAMPLES, OPTIMA

_HELP = """Exact AUC, average precision, F1 and thresholds from labels and scores.

Reads CSV, TSV, Parquet, JSON or Excel, from files or a pipe, and finds the columns itself."""
_NUMERIC = [name for name, measure in MEASURES.items() if measure.kind != "identity"]
_POINTS = [*OPTIMA, "0.5", *(f"{kind}={value}" for kind, value in EXAMPLES.items())]
_EXAMPLES = (
    "rocpr --demo",
    "rocpr predictions.csv --plot figures",
    "rocpr predictions.csv -l outcome -p sick -s risk --print auc,ap",
    "rocpr test.csv --tune-on val.csv --at precision=0.9 --by site",
    "rocpr new.csv --baseline old.csv --no-regression auc -o report.html",
    "rocpr 'runs/*.csv' -f csv",
)
_EPILOG = "\n\n".join(
    (
        "[bold]Names[/] are MEASURE\\[.FIELD]\\[@POINT], as in auc.low or recall@fpr=0.01.",
        f"[bold]Measures:[/] file score group class {' '.join(_NUMERIC)}",
        f"[bold]Fields:[/] {' '.join(FIELDS)}",
        f"[bold]Points:[/] {' '.join(_POINTS)}",
        "[bold]Exit status:[/] 0 done, 1 a gate failed, 2 bad usage or input, 3 a bug.",
        "[bold]Examples:[/]\n" + "\n".join(_EXAMPLES),
    )
)


def _completer(option: Option) -> Callable[[str], list[str]] | None:
    known = {"NAMES": list(MEASURES), "NAME": _NUMERIC, "POINT": _POINTS}.get(
        option.metavar, option.choices
    )

    def complete(incomplete: str) -> list[str]:
        done, comma, _ = incomplete.rpartition(",")
        return [done + comma + word for word in known]

    return complete if known else None


def _parameter(panel: str, option: Option) -> Parameter:
    kind = list[str] if option.repeats else str if option.metavar else bool
    flag = "--header/--no-header" if option.name == "header" else option.flag
    declared = typer.Option(
        *filter(None, (flag, option.short)),
        metavar=option.metavar or " ",
        help=option.help,
        rich_help_panel=panel,
        show_default=False,
        autocompletion=_completer(option),
    )
    return Parameter(
        option.name,
        Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, declared],
    )


def parse_with_typer(arguments: Sequence[str]) -> tuple[list[str], dict[str, Any]] | None:
    parsed = []

    def rocpr(files: list[str] | None, **options: Any) -> None:
        parsed.append(
            (files or [], {name: value for name, value in options.items() if value is not None})
        )

    files = typer.Argument(
        metavar="FILE",
        help="Files, folders, quoted globs, or - for stdin.",
        show_default=False,
    )
    parameters = [
        Parameter(
            "files",
            Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[list[str] | None, files],
        ),
        *(_parameter(panel, option) for panel, options in PANELS.items() for option in options),
    ]
    rocpr.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    rocpr.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app = typer.Typer(context_settings={"help_option_names": ["-h", "--help"]})
    app.command(help=_HELP, epilog=_EPILOG)(rocpr)
    try:
        status = typer.main.get_command(app).main(list(arguments), "rocpr", standalone_mode=False)
    except typer.TyperException as error:
        raise UsageError(error.format_message()) from None
    if status == 130:
        raise KeyboardInterrupt
    return parsed[0] if parsed else None
