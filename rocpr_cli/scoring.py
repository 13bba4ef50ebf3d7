"""`scorer`, which lets scikit-learn's searches and cross-validation use any of rocpr's measures."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rocpr_cli.analysis.against_best import models_of
from rocpr_cli.analysis.plan import plan_evaluation
from rocpr_cli.api import check_keywords, columns_and_options, specs_for
from rocpr_cli.inputs.in_memory import refuse_arrays, with_classes
from rocpr_cli.pipeline import run
from rocpr_cli.request.measures import LOWER
from rocpr_cli.request.names import INTERVAL_FIELDS
from rocpr_cli.request.options import merge_config
from rocpr_cli.request.points import Point
from rocpr_cli.request.settings import build_settings, check_name
from rocpr_cli.support.errors import UsageError
from rocpr_cli.support.progress import Progress


def scorer(name: str, **options: Any) -> "Scorer":
    """Return a scorer for the `scoring=` of scikit-learn's `GridSearchCV` and the like.

    It takes the scores from the estimator's `predict_proba`, or else its `decision_function`. A
    measure of which less is better is negated, as scikit-learn's own are.

    Parameters
    ----------
    name : str
        What to measure, such as "ap", "recall@fpr=0.01" or "f1@argmax". For several classes it is
        the first kind of `average`, which is macro by default. A bare "f1" is taken at Youden's
        threshold on each fold. To fix the threshold, write "f1@0.5" for probabilities or "f1@0" for
        a decision function. Unlike `predict`, these also flag a score that equals the threshold.
    **options
        Options of `evaluate`, such as `positive`, `prevalence` or `average`. Of two classes, the
        positive one is by default the estimator's second, as in scikit-learn, unless they are a
        known pair such as "case" and "control".

    Returns
    -------
    callable
        It takes `(estimator, X, y, sample_weight=None)`, and can be pickled for `n_jobs`.

    Raises
    ------
    UsageError
        If the name or an option is invalid, or neither direction of the measure is better.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from rocpr_cli import scorer
    >>> X, y = [[0], [1], [2], [3]], ["no", "yes", "no", "yes"]
    >>> scorer("auc")(LogisticRegression().fit(X, y), X, y)
    0.75
    """
    check_keywords(options)
    refuse_arrays(options)  # each fold has other rows
    settings = build_settings(merge_config(options))
    parsed = settings.parser.name(name)
    check_name(parsed, settings)
    if not parsed.definition.better or parsed.field not in ("", "oob", *INTERVAL_FIELDS[1:]):
        raise UsageError(f"a scorer needs a value of which more or less is better, unlike {name}")
    return Scorer(name, options)


@dataclass(frozen=True)
class Scorer:
    """Measures a fitted classifier on some rows. Make one with `scorer`."""

    name: str
    options: Mapping[str, Any]

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        predict = getattr(estimator, "predict_proba", None) or estimator.decision_function
        scores = np.asarray(predict(X))
        if scores.ndim == 1:  # a margin for the second class, and so against the first
            scores = np.column_stack((-scores, scores))
        elif not hasattr(estimator, "predict_proba") and _scores_pairs(estimator):
            raise UsageError("a scorer needs a score for each class: decision_function_shape='ovr'")
        options = {**self.options, "weight": sample_weight}
        scores, options = with_classes(scores, list(estimator.classes_), options)
        columns, converted = columns_and_options(y, scores, options, is_in_memory=True)
        settings = build_settings(converted)
        name = settings.parser.name(self.name)
        is_cut_at_half = name.point == Point("number", "0.5")
        if is_cut_at_half and not hasattr(estimator, "predict_proba"):
            raise UsageError(
                f"{name} is for probabilities, but the estimator has only a decision_function,"
                f" which decides at 0; write {name.measure}@0"
            )
        plan = plan_evaluation(settings, [name])
        evaluation = run(specs_for(None, columns, settings), plan, Progress(), may_spawn=False)
        value = models_of(evaluation.results, settings)[0].number(name)
        return -value if name.definition.better == LOWER else value

    def _accept_sample_weight(self) -> bool:
        """scikit-learn asks this of each scorer in a dict, before it passes them weights."""
        return True


def _scores_pairs(estimator: Any) -> bool:
    """Return whether an SVM gives a score for each pair of classes. Of three, there are three."""
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    return any(
        name.endswith("decision_function_shape") and value == "ovo"
        for name, value in parameters.items()
    )
