"""A guess still gives its number, and a warning that names the flag."""

import numpy as np
import pandas as pd
import pytest
from conftest import write
from reference import sample
from sklearn.metrics import roc_auc_score
from test_classes import frame_of, three_classes

FRAME = sample(0, 80)
Y, P = FRAME.label, FRAME.score
NOISE = np.random.default_rng(5).random(80).round(3)
CALLED = (P >= 0.5).astype(int)
GUESSES = {"predicted_label", "guessed_label", "guessed_score", "guessed_encoding"}


@pytest.mark.parametrize(
    ("columns", "flags", "code", "words"),
    [
        ({"label": CALLED, "score": P}, "-l label", "predicted_label", "cut at 0.5"),
        ({"y_true": CALLED, "logit": P - 0.5}, "", "predicted_label", "cut at 0"),
        ({"label": CALLED, "score": np.maximum(P, 1 - P)}, "", "predicted_label", "confidence"),
        ({"card_present": Y, "score": P}, "", "guessed_label", "--label"),
        ({"target_region": Y, "score": P}, "", "guessed_label", "a word"),
        ({"label": Y, "GRAVEL": P, "Dosage Score": NOISE}, "", "guessed_score", "'GRAVEL'"),
        (
            {"label": Y, "place": (-P).rank(method="first").astype(int)},
            "",
            "guessed_score",
            "ranks",
        ),
    ],
)
def test_a_doubtful_guess_is_warned_of(rocpr, columns, flags, code, words):
    ran = rocpr(write(pd.DataFrame(columns)), flags, "-f json")
    assert ran.status == 0 and ran.codes & GUESSES == {code} and words in ran.err


@pytest.mark.parametrize(
    ("columns", "flags"),
    [
        ({"label": Y, "score": P, "age": NOISE}, ""),
        ({"target": Y, "xgb_prob": P, "age": NOISE}, ""),
        ({"churn": Y, "churn_score": P, "age": NOISE}, ""),
        ({"kind": Y.map({0: "ham", 1: "spam"}), "score": P}, "-p spam"),
        ({"card_present": Y, "Dosage Score": NOISE, "GRAVEL": P}, "-l 1 -s 2"),
        ({"y_true": Y, "score": 0.5 + P / 2}, ""),
        ({"label": Y, "score": Y * 0.1 + P / 20}, ""),
    ],
)
def test_a_sound_one_is_not(rocpr, columns, flags):
    assert not rocpr(write(pd.DataFrame(columns)), flags, "-f json").codes & GUESSES


def test_a_label_that_is_the_highest_of_several_classes(rocpr):
    labels, scores = three_classes()
    assert "predicted_label" in rocpr(write(frame_of(scores.argmax(1), scores)), "-f json").codes
    labels[:-1] = scores.argmax(1)[:-1]
    labels[-1] = scores[-1].argmin()
    assert "predicted_label" not in rocpr(write(frame_of(labels, scores)), "-f json").codes


def test_a_rank_is_not_the_score(rocpr):
    ranks = (-P).rank(method="first").astype(int)
    write("".join(f"7 0 d{i} {y}\n" for i, y in enumerate(Y)), "qrels")
    write("".join(f"7 Q0 d{i} {ranks[i]} {10 * P[i]} mine\n" for i in range(80)), "run")
    ran = rocpr("run --truth qrels --id 3 --print auc")
    assert ran.rows == [[pytest.approx(roc_auc_score(Y, P))]]


@pytest.mark.parametrize("flags", ["text.csv", "text.csv -s 2", "data.csv --baseline text.csv"])
def test_a_column_of_text_is_no_score_and_no_cell_is_blamed(rocpr, flags):
    write(FRAME.rename(columns={"score": "prediction"}))
    write(FRAME[["label"]].assign(prediction=["cat", "dog"] * 40), "text.csv")
    ran = rocpr(flags)
    assert ran.refused("text.csv", "no scores") and ", line" not in ran.err


def test_turning_the_scores_is_advised_only_when_they_are_clearly_reversed(rocpr):
    assert "--lower-is-positive" in rocpr(write(FRAME.assign(score=-P))).err
    noise = NOISE if roc_auc_score(Y, NOISE) < 0.5 else -NOISE
    said = rocpr(write(FRAME.assign(score=noise))).err
    assert "below chance" in said and "--lower" not in said and "--score" not in said
    assert "--score" in rocpr(write(pd.DataFrame({"label": Y, "marker": noise}))).err


def test_the_tuning_file_gets_the_same_doubts(rocpr, clean):
    ran = rocpr(clean, "--tune-on", write(FRAME.assign(label=CALLED)), "-f json")
    assert "predicted_label" in ran.codes and "tuning file" in ran.err


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("big5", ["女", "男"]),
        ("big5", ["台北", "高雄"]),
        ("gbk", ["上海", "北京"]),
        ("shift_jis", ["大阪", "東京"]),
        ("cp1252", ["Köln", "Zürich"]),
    ],
)
def test_a_guessed_encoding_that_feeds_a_name_is_warned_of(rocpr, encoding, names):
    path = write(FRAME.assign(site=names * 40).to_csv(index=False).encode(encoding))
    ran = rocpr(path, "--by site --print group")
    assert ran.rows[1:] == [[f"site={name}"] for name in names] and "--encoding" in ran.err
    assert not rocpr(path, "-f json").codes & GUESSES
    assert not rocpr(path, "--by site -f json --encoding", encoding).codes & GUESSES


def test_a_guessed_encoding_that_feeds_an_error_is_mentioned(rocpr):
    path = write("факт;балл\nда;0,9\nнет;0,1\n".encode("cp1251"))
    assert rocpr(path).refused("--encoding")
    assert rocpr(path, "--encoding cp1251 --print auc").rows == [[1]]


def test_a_wrong_encoding_is_an_error(rocpr):
    path = write("Größe,label,score\na,1,.9\nb,0,.1\n".encode("cp1252"))
    assert rocpr(path, "--encoding utf-8").refused("line 1", "--encoding")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "big5", "gbk"])
@pytest.mark.parametrize("padding", range(3))
def test_the_sample_may_end_inside_a_letter(rocpr, encoding, padding):
    rows = "".join(f"{'台北' * 9},{'否是'[i % 2]},0.{i}\n" for i in range(2500))
    path = write(f"{'x' * padding},label,score\n{rows}".encode(encoding))
    assert rocpr(path, "--print class,rows").rows == [["是", 2500]]


def test_a_label_that_is_also_sliced_is_in_doubt(rocpr):
    frame = sample(0, 200).rename(columns={"label": "sick"}).assign(target=[0, 1] * 100)
    assert "--by slices it too" in rocpr(write(frame), "--by target").err
    assert "--label" not in rocpr(write(frame), "--by target -l sick").err
