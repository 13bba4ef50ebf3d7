"""What a read assumes, the revisions of that, and the one loop that applies them.

A read starts from what the top of each file suggests. When a later row disagrees, the attempt ends
with a revision, and the next one starts from the revised assumptions. Nothing is changed in place.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeVar

from rocpr_cli.inputs.cells.classes import ClassCounts
from rocpr_cli.inputs.cells.numbers import Style
from rocpr_cli.support.errors import InputError

if TYPE_CHECKING:
    from rocpr_cli.inputs.cells.refs import ColumnRef


SampleCells = Mapping[str, list[str]]  # by column
Result = TypeVar("Result")


@dataclass(frozen=True)
class FileFacts:
    """What later rows have shown about one file. The defaults leave everything to its top."""

    encoding: str | None = None
    ignores_quotes: bool = False
    is_divisible: bool = True  # parts of it can be read apart
    styles: Mapping[str, Style] = field(default_factory=dict)  # by column
    unproven_marks: frozenset[str] = frozenset()  # columns where no cell shows the decimal mark


@dataclass(frozen=True)
class Assumptions:
    """All that an attempt starts from. Its tables and its `ReadPlan` are derived from this."""

    files: Mapping[str, FileFacts] = field(default_factory=dict)  # by title
    wide_samples: Mapping[str, SampleCells] = field(default_factory=dict)  # by file role
    may_grade: bool = True  # `-p '>50'` may be a comparison, and not the name of a class
    may_be_one_hot: bool = True  # no row is known to have several labels, or none
    compares_ids: bool = False  # the labels suggest stacked models, and the ids must settle it
    classes: "Mapping[ColumnRef, ClassCounts] | None" = None  # of every row; None trusts the sample

    def file(self, title: str) -> FileFacts:
        return self.files.get(title, FileFacts())

    def about(self, file_role: str, titles: Collection[str]) -> "Assumptions":
        """Only what concerns one table, whose files have these titles."""
        return Assumptions(
            {title: self.files[title] for title in titles if title in self.files},
            {role: cells for role, cells in self.wide_samples.items() if role == file_role},
        )

    def plus(self, other: "Assumptions") -> "Assumptions":
        return Assumptions(
            {**self.files, **other.files}, {**self.wide_samples, **other.wide_samples}
        )


class Revision:
    """Something that an attempt found, and that the next one must assume."""

    def apply(self, assumptions: Assumptions) -> Assumptions:
        raise NotImplementedError


@dataclass(frozen=True)
class FileRevision(Revision):
    """A revision of how one file is read."""

    title: str

    def revise(self, facts: FileFacts) -> FileFacts:
        raise NotImplementedError

    def apply(self, assumptions: Assumptions) -> Assumptions:
        files = {**assumptions.files, self.title: self.revise(assumptions.file(self.title))}
        return replace(assumptions, files=files, classes=None)  # they were counted the old way


@dataclass(frozen=True)
class OtherEncoding(FileRevision):
    """A file that starts as ASCII goes on in an older encoding."""

    encoding: str

    def revise(self, facts: FileFacts) -> FileFacts:
        return replace(facts, encoding=self.encoding, is_divisible=False)


@dataclass(frozen=True)
class StrayQuotes(FileRevision):
    """Quotes are plain characters here."""

    def revise(self, facts: FileFacts) -> FileFacts:
        return replace(facts, ignores_quotes=True, is_divisible=False)


@dataclass(frozen=True)
class Indivisible(FileRevision):
    """A quoted cell holds a line break, so a part might start inside a record."""

    def revise(self, facts: FileFacts) -> FileFacts:
        return replace(facts, is_divisible=False)


@dataclass(frozen=True)
class NumberStyle(FileRevision):
    """How a column writes its numbers, which its top left open."""

    column: str
    style: Style
    is_mark_proven: bool

    def revise(self, facts: FileFacts) -> FileFacts:
        unproven = facts.unproven_marks
        if not self.is_mark_proven:
            unproven |= {self.column}
        styles = {**facts.styles, self.column: self.style}
        return replace(facts, styles=styles, unproven_marks=unproven)


@dataclass(frozen=True)
class WiderSamples(Revision):
    """Rows from all through the tables whose tops look sorted."""

    samples: Mapping[str, SampleCells]  # by file role

    def apply(self, assumptions: Assumptions) -> Assumptions:
        samples = {**assumptions.wide_samples, **self.samples}
        return replace(assumptions, wide_samples=samples, classes=None)


@dataclass(frozen=True)
class NamedClass(Revision):
    """A label is spelt just like what was taken for a comparison, so that names a class."""

    def apply(self, assumptions: Assumptions) -> Assumptions:
        return replace(assumptions, may_grade=False, classes=None)


@dataclass(frozen=True)
class NotOneHot(Revision):
    """A row has several labels, or none."""

    def apply(self, assumptions: Assumptions) -> Assumptions:
        return replace(assumptions, may_be_one_hot=False)


@dataclass(frozen=True)
class CompareIds(Revision):
    """Each value of some column holds the same labels, so perhaps the same rows."""

    def apply(self, assumptions: Assumptions) -> Assumptions:
        return replace(assumptions, compares_ids=True)


@dataclass(frozen=True)
class AllClasses(Revision):
    """The classes of every row, where those of the sample give no plan or a wrong one."""

    classes: "Mapping[ColumnRef, ClassCounts]"

    def apply(self, assumptions: Assumptions) -> Assumptions:
        return replace(assumptions, classes=self.classes)


class RevisionNeeded(Exception):
    """Carries a revision out of a scan, from whichever thread or Dask worker found it."""

    def __init__(self, revision: Revision) -> None:
        super().__init__(revision)
        self.revision = revision


def until_settled(
    title: str, attempt: Callable[[Assumptions], Result | Revision], assumptions: Assumptions
) -> Result:
    """Repeat an attempt, with revised assumptions, until it gives a result."""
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
