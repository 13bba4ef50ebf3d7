"""A report as headings, lines and grids of plain text, for terminal, Markdown and HTML to draw."""

from typing import Literal, NamedTuple

from rocpr_cli.analysis.result import Identity
from rocpr_cli.request.points import Point
from rocpr_cli.support.prose import printable

Tone = Literal["", "dim", "strong", "good", "bad"]


class Link(NamedTuple):
    """A result's curve, at a point or at the usual one."""

    identity: Identity
    point: Point | None = None


class Cell(NamedTuple):
    """The text of one cell of a grid, and how it is emphasised."""

    text: str
    tone: Tone = ""
    short: str = ""  # will do in its place, where room is tight
    link: Link | None = None

    def safe(self) -> "Cell":
        return self._replace(text=printable(self.text), short=printable(self.short))


class Grid(NamedTuple):
    """A table of cells under a header."""

    header: list[str]
    rows: list[list[Cell]]
    keys: int = 1  # the first columns name the row: left-aligned, and repeated if the grid is split
    worded: frozenset[int] = frozenset()  # other columns that hold words
    attached: frozenset[int] = frozenset()  # columns that mean nothing without the one before

    def is_words(self, column: int) -> bool:
        return column < self.keys or column in self.worded


class Section(NamedTuple):
    """One part of a report: a title, lines of prose, grids and a footer, in that order."""

    title: str
    lines: list[str]
    grids: list[Grid]
    footer: str = ""

    def safe(self) -> "Section":
        """The same section, with control characters from the user's files made visible."""
        grids = [
            grid._replace(
                header=list(map(printable, grid.header)),
                rows=[[cell.safe() for cell in row] for row in grid.rows],
            )
            for grid in self.grids
        ]
        return Section(
            printable(self.title), list(map(printable, self.lines)), grids, printable(self.footer)
        )
