"""From a label column and candidate scores to tasks: which class is positive, by which score."""

from collections.abc import Sequence
from typing import NamedTuple

from rocpr_cli.inputs.cells import vocabulary
from rocpr_cli.inputs.cells.classes import (
    ClassCounts,
    class_key,
    describe,
    family_of,
    polarity,
    shown,
)
from rocpr_cli.inputs.cells.refs import BASELINE, ColumnRef
from rocpr_cli.inputs.detect.class_columns import (
    Naming,
    covering_pattern,
    group_by_stem,
    name_classes,
    stated_classes,
    typed_as,
)
from rocpr_cli.inputs.tables.sample import Sample, is_lower
from rocpr_cli.request.conditions import parse_comparison
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import hint, listing, quote

CORRECT = "correct"  # the positive class, where a confidence is to tell right from wrong


class ClassSet(NamedTuple):
    """Tasks that are the classes or labels of one model, and are averaged."""

    name: str  # a pattern that covers their scores
    is_exclusive: bool  # each row has just one of the classes


class BinaryTask(NamedTuple):
    """One score column, and any baseline's, against one class."""

    score: ColumnRef
    label: ColumnRef
    positive: frozenset[str]
    negative: frozenset[str] | None = None  # None: every other class
    class_set: ClassSet | None = None
    label_name: str | None = None  # what reports call it, if its label is one of several
    baseline: ColumnRef | None = None
    is_lower: bool = False  # low scores mean positive
    is_baseline_lower: bool = False
    is_guessed: bool = False  # neither the user nor the column's name said that it is the score


class ClassError(InputError):
    """The classes seen do not settle the matter; all of them, with their counts, may."""


class PositiveClassResolver:
    """Settles the positive class of one label column."""

    def __init__(
        self,
        sample: Sample,
        title: str,
        label: ColumnRef,
        class_counts: ClassCounts,
        settings: Settings,
    ) -> None:
        self.sample = sample
        self.title = title
        self.label = label
        self.class_counts = class_counts
        self.settings = settings
        self.notes: list[str] = []
        self.warnings: list[Diagnostic] = []
        self.named: set[ColumnRef] = (
            set()
        )  # scores whose names say that they are the positive class's

    def fail(self, cause: str) -> ClassError:
        return ClassError(self.title, cause)

    def unless_named(self, warning: Diagnostic, scores: Sequence[ColumnRef]) -> Diagnostic:
        return unless_scores_named(warning, self.sample, scores, self.settings)

    @property
    def label_has(self) -> str:
        count = len(self.class_counts)
        if count == 1:
            classes = "the one class"
        elif count > 2:
            classes = f"{count:,} classes:"
        else:
            classes = "the classes"
        return f"column {quote(self.label.column)} has {classes} {describe(self.class_counts)}"

    def tasks(self, refs: Sequence[ColumnRef], literal: set[ColumnRef]) -> list[BinaryTask]:
        """`literal` holds the columns that the user named one by one, which are never set aside."""
        if not self.class_counts:
            raise self.fail(f"column {quote(self.label.column)} holds no labels")
        namings = name_classes(self.sample, refs, self.class_counts, self.label.column)
        is_requested = self.settings.positive is not None or self.settings.negative is not None
        if not is_requested and (each := self._one_for_each_class(namings, refs, literal)):
            return each
        if not is_requested and not namings and len(refs) >= len(self.class_counts) > 2:
            raise self.fail(
                f"{listing(map(str, refs), 3)} do not name the classes, as {self.label_has}. Spell"
                " the labels as the scores do (a matrix counts from 0), or name one class and its"
                " score with --positive and --score"
            )
        positive, negative = self._positive_and_negative(namings)
        followed = self._follow(refs, literal, namings, positive)
        self.named = {ref for ref in followed if ref in namings and namings[ref].key in positive}
        return [BinaryTask(ref, self.label, positive, negative) for ref in followed]

    def task(self, score: ColumnRef) -> BinaryTask:
        """For a score that is known to be the positive class's, whatever its name."""
        if not self.class_counts:
            raise self.fail(f"column {quote(self.label.column)} holds no labels")
        return BinaryTask(score, self.label, *self._positive_and_negative({}))

    def _one_for_each_class(
        self, namings: dict[ColumnRef, Naming], refs: Sequence[ColumnRef], literal: set[ColumnRef]
    ) -> list[BinaryTask]:
        models = [
            group
            for group in group_by_stem(namings)
            if len(keys := {namings[ref].key for ref in group}) == len(group) > 2
            and keys >= self.class_counts.keys()
        ]
        if not models or not literal <= {ref for group in models for ref in group}:
            return []
        tasks = []
        for group in models:
            class_set = ClassSet(covering_pattern(group), is_exclusive=True)
            tasks += [
                BinaryTask(ref, self.label, frozenset([namings[ref].key]), None, class_set)
                for ref in group
            ]
        return tasks

    def _requested(self, flag: str, value: str) -> frozenset[str]:
        """One class, or several. A class whose own name holds a comma comes first."""
        whole = self.class_counts.get(class_key(value))
        if "," not in value or (whole and "," in whole.spelling):
            return self._requested_class(flag, value)
        parts = [part.strip() for part in value.split(",")]
        if any(
            parse_comparison(part) and class_key(part) not in self.class_counts for part in parts
        ):
            raise self.fail(f"{flag} {quote(value)}: give one comparison, with . for decimals")
        # 0,5 is the class 0.5 if there is one, and there are no classes 0 and 5.
        if whole and not all(class_key(part) in self.class_counts for part in parts):
            return self._requested_class(flag, value)
        return frozenset(key for part in parts for key in self._requested_class(flag, part))

    def _requested_class(self, flag: str, value: str) -> frozenset[str]:
        key = class_key(value)
        family = family_of(self.class_counts)
        for side in family or ():
            if key in side:
                return side
        if family and key in ("true", "false"):
            return family.positive if key == "true" else family.negative
        if key not in self.class_counts and parse_comparison(value):
            raise self.fail(
                f"no label is a number that meets {flag} {quote(value)}; {self.label_has}"
            )
        if key not in self.class_counts:
            names = [shown(name, self.class_counts) for name in self.class_counts]
            raise self.fail(
                f"{flag} {quote(value)} is not a class.{hint(value, names)} The {self.label_has}"
            )
        return frozenset([key])

    def _positive_and_negative(
        self, namings: dict[ColumnRef, Naming]
    ) -> tuple[frozenset[str], frozenset[str] | None]:
        settings = self.settings
        negative = None
        if settings.negative is not None:
            negative = self._requested("--negative", settings.negative)
        if settings.positive is not None:
            positive = self._requested("--positive", settings.positive)
            if positive & (negative or frozenset()):
                raise InputError(self.title, "--positive and --negative name the same class")
            return positive, negative
        family = family_of(self.class_counts)
        if negative is not None:
            others = frozenset(self.class_counts) - negative
            if family and negative in family:
                other = family.negative if negative == family.positive else family.positive
                return other, negative
            if len(others) != 1:
                raise self.fail(f"{self.label_has}; name the positive one with --positive")
            return others, negative
        if family:
            return family.positive, None
        named = {
            naming.key: ref
            for ref, naming in namings.items()
            if not naming.is_terse
            or vocabulary.only_says(naming.before + naming.after, vocabulary.PROBABILITY)
        }
        if len(named) == 1 and len(self.class_counts) == 2:
            key, ref = named.popitem()
            self.notes.append(f"positive class from the name {quote(str(ref))}")
            return frozenset([key]), None
        if len(self.class_counts) == 1:
            raise self.fail(f"{self.label_has}; both positive and negative rows are needed")
        if len(self.class_counts) > 20 and 2 * len(self.class_counts) > sum(
            rows for _, rows in self.class_counts.values()
        ):
            raise self.fail(f"{self.label_has}; these look like no labels, so check --label")
        scored = {naming.key for naming in namings.values()}
        unscored = [shown(key, self.class_counts) for key in self.class_counts if key not in scored]
        if 0 < len(unscored) < len(self.class_counts) / 2:
            raise self.fail(
                f"no column of scores names the class {listing(map(quote, unscored), 4)}; leave"
                " such rows out with --where, or set one class against the rest with --positive"
            )
        if len(self.class_counts) == 2:
            raise self.fail(f"{self.label_has}; say which is positive with --positive")
        raise self.fail(
            f"{self.label_has}; name one with --positive, to set it against the rest,"
            " or two with --positive and --negative"
        )

    def _follow(
        self,
        refs: Sequence[ColumnRef],
        literal: set[ColumnRef],
        namings: dict[ColumnRef, Naming],
        positive: frozenset[str],
    ) -> list[ColumnRef]:
        """Of the columns that name classes, keep the positive class's."""
        unwanted: set[ColumnRef] = set()
        for group in group_by_stem(namings):
            others = [ref for ref in group if namings[ref].key not in positive]
            is_pair = len(group) == 2 and len(self.class_counts) <= 2
            if len(others) < len(group) and self.settings.logits:
                literal = literal.difference(others)  # they go into the softmax
                unwanted.update(others)
            elif len(others) < len(group) and not literal.issuperset(others):
                if is_pair and not self.sample.add_up_evenly(group):
                    unwanted.update(self._uneven_pair(group, others, namings[group[0]]))
                else:
                    unwanted.update(others)
            elif others and not is_lower(self.sample, others[0], self.settings):
                other = quote(shown(namings[others[0]].key, self.class_counts))
                warning = diagnose("other_class_score", score=quote(str(others[0])), other=other)
                self.warnings.append(self.unless_named(warning, others[:1]))
        ours = [ref for ref in refs if ref in namings and namings[ref].key in positive]
        if len(positive & self.class_counts.keys()) > 1 and not family_of(self.class_counts):
            self.warnings += [
                self.unless_named(diagnose("partial_score", score=quote(str(ref))), [ref])
                for ref in ours
            ]
        unwanted.update(
            ref
            for ref in refs
            if ref not in namings
            and any(self.sample.add_up_evenly((ref, own), 1) for own in ours[:20])
        )
        kept = [ref for ref in refs if ref in literal or ref not in unwanted]
        self._refuse_nameless_classes(
            [ref for ref in kept if ref not in namings and ref not in literal]
        )
        return kept

    def _uneven_pair(
        self, group: list[ColumnRef], others: list[ColumnRef], naming: Naming
    ) -> list[ColumnRef]:
        """With two logits, say, the score is their difference, and either alone ranks otherwise."""
        names = " and ".join(quote(str(ref)) for ref in group)
        if group[0].element is not None or "logit" in vocabulary.meanings(
            naming.before + naming.after
        ):
            raise self.sample.fail(
                f"{names} do not add up as two probabilities do. If they are logits, add --logits;"
                " to use one as it is, name it with --score"
            )
        warning = diagnose("maybe_logits", scores=names, why="do not add up to 1")
        self.warnings.append(self.unless_named(warning, group))
        return [] if naming.is_terse else others  # `score_0` and `score_1` may be two models

    def _refuse_nameless_classes(self, refs: list[ColumnRef]) -> None:
        stated = stated_classes(self.sample)
        items = [ref for ref in refs if ref.element is not None or ref.column in stated]
        if items or (2 <= len(refs) <= 50 and self.sample.add_up_evenly(refs, 1)):
            raise self.fail(
                f"{listing(str(ref) for ref in items or refs)} look like the scores of different"
                f" classes, but {self.label_has}; name the positive class's with --score"
            )


def unless_scores_named(
    warning: Diagnostic, sample: Sample, scores: Sequence[ColumnRef], settings: Settings
) -> Diagnostic:
    """A baseline's columns are named by --score too, if they are called the same."""
    is_named = settings.score or (sample.file_role == BASELINE and settings.baseline_score)
    warning = warning.unless_named(is_named, f"{sample.score_flag} {typed_as(scores)}")
    return warning.at(sample.table.title) if sample.file_role == BASELINE else warning


def side_of(key: str, task: BinaryTask) -> bool | None:
    """Whether a predicted class is the positive one; None if nothing says."""
    if key in task.positive:
        return True
    ours = polarity(min(task.positive))
    theirs = polarity(key)
    return None if ours is None or theirs is None else ours == theirs
