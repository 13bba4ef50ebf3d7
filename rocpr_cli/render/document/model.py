"""The document model: a report as sections of headings, lines and tables, all in plain text.

The other modules of this package build it; the terminal, Markdown and HTML formats draw it.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from rocpr_cli.analysis.result import Identity
from rocpr_cli.request.points import Point
from rocpr_cli.support.prose import printable

Tone = Literal["", "dim", "strong", "good", "bad"]


class Link(NamedTuple):
    """A link to a result's curve in the HTML report, at `point` or else at the default point."""

    identity: Identity
    point: Point | None = None


class Cell(NamedTuple):
    """The text of one cell of a grid, and how it is emphasised."""

    text: str
    tone: Tone = ""
    short: str = ""  # replaces the text, if given, when the terminal is too narrow
    link: Link | None = None

    def safe(self) -> "Cell":
        """Return a copy with control characters made visible."""
        return self._replace(text=printable(self.text), short=printable(self.short))


class Grid(NamedTuple):
    """A table of formatted cells.

    Attributes
    ----------
    header : list of str
        The title of each column, which may be empty.
    rows : list of list of Cell
        The rows, each as long as the header.
    keys : int
        How many leading columns name the row. They are left-aligned, and repeated if a narrow
        terminal splits the grid.
    text_columns : frozenset of int
        The indices of further columns that hold text, and so are left-aligned too.
    attached : frozenset of int
        The indices of columns that a split keeps with the column before, such as an interval.
    """

    header: list[str]
    rows: list[list[Cell]]
    keys: int = 1
    text_columns: frozenset[int] = frozenset()
    attached: frozenset[int] = frozenset()

    def is_words(self, column: int) -> bool:
        """Return whether a column holds text rather than numbers."""
        return column < self.keys or column in self.text_columns


class Section(NamedTuple):
    """One part of a report. Its attributes are drawn in this order, and any may be empty.

    Attributes
    ----------
    title : str
        The heading.
    lines : list of str
        Prose above the tables, a paragraph in each string.
    grids : list of Grid
        The tables.
    footer : str
        A note below the tables, drawn dimmed.
    commands : sequence of str
        Flags for the reader to copy, each drawn on one line.
    """

    title: str
    lines: list[str]
    grids: list[Grid]
    footer: str = ""
    commands: Sequence[str] = ()

    def safe(self) -> "Section":
        """Return a copy with control characters from the user's files made visible."""
        grids = [
            grid._replace(
                header=list(map(printable, grid.header)),
                rows=[[cell.safe() for cell in row] for row in grid.rows],
            )
            for grid in self.grids
        ]
        lines, commands = (list(map(printable, texts)) for texts in (self.lines, self.commands))
        return Section(printable(self.title), lines, grids, printable(self.footer), commands)
