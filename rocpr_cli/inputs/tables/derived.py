"""Add columns that a file does not store, computing them from its path or its other columns.

These are partition values from folders such as `model=a/`, a column per class from lists of
labelled scores, and labels from a matrix of zeros and ones. Each `with_*` function registers a
`Derivation`, whose `_compute_*` function then runs on every block.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from rocpr_cli.inputs.cells import numbers, vocabulary
from rocpr_cli.inputs.cells.arrays import Array, Arrow, from_numpy, from_texts, texts_of
from rocpr_cli.inputs.cells.classes import class_key, requested_class_keys
from rocpr_cli.inputs.cells.nested import parse_labelled_scores
from rocpr_cli.inputs.cells.numbers import is_missing
from rocpr_cli.inputs.cells.refs import DATA, TRUTH
from rocpr_cli.inputs.cells.spelling import in_natural_order
from rocpr_cli.inputs.cells.vocabulary import is_same_name
from rocpr_cli.inputs.files.paths import partitions_of
from rocpr_cli.inputs.files.revisions import Assumptions, retry_with_revisions
from rocpr_cli.inputs.tables.block import Block, ColumnRequest
from rocpr_cli.inputs.tables.sample import match_column
from rocpr_cli.inputs.tables.table import Derivation, Table
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import listing, quote

_INDICATORS = {"0": "0", "1": "1", "false": "0", "true": "1"}


def with_constant_column(table: Table, name: str, text: str) -> Table:
    """Return the table with a column `name` that holds `text` in every row."""
    first = table.columns[0]  # read to count the rows
    derivation = Derivation((name,), (first,), partial(_compute_constant, text))
    return table.with_derived(derivation, [[text] * len(table.sample[first])])


def _compute_constant(text: str, block: Block, _: str) -> list[Arrow]:
    codes = from_numpy(np.zeros(block.rows, np.int32))
    return [pa.DictionaryArray.from_arrays(codes, from_texts([text]))]


def with_partition_columns(files: Sequence[Table], settings: Settings) -> list[Table]:
    """Return each file with a column for each useful `name=value` folder in its path."""
    partitions_by_file = [partitions_of(file.name) if "=" in file.name else {} for file in files]
    # A folder such as `target=churn` that holds every file names an experiment, and no class.
    varying = {
        name
        for partitions in partitions_by_file
        for name, value in partitions.items()
        if value != partitions_by_file[0].get(name, value)
    }
    extended = []
    for file, partitions in zip(files, partitions_by_file, strict=True):
        for name, value in partitions.items():
            if file.columns and _is_useful_partition(name, file, name in varying, settings):
                file = with_constant_column(file, name, value)
        extended.append(file)
    return extended


def _is_useful_partition(name: str, file: Table, varies: bool, settings: Settings) -> bool:
    """Return whether a partition should become a column of this file.

    It should if an option names it, or if it `varies` between files and looks like the missing
    label or a model's name.
    """
    if name in file.columns:
        return False
    requested = (
        option_value
        for option_value in settings.non_score_columns
        if option_value == name or is_same_name(option_value, name)
    )
    if any(match_column(file, option_value) is None for option_value in requested):
        return True
    has_label = settings.label or any(map(vocabulary.label_rank, file.columns))
    is_label = not has_label and vocabulary.label_rank(name) > 0
    return varies and (is_label or vocabulary.names_a_run(name))


def with_labelled_scores(table: Table) -> Table:
    """Return the table with columns extracted from cells like `[{"label": "A", "score": 0.9}]`."""
    for column, cells in table.sample.items():
        first = next(filter(None, cells), "")
        if first.startswith(("[{", "[[{")) and parse_labelled_scores(first):
            table = _with_score_columns(table, column)
    return table


def _with_score_columns(table: Table, column: str) -> Table:
    """Add a score column for each class in `column`, or a label and a score if cells hold one."""
    rows = [parse_labelled_scores(cell) or {} for cell in table.sample[column]]
    labels = None  # stays None if each cell has only the predicted class and its confidence
    if max(map(len, rows)) > 1:
        spellings = {class_key(label): label.strip() for row in rows for label in row}
        labels = in_natural_order(list(spellings.values()))
    names = tuple(f"{column}.{part}" for part in labels or ("label", "score"))
    derivation = Derivation(names, (column,), partial(_compute_score_columns, labels))
    table = table.with_children(derivation, _score_columns(rows, labels))
    table.class_by_column = {
        **table.class_by_column,
        **dict(zip(names, labels or (), strict=False)),
    }
    return table


def _score_columns(rows: list[dict[str, str]], labels: list[str] | None) -> list[list[str]]:
    """Turn each row's {label: score} into a column per label, or two if `labels` is None."""
    if labels is None:
        return [["".join(row) for row in rows], ["".join(row.values()) for row in rows]]
    by_class = [{class_key(label): score for label, score in row.items()} for row in rows]
    return [[row.get(key, "") for row in by_class] for key in map(class_key, labels)]


def _compute_score_columns(labels: list[str] | None, block: Block, column: str) -> list[Arrow]:
    """Return a block's extracted columns, raising if a row's labels differ from the sample's."""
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
    return list(map(from_texts, _score_columns(rows, labels)))


def with_label_matrix(
    files: Sequence[Table], settings: Settings, file_role: str = DATA
) -> list[Table]:
    """Return the files of one data set, with any label column of 0/1 lists made usable.

    If every row has exactly one 1 (one-hot), the column is replaced by class numbers. Otherwise the
    data is multi-label, and each list position becomes a column.
    """
    if file_role == TRUTH and settings.label is None and not settings.id:
        files = list(map(_with_columns_as_matrix, files))
    nonempty = [file for file in files if file.has_rows]
    if not nonempty or (column := _find_matrix_column(nonempty[0], settings, file_role)) is None:
        return list(files)
    with_matrix = [file for file in nonempty if column in file.columns]
    if len(with_matrix) == len(with_matrix[0].sample[column]) == 1:
        cause = "the labels are one row; if that is a row vector, save it with ravel()"
        raise InputError(with_matrix[0].title, cause)
    unpack = (
        _with_class_numbers
        if all(_is_one_hot(file, column) for file in with_matrix)
        else _with_label_columns
    )
    return [unpack(file, column) if file in with_matrix else file for file in files]


def _with_columns_as_matrix(table: Table) -> Table:
    """Combine unnamed 0/1 columns into one `label` column of lists; leave other tables alone.

    That is how `numpy.savetxt` writes a label matrix.
    """
    cells = (cell for column in table.sample.values() for cell in column)
    if table.has_header or len(table.columns) < 2 or not table.has_rows:
        return table
    if not all(class_key(cell) in _INDICATORS for cell in cells):
        return table
    sample = [f"[{', '.join(row)}]" for row in zip(*table.sample.values(), strict=True)]
    return table.with_derived(
        Derivation(("label",), tuple(table.columns), _compute_lists), [sample]
    )


def _compute_lists(block: Block, *columns: str) -> list[Arrow]:
    matrix = np.stack([block.numbers(column).widened().values for column in columns], axis=1)
    return [pa.FixedSizeListArray.from_arrays(from_numpy(matrix.ravel()), len(columns))]


def _find_matrix_column(table: Table, settings: Settings, file_role: str) -> str | None:
    """Return the label column if it holds lists of zeros and ones, and otherwise None."""
    list_columns = [
        name for name, cells in table.sample.items() if cells and cells[0].startswith("[")
    ]
    if not list_columns:
        return None
    if settings.label is not None:
        label_columns = [match_column(table, settings.label)]
    elif file_role == TRUTH and len(table.columns) == 1:
        label_columns = [*list_columns]
    else:
        best_rank = max(1, *map(vocabulary.label_rank, table.columns))
        label_columns = [name for name in table.columns if vocabulary.label_rank(name) == best_rank]
    requested_classes = requested_class_keys(settings.positive, settings.negative)
    for column in list_columns:
        if label_columns != [column]:
            continue
        cells = table.sample[column]
        is_a_class = not requested_classes.isdisjoint(map(class_key, cells))  # as in -p '[0, 1]'
        if _indicators(cells[0]) and not is_a_class:
            return column
    return None


def _indicators(cell: str) -> list[str]:
    """Return a cell's items as "0" and "1", or [] unless it is a list of two or more of them."""
    items = [_INDICATORS.get(class_key(item), "") for item in numbers.list_items_of(cell)]
    return items if len(items) > 1 and all(items) else []


def _indicator_matrix(block: Block, column: str, width: int) -> Array:
    """Return a column of 0/1 lists with shape (width, rows), raising on any other cell."""
    values = block.matrix(column, width).values
    if (is_invalid := ((values != 0) & (values != 1)).any(0)).any():
        row = int(is_invalid.argmax())
        cause = f"{quote(block.cell(column, row))} in column {quote(column)}"
        raise block.error(row, f"{cause} is not a list of {width} zeros and ones like the first")
    return values


def _list_width(table: Table, column: str) -> int:
    """Return the length of the list in a column's first cell."""
    return max(len(numbers.list_items_of(table.sample[column][0])), 1)


def _is_one_hot(table: Table, column: str) -> bool:
    """Scan the whole column, and return whether every row has exactly one 1."""

    def attempt(assumptions: Assumptions) -> bool:
        chunks = table.with_assumptions(assumptions, DATA).chunks(ColumnRequest(text=(column,)))
        block_sums = (
            _indicator_matrix(chunk.load(), column, _list_width(table, column)).sum(0)
            for chunk in chunks
        )
        return all((row_sums == 1).all() for row_sums in block_sums)

    return retry_with_revisions(table.title, attempt, Assumptions())


def _with_class_numbers(table: Table, column: str) -> Table:
    """Replace a one-hot column with the position of each row's 1."""
    sample = [str(_indicators(cell).index("1")) for cell in table.sample[column]]
    compute = partial(_compute_class_numbers, _list_width(table, column))
    table = table.with_derived(Derivation((column,), (column,), compute), [sample])
    table.notes = [*table.notes, "one-hot labels"]
    return table


def _compute_class_numbers(width: int, block: Block, column: str) -> list[Arrow]:
    return [from_numpy(_indicator_matrix(block, column, width).argmax(0))]


def _with_label_columns(table: Table, column: str) -> Table:
    """Add a 0/1 column named `column[index]` for each position in a multi-label column."""
    width = _list_width(table, column)
    rows = [_indicators(cell) for cell in table.sample[column]]
    sample = [[row[index] if len(row) == width else "" for row in rows] for index in range(width)]
    names = tuple(f"{column}[{index}]" for index in range(width))
    table = table.with_children(
        Derivation(names, (column,), partial(_compute_label_columns, width)), sample
    )
    table.notes = [*table.notes, "several labels a row"]
    return table


def _compute_label_columns(width: int, block: Block, column: str) -> list[Arrow]:
    return list(map(from_numpy, _indicator_matrix(block, column, width).astype(np.int8)))
