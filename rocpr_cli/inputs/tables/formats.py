"""Recognize a file's format from its content, never its name, and open it as a `Table`."""

import re

from rocpr_cli.inputs.files.revisions import Assumptions, retry_with_revisions
from rocpr_cli.inputs.files.sources import Source, is_npz_archive
from rocpr_cli.inputs.files.text import HEAD_BYTES, Text
from rocpr_cli.inputs.tables.delimited import DelimitedTable, is_number_list
from rocpr_cli.inputs.tables.derived import with_labelled_scores
from rocpr_cli.inputs.tables.layout import EmptyFile
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.budget import IN_FLIGHT_BYTES, Budget
from rocpr_cli.support.errors import InputError

_EXPORT_ADVICE = "data file, which rocpr does not read; export it as CSV or Parquet"
# The first bytes of formats that are not supported, each with its error message.
_UNSUPPORTED = {
    rb"version https://git-lfs": "this is a Git LFS pointer, and not the data; run git lfs pull",
    rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": f"this is a SAS {_EXPORT_ADVICE}",
    rb"\$FL[23]": f"this is an SPSS {_EXPORT_ADVICE}",
    rb"<stata_dta>|[n-s][\x01\x02]\x01": f"this is a Stata {_EXPORT_ADVICE}",
    rb"RD[XAB][23]\n|X\n\x00\x00\x00[\x02\x03]": f"this is an R {_EXPORT_ADVICE}",
}
# Even with no rows these have a header, so that a pool must not skip one as an empty shard.
_NEVER_EMPTY = (".parquet", ".pq", ".feather", ".arrow", ".npy", ".npz", ".xlsx", ".gz", ".zst")
_ARFF = rb"(?i)(?:\xef\xbb\xbf)?(?:\s*+%[^\r\n]*+)*+\s*@relation\s"


def open_table(source: Source, settings: Settings, budget: Budget) -> Table:
    """Open one file as the `Table` subclass for its format, or raise `InputError`."""
    try:
        table = with_labelled_scores(_open_source(source, settings, budget))
    except InputError:
        if source.stamp:
            source.stamp.verify()  # if the file changed, report that instead
        raise
    table.stamp = source.stamp
    return table


def _open_source(source: Source, settings: Settings, budget: Budget) -> Table:
    """Choose a binary format by the file's magic bytes, or else open it as text."""
    with source.open() as stream:
        head = stream.read(HEAD_BYTES)
    if head.startswith(b"PAR1\x15"):
        from rocpr_cli.inputs.tables.parquet import ParquetTable

        return ParquetTable(source, settings.decimal, budget).with_struct_columns()
    if head.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
        from rocpr_cli.inputs.tables.columnar import FeatherTable

        return FeatherTable(source, settings.decimal, budget).with_struct_columns()
    if head.startswith(b"\x93NUMPY") or (head.startswith(b"PK\x03\x04") and _is_npz(source)):
        from rocpr_cli.inputs.tables.npy import NumpyTable

        return NumpyTable(source, settings, is_archive=head.startswith(b"PK"))
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):  # zip (.xlsx, .ods) or OLE (.xls)
        from rocpr_cli.inputs.tables.workbook import WorkbookTable

        return WorkbookTable(source, settings, budget)
    for signature, cause in _UNSUPPORTED.items():
        if re.match(signature, head):
            raise InputError(source.title, cause)
    if not head and source.title.lower().endswith(_NEVER_EMPTY):
        raise InputError(source.title, "the file is empty, so it was never written to its end")
    if not head:
        raise EmptyFile(source.title, "the file is empty")
    is_one_of_several = any(
        (settings.pool, settings.has_run_files, settings.truth, settings.baseline, settings.tune_on)
    )
    text = Text(source, head, settings.encoding, is_one_of_several)

    def attempt(assumptions: Assumptions) -> Table:
        revised = text.with_facts(assumptions.file(text.title))
        try:
            return _open_text(revised, settings, budget)
        except InputError as error:
            raise with_encoding_hint(error, revised.guess) from None

    # A file that starts as ASCII may turn out to need another encoding, and so another attempt.
    return retry_with_revisions(text.title, attempt, Assumptions())


def _is_npz(source: Source) -> bool:
    from zipfile import ZipFile

    source.make_seekable()
    with source.open() as stream:
        return is_npz_archive(ZipFile(stream).namelist())


def _open_text(text: Text, settings: Settings, budget: Budget) -> Table:
    """Open a text file as ARFF, JSON Lines or a JSON document, or else as delimited text."""
    head = next(text.pieces(HEAD_BYTES), b"")
    if re.match(_ARFF, head):
        from rocpr_cli.inputs.tables.arff import ArffTable

        return ArffTable(text, settings.decimal)
    if not settings.delimiter and head.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in b"{[`/":
        from rocpr_cli.inputs.tables import json_tables

        if (start := json_tables.json_start(head)) is not None:
            lines = head if json_tables.has_line_end(head, start) else text.read(0, 1 << 24)
            if json_tables.is_json_lines(lines[start:]):
                return json_tables.JsonLinesTable(text, start, settings.decimal)
            size = peak_memory = 0
            for piece in text.pieces(1 << 20):
                size += len(piece)
                peak_memory += json_tables.parsing_memory(piece)
            purpose = "reading a JSON document (JSON Lines would stream)"
            budget.reserve(text.title, purpose, peak_memory - IN_FLIGHT_BYTES)
            return json_tables.JsonTable(text, text.read(start, size), start, settings.decimal)
    is_list = settings.positive_scores is not None and is_number_list(text, settings.decimal)
    return DelimitedTable(text, settings, is_list)


def with_encoding_hint(error: InputError, guess: str | None) -> InputError:
    """Return the error with a pointer to --encoding added, if the encoding was a `guess`."""
    if guess is None or "--encoding" in error.cause:
        return error
    cause = f"{error.cause.rstrip('.')}. The text was read as {guess}, a guess; see --encoding"
    return type(error)(error.file, cause, error.place)
