"""What a join needs of one file's rows, and what it gives a section of the input."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rocpr_cli.inputs.cells.arrays import Array
from rocpr_cli.inputs.detect.columns import DATA
from rocpr_cli.inputs.join.sections import Cells, Origin, Section, by_kind, numbered
from rocpr_cli.inputs.rows.groupings import SliceColumn
from rocpr_cli.inputs.rows.view import Aligned, View
from rocpr_cli.inputs.rows.where import Filter, Matches, matching


class Side(NamedTuple):
    """One file of a join."""

    file_role: str
    origin: Origin
    rows: int
    ids: Sequence[str]
    columns: Sequence[str]  # those that are wanted once the rows are paired
    filters: Sequence[Filter]
    slices: Sequence[SliceColumn] = ()  # an id may come once in each

    @property
    def title(self) -> str:
        return self.origin.table.title

    def open(self, section: Section, first: int, met: Matches) -> tuple[Section, Array]:
        """A section with its rows numbered, and which of them --where keeps."""
        section = numbered(section, first, self.rows)
        view = View.of(self.origin.whole(section), self.file_role)
        kept = matching(view, self.filters, met)
        return section, np.ones(view.rows, bool) if kept is None else kept


class Partners(NamedTuple):
    """Rows of another file, and for each row of a section the position of its own, or -1."""

    cells: list[Cells]
    positions: Array

    @classmethod
    def of(cls, pieces: Sequence[tuple[Cells, Array]], rows: int) -> "Partners":
        """From cells that each come with the rows of the section that they belong to."""
        index, joined, count = np.full(rows, -1, np.int32), [], 0
        for positions in by_kind([cells for cells, _ in pieces]):
            joined.append(Cells.joined([pieces[at][0] for at in positions]))
            owners = np.concatenate([pieces[at][1] for at in positions])
            index[owners] = np.arange(count, count + len(owners), dtype=np.int32)
            count += len(owners)
        return cls(joined, index)


class Pairing(NamedTuple):
    """The rows of a section of the input that are kept, and their partners by file role."""

    kept: Array
    partners: dict[str, Partners]

    def view(self, sides: Mapping[str, Side], section: Section, first: int) -> View:
        data = sides[DATA].origin.whole(numbered(section, first, sides[DATA].rows))
        rows = None if self.kept.all() else self.kept.nonzero()[0]
        sources = {DATA: Aligned(data, rows)}
        for file_role, (cells, index) in self.partners.items():
            whole = sides[file_role].origin.whole(cells)
            sources[file_role] = Aligned(whole, index if rows is None else index[rows])
        return View(data.rows if rows is None else len(rows), sources, is_filtered=True)


def view_of_spares(sides: Mapping[str, Side], owner: str, spares: list[Cells]) -> View:
    """Rows that only another file has, so that they are dropped and counted too."""
    nobody = np.full(sum(cells.size for cells in spares), -1)
    sources = {role: Aligned(side.origin.whole([]), nobody) for role, side in sides.items()}
    sources[owner] = Aligned(sides[owner].origin.whole(spares), np.arange(len(nobody)))
    return View(len(nobody), sources, is_filtered=True)
