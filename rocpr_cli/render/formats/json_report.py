"""The JSON report. `data/report.schema.json` describes it."""

import json
from collections.abc import Iterator
from itertools import islice
from math import isfinite, isnan
from typing import Any

from rocpr_cli.analysis.estimates import OperatingPoint
from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.plan import AT_EACH_POINT
from rocpr_cli.analysis.result import Result
from rocpr_cli.render.document.titles import Titles
from rocpr_cli.request.measures import CELLS, IDENTITY
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.version import SCHEMA, VERSION

_NO_EFFECT_ON_VALUES = ("jobs", "memory", "scheduler")
_ITEMS_AT_ONCE = 200


def strict(value: Any) -> Any:
    if isinstance(value, float) and not isfinite(value):
        return None if isnan(value) else str(value)
    return value


def _settings(settings: Settings) -> dict[str, Any]:
    described = {
        name: value for name, value in vars(settings).items() if name not in _NO_EFFECT_ON_VALUES
    }
    return {
        name.replace("_", "-"): list(map(str, value)) if isinstance(value, tuple) else value
        for name, value in described.items()
    }


def _point(operating: OperatingPoint, settings: Settings) -> dict[str, Any]:
    described: dict[str, Any] = {}
    chosen, totals = operating.chosen, operating.totals
    if settings.reweighted and chosen.exists:
        tp, fp = chosen.pos.rows, chosen.neg.rows
        rows = tp, fp, totals.pos.rows - tp, totals.neg.rows - fp
        described["rows"] = dict(zip(CELLS, map(int, rows), strict=True))
    if settings.tune_on and operating.tuned:
        measures = (*AT_EACH_POINT[1:], "fpr", *CELLS)
        described["tuning"] = {
            measure: strict(operating.tuned.value(measure)) for measure in measures
        }
    return described


def _results(evaluation: Evaluation) -> Iterator[dict[str, Any]]:
    settings, results = evaluation.settings, evaluation.results
    keys = list(map(str, evaluation.names))
    shown_points = {name.point for name in evaluation.plan.shown}
    for result, values in zip(results, results.rows(evaluation.names), strict=True):
        described = dict(zip(keys, map(strict, values), strict=True))
        if not result.is_slice:
            described["input"] = _input(result)
        if settings.reweighted or settings.tune_on:
            described["points"] = {
                str(point): _point(operating, settings)
                for point, operating in result.points.items()
                if point in shown_points
            }
        yield described


def _input(result: Result) -> dict[str, Any]:
    provenance = result.provenance
    return {
        "label": provenance.label,
        "positive": provenance.positive,
        "negative": provenance.negative.spellings() if provenance.negative else [],
        "baseline": provenance.baseline,
        "notes": list(provenance.notes),
    }


def _metrics(evaluation: Evaluation) -> dict[str, Any]:
    """The overall results again, keyed by name, because DVC's metrics skip arrays."""
    titles = Titles(evaluation.results.tables)
    names = [
        name
        for name in evaluation.names
        if not name.field and name.about.better and not name.about.is_count
    ]
    keys = {str(name): name for name in names}
    return {
        titles.full(result.identity): {
            key: strict(result.number(name)) for key, name in keys.items() if result.table.has(name)
        }
        for result in evaluation.results.overall
    }


def checks(evaluation: Evaluation) -> list[dict[str, Any]]:
    return list(_checks(evaluation))


def _checks(evaluation: Evaluation) -> Iterator[dict[str, Any]]:
    for check in evaluation.checks:
        yield (
            {
                "check": check.gate,
                "kind": "require" if check.requirement else "no-regression",
                "name": str(check.name),
                **dict(zip(IDENTITY, check.result.identity, strict=True)),
                "value": strict(check.value),
                "bound": strict(check.bound),
                **({} if check.requirement else {"p_holm": strict(check.p)}),
                "passed": check.passed,
                **({"reason": check.reason} if check.reason else {}),
            }
        )


def warnings(evaluation: Evaluation) -> list[dict[str, Any]]:
    return list(_warnings(evaluation))


def _warnings(evaluation: Evaluation) -> Iterator[dict[str, Any]]:
    for one in evaluation.warnings:
        for identity in one.about if one.about else [(one.file, None, None, None)]:
            subject = dict(zip(IDENTITY, identity, strict=True))
            yield {"code": one.code, "message": one.message, **subject}


def errors(evaluation: Evaluation) -> list[dict[str, Any]]:
    return [{"file": error.file, "message": str(error)} for error in evaluation.errors]


def _text(value: Any, depth: int) -> str:
    text = json.dumps(value, indent=2, allow_nan=False, ensure_ascii=False)
    return text.replace("\n", "\n" + "  " * depth)


def _array(items: Iterator[Any]) -> Iterator[str]:
    opening = "["
    while lot := list(islice(items, _ITEMS_AT_ONCE)):
        yield opening + _text(lot, 1).removeprefix("[").removesuffix("\n  ]")
        opening = ","
    yield "[]" if opening == "[" else "\n  ]"


def render(evaluation: Evaluation, digits: int) -> Iterator[str]:
    """In pieces, as the whole takes many times the memory of the results."""
    report = {
        "schema": SCHEMA,
        "version": VERSION,
        "passed": evaluation.passed,
        "settings": _settings(evaluation.settings),
        "results": _results(evaluation),
        "metrics": _metrics(evaluation),
        "checks": _checks(evaluation),
        "warnings": _warnings(evaluation),
        "errors": errors(evaluation),
    }
    opening = "{"
    for key, value in report.items():
        yield f'{opening}\n  "{key}": '
        yield from _array(value) if isinstance(value, Iterator) else [_text(value, 1)]
        opening = ","
    yield "\n}\n"
