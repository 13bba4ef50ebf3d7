"""What reading a data set has shown: its counts, notes on what was inferred, and diagnostics."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import NamedTuple

from rocpr_cli.inputs.cells.classes import (
    ClassCounts,
    add_counts,
    classes_listed,
    predicted_key,
    shown,
)
from rocpr_cli.inputs.cells.refs import BASELINE, DATA, TRUTH, ColumnRef
from rocpr_cli.inputs.detect.read_plan import ReadPlan
from rocpr_cli.inputs.detect.stacking import StackEvidence
from rocpr_cli.inputs.files.encoding import known_words
from rocpr_cli.inputs.rows.where import Filter, Matches, describe_filters
from rocpr_cli.inputs.tables.sample import Sample
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import hint, listing, plural, quote

Tables = Mapping[str, Table]
MANY_DROPPED = 0.1
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass
class ScanStats:
    """What reading has learnt about the data set as a whole."""

    classes: dict[ColumnRef, ClassCounts] = field(default_factory=dict)
    conditions: Matches = field(default_factory=set)
    # By score, the rows that --drop-missing took, and those that it left.
    missing: Counter[ColumnRef] = field(default_factory=Counter)
    used: Counter[ColumnRef] = field(default_factory=Counter)
    mistaken: set[str] = field(default_factory=set)  # models whose top class is not every label
    predicted: set[str] = field(default_factory=set)
    warnings: set[Diagnostic] = field(default_factory=set)
    stack_evidence: StackEvidence = field(default_factory=StackEvidence)
    float_types: dict[ColumnRef, type] = field(
        default_factory=dict
    )  # of scores narrower than 64 bits
    filtered: int = 0
    weightless: int = 0
    unpaired: int = 0  # dropped only because the baseline has no score for them
    rounded: str | None = None

    def add(self, other: "ScanStats") -> None:
        for label, class_counts in other.classes.items():
            add_counts(self.classes.setdefault(label, {}), class_counts)
        self.conditions |= other.conditions
        self.missing.update(other.missing)
        self.used.update(other.used)
        self.mistaken |= other.mistaken
        self.predicted |= other.predicted
        self.warnings |= other.warnings
        self.stack_evidence.add(other.stack_evidence)
        self.float_types |= other.float_types
        self.filtered += other.filtered
        self.weightless += other.weightless
        self.unpaired += other.unpaired
        self.rounded = self.rounded or other.rounded


class UsedOptions(NamedTuple):
    """Which options had something to act on. In a batch, one file is enough for each."""

    formats: frozenset[str] = frozenset()  # options such as `sheet`
    columns: frozenset[str] = frozenset()  # values of --lower that name a column
    lower: frozenset[str] = frozenset()  # values of --lower that name a score in use

    def plus(self, other: "UsedOptions") -> "UsedOptions":
        return UsedOptions._make(ours | theirs for ours, theirs in zip(self, other, strict=True))


def used_options(tables: Tables, read_plan: ReadPlan, settings: Settings) -> UsedOptions:
    formats = (name for table in tables.values() for file in table.files for name in file.options)
    samples = [Sample(table, file_role) for file_role, table in tables.items()]
    lower = {name: {r for s in samples for r in s.named(name)} for name in settings.lower}
    in_use = {ref for task in read_plan.tasks for ref in (task.score, task.baseline)}
    return UsedOptions(
        frozenset(formats),
        frozenset(name for name, refs in lower.items() if refs),
        frozenset(name for name, refs in lower.items() if refs & in_use),
    )


def notes(
    tables: Tables, read_plan: ReadPlan, scan_stats: ScanStats, joins: Sequence[str]
) -> tuple[str, ...]:
    found = [*tables[DATA].reading_notes(read_plan.request().numbers), *read_plan.notes, *joins]
    if read_plan.asks_if_correct:
        found.append(f"correct means that {read_plan.predicted} is the label")
    if read_plan.where:
        rows = plural(scan_stats.filtered, "row")
        found.insert(0, f"only where {describe_filters(read_plan.where)} ({rows} left out)")
    if scan_stats.weightless:
        found.append(f"{plural(scan_stats.weightless, 'row')} left out for a weight or count of 0")
    if TRUTH in tables:
        found += [note for note in tables[TRUTH].reading_notes(()) if "labels" in note]
    if BASELINE in tables:
        scores = [one.baseline.column for one in read_plan.tasks if one.baseline]
        theirs = [note for note in tables[BASELINE].reading_notes(scores) if note not in found]
        found += [f"{note} in the baseline" for note in theirs]
    return tuple(found)


def diagnostics(
    tables: Tables,
    read_plan: ReadPlan,
    scan_stats: ScanStats,
    slice_values: Sequence[Sequence[str]],
    settings: Settings,
) -> Iterator[Diagnostic]:
    yield from _guessed_encodings(tables, read_plan, scan_stats, slice_values, settings)
    yield from _unmatched_filters(tables, read_plan, scan_stats)
    yield from sorted(scan_stats.warnings, key=lambda warning: warning.message)
    yield from _merged_cells(tables, read_plan)
    yield from _dropped_rows(scan_stats)
    if scan_stats.rounded:
        yield diagnose("rounded_scores", cell=quote(scan_stats.rounded))
    yield from _odd_classes(read_plan, scan_stats)
    if read_plan.cluster:
        yield from _twin_dates("twin_clusters", tables, read_plan.cluster)
    for ref, grouping in read_plan.by:
        if grouping is None:
            yield from _twin_dates("twin_slices", tables, ref)


def _unmatched_filters(
    tables: Tables, read_plan: ReadPlan, scan_stats: ScanStats
) -> Iterator[Diagnostic]:
    for one in _unmatched(read_plan, scan_stats):
        column, (operator, value) = one.ref.column, one.comparison
        if near := sorted(cell for typed, cell in scan_stats.conditions if typed == str(one)):
            flags = (f"--where {shlex.quote(column + operator + cell)}" for cell in near[:3])
            cells, remedy = listing(map(quote, near), 3), f"write {' '.join(flags)}"
            yield diagnose(
                "unmatched_where.near", column=column, value=value, near=cells, remedy=remedy
            )
        else:
            effect = "adds no rows" if one.comparison.is_equality else "leaves none out"
            advice = hint(value, tables[one.ref.file_role].sample[column])
            yield diagnose(
                "unmatched_where",
                column=column,
                value=value,
                condition=one,
                effect=effect,
                hint=advice,
            )


def _merged_cells(tables: Tables, read_plan: ReadPlan) -> Iterator[Diagnostic]:
    for column, _, file_role in read_plan.selecting_columns:
        for file in tables[file_role].files:
            if file.hides_merges and "" in file.sample.get(column, ())[1:]:
                yield diagnose("merged_cells", column=quote(column)).at(file.title)


def _unmatched(read_plan: ReadPlan, scan_stats: ScanStats) -> list[Filter]:
    textual = (one for one in read_plan.where if not one.comparison.is_order)
    return [one for one in textual if (str(one), "") not in scan_stats.conditions]


def why_no_rows(tables: Tables, read_plan: ReadPlan, scan_stats: ScanStats) -> str:
    if scan_stats.weightless:
        return "every row has a weight or count of 0"
    unmatched = _unmatched(read_plan, scan_stats)
    for one in unmatched:
        alternatives = {f for f in read_plan.where if f.ref == one.ref and f.comparison.is_equality}
        if one.comparison.is_equality and alternatives.issubset(unmatched):
            value = one.comparison.value
            known = dict.fromkeys(tables[one.ref.file_role].sample[one.ref.column])
            advice = (
                f" Did you mean {value[0]}=?"
                if value[:1] in ("<", ">", "!")
                else hint(value, known)
            )
            firsts = listing(map(quote, known), 5)
            return f"no row matches --where {one}.{advice} Its first values are {firsts}"
    return f"no row with a label has {describe_filters(read_plan.where)}; check --where"


def _dropped_rows(scan_stats: ScanStats) -> Iterator[Diagnostic]:
    if scan_stats.unpaired:
        yield diagnose("unpaired_rows", rows=plural(scan_stats.unpaired, "row"))
    for score, dropped in scan_stats.missing.items():
        rows = dropped + scan_stats.used[score]
        if dropped > MANY_DROPPED * rows:
            name = quote(str(score))
            yield diagnose(
                "many_dropped", dropped=dropped, rows=rows, share=dropped / rows, score=name
            )


def _odd_classes(read_plan: ReadPlan, scan_stats: ScanStats) -> Iterator[Diagnostic]:
    task = read_plan.tasks[0]
    class_counts = scan_stats.classes[task.label]
    if read_plan.asks_if_correct:
        if strangers := sorted(scan_stats.predicted - set(map(predicted_key, class_counts))):
            yield diagnose("unknown_prediction", classes=listing(map(quote, strangers), 4))
    elif task.class_set is None and task.negative is None:
        for key, (spelling, _) in class_counts.items():
            listed = task.positive & classes_listed(spelling, class_counts)
            if listed and key not in task.positive:
                positive = quote(shown(min(listed), class_counts))
                yield diagnose("listed_classes", label=quote(spelling), positive=positive)


def _twin_dates(code: str, tables: Tables, ref: ColumnRef) -> Iterator[Diagnostic]:
    """Shards of different formats may write one date in different ways."""
    files = tables[ref.file_role].files
    dates = [list(filter(_DATE.match, file.sample.get(ref.column, ()))) for file in files]
    for one, other in pairwise(filter(None, dates)):
        ours, theirs = ({re.sub(r"\d", "0", date) for date in own} for own in (one, other))
        if ours.isdisjoint(theirs):
            yield diagnose(code, one=quote(one[0]), other=quote(other[0]))


def _guessed_encodings(
    tables: Tables,
    read_plan: ReadPlan,
    scan_stats: ScanStats,
    slice_values: Sequence[Sequence[str]],
    settings: Settings,
) -> Iterator[Diagnostic]:
    """Only where the guess decides a name in the report, or whether a typed word matches."""
    guessed = [file for table in tables.values() for file in table.files if file.guessed_encoding]
    if not guessed:
        return
    positives = (
        shown(key, scan_stats.classes[t.label])
        for t in read_plan.tasks
        for key in t.positive
        if key in scan_stats.classes[t.label]
    )
    names = [*positives, *(one.ref.column for one in read_plan.by), *chain(*slice_values)]
    unmatched = _unmatched(read_plan, scan_stats)
    matched = [
        one.comparison.value
        for one in read_plan.where
        if one not in unmatched and not one.comparison.is_order
    ]
    decided = (*names, *(one.comparison.value for one in unmatched))
    if name := next((name for name in decided if not name.isascii()), None):
        for file in guessed:
            text = "\n".join(chain(file.columns, *file.sample.values(), names, matched))
            if not known_words(text, settings.typed_words):
                guess = diagnose(
                    "guessed_encoding", encoding=file.guessed_encoding, name=quote(name)
                )
                yield guess.at(file.title)
