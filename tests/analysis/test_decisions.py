"""`argmax`, costs from a column, and thresholds that a report stores."""

import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import EXAMPLES, ROOT, write
from reference import Reference, sample
from scipy.special import logit, softmax
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.proportion import proportion_confint

from rocpr_cli import evaluate

ROWS, CLASSES = 400, ["ant", "bee", "cat", "dog"]
RANDOM = np.random.default_rng(0)
TRUE = RANDOM.choice(4, ROWS, p=[0.4, 0.3, 0.2, 0.1])
NEW, OLD = (
    softmax(skill * np.eye(4)[TRUE] + RANDOM.normal(size=(ROWS, 4)), axis=1).round(2)  # with ties
    for skill in (1.5, 1)
)
ANIMALS = pd.DataFrame(
    {
        "label": np.take(CLASSES, TRUE),
        **{f"p_{name}": NEW[:, index] for index, name in enumerate(CLASSES)},
        **{f"old_{name}": OLD[:, index] for index, name in enumerate(CLASSES)},
        "site": RANDOM.choice(["eu", "us"], ROWS),
        "w": RANDOM.integers(1, 4, ROWS),
    }
)


def classification_report(rows=slice(None), weights=None, scores=NEW):
    def measures(average):
        predicted = scores.argmax(1)[rows]
        return precision_recall_fscore_support(
            TRUE[rows], predicted, average=average, sample_weight=weights
        )[:3]

    return np.vstack([np.transpose(measures(None)), *map(measures, ("macro", "weighted", "micro"))])


@pytest.mark.parametrize("flags", ["", "--weight w", "--count w", "--cluster w", "--memory 64K"])
def test_argmax_is_the_classification_report(rocpr, flags):
    command = (
        f"-s p_* --at argmax --average macro,weighted,micro --print precision,recall,f1 {flags}"
    )
    weights = ANIMALS.w if flags.startswith(("--weight", "--count")) else None
    np.testing.assert_allclose(
        rocpr(write(ANIMALS), command).rows, classification_report(weights=weights)
    )


def test_argmax_in_slices_and_runs(rocpr):
    printed = rocpr(write(ANIMALS), "-s p_* --by site --print class,group,f1@argmax").rows
    assert [
        "macro",
        "site=us",
        pytest.approx(classification_report(ANIMALS.site == "us")[4, 2]),
    ] in printed
    runs = evaluate(
        np.tile(TRUE, 2), np.vstack((NEW, OLD)), runs=np.repeat([1, 2], ROWS), at="argmax"
    )
    both = (classification_report() + classification_report(scores=OLD)) / 2
    macro = runs.results[4]
    assert macro["f1.low"] < macro["f1"] == pytest.approx(both[4, 2])


def test_the_default_table_has_it_and_machine_formats_do_not(rocpr):
    ran = rocpr(write(ANIMALS), "-s p_* --average macro,weighted,micro -o r.csv")
    lines = [line.split() for line in ran.out.partition("At argmax")[2].splitlines()]
    for name, values in zip(
        [*CLASSES, "macro", "weighted", "micro"], classification_report(), strict=True
    ):
        assert [name, *(f"{value:.3f}" for value in values)] in lines
    assert "argmax" not in Path("r.csv").read_text()


def test_argmax_has_intervals_and_tests():
    options = {"score": "p_*", "baseline_score": "old_*", "at": "argmax", "measure": "recall,f1"}
    ant, *_, macro, _ = evaluate(ANIMALS, **options).results
    new, old = (scores.argmax(1)[TRUE == 0] == 0 for scores in (NEW, OLD))
    assert (ant["recall.low"], ant["recall.high"]) == pytest.approx(
        proportion_confint(new.sum(), len(new), method="wilson")
    )
    assert ant["recall.p"] == pytest.approx(mcnemar(pd.crosstab(new, old)).pvalue)

    draws = RANDOM.integers(ROWS, size=(300, ROWS))
    new_f1, old_f1 = np.array(
        [
            [classification_report(rows, scores=scores)[4, 2] for rows in draws]
            for scores in (NEW, OLD)
        ]
    )
    assert (macro["f1.high"] - macro["f1.low"]) / 3.92 == pytest.approx(new_f1.std(), rel=0.12)
    assert (macro["f1.delta_high"] - macro["f1.delta_low"]) / 3.92 == pytest.approx(
        (new_f1 - old_f1).std(), rel=0.12
    )


def test_a_gate_on_macro_f1_and_every_output(rocpr):
    path, f1 = write(ANIMALS), classification_report()[4, 2]
    assert rocpr(path, "-s p_* --require", [f"f1@argmax>={f1 + 1e-6} on macro"]).status == 1
    outputs = (
        "--at argmax --explain --show -o r.html -o r.md --plot p --plot-kind all --curve c.csv"
    )
    assert rocpr(path, "-s p_*", outputs, "--require", [f"f1>={f1 - 1e-6} on macro"]).status == 0


@pytest.mark.parametrize(
    ("frame", "flags", "word"),
    [
        (sample(0), "--at argmax", "three or more classes"),
        (ANIMALS, "-s p_* --at argmax --mistakes m.csv", "needs a threshold"),
        (ANIMALS, "-s p_* --print threshold@argmax", "no threshold"),
        (
            ANIMALS.assign(p_ant=ANIMALS.p_ant.where(ANIMALS.index > 0)),
            "-s p_* --at argmax --drop-missing",
            "only some",
        ),
    ],
)
def test_argmax_is_refused_where_it_has_no_meaning(rocpr, frame, flags, word):
    assert rocpr(write(frame), flags).refused(word)


PAYMENTS = sample(0, 300, levels=40).assign(
    Amount=RANDOM.lognormal(2, 1.5, 300).round(2) * (RANDOM.random(300) > 0.1),
    review=RANDOM.integers(1, 9, 300),
    site=RANDOM.choice(["eu", "us"], 300),
    w=RANDOM.integers(1, 4, 300),
    old=sample(0, 300, levels=40).score + RANDOM.normal(0, 0.1, 300).round(2),
)


def cost_at(frame, threshold, review=5, score="score", weights=1):
    is_flagged = frame[score] >= threshold
    prices = np.where(frame.label, frame.Amount * ~is_flagged, review * is_flagged) * weights
    return sum(Fraction(str(round(price, 2))) for price in prices)


def cheapest(frame, score="score", **options):
    thresholds = [np.inf, *sorted(set(frame[score]), reverse=True)]
    best = min(thresholds, key=lambda threshold: cost_at(frame, threshold, score=score, **options))
    return [best, float(cost_at(frame, best, score=score, **options))]


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--at cost=5:Amount", {}),
        ("--at cost=review:Amount", {"review": PAYMENTS.review}),
        ("--at cost=500:amount", {"review": 500}),
        ("--at cost=5:Amount --weight w", {"weights": PAYMENTS.w}),
        ("--at cost=5:Amount --count w --memory 64K", {"weights": PAYMENTS.w}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_row_has_its_own_price(rocpr, flags, options):
    (printed,) = rocpr(write(PAYMENTS), "-s score --print threshold,cost,cost@0.5", flags).rows
    assert printed == pytest.approx(
        [*cheapest(PAYMENTS, **options), cost_at(PAYMENTS, 0.5, **options)]
    )


def test_a_constant_column_is_a_fixed_price():
    frame, names = (
        PAYMENTS.assign(Amount=4),
        ("threshold", "cost", "cost.low", "cost.high", "cost.oob", "cost.p", "f1"),
    )
    options = {
        "score": "score",
        "baseline_score": "old",
        "measure": names,
        "resamples": 200,
        "prevalence": 0.2,
    }
    by_column, fixed = (
        evaluate(frame, at=point, **options) for point in ("cost=1:Amount", "cost=1:4")
    )
    assert [by_column[name] for name in names] == pytest.approx([fixed[name] for name in names])
    assert fixed["cost"] == pytest.approx(fixed["fp"] + 4 * fixed["fn"])


def test_costs_tune_slice_and_compare(rocpr):
    path, flags = write(PAYMENTS), "-s score --at cost=5:Amount"
    by_site = rocpr(path, flags, "--by site --print threshold,cost").rows[1:]
    assert by_site == [pytest.approx(cheapest(rows)) for _, rows in PAYMENTS.groupby("site")]
    compared = rocpr(path, flags, "--baseline-score old --print cost.baseline").rows
    assert compared == [[pytest.approx(cheapest(PAYMENTS, "old")[1])]]
    threshold, _ = cheapest(PAYMENTS[:100])
    tuned = rocpr(
        path, flags, "--print threshold,cost --tune-on", write(PAYMENTS[:100], "t.csv")
    ).rows
    assert tuned == [pytest.approx([threshold, cost_at(PAYMENTS, threshold)])]


def test_the_report_sets_the_total_beside_the_two_extremes(rocpr):
    shown = " ".join(rocpr(write(PAYMENTS), "-s score --at cost=5:Amount").out.split())
    assert f"flagging nothing {float(cost_at(PAYMENTS, np.inf)):,.0f}" in shown
    assert f"flagging everything {float(cost_at(PAYMENTS, -np.inf)):,.0f}" in shown


def test_a_price_is_needed_only_where_it_applies(rocpr):
    frame, flags = (
        PAYMENTS.assign(Amount=PAYMENTS.Amount.where(PAYMENTS.label == 1)),
        "-s score --at cost=5:Amount",
    )
    assert rocpr(write(frame), flags, "--print threshold,cost").rows == [
        pytest.approx(cheapest(PAYMENTS))
    ]
    for price in (np.nan, -1):
        frame.loc[2, "Amount"] = price
        assert rocpr(write(frame), flags).refused("line 4", "'Amount'", "price")
    assert rocpr(write(PAYMENTS), "--print cost").refused("one cost= point")
    assert rocpr(write(PAYMENTS), "--at cost=1:2 --at cost=1:3 --print cost").refused("one cost=")


TUNING = sample(1, 300).assign(site=np.resize(["eu", "us"], 300), old=sample(2, 300).score)
LATER = sample(3, 300).assign(site=np.resize(["us", "eu", "jp"], 300), old=sample(4, 300).score)


@pytest.mark.parametrize(
    ("stored", "applied"),
    [
        ("-s score", "-s score"),
        ("-s score --by site", "-s score --by site"),
        ("-s score", "-s score --by site --shared-threshold"),
        ("-s score -s old", "-s old"),
        ("-s score -s old", "-s score --baseline-score old -m recall"),
        ("-s score --lower score", "-s score --lower-is-positive"),
    ],
)
def test_a_report_tunes_as_its_rows_do(rocpr, stored, applied):
    write(TUNING, "tuning.csv")
    rocpr("tuning.csv --at recall=0.8 -o r.json", stored)
    by_report, by_rows = (
        rocpr(write(LATER), applied, "--at recall=0.8 -f csv --tune-on", source).out
        for source in ("r.json", "tuning.csv")
    )
    assert "threshold@recall=0.8" in by_rows and by_report == by_rows


def test_a_report_of_classes_tunes_each(rocpr):
    write(ANIMALS[:200], "tuning.csv")
    flags = "-s p_* --average macro,micro"
    rocpr("tuning.csv -o r.json", flags)
    by_report, by_rows = (
        rocpr(write(ANIMALS), flags, "--print class,f1 --tune-on", source).rows
        for source in ("r.json", "tuning.csv")
    )
    assert by_report == by_rows


@pytest.mark.parametrize("source", ["r.json", "tuning.csv"])
def test_every_period_takes_the_overall_threshold(rocpr, source):
    rocpr(write(TUNING[["label", "score"]], "tuning.csv"), "-o r.json")
    later = LATER.assign(day=np.resize(["2026-01-05", "2026-01-13"], 300))
    threshold = Reference(TUNING.label, TUNING.score).choose("youden")
    assert (
        rocpr(write(later), "--by day:week --print threshold --tune-on", source).rows
        == [[threshold]] * 3
    )


def test_a_report_of_the_first_release_has_thresholds_too(rocpr):
    path = ROOT / "tests/fixtures/report_0.1.0.json"
    stored = json.loads(path.read_text())["results"][0]["threshold@0.5"]
    assert rocpr(write(LATER), "--at 0.5 --print threshold --tune-on", path).rows == [[stored]]
    assert rocpr(write(LATER), "--print threshold --tune-on", path).refused("youden", "0.5")


@pytest.mark.parametrize(
    ("frame", "flags", "words"),
    [
        (LATER, "--at fpr=0.1", ["fpr=0.1", "youden", "max_f1"]),
        (LATER, "--lower-is-positive", ["other way"]),
        (LATER, "-p 0", ["positive class"]),
        (LATER.assign(score=logit(LATER.score)), "--logits", ["--logits"]),
        (LATER.assign(score=100 * LATER.score), "", ["one scale"]),
        (LATER, "--baseline-score old -m recall", ["no thresholds for the baseline"]),
    ],
)
def test_a_report_that_does_not_fit_is_refused(rocpr, frame, flags, words):
    rocpr(write(TUNING, "tuning.csv"), "-s score -o r.json")
    assert rocpr(write(frame), "-s score --tune-on r.json", flags).refused(*words)


def test_the_threshold_table_gains_the_measures_asked_for(rocpr):
    rocpr(write(sample(0)), "-m npv,net_benefit,cost,auc,recall --at cost=1:2.5 --curve c.csv")
    curve, reference = (
        pd.read_csv("c.csv"),
        Reference(*sample(0).T.to_numpy()),
    )
    assert list(curve.columns[-4:]) == ["j", "npv", "net_benefit", "cost"]
    row = curve.iloc[20]
    for measure in ("npv", "net_benefit"):
        assert row[measure] == pytest.approx(float(reference.at(measure, row.threshold)))
    assert row.cost == row.fp + 2.5 * row.fn


@pytest.mark.parametrize("source", ["rows", "report"])
@pytest.mark.parametrize(("tuned", "applied"), [("csv", "parquet"), ("parquet", "csv")])
@pytest.mark.parametrize("flags", ["", "--lower-is-positive"])
def test_a_tuned_threshold_flags_the_same_number_in_either_precision(
    rocpr, source, tuned, applied, flags
):
    frame = sample(0, 2000).round(2).assign(g=np.arange(2000) % 8)
    write(frame, "rows.csv")
    frame.astype({"score": "float32"}).to_parquet("rows.parquet")
    flags += " --by g --at top=30% --print tp,fp"
    wanted = rocpr(f"rows.{tuned}", flags, "-o r.json").rows
    tuning = "r.json" if source == "report" else f"rows.{tuned}"
    assert rocpr(f"rows.{applied}", flags, "--tune-on", tuning).rows == wanted


def test_a_class_called_none_counts_if_the_model_scores_it(rocpr):
    classes = ["None", "Mild", "Severe"]
    labels = np.resize(classes, 90)
    scores = np.random.default_rng(0).dirichlet([1, 1, 1], 90)
    frame = pd.DataFrame(scores, columns=[f"p_{name}" for name in classes]).assign(label=labels)
    top1 = (np.take(classes, scores.argmax(1)) == labels).mean()
    assert rocpr(write(frame), "--drop-missing --print top1").rows == [[pytest.approx(top1)]]
    assert evaluate(labels, scores, classes=classes).metrics()["macro/top1"] == pytest.approx(top1)
    assert rocpr(write(frame.drop(columns="p_None")), "-p Mild -s p_Mild").refused(
        "no label", "'None'"
    )
    one_class = rocpr(write(frame), "-p Mild --print rows,auc").rows
    assert one_class == [[90, pytest.approx(roc_auc_score(labels == "Mild", scores[:, 1]))]]
    pair = frame[labels != "Severe"].drop(columns="p_Severe")
    assert rocpr(write(pair.assign(p_None=1 - pair.p_Mild)), "-p Mild --print rows").rows == [[60]]


def test_a_feature_named_for_a_missing_value_does_not_make_it_a_class(rocpr):
    rows = "label,score,smoker_yes,smoker_nan\nyes,.9,1,0\nnan,.5,0,1\nno,.2,0,0\n"
    assert rocpr(write(rows), "-l label -s score -p yes").refused("no label")


def test_the_table_of_classes_shows_the_point_that_a_gate_checks(rocpr):
    path = EXAMPLES / "wines.csv"
    assert "Youden" not in rocpr(path).out
    gated = rocpr(path, "--require recall>=0.5").out
    assert "Youden" in gated and "At argmax" in gated and "add @argmax" in " ".join(gated.split())
