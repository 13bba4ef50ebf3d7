"""Slices, tuning, printed thresholds and the threshold table."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from conftest import EXAMPLES, write
from reference import Reference, sample

from rocpr_cli import evaluate

VALIDATION, TEST = EXAMPLES / "validation.csv", EXAMPLES / "test.csv"


def sliced(rows=300):
    generator = np.random.default_rng(1)
    return sample(1, rows, 40).assign(
        site=generator.choice(["s10", "s9", ""], rows), w=generator.uniform(0.5, 2, rows)
    )


@pytest.mark.parametrize(
    "options", [{}, {"weight": "w"}, {"interval": "bootstrap", "resamples": 60}], ids=str
)
def test_a_slice_equals_its_own_file(options):
    frame = sliced()
    options = {"at": ["youden", "top=10", 0.5], "measure": "brier,eer", **options}
    table = evaluate(frame, by="site", **options).to_frame()
    assert list(table.group) == ["all", "site=s9", "site=s10", "site="]
    for row, site in enumerate(["s9", "s10", ""], 1):
        alone = evaluate(frame[frame.site == site], **options).to_frame().select_dtypes("number")
        np.testing.assert_allclose(
            table.select_dtypes("number").iloc[row], alone.iloc[0], rtol=1e-12
        )


def test_one_prevalence_factor_serves_every_slice():
    frame = sliced()
    table = evaluate(frame, by="site", prevalence=0.01, at=0.5).to_frame()
    assert table["prevalence"][0] == 0.01 and table["prevalence"][1:].nunique() == 3
    assert table["fp@0.5"][1:].sum() == pytest.approx(table["fp@0.5"][0])


def test_shared_threshold_and_min_rows(rocpr):
    path = write(
        pd.concat([sliced(), pd.DataFrame({"label": [1], "score": [1], "site": ["tiny"], "w": 1})])
    )
    ran = rocpr(path, "--by site --shared-threshold --min-rows 2 --print threshold,tp")
    assert len({threshold for threshold, _ in ran.rows}) == 1
    assert ran.rows[0][1] == 1 + sum(tp for _, tp in ran.rows[1:])
    assert "1 slice with fewer than 2 rows" in ran.err


def test_a_slice_with_one_class_is_undefined_with_a_reason(rocpr):
    ran = rocpr(
        write("label,score,g\n1,.9,a\n0,.1,a\n0,.6,b\n"), "--by g --print auc,fp@0.5,threshold"
    )
    assert ran.rows[2] == [None, 1, None] and "g=b: there are no positive rows" in ran.err


def test_thousands_of_slices_stay_readable(rocpr):
    path = write(sample(0, 20_000).assign(site=np.arange(20_000) % 2000))
    ran = rocpr(path, "--by site")
    assert len(ran.out.splitlines()) < 65 and len(ran.err.splitlines()) < 12
    assert "Mean" in ran.out and "SD" in ran.out and "not shown" in ran.out
    assert len(rocpr(path, "--by site -f csv").out.splitlines()) == 2002


def test_tuning_applies_the_threshold_unchanged(rocpr):
    tuned = evaluate(VALIDATION, at="precision=0.95")
    fixed = evaluate(TEST, at=tuned["threshold"])
    (result,) = rocpr(TEST, "--tune-on", VALIDATION, "--at precision=0.95 -f json").json["results"]
    for name in ("threshold", "tp", "fp", "precision.low"):
        assert result[f"{name}@precision=0.95"] == fixed[name]
    assert result["points"]["precision=0.95"]["tuning"]["precision"] == tuned["precision"]
    assert "on the tuning file" in rocpr(TEST, "--tune-on", VALIDATION).out


def test_a_slice_tunes_on_the_same_slice(rocpr):
    frame = sliced()
    tune = write(frame[frame.site != ""].iloc[:150], "tune.csv")
    ran = rocpr(write(frame.iloc[200:]), "--by site --print threshold --tune-on", tune)
    assert ran.rows[:3] == rocpr(tune, "--by site --print threshold").rows and ran.rows[3] == [None]
    assert "missing from the tuning file" in ran.err


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("direction", ["", "--lower-is-positive"])
def test_every_printed_threshold_flags_the_same_rows(rocpr, seed, direction):
    frame = sample(seed, 400)
    frame["score"] = (frame.score, 1 - frame.score * 1e-9, frame.score * 1e-20, -1e7 * frame.score)[
        seed % 4
    ]
    # Unless they are named, scores that are all near 1 stop the run, as they may be confidences.
    command = f"{write(frame)} --score score {direction}"
    for point in ("youden", "top=5%", "recall=1"):
        (shown,) = re.findall(r"Threshold .* this +(\S+)", rocpr(command, "--at", point).out)
        want = rocpr(command, "--print tp,fp --at", point).rows
        assert rocpr(command, "--print tp,fp --at", shown).rows == want


def test_a_printed_threshold_is_not_rounded_onto_the_next_score(rocpr):
    path = write("label,score\n1,0.9\n1,0.7000002\n0,0.7\n0,0.1\n")
    (shown,) = re.findall(r"Threshold .* this +(\S+)", rocpr(path).out)
    assert rocpr(path, "--print tp,fp --at", shown).rows == [[2, 0]]


def test_weights_show_raw_rows_and_warn_of_a_thin_bound(rocpr):
    ran = rocpr(EXAMPLES / "predictions.csv", "--prevalence 0.002 --at precision=0.8")
    assert "in unweighted rows" in ran.out and "precision=0.8 rests on 0 false positives" in ran.err


@pytest.mark.parametrize("weight", ["-1", "inf", "", "heavy"])
def test_a_bad_weight_is_refused_with_its_line(rocpr, weight):
    path = write(f"label,score,w\n1,.9,1\n0,.2,{weight}\n0,.1,1\n")
    assert rocpr(path, "--weight w --drop-missing").refused("line 3", "weight")


def test_a_fractional_count_is_refused(rocpr):
    assert rocpr(write("label,score,n\n1,.9,1.5\n0,.2,1\n"), "--count n").refused(
        "line 2", "--weight"
    )


def test_a_bound_out_of_reach_says_what_is_within_reach(rocpr):
    ran = rocpr(write("label,score\n0,.9\n1,.7\n1,.6\n0,.2\n"), "--print recall@precision=0.9")
    assert ran.rows == [[None]] and "precision 0.666667" in ran.err


def test_probability_measures_need_probabilities(rocpr, clean):
    ran = rocpr(write("label,score\n1,2\n0,0.5\n"), "--print brier,logloss,ece")
    assert ran.rows == [[None] * 3] and "not probabilities" in ran.err
    assert rocpr(clean, "--lower-is-positive --print brier").rows == [[None]]


@pytest.mark.parametrize(("name", "read"), [("c.csv", pd.read_csv), ("c.parquet", pd.read_parquet)])
def test_the_threshold_table(rocpr, name, read):
    frame = sliced(80)
    assert rocpr(write(frame), "--by site --curve", name).status == 0
    table = read(name)
    assert list(table) == [
        "group",
        "threshold",
        "tp",
        "fp",
        "fn",
        "tn",
        "recall",
        "fpr",
        "precision",
        "f1",
        "j",
    ]
    exact, overall = Reference(frame.label, frame.score), table[table.group == "all"]
    assert list(overall.threshold) == pytest.approx([np.inf, *exact.thresholds])
    for measure in table.columns[2:]:
        wanted = [exact.at(measure, threshold) for threshold in (np.inf, *exact.thresholds)]
        np.testing.assert_allclose(
            overall[measure], [np.nan if v is None else float(v) for v in wanted]
        )


def test_dvc_plots_are_thinned_and_finite(rocpr):
    frame = sample(0, 20_000)
    frame.loc[0, "score"] = np.inf
    assert rocpr(write(frame), "--curve c.json").status == 0
    with open("c.json") as file:
        plots = json.load(file, parse_constant=pytest.fail)
    roc = pd.DataFrame(plots["roc"])
    assert [p["threshold"] for p in plots["roc"]] == [
        p["threshold"] for p in plots["precision_recall"]
    ]
    assert 300 < len(roc) <= 1001 and set(plots["precision_recall"][0]) == {
        "precision",
        "recall",
        "threshold",
    }
    assert np.trapezoid(roc.tpr, roc.fpr) == pytest.approx(evaluate(frame)["auc"], abs=5e-4)
