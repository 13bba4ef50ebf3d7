"""A JSON report of this or an earlier release, read back as a baseline."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.reference import Reference, ReferenceTable
from rocpr_cli.analysis.result import ClassSizes
from rocpr_cli.analysis.unpaired import estimate_of
from rocpr_cli.inputs.files.sources import Source
from rocpr_cli.request.names import POSITIVES, ROWS, Name
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.inference.unpaired import Estimate
from rocpr_cli.stats.inference.wilson import normal_quantile
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.version import SCHEMA

Report = dict[str, Any]
_OPENING = re.compile(r'\W*\{\s*"(?:schema|version|passed|settings|results|checks)"')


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
    value, se, below, above, freedom = estimate_of(values, name, None, stored["confidence"])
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
    return Estimate(value, se, below, above, freedom)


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
