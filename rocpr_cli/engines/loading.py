"""Reading a data set until what was assumed of it has been seen to hold for every row."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rocpr_cli.engines.dataset import SortedDataset, check_usable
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
    until_settled,
)
from rocpr_cli.inputs.join.partitioned import JoinedFile
from rocpr_cli.inputs.opening import InputSpec, extra_file, open_extra_file, open_input
from rocpr_cli.inputs.tables.block import ColumnRequest, UnsettledNumbers
from rocpr_cli.inputs.tables.formats import with_encoding_hint
from rocpr_cli.inputs.tables.rescans import may_be_sorted, number_style, wide_sample
from rocpr_cli.inputs.tables.sample import (
    NoSuchColumn,
    Sample,
    find_column,
    fits_pattern,
    match_column,
)
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.support.diagnostics import diagnose, raise_stops, stops_among
from rocpr_cli.support.errors import InputError

JoinedFiles = Mapping[str, JoinedFile]  # by file role
Classes = Mapping[ColumnRef, ClassCounts]  # by label


class Needs(NamedTuple):
    """What the evaluation plan asks of a read."""

    retention: RowRetention | None
    both_classes: bool = True
    extremes: bool = False
    may_repeat: bool = False  # the same rows may come several times, as the slices are not read


def load(spec: InputSpec, engine: Engine, joined_files: JoinedFiles, needs: Needs) -> SortedDataset:
    table = open_input(spec, engine.settings, engine.budget)
    return _load_table(table, engine, joined_files, needs)


def load_other_rows(
    spec: InputSpec, engine: Engine, joined_files: JoinedFiles, needs: Needs
) -> SortedDataset:
    """A tuning file or an unpaired baseline. It takes --truth's labels only if it has none."""
    settings = engine.settings
    if settings.positive_scores:  # it is a table, with labels of its own
        settings = replace(settings, positive_scores=None, negative_scores=None)
    table = open_extra_file(spec, settings, engine.budget)
    joined = {}
    if TRUTH in joined_files:
        sample = Sample(table)
        if not settings.label:
            label = named_label(sample, ())
        else:
            patterned = (name for name in table.columns if fits_pattern(name, settings.label))
            label = match_column(table, settings.label) or next(patterned, None)
        label = table.children.get(label or "", [label])[0]
        if label is None or not sample.is_classlike(label):
            joined[TRUTH] = joined_files[TRUTH]
            if settings.pairs_truth_by_position:
                reason = f"it has no labels, and those of {settings.truth} are the input's"
                raise_stops([diagnose("unchecked_pairing", reason=reason)], table.title)
    if not joined:
        has_ids = all(match_column(table, name) for name in settings.id)
        settings = replace(settings, truth=None, id=settings.id if has_ids else ())
    return _load_table(table, engine.with_settings(settings), joined, needs)


def load_joined_files(
    engine: Engine, baseline: InputSpec | None, are_shared: bool
) -> dict[str, JoinedFile]:
    truth = engine.settings.truth
    specs = {TRUTH: None if truth is None else extra_file(truth), BASELINE: baseline}
    files = {role: _load_joined_file(spec, role, engine) for role, spec in specs.items() if spec}
    for file in files.values():
        file.is_shared = are_shared
    return files


def _load_joined_file(spec: InputSpec, file_role: str, engine: Engine) -> JoinedFile:
    table = open_extra_file(spec, engine.settings, engine.budget, file_role)
    joined_file = JoinedFile(table, file_role)
    if file_role == TRUTH and engine.settings.pairs_truth_by_position:
        return joined_file  # it is streamed beside each input
    if engine.settings.scheduler:
        return joined_file  # the workers read it

    def attempt(assumptions: Assumptions) -> JoinedFile:
        joined_file.assume(assumptions)
        engine.hold(joined_file)
        return joined_file

    try:
        return until_settled(joined_file.table.title, attempt, Assumptions())
    except InputError as error:
        raise with_encoding_hint(error, joined_file.table.guessed_encoding) from None


def _load_table(
    table: Table,
    engine: Engine,
    joined_files: JoinedFiles,
    needs: Needs,
) -> SortedDataset:
    def attempt(assumptions: Assumptions) -> SortedDataset | Revision:
        return Attempt(table, joined_files, assumptions, engine).run(needs)

    known = Assumptions()
    for joined_file in joined_files.values():
        known = known.plus(joined_file.assumptions)
    try:
        return until_settled(table.title, attempt, known)
    finally:
        table.verify()  # a change in the file outranks whatever it led to


class Attempt:
    """One try at planning and scanning a data set. It gives the sorted rows, or a revision."""

    def __init__(
        self, opened: Table, joined_files: JoinedFiles, assumptions: Assumptions, engine: Engine
    ) -> None:
        self.joined_files = joined_files
        self.assumptions = assumptions
        self.engine = engine
        self.table = opened.assuming(assumptions, DATA)
        self.tables = {DATA: self.table}
        for file_role, joined_file in joined_files.items():
            joined_file.assume(assumptions)
            self.tables[file_role] = joined_file.table
        self.files = [file for table in self.tables.values() for file in table.files]

    def run(self, needs: Needs) -> SortedDataset | Revision:
        try:
            outcome = self._plan_and_scan(needs)
            if isinstance(outcome, SortedDataset):
                raise_stops(outcome.warnings, self.table.title)
                check_usable(outcome, needs.both_classes)
                self._check_ids(outcome.read_plan, needs)
            return outcome
        except InputError as error:
            guesses = (file.guessed_encoding for file in self.files)
            raise with_encoding_hint(error, next(filter(None, guesses), None)) from None

    def _check_ids(self, read_plan: ReadPlan, needs: Needs) -> None:
        ids = [find_column(self.table, name, "--id") for name in self.engine.settings.id]
        if ids and not (self.joined_files or read_plan.cluster or needs.may_repeat):
            self.engine.refuse_repeated_ids(self.table, read_plan, ids)

    def _plan_and_scan(self, needs: Needs) -> SortedDataset | Revision:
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
            if read_plan.is_doubtful and (wider := self._wider_samples(has_stops)):
                return wider
        raise_stops(read_plan.warnings, self.table.title)

        scan = self._scan(read_plan._replace(keeps_extremes=needs.extremes), needs.retention)
        found = self._classes_in(scan, read_plan)
        if any(found[label].keys() != classes[label].keys() for label in read_plan.labels):
            scanned = read_plan
            read_plan = self._plan_for_all_rows(planner, found)
            if not read_plan.decodes_like(scanned):
                return AllClasses(found)
        return self._dataset(read_plan, scan, needs)

    def _scan(self, read_plan: ReadPlan, retention: RowRetention | None) -> Scan:
        try:
            return self.engine.scan(self.table, self.joined_files, read_plan, retention)
        except UnsettledNumbers as unsettled:
            title = unsettled.title
            column = unsettled.column
        # The scan may have seen just a part of the file, so the search starts from here.
        file = next(file for file in self.files if file.title == title and column in file.sample)
        raise RevisionNeeded(number_style(file, column))

    def _wider_samples(self, is_forced: bool = False) -> WiderSamples | None:
        samples = {
            file_role: self.engine.run(wide_sample, table)
            for file_role, table in self.tables.items()
            if not (table.complete or table.is_widened) and (is_forced or may_be_sorted(table))
        }
        return WiderSamples(samples) if samples else None

    def _widen_or_raise(self, error: InputError) -> WiderSamples:
        """More rows may settle a guess, but they cannot supply a column or mend a line."""
        is_final = isinstance(error, NoSuchColumn) or error.place
        if not is_final and (wider := self._wider_samples()):
            return wider
        raise error

    def _count_classes(self, outline: ReadPlan) -> AllClasses:
        return AllClasses(self._classes_in(self._scan(outline, None), outline))

    def _classes_in(self, scan: Scan, read_plan: ReadPlan) -> Classes:
        scan_stats = scan.collected.scan_stats
        if not scan_stats.classes:
            raise InputError(self.table.title, "no rows of data")
        if (scan_stats.filtered or scan_stats.weightless) and not any(scan_stats.classes.values()):
            cause = findings.why_no_rows(self.tables, read_plan, scan_stats)
            raise InputError(self.table.title, cause)
        return scan_stats.classes

    def _plan_for_all_rows(self, planner: Planner, classes: Classes) -> ReadPlan:
        """A third class of one row is likely a slip or a footer, so the error gives its line."""
        try:
            return planner.plan(classes)
        except ClassError as error:
            label, class_counts = next(iter(classes.items()))
            odd = [key for key, count in class_counts.items() if count.rows == 1]
            if len(class_counts) != 3 or len(odd) != 1 or self.engine.settings.scheduler:
                raise
            for chunk in self.tables[label.file_role].chunks(ColumnRequest(coded=(label.column,))):
                block = chunk.load()
                values, codes = block.coded(label.column)
                is_odd = np.array([class_key(value) == odd[0] for value in values], bool)[codes]
                if is_odd.any():
                    raise block.error(int(is_odd.argmax()), error.cause) from None
            raise

    def _dataset(self, read_plan: ReadPlan, scan: Scan, needs: Needs) -> SortedDataset:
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
            is_stacked=any(one.ref in stacked for one in read_plan.by),
        )
