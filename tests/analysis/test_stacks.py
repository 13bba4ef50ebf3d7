"""Small tasks that are measured in one stack get the values that each would get alone."""

import json

import numpy as np
import pandas as pd
import pytest
from conftest import process, write
from reference import sample
from sklearn.metrics import average_precision_score, roc_auc_score

from rocpr_cli import evaluate
from rocpr_cli.analysis import task_rows
from rocpr_cli.analysis.evaluate_task import TaskEvaluator
from rocpr_cli.inputs.tables import block, parquet

FLAGS = (
    "-m brier,logloss,ece,oe,eer,ks,pauc@fpr=0.2,mcc,calibration_slope --at youden --at 0.41"
    " --at eer --at precision=0.7 --at top=10% --at cost=1:5 -f json"
)


@pytest.fixture
def stack_sizes(monkeypatch):
    sizes, run = [], TaskEvaluator.run
    monkeypatch.setattr(
        TaskEvaluator,
        "run",
        lambda self, tuning: sizes.append(len(self.results)) or run(self, tuning),
    )
    return sizes


@pytest.fixture
def odd_batch():
    frames = [sample(seed, rows, levels) for seed, (rows, levels) in enumerate(SHAPES)]
    paths = [write(frame, f"{index:02}.csv") for index, frame in enumerate(frames)]
    frames[0].astype({"score": "float32"}).to_parquet("narrow.parquet")
    frames[1].assign(score=1 - frames[1].score).to_parquet("reversed.parquet")
    two_models = frames[0].assign(other_score=frames[0].score[::-1].to_numpy())
    paths[3:3] = "narrow.parquet", "reversed.parquet", write(two_models, "two.csv")
    paths.append(write(frames[0].to_csv(index=False, sep=";", decimal=","), "commas.csv"))
    return list(map(str, paths))


SHAPES = [(60, None), (900, 4), (5, None), (4000, 1), (3000, 1), (9000, 3), (9000, 2), (700, None)]


def test_each_file_of_a_batch_equals_itself_alone_to_the_last_digit(rocpr, odd_batch, stack_sizes):
    batch = rocpr(odd_batch, FLAGS).json
    assert max(stack_sizes) > 3
    alone = [rocpr([path], FLAGS).json for path in odd_batch]
    assert batch["results"] == [result for report in alone for result in report["results"]]
    assert batch["warnings"] == [warning for report in alone for warning in report["warnings"]]


def test_a_bad_file_in_a_stack_changes_no_other(rocpr, odd_batch):
    good = rocpr(odd_batch, FLAGS).json
    unreadable = write("label,score\n1,0.5\n0,high\n1,0.2\n", "unreadable.csv")
    own_prediction = sample(0).assign(label=lambda frame: (frame.score > 0.5) * 1)
    stopped = write(own_prediction, "stopped.csv")  # only its sweep shows what is wrong
    mixed = rocpr([odd_batch[0], str(unreadable), str(stopped), *odd_batch[1:]], FLAGS)
    assert mixed.status == 2 and mixed.json["results"] == good["results"]
    assert [error["file"] for error in mixed.json["errors"]] == ["unreadable.csv", "stopped.csv"]


def test_stacked_files_keep_their_own_curves(odd_batch):
    curves = evaluate(odd_batch, curve=True).curve()
    for path in odd_batch:
        alone = evaluate(path, curve=True).curve()
        assert curves.loc[curves.file == path, alone.columns].reset_index(drop=True).equals(alone)


def test_worker_processes_give_the_same_report(many_files):
    reports = [json.loads(process(*many_files, "-f", "json", "-j", jobs).out) for jobs in (1, 2)]
    assert len(reports[0]["results"]) == 109 and reports[0]["results"] == reports[1]["results"]


def many_classes(rows, classes, dtype):
    generator = np.random.default_rng(0)
    label = np.arange(rows) % classes
    odds = np.exp(generator.normal(size=(rows, classes)) + 2 * np.eye(classes)[label])
    scores = (odds / odds.sum(1, keepdims=True)).astype(dtype)
    pd.DataFrame(scores).add_prefix("p").assign(label=label).to_parquet("classes.parquet")
    return label, scores


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("memory", ["4G", "1M"])
def test_a_wide_file_of_classes_matches_scikit_learn(rocpr, monkeypatch, dtype, memory):
    monkeypatch.setattr(block, "BLOCK_CELLS", 1)
    monkeypatch.setattr(parquet, "_SHORT_GROUP_ROWS", 0 if memory == "1M" else 10**6)
    label, scores = many_classes(2500, 70, dtype)
    ran = rocpr("classes.parquet --print auc,ap,top1,cross_entropy --memory", memory)
    is_class = np.eye(70)[label]
    auc, ap, top1, loss = zip(*ran.rows, strict=True)
    assert auc[:70] == pytest.approx(roc_auc_score(is_class, scores, average=None), rel=1e-12)
    assert ap[:70] == pytest.approx(
        average_precision_score(is_class, scores, average=None), rel=1e-12
    )
    assert top1[70] == np.mean(scores.argmax(1) == label)
    assert loss[70] == pytest.approx(-np.log(scores[is_class > 0].astype(float)).mean(), rel=1e-12)


@pytest.mark.parametrize("stack_rows", [2000, 400_000])
def test_the_interval_of_an_average_does_not_depend_on_the_stacks(
    monkeypatch, stack_sizes, stack_rows
):
    many_classes(600, 7, "float32")
    monkeypatch.setattr(task_rows, "_MAX_STACK_ROWS", stack_rows)
    stacked = evaluate("classes.parquet").to_frame()
    assert stack_sizes == ([3, 3, 1] if stack_rows == 2000 else [7])
    monkeypatch.setattr(task_rows, "_MAX_STACK_ROWS", 0)
    pd.testing.assert_frame_equal(stacked, evaluate("classes.parquet").to_frame(), rtol=1e-12)
