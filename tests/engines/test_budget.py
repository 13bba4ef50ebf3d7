"""The memory budget is kept, or the run says beforehand what it needs."""

import json
import pickle
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import COMMAND, LABELS, ROOT, SCORES, write

from rocpr_cli.inputs.tables import block, pool, workbook
from rocpr_cli.support import budget
from rocpr_cli.support.budget import MB, Budget
from rocpr_cli.support.scratch import DiskDict, ScratchFile

ROWS = list(zip(LABELS, SCORES, strict=True))
# A child's peak starts from its parent's, so a small process stands between.
MEASURE = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(os.waitstatus_to_exitcode(status), usage.ru_maxrss // 1024)
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="peak memory is measured as on Linux")


def peak_of(path, memory, *flags):
    command = [sys.executable, "-c", MEASURE, *COMMAND, Path(path).resolve(), "--memory", memory]
    status, peak = subprocess.run([*command, *flags], capture_output=True, cwd=ROOT).stdout.split()
    assert status == b"0"
    return int(peak)


def needed(ran):
    assert ran.refused("cannot spill", "raise --memory")
    return int(re.search(r"about (\d+)M", ran.err)[1])


def frame_of(rows, seed=0):
    random = np.random.default_rng(seed)
    label = random.integers(0, 2, rows)
    score = (label * 0.3 + random.random(rows) * 0.7).round(4)
    return pd.DataFrame({"label": label, "score": score, "site": random.choice(["a", "b"], rows)})


def shelve_everything(monkeypatch):
    monkeypatch.setattr(Budget, "for_file_details", 0)


# Workbooks, each with one more cell at a row and a column that count from 0


def xlsx(row, column):
    book = openpyxl.Workbook()
    for cells in [("label", "score"), *ROWS]:
        book.active.append(cells)
    book.active.cell(row + 1, column + 1, 1)
    book.save("far.xlsx")
    return "far.xlsx"


def zipped(name, parts):
    with ZipFile(name, "w") as archive:
        for part, content in parts.items():
            archive.writestr(part, content)
    return name


def ods(row, column):
    def line(values, gap=""):
        cell = '<table:table-cell office:value-type="float" office:value="{}"/>'
        return f"<table:table-row>{gap}{''.join(map(cell.format, values))}</table:table-row>"

    body = "".join(map(line, ROWS))
    if row > len(ROWS):
        body += f'<table:table-row table:number-rows-repeated="{row - len(ROWS)}">'
        body += "<table:table-cell/></table:table-row>"
    body += line([0, 1], _ods_gap(column - 1))
    parts = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest/>",
        "content.xml": f'<table:table table:name="S">{body}</table:table>',
    }
    return zipped("far.ods", parts)


def _ods_gap(cells):
    return f'<table:table-cell table:number-columns-repeated="{cells}"/>' if cells else ""


def test_a_far_cell_is_refused_before_the_sheet_is_loaded(rocpr):
    assert rocpr(xlsx(12, 1), "-l 1 -s 2 --print positives --memory 256M").rows == [[5]]
    ran = rocpr(xlsx(999_999, 15_999), "--memory 256M")  # no machine could load this
    assert needed(ran) > 500_000 and "1,000,000 rows by 16,000 columns" in ran.err


@pytest.mark.parametrize("dimension", [b"", b'<dimension ref="A1"/>'])
def test_so_is_one_in_a_sheet_that_does_not_state_its_size(rocpr, monkeypatch, dimension):
    def unstated(path):
        with ZipFile(path) as archive:
            parts = {part: archive.read(part) for part in archive.namelist()}
        sheet = "xl/worksheets/sheet1.xml"
        parts[sheet] = re.sub(rb"<dimension [^>]*>", dimension + b" " * 2048, parts[sheet])
        return zipped("unstated.xlsx", parts)

    monkeypatch.setattr(workbook, "MB", 5)  # every reference is cut in two
    assert rocpr(unstated(xlsx(12, 1)), "-l 1 -s 2 --print positives --memory 256M").rows == [[5]]
    ran = rocpr(unstated(xlsx(999_999, 15_999)), "--memory 256M")
    assert needed(ran) > 500_000 and "1,000,000 rows by 16,000 columns" in ran.err


def test_in_other_formats_it_is_refused_before_it_becomes_a_table(rocpr):
    assert rocpr(ods(12, 1), "-l 1 -s 2 --print positives --memory 256M").rows == [[5]]
    assert "20,000 rows by 200 columns" in rocpr(ods(19_999, 199), "--memory 256M").err


def test_formatted_cells_and_other_sheets_cost_nothing(rocpr):
    book = openpyxl.load_workbook(xlsx(12, 1))
    book.active["XFD1000000"].number_format = "0.00"
    book.create_sheet("notes")["Z1000000"] = "end"
    book.save("two.xlsx")
    assert rocpr("two.xlsx --sheet 1 --print rows --memory 256M").rows == [[12]]
    assert needed(rocpr("two.xlsx --memory 256M")) > 1000


@on_linux
def test_the_figure_for_a_sheet_is_enough(rocpr):
    book = openpyxl.load_workbook(xlsx(12, 1))
    book.active.cell(2000, 2000, " ")
    book.save("wide.xlsx")
    figure = needed(rocpr("wide.xlsx --memory 256M"))
    assert figure / 2 < peak_of("wide.xlsx", f"{figure}M") < figure


# Feather


def write_arrow(table, kind, codec, rows=None):
    options = pa.ipc.IpcWriteOptions(compression=codec)
    with getattr(pa.ipc, f"new_{kind}")("data.arrow", table.schema, options=options) as writer:
        writer.write_table(table, rows)
    return Path("data.arrow")


@on_linux
@pytest.mark.parametrize(("kind", "codec"), [("file", None), ("file", "lz4"), ("stream", None)])
def test_a_large_record_batch_is_refused_with_a_figure_that_is_enough(rocpr, kind, codec):
    table = pa.table(
        {"label": np.arange(4_000_000) % 2, "score": np.random.default_rng(0).random(4_000_000)}
    )
    path = write_arrow(table, kind, codec)
    figure = needed(rocpr(path, "--memory 256M"))
    assert peak_of(path, f"{figure}M") < figure
    assert peak_of(write_arrow(table, kind, codec, 65_536), "256M") < 256


# Long text


@on_linux
@pytest.mark.parametrize("kind", ["distinct", "repeated", "struct", "npz"])
def test_long_text_cells_are_read_in_short_blocks(rocpr, kind):
    rows = 20_000
    texts = [f"{row if kind == 'distinct' else row % 2} {'word ' * 1000}" for row in range(rows)]
    texts[:300] = ["short"] * 300  # so that the sample does not show them
    columns = {"label": np.arange(rows) % 2, "score": np.linspace(0, 1, rows)}
    path, column = "long.parquet", "text"
    if kind == "npz":
        np.savez_compressed(path := "long.npz", **columns, text=np.array(texts, "U2000"))
    elif kind == "struct":
        pq.write_table(pa.table({**columns, "meta": [{"text": text} for text in texts]}), path)
        column = "meta.text"
    else:
        pq.write_table(pa.table({**columns, "text": texts}), path)
    assert peak_of(path, "256M", f"--where={column}!=short") < 256
    if kind == "distinct":
        assert peak_of(path, "384M", "--cluster=text") < 384
        assert needed(rocpr(path, "--cluster text --interval bootstrap --memory 384M")) > 384


@on_linux
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_thousand_classes_in_one_row_group_keep_the_budget(dtype):
    scores = np.random.default_rng(0).random((1000, 36_000), dtype) / 500
    columns = {f"p{index}": column for index, column in enumerate(scores)}
    table = pa.table({"label": np.arange(36_000) % 1000, **columns})
    pq.write_table(table, "classes.parquet", use_dictionary=False, compression="none")
    assert peak_of("classes.parquet", "320M") < 320


def test_blocks_that_text_has_shortened_keep_every_row_and_its_number(rocpr, monkeypatch):
    frame = frame_of(3000)
    frame.to_parquet("a.parquet", row_group_size=1100)
    np.savez("a.npz", label=frame.label, score=frame.score, site=np.array(frame.site, "U1"))
    flags = "--by site --print group,rows,auc"
    expected = rocpr(write(frame), flags).out
    monkeypatch.setattr(block, "_BLOCK_TEXT_BYTES", 300)
    assert rocpr("a.parquet", flags).out == rocpr("a.npz", flags).out == expected
    frame.loc[2500, "score"] = None
    frame.to_parquet("a.parquet", row_group_size=1100)
    assert rocpr("a.parquet", flags).refused("row 2501")


# Pools


def test_a_shelved_pool_gives_the_same_report(rocpr, monkeypatch):
    for day in range(2):
        (folder := Path(f"pool/day={day}")).mkdir(parents=True)
        frame_of(300, day).to_csv(folder / "a.csv", sep=";", decimal=",", index=False)
        frame_of(300, day + 2).to_json(folder / "b.json", orient="records")
        frame_of(300, day + 4).to_excel(folder / "c.xlsx", index=False)
        frame_of(300, day + 6).to_parquet(folder / "d.parquet")
        frame_of(300, day + 8).to_feather(folder / "e.feather")
        write("", folder / "f.csv")

    def report():
        ran = rocpr("pool --pool --by day -f json --mistakes wrong.csv")
        return ran.json, Path("wrong.csv").read_text()

    expected = report()
    shelve_everything(monkeypatch)
    assert report() == expected


def test_a_pool_asks_for_what_its_largest_document_needs(rocpr):
    for name, rows in ("a", 2_000_000), ("b", 4_000_000):
        write(f'{{"label": [{"0," * rows}1], "score": [{"0.5," * rows}1]}}', f"pool/{name}.json")
    ran = rocpr("pool --pool --memory 256M")
    assert needed(ran) > needed(rocpr("pool/a.json --memory 256M")) and "b.json" in ran.err


@pytest.mark.parametrize("flags", ["--pool", ""])
def test_too_many_files_are_refused_with_a_figure_that_is_enough(rocpr, monkeypatch, flags):
    monkeypatch.setattr(pool, "_SHARD_BYTES", 50 * MB * bool(flags))
    monkeypatch.setattr("rocpr_cli.analysis.result._TABLE_BYTES", 50 * MB)
    for seed in range(8):
        write(frame_of(50, seed), f"many/{seed}.csv")
    figure = needed(rocpr("many --print auc --memory 256M", flags))
    assert rocpr(f"many --print auc --memory {figure}M", flags).status == 0


# Batches


def test_a_shelved_batch_gives_the_same_reports(rocpr, monkeypatch):
    for seed in range(15):
        write(frame_of(100, seed), f"runs/{seed}.csv")
    names = ["r.html", "r.json", "r.csv", "r.md", "r.xml"]

    def reports():
        ran = rocpr("runs --by site --curve c.json --show", *(f"-o {name}" for name in names))
        assert ran.status == 0
        return ran, [Path(name).read_text("utf-8") for name in [*names, "c.json"]]

    expected = reports()
    shelve_everything(monkeypatch)
    made = []
    monkeypatch.setattr(budget, "ScratchFile", lambda: made.append(1) or ScratchFile())
    assert reports() == expected and made == [1]


def test_json_in_pieces_is_laid_out_as_a_whole(rocpr):
    frame = frame_of(9000).assign(site=np.arange(9000) % 450)
    ran = rocpr(write(frame), "--by site -f json")
    assert ran.out == json.dumps(ran.json, indent=2, ensure_ascii=False) + "\n"


def test_junit_in_pieces_is_laid_out_as_a_whole(rocpr):
    path = write(frame_of(9000).assign(site=np.arange(9000) % 450))
    ran = rocpr(path, path, "--by site --require auc>0.8 --require rows>1 -f junit")
    root = ElementTree.fromstring(ran.out)
    ElementTree.indent(root)
    assert ran.out.partition("\n")[2] == ElementTree.tostring(root, "unicode") + "\n"
    names = [case.get("name") for case in root.iter("testcase")]
    assert len(set(names)) == len(names) == int(root.get("tests")) == 2 * 2 * 451


@on_linux
def test_junit_takes_no_more_memory_for_more_gates():
    path = write(frame_of(20_000).assign(site=np.arange(20_000) % 4000))
    gates = [f"--require=rows<{bound}" for bound in range(30_000, 30_010)]
    one, ten = (
        peak_of(path, "256M", "--by=site", "--format=junit", *some) for some in (gates[:1], gates)
    )
    assert ten < one + 15


def test_shelved_values_can_go_to_another_process():
    values = {"a": ["1", "2"], "b": []}
    assert pickle.loads(pickle.dumps(DiskDict(ScratchFile(), values))) == values
