"""What a scan of a data set has shown: its counts, notes on what was inferred, and diagnostics.

The decoder fills a `ScanStats` for each block. Once they are added up, the functions here turn the
total into text for the report.
"""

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
from rocpr_cli.inputs.rows.features import FeatureWords
from rocpr_cli.inputs.rows.where import Filter, FilterMatches, describe_filters
from rocpr_cli.inputs.tables.sample import Sample
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import hint, listing, plural, quote

Tables = Mapping[str, Table]  # by file role
_MAX_DROPPED_SHARE = 0.1  # the share of rows that --drop-missing may take without a warning
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass(repr=False, eq=False)
class ScanStats:
    """The counts and warnings from decoding one block, or the sum of those of many."""

    classes: dict[ColumnRef, ClassCounts] = field(default_factory=dict)  # by label column
    conditions: FilterMatches = field(default_factory=set)  # what the values of --where matched
    # By score, the number of rows that --drop-missing took, and the number that it left.
    missing: Counter[ColumnRef] = field(default_factory=Counter)
    used: Counter[ColumnRef] = field(default_factory=Counter)
    imperfect_models: set[str] = field(
        default_factory=set
    )  # multi-class models that get some row wrong
    predicted: set[str] = field(default_factory=set)  # the classes in the --predicted column
    warnings: set[Diagnostic] = field(default_factory=set)
    stack_evidence: StackEvidence = field(default_factory=StackEvidence)
    # The types of the scores that are stored in fewer than 64 bits.
    float_types: dict[ColumnRef, type] = field(default_factory=dict)
    feature_words: dict[ColumnRef, FeatureWords] = field(default_factory=dict)
    filtered: int = 0  # rows that --where left out
    zero_weight_rows: int = 0  # rows with a weight or count of 0
    unpaired: int = 0  # rows dropped only because the baseline has no score for them
    rounded: str | None = None  # a score that no 64-bit float can hold, if there is one

    def add(self, other: "ScanStats") -> None:
        """Add another block's counts to these."""
        for label, class_counts in other.classes.items():
            add_counts(self.classes.setdefault(label, {}), class_counts)
        self.conditions |= other.conditions
        self.missing.update(other.missing)
        self.used.update(other.used)
        self.imperfect_models |= other.imperfect_models
        self.predicted |= other.predicted
        self.warnings |= other.warnings
        self.stack_evidence.add(other.stack_evidence)
        self.float_types |= other.float_types
        for ref, words in other.feature_words.items():
            self.feature_words.setdefault(ref, FeatureWords()).add(words)
        self.filtered += other.filtered
        self.zero_weight_rows += other.zero_weight_rows
        self.unpaired += other.unpaired
        self.rounded = self.rounded or other.rounded


class UsedOptions(NamedTuple):
    """The options that had something to act on, so that the others can be warned of.

    In a batch of files, an option is used if any one file uses it.
    """

    formats: frozenset[str] = frozenset()  # options of a file format, such as `sheet`
    columns: frozenset[str] = frozenset()  # values of --lower that name a column
    lower: frozenset[str] = frozenset()  # values of --lower that name a score in use

    def plus(self, other: "UsedOptions") -> "UsedOptions":
        """Return the options that either file used."""
        return UsedOptions._make(ours | theirs for ours, theirs in zip(self, other, strict=True))


def used_options(tables: Tables, read_plan: ReadPlan, settings: Settings) -> UsedOptions:
    """Return the options that had something to act on in this data set."""
    formats = (name for table in tables.values() for file in table.files for name in file.options)
    samples = [Sample(table, file_role) for file_role, table in tables.items()]
    lower = {
        name: {ref for sample in samples for ref in sample.named(name)} for name in settings.lower
    }
    in_use = {ref for task in read_plan.tasks for ref in (task.score, task.baseline)}
    return UsedOptions(
        frozenset(formats),
        frozenset(name for name, refs in lower.items() if refs),
        frozenset(name for name, refs in lower.items() if refs & in_use),
    )


def notes(
    tables: Tables, read_plan: ReadPlan, scan_stats: ScanStats, joins: Sequence[str]
) -> tuple[str, ...]:
    """Return the report's notes on how the data was read. `joins` are the notes of the joins."""
    lines = [*tables[DATA].reading_notes(read_plan.request().numbers), *read_plan.notes, *joins]
    if read_plan.asks_if_correct:
        lines.append(f"correct means that {read_plan.predicted} is the label")
    if read_plan.where:
        rows = plural(scan_stats.filtered, "row")
        lines.insert(0, f"only where {describe_filters(read_plan.where)} ({rows} left out)")
    if scan_stats.zero_weight_rows:
        lines.append(
            f"{plural(scan_stats.zero_weight_rows, 'row')} left out for a weight or count of 0"
        )
    if TRUTH in tables:
        lines += [note for note in tables[TRUTH].reading_notes(()) if "labels" in note]
    if BASELINE in tables:
        scores = [task.baseline.column for task in read_plan.tasks if task.baseline]
        baseline_notes = [
            note for note in tables[BASELINE].reading_notes(scores) if note not in lines
        ]
        lines += [f"{note} in the baseline" for note in baseline_notes]
    return tuple(lines)


def diagnostics(
    tables: Tables,
    read_plan: ReadPlan,
    scan_stats: ScanStats,
    slice_values: Sequence[Sequence[str]],
    settings: Settings,
) -> Iterator[Diagnostic]:
    """Yield the warnings and stops that could only be known after the scan.

    `slice_values` holds the distinct values of each `--by` column.
    """
    yield from _encoding_stops(tables, read_plan, scan_stats, slice_values, settings)
    yield from _unmatched_filter_warnings(tables, read_plan, scan_stats)
    yield from sorted(scan_stats.warnings, key=lambda warning: warning.message)
    yield from _dropped_row_warnings(scan_stats)
    if scan_stats.rounded:
        yield diagnose("rounded_scores", cell=quote(scan_stats.rounded))
    yield from _class_warnings(read_plan, scan_stats)
    if read_plan.cluster:
        yield from _mixed_date_stops("twin_clusters", tables, read_plan.cluster)
    for ref, grouping in read_plan.by:
        if grouping is None:
            yield from _mixed_date_stops("twin_slices", tables, ref)


def why_no_rows(tables: Tables, read_plan: ReadPlan, scan_stats: ScanStats) -> str:
    """Return the message for a data set whose rows were all filtered out or weightless."""
    if scan_stats.zero_weight_rows:
        return "every row has a weight or count of 0"
    unmatched = _unmatched_filters(read_plan, scan_stats)
    for condition in unmatched:
        alternatives = {
            alternative
            for alternative in read_plan.where
            if alternative.ref == condition.ref and alternative.comparison.is_equality
        }
        if condition.comparison.is_equality and alternatives.issubset(unmatched):
            value = condition.comparison.value
            known = dict.fromkeys(tables[condition.ref.file_role].sample[condition.ref.column])
            if value[:1] in ("<", ">", "!"):  # as in `age=>30`
                advice = f" Did you mean {value[0]}=?"
            else:
                advice = hint(value, known)
            first_values = listing(map(quote, known), 5)
            return (
                f"no row matches --where {condition}.{advice} Its first values are {first_values}"
            )
    return f"no row with a label has {describe_filters(read_plan.where)}; check --where"


def _unmatched_filter_warnings(
    tables: Tables, read_plan: ReadPlan, scan_stats: ScanStats
) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each `=` or `!=` whose value no row has, with any near miss."""
    for condition in _unmatched_filters(read_plan, scan_stats):
        column, (operator, value) = condition.ref.column, condition.comparison
        if near_misses := sorted(
            cell for typed, cell in scan_stats.conditions if typed == str(condition)
        ):
            flags = (f"--where {shlex.quote(column + operator + cell)}" for cell in near_misses[:3])
            cells, remedy = listing(map(quote, near_misses), 3), f"write {' '.join(flags)}"
            yield diagnose(
                "unmatched_where.near", column=column, value=value, near=cells, remedy=remedy
            )
        else:
            effect = "adds no rows" if condition.comparison.is_equality else "leaves none out"
            advice = hint(value, tables[condition.ref.file_role].sample[column])
            yield diagnose(
                "unmatched_where",
                column=column,
                value=value,
                condition=condition,
                effect=effect,
                hint=advice,
            )


def _unmatched_filters(read_plan: ReadPlan, scan_stats: ScanStats) -> list[Filter]:
    """Return the `=` and `!=` filters whose value no row has."""
    textual = (condition for condition in read_plan.where if not condition.comparison.is_ordering)
    return [condition for condition in textual if (str(condition), "") not in scan_stats.conditions]


def _dropped_row_warnings(scan_stats: ScanStats) -> Iterator[Diagnostic]:
    """Yield warnings for rows that the baseline lacks, and for many missing values."""
    if scan_stats.unpaired:
        yield diagnose("unpaired_rows", rows=plural(scan_stats.unpaired, "row"))
    for score, dropped in scan_stats.missing.items():
        rows = dropped + scan_stats.used[score]
        if dropped > _MAX_DROPPED_SHARE * rows:
            name = quote(str(score))
            yield diagnose(
                "many_dropped", dropped=dropped, rows=rows, share=dropped / rows, score=name
            )


def _class_warnings(read_plan: ReadPlan, scan_stats: ScanStats) -> Iterator[Diagnostic]:
    """Yield diagnostics for predicted classes that no label has, and labels like `cat,dog`."""
    task = read_plan.tasks[0]
    class_counts = scan_stats.classes[task.label]
    if read_plan.asks_if_correct:
        if unknown := sorted(scan_stats.predicted - set(map(predicted_key, class_counts))):
            yield diagnose("unknown_prediction", classes=listing(map(quote, unknown), 4))
    elif task.class_set is None and task.negative is None:
        for key, (spelling, _) in class_counts.items():
            listed = task.positive & classes_listed(spelling, class_counts)
            if listed and key not in task.positive:
                positive = quote(shown(min(listed), class_counts))
                yield diagnose("listed_classes", label=quote(spelling), positive=positive)


def _mixed_date_stops(code: str, tables: Tables, ref: ColumnRef) -> Iterator[Diagnostic]:
    """Yield the stop `code` if shards write dates in different ways, splitting a group in two.

    A CSV shard may have `2024-01-05` where a Parquet one has `2024-01-05 00:00:00`.
    """
    files = tables[ref.file_role].files
    dates = [list(filter(_DATE.match, file.sample.get(ref.column, ()))) for file in files]
    for earlier, later in pairwise(filter(None, dates)):
        earlier_shapes, later_shapes = (
            {re.sub(r"\d", "0", date) for date in shard_dates} for shard_dates in (earlier, later)
        )
        if earlier_shapes.isdisjoint(later_shapes):
            yield diagnose(code, one=quote(earlier[0]), other=quote(later[0]))


def _encoding_stops(
    tables: Tables,
    read_plan: ReadPlan,
    scan_stats: ScanStats,
    slice_values: Sequence[Sequence[str]],
    settings: Settings,
) -> Iterator[Diagnostic]:
    """Yield a stop if a guessed encoding decides a name in the report, or a `--where` match."""
    guessed = [file for table in tables.values() for file in table.files if file.guessed_encoding]
    if not guessed:
        return
    positives = (
        shown(key, scan_stats.classes[task.label])
        for task in read_plan.tasks
        for key in task.positive
        if key in scan_stats.classes[task.label]
    )
    names = [*positives, *(column.ref.column for column in read_plan.by), *chain(*slice_values)]
    names += [
        text for words in scan_stats.feature_words.values() for text in words.spellings.values()
    ]
    unmatched = _unmatched_filters(read_plan, scan_stats)
    matched = [
        condition.comparison.value
        for condition in read_plan.where
        if condition not in unmatched and not condition.comparison.is_ordering
    ]
    decided = [*names, *(condition.comparison.value for condition in unmatched)]
    if read_plan.keeps_extremes:  # --mistakes copies the input's cells
        decided += chain.from_iterable(tables[DATA].sample.values())
    if name := next((name for name in decided if not name.isascii()), None):
        for file in guessed:
            text = "\n".join(chain(file.columns, *file.sample.values(), names, matched))
            if not known_words(text, settings.expected_words):
                guess = diagnose(
                    "guessed_encoding", encoding=file.guessed_encoding, name=quote(name)
                )
                yield guess.at(file.title)
