"""Condense a run's warnings, and its errors about single files, into a few lines of text."""

from collections import defaultdict
from itertools import chain, islice

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.result import Identity
from rocpr_cli.render.document.titles import Titles
from rocpr_cli.request.gates import OVERALL
from rocpr_cli.support.diagnostics import Diagnostic
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import listing, printable

_MAX_MESSAGES_PER_CODE = 3
_MAX_SUBJECTS = 2  # results named before a warning
_MAX_FILES = 3  # named before an error


def warning_lines(evaluation: Evaluation) -> list[str]:
    """Return a line for each distinct warning, and count those beyond a few of each code."""
    titles = Titles.of(evaluation)
    by_code: dict[str, dict[str, list[Diagnostic]]] = defaultdict(lambda: defaultdict(list))
    for diagnostic in evaluation.warnings:
        if diagnostic.message not in evaluation.checks.reasons:  # those are shown as failures
            by_code[diagnostic.code][diagnostic.message].append(diagnostic)
    lines = []
    for by_message in by_code.values():
        groups = list(by_message.values())
        lines += [_warning_line(group, titles) for group in groups[:_MAX_MESSAGES_PER_CODE]]
        hidden = chain.from_iterable(groups[_MAX_MESSAGES_PER_CODE:])
        unshown = sum(len(diagnostic.about) or 1 for diagnostic in hidden)
        if unshown:
            lines[-1] += f" ({unshown:,} more like this; -f json lists all)"
    return lines


def error_lines(evaluation: Evaluation) -> list[str]:
    """Return a line for each distinct error that kept files of a batch from being scored."""
    by_cause: dict[tuple[str | None, str], list[InputError]] = defaultdict(list)
    for error in evaluation.errors:
        by_cause[error.place, error.cause].append(error)
    lines = []
    for (place, cause), errors in by_cause.items():
        files = listing((error.file for error in errors), _MAX_FILES)
        if len(errors) > _MAX_FILES and len(by_cause) == 1 and not evaluation.results:
            files = f"all {len(errors):,} files"
        lines.append(str(InputError(files, cause, place)))
    return lines


def _warning_line(diagnostics: list[Diagnostic], titles: Titles) -> str:
    """Format warnings that share a message: "site=a; site=b and 3 more: MESSAGE"."""
    names = list(
        dict.fromkeys(
            name for diagnostic in diagnostics for name in _first_subjects(diagnostic, titles)
        )
    )
    if not any(names):
        return printable(diagnostics[0].message)
    subjects = "; ".join(name or OVERALL for name in names[:_MAX_SUBJECTS])
    unnamed = len(names[_MAX_SUBJECTS:]) + sum(
        max(len(diagnostic.about) - _MAX_SUBJECTS, 0) for diagnostic in diagnostics
    )
    if unnamed:
        subjects += f" and {unnamed:,} more"
    return printable(f"{subjects}: {diagnostics[0].message}")


def _first_subjects(diagnostic: Diagnostic, titles: Titles) -> list[str]:
    """Name the first results that a warning is about, or its file; "" if it needs no name."""
    file = titles.files.get(diagnostic.file or "", "")
    identities = map(Identity._make, islice(diagnostic.about, _MAX_SUBJECTS))
    return [
        file if titles.is_only_model and identity.group == OVERALL else titles.full(identity)
        for identity in identities
    ] or [file]
