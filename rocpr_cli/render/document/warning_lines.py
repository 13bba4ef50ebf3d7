"""Warnings for people: one line for all the results that share a message, and few of each kind."""

from collections import defaultdict
from itertools import islice

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.result import Identity
from rocpr_cli.render.document.titles import Titles
from rocpr_cli.request.gates import OVERALL
from rocpr_cli.support.diagnostics import Diagnostic
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import listing, printable

_MOST_OF_A_KIND = 3
_MOST_NAMED = 2


def warning_lines(evaluation: Evaluation) -> list[str]:
    titles = Titles.of(evaluation)
    by_code: dict[str, dict[str, list[Diagnostic]]] = defaultdict(lambda: defaultdict(list))
    for diagnostic in evaluation.warnings:
        if diagnostic.message not in evaluation.checks.reasons:  # those are shown as failures
            by_code[diagnostic.code][diagnostic.message].append(diagnostic)
    lines = []
    for by_message in by_code.values():
        groups = list(by_message.values())
        lines += [_line(group, titles) for group in groups[:_MOST_OF_A_KIND]]
        unshown = sum(len(one.about) or 1 for group in groups[_MOST_OF_A_KIND:] for one in group)
        if unshown:
            lines[-1] += f" ({unshown:,} more like this; -f json lists all)"
    return lines


def error_lines(evaluation: Evaluation) -> list[str]:
    """Likewise for the files of a batch that could not be scored."""
    by_fault: dict[tuple[str | None, str], list[InputError]] = defaultdict(list)
    for error in evaluation.errors:
        by_fault[error.place, error.cause].append(error)
    lines = []
    for (place, cause), errors in by_fault.items():
        files = listing((error.file for error in errors), _MOST_OF_A_KIND)
        if len(errors) > _MOST_OF_A_KIND and len(by_fault) == 1 and not evaluation.results:
            files = f"all {len(errors):,} files"
        lines.append(str(InputError(files, cause, place)))
    return lines


def _line(alike: list[Diagnostic], titles: Titles) -> str:
    """The message, after its first subjects if the report has several."""
    names = list(dict.fromkeys(name for one in alike for name in _first_subjects(one, titles)))
    if not any(names):
        return printable(alike[0].message)
    who = "; ".join(name or OVERALL for name in names[:_MOST_NAMED])
    unnamed = len(names[_MOST_NAMED:]) + sum(max(len(one.about) - _MOST_NAMED, 0) for one in alike)
    if unnamed:
        who += f" and {unnamed:,} more"
    return printable(f"{who}: {alike[0].message}")


def _first_subjects(diagnostic: Diagnostic, titles: Titles) -> list[str]:
    file = titles.files.get(diagnostic.file or "", "")
    identities = map(Identity._make, islice(diagnostic.about, _MOST_NAMED))
    return [
        file if titles.is_only_model and identity.group == OVERALL else titles.full(identity)
        for identity in identities
    ] or [file]
