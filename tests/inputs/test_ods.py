"""OpenDocument sheets, whose errors and merged cells are written as LibreOffice writes them."""

import io
from zipfile import ZipFile

from conftest import write

NAMESPACES = " ".join(
    f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{prefix}:1.0"'
    for prefix in ("office", "table", "text")
)
EMPTY, COVERED = "<table:table-cell/>", "<table:covered-table-cell/>"
ERROR = (
    '<table:table-cell office:value-type="string" office:string-value=""'
    ' calcext:value-type="error"><text:p>#DIV/0!</text:p></table:table-cell>'
)


def cell(value, rows=1):
    span = f'table:number-rows-spanned="{rows}"' if rows > 1 else ""
    if not isinstance(value, str):
        return f'<table:table-cell {span} office:value-type="float" office:value="{value}"/>'
    if value.startswith("<"):
        return value
    text = f'office:value-type="string"><text:p>{value}</text:p>'
    return f"<table:table-cell {span} {text}</table:table-cell>"


def row(*values, repeats=1):
    cells = "".join(map(cell, values))
    return f'<table:table-row table:number-rows-repeated="{repeats}">{cells}</table:table-row>'


def ods(**sheets):
    tables = "".join(
        f'<table:table table:name="{name}">{"".join(rows)}</table:table>'
        for name, rows in sheets.items()
    )
    with ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        root = f'office:document-content {NAMESPACES} xmlns:calcext="urn:calcext"'
        archive.writestr("content.xml", f"<{root}>{tables}</office:document-content>")
    return write(content.getvalue(), "book.ods")


TOP, BOTTOM = [row("label", "score"), row(1, 0.9), row(0, 0.6)], [row(1, 0.4), row(0, 0.1)]


def test_an_empty_row_is_skipped(rocpr):
    assert rocpr(ods(S=[*TOP, row(EMPTY, EMPTY), *BOTTOM]), "--print auc,rows").rows == [[0.75, 4]]


def test_a_row_of_errors_is_missing(rocpr):
    path = ods(S=[*TOP, row(ERROR, ERROR), *BOTTOM])
    assert rocpr(path).refused("row 4", "--drop-missing")
    assert rocpr(path, "--drop-missing --print auc,dropped").rows == [[0.75, 1]]


def test_a_merged_cell_stands_for_its_rows_and_an_empty_one_for_none(rocpr):
    margin = '<table:table-cell table:number-columns-repeated="2"/>'
    data = [
        row(EMPTY, repeats=3),
        row(margin, "site", "label", "score"),
        row(margin, cell("a", rows=3), cell(1, rows=2), 0.9),
        row(margin, COVERED, COVERED, 0.4),
        row(margin, COVERED, cell(0, rows=2), 0.6),
        row(margin, EMPTY, COVERED, 0.1),
    ]
    path = ods(Notes=[row(EMPTY, EMPTY, cell("draft", rows=9))], Data=data)
    assert rocpr(path, "--print auc,positives,rows").rows == [[0.75, 2, 4]]
    assert rocpr(path, "--where site=a --print auc,rows").rows == [[0.5, 3]]
