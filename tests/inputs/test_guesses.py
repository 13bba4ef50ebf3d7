"""A doubtful guess stops the run or gets advice, and either names the flag that settles it."""

import numpy as np
import pandas as pd
import pytest
from conftest import write
from reference import sample
from sklearn.metrics import roc_auc_score
from test_classes import frame_of, three_classes

FRAME = sample(0, 80)
Y, P = FRAME.label, FRAME.score
AUC = roc_auc_score(Y, P)
NOISE = np.random.default_rng(5).random(80).round(3)
CALLED = (P >= 0.5).astype(int)
COIN = np.arange(80) // 2 % 2
GUESSES = {"predicted_label", "guessed_label", "guessed_score", "guessed_encoding"}


@pytest.mark.parametrize(
    ("columns", "flags", "code", "words"),
    [
        ({"label": CALLED, "score": P}, "-l label", "predicted_label", "cut at 0.5"),
        ({"card_present": Y, "score": P}, "", "guessed_label", "--label"),
        ({"target_region": Y, "score": P}, "", "guessed_label", "a word"),
        (
            {"patient": [f"p{i}" for i in Y.index], "sick": COIN, "score": P},
            "",
            "guessed_label",
            "--label",
        ),
        ({"patient": Y.index, "sick": COIN, "score": P}, "", "guessed_label", "--label"),
    ],
)
def test_a_label_that_was_named_or_has_no_rival_gets_advice(rocpr, columns, flags, code, words):
    ran = rocpr(write(pd.DataFrame(columns)), flags, "-f json")
    assert ran.status == 0 and ran.codes & GUESSES == {code} and words in ran.err


@pytest.mark.parametrize(
    ("columns", "words", "flags", "auc"),
    [
        ({"y_true": CALLED, "logit": P - 0.5}, "cut at 0,", "--label y_true", 1),
        (
            {"label": CALLED, "score": np.maximum(P, 1 - P)},
            "confidence",
            "--label label",
            roc_auc_score(CALLED, np.maximum(P, 1 - P)),
        ),
        (
            {"text": [f"post {i}" for i in Y.index], "is_reply": COIN, "score": P},
            "'is_reply'",
            "--label is_reply",
            roc_auc_score(COIN, P),
        ),
        ({"label": Y, "GRAVEL": P, "Dosage Score": NOISE}, "'GRAVEL'", "--score GRAVEL", AUC),
        ({"label": Y, "xgb": P, "p_amount": 90 * NOISE}, "'xgb'", "--score xgb", AUC),
        ({"label": Y, "xgb": P, "p_adj": NOISE}, "'xgb'", "--score xgb", AUC),
        ({"label": Y, "xgb": P, "pH": NOISE}, "'xgb'", "--score xgb", AUC),
        ({"label": Y, "place": (-P).rank().astype(int)}, "ranks", "--lower place", AUC),
    ],
)
def test_a_doubtful_guess_stops_the_run_until_it_is_named(rocpr, columns, words, flags, auc):
    path = write(pd.DataFrame(columns))
    assert rocpr(path).refused(words, flags.split()[0])
    assert rocpr(path, flags, "--print auc").rows == [[pytest.approx(auc)]]


@pytest.mark.parametrize(
    ("columns", "flags"),
    [
        ({"label": Y, "score": P, "age": NOISE}, ""),
        ({"target": Y, "xgb_prob": P, "age": NOISE}, ""),
        ({"label": Y, "p_default": P, "age": NOISE}, ""),
        ({"churn": Y, "churn_score": P, "age": NOISE}, ""),
        ({"kind": Y.map({0: "ham", 1: "spam"}), "score": P}, "-p spam"),
        ({"card_present": Y, "Dosage Score": NOISE, "GRAVEL": P}, "-l 1 -s 2"),
        ({"y_true": Y, "score": 0.5 + P / 2}, ""),
        ({"label": Y, "score": Y * 0.1 + P / 20}, ""),
    ],
)
def test_a_sound_guess_is_taken_in_silence(rocpr, columns, flags):
    ran = rocpr(write(pd.DataFrame(columns)), flags, "-f json")
    assert ran.status == 0 and not ran.codes & GUESSES


def test_a_label_that_is_the_highest_of_several_classes(rocpr):
    labels, scores = three_classes()
    path = write(frame_of(scores.argmax(1), scores))
    assert rocpr(path).refused("the highest of", "--label")
    assert "predicted_label" in rocpr(path, "--label 1 -f json").codes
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
    tuning = write(FRAME.assign(label=CALLED))
    assert rocpr(clean, "--tune-on", tuning).refused("data.csv", "own prediction", "--label")
    ran = rocpr(clean, "--label label --tune-on", tuning, "-f json")
    assert ran.status == 0 and "predicted_label" in ran.codes and "tuning file" in ran.err


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("big5", ["台北", "高雄"]),
        ("gbk", ["上海", "北京"]),
        ("shift_jis", ["大阪", "東京"]),
        ("cp1252", ["Köln", "Zürich"]),
    ],
)
def test_a_guessed_encoding_that_feeds_a_name_stops_the_run(rocpr, encoding, names):
    path = write(FRAME.assign(site=names * 40).to_csv(index=False).encode(encoding))
    assert rocpr(path, "--by site").refused(names[0], "--encoding")
    assert not rocpr(path, "-f json").codes & GUESSES
    ran = rocpr(path, "--by site --print group --encoding", encoding)
    assert (ran.rows[1:], ran.err) == ([[f"site={name}"] for name in names], "")


def test_a_known_word_vouches_for_the_guessed_encoding(rocpr):
    frame = FRAME.set_axis(["真實標籤", "預測機率"], axis=1).assign(site=["台北", "高雄"] * 40)
    ran = rocpr(write(frame.to_csv(index=False).encode("big5")), "--by site --print group")
    assert (ran.rows[1:], ran.err) == ([["site=台北"], ["site=高雄"]], "")


def test_a_wrong_guess_of_the_encoding_stops_only_if_it_decides_a_name(rocpr):
    path = write(FRAME.assign(site=["女", "男"] * 40).to_csv(index=False).encode("big5"))
    assert rocpr(path, "--by site").refused("--encoding")
    assert rocpr(path, "--print rows").rows == [[80]]
    ran = rocpr(path, "--by site --print group --encoding big5")
    assert (ran.rows[1:], ran.err) == ([["site=女"], ["site=男"]], "")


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
