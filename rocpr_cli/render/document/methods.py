"""Name the method of each interval and test in a report, in words that a paper can cite."""

from collections import defaultdict

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.methods import interval_method
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.render.document.classes import is_informative
from rocpr_cli.render.document.model import Section
from rocpr_cli.render.document.summary import measure_title
from rocpr_cli.request.names import AUC, CROSS_ENTROPY, TOP5, Name
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.prose import listing

_DELONG, _INFLUENCE = "DeLong et al. (1988)", "Efron (1982)"
_WILSON, _MCNEMAR = "Wilson (1927)", "McNemar's exact test"
_STANDARD = {
    "ap": "the logit method (Boyd et al. 2013)",
    "lr_pos": "the log method (Simel et al. 1991)",
    "lr_neg": "the log method (Simel et al. 1991)",
    "dor": "Woolf (1955)",
    "calibration_slope": "Wald's method in a logistic regression",
    "calibration_intercept": "Wald's method in a logistic regression",
}


def methods(evaluation: Evaluation) -> dict[Name, str]:
    """Return the method of each interval and each test, by its `low` or its `p`."""
    plan = evaluation.plan
    describe = {"low": _interval, "p": _test}
    pairs = (
        (name, describe[name.field](name.estimate, plan))
        for name in evaluation.names
        if name.field in describe
    )
    return {name: method for name, method in pairs if method}


def methods_section(evaluation: Evaluation) -> list[Section]:
    """Build the line that names the methods, with the measures that share one listed together."""
    settings, models = evaluation.settings, evaluation.results.whole_models
    titles: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    tests_only_auc = settings.find_slices and settings.compares_slices
    for name, method in methods(evaluation).items():
        if tests_only_auc and name.field == "p" and name.estimate != AUC:
            continue
        if name.estimate != TOP5 or any(is_informative(TOP5, model) for model in models):
            titles[name.field][method][measure_title(name.measure, settings)] = None
    sentences = []
    for field, by_method in titles.items():
        parts = [f"{listing(measures, 8)} by {method}" for method, measures in by_method.items()]
        if field == "low" and settings.interval_style.remark:
            parts.append(settings.interval_style.remark)
        sentences.append(f"{'Intervals' if field == 'low' else 'Tests'}: {'; '.join(parts)}.")
    is_chosen_here = not settings.tune_on and any(point.is_chosen for point in settings.at)
    if settings.interval_style.is_published and is_chosen_here:
        sentences.append("A threshold chosen on these rows is treated as fixed.")
    if settings.cluster and sentences:
        sentences.append("Variances allow for the clusters.")
    return [Section("", [], [], " ".join(sentences))] if sentences else []


def _over_runs(settings: Settings) -> str:
    if settings.folds:
        return "the corrected t (Nadeau and Bengio 2003)"
    return "Obuchowski and Rockette (1995) and Hillis (2007)" if settings.runs else ""


def _bootstrap(name: Name, settings: Settings) -> str:
    is_corrected = name.is_at_chosen_point and not settings.tune_on and name.measure != "threshold"
    correction = ", corrected for optimism (Efron 1983)" if is_corrected else ""
    return f"the percentile bootstrap{correction}"


def _interval(name: Name, plan: EvaluationPlan) -> str:
    """Return the method of an estimate's interval, or "" if it has none."""
    settings = plan.settings
    method = interval_method(name, settings)
    if method is None:
        return ""
    if settings.run_columns:
        return _over_runs(settings)
    if name == CROSS_ENTROPY:
        return "a mean's standard error"
    if method == "bootstrap":
        return _bootstrap(name, settings)
    if method == "standard":
        return _STANDARD.get(name.measure, _WILSON)
    if method == "wilson":
        return "MOVER-R (Donner and Zou 2012)" if name.definition.is_ratio else _WILSON
    if method == "inversion":
        return "inverting Wilson's interval (Woodruff 1952)"
    return _DELONG if name.definition.influence == "auc" else _INFLUENCE


def _test(name: Name, plan: EvaluationPlan) -> str:
    """Return the method of the test of an estimate's difference from the baseline."""
    settings, is_auc = plan.settings, name.definition.influence == "auc"
    if not settings.is_paired:
        return "Welch's t" if is_auc else "combining the two intervals (Newcombe 1998)"
    if settings.run_columns:
        return _over_runs(settings)
    if name.is_of_whole_model:
        return "a paired normal test" if name == CROSS_ENTROPY else _MCNEMAR
    method = plan.test_of(name)
    if method == "mcnemar":
        return f"{_MCNEMAR}, with the interval of Bonett and Price (2012)"
    if method == "bootstrap":
        return _bootstrap(name, settings)
    return _DELONG if is_auc else _INFLUENCE
