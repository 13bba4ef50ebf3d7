"""Named tuples of arrays, however nested, treated as tables with a row for each slice."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from rocpr_cli.stats.core.segments import NOWHERE, Array

Columns = TypeVar("Columns")


def map_columns(change: Callable[[Array], Any], columns: Columns) -> Columns:
    """Whatever is not an array is the same for every row, and stays as it is."""
    changed: Columns = _mapped(change, columns, {})
    return changed


def _mapped(change: Callable[[Array], Any], part: Any, done: dict[int, Any]) -> Any:
    """One array often stands in several places, and `done` keeps it one."""
    if isinstance(part, np.ndarray):
        if id(part) not in done:
            done[id(part)] = change(part)
        return done[id(part)]
    if isinstance(part, tuple):
        return tuple.__new__(type(part), [_mapped(change, one, done) for one in part])
    if isinstance(part, dict):
        return {key: _mapped(change, value, done) for key, value in part.items()}
    return part


def take(columns: Columns, rows: Array | slice | int) -> Columns:
    return map_columns(lambda values: values[rows], columns)


def take_or_nan(columns: Columns, rows: Array) -> Columns:
    """A row that is NOWHERE is undefined."""
    return blank(take(columns, rows), rows == NOWHERE)


def blank(columns: Columns, is_undefined: Array) -> Columns:
    if not is_undefined.any():
        return columns
    return map_columns(lambda values: np.where(is_undefined, np.nan, values.T).T, columns)


def choose(mask: Array, chosen: Columns, otherwise: Columns) -> Columns:
    """Row by row, between two tables of one shape."""
    picked: Any
    if isinstance(chosen, tuple) and isinstance(otherwise, tuple):
        parts = [choose(mask, *pair) for pair in zip(chosen, otherwise, strict=True)]
        picked = tuple.__new__(type(chosen), parts)
    else:
        picked = np.where(mask, np.asarray(chosen), np.asarray(otherwise))
    return picked  # type: ignore[no-any-return]


def row_of(columns: Columns, row: int) -> Columns:
    """With plain numbers in place of the arrays."""
    return map_columns(lambda values: values.item(row), columns)


def concatenate(tables: Sequence[Columns]) -> Columns:
    joined: Any = tables[0]
    if len(tables) > 1 and isinstance(joined, np.ndarray):
        joined = np.concatenate(tables)  # type: ignore[arg-type]
    elif len(tables) > 1 and isinstance(joined, tuple):
        parts: Any = zip(*tables, strict=True)
        joined = tuple.__new__(type(joined), [concatenate(part) for part in parts])
    return joined  # type: ignore[no-any-return]
