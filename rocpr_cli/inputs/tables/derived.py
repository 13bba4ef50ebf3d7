"""Columns derived from others or from a file's path: label matrices, labelled scores, partitions."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from rocpr_cli.inputs.cells import numbers, vocabulary
from rocpr_cli.inputs.cells.arrays import Array, Arrow, from_numpy, from_texts, texts_of
from rocpr_cli.inputs.cells.classes import class_key, typed_keys
from rocpr_cli.inputs.cells.nested import parse_labelled_scores
from rocpr_cli.inputs.cells.numbers import is_missing
from rocpr_cli.inputs.cells.refs import DATA, TRUTH
from rocpr_cli.inputs.cells.spelling import in_natural_order
from rocpr_cli.inputs.cells.vocabulary import is_same_name
from rocpr_cli.inputs.files.paths import partitions_of
from rocpr_cli.inputs.files.revisions import Assumptions, until_settled
from rocpr_cli.inputs.tables.block import Block, ColumnRequest
from rocpr_cli.inputs.tables.sample import match_column
from rocpr_cli.inputs.tables.table import Derivation, Table
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import listing, quote

_INDICATORS = {"0": "0", "1": "1", "false": "0", "true": "1"}


def with_constant(table: Table, name: str, text: str) -> Table:
    first = table.columns[0]  # read to count the rows
    derivation = Derivation((name,), (first,), partial(_repeated, text))
    return table.with_derived(derivation, [[text] * len(table.sample[first])])


def _repeated(text: str, block: Block, _: str) -> list[Arrow]:
    codes = from_numpy(np.zeros(block.rows, np.int32))
    return [pa.DictionaryArray.from_arrays(codes, from_texts([text]))]


def with_partitions(files: Sequence[Table], settings: Settings) -> list[Table]:
    """Each file with those columns of its folders that a flag names, or give a label or model."""
    by_file = [partitions_of(file.name) if "=" in file.name else {} for file in files]
    # A folder such as `target=churn` that holds every file names an experiment, and no class.
    varying = {
        name
        for partitions in by_file
        for name, value in partitions.items()
        if value != by_file[0].get(name, value)
    }
    extended = []
    for file, partitions in zip(files, by_file, strict=True):
        for name, value in partitions.items():
            if file.columns and _is_wanted(name, file, name in varying, settings):
                file = with_constant(file, name, value)
        extended.append(file)
    return extended


def _is_wanted(name: str, file: Table, varies: bool, settings: Settings) -> bool:
    if name in file.columns:
        return False
    typed = (word for word in settings.role_columns if word == name or is_same_name(word, name))
    if any(match_column(file, word) is None for word in typed):
        return True
    has_label = settings.label or any(map(vocabulary.label_rank, file.columns))
    is_label = not has_label and vocabulary.label_rank(name) > 0
    return varies and (is_label or vocabulary.names_a_run(name))


def with_labelled_scores(table: Table) -> Table:
    for column, cells in table.sample.items():
        first = next(filter(None, cells), "")
        if first.startswith(("[{", "[[{")) and parse_labelled_scores(first):
            table = _unpacked(table, column)
    return table


def _unpacked(table: Table, column: str) -> Table:
    rows = [parse_labelled_scores(cell) or {} for cell in table.sample[column]]
    # With only the winner in each cell, they are a predicted class and the confidence in it.
    labels = None
    if max(map(len, rows)) > 1:
        spellings = {class_key(label): label.strip() for row in rows for label in row}
        labels = in_natural_order(list(spellings.values()))
    names = tuple(f"{column}.{part}" for part in labels or ("label", "score"))
    derivation = Derivation(names, (column,), partial(_compute, labels))
    table = table.with_children(derivation, _columns(rows, labels))
    table.class_of = {**table.class_of, **dict(zip(names, labels or (), strict=False))}
    return table


def _columns(rows: list[dict[str, str]], labels: list[str] | None) -> list[list[str]]:
    if labels is None:
        return [["".join(row) for row in rows], ["".join(row.values()) for row in rows]]
    by_class = [{class_key(label): score for label, score in row.items()} for row in rows]
    return [[row.get(key, "") for row in by_class] for key in map(class_key, labels)]


def _compute(labels: list[str] | None, block: Block, column: str) -> list[Arrow]:
    rows = []
    expected = sorted(map(class_key, labels or ()))
    for index, cell in enumerate(texts_of(block.cells[column])):
        row = parse_labelled_scores(cell)
        if row is None and not is_missing(cell):
            cause = f"{quote(cell)} in column {quote(column)} is not a list of labelled scores"
            raise block.error(index, cause)
        if row and (sorted(map(class_key, row)) != expected if labels else len(row) > 1):
            raise block.error(
                index,
                f"column {quote(column)} scores {listing(row, 4)} here, and other labels elsewhere;"
                " every row must score them all (top_k=None)",
            )
        rows.append(row or {})
    return list(map(from_texts, _columns(rows, labels)))


def with_label_matrix(
    files: Sequence[Table], settings: Settings, file_role: str = DATA
) -> list[Table]:
    """The files of one data set, with class numbers in place of a matrix, or a column a label."""
    if file_role == TRUTH and settings.label is None and not settings.id:
        files = list(map(_gathered, files))
    filled = [file for file in files if file.has_rows]
    if not filled or (column := _matrix_column(filled[0], settings, file_role)) is None:
        return list(files)
    holders = [file for file in filled if column in file.columns]
    if len(holders) == len(holders[0].sample[column]) == 1:
        cause = "the labels are one row; if that is a row vector, save it with ravel()"
        raise InputError(holders[0].title, cause)
    unpack = _as_classes if all(_is_one_hot(file, column) for file in holders) else _as_labels
    return [unpack(file, column) if file in holders else file for file in files]


def _gathered(table: Table) -> Table:
    """numpy.savetxt writes a matrix as nameless columns, which become one column of lists."""
    cells = (cell for column in table.sample.values() for cell in column)
    if table.has_header or len(table.columns) < 2 or not table.has_rows:
        return table
    if not all(class_key(cell) in _INDICATORS for cell in cells):
        return table
    sample = [f"[{', '.join(row)}]" for row in zip(*table.sample.values(), strict=True)]
    return table.with_derived(Derivation(("label",), tuple(table.columns), _as_lists), [sample])


def _as_lists(block: Block, *columns: str) -> list[Arrow]:
    matrix = np.stack([block.numbers(column).values for column in columns], axis=1)
    return [pa.FixedSizeListArray.from_arrays(from_numpy(matrix.ravel()), len(columns))]


def _matrix_column(table: Table, settings: Settings, file_role: str) -> str | None:
    lists = [name for name, cells in table.sample.items() if cells and cells[0].startswith("[")]
    if not lists:
        return None
    if settings.label is not None:
        named = [match_column(table, settings.label)]
    elif file_role == TRUTH and len(table.columns) == 1:
        named = [*lists]
    else:
        best = max(1, *map(vocabulary.label_rank, table.columns))
        named = [name for name in table.columns if vocabulary.label_rank(name) == best]
    typed = typed_keys(settings.positive, settings.negative)
    for column in (name for name in lists if [name] == named):
        cells = table.sample[column]
        is_a_class = not typed.isdisjoint(map(class_key, cells))  # as in -p '[0, 1]'
        if _indicators(cells[0]) and not is_a_class:
            return column
    return None


def _indicators(cell: str) -> list[str]:
    """Nothing, unless the cell is a list of several zeros and ones."""
    found = [_INDICATORS.get(class_key(item), "") for item in numbers.items_of(cell)]
    return found if len(found) > 1 and all(found) else []


def _matrix(block: Block, column: str, width: int) -> Array:
    values = block.matrix(column, width).values
    if (is_odd := ((values != 0) & (values != 1)).any(0)).any():
        row = int(is_odd.argmax())
        cause = f"{quote(block.cell(column, row))} in column {quote(column)}"
        raise block.error(row, f"{cause} is not a list of {width} zeros and ones like the first")
    return values


def _width(table: Table, column: str) -> int:
    return max(len(numbers.items_of(table.sample[column][0])), 1)


def _is_one_hot(table: Table, column: str) -> bool:
    def attempt(assumptions: Assumptions) -> bool:
        chunks = table.assuming(assumptions, DATA).chunks(ColumnRequest(text=(column,)))
        sums = (_matrix(chunk.load(), column, _width(table, column)).sum(0) for chunk in chunks)
        return all((ones == 1).all() for ones in sums)

    return until_settled(table.title, attempt, Assumptions())


def _as_classes(table: Table, column: str) -> Table:
    sample = [str(_indicators(cell).index("1")) for cell in table.sample[column]]
    compute = partial(_class_numbers, _width(table, column))
    table = table.with_derived(Derivation((column,), (column,), compute), [sample])
    table.notes = [*table.notes, "one-hot labels"]
    return table


def _class_numbers(width: int, block: Block, column: str) -> list[Arrow]:
    return [from_numpy(_matrix(block, column, width).argmax(0))]


def _as_labels(table: Table, column: str) -> Table:
    width = _width(table, column)
    rows = [_indicators(cell) for cell in table.sample[column]]
    sample = [[row[index] if len(row) == width else "" for row in rows] for index in range(width)]
    names = tuple(f"{column}[{index}]" for index in range(width))
    table = table.with_children(Derivation(names, (column,), partial(_labels, width)), sample)
    table.notes = [*table.notes, "several labels a row"]
    return table


def _labels(width: int, block: Block, column: str) -> list[Arrow]:
    return list(map(from_numpy, _matrix(block, column, width).astype(np.int8)))
