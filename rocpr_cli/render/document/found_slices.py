"""Build the section on the slices that --find-slices found for one model."""

import shlex
from itertools import chain

from rocpr_cli.analysis.result import FoundSlices, Result, ResultTable
from rocpr_cli.render.common import formatting
from rocpr_cli.render.document.model import Section
from rocpr_cli.render.document.rankings import Column, TableBuilder, results_grid
from rocpr_cli.request.names import AUC, ROWS
from rocpr_cli.support.limits import FOUND_SLICES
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
    if search.unsearched:
        footer += f" It left out {listing(search.unsearched, 4)}, named like scores."
    if found is None:
        return Section(f"{subject}No slice has a clearly lower AUC than {baseline}", [footer], [])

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
        f"Rest is what the overall AUC, {overall_auc}, would be without the slice."
        " p is from rows that took no part in the search.",
        footer,
    ]
    if len(found) == FOUND_SLICES:
        notes.append(f"It stops at {FOUND_SLICES}, and there may be more.")
    if any(names.are_narrow):
        notes.append("In a slice marked * the scores vary little, which alone lowers an AUC.")
    # Two --where with = on one column are alternatives, so the slice's would not narrow the run's.
    replaced = ["--find-slices"] + ["--min-rows"] * bool(settings.min_rows)
    replaced += [
        f"--where {shlex.quote(str(where))}"
        for where in settings.where
        if where.splits[0].comparison.is_equality
        and any(part.startswith(f"{where.splits[0].column}=") for part in chain(*names.filters))
    ]
    notes.append(f"To list a slice's mistakes, put its flags in place of {listing(replaced, 9)}:")
    commands = [
        shlex.join(
            [*(word for part in parts for word in ("--where", part)), "--mistakes", "worst.csv"]
        )
        for parts in names.filters
    ]
    verb = "has" if len(found) == 1 else "have"
    title = f"{subject}{plural(len(found), 'slice')} {verb} a clearly lower AUC than {baseline}"
    return Section(title, [], grids, " ".join(notes), commands)
