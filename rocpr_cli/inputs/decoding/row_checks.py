"""Checks on a block for rows that are not what they seem, such as the header of a second table."""

import shlex
from collections.abc import Iterator

import numpy as np

from rocpr_cli.inputs.cells import vocabulary
from rocpr_cli.inputs.cells.arrays import Array, Arrow, from_numpy, from_texts, texts_of
from rocpr_cli.inputs.cells.classes import class_key, polarity
from rocpr_cli.inputs.cells.numbers import MISSING
from rocpr_cli.inputs.cells.refs import ColumnRef
from rocpr_cli.inputs.detect.tasks import BinaryTask
from rocpr_cli.inputs.rows.joined_block import JoinedBlock
from rocpr_cli.stats.core.rows import Rows
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import quote

_MAX_HEADER_CANDIDATES = 1000  # rows of a block
_QUICK_CHECK_ROWS = 64  # a real model makes a mistake in so many, which spares looking at the rest


def refuse_second_header(
    block: JoinedBlock, score: ColumnRef, task: BinaryTask, unreadable: Array
) -> None:
    """Raise at a row that looks like a header, as when CSV files are joined with `cat`.

    `unreadable` marks the scores that are not numbers. Rows that an option would leave out are
    checked too, since the columns below such a header may be in another order.
    """
    labels, codes = block.coded(task.label)
    known = task.positive | (task.negative or frozenset())
    is_missing_class = np.array(
        [(key := class_key(label)) not in known and polarity(key) is None for label in labels], bool
    )
    sizes = np.bincount(codes, minlength=len(labels))
    for row in (
        (unreadable & is_missing_class[codes]).nonzero()[0][:_MAX_HEADER_CANDIDATES].tolist()
    ):
        label = labels[codes[row]]
        cell = block.cell(score, row)
        is_plain_label_name = vocabulary.label_rank(label) > 1  # such as `label` or `y_true`
        names_label = label in (task.label.column, score.column) or is_plain_label_name
        names_score = cell == score.column or vocabulary.is_known_name(cell)
        if names_label or (names_score and sizes[codes[row]] == 1):
            cause = f"{quote(cell)} looks like the header of a second table; split the file here"
            raise block.error(score, row, cause)


def stray_row_stops(block: JoinedBlock, label: ColumnRef, is_stray: Array) -> Iterator[Diagnostic]:
    """Yield a stop for the first row that `is_stray`: alone in its class, and without a score.

    Such a row is more likely the title of another table than an example.
    """
    for row in is_stray.nonzero()[0][:1].tolist():
        location = block.error(label, row, "")  # only for its file and line
        cell = block.cell(label, row)
        condition = shlex.quote(f"{label.column}!={cell}")
        stop = diagnose("stray_row", label=quote(cell), condition=condition)
        yield stop.at(location.file, location.place)


def missing_cluster_warnings(
    cluster: ColumnRef, names: Arrow, kept: Array | None
) -> Iterator[Diagnostic]:
    """Yield a warning for each cluster name, such as `NA`, that probably means unknown."""
    import pyarrow.compute as pc

    if kept is not None:
        names = names.take(from_numpy(kept.nonzero()[0]))
    is_missing = pc.is_in(pc.ascii_lower(names), from_texts([*(MISSING - {""}), "-"]))
    for name in texts_of(names.filter(is_missing).unique()):
        condition = shlex.quote(f"{cluster.column}!={name}")
        column = quote(cluster.column)
        value = quote(name)
        yield diagnose("missing_cluster", column=column, value=value, condition=condition)


def makes_mistakes(by_class: Rows) -> bool:
    """Return whether another class outscores the true one in some row, or ties with it in most.

    The rows' labels and keys are classes × rows. If a model never errs, its "labels" may be its
    own predictions.
    """
    for span in (slice(_QUICK_CHECK_ROWS), slice(None)):
        # The lowest key is the highest score.
        is_true, keys = by_class.positive[:, span], by_class.keys[:, span]
        true_key = keys.min(0, initial=np.inf, where=is_true)
        rival_key = keys.min(0, initial=np.inf, where=~is_true)
        ties = np.count_nonzero(true_key == rival_key)
        if (true_key > rival_key).any() or 2 * ties > len(true_key):
            return True
    return False
