"""O/E, the slope, the intercept, NE, ECE and net benefit, against statsmodels and R."""

from math import isnan

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from conftest import EXAMPLES, write
from reference import sample
from scipy import stats
from scipy.special import expit, logit
from sklearn.metrics import log_loss

from rocpr_cli import evaluate
from rocpr_cli.stats.core import sorted_blocks

NAMES = ("oe", "ne", "calibration_slope", "calibration_intercept")
ERRORS = [f"{name}.se" for name in (*NAMES, "ece")]


def fits(frame, weights=None, **options):
    x, binomial = logit(frame.score), sm.families.Binomial()
    line = sm.GLM(frame.label, sm.add_constant(x), binomial, var_weights=weights)
    level = sm.GLM(frame.label, np.ones(len(x)), binomial, offset=x, var_weights=weights)
    return line.fit(tol=1e-13, **options), level.fit(tol=1e-13, **options)


def oracle(frame, weights, prevalence=None):
    y, p = frame.label, frame.score
    if prevalence:
        odds = (1 / prevalence - 1) * weights[y == 1].sum() / weights[y == 0].sum()
        weights = np.where(y, weights, weights * odds)
    line, level = fits(frame, weights)
    constant = np.full(len(y), np.average(y, weights=weights))
    return {
        "oe": weights @ y / (weights @ p),
        "ne": log_loss(y, p, sample_weight=weights) / log_loss(y, constant, sample_weight=weights),
        "calibration_slope": line.params.iloc[1],
        "calibration_intercept": level.params.iloc[0],
        "ece": abs(np.bincount((p * 10).astype(int), weights * (y - p))).sum() / weights.sum(),
    }


def weighted(seed, rows=120):
    weights = np.random.default_rng(seed).uniform(0.2, 3, rows)
    return sample(seed, rows, shift=1.5).assign(w=weights, site=np.arange(rows) % 10)


@pytest.mark.parametrize("block_rows", [1 << 16, 16])
@pytest.mark.parametrize("prevalence", [None, 0.01])
def test_values_match_statsmodels_overall_and_in_slices(prevalence, block_rows, monkeypatch):
    monkeypatch.setattr(sorted_blocks, "SORTED_BLOCK_ROWS", block_rows)
    frame = weighted(0).assign(half=lambda f: f.site % 2)
    report = evaluate(frame, weight="w", by="half", measure=NAMES, prevalence=prevalence)
    if prevalence:
        odds = (1 / prevalence - 1) * frame.w[frame.label == 1].sum()
        frame.loc[frame.label == 0, "w"] *= odds / frame.w[frame.label == 0].sum()
    parts = frame, frame[frame.half == 0], frame[frame.half == 1]
    for result, part in zip(report.results, parts, strict=True):
        wanted = oracle(part, part.w.to_numpy())
        assert [result[n] for n in NAMES] == pytest.approx([wanted[n] for n in NAMES], rel=1e-10)


def test_r_agrees_on_the_example_data():
    """summary(glm(label ~ qlogis(score), binomial)), and with the log-odds as an offset."""
    report = evaluate(EXAMPLES / "baseline.csv", measure=[*NAMES, *ERRORS])
    assert report["calibration_slope"] == pytest.approx(1.001357946602, rel=1e-9)
    assert report["calibration_intercept"] == pytest.approx(-0.019284347662, rel=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_errors_are_the_larger_of_glm_and_the_sandwich(seed):
    frame = sample(seed, 200).assign(score=lambda f: expit((0.5 + seed) * logit(f.score)))
    report = evaluate(frame, measure=ERRORS)
    for name, plain, robust in zip(
        NAMES[2:], fits(frame), fits(frame, cov_type="HC0"), strict=True
    ):
        se = max(plain.bse.iloc[-1], robust.bse.iloc[-1])
        assert report[f"{name}.se"] == pytest.approx(se, rel=1e-6)
        assert report[f"{name}.high"] == pytest.approx(report[name] + 1.959964 * se, rel=1e-6)


@pytest.mark.parametrize("prevalence", [None, 0.1])
def test_variances_and_paired_tests_are_sums_of_squared_effects(prevalence):
    frame = weighted(1, 60).assign(old=lambda f: f.score**1.5)
    w, nudges = frame.w.to_numpy(), np.diag(frame.w * 1e-4)

    def effects(scores):
        up, down = (
            pd.DataFrame(oracle(frame.assign(score=scores), w + s * n, prevalence) for n in nudges)
            for s in (1, -1)
        )
        return (up - down) / 2e-4

    new, old = effects(frame.score), effects(frame.old)
    options = {"weight": "w", "prevalence": prevalence, "score": "score", "label": "label"}
    plain = evaluate(frame, measure=ERRORS, **options)
    clustered = evaluate(frame, measure=ERRORS, cluster="site", **options)
    paired = evaluate(frame, measure=[f"{n}.p" for n in NAMES], baseline_score="old", **options)
    for name in (*NAMES, "ece"):
        errors = np.sqrt(
            [(new[name] ** 2).sum(), (new[name].groupby(frame.site).sum() ** 2).sum() * 10 / 9]
        )
        got = np.array([plain[f"{name}.se"], clustered[f"{name}.se"]])
        if name.startswith("calibration") and not prevalence:  # glm's may be larger
            assert (got > errors * (1 - 1e-5)).all() and (got < 1.6 * errors).all()
        else:
            assert got == pytest.approx(errors, rel=1e-5), name
    kish = frame.groupby("label").w.agg(lambda own: own.sum() ** 2 / (own**2).sum()).min()
    for name in NAMES:
        t = paired[f"{name}.delta"] / np.sqrt(((new[name] - old[name]) ** 2).sum())
        assert paired[f"{name}.p"] == pytest.approx(2 * stats.t.sf(abs(t), kish - 1), rel=1e-3)


def test_counts_are_repeated_rows_and_logits_are_probabilities():
    frame = sample(2, 80).assign(n=np.arange(80) % 3 + 1)
    options = {"measure": [*ERRORS, "net_benefit"], "label": "label", "score": "score"}
    repeated = evaluate(frame.loc[frame.index.repeat(frame.n)], at=0.3, **options)
    counted = evaluate(frame, count="n", at=0.3, **options)
    as_logits = frame.assign(score=logit(frame.score))
    logits = evaluate(as_logits, count="n", logits=True, at=logit(0.3).item(), **options)
    for name in (*NAMES, *ERRORS, "ece.low", "oe.high", "net_benefit"):
        assert [counted[name], logits[name]] == pytest.approx([repeated[name]] * 2, rel=1e-9)


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e6, 0), (1, 500), (300, -1e5)])
def test_the_slope_survives_any_scale_of_logits(scale, offset):
    frame = sample(3, 300, shift=3)
    slope = evaluate(frame, measure=NAMES)["calibration_slope"]
    frame["score"] = logit(frame.score) * scale + offset
    report = evaluate(frame, logits=True, measure=NAMES)
    assert report["calibration_slope"] == pytest.approx(slope / scale, rel=1e-9)
    if scale == 1e6:  # every fitted probability rounds to 0 or 1, so many intercepts fit alike
        assert isnan(report["calibration_intercept"])
        assert "no_fit" in [warning["code"] for warning in report.warnings]
    else:
        fitted = expit(frame.score + report["calibration_intercept"])
        assert fitted.sum() == pytest.approx(frame.label.sum(), rel=1e-9)


def test_one_overlapping_pair_and_a_wild_logit_still_fit():
    frame = pd.DataFrame({"label": [0] * 500 + [1, 0] + [1] * 500, "score": np.arange(1002.0)})
    frame.loc[1001, "score"] = 1e12
    slope = evaluate(frame, logits=True, measure=NAMES)["calibration_slope"]
    near = frame[400:600]
    wanted = sm.Logit(near.label, sm.add_constant(near.score - 500)).fit(disp=0, maxiter=100)
    assert slope == pytest.approx(wanted.params.iloc[1], rel=1e-8)


@pytest.mark.parametrize(
    ("rows", "undefined", "reason"),
    [
        ("0,0 1,.2 0,.6 1,.7", NAMES[2:], "exactly 0 or 1"),
        ("0,.1 1,.2 0,.6 1,1", NAMES[2:], "exactly 0 or 1"),
        ("0,.1 0,.2 1,.6 1,.7", NAMES[2:3], "separate"),
        ("1,.1 1,.2 0,.6 0,.7", NAMES[2:3], "separate"),
        ("0,.1 0,.5 1,.5 1,.7", NAMES[2:3], "separate"),
        ("0,.3 0,.3 1,.3 1,.3", NAMES[2:3], "all scores are equal"),
        ("0,-1 1,.2 0,.6 1,3", NAMES, "not probabilities"),
    ],
)
def test_an_undefined_fit_has_its_reason(rocpr, rows, undefined, reason):
    ran = rocpr(write("label,score\n" + rows.replace(" ", "\n")), "--print", ",".join(NAMES))
    assert tuple(n for n, got in zip(NAMES, ran.rows[0], strict=True) if got is None) == undefined
    assert reason in ran.err


def test_a_slice_with_no_positives_has_a_bound_on_oe():
    frame = sample(0, 200).assign(
        site=lambda f: np.where((f.label == 0) & (f.index < 80), "a", "b")
    )
    empty = evaluate(frame, by="site", measure=NAMES).results[1]
    expected = frame.score[frame.site == "a"].sum()
    assert (empty["oe"], empty["oe.low"]) == (0, 0) and isnan(empty["calibration_intercept"])
    assert empty["oe.high"] == pytest.approx(1.959964**2 / expected)


def test_one_cluster_or_one_row_shows_no_variance(rocpr):
    path = write("label,score,k\n1,.8,a\n1,.4,a\n0,.3,a\n0,.1,a\n")
    assert rocpr(path, "--cluster k --print oe.low,oe.high,ne.low,ece.low").rows == [[None] * 4]
    ran = rocpr(write("label,score\n1,.8\n0,.2\n"), "--print ne.high,calibration_intercept.low")
    assert ran.rows == [[None] * 2] and "one row" in ran.err


def calibrated(seed, rows, mean):
    generator = np.random.default_rng(seed)
    p = expit(generator.normal(logit(mean), 1.5, rows))
    return pd.DataFrame({"label": generator.random(rows) < p, "score": p})


@pytest.mark.parametrize("interval", ["auto", "bootstrap"])
def test_a_calibrated_model_may_have_no_error_and_a_bad_one_may_not(interval):
    frame = calibrated(0, 20_000, 0.3).assign(trial=np.arange(20_000) // 1000)
    options = {"by": "trial", "measure": "ece", "interval": interval, "resamples": 20}
    assert (evaluate(frame, **options).to_frame()["ece.low"] == 0).mean() > 0.9
    assert (
        evaluate(frame.assign(score=frame.score**2), **options).to_frame()["ece.low"] > 0.08
    ).all()


def test_rare_probabilities_a_tenth_too_low_are_seen():
    frame = calibrated(0, 100_000, 0.001)
    report = evaluate(frame.assign(score=frame.score / 10), measure=["ece", *NAMES])
    assert report["ece"] < 0.004 and 8 < report["oe.low"] < report["oe.high"] < 13
    assert report["calibration_intercept.low"] > 2 and report["ne"] > 1


def test_the_bootstrap_fits_each_resample():
    frame = sample(5, 500)
    analytic, resampled = (
        evaluate(frame, measure=ERRORS, interval=method, resamples=400)
        for method in ("auto", "bootstrap")
    )
    for name in ERRORS[:4]:
        assert resampled[name] == pytest.approx(analytic[name], rel=0.12)
        assert resampled[name] != analytic[name]


def test_net_benefit_needs_a_threshold_that_is_a_probability(rocpr, clean):
    ran = rocpr(clean, "--print net_benefit@0.25,net_benefit@0,net_benefit@1,net_benefit@-1")
    assert ran.rows == [[pytest.approx((4 - 5 / 3) / 12), pytest.approx(5 / 12), None, None]]
    assert "not a probability" in ran.err
    assert "lower is positive" in rocpr(clean, "--lower-is-positive --print net_benefit@0.3").err
    with pytest.raises(KeyError, match="measure="):
        evaluate(clean)["net_benefit"]
    for point in ("0.25", "youden"):
        names = ",".join(f"net_benefit{field}@{point}" for field in (".low", "", ".high"))
        low, value, high = rocpr(clean, "--resamples 200 --print", names).rows[0]
        assert low < value < high <= 1


def test_an_npv_that_needs_no_model_is_said(rocpr, clean):
    assert "idle_bound" in rocpr(clean, "--at npv=0.5 -f json").codes
    assert "idle_bound" not in rocpr(clean, "--at npv=0.8 -f json").codes
