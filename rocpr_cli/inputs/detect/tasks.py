"""Choose the positive class of a label column, and the score columns that go with it.

Each such choice is a task: one binary problem, with one ROC curve. Classes are identified by their
key, the normalized spelling that `class_key` gives. A family is a known pair such as yes and no.
"""

from collections.abc import Sequence
from typing import NamedTuple

from rocpr_cli.inputs.cells import vocabulary
from rocpr_cli.inputs.cells.classes import (
    ClassCounts,
    class_key,
    describe_classes,
    known_class_pair,
    polarity,
    shown,
)
from rocpr_cli.inputs.cells.refs import BASELINE, ColumnRef
from rocpr_cli.inputs.detect.class_columns import (
    ClassNaming,
    as_score_argument,
    covering_pattern,
    group_by_stem,
    name_classes,
    stated_classes,
)
from rocpr_cli.inputs.tables.sample import Sample, is_lower
from rocpr_cli.request.conditions import parse_comparison
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import hint, listing, quote

CORRECT = "correct"  # the positive class, when a confidence is to tell right from wrong

# These keep a wide table quick to plan.
_MAX_COMPLEMENT_CHECKS = 20
_MAX_SUMMED_COLUMNS = 50


class ClassSet(NamedTuple):
    """A multi-class or multi-label model. The tasks that share one are averaged."""

    name: str  # a pattern that matches its score columns, such as `prob_*`
    is_exclusive: bool  # each row has exactly one class, so it is not multi-label


class BinaryTask(NamedTuple):
    """One binary problem: how well one score column finds one positive class.

    A file gives a task for each model, and a multi-class model gives one for each class.

    Attributes
    ----------
    score : ColumnRef
        The column of scores.
    label : ColumnRef
        The column of true classes.
    positive : frozenset of str
        The keys (see `class_key`) of the classes that count as positive.
    negative : frozenset of str, optional
        The keys of the negative classes; rows of any other class are left out. None means that
        every class that is not positive is negative.
    class_set : ClassSet, optional
        The multi-class or multi-label model that the task is part of.
    label_name : str, optional
        What reports call the label, in a multi-label file.
    baseline : ColumnRef, optional
        The scores of another model on the same rows, to compare with.
    is_lower, is_baseline_lower : bool
        Whether low values mean positive, in the score and in the baseline.
    is_guessed : bool
        Whether the score was neither given with `--score` nor called just `score`.
    """

    score: ColumnRef
    label: ColumnRef
    positive: frozenset[str]
    negative: frozenset[str] | None = None
    class_set: ClassSet | None = None
    label_name: str | None = None
    baseline: ColumnRef | None = None
    is_lower: bool = False
    is_baseline_lower: bool = False
    is_guessed: bool = False


class ClassError(InputError):
    """The classes seen so far give no plan. The caller may retry with those of every row."""


class PositiveClassResolver:
    """Chooses the positive class of one label column, and makes its tasks.

    `sample` is that of the file with the scores, and `title` names the file that errors blame. What
    was inferred on the way collects in `notes` and `warnings`.
    """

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
        self.positive_scores: set[ColumnRef] = set()  # those named after the positive class

    def fail(self, cause: str) -> ClassError:
        """Return the error to raise when the classes give no plan."""
        return ClassError(self.title, cause)

    def unless_named(self, warning: Diagnostic, scores: Sequence[ColumnRef]) -> Diagnostic:
        """Return the warning as advice if the user named the scores, and otherwise as a stop."""
        return unless_scores_named(warning, self.sample, scores, self.settings)

    @property
    def label_description(self) -> str:
        """Describe the label for an error: "column 'y' has the classes ..."."""
        count = len(self.class_counts)
        if count == 1:
            classes = "the one class"
        elif count > 2:
            classes = f"{count:,} classes:"
        else:
            classes = "the classes"
        return (
            f"column {quote(self.label.column)} has {classes} {describe_classes(self.class_counts)}"
        )

    def tasks(self, refs: Sequence[ColumnRef], explicit: set[ColumnRef]) -> list[BinaryTask]:
        """Return the tasks for the candidate score columns `refs`.

        A candidate that scores another class is dropped, unless it is in `explicit`, the columns
        that the user named exactly.
        """
        if not self.class_counts:
            raise self.fail(f"column {quote(self.label.column)} holds no labels")
        namings = name_classes(self.sample, refs, self.class_counts, self.label.column)
        is_requested = self.settings.positive is not None or self.settings.negative is not None
        if not is_requested and (class_tasks := self._one_vs_rest_tasks(namings, refs, explicit)):
            return class_tasks
        if not is_requested and not namings and len(refs) >= len(self.class_counts) > 2:
            raise self.fail(
                f"{listing(map(str, refs), 3)} do not name the classes, as"
                f" {self.label_description}. Spell the labels as the scores do (a matrix counts"
                " from 0), or name one class and its score with --positive and --score"
            )
        positive, negative = self._positive_and_negative(namings)
        scores = self._scores_of_positive_class(refs, explicit, namings, positive)
        self.positive_scores = {
            ref for ref in scores if ref in namings and namings[ref].key in positive
        }
        return [BinaryTask(ref, self.label, positive, negative) for ref in scores]

    def task(self, score: ColumnRef) -> BinaryTask:
        """Return the task for a score that is known to be for the positive class."""
        if not self.class_counts:
            raise self.fail(f"column {quote(self.label.column)} holds no labels")
        return BinaryTask(score, self.label, *self._positive_and_negative({}))

    def _one_vs_rest_tasks(
        self,
        namings: dict[ColumnRef, ClassNaming],
        refs: Sequence[ColumnRef],
        explicit: set[ColumnRef],
    ) -> list[BinaryTask]:
        """Return one-vs-rest tasks for each model with a column for each of 3 or more classes."""
        models = [
            group
            for group in group_by_stem(namings)
            if len(keys := {namings[ref].key for ref in group}) == len(group) > 2
            and keys >= self.class_counts.keys()
        ]
        if not models or not explicit <= {ref for group in models for ref in group}:
            return []
        tasks = []
        for group in models:
            class_set = ClassSet(covering_pattern(group), is_exclusive=True)
            tasks += [
                BinaryTask(ref, self.label, frozenset([namings[ref].key]), None, class_set)
                for ref in group
            ]
        return tasks

    def _requested_classes(self, flag: str, value: str) -> frozenset[str]:
        """Return the classes that a value of `--positive` or `--negative` names.

        Commas separate classes, unless a class has the comma in its own name.
        """
        exact_class = self.class_counts.get(class_key(value))
        if "," not in value or (exact_class and "," in exact_class.spelling):
            return self._requested_class(flag, value)
        parts = [part.strip() for part in value.split(",")]
        if any(
            parse_comparison(part) and class_key(part) not in self.class_counts for part in parts
        ):
            raise self.fail(f"{flag} {quote(value)}: give one comparison, with . for decimals")
        # 0,5 is the class 0.5 if there is one, and there are no classes 0 and 5.
        if exact_class and not all(class_key(part) in self.class_counts for part in parts):
            return self._requested_class(flag, value)
        return frozenset(key for part in parts for key in self._requested_class(flag, part))

    def _requested_class(self, flag: str, value: str) -> frozenset[str]:
        """Return the keys of one typed class, with its synonyms in a family, such as yes and y."""
        key = class_key(value)
        family = known_class_pair(self.class_counts)
        for synonyms in family or ():
            if key in synonyms:
                return synonyms
        if family and key in ("true", "false"):
            return family.positive if key == "true" else family.negative
        if key not in self.class_counts and parse_comparison(value):
            raise self.fail(
                f"no label is a number that meets {flag} {quote(value)}; {self.label_description}"
            )
        if key not in self.class_counts:
            names = [shown(name, self.class_counts) for name in self.class_counts]
            raise self.fail(
                f"{flag} {quote(value)} is not a class.{hint(value, names)}"
                f" The {self.label_description}"
            )
        return frozenset([key])

    def _positive_and_negative(
        self, namings: dict[ColumnRef, ClassNaming]
    ) -> tuple[frozenset[str], frozenset[str] | None]:
        """Return the positive classes, and the negative ones or None for all the rest.

        The options decide first, then a known family, then a score's name such as `prob_spam`.
        Failing those, raise the most helpful error.
        """
        settings = self.settings
        negative = None
        if settings.negative is not None:
            negative = self._requested_classes("--negative", settings.negative)
        if settings.positive is not None:
            positive = self._requested_classes("--positive", settings.positive)
            if positive & (negative or frozenset()):
                raise InputError(self.title, "--positive and --negative name the same class")
            return positive, negative
        family = known_class_pair(self.class_counts)
        if negative is not None:
            remaining = frozenset(self.class_counts) - negative
            if family and negative in family:
                opposite = family.negative if negative == family.positive else family.positive
                return opposite, negative
            if len(remaining) != 1:
                raise self.fail(f"{self.label_description}; name the positive one with --positive")
            return remaining, negative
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
            raise self.fail(f"{self.label_description}; both positive and negative rows are needed")
        # Many classes with under two rows each are ids or measurements.
        if len(self.class_counts) > 20 and 2 * len(self.class_counts) > sum(
            rows for _, rows in self.class_counts.values()
        ):
            raise self.fail(
                f"{self.label_description}; these look like no labels, so check --label"
            )
        scored = {naming.key for naming in namings.values()}
        unscored = [shown(key, self.class_counts) for key in self.class_counts if key not in scored]
        if 0 < len(unscored) < len(self.class_counts) / 2:
            raise self.fail(
                f"no column of scores names the class {listing(map(quote, unscored), 4)}; leave"
                " such rows out with --where, or set one class against the rest with --positive"
            )
        if len(self.class_counts) == 2:
            raise self.fail(f"{self.label_description}; say which is positive with --positive")
        raise self.fail(
            f"{self.label_description}; name one with --positive, to set it against the rest,"
            " or two with --positive and --negative"
        )

    def _scores_of_positive_class(
        self,
        refs: Sequence[ColumnRef],
        explicit: set[ColumnRef],
        namings: dict[ColumnRef, ClassNaming],
        positive: frozenset[str],
    ) -> list[ColumnRef]:
        """Return `refs` without the scores of the other classes, such as `p0` beside `p1`.

        A column that is kept although it names another class adds to `warnings`.
        """
        unwanted: set[ColumnRef] = set()
        for group in group_by_stem(namings):
            negatives = [ref for ref in group if namings[ref].key not in positive]
            is_pair = len(group) == 2 and len(self.class_counts) <= 2
            if len(negatives) < len(group) and self.settings.logits:
                explicit = explicit.difference(negatives)  # they go into the softmax
                unwanted.update(negatives)
            elif len(negatives) < len(group) and not explicit.issuperset(negatives):
                if is_pair and not self.sample.have_constant_sum(group):
                    unwanted.update(
                        self._drop_from_uneven_pair(group, negatives, namings[group[0]])
                    )
                else:
                    unwanted.update(negatives)
            elif negatives and not is_lower(self.sample, negatives[0], self.settings):
                other_class = quote(shown(namings[negatives[0]].key, self.class_counts))
                warning = diagnose(
                    "other_class_score", score=quote(str(negatives[0])), other=other_class
                )
                self.warnings.append(self.unless_named(warning, negatives[:1]))
        positives = [ref for ref in refs if ref in namings and namings[ref].key in positive]
        if len(positive & self.class_counts.keys()) > 1 and not known_class_pair(self.class_counts):
            self.warnings += [
                self.unless_named(diagnose("partial_score", score=quote(str(ref))), [ref])
                for ref in positives
            ]
        # A column that names no class but is 1 - p, such as `p_other`, is not a second model.
        unwanted.update(
            ref
            for ref in refs
            if ref not in namings
            and any(
                self.sample.have_constant_sum((ref, positive_ref), 1)
                for positive_ref in positives[:_MAX_COMPLEMENT_CHECKS]
            )
        )
        kept = [ref for ref in refs if ref in explicit or ref not in unwanted]
        self._refuse_nameless_classes(
            [ref for ref in kept if ref not in namings and ref not in explicit]
        )
        return kept

    def _drop_from_uneven_pair(
        self, group: list[ColumnRef], negatives: list[ColumnRef], naming: ClassNaming
    ) -> list[ColumnRef]:
        """Return the columns to drop from a pair of class scores whose sum varies.

        They may be logits. The score is then their difference, and either alone ranks differently.
        So raise if they are named as logits or come from a list, and otherwise add to `warnings`.
        """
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
        return [] if naming.is_terse else negatives  # `score_0` and `score_1` may be two models

    def _refuse_nameless_classes(self, refs: list[ColumnRef]) -> None:
        """Raise if columns that name no class look like one model's scores for several classes."""
        stated = stated_classes(self.sample)
        items = [ref for ref in refs if ref.element is not None or ref.column in stated]
        if items or (
            2 <= len(refs) <= _MAX_SUMMED_COLUMNS and self.sample.have_constant_sum(refs, 1)
        ):
            raise self.fail(
                f"{listing(str(ref) for ref in items or refs)} look like the scores of different"
                f" classes, but {self.label_description}; name the positive class's with --score"
            )


def unless_scores_named(
    warning: Diagnostic, sample: Sample, scores: Sequence[ColumnRef], settings: Settings
) -> Diagnostic:
    """Return the warning as advice if the user named the scores, and otherwise as a stop.

    `--score` also names a baseline file's columns, if they have the same names.
    """
    is_named = settings.score or (sample.file_role == BASELINE and settings.baseline_score)
    warning = warning.unless_named(is_named, f"{sample.score_flag} {as_score_argument(scores)}")
    return warning.at(sample.table.title) if sample.file_role == BASELINE else warning


def is_positive_prediction(key: str, task: BinaryTask) -> bool | None:
    """Return whether a predicted class is the task's positive one, or None if that is unknown.

    Families may differ: the prediction `yes` is positive if the positive label is `1`.
    """
    if key in task.positive:
        return True
    task_polarity = polarity(min(task.positive))
    key_polarity = polarity(key)
    return None if task_polarity is None or key_polarity is None else task_polarity == key_polarity
