"""Every stop names its cause and can be settled, and the ordinary files beside it are taken."""

import re
import shlex
from string import Formatter
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from conftest import write
from reference import Reference, sample
from scipy.special import logit, softmax
from sklearn.metrics import log_loss, recall_score, roc_auc_score

from rocpr_cli import UsageError, evaluate
from rocpr_cli.support.diagnostics import MESSAGES, Consequence

STOP_KEYS = {key for key, (consequence, _) in MESSAGES.items() if consequence is Consequence.STOP}
SIZE = 120
RANDOM = np.random.default_rng(2)

PLAIN = sample(0, SIZE, shift=1.5).round(6)
LABEL, SCORE = PLAIN.label, PLAIN.score
OLD = (SCORE + RANDOM.random(SIZE)).round(5) / 2
COIN = pd.Series(RANDOM.integers(0, 2, SIZE))
AGE = RANDOM.integers(18, 90, SIZE)
REGION = pd.Series(np.resize(["eu", "us", "apac"], SIZE))
ROWS = PLAIN.assign(id=[f"r{row}" for row in range(SIZE)], region=REGION)
PREDICTED = (SCORE >= 0.5).astype(int)
CONFIDENCE = np.maximum(SCORE, 1 - SCORE).round(6)
BY_SCORE = ROWS.sort_values("score")
TUNING = sample(1, SIZE, shift=1.5).round(6)

CLASSES = ["cat", "dog", "fox"]
ANIMAL = pd.Series(RANDOM.choice(CLASSES, SIZE))
LOGITS = RANDOM.normal(size=(SIZE, 3)) + pd.get_dummies(ANIMAL).to_numpy()
PROBABILITIES = softmax(LOGITS, axis=1)
HIGHEST = pd.Series(np.take(CLASSES, LOGITS.argmax(axis=1)))


def table(**columns):
    return pd.DataFrame(columns)


def class_scores(values, label=ANIMAL):
    return table(label=label, **{f"score_{name}": values[:, i] for i, name in enumerate(CLASSES)})


def lines(*columns):
    return "".join(",".join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


def auc(label=LABEL, score=SCORE, rows=slice(None)):
    return roc_auc_score(label[rows], score[rows])


def tuned_recall(tuning, score):
    threshold = Reference(tuning.label, tuning.score).choose("youden")
    return recall_score(LABEL, score >= threshold)


AUC, OLD_AUC = auc(), auc(score=OLD)
STACKED = pd.concat([ROWS.assign(variant="a"), ROWS.assign(variant="b", score=OLD)])
SEEDS = pd.concat([PLAIN.assign(seed=1), PLAIN.assign(seed=2, score=OLD)])
NOTES = ["ok"] * 30 + ['"5 inch', "ok", 'wide"'] + ["ok"] * (SIZE - 33)
WORDS = LABEL.map({1: "yes", 0: "no"})
SITES = PLAIN.assign(site=["north"] + [""] * 59 + ["south"] * 60)
DAYS = pd.Series(np.resize([f"2026-01-{day:02}" for day in range(1, 31)], SIZE))
CITY = pd.Series(np.resize(["Köln", "Bonn"], SIZE))
TAGS = pd.Series(np.where(LABEL, np.resize(["cat", "cat", "cat,dog"], SIZE), "dog"))
NANOSECONDS = (SCORE * 1e6).round().astype(int)

# A command gets those of these files that it names.
FILES = {
    "rows.csv": ROWS,
    "copy.csv": ROWS,
    "unstratified.csv": PLAIN.assign(
        fold=np.where(LABEL, np.resize([1, 2], SIZE), np.resize([0, 1, 2], SIZE))
    ),
    "old.csv": ROWS.assign(score=OLD),
    "pair.csv": ROWS.assign(old=OLD),
    "tuning.csv": TUNING,
    "positives.txt": lines(SCORE[LABEL == 1]),
    "negatives.txt": lines(SCORE[LABEL == 0]),
    "points.csv": PLAIN.assign(score=100 * SCORE),
    "percent.csv": PLAIN.assign(score=[f"{100 * score:.4f}%" for score in SCORE]),
    "hundred.csv": PLAIN.assign(score=100 * SCORE),
    "logits.csv": PLAIN.assign(score=logit(SCORE)),
    "animals.csv": class_scores(PROBABILITIES),
    "animal_logits.csv": class_scores(LOGITS),
    "highest.csv": class_scores(PROBABILITIES, HIGHEST),
    "stacked.csv": STACKED,
    "seeds.csv": SEEDS,
    "gappy.csv": STACKED.drop(index=3).iloc[:-5],
    "stars.csv": table(label=LABEL, score=(5 * SCORE).astype(int) + 1, pred=OLD),
    "many_ranks.csv": table(label=np.arange(400) % 2, pred=np.arange(400) * 7 % 400 + 1),
    "twice.csv": pd.concat([ROWS, ROWS[:1]]),
    "phones.csv": PLAIN.assign(model=np.resize(["mini", "pro"], SIZE)),
    "moved.csv": ROWS.assign(score=OLD, region=["us", *REGION[1:]]),
    "quotes.csv": "label,score,note\n" + lines(LABEL, SCORE, NOTES),
    "escaped.csv": PLAIN.assign(note=NOTES),
    "commented.csv": "# seed,3\n" + lines(WORDS, SCORE),
    "uncommented.csv": lines(WORDS, SCORE),
    "titled.csv": "label,score\n" + lines(WORDS, SCORE) + "Holdout,\n",
    "huge.csv": PLAIN.assign(score=NANOSECONDS + 2**62),
    "offset.csv": PLAIN.assign(score=NANOSECONDS),
    "days.csv": PLAIN.assign(day=DAYS)[:60],
    "times.csv": PLAIN.assign(day=DAYS + " 00:00:00")[60:],
    "more_days.csv": PLAIN.assign(day=DAYS)[60:],
    "scores.csv": ROWS[["id", "score"]],
    "truth.csv": ROWS[["id", "label"]],
    "unlabelled.csv": ROWS[["id"]].assign(score=OLD),
    "ranked.csv": BY_SCORE[["score"]],
    "ranked_ids.csv": BY_SCORE[["id", "score"]],
    "named.csv": ROWS[["id", "score"]].sample(frac=1, random_state=0),
    "one_hot.csv": class_scores(PROBABILITIES).pipe(
        pd.get_dummies, columns=["label"], prefix="true", dtype=int
    ),
    "by_class.csv": PLAIN.sort_values("label", kind="stable")[["score"]],
    "by_class.txt": lines(LABEL.sort_values()),
    "one_class.csv": class_scores(PROBABILITIES, "cat").assign(species=ANIMAL),
    "latin.csv": PLAIN.assign(city=CITY).to_csv(index=False).encode("cp1252"),
    "features.csv": table(id=ROWS.id, smoker=COIN, age=AGE, score=SCORE),
    "churn.csv": table(churned=LABEL, age=AGE, score=SCORE),
    "credit.csv": table(label=LABEL, credit_score=300 + 6 * AGE, xgb=SCORE),
    "bureau.csv": table(label=LABEL, credit_score=NANOSECONDS),
    "ranks.csv": table(label=LABEL, place=SCORE.rank(ascending=False).astype(int)),
    "ranks_as_score.csv": PLAIN.assign(score=SCORE.rank().astype(int)),
    "own_answer.csv": ROWS.assign(label=PREDICTED),
    "own_confidence.csv": table(id=ROWS.id, label=PREDICTED, score=CONFIDENCE),
    "confidence.csv": table(label=LABEL, predicted=PREDICTED, confidence=CONFIDENCE),
    "other_class.csv": table(label=LABEL, prob_0=1 - SCORE),
    "cats.csv": table(label=ANIMAL, prob_cat=PROBABILITIES[:, 0]),
    "tags.csv": PLAIN.assign(label=TAGS),
    "digits.csv": table(label=ANIMAL.map(CLASSES.index), pred=LOGITS.argmax(axis=1)),
    "spellings.csv": PLAIN.assign(site=np.resize(["7", "7.0", "1.1", "1.10", "aB", "Ab"], SIZE)),
}


class Stop(NamedTuple):
    key: str
    command: str
    words: list[str]  # the cause, and the remedy
    settled: str  # a command; or, after `+`, flags to add to the one that stops
    printed: list  # by the settled run, row after row
    setup: tuple[str, ...] = ()  # commands that write files


STOPS = [
    # What was typed
    Stop(
        "same_file",
        "rows.csv --baseline ./rows.csv --print auc.baseline",
        ["--baseline", "a copy"],
        "rows.csv --baseline copy.csv --print auc.baseline",
        [AUC],
    ),
    Stop(
        "same_file",
        "rows.csv --tune-on rows.csv --print recall",
        ["--tune-on", "another"],
        "rows.csv --tune-on tuning.csv --print recall",
        [tuned_recall(TUNING, SCORE)],
    ),
    Stop(
        "same_file",
        "--positive-scores positives.txt --negative-scores positives.txt",
        ["--negative-scores"],
        "--positive-scores positives.txt --negative-scores negatives.txt --print auc",
        [AUC],
    ),
    Stop(
        "same_file.score",
        "pair.csv -s score --baseline-score score",
        ["'score'", "--baseline-score"],
        "pair.csv -s score --baseline-score old --print auc.delta",
        [AUC - OLD_AUC],
    ),
    Stop(
        "same_file.pool",
        "rows.csv old.csv ./rows.csv --pool",
        ["rows.csv", "leave one out"],
        "rows.csv old.csv --pool --print auc",
        [roc_auc_score(STACKED.label, STACKED.score)],
    ),
    Stop(
        "unmatched_where.near",
        "rows.csv --where region!=EU",
        ["region=EU", "--where 'region!=eu'"],
        "rows.csv --where region!=eu --print auc",
        [auc(rows=REGION != "eu")],
    ),
    Stop(
        "unmatched_where.near",
        "rows.csv --where region!=eu,us",
        ["--where 'region!=eu' --where 'region!=us'"],
        "rows.csv --where region!=eu --where region!=us --print auc",
        [auc(rows=REGION == "apac")],
    ),
    Stop(
        "threshold_scale",
        "rows.csv --at 50 --require fpr<=0.01",
        ["probabilities", "50%"],
        "rows.csv --at 50% --print recall",
        [recall_score(LABEL, PREDICTED)],
    ),
    Stop(
        "threshold_scale.percent",
        "points.csv --require recall@50%>=0.9",
        ["own units", "--logits"],
        "points.csv --at 50 --print recall",
        [recall_score(LABEL, PREDICTED)],
    ),
    Stop(
        "threshold_scale",
        "rows.csv --print flagged@1.5",
        ["+1.5"],
        "rows.csv --print flagged@+1.5",
        [0],
    ),
    Stop(
        "threshold_scale",
        "percent.csv --where score<50",
        ["percentages", "50%"],
        "percent.csv --where score<50% --print auc",
        [auc(rows=SCORE < 0.5)],
    ),
    Stop(
        "shared_tuning",
        "old.csv rows.csv --against-best --tune-on tuning.csv --print recall",
        ["--tune-on", "--baseline"],
        "rows.csv --tune-on tuning.csv --baseline old.json --print recall,recall.baseline",
        [tuned_recall(TUNING, SCORE), tuned_recall(PLAIN, OLD)],
        setup=("old.csv --tune-on copy.csv -o old.json",),
    ),
    Stop(
        "one_against_rest",
        "animals.csv --require accuracy>=0.6",
        ["top1"],
        "animals.csv --print top1",
        [(HIGHEST == ANIMAL).mean()],
    ),
    Stop(
        "one_against_rest.argmax",
        "animals.csv --print accuracy@argmax",
        ["top1"],
        "animals.csv --print top1",
        [(HIGHEST == ANIMAL).mean()],
    ),
    Stop(
        "one_against_rest",
        "animals.csv --print logloss",
        ["cross_entropy", "--positive"],
        "+ --positive cat",
        [log_loss(ANIMAL == "cat", PROBABILITIES[:, 0])],
    ),
    Stop(
        "unknown_name",
        "rows.csv --print top1",
        ["top1", "accuracy"],
        "rows.csv --print accuracy@0.5",
        [(PREDICTED == LABEL).mean()],
    ),
    # Which rows were read
    Stop(
        "stacked_rows",
        "stacked.csv --print auc",
        ["'variant'", "same ids", "--by variant"],
        "+ --by variant",
        [roc_auc_score(STACKED.label, STACKED.score), AUC, OLD_AUC],
    ),
    Stop(
        "stacked_rows",
        "stacked.csv --print rows",
        ["--cluster"],
        "+ --cluster id",
        [2 * SIZE],
    ),
    Stop(
        "stacked_rows",
        "seeds.csv --print auc",
        ["'seed'", "same labels", "--where seed=1"],
        "+ --where seed=1",
        [AUC],
    ),
    Stop("stacked_rows", "gappy.csv --print rows", ["--cluster id"], "+ --cluster id", [233]),
    Stop(
        "stacked_rows.compared",
        "stacked.csv --by variant --baseline-slice variant=b --print auc.delta",
        ["--cluster id"],
        "+ --cluster id",
        [AUC - OLD_AUC],
    ),
    Stop(
        "threshold_scale.tuned",
        "rows.csv --tune-on logits.csv --print recall@recall=1",
        ["tuning file", "one scale"],
        "rows.csv --tune-on copy.csv --print recall@recall=1",
        [1],
    ),
    Stop(
        "threshold_scale.tuned",
        "hundred.csv --tune-on rows.csv --print recall@recall=1",
        ["tuning file", "one scale"],
        "copy.csv --tune-on rows.csv --print recall@recall=1",
        [1],
    ),
    Stop("guessed_score", "stars.csv --print auc", ["'pred'"], "+ --score pred", [OLD_AUC]),
    Stop("guessed_score.rank", "many_ranks.csv --print rows", ["ranks"], "+ --lower pred", [400]),
    Stop(
        "own_output",
        "rows.csv mistakes.csv --pool",
        ["mistakes.csv", "move it out"],
        "rows.csv --pool --print auc",
        [AUC],
        setup=("rows.csv --mistakes mistakes.csv",),
    ),
    Stop(
        "unpaired_rows.where",
        "rows.csv --baseline moved.csv --id id --where region=eu --print auc",
        ["moved.csv", "1 row", "--drop-missing"],
        "+ --drop-missing",
        [auc(rows=slice(3, None, 3))],
    ),
    Stop(
        "quoted_rows",
        "quotes.csv",
        ["line 32", '""'],
        "escaped.csv --print rows,auc",
        [SIZE, AUC],
    ),
    Stop(
        "skipped_rows",
        "commented.csv",
        ["line 1", "remove the line"],
        "uncommented.csv --print auc",
        [AUC],
    ),
    Stop(
        "stray_row",
        "titled.csv -p yes --negative no --print auc",
        ["line 122", "--where 'label!=Holdout'"],
        "+ --where label!=Holdout",
        [AUC],
    ),
    Stop(
        "labelled_list",
        "--positive-scores rows.csv --negative-scores negatives.txt",
        ["'label'", "pass the file as FILE"],
        "rows.csv --print auc",
        [AUC],
    ),
    Stop(
        "rounded_scores",
        "huge.csv",
        ["46116860184", "subtract an offset"],
        "offset.csv --print auc",
        [AUC],
    ),
    Stop(
        "twin_slices",
        "days.csv times.csv --pool --by day",
        ["'2026-01-01'", ":day"],
        "days.csv times.csv --pool --by day:day --print rows",
        [SIZE] + [4] * 30,
    ),
    Stop(
        "twin_clusters",
        "days.csv times.csv --pool --cluster day",
        ["'2026-01-01'", "'2026-01-01 00:00:00'"],
        "days.csv more_days.csv --pool --cluster day --print auc",
        [AUC],
    ),
    Stop(
        "unchecked_pairing",
        "scores.csv --truth truth.csv --tune-on unlabelled.csv --print recall",
        ["unlabelled.csv", "no labels", "--id"],
        "+ --id id",
        [tuned_recall(PLAIN.assign(score=OLD), SCORE)],
    ),
    Stop(
        "unchecked_pairing.ranked",
        "ranked.csv --truth truth.csv",
        ["ranked.csv", "--id"],
        "ranked_ids.csv --truth truth.csv --id id --print auc",
        [AUC],
    ),
    Stop(
        "unchecked_pairing.ranked",
        "ranked.csv --truth truth.csv --print auc",
        ["--score score"],
        "+ --score score",
        [roc_auc_score(LABEL, BY_SCORE.score)],
    ),
    Stop(
        "no_auc",
        "one_class.csv",
        ["one class", "--label"],
        "+ --label species --positive cat --print auc",
        [roc_auc_score(ANIMAL == "cat", PROBABILITIES[:, 0])],
    ),
    Stop(
        "no_auc.folds",
        "unstratified.csv --folds fold",
        ["fold=0", "stratify"],
        "unstratified.csv --print auc",
        [AUC],
    ),
    # What was guessed
    Stop(
        "guessed_encoding",
        "latin.csv --by city --print group,auc",
        ["--encoding"],
        "+ --encoding cp1252",
        [
            *("all", AUC),
            *("city=Bonn", auc(rows=CITY == "Bonn")),
            *("city=Köln", auc(rows=CITY == "Köln")),
        ],
    ),
    Stop(
        "guessed_label",
        "features.csv --print auc",
        ["'smoker'", "--label"],
        "+ --label smoker",
        [auc(label=COIN)],
    ),
    Stop(
        "guessed_label",
        "features.csv --print auc",
        ["--truth"],
        "+ --truth truth.csv --id id",
        [AUC],
    ),
    Stop(
        "guessed_score",
        "credit.csv --print auc",
        ["'credit_score'", "'xgb'", "--score"],
        "+ --score xgb",
        [AUC],
    ),
    Stop(
        "guessed_score.rank",
        "ranks.csv --print auc",
        ["'place'", "--lower"],
        "+ --lower place",
        [AUC],
    ),
    Stop(
        "predicted_label",
        "own_answer.csv --print auc",
        ["'score' cut at 0.5", "--label label"],
        "+ --label label",
        [1],
    ),
    Stop(
        "predicted_label",
        "highest.csv --print top1",
        ["the highest of", "--label label"],
        "+ --label label",
        [1],
    ),
    Stop(
        "predicted_label.confidence",
        "own_confidence.csv --print auc",
        ["--truth", "--predicted"],
        "+ --truth truth.csv --id id --predicted label",
        [AUC],
    ),
    Stop(
        "confidence_score",
        "confidence.csv --print auc",
        ["'confidence'", "--predicted predicted"],
        "+ --predicted predicted",
        [AUC],
    ),
    Stop(
        "other_class_score",
        "other_class.csv --print auc",
        ["'prob_0'", "--lower-is-positive"],
        "+ --lower-is-positive",
        [AUC],
    ),
    Stop(
        "partial_score",
        "cats.csv -p cat,dog --print auc",
        ["--score prob_cat"],
        "+ --score prob_cat",
        [roc_auc_score(ANIMAL != "fox", PROBABILITIES[:, 0])],
    ),
    Stop(
        "maybe_logits",
        "animal_logits.csv --print cross_entropy",
        ["--logits", "--score"],
        "+ --logits",
        [log_loss(ANIMAL, PROBABILITIES)],
    ),
    Stop(
        "not_logits",
        "rows.csv --logits --print logloss",
        ["'score'", "drop --logits"],
        "rows.csv --print logloss",
        [log_loss(LABEL, SCORE)],
    ),
    Stop(
        "listed_classes",
        "tags.csv -p cat --print auc",
        ["'cat,dog'", "--negative"],
        "+ --negative dog",
        [auc(rows=TAGS != "cat,dog")],
    ),
]


@pytest.fixture
def run(rocpr):
    def run_with_files(command):
        arguments = shlex.split(command)
        for name in FILES.keys() & arguments:
            write(FILES[name], name)
        return rocpr(arguments)

    return run_with_files


def values(ran):
    assert ran.status == 0, ran.err
    return [cell for row in ran.rows for cell in row]


def key_of(text):
    """The stop whose message, with anything in its fields, is in the text; of two, the longer."""

    def pattern(key):
        return ".*".join(re.escape(part) for part, *_ in Formatter().parse(MESSAGES[key][1]))

    found = (key for key in STOP_KEYS if re.search(pattern(key), text))
    return max(found, key=lambda key: len(pattern(key)), default=None)


def test_every_stop_has_an_example():
    assert {stop.key for stop in STOPS} == STOP_KEYS


@pytest.mark.parametrize("stop", STOPS, ids=lambda stop: stop.key)
def test_a_stop_names_its_cause_and_the_step_that_settles_it(run, stop):
    for command in stop.setup:
        assert run(command).status == 0
    stopped = run(f"{stop.command} --quiet")
    assert stopped.refused(*stop.words) and key_of(stopped.err) == stop.key
    settled = run(re.sub(r"^\+", stop.command, stop.settled))
    assert values(settled) == pytest.approx(stop.printed)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("rows.csv --require fpr<=5", ["between 0 and 1", "5%"]),
        ("pair.csv --baseline-score old --require auc.delta>=-2", ["between -1 and 1"]),
        ("logits.csv --logits --at 0.5", ["50%", "+0.5"]),
        ("logits.csv --logits --print tp@0.25", ["25%", "+0.25"]),
        ("rows.csv --confidence 0.05", ["0.95"]),
        ("pair.csv --baseline-score score --baseline-score old", ["--baseline-score"]),
        ("rows.csv --seed 1 --seed 2", ["--seed"]),
        ("rows.csv -l region -p eu -p us", ["eu,us"]),
        ("rows.csv -p ''", ["--positive"]),
        ("rows.csv --id key", ["'key'", "--id"]),
        ("twice.csv --id id", ["'r0'"]),
        ("rows.csv --at 0.1 --at 0.9 --require recall>=0.8", ["recall@"]),
        ("named.csv --truth truth.csv", ["'id'", "--id"]),
    ],
)
def test_what_cannot_have_been_meant_is_refused(run, command, words):
    assert run(command).refused(*words)


@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("rows.csv --require fpr@0.5<=90% --require lift@0.5<=5 --print auc", [AUC]),
        ("rows.csv --at 0.1 --at 0.9 --require recall@0.1>=0.8 --print auc", [AUC]),
        ("hundred.csv --print flagged@50", [PREDICTED.sum()]),
        ("logits.csv --logits --print flagged@50%,flagged@0", [PREDICTED.sum()] * 2),
        ("logits.csv --logits --print flagged@+0.5", [(logit(SCORE) >= 0.5).sum()]),
        ("logits.csv --logits --print flagged@0.407", [(logit(SCORE) >= 0.407).sum()]),
        ("rows.csv --confidence 0.5 --print auc", [AUC]),
        ("rows.csv -l label -l label --digits 2 --digits 4 --print auc", [AUC]),
        ("rows.csv -l region -p eu --print positives", [SIZE / 3]),
        ("rows.csv --id id --print auc", [AUC]),
        ("twice.csv --id id --cluster id --print rows", [SIZE + 1]),
        ("stacked.csv --id id --where variant=b --print auc", [OLD_AUC]),
        ("stacked.csv --id id --by variant --print rows", [2 * SIZE, SIZE, SIZE]),
        ("rows.csv old.csv --baseline old.csv --print auc.delta", [AUC - OLD_AUC, 0]),
        (
            "animals.csv -p fox --print recall@0.5",
            [(PROBABILITIES[ANIMAL == "fox", 2] >= 0.5).mean()],
        ),
        ("animal_logits.csv --logits --print top1", [(HIGHEST == ANIMAL).mean()]),
        ("phones.csv --print auc", [AUC]),
        ("churn.csv --print auc", [AUC]),
        ("bureau.csv --print auc", [AUC]),
        ("ranks_as_score.csv --print auc", [AUC]),
        ("latin.csv --print auc", [AUC]),
        ("latin.csv --where city=Köln --print auc", [auc(rows=CITY == "Köln")]),
        ("by_class.csv --truth by_class.txt --print auc", [AUC]),
        ("named.csv --truth truth.csv --id id --print auc", [AUC]),
        ("one_hot.csv -l true_* -s score_* --print top1", [(HIGHEST == ANIMAL).mean()]),
        ("digits.csv -s pred -p >=1 --print auc", [auc(ANIMAL != "cat", LOGITS.argmax(axis=1))]),
        ("spellings.csv --by site --print auc.slices", [5]),
    ],
)
def test_the_ordinary_case_beside_a_stop_is_taken_in_silence(run, command, printed):
    ran = run(command)
    assert values(ran) == pytest.approx(printed) and ran.err == ""


@pytest.mark.parametrize(
    ("command", "printed", "advice"),
    [
        ("rows.csv --where region!=legacy --print auc", [AUC], "leaves none out"),
        ("rows.csv --lower-is-positive --print auc", [1 - AUC], "below chance"),
        ("other_class.csv -s prob_0 --print auc", [1 - AUC], "class '0'"),
        ("confidence.csv -s confidence --print auc", [auc(score=CONFIDENCE)], "--predicted"),
        (
            "digits.csv -p 1 --print auc",
            [auc(ANIMAL == "dog", HIGHEST == "dog")],
            "hard predictions",
        ),
        ("rows.csv tuning.csv --tune-on tuning.csv --print rows", [SIZE] * 2, "flatter"),
    ],
)
def test_a_doubt_that_leaves_the_numbers_as_asked_for_is_advice(run, command, printed, advice):
    ran = run(command)
    assert values(ran) == pytest.approx(printed) and advice in ran.err


@pytest.mark.parametrize("command", ["rows.csv", "rows.csv -o r.json -o r.html", "animals.csv"])
def test_a_clean_run_says_nothing_on_stderr(run, command):
    ran = run(command)
    assert (ran.status, ran.err) == (0, "") and "AUC" in ran.out


def test_numbered_shards_meet_their_labels_in_natural_order(run):
    for number in range(12):
        write(ROWS[["score"]][10 * number : 10 * number + 10], f"shards/part{number + 1}.csv")
    assert values(run("shards --pool --truth truth.csv --print auc")) == pytest.approx([AUC])


def test_stacked_models_are_pooled_in_machine_formats_but_in_no_table_or_gate(run):
    command = "stacked.csv --by variant --require auc>0.5"
    report = run(f"{command} -f json").json
    assert [result["group"] for result in report["results"]] == ["all", "variant=a", "variant=b"]
    assert [check["group"] for check in report["checks"]] == ["variant=a", "variant=b"]
    shown = run(command).out
    assert f"{OLD_AUC:.3f}" in shown and f"{report['results'][0]['auc']:.3f}" not in shown


def test_a_threshold_that_a_report_gives_can_be_pasted_under_logits(rocpr):
    path = write("label,score\n1,2\n1,0.5\n0,-1\n0,-3\n")
    threshold = rocpr(path, "--logits --print threshold").out.strip()
    assert rocpr(path, f"--logits --print tp,fp --at {threshold}").rows == [[2, 0]]


def test_a_stop_in_one_file_of_a_batch_spares_the_others_but_not_the_status(run):
    ran = run("rows.csv stacked.csv -f json")
    assert ran.status == 2 and not ran.json["passed"]
    assert [result["auc"] for result in ran.json["results"]] == pytest.approx([AUC])
    assert [key_of(error["message"]) for error in ran.json["errors"]] == ["stacked_rows"]


def test_the_library_stops_too_but_takes_arrays_as_named():
    with pytest.raises(ValueError, match="own prediction"):
        evaluate(FILES["own_answer.csv"])
    with pytest.raises(UsageError, match="5%"):
        evaluate(ROWS, require="fpr<=5")
    assert evaluate(PREDICTED.to_numpy(), SCORE.to_numpy())["auc"] == 1


def test_models_that_scored_other_rows_are_no_stack(rocpr):
    path = write(ROWS.assign(model=np.repeat(["v1", "v2"], SIZE // 2)))
    assert rocpr(path, "--print auc").rows == [[pytest.approx(AUC)]]


def test_a_stack_is_found_when_its_models_span_several_shards(rocpr):
    for number, rows in enumerate(np.array_split(np.arange(2 * SIZE), 5)):
        write(STACKED.iloc[rows], f"shards/part{number}.csv")
    assert rocpr("shards --pool").refused("'variant'", "same ids")


def test_rows_that_where_leaves_out_do_not_hide_a_stack(rocpr):
    children = TUNING[:20].assign(seed=1, age=9)
    path = write(pd.concat([SEEDS.assign(age=np.tile(AGE, 2)), children]))
    assert rocpr(path, "--where age>=18").refused("'seed'", "same labels")


def test_an_unnamed_index_shows_that_a_baseline_was_shuffled(rocpr):
    new = write(ROWS.to_csv(), "new.csv")
    old = write(OLD.to_frame("score").sample(frac=1, random_state=0).to_csv(), "old.csv")
    assert rocpr(new, "--baseline", old).refused("'index'", "--id")
