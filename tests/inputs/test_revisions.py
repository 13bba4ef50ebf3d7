"""The loop that revises a read, and what reading leaves as it was."""

import csv
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from conftest import CLEAN, write
from reference import sample

from rocpr_cli import evaluate
from rocpr_cli.inputs.files import revisions, sources, text
from rocpr_cli.inputs.files.revisions import Assumptions, RevisionNeeded, retry_with_revisions
from rocpr_cli.inputs.tables import block
from rocpr_cli.inputs.tables.columnar import table_from_columns
from rocpr_cli.support import limits
from rocpr_cli.support.errors import InputError


def test_a_revision_may_be_returned_or_raised():
    def attempt(assumptions):
        if assumptions.may_grade:
            return revisions.ComparisonIsClassName()
        if assumptions.file("a").encoding is None:
            needed = RevisionNeeded(revisions.OtherEncoding("a", "cp1252"))
            raise pickle.loads(pickle.dumps(needed))  # as from a Dask worker
        return assumptions

    first = Assumptions()
    last = retry_with_revisions("a", attempt, first)
    assert (last.file("a").encoding, last.file("b").encoding) == ("cp1252", None)
    assert first == Assumptions()


def test_revisions_that_go_in_a_circle_end_in_an_error():
    def attempt(assumptions):
        return revisions.Indivisible("a") if assumptions.classes else revisions.AllClasses({0: {}})

    with pytest.raises(InputError, match="changed while it was read"):
        retry_with_revisions("a", attempt, Assumptions())


def test_deriving_a_table_leaves_the_opened_one_as_it_was():
    opened = table_from_columns("t", {"score": ["1"] * 300}, None)
    wider = revisions.WiderSamples({"data": {"score": ["1", "0,5"]}}).apply(Assumptions())
    assert opened.style("score").mark is None
    assert opened.with_assumptions(wider, "data").style("score").mark == ","
    assert (opened.style("score").mark, opened.has_wide_sample) == (None, False)


def test_a_late_encoding_is_found_while_searching_for_a_decimal_mark(rocpr, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", 20_000)
    rows = ["1;2000", "0;1"] * 8000 + ["1;1.234"] + ["0;1"] * 8000 + ["1;2000,5 é", "1;2000,5"]
    path = write("\n".join(["label;score", *rows, ""]).encode("cp1252"))
    assert rocpr(path).refused("line 24003", "is not a number")


def test_stray_quotes_are_found_while_searching_for_a_decimal_mark(rocpr, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", 20_000)
    plain = ["1\t2000\tx", "0\t1\tx"] * 8000
    rows = [*plain, "1\t1.234\tx", *plain, '0\t1\t"open', *plain, "1\t2000,5\tx"]
    path = write("\n".join(["label\tscore\tnote", *rows, ""]))
    assert rocpr(path, "-l label --print auc,rows").rows == [[1, len(rows)]]


def test_a_revised_baseline_is_not_read_again_for_the_next_file(rocpr, monkeypatch):
    frame = sample(0, 600).assign(id=range(600))[["id", "label", "score"]]
    for name in ("a.csv", "b.csv"):
        write(frame, name)
    late_commas = [str(i % 7) if i < 400 else f"0,{i}5" for i in range(600)]
    write(frame.assign(score=late_commas).to_csv(sep=";", index=False), "old.csv")
    opened = []
    reopen = sources.Source.open
    monkeypatch.setattr(
        sources.Source, "open", lambda source: opened.append(source.name) or reopen(source)
    )
    ran = rocpr("a.csv --baseline old.csv --id id")
    assert "decimal commas in the baseline" in " ".join(ran.out.split())
    once = opened.count("old.csv")
    assert rocpr("a.csv b.csv --baseline old.csv --id id").status == 0
    assert opened.count("old.csv") == 2 * once


def test_a_long_cell_is_read_without_raising_the_limit_of_the_csv_module():
    header, first, *rest = CLEAN.splitlines()
    note = "x" * (limits.LINE_BYTES - 100)
    write("\n".join([f"{header},note", f'{first},"{note}"', *(f"{row},y" for row in rest), ""]))
    script = (
        "import csv; csv.field_size_limit(1000); import rocpr_cli;"
        "print(rocpr_cli.evaluate('data.csv')['rows'], csv.field_size_limit())"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["12", "1000"], "")


def test_reading_leaves_the_limit_of_the_csv_module_alone(clean):
    evaluate(clean)
    assert csv.field_size_limit() < limits.LINE_BYTES


@pytest.mark.parametrize("group_rows", [500, 1100, 3000])
def test_a_wide_parquet_file_is_read_in_short_blocks(rocpr, monkeypatch, group_rows):
    random = np.random.default_rng(0)
    scores = random.dirichlet(np.ones(70), 3000).astype(np.float32)
    frame = pd.DataFrame(scores).add_prefix("prob_").assign(label=random.integers(70, size=3000))
    frame.to_parquet("wide.parquet", row_group_size=group_rows)
    in_one_block = rocpr("wide.parquet --print auc,ap,rows").rows
    assert (
        in_one_block[69][0] == evaluate({"label": frame.label == 69, "score": frame.prob_69})["auc"]
    )
    monkeypatch.setattr(block, "BLOCK_CELLS", 1)
    assert rocpr("wide.parquet --print auc,ap,rows -j 2").rows == in_one_block
    frame.loc[2500, "prob_69"] = None
    frame.to_parquet("wide.parquet", row_group_size=group_rows)
    assert rocpr("wide.parquet").refused("row 2501", "'prob_69'")
