"""Build the section on runs or folds: each one's AUC, and where the uncertainty comes from."""

from math import isnan

import numpy as np

from rocpr_cli.analysis.against_best import models_of
from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.result import Result, RunValues
from rocpr_cli.render.common import formatting
from rocpr_cli.render.document.model import Cell, Grid, Section
from rocpr_cli.render.document.titles import Titles
from rocpr_cli.request.names import AUC

_BASELINE, _DELTA = AUC.with_field("baseline"), AUC.with_field("delta")
_MAX_MODELS = 4
_MAX_RUNS = 15
_ENDS = 3  # of too many runs to list, so many of the lowest and of the highest are shown
_MOSTLY = 0.65  # of the variance


def run_sections(evaluation: Evaluation, digits: int) -> list[Section]:
    """Build a section for each data set whose models are means, up to `_MAX_MODELS` in all."""
    models = models_of(evaluation.results, evaluation.settings)
    models = [model for model in models if model.table.runs and not model.table.pools_models]
    by_file: dict[str, list[Result]] = {}
    for model in sorted(models, key=lambda model: -np.nan_to_num(model.number(AUC)))[:_MAX_MODELS]:
        by_file.setdefault(model.identity.file, []).append(model)
    return [_section(shown, len(models) == 1, evaluation, digits) for shown in by_file.values()]


def _section(models: list[Result], is_only: bool, evaluation: Evaluation, digits: int) -> Section:
    noun, titles = evaluation.settings.run_noun, Titles.of(evaluation)
    runs = {titles.model(model.identity): model.table.runs for model in models if model.table.runs}
    first = next(iter(runs.values()))
    columns = {title: values.areas[AUC][:, 0] for title, values in runs.items()}
    lines = [_uncertainty_line(title, values) for title, values in runs.items()]
    if is_only:
        title = f"{models[0].identity.class_name} AUC" if models[0].table.is_average else "AUC"
        columns, lines = {title: first.areas[AUC][:, 0]}, [_uncertainty_line("the mean", first)]
        if _BASELINE in first.areas and evaluation.settings.is_paired:
            columns["Baseline"] = first.areas[_BASELINE][:, 0]
    if (settings := evaluation.settings).folds:
        lines = ["The intervals allow for the training rows that folds share."]
        if not (settings.runs or settings.id or settings.cluster):
            lines.append("They take each row to be in one fold. If rows recur, add --id or --runs.")

    shown, footer = list(range(len(first.names))), ""
    if len(shown) > _MAX_RUNS:
        footer = f"The {_ENDS} lowest and highest of {len(shown):,} are shown; -f json lists all."
        ranked = first.areas[AUC][:, 0].argsort(kind="stable").tolist()
        shown = ranked[:_ENDS] + ranked[-_ENDS:]
    rows = [
        [
            Cell(first.names[run]),
            *(Cell(formatting.decimal(aucs[run], digits)) for aucs in columns.values()),
        ]
        for run in shown
    ]
    grid = Grid(["", *columns], rows)
    return Section(f"AUC of each {noun}", list(filter(None, lines)), [grid], footer)


def _uncertainty_line(model: str, runs: RunValues) -> str:
    """Say how much of the variance comes from the runs: that of any change, or else of the AUC."""
    shares = {name: share.item() for name, share in runs.variance_shares.items()}
    defined = [name for name in (_DELTA, AUC) if name in shares and not isnan(shares[name])]
    if not defined:
        return ""
    share = shares[defined[0]]
    if defined[0] == _DELTA:
        model = "the change" if model == "the mean" else f"the change of {model}"
    remedy = "more of either would help"
    if not 1 - _MOSTLY <= share <= _MOSTLY:
        remedy = f"more {'runs' if share > _MOSTLY else 'rows'} would help most"
    percent = round(100 * share)
    return (
        f"Of the uncertainty in {model}, {percent}% comes from the runs and {100 - percent}% from"
        f" the test rows, so {remedy}."
    )
