"""Checks on a block for rows that are not what they seem."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from rocpr_cli.inputs.cells import vocabulary
from rocpr_cli.inputs.cells.arrays import Array, Arrow, from_numpy, from_texts, texts_of
from rocpr_cli.inputs.cells.classes import class_key, polarity
from rocpr_cli.inputs.cells.numbers import MISSING
from rocpr_cli.inputs.cells.refs import ColumnRef
from rocpr_cli.inputs.detect.tasks import BinaryTask
from rocpr_cli.inputs.rows.view import JoinedBlock
from rocpr_cli.stats.core.rows import Rows
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import quote

_MOST_SUSPECTS = 1000
_GLANCE = 64  # rows; a real model makes a mistake in so many, which spares looking at the rest


def refuse_second_header(
    view: JoinedBlock, score: ColumnRef, task: BinaryTask, unreadable: Array
) -> None:
    """Another table's header has words for scores, even where a flag would leave its row out."""
    labels, codes = view.coded(task.label)
    known = task.positive | (task.negative or frozenset())
    is_no_class = np.array(
        [(key := class_key(label)) not in known and polarity(key) is None for label in labels], bool
    )
    sizes = np.bincount(codes, minlength=len(labels))
    for row in (unreadable & is_no_class[codes]).nonzero()[0][:_MOST_SUSPECTS].tolist():
        label = labels[codes[row]]
        cell = view.cell(score, row)
        names_label = label in (task.label.column, score.column) or vocabulary.label_rank(label) > 1
        names_score = cell == score.column or vocabulary.is_known(cell)
        if names_label or (names_score and sizes[codes[row]] == 1):
            cause = f"{quote(cell)} looks like the header of a second table; split the file here"
            raise view.error(score, row, cause)


def stray_row(view: JoinedBlock, label: ColumnRef, is_stray: Array) -> Iterator[Diagnostic]:
    """A class of one row with no score is likelier a title than an example."""
    for row in is_stray.nonzero()[0][:1].tolist():
        at, cell = view.error(label, row, ""), view.cell(label, row)
        condition = shlex.quote(f"{label.column}!={cell}")
        yield diagnose("stray_row", label=quote(cell), condition=condition).at(at.file, at.place)


def missing_clusters(cluster: ColumnRef, names: Arrow, kept: Array | None) -> Iterator[Diagnostic]:
    import pyarrow.compute as pc

    if kept is not None:
        names = names.take(from_numpy(kept.nonzero()[0]))
    is_missing = pc.is_in(pc.ascii_lower(names), from_texts([*(MISSING - {""}), "-"]))
    for name in texts_of(names.filter(is_missing).unique()):
        condition = shlex.quote(f"{cluster.column}!={name}")
        column = quote(cluster.column)
        value = quote(name)
        yield diagnose("missing_cluster", column=column, value=value, condition=condition)


def mistaken_models(tasks: Sequence[BinaryTask], rows_by_task: Sequence[Rows]) -> set[str]:
    """The models, of a column for each class, whose highest score is not always at the label."""
    mistaken = set()
    by_set = groupby(zip(tasks, rows_by_task, strict=True), lambda pair: pair[0].class_set)
    for class_set, pairs in by_set:
        if class_set is not None and class_set.is_exclusive:
            classes = [rows for _, rows in pairs]
            is_aligned = len({len(rows.keys) for rows in classes}) == 1
            if not is_aligned or _errs(classes, slice(_GLANCE)) or _errs(classes, slice(None)):
                mistaken.add(class_set.name)
    return mistaken


def _errs(classes: Sequence[Rows], span: slice) -> bool:
    rival_key = true_key = np.full(len(classes[0].keys[span]), np.inf)
    for rows in classes:
        is_true, keys = rows.positive[span], rows.keys[span]
        rival_key = np.where(is_true, rival_key, np.minimum(rival_key, keys))
        true_key = np.where(is_true, keys, true_key)
    ties = np.count_nonzero(true_key == rival_key)
    return bool((true_key > rival_key).any() or 2 * ties > len(true_key))
