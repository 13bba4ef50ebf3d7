"""The reference: an unpaired baseline, from a file of other rows or a stored JSON report.

This loads its estimates and matches them to this run's results. `unpaired.py` runs the tests.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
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
from rocpr_cli.inputs.rows.slices import normal_slice_name
from rocpr_cli.inputs.tables.sample import matches_pattern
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

Report = dict[str, Any]  # a parsed JSON report, or an object within one
_REPORT_START = re.compile(r'\W*\{\s*"(?:schema|version|passed|settings|results|checks)"')


class ReferenceTable(NamedTuple):
    """The baseline's estimates for one score and class, with an entry for each of `groups`."""

    file: str
    score: str
    class_name: str
    groups: list[str]
    estimates: dict[Name, Estimate]
    sizes: ClassSizes  # of all rows
    stored_label: str | None = None  # the label column, if this is from a stored report
    with_curves: Result | None = None  # the overall result, if it has curves


class Reference(NamedTuple):
    """The results of an unpaired baseline, with a note and warnings for this run's report."""

    title: str
    tables: list[ReferenceTable]
    note: str
    warnings: tuple[Diagnostic, ...] = ()
    typed_score: str | None = None  # --baseline-score, if it must still be matched in `tables`

    @classmethod
    def of(cls, title: str, tables: Sequence[ResultTable], plan: EvaluationPlan) -> "Reference":
        """Build a reference from a baseline file's tables, merging each with that of its slices."""
        confidence = plan.settings.confidence
        merged = []
        for (file, score, _, class_name), same_identity in groupby(
            tables, lambda table: table.identity
        ):
            model_tables = list(same_identity)
            groups = [group for table in model_tables for group in table.groups]
            estimates = {
                name: concatenate(
                    [
                        estimate_of(table.values, name, table.degrees_of_freedom, confidence)
                        for table in model_tables
                    ]
                )
                for name in plan.compared
            }
            with_curves = Result(model_tables[0], 0) if model_tables[0].curves else None
            sizes = model_tables[0].class_sizes
            merged.append(
                ReferenceTable(
                    file, score, class_name, groups, estimates, sizes, with_curves=with_curves
                )
            )
        return cls(title, merged, f"{title} holds other rows, so the tests are unpaired")

    def compare(self, table: ResultTable, plan: EvaluationPlan) -> Iterator[Diagnostic]:
        """Fill the comparison fields of `table` from the matching baseline, and yield warnings."""
        match = self._match(table)
        row_by_group = {normal_slice_name(group): row for row, group in enumerate(match.groups)}
        rows = np.array(
            [row_by_group.get(normal_slice_name(group), NOWHERE) for group in table.groups]
        )
        table.provenance = table.provenance._replace(
            baseline=f"{match.score} in {self.title}, unpaired",
            notes=(*table.provenance.notes, self.note),
        )
        if match.with_curves and not table.is_by_slice and table.curves:
            table.curves[0] = table.curves[0]._replace(baseline=match.with_curves)
        names = filter(table.has, plan.compared)
        baselines = {name: Baseline(take_or_nan(match.estimates[name], rows)) for name in names}
        yield from compare(table, baselines, plan)
        if not table.is_by_slice:
            table.baseline_sizes = match.sizes
            yield from map(table.attach, self._mismatches(table, match, plan.settings))

    def _mismatches(
        self, overall: ResultTable, match: ReferenceTable, settings: Settings
    ) -> Iterator[Diagnostic]:
        """Yield diagnostics if the baseline has slices that the input lacks, or another label."""
        gates = settings.comparing_gates
        input_groups = {OVERALL, *map(normal_slice_name, overall.all_slices)}
        lost = [
            quote(group) for group in match.groups if normal_slice_name(group) not in input_groups
        ]
        if lost and settings.by:
            warning = diagnose("lost_slices", baseline=self.title, slices=listing(lost, 3))
            yield warning.blocking(gate for gate in gates if _covers_all_slices(gate.scope))
        # Two plain names for the label, such as `label` and `y_true`, mean the same.
        labels = match.stored_label or overall.provenance.label, overall.provenance.label
        if labels[0] != labels[1] and min(map(label_rank, labels)) < 2:
            stored, current = (f"with the label {quote(label)}" for label in labels)
            mismatch = diagnose("other_classes", report=self.title, theirs=stored, ours=current)
            yield mismatch.blocking(gates)

    def _match(self, table: ResultTable) -> ReferenceTable:
        """Return the one baseline for `table`, by class, then score, then file; else InputError."""
        file, score, _, class_name = table.identity
        pattern = self.typed_score
        is_binary = not table.provenance.is_in_class_set
        if is_binary and any(candidate.class_name in AVERAGES for candidate in self.tables):
            is_binary = False
        matches = [
            candidate
            for candidate in self.tables
            if _is_same_class(candidate.class_name, class_name, is_binary)
        ]
        if not matches:
            classes = listing(dict.fromkeys(candidate.class_name for candidate in self.tables))
            cause = f"no result for the class {quote(class_name)}, only for {classes}"
            raise InputError(self.title, cause)
        if pattern is not None:
            matches = [
                candidate for candidate in matches if matches_pattern(candidate.score, pattern)
            ]
        matches = [candidate for candidate in matches if candidate.score == score] or matches
        matches = [
            candidate for candidate in matches if normpath(candidate.file) == normpath(file)
        ] or matches
        if len(matches) == 1:
            return matches[0]
        scores = listing(
            dict.fromkeys(
                f"{candidate.score} of {candidate.file}" for candidate in matches or self.tables
            ),
            4,
        )
        advice = "choose with --baseline-score"
        if matches and len({candidate.score for candidate in matches}) == 1:
            advice = "give the input one of those paths, or store a report of one file"
        cause = f"no one baseline for {quote(pattern or score)} among {scores}; {advice}"
        raise InputError(self.title, cause)


def compare_unpaired(
    table: ResultTable, plan: EvaluationPlan, reference: Reference | None
) -> list[Diagnostic]:
    """Compare `table` with the baseline slice or the reference, if any, and return warnings."""
    if plan.settings.baseline_slice:
        return list(compare_slices(table, plan))
    return list(reference.compare(table, plan)) if reference else []


def _covers_all_slices(scope: str) -> bool:
    return scope != OVERALL and ("=" not in scope or scope.lower().startswith("class="))


def _is_same_class(first: str, second: str, is_binary: bool) -> bool:
    """Return whether two class names match. In a binary task, `yes` also matches `1`."""
    first_key, second_key = class_key(first), class_key(second)
    return first_key == second_key or (
        is_binary
        and polarity(first_key) is not None
        and polarity(first_key) == polarity(second_key)
    )


def read_report(source: Source) -> Report | None:
    """Return the parsed JSON report, or None if the file is something else, such as predictions."""
    with source.open() as stream:
        start = stream.read(200)
        if not _REPORT_START.match(start.decode(json.detect_encoding(start), "ignore")):
            return None
        with suppress(ValueError, RecursionError):
            report = json.loads(start + stream.read())
            if report.keys() >= {"schema", "settings", "results"}:
                return dict(report)
    return None


@contextmanager
def reading_report(report: Report, title: str) -> Iterator[None]:
    """Raise InputError if a report is too new or empty, or proves damaged as it is read."""
    if not isinstance(report["schema"], int) or report["schema"] > SCHEMA:
        raise InputError(title, f"a report of schema {report['schema']} needs a later rocpr")
    if not report["results"]:
        raise InputError(title, "the report holds no results")
    try:
        yield
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise InputError(title, f"the report is damaged ({error!r})") from None


def reference_from_report(report: Report, title: str, plan: EvaluationPlan) -> Reference:
    """Build a reference from a stored report. Raise InputError if it is damaged or incomparable."""
    with reading_report(report, title):
        warnings = tuple(_check_settings(report["settings"], title, plan))
        by_model: dict[tuple[str, str, str], list[Report]] = defaultdict(list)
        for result in report["results"]:
            by_model[result["file"], result["score"], result["class"]].append(result)
        tables = [
            ReferenceTable(
                *identity,
                [result["group"] for result in results],
                {
                    name: _stored_estimate(results, name, report["settings"], plan)
                    for name in plan.compared
                },
                _stored_sizes(results[0]),
                results[0].get("input", {}).get("label"),
            )
            for identity, results in by_model.items()
        ]
    note = (
        f"{title} is a stored report, so the tests are unpaired; its predictions give sharper ones"
    )
    return Reference(title, tables, note, warnings, plan.settings.baseline_score)


def _stored_sizes(overall: Report) -> ClassSizes:
    stored = overall | overall.get("input", {})
    return ClassSizes(*(float(stored.get(key) or "nan") for key in ClassSizes._fields))


def _stored_estimate(
    results: list[Report], name: Name, stored: Report, plan: EvaluationPlan
) -> Estimate:
    """Read one estimate from a report's results, rescaling its interval to this run's confidence.

    `stored` is the report's settings.
    """

    def column(name: Name) -> Array:
        key = str(name)
        if key not in results[0]:  # a threshold's sign does not change it
            key = key.replace("@+", "@")
        return np.array([result.get(key) for result in results], float)

    fields = map(name.with_field, ("", "se", "low", "high"))
    values = {field: column(field) for field in (ROWS, POSITIVES, *fields)}
    estimate = estimate_of(values, name, None, stored["confidence"])
    stored_z = normal_quantile(stored["confidence"])
    z = normal_quantile(plan.settings.confidence)
    with np.errstate(all="ignore"):
        implied = _implied_se(name, estimate, stored_z, stored["interval"])
    se = estimate.se
    # Under these options the interval has Student's t in it, which the stored error lacks.
    has_t = any(map(stored.get, ("cluster", "runs", "folds")))
    se = np.fmax(se, implied) if has_t else np.where(np.isnan(se), implied, se)
    below, above = (
        np.where(np.isnan(margin), se, margin / stored_z) * z
        for margin in (estimate.below, estimate.above)
    )
    return estimate._replace(se=se, below=below, above=above)


def _implied_se(name: Name, estimate: Estimate, z: float, method: str) -> Array:
    """Return the standard error that a stored interval implies, given its `--interval` method."""
    value, below, above = estimate.value, estimate.below, estimate.above
    se = np.fmax(below, above) / z  # the other side may have been cut off at a limit
    if name.definition.influence != "auc" or method not in ("logit", "auto"):
        return se
    minimum, maximum = name.definition.limits
    share = (value - minimum) / (maximum - minimum)
    # Under auto, only the end towards the nearer limit is sure to be that of the logit scale.
    end = share + np.where(share > 0.5, above, -below) / (maximum - minimum)
    on_logit = abs(np.log(share / (1 - share) * (1 - end) / end)) / z
    exact = on_logit * share * (1 - share) * (maximum - minimum)
    return np.where(np.isfinite(exact), exact, se)


def _check_settings(stored: Report, title: str, plan: EvaluationPlan) -> Iterator[Diagnostic]:
    """Raise InputError if the report's settings make it incomparable; yield lesser differences."""
    settings = plan.settings
    if stored["prevalence"] != settings.prevalence:
        raise _incomparable(title, "--prevalence", stored["prevalence"], settings.prevalence)
    if bool(stored["weight"]) != bool(settings.weight):
        raise _incomparable(title, "--weight", stored["weight"], settings.weight)
    if any(name.definition.is_count for name in plan.compared):  # then those of one fold
        check_switch(stored, "folds", settings, title)
    at_points = [name for name in plan.compared if name.definition.kind == "point"]
    if any(name.measure == "threshold" or not name.is_at_chosen_point for name in at_points):
        check_switch(stored, "logits", settings, title)
    if any(name.is_at_chosen_point for name in at_points):
        check_switch(stored, "tune_on", settings, title)
        check_switch(stored, "shared_threshold", settings, title)
    if set(stored["where"]) != set(map(str, settings.where)):
        stored_filter = " and ".join(stored["where"]) or "every row"
        yield diagnose("other_filter", report=title, where=stored_filter)
    if stored["negative"] != settings.negative:
        with_stored, with_current = (
            _describe_option("--negative", value)
            for value in (stored["negative"], settings.negative)
        )
        mismatch = diagnose("other_classes", report=title, theirs=with_stored, ours=with_current)
        yield mismatch.blocking(settings.comparing_gates)


def check_switch(stored: Report, option: str, settings: Settings, title: str) -> None:
    """Raise InputError if `option` is set in only one of the report and this run."""
    key = option.replace("_", "-")
    if bool(stored.get(key)) != bool(getattr(settings, option)):
        raise _incomparable(title, f"--{key}", stored.get(key), getattr(settings, option))


def _incomparable(title: str, flag: str, stored: object, current: object) -> InputError:
    with_stored, with_current = _describe_option(flag, stored), _describe_option(flag, current)
    return InputError(
        title,
        f"it was made {with_stored} and this run {with_current}, so their values differ in kind",
    )


def _describe_option(flag: str, value: object) -> str:
    """Return a phrase such as "with --weight w" or "without --weight"."""
    return f"with {flag} {value}".removesuffix(" True") if value else f"without {flag}"
