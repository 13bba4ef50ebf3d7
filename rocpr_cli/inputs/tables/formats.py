"""Opening a file as a table, by what it holds and not by its name."""

import re

from rocpr_cli.inputs.files.revisions import Assumptions, until_settled
from rocpr_cli.inputs.files.sources import Source, are_arrays
from rocpr_cli.inputs.files.text import HEAD_BYTES, Text
from rocpr_cli.inputs.tables.delimited import DelimitedTable, is_one_list
from rocpr_cli.inputs.tables.derived import with_labelled_scores
from rocpr_cli.inputs.tables.layout import EmptyFile
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.budget import IN_FLIGHT, Budget
from rocpr_cli.support.errors import InputError

_EXPORT = "data file, which rocpr does not read; export it as CSV or Parquet"
_NOT_TABLES = {
    rb"version https://git-lfs": "this is a Git LFS pointer, and not the data; run git lfs pull",
    rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": f"this is a SAS {_EXPORT}",
    rb"\$FL[23]": f"this is an SPSS {_EXPORT}",
    rb"<stata_dta>|[n-s][\x01\x02]\x01": f"this is a Stata {_EXPORT}",
    rb"RD[XAB][23]\n|X\n\x00\x00\x00[\x02\x03]": f"this is an R {_EXPORT}",
}
_ARFF = rb"(?i)(?:\xef\xbb\xbf)?(?:\s*+%[^\r\n]*+)*+\s*@relation\s"


def open_table(source: Source, settings: Settings, budget: Budget) -> Table:
    try:
        table = with_labelled_scores(_open_source(source, settings, budget))
    except InputError:
        if source.stamp:
            source.stamp.verify()
        raise
    table.stamp = source.stamp
    return table


def _open_source(source: Source, settings: Settings, budget: Budget) -> Table:
    with source.open() as stream:
        start = stream.read(HEAD_BYTES)
    if start.startswith(b"PAR1\x15"):
        from rocpr_cli.inputs.tables.parquet import ParquetTable

        return ParquetTable(source, settings.decimal, budget.threads).with_structs()
    if start.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
        from rocpr_cli.inputs.tables.columnar import FeatherTable

        return FeatherTable(source, settings.decimal, budget).with_structs()
    if start.startswith(b"\x93NUMPY") or (start.startswith(b"PK\x03\x04") and _is_npz(source)):
        from rocpr_cli.inputs.tables.npy import NumpyTable

        return NumpyTable(source, settings, is_archive=start.startswith(b"PK"))
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from rocpr_cli.inputs.tables.workbook import WorkbookTable

        return WorkbookTable(source, settings, budget)
    for signature, cause in _NOT_TABLES.items():
        if re.match(signature, start):
            raise InputError(source.title, cause)
    if not start:
        raise EmptyFile(source.title, "the file is empty")
    text = Text(source, start, settings.encoding)

    def attempt(assumptions: Assumptions) -> Table:
        revised = text.with_facts(assumptions.file(text.title))
        try:
            return _open_text(revised, settings, budget)
        except InputError as error:
            raise with_encoding_hint(error, revised.guess) from None

    return until_settled(text.title, attempt, Assumptions())


def _is_npz(source: Source) -> bool:
    from zipfile import ZipFile

    source.make_seekable()
    with source.open() as stream:
        return are_arrays(ZipFile(stream).namelist())


def with_encoding_hint(error: InputError, guess: str | None) -> InputError:
    if guess is None or "--encoding" in error.cause:
        return error
    cause = f"{error.cause.rstrip('.')}. The text was read as {guess}, a guess; see --encoding"
    return type(error)(error.file, cause, error.place)


def _open_text(text: Text, settings: Settings, budget: Budget) -> Table:
    opening = next(text.pieces(HEAD_BYTES), b"")
    if re.match(_ARFF, opening):
        from rocpr_cli.inputs.tables.arff import ArffTable

        return ArffTable(text, settings.decimal)
    if not settings.delimiter and opening.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in b"{[`/":
        from rocpr_cli.inputs.tables import json_tables

        if (start := json_tables.json_start(opening)) is not None:
            lines = opening if json_tables.has_line_end(opening, start) else text.read(0, 1 << 24)
            if json_tables.is_json_lines(lines[start:]):
                return json_tables.JsonLinesTable(text, start, settings.decimal)
            size = peak = 0
            for piece in text.pieces(1 << 20):
                size += len(piece)
                peak += json_tables.document_bytes(piece)
            purpose = "reading a JSON document (JSON Lines would stream)"
            budget.reserve(text.title, purpose, peak - IN_FLIGHT)
            return json_tables.JsonTable(text, text.read(start, size), start, settings.decimal)
    is_list = settings.positive_scores is not None and is_one_list(text, settings.decimal)
    return DelimitedTable(text, settings, is_list)
