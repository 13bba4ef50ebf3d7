"""Read the score cells of a block as checked numbers, converting classes and logits."""

import numpy as np

from rocpr_cli.inputs.cells.arrays import Array
from rocpr_cli.inputs.cells.classes import class_key, is_missing_class, predicted_key
from rocpr_cli.inputs.cells.numbers import looks_numeric
from rocpr_cli.inputs.cells.refs import BASELINE, ColumnRef
from rocpr_cli.inputs.decoding import row_checks
from rocpr_cli.inputs.decoding.findings import ScanStats
from rocpr_cli.inputs.detect.read_plan import HardScore, ReadPlan
from rocpr_cli.inputs.detect.tasks import BinaryTask, is_positive_prediction
from rocpr_cli.inputs.rows.joined_block import ABSENT, JoinedBlock, intersect_masks
from rocpr_cli.support.prose import quote


class ScoreReader:
    """Reads the score columns of one block, and records what it sees in `scan_stats`.

    In each method, `usable` is a mask of the rows that count, or None for all. Only those rows must
    be valid.
    """

    def __init__(
        self, block: JoinedBlock, read_plan: ReadPlan, drops_missing: bool, scan_stats: ScanStats
    ) -> None:
        self.block = block
        self.read_plan = read_plan
        self.drops_missing = drops_missing
        self.scan_stats = scan_stats
        self._hard = {hard.score: hard for hard in read_plan.hard}
        self._softmax_groups = {ref: group for group in read_plan.softmax for ref in group}
        self._log_odds: dict[ColumnRef, Array] = {}

    def read(
        self, ref: ColumnRef, task: BinaryTask, usable: Array | None
    ) -> tuple[Array, Array | None]:
        """Return every row's score, and `usable` without the rows whose score is missing."""
        if ref in self._softmax_groups:
            if ref not in self._log_odds:
                group = self._softmax_groups[ref]
                logits = np.stack(
                    [self._read_column(logit, task, usable) for logit in group], dtype=float
                )
                self._log_odds.update(zip(group, log_odds(logits), strict=True))
            values = self._log_odds[ref]
        else:
            values = self._read_column(ref, task, usable)
        if self.read_plan.predicted is not None:
            values = self._from_confidence(values.astype(float), ref, task, usable)
        if (self.drops_missing or usable is not None) and (is_missing := np.isnan(values)).any():
            usable = intersect_masks(~is_missing, usable)
        return values, usable

    def refuse_missing(self, ref: ColumnRef, is_missing: Array, what: str) -> None:
        """Raise at the first missing cell, unless `--drop-missing` allows it."""
        if not self.drops_missing and is_missing.any():
            cause = f"no {what} in column {quote(ref.column)}"
            if what == "label" and (cell := self.block.cell(ref, int(is_missing.argmax())).strip()):
                cause += f" ({quote(cell)} is a class only if --positive or --negative names it)"
            self.block.refuse(
                ref, is_missing, f"{cause}; add --drop-missing to leave such rows out"
            )

    def _read_column(self, ref: ColumnRef, task: BinaryTask, usable: Array | None) -> Array:
        """Return a column as numbers. Raise at a missing one, unless such rows are dropped."""
        if ref in self._hard and not self.block.is_boolean(ref):
            values = self._read_classes(self._hard[ref], usable)
        else:
            values = self._read_numbers(ref, task, usable)
        if not self.drops_missing:
            self.refuse_missing(ref, intersect_masks(np.isnan(values), usable), "score")
        return values

    def _read_numbers(self, ref: ColumnRef, task: BinaryTask, usable: Array | None) -> Array:
        """Return a numeric column. Raise at a cell that is neither a number nor missing."""
        values, unreadable, rounded = self.block.stored_numbers(ref)
        self.scan_stats.rounded = self.scan_stats.rounded or rounded
        if (
            float_type := self.block.float_type(ref)
        ) is not float and ref not in self._softmax_groups:
            self.scan_stats.float_types[ref] = float_type
        if unreadable is not None and not self.read_plan.grading:
            row_checks.refuse_second_header(self.block, ref, task, unreadable)
        if unreadable is not None and (wrong := intersect_masks(unreadable, usable)).any():
            cause = f"{{}} in column {quote(ref.column)} is not a number"
            if ref.element is not None:
                cause = (
                    f"{{}} in column {quote(ref.column)} is not a list of numbers like the others"
                )
            elif looks_numeric(self.block.cell(ref, int(wrong.argmax()))):
                cause += (
                    " written like those above it; a column must keep to one style (see --decimal)"
                )
            self.block.refuse(ref, wrong, cause)
        return values

    def _read_classes(self, hard: HardScore, usable: Array | None) -> Array:
        """Return a column of predicted classes as 1, 0, or NaN where missing."""
        ref = hard.score
        texts, codes = self.block.coded(ref)
        keys = list(map(class_key, texts))
        score_by_key = dict.fromkeys(hard.negative, 0.0) | dict.fromkeys(hard.positive, 1.0)
        is_unknown = [
            not (key in score_by_key or key == ABSENT or is_missing_class(key)) for key in keys
        ]
        cause = f"{{}} in column {quote(ref.column)} is not one of the classes predicted above it"
        self.block.refuse(ref, intersect_masks(np.array(is_unknown, bool)[codes], usable), cause)
        values: Array = np.array([score_by_key.get(key, np.nan) for key in keys])[codes]
        return values

    def _from_confidence(
        self, values: Array, ref: ColumnRef, task: BinaryTask, usable: Array | None
    ) -> Array:
        """Turn the confidence in the predicted class into a score for the positive class.

        That is the confidence where the positive class is predicted, and 1 minus it elsewhere. If
        the plan `asks_if_correct`, the confidence is itself the score.
        """
        assert self.read_plan.predicted is not None
        predicted = self.read_plan.predicted
        if ref.file_role == BASELINE:
            predicted = predicted._replace(file_role=BASELINE)
        names, codes = self.block.coded(predicted)
        keys = [predicted_key(name) for name in names]
        blanks = [key == ABSENT or is_missing_class(key, task.positive) for key in keys]
        is_blank = np.array(blanks, bool)[codes]
        self.refuse_missing(predicted, intersect_masks(is_blank, usable), "predicted class")
        for code in np.unique(codes[intersect_masks(~is_blank, usable)]):
            self.scan_stats.predicted.add(keys[code])
        if self.read_plan.asks_if_correct:
            return np.where(is_blank, np.nan, values)
        cause = f"the confidence {{}} in column {quote(ref.column)} is not between 0 and 1"
        self.block.refuse(ref, intersect_masks((values < 0) | (values > 1), usable), cause)
        # 1 - 0.55 is 0.44999999999999996; a confidence typed with few digits keeps them few.
        is_short = np.round(values, 15) == values
        complement = np.where(is_short, np.round(1 - values, 15), 1 - values)
        is_positive = np.array([bool(is_positive_prediction(key, task)) for key in keys], bool)[
            codes
        ]
        return np.where(is_blank, np.nan, np.where(is_positive, values, complement))


def log_odds(logits: Array) -> Array:
    """Return the log-odds of each class's softmax probability, for logits of classes × rows.

    Each is the logit minus the log of the summed exponentials of the others. No probability is
    formed, so nothing saturates, and with two classes it is their difference.
    """
    with np.errstate(all="ignore"):
        if len(logits) == 2:
            difference = np.where(logits[1] == logits[0], 0, logits[1] - logits[0])
            return np.stack((-difference, difference))
        # Summed in order of size, so that rows with the same logits in any order tie exactly.
        ordered = np.sort(logits.T, axis=1)
        top, second = ordered[:, -1], ordered[:, -2]
        below_top = _subtract(logits, top)
        rest = np.exp(_subtract(ordered[:, :-1], top[:, None])).sum(1)
        odds = below_top - np.log1p(rest - np.exp(below_top))
        # The top class is measured from the second, whose exponential cannot underflow.
        lower = np.exp(_subtract(ordered[:, :-2], second[:, None])).sum(1)
        top_odds = _subtract(top, second) - np.log1p(lower)
        all_odds: Array = np.where((below_top == 0) & (top > second), top_odds, odds)
        return all_odds


def _subtract(logits: Array, reference: Array) -> Array:
    """Return `logits - reference`, where equal infinities differ by 0 and not by NaN."""
    differences: Array = logits - reference
    if np.isinf(reference).any():
        differences[logits == reference] = 0
    return differences
