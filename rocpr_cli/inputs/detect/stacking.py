"""Detect a file that stacks several models or runs of the same rows, as a long-format table does.

Scoring it as one data set would mix the models. The sample picks the suspects, columns that may say
which model a row is from; most files have none. The scan adds up a checksum of the labels for each
of their values. The ids are read only if those checksums agree, or if the column is named like a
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
from rocpr_cli.inputs.rows.joined_block import JoinedBlock
from rocpr_cli.inputs.tables.sample import Sample, match_column
from rocpr_cli.inputs.tables.table import SAMPLE_ROWS, Table
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import quote

if TYPE_CHECKING:
    from rocpr_cli.inputs.detect.read_plan import ReadPlan


_MAX_COLUMNS = 4  # suspects, and id columns
_MAX_COMBINATIONS = 1 << 16  # of the suspects' values in one block; more cannot be models

_MINHASH_BINS = 32
_MIN_SIMILARITY = 0.7  # the Jaccard similarity from which two sets of ids count as the same

Combination = tuple[str, ...]  # one value of each suspect


@dataclass(repr=False, eq=False)
class StackEvidence:
    """A summary of the rows with each combination of the suspects' values, summed over blocks."""

    # Checksums of the labels. Each row adds about as much, so they also measure size.
    label_sums: Counter[Combination] = field(default_factory=Counter)
    # The MinHash signature of each id column.
    signatures: dict[tuple[ColumnRef, Combination], Array] = field(default_factory=dict)

    def add(self, other: "StackEvidence") -> None:
        """Merge another block's evidence into this."""
        self.label_sums.update(other.label_sums)
        for key, signature in other.signatures.items():
            self.signatures[key] = np.maximum(self.signatures.get(key, signature), signature)


class StackCheck(NamedTuple):
    """The columns that may tell stacked models apart, and those that may identify a row."""

    suspects: tuple[ColumnRef, ...] = ()
    ids: tuple[ColumnRef, ...] = ()
    has_named_ids: bool = False  # real ids, not line numbers: other ids mean other rows
    compares_ids: bool = False  # whether this scan reads the ids

    @property
    def compared_ids(self) -> tuple[ColumnRef, ...]:
        """Return the id columns that this scan reads."""
        return self.ids if self.compares_ids else ()

    def evidence(
        self, block: JoinedBlock, classes: list[str], codes: Array, kept: Array | None
    ) -> StackEvidence:
        """Summarize the `kept` rows of one block. `codes` gives each row's index in `classes`."""
        evidence = StackEvidence()
        columns = [block.coded(suspect) for suspect in self.suspects]
        shape = [len(values) for values, _ in columns]
        if not 0 < prod(shape) <= _MAX_COMBINATIONS:
            return evidence
        combinations = np.ravel_multi_index([column.codes for column in columns], shape)
        # The hashes are within a factor of two of each other, and small enough to sum exactly.
        class_hashes = [crc32(key.encode(errors="replace")) % 2**16 + 2**16 for key in classes]
        label_hashes = np.array(class_hashes, np.uint64)[codes]
        sums = np.bincount(combinations, label_hashes if kept is None else label_hashes * kept)

        signatures = {}
        for ref in self.compared_ids:
            # An id counts as the same only with the same label. An odd factor loses no bits.
            hashes = hashes_of(block.text(ref)) * (2 * label_hashes + 1)
            hashes = hashes if kept is None else hashes * kept
            signatures[ref] = np.zeros((len(sums), _MINHASH_BINS), np.uint64)
            np.maximum.at(signatures[ref], (combinations, (hashes >> 32) % _MINHASH_BINS), hashes)
        for combination in sums.nonzero()[0]:
            pairs = zip(columns, np.unravel_index(combination, shape), strict=True)
            values = tuple(normal_spelling(column.values[code]) for column, code in pairs)
            by_id = {
                (ref, values): signature[combination].copy()
                for ref, signature in signatures.items()
            }
            evidence.add(StackEvidence(Counter({values: int(sums[combination])}), by_id))
        return evidence


def plan_stack_check(
    sample: Sample, read_plan: "ReadPlan", settings: Settings, compares_ids: bool
) -> StackCheck:
    """Choose the suspects and the id columns among the columns that the plan does not use."""
    table = sample.table
    if all(vocabulary.is_known_name(name) or name.casefold() == "id" for name in table.columns):
        return StackCheck()  # the commonest case, which a batch of small files would notice
    request = read_plan._replace(where=(), by=(), ids=(), features=()).request()
    used = {*request.columns, *table.children, *sample.nested_columns}
    shards = [file for file in table.files if file.has_rows]
    first_cells = {
        name: table.sample[name][:SAMPLE_ROWS]
        for name in table.columns
        if name not in used and all(name in shard.sample for shard in shards)
    }
    if not first_cells or (settings.cluster and not settings.by):
        return StackCheck()
    distinct = {name: len(set(cells)) for name, cells in first_cells.items()}
    typed = {match_column(table, name) for name in settings.id}
    # A column such as `model` or `seed`, whose values repeat.
    run_columns = [
        name
        for name, cells in first_cells.items()
        if vocabulary.names_a_run(name) and 2 * distinct[name] <= len(cells)
    ]
    named_ids = [
        name
        for name in first_cells
        if name not in run_columns and (name in typed or vocabulary.is_id(name))
    ]
    # Varied text, such as a file name or a prompt, identifies a row too.
    text_ids = [
        name
        for name, cells in first_cells.items()
        if 3 * distinct[name] > len(cells) > 2 and not sample.is_numeric(name)
    ]
    ids = list(dict.fromkeys(named_ids + text_ids))[:_MAX_COLUMNS]

    label = read_plan.labels[0]
    labels = table.sample[label.column] if label.file_role == DATA else [""] * SAMPLE_ROWS
    # In a stack, the rows that share an id share a label.
    repeated_ids = [
        name
        for name in ids
        if len(first_cells[name])
        > distinct[name]
        == _count_distinct_pairs(first_cells[name], labels)
    ]

    def is_suspect(name: str) -> bool:
        if distinct[name] == 1:  # the first model's rows may fill the sample
            return bool(ids) and not table.is_fully_sampled and not is_missing(first_cells[name][0])
        # Otherwise, some id must occur with more than one of its values.
        has_few_values = 2 * distinct[name] <= len(first_cells[name]) and name not in ids
        return has_few_values and any(
            _count_distinct_pairs(first_cells[id_name], first_cells[name]) > distinct[id_name]
            for id_name in repeated_ids
        )

    unnamed_suspects = (
        name for name in first_cells if not vocabulary.is_known_name(name) and is_suspect(name)
    )
    suspects = list(dict.fromkeys((*run_columns, *unnamed_suspects)))
    if settings.run_columns:
        # Other columns are judged within each run, which is known to repeat the rows.
        known = [ref.column for ref in read_plan.runs if ref.file_role == DATA]
        suspects = [name for name in suspects if name not in known]
        if suspects and (settings.runs or settings.has_run_files):
            suspects[:0] = known[:1]
    if not (suspects := suspects[:_MAX_COLUMNS]):
        return StackCheck()
    has_named_ids = not all(map(vocabulary.is_line_index_name, named_ids))
    compares_ids = compares_ids or (bool(run_columns) and has_named_ids)
    return StackCheck(
        tuple(map(ColumnRef, suspects)), tuple(map(ColumnRef, ids)), has_named_ids, compares_ids
    )


def _count_distinct_pairs(left: list[str], right: list[str]) -> int:
    return len(set(zip(left, right, strict=False)))


def stacked_columns(read_plan: "ReadPlan", evidence: StackEvidence) -> Iterator[ColumnRef]:
    """Yield each suspect whose different values hold the same rows.

    The values are compared within each slice of the suspects in `--by` and `--where`, and failing
    that of all the other suspects. Raise `RevisionNeeded` if the ids are needed and were not read.
    """
    check = read_plan.stack_check
    for suspect in check.suspects:
        is_run = vocabulary.names_a_run(suspect.column)
        for held_fixed in (read_plan.selecting_columns, check.suspects):
            groups = _comparable_groups(check, evidence, suspect, held_fixed)
            sums = (
                {
                    sum(evidence.label_sums[values] for values in combinations)
                    for combinations in group
                }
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
    check: StackCheck,
    evidence: StackEvidence,
    suspect: ColumnRef,
    held_fixed: Collection[ColumnRef],
) -> list[list[list[Combination]]]:
    """Group the combinations by the `held_fixed` columns, and within a group by the suspect.

    Only the groups that the suspect splits are returned, and none unless they hold most rows.
    """
    groups: dict[Combination, dict[str, list[Combination]]] = defaultdict(lambda: defaultdict(list))
    for values in evidence.label_sums:
        row = dict(zip(check.suspects, values, strict=True))
        value = row.pop(suspect)
        groups[tuple(row[ref] for ref in row if ref in held_fixed)][value].append(values)
    split = [list(group.values()) for group in groups.values() if len(group) > 1]
    size = sum(evidence.label_sums[values] for group in split for values in chain(*group))
    return split if 2 * size > evidence.label_sums.total() else []


def _have_same_ids(
    evidence: StackEvidence, ids: ColumnRef, groups: list[list[list[Combination]]]
) -> bool:
    """Return whether, within the groups, each value of the suspect has nearly the same ids."""
    equal_bins = filled_bins = 0
    for group in groups:
        first, *rest = (
            np.max([evidence.signatures[ids, values] for values in combinations], axis=0)
            for combinations in group
        )
        for signature in rest:
            equal_bins += int(np.count_nonzero((signature == first) & (first > 0)))
            filled_bins += int(np.count_nonzero(signature | first))
    return equal_bins >= _MIN_SIMILARITY * filled_bins > 0


def stack_stops(
    read_plan: "ReadPlan", stacked: Collection[ColumnRef], table: Table, settings: Settings
) -> Iterator[Diagnostic]:
    """Yield a stop for each stacked column, unless the options already allow for it."""
    check = read_plan.stack_check
    id_column = shlex.quote(check.ids[0].column) if check.compared_ids else "ID"
    for ref in stacked if read_plan.cluster is None else ():
        column = quote(ref.column)
        if ref not in read_plan.selecting_columns:
            if read_plan.id_use == "pair":
                continue  # ids are checked to be unique in each run or fold
            yield diagnose(
                "stacked_rows",
                column=column,
                rows="ids" if check.compared_ids else "labels",
                by=shlex.quote(ref.column),
                where=shlex.quote(f"{ref.column}={table.sample[ref.column][0].strip()}"),
                id=id_column,
            )
        elif settings.baseline_slice and any(by.ref == ref for by in read_plan.slice_columns):
            yield diagnose("stacked_rows.compared", column=column, id=id_column)
