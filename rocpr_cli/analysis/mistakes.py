"""The worst false positives and false negatives of a data set's overall results."""

from collections.abc import Sequence

import numpy as np

from rocpr_cli.analysis.result import Mistakes, ResultTable
from rocpr_cli.engines.dataset import SortedDataset
from rocpr_cli.inputs.tables.fetch import fetch_rows
from rocpr_cli.request.points import Point


def add_mistakes(
    tables: Sequence[ResultTable], dataset: SortedDataset, point: Point, threads: int
) -> None:
    """The threshold is known only now, so the rows that could be wrong were noted in the scan."""
    by_task = [table for table in tables if not table.is_slices and not table.is_average]
    found = [
        extremes.mistakes(table.points[point].chosen.key.item())
        for table, extremes in zip(by_task, dataset.collected.extremes, strict=True)
    ]
    places = np.unique(np.concatenate([own for kinds in found for own in kinds]))
    read_plan = dataset.read_plan
    words = {hard.score for hard in read_plan.hard}
    scores = [
        t.score.column for t in read_plan.tasks if t.score.element is None and t.score not in words
    ]
    rows = fetch_rows(dataset.table, places, scores, threads)
    dataset.table.verify()
    for table, (false_positives, false_negatives) in zip(by_task, found, strict=True):
        table.mistakes = Mistakes(
            rows, places.searchsorted(false_positives), places.searchsorted(false_negatives)
        )
