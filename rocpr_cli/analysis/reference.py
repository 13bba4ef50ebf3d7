"""An unpaired baseline, from a file or a stored report, matched with this run's results."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from os.path import normpath
from typing import Any, NamedTuple

import numpy as np

from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.result import ClassSizes, Result, ResultTable
from rocpr_cli.analysis.unpaired import Baseline, compare, compare_slices, estimate_of
from rocpr_cli.inputs.cells.classes import class_key, polarity
from rocpr_cli.inputs.cells.vocabulary import label_rank
from rocpr_cli.inputs.files.sources import Source
from rocpr_cli.inputs.rows.slices import normal_group
from rocpr_cli.inputs.tables.sample import fits_pattern
from rocpr_cli.request.gates import OVERALL
from rocpr_cli.request.measures import AVERAGES
from rocpr_cli.request.names import POSITIVES, ROWS, Name
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.columns import concatenate, take_or_nan
from rocpr_cli.stats.core.segments import NOWHERE, Array
from rocpr_cli.stats.inference.unpaired import Estimate
from rocpr_cli.stats.inference.wilson import normal_quantile
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import listing, quote
from rocpr_cli.support.version import SCHEMA

Report = dict[str, Any]
_OPENING = re.compile(r'\W*\{\s*"(?:schema|version|passed|settings|results|checks)"')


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
                name: concatenate(
                    [estimate_of(t.values, name, t.degrees_of_freedom, level) for t in own]
                )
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


def read_report(source: Source) -> Report | None:
    """None if the file is something else, such as predictions."""
    with source.open() as stream:
        start = stream.read(200)
        if not _OPENING.match(start.decode(json.detect_encoding(start), "ignore")):
            return None
        with suppress(ValueError, RecursionError):
            report = json.loads(start + stream.read())
            if report.keys() >= {"schema", "settings", "results"}:
                return dict(report)
    return None


def reference_of(report: Report, title: str, plan: EvaluationPlan) -> Reference:
    if not isinstance(report["schema"], int) or report["schema"] > SCHEMA:
        raise InputError(title, f"a report of schema {report['schema']} needs a later rocpr")
    try:
        warnings = tuple(_check_settings(report["settings"], title, plan))
        by_model: dict[tuple[str, str, str], list[Report]] = defaultdict(list)
        for result in report["results"]:
            by_model[result["file"], result["score"], result["class"]].append(result)
        tables = [
            ReferenceTable(
                *identity,
                [result["group"] for result in results],
                {
                    name: _estimate(results, name, report["settings"], plan)
                    for name in plan.compared
                },
                ClassSizes(*(float(results[0].get(key) or "nan") for key in ClassSizes._fields)),
                results[0].get("input", {}).get("label"),
            )
            for identity, results in by_model.items()
        ]
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(title, f"the report is damaged ({error!r})") from None
    if not tables:
        raise InputError(title, "the report holds no results")
    note = (
        f"{title} is a stored report, so the tests are unpaired; its predictions give sharper ones"
    )
    return Reference(title, tables, note, warnings, plan.settings.baseline_score)


def _estimate(results: list[Report], name: Name, stored: Report, plan: EvaluationPlan) -> Estimate:
    def column(name: Name) -> Array:
        key = str(name)
        if key not in results[0]:  # a threshold's sign does not change it
            key = key.replace("@+", "@")
        return np.array([result.get(key) for result in results], float)

    fields = map(name.with_field, ("", "se", "low", "high"))
    values = {one: column(one) for one in (ROWS, POSITIVES, *fields)}
    value, se, below, above, degrees_of_freedom = estimate_of(
        values, name, None, stored["confidence"]
    )
    their_z, our_z = (
        normal_quantile(stored["confidence"]),
        normal_quantile(plan.settings.confidence),
    )
    with np.errstate(all="ignore"):
        implied = _implied_se(name, value, below, above, their_z, stored["interval"])
    # Under clusters the interval has Student's t in it, which the stored error lacks.
    se = np.fmax(se, implied) if stored.get("cluster") else np.where(np.isnan(se), implied, se)
    below, above = (
        np.where(np.isnan(reach), se, reach / their_z) * our_z for reach in (below, above)
    )
    return Estimate(value, se, below, above, degrees_of_freedom)


def _implied_se(
    name: Name, value: Array, below: Array, above: Array, z: float, method: str
) -> Array:
    se = np.fmax(below, above) / z  # the other side may have been cut off at a limit
    if name.about.influence != "auc" or method not in ("logit", "auto"):
        return se
    least, most = name.about.limits
    share = (value - least) / (most - least)
    # Under auto, only the end towards the nearer limit is sure to be that of the logit scale.
    end = share + np.where(share > 0.5, above, -below) / (most - least)
    on_logit = abs(np.log(share / (1 - share) * (1 - end) / end)) / z
    exact = on_logit * share * (1 - share) * (most - least)
    return np.where(np.isfinite(exact), exact, se)


def _check_settings(stored: Report, title: str, plan: EvaluationPlan) -> Iterator[Diagnostic]:
    ours = plan.settings
    if stored["prevalence"] != ours.prevalence:
        raise _incomparable(title, "--prevalence", stored["prevalence"], ours.prevalence)
    if bool(stored["weight"]) != bool(ours.weight):
        raise _incomparable(title, "--weight", stored["weight"], ours.weight)
    at_points = [name for name in plan.compared if name.about.kind == "point"]
    if any(name.measure == "threshold" or not name.is_at_chosen_point for name in at_points):
        _check_switch(stored, "logits", ours, title)
    if any(name.is_at_chosen_point for name in at_points):
        _check_switch(stored, "tune_on", ours, title)
        _check_switch(stored, "shared_threshold", ours, title)
    if set(stored["where"]) != set(map(str, ours.where)):
        theirs = " and ".join(stored["where"]) or "every row"
        yield diagnose("other_filter", report=title, where=theirs)
    if stored["negative"] != ours.negative:
        one, other = (_with("--negative", value) for value in (stored["negative"], ours.negative))
        mismatch = diagnose("other_classes", report=title, theirs=one, ours=other)
        yield mismatch.blocking(ours.comparing_gates)


def _check_switch(stored: Report, option: str, ours: Settings, title: str) -> None:
    key = option.replace("_", "-")
    if bool(stored.get(key)) != bool(getattr(ours, option)):
        raise _incomparable(title, f"--{key}", stored.get(key), getattr(ours, option))


def _incomparable(title: str, flag: str, theirs: object, ours: object) -> InputError:
    one, other = _with(flag, theirs), _with(flag, ours)
    return InputError(
        title, f"it was made {one} and this run {other}, so their values differ in kind"
    )


def _with(flag: str, value: object) -> str:
    return f"with {flag} {value}".removesuffix(" True") if value else f"without {flag}"
