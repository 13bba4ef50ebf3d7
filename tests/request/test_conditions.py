"""What was typed is what is done: conditions, classes, directions, names and config files."""

import numpy as np
import pandas as pd
import pytest
from conftest import write
from reference import sample
from sklearn.metrics import average_precision_score, roc_auc_score

from rocpr_cli import evaluate
from rocpr_cli.inputs.cells.vocabulary import is_same_name
from rocpr_cli.support.prose import nearest

ROWS = 300


@pytest.fixture
def people():
    generator = np.random.default_rng(3)
    frame = sample(3, ROWS)
    return frame.assign(
        id=np.arange(ROWS),
        old=(frame.score + generator.normal(0, 0.3, ROWS)).round(5),
        region=generator.choice(["apac", "emea", "legacy"], ROWS),
        age=generator.integers(18, 90, ROWS),
        time=pd.Timestamp("2026-12-28") + pd.to_timedelta(generator.integers(0, 168, ROWS), "h"),
    )


def summary(frame, positive=None):
    positive = frame.label if positive is None else positive
    values = roc_auc_score(positive, frame.score), average_precision_score(positive, frame.score)
    return [pytest.approx([len(frame), *values], rel=1e-12)]


def wheres(*conditions):
    return [part for condition in conditions for part in ("--where", condition)]


@pytest.mark.parametrize("save", ["to_csv", "to_parquet", "to_excel"])
@pytest.mark.parametrize(
    ("conditions", "query"),
    [
        (["region!=legacy"], "region != 'legacy'"),
        (["region != legacy", "region!=apac"], "region == 'emea'"),
        (
            ["region==apac", "region=emea", "age>30", "age<=50"],
            "region != 'legacy' and 30 < age <= 50",
        ),
        (["age>=65"], "age >= 65"),
        (["score>=20%"], "score >= 0.2"),
        (["time<2027-01-01"], "time < '2027-01-01'"),
        (["time<=2026-12-31"], "time < '2027-01-01'"),
        (["time=2026-12-31"], "'2026-12-31' <= time < '2027-01-01'"),
        (["time!=2026-12-28T05:00"], "time < '2026-12-28 05:00' or time > '2026-12-28 05:00'"),
        (["time>2026-12-31"], "time >= '2027-01-01'"),
        (["time>2026-12-30T12:00"], "time > '2026-12-30 12:00'"),
    ],
)
def test_where(rocpr, people, save, conditions, query):
    getattr(people, save)("people.xlsx", index=False)
    ran = rocpr("people.xlsx --print rows,auc,ap", wheres(*conditions))
    assert ran.rows == summary(people.query(query))


def test_a_missing_cell_fails_an_order_and_other_text_is_an_error(rocpr):
    path = write("label,score,age\n1,.9,70\n0,.1,70\n1,.2,\n0,.8,NA\n1,.3,old\n")
    assert rocpr(path, wheres("age>=65")).refused("line 6", "'old'", "age")
    assert rocpr(path, wheres("age>=65", "age!=old"), "--print rows").rows == [[2]]
    assert rocpr(path, wheres("age<2026-01-01")).refused("line 2", "is not a date")
    assert rocpr(path, wheres("age>old")).refused("number or an ISO date")
    assert rocpr(path, wheres("age<>70")).refused("!=")
    assert rocpr(path, wheres("age=>65")).refused(">=")
    assert "'old'?" in rocpr(path, wheres("age!=odl")).err


def test_a_time_with_a_zone_is_compared_only_with_times_that_have_one(rocpr):
    rows = "1,.9,2026-01-01T13:00Z\n0,.1,2026-01-01T08:00-05:00\n0,.8,2026-01-01T13:00+02:00\n"
    flags = "--where time>2026-01-01T12:00Z --print rows,auc"
    assert rocpr(write(f"label,score,time\n{rows}"), flags).rows == [[2, 1]]
    path = write(f"label,score,time\n{rows}1,.2,2026-01-01T13:00\n")
    assert rocpr(path, flags).refused("line 5", "with a zone")


def test_a_float32_column_is_compared_in_its_own_precision(rocpr):
    grades = np.array([0.3, 0.7, 0.9, 0.1], np.float32)
    pd.DataFrame({"label": grades, "score": grades[::-1]}).to_parquet("a.parquet")
    assert rocpr("a.parquet -p >=0.7 --where score<=0.7 --print rows,positives").rows == [[3, 1]]


def test_long_whole_numbers_are_compared_exactly(rocpr):
    rows = "".join(f"{i % 2},0.{i},{2**60 + i}\n" for i in range(6))
    ran = rocpr(write(f"label,score,ns\n{rows}"), wheres(f"ns>{2**60 + 1}"), "--print rows")
    assert ran.rows == [[4]]


def test_a_name_or_value_may_hold_an_operator(rocpr):
    path = write("label,score,age>65,income\n1,.9,1,>50K\n0,.1,1,>50K\n1,.2,0,>50K\n0,.8,0,<=50K\n")
    assert rocpr(path, wheres("age>65=1"), "--print rows").rows == [[2]]
    assert rocpr(path, wheres("income=>50K"), "--print rows").rows == [[3]]


def test_the_report_repeats_the_filter(rocpr, people):
    ran = rocpr(write(people), wheres("region=apac", "region=emea", "age>=65"))
    assert "(region=apac or region=emea) and age>=65" in " ".join(ran.out.split())


@pytest.mark.parametrize("pairing", ["", "--id id"])
def test_a_baseline_is_not_filtered_by_its_own_scores(rocpr, people, pairing):
    write(people.assign(score=people.old, age=people.age.to_numpy()[::-1]), "old.csv")
    flags = f"--where score>0.3 --where age>20 --baseline old.csv {pairing}"
    kept = people.query("score > 0.3 and age > 20")
    assert rocpr(write(people), flags, "--print rows,auc.baseline").rows == [
        [len(kept), pytest.approx(roc_auc_score(kept.label, kept.old))]
    ]


def test_graded_labels_may_have_any_number_of_values(rocpr):
    frame = sample(0, 12_000).assign(label=np.random.default_rng(0).random(12_000))
    path, flags = write(frame), "--print rows,auc,ap"
    assert rocpr(path, "-p >=0.5", flags).rows == summary(frame, frame.label >= 0.5)
    assert rocpr(path, "--negative <0.5", flags).rows == summary(frame, frame.label >= 0.5)
    ends = frame.query("label > 0.8 or label <= 0.2")
    assert rocpr(path, "-p >0.8 --negative <=0.2", flags).rows == summary(ends, ends.label > 0.8)
    assert rocpr(path, "-p >0.2 --negative <0.8").refused("both", "line")
    assert rocpr(path, "-p >2").refused("no label", "'>2'")


def test_several_classes(rocpr, people):
    frame = people.assign(label=people.age // 20)[["label", "score"]]
    path, flags = write(frame), "--print rows,auc,ap"
    assert rocpr(path, "-p 3,0", flags).rows == summary(frame, frame.label.isin([0, 3]))
    kept = frame[frame.label != 2]
    for typed in ("-p 3,4 --negative 0,1", "-p >=3 --negative 0,1"):
        assert rocpr(path, typed, flags).rows == summary(kept, kept.label >= 3)
    assert rocpr(path, "-p 3,9").refused("'9'")
    assert rocpr(path, "-p 3,4 --negative 4").refused("same class")


@pytest.mark.parametrize(
    ("positive", "others"),
    [
        (">50K", ["<=50K"]),
        ("a,b", ["a", "b"]),
        (">30", ["<30"]),
        (">5", ["1", "7"]),
        ("0,5", ["0", "5"]),
    ],
)
def test_a_class_spelt_as_typed_wins_however_late_it_comes(rocpr, positive, others):
    labels = [*others * 400, *[positive] * 9]
    frame = sample(0, len(labels)).assign(label=labels)
    ran = rocpr(write(frame), ["-p", positive], "--print rows,auc,ap")
    assert ran.rows == summary(frame, frame.label == positive)


def test_one_score_may_run_the_other_way(rocpr, people):
    path = write(people.assign(down=-people.old))
    names = "--print auc,ap,threshold,f1,threshold.low --resamples 50"
    new, old = rocpr(path, "-s score -s old", names).rows
    for lower in ("down", "d*"):
        ours, turned = rocpr(path, "-s score -s down --lower", lower, names).rows
        assert ours == new and turned[:4] == [*old[:2], -old[2], old[3]] and turned[4] < 0
    names = "--print auc.delta,auc.p,j.delta,j.p --resamples 50"
    want = rocpr(path, "--baseline-score old", names).rows
    assert rocpr(path, "--baseline-score down --lower down", names).rows == want
    write(people[["label"]].assign(down=-people.old), "old.csv")
    assert rocpr(path, "--baseline old.csv --lower down", names).rows == want
    assert "lower in down, else higher" in " ".join(
        rocpr(path, "-s score -s down --lower down").out.split()
    )


def test_lower_must_find_its_column(rocpr, people):
    path, other = write(people), write(people[["label"]].assign(down=-people.score), "b.csv")
    assert rocpr(path, "--lower nosuch").refused("--lower", "nosuch")
    assert "unused_option" in rocpr(path, "--lower old -f json").codes
    one, two = rocpr(path, other, "--lower down --print auc").rows
    assert one == two
    assert rocpr(path, "--tune-on b.csv --lower down").refused("other way")


def test_a_reversed_baseline_is_no_victory(rocpr, people):
    ran = rocpr(write(people.assign(down=-people.old)), "--baseline-score down --print f1.delta")
    assert "below chance" in ran.err and "--lower down" in ran.err


def test_a_model_is_not_compared_with_itself(rocpr, people):
    path = write(people)
    (alone,) = rocpr(path, "--baseline-score old --print auc.delta,auc.p").rows
    flags = "--print auc.delta,auc.p_holm"
    assert rocpr(path, "-s score -s old --baseline-score old", flags).rows == [alone, [0, 1]]
    old = write(people.assign(score=people.old), "old.csv")
    assert rocpr(path, old, "--baseline", old, flags).rows == [alone, [0, 1]]


@pytest.mark.parametrize(
    ("typed", "name", "is_same"),
    [
        ("label_true", "True Label", True),
        ("myProb", "my-prob", True),
        ("p churn yes", "P (churn=yes)", True),
        ("pred_yes", ".pred_yes", True),
        ("prob model 2", "Model 2 - Prob", True),
        ("=gcs", "GCS", True),
        ("-gcs", "gcs", False),
        ("gcs", "-gcs", False),
        ("age>", "age", False),
        ("!sick", "sick", False),
        ("cd4", "CD4+", False),
        ("prob_1", "prob_-1", False),
        ("1-p", "p1", False),
        ("new-old", "old-new", False),
        ("a_vs_b", "b_vs_a", False),
        ("model_1_fold_2", "model_2_fold_1", False),
    ],
)
def test_names_forgive_nothing_that_carries_meaning(typed, name, is_same):
    assert is_same_name(typed, name) == is_same


@pytest.mark.parametrize(
    ("typed", "valid", "meant"),
    [
        ("precison", ["precision"], "precision"),
        ("prec", ["precision", "recall"], "precision"),
        (">=0.5", ["0.5"], None),
        ("-old", ["old"], None),
        ("fold12", ["fold21"], None),
        ("male", ["female"], None),
        ("model_a", ["model_b"], None),
        ("site", ["score"], None),
    ],
)
def test_a_near_spelling_is_offered_only_when_likely_meant(typed, valid, meant):
    assert nearest(typed, valid) == meant


def test_config_files_stack(rocpr, clean):
    write('require = ["auc>=0.9"]\nseed = 1\nprint = "auc"', "a.toml")
    write('require = ["ap>0"]\nseed = 2\nformat = "json"', "b.toml")
    ran = rocpr(clean, "--config a.toml --config b.toml --require rows>1")
    assert [check["passed"] for check in ran.json["checks"]] == [False, True, True]
    assert (ran.status, ran.json["settings"]["seed"]) == (1, 2)
    assert not evaluate(clean, config=["a.toml", "b.toml"]).passed
    assert rocpr(clean, "--config a.toml --config b.toml -o a.toml").status == 2


def test_two_values_for_a_flag_are_refused_if_it_affects_the_numbers(rocpr, clean):
    assert rocpr(clean, "-p 0 -p 1").refused("--positive", "0,1")
    assert rocpr(clean, "--no-header --header").refused("--header")
    ran = rocpr(clean, "-p 1 -p 1 --at 0.5 --at 0.6 -q -q -f csv -f json")
    assert ran.json["results"][0]["auc"] == 0.7


@pytest.mark.parametrize("flags", ["--sheet 2", "--measure brier"])
def test_an_option_with_no_effect_is_warned_of(rocpr, clean, flags):
    ran = rocpr(clean, flags, "--print auc")
    assert ran.rows == [[0.7]] and f"{flags.split()[0]} " in ran.err and "no effect" in ran.err


def test_a_measure_is_not_refused_over_a_comparison_that_nobody_asked_for(rocpr, people):
    write(people, "copy.csv")
    flags = "--tune-on copy.csv --baseline copy.csv -f json -m"
    (result,) = rocpr(write(people), flags, "precision,brier --resamples 20").json["results"]
    assert "brier.delta" in result and "precision.delta@youden" not in result
    assert rocpr("data.csv", flags, "precision.delta").refused("--tune-on", "--baseline")


def test_aliases(rocpr, clean):
    ran = rocpr(clean, "--print roc_auc,auroc,average_precision,auprc,pr_auc,log_loss")
    assert ran.rows == rocpr(clean, "--print auc,auc,ap,ap,ap,logloss").rows


def test_equality_sees_through_decimal_commas_and_single_precision(rocpr):
    frame = pd.DataFrame({"label": [1, 0] * 3, "score": range(6), "dose": [10, 10, 0.3] * 2})
    frame.to_csv("commas.csv", sep=";", decimal=",", index=False)
    frame.astype({"dose": "float32"}).to_parquet("single.parquet")
    for path in ("commas.csv", "single.parquet"):
        for condition, rows in (("dose=10", 4), ("dose!=10", 2), ("dose=0.3", 2)):
            assert rocpr(path, "--print rows --where", condition).rows == [[rows]]


def test_a_threshold_is_compared_in_the_precision_of_float32_scores(rocpr):
    frame = pd.DataFrame({"label": [1, 1, 0], "score": [0.9, 0.7, 0.1]})
    frame.astype({"score": "float32"}).to_parquet("single.parquet")
    ran = rocpr("single.parquet --print tp@0.7,tp@0.7000001")
    assert ran.rows == [[2, 1]] and not ran.err


def test_a_cluster_is_one_whether_a_shard_has_7_or_7_point_0(rocpr):
    frame = sample(0, 120).assign(visit=np.arange(120) % 30)
    write(frame[:60], "a.csv")
    frame[60:].astype({"visit": float}).to_parquet("b.parquet")
    flags = "--cluster visit --print auc.se"
    (want,) = rocpr(write(frame), flags).rows
    assert rocpr("a.csv b.parquet --pool", flags).rows == [pytest.approx(want)]


@pytest.mark.parametrize("written", ["2020-01-04T13:00:00.500000", "2020-01-04 13:00:00.500"])
def test_shards_that_write_a_cluster_s_time_differently_are_refused(rocpr, written):
    frame = sample(0, 40)
    frame.assign(visit=written).to_csv("a.csv", index=False)
    frame.assign(visit=pd.Timestamp(written)).to_parquet("b.parquet")
    assert rocpr("a.csv b.parquet --pool --cluster visit").refused(written, "the same way")
