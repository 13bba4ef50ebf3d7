"""One task's rows as models to measure: the scores and any baseline's, overall or in slices."""

from fractions import Fraction
from typing import Any, NamedTuple

from rocpr_cli.engines.dataset import SortedDataset
from rocpr_cli.engines.range_store import Layout, RangeStore
from rocpr_cli.engines.store import Store
from rocpr_cli.inputs.detect.columns import Ref
from rocpr_cli.inputs.detect.tasks import ClassSet
from rocpr_cli.request.measures import MICRO
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.reduce import Reducer, Whole
from rocpr_cli.stats.core.row_set import RowSet, RowValues
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.core.sums import ClassSums, Totals
from rocpr_cli.stats.inference.influence import Influence
from rocpr_cli.stats.inference.variances import design_effects
from rocpr_cli.stats.inference.wilson import INDEPENDENT, DesignEffects


class Model(NamedTuple):
    """One column of scores, sorted and ready to sweep."""

    store: Store
    totals: Totals
    is_lower: bool
    is_baseline: bool
    rows: RowSet | None  # if they were retained
    float_type: type = float  # in which the file holds the scores

    @property
    def is_clustered(self) -> bool:
        return self.rows is not None and self.rows.is_clustered

    def sweep(self, reducer: Reducer[Any, Whole]) -> Whole:
        found: Whole = self.store.sweep([reducer], self.totals)[0]
        return found

    def design_effects(self, keys: Array, measure: str, confidence: float) -> DesignEffects:
        """At each slice's threshold."""
        if self.rows is None or not self.is_clustered:
            return INDEPENDENT
        return design_effects(self.rows, keys, self.is_baseline, measure, confidence)

    def row_effects(self, influence: Influence) -> RowValues:
        assert isinstance(self.store, RangeStore)
        return RowValues.stored(self.store.row_effects(influence, self.totals))


class TaskRows:
    """Gives a task's model and then any baseline. Retained rows are sorted only now."""

    def __init__(self, dataset: SortedDataset, settings: Settings, which: int | ClassSet) -> None:
        """`which` is a task's position, or a set whose classes are pooled for the micro average."""
        self.collected = collected = dataset.collected
        self.settings = settings
        self.is_micro = isinstance(which, ClassSet)
        members = dataset.read_plan.class_sets[which] if isinstance(which, ClassSet) else [which]
        self.copies = len(members)  # of each of the file's rows
        self.task = dataset.read_plan.tasks[members[0]]
        self.scores = self.task.score, self.task.baseline or self.task.score
        self.float_types = collected.scan_stats.float_types
        self.dropped = sum(
            (collected.dropped[one] for one in members[1:]), collected.dropped[members[0]]
        )
        if isinstance(which, ClassSet):
            self.task = self.task._replace(
                score=Ref(which.name), positive=frozenset([MICRO]), label_name=None
            )
            self.rows = collected.retained.pooled(members) if collected.retained else None
            self.stores = collected.micro_stores.get(which, [])
        else:
            self.rows = collected.retained.pop(which) if collected.retained else None
            self.stores = collected.stores[which] if collected.stores else []
        stores = self._stores(None)
        self.scale = _scale(stores[0].sums, self.settings.prevalence)
        self.overall = self._models(stores, self.rows)

    def sliced(self) -> list[Model]:
        """The scale that gives all rows the wanted prevalence serves every slice."""
        count = len(self.collected.slices)
        return self._models(self._stores(count), self.rows and self.rows.in_slices(count))

    def _stores(self, slices: int | None) -> list[Store]:
        retained = self.collected.retained
        if self.rows is None or retained is None:
            return [stores.of(slices is not None) for stores in self.stores]
        return [
            RangeStore(
                self.rows.parts, Layout(slices, is_baseline, retained.is_traced, retained.part_rows)
            )
            for is_baseline in ((False, True) if self.settings.is_paired else (False,))
        ]

    def _models(self, stores: list[Store], rows: RowSet | None) -> list[Model]:
        if self.collected.retained and not self.collected.retained.is_traced:
            rows = None
        is_weighted, is_rescaled = self.settings.weight is not None, bool(self.settings.prevalence)
        models = []
        for store, is_baseline in zip(stores, (False, True), strict=False):
            totals = Totals(*store.sums, is_weighted, is_rescaled, self.scale)
            is_lower = self.task.is_baseline_lower if is_baseline else self.task.is_lower
            float_type = self.float_types.get(self.scores[is_baseline], float)
            models.append(Model(store, totals, is_lower, is_baseline, rows, float_type))
        return models


def _scale(overall: ClassSums, prevalence: float | None) -> Fraction | int:
    """The factor on the negatives' weight that gives the wanted prevalence."""
    pos, neg = (sums.mass.item() for sums in overall)
    if prevalence is None or not pos or not neg:
        return 1
    wanted = Fraction(repr(prevalence))
    return Fraction(pos) * (1 - wanted) / (wanted * Fraction(neg))
