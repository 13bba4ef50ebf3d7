"""The section on one result's slices: the lowest first, or bands and periods in their order."""

import numpy as np

from rocpr_cli.analysis.across_slices import slices_differ, summaries
from rocpr_cli.analysis.gates import significance
from rocpr_cli.analysis.result import Result, ResultTable
from rocpr_cli.inputs.rows.slices import SliceNames
from rocpr_cli.render.common import words
from rocpr_cli.render.document.model import Cell, Section
from rocpr_cli.render.document.rankings import ALL_LISTED, Column, Lister, ends, grid_of
from rocpr_cli.request.conditions import Periods
from rocpr_cli.request.names import AP, AUC, CROSS_ENTROPY, POSITIVES, ROWS, TOP1, TOP5, Name
from rocpr_cli.request.points import YOUDEN
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.support.prose import plural

WORSE = "worse"


def verdict_on_slices(table: ResultTable, settings: Settings) -> tuple[str, Array]:
    """One line on whether they differ, and the rows that are clearly worse than the others."""
    if (found := slices_differ(table)) is None:
        return "", np.zeros(len(table), bool)
    level = significance(settings)
    is_worse = found.is_lower & (found.p_holm < level)
    p = f"p {words.p_value(found.p)}"
    do_differ = found.p < level
    line = f"The slices' AUCs differ by {'more' if do_differ else 'no more'} than chance ({p})"
    if settings.baseline_slice:  # the comparison that was asked for says which are worse
        return f"{line}.", np.zeros(len(table), bool)
    if worse := int(np.count_nonzero(is_worse)):
        some = f"{worse:,} {'is' if worse == 1 else 'are'} clearly worse than the rest"
        if do_differ:
            return f"{line}; {some}.", is_worse
        return f"The slices' AUCs are alike on the whole ({p}), but {some}.", is_worse
    return f"{line}, but none stands out." if do_differ else f"{line}.", is_worse


def are_ordered(table: ResultTable) -> bool:
    return isinstance(table.groups, SliceNames) and table.groups.are_ordered


def sliced_by(table: ResultTable) -> str:
    """By the columns' names, though --by may have given positions."""
    assert isinstance(table.groups, SliceNames)
    slices = table.groups.slices
    return ", ".join(
        f"{column}:{grouping.unit}" if isinstance(grouping, Periods) else column
        for column, grouping in zip(slices.columns, slices.groupings, strict=True)
    )


def slice_section(lister: Lister, table: ResultTable) -> Section:
    line, is_worse = verdict_on_slices(table, lister.settings)
    has_failed = lister.evaluation.checks.failed_rows(table)
    rows = listed_slices(table, has_failed, is_worse, lister.most)
    shown = [None if row is None else Result(table, row) for row in rows]
    layouts = _layouts(lister, table)
    if is_worse.any():
        mark = Column("", lambda result: WORSE if is_worse[result.row] else "", None, "bad")
        layouts[0][1].append(mark)
    grids = []
    for corner, columns in layouts:
        grid = grid_of(corner, shown, lambda result: result.identity.group, columns)
        grid.rows.extend(_spread(table, columns, lister.digits))
        grids.append(grid)

    notes = []
    if not lister.shows_points:
        notes.append("F1 is at each slice's own Youden threshold.")
    if lister.settings.shared_threshold:
        notes.append("Every slice takes the overall threshold.")
    if undefined := int(np.count_nonzero(np.isnan(table.values[AUC]))):
        notes.append(f"Mean and SD of AUC leave out {plural(undefined, 'slice')} with one class.")
    if unshown := len(table) - sum(row is not None for row in rows):
        notes.append(f"{unshown:,} slices are not shown; {ALL_LISTED}.")
    subject = "" if lister.titles.is_only_model else f"{lister.titles.model(table.identity)}: "
    title = f"{subject}{plural(len(table), 'slice')} by {sliced_by(table)}"
    if not are_ordered(table):
        title += ", failures first, then lowest AUC" if has_failed.any() else ", lowest AUC first"
    return Section(title, [line] if line else [], grids, " ".join(notes))


def listed_slices(
    table: ResultTable, has_failed: Array, is_worse: Array, most: int
) -> list[int | None]:
    """The rows to show, with None for each gap. Failures get room first, then the clearly worse."""
    if are_ordered(table):
        latest = np.arange(len(table))[::-1]
        chosen = np.sort(
            latest[np.lexsort((~is_worse[latest], ~has_failed[latest]))][:most]
        ).tolist()
        rows: list[int | None] = []
        for before, row in zip([-1, *chosen], chosen, strict=False):
            rows += [row] if row == before + 1 else [None, row]
        return rows
    auc = table.values[AUC]
    is_ranked = has_failed | ~np.isnan(auc)
    count = int(np.count_nonzero(is_ranked))
    ranked = np.lexsort((auc, ~(is_worse & (count > most)), ~has_failed, ~is_ranked))
    room = max(most // 5, most - count)
    return [*ends(ranked[:count].tolist(), most), *ranked[count : count + room].tolist()]


def _layouts(lister: Lister, table: ResultTable) -> list[tuple[str, list[Column]]]:
    """Each grid's corner and columns."""
    columns = [
        *lister.failures([table]),
        *lister.sizes([table]),
        *(lister.columns(TOP1) if table.has(TOP1) else lister.columns(POSITIVES, "Pos.")),
        *lister.columns(AUC),
        *lister.columns(AP, interval=False),
    ]
    at_points = []
    if lister.shows_points:
        at_points = [(point.title, lister.point_columns(point)) for point in lister.settings.at]
    else:
        columns += lister.columns(Name("f1", "", YOUDEN), "F1", interval=False)
    for name in (TOP5, CROSS_ENTROPY):
        if name in lister.evaluation.plan.asked and table.has(name):
            columns += lister.columns(name)
    return [("Slice", [*columns, *lister.others(of_slices=True)]), *at_points]


def _spread(table: ResultTable, columns: list[Column], digits: int) -> list[list[Cell]]:
    rows = {"mean": ["Mean"], "sd": ["SD"]}
    for column in columns:
        found = column.averaged and summaries(table.numbers(column.averaged), table.values[ROWS])
        for field, row in rows.items():
            row.append(words.decimal(found[field], digits) if found else "")
    return [[Cell(text, "strong") for text in row] for row in rows.values()]
