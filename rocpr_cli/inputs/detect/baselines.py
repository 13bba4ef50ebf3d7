"""Find the baseline column that each task is compared with, row by row."""

import shlex
from functools import cached_property

from rocpr_cli.inputs.cells.classes import ClassCounts
from rocpr_cli.inputs.cells.refs import BASELINE, DATA, ColumnRef
from rocpr_cli.inputs.detect.guesses import confidence_warning
from rocpr_cli.inputs.detect.labels import scores_of_labels
from rocpr_cli.inputs.detect.outline import Outliner
from rocpr_cli.inputs.detect.read_plan import ReadPlan
from rocpr_cli.inputs.detect.score_columns import find_scores, guessed_score_stops, refuse_text
from rocpr_cli.inputs.detect.tasks import BinaryTask, PositiveClassResolver
from rocpr_cli.inputs.tables.sample import is_lower, requested_scores
from rocpr_cli.support.diagnostics import Diagnostic
from rocpr_cli.support.prose import listing, quote

_FLAG = "--baseline-score"


class BaselineFinder:
    """Finds each task's baseline in the baseline file, or else in the input itself.

    It appends any problems to the `warnings` list that it is given.
    """

    def __init__(self, outliner: Outliner, outline: ReadPlan, warnings: list[Diagnostic]) -> None:
        self.outline = outline
        self.settings = outliner.settings
        self.warnings = warnings
        self.sample = outliner.samples.get(BASELINE, outliner.data)
        self.taken = outliner.taken(outline, self.sample.file_role)
        self.taken |= {label.column for label in outline.labels if label.file_role == DATA}
        # The candidates, by label column and then by the positive class that they score.
        self._scores: dict[ColumnRef, dict[frozenset[str], list[ColumnRef]]] = {}

    def with_baseline(self, task: BinaryTask, class_counts: ClassCounts) -> BinaryTask:
        """Return the task with its baseline column, or unchanged if the run has no paired one."""
        if not self.settings.is_paired:
            return task
        sample = self.sample
        baseline = self._baseline_of(task, class_counts)
        refuse_text(sample, [baseline], class_counts, _FLAG)
        if not (self.outline.predicted or task.class_set):
            taken = self.taken | {task.label.column, baseline.column}
            as_score = task._replace(score=baseline)
            if warning := confidence_warning(sample, as_score, taken, class_counts):
                flags = f"{_FLAG} {shlex.quote(str(baseline))}"
                warning = warning.unless_named(self.settings.baseline_score, flags)
                self.warnings.append(warning.at(sample.table.title))
        is_baseline_lower = is_lower(sample, baseline, self.settings)
        return task._replace(baseline=baseline, is_baseline_lower=is_baseline_lower)

    def _baseline_of(self, task: BinaryTask, class_counts: ClassCounts) -> ColumnRef:
        """Return the column named like the task's score, or else the only one for its class."""
        table = self.sample.table
        is_named = self.settings.baseline_score is not None
        if not is_named and task.score.column in table.sample and table.has_header:
            return task.score._replace(file_role=BASELINE)
        if self.outline.label_names:
            refs = [scores[task.label_name or ""] for scores in self._scores_by_label.values()]
        else:
            refs = self._candidates_of_same_class(task, class_counts)
        if len(refs) != 1:
            among = f" among {listing(map(str, refs))}" if refs else ""
            raise self.sample.fail(
                f"no one baseline for {quote(str(task.score))}{among}; choose with {_FLAG}"
            )
        return refs[0]

    @cached_property
    def _scores_by_label(self) -> dict[str, dict[str, ColumnRef]]:
        """Map each multi-label model's column pattern to its score for each label."""
        typed = list(filter(None, [self.settings.baseline_score]))
        names = self.outline.label_names
        return scores_of_labels(self.sample, names, typed, _FLAG, self.taken, self.warnings)

    def _candidates_of_same_class(
        self, task: BinaryTask, class_counts: ClassCounts
    ) -> list[ColumnRef]:
        """Return the candidates that score the task's positive class."""
        if task.label not in self._scores:
            refs = self._candidates(task, class_counts)
            is_guessed = self.settings.baseline_score is None and len(self.outline.labels) == 1
            if len(refs) == 1 and not is_guessed:
                return [] if task.class_set else refs
            resolver = PositiveClassResolver(
                self.sample, self.sample.table.title, task.label, class_counts, self.settings
            )
            by_class = self._scores[task.label] = {}
            for candidate in resolver.tasks(refs, set()):
                by_class.setdefault(candidate.positive, []).append(candidate.score)
            self.warnings += resolver.warnings
        return self._scores[task.label].get(task.positive, [])

    def _candidates(self, task: BinaryTask, class_counts: ClassCounts) -> list[ColumnRef]:
        """Return the columns of `--baseline-score`, or else those that look like scores."""
        sample = self.sample
        if (requested := self.settings.baseline_score) is not None:
            return requested_scores(sample, requested, _FLAG, self.taken)
        refs = find_scores(sample, self.taken, class_counts.keys())
        taken = self.taken | self.outline.grouping_columns
        self.warnings += guessed_score_stops(
            sample, refs, taken, class_counts, task.label.column, self.settings
        )
        return refs
