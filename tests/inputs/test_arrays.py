"""NumPy files, and labels paired by position."""

import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import process, write
from reference import sample
from sklearn.metrics import average_precision_score, roc_auc_score

from rocpr_cli import evaluate
from rocpr_cli.inputs.files import text
from rocpr_cli.inputs.tables import block

FRAME = sample(0, 5000)
Y, P = FRAME.label.to_numpy(), FRAME.score.to_numpy()
RIGHT = [pytest.approx([roc_auc_score(Y, P), average_precision_score(Y, P)], rel=1e-12)]


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(block, "BLOCK_ROWS", 700)
    monkeypatch.setattr(text, "CHUNK_BYTES", 20_000)


def saved(array, name):
    np.save(name, array)
    return Path(name)


def listed(values, name):
    return write("".join(f"{value}\n" for value in values), name)


SCORES = {
    "vector": lambda: saved(P, "s.npy"),
    "tall and big-endian": lambda: saved(P[:, None].astype(">f8"), "s.npy"),
    "matrix": lambda: saved(np.c_[1 - P, P], "s.npy"),
    "by column": lambda: saved(np.asfortranarray(np.c_[1 - P, P]), "s.npy"),
    "gzip": lambda: write(gzip.compress(saved(P, "s.npy").read_bytes()), "s.gz"),
    "text": lambda: listed(P, "s.txt"),
    "savetxt": lambda: np.savetxt("s.txt", np.c_[1 - P, P]) or Path("s.txt"),
    "with ids": lambda: write(FRAME[["score"]].rename_axis("id").reset_index(), "s.csv"),
}
LABELS = {
    "whole": lambda: saved(Y, "y.npy"),
    "boolean": lambda: saved(Y == 1, "y.npy"),
    "half": lambda: saved(Y.astype(np.float16), "y.npy"),
    "words": lambda: saved(np.array(["no", "yes"])[Y], "y.npy"),
    "bytes": lambda: saved(np.array([b"no", b"yes"])[Y], "y.npy"),
    "one-hot": lambda: saved(np.eye(2)[Y], "y.npy"),
    "text": lambda: listed(Y, "y.txt"),
    "words in text": lambda: listed(np.array(["false", "true"])[Y], "y.txt"),
    "one-hot in text": lambda: np.savetxt("y.txt", np.eye(2)[Y]) or Path("y.txt"),
    "with ids": lambda: write(FRAME[["label"]].rename_axis("ID").reset_index(), "y.csv"),
}


@pytest.mark.parametrize("scores", SCORES)
@pytest.mark.parametrize("labels", LABELS)
def test_any_scores_pair_with_any_labels(rocpr, scores, labels):
    ran = rocpr(SCORES[scores](), "--print auc,ap --truth", LABELS[labels]())
    assert (ran.rows, ran.err) == (RIGHT, "")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archives_arrays_go_by_their_names(rocpr, save):
    save("a.npz", y_true=Y, probs=np.asfortranarray(np.c_[1 - P, P]), site=Y * 0, epoch=3)
    assert rocpr("a.npz --by site --print auc,ap").rows == RIGHT * 2
    piped = process("--print", "auc,ap", input=gzip.compress(Path("a.npz").read_bytes()))
    assert piped.rows == RIGHT


def test_classes_that_leave_a_question_get_it_with_their_full_counts(rocpr):
    ran = rocpr(saved(np.c_[1 - P, P], "s.npy"), "-p 2 --truth", saved(Y + 1, "y.npy"))
    assert ran.refused(f"2 ({Y.sum():,})", "--score")
    padded = saved(np.where(np.arange(5000) % 9, Y, -100), "y.npy")
    want = evaluate(FRAME[FRAME.index % 9 > 0])["auc"]
    assert rocpr("s.npy --where label!=-100 --print auc --truth", padded).rows == [[want]]
    assert rocpr(saved(P[None], "s.npy"), "--truth", saved(Y[None], "y.npy")).refused("ravel")


def test_a_matrix_is_a_table_if_its_columns_are_given_by_position(rocpr):
    assert rocpr(saved(np.c_[P, Y], "both.npy"), "-l 2 -s 1 --print auc,ap").rows == RIGHT


def test_records_are_columns(rocpr):
    assert rocpr(saved(FRAME.to_records(), "r.npy"), "--print auc,ap").rows == RIGHT


def test_arrays_work_as_shards_baselines_and_tuning_files(rocpr):
    Path("parts").mkdir()
    for index, rows in enumerate(np.array_split(np.arange(len(Y)), 3)):
        saved(P[rows], f"parts/{index}.npy")
    saved(Y, "y.npy"), saved(P.round(1), "old.npy"), np.savez("val.npz", y=Y[:99], score=P[:99])
    ran = rocpr("parts --pool --truth y.npy --baseline old.npy --print auc,auc.baseline,auc.p")
    alone = evaluate(FRAME.assign(old=P.round(1)), baseline_score="old")
    assert ran.rows == [pytest.approx([alone["auc"], alone["auc.baseline"], alone["auc.p"]])]
    ran = rocpr("old.npy --truth y.npy --tune-on val.npz --print threshold")
    assert ran.rows == [[evaluate(Y[:99], P[:99])["threshold"]]]
    assert rocpr("old.npy --truth y.npy --tune-on parts").refused("parts", "no labels", "--id")
    assert evaluate("parts", pool=True, truth="y.npy", memory="64K")["auc"] == alone["auc"]


def two_arrays():
    file = io.BytesIO()
    np.save(file, P), np.save(file, P)
    return write(file.getvalue(), "s.npy")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: saved(P[:-1], "s.npy"), ["4,999", "5,000"]),
        (lambda: saved(np.r_[P, P], "s.npy"), ["10,000", "5,000"]),
        (lambda: saved(P.reshape(-1, 2, 2), "s.npy"), ["3 dimensions"]),
        (lambda: saved(P.astype(object), "s.npy"), ["unpickle"]),
        (lambda: saved(P + 1j, "s.npy"), ["complex"]),
        (lambda: saved(P[:0], "s.npy"), ["no rows"]),
        (lambda: write(saved(P, "s.npy").read_bytes()[:-8], "s.npy"), ["cut off"]),
        (lambda: write(saved(P, "s.npy").read_bytes()[:40], "s.npy"), ["cut off"]),
        (two_arrays, ["several"]),
        (lambda: np.savez("s.npz", score=P, w=P[1:]) or Path("s.npz"), ["differ", "4,999"]),
    ],
)
def test_what_is_no_column_is_refused_with_the_cause(rocpr, make, words):
    assert rocpr(make(), "--truth", saved(Y, "y.npy")).refused(*words)


def test_naming_arrays_leaves_out_those_that_do_not_fit(rocpr):
    np.savez("a.npz", y=Y, p=P, classes=["a", "b"], settings={"seed": 1})
    assert rocpr("a.npz").refused("-l and -s")
    assert rocpr("a.npz -l y -s p --print auc,ap").rows == RIGHT


def test_a_late_row_with_two_labels_makes_a_matrix_multi_label(rocpr):
    generator = np.random.default_rng(0)
    labels, scores = np.eye(3, dtype=int)[np.arange(3000) % 3], generator.random((3000, 3))
    saved(scores / scores.sum(1, keepdims=True), "s.npy")
    assert len(rocpr("s.npy --print top1 --truth", saved(labels, "y.npy")).rows) == 1
    labels[2900] = 1
    assert rocpr("s.npy --print top1 --truth", saved(labels, "y.npy")).refused("no result has top1")
    ran = rocpr("s.npy --print class,auc --truth y.npy")
    want = roc_auc_score(labels, np.load("s.npy"), average=None)
    assert ran.rows[:3] == [[k, pytest.approx(want[k])] for k in range(3)]
    assert list(evaluate(labels, np.load("s.npy")).to_frame().auc[:3]) == pytest.approx(want)
    assert rocpr(saved(np.c_[scores, scores], "wide.npy"), "--truth y.npy").refused("6 scores")


def test_the_report_says_that_rows_were_paired_by_position(rocpr):
    assert "by position" in rocpr(saved(P, "s.npy"), "--truth", saved(Y, "y.npy")).out


@pytest.mark.parametrize("names", [("id", "id"), ("Id", "ID"), ("image_id", "id"), None])
def test_ids_must_agree_row_by_row(rocpr, names):
    ids = np.array([f"r{row}" for row in range(len(Y))])
    swapped = ids[np.r_[:4000, 4001, 4000, 4002:5000]]
    ours, theirs = names or ("a", "b")
    pd.DataFrame({ours: swapped, "score": P}).to_csv("s.csv", index=False, header=bool(names))
    pd.DataFrame({theirs: ids, "label": Y}).to_csv("y.csv", index=False, header=bool(names))
    assert rocpr("s.csv --truth y.csv").refused("r4001", "r4000", "--id")


def test_what_could_hide_a_reordering_stops_the_run(rocpr):
    ranked, truth = saved(np.sort(P), "ranked.npy"), saved(Y, "y.npy")
    assert rocpr(ranked, "--truth", truth).refused("ranked.npy", "are ranked", "--id", "--score")
    ran = rocpr(ranked, "--score 1 --print auc --truth", truth)
    assert ran.rows == [[pytest.approx(roc_auc_score(Y, np.sort(P)))]]
    scores, labels = listed([*P[:9], "", *P[9:]], "s.txt"), listed([*Y[:99], "", *Y[99:]], "y.txt")
    assert rocpr(scores, "--truth", labels).refused("empty lines", "--id")


def test_an_empty_line_in_the_same_place_far_down_both_lists_shifts_nothing(rocpr):
    scores = listed([*P[:4000], "", *P[4000:]], "s.txt")
    labels = listed([*Y[:4000], "", *Y[4000:]], "y.txt")
    assert rocpr(scores, "--print auc,ap --truth", labels).rows == RIGHT


@pytest.mark.parametrize("order", [np.argsort(Y), np.argsort(P)], ids=["by class", "by score"])
def test_files_that_were_sorted_together_pair_in_silence(rocpr, order):
    ran = rocpr(saved(P[order], "s.npy"), "--print auc,ap --truth", saved(Y[order], "y.npy"))
    assert (ran.rows, ran.err) == (RIGHT, "")


def test_numbered_arrays_pair_in_natural_order(rocpr):
    Path("parts").mkdir()
    for index, part in enumerate(np.array_split(P, 11)):
        saved(part, f"parts/{index}.npy")
    ran = rocpr("parts --pool --print auc,ap --truth", saved(Y, "y.npy"))
    assert (ran.rows, ran.err) == (RIGHT, "")


def test_either_files_columns_filter_slice_and_weigh(rocpr):
    extra = FRAME.assign(site=np.arange(5000) % 3, w=np.arange(5000) % 4 + 1)
    extra.loc[4500, "label"] = None
    flags = "--where site!=1 --by site --weight w --drop-missing --print auc,rows,dropped"
    ran = rocpr(
        write(extra[["score", "w"]]), flags, "--truth", write(extra[["label", "site"]], "y")
    )
    assert ran.rows == [pytest.approx(row) for row in rocpr(write(extra), flags).rows]


def test_an_error_in_the_truth_file_has_its_own_line(rocpr):
    labels = listed([*Y[:4321], "NA", *Y[4322:]], "y.txt")
    assert rocpr(saved(P, "s.npy"), "--truth", labels).refused("y.txt, line 4322")


def test_an_error_that_every_file_has_is_said_once(rocpr):
    files = [saved(P, f"{index}.npy") for index in range(5)]
    ran = rocpr(*files, "-f json")
    assert ran.status == 2 and len(ran.json["errors"]) == 5
    assert len(ran.err.splitlines()) == 1 and "all 5 files" in ran.err and "--truth" in ran.err
