"""Cells that hold objects: Spark ML's vectors, and Hugging Face's lists of labelled scores."""

import json
import re
from ast import literal_eval
from collections.abc import Collection
from typing import Any

from rocpr_cli.inputs.cells.arrays import text_of
from rocpr_cli.support import limits

# What `literal_eval` cannot read in a repr: `np.float32(0.5)`, and a bare `nan` or `inf`.
_NUMPY_NUMBER = re.compile(r"np\.float\d+\(([^()]*)\)|(?<=: )(nan|-?inf)(?=[,}])")


def is_spark_vector(keys: Collection[str]) -> bool:
    """Return whether an object with these field names is a dense or sparse Spark vector."""
    return set(keys) in ({"type", "values"}, {"type", "size", "indices", "values"})


def dense_values(vector: dict[str, Any]) -> Any:
    """Return a Spark vector's values, with zeros filled in. A malformed one is returned as is."""
    if vector.get("indices") is None:
        return vector["values"]
    try:
        value_by_index = dict(zip(vector["indices"], vector["values"], strict=True))
        size = min(vector["size"], limits.COLUMNS + 1)  # enough to be refused as scores
        return [value_by_index.get(index, 0.0) for index in range(size)]
    except (TypeError, ValueError):
        return vector


def scores_by_label(items: Any) -> dict[str, str] | None:
    """Convert `[{"label": "A", "score": 0.9}, ...]` to `{"A": "0.9", ...}`, or return None."""
    if not isinstance(items, list):
        return None
    if not all(isinstance(item, dict) and item.keys() == {"label", "score"} for item in items):
        return None
    scores = {text_of(item["label"]): text_of(item["score"]) for item in items}
    return scores if len(scores) == len(items) else None


def parse_labelled_scores(cell: str) -> dict[str, str] | None:
    """Return `scores_by_label` of a cell that holds the list as JSON or as a Python repr."""
    try:
        if "'label'" in cell:
            items = literal_eval(_NUMPY_NUMBER.sub(r"'\1\2'", cell.strip()))
        else:
            items = json.loads(cell)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
    is_batch_of_one = isinstance(items, list) and len(items) == 1 and isinstance(items[0], list)
    return scores_by_label(items[0] if is_batch_of_one else items)
