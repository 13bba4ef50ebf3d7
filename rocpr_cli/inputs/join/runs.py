"""Preparing a truth or baseline file to pair with an input that has several runs or folds.

A join is one to one. So a file with one run is repeated for each of the input's, and a file with
its own runs takes the input's names for them. The run is then part of a row's id.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rocpr_cli.inputs.cells.arrays import Arrow, from_numpy, from_texts
from rocpr_cli.inputs.cells.refs import DATA
from rocpr_cli.inputs.cells.spelling import in_natural_order, normal_spelling
from rocpr_cli.inputs.files.revisions import Assumptions, retry_with_revisions
from rocpr_cli.inputs.join.partitioned import JoinedFile
from rocpr_cli.inputs.tables.block import Block, ColumnRequest
from rocpr_cli.inputs.tables.derived import with_constant_column
from rocpr_cli.inputs.tables.pool import Pool
from rocpr_cli.inputs.tables.sample import match_column
from rocpr_cli.inputs.tables.table import Derivation, Table
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import listing, plural

_ANY_COLUMN = " row"  # no column of a file has such a name


def matching_names(ours: Sequence[str], theirs: Sequence[str]) -> dict[str, str] | None:
    """Map another file's runs to ours: by name, or else in order. None if their numbers differ."""
    by_spelling = {normal_spelling(name): name for name in ours}
    if by_spelling.keys() == set(map(normal_spelling, theirs)):
        return {name: by_spelling[normal_spelling(name)] for name in theirs}
    if len(ours) != len(theirs):
        return None
    return dict(zip(in_natural_order(theirs), in_natural_order(ours), strict=True))


def match_runs(
    table: Table,
    joined_files: Mapping[str, JoinedFile],
    settings: Settings,
    call_on_worker: Callable[..., Any],
) -> tuple[dict[str, JoinedFile], Settings]:
    """Return the joined files with the input's runs, and settings whose `id` includes the run."""
    tables = {role: file.table for role, file in joined_files.items()}
    count_values = partial(call_on_worker, _count_values)
    for flag, requested in settings.run_columns.items():
        if (column := match_column(table, requested)) is None:
            continue  # the truth file has it, or else planning will say that none does
        ours = count_values(table, column)
        for role, other in tables.items():
            their_column = match_column(other, column)
            theirs = count_values(other, their_column) if their_column else Counter()
            if flag == "--runs" and len(theirs) < 2:
                # By position, a file with a row for each of the input's is not one run.
                if settings.id or call_on_worker(_count_rows, other) != ours.total():
                    tables[role] = _repeated(other, column, list(ours))
            elif their_column is not None:
                names = _names_for(theirs, ours, other, flag, has_filters=bool(settings.where))
                tables[role] = _renamed(other, their_column, column, names)
        if settings.id and all(column in other.columns for other in tables.values()):
            settings = replace(settings, id=tuple(dict.fromkeys((*settings.id, column))))

    files = dict(joined_files)
    for role, other in tables.items():
        if other is not files[role].table:
            files[role] = JoinedFile(other, role)
            files[role].is_shared = False
    return files, settings


def _count_values(table: Table, column: str) -> Counter[str]:
    """Return the rows that have each value of a column, in the order in which they first occur."""

    def attempt(assumptions: Assumptions) -> Counter[str]:
        counts: Counter[str] = Counter()
        for chunk in table.with_assumptions(assumptions, DATA).chunks(
            ColumnRequest(text=(column,))
        ):
            values, codes = chunk.load().coded(column)
            present, firsts, sizes = np.unique(codes, return_index=True, return_counts=True)
            for index in firsts.argsort().tolist():
                counts[values[present[index]]] += int(sizes[index])
        return counts

    return retry_with_revisions(table.title, attempt, Assumptions())


def _count_rows(table: Table) -> int:
    return _count_values(_repeated(table, _ANY_COLUMN, [""]), _ANY_COLUMN).total()


def _names_for(
    theirs: Counter[str], ours: Counter[str], other: Table, flag: str, has_filters: bool
) -> dict[str, str]:
    """Return the input's name for each run of the `other` file, or raise InputError."""
    if has_filters and (theirs.keys() <= ours.keys() or ours.keys() <= theirs.keys()):
        return {name: name for name in theirs}  # --where may leave out those that one file lacks
    if (names := matching_names(list(ours), list(theirs))) is None:
        noun = flag.removeprefix("--").removesuffix("s")
        allowed = "as many, or one" if flag == "--runs" else "the same folds"
        raise InputError(
            other.title,
            f"it has {plural(len(theirs), noun)} ({listing(theirs, 3)}) and the input"
            f" {len(ours):,}; under {flag} it needs {allowed}, or else --unpaired",
        )
    return names


def _repeated(table: Table, column: str, runs: Sequence[str]) -> Table:
    """Return a table's rows once for each run, with the run's name in `column`."""
    files = [file for file in table.files if file.has_rows]
    copies = [with_constant_column(file, column, run) for run in runs for file in files]
    return Pool(table.title, copies, table.decimal)


def _renamed(table: Table, source: str, column: str, names: Mapping[str, str]) -> Table:
    """Return the table with `column` holding the new name for each value of `source`."""
    if source == column and all(old == new for old, new in names.items()):
        return table
    derivation = Derivation((column,), (source,), partial(_compute_names, names))
    files = [
        file.with_derived(
            derivation, [[names.get(cell.strip(), cell) for cell in file.sample[source]]]
        )
        for file in table.files
        if file.has_rows
    ]
    pairs = [
        f"{new} is {old}"
        for old, new in names.items()
        if normal_spelling(old) != normal_spelling(new)
    ]
    notes = [f"paired in order, {column} {listing(pairs, 3)}"] if pairs else []
    return Pool(table.title, files, table.decimal, notes)


def _compute_names(names: Mapping[str, str], block: Block, source: str) -> list[Arrow]:
    values, codes = block.coded(source)
    return [from_texts([names.get(value, value) for value in values]).take(from_numpy(codes))]
