"""The library's tables and arrays as named columns, and the options that name them."""

import os
from collections.abc import Iterator, Mapping, Sized
from itertools import chain, count
from numbers import Number
from typing import Any

from rocpr_cli.inputs.cells.vocabulary import label_rank
from rocpr_cli.request.conditions import column_of
from rocpr_cli.request.values import OneOfSeveral
from rocpr_cli.support.errors import UsageError

Columns = dict[Any, Any]

_ARRAY_KEYWORDS = ("weight", "count", "cluster", "predicted", "by", "baseline", "baseline_score")


def of_labels_and_scores(labels: Any, scores: Any) -> tuple[Columns, dict[str, Any]]:
    """One table, and the options that say which of its columns is which."""
    columns = _by_name(scores) if _has_names(scores) else {"score": scores}
    if "label" in columns:
        raise UsageError("a score cannot be named 'label'")
    names = tuple(map(OneOfSeveral if len(columns) > 1 else str, columns))
    return {"label": labels, **columns}, {"label": "label", "score": names}


def of_table(data: Any) -> Columns:
    """The columns of a pandas DataFrame, a mapping, or any table that Arrow can read."""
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
    """Nothing shows that an array's items are in the order of a file's rows."""
    for keyword in _ARRAY_KEYWORDS:
        value: Any = options.get(keyword)
        if any(map(_is_array, value if keyword == "by" and _is_list(value) else [value])):
            raise UsageError(f"{keyword}= takes an array only beside data in memory, not a file")


def refuse_numbers(options: Mapping[str, Any]) -> None:
    """Beside labels and scores, `weight=2` would be taken for the position of the scores."""
    for keyword in ("weight", "count", "cluster"):
        if isinstance(options.get(keyword), Number):
            raise UsageError(f"{keyword}= takes an array, with an item for each row")


def with_arrays(columns: Columns, options: Mapping[str, Any]) -> tuple[Columns, dict[str, Any]]:
    """Each array among the options becomes a column, and its option names that column."""
    columns, named = dict(columns), dict(options)
    for keyword in _ARRAY_KEYWORDS:
        value: Any = named.get(keyword)
        if keyword == "by" and _is_list(value) and not _holds_values(value, columns):
            named["by"] = [name for item in value for name in _added_slices(columns, item)]
        elif keyword == "by" and _is_array(value):
            named["by"] = list(_added_slices(columns, value))
        elif _is_array(value):
            named[keyword] = _added_as(columns, value, keyword)
    if _is_array(options.get("baseline")):
        if options.get("unpaired") or options.get("baseline_score") is not None:
            raise UsageError("an array as baseline= cannot be used with unpaired or baseline_score")
        named["baseline_score"] = named.pop("baseline")
    return columns, named


def _added_as(columns: Columns, value: Any, keyword: str) -> str:
    """The name of the column that this adds, or the pattern of a baseline's several."""
    name = keyword.removesuffix("_score")
    arrays = _by_name(value) if _has_names(value) else {name: value}
    if len(arrays) == 1:
        ((own, array),) = arrays.items()
        return _added(columns, own if name == "baseline" else name, array)
    if name != "baseline" or not arrays:
        raise UsageError(f"{keyword}= takes one array, not {len(arrays)}")
    for own, array in arrays.items():
        _added(columns, f"baseline class={own}", array)
    return "baseline class=*"


def _added_slices(columns: Columns, value: Any) -> Iterator[Any]:
    """The names of the columns that this adds. What is a name already stays as it is."""
    if not _is_array(value):
        yield value
        return
    alone = str(getattr(value, "name", None) or "group")
    for name, array in (_by_name(value) if _has_names(value) else {alone: value}).items():
        if hasattr(array, "iloc") and array.equals(columns.get(name)):
            yield name
        else:
            yield _added(columns, name, array)


def _added(columns: Columns, name: str, array: Any) -> str:
    """Under a name that is no other column's, and cannot pass for a position or the label."""
    if name.isdecimal() or label_rank(name) > 1:
        name = f"given_{name}"
    taken = set(map(str, columns))
    names = chain([name], (f"{name}_{number}" for number in count(2)))
    name = next(one for one in names if one not in taken)
    columns[name] = array
    return name


def _holds_values(items: Any, columns: Columns) -> bool:
    """Whether a list is each row's slice, rather than several things to slice by."""
    if any(map(_is_array, items)):
        return False
    names = set(map(str, columns))
    if all(isinstance(item, str) and {item, column_of(item)} & names for item in items):
        return False
    lengths = {len(column) for column in columns.values() if isinstance(column, Sized)}
    return len(items) in lengths or len(items) > len(columns)


def _by_name(arrays: Any) -> Columns:
    found = arrays if hasattr(arrays, "keys") else of_table(arrays)
    columns = {str(name): found[name] for name in found.keys()}  # noqa: SIM118
    if len(columns) < len(found.keys()):
        raise UsageError("the names of the arrays repeat")
    return columns


def _has_names(value: Any) -> bool:
    # A Series has keys too.
    is_keyed = callable(getattr(value, "keys", None)) and getattr(value, "ndim", 2) == 2
    return is_keyed or _is_table(value)


def _is_table(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "__arrow_c_stream__")


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def _is_array(value: Any) -> bool:
    return isinstance(value, Sized) and not isinstance(value, str | bytes | os.PathLike)
