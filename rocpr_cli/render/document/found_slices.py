"""Build the section on the slices that --find-slices found for one model."""

import shlex

from rocpr_cli.analysis.result import FoundSlices, Result, ResultTable
from rocpr_cli.render.common import formatting
from rocpr_cli.render.document.model import Section
from rocpr_cli.render.document.rankings import Column, TableBuilder, results_grid
from rocpr_cli.request.names import AUC, ROWS
from rocpr_cli.support.prose import listing, plural


def found_section(
    builder: TableBuilder, overall: ResultTable, found: ResultTable | None
) -> Section:
    """Build the section on one search. `found` is its table of slices, if it has any."""
    search, settings = overall.search, builder.settings
    assert search is not None
    subject = "" if builder.titles.is_only_model else f"{builder.titles.model(overall.identity)}: "
    baseline = "the other rows" if settings.compares_slices else "the baseline"
    searched = listing(search.columns, 4) or "no column"
    footer = f"The search looked at {plural(search.slices, 'slice')} of {searched}."
    if search.idle_columns:
        footer += f" No common value or range could be made of {listing(search.idle_columns, 4)}."
    if found is None:
        return Section(f"{subject}No slice is clearly worse than {baseline}", [footer], [])

    names = found.groups
    assert isinstance(names, FoundSlices)
    results = [Result(found, row) for row in range(len(found))]
    narrow_mark = Column("", lambda result: "*" if names.are_narrow[result.row] else "")
    columns = [
        *builder.failure_columns([found]),
        *([narrow_mark] if any(names.are_narrow) else []),
        *builder.columns(ROWS),
        *builder.columns(AUC, interval=False),
        *(
            []
            if settings.compares_slices
            else builder.columns(AUC.with_field("baseline"), "Baseline")
        ),
        Column(
            "Rest",
            lambda result: formatting.decimal(names.other_aucs[result.row], builder.digits),
        ),
        *builder.columns(AUC.with_field("p_holm"), "p"),
        *builder.extra_columns(of_slices=True),
    ]
    layouts = [("Slice", columns)]
    if builder.shows_points:
        layouts += [(point.title, builder.point_columns(point)) for point in settings.at]
    grids = [
        results_grid(corner, results, lambda result: result.identity.group, grid_columns)
        for corner, grid_columns in layouts
    ]
    overall_auc = formatting.decimal(overall.values[AUC].item(), builder.digits)
    notes = [
        f"Rest is what the overall AUC, {overall_auc}, would be without the slice. {footer}"
        " p is from rows that took no part in it."
    ]
    if any(names.are_narrow):
        notes.append("In a slice marked * the scores vary little, which alone lowers an AUC.")
    notes.append("To list a slice's mistakes, put its flags in place of --find-slices:")
    commands = [
        shlex.join(
            [*(word for part in parts for word in ("--where", part)), "--mistakes", "worst.csv"]
        )
        for parts in names.filters
    ]
    verb = "is" if len(found) == 1 else "are"
    title = f"{subject}{plural(len(found), 'slice')} {verb} clearly worse than {baseline}"
    return Section(title, [], grids, " ".join(notes), commands)
