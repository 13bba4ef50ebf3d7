"""Reading a data set until what was assumed of it has been seen to hold for every row."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rocpr_cli.engines.collect import Collected, Keeping
from rocpr_cli.engines.local import Companion, Engine, Gathered
from rocpr_cli.engines.store import ALL
from rocpr_cli.inputs.classes import Census, class_key, describe, family_of, shown
from rocpr_cli.inputs.columns import DATA, NoSuchColumn, Ref
from rocpr_cli.inputs.decode import Group, Seen
from rocpr_cli.inputs.reading import Planner, Reading
from rocpr_cli.inputs.series import ClassError, Remark, Series
from rocpr_cli.inputs.table import Surprise, Table, Want
from rocpr_cli.inputs.where import plain_text
from rocpr_cli.spec.errors import InputError, hint, listing, plural, quote


class Dataset(NamedTuple):
    name: str
    title: str
    reading: Reading
    collected: Collected
    notes: tuple[str, ...]
    warnings: tuple[Remark, ...]

    def classes(self, series: Series) -> tuple[str, tuple[str, ...]]:
        """The positive class and the negative ones, as the file spells them."""
        census = self.collected.seen.classes[series.label]
        positive = sorted(series.positive & census.keys()) or [max(series.positive, key=len)]
        negative = (census.keys() - series.positive) & (series.negative or census.keys())
        return "/".join(shown(key, census) for key in positive), tuple(
            shown(key, census) for key in sorted(negative)
        )


class Loader:
    def __init__(
        self,
        engine: Engine,
        table: Table,
        companions: Mapping[str, Companion],
        keeping: Keeping | None,
    ) -> None:
        self.engine, self.table, self.companions, self.keeping = engine, table, companions, keeping
        self.tables = {DATA: table} | {origin: other.table for origin, other in companions.items()}

    def load(self) -> Dataset:
        met: set[tuple[str, ...]] = set()
        while True:
            try:
                return self._attempt()
            except Surprise as surprise:
                if surprise.args in met:
                    raise InputError(surprise.title, "the file changed while it was read") from None
                met.add(surprise.args)
                self.table.adapt(surprise)
                for companion in self.companions.values():
                    if companion.table.adapt(surprise):
                        companion.stack = None

    def _attempt(self) -> Dataset:
        planner, outline, assumed, reading = self._plan()
        gathered = self._gather(reading, self.keeping)
        found = self._classes(gathered.collected.seen, outline)
        if any(found[label].keys() != assumed[label].keys() for label in outline.labels):
            first, reading = reading, self._complete(planner, outline, found)
            if reading.series != first.series:
                del gathered
                gathered = self._gather(reading, self.keeping)
        seen, numeric = gathered.collected.seen, reading.want().numbers
        notes = (*self.table.remarks(numeric), *reading.notes, *gathered.notes, *_notes(seen))
        warnings = (
            *reading.warnings,
            *gathered.warnings,
            *_warnings(reading, seen),
            *_twin_slices(gathered.collected.groups),
        )
        dataset = Dataset(
            self.table.name, self.table.title, reading, gathered.collected, notes, warnings
        )
        _check_usable(dataset)
        return dataset

    def _plan(self) -> tuple[Planner, Reading, dict[Ref, Census], Reading]:
        while True:
            planner = Planner(self.tables, self.engine.settings)
            try:
                outline = planner.outline()
                classes = {label: planner.sampled_classes(label) for label in outline.labels}
                try:
                    reading = planner.complete(outline, classes)
                except ClassError:
                    if self._widen_if_flat():
                        continue
                    classes = self._classes(self._gather(outline, None).collected.seen, outline)
                    reading = self._complete(planner, outline, classes)
            except InputError as error:
                if isinstance(error, NoSuchColumn) or error.place or not self._widen_if_flat():
                    raise
                continue
            if not reading.is_doubtful or not self._widen_if_flat():
                return planner, outline, classes, reading

    def _complete(self, planner: Planner, outline: Reading, classes: dict[Ref, Census]) -> Reading:
        """A third class of one row is likely a slip or a footer, so the error gives its line."""
        try:
            return planner.complete(outline, classes)
        except ClassError as error:
            label, census = next(iter(classes.items()))
            odd = [key for key, found in census.items() if found.rows == 1]
            if len(census) != 3 or len(odd) != 1 or self.engine.settings.scheduler:
                raise
            for chunk in self.tables[label.origin].chunks(Want(coded=(label.column,))):
                values, codes = (block := chunk.load()).coded(label.column)
                is_odd = np.array([class_key(value) == odd[0] for value in values], bool)[codes]
                if is_odd.any():
                    raise block.error(int(is_odd.argmax()), error.cause) from None
            raise

    def _widen_if_flat(self) -> bool:
        """A column with one value at the top, as in a sorted file, may have more further down."""
        is_wider = False
        for origin, table in self.tables.items():
            if any(len(set(cells)) < 2 for cells in table.sample.values()) and self.engine.widen(
                table
            ):
                is_wider = True
                if origin != DATA:
                    self.companions[origin].stack = None
        return is_wider

    def _gather(self, reading: Reading, keeping: Keeping | None) -> Gathered:
        return self.engine.gather(self.table, self.companions, reading, keeping)

    def _classes(self, seen: Seen, outline: Reading) -> dict[Ref, Census]:
        if not seen.classes:
            raise InputError(self.table.title, "no rows of data")
        if seen.filtered and not any(seen.classes.values()):
            for ref, values in outline.where:
                if not any((ref.column, value) in seen.conditions for value in values):
                    known = dict.fromkeys(self.tables[ref.origin].sample[ref.column])
                    raise InputError(
                        self.table.title,
                        f"no row matches --where {ref.column}={values[0]}.{hint(values[0], known)}"
                        f" Its first values are {listing(map(quote, known), 5)}",
                    )
            raise InputError(self.table.title, "no row with a label meets every --where at once")
        return seen.classes


def _notes(seen: Seen) -> list[str]:
    left_out = ((seen.filtered, "by --where"), (seen.weightless, "for a weight or count of 0"))
    return [f"{plural(rows, 'row')} left out {why}" for rows, why in left_out if rows]


def _warnings(reading: Reading, seen: Seen) -> list[Remark]:
    warnings = [
        Remark("unmatched_where", f"no row matches --where {ref.column}={value}")
        for ref, values in reading.where
        for value in values
        if (ref.column, value) not in seen.conditions
    ]
    warnings += [Remark("quoted_rows", doubt) for doubt in sorted(seen.doubts)]
    if seen.unpaired:
        message = f"{plural(seen.unpaired, 'row')} with no baseline score left out of every value"
        warnings.append(Remark("unpaired_rows", f"{message}, those of the new model too"))
    if seen.rounded:
        warnings.append(
            Remark(
                "rounded_scores",
                f"{quote(seen.rounded)} does not fit a 64-bit float, so distinct scores may have"
                " tied; take logarithms or subtract an offset first",
            )
        )
    for series in reading.series[:1]:
        others = {
            key: found
            for key, found in seen.classes[series.label].items()
            if key not in series.positive
        }
        is_against_rest = series.model is None and series.negative is None and len(others) > 1
        if is_against_rest and not family_of(seen.classes[series.label]):
            message = (
                f"the negatives are {describe(others)}; to keep just one class, add --negative"
            )
            warnings.append(Remark("several_negatives", message))
    return warnings


def _twin_slices(groups: list[Group]) -> list[Remark]:
    for values in zip(*groups, strict=True):
        spellings: dict[str, str] = {}
        for value in sorted(set(values)):
            if (other := spellings.setdefault(plain_text(value), value)) != value:
                message = (
                    f"{quote(other)} and {quote(value)} are different slices, as --by compares text"
                )
                return [Remark("twin_slices", message)]
    return []


def _check_usable(dataset: Dataset) -> None:
    reading, seen = dataset.reading, dataset.collected.seen
    for series, stores in zip(reading.series, dataset.collected.stores, strict=True):
        census, tallies = seen.classes[series.label], stores[0].tallies(ALL)
        strangers = sorted(seen.predicted - census.keys())
        if strangers and not (family_of(census) and family_of(seen.predicted)):
            cause = (
                f"--predicted names {listing(map(quote, strangers))}, but the classes are"
                f" {describe(census)}"
            )
            raise InputError(dataset.title, cause)
        for tally, kind in zip(tallies, ("positive", "negative"), strict=True):
            if tally.rows >= 2**53 or (tally.rows and not 1e-60 < tally.mass < 1e60):
                raise InputError(
                    dataset.title, "the weights or counts are too extreme; rescale them"
                )
            if tally.rows or (series.model and any(other.rows for other in tallies)):
                continue
            if len(census) > 1:
                cause = f"no {kind} rows have a score in column {quote(str(series.score))}"
            else:
                cause = (
                    f"no {kind} rows: column {quote(series.label.column)} holds only"
                    f" {describe(census)}"
                )
            raise InputError(dataset.title, f"{cause}; both positive and negative rows are needed")
