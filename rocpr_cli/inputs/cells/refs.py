"""References to a column of the input, the truth file or the baseline file."""

from typing import NamedTuple

# The roles that a file can have: the input itself, --truth and --baseline.
DATA = "data"
TRUTH = "truth"
BASELINE = "baseline"


class ColumnRef(NamedTuple):
    """A column of one of the files, or one item of the lists that it holds."""

    column: str
    element: int | None = None  # the index into each list, if the cells hold lists
    file_role: str = DATA

    def __str__(self) -> str:
        return self.column if self.element is None else f"{self.column}[{self.element}]"
