"""`--curve`: every threshold as CSV or Parquet, or a thinned curve as JSON for DVC's plots.

A `Trace` holds thresholds with their TP and FP counts. Its thresholds are sort keys, which
ascend from the most positive score.
"""

import json
from collections.abc import Iterator
from itertools import chain
from math import inf, isfinite, nan, nextafter
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.result import Result
from rocpr_cli.inputs.cells.arrays import Arrow, from_numpy, from_texts
from rocpr_cli.render.common import geometry
from rocpr_cli.render.formats.rows import escape_formula, varying_fields
from rocpr_cli.request.measures import IDENTITY_FIELDS, MEASURES
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.measures.trace import Trace
from rocpr_cli.support.threads import ordered_map

COLUMNS = ("threshold", "tp", "fp", "fn", "tn", "recall", "fpr", "precision", "f1", "j")
DVC_POINTS = 1000
# A Parquet row group is written once this many rows, or this many small tables, are waiting.
_ROW_GROUP_ROWS, _ROW_GROUP_TABLES = 1 << 17, 500


def threshold_tables(evaluation: Evaluation, for_spreadsheets: bool = False) -> Iterator[Any]:
    """Yield every result's thresholds as Arrow tables, one for each block of sorted rows.

    With `for_spreadsheets`, text that a spreadsheet would run as a formula is escaped.
    """
    results = [result for result in evaluation.results if result.thresholds]
    varying = varying_fields([result.identity for result in results])
    is_weighted = evaluation.settings.reweighted
    asked = (
        name.measure for name in evaluation.settings.measure if name.definition.kind == "point"
    )
    measures = list(dict.fromkeys((*COLUMNS, *asked)))
    for result in results:
        assert result.thresholds is not None
        names = [escape_formula(text) if for_spreadsheets else text for text in result.identity]
        for trace in _prepend_origin(result.thresholds()):
            zero_indices = from_numpy(np.zeros(len(trace.keys), np.int32))
            columns = [from_texts([names[index]]).take(zero_indices) for index in varying]
            columns += [
                _to_arrow(
                    _column(result, trace, name),
                    MEASURES[name].is_count and not is_weighted and name != "cost",
                )
                for name in measures
            ]
            yield pa.Table.from_arrays(
                columns, [*(IDENTITY_FIELDS[index] for index in varying), *measures]
            )


def _column(result: Result, trace: Trace, measure: str) -> Array:
    """Return a measure at each threshold. A ratio over zero is undefined, as in reports."""
    values = geometry.measure_along(result, trace, measure)
    return np.where(np.isinf(values), nan, values) if MEASURES[measure].is_ratio else values


def write_csv(evaluation: Evaluation, file: BinaryIO) -> None:
    from pyarrow import csv

    def as_csv(table: Any) -> tuple[list[str], Any]:
        sink = pa.BufferOutputStream()
        csv.write_csv(table, sink, csv.WriteOptions(include_header=False))
        return table.column_names, sink.getvalue()

    tables = threshold_tables(evaluation, for_spreadsheets=True)
    threads = min(evaluation.settings.jobs or 2, 4)
    for index, (names, lines) in enumerate(ordered_map(as_csv, tables, threads, threads)):
        if not index:
            file.write(",".join(names).encode() + b"\n")
        file.write(lines)


def write_parquet(evaluation: Evaluation, file: BinaryIO) -> None:
    from pyarrow.parquet import ParquetWriter

    tables = threshold_tables(evaluation)
    first = next(tables)
    text_columns = [name for name in first.column_names if name in IDENTITY_FIELDS]
    with ParquetWriter(file, first.schema, use_dictionary=text_columns) as writer:
        waiting: list[Any] = []
        for table in chain([first], tables):
            waiting.append(table)
            if len(waiting) >= _ROW_GROUP_TABLES or sum(map(len, waiting)) >= _ROW_GROUP_ROWS:
                writer.write_table(pa.concat_tables(waiting))
                waiting.clear()
        if waiting:
            writer.write_table(pa.concat_tables(waiting))


def write_dvc(evaluation: Evaluation, file: BinaryIO) -> None:
    """Write the ROC and precision-recall curves as JSON, for `dvc plots`.

    DVC merges the two lists row by row, so they have the same thresholds. Its viewers cannot read
    Infinity, so a curve starts at the nearest number that flags nothing, with the precision of the
    first step, and any other infinite threshold is null.
    """
    results = evaluation.results.with_curves()
    varying = varying_fields([result.identity for result in results])
    roc, precision_recall = [], []
    for result in results:
        identity = {IDENTITY_FIELDS[index]: result.identity[index] for index in varying}
        trace = geometry.thinned(geometry.curve_with_points(result), DVC_POINTS)
        start = (nextafter(trace.keys[0], -inf), 0.0, 0.0)
        trace = Trace(*map(np.append, start, trace))
        scores, fprs, recalls, precisions = (
            geometry.measure_along(result, trace, measure).tolist()
            for measure in ("threshold", "fpr", "recall", "precision")
        )
        precisions[0] = precisions[1]
        for score, fpr, recall, precision in zip(scores, fprs, recalls, precisions, strict=True):
            threshold = {"threshold": score if isfinite(score) else None}
            roc.append({**identity, "fpr": fpr, "tpr": recall, **threshold})
            precision_recall.append(
                {**identity, "precision": precision, "recall": recall, **threshold}
            )
    plots = {"roc": roc, "precision_recall": precision_recall}
    file.write(json.dumps(plots, allow_nan=False).encode() + b"\n")


def _prepend_origin(traces: Iterator[Trace]) -> Iterator[Trace]:
    """Yield the traces, starting with a threshold at which no row is predicted positive."""
    first = next(traces, None)
    if first is not None:
        start = (nan if first.keys[0] == -inf else -inf, 0.0, 0.0)
        yield Trace(*map(np.append, start, first))
        yield from traces


def _to_arrow(values: Array, is_whole: bool) -> Arrow:
    """Convert floats to Arrow integers if `is_whole`, and otherwise to floats with null for NaN."""
    if is_whole:
        return from_numpy(values.astype(np.int64))
    validity = pa.py_buffer(np.packbits(~np.isnan(values), bitorder="little"))
    return pa.Array.from_buffers(pa.float64(), len(values), [validity, pa.py_buffer(values)])


WRITERS = {".csv": write_csv, ".parquet": write_parquet, ".json": write_dvc}
