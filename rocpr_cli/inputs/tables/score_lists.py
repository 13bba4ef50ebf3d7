"""A file of one class's scores, made to look like any other table."""

from rocpr_cli.inputs.cells.classes import family_of
from rocpr_cli.inputs.detect import vocabulary
from rocpr_cli.inputs.detect.columns import Sample, find_column, match_column
from rocpr_cli.inputs.detect.score_columns import find_scores, score_doubts
from rocpr_cli.inputs.tables.constants import with_constant
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.diagnostics import diagnose, raise_stops
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import listing, quote


def labelled(table: Table, class_name: str, settings: Settings) -> Table:
    """The list with the columns `label`, which holds the class's name, and `score`."""
    if not table.has_rows:
        raise InputError(table.title, "no scores")
    sample = Sample(table)
    if settings.score:
        names = {find_column(table, typed, "--score"): typed for typed in settings.score}
    else:
        refs = find_scores(sample, (), frozenset())
        names = {ref.column: "score" for ref in refs}
        if len(refs) > 1:
            raise InputError(table.title, f"choose among {listing(map(str, refs))} with --score")
        raise_stops(score_doubts(sample, refs, (), frozenset(), "", settings))

    reserved = {"label", "score", *names.values()}
    columns = [
        names.get(column, f"{column} (own)" if column in reserved else column)
        for column in table.columns
    ]
    scores = with_constant(table.with_names(columns), "label", class_name)
    splits = (split for where in settings.where for split in where.splits)
    filtered = {match_column(scores, split.column) for split in splits}
    for column, new_name in zip(table.columns, columns, strict=True):
        classes = sample.classes(column) if vocabulary.label_rank(column) > 1 else {}
        if len(classes) > 1 and family_of(classes) and new_name not in filtered:
            alias = "" if new_name == column else f", which --where calls {quote(new_name)},"
            stop = diagnose("labelled_list", column=quote(column) + alias, side=class_name)
            raise_stops([stop], table.title)
    return scores
