"""Seeded round trips, fuzzing, and surprises far below the sample."""

import csv
import gzip
import io
import random

import numpy as np
import pytest
from conftest import write
from reference import sample
from sklearn.metrics import roc_auc_score
from test_formats import ORDINARY

from rocpr_cli import RocprError, evaluate
from rocpr_cli.inputs.cells import arrays, numbers
from rocpr_cli.inputs.files import text

PAIRS = [
    ("0", "1"),
    ("-1", "+1"),
    ("0.0", "1.0"),
    ("FALSE", "TRUE"),
    ("n", "y"),
    ("control", "case"),
    ("否", "是"),
]
NOTES = [
    "plain",
    "a, b",
    'say "hi"',
    "two\nlines",
    "x;y|z",
    "#1",
    "",
    "é",
    "1,0.5\r\n0,0.2",
    "label",
]


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", 700)
    monkeypatch.setattr(text, "HEAD_BYTES", 1500)
    monkeypatch.setattr(numbers, "_WORTH_ARROW", 10)


@pytest.mark.parametrize("seed", range(150))
def test_round_trip(seed):
    choose = random.Random(seed).choice
    frame = sample(seed, choose([8, 40, 500]), choose([None, 100]))
    if choose([False, False, True]):
        frame = frame.sort_values(choose(["label", "score"]))
    words, delimiter, mark = choose(PAIRS), choose(",;\t|"), choose("..,")
    shapes = ["{!r}", "{:.17e}", " {!r} "] + ["tensor({!r})", "[{!r}]"] * (mark == ".")
    shape, columns = choose(shapes), random.Random(seed).sample(["label", "score", "note", "id"], 4)
    page = io.StringIO(newline="")
    ending = choose(["\n", "\r\n", "\r"])
    page.write(choose(["", "# run 7" + ending, "Results" + ending * 2]))
    writer = csv.DictWriter(
        page,
        columns,
        delimiter=delimiter,
        lineterminator=ending,
        quoting=csv.QUOTE_ALL if ending == "\r" else choose([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    writer.writeheader()
    for index, (label, score) in enumerate(frame.itertuples(index=False)):
        cell = shape.format(score).replace(".", mark)
        writer.writerow({"label": words[label], "score": cell, "note": choose(NOTES), "id": index})
        if not choose(range(60)):
            choose([writer.writeheader, lambda: writer.writerow({}), lambda: page.write(ending)])()
    data = page.getvalue().encode(choose(["utf-8", "utf-8-sig", "utf-16"]))
    got, want = evaluate(write(choose([bytes, gzip.compress])(data))), evaluate(frame)
    names = ("rows", "positives", "auc", "ap", "threshold")
    assert [got[name] for name in names] == [want[name] for name in names]


@pytest.mark.parametrize(
    "kind", [kind for kind in ORDINARY if kind not in ("parquet", "feather", "gzipped parquet")]
)
def test_damaged_files_give_a_report_or_a_clear_error(kind):
    original = ORDINARY[kind] if isinstance(ORDINARY[kind], bytes) else ORDINARY[kind].encode()
    generator = random.Random(kind)
    for _ in range(25):
        data = bytearray(original)
        for _ in range(generator.randint(1, 4)):
            at = generator.randrange(len(data) + 1)
            junk = generator.choice(
                [b"", b'"', b",", b";", b"\n", b"\r", b" ", b"#", b"\xff", b"[", b"{", b"%", b"-"]
            )
            data[at : at + generator.choice([0, 1, 1, 9, 400])] = junk
        try:
            results = evaluate(write(bytes(data))).results
        except RocprError as error:
            assert str(error).startswith("data.csv")
        else:
            assert all(0 <= result["auc"] <= 1 and result["rows"] <= 14 for result in results)


@pytest.mark.parametrize("seed", range(20))
def test_the_column_converter_agrees_with_the_cell_parser(seed):
    generator = random.Random(seed)
    pieces = [
        "",
        "0",
        "1",
        "25",
        "234",
        ".",
        ",",
        "-",
        "+",
        "e",
        "e-3",
        "%",
        " ",
        "[",
        "]",
        "tensor(",
        ")",
        "NA",
        "inf",
    ]
    cells = ["".join(generator.choices(pieces, k=generator.randint(1, 4))) for _ in range(2000)]
    style = numbers.Style(
        generator.choice(".,"), generator.random() < 0.3, 0, generator.random() < 0.5
    )
    got = numbers.to_numbers(arrays.from_texts(cells), style)
    np.testing.assert_array_equal(got.values, [numbers.parse(cell, style) for cell in cells])
    assert list(got.unreadable) == [numbers.to_float_literal(cell, style) is None for cell in cells]


def long_file(row, last, header="label,score", rows=1500):
    return write(
        b"\n".join([header.encode(), *(row(index).encode() for index in range(rows)), last, b""])
    )


def test_late_decimal_commas_are_read():
    path = long_file(lambda i: f"0;{i % 10}", b"1;8,5", "label;score")
    assert evaluate(path)["auc"] == 0.9


def test_a_late_cell_settles_digit_grouping():
    path = long_file(lambda i: f"0\t{i % 9 + 1},000", b"1\t8,500.5", "label\tscore")
    assert evaluate(path)["threshold"] == 8500.5


def test_late_percentages_are_read():
    path = long_file(lambda i: f"{i % 2},", b"1,50%\n0,20%")
    assert evaluate(path, drop_missing=True)["threshold"] == 0.5


def test_a_score_that_is_flat_at_the_top_is_not_passed_over():
    path = long_file(
        lambda i: f"{i % 2},{1 if i < 400 else 1 / i},{i % 70}.5", b"", "label,xgb,age"
    )
    with pytest.raises(RocprError, match="xgb, age"):
        evaluate(path)


def test_a_late_class_is_read():
    path = long_file(lambda i: f"ham,{i % 10}", b"spam,8.5")
    assert evaluate(path, positive="spam")["auc"] == 0.9


def test_a_late_legacy_encoding_is_read():
    path = long_file(lambda i: f"{i % 2},{i},Bonn", "1,5,Köln".encode("cp1252"), "label,score,city")
    assert evaluate(path, where="city=Bonn")["rows"] == evaluate(path)["rows"] - 1
    with pytest.raises(RocprError, match=r"Windows-1252.*'Köln'.*--encoding"):
        evaluate(path, by="city")
    assert evaluate(path, by="city", encoding="cp1252").results[-1]["group"] == "city=Köln"


def test_a_late_unclosed_quote_in_tabs_swallows_nothing():
    path = long_file(
        lambda i: f"t\t{i % 2}\t{i}", b'"a\t1\t5\nb\t0\t1\nthe "c"\t1\t2', "text\tlabel\tscore"
    )
    assert evaluate(path)["rows"] == 1503


def test_a_late_change_of_json_type_is_read():
    path = long_file(
        lambda i: f'{{"label": 0, "score": {i % 10}}}', b'{"score": "8.5", "label": 1.0}', ""
    )
    assert evaluate(path)["auc"] == 0.9


def test_a_sorted_confidence_column_is_still_recognised():
    path = long_file(lambda i: f"{i % 2},{int(i < 1000)},0.{5 + i % 5}", b"", "label,pred,score")
    with pytest.raises(RocprError, match="--predicted pred"):
        evaluate(path)


def test_a_column_that_is_constant_at_the_top_is_not_mistaken():
    path = long_file(lambda i: f"{i % 2},{1 if i < 400 else 1 / i}", b"", "label,pred")
    rows = np.arange(1500)
    assert evaluate(path)["auc"] == pytest.approx(
        roc_auc_score(rows % 2, np.where(rows < 400, 1, 1 / (rows + 1)))
    )


@pytest.mark.parametrize(
    ("last", "words"),
    [
        (b"1,oops", "oops"),
        (b"1", "1 field"),
        (b"1,50%", "style"),
        (b"1,\0", "binary"),
        (b"2,0.5", "3 classes"),
        (b"1,\xe9\x81", ""),
    ],
)
def test_a_late_fault_has_its_line(last, words):
    with pytest.raises(RocprError, match=f"line 1502: .*{words}"):
        evaluate(long_file(lambda i: f"{i % 2},{i}.5\r", last))
