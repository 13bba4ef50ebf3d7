"""Intervals and paired tests against independent calculations."""

from math import isnan

import numpy as np
import pandas as pd
import pytest
from conftest import write
from reference import sample
from scipy import stats
from sklearn.metrics import average_precision_score, roc_auc_score

from rocpr_cli import evaluate
from rocpr_cli.stats.core import sorted_blocks
from rocpr_cli.stats.inference.intervals import holm

Z = stats.norm.ppf(0.975)


def placements(labels, scores):
    wins = (
        np.sign(scores[labels == 1].to_numpy()[:, None] - scores[labels == 0].to_numpy()) / 2 + 0.5
    )
    return wins.mean(1), wins.mean(0)


def delong(pos, neg):
    return np.sqrt(pos.var(ddof=1) / len(pos) + neg.var(ddof=1) / len(neg))


def influences(metric, frame, weights, prevalence=None):
    """By numerical differentiation of scikit-learn, row by row."""

    def measure(w):
        if prevalence:
            odds = (1 / prevalence - 1) * w[frame.label == 1].sum() / w[frame.label == 0].sum()
            w = np.where(frame.label, w, w * odds)
        return metric(frame.label, frame.score, sample_weight=w)

    nudges = np.eye(len(frame)) * weights * 1e-5
    return np.array(
        [(measure(weights + nudge) - measure(weights - nudge)) / 2e-5 for nudge in nudges]
    )


@pytest.mark.parametrize("levels", [None, 6])
@pytest.mark.parametrize("block_rows", [1 << 16, 16])
def test_delong(levels, block_rows, monkeypatch):
    monkeypatch.setattr(sorted_blocks, "SORTED_BLOCK_ROWS", block_rows)
    frame = sample(3, 150, levels)
    se = delong(*placements(frame.label, frame.score))
    wald = evaluate(frame, interval="wald", measure="auc.se,gini.se")
    auc = wald["auc"]
    assert (wald["auc.se"], wald["gini.se"], wald["auc.low"]) == pytest.approx(
        (se, 2 * se, auc - Z * se), rel=1e-12
    )
    logit = np.log(auc / (1 - auc)) + Z * se / (auc * (1 - auc))
    assert evaluate(frame, interval="logit")["auc.high"] == pytest.approx(
        1 / (1 + np.exp(-logit)), rel=1e-12
    )


@pytest.mark.parametrize("prevalence", [None, 0.03])
@pytest.mark.parametrize("block_rows", [1 << 16, 16])
def test_weighted_variances_are_sums_of_squared_influences(prevalence, block_rows, monkeypatch):
    monkeypatch.setattr(sorted_blocks, "SORTED_BLOCK_ROWS", block_rows)
    frame = sample(4, 50, 15).assign(
        w=np.random.default_rng(0).uniform(0.2, 3, 50), site=np.arange(50) // 5
    )
    options = {
        "weight": "w",
        "measure": "auc.se,ap.se",
        **({"prevalence": prevalence} if prevalence else {}),
    }
    plain, clustered = evaluate(frame, **options), evaluate(frame, cluster="site", **options)
    size = frame.groupby("label").label.transform("size")
    for name, metric, correction in (
        ("auc", roc_auc_score, size / (size - 1)),
        ("ap", average_precision_score, 1),
    ):
        effects = influences(metric, frame, frame.w.to_numpy(), prevalence)
        assert plain[f"{name}.se"] ** 2 == pytest.approx((effects**2 * correction).sum(), rel=1e-6)
        by_site = np.bincount(frame.site, effects)
        assert clustered[f"{name}.se"] ** 2 == pytest.approx((by_site**2).sum() * 10 / 9, rel=1e-6)


@pytest.mark.parametrize("clusters", [2, 3, 10])
@pytest.mark.parametrize("confidence", [0.8, 0.95])
def test_few_clusters_get_students_t(clusters, confidence):
    frame = sample(4, 2000, shift=0.2).assign(old=lambda f: f.score.round(1))
    frame = frame.groupby("label").head(600)
    frame = frame.assign(site=frame.groupby("label").cumcount() % clusters)
    options = {"interval": "wald", "measure": "auc.se", "confidence": confidence}
    report = evaluate(frame, cluster="site", baseline_score="old", **options)
    t = stats.t.ppf((1 + confidence) / 2, clusters - 1)
    assert report["auc"] - report["auc.low"] == pytest.approx(t * report["auc.se"], rel=1e-9)
    se = (report["auc.delta"] - report["auc.delta_low"]) / t
    p = 2 * stats.t.sf(abs(report["auc.delta"]) / se, clusters - 1)
    assert report["auc.p"] == pytest.approx(p, rel=1e-9)


def paired(seed=5, rows=200, noise=0.25):
    frame = sample(seed, rows, 30, shift=2)
    return frame.assign(old=frame.score + np.random.default_rng(seed + 1).normal(0, noise, rows))


@pytest.mark.parametrize("block_rows", [1 << 16, 16])
def test_paired_delong(block_rows, monkeypatch):
    monkeypatch.setattr(sorted_blocks, "SORTED_BLOCK_ROWS", block_rows)
    frame = paired()
    new, old = placements(frame.label, frame.score), placements(frame.label, frame.old)
    delta, se = new[0].mean() - old[0].mean(), delong(new[0] - old[0], new[1] - old[1])
    report = evaluate(frame, baseline_score="old")
    got = [report[f"auc.{field}"] for field in ("baseline", "delta", "delta_low", "p")]
    assert got == pytest.approx(
        [old[0].mean(), delta, delta - Z * se, 2 * stats.norm.sf(delta / se)], rel=1e-9
    )


@pytest.mark.parametrize("interval", ["logit", "bootstrap"])
def test_identical_scores_do_not_differ(interval):
    frame = sample(0).assign(old=lambda f: f.score)
    report = evaluate(
        frame, baseline_score="old", measure="f1,brier", interval=interval, resamples=50
    )
    assert [
        (report[f"{name}.delta"], report[f"{name}.p"]) for name in ("auc", "ap", "f1", "brier")
    ] == [(0, 1)] * 4


def test_a_bootstrap_p_is_never_zero_and_agrees_with_its_interval():
    report = evaluate(
        paired(rows=2000, noise=1), baseline_score="old", measure="f1@max_f1", resamples=199
    )
    assert report["f1.p@max_f1"] == 0.01 and report["f1.delta_low@max_f1"] > 0


def test_each_model_chooses_its_own_threshold():
    frame = paired()
    report = evaluate(
        frame, baseline_score="old", measure="threshold.baseline,tp.baseline@0.5", interval="none"
    )
    alone = evaluate(frame, score="old", at=["youden", 0.5])
    assert (report["threshold.baseline"], report["tp.baseline@0.5"]) == (
        alone["threshold"],
        alone["tp@0.5"],
    )


def test_holm():
    np.testing.assert_allclose(
        holm(np.array([0.04, 0.01, np.nan, 0.03])), [0.06, 0.03, np.nan, 0.06]
    )


def test_rates_at_a_fixed_threshold_get_wilson_intervals():
    report = evaluate(sample(2, 120), at=0.5, confidence=0.9, measure="npv,accuracy,fpr")
    tp, fp, fn, tn = (report[cell] for cell in ("tp", "fp", "fn", "tn"))
    rates = {
        "recall": (tp, fn),
        "fpr": (fp, tn),
        "precision": (tp, fp),
        "npv": (tn, fn),
        "accuracy": (tp + tn, fp + fn),
    }
    for name, (hits, misses) in rates.items():
        want = stats.binomtest(hits, hits + misses).proportion_ci(0.9, "wilson")
        assert (report[f"{name}.low"], report[f"{name}.high"]) == pytest.approx(
            tuple(want), rel=1e-12
        )


def test_weights_and_clusters_widen_wilson():
    frame = sample(2, 100).assign(patient=range(100), w=[0.1, 3] * 50, same=7)
    plain = evaluate(frame, at=0.5)
    copies = evaluate(pd.concat([frame] * 5), at=0.5, cluster="patient")
    for name in ("recall.low", "precision.low"):
        assert copies[name] == pytest.approx(plain[name])
    assert evaluate(frame, at=0.5, weight="same")["recall.low"] == pytest.approx(
        plain["recall.low"]
    )
    uneven = evaluate(frame, at=0.5, weight="w")
    assert uneven["recall.high"] - uneven["recall.low"] > 1.15 * (
        plain["recall.high"] - plain["recall.low"]
    )


def test_no_false_positive_in_5000_does_not_prove_precision_at_low_prevalence():
    data = {"label": [1, 0], "score": [1, 0], "n": [500, 5000]}
    points = [0.5, "precision.low=0.99"]
    report = evaluate(data, label="label", count="n", prevalence=0.002, at=points)
    assert report["precision"] == 1 and 0.6 < report["precision.low"] < 0.8
    assert isnan(report["threshold@precision.low=0.99"])


@pytest.mark.parametrize("options", [{}, {"cluster": "patient"}, {"prevalence": 0.3}], ids=str)
def test_the_precision_floor_holds_at_its_threshold(options):
    frame = pd.concat([sample(0, 400, shift=2.5).assign(patient=range(400))] * 2)
    chosen = evaluate(frame, at="precision.low=0.8", **options)
    alone = evaluate(frame, at=chosen["threshold"], **options)["precision.low"]
    assert 0.8 <= chosen["precision.low"] < 0.85 and chosen["precision.low"] < alone < 0.9


@pytest.mark.parametrize("interval", ["auto", "logit", "wald", "bootstrap"])
def test_a_separated_sample_is_not_certainty(interval):
    names = ["auc", "ap", "gini", "ks", "j", "f1@max_f1", "pauc@fpr=0.5", "recall@0.5", "mcc@0.5"]
    lows = [name.replace("@", ".low@") if "@" in name else f"{name}.low" for name in names]
    few, many = (
        evaluate(
            [0] * n + [1] * n,
            np.linspace(0, 1, 2 * n),
            interval=interval,
            measure=lows,
            resamples=200,
        )
        for n in (5, 100)
    )
    for low in lows:
        assert few[low] < many[low] < 1 and many[low] > 0.85, low


@pytest.mark.parametrize(
    "options", [{}, {"weight": "w"}, {"prevalence": 0.1}, {"cluster": "site"}], ids=str
)
def test_the_bootstrap_agrees_with_the_analytic_errors(options):
    frame = sample(6, 600).assign(w=[0.5, 2, 1] * 200, site=np.arange(600) // 2)
    analytic, resampled = (
        evaluate(frame, measure="auc.se,ap.se", interval=method, resamples=600, **options)
        for method in ("logit", "bootstrap")
    )
    for name in ("auc.se", "ap.se"):
        assert resampled[name] == pytest.approx(analytic[name], rel=0.12)


@pytest.mark.parametrize(
    "point",
    [
        "youden",
        "max_f1",
        "max_mcc",
        "max_accuracy",
        "topleft",
        "eer",
        "npv=0.8",
        "precision=0.7",
        "recall=0.8",
        "fpr=0.2",
        "top=30%",
        "cost=1:2",
        "precision.low=0.6",
    ],
)
def test_resamples_choose_as_the_sample_does(point):
    """With each row a million times over, every resample is all but the sample itself."""
    report = evaluate(
        sample(7, 41).assign(n=10**6), count="n", at=point, interval="bootstrap", resamples=40
    )
    assert report["threshold.low"] <= report["threshold"] <= report["threshold.high"]
    assert (report["recall.low"], report["recall.high"]) == pytest.approx(
        (report["recall"],) * 2, abs=0.07
    )


def test_the_bootstrap_depends_on_the_seed_and_not_on_the_jobs():
    frame = sample(0, 3000)
    one, two, reseeded = (
        evaluate(frame, interval="bootstrap", resamples=300, jobs=jobs, seed=seed).render("csv")
        for jobs, seed in ((1, 0), (3, 0), (3, 1))
    )
    assert one == two != reseeded


def test_noise_does_not_look_skilful():
    frame = sample(0, 6000, shift=0).assign(trial=np.arange(6000) // 100)
    table = evaluate(frame, by="trial", measure="j.low,j.oob", resamples=300).to_frame()
    assert (table["j.low@youden"] > 0).mean() < 0.1
    assert abs(table["j.oob@youden"].mean()) < 0.04 < 0.1 < table["j@youden"].mean()


def test_too_little_data_is_said(rocpr):
    one = rocpr(write("label,score\n0,.1\n0,.3\n1,.6\n0,.7\n"), "--print auc.se,j.low")
    assert one.rows == [[None, None]] and "one row" in one.err
    path = write(sample(0, 200).assign(site=np.arange(200) % 4))
    assert "cluster" in rocpr(path, "--cluster site").err
    assert "intervals" not in rocpr(write(sample(0, 12)), "--print auc").err
