"""`--explain`: every number that it works out is counted here again from the rows."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import EXAMPLES, write
from reference import sample

from rocpr_cli import evaluate

FIVE = "label,score\n1,.9\n0,.7\n1,.6\n0,.4\n0,.1\n"


def explained(rocpr, *arguments):
    """What follows the usual tables, with its lines joined."""
    ran = rocpr(*arguments, "--explain")
    assert ran.status == 0 and max(map(len, ran.out.splitlines())) <= 80
    return " ".join(ran.out[ran.out.index("Worked out") :].split())


def test_five_rows_by_hand(rocpr):
    text = explained(rocpr, write(FIVE))
    for words in (
        "Positive TP 2 FN 0 2 Negative FP 1 TN 2 3",
        "Recall TPR, sensitivity TP / positives 2 / 2 1.000",
        "FP / negatives 1 / 3 0.333",
        "TP / flagged 2 / 3 0.667",
        "5 of 6 pairs",
        "(1/1 + 2/3) / 2",
        "the prevalence, 2 / 5 = 0.400",
        "above it. It is greatest, 0.667, at the threshold 0.6.",
        "0.7 neg. 1 1 0.500 0.333 0.500 0.167 0.6 pos. 2 1 1.000 0.333 0.667 0.667 Youden",
    ):
        assert words in text


@pytest.mark.parametrize("flags", ["", "--lower-is-positive", "--count n", "--at 0.4"])
def test_the_pairs_and_fractions_are_those_of_the_rows(rocpr, flags):
    frame = sample(0, 200, 8).assign(n=np.arange(200) % 3 + 1)
    path = write(frame)
    text = explained(rocpr, path, flags)
    rows = frame.loc[frame.index.repeat(frame.n)] if "count" in flags else frame
    keys = -rows.score if "lower" in flags else rows.score
    gaps = np.subtract.outer(*(keys[rows.label == label].to_numpy() for label in (1, 0)))
    won, pairs = re.search(r"wins ([\d,.]+) of ([\d,]+) pairs", text).groups()
    assert float(won.replace(",", "")) == (gaps > 0).sum() + (gaps == 0).sum() / 2
    assert pairs == f"{gaps.size:,}"
    tp, fp, fn, tn = map(int, rocpr(path, flags, "--print tp,fp,fn,tn").rows[0])
    assert f"TP / positives {tp} / {tp + fn}" in text and f"negatives {fp} / {fp + tn}" in text


@pytest.mark.parametrize(("rows", "is_walked"), [(20, True), (21, False)])
def test_only_twenty_rows_or_fewer_are_walked(rocpr, rows, is_walked):
    assert ("Down the sorted" in explained(rocpr, write(sample(0, rows)))) == is_walked


def test_it_fits_about_a_screen(rocpr):
    path = EXAMPLES / "predictions.csv"
    assert rocpr(path, "--explain").out.count("\n") - rocpr(path).out.count("\n") <= 26


def test_the_advice_follows_the_prevalence(rocpr):
    path = EXAMPLES / "predictions.csv"
    assert "both serve" in explained(rocpr, path)
    assert "trust precision-recall" in explained(rocpr, path, "--prevalence 0.5%")


def test_of_several_models_it_names_the_one_explained(rocpr):
    frame = pd.read_csv(EXAMPLES / "models.csv")
    path = write(frame[["malignant", "bayes_prob", "logistic_prob"]])
    text = explained(rocpr, path)
    assert "logistic_prob" in text and "182 / 212" in text


def test_it_is_refused_where_nobody_would_read_it(rocpr):
    assert rocpr(write(FIVE), "--explain --print auc").refused("--explain")
    assert "5 of 6" in rocpr(write(FIVE), "--explain -f markdown").out


def test_the_roc_figure_names_its_corners_and_the_steps_of_a_small_sample():
    report = evaluate([1, 0, 1, 0, 0], [0.9, 0.7, 0.6, 0.4, 0.1], explain=True)
    (axes,) = report.figure("roc").axes
    places = {text.get_text(): text.xy for text in axes.texts}
    corners = ("perfect", "flag nothing", "flag everything", "always wrong")
    assert [places[name] for name in corners] == [(0, 1), (0, 0), (1, 1), (1, 0)]
    steps = [places[score] for score in ("0.9", "0.7", "0.6", "0.4", "0.1")]
    np.testing.assert_allclose(
        steps, [(0, 0.25), (1 / 6, 0.5), (1 / 3, 0.75), (0.5, 1), (5 / 6, 1)]
    )
    area, strips = axes.collections
    x, y = area.get_paths()[0].vertices.T
    assert abs(np.trapezoid(y, x)) == pytest.approx(report["auc"])
    assert [line[0, 0] for line in strips.get_segments()] == pytest.approx([1 / 3, 2 / 3])
    boxes = [text.get_window_extent() for text in axes.texts if text.arrow_patch is None]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


@pytest.mark.parametrize(("rows", "texts"), [(20, 27), (21, 7)])
def test_only_twenty_rows_or_fewer_have_scores_on_their_steps(rows, texts):
    assert len(evaluate(sample(0, rows), explain=True).figure("roc").axes[0].texts) == texts


def test_the_figures_teach_only_when_asked(rocpr):
    path, flags = EXAMPLES / "predictions.csv", "--plot p --plot-format svg --print auc"
    rocpr(path, flags)
    assert "perfect" not in Path("p/pr.svg").read_text("utf-8")
    rocpr(path, flags, "--explain")
    drawn = Path("p/pr.svg").read_text("utf-8")
    assert "perfect" in drawn and "chance: 37.3% are positive" in drawn
