"""Turning the tables and arrays that the library is given into named columns.

The rest of rocpr knows columns only by name. So an array passed as an option, as in `weight=w`,
is added to the table as a column, and the option is replaced with that column's name.
"""

import os
from collections.abc import Iterator, Mapping, Sized
from itertools import chain, count
from numbers import Number
from typing import Any

import numpy as np

from rocpr_cli.inputs.cells.classes import class_key, is_missing_class, known_class_pair
from rocpr_cli.inputs.cells.vocabulary import label_rank
from rocpr_cli.request.conditions import strip_grouping
from rocpr_cli.request.settings import ROW_COLUMN_OPTIONS
from rocpr_cli.request.values import CandidateScoreColumn
from rocpr_cli.support.errors import UsageError

Columns = dict[Any, Any]

_ARRAY_KEYWORDS = (*ROW_COLUMN_OPTIONS, "by", "baseline", "baseline_score")


def columns_of_arrays(labels: Any, scores: Any) -> tuple[Columns, dict[str, Any]]:
    """Return the columns of one table, and the `label` and `score` options that name them.

    `scores` is one array, or several in a mapping or a table.
    """
    columns = _named_arrays(scores) if _has_names(scores) else {"score": scores}
    if "label" in columns:
        raise UsageError("a score cannot be named 'label'")
    names = tuple(map(CandidateScoreColumn if len(columns) > 1 else str, columns))
    return {"label": labels, **columns}, {"label": "label", "score": names}


def with_classes(
    scores: Any, classes: list[Any], options: Mapping[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """Return the scores and the options, given the class of each column of a matrix of scores.

    Of two classes, only the positive one's column is kept. A single column is the second class's.
    """
    names, resolved = list(map(str, classes)), dict(options)
    keys = list(map(class_key, names))
    if len(names) < 2 or len(set(keys)) < len(keys):
        raise UsageError("classes= takes two or more different classes")
    if len(names) == 2:
        pair = known_class_pair(keys)
        resolved.setdefault("positive", classes[0 if pair and keys[0] in pair.positive else 1])
    positive = class_key(str(resolved.get("positive")))
    if len(names) == 2 and positive in keys:
        other = 1 - keys.index(positive)
        if is_missing_class(keys[other]):  # a word such as None counts only if it is named
            resolved.setdefault("negative", classes[other])

    def by_class(matrix: Any) -> Any:
        array = np.asarray(matrix)
        if len(names) == 2 and array.ndim == 1:
            if positive != keys[1]:
                raise UsageError(
                    f"with classes=, a single column of scores is that of {names[1]!r}"
                )
            return matrix
        if array.ndim != 2 or array.shape[1] != len(names):
            raise UsageError(f"classes= needs a matrix of scores with {len(names)} columns")
        columns = dict(zip(names, array.T, strict=True))
        if hasattr(matrix, "iloc"):  # Series keep the index, which is checked against the labels'
            columns = {name: matrix.iloc[:, position] for position, name in enumerate(names)}
        return columns if len(names) > 2 else columns[names[0 if positive == keys[0] else 1]]

    for keyword in ("baseline", "baseline_score"):
        if _is_array(resolved.get(keyword)):
            resolved[keyword] = by_class(resolved[keyword])
    scores = by_class(scores)
    if len(names) > 2:
        scores = {f"score class={name}": column for name, column in scores.items()}
    return scores, resolved


def columns_of_table(data: Any) -> Columns:
    """Return the columns of a pandas DataFrame, a mapping, or any table that Arrow can read.

    A DataFrame's named index levels count as columns.
    """
    if hasattr(data, "iloc") and data.ndim == 2:
        if not data.columns.is_unique:
            raise UsageError("the DataFrame's column names repeat")
        columns = dict(data.items())
        for name in data.index.names:
            if name is not None and name not in data:
                columns[name] = data.index.get_level_values(name)
        return columns
    if isinstance(data, Mapping):
        return dict(data)
    if _is_table(data):
        import pyarrow as pa

        table = pa.table(data)
        return dict(zip(table.column_names, table.columns, strict=True))
    raise UsageError("expected a path, a DataFrame, a dict of columns, or labels and scores")


def refuse_arrays(options: Mapping[str, Any]) -> None:
    """Raise UsageError if an option is an array. For use when the data is in a file.

    Nothing would show that the array's items are in the order of the file's rows.
    """
    for keyword in _ARRAY_KEYWORDS:
        value: Any = options.get(keyword)
        if any(map(_is_array, value if keyword == "by" and _is_list(value) else [value])):
            raise UsageError(f"{keyword}= takes an array only beside data in memory, not a file")


def refuse_numbers(options: Mapping[str, Any]) -> None:
    """Raise UsageError for an option such as `weight=2`. For use with arrays of labels and scores.

    The number would be taken for a column's position, and so for the scores.
    """
    for keyword in ROW_COLUMN_OPTIONS:
        if isinstance(options.get(keyword), Number):
            raise UsageError(f"{keyword}= takes an array, with an item for each row")


def with_arrays(columns: Columns, options: Mapping[str, Any]) -> tuple[Columns, dict[str, Any]]:
    """Return the columns with each array option added, and the options with names for arrays."""
    columns, resolved = dict(columns), dict(options)
    for keyword in _ARRAY_KEYWORDS:
        value: Any = resolved.get(keyword)
        if keyword == "by" and _is_list(value) and not _is_column_of_values(value, columns):
            resolved["by"] = [name for item in value for name in _add_slice_columns(columns, item)]
        elif keyword == "by" and _is_array(value):
            resolved["by"] = list(_add_slice_columns(columns, value))
        elif _is_array(value):
            resolved[keyword] = _add_option_columns(columns, value, keyword)
    if _is_array(options.get("baseline")):
        if options.get("unpaired") or options.get("baseline_score") is not None:
            raise UsageError("an array as baseline= cannot be used with unpaired or baseline_score")
        resolved["baseline_score"] = resolved.pop("baseline")
    return columns, resolved


def _add_option_columns(columns: Columns, value: Any, keyword: str) -> str:
    """Add an option's arrays to `columns`, and return the new column's name.

    Only a baseline may have several arrays, one for each class. A pattern then names them all.
    """
    name = keyword.removesuffix("_score")
    arrays = _named_arrays(value) if _has_names(value) else {name: value}
    if len(arrays) == 1:
        ((array_name, array),) = arrays.items()
        return _add_column(columns, array_name if name == "baseline" else name, array)
    if name != "baseline" or not arrays:
        raise UsageError(f"{keyword}= takes one array, not {len(arrays)}")
    for array_name, array in arrays.items():
        _add_column(columns, f"baseline class={array_name}", array)
    return "baseline class=*"


def _add_slice_columns(columns: Columns, value: Any) -> Iterator[Any]:
    """Add the arrays of one `by=` item to `columns`, and yield their names. A name passes as is."""
    if not _is_array(value):
        yield value
        return
    default_name = str(getattr(value, "name", None) or "group")
    arrays = _named_arrays(value) if _has_names(value) else {default_name: value}
    for name, array in arrays.items():
        if hasattr(array, "iloc") and array.equals(columns.get(name)):
            yield name  # the table has this Series already
        else:
            yield _add_column(columns, name, array)


def _add_column(columns: Columns, name: str, array: Any) -> str:
    """Add an array and return its name, changed if taken or if it reads as a position or label."""
    if name.isdecimal() or label_rank(name) > 1:
        name = f"given_{name}"
    taken = set(map(str, columns))
    candidates = chain([name], (f"{name}_{number}" for number in count(2)))
    name = next(candidate for candidate in candidates if candidate not in taken)
    columns[name] = array
    return name


def _is_column_of_values(items: Any, columns: Columns) -> bool:
    """Return whether a `by=` list holds each row's slice, rather than several columns."""
    if any(map(_is_array, items)):
        return False
    names = set(map(str, columns))
    if all(isinstance(item, str) and {item, strip_grouping(item)} & names for item in items):
        return False
    lengths = {len(column) for column in columns.values() if isinstance(column, Sized)}
    return len(items) in lengths or len(items) > len(columns)


def _named_arrays(arrays: Any) -> Columns:
    """Return the arrays of a mapping or a table, with their names as text."""
    mapping = arrays if hasattr(arrays, "keys") else columns_of_table(arrays)
    columns = {str(name): mapping[name] for name in mapping.keys()}  # noqa: SIM118
    if len(columns) < len(mapping.keys()):
        raise UsageError("the names of the arrays repeat")
    return columns


def _has_names(value: Any) -> bool:
    """Return whether a value is a mapping or a table. A Series has keys too, but is one array."""
    is_keyed = callable(getattr(value, "keys", None)) and getattr(value, "ndim", 2) == 2
    return is_keyed or _is_table(value)


def _is_table(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "__arrow_c_stream__")


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def _is_array(value: Any) -> bool:
    return isinstance(value, Sized) and not isinstance(value, str | bytes | os.PathLike)
