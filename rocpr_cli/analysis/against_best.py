"""Chooses the baseline for `--against-best`: the model with the highest AUC.

A first run ranks the models, and a second compares each with the winner. `pipeline.py` repeats the
second run if another model wins on the rows that the two share.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rocpr_cli.analysis.plan import EvaluationPlan, plan_evaluation
from rocpr_cli.analysis.result import Identity, Result, Results
from rocpr_cli.inputs.opening import InputSpec
from rocpr_cli.request.names import AUC
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.thresholds.choice import ROUNDING
from rocpr_cli.support.errors import UsageError


def ranking_plan(plan: EvaluationPlan) -> EvaluationPlan:
    """Return the plan of the first run, which needs only each model's overall AUC."""
    settings = plan.settings.without_comparisons()
    return plan_evaluation(
        replace(settings, by=(), min_rows=0, shared_threshold=False, tune_on=None)
    )


def models_of(results: Results, settings: Settings) -> list[Result]:
    """Return one overall result for each model. For a multiclass model it is the first average."""
    return [
        result
        for result in results.overall
        if not result.provenance.is_in_class_set
        or (result.table.is_average and result.identity.class_name == settings.average[0])
    ]


def best_model(ranked: Results, file_count: int, settings: Settings) -> Identity:
    """Return the identity of the model with the highest AUC. An undefined AUC ranks last."""
    models = models_of(ranked, settings)
    if len(models) < 2 and file_count < 2:
        raise UsageError("--against-best needs several models: name more scores, or more files")
    return max(models, key=lambda result: np.nan_to_num(result.number(AUC), nan=-1)).identity


def challenger(compared: Results, settings: Settings, tried: Sequence[Identity]) -> Identity | None:
    """Return an untried model that beats the baseline on the rows they share, if there is one.

    That can happen when the models lack scores for different rows.
    """
    gains = {
        model.identity: gain
        for model in models_of(compared, settings)
        if (gain := model.number(AUC.with_field("delta"))) > ROUNDING
    }
    if gains and gains.keys() <= set(tried):
        raise UsageError(
            "no model is best, as each lacks scores for other rows; use --where to keep the rows"
            " that all have"
        )
    return max(
        (identity for identity in gains if identity not in tried),
        key=gains.__getitem__,
        default=None,
    )


def baseline_settings(
    best: Identity, specs: Sequence[InputSpec], settings: Settings
) -> tuple[Settings, InputSpec | None]:
    """Return settings with `best` as the baseline, and its input if there are several inputs."""
    file, score = best.file, best.score
    column = None if score == "*" else score.removesuffix("[*]")
    if len(specs) == 1:
        return replace(settings, baseline_score=column), None
    spec = next(spec for spec in specs if spec.name == file)
    return replace(settings, baseline=file, baseline_score=column), spec
