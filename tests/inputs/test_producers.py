"""What libraries and tools really write, against the plain file's result."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from conftest import write
from reference import sample
from scipy.special import expit, logit, logsumexp
from sklearn import metrics

from rocpr_cli import RocprError, evaluate
from rocpr_cli.support import limits

FRAME = sample(0, 2500)
Y, P = FRAME.label.to_numpy(), FRAME.score.to_numpy()
AUC = pytest.approx(metrics.roc_auc_score(Y, P), rel=1e-12)


def json_lines(records, name="data.jsonl"):
    return write("".join(json.dumps(record) + "\n" for record in records), name)


def parquet(frame, name="data.parquet"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    frame.to_parquet(name)
    return Path(name)


WRITERS = {
    "jsonl": lambda frame: json_lines(frame.to_dict("records")),
    "json": lambda frame: write(json.dumps(frame.to_dict("records")), "data.json"),
    "parquet": parquet,
    "feather": lambda frame: frame.to_feather("data.arrow") or Path("data.arrow"),
}


def pipeline_output(names):
    pairs = ([(names[0], 1 - p), (names[1], p)] for p in P.tolist())
    ranked = (sorted(pair, key=lambda item: -item[1]) for pair in pairs)
    return [[{"label": name, "score": score} for name, score in pair] for pair in ranked]


@pytest.mark.parametrize("form", [*WRITERS, "csv"])
@pytest.mark.parametrize("names", [("LABEL_0", "LABEL_1"), ("NEGATIVE", "POSITIVE")])
def test_a_list_of_labelled_scores(rocpr, form, names):
    frame = pd.DataFrame({"label": Y, "result": pipeline_output(names)})
    path = WRITERS.get(form, write)(frame)
    for flags in ("", "-s result"):
        assert rocpr(path, flags, "--print score,auc").rows == [[f"result.{names[1]}", AUC]]
    assert evaluate(frame)["auc"] == AUC


def test_a_pipelines_own_output_takes_its_labels_from_elsewhere(rocpr):
    path = write(json.dumps(pipeline_output(("ham", "spam"))), "out.json")
    labels = write(pd.DataFrame({"label": np.array(["ham", "spam"])[Y]}))
    assert rocpr(path, "-p spam --print auc --truth", labels).rows == [[AUC]]


def test_lists_that_leave_labels_out(rocpr):
    output = pipeline_output(("no", "yes"))
    winners = pd.DataFrame({"truth": Y, "output": [row[:1] for row in output]})
    assert rocpr(parquet(winners)).refused("--predicted output.label")
    assert rocpr("data.parquet --predicted output.label --print auc").rows == [[AUC]]
    output[2000].pop()
    path = parquet(pd.DataFrame({"label": Y, "output": output}))
    assert rocpr(path, "--drop-missing").refused("row 2001", "top_k")


@pytest.mark.parametrize("form", WRITERS)
def test_structs_get_dotted_names(rocpr, form):
    nested = [{"model": {"score": p}, "site": "ab"[y]} for y, p in zip(Y, P, strict=True)]
    path = WRITERS[form](pd.DataFrame({"label": Y, "age": P[::-1], "out": nested}))
    assert rocpr(path, "--print score,auc").rows == [["out.model.score", AUC]]
    assert rocpr(path, "--by out.site --print group -q").out.split()[1] == "out.site=a"


def test_a_flat_score_is_not_joined_by_a_nested_one(rocpr):
    path = parquet(pd.DataFrame({"label": Y, "prob": P, "more": [{"risk": 1 - p} for p in P]}))
    assert rocpr(path, "--print auc").rows == [[AUC]]


@pytest.mark.parametrize("form", WRITERS)
def test_sparks_vectors_may_be_sparse(rocpr, form):
    scores = np.where(P > 0.8, 1, P)
    vectors = [
        {"type": 0, "size": 2, "indices": [1], "values": [1.0]}
        if p == 1
        else {"type": 1, "size": None, "indices": None, "values": [1 - p, p]}
        for p in scores.tolist()
    ]
    path = WRITERS[form](pd.DataFrame({"label": Y, "probability": vectors}))
    for flags in ("", "-s probability"):
        want = pytest.approx(metrics.roc_auc_score(Y, scores))
        assert rocpr(path, flags, "--print auc").rows == [[want]]


def test_wekas_distribution_and_unknown_class(rocpr):
    lines = ["=== Predictions on test data ===", "", "inst#,actual,predicted,error,distribution,"]
    for row, (y, p) in enumerate(zip(Y, P.tolist(), strict=True), 1):
        ending = f"1:sick,,*{p},{1 - p}" if p > 0.5 else f"2:well,,{p},*{1 - p}"
        lines.append(f"{row},{'1:sick' if y else '2:well'},{ending}")
    path = write("\n".join([*lines, "9999,1:?,1:sick,,*0.9,0.1", ""]))
    assert rocpr(path, "-p 1:sick").refused("no label", "--drop-missing")
    for flags in ("--drop-missing", "--negative 2:well"):
        assert rocpr(path, flags, "-p 1:sick --print auc,dropped").rows == [[AUC, 1]]


def test_a_saved_dataset_pools_without_its_metadata(rocpr):
    for name in ("dataset_dict.json", "test/state.json", "test/dataset_info.json"):
        write('{"splits": ["test"]}', f"saved/{name}")
    for name in ("data-00000-of-00001.arrow", "cache-5e1f.arrow"):
        table = pa.table(FRAME)
        with pa.ipc.new_stream(f"saved/test/{name}", table.schema) as stream:
            stream.write(table)
    for given in ("saved", "saved/test/*"):
        assert rocpr(given, "--pool --print auc,rows").rows == [[AUC, 2500]]


@pytest.mark.parametrize("form", ["parquet", "feather", "memory"])
def test_periods_and_intervals_keep_their_spelling(form):
    frame = FRAME.assign(
        month=pd.period_range("2026-01", periods=2, freq="M").repeat(1250),
        band=pd.arrays.IntervalArray.from_breaks([0, 10, 20]).repeat(1250),
    )
    data = frame if form == "memory" else WRITERS[form](frame)
    groups = evaluate(data, by=["month", "band"]).to_frame().group
    assert list(groups[1:]) == ["month=2026-01,band=(0, 10]", "month=2026-02,band=(10, 20]"]


def test_a_hidden_sheet_does_not_compete(rocpr):
    book = openpyxl.Workbook()
    for sheet, scores in ((book.active, P[::-1]), (book.create_sheet("new"), P)):
        for row in [("label", "score"), *zip(Y.tolist(), scores.tolist(), strict=True)]:
            sheet.append(row)
    book.active = 1
    book.worksheets[0].sheet_state = "hidden"
    book.save("book.xlsx")
    assert rocpr("book.xlsx --print auc").rows == [[AUC]]


def test_folders_are_columns_where_they_are_wanted(rocpr):
    frame = FRAME.assign(site=np.where(np.arange(2500) % 2, "a/b", None))
    frame.to_parquet("target=churn/lake", partition_cols=["site", "label"])
    flags = "--by site --print group,auc"
    want = [pytest.approx(row) for row in rocpr(write(frame), flags).rows]
    for given in ("target=churn", "target=churn/lake/*/*/*.parquet"):
        assert rocpr(given, "--pool", flags).rows == want
    parquet(FRAME.assign(site="own"), "site=folder/data.parquet")
    assert rocpr("site=folder --by site --print group").out.split() == ["all", "site=own"]


@pytest.mark.parametrize(
    ("labels", "words", "flags"),
    [
        ((0, 1), ("No", "Yes"), ""),
        ((0, 1), (False, True), ""),
        (("ham", "spam"), ("ham", "spam"), "-p spam"),
        (("ham", "spam"), ("no", "yes"), "-p spam"),
        (("yes", "no"), ("Y", "N"), "-p no"),
    ],
)
@pytest.mark.parametrize("save", [write, parquet])
def test_words_are_hard_predictions(rocpr, labels, words, flags, save):
    called = (P > 0.5).astype(int)
    frame = pd.DataFrame({"label": np.array(labels)[Y], "prediction": np.array(words)[called]})
    ran = rocpr(save(frame), flags, "--print auc,f1@1")
    want = metrics.roc_auc_score(Y, called), metrics.f1_score(Y, called)
    assert ran.rows == [pytest.approx(want)] and "hard predictions" in ran.err


def test_a_third_word_among_hard_predictions_is_refused(rocpr):
    path = write("label,said\n" + "1,yes\n0,no\n" * 200 + "1,unsure\n")
    assert rocpr(path, "-s said").refused("line 402", "unsure")


def test_several_labels_pair_with_their_scores(rocpr):
    other = sample(1, 2500)
    columns = {"true_red": Y, "true_rose": other.label, "prob_rose": other.score, "prob_red": P}
    frame = pd.DataFrame(columns)
    want = [["red", AUC], ["rose", pytest.approx(metrics.roc_auc_score(*other.to_numpy().T))]]
    for flags in ("-s prob_*", "", "-s prob_rose -s prob_red"):
        assert rocpr(write(frame), "-l true_* --print class,auc", flags).rows[:2] == want
    write(frame.iloc[:, :2], "truth.csv")
    flags = "-l true_* -s prob_* --print class,auc"
    assert rocpr(write(frame.iloc[:, 2:]), flags, "--truth truth.csv").rows[:2] == want
    assert rocpr(write(frame.drop(columns="prob_red")), flags).refused("'red'")
    assert "prob_red" in rocpr(write(frame.drop(columns="true_red")), flags).err
    path = write(frame.assign(old_red=P[::-1], old_rose=other.score))
    ran = rocpr(path, "-l true_* -s prob_* --baseline-score old_* --print auc.delta")
    assert ran.rows[0][0] > 0.1 and ran.rows[1] == [0]


def test_one_logit_is_the_probabilitys_log_odds():
    asked = {"measure": "brier,logloss,ece,brier.low", "resamples": 50}
    plain, report = evaluate(Y, P, **asked), evaluate(Y, logit(P), logits=True, **asked)
    for name in ("auc", "brier", "logloss", "ece", "brier.low"):
        assert report[name] == pytest.approx(plain[name], rel=1e-9)
    assert expit(report["threshold"]) == pytest.approx(plain["threshold"])
    assert f"{plain['threshold']:.3f}" in str(report).partition("as a probability")[2]


@pytest.mark.parametrize("flags", ["", "-s logit_1", "-s logit_*", "-s logit_0 -s logit_1"])
def test_two_logits_give_their_difference_however_large(rocpr, flags):
    shift = np.random.default_rng(0).integers(-3000, 3000, 2500)
    margin = (logit(P) * 900).round()
    path = write(pd.DataFrame({"label": Y, "logit_0": shift, "logit_1": shift + margin}))
    ran = rocpr(path, flags, "--logits --print auc,tp@0,logloss")
    loss = np.logaddexp(0, np.where(Y, -margin, margin)).mean()
    want = metrics.roc_auc_score(Y, margin), Y[margin >= 0].sum(), loss
    assert (ran.rows, ran.err) == ([pytest.approx(want, rel=1e-12)], "")
    assert rocpr(path).refused("--logits")


@pytest.mark.parametrize("scale", [1, 2000])
def test_each_class_gets_its_log_odds_against_the_rest(scale):
    generator = np.random.default_rng(0)
    labels = generator.integers(5, size=400)
    logits = (generator.normal(size=(400, 5)) + 2 * np.eye(5)[labels]).round() * scale
    logits[::7, 4] = -np.inf
    table = evaluate(labels, logits, logits=True).to_frame()
    for k in range(4):
        rest = np.sort(np.delete(logits, k, 1) - logits[:, [k]], 1)
        want = metrics.roc_auc_score(labels == k, -logsumexp(rest, 1).round(9))
        assert table.auc[k] == pytest.approx(want, abs=1e-12)
        assert evaluate(labels, logits, logits=True, positive=k)["auc"] == table.auc[k]


def test_arrays_that_may_be_logits_get_advice_and_a_wrong_logits_option_stops():
    labels, logits = np.arange(90) % 3, np.random.default_rng(0).normal(size=(90, 3))

    def codes(*data, **options):
        return {warning["code"] for warning in evaluate(*data, **options).warnings}

    assert "maybe_logits" in codes(labels, logits) & codes(labels, logits, positive=1)
    assert "maybe_logits" in codes(labels, expit(logits))
    with pytest.raises(RocprError, match="drop --logits"):
        evaluate(Y, P, logits=True)
    with pytest.raises(RocprError, match=r"50%.*\+0\.5"):
        evaluate(Y, logit(P), logits=True, at=0.5)
    assert evaluate(Y, logit(P), logits=True, at="50%")["flagged"] == (P >= 0.5).sum()


def test_a_confidence_tells_right_from_wrong_among_many_classes(rocpr):
    truth = np.arange(2500) % 6
    called = [f"LABEL_{k}" for k in np.where(Y, truth, (truth + 1) % 6)]
    path = write(pd.DataFrame({"truth": truth, "pred": called, "confidence": P}))
    ran = rocpr(path, "--predicted pred --print class,auc")
    assert (ran.rows, ran.err) == ([["correct", AUC]], "")
    assert rocpr(path, "--predicted pred -p 1").refused("Drop -p")
    assert rocpr(path, "--predicted pred --baseline", path).refused("--baseline")


def test_one_class_gives_its_losses_and_nothing_else(rocpr):
    path = write("label,score\n0,0.5\n0,0.75\n")
    ran = rocpr(path, "--print logloss,brier --require brier<0.5")
    assert (ran.status, ran.rows, ran.err) == (0, [pytest.approx([np.log(8) / 2, 0.40625])], "")
    for flags in ("-m brier", "--print brier,ece", "--print rows", "--print brier -o r.json"):
        assert rocpr(path, flags).refused("no positive rows")


@pytest.mark.parametrize("form", WRITERS)
def test_the_items_of_a_list_of_scores_count_as_columns(rocpr, form):
    lists = [[1 - p, p] + [0.0] * (limits.COLUMNS - 1) for p in (0.9, 0.2, 0.4, 0.6)]
    path = WRITERS[form](pd.DataFrame({"label": [1, 0, 1, 0], "probs": lists}))
    for flags in ("", "-s probs"):
        assert rocpr(path, flags).refused("20,000", "--score 'probs[1]'")
    assert rocpr(path, "-s probs[1] --print auc").rows == [[0.75]]


def test_a_long_sparse_vector_is_refused_only_as_scores(rocpr):
    vector = {"type": 0, "size": 1 << 18, "indices": [1], "values": [1.0]}
    columns = {"label": [1, 0, 1, 0], "prob": [0.9, 0.2, 0.4, 0.6], "features": [vector] * 4}
    path = parquet(pd.DataFrame(columns))
    assert rocpr(path, "--print auc").rows == [[0.75]]
    assert rocpr(path, "-s features").refused("20,000")


def test_the_items_of_a_list_of_labels_count_as_columns(rocpr):
    lists = [[1] * (limits.COLUMNS + 1), [0] * (limits.COLUMNS + 1)]
    path = parquet(pd.DataFrame({"label": lists, "probs": lists}))
    assert rocpr(path).refused("'label'", "20,001 columns", "20,000")
