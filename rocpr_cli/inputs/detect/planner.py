"""The second half of planning: choose the scores and the positive class of each task.

It starts from an outline (see `outline`) and the classes of each label column. It runs on the
classes in the sample, and again if the full scan finds different ones.
"""

import shlex
from collections.abc import Iterator, Mapping
from functools import partial

from rocpr_cli.inputs.cells import vocabulary
from rocpr_cli.inputs.cells.classes import (
    ClassCount,
    ClassCounts,
    class_key,
    is_missing_class,
    requested_class_keys,
)
from rocpr_cli.inputs.cells.refs import DATA, TRUTH, ColumnRef
from rocpr_cli.inputs.detect.baselines import BaselineFinder
from rocpr_cli.inputs.detect.class_columns import name_classes, with_sibling_classes
from rocpr_cli.inputs.detect.features import with_all_features
from rocpr_cli.inputs.detect.guesses import (
    LabelCheck,
    confidence_warning,
    is_feature,
    is_sorted_by_score,
    threshold_scale_stops,
    why_label_is_a_guess,
)
from rocpr_cli.inputs.detect.labels import scores_of_labels
from rocpr_cli.inputs.detect.outline import Outliner
from rocpr_cli.inputs.detect.read_plan import ReadPlan
from rocpr_cli.inputs.detect.score_columns import find_scores, guessed_score_stops, refuse_text
from rocpr_cli.inputs.detect.score_kinds import with_score_kinds
from rocpr_cli.inputs.detect.stacking import plan_stack_check
from rocpr_cli.inputs.detect.tasks import CORRECT, BinaryTask, ClassSet, PositiveClassResolver
from rocpr_cli.inputs.files.paths import file_identity
from rocpr_cli.inputs.tables.sample import is_lower, requested_scores
from rocpr_cli.support import limits
from rocpr_cli.support.diagnostics import Diagnostic, diagnose, stops_among
from rocpr_cli.support.prose import quote

# How far from chance, in standard errors, the AUC must lie to bear out each kind of guess.
_GUESSED_LABEL_ERRORS = 2
_GUESSED_PAIRING_ERRORS = 4


class Planner:
    """Completes an outline into a full `ReadPlan`.

    `compares_ids` is true once a scan has suggested stacked models, which only the ids can confirm.
    """

    def __init__(self, outliner: Outliner, outline: ReadPlan, compares_ids: bool) -> None:
        self.compares_ids = compares_ids
        self.outliner = outliner
        self.outline = outline
        self.settings = outliner.settings
        self.data = outliner.data
        self.labelled = outliner.labelled
        # By file role, the columns that the outline already uses, so they cannot be scores.
        self.taken = {role: frozenset(outliner.taken(outline, role)) for role in outliner.tables}
        self.grouping_columns = outline.grouping_columns

    def sampled_classes(self) -> dict[ColumnRef, ClassCounts]:
        """Return the classes that the sample shows in each label column."""
        return {label: self._sampled_classes(label) for label in self.outline.labels}

    def _sampled_classes(self, label: ColumnRef) -> ClassCounts:
        if grading := self.outline.grading:
            return {class_key(name): ClassCount(name, 0) for name in grading.names}
        class_counts = dict(self.labelled.classes(label.column))
        for key in requested_class_keys(self.settings.positive, self.settings.negative):
            if is_missing_class(key):  # `-p None` makes a class of a word that means missing
                class_counts[key] = ClassCount(key, 0)
        return class_counts

    def plan(self, classes: Mapping[ColumnRef, ClassCounts]) -> ReadPlan:
        """Return the full plan, given the classes of each label column."""
        notes: list[str] = []
        warnings: list[Diagnostic] = []
        tasks: list[BinaryTask] = []
        outline = self.outline
        baselines = BaselineFinder(self.outliner, outline, warnings)
        scores_by_label = self._scores_of_labels(classes, warnings)
        needs_wider_sample = False
        for label in outline.labels:
            class_counts = classes[label]
            resolver = PositiveClassResolver(
                self.data, self.labelled.table.title, label, class_counts, self.settings
            )
            if scores_by_label:
                label_tasks = [
                    resolver.task(score)._replace(class_set=class_set, label_name=name)
                    for name, score, class_set in scores_by_label[label]
                ]
            else:
                label_tasks = self._tasks_of_single_label(resolver, warnings)
            tasks += [
                baselines.with_baseline(self._with_score_flags(task), class_counts)
                for task in label_tasks
            ]
            notes += resolver.notes
            warnings += resolver.warnings
            is_guessed = self.settings.label is None and not vocabulary.label_rank(label.column)
            needs_wider_sample |= is_guessed and len(class_counts) < 2
        if scores_by_label:  # keep each model's tasks next to each other
            order = list(dict.fromkeys(task.class_set for task in tasks))
            tasks.sort(key=lambda task: order.index(task.class_set))
        label_checks = tuple(self._label_checks(tasks, classes, warnings))
        warnings += *self._filter_scale_stops(tasks), *self._self_comparison_stops(tasks)
        needs_wider_sample |= not self.settings.score and self._may_hide_a_score(tasks)
        read_plan = outline._replace(
            tasks=tuple(tasks),
            asks_if_correct=self._asks_if_correct(classes[outline.labels[0]]),
            notes=tuple(notes),
            warnings=tuple(dict.fromkeys(warnings)),
            label_checks=label_checks,
        )
        read_plan = with_score_kinds(read_plan, self.outliner, self.taken, classes)
        # The top of a file sorted by score may hold only 1s, which look like predicted classes.
        needs_wider_sample |= any(
            self.data.has_numbers(hard.score.column)
            for hard in read_plan.hard
            if hard.score.file_role == DATA
        )
        needs_wider_sample |= bool(stops_among(read_plan.warnings))
        read_plan = read_plan._replace(needs_wider_sample=needs_wider_sample)
        if self.settings.find_slices:
            read_plan = with_all_features(read_plan, self.outliner.tables, self.settings)
        return read_plan._replace(
            stack_check=plan_stack_check(self.data, read_plan, self.settings, self.compares_ids)
        )

    def _scores_of_labels(
        self, classes: Mapping[ColumnRef, ClassCounts], warnings: list[Diagnostic]
    ) -> dict[ColumnRef, list[tuple[str, ColumnRef, ClassSet | None]]]:
        """Map each label of a multi-label file to its name, score and `ClassSet` in each model.

        The result is empty for an ordinary single label column.
        """
        labels, names = self.outline.labels, self.outline.label_names
        if not names:  # the predictions share the names of the truth file's columns
            if len(labels) < 2:
                return {}
            model = ClassSet("*", self.outline.is_one_hot)
            return {label: [(label.column, ColumnRef(label.column), model)] for label in labels}
        taken = self.taken[DATA] | self.grouping_columns
        models = scores_of_labels(self.data, names, self.settings.score, "--score", taken, warnings)
        class_sets = {
            pattern: ClassSet(pattern, self.outline.is_one_hot) if len(labels) > 1 else None
            for pattern in models
        }
        return {
            label: [(name, scores[name], class_sets[pattern]) for pattern, scores in models.items()]
            for label, name in zip(labels, names, strict=True)
        }

    def _tasks_of_single_label(
        self, resolver: PositiveClassResolver, warnings: list[Diagnostic]
    ) -> list[BinaryTask]:
        """Find the scores for a single label column, and return their tasks."""
        class_counts = resolver.class_counts
        refs, explicit = self._score_candidates(class_counts)
        if len(refs) > limits.COLUMNS:
            raise self.data.fail(
                f"more than the limit of {limits.COLUMNS:,} columns of scores, counting each item"
                f" of a list; name fewer, as in --score {shlex.quote(str(refs[1]))}"
            )
        if not self.outline.where:  # a filter may leave out the rows that hold text
            refuse_text(self.data, refs, class_counts, "--score")
        if self._asks_if_correct(class_counts):
            tasks = self._confidence_tasks(refs, resolver)
        else:
            tasks = resolver.tasks(refs, explicit)
            tasks = self._without_confidences(tasks, explicit, resolver, warnings)
        warnings += self._guessed_score_stops(tasks, resolver)
        return tasks

    def _asks_if_correct(self, class_counts: ClassCounts) -> bool:
        """Return whether positive means "predicted correctly": `--predicted` with many classes."""
        is_typed = self.settings.positive is not None or self.settings.negative is not None
        is_one_label = len(self.outline.labels) == 1
        has_many_classes = is_one_label and len(class_counts) > 2
        return self.outline.predicted is not None and has_many_classes and not is_typed

    def _confidence_tasks(
        self, refs: list[ColumnRef], resolver: PositiveClassResolver
    ) -> list[BinaryTask]:
        """Return tasks that measure how well each confidence tells right predictions from wrong."""
        class_counts = resolver.class_counts
        class_sizes = sorted(count.rows for count in class_counts.values())
        if len(class_sizes) == 3 and class_sizes[0] == 1 < class_sizes[1]:
            raise resolver.fail(
                f"{resolver.label_description}, and the last looks like a slip; mend it"
            )
        if len(name_classes(self.data, refs, class_counts, resolver.label.column)) > 1:
            raise self.data.fail("there is a score for each class, so drop --predicted")
        if self.settings.is_paired:
            raise self.data.fail(
                "--predicted with many classes cannot be used with --baseline: each model is right"
                " on other rows, so they cannot be paired"
            )
        return [BinaryTask(ref, resolver.label, frozenset([CORRECT])) for ref in refs]

    def _score_candidates(
        self, class_counts: ClassCounts
    ) -> tuple[list[ColumnRef], set[ColumnRef]]:
        """Return the columns that may be scores, and the subset that the user named exactly."""
        settings = self.settings
        labels = self.outline.labels
        taken = self.taken[DATA]
        refs, explicit = self.outliner.requested_scores(self.outline)
        if clash := [ref for ref in explicit if ref in labels]:
            raise self.data.fail(f"{quote(clash[0].column)} cannot be both the label and a score")
        if settings.baseline_score and settings.baseline is None and not settings.against_best:
            baselines = set(
                requested_scores(self.data, settings.baseline_score, "--baseline-score", taken)
            )
            taken |= {ref.column for ref in baselines}
            refs = [ref for ref in refs if ref in explicit or ref not in baselines]
        if not refs and labels[0].file_role == TRUTH:
            # A Kaggle submission gives its scores the name of the truth file's label.
            shared = self.outliner.shared_labels(self.outline, set())
            refs = [ColumnRef(column) for column in shared if column == labels[0].column]
        if not refs:
            taken |= self.grouping_columns
            refs = find_scores(self.data, taken, class_counts.keys())
            if len(class_counts) > max(len(refs), 2):
                refs = with_sibling_classes(self.data, refs, taken, class_counts, labels[0].column)
        return refs, explicit

    def _without_confidences(
        self,
        tasks: list[BinaryTask],
        explicit: set[ColumnRef],
        resolver: PositiveClassResolver,
        warnings: list[Diagnostic],
    ) -> list[BinaryTask]:
        """Drop or warn of scores that look like the confidence in the predicted class.

        Some tools write such a column beside each class's probability. It is dropped if another
        score is named after the positive class, unless the user asked for it.
        """
        if self.outline.predicted and len(resolver.class_counts) > 2:
            raise self.data.fail(
                f"--predicted with -p needs two classes, not {len(resolver.class_counts)}: the"
                " confidence in one says nothing of how the others share the rest. Drop -p to ask"
                " whether it tells right predictions from wrong"
            )
        kept = []
        for task in tasks:
            warning = None
            if not (
                self.outline.predicted or task.class_set or task.score in resolver.positive_scores
            ):
                taken = self.taken[DATA] | {task.score.column}
                warning = confidence_warning(self.data, task, taken, resolver.class_counts)
            if warning and resolver.positive_scores and task.score not in explicit:
                continue
            if warning:
                warnings.append(resolver.unless_named(warning, [task.score]))
            kept.append(task)
        return kept

    def _guessed_score_stops(
        self, tasks: list[BinaryTask], resolver: PositiveClassResolver
    ) -> list[Diagnostic]:
        """Return stops for scores that neither an option nor a class name vouches for."""
        settings = self.settings
        if settings.score or resolver.positive_scores or tasks[0].class_set is not None:
            return []
        taken = (
            self.taken[DATA]
            | self.grouping_columns
            | {condition.ref.column for condition in self.outline.where}
        )
        if settings.baseline_score is not None:
            taken |= {ref.column for ref in self.data.named(settings.baseline_score)}
        scores = [task.score for task in tasks]
        return guessed_score_stops(
            self.data, scores, taken, resolver.class_counts, resolver.label.column, settings
        )

    def _label_checks(
        self,
        tasks: list[BinaryTask],
        classes: Mapping[ColumnRef, ClassCounts],
        warnings: list[Diagnostic],
    ) -> Iterator[LabelCheck]:
        """Yield the checks that the AUC must pass if the label or the row pairing is a guess.

        If the file has no other sensible reading, a mere warning is added to `warnings` instead.
        """
        settings, table, label = self.settings, self.labelled.table, tasks[0].label
        # Predictions that were saved sorted by score no longer line up with their labels.
        if settings.pairs_truth_by_position and not settings.score:
            ids = (name for name in self.data.table.columns if vocabulary.is_id(name))
            has_ids = any(name in table.columns and not self.data.is_counter(name) for name in ids)
            if not has_ids and is_sorted_by_score(self.data, tasks[0].score):
                stop = diagnose(
                    "unchecked_pairing.ranked", ranked=self.data.table.title, other=table.title
                )
                flag = f"--score {shlex.quote(tasks[0].score.column)}"
                yield LabelCheck(stop.unless_named(False, flag), _GUESSED_PAIRING_ERRORS)

        if settings.label or settings.demo or settings.positive_scores or self.outline.labels[1:]:
            return
        why = why_label_is_a_guess(self.labelled, tasks, classes[label], settings)
        if any(column.ref == label for column in self.outline.by):
            why = "though --by slices it too"
        if why is None:
            return
        scores = (ref for task in tasks for ref in (task.score, task.baseline))
        used = self.taken[label.file_role] | {
            ref.column for ref in scores if ref and ref.file_role == label.file_role
        }
        unused = [name for name in table.columns if name not in used]
        guess = partial(diagnose, "guessed_label", label=quote(label.column))
        # In a table of features without its label, a column such as `sex` could pass for one.
        if any(is_feature(table, name) for name in unused):
            why += (
                ", and the scores do not tell its classes apart; name the label with --label, or"
                " give a file of labels with --truth"
            )
            yield LabelCheck(guess(why=why), _GUESSED_LABEL_ERRORS)
        elif unused or (table.has_header and settings.truth is None):
            warnings.append(guess(why=f"{why}; confirm it with --label").as_advice())

    def _self_comparison_stops(self, tasks: list[BinaryTask]) -> Iterator[Diagnostic]:
        """Yield a stop if every score is its own baseline. One of several models may be."""
        settings, table = self.settings, self.data.table
        if settings.baseline_score and not settings.against_best:
            baselines = {str(ref) for ref in self.data.named(settings.baseline_score)}
            files = {file_identity(path) for path in (table.name, settings.baseline or table.name)}
            if len(files) == 1 and all(str(task.score) in baselines for task in tasks):
                yield diagnose("same_file.score", score=quote(str(tasks[0].score)))

    def _filter_scale_stops(self, tasks: list[BinaryTask]) -> Iterator[Diagnostic]:
        """Yield a stop for a filter on the wrong scale, such as `score>50` on probabilities."""
        for condition in self.outline.where:
            if condition.is_numeric and any(
                condition.ref in (task.score, task.baseline) for task in tasks
            ):
                scores = [value for value in self.data.values(condition.ref) if value == value] or [
                    -1.0
                ]
                typed, bound = (
                    f"the bound of --where {quote(str(condition))}",
                    condition.comparison.value,
                )
                yield from threshold_scale_stops(
                    typed, bound, self.data.table, condition.ref, scores
                )

    def _may_hide_a_score(self, tasks: list[BinaryTask]) -> bool:
        """Return whether a column that is constant or blank in the sample may be the real score."""
        if all(vocabulary.names_a_score(task.score.column) for task in tasks):
            return False
        return any(
            len(set(cells)) == 1 and self.data.is_numeric(name)
            for name, cells in self.data.table.sample.items()
            if name not in self.taken[DATA] and not vocabulary.is_bookkeeping(name)
        )

    def _with_score_flags(self, task: BinaryTask) -> BinaryTask:
        """Return the task with `is_lower` and `is_guessed` filled in."""
        return task._replace(
            is_lower=is_lower(self.data, task.score, self.settings),
            is_guessed=not self.settings.score and not vocabulary.is_just_score(task.score.column),
        )
