"""Other tools' conventions are followed or refused by name, and odd values make no noise."""

import json
import os
import signal
import struct
import subprocess
import time
import warnings
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import COMMAND, write
from openpyxl import Workbook
from pyarrow import feather
from reference import Reference, sample
from sklearn.metrics import average_precision_score, roc_auc_score

SIZE = 60
FRAME = sample(0, SIZE, levels=100)
LABEL, SCORE = FRAME.label, FRAME.score
CSV = FRAME.to_csv(index=False).encode()


def areas(rows=slice(None)):
    own = LABEL[rows], SCORE[rows]
    return [pytest.approx([roc_auc_score(*own), average_precision_score(*own)])]


def table(**columns):
    return pa.table({"label": LABEL, "score": SCORE} | columns)


def parquet(content, **options):
    pq.write_table(content, "data.parquet", **options)
    return "data.parquet"


def workbook(rows):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    book.save("data.xlsx")
    return "data.xlsx"


def test_a_typed_threshold_flags_the_32_bit_score_that_is_spelt_the_same(rocpr):
    rounded_down = sorted({score for score in SCORE if float(np.float32(score)) < score})
    path = parquet(table(score=SCORE.astype("float32")))
    ran = rocpr(path, "--print", ",".join(f"flagged@{score}" for score in rounded_down))
    assert len(rounded_down) > 5
    assert ran.rows == [[(score <= SCORE).sum() for score in rounded_down]]


def test_sparks_timestamps_reach_the_year_9999(rocpr):
    until = pa.array([datetime(9999, 12, 31), datetime(2020, 1, 1), datetime(2031, 1, 1)] * 20)
    path = parquet(table(until=until), use_deprecated_int96_timestamps=True, store_schema=False)
    assert pq.ParquetFile(path).schema.column(2).physical_type == "INT96"
    ran = rocpr(path, "--where until>2030-01-01 --print auc,ap")
    assert ran.rows == areas(FRAME.index % 3 != 1)


def test_a_decimal_zero_is_0(rocpr):
    site = pa.array([Decimal(0), Decimal(1), Decimal(2)] * 20, pa.decimal128(38, 10))
    ran = rocpr(parquet(table(site=site)), "--where site!=0 --print auc,ap")
    assert ran.rows == areas(FRAME.index % 3 != 0)


def test_minus_one_is_no_label_only_in_a_hugging_face_class_label(rocpr):
    plain = table(label=LABEL.mask(FRAME.index >= 50, -1))
    features = {"label": {"names": ["neg", "pos"], "_type": "ClassLabel"}}
    marked = plain.replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": features}})}
    )
    assert rocpr(parquet(marked), "-p 1").refused("row 51", "--drop-missing")
    assert rocpr(parquet(marked), "-p 1 --drop-missing --print auc,ap").rows == areas(slice(50))
    assert rocpr(parquet(plain), "-p 1 --drop-missing --print rows").rows == [[SIZE]]


@pytest.mark.parametrize("flags", ["", "--drop-missing"])
@pytest.mark.parametrize("formulas", [range(SIZE), [20], [SIZE - 1]], ids=["all", "one", "last"])
def test_a_formula_that_was_never_calculated_is_not_a_missing_score(rocpr, formulas, flags):
    scores = (f"={score}*1" if row in formulas else score for row, score in enumerate(SCORE))
    path = workbook([("label", "score"), *zip(LABEL, scores, strict=True)])
    assert rocpr(path, flags).refused("formula", f"row {formulas[0] + 2}")


def test_a_formula_in_a_column_that_is_not_read_does_no_harm(rocpr):
    path = workbook([("label", "score", "note"), *zip(LABEL, SCORE, ["=1+1"] * SIZE, strict=True)])
    assert rocpr(path, "--print auc,ap").rows == areas()


def test_the_attribute_lines_of_arff_name_the_columns(rocpr):
    head = "% scored\n@RELATION test\n\n@attribute score numeric\n@ATTRIBUTE 'true class' {no,yes}"
    rows = (f"{score},{['no', 'yes'][label]}" for label, score in zip(LABEL, SCORE, strict=True))
    path = write("\n".join([head, "@data", "% a comment", *rows]), "data.arff")
    assert rocpr(path, ["-l", "true class"], "--print auc,ap").rows == areas()


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n", "Git LFS"),
        (bytes(12) + b"\xc2\xea\x81\x60" + bytes(50), "SAS"),
        (b"$FL2@(#) IBM SPSS STATISTICS" + bytes(50), "SPSS"),
        (b"RDX3\nX\n" + bytes(50), "an R data file"),
    ],
    ids=["Git LFS", "SAS", "SPSS", "R"],
)
def test_a_file_that_holds_no_table_is_refused_as_what_it_is(rocpr, content, name):
    assert rocpr(write(content)).refused(name)


@pytest.mark.parametrize("version", [114, 118])
def test_a_stata_file_is_refused_as_what_it_is(rocpr, version):
    FRAME.to_stata("data.dta", version=version)
    assert rocpr("data.dta").refused("Stata")


@pytest.mark.parametrize("magic", [0x184D2A50, 0x184D2A5F])
def test_zstd_may_start_with_a_skippable_frame(rocpr, magic):
    frame = pa.compress(CSV, "zstd", asbytes=True)
    path = write(struct.pack("<III", magic, 4, len(frame)) + frame, "data.zst")
    assert rocpr(path, "--print auc,ap").rows == areas()


def test_version_3_of_npy_names_its_fields_in_utf_8(rocpr):
    records = np.rec.fromarrays([LABEL, SCORE], names="метка,оценка")
    with open("data.npy", "wb") as file:
        np.lib.format.write_array(file, records, version=(3, 0))
    assert rocpr("data.npy -l метка -s оценка --print auc,ap").rows == areas()


def test_several_labels_from_a_truth_file_are_each_tuned(rocpr):
    def tags(*seeds):
        frames = dict(zip("ab", map(sample, seeds), strict=True))
        labels = {f"true_{tag}": frame.label for tag, frame in frames.items()}
        scores = {f"prob_{tag}": frame.score for tag, frame in frames.items()}
        return pd.DataFrame(labels | scores)

    rows, tuning = tags(1, 2).rename_axis("id").reset_index(), tags(3, 4)
    write(rows[["id", "prob_a", "prob_b"]])
    write(rows[["id", "true_a", "true_b"]], "truth.csv")
    flags = "--truth truth.csv --id id -l true_* -s prob_* --print class,threshold --tune-on"
    assert rocpr("data.csv", flags, write(tuning, "tuning.csv")).rows[:2] == [
        [tag, Reference(tuning[f"true_{tag}"], tuning[f"prob_{tag}"]).choose("youden")]
        for tag in "ab"
    ]


@pytest.mark.parametrize("letter", [b"\xff\xff\xff\x7f", b"\x00\xd8\x00\x00"], ids=bytes.hex)
def test_a_damaged_letter_in_npy_is_bad_input(rocpr, letter):
    np.save("scores.npy", SCORE)
    np.save("labels.npy", np.where(LABEL, "yes", "no").astype("<U3"))
    assert rocpr("scores.npy --truth labels.npy --print auc,ap").rows == areas()
    write(Path("labels.npy").read_bytes()[:-4] + letter, "labels.npy")
    assert rocpr("scores.npy --truth labels.npy").refused("labels.npy")


def test_a_damaged_column_name_in_feather_is_bad_input(rocpr):
    feather.write_feather(table(remark=LABEL), "data.feather")
    assert rocpr("data.feather --print auc,ap").rows == areas()
    write(Path("data.feather").read_bytes().replace(b"remark", b"re\xff\xferk"), "data.feather")
    assert rocpr("data.feather").refused("data.feather")


@pytest.mark.parametrize("flag", ["--weight", "--count"])
@pytest.mark.parametrize("weights", [0, LABEL, 1 - LABEL], ids=["all", "negatives", "positives"])
def test_weights_of_zero_are_blamed_on_the_weights(rocpr, flag, weights):
    ran = rocpr(write(FRAME.assign(w=weights)), flag, "w")
    assert ran.refused("weight or count") and "label" not in ran.err


@pytest.mark.parametrize(
    "flags", ["", "--by site", "--baseline-score old --no-regression auc", "--at 0.5 -m brier"]
)
def test_explain_leaves_the_json_report_as_it_is(rocpr, flags):
    path = write(FRAME.assign(site=["a", "b"] * 30, old=SCORE.round(1)))
    plain = rocpr(path, "-s score -o plain.json", flags)
    explained = rocpr(path, "-s score -o explained.json --explain", flags)
    assert plain.status == explained.status == 0 and len(explained.out) > len(plain.out)
    assert Path("explained.json").read_text() == Path("plain.json").read_text()


@pytest.mark.skipif(os.name != "posix", reason="needs SIGHUP and a named pipe")
def test_a_hangup_leaves_no_draft_and_the_old_report_whole(clean):
    old = write("old", "out/r.json")
    os.mkfifo("pipe.csv")  # nothing reads it, so the run waits there with r.json still a draft
    with subprocess.Popen(
        [*COMMAND, clean, "-o", old, "-o", "pipe.csv"],
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # even under nohup
    ) as run:
        try:
            while not any(size_of(draft) for draft in Path("out").glob(".*")):
                assert run.poll() is None
                time.sleep(0.01)
            run.send_signal(signal.SIGHUP)
            assert run.wait(timeout=60) == 143
        finally:
            run.kill()
    assert os.listdir("out") == ["r.json"] and old.read_text() == "old"


def size_of(path):
    try:
        return path.stat().st_size
    except FileNotFoundError:  # the empty file that tries the folder is gone at once
        return 0


EXTREMES = {
    "infinite scores": {"score": [np.inf, -np.inf, -np.inf, np.inf]},
    "huge scores": {"score": [1e308, -1e308, -1.7e308, 1.7e308]},
    "denormal scores": {"score": [5e-324, 1e-310, 0, 1]},
    "a huge weight": {"w": [1e308]},
    "huge weights": {"w": [1e308] * 4},
    "large weights": {"w": [1e150, 1e150, 1, 1]},
    "denormal weights": {"w": [5e-324, 1e-310, 1e-200, 1]},
    "only denormal weights": {"w": [5e-324] * SIZE},
    "an infinite weight": {"w": [np.inf]},
}


@pytest.mark.parametrize(
    "flags",
    [
        "-m ks,eer,pauc@fpr=0.1,mcc,dor,lr_pos,net_benefit --at cost=1:5 --at precision.low=0.6",
        "-m brier,logloss,ece,oe,ne,calibration_slope.low,calibration_intercept",
        "--logits -m logloss.low,calibration_slope,brier --curve c.csv",
        "--by site --baseline-slice rest -m auc.sd,recall.gap --prevalence 0.01",
        "--baseline-score old --interval bootstrap --resamples 50 -m logloss,f1",
        "--cluster site --explain -o r.html --mistakes m.csv --show",
    ],
    ids=["points", "calibration", "logits", "slices", "bootstrap", "reports"],
)
@pytest.mark.parametrize("extreme", EXTREMES)
def test_extreme_values_raise_no_numpy_warning(rocpr, extreme, flags):
    frame = FRAME.assign(w=1.0, site=list("abc") * 20, old=SCORE.round(1))
    if "--logits" in flags:
        frame["score"] = 8 * SCORE - 4
    for column, values in EXTREMES[extreme].items():
        frame.loc[: len(values) - 1, column] = values
    weight = "--weight w" if "w" in EXTREMES[extreme] else ""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        ran = rocpr(write(frame), "-s score", weight, flags)
    assert [f"{one.filename}:{one.lineno}: {one.message}" for one in caught] == []
    assert ran.status == 0 or (weight and ran.refused("weight"))


@pytest.mark.parametrize(
    ("dtype", "values"),
    [("int8", [-128, 5, 127]), ("int32", [3, 4, 9]), ("int64", [-(2**63), 0, 2**63 - 1])],
)
def test_stored_whole_numbers_name_their_slices_and_no_others(rocpr, dtype, values):
    frame = pd.DataFrame({"label": np.arange(600) % 2, "score": np.arange(600) / 600})
    frame.assign(g=np.resize(np.array(values, dtype), 600)).to_parquet("data.parquet")
    _, *slices = rocpr("data.parquet -s score --by g --print group,rows").rows
    assert slices == [[f"g={value}", 200] for value in values]
