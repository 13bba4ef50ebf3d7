"""From a block's score cells to checked numbers."""

import numpy as np

from rocpr_cli.inputs.cells.arrays import Array
from rocpr_cli.inputs.cells.classes import class_key, is_no_class, predicted_key
from rocpr_cli.inputs.cells.numbers import looks_numeric
from rocpr_cli.inputs.cells.refs import BASELINE, ColumnRef
from rocpr_cli.inputs.decoding import row_checks
from rocpr_cli.inputs.decoding.findings import ScanStats
from rocpr_cli.inputs.detect.read_plan import HardScore, ReadPlan
from rocpr_cli.inputs.detect.tasks import BinaryTask, side_of
from rocpr_cli.inputs.rows.view import ABSENT, JoinedBlock, both
from rocpr_cli.support.prose import quote


class ScoreReader:
    """In each method, `usable` marks the rows that count, or is None for all."""

    def __init__(
        self, view: JoinedBlock, read_plan: ReadPlan, drops_missing: bool, scan_stats: ScanStats
    ) -> None:
        self.view = view
        self.read_plan = read_plan
        self.drops_missing = drops_missing
        self.scan_stats = scan_stats
        self._hard = {hard.score: hard for hard in read_plan.hard}
        self._groups = {ref: group for group in read_plan.softmax for ref in group}
        self._log_odds: dict[ColumnRef, Array] = {}

    def read(
        self, ref: ColumnRef, task: BinaryTask, usable: Array | None
    ) -> tuple[Array, Array | None]:
        """The scores, and the rows that are still usable."""
        if ref in self._groups:
            if ref not in self._log_odds:
                group = self._groups[ref]
                logits = np.stack([self._present(one, task, usable) for one in group])
                self._log_odds.update(zip(group, log_odds(logits), strict=True))
            values = self._log_odds[ref]
        else:
            values = self._present(ref, task, usable)
        if self.read_plan.predicted is not None:
            values = self._from_confidence(values, ref, task, usable)
        if (self.drops_missing or usable is not None) and (is_missing := np.isnan(values)).any():
            usable = both(~is_missing, usable)
        return values, usable

    def refuse_missing(self, ref: ColumnRef, is_missing: Array, what: str) -> None:
        if not self.drops_missing:
            cause = f"no {what} in column {quote(ref.column)}"
            self.view.refuse(ref, is_missing, f"{cause}; add --drop-missing to leave such rows out")

    def _present(self, ref: ColumnRef, task: BinaryTask, usable: Array | None) -> Array:
        is_words = ref in self._hard and not self.view.is_boolean(ref)
        values = (
            self._words(self._hard[ref], usable) if is_words else self._numbers(ref, task, usable)
        )
        if not self.drops_missing:
            self.refuse_missing(ref, both(np.isnan(values), usable), "score")
        return values

    def _numbers(self, ref: ColumnRef, task: BinaryTask, usable: Array | None) -> Array:
        values, unreadable, rounded = self.view.numbers(ref)
        self.scan_stats.rounded = self.scan_stats.rounded or rounded
        if (float_type := self.view.float_type(ref)) is not float and ref not in self._groups:
            self.scan_stats.float_types[ref] = float_type
        if unreadable is not None and not self.read_plan.grading:
            row_checks.refuse_second_header(self.view, ref, task, unreadable)
        if unreadable is not None and (wrong := both(unreadable, usable)).any():
            cause = f"{{}} in column {quote(ref.column)} is not a number"
            if ref.element is not None:
                cause = (
                    f"{{}} in column {quote(ref.column)} is not a list of numbers like the others"
                )
            elif looks_numeric(self.view.cell(ref, int(wrong.argmax()))):
                cause += (
                    " written like those above it; a column must keep to one style (see --decimal)"
                )
            self.view.refuse(ref, wrong, cause)
        return values

    def _words(self, hard: HardScore, usable: Array | None) -> Array:
        ref = hard.score
        words, codes = self.view.coded(ref)
        keys = list(map(class_key, words))
        known = dict.fromkeys(hard.zeros, 0.0) | dict.fromkeys(hard.ones, 1.0)
        is_odd = [not (key in known or key == ABSENT or is_no_class(key)) for key in keys]
        cause = f"{{}} in column {quote(ref.column)} is not one of the classes predicted above it"
        self.view.refuse(ref, both(np.array(is_odd, bool)[codes], usable), cause)
        values: Array = np.array([known.get(key, np.nan) for key in keys])[codes]
        return values

    def _from_confidence(
        self, values: Array, ref: ColumnRef, task: BinaryTask, usable: Array | None
    ) -> Array:
        """The positive class's score; or if that class is `correct`, the confidence itself."""
        assert self.read_plan.predicted is not None
        predicted = self.read_plan.predicted
        if ref.file_role == BASELINE:
            predicted = predicted._replace(file_role=BASELINE)
        names, codes = self.view.coded(predicted)
        keys = [predicted_key(name) for name in names]
        blanks = [key == ABSENT or is_no_class(key, task.positive) for key in keys]
        is_blank = np.array(blanks, bool)[codes]
        self.refuse_missing(predicted, both(is_blank, usable), "predicted class")
        for code in np.unique(codes[both(~is_blank, usable)]):
            self.scan_stats.predicted.add(keys[code])
        if self.read_plan.asks_if_correct:
            return np.where(is_blank, np.nan, values)
        cause = f"the confidence {{}} in column {quote(ref.column)} is not between 0 and 1"
        self.view.refuse(ref, both((values < 0) | (values > 1), usable), cause)
        # 1 - 0.55 is 0.44999999999999996; a confidence typed with few digits keeps them few.
        is_short = np.round(values, 15) == values
        complement = np.where(is_short, np.round(1 - values, 15), 1 - values)
        is_positive = np.array([bool(side_of(key, task)) for key in keys], bool)[codes]
        return np.where(is_blank, np.nan, np.where(is_positive, values, complement))


def log_odds(logits: Array) -> Array:
    """For classes × rows: each logit less the log of the summed exponentials of the others.

    No probability is formed, so nothing saturates, and with two classes it is their difference.
    """
    with np.errstate(all="ignore"):
        if len(logits) == 2:
            difference = np.where(logits[1] == logits[0], 0, logits[1] - logits[0])
            return np.stack((-difference, difference))
        # Summed in order of size, so that rows with the same logits in any order tie exactly.
        ordered = np.sort(logits.T, axis=1)
        top, second = ordered[:, -1], ordered[:, -2]
        below_top = _less(logits, top)
        rest = np.exp(_less(ordered[:, :-1], top[:, None])).sum(1)
        odds = below_top - np.log1p(rest - np.exp(below_top))
        # The top class is measured from the second, whose exponential cannot underflow.
        lower = np.exp(_less(ordered[:, :-2], second[:, None])).sum(1)
        lead = _less(top, second) - np.log1p(lower)
        every: Array = np.where((below_top == 0) & (top > second), lead, odds)
        return every


def _less(logits: Array, reference: Array) -> Array:
    """Equal infinities differ by nothing."""
    differences: Array = logits - reference
    if np.isinf(reference).any():
        differences[logits == reference] = 0
    return differences
