"""Loading a data set: plan how to read it from a sample, scan every row, and check the result.

A later row may contradict what the sample suggested, with a third class or a decimal comma, say.
The `Attempt` then ends in a `Revision`, and another starts with the revised `Assumptions`.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rocpr_cli.engines.collect import CollectedRows
from rocpr_cli.engines.dataset import SortedDataset, check_has_highest, check_usable
from rocpr_cli.engines.local import Engine, Scan
from rocpr_cli.engines.retained import RowRetention
from rocpr_cli.inputs.cells.classes import ClassCounts, class_key
from rocpr_cli.inputs.cells.refs import BASELINE, DATA, TRUTH, ColumnRef
from rocpr_cli.inputs.decoding import findings
from rocpr_cli.inputs.detect.labels import named_label
from rocpr_cli.inputs.detect.outline import Outliner
from rocpr_cli.inputs.detect.planner import Planner
from rocpr_cli.inputs.detect.read_plan import ReadPlan
from rocpr_cli.inputs.detect.stacking import stack_stops, stacked_columns
from rocpr_cli.inputs.detect.tasks import ClassError
from rocpr_cli.inputs.files.revisions import (
    AllClasses,
    Assumptions,
    Revision,
    RevisionNeeded,
    WiderSamples,
    retry_with_revisions,
)
from rocpr_cli.inputs.join.partitioned import JoinedFile
from rocpr_cli.inputs.opening import InputSpec, extra_file_spec, open_extra_file, open_input
from rocpr_cli.inputs.tables.block import ColumnRequest, NumberStyleNeeded
from rocpr_cli.inputs.tables.formats import with_encoding_hint
from rocpr_cli.inputs.tables.rescans import may_be_sorted, read_wide_sample, scan_number_style
from rocpr_cli.inputs.tables.sample import (
    NoSuchColumn,
    Sample,
    find_column,
    match_column,
    matches_pattern,
)
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.support.diagnostics import diagnose, raise_stops, stops_among
from rocpr_cli.support.errors import InputError

JoinedFiles = Mapping[str, JoinedFile]  # the truth and baseline files, by file role
Classes = Mapping[ColumnRef, ClassCounts]  # the classes in each label column


class LoadRequirements(NamedTuple):
    """What the evaluation requires of the loading of a data set."""

    retention: RowRetention | None  # whether to keep the rows unsorted
    both_classes: bool = True  # refuse data that has only one class
    extremes: bool = False  # track the worst-ranked rows, for --mistakes
    may_repeat: bool = False  # accept repeated rows, as the slices that tell them apart are unread


def load_dataset(
    spec: InputSpec, engine: Engine, joined_files: JoinedFiles, needs: LoadRequirements
) -> SortedDataset:
    """Open one of the inputs, pair it with `joined_files`, and return its rows, sorted."""
    table = open_input(spec, engine.settings, engine.budget)
    return _load_table(table, engine, joined_files, needs)


def load_extra_dataset(
    spec: InputSpec, engine: Engine, joined_files: JoinedFiles, needs: LoadRequirements
) -> SortedDataset:
    """Load a tuning file or an unpaired baseline. It is joined to --truth if it has no labels."""
    settings = engine.settings
    if settings.positive_scores:  # it is a table, with labels of its own
        settings = replace(settings, positive_scores=None, negative_scores=None)
    table = open_extra_file(spec, settings, engine.budget)
    for flag, column in settings.run_columns.items():
        files = table, *(joined_files[role].table for role in joined_files if role == TRUTH)
        if not any(match_column(file, column) for file in files):  # it is a single run
            settings = replace(settings, **{flag.removeprefix("--"): None})  # type: ignore[arg-type]
    joined = {}
    if TRUTH in joined_files and not _has_labels(table, settings.label):
        joined[TRUTH] = joined_files[TRUTH]
        if settings.pairs_truth_by_position:
            reason = f"it has no labels, and those of {settings.truth} are the input's"
            raise_stops([diagnose("unchecked_pairing", reason=reason)], table.title)
    else:
        has_ids = all(match_column(table, name) for name in settings.id)
        settings = replace(settings, truth=None, id=settings.id if has_ids else ())
    return _load_table(table, engine.with_settings(settings), joined, needs)


def _has_labels(table: Table, label_option: str | None) -> bool:
    """Return whether a table has classes in the column that --label, or its own name, marks."""
    sample = Sample(table)
    if not label_option:
        label = named_label(sample, ())
    else:
        pattern_matches = (name for name in table.columns if matches_pattern(name, label_option))
        label = match_column(table, label_option) or next(pattern_matches, None)
    label = table.children.get(label or "", [label])[0]
    return label is not None and sample.is_classlike(label)


def load_joined_files(
    engine: Engine, baseline: InputSpec | None, is_reused: bool
) -> dict[str, JoinedFile]:
    """Open any truth file and paired baseline, and return them by file role.

    `is_reused` says that several data sets will be joined to them, so the rows must be kept.
    """
    truth = engine.settings.truth
    specs = {TRUTH: None if truth is None else extra_file_spec(truth), BASELINE: baseline}
    files = {role: _load_joined_file(spec, role, engine) for role, spec in specs.items() if spec}
    for file in files.values():
        file.is_shared = is_reused
    return files


def _load_joined_file(spec: InputSpec, file_role: str, engine: Engine) -> JoinedFile:
    """Open a truth or baseline file, and read its rows now if that is to be done here."""
    table = open_extra_file(spec, engine.settings, engine.budget, file_role)
    joined_file = JoinedFile(table, file_role)
    if file_role == TRUTH and engine.settings.pairs_truth_by_position:
        return joined_file  # it is streamed beside each input
    if engine.settings.scheduler or engine.settings.run_columns:
        return joined_file  # the workers read it, or it is read once its runs are matched

    def attempt(assumptions: Assumptions) -> JoinedFile:
        joined_file.assume(assumptions)
        engine.read_joined_file(joined_file)
        return joined_file

    try:
        return retry_with_revisions(joined_file.table.title, attempt, Assumptions())
    except InputError as error:
        raise with_encoding_hint(error, joined_file.table.guessed_encoding) from None


def _load_table(
    table: Table, engine: Engine, joined_files: JoinedFiles, needs: LoadRequirements
) -> SortedDataset:
    """Attempt to read a table until the assumptions hold for every row."""
    if joined_files and engine.settings.run_columns:
        from rocpr_cli.inputs.join.runs import match_runs

        joined_files, settings = match_runs(
            table, joined_files, engine.settings, engine.call_on_worker
        )
        engine = engine.with_settings(settings)

    def attempt(assumptions: Assumptions) -> SortedDataset | Revision:
        return Attempt(table, joined_files, assumptions, engine).read(needs)

    initial = Assumptions()
    for joined_file in joined_files.values():
        initial = initial.plus(joined_file.assumptions)
    try:
        return retry_with_revisions(table.title, attempt, initial)
    finally:
        table.verify()  # if the file changed, report that and not the error that it caused


class Attempt:
    """One try at planning and scanning a data set, under one set of assumptions."""

    def __init__(
        self, table: Table, joined_files: JoinedFiles, assumptions: Assumptions, engine: Engine
    ) -> None:
        self.joined_files = joined_files
        self.assumptions = assumptions
        self.engine = engine
        self.table = table.with_assumptions(assumptions, DATA)
        self.tables = {DATA: self.table}
        for file_role, joined_file in joined_files.items():
            joined_file.assume(assumptions)
            self.tables[file_role] = joined_file.table
        self.files = [file for table in self.tables.values() for file in table.files]

    def read(self, needs: LoadRequirements) -> SortedDataset | Revision:
        """Return the checked data set, or the revision with which to try again."""
        try:
            outcome = self._plan_and_scan(needs)
            if isinstance(outcome, SortedDataset):
                raise_stops(outcome.warnings, self.table.title)
                check_usable(outcome, needs.both_classes)
                if needs.retention and needs.retention.marks_highest:
                    check_has_highest(outcome)
                if outcome.read_plan.runs:
                    return self._with_runs(outcome)
                self._check_ids(outcome.read_plan, needs)
            return outcome
        except InputError as error:
            guesses = (file.guessed_encoding for file in self.files)
            raise with_encoding_hint(error, next(filter(None, guesses), None)) from None

    def _with_runs(self, dataset: SortedDataset) -> SortedDataset:
        """Split the rows into runs or folds, which also checks their ids."""
        from rocpr_cli.engines.runs import split_runs

        collected, runs = split_runs(
            dataset.title,
            dataset.collected,
            dataset.read_plan,
            self.engine.settings,
            self.engine.budget,
        )
        return dataset._replace(collected=collected, runs=runs)

    def _check_ids(self, read_plan: ReadPlan, needs: LoadRequirements) -> None:
        """Refuse repeated ids, unless a join has checked them or rows are allowed to repeat."""
        ids = [find_column(self.table, name, "--id") for name in self.engine.settings.id]
        if ids and not (self.joined_files or read_plan.cluster or needs.may_repeat):
            self.engine.refuse_duplicate_ids(self.table, read_plan, ids)

    def _plan_and_scan(self, needs: LoadRequirements) -> SortedDataset | Revision:
        """Plan from the classes known so far, scan, and check the plan against all the classes."""
        outliner = Outliner(self.tables, self.engine.settings)
        try:
            planner = Planner(
                outliner, outliner.outline(self.assumptions), self.assumptions.compares_ids
            )
        except InputError as error:
            return self._widen_or_raise(error)

        if (classes := self.assumptions.classes) is not None:
            read_plan = self._plan_for_all_rows(planner, classes)
        else:
            classes = planner.sampled_classes()
            try:
                read_plan = planner.plan(classes)
            except ClassError:
                return self._wider_samples() or self._count_classes(planner.outline)
            except InputError as error:
                return self._widen_or_raise(error)
            # The top of a file may be unlike the rest, so it alone is no reason to stop.
            has_stops = bool(stops_among(read_plan.warnings))
            if read_plan.needs_wider_sample and (wider := self._wider_samples(has_stops)):
                return wider
        raise_stops(read_plan.warnings, self.table.title)

        scan = self._scan(read_plan._replace(keeps_extremes=needs.extremes), needs.retention)
        all_classes = self._classes_in(scan, read_plan)
        if any(all_classes[label].keys() != classes[label].keys() for label in read_plan.labels):
            scanned_plan = read_plan
            read_plan = self._plan_for_all_rows(planner, all_classes)
            if not read_plan.decodes_like(scanned_plan):
                return AllClasses(all_classes)
        return self._build_dataset(read_plan._replace(keeps_extremes=needs.extremes), scan, needs)

    def _scan(self, read_plan: ReadPlan, retention: RowRetention | None) -> Scan:
        """Scan the rows. If a column's number format is in doubt, find it and ask for a retry."""
        try:
            return self.engine.scan(self.table, self.joined_files, read_plan, retention)
        except NumberStyleNeeded as unsettled:
            title = unsettled.title
            column = unsettled.column
        # The scan may have seen just a part of the file, so the search starts from here.
        file = next(file for file in self.files if file.title == title and column in file.sample)
        raise RevisionNeeded(scan_number_style(file, column))

    def _scan_again(self, retention: RowRetention | None, read_plan: ReadPlan) -> CollectedRows:
        try:
            return self.engine.scan(self.table, self.joined_files, read_plan, retention).collected
        finally:
            self.table.verify()

    def _wider_samples(self, is_forced: bool = False) -> WiderSamples | None:
        """Sample from all through each table whose top may be unlike the rest; None if none is.

        `is_forced` does so even for a table that shows no sign of being sorted.
        """
        samples = {
            file_role: self.engine.call_on_worker(read_wide_sample, table)
            for file_role, table in self.tables.items()
            if not (table.is_fully_sampled or table.has_wide_sample)
            and (is_forced or may_be_sorted(table))
        }
        return WiderSamples(samples) if samples else None

    def _widen_or_raise(self, error: InputError) -> WiderSamples:
        """Return wider samples if they might avoid a planning error, or else raise it."""
        # More rows may settle a guess, but they cannot supply a column or mend a line.
        is_final = isinstance(error, NoSuchColumn) or error.place
        if not is_final and (wider := self._wider_samples()):
            return wider
        raise error

    def _count_classes(self, outline: ReadPlan) -> AllClasses:
        """Scan the labels with no scores, to learn all the classes before planning again."""
        return AllClasses(self._classes_in(self._scan(outline, None), outline))

    def _classes_in(self, scan: Scan, read_plan: ReadPlan) -> Classes:
        """Return the classes that a scan met, or raise if it was left with no rows."""
        scan_stats = scan.collected.scan_stats
        if not scan_stats.classes:
            raise InputError(self.table.title, "no rows of data")
        if (scan_stats.filtered or scan_stats.zero_weight_rows) and not any(
            scan_stats.classes.values()
        ):
            cause = findings.why_no_rows(self.tables, read_plan, scan_stats)
            raise InputError(self.table.title, cause)
        return scan_stats.classes

    def _plan_for_all_rows(self, planner: Planner, classes: Classes) -> ReadPlan:
        """Plan the read, given the classes of all rows.

        A third class with a single row is likely a typo or a footer, so its error gives the line.
        """
        try:
            return planner.plan(classes)
        except ClassError as error:
            label, class_counts = next(iter(classes.items()))
            strays = [key for key, count in class_counts.items() if count.rows == 1]
            if len(class_counts) != 3 or len(strays) != 1 or self.engine.settings.scheduler:
                raise
            for chunk in self.tables[label.file_role].chunks(ColumnRequest(coded=(label.column,))):
                block = chunk.load()
                values, codes = block.coded(label.column)
                is_stray_value = [class_key(value) == strays[0] for value in values]
                is_stray = np.array(is_stray_value, bool)[codes]
                if is_stray.any():
                    raise block.error(int(is_stray.argmax()), error.cause) from None
            raise

    def _build_dataset(
        self, read_plan: ReadPlan, scan: Scan, needs: LoadRequirements
    ) -> SortedDataset:
        """Put the scanned rows together with every note and warning about how they were read."""
        for file_role, table in self.tables.items():
            table.check_numbers(read_plan.request(file_role).numbers)
        collected, settings = scan.collected, self.engine.settings
        scan_stats, slices = collected.scan_stats, collected.slices.spellings
        evidence = scan_stats.stack_evidence
        stacked = [] if needs.may_repeat else list(stacked_columns(read_plan, evidence))
        warnings = (
            *read_plan.warnings,
            *scan.warnings,
            *findings.diagnostics(self.tables, read_plan, scan_stats, slices, settings),
            *stack_stops(read_plan, stacked, self.table, settings),
        )
        return SortedDataset(
            self.tables,
            read_plan,
            collected,
            findings.notes(self.tables, read_plan, scan_stats, scan.notes),
            warnings,
            findings.used_options(self.tables, read_plan, settings),
            is_stacked=any(slice_column.ref in stacked for slice_column in read_plan.slice_columns),
            scan=partial(self._scan_again, needs.retention),
        )
