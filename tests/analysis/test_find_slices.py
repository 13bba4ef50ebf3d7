"""The search for slices in which a model is worse."""

import json
import shlex
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, write
from sklearn.metrics import average_precision_score, roc_auc_score

from rocpr_cli import evaluate
from rocpr_cli.analysis import find_slices

ROWS = 6000
RANDOM = np.random.default_rng(0)
LABEL = (RANDOM.random(ROWS) < 0.35).astype(int)
GOOD, OTHER = 2 * LABEL + RANDOM.normal(size=(2, ROWS))
BLIND = RANDOM.permutation(GOOD)
FEATURES = pd.DataFrame(
    {
        "id": np.arange(ROWS),
        "device": RANDOM.choice(["web", "ios", "android", "tv"], ROWS),
        "country": RANDOM.choice(["jp", "us", "de", "São Paulo, br"], ROWS),
        "age": RANDOM.integers(18, 90, ROWS),
        "income": np.where(
            RANDOM.random(ROWS) < 0.1, np.nan, RANDOM.lognormal(10, 1, ROWS).round(2)
        ),
        "day": (np.datetime64("2026-01-01") + RANDOM.integers(365, size=ROWS)).astype(str),
        "store": RANDOM.integers(20, size=ROWS),
        "zip": RANDOM.choice(["007", "7", "0123", "4567", "8901"], ROWS),
        "label": LABEL,
    }
)
PAIR = (FEATURES.device == "web") & (FEATURES.country == "jp")


def blind_in(mask):
    return FEATURES.assign(score=np.where(mask, BLIND, GOOD).round(4))


def groups(report):
    return [result["group"] for result in report.results[1:]]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    "name",
    {
        "device=web,country=jp": PAIR,
        "country=São Paulo, br": FEATURES.country.str.startswith("S"),
        "age>=75": FEATURES.age >= 75,
        "age>=40,age<55": FEATURES.age.between(40, 54),
        "device=tv,age<40": (FEATURES.device == "tv") & (FEATURES.age < 40),
        "income=": FEATURES.income.isna(),
        "day>=2026-11-01": FEATURES.day >= "2026-11-01",
        "store=7": FEATURES.store == 7,
        "zip=007": FEATURES.zip == "007",
    }.items(),
    ids=lambda item: item[0],
)
def test_a_blind_spot_is_found_alone_with_exact_values(rocpr, name, suffix):
    (name, mask), path = name, f"data.{suffix}"
    frame = blind_in(mask)
    write(frame) if suffix == "csv" else frame.to_parquet(path)
    report = rocpr(path, "--find-slices * -f json").json
    jsonschema.validate(
        report, json.loads((ROOT / "rocpr_cli/data/report.schema.json").read_text())
    )
    _, found = report["results"]
    inside, rest = frame[mask], frame[~mask]
    assert (found["group"], found["rows"]) == (name, mask.sum())
    assert found["auc"] == pytest.approx(roc_auc_score(inside.label, inside.score))
    assert found["ap"] == pytest.approx(average_precision_score(inside.label, inside.score))
    rest_auc = pytest.approx(roc_auc_score(rest.label, rest.score))
    assert found["auc.baseline"] == rest_auc == found["found"]["auc_without"]


@pytest.mark.parametrize("form", ["%m/%d/%Y", "%d.%m.%Y %H:%M", "%b %d, %Y"])
def test_dates_are_cut_into_ranges_however_they_are_written(rocpr, form):
    is_march = FEATURES.day.str.startswith("2026-03")
    path = write(blind_in(is_march).assign(day=pd.to_datetime(FEATURES.day).dt.strftime(form)))
    _, found = rocpr(path, "--find-slices * --print group,rows").rows
    assert found == ["day>=2026-03-01,day<2026-04-01", is_march.sum()]
    flags = "--where day>=2026-03-01 --where day<2026-04-01 --print rows"
    assert rocpr(path, flags).rows == [[is_march.sum()]]


@pytest.mark.parametrize(
    "values",
    [["1.10", "1.1", "1.2", "1.9"], [str(2**60 + n) for n in range(4)], ["=b", "b", "1.2.13", "c"]],
)
def test_values_that_a_number_or_an_operator_would_blur_are_told_apart(rocpr, values):
    path = write(blind_in(FEATURES.id % 4 == 0).assign(x=np.resize(values, ROWS)))
    _, (name, rows) = rocpr(path, "--find-slices x --print group,rows").rows
    assert name.endswith(values[0]) and rows == ROWS / 4
    assert rocpr(path, "--print rows --where", name).rows == [[rows]]


def test_a_pattern_takes_the_columns_of_where_and_names_those_it_leaves_out(rocpr):
    path = write(blind_in(FEATURES.device == "tv").assign(credit_score=FEATURES.age))
    ran = rocpr(path, "-s score --find-slices * --where device=tv --where device=web")
    shown = " ".join(ran.out.split())
    assert "1 slice has" in shown and "left out credit_score" in shown
    assert "in place of --find-slices, --where device=tv, --where device=web:" in shown


def test_a_gate_is_blocked_if_a_named_column_could_not_be_searched(rocpr):
    path = write(blind_in(False).assign(note=FEATURES.id.map("n{}".format)))
    assert rocpr(path, "--find-slices * --no-regression auc").status == 0
    ran = rocpr(path, "--find-slices device,note --no-regression auc")
    assert ran.status == 1 and "could not search 'note'" in ran.err


def test_the_flags_in_the_report_select_the_slice(rocpr):
    frame = blind_in(FEATURES.age >= 75).astype({"age": object})
    frame.loc[frame.id % 50 == 49, "age"] = "unknown"
    path = write(frame)
    shown = rocpr(path, "--find-slices age").out
    (flags,) = [line for line in shown.splitlines() if line.endswith("--mistakes worst.csv")]
    assert "age!=unknown,age>=75" in shown
    rows = ((FEATURES.age >= 75) & (frame.age != "unknown")).sum()
    assert rocpr(path, shlex.split(flags), "--print rows").rows == [[rows]]
    assert pd.read_csv("worst.csv").age.min() == 75


def test_separate_blind_spots_are_each_found_the_clearest_first():
    frame = blind_in((FEATURES.store == 3) | (FEATURES.device == "tv"))
    assert groups(evaluate(frame, find_slices="*")) == ["device=tv", "store=3"]
    assert groups(evaluate(frame, find_slices="*", min_rows=500))[0] == "device=tv"
    assert "store=3" not in groups(evaluate(frame, find_slices="*", min_rows=500))


def test_the_result_depends_on_the_seed_but_not_on_row_order_or_counting():
    frame = blind_in(PAIR)[["device", "country", "label", "score"]].round(0)  # many rows are alike
    counted = frame.value_counts().rename("n").reset_index()

    def p(data, **options):
        _, found = evaluate(data, find_slices="*", **options).results
        return found["group"], found["auc.p"]

    assert p(frame) == p(frame.sample(frac=1, random_state=1)) == p(counted, count="n")
    assert p(frame, seed=1) != p(frame)


def test_p_is_from_rows_and_clusters_that_were_not_searched(monkeypatch):
    halves, draw = [], find_slices.draw_halves
    monkeypatch.setattr(
        find_slices, "draw_halves", lambda *args: halves.extend(draw(*args)) or halves
    )
    frame = blind_in(PAIR).assign(user=FEATURES.id // 4)
    _, found = evaluate(frame, find_slices="device,country", cluster="user").results
    searched, held_out = (set(rows.cluster_names.to_pylist()) for rows in halves)
    assert not searched & held_out and len(searched | held_out) == ROWS // 4
    on_all = evaluate(frame.assign(is_in=PAIR), by="is_in", baseline_slice="rest", cluster="user")
    assert on_all.results[2]["auc.p"] < found["auc.p"] ** 1.5


def test_noise_is_seldom_reported():
    frames = (FEATURES.assign(score=2 * LABEL + RANDOM.normal(size=ROWS))[:600] for _ in range(40))
    assert sum(bool(groups(evaluate(frame, find_slices="*"))) for frame in frames) <= 3


def test_a_gate_fails_on_a_slice_and_passes_on_none(rocpr):
    gate = "--find-slices device,country,age --no-regression auc"
    failed = rocpr(write(blind_in(PAIR)), gate)
    assert failed.status == 1 and "device=web,country=jp" in failed.err
    passed = rocpr(
        write(blind_in(False)), gate, "-o r.json -o r.xml -o r.md --plot p --plot-kind all"
    )
    looked_at = json.loads(Path("r.json").read_text())["results"][0]["search"]["slices"]
    assert passed.status == 0 and "No slice" in passed.out and f"{looked_at:,} slices" in passed.out


def test_each_file_of_a_batch_is_judged_alone(rocpr):
    write(blind_in(PAIR), "bad.csv")
    write(blind_in(False), "good.csv")
    checks = rocpr("good.csv bad.csv --find-slices * --no-regression auc -f json").json["checks"]
    assert [(check["file"], check["passed"]) for check in checks] == [
        ("good.csv", True),
        ("bad.csv", False),
    ]


@pytest.mark.parametrize(
    "frame", [blind_in(PAIR)[:30], blind_in(PAIR).assign(device=FEATURES.id.map("d{}".format))]
)
def test_a_gate_is_blocked_if_nothing_could_be_searched(rocpr, frame):
    ran = rocpr(write(frame), "--find-slices device --no-regression auc")
    assert ran.status == 1 and "no slice to look at" in ran.err


def test_with_a_baseline_it_finds_where_the_model_lost():
    is_hard = FEATURES.store < 5  # for both models, so it is no loss
    frame = blind_in(PAIR | is_hard).assign(old=np.where(is_hard, BLIND, OTHER))
    report = evaluate(frame, score="score", baseline_score="old", find_slices="device,country,age")
    (_, found), inside = report.results, frame[PAIR]
    delta = roc_auc_score(inside.label, inside.score) - roc_auc_score(inside.label, inside.old)
    assert (found["group"], found["auc.delta"]) == ("device=web,country=jp", pytest.approx(delta))


def test_a_baseline_cannot_turn_a_floor_on_the_found_slices_green(rocpr):
    frame = blind_in(PAIR)
    search = (
        write(frame.assign(old=frame.score + OTHER / 99)),
        "-s score --find-slices device,country",
    )
    assert rocpr(*search, "--require auc>=0.7").status == 1
    assert rocpr(*search, "--require auc>=0.7 --baseline-score old").refused("'on all'")
    assert rocpr(*search, "--baseline-score old", ["--require", "auc>=0.7 on all"]).status == 0


def test_a_column_named_like_an_id_is_searched_if_many_rows_share_its_values():
    frame = blind_in(FEATURES.store == 7).rename(columns={"store": "store_id"})
    report = evaluate(frame, find_slices="*")
    assert groups(report) == ["store_id=7"]
    assert "id" not in json.loads(report.render("json"))["results"][0]["search"]["columns"]


def test_weights_filters_truth_and_shards(rocpr):
    frame = blind_in(PAIR).assign(w=RANDOM.integers(1, 5, ROWS))
    frame.loc[::97, "score"] = np.nan
    write(frame.drop(columns=["score", "country"]), "truth.csv")
    for number, rows in frame.sample(frac=1, random_state=0).groupby(frame.id % 2):
        write(rows[["id", "country", "score"]], f"shards/{number}.csv")
    command = "shards --pool --truth truth.csv --id id --weight w --where age>=25 --drop-missing"
    printed = rocpr(command, "--find-slices * --print group,rows,dropped,auc").rows
    kept = frame[PAIR & (frame.age >= 25)]
    inside = kept.dropna(subset="score")
    auc = pytest.approx(roc_auc_score(inside.label, inside.score, sample_weight=inside.w))
    assert printed[1:] == [["country=jp,device=web", len(inside), len(kept) - len(inside), auc]]


def test_past_the_budget_a_sample_is_searched_and_all_rows_are_reported(rocpr):
    copies = (FEATURES.assign(score=2 * LABEL * ~PAIR + RANDOM.normal(size=ROWS)) for _ in range(5))
    path = write(pd.concat(copies).drop(columns="id"))
    overall, found = rocpr(path, "--find-slices device,country,age --memory 8M -f json").json[
        "results"
    ]
    assert overall["search"]["rows"] < 2 * ROWS
    assert (found["group"], found["rows"]) == ("device=web,country=jp", 5 * PAIR.sum())


def test_a_band_of_a_strong_predictor_is_marked(rocpr):
    shown = rocpr(write(FEATURES.assign(score=GOOD, marker=GOOD)), "--find-slices marker").out
    assert "vary little" in " ".join(shown.split())
    assert "vary little" not in " ".join(
        rocpr(write(blind_in(PAIR)), "--find-slices *").out.split()
    )


def test_one_of_several_classes_is_searched(rocpr):
    species = np.where(LABEL, "cat", np.resize(["dog", "owl"], ROWS))
    cat = 1 / (1 + np.exp(-blind_in(PAIR).score))
    path = write(
        FEATURES.assign(label=species, p_cat=cat, p_dog=(1 - cat) / 2, p_owl=(1 - cat) / 2)
    )
    assert rocpr(path, "--find-slices *").refused("--positive")
    assert rocpr(path, "--find-slices * -p cat --print group").rows == [
        ["all"],
        ["device=web,country=jp"],
    ]


def test_figures_and_the_page_show_the_slices(rocpr):
    rocpr(
        write(blind_in(PAIR)),
        "--find-slices * -o r.html --plot p --plot-kind all --plot-format svg --curve c.csv",
    )
    for path in ("r.html", "p/slices.svg", "p/roc.svg", "c.csv"):
        assert "device=web,country=jp" in Path(path).read_text("utf-8")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--find-slices device --by country", ["--find-slices", "--by"]),
        ("--find-slices device --folds store", ["--find-slices", "--folds"]),
        ("--find-slices devise", ["Did you mean 'device'"]),
        ("--find-slices nothing_*", ["no spare column"]),
        ("--find-slices device --no-regression ap", ["auc alone"]),
        ("--find-slices device --require 'recall@0>=0.5 on slices'", ["auc alone", "--by"]),
        ("--find-slices device --baseline-score age --require 'auc>=0.8 on slices'", ["a fall"]),
        ("--find-slices device --interval none", ["--interval none"]),
    ],
)
def test_what_cannot_be_searched_is_refused(rocpr, flags, words):
    assert rocpr(write(blind_in(PAIR)), shlex.split(flags)).refused(*words)


def test_too_many_columns_are_refused(rocpr):
    wide = (
        pd.DataFrame(RANDOM.random((50, 101)))
        .add_prefix("f")
        .assign(label=LABEL[:50], score=GOOD[:50])
    )
    assert rocpr(write(wide), "--find-slices *").refused("101 columns", "limit is 100")
