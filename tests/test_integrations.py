"""The library beside the real scikit-learn and MLflow."""

import numpy as np
import pandas as pd
import pytest
from mlflow.utils.validation import _validate_metric
from reference import sample
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, average_precision_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.svm import SVC, LinearSVC

from rocpr_cli import InputError, UsageError, evaluate, scorer


def data(classes):
    features, codes = make_classification(
        240, 8, n_informative=5, n_classes=len(classes), random_state=0
    )
    return features, np.take(classes, codes)


@pytest.mark.parametrize(
    ("classes", "model", "ours", "theirs"),
    [
        (["ham", "spam"], LogisticRegression(), "auc", "roc_auc"),
        ([0, 1], LogisticRegression(), "ap", "average_precision"),
        ([1, 2], LogisticRegression(), "logloss", "neg_log_loss"),
        ([False, True], LogisticRegression(), "f1@0.5", "f1"),
        (["b", "a"], LinearSVC(), "auc", "roc_auc"),
        (["owl", "cat", "dog"], LogisticRegression(), "auc", "roc_auc_ovr"),
        ([10, 20, 5], LogisticRegression(), "cross_entropy", "neg_log_loss"),
        (["a, b", "a*", "1.5"], LinearSVC(), "top1", "accuracy"),
        ([0, 1, 2], LinearSVC(), "f1@argmax", "f1_macro"),
    ],
    ids=str,
)
def test_a_scorer_agrees_with_scikit_learns(classes, model, ours, theirs):
    scores = (
        cross_val_score(model, *data(classes), scoring=scoring, error_score="raise")
        for scoring in (scorer(ours), theirs)
    )
    np.testing.assert_allclose(*scores)


def test_a_grid_search_in_parallel_with_weights():
    features, labels = data(["no", "yes"])
    weights = np.random.default_rng(0).uniform(0.5, 2, len(labels))
    scoring = {
        "ours": scorer("auc"),
        "theirs": "roc_auc",
        "recall": scorer("recall@fpr=0.1", positive="no"),
    }
    search = GridSearchCV(
        LogisticRegression(),
        {"C": [0.001, 1]},
        scoring=scoring,
        refit="ours",
        n_jobs=2,
        error_score="raise",
    )
    results = search.fit(features, labels, sample_weight=weights).cv_results_
    np.testing.assert_allclose(results["mean_test_ours"], results["mean_test_theirs"])
    assert (results["mean_test_recall"] > 0.2).all()


def test_a_margin_serves_either_class_but_scores_of_pairs_are_refused():
    features, labels = data(["fraud", "normal"])
    model = LinearSVC().fit(features, labels)
    ap = average_precision_score(labels == "fraud", -model.decision_function(features))
    assert scorer("ap", positive="fraud")(model, features, labels) == pytest.approx(ap)
    features, labels = data([0, 1, 2])
    with pytest.raises(UsageError, match="ovr"):
        scorer("auc")(SVC(decision_function_shape="ovo").fit(features, labels), features, labels)


def test_metrics_have_the_cost_that_the_table_shows():
    report = evaluate([1, 0, 1, 0], [0.9, 0.6, 0.5, 0.1], at="cost=2:7")
    assert report.metrics()["cost_at_cost_2_7"] == 2


@pytest.mark.parametrize("name", ["threshold", "oe", "auc.se", "aucc", "auc.p"])
def test_a_scorer_needs_a_better_direction(name):
    with pytest.raises(UsageError):
        scorer(name)


@pytest.mark.parametrize("classes", [["owl", "cat", "dog"], [3, 1, 2], ["spam", "ham"]], ids=str)
@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame, np.ndarray.tolist])
def test_classes_name_the_columns_in_any_order(classes, wrap):
    features, labels = data(classes)
    model = LogisticRegression().fit(features, labels)
    scores = model.predict_proba(features)
    report = evaluate(
        labels,
        wrap(scores[:, ::-1]),
        classes=model.classes_[::-1],
        baseline=wrap(scores[:, ::-1] ** 2),
    )
    for result in report.results[: len(classes) if len(classes) > 2 else 1]:
        column = list(map(str, model.classes_)).index(result["class"])
        auc = roc_auc_score(labels == model.classes_[column], scores[:, column])
        assert (result["auc"], result["auc.baseline"]) == pytest.approx((auc, auc))
    if len(classes) > 2:
        assert report["top1"] == pytest.approx(accuracy_score(labels, model.predict(features)))


def test_a_known_positive_class_may_come_first():
    report = evaluate(["case", "control"], [[0.8, 0.2], [0.4, 0.6]], classes=["case", "control"])
    assert (report["class"], report["threshold"]) == ("case", 0.8)


def test_classes_must_fit_the_matrix():
    with pytest.raises(UsageError, match="3 columns"):
        evaluate(["a", "b"], [[0.2, 0.8], [0.6, 0.4]], classes=["a", "b", "c"])


def test_mlflow_takes_every_metric():
    names = ["São Paulo", "São_Paulo", "a/b", "..", "", "x" * 300, "x" * 301, "50%"]
    frame = sample(0, 800).assign(
        city=np.resize(names, 800), **{"../old score": sample(1, 800).score}
    )
    options = {"by": "city", "at": [-0.5, "top=5%", "cost=1:2"], "measure": "pauc@fpr=0.1"}
    report = evaluate(frame, score=["score", "../old score"], **options)
    metrics = report.metrics()
    for key, value in metrics.items():
        _validate_metric(key, value, 0, 0)
    costs = 3 * len(report.results)  # at each point, as the table shows them
    assert len(metrics) == report.to_frame().select_dtypes("number").count().sum() + costs
    assert metrics["score/auc"] == report.results[0]["auc"]
    assert metrics["score/city_a_b/rows"] == 100


def test_a_scorer_refuses_a_percentage_on_scores_that_are_not_probabilities():
    features, labels = make_classification(200, class_sep=3, random_state=0)
    model = SVC(kernel="linear").fit(features, labels)
    with pytest.raises(InputError, match="own units"):
        scorer("recall@60%")(model, features, labels)


def test_a_decision_function_is_cut_at_0_and_not_at_a_half():
    features, labels = make_classification(200, class_sep=0.5, random_state=0)
    model = SVC().fit(features, labels)
    accuracy = accuracy_score(labels, model.predict(features))
    assert scorer("accuracy@0")(model, features, labels) == pytest.approx(accuracy)
    with pytest.raises(UsageError, match="write accuracy@0"):
        scorer("accuracy@0.5")(model, features, labels)


def test_a_scorer_counts_a_class_called_none():
    features, labels = make_classification(200, random_state=0)
    model = LogisticRegression().fit(features, names := np.take(["None", "Sick"], labels))
    auc = roc_auc_score(labels, model.decision_function(features))
    assert scorer("auc")(model, features, names) == pytest.approx(auc)
