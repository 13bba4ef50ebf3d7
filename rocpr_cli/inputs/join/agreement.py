"""Checking that two files agree on the rows that they are paired by."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from rocpr_cli.inputs.cells.arrays import Array, from_numpy, to_numpy
from rocpr_cli.inputs.cells.classes import class_key, is_no_class, polarity
from rocpr_cli.inputs.cells.keys import checksum
from rocpr_cli.inputs.cells.numbers import is_whole
from rocpr_cli.inputs.detect import vocabulary
from rocpr_cli.inputs.detect.columns import DATA, Ref, Sample
from rocpr_cli.inputs.detect.spelling import is_same_name
from rocpr_cli.inputs.rows.view import ABSENT, View
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.support.prose import quote

_MOST_WITNESSES = 3  # a reordering shows best in the columns with the most values


class Disagreement(NamedTuple):
    """How two columns differ in some rows."""

    rows: int = 0
    first: int = 0  # the number in the input of the first that differs
    cells: tuple[str, str] = ("", "")  # of that row
    imbalance: int = 0  # 0 if the columns hold the same values, in whatever order

    def plus(self, later: "Disagreement") -> "Disagreement":
        return (self if self.rows else later)._replace(
            rows=self.rows + later.rows, imbalance=(self.imbalance + later.imbalance) % 2**64
        )


class SharedColumn(NamedTuple):
    """A column of the input and its counterpart in another file.

    An `id` or a `label` must agree on every row. A `text` or a `number` may differ, as each file's
    own, but must not hold the same values in another order.
    """

    ours: Ref
    theirs: Ref
    kind: str

    def compare(self, view: View, first: int) -> Disagreement:
        """`first` is the number in the input of the view's first row."""
        import pyarrow.compute as pc

        refs, imbalance = (self.ours, self.theirs), 0
        if self.kind == "label":
            numbers: dict[object, int] = {}
            ours, theirs = (_class_numbers(view, ref, numbers) for ref in refs)
            differs = (ours != theirs) & (ours >= 0) & (theirs >= 0)
        else:
            if self.kind == "number":
                ours, theirs = (
                    from_numpy(view.numbers(ref).values.view(np.uint64)) for ref in refs
                )
            else:
                ours, theirs = map(view.text, refs)
            differs = to_numpy(pc.not_equal(ours, theirs), bool)
            if self.kind != "id" and differs.any():
                imbalance = checksum(ours) - checksum(theirs)
        if not differs.any():
            return Disagreement()
        row, places = int(differs.argmax()), view.sources[DATA].rows
        cells = view.cell(self.ours, row), view.cell(self.theirs, row)
        number = first + (row if places is None else places.item(row))
        return Disagreement(int(np.count_nonzero(differs)), number, cells, imbalance)

    def fault(self, total: Disagreement, other_file: str) -> str | None:
        if not total.rows or total.imbalance:
            return None
        ours, theirs = map(quote, total.cells)
        return (
            f"{quote(self.ours.column)} is {ours} here but {theirs} in {other_file}"
            f" ({total.rows:,} rows differ)"
        )


def shared_columns(data: Table, other: Sample, used: Collection[Ref]) -> list[SharedColumn]:
    """Those that would show a reordering of files that are paired by position."""
    ours, theirs = (
        [name for name in table.columns if Ref(name, None, role) not in used]
        for table, role in ((data, DATA), (other.table, other.file_role))
    )
    their_ids = [name for name in theirs if _is_id_like(other, name)]
    sample = Sample(data)
    shared = [
        SharedColumn(Ref(name), Ref(match, None, other.file_role), "id")
        for name in (ours if their_ids else ())
        if _is_id_like(sample, name)
        for match in their_ids
        if (data.has_header and is_same_name(name, match))
        or _share_values(data.sample[name], other.table.sample[match])
    ]
    if vouch_for_order(shared, data) or not (data.has_header and other.table.has_header):
        return shared
    ids = {one.ours.column for one in shared}
    files = [file for table in (data, other.table) for file in table.files if file.has_rows]
    witnesses = [
        name
        for name in ours
        if name in theirs and name not in ids and all(name in file.sample for file in files)
        if not vocabulary.is_known(name) and "rank" not in vocabulary.words(name)
    ]
    witnesses.sort(key=lambda name: -len(set(data.sample[name])))
    pairs = [(name, name) for name in witnesses[:_MOST_WITNESSES]]
    firsts = data.columns[0], other.table.columns[0]
    if set(firsts) == {"index", "column 1"} and firsts[0] in ours and firsts[1] in theirs:
        pairs.append(firsts)  # pandas' unnamed index, which is called that only in a wider file
    for name, match in pairs:
        kind = "number" if sample.is_numeric(name) and other.is_numeric(match) else "text"
        shared.append(SharedColumn(Ref(name), Ref(match, None, other.file_role), kind))
    return shared


def vouch_for_order(shared: Sequence[SharedColumn], data: Table) -> bool:
    """A row counter agrees in any two files, so it vouches for nothing."""
    return any(one.kind == "id" and not Sample(data).is_counter(one.ours.column) for one in shared)


def _is_id_like(sample: Sample, column: str) -> bool:
    """Named like an id, or different on every row and no measurement."""
    cells = sample.table.sample[column]
    if sample.table.has_header or not all(map(is_whole, cells)):
        if vocabulary.is_id(column):
            return True
        if (
            sample.is_numeric(column)
            or vocabulary.is_bookkeeping(column)
            or vocabulary.is_known(column)
        ):
            return False
    return len(set(cells)) == len(cells) > 2


def _share_values(ours: Sequence[str], theirs: Sequence[str]) -> bool:
    """Counters from 0 and from 1 overlap too, so whole numbers must all be shared."""
    shared = set(ours).intersection(theirs)
    if all(map(is_whole, ours)):
        return len(shared) == len(ours) == len(theirs)
    return len(shared) > 1


def _class_numbers(view: View, label: Ref, numbers: dict[object, int]) -> Array:
    """A number for each row's class, the same for `yes` and `1`; -1 where there is no label."""
    values, codes = view.coded(label)
    keys = [class_key(value) for value in values]
    meanings = [
        key if polarity(key) is None or (key == "-1" and "0" in keys) else polarity(key)
        for key in keys
    ]
    return np.array(
        [
            -1 if key == ABSENT or is_no_class(key) else numbers.setdefault(meaning, len(numbers))
            for key, meaning in zip(keys, meanings, strict=True)
        ],
        np.int32,
    )[codes]
