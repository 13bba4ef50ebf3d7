"""An unpaired baseline: results from other rows, matched with ours by score, class and group."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from os.path import normpath
from typing import NamedTuple

import numpy as np

from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.result import ClassSizes, Result, ResultTable
from rocpr_cli.analysis.unpaired import Baseline, compare, compare_slices, estimate_of
from rocpr_cli.inputs.cells.classes import class_key, polarity
from rocpr_cli.inputs.detect.columns import fits_pattern
from rocpr_cli.inputs.detect.vocabulary import label_rank
from rocpr_cli.inputs.rows.slices import normal_group
from rocpr_cli.request.gates import OVERALL
from rocpr_cli.request.measures import AVERAGES
from rocpr_cli.request.names import Name
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.columns import concatenate, take_or_nan
from rocpr_cli.stats.core.segments import NOWHERE
from rocpr_cli.stats.inference.unpaired import Estimate
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import listing, quote


class ReferenceTable(NamedTuple):
    """One score against one class, overall and in any slices."""

    file: str
    score: str
    class_name: str
    groups: list[str]
    estimates: dict[Name, Estimate]
    sizes: ClassSizes  # of all rows
    stored_label: str | None = None  # the column, if this is from a report
    drawn: Result | None = None  # the overall result, if it has curves


class Reference(NamedTuple):
    """The results of a baseline file or a stored report, and what a report should say of them."""

    title: str
    tables: list[ReferenceTable]
    note: str
    warnings: tuple[Diagnostic, ...] = ()
    typed_score: str | None = None  # --baseline-score, if it is still to be picked out

    @classmethod
    def of(cls, title: str, tables: Sequence[ResultTable], plan: EvaluationPlan) -> "Reference":
        level = plan.settings.confidence
        merged = []
        for (file, score, _, class_name), same in groupby(tables, lambda table: table.identity):
            own = list(same)
            groups = [group for table in own for group in table.groups]
            estimates = {
                name: concatenate([estimate_of(t.values, name, t.freedom, level) for t in own])
                for name in plan.compared
            }
            drawn = Result(own[0], 0) if own[0].curves else None
            sizes = own[0].class_sizes
            merged.append(
                ReferenceTable(file, score, class_name, groups, estimates, sizes, drawn=drawn)
            )
        return cls(title, merged, f"{title} holds other rows, so the tests are unpaired")

    def compare(self, table: ResultTable, plan: EvaluationPlan) -> Iterator[Diagnostic]:
        match = self._match(table, self.typed_score)
        places = {normal_group(group): row for row, group in enumerate(match.groups)}
        rows = np.array([places.get(normal_group(group), NOWHERE) for group in table.groups])
        table.provenance = table.provenance._replace(
            baseline=f"{match.score} in {self.title}, unpaired",
            notes=(*table.provenance.notes, self.note),
        )
        if match.drawn and not table.is_slices and table.curves:
            table.curves[0] = table.curves[0]._replace(baseline=match.drawn)
        names = filter(table.has, plan.compared)
        baselines = {name: Baseline(take_or_nan(match.estimates[name], rows)) for name in names}
        yield from compare(table, baselines, plan)
        if not table.is_slices:
            table.baseline_sizes = match.sizes
            yield from map(table.attach, self._mismatches(table, match, plan.settings))

    def _mismatches(
        self, overall: ResultTable, match: ReferenceTable, settings: Settings
    ) -> Iterator[Diagnostic]:
        gates = settings.comparing_gates
        ours = {OVERALL, *map(normal_group, overall.all_slices)}
        lost = [quote(group) for group in match.groups if normal_group(group) not in ours]
        if lost and settings.by:
            lack = diagnose("lost_slices", baseline=self.title, slices=listing(lost, 3))
            yield lack.blocking(gate for gate in gates if _covers_all_slices(gate.scope))
        # Two plain names for the label, such as `label` and `y_true`, mean the same.
        labels = match.stored_label or overall.provenance.label, overall.provenance.label
        if labels[0] != labels[1] and min(map(label_rank, labels)) < 2:
            one, other = (f"with the label {quote(label)}" for label in labels)
            yield diagnose("other_classes", report=self.title, theirs=one, ours=other).blocking(
                gates
            )

    def _match(self, table: ResultTable, typed: str | None) -> ReferenceTable:
        file, score, _, class_name = table.identity
        is_binary = not table.provenance.is_one_of_classes
        if is_binary and any(one.class_name in AVERAGES for one in self.tables):
            is_binary = False
        found = [
            one for one in self.tables if _is_same_class(one.class_name, class_name, is_binary)
        ]
        if not found:
            classes = listing(dict.fromkeys(one.class_name for one in self.tables))
            cause = f"no result for the class {quote(class_name)}, only for {classes}"
            raise InputError(self.title, cause)
        if typed is not None:
            found = [one for one in found if fits_pattern(one.score, typed)]
        found = [one for one in found if one.score == score] or found
        found = [one for one in found if normpath(one.file) == normpath(file)] or found
        if len(found) == 1:
            return found[0]
        scores = listing(
            dict.fromkeys(f"{one.score} of {one.file}" for one in found or self.tables), 4
        )
        advice = "choose with --baseline-score"
        if found and len({one.score for one in found}) == 1:
            advice = "give the input one of those paths, or store a report of one file"
        cause = f"no one baseline for {quote(typed or score)} among {scores}; {advice}"
        raise InputError(self.title, cause)


def compare_unpaired(
    table: ResultTable, plan: EvaluationPlan, reference: Reference | None
) -> list[Diagnostic]:
    """With a baseline slice or a reference, if the run has either."""
    if plan.settings.baseline_slice:
        return list(compare_slices(table, plan))
    return list(reference.compare(table, plan)) if reference else []


def _covers_all_slices(scope: str) -> bool:
    return scope != OVERALL and ("=" not in scope or scope.lower().startswith("class="))


def _is_same_class(one: str, other: str, is_binary: bool) -> bool:
    """Of two classes, `yes` is `1`."""
    ours, theirs = class_key(one), class_key(other)
    return ours == theirs or (
        is_binary and polarity(ours) is not None and polarity(ours) == polarity(theirs)
    )
