"""Finding a column that stacks several models or runs of the same rows in one file.

The sample picks the suspects, and most files have none. The scan adds up a checksum of the labels
for each of their values. The ids are read only if those agree, or if the column is named like a
model. They are compared by MinHash (Broder 1997), so that a model may lack a few rows.
"""

import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import chain
from math import prod
from typing import TYPE_CHECKING, NamedTuple
from zlib import crc32

import numpy as np

from rocpr_cli.inputs.cells import vocabulary
from rocpr_cli.inputs.cells.arrays import Array
from rocpr_cli.inputs.cells.keys import hashes_of
from rocpr_cli.inputs.cells.numbers import is_missing
from rocpr_cli.inputs.cells.refs import DATA, ColumnRef
from rocpr_cli.inputs.cells.spelling import normal_spelling
from rocpr_cli.inputs.files.revisions import CompareIds, RevisionNeeded
from rocpr_cli.inputs.rows.view import JoinedBlock
from rocpr_cli.inputs.tables.sample import Sample, match_column
from rocpr_cli.inputs.tables.table import SAMPLE_ROWS, Table
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import quote

if TYPE_CHECKING:
    from rocpr_cli.inputs.detect.read_plan import ReadPlan


_MOST_SUSPECTS = 4
_MOST_COMBINATIONS = 1 << 16  # of the suspects' values in one block; so many are no models

_BINS = 32  # of a MinHash signature
_SAME_IDS = 0.7  # the Jaccard similarity from which two sets of ids count as the same

Values = tuple[str, ...]  # one for each suspect


@dataclass
class StackEvidence:
    """What the rows with each combination of the suspects' values hold. It adds up over blocks."""

    label_sums: Counter[Values] = field(default_factory=Counter)
    signatures: dict[tuple[ColumnRef, Values], Array] = field(default_factory=dict)  # by id column

    def add(self, other: "StackEvidence") -> None:
        self.label_sums.update(other.label_sums)
        for key, signature in other.signatures.items():
            self.signatures[key] = np.maximum(self.signatures.get(key, signature), signature)


class StackCheck(NamedTuple):
    """The columns that may tell models apart, and those that may identify a row."""

    suspects: tuple[ColumnRef, ...] = ()
    ids: tuple[ColumnRef, ...] = ()
    has_named_ids: bool = False  # if so, rows whose ids differ are other rows
    compares_ids: bool = False

    @property
    def compared_ids(self) -> tuple[ColumnRef, ...]:
        return self.ids if self.compares_ids else ()

    def evidence(
        self, view: JoinedBlock, classes: list[str], codes: Array, kept: Array | None
    ) -> StackEvidence:
        """Summarize one block, whose rows have these codes among `classes`."""
        evidence = StackEvidence()
        columns = [view.coded(suspect) for suspect in self.suspects]
        shape = [len(values) for values, _ in columns]
        if not 0 < prod(shape) <= _MOST_COMBINATIONS:
            return evidence
        cells = np.ravel_multi_index([column.codes for column in columns], shape)
        class_hashes = [crc32(key.encode(errors="replace")) % 2**16 + 2**16 for key in classes]
        labels = np.array(class_hashes, np.uint64)[codes]
        sums = np.bincount(cells, labels if kept is None else labels * kept)

        signatures = {}
        for ref in self.compared_ids:
            hashes = hashes_of(view.text(ref)) * (2 * labels + 1)
            hashes = hashes if kept is None else hashes * kept
            signatures[ref] = np.zeros((len(sums), _BINS), np.uint64)
            np.maximum.at(signatures[ref], (cells, (hashes >> 32) % _BINS), hashes)
        for cell in sums.nonzero()[0]:
            pairs = zip(columns, np.unravel_index(cell, shape), strict=True)
            values = tuple(normal_spelling(column.values[code]) for column, code in pairs)
            by_id = {(ref, values): signature[cell].copy() for ref, signature in signatures.items()}
            evidence.add(StackEvidence(Counter({values: int(sums[cell])}), by_id))
        return evidence


def plan_stack_check(
    sample: Sample, read_plan: "ReadPlan", settings: Settings, compares_ids: bool
) -> StackCheck:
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
    compares_ids = compares_ids or (bool(runs) and has_named_ids)
    return StackCheck(
        tuple(map(ColumnRef, suspects)), tuple(map(ColumnRef, ids)), has_named_ids, compares_ids
    )


def _pairs(one: list[str], other: list[str]) -> int:
    return len(set(zip(one, other, strict=False)))


def stacked_columns(read_plan: "ReadPlan", evidence: StackEvidence) -> Iterator[ColumnRef]:
    """Yield each suspect whose values hold the same rows.

    They are compared within the slices of the suspects that were typed, or else of all the others.
    """
    check = read_plan.stack_check
    for suspect in check.suspects:
        is_run = vocabulary.names_a_run(suspect.column)
        for others in (read_plan.selecting_columns, check.suspects):
            groups = _comparable_groups(check, evidence, suspect, others)
            sums = (
                {sum(map(evidence.label_sums.__getitem__, cells)) for cells in group}
                for group in groups
            )
            has_same_labels = all(len(distinct) == 1 for distinct in sums)
            if not groups or not (has_same_labels or (is_run and check.has_named_ids)):
                continue
            is_by_name = is_run and not check.has_named_ids
            if not is_by_name and check.ids and not check.compares_ids:
                raise RevisionNeeded(CompareIds())
            if is_by_name or any(_have_same_ids(evidence, ref, groups) for ref in check.ids):
                yield suspect
                break


def _comparable_groups(
    check: StackCheck, evidence: StackEvidence, suspect: ColumnRef, others: Collection[ColumnRef]
) -> list[list[list[Values]]]:
    """Group the combinations by the others' values, and within a group by the suspect's.

    Only the groups that the suspect splits are returned, and none unless they hold most rows.
    """
    groups: dict[Values, dict[str, list[Values]]] = defaultdict(lambda: defaultdict(list))
    for values in evidence.label_sums:
        row = dict(zip(check.suspects, values, strict=True))
        value = row.pop(suspect)
        groups[tuple(row[other] for other in row if other in others)][value].append(values)
    split = [list(group.values()) for group in groups.values() if len(group) > 1]
    size = sum(evidence.label_sums[values] for group in split for values in chain(*group))
    return split if 2 * size > evidence.label_sums.total() else []


def _have_same_ids(
    evidence: StackEvidence, ids: ColumnRef, groups: list[list[list[Values]]]
) -> bool:
    equal_bins = filled_bins = 0
    for group in groups:
        first, *others = (
            np.max([evidence.signatures[ids, values] for values in cells], axis=0)
            for cells in group
        )
        for signature in others:
            equal_bins += int(np.count_nonzero((signature == first) & (first > 0)))
            filled_bins += int(np.count_nonzero(signature | first))
    return equal_bins >= _SAME_IDS * filled_bins > 0


def stack_stops(
    read_plan: "ReadPlan", stacked: Collection[ColumnRef], table: Table, settings: Settings
) -> Iterator[Diagnostic]:
    check = read_plan.stack_check
    id_column = shlex.quote(check.ids[0].column) if check.compared_ids else "ID"
    for ref in stacked if read_plan.cluster is None else ():
        column = quote(ref.column)
        if ref not in read_plan.selecting_columns:
            yield diagnose(
                "stacked_rows",
                column=column,
                rows="ids" if check.compared_ids else "labels",
                by=shlex.quote(ref.column),
                where=shlex.quote(f"{ref.column}={table.sample[ref.column][0].strip()}"),
                id=id_column,
            )
        elif settings.baseline_slice and any(by.ref == ref for by in read_plan.by):
            yield diagnose("stacked_rows.compared", column=column, id=id_column)
