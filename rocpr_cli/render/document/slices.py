"""Build the section on one model's slices (--by), and say whether their AUCs differ."""

import numpy as np

from rocpr_cli.analysis.across_slices import slice_heterogeneity, summary_statistics
from rocpr_cli.analysis.gates import significance_level
from rocpr_cli.analysis.result import Result, ResultTable
from rocpr_cli.inputs.rows.slices import SliceNames
from rocpr_cli.render.common import formatting
from rocpr_cli.render.common.geometry import has_ordered_slices
from rocpr_cli.render.document.model import Cell, Section
from rocpr_cli.render.document.rankings import (
    WHERE_TO_SEE_ALL,
    Column,
    TableBuilder,
    elide_middle,
    results_grid,
)
from rocpr_cli.request.conditions import Periods
from rocpr_cli.request.names import AP, AUC, CROSS_ENTROPY, POSITIVES, ROWS, TOP1, TOP5, Name
from rocpr_cli.request.points import YOUDEN
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.support.prose import plural


def slice_section(builder: TableBuilder, table: ResultTable) -> Section:
    """Build the section for one table of slices."""
    verdict, is_worse = verdict_on_slices(table, builder.settings)
    has_failed = builder.evaluation.checks.failed_rows(table)
    rows = choose_slice_rows(table, has_failed, is_worse, builder.max_rows)
    shown = [None if row is None else Result(table, row) for row in rows]
    layouts = _grid_layouts(builder, table)
    if is_worse.any():
        mark = Column("", lambda result: "worse" if is_worse[result.row] else "", tone="bad")
        _, main_columns = layouts[0]
        main_columns.append(mark)
    grids = []
    for corner, columns in layouts:
        grid = results_grid(corner, shown, lambda result: result.identity.group, columns)
        grid.rows.extend(_mean_and_sd_rows(table, columns, builder.digits))
        grids.append(grid)

    notes = []
    if not builder.shows_points:
        notes.append("F1 is at each slice's own Youden threshold.")
    if builder.settings.shared_threshold:
        notes.append("Every slice takes the overall threshold.")
    if undefined := int(np.count_nonzero(np.isnan(table.values[AUC]))):
        why = "one class in some fold" if builder.settings.folds else "one class"
        notes.append(f"Mean and SD of AUC leave out {plural(undefined, 'slice')} with {why}.")
    if unshown := len(table) - sum(row is not None for row in rows):
        notes.append(f"{unshown:,} slices are not shown; {WHERE_TO_SEE_ALL}.")
    subject = "" if builder.titles.is_only_model else f"{builder.titles.model(table.identity)}: "
    title = f"{subject}{plural(len(table), 'slice')} by {slice_columns_title(table)}"
    if not has_ordered_slices(table):
        title += ", failures first, then lowest AUC" if has_failed.any() else ", lowest AUC first"
    return Section(title, [verdict] if verdict else [], grids, " ".join(notes))


def verdict_on_slices(table: ResultTable, settings: Settings) -> tuple[str, Array]:
    """Return a sentence on whether the slices' AUCs differ, and a mask of the clearly worse ones.

    The sentence is empty if the slices cannot be tested.
    """
    if (test := slice_heterogeneity(table)) is None:
        return "", np.zeros(len(table), bool)
    level = significance_level(settings)
    is_worse = test.is_lower & (test.p_holm < level)
    p_text = f"p {formatting.p_value(test.p)}"
    do_differ = test.p < level
    line = f"The slices' AUCs differ by {'more' if do_differ else 'no more'} than chance ({p_text})"
    if settings.baseline_slice:  # the comparison that was asked for says which are worse
        return f"{line}.", np.zeros(len(table), bool)
    if worse_count := int(np.count_nonzero(is_worse)):
        verb = "is" if worse_count == 1 else "are"
        worse_phrase = f"{plural(worse_count, 'slice')} {verb} clearly worse than the rest"
        if do_differ:
            return f"{line}; {worse_phrase}.", is_worse
        return f"The slices' AUCs are alike on the whole ({p_text}), but {worse_phrase}.", is_worse
    return f"{line}, but none stands out." if do_differ else f"{line}.", is_worse


def slice_columns_title(table: ResultTable) -> str:
    """Name the --by columns, even if they were given by position: "site, time:month"."""
    assert isinstance(table.groups, SliceNames)
    slices = table.groups.slices
    return ", ".join(
        f"{column}:{grouping.unit}" if isinstance(grouping, Periods) else column
        for column, grouping in zip(slices.columns, slices.groupings, strict=True)
    )


def choose_slice_rows(
    table: ResultTable, has_failed: Array, is_worse: Array, max_rows: int
) -> list[int | None]:
    """Choose about `max_rows` rows of the table to show, in order, with None for each gap.

    Slices that failed a check are kept first, then the clearly worse. Ranges and periods keep
    their order, and the last of them are preferred; other slices go from the lowest AUC up.
    """
    if has_ordered_slices(table):
        latest = np.arange(len(table))[::-1]
        by_priority = latest[np.lexsort((~is_worse[latest], ~has_failed[latest]))]
        chosen = np.sort(by_priority[:max_rows]).tolist()
        rows: list[int | None] = []
        for previous, row in zip([-1, *chosen], chosen, strict=False):
            rows += [row] if row == previous + 1 else [None, row]
        return rows
    auc = table.values[AUC]
    is_ranked = has_failed | ~np.isnan(auc)
    ranked_count = int(np.count_nonzero(is_ranked))
    is_promoted = is_worse & (ranked_count > max_rows)  # or else there is room for all
    order = np.lexsort((auc, ~is_promoted, ~has_failed, ~is_ranked))
    ranked, unranked = order[:ranked_count], order[ranked_count:]
    room_for_unranked = max(max_rows // 5, max_rows - ranked_count)
    return [*elide_middle(ranked.tolist(), max_rows), *unranked[:room_for_unranked].tolist()]


def _grid_layouts(builder: TableBuilder, table: ResultTable) -> list[tuple[str, list[Column]]]:
    """Return the first heading and the columns of the main grid, then of each point's grid."""
    columns = [
        *builder.failure_columns([table]),
        *builder.size_columns([table]),
        *(builder.columns(TOP1) if table.has(TOP1) else builder.columns(POSITIVES, "Pos.")),
        *builder.columns(AUC),
        *builder.columns(AP, interval=False),
    ]
    point_layouts = []
    if builder.shows_points:
        point_layouts = [
            (point.title, builder.point_columns(point)) for point in builder.settings.at
        ]
    else:
        columns += builder.columns(Name("f1", "", YOUDEN), "F1", interval=False)
    for name in (TOP5, CROSS_ENTROPY):
        if name in builder.evaluation.plan.asked and table.has(name):
            columns += builder.columns(name)
    return [("Slice", [*columns, *builder.extra_columns(of_slices=True)]), *point_layouts]


def _mean_and_sd_rows(table: ResultTable, columns: list[Column], digits: int) -> list[list[Cell]]:
    """Build the two rows below a grid: each column's mean and SD over the slices."""
    rows = {"mean": ["Mean"], "sd": ["SD"]}
    for column in columns:
        summary = column.averaged and summary_statistics(
            table.numbers(column.averaged), table.values[ROWS]
        )
        for field, row in rows.items():
            row.append(formatting.decimal(summary[field], digits) if summary else "")
    return [[Cell(text, "strong") for text in row] for row in rows.values()]
