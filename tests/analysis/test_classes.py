"""More than two classes, and more than one label."""

import numpy as np
import pandas as pd
import pytest
from conftest import write
from sklearn.metrics import average_precision_score, roc_auc_score

from rocpr_cli import evaluate
from rocpr_cli.inputs.files import text
from rocpr_cli.support import budget

NAMES = ["van", "bus", "saab"]


def three_classes(rows=150):
    generator = np.random.default_rng(0)
    labels = generator.choice(3, rows, p=[0.5, 0.3, 0.2])
    odds = np.exp(generator.normal(size=(rows, 3)) + 1.5 * np.eye(3)[labels])
    return labels, odds / odds.sum(1, keepdims=True)


def frame_of(labels, scores):
    return pd.DataFrame(
        {
            "truth": np.array(NAMES)[labels],
            **{f"prob_{n}": scores[:, i] for i, n in enumerate(NAMES)},
        }
    )


def expected(indicators, scores):
    return [
        np.hstack(
            [metric(indicators, scores, average=kind) for kind in (None, "macro", "weighted")]
        )
        for metric in (roc_auc_score, average_precision_score)
    ]


def test_each_class_against_the_rest():
    labels, scores = three_classes()
    table = evaluate(frame_of(labels, scores)).to_frame()
    assert list(table["class"]) == [*NAMES, "macro", "weighted"] and table.score[3] == "prob_*"
    np.testing.assert_allclose(
        [table.auc, table.ap], expected(np.eye(3)[labels], scores), rtol=1e-12
    )
    assert list(evaluate(labels, scores).to_frame().auc) == list(table.auc)


def test_many_classes_are_sorted_ahead_and_keep_their_order():
    generator = np.random.default_rng(0)
    labels = np.arange(800) % 40
    scores = generator.random((800, 40)) + np.eye(40)[labels] * np.linspace(0, 1, 40)
    table = evaluate(labels, scores, jobs=3).to_frame()
    np.testing.assert_allclose(
        [table.auc, table.ap], expected(np.eye(40)[labels], scores), rtol=1e-12
    )


def test_classes_past_the_budget_keep_their_values_and_intervals(rocpr, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", 40_000)
    path = write(frame_of(*three_classes(9000)))
    held = rocpr(path, "--print auc,ap,auc.low").rows
    monkeypatch.setattr(budget, "MIN_BUDGET", budget.PROCESS_BYTES + budget.MB)
    ran = rocpr(path, "--print auc,ap,auc.low --memory 1M")
    np.testing.assert_allclose(ran.rows, held, rtol=1e-12)
    assert not ran.err


def test_a_class_may_be_named_like_a_column_that_is_no_score(rocpr):
    labels, scores = three_classes()
    frame = (
        frame_of(labels, scores).rename(columns={"prob_bus": "prob_date"}).replace("bus", "date")
    )
    assert list(evaluate(frame).to_frame().auc) == list(evaluate(labels, scores).to_frame().auc)
    assert rocpr(write(frame.drop(columns="prob_date"))).refused("the class 'date'")


def test_positive_picks_one_class_and_its_column():
    labels, scores = three_classes()
    report = evaluate(frame_of(labels, scores), positive="bus")
    assert (report["score"], report["auc"]) == (
        "prob_bus",
        pytest.approx(roc_auc_score(labels == 1, scores[:, 1])),
    )


@pytest.mark.parametrize("prefix", ["prob_", ""])
def test_a_class_with_no_rows_makes_the_averages_undefined(rocpr, prefix):
    labels, scores = three_classes()
    frame = frame_of(labels, scores).rename(columns=lambda name: name.replace("prob_", prefix))
    ran = rocpr(write(frame[labels != 2]), "--print class,auc --require auc>0")
    assert [auc is None for _, auc in ran.rows] == [False, False, True, True, True]
    assert ran.status == 1 and "saab" in ran.err


def test_several_labels_in_a_truth_file(rocpr):
    labels, scores = three_classes()
    indicators = np.eye(3, dtype=int)[labels] | (scores > 0.8)
    write(
        pd.DataFrame(indicators, columns=NAMES).rename_axis("id").reset_index()[::-1], "truth.csv"
    )
    path = write(pd.DataFrame(scores, columns=NAMES).rename_axis("id").reset_index())
    rows = rocpr(path, "--truth truth.csv --id id --print class,auc,ap").rows
    assert [row[0] for row in rows] == [*NAMES, "macro", "weighted"]
    np.testing.assert_allclose(
        np.array([row[1:] for row in rows]).T, expected(indicators, scores), rtol=1e-12
    )


@pytest.mark.parametrize("kind", ["macro", "weighted"])
def test_the_averages_standard_errors_agree_with_resampling_rows(kind):
    labels, scores = three_classes(400)
    generator = np.random.default_rng(1)
    draws = generator.integers(400, size=(250, 400))
    spread = np.std([roc_auc_score(np.eye(3)[labels[d]], scores[d], average=kind) for d in draws])
    table = evaluate(labels, scores, measure="auc.se").to_frame().set_index("class")
    assert table["auc.se"][kind] == pytest.approx(spread, rel=0.12)


def test_slices_gates_and_plots_work_on_classes(rocpr):
    labels, scores = three_classes(600)
    new = write(frame_of(labels, scores[::-1]).assign(site=np.arange(600) % 2))
    old = write(frame_of(labels, scores), "old.csv")
    ran = rocpr(new, "--by site --no-regression auc --plot out -o r.html -f json --baseline", old)
    order = [(result["class"], result["group"]) for result in ran.json["results"]]
    assert order == [
        (c, g) for c in (*NAMES, "macro", "weighted") for g in ("all", "site=0", "site=1")
    ]
    assert ran.status == 1 and all(check["p_holm"] < 0.05 for check in ran.json["checks"])
    assert (
        rocpr(old, "--no-regression auc --baseline", write(old.read_text(), "copy.csv")).status == 0
    )


@pytest.mark.parametrize("prefix", ["", "prob_"])
def test_classes_with_full_width_punctuation_match_their_columns_and_keep_their_spelling(
    rocpr, prefix
):
    names = ["鸟（野生）", "鸟（家养）", "猫，小！", "Ａ级"]
    frame = pd.DataFrame(np.random.default_rng(0).dirichlet(np.ones(4), 80), columns=names)
    path = write(frame.add_prefix(prefix).assign(label=frame.idxmax(axis=1)[::-1].to_numpy()))
    assert [name for (name,) in rocpr(path, "--print class").rows[:4]] == names
    assert rocpr(path, "-p 鸟(家养) --print score").rows == [[f"{prefix}鸟（家养）"]]
