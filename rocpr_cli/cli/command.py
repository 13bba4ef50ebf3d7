"""Carry out a parsed command: evaluate, write the files, print, and report any failures."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import islice
from typing import BinaryIO

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.gates import NO_RESULT
from rocpr_cli.analysis.plan import (
    EXPLORER_CURVES,
    EXPLORER_NAMES,
    FIGURE_SLICES,
    SLICE_FIGURE_NAMES,
    CurveChoice,
    EvaluationPlan,
    plan_evaluation,
)
from rocpr_cli.cli.arguments import Arguments
from rocpr_cli.cli.console import (
    say,
    stderr_is_terminal,
    stdout_console,
    write_stdout,
    writing_stdout,
)
from rocpr_cli.cli.outputs import Outputs
from rocpr_cli.inputs.opening import input_files, input_specs
from rocpr_cli.pipeline import run
from rocpr_cli.render.common import formatting
from rocpr_cli.render.document.titles import Titles, apply_presentation
from rocpr_cli.render.document.warning_lines import error_lines, warning_lines
from rocpr_cli.render.files import Writer, check_targets, extension_of, write_all
from rocpr_cli.render.formats.dispatch import report_bytes
from rocpr_cli.request.outputs import FORMATS, PLOT_FORMATS, PLOT_KINDS
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.errors import InputError, RocprError
from rocpr_cli.support.progress import Progress
from rocpr_cli.support.prose import listing, without_credentials

_MAX_FAILURES_SHOWN = 10


def execute(arguments: Arguments, settings: Settings, outputs: Outputs) -> int:
    """Evaluate the input and write every output.

    Return the exit status: 0, 1 if a gate failed, or 2 if some files of a batch could not be
    scored. If the whole run fails, the report files record the error, and it is raised again.
    """
    presentation = outputs.presentation
    option_files = [*arguments.options.get("config", ()), *filter(None, [presentation.plot_style])]
    check_targets(outputs.targets, [*input_files(arguments.files, settings), *option_files])
    if presentation.plot_style is not None:
        from rocpr_cli.render.figures.style import read_sheet

        read_sheet(presentation.plot_style)  # report a bad style sheet before the work starts
    plan = _plan_for(outputs, settings)
    with _progress_display(outputs) as progress:
        try:
            evaluation = run(input_specs(arguments.files, settings), plan, progress, may_spawn=True)
        except RocprError as error:  # overwrite old reports, which might still show a pass
            if not isinstance(error, InputError):
                source = listing(map(without_credentials, arguments.files), 3) or "data"
                error = InputError(source, str(error))
            failure = apply_presentation(Evaluation.from_error(plan, error), presentation)
            write_all(_file_writers(failure, outputs))
            raise
        evaluation = apply_presentation(evaluation, presentation)
        evaluation.warnings[:0] = _option_warnings(arguments, outputs)
        if outputs.skips_unfit_figures and not evaluation.results.have_probabilities:
            suitable = {
                path: kind
                for path, kind in outputs.figures.items()
                if not PLOT_KINDS[kind].needs_probabilities
            }
            outputs = outputs._replace(figures=suitable)
        if outputs.targets:
            with progress.task("Writing", None):
                write_all(_file_writers(evaluation, outputs))
    with writing_stdout():
        _print_results(evaluation, outputs)
    if not outputs.quiet:
        _say_warnings_and_files(evaluation, outputs)
    _say_failures(evaluation, outputs)
    if evaluation.errors:
        return 2
    return 0 if evaluation.passed else 1


def _plan_for(outputs: Outputs, settings: Settings) -> EvaluationPlan:
    """Return a plan that computes what these outputs need, and no more."""
    is_dvc = outputs.curve is not None and extension_of(outputs.curve) == ".json"
    has_explorer = any(FORMATS[name].has_explorer for name in outputs.formats)
    curves: CurveChoice = "none"
    if is_dvc:
        curves = "all"
    elif outputs.figures or outputs.show or has_explorer:
        curves = "best_and_worst"
    elif outputs.presentation.explain:
        curves = "overall"
    drawn = EXPLORER_NAMES if has_explorer or outputs.presentation.explain else ()
    if settings.has_slices and outputs.figures and settings.interval != "none":
        drawn += SLICE_FIGURE_NAMES
    return plan_evaluation(
        settings,
        outputs.printed,
        drawn=drawn,
        keeps_mistakes=outputs.mistakes is not None,
        is_full_report=bool(outputs.formats),
        curves=curves,
        drawn_slices=EXPLORER_CURVES if has_explorer else FIGURE_SLICES,
        keeps_thresholds=outputs.curve is not None and not is_dvc,
        draws_bands=any(PLOT_KINDS[kind].has_bands for kind in outputs.figures.values()),
        legend=[name for kind in outputs.figures.values() for name in PLOT_KINDS[kind].legend],
    )


def _progress_display(outputs: Outputs) -> AbstractContextManager[Progress]:
    if outputs.quiet or not stderr_is_terminal():
        return nullcontext(Progress())
    from rocpr_cli.cli.progress_bars import ProgressBars

    return ProgressBars()


def _option_warnings(arguments: Arguments, outputs: Outputs) -> Iterator[Diagnostic]:
    """Yield warnings for options that have no effect, and a --plot folder named like a file."""
    if "measure" in arguments.options and not (outputs.formats or outputs.curve):
        reason = "--print shows only the names given to it"
        yield diagnose("unused_option", option="--measure", reason=reason)
    shows_title = outputs.figures or any(
        FORMATS[name].is_human_readable for name in outputs.formats
    )
    if outputs.presentation.title and not shows_title:
        reason = "only tables and figures for people have a title"
        yield diagnose("unused_option", option="--title", reason=reason)
    for folder in {os.path.dirname(path) for path in outputs.figures}:
        if (extension := extension_of(folder)[1:]) in (*PLOT_FORMATS, "jpg", "jpeg", "eps", "tiff"):
            choice = extension if extension in PLOT_FORMATS else "|".join(PLOT_FORMATS)
            yield diagnose("plot_folder", folder=folder, choice=choice)


def _write_report(evaluation: Evaluation, format_name: str, digits: int, file: BinaryIO) -> None:
    file.writelines(report_bytes(evaluation, format_name, digits))


def _file_writers(evaluation: Evaluation, outputs: Outputs) -> dict[str, Writer]:
    """Return the function that writes each output file, by path.

    With no results, only reports are written. Any warnings about figures are added to `evaluation`.
    """
    writers: dict[str, Writer] = {}
    if outputs.figures and evaluation.results:
        from rocpr_cli.render.figures.writer import FigureWriter

        writer = FigureWriter(evaluation, outputs.digits, may_add_fonts=True)
        evaluation.warnings.extend(writer.warnings(outputs.figures.values()))
        for path, kind in outputs.figures.items():
            writers[path] = partial(writer.save, kind, extension_of(path)[1:])
    if outputs.curve is not None and evaluation.results:
        from rocpr_cli.render.formats.curve_file import WRITERS

        writers[outputs.curve] = partial(WRITERS[extension_of(outputs.curve)], evaluation)
    if outputs.mistakes is not None and evaluation.results:
        from rocpr_cli.render.formats import mistakes_file

        write = mistakes_file.WRITERS[extension_of(outputs.mistakes)]
        writers[outputs.mistakes] = partial(write, evaluation)
    for path, format_name in outputs.reports.items():
        writers[path] = partial(_write_report, evaluation, format_name, outputs.digits)
    return writers


def _print_results(evaluation: Evaluation, outputs: Outputs) -> None:
    if outputs.format is None:
        from rocpr_cli.render.formats.rows import as_printed

        write_stdout(
            as_printed(evaluation, outputs.printed).encode(sys.stdout.encoding, "backslashreplace")
        )
    elif outputs.format == "table":
        from rocpr_cli.render.formats.terminal import print_report

        console = stdout_console()
        print_report(evaluation, console, outputs.digits)
        if outputs.show and evaluation.results:
            from rocpr_cli.render.formats.terminal_curves import print_curves

            print_curves(evaluation, console, outputs.digits)
    else:
        for piece in report_bytes(evaluation, outputs.format, outputs.digits):
            write_stdout(piece)


def _say_warnings_and_files(evaluation: Evaluation, outputs: Outputs) -> None:
    for line in warning_lines(evaluation):
        say("warning", line)
    if evaluation.results and outputs.targets and stderr_is_terminal():
        say("wrote", listing(outputs.targets))


def _say_failures(evaluation: Evaluation, outputs: Outputs) -> None:
    """Print the failed checks, and the files that could not be scored, on stderr."""
    # A table on the same screen has shown the failures already.
    failure_count = evaluation.checks.failures
    if failure_count and not (outputs.format == "table" and sys.stdout.isatty()):
        titles = Titles.of(evaluation)
        for check in islice(evaluation.checks.with_outcome(passed=False), _MAX_FAILURES_SHOWN):
            subject = ""
            if len(evaluation.results) > 1 and check.verdict != NO_RESULT:
                title = titles.full(check.result.identity)
                if not check.gate.endswith(f" on {title}"):
                    subject = f" {'for' if ' on ' in check.gate else 'on'} {title}"
            say(
                "failed",
                f"{check.gate}{subject}: {formatting.check_outcome(check, outputs.digits)}",
            )
        if failure_count > _MAX_FAILURES_SHOWN:
            say("failed", f"{failure_count - _MAX_FAILURES_SHOWN:,} more checks")
    for line in error_lines(evaluation):
        say("error", line)
