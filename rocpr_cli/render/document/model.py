"""A report as headings, lines and grids of plain text, for terminal, Markdown and HTML to draw."""

from typing import Literal, NamedTuple

from rocpr_cli.support.prose import printable

Tone = Literal["", "dim", "strong", "good", "bad"]


class Cell(NamedTuple):
    """The text of one cell of a grid, and how it is emphasised."""

    text: str
    tone: Tone = ""


class Grid(NamedTuple):
    """A table of cells under a header."""

    header: list[str]
    rows: list[list[Cell]]
    keys: int = 1  # the first columns name the row: left-aligned, and repeated if the grid is split
    worded: frozenset[int] = frozenset()  # other columns that hold words
    attached: frozenset[int] = frozenset()  # columns that mean nothing without the one before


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
                rows=[[Cell(printable(text), tone) for text, tone in row] for row in grid.rows],
            )
            for grid in self.grids
        ]
        return Section(
            printable(self.title), list(map(printable, self.lines)), grids, printable(self.footer)
        )
