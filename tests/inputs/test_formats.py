"""Every way of saving the same twelve rows gives the same result."""

import bz2
import gzip
import io
import json
import lzma
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from conftest import CLEAN, LABELS, SCORES, process, write

from rocpr_cli.support import limits

FRAME = pd.DataFrame({"label": LABELS, "score": SCORES})
PRINT = "--print auc,threshold,rows"
EXPECTED = [[0.7, 0.41, 12]]


def table(header, row, **names):
    """`row` is a format for y, s, its complement c, the row number i, and any words for 0 and 1."""
    lines = (
        row.format(
            y=y,
            s=s,
            c=round(1 - s, 2),
            i=i,
            d=str(s).replace(".", ","),
            **{k: v[y] for k, v in names.items()},
        )
        for i, (y, s) in enumerate(zip(LABELS, SCORES, strict=True))
    )
    return "".join(f"{line}\n" for line in (*filter(None, [header]), *lines))


def zipped(*members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in members:
            archive.writestr(name, CLEAN)
    return buffer.getvalue()


def saved(method):
    getattr(FRAME, method)(buffer := io.BytesIO())
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


SHEET = [
    ["Review"],
    [],
    [None, "label", "score"],
    *([None, bool(y), s] for y, s in zip(LABELS, SCORES, strict=True)),
]
PACKED = {
    "gzip": gzip.compress(CLEAN.encode()),
    "bz2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped("a.csv", "__MACOSX/._a.csv"),
    "parquet": saved("to_parquet"),
    "gzipped parquet": gzip.compress(saved("to_parquet")),
    "feather": saved("to_feather"),
    "workbook": workbook(Notes=[["About"], ["Made in March"]], Data=SHEET),
}
ORDINARY = {
    **PACKED,
    **{
        f"json {o}": FRAME.to_json(orient=o)
        for o in ("records", "columns", "index", "split", "table", "values")
    },
    "json lists": json.dumps(FRAME.to_dict("list"), indent=1),
    "json lines": FRAME.to_json(orient="records", lines=True),
    "nested json lines": table("", '{{"label": {y}, "out": {{"prob": "{s}"}}}}'),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "markdown": table("| label | score |\n|---|--:|", "| {y} | {s} |"),
    "spaces": table("  label    score", "  {y} \t  {s}  "),
    "semicolons": table("sep=;\nlabel;score", "{y};{d}"),
    "headerless decimal commas": table("", "{y};{d}"),
    "quoted decimal commas": table("label,score", '{y},"{d}"'),
    "padded quotes": table('"note", "label", "score"', '"a, b", "{y}", "{s}"'),
    "stray quotes": table("size,label,score", '5" disk,{y},{s}'),
    "unclosed quotes in tabs": table("text\tlabel\tscore", '"so {i}\t{y}\t{s}'),
    "quoted line breaks": table("text,label,score", '"a\n1,0.5 ""b""",{y},{s}'),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-be"),
    "cp1252": table("Straße;label;score", "Köln;{w};{d}", w=("FALSCH", "WAHR")).encode("cp1252"),
    "big5": table("真實標籤,預測機率", "{w},{s}", w=("陰性", "陽性")).encode("big5"),
    "gbk": table("标签,分数", "{w},{s}", w="否是").encode("gbk"),
    "shift-jis": table("ラベル,スコア", "{w},{s}", w=("陰性", "陽性")).encode("shift_jis"),
    "title": "Model scores, March\nseed,3\n\n" + CLEAN + ",\n\n",
    "details over word labels": table("seed,3\nlabel,score", "{w},{s}", w=("no", "yes")),
    "comments": '# a "model\n# seed, 3\n' + CLEAN + "# end\n",
    "savetxt": table("# label score", "{y:.3e} {s:.3e}"),
    "ids with a hash": table("id,label,score", "#{i},{y},{s}"),
    "cat": CLEAN[:47] + "\ufefflabel,score\n" + CLEAN[47:],
    "no header": table("", "{i} {s} {w}", w=("-1", "+1")),
    "no header, word labels": table("", "{w},{s}", w=("nontarget", "target")),
    "row names": table('"truth" "prob"', '"{i}" {y} {s}'),
    "row names and commas": table("truth,prob", "r{i},{y},{s}"),
    "pandas index": table(",y_true,y_pred,y_prob", "{i},{y}.0,1,{s}"),
    "pandas without names": table(",0,1", "{i},{y},{s}"),
    "trailing separators": table("label,score", "{y},{s},,"),
    "percent": table("label,score", "{y},{s:.0%}"),
    "wrapped": table("label,score", "tensor({y}),\"tensor({s}, device='cuda:0')\""),
    "numpy": table("label,score", "{w},np.float32({s})", w=("np.False_", "np.True_")),
    "lists": table("label,score", "[{y}],[{s}]"),
    "vectors": table("label,probability", '{y},"[{c}, {s}]"'),
    "numpy vectors": table("label,probability", "{w},[{c} {s}]", w=("False", "True")),
    "h2o": table("predict,p0,p1,label", "1,{c},{s},{y}"),
    "knime": table("churn,P (churn=no),P (churn=yes)", "{w},{c},{s}", w=("no", "yes")),
    "booleans name the digits": table("target,False_probability,True_probability", "{y},{c},{s}"),
    "the score names the class": table("kind,prob_spam", "{w},{s}", w=("ham", "spam")),
    "the longer class name": table("label,prob_not_spam", "{w},{s}", w=("spam", "not spam")),
    "score wins": table("Label,Score,Probability", "{y},{s},{c}"),
    "true label beats label": table("True Label,label,score", "{y},1,{s}"),
    "bookkeeping": table(
        "row_id,fold,sample_weight,Outcome,pred", "{i},1,{c},{w},{s}", w=("Control", "CASE")
    ),
    "a probability of loss": table("label,p_loss,age", "{y},{s},{i}.5"),
    "signed classes": table("label,prob_-1,prob_1", "{w},{c},{s}", w=("-1", "1")),
    "a symbolic class": table("label,prob_>50K", "{w},{s}", w=("<=50K", ">50K")),
    "caret": table("obs,pred,N,Y", "{w},N,{c},{s}", w="NY"),
    "sas": table("BAD,P_BAD1,P_BAD0", "{y},{s},{c}"),
    "the label names the class": table("is_fraud,prob_legit,prob_fraud", "{y},{c},{s}"),
    "azure": table("income,Scored Labels,Scored Probabilities", "{y},1,{s}"),
    "by content": table("patient,sick,marker", "p{i},{w},{s}", w="NY"),
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_an_ordinary_file_needs_no_flags(rocpr, kind):
    assert rocpr(write(ORDINARY[kind], "data"), PRINT).rows == EXPECTED


@pytest.mark.parametrize("kind", ["gzip", "zip", "parquet", "workbook", "utf-16"])
def test_from_a_pipe(kind):
    assert process(*PRINT.split(), input=ORDINARY[kind]).rows == EXPECTED


@pytest.mark.parametrize("kind", PACKED)
def test_a_cut_off_file_is_refused(rocpr, kind):
    assert rocpr(write(PACKED[kind][:-9], "cut.bin")).refused("cut.bin", "cut off")


REFUSED = {
    "empty": ("", ["empty"]),
    "no rows": ("label,score\n", ["no rows"]),
    "one class": ("label,score\n0,.1\n0,.2\n", ["no positive"]),
    "labels 1 and 2": ("label,score\n1,.1\n2,.2\n2,.3\n", ["2 (2), 1 (1)", "--positive"]),
    "three classes": ("label,score\n1,.1\n0,.2\n-1,.3\n", ["3 classes", "--negative"]),
    "missing label": ("label,score\n1,.1\nNA,.2\n0,.3\n", ["line 3", "--drop-missing"]),
    "line numbers count blank and broken lines": (
        't,label,score\n"a\nb",1,.1\n\nc,0,x\n',
        ["line 5", "'x'"],
    ),
    "bad first row": ("label,score\nyes,oops\nno,.2\nyes,.3\nno,.1\n", ["line 2", "oops"]),
    "bad first row, no header": ("1,oops\n0,.2\n1,.3\n0,.1\n", ["line 1", "oops"]),
    "short row": (CLEAN + "1\n", ["line 14", "1 field"]),
    "footer": (CLEAN + "Total,5.65\n", ["line 14", "Total"]),
    "unquoted decimal commas": ("label,score\n1,0,8\n0,0,1\n", ["line 2", "3 fields"]),
    "...beside unique ids": (table("id,label,score", "{i},{y},{d}"), ["line 2", "4 fields"]),
    "open quote": (CLEAN + '1,"0.5\n0,0.1\n', ["line 14", "quote"]),
    "two marks": ("label;score\n1;0.5\n0;0,25\n", ["line 3", "--decimal"]),
    "comma or grouping": ("label;score\n1;1,234\n0;987\n", ["line 2", "--decimal"]),
    "point or grouping": ("label;score\n1;1.234\n0;987\n", ["line 2", "--decimal"]),
    "some percents": ("label,score\n1,50%\n0,20\n", ["line 3", "style"]),
    "column numbers or a row": ("0,1\n1,0.9\n0,0.2\n", ["line 1", "--no-header"]),
    "binary": (CLEAN + "\0\0\0\n", ["line 14", "binary"]),
    "two labels": (table("label,target,score", "{y},{y},{s}"), ["label, target", "--label"]),
    "two measurements": (table("label,age,height", "{y},{s},{c}"), ["age, height", "--score"]),
    "score twice": (table("label,score,score", "{y},{s},{c}"), ["position"]),
    "nameless complements": (table("label,prob_a,prob_b", "{y},{c},{s}"), ["--score"]),
    "columns counted from zero": (table("label,p0,p1", "{w},{c},{s}", w="12"), ["--positive"]),
    "the other class's score": (
        table("label,prob_no", "{w},{c}", w=("no", "yes")),
        ["--lower-is-positive"],
    ),
    "two logits": (table("label,logits", '{y},"[{i}, {s}]"'), ["--logits"]),
    "confidence": ("label,pred,score\n1,1,.9\n0,0,.95\n1,0,.6\n0,1,.7\n", ["--predicted pred"]),
    "a prediction called label": (
        "default,Label,Score\n" + "1,1,.9\n0,1,.8\n1,0,.3\n0,0,.1\n" * 6,
        ["own prediction", "--label default"],
    ),
    "a botched row with a hash": ("id,label,score\na,1,.9\n#go, team,0,.95\nb,0,.1\n", ["line 3"]),
    "a row commented out": ("id,label,score\na,1,.9\n# c,0,.95\nb,0,.1\n", ["line 3", "comment"]),
    "totals under the ids": (
        table("id,label,score", "{i},{y},{s}") + "Total,1,5.6\n",
        ["line 14", "totals"],
    ),
    "a header one name short": ("id,label,score\n1,1,1,.9\n2,0,1,.8\n3,1,0,.3\n", ["line 2"]),
    "two files in a zip": (zipped("a.csv", "b.csv"), ["a.csv, b.csv"]),
    "two sheets": (workbook(A=SHEET, B=SHEET), ["A, B", "--sheet"]),
    "a bad cell in a sheet": (workbook(A=[*SHEET, [None, True, "x"]]), ["row 16", "'x'"]),
    "bad json": ('[{"label": 1,\n "score": }]', ["line 2", "JSON"]),
    "bad json line": (
        '{"label": 1, "score": 1}\n{"label": 0, "score": 0}\n{"label": 0\n',
        ["line 3"],
    ),
    "uneven json": ('{"label": [1, 0], "score": [1]}', ["differ in length"]),
    "deep json": ('{"a":' * 100 + "1" + "}" * 100, ["64 levels"]),
    "very deep json": ("[" * 100_000, ["64 levels"]),
    "wide": ("x," * limits.COLUMNS + "y\n" + "1," * limits.COLUMNS + "1\n", ["20,000"]),
    "long line": (CLEAN + "1," + "0" * (limits.LINE_BYTES + 1) + "\n", ["line 14", "16 MB"]),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_a_bad_or_ambiguous_file_is_refused_with_the_cause(rocpr, kind):
    content, words = REFUSED[kind]
    assert rocpr(write(content, "bad.csv")).refused("bad.csv", *words)


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (CLEAN.replace(",", ":"), "-d :"),
        (CLEAN.encode("cp037"), "--encoding cp037"),
        (workbook(A=[[1, 2]], B=SHEET), "--sheet 2"),
        (table("0,1", "{y},{s}"), "--header"),
        (table("a,b,c", "{c},{s},{y}"), "-l 3 -s 2"),
        (table("True Label,My Prob,x", "{y},{s},{c}"), "-l label_true -s myProb"),
        (table("label,score", "{w},{s}", w=("None", "Severe")), "--negative None"),
        (table("label,score", "{w},{s}", w="12") + "3,0.5\n", "-p 2 --negative 1"),
        (table("label,score,split", "{y},{s},test") + "1,oops,train\n", "--where split=test"),
        (table("label,score,k", "{y},{s},{y}.0") + "1,0,2\n", "--where k=0 --where k=1"),
        (CLEAN + "1,NA\n?,0.3\n0,#N/A\n0,\n1,null\n", "--drop-missing"),
        (table("label,prob", '{y},"[{i}, {s}]"'), "-s prob[1]"),
        (
            "label,pred,conf\n"
            + "".join(
                f"{y},{int(s > 0.5)},{max(s, 1 - s):.2f}\n"
                for y, s in zip(LABELS, SCORES, strict=True)
            ),
            "--predicted pred",
        ),
    ],
)
def test_flags_settle_it(rocpr, content, flags):
    assert rocpr(write(content), flags, PRINT).rows == EXPECTED


@pytest.mark.parametrize(
    ("cell", "other", "value"),
    [
        ("1,234.5", "-1.5", 1234.5),
        ("1.234,5", "-1,5", 1234.5),
        ("1 234,5", "-1", 1234.5),
        ("1,234", "-0.5", 1234),
        ("1,234", "-0,5", 1.234),
        ("1'234.5", "0", 1234.5),
        ("−1e−3", "-1", -0.001),
        ("０．５", "0", 0.5),
        ("57%", "1%", 0.57),
        ("4,1 %", "0", 0.041),
    ],
)
def test_number_spellings(rocpr, cell, other, value):
    assert rocpr(write(f"label\tscore\n1\t{cell}\n0\t{other}\n"), "--print threshold").rows == [
        [value]
    ]


@pytest.mark.parametrize("cell", ["1e-400", "1e400", "9007199254740993"])
def test_a_number_that_no_double_holds_is_refused(rocpr, cell):
    assert rocpr(write(f"label,score\n1,{cell}\n0,0\n")).refused(cell, "does not fit")


def test_quotes_around_rows_are_refused_among_commas_and_plain_among_tabs(rocpr):
    text = 'w,label,score\na,1,.9\n",0,.95\nb,1,.1\n",0,.2\nc,0,.3\n'
    assert rocpr(write(text)).refused("line 3: quotes enclose")
    assert rocpr(write(text.replace(",", "\t")), "--print rows").rows == [[5]]


def test_what_was_inferred_is_stated(rocpr):
    shown = " ".join(rocpr(write(ORDINARY["cp1252"])).out.split())
    assert all(
        words in shown
        for words in ("Windows-1252", "semicolons", "decimal commas", "positive: WAHR")
    )


def test_every_column_named_like_a_score_is_evaluated(rocpr):
    path = write(table("id,label,xgb_pred,xgb_prob,lr score,age", "{i},{y},{y},{s},{s}7,{i}.5"))
    assert rocpr(path, "--print score").rows == [["xgb_prob"], ["lr score"]]


def test_one_list_of_scores_for_each_class(rocpr):
    for name, side in (("pos", 1), ("neg", 0)):
        write(
            "".join(
                f"{s}\n".replace(".", ".,"[side])
                for y, s in zip(LABELS, SCORES, strict=True)
                if y == side
            ),
            name,
        )
    assert rocpr("--positive-scores pos --negative-scores neg", PRINT).rows == EXPECTED


def test_a_where_that_matches_nothing(rocpr):
    path = write(table("label,score,split", "{y},{s},test"))
    assert rocpr(path, "--where split=tset").refused("'test'")
    assert "split=vla" in rocpr(path, "--where split=test --where split=vla").err
