"""`--mistakes`: the worst false positives and false negatives, with the input's own columns."""

import csv
import io
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.result import ResultTable
from rocpr_cli.inputs.cells.arrays import Arrow, from_numpy, from_texts, is_text, texts_of
from rocpr_cli.render.formats.rows import escape_formula, varying_fields
from rocpr_cli.request.measures import IDENTITY_FIELDS


def as_table(evaluation: Evaluation) -> Any:
    """Return the mistakes of all results as one Arrow table.

    A column that a file lacks is null there, and one whose type differs between files becomes text.
    """
    parts = list(_columns_by_result(evaluation, is_typed=True))
    columns = {}
    for name in dict.fromkeys(name for part in parts for name in part):
        chunks = [part[name] for part in parts if name in part]
        if len({chunk.type for chunk in chunks}) > 1:
            chunks = [from_texts(texts_of(chunk)) for chunk in chunks]
        column_type, remaining = chunks[0].type, iter(chunks)
        filled = [
            next(remaining) if name in part else pa.nulls(len(part["line"]), column_type)
            for part in parts
        ]
        columns[name] = pa.chunked_array(filled)
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def write_parquet(evaluation: Evaluation, file: BinaryIO) -> None:
    from pyarrow.parquet import write_table

    write_table(as_table(evaluation), file)


def write_csv(evaluation: Evaluation, file: BinaryIO) -> None:
    names = list(
        dict.fromkeys(
            name for part in _columns_by_result(evaluation, is_typed=False) for name in part
        )
    )
    text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(escape_formula, names))
    for part in _columns_by_result(evaluation, is_typed=False):
        blank = [""] * len(part["line"])
        columns = (
            map(escape_formula, texts_of(part[name])) if name in part else blank for name in names
        )
        writer.writerows(zip(*columns, strict=True))
    text.detach()  # flushes, and leaves `file` open for the caller


def _columns_by_result(evaluation: Evaluation, is_typed: bool) -> Iterator[dict[str, Arrow]]:
    """Yield each result's mistakes as columns by name.

    With `is_typed`, scores that the input held as text become numbers.
    """
    tables = [table for table in evaluation.results.tables if table.mistakes]
    varying = varying_fields([table.identity for table in tables])
    for table in tables:
        yield _mistake_columns(table, varying, is_typed)


def _mistake_columns(table: ResultTable, varying: list[int], is_typed: bool) -> dict[str, Arrow]:
    """Return one result's mistakes, led by the `IDENTITY_FIELDS` at the indices `varying`."""
    assert table.mistakes is not None
    rows, false_positives, false_negatives = table.mistakes
    order = np.append(false_positives, false_negatives)
    columns = {
        IDENTITY_FIELDS[index]: from_texts([table.identity[index]] * len(order))
        for index in varying
    }
    columns["mistake"] = from_texts(["fp"] * len(false_positives) + ["fn"] * len(false_negatives))
    columns["line"] = from_numpy(rows.lines[order])
    for name, cells in rows.cells.items():
        if is_typed and name in rows.numbers and is_text(cells.type):
            cells = from_numpy(rows.numbers[name])
        columns[f"{name} (input)" if name in columns else name] = cells.take(from_numpy(order))
    return columns


WRITERS = {".csv": write_csv, ".parquet": write_parquet}
