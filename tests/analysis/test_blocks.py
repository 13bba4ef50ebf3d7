"""A gate that the numbers cannot bear out fails with the reason, and means only one thing."""

import json
import re
import shlex
from pathlib import Path
from string import Formatter
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from conftest import write
from reference import Reference, sample
from statsmodels.stats.multitest import multipletests

from rocpr_cli import evaluate
from rocpr_cli.support.diagnostics import MESSAGES, Consequence

SIZE = 240
RANDOM = np.random.default_rng(7)
PLAIN = sample(0, SIZE, shift=1.5).round(6)
ROWS = PLAIN.assign(region=np.repeat(["apac", "eu", "us"], [40, 80, 120]))
PAIR = ROWS.assign(old=(ROWS.score + RANDOM.random(SIZE)).round(5) / 2)
FEW = "label,score,old\n1,.9,.9\n1,.3,.8\n1,.2,.7\n0,.6,.3\n0,.5,.2\n0,.1,.1\n"


def three_classes():
    label = RANDOM.integers(0, 3, SIZE)
    odds = np.exp(RANDOM.normal(size=(SIZE, 3)) + np.eye(3)[label])
    scores = pd.DataFrame(odds / odds.sum(axis=1, keepdims=True)).add_prefix("prob_")
    return scores.assign(label=label)


# A command gets those of these files that it names.
FILES = {
    "rows.csv": ROWS,
    "pair.csv": PAIR,
    "notes.csv": ROWS.assign(note=[f"note {row}" for row in range(SIZE)]),
    "few.csv": FEW,
    "flags.csv": ROWS.assign(score=(ROWS.score > 0.5).astype(int)),
    "classes.csv": three_classes(),
    "lost_class.csv": ROWS[(ROWS.region != "apac") | (ROWS.label == 0)],
    "reversed.csv": ROWS.assign(old=1 - PAIR.old),
    "dummy.csv": ROWS.assign(old=RANDOM.random(SIZE)),
    "no_apac.csv": ROWS[ROWS.region != "apac"],
    "enriched.csv": sample(1, SIZE, prevalence=0.75, shift=1.5),
    "other.csv": sample(2, SIZE, shift=0.5),
    "tuning.csv": sample(3, SIZE, shift=1.5).assign(region=ROWS.region),
    "outcomes.csv": PLAIN.assign(churned=PLAIN.label, upgraded=PLAIN.label),
}


class Block(NamedTuple):
    key: str
    command: str
    gate: str  # which it blocks
    word: str  # in the reason
    other_gate: str  # which passes all the same
    settled: str  # flags with which the blocked gate passes, if there are any
    setup: str = ""  # a command that stores a report


BLOCKS = [
    Block(
        "nothing_searched",
        "notes.csv --find-slices note",
        "--no-regression auc",
        "no slice to look at",
        "--require auc>0.5",
        "",
    ),
    Block(
        "nothing_searched.column",
        "notes.csv --find-slices note,region",
        "--no-regression auc",
        "could not search 'note'",
        "--require auc>0.5",
        "",
    ),
    Block(
        "hard_predictions.baseline",
        "rows.csv --baseline flags.csv",
        "--no-regression auc",
        "two values",
        "--no-regression recall@0.5",
        "--baseline-score score",
    ),
    Block(
        "unmatched_scope",
        "rows.csv --by region",
        "--require 'auc>0.5 on region=mars'",
        "region=apac",
        "--require 'auc>0.5 on region=eu'",
        "",
    ),
    Block(
        "no_whole_model",
        "classes.csv rows.csv",
        "--require top1>0.1",
        "rows.csv",
        "--require auc>0.5",
        "",
    ),
    Block(
        "partial_summary",
        "lost_class.csv --by region -m auc.min",
        "--require auc.min>0.5",
        "1 of 3 slices",
        "--require auc.weighted_mean>0.5",
        "--min-rows 50",
    ),
    Block(
        "few_rows.regression",
        "few.csv -s score --baseline-score old",
        "--no-regression auc",
        "3 rows",
        "--require auc.delta>-0.9",
        "",
    ),
    Block(
        "baseline_below_chance",
        "reversed.csv -s score --baseline-score old",
        "--no-regression auc",
        "--lower old",
        "--require auc>0.5",
        "--lower old",
    ),
    Block(
        "lost_slices",
        "no_apac.csv --by region --baseline old.json",
        "--no-regression auc",
        "region=apac",
        "--no-regression 'auc on all'",
        "",
        setup="rows.csv --by region -o old.json",
    ),
    Block(
        "other_size",
        "no_apac.csv --baseline rows.csv --unpaired --at cost=1:5 -m cost",
        "--no-regression cost",
        "number of rows",
        "--no-regression recall",
        "",
    ),
    Block(
        "other_prevalence",
        "enriched.csv --baseline rows.csv --unpaired",
        "--no-regression ap",
        "--prevalence",
        "--no-regression auc",
        "--prevalence 0.4",
    ),
    Block(
        "other_classes",
        "outcomes.csv -l upgraded --baseline old.json",
        "--require auc.delta>=0",
        "'churned'",
        "--require auc>0.5",
        "",
        setup="outcomes.csv -l churned -o old.json",
    ),
    Block(
        "shared_tuning.baseline",
        "rows.csv --baseline other.csv --unpaired --tune-on tuning.csv -m j",
        "--no-regression j",
        "tuning.csv",
        "--no-regression j@0.5",
        "",
    ),
]
# These speak of a gate, so with none there is nothing to advise.
ONLY_OF_GATES = ("unmatched_scope", "no_whole_model", "few_rows.regression")


@pytest.fixture
def run(rocpr):
    def run_with_files(*parts):
        arguments = shlex.split(" ".join(parts))
        for name in FILES.keys() & arguments:
            write(FILES[name], name)
        return rocpr(arguments)

    return run_with_files


@pytest.fixture(params=BLOCKS, ids=lambda block: block.key)
def block(request, run):
    if request.param.setup:
        assert run(request.param.setup).status == 0
    return request.param


def says(key, text):
    """Whether the text holds this message, with anything in its fields."""
    parts = (re.escape(part) for part, *_ in Formatter().parse(MESSAGES[key][1]))
    return bool(re.search(".*".join(parts), text))


def stored(path="r.json"):
    return json.loads(Path(path).read_text())


def holm(p_values):
    return pytest.approx(list(multipletests(p_values, method="holm")[1]))


def test_every_block_has_an_example():
    keys = {key for key, (consequence, _) in MESSAGES.items() if consequence is Consequence.BLOCK}
    assert {block.key for block in BLOCKS} == keys


def test_a_block_fails_its_gate_with_the_reason_in_every_report(run, block):
    ran = run(block.command, block.gate, "--quiet -o r.json -o r.xml")
    assert ran.status == 1 and not stored()["passed"]
    (reason,) = {check["reason"] for check in stored()["checks"] if not check["passed"]}
    assert says(block.key, reason) and block.word in reason and reason in ran.err
    failures = ElementTree.parse("r.xml").iter("failure")
    assert {failure.get("message") for failure in failures} == {reason}


def test_with_no_such_gate_a_block_is_advice(run, block):
    for gate in ("", block.other_gate):
        ran = run(block.command, gate, "-o r.json")
        assert ran.status == 0 and stored()["passed"]
        is_advised = any(says(block.key, warning["message"]) for warning in stored()["warnings"])
        assert is_advised == (block.key not in ONLY_OF_GATES)


def test_a_block_fails_only_its_own_gate(run, block):
    alone = run(block.command, block.other_gate, "-f json").json["checks"]
    ran = run(block.command, block.gate, block.other_gate, "-f json")
    assert ran.status == 1 and alone and all(check in ran.json["checks"] for check in alone)


@pytest.mark.parametrize("block", [b for b in BLOCKS if b.settled], ids=lambda block: block.key)
def test_the_flag_that_a_reason_names_lifts_the_block(run, block):
    assert run(block.command, block.gate, block.settled).status == 0


@pytest.mark.parametrize("gate", ["auc.min>=0", "auc.max<=1", "auc.gap<=1"])
def test_a_slice_with_no_value_blocks_each_extreme(run, gate):
    ran = run("lost_class.csv --by region --require", gate)
    assert ran.status == 1 and says("partial_summary", ran.err)


@pytest.mark.parametrize(("positives", "status"), [(9, 1), (10, 0)])
def test_it_takes_ten_rows_of_each_class_to_clear_a_worse_model(rocpr, positives, status):
    frame = ROWS.groupby("label").head(positives).assign(old=lambda f: f.score)
    frame.loc[frame.score[frame.label == 1].idxmax(), "score"] = 0.001
    ran = rocpr(write(frame), "-s score --baseline-score old --no-regression auc --print auc.p")
    assert ran.rows[0][0] > 0.05 and ran.status == status


def test_an_unpaired_baseline_needs_ten_rows_of_each_class_too(run):
    write(ROWS.groupby("label").head(9).assign(score=lambda f: f.score + f.label / 8), "old.csv")
    ran = run("rows.csv --baseline old.csv --unpaired --no-regression auc --print auc.delta,auc.p")
    ((delta, p),) = ran.rows
    assert delta < 0 and p > 0.05
    assert ran.status == 1 and says("few_rows.regression", ran.err)


def test_a_class_at_another_prevalence_blocks_a_gate_on_the_average(run):
    classes = FILES["classes.csv"]
    write(classes.drop(classes.index[classes.label == 0][20:]), "old.csv")
    ran = run("classes.csv --baseline old.csv --unpaired --no-regression 'ap on macro'")
    assert ran.status == 1 and says("other_prevalence", ran.err)
    assert (
        run("classes.csv --baseline old.csv --unpaired --no-regression 'auc on macro'").status == 0
    )


@pytest.mark.parametrize(
    "command",
    [
        "few.csv -s old --baseline-score score --no-regression auc",
        "dummy.csv -s score --baseline-score old --no-regression auc",
    ],
)
def test_a_better_model_passes_on_few_rows_or_against_chance(run, command):
    assert run(command).status == 0


@pytest.mark.parametrize(("old", "new", "status"), [("old", "score", 0), ("score", "old", 1)])
def test_with_no_p_value_only_the_side_of_the_difference_decides(run, old, new, status):
    assert run(f"pair.csv -s {old} -o old.json").status == 0
    gate = "--no-regression f1@max_f1 --print f1.delta@max_f1,f1.p@max_f1"
    ran = run(f"pair.csv -s {new} --baseline old.json", gate)
    ((delta, p),) = ran.rows
    assert p is None and (delta < 0) == ran.status == status


def test_the_overall_results_and_the_slices_are_two_families(run):
    write(PAIR.assign(score=PAIR.score.round(1)), "rounded.csv")
    flags = "-s score --baseline-score old --by region --print group,auc.p,auc.p_holm"
    rows = pd.DataFrame(run("pair.csv rounded.csv", flags).rows, columns=["group", "p", "p_holm"])
    families = [family for _, family in rows.groupby(rows.group == "all")]
    assert list(map(len, families)) == [6, 2]
    for family in families:
        assert list(family.p_holm) == holm(family.p)


@pytest.mark.parametrize(("scope", "checks"), [("all", 1), ("region=eu", 1), ("slices", 3)])
def test_a_gate_adjusts_over_only_what_it_checks(run, scope, checks):
    flags = f"-s score --baseline-score old --by region --no-regression 'auc on {scope}' -f json"
    report = run("pair.csv", flags).json
    raw = {result["group"]: result["auc.p"] for result in report["results"]}
    adjusted = {check["group"]: check["p_holm"] for check in report["checks"]}
    assert len(adjusted) == checks
    assert list(adjusted.values()) == holm([raw[group] for group in adjusted])


@pytest.mark.parametrize(
    ("config", "flags", "point"),
    [
        ("at = [0.9]", "", "0.9"),
        ("at = [0.9]", "--at 0.1", "0.9"),
        ("at = [0.9]", "--at 0.1 --at 0.2", "0.9"),
        ("at = [0.9]", "--config later.toml", "0.9"),
        ("", "--at 0.1", "0.1"),
        ("", "--config later.toml", "0.2"),
        ("", "", "youden"),
    ],
)
def test_a_gate_takes_the_point_of_its_config_file_or_else_the_runs(run, config, flags, point):
    write(f'require = ["recall>=0.5"]\n{config}', "gates.toml")
    write("at = [0.2]", "later.toml")
    (check,) = run("rows.csv --config gates.toml -f json", flags).json["checks"]
    reference = Reference(ROWS.label, ROWS.score)
    threshold = reference.choose(point) if point == "youden" else float(point)
    assert check["value"] == pytest.approx(reference.at("recall", threshold))


def test_of_several_points_a_gate_takes_none_and_a_column_the_first(run):
    write('require = ["recall>=0.5"]\nat = [0.1, 0.9]', "gates.toml")
    assert run("rows.csv --config gates.toml --at 0.5").refused("recall@")
    assert run("rows.csv --at 0.9 --at 0.1 --print flagged").rows == [[(ROWS.score >= 0.9).sum()]]


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        ("label,score\n1,oops\n0,.1\n", "", "oops"),
        ("", "", "empty"),
        (ROWS, "--at 50", "50%"),
        (ROWS, "--baseline nowhere.csv", "nowhere.csv"),
        (ROWS, "--lower nothing", "nothing"),
    ],
    ids=["bad cell", "empty file", "stop", "no baseline", "no such column"],
)
def test_an_error_replaces_the_green_reports(run, content, flags, cause):
    reports = "--require auc>0.5 -o r.xml -o r.json -o r.html -o r.md -o r.txt -o r.csv"
    assert run("rows.csv", reports).status == 0
    write(content, "bad.csv")
    assert run("bad.csv", flags, reports).refused(cause)
    (error,) = ElementTree.parse("r.xml").iter("error")
    assert cause in error.get("message") and cause in stored()["errors"][0]["message"]
    assert not stored()["passed"] and pd.read_csv("r.csv").empty
    assert all(cause in Path(f"r.{ending}").read_text() for ending in ("html", "md"))
    assert "could not be scored" in Path("r.txt").read_text()


def test_a_report_is_true_only_if_it_passed():
    assert evaluate(ROWS) and evaluate(ROWS, require="auc>0.5")
    assert not evaluate(ROWS, require="auc>0.999")
    assert not evaluate(FILES["lost_class.csv"], by="region", require="auc.min>0.5")
    assert not evaluate([write(ROWS), write("", "empty.csv")])


@pytest.mark.parametrize("weight", ["", "--weight w"])
@pytest.mark.parametrize(
    ("flags", "chosen_on"),
    [
        ("--at 0.5", None),
        ("--tune-on tuning.csv --shared-threshold", "tuning.csv"),
        ("--shared-threshold", "rows.csv"),
    ],
)
def test_the_rests_rate_at_one_threshold_is_that_of_its_rows(rocpr, flags, chosen_on, weight):
    frames = {
        name: FILES[name].assign(w=np.resize([1, 2, 7], SIZE) if weight else 1)
        for name in ("rows.csv", "tuning.csv")
    }
    for name, frame in frames.items():
        write(frame, name)
    threshold = 0.5
    if chosen_on:
        threshold = Reference(*frames[chosen_on][["label", "score", "w"]].T.values).choose("youden")
    names = "recall.baseline,fpr.baseline,precision.baseline,accuracy.baseline"
    ran = rocpr(
        f"rows.csv --by region --baseline-slice rest {flags} {weight} --print group,{names}"
    )
    assert len(ran.rows) == 3
    for group, *rates in ran.rows:
        rest = frames["rows.csv"][group != "region=" + ROWS.region]
        flagged, positive = rest.score >= threshold, rest.label == 1
        assert rates == pytest.approx(
            [
                np.average(flagged, weights=rest.w * positive),
                np.average(flagged, weights=rest.w * ~positive),
                np.average(positive, weights=rest.w * flagged),
                np.average(flagged == positive, weights=rest.w),
            ]
        )


@pytest.mark.parametrize("baseline", ["rest", "region=us"])
@pytest.mark.parametrize("name", ["eer{}", "pauc{}@fpr=0.3"])
@pytest.mark.parametrize("are_shared", [True, False])
def test_slices_that_share_clusters_have_no_p_for_eer_or_pauc(rocpr, are_shared, name, baseline):
    rows = np.arange(SIZE)
    path = write(ROWS.assign(patient=rows % 40 if are_shared else rows // 2))
    flags = f"--by region --baseline-slice {baseline} --cluster patient --resamples 200"
    ran = rocpr(path, flags, f"--print {name.format('.delta')},{name.format('.p')},auc.p")
    assert len(ran.rows) >= 2 and ("share clusters" in ran.err) == are_shared
    for delta, p, auc_p in ran.rows:
        assert None not in (delta, auc_p) and (p is None) == are_shared


@pytest.mark.parametrize("are_shared", [True, False])
def test_nor_have_they_one_for_an_average_or_the_whole_model(rocpr, are_shared):
    rows = np.arange(SIZE)
    patient = rows % 40 if are_shared else rows // 2
    path = write(FILES["classes.csv"].assign(region=ROWS.region, patient=patient))
    flags = "--by region --baseline-slice region=us --cluster patient -m top1 -f json"
    results = rocpr(path, flags).json["results"]
    (macro,) = (r for r in results if (r["class"], r["group"]) == ("macro", "region=eu"))
    assert macro["auc.delta"] is not None
    assert (macro["auc.p"] is None, macro["top1.p"] is None) == (are_shared, are_shared)


@pytest.mark.parametrize(
    ("flags", "gate", "word"),
    [
        ("--at cost=5:amount -m cost.low", "cost", "total of prices"),
        ("--at 0.5 --weight amount -m fn.low", "fn", "total weight"),
    ],
)
def test_a_total_is_not_compared_with_one_of_other_amounts(rocpr, flags, gate, word):
    amounts = np.arange(SIZE) % 50 + 1
    flags += " -s score --resamples 200"
    rocpr(write(PLAIN.assign(amount=amounts), "old.csv"), flags, "-o old.json")
    write(PLAIN.assign(amount=amounts * 0.97), "new.csv")
    write(PLAIN.assign(amount=amounts), "same.csv")
    for baseline in ("old.json", "old.csv --unpaired"):
        gated = f"{flags} --baseline {baseline} --no-regression {gate}"
        blocked = rocpr("new.csv", gated)
        assert blocked.status == 1 and word in blocked.err
        assert rocpr("same.csv", gated).status == 0


def test_the_slice_of_missing_values_can_be_named_as_reports_show_it(rocpr):
    path = write(ROWS.assign(region=ROWS.region.where(ROWS.region != "apac")))
    (check,) = rocpr(
        path, "--by region -f json", ["--require", "rows<=40 on region=(missing)"]
    ).json["checks"]
    assert check["passed"] and check["group"] == "region="
