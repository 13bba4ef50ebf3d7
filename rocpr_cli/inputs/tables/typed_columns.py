"""Arrow types that stand for something else: structs, Spark's vectors, and pandas' own types."""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from rocpr_cli.inputs.cells import arrays
from rocpr_cli.inputs.cells.arrays import Arrow
from rocpr_cli.inputs.cells.nested import dense_values, is_spark_vector
from rocpr_cli.inputs.tables.block import Block
from rocpr_cli.inputs.tables.table import Derivation, Table


def plain(array: Arrow, field: Any = None) -> Arrow:
    """The values that a column stands for. Its field tells of a type that is not registered."""
    kind = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
    if pa.types.is_floating(kind):
        return array
    name, details = _extension(kind, field)
    if name in ("pandas.period", "pandas.interval"):
        return _as_pandas_spells(array, json.loads(details))
    if pa.types.is_struct(array.type) and is_spark_vector([child.name for child in kind]):
        parts = dict(zip((child.name for child in kind), array.flatten(), strict=True))
        if "indices" not in parts or parts["indices"].null_count == len(array):
            return parts["values"]
        vectors = (vector and dense_values(vector) for vector in array.to_pylist())
        return arrays.from_texts(list(map(arrays.text_of, vectors)))
    return array.cast(pa.large_string()) if pa.types.is_string_view(array.type) else array


def class_label_columns(schema: Any) -> set[str]:
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {
            name
            for name, kind in features.items()
            if isinstance(kind, dict) and kind.get("_type") == "ClassLabel"
        }
    except (TypeError, LookupError, ValueError, AttributeError):  # some other tool wrote the file
        return set()


def _extension(kind: Any, field: Any) -> tuple[str, bytes]:
    if isinstance(kind, pa.ExtensionType):
        return kind.extension_name, kind.__arrow_ext_serialize__()
    metadata = (field and field.metadata) or {}
    name = metadata.get(b"ARROW:extension:name", b"").decode(errors="replace")
    return name, metadata.get(b"ARROW:extension:metadata", b"{}")


def _as_pandas_spells(array: Arrow, details: dict[str, str]) -> Arrow:
    """A period as `2026-01`, and an interval as `(0, 10]`."""
    if pa.types.is_dictionary(array.type):
        return _as_pandas_spells(array.dictionary, details).take(array.indices)
    stored = array.storage if isinstance(array, pa.ExtensionArray) else array
    if "freq" in details:
        from pandas import Period

        encoded = stored.dictionary_encode()
        ordinals = encoded.dictionary.to_pylist()
        texts = [str(Period(ordinal=ordinal, freq=details["freq"])) for ordinal in ordinals]
        return arrays.from_texts(texts).take(encoded.indices)
    opening = "[" if details["closed"] in ("left", "both") else "("
    closing = "]" if details["closed"] in ("right", "both") else ")"
    return arrays.from_texts(
        [
            f"{opening}{ends['left']}, {ends['right']}{closing}" if ends else ""
            for ends in stored.to_pylist()
        ]
    )


def with_struct_fields(table: Table, column: str, sampled: Arrow) -> Table:
    """A struct's fields get dotted names, as those of a JSON object do."""
    fields = dict(_fields(sampled, column))
    sample = [arrays.texts_of(array) for array in fields.values()]
    if any(name in table.columns for name in fields):
        return table
    return table.with_children(Derivation(tuple(fields), (column,), _compute), sample)


def _fields(array: Arrow, name: str) -> Iterator[tuple[str, Arrow]]:
    if not pa.types.is_struct(array.type):
        yield name, array
        return
    for field, child in zip(array.type, array.flatten(), strict=True):
        yield from _fields(plain(child, field), f"{name}.{field.name}")


def _compute(block: Block, column: str) -> list[Arrow]:
    return list(dict(_fields(block.cells[column], column)).values())
