"""What a read assumes about its files, and how it starts again when an assumption proves wrong.

A read starts from what the first rows of each file suggest. When a later row disagrees, the attempt
ends with a `Revision`, and `retry_with_revisions` makes a new attempt with revised `Assumptions`.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeVar

from rocpr_cli.inputs.cells.classes import ClassCounts
from rocpr_cli.inputs.cells.numbers import Style
from rocpr_cli.support.errors import InputError

if TYPE_CHECKING:
    from rocpr_cli.inputs.cells.refs import ColumnRef


SampleCells = Mapping[str, list[str]]  # some rows' cells as text, by column
Result = TypeVar("Result")


@dataclass(frozen=True)
class FileFacts:
    """What later rows have shown about one file. With the defaults, its first rows decide."""

    encoding: str | None = None
    ignores_quotes: bool = False  # a quote is an ordinary character
    is_divisible: bool = True  # it can be split at any line end and read in parallel
    styles: Mapping[str, Style] = field(default_factory=dict)  # by column
    unproven_marks: frozenset[str] = frozenset()  # columns where no cell shows the decimal mark


@dataclass(frozen=True)
class Assumptions:
    """Everything that one attempt at reading a data set takes as given.

    The attempt's tables and `ReadPlan` are derived from this, so a retry changes nothing in place.
    The defaults trust the first rows of each file.

    Attributes
    ----------
    files : mapping of str to FileFacts
        How to read each file, by its title.
    wide_samples : mapping of str to SampleCells
        By file role, rows from all through a table, to use as its sample instead of the first rows.
    may_grade : bool
        Whether `-p '>50'` may be a comparison with numeric labels, and not the name of a class.
    may_be_one_hot : bool
        Whether label columns may be one-hot: no row is known to have several labels, or none.
    compares_ids : bool
        Whether ids must be compared, to settle if the file stacks several models' rows.
    classes : mapping of ColumnRef to ClassCounts, or None
        The classes of each label column, counted over every row. None trusts the sample.
    """

    files: Mapping[str, FileFacts] = field(default_factory=dict)
    wide_samples: Mapping[str, SampleCells] = field(default_factory=dict)
    may_grade: bool = True
    may_be_one_hot: bool = True
    compares_ids: bool = False
    classes: "Mapping[ColumnRef, ClassCounts] | None" = None

    def file(self, title: str) -> FileFacts:
        """Return what is known about the file with this title."""
        return self.files.get(title, FileFacts())

    def about(self, file_role: str, titles: Collection[str]) -> "Assumptions":
        """Return only the file facts and the sample of one table, whose files have these titles."""
        return Assumptions(
            {title: self.files[title] for title in titles if title in self.files},
            {role: cells for role, cells in self.wide_samples.items() if role == file_role},
        )

    def plus(self, other: "Assumptions") -> "Assumptions":
        """Merge the file facts and samples of both, preferring `other`. The rest is reset."""
        return Assumptions(
            {**self.files, **other.files}, {**self.wide_samples, **other.wide_samples}
        )


class Revision:
    """A correction to the assumptions, which one attempt found and the next must start from."""

    def apply(self, assumptions: Assumptions) -> Assumptions:
        """Return the corrected assumptions."""
        raise NotImplementedError


@dataclass(repr=False, eq=False)
class FileRevision(Revision):
    """A correction to how the file with this title is read."""

    title: str

    def revise(self, facts: FileFacts) -> FileFacts:
        raise NotImplementedError

    def apply(self, assumptions: Assumptions) -> Assumptions:
        files = {**assumptions.files, self.title: self.revise(assumptions.file(self.title))}
        # Any class counts came from reading the file the old way, so they are dropped.
        return replace(assumptions, files=files, classes=None)


@dataclass(repr=False, eq=False)
class OtherEncoding(FileRevision):
    """A file that starts as ASCII goes on in a legacy encoding."""

    encoding: str

    def revise(self, facts: FileFacts) -> FileFacts:
        return replace(facts, encoding=self.encoding, is_divisible=False)


class StrayQuotes(FileRevision):
    """The file's quotes do not enclose cells, so they must be read as ordinary characters."""

    def revise(self, facts: FileFacts) -> FileFacts:
        return replace(facts, ignores_quotes=True, is_divisible=False)


class Indivisible(FileRevision):
    """A quoted cell holds a line break, so splitting the file at a line end could cut a record."""

    def revise(self, facts: FileFacts) -> FileFacts:
        return replace(facts, is_divisible=False)


@dataclass(repr=False, eq=False)
class NumberStyle(FileRevision):
    """Later rows show how a column writes its numbers, which the first rows left open."""

    column: str
    style: Style
    is_mark_proven: bool

    def revise(self, facts: FileFacts) -> FileFacts:
        unproven = facts.unproven_marks
        if not self.is_mark_proven:
            unproven |= {self.column}
        styles = {**facts.styles, self.column: self.style}
        return replace(facts, styles=styles, unproven_marks=unproven)


@dataclass(repr=False, eq=False)
class WiderSamples(Revision):
    """The first rows look sorted, so the sample must be drawn from all through each table."""

    samples: Mapping[str, SampleCells]  # by file role

    def apply(self, assumptions: Assumptions) -> Assumptions:
        samples = {**assumptions.wide_samples, **self.samples}
        return replace(assumptions, wide_samples=samples, classes=None)


class ComparisonIsClassName(Revision):
    """A label is spelt just like the comparison in `-p '>50'`, so that names a class after all."""

    def apply(self, assumptions: Assumptions) -> Assumptions:
        return replace(assumptions, may_grade=False, classes=None)


class NotOneHot(Revision):
    """A row has several labels, or none, so the label columns are not one-hot."""

    def apply(self, assumptions: Assumptions) -> Assumptions:
        return replace(assumptions, may_be_one_hot=False)


class CompareIds(Revision):
    """Each value of some column has the same labels, so the ids must show if rows repeat."""

    def apply(self, assumptions: Assumptions) -> Assumptions:
        return replace(assumptions, compares_ids=True)


@dataclass(repr=False, eq=False)
class AllClasses(Revision):
    """The sample's classes give no plan or a wrong one, so those of every row must be used."""

    classes: "Mapping[ColumnRef, ClassCounts]"

    def apply(self, assumptions: Assumptions) -> Assumptions:
        return replace(assumptions, classes=self.classes)


class RevisionNeeded(Exception):
    """Carries a revision out of a scan, from whichever thread or Dask worker found it."""

    def __init__(self, revision: Revision) -> None:
        super().__init__(revision)
        self.revision = revision


def retry_with_revisions(
    title: str, attempt: Callable[[Assumptions], Result | Revision], assumptions: Assumptions
) -> Result:
    """Call `attempt` until it returns a result, revising the assumptions each time that it fails.

    An attempt asks for a revision by returning it, or by raising `RevisionNeeded`. `title` names
    the file in the error that is raised if the revisions go round in a circle.
    """
    tried: list[Assumptions] = []
    while assumptions not in tried:
        tried.append(assumptions)
        try:
            outcome = attempt(assumptions)
        except RevisionNeeded as needed:
            outcome = needed.revision
        if not isinstance(outcome, Revision):
            return outcome
        assumptions = outcome.apply(assumptions)
    # The same bytes cannot contradict one assumption twice.
    raise InputError(title, "the file changed while it was read")
