"""Finding a column that stacks several models or runs of the same rows in one file.

The sample picks the suspects, and most files have none. The scan adds up a checksum of the labels
for each of their values. Only if those agree is the file read again, for a checksum of the ids.
"""

import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from math import prod
from typing import TYPE_CHECKING, NamedTuple
from zlib import crc32

import numpy as np

from rocpr_cli.inputs.cells.arrays import Array
from rocpr_cli.inputs.cells.keys import buckets_of
from rocpr_cli.inputs.cells.numbers import is_missing
from rocpr_cli.inputs.cells.spelling import normal_spelling
from rocpr_cli.inputs.detect import vocabulary
from rocpr_cli.inputs.detect.columns import DATA, Ref, Sample, match_column
from rocpr_cli.inputs.revisions import CompareIds, RevisionNeeded
from rocpr_cli.inputs.rows.view import View
from rocpr_cli.inputs.tables.table import SAMPLE_ROWS, Table
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import quote

if TYPE_CHECKING:
    from rocpr_cli.inputs.detect.read_plan import ReadPlan

_MOST_SUSPECTS = 4
_MOST_COMBINATIONS = 1 << 20  # of the suspects' values in one block; so many are no models

# By the id column, or None for the labels alone, and then by the suspects' values.
Checksums = Counter[tuple[Ref | None, tuple[str, ...]]]


class StackCheck(NamedTuple):
    """The columns that may tell models apart, and those that may identify a row."""

    suspects: tuple[Ref, ...] = ()
    ids: tuple[Ref, ...] = ()
    has_named_ids: bool = False  # if so, rows whose ids differ are other rows
    compares_ids: bool = False

    @property
    def compared_ids(self) -> tuple[Ref, ...]:
        return self.ids if self.compares_ids else ()

    def checksums(
        self, view: View, classes: list[str], codes: Array, kept: Array | None
    ) -> Checksums:
        """Of one block, whose rows have these codes among `classes`."""
        columns = [view.coded(suspect) for suspect in self.suspects]
        shape = [len(values) for values, _ in columns]
        if not 0 < prod(shape) <= _MOST_COMBINATIONS:
            return Checksums()
        cells = np.ravel_multi_index([column.codes for column in columns], shape)
        weights = np.array(
            [crc32(key.encode(errors="replace")) % 2**16 + 2**16 for key in classes]
        )[codes]
        weights = weights if kept is None else weights * kept
        checksums = Checksums()
        for ref in (None, *self.compared_ids):
            sums = np.bincount(cells, weights * (buckets_of(view.text(ref)) + 1.0 if ref else 1.0))
            filled = sums.nonzero()[0]
            for total, *own in zip(sums[filled], *np.unravel_index(filled, shape), strict=True):
                values = (column.values[code] for column, code in zip(columns, own, strict=True))
                checksums[ref, tuple(map(normal_spelling, values))] += int(total)
        return checksums


def plan_stack_check(sample: Sample, read_plan: "ReadPlan", settings: Settings) -> StackCheck:
    table = sample.table
    request = read_plan._replace(where=(), by=()).request()
    used = {*request.columns, *table.children, *sample.nested}
    shards = [file for file in table.files if file.has_rows]
    tops = {
        name: table.sample[name][:SAMPLE_ROWS]
        for name in table.columns
        if name not in used and all(name in shard.sample for shard in shards)
    }
    if not tops or (settings.cluster and not settings.by):
        return StackCheck()
    distinct = {name: len(set(cells)) for name, cells in tops.items()}
    typed = {match_column(table, name) for name in settings.id}
    runs = [n for n in tops if vocabulary.names_a_run(n) and 2 * distinct[n] <= len(tops[n])]
    named = [n for n in tops if n not in runs and (n in typed or vocabulary.is_id(n))]
    texts = [n for n in tops if 3 * distinct[n] > len(tops[n]) > 2 and not sample.is_numeric(n)]
    ids = list(dict.fromkeys(named + texts))[:_MOST_SUSPECTS]

    label = read_plan.labels[0]
    labels = table.sample[label.column] if label.file_role == DATA else [""] * SAMPLE_ROWS
    # In a stack, the rows that share an id share a label.
    repeated = [n for n in ids if len(tops[n]) > distinct[n] == _pairs(tops[n], labels)]

    def is_suspect(name: str) -> bool:
        if distinct[name] == 1:  # the first model's rows may fill the sample
            return bool(ids) and not table.complete and not is_missing(tops[name][0])
        has_few_values = 2 * distinct[name] <= len(tops[name]) and name not in ids
        return has_few_values and any(_pairs(tops[n], tops[name]) > distinct[n] for n in repeated)

    others = (name for name in tops if not vocabulary.is_known(name) and is_suspect(name))
    suspects = list(dict.fromkeys((*runs, *others)))[:_MOST_SUSPECTS]
    has_named_ids = not all(map(vocabulary.is_index, named))
    return StackCheck(tuple(map(Ref, suspects)), tuple(map(Ref, ids)), has_named_ids)


def _pairs(one: list[str], other: list[str]) -> int:
    return len(set(zip(one, other, strict=False)))


def stacked_columns(read_plan: "ReadPlan", checksums: Checksums) -> Iterator[Ref]:
    """Within the slices of the other suspects that were typed, or else of all the others."""
    check = read_plan.stack_check
    typed = read_plan.selecting_columns
    for suspect in check.suspects:
        is_by_name = vocabulary.names_a_run(suspect.column) and not check.has_named_ids
        for others in (typed, check.suspects):
            if not _are_alike(check, checksums, None, suspect, others):
                continue
            if not is_by_name and check.ids and not check.compares_ids:
                raise RevisionNeeded(CompareIds())
            if is_by_name or any(
                _are_alike(check, checksums, r, suspect, others) for r in check.ids
            ):
                yield suspect
                break


def _are_alike(
    check: StackCheck, checksums: Checksums, ids: Ref | None, suspect: Ref, others: Collection[Ref]
) -> bool:
    """Whether the suspect's values have one checksum, wherever the others' values are the same."""
    groups: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for (ref, values), checksum in checksums.items():
        if ref == ids:
            row = dict(zip(check.suspects, values, strict=True))
            value = row.pop(suspect)
            groups[tuple(row[other] for other in row if other in others)][value] += checksum
    split = [group for group in groups.values() if len(group) > 1]
    holds_most_rows = 2 * sum(map(Counter.total, split)) > sum(map(Counter.total, groups.values()))
    return holds_most_rows and all(len(set(group.values())) == 1 for group in split)


def stack_stops(
    read_plan: "ReadPlan", stacked: Collection[Ref], table: Table
) -> Iterator[Diagnostic]:
    for ref in stacked:
        if ref not in read_plan.selecting_columns and read_plan.cluster is None:
            yield diagnose(
                "stacked_rows",
                column=quote(ref.column),
                rows="ids" if read_plan.stack_check.compares_ids else "labels",
                by=shlex.quote(ref.column),
                where=shlex.quote(f"{ref.column}={table.sample[ref.column][0].strip()}"),
            )
