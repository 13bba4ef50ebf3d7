"""top1, top5, cross_entropy and the micro average, against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from conftest import write
from scipy import stats
from scipy.special import softmax
from sklearn import metrics

from rocpr_cli import evaluate
from rocpr_cli.inputs.files import text

CLASSES = range(8)
NAMES = ("top1", "top5", "cross_entropy")


def model(rows=1200, skill=1.5, seed=0, stem="p"):
    generator = np.random.default_rng(seed)
    labels = np.arange(rows) * 7 % 8
    scores = softmax(generator.normal(size=(rows, 8)) + skill * np.eye(8)[labels], 1)
    frame = pd.DataFrame(scores).add_prefix(stem).assign(label=labels)
    return frame.assign(site=np.arange(rows) % 3, w=1 + np.arange(rows) % 5)


def scores_of(frame):
    return frame.iloc[:, :8].to_numpy()


def by_sklearn(frame, weights=None):
    data, options = (frame.label, scores_of(frame)), {"sample_weight": weights, "labels": CLASSES}
    tops = [metrics.top_k_accuracy_score(*data, k=k, **options) for k in (1, 5)]
    return [*tops, metrics.log_loss(*data, **options)]


def hits_and_losses(frame):
    own = scores_of(frame)[np.arange(len(frame)), frame.label]
    return (own == scores_of(frame).max(1)).astype(float), -np.log(own)


@pytest.mark.parametrize("flags", ["", "--weight w", "--count w", "--memory 64K"])
def test_the_measures_overall_and_in_slices(rocpr, monkeypatch, flags):
    monkeypatch.setattr(text, "CHUNK_BYTES", 20_000)
    frame = model()
    ran = rocpr(write(frame), flags, "--by site --print", [",".join(NAMES)])
    parts = [frame, *(rows for _, rows in frame.groupby("site"))]
    want = [by_sklearn(rows, rows.w if " w" in flags else None) for rows in parts]
    np.testing.assert_allclose(ran.rows, want, rtol=1e-12)


def test_logits_give_the_same_and_a_tie_goes_to_the_earlier_column():
    frame = model()
    report = evaluate(frame.label, np.log(scores_of(frame)) + 40, logits=True)
    assert [report[name] for name in NAMES] == pytest.approx(by_sklearn(frame))
    labels = [0, 0, 0, 1, 2, 3, 4, 5, 6, 7]
    for score, options in ((0.125, {}), (-3.0, {"logits": True})):
        tied = evaluate(labels, np.full((10, 8), score), **options)
        assert [tied[name] for name in NAMES] == pytest.approx([0.3, 0.7, np.log(8)])


def test_a_row_that_lacks_any_score_is_left_out():
    frame = model()
    holed = frame.assign(p2=frame.p2.mask(frame.index < 9), p5=frame.p5.mask(frame.index > 1190))
    report = evaluate(holed, drop_missing=True)
    assert [report[name] for name in NAMES] == pytest.approx(by_sklearn(holed.dropna()))


def test_intervals():
    frame = model()
    report = evaluate(frame, measure="cross_entropy.se")
    hits, losses = hits_and_losses(frame)
    wilson = stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    assert (report["top1.low"], report["top1.high"]) == pytest.approx(tuple(wilson))
    assert report["cross_entropy.se"] == pytest.approx(stats.sem(losses))
    copies = pd.concat([frame.assign(row=frame.index)] * 4)
    clustered = evaluate(copies, cluster="row", measure="cross_entropy.se")
    assert clustered["cross_entropy.se"] == pytest.approx(report["cross_entropy.se"])
    assert clustered["top1.low"] == pytest.approx(report["top1.low"], abs=1e-4)


def test_paired_comparisons_and_their_gates(rocpr):
    new, old = model(skill=1.3), model(seed=1)
    write(new, "new.csv"), write(old, "old.csv")
    ran = rocpr("new.csv --baseline old.csv --print top1.delta,top1.p,cross_entropy.p")
    hits, losses = (a - b for a, b in zip(*map(hits_and_losses, (new, old)), strict=True))
    exact = stats.binomtest(int(sum(hits > 0)), int(sum(hits != 0))).pvalue
    normal = 2 * stats.norm.sf(abs(losses.mean()) / stats.sem(losses))
    assert ran.rows == [pytest.approx([hits.mean(), exact, normal])]
    gates = "--no-regression top1 --no-regression cross_entropy --by site -f json"
    worse = rocpr("new.csv --baseline old.csv", gates)
    assert worse.status == 1 and {check["class"] for check in worse.json["checks"]} == {"macro"}
    assert rocpr("old.csv --baseline new.csv", gates).status == 0
    assert rocpr(write(old, "copy.csv"), "--baseline old.csv", gates).status == 0


@pytest.mark.parametrize(("rows", "status"), [(80, 0), (30, 1)])
def test_four_rows_that_changed_are_noise_if_each_class_has_ten(rocpr, rows, status):
    old = model(rows, skill=9)
    new = old.copy()
    new.iloc[:4, :8] = old.iloc[4:8, :8].to_numpy()
    flags = "--no-regression top1 --print top1.p,top1.delta_high --baseline"
    ran = rocpr(write(new), flags, write(old, "old.csv"))
    assert ran.rows[0][0] == pytest.approx(0.125) and ran.rows[0][1] > 0
    assert ran.status == status and ("only 3 rows of a class" in ran.err) == bool(status)


@pytest.mark.parametrize("gate", ["auc on macro", "auc on weighted", "auc on micro", "top1"])
@pytest.mark.parametrize(("rare_rows", "is_blocked"), [(9, True), (10, False)])
def test_large_classes_do_not_make_up_for_a_rare_one(rocpr, gate, rare_rows, is_blocked):
    old = model(400, skill=9)
    old = old.drop(old.index[old.label == 0][rare_rows:])
    new = old.copy()
    new.iloc[0, :8] = old.iloc[1, :8].to_numpy()
    flags = "--average macro,weighted,micro --baseline", write(old, "old.csv")
    ran = rocpr(write(new), *flags, ["--no-regression", gate])
    assert ran.status == is_blocked and ("only 9 rows of a class" in ran.err) == is_blocked


def test_they_belong_to_the_first_average_alone(rocpr, clean):
    path = write(model())
    assert rocpr(path, "--average weighted,macro --print class,top1").rows[0][0] == "weighted"
    rows = rocpr(path, "--print auc,top1").rows
    assert [top1 is not None for _, top1 in rows] == [False] * 8 + [True, False]
    assert rocpr(path, "-f csv").out.partition("\n")[0].endswith("cross_entropy.high")
    assert "top1" not in rocpr(clean, "-f csv").out
    assert rocpr(clean, "--require top1>=0").refused("three or more classes")
    copy = write(clean.read_text(), "copy.csv")
    assert rocpr(clean, "--no-regression top1 --baseline", copy).refused("three or more classes")


def test_names_that_mislead_there_are_refused(rocpr):
    path = write(model())
    assert rocpr(path, "--require accuracy>=0.1").refused("top1")
    assert rocpr(path, "--print logloss").refused("cross_entropy")
    assert rocpr(path, "--print top1 --prevalence 0.1").refused("--prevalence")


def test_class_scores_that_do_not_add_up_must_be_named_and_have_no_cross_entropy(rocpr):
    path = write(model().assign(p0=lambda frame: frame.p0 / 2))
    assert rocpr(path, "--print cross_entropy").refused("add up to 1", "--score 'p*'")
    ran = rocpr(path, "--print cross_entropy --score p*")
    assert ran.rows == [[None]] and "add up to 1" in ran.err


@pytest.mark.parametrize("flags", ["", "-m auc.low -o r.json", "--memory 64K"])
def test_the_micro_average(rocpr, monkeypatch, flags):
    monkeypatch.setattr(text, "CHUNK_BYTES", 20_000)
    frame = model().round(2)
    ran = rocpr(write(frame), flags, "--average micro --weight w --by site --print auc,ap,f1@0.2")
    for got, rows in zip(
        ran.rows[-4:], [frame, *(f for _, f in frame.groupby("site"))], strict=True
    ):
        truth, options = np.eye(8)[rows.label], {"average": "micro", "sample_weight": rows.w}
        want = [
            metrics.roc_auc_score(truth, scores_of(rows), **options),
            metrics.average_precision_score(truth, scores_of(rows), **options),
            metrics.f1_score(truth, scores_of(rows) >= 0.2, **options),
        ]
        assert got == pytest.approx(want, rel=1e-12)


def test_the_micro_averages_error_is_that_of_resampling_rows(rocpr):
    frame = model(400)
    truth, scores = np.eye(8)[frame.label], scores_of(frame)
    draws = np.random.default_rng(1).integers(400, size=(300, 400))
    spread = np.std([metrics.roc_auc_score(truth[d].ravel(), scores[d].ravel()) for d in draws])
    flags = "--average micro --print auc.se"
    assert rocpr(write(frame), flags).rows[-1] == [pytest.approx(spread, rel=0.1)]
    ran = rocpr(write(frame.assign(n=2)), flags, "--count n")
    assert ran.rows[-1] == [None] and "micro" in ran.err


def test_the_micro_average_is_tuned_like_a_class(rocpr):
    flags = "--average micro --print threshold"
    tuned = rocpr(write(model(seed=1, stem="prob_"), "val.csv"), flags).rows
    assert rocpr(write(model()), flags, "--tune-on val.csv").rows == tuned


def test_the_table_leads_with_the_whole_model_and_names_confusions(rocpr):
    frame = model(skill=4)
    frame.loc[(frame.label == 6) & (frame.site > 0), "label"] = 2
    lines = rocpr(write(frame)).out.splitlines()
    firsts = [line.split()[0] for line in lines[4:] if line[:1].isalnum()]
    assert firsts[:7] == [
        "Top-1",
        "Top-5",
        "Cross-entropy",
        "Average",
        "macro",
        "weighted",
        "Weakest",
    ]
    assert any(line.startswith("2 ") and " 6 (" in line for line in lines)


def test_the_confusion_figure_shows_the_most_confused_of_many_classes():
    labels = np.arange(2000) % 100
    called = np.where((labels == 41) & (np.arange(2000) < 1500), 77, labels)
    (axes,) = evaluate(labels, np.eye(100)[called] * 0.9 + 0.001).figure("confusion").axes
    names = [label.get_text() for label in axes.get_yticklabels()]
    assert len(names) == 20 and names[:2] == ["41", "77"]
    assert [text.get_text() for text in axes.texts[:3]] == ["5", "15", "20"]


def test_the_confusion_figure_of_two_classes_is_at_the_first_point():
    (axes,) = evaluate([1, 1, 1, 0, 0], [9, 8, 2, 7, 1], at=[5, 1]).figure("confusion").axes
    assert [text.get_text() for text in axes.texts] == ["2", "1", "1", "1"]
