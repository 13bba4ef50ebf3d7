"""What the output options ask for, checked before any work starts."""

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
    printed: tuple[Name, ...]
    reports: dict[str, str]  # each file's format
    figures: dict[str, str]  # each file's kind
    curve: str | None
    mistakes: str | None
    show: bool
    digits: int
    quiet: bool
    presentation: Presentation
    skips_unfit_figures: bool  # under --plot-kind all, some may turn out not to apply

    @property
    def targets(self) -> list[str]:
        return [*self.reports, *self.figures, *filter(None, [self.curve, self.mistakes])]

    @property
    def formats(self) -> set[str]:
        return {*self.reports.values(), *filter(None, [self.format])}


def plan_outputs(options: OutputOptions, presentation: Presentation, settings: Settings) -> Outputs:
    printed = settings.parser.names(options.print)
    for name in printed:
        check_name(name, settings)
    stdout_format = _stdout_format(options)
    reports = _reports(options)
    _check_extension("--curve", options.curve, (".csv", ".parquet", ".json"))
    _check_extension("--mistakes", options.mistakes, (".csv", ".parquet"))
    if presentation.explain:
        _check_explain(stdout_format, reports)
    if presentation.plot_style is not None and options.plot is None:
        raise UsageError("--plot-style needs --plot DIR")
    return Outputs(
        format=stdout_format,
        printed=printed,
        reports=reports,
        figures=_figures(options, settings),
        mistakes=options.mistakes,
        curve=options.curve,
        show=options.show,
        digits=options.digits,
        quiet=options.quiet,
        presentation=presentation,
        skips_unfit_figures="all" in _typed_kinds(options.plot_kind),
    )


def _check_explain(stdout_format: str | None, reports: dict[str, str]) -> None:
    if not any(FORMATS[name].is_for_people for name in (stdout_format, *reports.values()) if name):
        other = f"--format {stdout_format}" if stdout_format else "--print"
        raise UsageError(
            f"--explain cannot be used with {other}, unless --output writes .txt, .md or .html"
        )


def _check_extension(flag: str, path: str | None, extensions: tuple[str, ...]) -> None:
    if path is not None and extension_of(path) not in extensions:
        raise UsageError(f"{flag} {path}: the name must end in one of {' '.join(extensions)}")


def _stdout_format(options: OutputOptions) -> str | None:
    if options.print:
        if options.format:
            raise UsageError("--print cannot be used with --format; write the report with --output")
        if options.show:
            raise UsageError("--show cannot be used with --print")
        return None
    if options.show and options.format not in (None, "table"):
        raise UsageError(f"--show cannot be used with --format {options.format}")
    return options.format or "table"


def _reports(options: OutputOptions) -> dict[str, str]:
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
    extension = extension_of(path)
    format_name = FORMAT_BY_EXTENSION.get(extension) if extension else requested
    if format_name is None:
        endings = " ".join(FORMAT_BY_EXTENSION)
        raise UsageError(f"--output {path}: the name must end in one of {endings}")
    return format_name


def _figures(options: OutputOptions, settings: Settings) -> dict[str, str]:
    if options.plot is None:
        if options.plot_kind:
            raise UsageError("--plot-kind needs --plot DIR")
        if options.plot_format:
            raise UsageError("--plot-format needs --plot DIR")
        return {}
    extension = options.plot_format or "png"
    kinds = _plot_kinds(options.plot_kind or DEFAULT_PLOT_KINDS, settings)
    return {os.path.join(options.plot, f"{kind}.{extension}"): kind for kind in kinds}


def _typed_kinds(lists: tuple[str, ...]) -> list[str]:
    return [kind.strip().lower() for text in lists for kind in text.split(",")]


def _plot_kinds(lists: tuple[str, ...], settings: Settings) -> list[str]:
    kinds = _typed_kinds(lists)
    for kind in kinds:
        if kind not in PLOT_KINDS and kind != "all":
            raise UsageError(
                f"--plot-kind {quote(kind)}: choose from {', '.join(PLOT_KINDS)},"
                f" all.{hint(kind, PLOT_KINDS)}"
            )
    usable = [kind for kind, about in PLOT_KINDS.items() if settings.by or not about.needs_slices]
    for kind in set(kinds) - {*usable, "all"}:
        raise UsageError(f"--plot-kind {kind} needs --by")
    return usable if "all" in kinds else kinds
