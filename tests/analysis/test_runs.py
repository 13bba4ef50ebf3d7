"""Means over training runs and cross-validation folds, against the published formulas."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import write
from reference import Reference
from scipy import stats
from scipy.special import expit, softmax
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score

from rocpr_cli import InputError, evaluate
from rocpr_cli.render.common import geometry
from rocpr_cli.request.measures import MEASURES

ROWS, RUNS = 160, 4
RANDOM = np.random.default_rng(0)
LABEL = (RANDOM.random(ROWS) < 0.4).astype(int)
TRUTH = pd.DataFrame(
    {
        "id": [f"r{row}" for row in range(ROWS)],
        "label": LABEL,
        "site": RANDOM.choice(["eu", "us"], ROWS),
        "user": RANDOM.integers(40, size=ROWS),
        "w": RANDOM.integers(1, 4, ROWS),
    }
)
HARDNESS = RANDOM.normal(size=ROWS)


def scores_of(skill):
    return expit(skill * (LABEL - 0.5) + HARDNESS + RANDOM.normal(0, 0.7, ROWS)).round(4)


NEW = np.array([scores_of(skill) for skill in (1.4, 2.2, 1.7, 2.0)])
OLD = np.array([scores_of(skill) for skill in (1.2, 1.8, 1.1, 1.6)])
SEEDS = pd.concat(
    [TRUTH.assign(seed=run, score=NEW[run], old=OLD[run]) for run in range(RUNS)], ignore_index=True
)
FOLDS = TRUTH.assign(fold=np.arange(ROWS) % 5, score=NEW[0], old=OLD[0])
AUCS = [roc_auc_score(LABEL, scores) for scores in NEW]
TEST = "--print auc.delta,auc.delta_low,auc.delta_high,auc.p"


def placements(scores):
    """DeLong's components: each positive's share of wins, and each negative's of losses."""
    wins = np.sign(scores[LABEL == 1][:, None] - scores[LABEL == 0]) / 2 + 0.5
    return wins.mean(1), wins.mean(0)


def delong_covariance(new, old=None):
    covariance = 0
    for side in range(2):
        components = np.array([placements(scores)[side] for scores in new])
        if old is not None:
            components -= [placements(scores)[side] for scores in old]
        covariance += np.cov(components) / components.shape[1]
    return covariance


def over_runs(values, covariance):
    """The standard error and Hillis's degrees of freedom."""
    runs = len(values)
    between = np.var(values, ddof=1) / runs
    variance = between + max(covariance[~np.eye(runs, dtype=bool)].mean(), 0)
    return np.sqrt(variance), (runs - 1) * (variance / between) ** 2 if runs > 2 else 1


def t_test(mean, se, degrees_of_freedom):
    half_width = stats.t.ppf(0.975, degrees_of_freedom) * se
    p = 2 * stats.t.sf(abs(mean) / se, degrees_of_freedom)
    return pytest.approx([mean, mean - half_width, mean + half_width, p])


def paired_test(new, old):
    deltas = [
        roc_auc_score(LABEL, a) - roc_auc_score(LABEL, b) for a, b in zip(new, old, strict=True)
    ]
    return t_test(np.mean(deltas), *over_runs(deltas, delong_covariance(new, old)))


def of_each(frame, column, measure=roc_auc_score, score="score"):
    return np.array([measure(rows.label, rows[score]) for _, rows in frame.groupby(column)])


def test_the_mean_its_spread_and_its_error(rocpr):
    names = "runs,rows,positives,auc,auc.run_sd,auc.se,ap"
    (printed,) = rocpr(write(SEEDS), f"-s score --runs seed --print {names}").rows
    se, _ = over_runs(AUCS, delong_covariance(NEW))
    ap = of_each(SEEDS, "seed", average_precision_score).mean()
    expected = [RUNS, ROWS, LABEL.sum(), np.mean(AUCS), np.std(AUCS, ddof=1), se, ap]
    assert printed == pytest.approx(expected)


@pytest.mark.parametrize("runs", [2, 3, RUNS])
def test_a_comparison_takes_each_runs_difference(rocpr, runs):
    path = write(SEEDS[SEEDS.seed < runs])
    (printed,) = rocpr(path, "-s score --baseline-score old --runs seed", TEST).rows
    assert printed == paired_test(NEW[:runs], OLD[:runs])


def files_of(scores, folder, names=range(RUNS)):
    for name, run in zip(names, scores, strict=True):
        write(TRUTH[["id", "label"]].assign(score=run), f"{folder}/seed{name}.csv")


@pytest.mark.parametrize(
    ("command", "old"),
    [
        ("new.csv --runs seed --baseline old.csv", OLD),
        ("new.csv --runs seed --baseline shuffled.csv --id id", OLD),
        ("new.csv --runs seed --baseline other_seeds.csv", OLD),
        ("interleaved.csv -s score --runs seed --baseline-score old", OLD),
        ("bare.csv --runs seed --truth truth.csv --baseline old.csv", OLD),
        ("new.csv --runs seed --baseline old/seed1.csv", [OLD[1]] * RUNS),
        ("new.csv --runs seed --baseline old/seed1.csv --id id", [OLD[1]] * RUNS),
        ("new --runs files --baseline old", OLD),
        ("new --runs files --baseline later/*.csv --id id", OLD),
        ("new --runs files --baseline old/seed2.csv", [OLD[2]] * RUNS),
    ],
)
def test_runs_pair_however_they_are_saved(rocpr, command, old):
    baseline = SEEDS[["id", "seed", "label", "old"]].rename(columns={"old": "score"})
    write(SEEDS.drop(columns="old"), "new.csv")
    write(SEEDS.sort_values(["id", "seed"]), "interleaved.csv")
    write(SEEDS[["seed", "score"]], "bare.csv")
    write(TRUTH[["label"]], "truth.csv")
    write(baseline, "old.csv")
    write(baseline.sample(frac=1, random_state=0), "shuffled.csv")
    write(baseline.assign(seed=baseline.seed + 8), "other_seeds.csv")
    files_of(NEW, "new")
    files_of(OLD, "old")
    files_of(OLD, "later", [8, 9, 10, 11])
    assert rocpr(command, TEST).rows == [paired_test(NEW, old)]


def test_a_rate_and_a_loss_take_their_covariance_from_the_rows():
    report = evaluate(SEEDS, score="score", runs="seed", at=0.5, measure="recall.se,brier.se")
    for name, by_row in (("recall", NEW[:, LABEL == 1] >= 0.5), ("brier", (NEW - LABEL) ** 2)):
        se, _ = over_runs(by_row.mean(1), np.cov(by_row) / by_row.shape[1])
        assert report[name] == pytest.approx(by_row.mean())
        assert report[f"{name}.se"] == pytest.approx(se, rel=0.01)


def test_shared_resamples_give_nearly_the_covariance_of_the_rows():
    options = {"score": "score", "runs": "seed", "measure": "auc.se"}
    resampled = evaluate(SEEDS, interval="bootstrap", **options)["auc.se"]
    assert resampled == pytest.approx(over_runs(AUCS, delong_covariance(NEW))[0], rel=0.06)


def test_each_run_chooses_its_own_threshold():
    report = evaluate(SEEDS, score="score", runs="seed", at="max_f1")
    references = [Reference(LABEL, scores) for scores in NEW]
    chosen = [reference.choose("max_f1") for reference in references]
    f1 = [float(reference.at("f1", at)) for reference, at in zip(references, chosen, strict=True)]
    assert (report["f1"], report["threshold"]) == pytest.approx((np.mean(f1), np.mean(chosen)))


@pytest.mark.parametrize(
    ("frame", "option"), [(SEEDS, {"runs": "seed"}), (FOLDS, {"folds": "site"})]
)
@pytest.mark.parametrize("more", [{}, {"weight": "w"}, {"count": "w"}, {"cluster": "user"}])
def test_every_measure_is_a_mean_with_an_interval_and_a_test(frame, option, more):
    names = [
        f"{name}{{}}@fpr=0.2"
        if measure.takes_fpr_limit
        else name + "{}" + "@0.5" * (measure.kind == "point")
        for name, measure in MEASURES.items()
        if measure.kind in ("curve", "probability", "point") and name not in ("threshold", "cost")
    ]
    names.append("j{}@youden")
    options = {"score": "score", "baseline_score": "old", "resamples": 100, **more}
    fields = [name.format(field) for name in names for field in (".low", ".p")]
    report = evaluate(frame, measure=fields, **options, **option)
    plain = [name.format("") for name in names]
    (column,) = option.values()
    each = [
        evaluate(rows, measure=plain, interval="none", **options)
        for _, rows in frame.groupby(column)
    ]
    for name in names:
        value, low, high, p = (report[name.format(field)] for field in ("", ".low", ".high", ".p"))
        assert value == pytest.approx(np.mean([run[name.format("")] for run in each])), name
        assert low < value < high and 0 <= p <= 1, name


def test_copies_of_one_run_are_no_surer_than_that_run():
    copies = pd.concat(TRUTH.assign(seed=seed, score=NEW[0]) for seed in range(10))
    options = {"score": "score", "cluster": "user", "weight": "w"}
    mean, one = evaluate(copies, runs="seed", **options), evaluate(copies[:ROWS], **options)
    assert (mean["auc"], mean["auc.run_sd"]) == (one["auc"], 0)
    assert mean["auc.se"] == pytest.approx(one["auc.se"])


def test_a_slice_is_what_its_rows_give_alone():
    options = {"score": "score", "baseline_score": "old", "runs": "seed"}
    sliced = evaluate(SEEDS, by="site", **options).results[1:]
    for result, (_, rows) in zip(sliced, SEEDS.groupby("site"), strict=True):
        alone = evaluate(rows, **options)
        for name in ("rows", "auc", "auc.low", "ap.high", "auc.p", "f1"):
            assert result[name] == pytest.approx(alone[name])


def test_classes_and_their_averages():
    label = RANDOM.integers(3, size=ROWS)
    shared = np.eye(3)[label] + RANDOM.normal(size=(ROWS, 3))
    runs = [softmax(shared + RANDOM.normal(0, 0.5, (ROWS, 3)), axis=1) for _ in range(3)]
    seeds = np.repeat([1, 2, 3], ROWS)
    report = evaluate(np.tile(label, 3), np.concatenate(runs), runs=seeds, average="macro,micro")
    macro, micro = report.results[-2:]
    each = [evaluate(label, scores, average="macro,micro").results for scores in runs]
    assert macro["auc"] == pytest.approx(
        np.mean([roc_auc_score(label, run, multi_class="ovr") for run in runs])
    )
    assert micro["auc"] == pytest.approx(np.mean([results[-1]["auc"] for results in each]))
    correct = np.array([scores.argmax(1) == label for scores in runs])
    assert macro["top1"] == pytest.approx(correct.mean())
    se, degrees_of_freedom = over_runs(correct.mean(1), np.cov(correct) / ROWS)
    width = macro["top1.high"] - macro["top1.low"]
    assert width == pytest.approx(2 * stats.t.ppf(0.975, degrees_of_freedom) * se, rel=0.05)
    assert macro["auc.se"] == pytest.approx(each[0][-2]["auc.se"], rel=0.3)


def test_folds_take_the_corrected_t_test(rocpr):
    path, factor = write(FOLDS), np.sqrt(1 / 5 + 1 / 4)
    aucs = of_each(FOLDS, "fold")
    printed = rocpr(path, "-s score --folds fold --print runs,rows,auc,auc.se").rows
    assert printed == [pytest.approx([5, ROWS, aucs.mean(), factor * aucs.std(ddof=1)])]
    deltas = aucs - of_each(FOLDS, "fold", score="old")
    printed = rocpr(path, "-s score --baseline-score old --folds fold", TEST).rows
    assert printed == [t_test(deltas.mean(), factor * deltas.std(ddof=1), 4)]


@pytest.mark.parametrize("flags", ["", "--id id"])
def test_repeated_cross_validation_counts_each_row_once(rocpr, flags):
    repeated = SEEDS.assign(fold=RANDOM.permutation(len(SEEDS)) % 4)
    aucs = of_each(repeated, ["seed", "fold"])
    command = f"-s score --folds fold --runs seed {flags} --print runs,rows,auc,auc.se"
    expected = [16, ROWS, aucs.mean(), np.sqrt(1 / 16 + 1 / 3) * aucs.std(ddof=1)]
    assert rocpr(write(repeated), command).rows == [pytest.approx(expected)]


def test_random_splits_are_counted_by_their_ids(rocpr):
    splits = pd.concat(FOLDS.sample(80, random_state=fold).assign(fold=fold) for fold in range(8))
    path, rows = write(splits), splits.id.nunique()
    se = np.sqrt(1 / 8 + 80 / (rows - 80)) * of_each(splits, "fold").std(ddof=1)
    command = "-s score --folds fold --print rows,auc.se"
    assert rocpr(path, command, "--id id").rows == [pytest.approx([rows, se])]
    assert rocpr(path, command).refused("--id id")


def test_a_loss_over_folds_in_files(rocpr):
    for fold, rows in FOLDS.groupby("fold"):
        write(rows[["label", "score"]], f"cv/fold{fold}.csv")
    expected = of_each(FOLDS, "fold", brier_score_loss).mean()
    assert rocpr("cv --folds files --print runs,brier").rows == [pytest.approx([5, expected])]


def test_a_new_seed_passes_the_gate_that_one_run_fails(rocpr):
    swapped = SEEDS.assign(old=NEW[::-1].ravel())
    unlucky = TRUTH.assign(score=NEW[np.argmin(AUCS)], old=NEW[np.argmax(AUCS)])
    gate = "-s score --baseline-score old --no-regression auc"
    assert rocpr(write(unlucky), gate).status == 1
    assert rocpr(write(swapped), gate, "--runs seed").status == 0
    assert (
        rocpr(
            write(SEEDS.assign(score=OLD.ravel() + HARDNESS.tolist() * RUNS)), gate, "--runs seed"
        ).status
        == 1
    )


def test_the_best_model_and_a_stored_report_are_baselines(rocpr):
    path = write(SEEDS)
    best = rocpr(path, "-s score -s old --runs seed --against-best", TEST).rows
    assert best[1] == paired_test(OLD, NEW)
    rocpr(path, "-s old --runs seed -o old.json")
    ((delta, low, high, _),) = rocpr(path, "-s score --runs seed --baseline old.json", TEST).rows
    assert delta == pytest.approx(np.mean(AUCS) - of_each(SEEDS, "seed", score="old").mean())
    assert high - low > best[1][2] - best[1][1]  # it cannot use the pairing


def test_each_run_is_tuned_on_its_own_rows_of_the_tuning_file(rocpr):
    tuning = SEEDS.assign(score=SEEDS.old).drop(columns="old")
    path, command = write(SEEDS.drop(columns="old")), "--runs seed --tune-on tuning.csv"
    write(tuning, "tuning.csv")
    chosen = np.array([Reference(LABEL, scores).choose("youden") for scores in OLD])
    recall = (chosen[:, None] <= NEW)[:, LABEL == 1].mean()
    assert rocpr(path, command, "--print recall").rows == [[pytest.approx(recall)]]
    write(tuning[:ROWS], "tuning.csv")
    assert rocpr(path, command).refused("one run")
    write(tuning.assign(seed=tuning.seed + 1), "tuning.csv")
    assert rocpr(path, command).refused("its own run")


def test_line_numbers_that_restart_in_each_fold_are_no_ids(rocpr):
    path = write(FOLDS.sort_values("fold", kind="stable").assign(id=np.arange(ROWS) % 32))
    assert rocpr(path, "-s score --folds fold --print rows").rows == [[ROWS]]


def test_folds_are_not_compared_with_what_was_split_otherwise(rocpr):
    new = write(FOLDS.drop(columns="old"), "new.csv")
    old = write(FOLDS.drop(columns="old").assign(fold=np.arange(ROWS) // 32), "old.csv")
    assert rocpr(new, "--folds fold --id id --drop-missing --baseline", old).refused("--unpaired")
    rocpr(old, "--at 0.5 -o pooled.json")
    counts = "--folds fold --baseline pooled.json --print fn.delta@0.5"
    assert rocpr(new, counts).refused("--folds")


def changed(frame, row, **cells):
    frame = frame.astype(dict.fromkeys(cells, object))
    for column, value in cells.items():
        frame.loc[row, column] = value
    return frame


@pytest.mark.parametrize(
    ("frame", "flags", "words"),
    [
        (SEEDS[:-1], "--runs seed --id id", ["seed=3 lacks", "r159", "--folds"]),
        (SEEDS[:-1], "--runs seed", ["seed=3 has 159 rows", "--folds"]),
        (changed(SEEDS, 200, label=1 - LABEL[40]), "--runs seed --id id", ["r40", "label"]),
        (changed(SEEDS, 200, label=1 - LABEL[40]), "--runs seed", ["seed=1", "labels"]),
        (changed(SEEDS, 200, w=9), "--runs seed --weight w", ["seed=1", "weights"]),
        (changed(SEEDS, 200, id="r41"), "--runs seed --id id", ["several rows", "r41"]),
        (changed(SEEDS, 200, seed=""), "--runs seed", ["line 202", "'seed'"]),
        (
            changed(SEEDS, 200, score=""),
            "--runs seed --drop-missing",
            ["159 rows", "--drop-missing"],
        ),
        (SEEDS.sample(frac=1, random_state=0), "--runs seed", ["--id id"]),
        (SEEDS, "--runs seed --where seed=2", ["only one run", "seed=2"]),
        (SEEDS, "--folds seed --id id", ["same rows", "--runs"]),
        (SEEDS, "--folds seed", ["recur in several folds", "--id id"]),
        (SEEDS.assign(id=SEEDS.index % ROWS), "--folds seed", ["recur in several folds"]),
        (
            FOLDS.assign(score=FOLDS.score.where(FOLDS.fold > 0)),
            "--folds fold --drop-missing",
            ["fold=0", "dropped"],
        ),
        (SEEDS, "--runs seed --by seed", ["--runs", "--by"]),
        (SEEDS, "--runs seed --curve c.csv", ["--curve", "--runs"]),
        (SEEDS, "--runs seed --mistakes m.csv", ["--mistakes", "--runs"]),
        (FOLDS, "--runs fold", ["--folds"]),
        (FOLDS, "--folds id", ["leave-one-out", "pool"]),
        (FOLDS, "--print auc.run_sd", ["--runs or --folds"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused(rocpr, frame, flags, words):
    assert rocpr(write(frame), "-s score", flags).refused(*words)


def test_a_baseline_with_another_number_of_runs_is_refused():
    files_of(NEW, "new")
    files_of(OLD[:2], "old", [0, 1])
    with pytest.raises(InputError, match=r"2 runs.*as many, or one"):
        evaluate("new", runs="files", baseline="old")


def test_the_report_says_what_it_means(rocpr):
    ran = rocpr(write(SEEDS), "-s score --runs seed -o report.json")
    share = round(
        100 * np.var(AUCS, ddof=1) / RUNS / over_runs(AUCS, delong_covariance(NEW))[0] ** 2
    )
    shown = " ".join(ran.out.split())
    assert "mean over 4 runs" in shown and f"seed=2 {AUCS[2]:.3f}" in shown
    assert f"{share}% comes from the runs and {100 - share}% from the test rows" in shown
    (result,) = json.loads(Path("report.json").read_text())["results"]
    assert [run["auc"] for run in result["by_run"]] == pytest.approx(AUCS)


def test_the_mean_curves_have_the_mean_areas_and_the_mean_point():
    report = evaluate(FOLDS.assign(score=FOLDS.score.round(2)), score="score", folds="fold")
    (result,) = report.results
    for line, name in ((geometry.roc_line, "auc"), (geometry.pr_line, "ap")):
        x, y = line(result)
        assert np.trapezoid(y, x) == pytest.approx(report[name])
    figure = report.figure("roc")
    marked = [line.get_xydata() for line in figure.axes[0].lines if line.get_marker() != "None"]
    assert marked[0].ravel() == pytest.approx([report["fpr"], report["recall"]])
    figure.savefig("roc.svg")
    assert "5 folds" in Path("roc.svg").read_text()


def test_rows_that_recur_in_repeated_folds_count_once_under_cluster_too(rocpr):
    repeats = [FOLDS.assign(fold=RANDOM.permutation(FOLDS.fold) + 5 * turn) for turn in range(3)]
    command = write(pd.concat(repeats)), "-s score --folds fold --print rows,auc.se"
    by_id = rocpr(*command, "--id id").rows
    assert by_id[0][0] == ROWS and rocpr(*command, "--cluster id").rows == by_id


@pytest.mark.parametrize("pairing", ["", "--id id"])
def test_a_baseline_with_other_folds_is_named_as_the_cause(rocpr, pairing):
    write(FOLDS.assign(fold=np.roll(FOLDS.fold, 1)), "old.csv")
    ran = rocpr(write(FOLDS), "-s score --folds fold --baseline old.csv", pairing)
    assert ran.refused("other folds", "drop --folds")


def test_the_report_says_when_runs_are_paired_in_order(rocpr):
    def notes(baseline):
        flags = f"-s score --runs seed --baseline {write(baseline, 'old.csv')} -f json"
        return " ".join(rocpr(write(SEEDS), flags).json["results"][0]["input"]["notes"])

    assert "paired in order, seed 0 is 10, 1 is 11" in notes(SEEDS.assign(seed=SEEDS.seed + 10))
    assert "in order" not in notes(SEEDS)


def test_the_files_of_an_unquoted_pattern_never_join_the_input(rocpr):
    for run, name in enumerate(("alpha", "beta")):
        write(TRUTH.assign(score=NEW[run]), f"new_{name}.csv")
        write(TRUTH.assign(score=OLD[run]), f"old_{name}.csv")
    new, old = "new_alpha.csv new_beta.csv", "old_alpha.csv old_beta.csv"
    for command in (
        f"{new} --runs files --baseline {old}",
        f"--runs files --baseline {old} {new}",
        f"{new} --pool --tune-on {old}",
    ):
        assert rocpr(command).refused("old_beta.csv would join", "quotes")
    assert rocpr(f"--runs files --baseline old_*.csv {new} --print runs").rows == [[2]]
    assert rocpr(f"--pool --tune-on old_alpha.csv {new} --cluster id --print rows").rows == [
        [2 * ROWS]
    ]
