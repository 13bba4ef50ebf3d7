"""Gates, pairing and config files."""

import numpy as np
import pytest
from conftest import EXAMPLES, write
from reference import sample

NEW, OLD = EXAMPLES / "predictions.csv", EXAMPLES / "baseline.csv"


@pytest.mark.parametrize(
    ("gate", "status"),
    [
        ("auc>=0.7", 0),
        ("auc>0.7", 1),
        ("auc <= 70%", 0),
        ("recall@fpr=0.3>0.5", 0),
        ("precision@+2>=0", 1),
        ("precision@+2<=1", 1),
        ("precision@2>=0", 2),
    ],
)
def test_require(rocpr, clean, gate, status):
    assert rocpr(clean, ["--require", gate]).status == status


def test_a_check_shows_enough_digits_to_see_why_it_failed(rocpr):
    auc = rocpr(NEW, "--print auc").rows[0][0]
    ran = rocpr(NEW, f"--require auc>={auc + 2e-7:.7f}")
    shown = next(line for line in ran.out.splitlines() if line.startswith("FAIL")).split()[-1]
    assert ran.status == 1 and float(shown) < round(auc + 2e-7, 7) and shown in ran.err


def test_no_regression_fails_only_on_a_clear_drop(rocpr):
    worse, better = (
        rocpr(OLD, "--no-regression auc --baseline", NEW),
        rocpr(NEW, "--no-regression auc --baseline", OLD),
    )
    assert (
        (worse.status, better.status) == (1, 0) and "worse" in worse.out and "better" in better.out
    )
    frame = sample(0, 200).assign(old=lambda f: f.score)
    frame.loc[0, "score"] = 0
    within_noise = rocpr(write(frame), "--baseline-score old --no-regression auc")
    assert within_noise.status == 0 and "no clear difference" in within_noise.out


def test_lower_is_better_for_losses(rocpr):
    assert rocpr(NEW, "--no-regression brier --resamples 200 --baseline", OLD).status == 0
    assert rocpr(OLD, "--no-regression brier --resamples 200 --baseline", NEW).status == 1


def test_an_undefined_comparison_fails(rocpr):
    path = write("label,score,old,g\n1,.9,.8,a\n0,.1,.2,a\n1,.8,.9,a\n0,.2,.1,a\n0,.6,.5,b\n")
    checks = rocpr(path, "--baseline-score old --by g --no-regression auc -f json").json["checks"]
    assert [check["passed"] for check in checks] == [True, True, False]


def test_holm_spans_files_with_the_overall_results_and_the_slices_apart(rocpr):
    rows = rocpr(NEW, NEW, "--by fold --print group,auc.p,auc.p_holm --baseline", OLD).rows
    for is_overall, size in ((True, 2), (False, 10)):
        family = sorted(row[1:] for row in rows if (row[0] == "all") == is_overall)
        raw, adjusted = np.transpose(family)
        stepped_down = np.maximum.accumulate(raw * np.arange(size, 0, -1)).clip(max=1)
        np.testing.assert_allclose(adjusted, stepped_down)


def test_a_bootstrap_too_short_to_reject_does_not_pass_a_clear_drop(rocpr):
    """Over five slices, the least adjusted p is 5 * 2 / (resamples + 1)."""
    command = OLD, "--by fold --baseline", NEW, ["--no-regression", "f1 on slices"]
    ran = rocpr(*command, "--resamples 100")
    assert ran.status == 1 and "too few resamples" in ran.out and "--resamples 201" in ran.err
    enough = rocpr(*command, "--resamples 201")
    assert enough.status == 1 and ", worse" in enough.out and "resamples" not in enough.err


def test_an_infinite_loss_fails_its_gate(rocpr):
    frame = sample(0).assign(old=lambda f: f.score)
    for columns in (["score"], ["score", "old"]):
        frame.loc[0, columns], frame.loc[1, "score"] = 0, 0.123
        assert rocpr(write(frame), "--baseline-score old --no-regression logloss").status == 1


def test_a_point_meets_its_own_bound_as_a_gate(rocpr):
    path = write("label,score,w\n" + "1,.9,.7\n" * 4 + "1,.1,.7\n" * 6 + "0,.2,.7\n" * 3)
    assert rocpr(path, "--weight w --at recall=0.4 --require recall>=0.4").status == 0
    assert rocpr(NEW, "--at precision.low=0.8 --require precision.low>=0.8").status == 0


def test_two_rows_that_differ_alike_prove_nothing(rocpr):
    path = write("label,score,old\n1,.1,.9\n1,.2,.8\n0,.3,.3\n0,.1,.1\n0,.2,.2\n")
    ((low, high, p),) = rocpr(
        path, "--baseline-score old --at 0.5 --print recall.delta_low,recall.delta_high,recall.p"
    ).rows
    assert low == -1 and high > -0.5 and p == 0.5


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--require acu>0.5", ["acu", "'auc'"]),
        ("--print aucpr", ["'ap'"]),
        ("--threshold 0.5", ["--at?"]),
        ("--json", ["-f json?"]),
        ("--group site", ["--by?"]),
        ("--where age", ["quotes"]),
        ("--print auc -o -", ["--print", "--output"]),
        ("--lower a --predicted b", ["--predicted", "--lower"]),
        ("--print auc_low", ["'auc.low'"]),
        ("--require auc=>0.5", [">="]),
        ("--require auc", ["quotes"]),
        ("--require auc.lwo>1", ["'low'"]),
        ("--require file>1", ["text"]),
        ("--require auc.delta>0", ["--baseline"]),
        ("--print auc@0.5", ["threshold"]),
        ("--print pauc", ["pauc@fpr=0.1"]),
        ("--print j.oob@0.5", ["chosen"]),
        ("--print auc.low --interval none", ["--interval none"]),
        ("--at yuoden", ["'youden'"]),
        ("--at precision=90", ["between 0 and 1"]),
        ("--at top=0.01", ["top=1%"]),
        ("--no-regression auc", ["--baseline"]),
        ("--no-regression threshold --baseline-score b", ["direction"]),
        ("--print auc -f json", ["--print", "--format"]),
        ("--shared-threshold", ["--by"]),
        ("--confidence 95", ["between 0 and 1"]),
        ("--memory 512", ["512M"]),
        ("--plot-kind all", ["--plot"]),
        ("-o report.docx", [".json"]),
        ("--lable x", ["--label"]),
    ],
)
def test_bad_usage_is_refused_before_any_file_is_read(rocpr, arguments, words):
    assert rocpr("nowhere.csv", arguments).refused(*words)


def test_rows_pair_by_id_in_any_order(rocpr):
    frame = sample(0).assign(id=lambda f: f.index)
    new, old = write(frame), write(frame.sample(frac=1, random_state=0), "old.csv")
    assert rocpr(new, "--id id --print auc.delta,auc.p --baseline", old).rows == [[0, 1]]
    assert rocpr(new, "--baseline", old).refused("line 2", "--id")
    assert rocpr(new, "--baseline", write(frame[1:], "old.csv")).refused("59", "--id")
    assert rocpr(new, "--id id --baseline", old).refused("'0'", "--drop-missing")
    assert rocpr(new, "--id id --drop-missing --print rows,dropped --baseline", old).rows == [
        [59, 1]
    ]
    assert rocpr(
        new, "--id id --baseline", write(frame.assign(label=1 - frame.label), "old.csv")
    ).refused("label")


def test_files_sorted_by_class_are_paired_by_position_unless_a_column_disagrees(rocpr):
    frame = sample(0).assign(name=lambda f: "n" + f.index.astype(str)).sort_values("label")
    command = write(frame), "--baseline old.csv --print auc.delta"
    write(frame, "old.csv")
    assert rocpr(*command) == (0, "0.0\n", "")
    write(frame[::-1].sort_values("label", kind="stable"), "old.csv")
    assert rocpr(*command).refused("name", "--id")


def test_config_paths_are_relative_and_gates_add_up(rocpr):
    write(OLD.read_text(), "ci/old.csv")
    config = write(
        '[tool.rocpr]\nbaseline = "old.csv"\nrequire = ["auc>=0.99"]\nat = [0.2, 0.3]\nseed = 4\n',
        "ci/pyproject.toml",
    )
    report = rocpr(NEW, "--require ap>0 --at 0.5 -f json --config", config).json
    assert [(check["check"], check["passed"]) for check in report["checks"]] == [
        ("auc>=0.99", False),
        ("ap>0", True),
    ]
    assert (report["settings"]["at"], report["settings"]["seed"]) == (["0.5"], 4)
    assert report["results"][0]["auc.delta"] > 0


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('requre = ["auc>0"]', ["requre", "'require'"]),
        ("pool = 1", ["true or false"]),
        ("seed = [1]", ["--seed"]),
        ("seed =", ["TOML"]),
        ("[tool.black]", ["[tool.rocpr]"]),
    ],
)
def test_a_bad_config_is_refused(rocpr, clean, text, words):
    assert rocpr(clean, "--config", write(text, "c.toml")).refused("c.toml", *words)


def test_a_config_is_never_read_unasked(rocpr, clean):
    write('[tool.rocpr]\nrequire = ["auc>=0.99"]\n', "pyproject.toml")
    assert rocpr(clean).status == 0


def test_a_slice_whose_scores_are_all_missing_is_not_left_out_as_small(rocpr):
    frame = sample(0, 330).assign(site=["eu", "jp"] * 160 + ["tiny"] * 10)
    path = write(frame.assign(score=frame.score.mask(frame.site == "jp")))
    ran = rocpr(path, "--drop-missing --by site --min-rows 50 --require auc>0.5 --print group")
    assert (ran.status, ran.rows) == (1, [["all"], ["site=eu"], ["site=jp"]])
