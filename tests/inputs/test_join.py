"""Labels in another file."""

from pathlib import Path

import numpy as np
import pytest
from conftest import write
from reference import sample
from sklearn.metrics import roc_auc_score

from rocpr_cli import evaluate
from rocpr_cli.engines.local import Engine
from rocpr_cli.inputs.cells.arrays import from_texts
from rocpr_cli.inputs.cells.keys import BUCKETS, as_keys, as_texts, buckets_of
from rocpr_cli.inputs.files import text
from rocpr_cli.inputs.join import by_id
from rocpr_cli.support.budget import Budget

JOIN = "scores.csv --truth truth.csv --id id"


@pytest.fixture(params=[1 << 24, 800], ids=["whole", "partitioned"])
def frame(request, monkeypatch):
    monkeypatch.setattr(Engine, "match_bytes", request.param)
    ids = [
        "7",
        "07",
        "007",
        "7.0",
        "9007199254740993",
        "9007199254740992",
        *(f"user-{'x' * i}" for i in range(54)),
    ]
    frame = sample(0).assign(id=ids, site=list("abc") * 20)
    write(frame[["id", "label", "site"]], "truth.csv")
    return frame


def scores(frame):
    return write(frame[["id", "score"]].sample(frac=1, random_state=0), "scores.csv")


def test_rows_match_by_id_as_text(rocpr, frame):
    scores(frame)
    for flags in ("", "--by site", "--where site=b"):
        assert (
            rocpr(JOIN, flags, "--print auc,rows").rows
            == rocpr(write(frame), flags, "--print auc,rows").rows
        )


def test_ids_that_share_a_partition_are_still_told_apart(rocpr, frame, monkeypatch):
    monkeypatch.setattr(by_id, "buckets_of", lambda ids: np.zeros(len(ids), np.uint16))
    longer = frame[6:]
    write(longer[["id", "label"]], "truth.csv")
    scores(longer.assign(id=longer.id.str.replace("user-xx", "User-xx")))
    assert rocpr(JOIN).refused("52 ids only in scores.csv")


@pytest.mark.parametrize("pattern", ["{}", "{:09}", "/data/images/{}/scan.png", "é" * 40 + "{:x}"])
def test_ids_spread_evenly_whatever_is_around_them(pattern):
    ids = [pattern.format(number) for number in range(8 * BUCKETS)]
    buckets = buckets_of(as_keys(from_texts(ids)))
    assert as_texts(as_keys(from_texts(ids))).to_pylist() == ids
    assert np.bincount(buckets).max() < 30
    mixed = from_texts(["", *(text for one in ids[:99] for text in ("x" * len(one) * 3, one))])
    assert buckets_of(mixed[2:])[::2].tolist() == buckets[:99].tolist()


def test_an_id_that_repeats_in_both_files_is_refused(rocpr, frame):
    frame.loc[5, "id"] = "007"
    write(frame[["id", "label"]], "truth.csv")
    scores(frame)
    assert rocpr(JOIN).refused("1 id on more than one row ('007')")


def test_missing_and_extra_ids(rocpr, frame):
    scores(frame[1:].replace({"id": {"007": "new"}}))
    assert rocpr(JOIN).refused(
        "1 id only in scores.csv ('new')", "2 ids only in truth.csv ('7', '007')"
    )
    kept = evaluate(frame.drop([0, 2]))
    assert rocpr(JOIN, "--drop-missing --print auc,rows,dropped").rows == [[kept["auc"], 58, 3]]
    assert rocpr(JOIN, "--drop-missing --by site --print dropped").rows == [[3], [1], [0], [1]]


@pytest.mark.parametrize("flags", ["", "--drop-missing"])
def test_ids_that_never_match_are_blamed_on_their_spelling_and_not_dropped(rocpr, frame, flags):
    scores(frame.assign(id="#" + frame.id))
    assert rocpr(JOIN, flags).refused("60 ids only in scores.csv", "compared as text")


def test_repeated_ids_are_never_dropped(rocpr, frame):
    write(scores(frame).read_text() + "007,0.5\n", "scores.csv")
    assert rocpr(JOIN, "--drop-missing").refused("line 62", "'007'")


def test_a_compound_key(rocpr):
    frame = sample(0).assign(user=np.arange(60) // 12, day=np.arange(60) % 12)
    write(frame[["day", "user", "label"]][::-1], "truth.csv")
    ran = rocpr(
        write(frame[["user", "day", "score"]]), "--truth truth.csv --id user --id day --print auc"
    )
    assert ran.rows == [[evaluate(frame)["auc"]]]


def test_where_picks_one_model_of_a_long_file(rocpr, frame):
    lines = [f"{row.id},{model},{row.score}\n" for model in "ab" for row in frame.itertuples()]
    write("id,model,score\n" + "".join(lines[1:]), "scores.csv")
    assert rocpr(JOIN, "--where model=b --print rows").rows == [[60]]
    assert rocpr(JOIN, "--where model=a").refused("1 id only in truth.csv")


def test_an_error_names_the_file_that_holds_the_cell(rocpr, frame):
    scores(frame)
    write(
        frame[["id", "label"]]
        .astype(str)
        .assign(label=lambda f: f.label.mask(f.id == "007", "NA")),
        "truth.csv",
    )
    assert rocpr(JOIN).refused("truth.csv, line 4", "--drop-missing")


def flawed(frame, random):
    """Shuffled, and perhaps with rows lost, repeated, blanked or relabelled."""
    frame, rows = frame.copy(), random.choice(len(frame), 5, replace=False)
    flaw = random.choice(["lost", "repeated", "blank", "label", "score", *[""] * 7])
    if flaw == "lost":
        frame = frame.drop(rows)
    elif flaw == "repeated":
        frame = frame.iloc[[*range(len(frame)), *rows]]
    elif flaw == "label":
        frame.loc[rows, "label"] = 1 - frame.label[rows]
    elif flaw:
        column = "id" if flaw == "blank" else "score"
        frame[column] = frame[column].astype(str).mask(frame.index == rows[0], "")
    return frame.sample(frac=1, random_state=random)


@pytest.mark.parametrize("seed", range(40))
def test_many_parts_give_the_results_and_errors_of_one(rocpr, monkeypatch, seed):
    random = np.random.default_rng(seed)
    ids = [f"{'long identifier ' * (row % 50 == 0)}{row}" for row in range(150)]
    frame = sample(seed, 150).assign(id=ids, split=random.choice(["a", "b"], 150))
    has_truth = seed % 2
    write(flawed(frame, random).drop(columns=["label"] * has_truth))
    write(flawed(frame, random).drop(columns="score"), "truth.csv")
    write(flawed(frame.assign(score=frame.score.round(1)), random), "old.csv")
    options = "--where split=a", "--drop-missing", "--by split", "--cluster split"
    flags = [
        "data.csv --id id --baseline old.csv --mistakes m.csv" + " --truth truth.csv" * has_truth,
        "--print rows,dropped,auc,auc.delta,threshold",
        *(option for option in options if random.random() < 0.4),
    ]
    whole = rocpr(*flags), whole_file("m.csv")
    monkeypatch.setattr(text, "CHUNK_BYTES", 400)
    monkeypatch.setattr(Budget, "partition_bytes", 1000)
    assert (rocpr(*flags), whole_file("m.csv")) == whole


def whole_file(name):
    return Path(name).read_text() if Path(name).exists() else None


def test_one_id_on_every_row_is_refused_without_crowding_a_part(rocpr, monkeypatch):
    frame = sample(0, 20_000).assign(id=7)
    write(frame[["id", "label"]][:1], "truth.csv")
    scores(frame)
    sizes, match = [], by_id.match
    monkeypatch.setattr(by_id, "match", lambda *two: sizes.append(len(two[0].kept)) or match(*two))
    monkeypatch.setattr(Engine, "match_bytes", 100_000)
    assert rocpr(JOIN).refused("line 3", "1 id on more than one row ('7')")
    assert max(sizes) == 2


def test_missing_values_in_lone_columns_do_not_shift_the_pairs(rocpr):
    frame = sample(0, 60)
    write(frame[["score"]].mask(frame.index.to_series() == 3, axis=0), "scores.csv")
    write(frame[["label"]].mask(frame.index.to_series() == 40, axis=0), "labels.csv")
    assert rocpr("scores.csv --truth labels.csv --drop-missing").refused("different places")


def test_partition_folders_pair_by_position_only_with_the_same_folders(rocpr):
    frame = sample(0, 60).assign(site=["a", "b"] * 30)
    write(frame[["score"]], "scores.csv")
    for site, rows in frame.groupby("site"):
        write(rows[["label"]], f"labels/site={site}/rows.csv")
        write(rows[["score"]], f"model=new/site={site}/rows.csv")
    assert rocpr("scores.csv --truth labels").refused("name=value", "--id")
    ran = rocpr("model=new --pool --truth labels --print auc")
    assert ran.rows == [[pytest.approx(roc_auc_score(frame.label, frame.score))]]


def test_a_baseline_pairs_by_position_among_the_rows_that_where_keeps(rocpr):
    frame = sample(0).assign(split=["test", "train"] * 30)
    old = frame.assign(score=frame.score.round(1)).sort_values("split", kind="stable")
    command = write(frame), "--baseline old.csv --where split=test --print rows,auc.baseline"
    write(old, "old.csv")
    kept = old[old.split == "test"]
    assert rocpr(*command).rows == [[30, pytest.approx(roc_auc_score(kept.label, kept.score))]]
    write(old.drop(columns="label"), "old.csv")  # now nothing confirms the order
    assert rocpr(*command).refused("keeps other lines", "--id")
