"""The intervals that allow for what a small sample did not see."""

from math import inf, isnan

import numpy as np
import pandas as pd
import pytest
from conftest import EXAMPLES, write
from reference import sample
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep

from rocpr_cli import evaluate
from rocpr_cli.stats.core import sorted_blocks


def ranked(positives, negatives, swaps):
    """Separated, but for the lowest positive, which `swaps` negatives outrank."""
    label = np.r_[np.zeros(negatives, int), np.ones(positives, int)]
    score = np.arange(len(label), dtype=float)
    score[negatives] -= swaps + 0.5
    rows = np.arange(len(label))
    return pd.DataFrame({"label": label, "score": score, "w": 1 + rows % 3, "site": rows % 7})


@pytest.mark.parametrize("sizes", [(15, 150), (150, 15), (4, 4), (200, 200)], ids=str)
@pytest.mark.parametrize(
    "options",
    [{}, {"weight": "w"}, {"cluster": "site"}, {"prevalence": 0.01}, {"interval": "bootstrap"}],
    ids=str,
)
def test_a_misranked_pair_never_raises_a_lower_bound(sizes, options):
    names = ["auc.low", "ap.low", "gini.low", "pauc.low@fpr=0.5", "eer.high"]
    options = {"measure": names, "resamples": 200, "label": "label", "score": "score", **options}
    none, one = (evaluate(ranked(*sizes, swaps), **options) for swaps in (0, 1))
    assert all(one[name] <= none[name] for name in names[:-1])
    assert one["eer.high"] >= none["eer.high"] > 0 and none["auc.high"] == 1


def test_nor_that_of_an_average():
    def macro(mistake):
        scores = np.eye(3)[labels] + np.random.default_rng(0).uniform(0, 0.1, (45, 3))
        scores[0, 1] += mistake
        return evaluate(labels, scores).results[3]

    labels = np.arange(45) % 3
    none, one = macro(0), macro(0.99)
    assert one["auc"] < none["auc"] == 1 and one["auc.low"] <= none["auc.low"] < 0.93


def test_the_auc_interval_solves_its_equation_and_mirrors():
    frame = sample(0, 150, shift=1.8)
    report = evaluate(frame)
    auc, low, z = report["auc"], report["auc.low"], stats.norm.ppf(0.975)
    growth = (low * (1 - low) - auc * (1 - auc)) / (2 * report["positives"])
    wanted = auc - z * np.sqrt(report["auc.se"] ** 2 + growth)
    logit = evaluate(frame, interval="logit")["auc.low"]
    assert low == pytest.approx(min(wanted, logit), abs=2e-4) and low <= logit
    turned = evaluate(frame, lower_is_positive=True)
    assert (turned["auc.low"], turned["auc.high"]) == pytest.approx(
        (1 - report["auc.high"], 1 - low)
    )


@pytest.mark.parametrize("shift", [0.5, 1.2, 1.8])
def test_ordinary_samples_keep_their_widths(shift):
    frame = sample(0, 600, prevalence=0.5, shift=shift).groupby("label").head(200)
    auto, logit = (evaluate(frame, interval=method) for method in ("auto", "logit"))
    for name in ("auc", "ap"):
        widths = [one[f"{name}.high"] - one[f"{name}.low"] for one in (auto, logit)]
        assert 1 <= widths[0] / widths[1] < 1.05


@pytest.mark.parametrize("interval", ["auto", "bootstrap"])
def test_large_sites_that_are_alike_are_worth_more_than_a_row_each(interval):
    frame = sample(0, 20_000, shift=2).assign(site=np.arange(20_000) % 8)
    report = evaluate(frame, cluster="site", interval=interval, resamples=100)
    assert report["auc"] - report["auc.low"] < 0.015


def test_strong_models_with_spread_positives_are_covered():
    generator, draws = np.random.default_rng(0), 600
    label = np.tile(np.arange(250) < 50, draws)
    noise = generator.normal(size=len(label))
    score = np.where(label, np.sqrt(10) * stats.norm.ppf(0.99) + 3 * noise, noise)
    data = {"label": label, "score": score, "draw": np.arange(len(label)) // 250}
    shares = []
    for method in ("logit", "auto"):
        found = evaluate(data, by="draw", interval=method).to_frame()[1:]
        shares.append(((found["auc.low"] <= 0.99) & (found["auc.high"] >= 0.99)).mean())
    assert shares[0] < 0.8 < 0.95 < shares[1]


def table(tp, fn, fp, tn, **options):
    data = {"label": [1, 1, 0, 0], "score": [1, 0, 1, 0], "n": [tp, fn, fp, tn]}
    measures = "lr_pos,lr_neg,dor,npv"
    return evaluate(data, label="label", count="n", at=0.5, measure=measures, **options)


@pytest.mark.parametrize("rows", [15, 40])
def test_a_rate_is_covered_whatever_it_is(rows):
    reports = [table(hits, rows - hits, 5, 5) for hits in range(rows + 1)]
    low, high = (np.array([[r[f"recall.{end}"]] for r in reports]) for end in ("low", "high"))
    rates = np.linspace(0.001, 0.999, 999)
    chances = stats.binom.pmf(np.arange(rows + 1)[:, None], rows, rates)
    coverage = (chances * ((low <= rates) & (rates <= high))).sum(0)
    assert coverage.min() > 0.91 and coverage.mean() > 0.95


@pytest.mark.parametrize("cells", [(150, 50, 30, 170), (26, 15, 14, 58), (12, 29, 0, 72)], ids=str)
def test_ratios_are_near_the_score_intervals_of_statsmodels(cells):
    tp, fn, fp, tn = cells
    report = table(*cells)
    for name, kind, one, other in (
        ("lr_pos", "ratio", tp, fp),
        ("lr_neg", "ratio", fn, tn),
        ("dor", "odds-ratio", tp, fp),
    ):
        if name != "lr_pos" and not fp:  # statsmodels has no real answer
            continue
        with np.errstate(all="ignore"):
            wanted = confint_proportions_2indep(
                one, tp + fn, other, fp + tn, "score", kind, correction=False
            )
        assert report[f"{name}.low"] == pytest.approx(wanted[0], rel=0.05 if fp else 0.08)
        assert not other or report[f"{name}.high"] == pytest.approx(wanted[1], rel=0.05)


def test_an_infinite_ratio_has_a_lower_bound(rocpr):
    report = table(12, 29, 0, 72)
    assert isnan(report["lr_pos"]) and report["lr_pos.high"] == report["dor.high"] == inf
    assert 5 < report["lr_pos.low"] < report["dor.low"] < 9
    assert table(12, 29, 1, 71)["lr_pos.low"] < report["lr_pos.low"]
    assert table(1, 49, 0, 200)["lr_pos.low"] < 0.3 and table(49, 1, 200, 0)["lr_neg.low"] < 0.3
    perfect = table(20, 0, 0, 20)
    assert perfect["lr_neg.low"] == 0 and 0.15 < perfect["lr_neg.high"] < 0.25
    assert 10 < perfect["dor.low"] < 40
    chosen = rocpr(write(ranked(20, 20, 0)), "-s score --print lr_pos,lr_pos.low,lr_pos.high")
    assert chosen.rows == [[None, pytest.approx(5.2, abs=0.1), inf]]


def test_weighted_predictive_values_allow_for_an_unknown_prevalence():
    frame = sample(0, 4000, prevalence=0.2).assign(w=2)
    plain, weighted = (evaluate(frame, at=0.8, measure="npv", weight=w) for w in (None, "w"))
    for end in ("low", "high"):
        assert weighted[f"npv.{end}"] == pytest.approx(plain[f"npv.{end}"], abs=0.002)


def test_few_uneven_clusters_widen_a_rate_by_the_jackknife():
    sizes, hits = np.array([90, 40, 30, 25, 20, 20, 10, 5]), np.array([80, 20, 25, 15, 16, 9, 8, 2])
    rows = [(1, s, g, n) for g in range(8) for s, n in ((1, hits[g]), (0, sizes[g] - hits[g]))]
    frame = pd.DataFrame([*rows, (0, 0, 0, 9), (0, 1, 1, 9)], columns=["label", "score", "g", "n"])
    rate = hits.sum() / sizes.sum()
    variance = 7 / 8 * (((hits.sum() - hits) / (sizes.sum() - sizes) - rate) ** 2).sum()
    t = stats.t.ppf(0.975, min(n.sum() ** 2 / (n**2).sum() for n in (hits, sizes - hits)) - 1)
    low = evaluate(frame, count="n", cluster="g", at=0.5)["recall.low"]
    worth = max(rate * (1 - rate) / variance / t**2, sizes.sum() ** 2 / (sizes**2).sum() / 1.96**2)
    assert (rate - low) ** 2 == pytest.approx(low * (1 - low) / worth, rel=1e-3)


@pytest.mark.parametrize("block_rows", [1 << 16, 16])
@pytest.mark.parametrize("levels", [None, 9])
@pytest.mark.parametrize("point", ["recall=0.7", "fpr=0.2", "precision=0.6", "npv=0.85"])
def test_a_bounded_threshold_spans_those_that_surely_and_possibly_meet_it(
    point, levels, block_rows, monkeypatch
):
    monkeypatch.setattr(sorted_blocks, "SORTED_BLOCK_ROWS", block_rows)
    frame = sample(1, 120, levels, shift=2)
    rate, _, bound = point.partition("=")
    scores = sorted(set(frame.score), reverse=True)
    at_each = evaluate(frame, at=scores, measure=rate)
    low, high = (np.array([at_each[f"{rate}.{e}@{s!r}"] for s in scores]) for e in ("low", "high"))
    sure, possible = low >= float(bound), high >= float(bound)
    if rate == "fpr":
        sure, possible = high <= float(bound), low <= float(bound)
    padded = [inf, *scores, -inf]
    sure, possible = (np.flatnonzero(mask) + 1 for mask in (sure, possible))
    if rate in ("recall", "npv"):
        ends = [padded[sure[0] if len(sure) else -1], padded[possible[0]]]
    else:
        ends = [padded[possible[-1] + 1], padded[sure[-1] if len(sure) else 0]]
    report = evaluate(frame, at=point, measure="threshold.low")
    ends[1] = max(ends[1], report["threshold"])
    assert [report["threshold.low"], report["threshold.high"]] == ends
    turned = frame.assign(score=-frame.score)
    turned = evaluate(turned, at=point, measure="threshold.low", lower_is_positive=True)
    assert [-turned["threshold.high"], -turned["threshold.low"]] == ends


def test_fifteen_positives_cannot_bound_the_threshold_for_high_recall(rocpr):
    ran = rocpr(write(ranked(15, 50, 5)), "-s score --at recall=0.95 --print threshold.low")
    assert ran.rows == [[-inf]]


def test_precision_just_under_the_bound_is_seldom_proved():
    generator, draws = np.random.default_rng(0), 600
    data = {
        "label": generator.random(1500 * draws) < 0.799,
        "score": generator.random(1500 * draws),
        "draw": np.arange(1500 * draws) % draws,
    }
    found = evaluate(data, by="draw", at="precision.low=0.8").to_frame()[1:]
    assert found["threshold@precision.low=0.8"].notna().mean() <= 0.025


def test_the_best_precision_within_reach_can_be_asked_for(rocpr):
    path = write(sample(0, 600, shift=1.5))
    reach = float(rocpr(path, "--print tp@precision.low=0.99").err.split("precision.low ")[1][:6])
    assert rocpr(path, f"--print tp@precision.low={reach}").rows[0][0] > 0


def test_a_threshold_s_bounds_are_rounded_outwards_for_people():
    report = evaluate(sample(0, 300), at="recall=0.5", measure="threshold.low")
    low, high = report["threshold.low"], report["threshold.high"]
    assert f"{np.floor(1000 * low) / 1000} to {np.ceil(1000 * high) / 1000}" in str(report)


def test_bounds_stand_beside_their_value(rocpr, clean):
    header = rocpr(clean, "--at 0.5 -m lr_pos,ece -f csv").out.splitlines()[0].split(",")
    for names in (
        ["lr_pos@0.5", "lr_pos.low@0.5", "lr_pos.high@0.5"],
        ["ece", "ece.low", "ece.high"],
    ):
        assert header[header.index(names[0]) :][:3] == names


@pytest.mark.parametrize(
    ("flags", "is_said"),
    [
        ("test.csv", True),
        ("test.csv -f markdown", True),
        ("predictions.csv --by fold", True),
        ("predictions.csv", False),
        ("predictions.csv --by fold --shared-threshold", False),
        ("test.csv --at 0.5", False),
        ("test.csv --tune-on validation.csv", False),
    ],
)
def test_a_small_sample_says_that_its_threshold_flatters(rocpr, flags, is_said, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    lines = [line for line in rocpr(flags).out.splitlines() if "flatters" in line]
    assert [("tune-on" in line, "oob" in line) for line in lines] == [(True, True)] * is_said


@pytest.mark.parametrize("form", ["table", "markdown"])
def test_several_models_show_resampled_intervals_beside_their_values(form):
    report = evaluate(demo=True, interval="bootstrap", resamples=50)
    lines = report.render(form).splitlines()
    for result in report.results:
        for name in ("recall{}@youden", "precision{}@youden", "specificity{}@max_f1"):
            value, low, high = (f"{result[name.format(f)]:.3f}" for f in ("", ".low", ".high"))
            assert any(value in line.partition(f"{low} to {high}")[0][-12:] for line in lines)
