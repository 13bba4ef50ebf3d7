"""What a finished read has to tell: notes on what was inferred, and warnings."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from rocpr_cli.inputs.cells.classes import describe, family_of, predicted_key
from rocpr_cli.inputs.detect.columns import BASELINE, DATA, TRUTH, Sample, match_column
from rocpr_cli.inputs.detect.read_plan import ReadPlan
from rocpr_cli.inputs.rows.scan_stats import ScanStats
from rocpr_cli.inputs.rows.where import Filter, describe_filters, plain_text
from rocpr_cli.inputs.tables.block import ColumnRequest
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.diagnostics import Diagnostic, warning
from rocpr_cli.support.prose import hint, listing, plural, quote

Tables = Mapping[str, Table]
_MAY_BE_RESPELT = re.compile(r"[.,:]|^(?i:true|false)$")
_NEEDLESS_TIME = re.compile(r"(?<=\d{4}-\d\d-\d\d) 00:00:00(?:\.0+)?$|(?<=:\d\d)\.0+$")
MANY_DROPPED = 0.1
TELLING_ROWS = 10  # with fewer, even a real model may well make no mistake


class Heeded(NamedTuple):
    """Which options had something to act on. In a batch, one file is enough for each."""

    formats: frozenset[str] = frozenset()  # options such as `sheet`
    columns: frozenset[str] = frozenset()  # values of --id and --lower that name a column
    lower: frozenset[str] = frozenset()  # values of --lower that name a score in use

    def plus(self, other: "Heeded") -> "Heeded":
        return Heeded._make(ours | theirs for ours, theirs in zip(self, other, strict=True))


def heeded(tables: Tables, read_plan: ReadPlan, settings: Settings) -> Heeded:
    formats = (name for table in tables.values() for file in table.files for name in file.options)
    samples = [Sample(table, file_role) for file_role, table in tables.items()]
    lower = {name: {r for s in samples for r in s.named(name)} for name in settings.lower}
    ids = (name for name in settings.id if match_column(tables[DATA], name))
    in_use = {ref for task in read_plan.tasks for ref in (task.score, task.baseline)}
    return Heeded(
        frozenset(formats),
        frozenset((*ids, *(name for name, refs in lower.items() if refs))),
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


def warnings(
    tables: Tables,
    read_plan: ReadPlan,
    scan_stats: ScanStats,
    slice_values: Sequence[Sequence[str]],
) -> Iterator[Diagnostic]:
    for one in _unmatched(read_plan, scan_stats):
        column = one.ref.column
        value = one.comparison.value
        effect = "adds no rows" if one.comparison.is_equality else "leaves none out"
        advice = hint(value, tables[one.ref.file_role].sample[column])
        yield warning(
            "unmatched_where", column=column, value=value, condition=one, effect=effect, hint=advice
        )
    grouping = ColumnRequest(
        coded=tuple(one.ref.column for one in read_plan.by)
        + tuple(one.ref.column for one in read_plan.where)
    )
    opened = {file for table in tables.values() for file in (table, *table.files)}
    yield from sorted(scan_stats.doubts.union(*(file.doubts(grouping) for file in opened)))
    yield from _dropped_rows(scan_stats)
    if scan_stats.rounded:
        yield warning("rounded_scores", cell=quote(scan_stats.rounded))
    yield from _several_negatives(read_plan, scan_stats)
    yield from _labels_that_follow_scores(read_plan, scan_stats)
    yield from _twin_slices(slice_values)
    yield from _twin_clusters(scan_stats.cluster_spellings)
    yield from _guessed_encodings(tables, read_plan, scan_stats, slice_values)


def _unmatched(read_plan: ReadPlan, scan_stats: ScanStats) -> list[Filter]:
    textual = (one for one in read_plan.where if not one.comparison.is_order)
    return [one for one in textual if str(one) not in scan_stats.conditions]


def why_no_rows(tables: Tables, read_plan: ReadPlan, scan_stats: ScanStats) -> str:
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
        yield warning("unpaired_rows", rows=plural(scan_stats.unpaired, "row"))
    for score, dropped in scan_stats.missing.items():
        rows = dropped + scan_stats.used[score]
        if dropped > MANY_DROPPED * rows:
            name = quote(str(score))
            yield warning(
                "many_dropped", dropped=dropped, rows=rows, share=dropped / rows, score=name
            )


def _several_negatives(read_plan: ReadPlan, scan_stats: ScanStats) -> Iterator[Diagnostic]:
    task = read_plan.tasks[0]
    class_counts = scan_stats.classes[task.label]
    others = {key: found for key, found in class_counts.items() if key not in task.positive}
    is_against_rest = task.class_set is None and task.negative is None and len(others) > 1
    if read_plan.asks_if_correct:
        if strangers := sorted(scan_stats.predicted - set(map(predicted_key, class_counts))):
            yield warning("unknown_prediction", classes=listing(map(quote, strangers), 4))
    elif is_against_rest and not family_of(class_counts):
        yield warning("several_negatives", classes=describe(others))


def _labels_that_follow_scores(read_plan: ReadPlan, scan_stats: ScanStats) -> Iterator[Diagnostic]:
    if len(read_plan.labels) == 1 and max(scan_stats.used.values()) >= TELLING_ROWS:
        for model, _ in read_plan.class_sets:
            if model not in scan_stats.mistaken:
                label = quote(read_plan.labels[0].column)
                rule = f"the highest of {quote(model)}"
                yield warning("predicted_label.follows", label=label, rule=rule)


def _twin_slices(slice_values: Sequence[Sequence[str]]) -> Iterator[Diagnostic]:
    for values in slice_values:
        spellings: dict[str, str] = {}
        may_have_twins = any(_MAY_BE_RESPELT.search(value) for value in values)
        for value in sorted(values) if may_have_twins else ():
            plain = plain_text(_NEEDLESS_TIME.sub("", value.replace("T", " ")))
            if (other := spellings.setdefault(plain, value)) != value:
                yield warning("twin_slices", one=quote(other), other=quote(value))
                return


def _twin_clusters(spellings: Mapping[str, str]) -> Iterator[Diagnostic]:
    rivals = (
        ("whole", "pointed"),
        ("day", "time"),
        ("time after T", "time after a space"),
        ("milliseconds", "microseconds"),
    )
    for kinds in rivals:
        if all(kind in spellings for kind in kinds):
            one, other = (quote(spellings[kind]) for kind in kinds)
            yield warning("twin_clusters", one=one, other=other)
            return


def _guessed_encodings(
    tables: Tables,
    read_plan: ReadPlan,
    scan_stats: ScanStats,
    slice_values: Sequence[Sequence[str]],
) -> Iterator[Diagnostic]:
    """Only where the guess shows: in a column, class or slice that the report names."""
    guessed = [file for table in tables.values() for file in table.files if file.guessed_encoding]
    if not guessed:
        return
    scores = (ref for task in read_plan.tasks for ref in (task.score, task.baseline) if ref)
    names = (
        *(ref.column for ref in (*read_plan.labels, *scores)),
        *(one.ref.column for one in read_plan.by),
        *(
            found.spelling
            for class_counts in scan_stats.classes.values()
            for found in class_counts.values()
        ),
        *(value for values in slice_values for value in values),
        *map(str, read_plan.where),
    )
    if name := next((name for name in names if not name.isascii()), None):
        for file in guessed:
            yield warning(
                "guessed_encoding",
                file=file.title,
                encoding=file.guessed_encoding,
                name=quote(name),
            )
