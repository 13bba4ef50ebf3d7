"""Resolve the output options into a list of what to write, before any work starts."""

import os
from typing import NamedTuple

from rocpr_cli.render.files import descriptor_of, extension_of
from rocpr_cli.request.names import Name
from rocpr_cli.request.outputs import (
    DEFAULT_PLOT_KINDS,
    FORMAT_BY_EXTENSION,
    FORMATS,
    PLOT_KINDS,
    OutputOptions,
    Presentation,
)
from rocpr_cli.request.settings import Settings, check_name
from rocpr_cli.support.errors import UsageError
from rocpr_cli.support.prose import hint, quote


class Outputs(NamedTuple):
    """Everything that a run will write, to stdout and to files."""

    format: str | None  # of stdout; None under --print
    printed: tuple[Name, ...]  # the values of --print
    reports: dict[str, str]  # path: format
    figures: dict[str, str]  # path: plot kind
    curve: str | None
    mistakes: str | None
    show: bool
    digits: int
    quiet: bool
    presentation: Presentation
    skips_unfit_figures: bool  # --plot-kind all: skip the kinds that the scores do not suit

    @property
    def targets(self) -> list[str]:
        """The path of every file to write."""
        return [*self.reports, *self.figures, *filter(None, [self.curve, self.mistakes])]

    @property
    def formats(self) -> set[str]:
        """Every report format in use, on stdout or in a file."""
        return {*self.reports.values(), *filter(None, [self.format])}


def plan_outputs(options: OutputOptions, presentation: Presentation, settings: Settings) -> Outputs:
    """Return what to write, or raise `UsageError` if the output options conflict."""
    printed = settings.parser.names(options.print)
    for name in printed:
        check_name(name, settings)
    stdout_format = _stdout_format(options)
    reports = _report_files(options)
    _check_extension("--curve", options.curve, (".csv", ".parquet", ".json"))
    _check_extension("--mistakes", options.mistakes, (".csv", ".parquet"))
    if presentation.explain and options.plot is None:
        _check_explain(stdout_format, reports)
    if presentation.plot_style is not None and options.plot is None:
        raise UsageError("--plot-style needs --plot DIR")
    return Outputs(
        format=stdout_format,
        printed=printed,
        reports=reports,
        figures=_figure_files(options, settings),
        mistakes=options.mistakes,
        curve=options.curve,
        show=options.show,
        digits=options.digits,
        quiet=options.quiet,
        presentation=presentation,
        skips_unfit_figures="all" in _split_kinds(options.plot_kind),
    )


def _check_explain(stdout_format: str | None, reports: dict[str, str]) -> None:
    """Refuse --explain if no report is in a format that would show it."""
    if not any(
        FORMATS[name].is_human_readable for name in (stdout_format, *reports.values()) if name
    ):
        flag = f"--format {stdout_format}" if stdout_format else "--print"
        raise UsageError(
            f"--explain cannot be used with {flag}, unless --plot is given or --output"
            " writes .txt, .md or .html"
        )


def _check_extension(flag: str, path: str | None, extensions: tuple[str, ...]) -> None:
    if path is not None and extension_of(path) not in extensions:
        raise UsageError(f"{flag} {path}: the name must end in one of {' '.join(extensions)}")


def _stdout_format(options: OutputOptions) -> str | None:
    """Return the format of the report on stdout, or None under --print."""
    if options.print:
        if options.format:
            raise UsageError("--print cannot be used with --format; write the report with --output")
        if options.show:
            raise UsageError("--show cannot be used with --print")
        return None
    if options.show and options.format not in (None, "table"):
        raise UsageError(f"--show cannot be used with --format {options.format}")
    return options.format or "table"


def _report_files(options: OutputOptions) -> dict[str, str]:
    """Return the format of each --output path."""
    reports = {}
    for path in options.output:
        is_stdout = path == "-" or descriptor_of(path) == 1
        if is_stdout and options.print:
            raise UsageError(f"--print cannot be used with --output {path}: both write to stdout")
        # Stdout gets its report anyway, so it needs another only if the name asks for a format.
        if not is_stdout or extension_of(path):
            reports[path] = _format_of(path, options.format)
    return reports


def _format_of(path: str, requested: str | None) -> str:
    """Return the format for the path's extension, or `requested` if it has no extension."""
    extension = extension_of(path)
    format_name = FORMAT_BY_EXTENSION.get(extension) if extension else requested
    if format_name is None:
        extensions = " ".join(FORMAT_BY_EXTENSION)
        raise UsageError(f"--output {path}: the name must end in one of {extensions}")
    return format_name


def _figure_files(options: OutputOptions, settings: Settings) -> dict[str, str]:
    """Return the plot kind of each file to write in the --plot folder."""
    if options.plot is None:
        if options.plot_kind:
            raise UsageError("--plot-kind needs --plot DIR")
        if options.plot_format:
            raise UsageError("--plot-format needs --plot DIR")
        return {}
    extension = options.plot_format or "png"
    kinds = _plot_kinds(options.plot_kind or DEFAULT_PLOT_KINDS, settings)
    return {os.path.join(options.plot, f"{kind}.{extension}"): kind for kind in kinds}


def _split_kinds(lists: tuple[str, ...]) -> list[str]:
    return [kind.strip().lower() for text in lists for kind in text.split(",")]


def _plot_kinds(lists: tuple[str, ...], settings: Settings) -> list[str]:
    """Check the values of --plot-kind, and return the kinds with `all` expanded."""
    kinds = _split_kinds(lists)
    for kind in kinds:
        if kind not in PLOT_KINDS and kind != "all":
            raise UsageError(
                f"--plot-kind {quote(kind)}: choose from {', '.join(PLOT_KINDS)},"
                f" all.{hint(kind, PLOT_KINDS)}"
            )
    usable = [
        kind for kind in PLOT_KINDS if settings.has_slices or not PLOT_KINDS[kind].needs_slices
    ]
    for kind in set(kinds) - {*usable, "all"}:
        raise UsageError(f"--plot-kind {kind} needs --by")
    return usable if "all" in kinds else kinds
