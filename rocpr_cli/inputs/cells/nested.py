"""Cells that hold objects: Spark's vectors, and lists of labelled scores."""

import json
import re
from ast import literal_eval
from collections.abc import Collection
from typing import Any

from rocpr_cli.inputs.cells.arrays import text_of
from rocpr_cli.support import limits

_NUMPY_NUMBER = re.compile(r"np\.float\d+\(([^()]*)\)|(?<=: )(nan|-?inf)(?=[,}])")


def is_spark_vector(keys: Collection[str]) -> bool:
    return set(keys) in ({"type", "values"}, {"type", "size", "indices", "values"})


def dense_values(vector: dict[str, Any]) -> Any:
    """A sparse vector leaves its zeros out. One that makes no sense is returned as it is."""
    if vector.get("indices") is None:
        return vector["values"]
    try:
        filled = dict(zip(vector["indices"], vector["values"], strict=True))
        return [filled.get(index, 0.0) for index in range(min(vector["size"], limits.COLUMNS))]
    except (TypeError, ValueError):
        return vector


def scores_by_label(items: Any) -> dict[str, str] | None:
    """From `[{"label": "A", "score": 0.9}, ...]`; None for anything else."""
    if not isinstance(items, list):
        return None
    if not all(isinstance(item, dict) and item.keys() == {"label", "score"} for item in items):
        return None
    scores = {text_of(item["label"]): text_of(item["score"]) for item in items}
    return scores if len(scores) == len(items) else None


def parse_labelled_scores(cell: str) -> dict[str, str] | None:
    """The same from a cell's text, as JSON or Python writes it."""
    try:
        if "'label'" in cell:
            items = literal_eval(_NUMPY_NUMBER.sub(r"'\1\2'", cell.strip()))
        else:
            items = json.loads(cell)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
    is_batch_of_one = isinstance(items, list) and len(items) == 1 and isinstance(items[0], list)
    return scores_by_label(items[0] if is_batch_of_one else items)
