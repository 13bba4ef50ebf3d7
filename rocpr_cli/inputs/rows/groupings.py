"""Put each row in a band (`--by age:30,50`), a period (`--by time:week`) or found slices."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from rocpr_cli.inputs.cells import dates
from rocpr_cli.inputs.cells.arrays import Array, Arrow, coded, from_numpy, from_texts, texts_of
from rocpr_cli.inputs.cells.refs import ColumnRef
from rocpr_cli.inputs.rows.joined_block import JoinedBlock, intersect_masks
from rocpr_cli.inputs.rows.where import Filter, passing_rows
from rocpr_cli.inputs.tables.block import ColumnRequest
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.request.conditions import Bands, Comparison, Grouping, Periods
from rocpr_cli.support.prose import quote


class Memberships(NamedTuple):
    """Slices that may overlap, as filters. A row's cell has a bit for each that it is in."""

    slices: tuple[tuple[Filter, ...], ...]


class SliceColumn(NamedTuple):
    """The column of one `--by`. With no grouping, each distinct text in it is a slice."""

    ref: ColumnRef
    grouping: Grouping | Memberships | None = None

    def cells(self, block: JoinedBlock, kept: Array | None) -> Arrow:
        """Return the text of each row's slice, empty if missing. Only `kept` rows must be valid."""
        if self.grouping is None:
            return block.text(self.ref)
        if isinstance(self.grouping, Bands):
            names, codes = _bands(block, self.ref, self.grouping, kept)
        elif isinstance(self.grouping, Memberships):
            masks = [passing_rows(block, filters, set()) for filters in self.grouping.slices]
            names = list(map(str, range(2 ** len(masks))))
            codes = 2 ** np.arange(len(masks)) @ np.array(masks)
        else:
            names, codes = _periods(block, self.ref, self.grouping, kept)
        return from_texts(names).take(from_numpy(codes))


def _bands(
    block: JoinedBlock, ref: ColumnRef, bands: Bands, kept: Array | None
) -> tuple[list[str], Array]:
    """Return the names of the bands, then an empty one for missing values, and each row's code."""
    values, unreadable, _ = block.numbers(ref)
    if unreadable is not None:
        cause = f"{{}} in column {quote(ref.column)} is not a number, which the bands of --by need"
        block.refuse(ref, intersect_masks(unreadable, kept), cause)
    codes = np.zeros(len(values), np.int32)
    for edge in bands.edges:
        codes += block.compare(ref, values, Comparison(">=", repr(edge)))
    codes[np.isnan(values)] = len(bands.names)
    return [*bands.names, ""], codes


def _periods(
    block: JoinedBlock, ref: ColumnRef, periods: Periods, kept: Array | None
) -> tuple[list[str], Array]:
    """Return the period of each distinct date, and each row's index among those."""
    texts, codes = coded(block.text(ref, as_days=True))
    names = []
    for code, text in enumerate(texts):
        name, fault = dates.read_period(text, periods)
        if fault:
            block.refuse(
                ref,
                intersect_masks(codes == code, kept),
                f"{{}} in column {quote(ref.column)} {fault}",
            )
        names.append(name)
    return names, codes


def with_date_order(periods: Periods, table: Table, column: str) -> Periods:
    """Return `periods` with the order of day and month that the column's dates use.

    `03/04/2024` is ambiguous, so the first date such as `25/04/2024` decides, even if the whole
    file must be read to find it.
    """
    texts = dict.fromkeys(texts_of(dates.without_times(from_texts(table.sample[column]))))
    if not table.is_fully_sampled and _is_order_open(texts):
        for chunk in table.chunks(ColumnRequest(text=(column,))):
            texts |= dict.fromkeys(texts_of(chunk.load().text(column, as_days=True).unique()))
            if not _is_order_open(texts):
                break
    years = dates.distinct_year_counts(texts)
    unambiguous = (orders for orders in map(dates.day_first_options, texts) if len(orders) == 1)
    return periods._replace(
        is_day_first=next((orders.pop() for orders in unambiguous), None),
        may_be_year_first=years is not None and years[0] < years[1],
    )


def _is_order_open(texts: Collection[str]) -> bool:
    """Return whether these dates still leave the order of day, month and year undecided."""
    order_counts = {len(dates.day_first_options(text)) for text in texts} - {0}
    return order_counts == {2} or dates.distinct_year_counts(texts) is not None
