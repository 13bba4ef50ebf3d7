"""`--mistakes`, against a sort of the whole file."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import write
from reference import sample

from rocpr_cli import InputError, evaluate
from rocpr_cli.inputs.files import text
from rocpr_cli.inputs.tables import block, rescans

FRAME = sample(0, 9000, 200).assign(id=[f"{row:05}" for row in range(9000)])


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", 20_000)


def worst(frame, threshold=0.5):
    fp = frame[(frame.label == 0) & (frame.score >= threshold)]
    fn = frame[(frame.label == 1) & (frame.score < threshold)]
    fp, fn = (
        fp.sort_values("score", ascending=False, kind="stable"),
        fn.sort_values("score", kind="stable"),
    )
    return pd.concat([fp[:1000].assign(mistake="fp"), fn[:1000].assign(mistake="fn")])


def written(name="m.csv"):
    return pd.read_csv(name, dtype={"id": str})


@pytest.mark.parametrize(
    "flags", ["", "--memory 64K", "--interval bootstrap --resamples 9", "--by label"]
)
def test_the_worst_thousand_of_each_kind_with_their_lines(rocpr, flags):
    assert rocpr(write(FRAME), flags, "-l label --at 0.5 --mistakes m.csv").status == 0
    got, want = written(), worst(FRAME)
    assert list(got) == ["mistake", "line", "label", "score", "id"] and len(got) == 2000
    assert got[["mistake", "id"]].to_numpy().tolist() == want[["mistake", "id"]].to_numpy().tolist()
    assert list(got.line) == list(want.index + 2)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_lines_are_those_of_an_editor(rocpr, ending):
    lines = ["A title", "", *FRAME.to_csv(index=False).splitlines()]
    lines[5000:5000] = ["", "", '1,1.0,"two', 'lines"']
    path = write(gzip.compress(ending.join(lines).encode()), "data.gz")
    rocpr(path, "--at 0.5 --where id!=00001 --mistakes m.csv")
    got = written()
    assert list(got.id) == list(worst(FRAME.drop(1)).id)
    assert all(lines[line - 1].endswith(name) for line, name in zip(got.line, got.id, strict=True))


def test_joined_pooled_and_typed_inputs(rocpr):
    want = list(worst(FRAME).id)
    write(FRAME[["id", "label"]][::-1], "truth.csv")
    rocpr(write(FRAME[["id", "score"]]), "--truth truth.csv --id id --at 0.5 --mistakes m.csv")
    assert list(written().id) == want
    write(FRAME[:4000], "parts/a.csv"), FRAME[4000:].to_parquet("parts/b.parquet", index=False)
    rocpr("parts --pool --at 0.5 --mistakes m.parquet")
    got = pd.read_parquet("m.parquet")
    assert list(got.id) == want and list(got.score) == list(worst(FRAME).score)
    rows = got.id.astype(int)
    assert list(got.line) == list(np.where(got.shard == "parts/a.csv", rows + 2, rows - 3999))


def test_several_results_have_identity_columns_and_text_stays_text(rocpr):
    path = write("label,score,old,note\n0,.9,.1,=1+1\n1,.2,.9,007\n1,.8,.1,\n0,.1,.2,x\n")
    rocpr(path, "-s score -s old --at 0.5 --mistakes m.csv")
    assert Path("m.csv").read_text().splitlines() == [
        "score,mistake,line,label,score (input),old,note",
        "score,fp,2,0,.9,.1,'=1+1",
        "score,fn,3,1,.2,.9,007",
        "old,fn,4,1,.8,.1,",
    ]


def test_no_mistakes_leave_the_header(rocpr):
    rocpr(write("label,score\n1,2\n0,1\n"), "--mistakes m.csv")
    assert Path("m.csv").read_text() == "mistake,line,label,score\n"


def test_the_library_gives_them_as_a_frame():
    turned = FRAME.assign(score=-FRAME.score)
    for report in (
        evaluate(FRAME, at=0.5),
        evaluate(turned, at=-0.5, lower_is_positive=True, mistakes=True),
    ):
        assert list(report.mistakes().line) == list(worst(FRAME).index + 1)
    report = evaluate(write(FRAME))
    assert list(report.mistakes().score) == list(worst(FRAME, report["threshold"]).score)
    write(FRAME[:99])
    with pytest.raises(InputError, match="changed"):
        report.mistakes()


@pytest.mark.parametrize("name", ["wide.csv", "wide.parquet"])
def test_the_other_rows_are_let_go_of(rocpr, monkeypatch, name):
    rows = 200_000
    frame = sample(0, rows, 10**6).assign(note=[f"{row % 2000:0100}" for row in range(rows)])
    if name.endswith(".csv"):
        write(frame, name)
    else:
        frame.astype({"note": "category"}).to_parquet(name, row_group_size=2000)
    monkeypatch.setattr(text, "CHUNK_BYTES", 200_000)
    monkeypatch.setattr(block, "BLOCK_ROWS", 2000)
    before, held, joined = pa.total_allocated_bytes(), [], rescans._joined

    def measure(parts):
        held.append(pa.total_allocated_bytes() - before)
        return joined(parts)

    monkeypatch.setattr(rescans, "_joined", measure)
    assert rocpr(name, "--at 0.5 --mistakes m.csv").status == 0
    assert max(held) < rows * 100 / 4
