"""Summaries of slices, scoped gates, and comparisons of slices, cohorts, reports and models."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import EXAMPLES, ROOT, process, write
from reference import sample
from scipy import stats
from sklearn.metrics import roc_auc_score
from test_classes import frame_of, three_classes

from rocpr_cli import evaluate

A, B = sample(1, 120), sample(2, 90, 12, shift=2)
BY_PROC = 2.895521529840184e-05  # roc.test(A, B, paired = FALSE)$p.value in pROC 1.18
BOTH = pd.concat([A.assign(g="a"), B.assign(g="b")], ignore_index=True)
RELEASED = ROOT / "tests/fixtures/report_0.1.0.json"  # examples/validation.csv --by fold --at 0.5


def sites(count, rows=300, seed=1):
    return sample(seed, count * rows, shift=1.5).assign(site=np.arange(count * rows) % count)


def test_summaries_are_over_the_slices_that_have_a_value(rocpr):
    frame = sample(0, 600).assign(user=np.random.default_rng(0).geometric(0.1, 600))
    mixed = [rows for _, rows in frame.groupby("user") if rows.label.nunique() == 2]
    aucs = np.array([roc_auc_score(rows.label, rows.score) for rows in mixed])
    want = {
        "mean": aucs.mean(),
        "weighted_mean": np.average(aucs, weights=list(map(len, mixed))),
        "sd": aucs.std(ddof=1),
        "min": aucs.min(),
        "max": aucs.max(),
        "gap": np.ptp(aucs),
        "slices": len(aucs),
    }
    names = ",".join(f"auc.{field}" for field in want)
    ran = rocpr(write(frame), "--by user --print", names)
    assert ran.rows == [pytest.approx(list(want.values()))]
    assert f"{frame.user.nunique() - len(aucs)} of {frame.user.nunique()} slices" in ran.err
    report = evaluate(frame, by="user", measure=names)
    assert (
        report["auc.sd"] == pytest.approx(want["sd"]) and report.to_frame()["auc.sd"].count() == 1
    )
    for form in ("table", "markdown"):
        assert report.render(form).count(f"{want['mean']:.3f}") >= 2  # as auc.mean, and as Mean
    assert rocpr(write(frame), "--print auc.mean").refused("--by")


@pytest.mark.parametrize(
    ("gate", "groups", "status"),
    [
        ("auc>=0.9", ["all", "g=a", "g=b"], 1),
        ("auc>=0.7 on all", ["all"], 0),
        ("auc>=0.9 ON slices", ["g=a", "g=b"], 1),
        ("auc>=0.9 on G=b", ["g=b"], 0),
        ("auc.gap<=0.5", ["all"], 0),
        ("auc>=0 on class=1", ["all", "g=a", "g=b"], 0),
        ("auc>=0 on g=c", ["all"], 1),
        ("auc>=0 on macro", ["all"], 1),
        ("auc.mean>=0 on slices", ["all"], 1),
    ],
)
def test_a_gate_checks_its_scope_and_fails_if_that_is_empty(rocpr, gate, groups, status):
    ran = rocpr(write(BOTH), "--by g -f json --require", [gate])
    assert (ran.status, [check["group"] for check in ran.json["checks"]]) == (status, groups)


def test_scopes_among_classes(rocpr):
    path = write(frame_of(*three_classes()))
    for scope, checked in (("macro", "macro"), ("class=Bus", "bus")):
        ran = rocpr(path, "-f json --require", [f"auc>0.5 on {scope}"])
        assert [check["class"] for check in ran.json["checks"]] == [checked]
    assert rocpr(path, "--require", ["auc>0.5 on slice"]).refused("'slices'")


def test_two_aucs_on_other_rows_are_tested_as_proc_does(rocpr):
    delta = roc_auc_score(A.label, A.score) - roc_auc_score(B.label, B.score)
    write(A, "a.csv"), write(B, "b.csv"), write(BOTH, "both.csv"), rocpr("b.csv -o b.json")
    for arguments in (
        "a.csv --baseline b.csv --unpaired",
        "a.csv --baseline b.json",
        "both.csv --by g --baseline-slice g=b",
    ):
        assert rocpr(arguments, "--print auc.delta,auc.p").rows == [pytest.approx([delta, BY_PROC])]
        assert rocpr(arguments, "--no-regression auc").status == 1
    piped = process(
        "a.csv", "--baseline", "-", "--print", "auc.p", input=Path("b.json").read_bytes()
    )
    assert piped.rows == [[pytest.approx(BY_PROC)]]


def test_a_difference_of_rates_gets_newcombes_interval():
    """Example (a) of Newcombe (1998): 56/70 against 48/80."""
    data = {"label": [1, 1, 0] * 2, "score": [1, 0, 0] * 2, "n": [56, 14, 9, 48, 32, 9]}
    options = {"count": "n", "by": "g", "baseline_slice": "g=b", "at": 0.5, "measure": "recall"}
    report = evaluate(data | {"g": list("aaabbb")}, **options)
    bounds = report["recall.delta_low"], report["recall.delta_high"]
    assert bounds == pytest.approx((0.0524, 0.3339), abs=5e-5)
    at_p = evaluate(data | {"g": list("aaabbb")}, confidence=1 - report["recall.p"], **options)
    assert at_p["recall.delta_low"] == pytest.approx(0, abs=0.01)


def test_the_rest_is_the_mean_of_the_others_by_rows():
    frame = sample(0, 900).assign(site=np.random.default_rng(1).geometric(0.5, 900).clip(1, 4))
    table = evaluate(frame, by="site", baseline_slice="rest").to_frame()[1:]
    for index, row in table.iterrows():
        others = table.drop(index)
        shares = others.rows / others.rows.sum()
        assert row["auc.baseline"] == pytest.approx(shares @ others.auc)
        t = row["auc.delta"] / np.sqrt(row["auc.se"] ** 2 + shares**2 @ others["auc.se"] ** 2)
        assert row["auc.p"] == pytest.approx(2 * stats.norm.sf(abs(t)), abs=0.01)


def test_a_rest_that_has_one_positive_proves_nothing():
    lone = pd.DataFrame({"label": [1] + [0] * 200, "score": np.linspace(1, 0, 201), "g": "b"})
    report = evaluate(pd.concat([A.assign(g="a"), lone]), by="g", baseline_slice="rest")
    assert report.results[1]["auc.delta"] < -0.2 and report.results[1]["auc.p"] > 0.2


@pytest.mark.parametrize("name", ["f1", "mcc@0.5", "brier", "eer", "ks", "pauc@fpr=0.3", "gini"])
def test_any_measure_with_an_interval_can_be_compared(name):
    report = evaluate(BOTH, by="g", baseline_slice="g=a", no_regression=name, resamples=300)
    (check,) = report.checks
    assert check["group"] == "g=b" and check["passed"] and check["p_holm"] < 0.05


def test_weights_move_a_comparison_and_widen_it():
    frame = BOTH.assign(w=np.resize([0.1, 0.1, 5], len(BOTH)))
    plain, weighted = (
        evaluate(frame, by="g", baseline_slice="g=b", **o) for o in ({}, {"weight": "w"})
    )
    aucs = [roc_auc_score(r.label, r.score, sample_weight=r.w) for _, r in frame.groupby("g")]
    assert weighted["auc.delta"] == pytest.approx(aucs[0] - aucs[1])
    assert weighted["auc.p"] > 10 * plain["auc.p"]


@pytest.mark.parametrize("baseline", ["visit=1", "rest"])
def test_clusters_that_span_slices_sharpen_it_as_pairing_would(baseline):
    first = sample(3, 600, shift=2).assign(patient=range(600), visit=1)
    noise = np.random.default_rng(0).normal(0, 0.06, 600)
    second = first.assign(score=(first.score + noise).clip(0.01, 0.99), visit=2)
    asked = {"at": 0.5, "measure": "recall,f1,brier", "resamples": 400}
    paired = evaluate(second.assign(old=first.score), baseline_score="old", **asked)
    both = pd.concat([first, second])
    sliced = evaluate(both, by="visit", baseline_slice=baseline, cluster="patient", **asked)
    for name in ("auc", "recall", "f1", "brier"):
        ours, theirs = (
            r[f"{name}.delta_high"] - r[f"{name}.delta_low"] for r in (sliced.results[2], paired)
        )
        assert ours == pytest.approx(theirs, rel=0.25), name


def test_a_baseline_slice_must_exist(rocpr):
    assert rocpr(write(BOTH), "--by g --baseline-slice g=c").refused("g=c", "g=a, g=b")
    assert rocpr(write(BOTH), "--baseline-slice rest").refused("--by")


def test_the_table_marks_only_slices_that_are_clearly_worse(rocpr):
    frame = sites(20)
    alike = rocpr(write(frame), "--by site").out
    assert "no more than chance" in alike and "worse" not in alike
    frame.loc[frame.site == 7, "score"] = frame.score[frame.site == 8].to_numpy()
    lines = rocpr(write(frame), "--by site").out.splitlines()
    assert [
        line.split()[0] for line in lines if line.rstrip().endswith(" worse") and "=" in line
    ] == ["site=7"]


def test_a_pooled_auc_that_no_slice_has_is_warned_of(rocpr):
    generator = np.random.default_rng(0)
    level = np.arange(900) % 3
    frame = pd.DataFrame({"label": generator.random(900) < 0.1 + 0.4 * level, "site": level})
    frame["score"] = level + generator.random(900)
    assert "pooled_differs" in rocpr(write(frame), "--by site -f json").codes
    assert "pooled_differs" not in rocpr(write(sites(20)), "--by site -f json").codes


def test_weights_or_slices_left_out_do_not_make_the_pooled_auc_differ(rocpr):
    frame = pd.concat(
        [sample(1, 400, shift=0.3).assign(g=0, w=100), sample(2, 4000, shift=3).assign(g=1, w=1)]
    )
    assert "pooled_differs" not in rocpr(write(frame), "--by g --weight w -f json").codes
    frame["g"] = np.append(np.arange(400) % 2, 2 + np.arange(4000) // 40)
    assert "pooled_differs" not in rocpr(write(frame), "--by g --min-rows 50 -f json").codes


def test_one_slice_has_no_gap_to_pass_a_gate_with(rocpr):
    path = write(BOTH[(BOTH.g == "a") | (BOTH.label == 1)])
    ran = rocpr(path, "--by g --require auc.gap<=0.05 --print auc.gap")
    assert (ran.status, ran.rows) == (1, [[None]])


@pytest.mark.parametrize(
    ("gate", "status"), [("recall.gap@0.5<0.1", 1), ("recall.gap@0.5>=0.1", 0)]
)
def test_rounding_does_not_decide_a_summary_that_equals_its_bound(rocpr, gate, status):
    """The recalls are 0.9 and 0.8, and in floating point 0.9 - 0.8 < 0.1."""
    site_a = "1,.7,a\n" * 9 + "1,.3,a\n" + "0,.4,a\n"
    site_b = "1,.7,b\n" * 8 + "1,.3,b\n" * 2 + "0,.4,b\n"
    path = write("label,score,site\n" + site_a + site_b)
    assert rocpr(path, "--by site --require", gate).status == status


def test_a_scope_that_matches_nothing_says_how_slices_are_named(rocpr):
    ran = rocpr(write(BOTH.assign(h=1)), "--by g --by h --require", ["auc>0 on g=a"])
    assert ran.status == 1 and "'g=a,h=1'" in ran.err


@pytest.mark.parametrize(
    ("theirs", "ours", "code"),
    [
        ("-l other", "-l label", "other_classes"),
        ("-l label --negative 0", "-l label", "other_classes"),
        ("-l label --lower-is-positive", "-l label", "baseline_below_chance"),
        ("-l label --by g", "-l label --by g --where g=a", "lost_slices"),
    ],
)
def test_a_report_that_may_mislead_is_warned_of(rocpr, theirs, ours, code):
    path = write(BOTH.assign(other=BOTH.label))
    rocpr(path, theirs, "-o old.json"), rocpr(path, ours, "-o same.json")
    assert code in rocpr(path, ours, "--baseline old.json -f json").codes
    assert code not in rocpr(path, ours, "--baseline same.json -f json").codes
    assert rocpr(path, ours, "--baseline old.json --print ap.delta").status == 0


def test_thresholds_tuned_for_one_model_do_not_judge_another(rocpr):
    write(A, "a.csv"), write(A.assign(score=A.score**3), "b.csv"), write(B, "val.csv")
    tuned = "--tune-on val.csv -m f1 -f json"
    assert rocpr("a.csv b.csv --against-best", tuned).refused("its own --tune-on")
    unpaired = "a.csv --baseline b.csv --unpaired"
    assert "shared_tuning" in rocpr(unpaired, tuned).codes
    (check,) = rocpr(unpaired, tuned, "--no-regression f1").json["checks"]
    assert not check["passed"] and "its own --tune-on" in check["reason"]


def test_a_model_that_skips_its_hard_rows_is_not_the_best(rocpr):
    generator = np.random.default_rng(0)
    label = generator.integers(0, 2, 2000)
    full = 1.5 * (label - 0.5) + generator.normal(size=2000)
    is_skipped = ((full > 0) != label) & (np.arange(2000) % 3 > 0)
    picky = np.where(is_skipped, np.nan, full + 0.6 * generator.normal(size=2000))
    path = write(pd.DataFrame({"label": label, "full": full, "picky": picky}))
    ran = rocpr(path, "-s full -s picky --drop-missing --against-best --print auc.delta")
    new, old = (roc_auc_score(label[~is_skipped], one[~is_skipped]) for one in (picky, full))
    assert new > roc_auc_score(label, full) and ran.rows == [[0], [pytest.approx(new - old)]]


def test_a_report_of_the_first_release_is_a_baseline(rocpr):
    stored = {result["group"]: result for result in json.loads(RELEASED.read_text())["results"]}
    flags = "--by fold --at 0.5 --print group,auc.baseline,auc.p,ap.p,recall.delta_low,f1.delta"
    ran = rocpr(EXAMPLES / "predictions.csv", flags, "--baseline", RELEASED)
    again = rocpr(
        EXAMPLES / "predictions.csv", flags, "--unpaired --baseline", EXAMPLES / "validation.csv"
    )
    assert [row[1] for row in ran.rows] == [*(one["auc"] for one in stored.values()), None, None]
    assert ran.rows == [pytest.approx(row) for row in again.rows]
    assert "the baseline has no" in ran.err
    assert "sharper" in rocpr(EXAMPLES / "test.csv", "--baseline", RELEASED).out


@pytest.mark.parametrize(
    ("theirs", "ours", "word"),
    [
        ("--prevalence 0.1", "", "--prevalence"),
        ("", "--weight w", "--weight"),
        ("--tune-on val.csv", "-m f1", "--tune-on"),
        ("-p 0", "", "class"),
        ("-s score -s w", "-s other", "--baseline-score"),
    ],
)
def test_a_report_that_cannot_be_compared_is_refused(rocpr, theirs, ours, word):
    path = write(A.assign(w=A.score + 1, other=A.score))
    write(B, "val.csv"), rocpr(path, theirs, "-o old.json")
    assert rocpr(path, ours, "--baseline old.json").refused("old.json", word)


def test_tuned_models_are_compared_through_a_stored_report(rocpr):
    write(A, "a.csv"), write(B, "b.csv"), write(sample(5, 200), "val.csv")
    paired = "--baseline", write(A.assign(score=A.score**3), "cubed.csv")
    assert rocpr("a.csv --tune-on val.csv --print recall.delta", *paired).refused("old.json")
    old = rocpr("b.csv --tune-on val.csv -o old.json --print recall").rows[0][0]
    ran = rocpr("a.csv --tune-on val.csv --baseline old.json --print recall.baseline,recall.p")
    assert ran.rows[0][0] == old and 0 < ran.rows[0][1] <= 1


def test_predictions_in_json_are_still_paired(rocpr):
    write(json.dumps({"results": A.to_dict("records")}), "old.json")
    assert rocpr(write(A), "--baseline old.json --print auc.delta,auc.delta_low").rows == [[0, 0]]


def test_against_the_best_of_columns_or_of_files(rocpr):
    generator = np.random.default_rng(0)
    frame = sample(0, 500, shift=2)
    noises = {"near": 0.01, "best": 0, "far": 0.3, "farther": 0.5}
    scores = {name: frame.score + generator.normal(0, sd, 500) for name, sd in noises.items()}
    best = max(scores, key=lambda name: roc_auc_score(frame.label, scores[name]))
    p = np.array(
        [
            evaluate(frame.assign(score=own, old=scores[best]), baseline_score="old")["auc.p"]
            for own in scores.values()
        ]
    )
    files = [write(frame.assign(score=own), f"{name}.csv") for name, own in scores.items()]
    columns = write(pd.DataFrame({"label": frame.label, **scores}))
    for given in (files, [columns, "-s *"]):
        ran = rocpr(*given, "--against-best --print auc.p,auc.p_holm")
        assert (np.array(ran.rows)[:, 0].tolist(), ran.err) == (pytest.approx(p), "")
        assert ran.rows[3][1] == pytest.approx(6 * p[3])  # the first of six pairs
    piped = process("-s", "*", "--against-best", input=columns.read_bytes()).out
    marks = [
        next(line for line in piped.splitlines() if line.startswith(f"{name} ")) for name in noises
    ]
    assert [sum(word in line[5:] for line in marks) for word in ("best", "as good", "worse")] == [
        1,
        1,
        2,
    ]
    assert "--against-best" in rocpr(*files).out
    assert rocpr(files[0], "--against-best").refused("several models")


def test_a_pass_and_a_failure_read_differently(rocpr):
    write(A, "a.csv"), write(B, "b.csv")
    flags = "--unpaired --no-regression auc --baseline"
    passed, failed = (
        rocpr(new, flags, old).out.splitlines()[-1]
        for new, old in (("b.csv", "a.csv"), ("a.csv", "b.csv"))
    )
    assert "better" in passed and "<" not in passed and "worse" in failed and "< 0.05" in failed


def test_the_slices_figure_draws_each_value_and_keeps_periods_in_order():
    frame = sites(4).assign(
        day=lambda f: pd.Timestamp("2026-09-01") + pd.to_timedelta(31 * f.site, "D")
    )
    report = evaluate(frame, by="day:month")
    for axes, name in zip(report.figure("slices").axes, ("auc", "ap"), strict=True):
        assert list(axes.lines[0].get_ydata()) == list(report.to_frame()[name][1:])
        assert axes.get_xticklabels()[0].get_text() == "2026-09"
    dots = evaluate(frame, by="site").figure("slices").axes[0].lines[0]
    assert list(dots.get_xdata()) == sorted(report.to_frame().auc[1:])
