"""Table operations on nested named tuples of arrays.

The arrays are the columns, and are indexed along their first axis, most often by slice. A field
that is not an array holds for every row.
"""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np

from rocpr_cli.stats.core.segments import NOWHERE, Array

Columns = TypeVar("Columns")


def map_columns(function: Callable[[Array], Any], columns: Columns) -> Columns:
    """Apply `function` to every array in a nested tuple or dict, and keep the other fields."""
    changed: Columns = _mapped(function, columns, {})
    return changed


def _mapped(function: Callable[[Array], Any], node: Any, result_by_id: dict[int, Any]) -> Any:
    """Recurse for `map_columns`. An array that appears in several places is mapped only once."""
    if isinstance(node, np.ndarray):
        if id(node) not in result_by_id:
            result_by_id[id(node)] = function(node)
        return result_by_id[id(node)]
    if isinstance(node, tuple):
        fields = [None if item is None else _mapped(function, item, result_by_id) for item in node]
        return tuple.__new__(type(node), fields)
    if isinstance(node, dict):
        return {key: _mapped(function, value, result_by_id) for key, value in node.items()}
    return node


def take(columns: Columns, rows: Array | slice | int) -> Columns:
    """Index every column by `rows`."""
    return map_columns(itemgetter(rows), columns)


def take_or_nan(columns: Columns, rows: Array) -> Columns:
    """Index every column by `rows`, giving NaN where the index is NOWHERE."""
    return nan_where(take(columns, rows), rows == NOWHERE)


def nan_where(columns: Columns, is_undefined: Array) -> Columns:
    """Return the columns with NaN in the rows where `is_undefined` is true."""
    if not is_undefined.any():
        return columns
    return map_columns(lambda values: np.where(is_undefined, np.nan, values.T).T, columns)


def choose(mask: Array, chosen: Columns, otherwise: Columns) -> Columns:
    """Take each row from `chosen` where `mask` is true, else from `otherwise`, like `np.where`."""
    picked: Any
    if isinstance(chosen, tuple) and isinstance(otherwise, tuple):
        fields = [choose(mask, *pair) for pair in zip(chosen, otherwise, strict=True)]
        picked = tuple.__new__(type(chosen), fields)
    else:
        picked = np.where(mask, np.asarray(chosen), np.asarray(otherwise))
    return picked  # type: ignore[no-any-return]


def row_of(columns: Columns, row: int) -> Columns:
    """Return one row, with a Python number in place of each array."""
    return map_columns(lambda values: values.item(row), columns)


def concatenate(tables: Sequence[Columns]) -> Columns:
    """Join tables of the same structure end to end. Fields that are not arrays are the first's."""
    joined: Any = tables[0]
    if len(tables) > 1 and isinstance(joined, np.ndarray):
        joined = np.concatenate(tables)  # type: ignore[arg-type]
    elif len(tables) > 1 and isinstance(joined, tuple):
        by_field: Any = zip(*tables, strict=True)
        joined = tuple.__new__(type(joined), [concatenate(columns) for columns in by_field])
    return joined  # type: ignore[no-any-return]


def stack(tables: Sequence[Columns]) -> Columns:
    """Join tables of the same structure and length along a new first axis."""
    return concatenate([map_columns(lambda values: values[None], table) for table in tables])
