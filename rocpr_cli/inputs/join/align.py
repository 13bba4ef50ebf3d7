"""Lining predictions up with a truth file and a baseline file."""

import shlex
from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any, NamedTuple

from rocpr_cli.inputs.detect.columns import (
    BASELINE,
    DATA,
    TRUTH,
    Ref,
    Sample,
    find_column,
    named_label,
)
from rocpr_cli.inputs.detect.guesses import is_ranked
from rocpr_cli.inputs.detect.read_plan import ReadPlan
from rocpr_cli.inputs.join import by_position
from rocpr_cli.inputs.join.agreement import (
    Disagreement,
    SharedColumn,
    shared_columns,
    vouch_for_order,
)
from rocpr_cli.inputs.join.by_id import Dealing, Spares, join_by_id
from rocpr_cli.inputs.join.sections import Section, Sections
from rocpr_cli.inputs.join.sides import Pairing, Side, view_of_spares
from rocpr_cli.inputs.rows.scan_stats import ScanStats
from rocpr_cli.inputs.rows.view import View
from rocpr_cli.inputs.rows.where import Filter, Matches, describe_filters
from rocpr_cli.inputs.tables.block import ColumnRequest
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.parts import Parts
from rocpr_cli.support.prose import plural, quote

_USE_ID = "pair the rows with --id"


class Views(NamedTuple):
    """`make` gives a view of each of `parts`, with its match in each of `others`."""

    make: Callable[..., View]
    parts: Parts[Any]
    others: tuple[Any, ...] = ()


class Aligner:
    """Pairs the rows of the input with those of its truth and baseline files, and checks that."""

    def __init__(
        self, tables: Mapping[str, Table], read_plan: ReadPlan, settings: Settings
    ) -> None:
        self.tables = tables
        self.read_plan = read_plan
        self.settings = settings
        self.scan_stats = ScanStats()
        self.notes: list[str] = []
        self.warnings: list[Diagnostic] = []
        self.ids = self._ids_in(tables[DATA])
        self.baseline_label = self._baseline_label()
        self.shared: list[SharedColumn] = []  # by the input and its baseline
        if BASELINE in tables and not self.ids:
            scores = (
                ref._replace(element=None)
                for task in read_plan.tasks
                for ref in (task.score, task.baseline)
                if ref
            )
            used = {*read_plan.labels, *scores, *filter(None, [self.baseline_label])}
            self.shared = shared_columns(tables[DATA], Sample(tables[BASELINE], BASELINE), used)
        if self.baseline_label:
            self.shared.append(SharedColumn(read_plan.labels[0], self.baseline_label, "label"))

    def _ids_in(self, table: Table) -> list[str]:
        return [find_column(table, requested, "--id") for requested in self.settings.id]

    def _baseline_label(self) -> Ref | None:
        label, table = self.read_plan.labels[0], self.tables.get(BASELINE)
        if table is None or label.file_role == TRUTH:
            return None
        scores = {task.baseline.column for task in self.read_plan.tasks if task.baseline}
        has_same = label.column in table.columns and label.column not in scores
        column = label.column if has_same else named_label(Sample(table), scores)
        return None if column is None else Ref(column, None, BASELINE)

    @property
    def request(self) -> ColumnRequest:
        """Of the input."""
        request = self.read_plan.request()
        # Grades, too, are compared with the baseline's as they are written.
        shared = (
            one.ours.column for one in self.shared if one.kind != "label" or self.read_plan.grading
        )
        request = request._replace(text=(*request.text, *self.ids, *shared))
        return self.tables[DATA].at_least_one(request)

    def _side(self, file_role: str, files: Mapping[str, Sections]) -> Side:
        file, columns = files[file_role], self.read_plan.request(file_role).columns
        filters = [one for one in self.read_plan.where if one.ref.file_role == file_role]
        shared = (
            ref
            for one in self.shared
            for ref in (one.ours, one.theirs)
            if ref.file_role == file_role
        )
        columns += tuple(ref.column for ref in shared)
        if file_role == BASELINE:
            filters = self._baseline_filters(file.rows == files[DATA].rows)
            predicted = self.read_plan.predicted
            if predicted and predicted.column in file.origin.request.columns:
                columns += (predicted.column,)
        ids = self._ids_in(self.tables[file_role])
        return Side(file_role, file.origin, file.rows, ids, list(dict.fromkeys(columns)), filters)

    def _baseline_filters(self, has_as_many_rows: bool) -> list[Filter]:
        """The conditions on columns that it shares. Its own scores or ranks must not pick rows."""
        scores = {one.score.column for one in self.read_plan.tasks}
        return [
            one._replace(ref=Ref(one.ref.column, None, BASELINE))
            for one in self.read_plan.where
            if one.ref.column in self.tables[BASELINE].columns
            and one.ref.column not in scores
            and not (one.comparison.is_order and has_as_many_rows)
        ]

    def views(self, files: Mapping[str, Sections], part_bytes: int) -> list[Views]:
        """Of the input's rows in their order, and then of any that only another file has."""
        sides = {role: self._side(role, files) for role in (DATA, TRUTH, BASELINE) if role in files}
        spares: list[Views] = []
        if self.ids:
            sections, pairings, kept = self._by_id(sides, files, part_bytes, spares)
        else:
            sections = files[DATA].parts
            pairings, kept = self._by_position(sides, files)
        self.scan_stats.filtered = files[DATA].rows - kept
        views = Views(partial(_view, sides), sections, (pairings, files[DATA].firsts))
        if BASELINE in files:
            self._check_pairs(views, files[DATA])
        others = pairings.drained(), files[DATA].firsts
        return [Views(views.make, sections.drained(), others), *spares]

    def _by_id(
        self,
        sides: dict[str, Side],
        files: Mapping[str, Sections],
        part_bytes: int,
        spares: list[Views],
    ) -> tuple[Parts[Section], Parts[Pairing], int]:
        """Adds to `spares`. Also gives the number of rows that are kept."""
        matched = join_by_id(sides, files, part_bytes, self.settings.drop_missing)
        self._check_dealing(sides[DATA], matched.dealings[DATA])
        for file_role, found in matched.findings.items():
            side = sides[file_role]
            self._check_dealing(side, matched.dealings[file_role])
            role = "labels from" if file_role == TRUTH else "paired with"
            self.notes.append(f"{role} {side.title} by {', '.join(self.ids)}")
            found.check(sides[DATA], side, self.settings.drop_missing)
            if file_role == BASELINE and found.lost:
                lost = diagnose(
                    "unpaired_rows.where", rows=plural(found.lost, "row"), baseline=side.title
                )
                self.warnings.append(
                    lost.unless_named(self.settings.drop_missing, "--drop-missing")
                )
        owner, first = next(iter(matched.findings.items()))
        if (first.unexcused if first.does_excuse else first.spare).ids:
            spares.append(
                Views(partial(_spare_view, sides, owner, first.does_excuse), matched.spares)
            )
        return matched.sections, matched.pairings, found.kept

    def _check_dealing(self, side: Side, dealing: Dealing) -> None:
        self._check_kept(side, dealing.kept, dealing.conditions)
        if dealing.first_blank is not None:
            raise side.origin.error(dealing.first_blank, f"no id in column {quote(side.ids[0])}")

    def _check_kept(self, side: Side, kept: int, conditions: Matches) -> None:
        self.scan_stats.conditions |= conditions
        if side.file_role == BASELINE and side.filters and not kept:
            cause = (
                f"no row has {describe_filters(side.filters)}, and --where filters a baseline too"
            )
            raise InputError(side.title, cause)

    def _filtered(self, side: Side, file: Sections) -> tuple[Parts[Pairing], by_position.Kept]:
        pairings, kept = by_position.filtered(side, file)
        self._check_kept(side, sum(kept.counts), kept.conditions)
        return pairings, kept

    def _by_position(
        self, sides: dict[str, Side], files: Mapping[str, Sections]
    ) -> tuple[Parts[Pairing], int]:
        data = files[DATA]
        pairings, ours = self._filtered(sides[DATA], data)
        if TRUTH in files:  # a PositionPairer has checked these
            self._filtered(sides[TRUTH], files[TRUTH])
            pairings, counts, _ = by_position.attach(
                pairings, data.edges, sides[TRUTH], files[TRUTH], None
            )
            ours = ours._replace(counts=counts)
        kept = sum(ours.counts)
        if BASELINE not in files:
            return pairings, kept
        side, baseline = sides[BASELINE], files[BASELINE]
        self.notes.append(f"paired with {side.title} by position")
        _, theirs = self._filtered(side, baseline)
        if baseline.rows == data.rows:
            attached = by_position.attach(pairings, data.edges, side, baseline, None)
            if not attached.loses_rows:
                return attached.pairings, kept
        if sum(theirs.counts) != kept:
            cause = f"{kept:,} rows, but the baseline {side.title} has {sum(theirs.counts):,}"
            raise InputError(self.tables[DATA].title, f"{cause}; {_USE_ID}")
        if baseline.rows == data.rows and not self._is_order_checked:
            reason = "--where keeps other lines of the baseline than of the input"
            self.warnings.append(diagnose("unchecked_pairing", reason=reason))
        return by_position.attach(pairings, ours.edges, side, baseline, theirs.edges).pairings, kept

    def _check_pairs(self, views: Views, data: Sections) -> None:
        table, predicted = self.tables[BASELINE], self.read_plan.predicted
        if predicted and predicted.column not in table.columns:
            find_column(table, predicted.column, "--predicted")
        if self.shared:
            by_section = list(
                views.parts.results(partial(_compare, views.make, self.shared), *views.others)
            )
            for one, *parts in zip(self.shared, *by_section, strict=True):
                total = reduce(Disagreement.plus, parts, Disagreement())
                if fault := one.fault(total, table.title):
                    remedy = "both files must describe the same rows" if self.ids else _USE_ID
                    raise data.origin.error(total.first, f"{fault}; {remedy}")
        if not self._is_order_checked and self.read_plan.tasks:
            task = self.read_plan.tasks[0]
            assert task.baseline is not None
            titles = {
                is_ranked(Sample(self.tables[ref.file_role]), ref): self.tables[ref.file_role].title
                for ref in (task.score, task.baseline)
            }
            if len(titles) > 1 and not self.settings.baseline_score:
                ranked = diagnose(
                    "unchecked_pairing.ranked", ranked=titles[True], other=titles[False]
                )
                flags = f"--baseline-score {shlex.quote(task.baseline.column)}"
                self.warnings.append(ranked.unless_named(False, flags))

    @property
    def _is_order_checked(self) -> bool:
        return bool(
            self.ids or self.baseline_label or vouch_for_order(self.shared, self.tables[DATA])
        )


def _view(sides: Mapping[str, Side], section: Section, pairing: Pairing, first: int) -> View:
    return pairing.view(sides, section, first)


def _spare_view(sides: Mapping[str, Side], owner: str, does_excuse: bool, spares: Spares) -> View:
    return view_of_spares(sides, owner, spares.unless_excused(does_excuse))


def _compare(
    make: Callable[..., View],
    shared: list[SharedColumn],
    section: Section,
    pairing: Pairing,
    first: int,
) -> list[Disagreement]:
    view = make(section, pairing, first)
    return [one.compare(view, first) for one in shared]
