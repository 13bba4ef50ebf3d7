"""`--interval standard`, McNemar's test, and how reports name their methods."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from conftest import EXAMPLES, write
from reference import sample
from scipy.special import expit, logit
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.proportion import proportion_confint

from rocpr_cli import evaluate

Z = 1.959963984540054
PAIR = sample(0, 200).assign(old=lambda rows: (rows.score + sample(1, 200).score) / 2)


def bounds(report, name):
    return report[f"{name}.low"], report[f"{name}.high"]


def test_a_two_by_two_table_is_as_in_epir():
    """The values are those of epi.tests(method="wilson") in epiR 2.0."""
    table = {"label": [1, 0, 1, 0], "score": [0.9, 0.9, 0.1, 0.1], "n": [670, 202, 74, 640]}
    expected = {
        "sensitivity": (0.876931912504, 0.920028449843),
        "specificity": (0.730111762530, 0.787715775282),
        "accuracy": (0.806536785322, 0.843842530340),
        "ppv": (0.739206505644, 0.795136776792),
        "npv": (0.871840063717, 0.916634874648),
        "lr_pos": (3.320688435507, 4.243234648805),
        "lr_neg": (0.105064323512, 0.162977080912),
        "dor": (21.518191656635, 38.241736408694),
    }
    report = evaluate(table, count="n", at=0.5, interval="standard", measure=list(expected))
    for name, interval in expected.items():
        assert bounds(report, name) == pytest.approx(interval, rel=1e-9), name


def test_the_areas_and_calibration():
    frame = pd.read_csv(EXAMPLES / "baseline.csv").query("0 < score < 1")
    names = "calibration_slope,calibration_intercept"
    report, log_odds = evaluate(frame, interval="standard", measure=names), logit(frame.score)
    slope = sm.GLM(frame.label, sm.add_constant(log_odds), sm.families.Binomial()).fit()
    intercept = sm.GLM(
        frame.label, np.ones(len(frame)), sm.families.Binomial(), offset=log_odds
    ).fit()
    assert bounds(report, "calibration_slope") == pytest.approx(slope.conf_int().iloc[1].tolist())
    assert bounds(report, "calibration_intercept") == pytest.approx(
        intercept.conf_int().iloc[0].tolist()
    )
    ap = report["ap"]
    half_width = Z / np.sqrt(frame.label.sum() * ap * (1 - ap))
    assert bounds(report, "ap") == pytest.approx(expit(logit(ap) + np.array([-1, 1]) * half_width))
    # From ci.auc in pROC 1.19.
    assert bounds(
        evaluate(EXAMPLES / "predictions.csv", interval="standard"), "auc"
    ) == pytest.approx((0.931472446261, 0.967528663616))


def test_nothing_is_added_for_few_rows_or_a_chosen_threshold(rocpr):
    path = write(sample(0, 12, shift=9))
    assert rocpr(path, "--interval standard --print auc,auc.low,recall,recall.low").rows == [
        pytest.approx(
            [1, 1, 1, proportion_confint(*[sample(0, 12).label.sum()] * 2, method="wilson")[0]]
        )
    ]
    assert "treated as fixed" in " ".join(rocpr(path, "--interval standard").out.split())
    assert "treated as fixed" not in " ".join(
        rocpr(path, "--interval standard --at 0.5").out.split()
    )


def test_a_value_with_no_published_method_has_no_interval(rocpr):
    path = write(PAIR)
    ran = rocpr(path, "-s score --interval standard --print f1.low,ece.low,eer.low")
    assert ran.rows == [[None] * 3] and "no published method" in ran.err
    assert rocpr(path, "-s score --interval standard --require f1.low>0").status == 1
    reweighted = rocpr(
        path, "-s score --interval standard --prevalence 0.1 --at 0.5 --print ppv.low,recall.low"
    )
    assert reweighted.rows[0][0] is None and reweighted.rows[0][1] > 0
    assert rocpr(path, "--interval standard --cluster old").refused("--cluster")


@pytest.mark.parametrize("interval", ["auto", "standard", "bootstrap"])
@pytest.mark.parametrize(
    ("name", "rows"),
    [("recall", PAIR.label == 1), ("fpr", PAIR.label == 0), ("accuracy", PAIR.label >= 0)],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_rates_of_the_same_rows_take_mcnemars_exact_test(interval, name, rows):
    new, old = ((PAIR[column] >= 0.5)[rows] == PAIR.label[rows] for column in ("score", "old"))
    options = {
        "score": "score",
        "baseline_score": "old",
        "at": 0.5,
        "measure": name,
        "resamples": 50,
    }
    for seed in (0, 1):
        report = evaluate(PAIR, interval=interval, seed=seed, **options)
        assert report[f"{name}.p"] == pytest.approx(mcnemar(pd.crosstab(new, old)).pvalue)
        assert report[f"{name}.delta_low"] < report[f"{name}.delta"] < report[f"{name}.delta_high"]


def test_the_interval_of_that_difference_is_bonett_and_prices():
    """The table is that of Bentur and others (2009): 1 row only hit before, and 7 only after."""
    table = {
        "label": [1, 1, 1, 1, 0],
        "score": [1, 1, 0, 0, 0],
        "old": [1, 0, 1, 0, 0],
        "n": [1, 1, 7, 12, 5],
    }
    report = evaluate(
        table,
        label="label",
        score="score",
        baseline_score="old",
        count="n",
        at=0.5,
        measure="recall",
    )
    assert (report["recall.delta_low"], report["recall.delta_high"]) == pytest.approx(
        (-0.508, -0.013), abs=5e-4
    )


def test_reports_name_their_methods(rocpr):
    flags = "-s score --baseline-score old --at 0.5 -m sensitivity,lr_pos,f1"
    shown = " ".join(rocpr(write(PAIR), flags, "--interval standard").out.split())
    for words in (
        "AUC by DeLong",
        "Sensitivity, Specificity by Wilson",
        "LR+ by the log method",
        "Sensitivity by McNemar",
    ):
        assert words in shown
    methods = rocpr(write(PAIR), flags, "-f json").json["methods"]
    assert "MOVER" in methods["lr_pos.low@0.5"] and "bootstrap" in methods["f1.p@0.5"]
    assert rocpr(write(PAIR), flags, "--interval none -f json").json["methods"] == {}


@pytest.mark.parametrize("models", ["-s score", "-s score -s old", "-s score --by label"])
def test_tables_keep_the_users_words_and_show_their_intervals(rocpr, models):
    path, flags = write(PAIR), "-l label --at 0.5 -m sensitivity,ppv"
    low, high = rocpr(path, "-s score --print ppv.low@0.5,ppv.high@0.5").rows[0]
    ran = rocpr(path, models, flags, "-o r.csv")
    assert "Sensitivity" in ran.out and "PPV" in ran.out and "Precision" not in ran.out
    assert f"{low:.3f} to {high:.3f}" in ran.out and "recall@0.5" in Path("r.csv").read_text()


def test_the_confusion_figure_names_the_classes():
    report = evaluate(
        PAIR.assign(label=PAIR.label.map({1: "sick", 0: "well"})), score="score", positive="sick"
    )
    labels = report.figure("confusion").axes[0].get_yticklabels()
    assert [label.get_text() for label in labels] == ["sick", "well"]
