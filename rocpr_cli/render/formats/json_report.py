"""The JSON report. `data/report.schema.json` describes it."""

import json
from collections.abc import Iterator
from itertools import islice
from math import isfinite, isnan
from typing import Any

from rocpr_cli.analysis.estimates import OperatingPoint
from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.plan import DEFAULT_POINT_MEASURES
from rocpr_cli.analysis.result import FoundSlices, Result
from rocpr_cli.render.document.methods import methods
from rocpr_cli.render.document.titles import Titles
from rocpr_cli.request.measures import CONFUSION_CELLS, IDENTITY_FIELDS
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.version import SCHEMA, VERSION

_NO_EFFECT_ON_VALUES = (
    "jobs",
    "memory",
    "scheduler",
    "aliases",
    "cost_points",
)
_ITEMS_PER_CHUNK = 200


def render(evaluation: Evaluation, digits: int) -> Iterator[str]:
    """Yield the JSON report in chunks. Numbers have full precision, whatever `digits` is.

    The whole text would take many times the memory of the results.
    """
    report = {
        "schema": SCHEMA,
        "version": VERSION,
        "passed": evaluation.passed,
        "settings": _settings_record(evaluation.settings),
        "results": _result_records(evaluation),
        "metrics": _metrics(evaluation),
        "methods": {str(name): method for name, method in methods(evaluation).items()},
        "checks": check_records(evaluation),
        "warnings": warning_records(evaluation),
        "errors": error_records(evaluation),
    }
    separator = "{"
    for key, value in report.items():
        yield f'{separator}\n  "{key}": '
        yield from _dump_array(value) if isinstance(value, Iterator) else [_dump(value, 1)]
        separator = ","
    yield "\n}\n"


def check_records(evaluation: Evaluation) -> Iterator[dict[str, Any]]:
    """Yield the entries of the report's `checks`: one for each gate on each result."""
    for check in evaluation.checks:
        yield (
            {
                "check": check.gate,
                "kind": "require" if check.requirement else "no-regression",
                "name": str(check.name),
                **dict(zip(IDENTITY_FIELDS, check.result.identity, strict=True)),
                "value": _json_safe(check.value),
                "bound": _json_safe(check.bound),
                **({} if check.requirement else {"p_holm": _json_safe(check.p)}),
                "passed": check.passed,
                **({"reason": check.reason} if check.reason else {}),
            }
        )


def warning_records(evaluation: Evaluation) -> Iterator[dict[str, Any]]:
    """Yield the entries of the report's `warnings`: one for each result that a warning is about."""
    for warning in evaluation.warnings:
        for identity in warning.about if warning.about else [(warning.file, None, None, None)]:
            subject = dict(zip(IDENTITY_FIELDS, identity, strict=True))
            yield {"code": warning.code, "message": warning.message, **subject}


def error_records(evaluation: Evaluation) -> list[dict[str, Any]]:
    """Return the entries of the report's `errors`: one for each file that could not be scored."""
    return [{"file": error.file, "message": str(error)} for error in evaluation.errors]


def _settings_record(settings: Settings) -> dict[str, Any]:
    """Return the settings that affect values, by long flag name."""
    return {
        name.replace("_", "-"): list(map(str, value)) if isinstance(value, tuple) else value
        for name, value in vars(settings).items()
        if name not in _NO_EFFECT_ON_VALUES
    }


def _result_records(evaluation: Evaluation) -> Iterator[dict[str, Any]]:
    settings, results = evaluation.settings, evaluation.results
    keys = list(map(str, evaluation.names))
    shown_points = {name.point for name in evaluation.plan.shown}
    for result, values in zip(results, results.rows(evaluation.names), strict=True):
        record = dict(zip(keys, map(_json_safe, values), strict=True))
        if not result.is_slice:
            record["input"] = _input_record(result)
        if search := result.table.search:
            record["search"] = {
                "columns": search.columns,
                "slices": search.slices,
                "rows": search.rows,
            }
        if isinstance(found := result.table.groups, FoundSlices):
            rest = _json_safe(found.other_aucs[result.row])
            record["found"] = {"where": found.filters[result.row], "auc_without": rest}
        if runs := result.table.runs:
            record["by_run"] = [
                {"run": run}
                | {
                    str(name): _json_safe(area.item(index, result.row))
                    for name, area in runs.areas.items()
                }
                for index, run in enumerate(runs.names)
            ]
        if settings.reweighted or settings.tune_on:
            record["points"] = {
                str(point): _point_record(operating, settings)
                for point, operating in result.points.items()
                if point in shown_points
            }
        yield record


def _point_record(operating: OperatingPoint, settings: Settings) -> dict[str, Any]:
    """Return a point's unweighted confusion matrix and its values on the tuning file, if any."""
    record: dict[str, Any] = {}
    chosen, totals = operating.chosen, operating.totals
    if settings.reweighted and chosen.exists:
        tp, fp = chosen.pos.rows, chosen.neg.rows
        rows = tp, fp, totals.pos.rows - tp, totals.neg.rows - fp
        record["rows"] = dict(
            zip(CONFUSION_CELLS, rows if operating.runs else map(int, rows), strict=True)
        )
    if settings.tune_on and operating.tuned:
        measures = (*DEFAULT_POINT_MEASURES[1:], "fpr", *CONFUSION_CELLS)
        record["tuning"] = {
            measure: _json_safe(operating.tuned.value(measure)) for measure in measures
        }
    return record


def _input_record(result: Result) -> dict[str, Any]:
    """Return how a result's input was read: its label column, classes, baseline and notes."""
    provenance, sizes = result.provenance, result.table.class_sizes
    return {
        "label": provenance.label,
        "positive": provenance.positive,
        "negative": provenance.negative.spellings() if provenance.negative else [],
        "lower_is_positive": provenance.lower_is_positive,
        "score_range": []
        if result.table.totals is None
        else list(map(_json_safe, provenance.score_range)),
        "total_weight": _json_safe(sizes.total_weight),
        "total_price": _json_safe(sizes.total_price),
        "baseline": provenance.baseline,
        "notes": list(provenance.notes),
    }


def _metrics(evaluation: Evaluation) -> dict[str, Any]:
    """Return the overall results' estimates by title, for DVC, whose metrics skip arrays."""
    titles = Titles(evaluation.results.tables)
    names = [
        name
        for name in evaluation.names
        if not name.field and name.definition.better and not name.definition.is_count
    ]
    keys = {str(name): name for name in names}
    return {
        titles.full(result.identity): {
            key: _json_safe(result.number(name))
            for key, name in keys.items()
            if result.table.has(name)
        }
        for result in evaluation.results.overall
    }


def _json_safe(value: Any) -> Any:
    """Replace the floats that JSON lacks: NaN with None, and infinities with "inf" or "-inf"."""
    if isinstance(value, float) and not isfinite(value):
        return None if isnan(value) else str(value)
    return value


def _dump(value: Any, depth: int) -> str:
    """Serialise a value, indented to stand `depth` levels deep in the report."""
    text = json.dumps(value, indent=2, allow_nan=False, ensure_ascii=False)
    return text.replace("\n", "\n" + "  " * depth)


def _dump_array(items: Iterator[Any]) -> Iterator[str]:
    """Serialise one of the report's top-level arrays, a batch of items at a time."""
    separator = "["
    while batch := list(islice(items, _ITEMS_PER_CHUNK)):
        yield separator + _dump(batch, 1).removeprefix("[").removesuffix("\n  ]")
        separator = ","
    yield "[]" if separator == "[" else "\n  ]"
