"""Every measure and point against scikit-learn and the exact reference."""

from math import isnan

import numpy as np
import pytest
from reference import Reference, sample
from sklearn import metrics

from rocpr_cli import evaluate
from rocpr_cli.request.measures import MEASURES
from rocpr_cli.stats.core import sorted_blocks, sorting

POINTS = [
    "youden",
    "max_f1",
    "max_f2",
    "max_mcc",
    "max_accuracy",
    "topleft",
    "eer",
    "npv=0.75",
    "npv=0.97",
    "npv=1",
    "precision=0.7",
    "precision=0.5",
    "precision=1",
    "recall=0.8",
    "recall=1",
    "recall=0",
    "fpr=0.1",
    "fpr=0",
    "specificity=0.75",
    "top=10",
    "top=25%",
    "cost=1:3",
    "cost=2.5:1",
]
AT_POINT = [
    name
    for name, about in MEASURES.items()
    if about.kind == "point" and name not in ("threshold", "cost")
]
CURVE = "net_benefit,gini,ks,eer,ece,brier,logloss,pauc@fpr=0.3,pauc_raw@fpr=1"


@pytest.fixture(
    params=[sorted_blocks.SORTED_BLOCK_ROWS, 16], ids=["one band", "many blocks"], autouse=True
)
def _block_size(request, monkeypatch):
    monkeypatch.setattr(sorted_blocks, "SORTED_BLOCK_ROWS", request.param)


def same(got, want):
    return isnan(got) if want is None else got == pytest.approx(float(want), rel=1e-12, abs=1e-13)


def varied(seed):
    frame = sample(
        seed, 20 + 7 * (seed % 9), (None, 4, 12)[seed % 3], shift=(1.5, 0, -1, 1)[seed % 4]
    )
    frame["w"] = np.random.default_rng(seed).choice([0.1, 0.3, 1, 2.5, 7], len(frame))
    frame.loc[10, "w"] = 0
    return frame


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    "options",
    [{}, {"weight": "w"}, {"prevalence": 0.05}, {"weight": "w", "prevalence": 0.6}],
    ids=str,
)
def test_points_and_measures_match_the_exact_reference(seed, options):
    frame = varied(seed)
    exact = Reference(
        frame.label,
        frame.score,
        frame.w if "weight" in options else None,
        options.get("prevalence"),
    )
    report = evaluate(frame, at=[*POINTS, 0.5], measure=CURVE, interval="none", **options)
    for name in ("auc", "ap", "eer", "ece"):
        assert same(report[name], getattr(exact, name)()), name
    assert same(report["gini"], 2 * exact.auc() - 1) and same(report["pauc_raw@fpr=1"], exact.auc())
    assert same(report["ks"], max(y - x for x, y in exact.roc()))
    for point in (*POINTS, "0.5"):
        threshold = 0.5 if point == "0.5" else exact.choose(point)
        assert same(report[f"threshold@{point}"], threshold), point
        for measure in AT_POINT:
            want = None if threshold is None else exact.at(measure, threshold)
            assert same(report[f"{measure}@{point}"], want), (measure, point)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("weighted", [False, True])
def test_scikit_learn_agrees(seed, weighted):
    frame = varied(seed).assign(score=lambda f: f.score.clip(0.01, 0.99))
    report = evaluate(frame, measure=CURVE, at=0.5, **({"weight": "w"} if weighted else {}))
    y, s, weights = frame.label, frame.score, {"sample_weight": frame.w if weighted else None}
    wanted = {
        "auc": metrics.roc_auc_score(y, s, **weights),
        "ap": metrics.average_precision_score(y, s, **weights),
        "pauc@fpr=0.3": metrics.roc_auc_score(y, s, max_fpr=0.3, **weights),
        "brier": metrics.brier_score_loss(y, s, **weights),
        "logloss": metrics.log_loss(y, s, **weights),
        "f1": metrics.f1_score(y, s >= 0.5, **weights),
        "f2": metrics.fbeta_score(y, s >= 0.5, beta=2, **weights),
        "mcc": metrics.matthews_corrcoef(y, s >= 0.5, **weights),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, s >= 0.5, **weights),
    }
    assert {name: report[name] for name in wanted} == pytest.approx(wanted, rel=1e-12)


@pytest.mark.parametrize("seed", range(8))
def test_row_order_changes_nothing(seed):
    frame = varied(seed)
    options = {"at": POINTS, "measure": [CURVE, "j.low"], "resamples": 50}
    shuffled = frame.sample(frac=1, random_state=seed)
    assert evaluate(frame, **options).render("csv") == evaluate(shuffled, **options).render("csv")


@pytest.mark.parametrize("seed", range(8))
def test_a_monotone_transform_changes_only_thresholds(seed):
    frame = varied(seed)
    before = evaluate(frame, at=POINTS).to_frame()
    for scores, options in (
        (np.exp(9 * frame.score), {}),
        (-frame.score, {"lower_is_positive": True}),
    ):
        after = evaluate(frame.assign(score=scores), at=POINTS, **options).to_frame()
        assert after.filter(regex="^(?!threshold)").equals(before.filter(regex="^(?!threshold)"))


@pytest.mark.parametrize("seed", range(8))
def test_swapping_the_classes_mirrors_auc(seed):
    frame = varied(seed)
    ours, theirs = evaluate(frame), evaluate(frame, positive=0)
    assert theirs["auc"] == pytest.approx(1 - ours["auc"])
    assert theirs["auc.low"] == pytest.approx(1 - ours["auc.high"])
    assert evaluate(frame, positive=0, lower_is_positive=True)["auc"] == ours["auc"]


@pytest.mark.parametrize("seed", range(8))
def test_counts_equal_repeated_rows(seed):
    frame = varied(seed).assign(n=lambda f: np.ceil(f.w).astype(int))
    options = {"at": POINTS, "measure": [CURVE, "auc.se,ap.se,j.low,j.oob"], "resamples": 50}
    counted = evaluate(frame, count="n", **options).to_frame().select_dtypes("number")
    repeated = (
        evaluate(frame.loc[frame.index.repeat(frame.n)], **options)
        .to_frame()
        .select_dtypes("number")
    )
    np.testing.assert_allclose(counted, repeated, rtol=1e-12)


def test_ties_too_close_for_floating_point_are_decided_exactly():
    # F1 is 2/3 at both thresholds but for one part in 10^16.
    big = 10**15
    data = {"label": [1, 1, 0, 0], "score": [3, 2, 2, 1], "n": [big, big, 2 * big - 1, 5]}
    assert evaluate(data, count="n")["threshold@max_f1"] == 2
    data["n"][2] += 1
    assert evaluate(data, count="n")["threshold@max_f1"] == 3


def test_a_bound_is_compared_exactly():
    data = {"label": [1, 0, 0], "score": [2, 2, 1], "n": [7 * 10**14, 3 * 10**14, 1]}
    assert evaluate(data, count="n", at="precision=0.7")["threshold"] == 2
    assert isnan(evaluate(data, count="n", at="precision=0.70000000000000001")["threshold"])


def test_special_scores():
    inf = float("inf")
    assert evaluate([1, 0, 1, 0, 0], [inf, inf, 2, 1, -inf])["auc"] == 0.75
    assert evaluate([1, 0], [0.0, -0.0])["auc"] == 0.5
    assert evaluate([0, 1], [0.3, 0.30000000000000004])["auc"] == 1
    nothing = evaluate([0, 1, 0], [inf, 1, 0], at="cost=9:1")
    assert nothing["flagged"] == 0 and isnan(nothing["threshold"])
    assert (
        evaluate([0, 1, 0], [0, 1, 2], at="cost=9:1", lower_is_positive=True)["threshold"] == -inf
    )


def test_the_packed_index_sort_is_a_stable_argsort():
    generator = np.random.default_rng(0)
    close = 1 + generator.integers(50, size=5000) * 2.0**-52
    keys = generator.permutation(
        np.concatenate((close, -close, generator.normal(size=5000), [np.inf, -np.inf, 0]))
    )
    assert np.array_equal(sorting.sort_keys(keys)[0], keys.argsort(kind="stable"))


def test_weighted_ties_do_not_depend_on_extended_precision(monkeypatch):
    """Every positive is followed by a negative of the same weight, so all tie for Youden's J."""
    monkeypatch.setattr(np, "longdouble", np.float64)
    rows = 60_000
    weights = np.tile([0.1, 0.7], rows // 2)
    report = evaluate(
        {"label": np.tile([1, 0], rows // 2), "score": -np.arange(rows), "w": weights}, weight="w"
    )
    assert report["threshold"] == 0 and "30,000 thresholds tie" in str(report.warnings)
