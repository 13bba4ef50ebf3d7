"""The table of measures: each one's name, meaning, range and kind of confidence interval.

A measure at a threshold is defined entirely by its entry here; the others are computed in `stats/`.
The definitions are those of scikit-learn's fbeta_score, matthews_corrcoef, balanced_accuracy_score
and class_likelihood_ratios, except that a ratio with a zero denominator is undefined.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from math import inf, nan
from operator import add
from typing import Any, Literal, NamedTuple

# What a measure is computed from; see `Measure.kind`.
Kind = Literal["identity", "size", "curve", "probability", "point", "whole_model"]
HIGHER, LOWER, NEITHER = 1, -1, 0  # which direction is better
# The usual ranges of values.
UNIT, SIGNED_UNIT, NON_NEGATIVE, REAL = (0.0, 1.0), (-1.0, 1.0), (0.0, inf), (-inf, inf)


class Confusion(NamedTuple):
    """The confusion matrix at a threshold. Each field is an array, one entry for each slice."""

    tp: Any
    fp: Any
    fn: Any
    tn: Any
    threshold: Any
    prices: tuple[Any, Any] = nan, nan  # of a false positive and of a false negative
    odds: Any = nan  # threshold / (1 - threshold), if the threshold is a probability below 1

    @property
    def pos(self) -> Any:
        """The number, or total weight, of the positives."""
        return self.tp + self.fn

    @property
    def neg(self) -> Any:
        """The number, or total weight, of the negatives."""
        return self.fp + self.tn


@dataclass(frozen=True)
class Rate:
    """The formula hits / (hits + misses), where each term is a sum of confusion matrix cells."""

    hits: tuple[str, ...]
    misses: tuple[str, ...]

    @property
    def mixes_classes(self) -> bool:
        """Whether it counts both positives and negatives, as precision does and recall does not."""
        return set(self.hits + self.misses) not in ({"tp", "fn"}, {"fp", "tn"})

    def __call__(self, confusion: Confusion) -> Any:
        hits = reduce(add, [getattr(confusion, cell) for cell in self.hits])
        misses = reduce(add, [getattr(confusion, cell) for cell in self.misses])
        return hits / (hits + misses)


class Measure(NamedTuple):
    """The definition of one measure, such as AUC or recall: an entry of `MEASURES`.

    Attributes
    ----------
    kind : str
        What it is computed from: "curve" (the ranking of the scores), "point" (the confusion
        matrix at a threshold), "probability" (the scores read as probabilities), "whole_model"
        (the scores of all classes together) or "size" (row counts). An "identity" is not a
        number, but text that says which file, score column, slice or class a result is for.
    title, meaning : str
        Its heading in reports, and a short explanation to print beside it.
    better : int
        Which direction is better: HIGHER, LOWER or NEITHER.
    limits : tuple of float
        Its minimum and maximum.
    formula : callable or None
        For a "point" measure, its value given a `Confusion`. A formula divides only once, so that
        a value such as 7/10 is exact enough to meet a gate at 0.7.
    aliases : tuple of str
        Other names that users may type for it.
    is_count : bool
        Whether it counts rows, and so is an integer unless the rows are weighted.
    ignores_prevalence : bool
        Whether the class balance has no effect on it. If so, it skips the rescaling of negatives
        for --prevalence, and the rounding error that this brings.
    is_ratio : bool
        Whether it runs from 0 to infinity, with 1 meaning no information.
    influence : str
        "auc" or "ap" if it is that area, perhaps rescaled to its own limits. Its variance then
        comes from that area's influence function.
    peak_of : str
        The measure that it equals at Youden's threshold on the result's own rows, as KS equals J.
    takes_fpr_limit : bool
        Whether its name needs a limit, as in `pauc@fpr=0.1`.
    takes_odds : bool
        Whether its formula reads the threshold as a probability.
    is_calibration : bool
        Whether it measures calibration. Its interval then comes from each row's influence.
    """

    kind: Kind
    title: str
    meaning: str = ""
    better: int = NEITHER
    limits: tuple[float, float] = UNIT
    formula: Callable[[Confusion], Any] | None = None
    aliases: tuple[str, ...] = ()
    is_count: bool = False
    ignores_prevalence: bool = False
    is_ratio: bool = False
    influence: str = ""
    peak_of: str = ""
    takes_fpr_limit: bool = False
    takes_odds: bool = False
    is_calibration: bool = False

    @property
    def rate(self) -> Rate | None:
        """The formula, if it is a `Rate`. At a fixed threshold, a rate gets Wilson's interval."""
        return self.formula if isinstance(self.formula, Rate) else None

    @property
    def needs_probabilities(self) -> bool:
        return self.kind == "probability" or self.takes_odds


def _size(title: str) -> Measure:
    return Measure("size", title, "", NEITHER, NON_NEGATIVE, is_count=True)


def _count(title: str, meaning: str, better: int, formula: Callable[[Confusion], Any]) -> Measure:
    return Measure("point", title, meaning, better, NON_NEGATIVE, formula, is_count=True)


def _rate(title: str, meaning: str, better: int, hits: str, misses: str, *aliases: str) -> Measure:
    """Declare a rate. `hits` and `misses` list confusion matrix cells, separated by spaces."""
    rate = Rate(tuple(hits.split()), tuple(misses.split()))
    measure = Measure("point", title, meaning, better, UNIT, rate, aliases)
    return measure._replace(ignores_prevalence=not rate.mixes_classes)


def _calibration(title: str, meaning: str, better: int, limits: tuple[float, float]) -> Measure:
    return Measure("probability", title, meaning, better, limits, is_calibration=True)


def _mcc(c: Confusion) -> Any:
    """Return the Matthews correlation coefficient."""
    denominator = (c.pos * c.neg * ((c.tp + c.fp) * (c.tn + c.fn))) ** 0.5
    return ((c.tp * c.tn - c.fp * c.fn) / denominator).clip(-1, 1)


# fmt: off
MEASURES: dict[str, Measure] = {
    "file": Measure("identity", "File"),
    "score": Measure("identity", "Score"),
    "group": Measure("identity", "Slice"),
    "class": Measure("identity", "Class"),
    "rows": _size("Rows"),
    "positives": _size("Positives"),
    "negatives": _size("Negatives"),
    "dropped": _size("Dropped"),
    "runs": _size("Runs"),
    "prevalence": Measure("size", "Prevalence", "share of rows that are positive"),

    "auc": Measure("curve", "AUC", "a positive outranks a negative", HIGHER,
                   influence="auc", aliases=("roc_auc", "auroc")),
    "ap": Measure("curve", "AP", "average precision over recall", HIGHER,
                  influence="ap", aliases=("average_precision", "auprc", "pr_auc")),
    "gini": Measure("curve", "Gini", "2 AUC - 1", HIGHER, SIGNED_UNIT, influence="auc"),
    "ks": Measure("curve", "KS", "largest TPR - FPR", HIGHER, peak_of="j"),
    "eer": Measure("curve", "EER", "error rate where FPR = FNR", LOWER),
    "pauc": Measure("curve", "Partial AUC", "McClish's scale", HIGHER, takes_fpr_limit=True),
    "pauc_raw": Measure("curve", "Raw partial AUC", "area up to that FPR", HIGHER,
                        takes_fpr_limit=True),

    "brier": Measure("probability", "Brier", "mean squared error", LOWER),
    "logloss": Measure("probability", "Log loss", "mean surprise, in nats", LOWER, NON_NEGATIVE,
                       aliases=("log_loss",)),
    "ece": _calibration("ECE", "calibration error, ten bins", LOWER, UNIT),
    "oe": _calibration("O/E", "positives seen / expected", NEITHER, NON_NEGATIVE),
    "calibration_slope": _calibration("Slope", "under 1 is overconfident", NEITHER, REAL),
    "calibration_intercept": _calibration("Intercept", "under 0 is risk overstated", NEITHER,
                                          REAL),
    "ne": _calibration("NE", "log loss / that of guessing", LOWER, NON_NEGATIVE),

    "top1": Measure("whole_model", "Top-1", "accuracy: true class is first", HIGHER),
    "top5": Measure("whole_model", "Top-5", "true class is in the top five", HIGHER),
    "cross_entropy": Measure("whole_model", "Cross-entropy", "mean surprise, in nats", LOWER,
                             NON_NEGATIVE),

    "threshold": Measure("point", "Threshold", "", NEITHER, REAL, lambda c: c.threshold),
    "tp": _count("TP", "positives flagged", HIGHER, lambda c: c.tp),
    "fp": _count("FP", "negatives flagged", LOWER, lambda c: c.fp),
    "fn": _count("FN", "positives missed", LOWER, lambda c: c.fn),
    "tn": _count("TN", "negatives passed", HIGHER, lambda c: c.tn),
    "flagged": _count("Flagged", "TP + FP", NEITHER, lambda c: c.tp + c.fp),
    "precision": _rate("Precision", "flagged that are positive", HIGHER, "tp", "fp", "ppv"),
    "recall": _rate("Recall", "positives flagged (TPR)", HIGHER, "tp", "fn", "tpr", "sensitivity"),
    "specificity": _rate("Specificity", "negatives passed (1 - FPR)", HIGHER, "tn", "fp", "tnr"),
    "fpr": _rate("FPR", "negatives flagged", LOWER, "fp", "tn"),
    "fnr": _rate("FNR", "positives missed", LOWER, "fn", "tp"),
    "npv": _rate("NPV", "passed that are negative", HIGHER, "tn", "fn"),
    "f1": Measure("point", "F1", "blends precision and recall", HIGHER, UNIT,
                  lambda c: 2 * c.tp / (2 * c.tp + c.fp + c.fn)),
    "f2": Measure("point", "F2", "like F1, favouring recall", HIGHER, UNIT,
                  lambda c: 5 * c.tp / (5 * c.tp + c.fp + 4 * c.fn)),
    "accuracy": _rate("Accuracy", "rows called rightly", HIGHER, "tp tn", "fp fn"),
    "balanced_accuracy": Measure("point", "Bal. accuracy", "mean of TPR and 1 - FPR", HIGHER, UNIT,
                                 lambda c: (c.tp * c.neg + c.tn * c.pos) / (2 * c.pos * c.neg),
                                 ignores_prevalence=True),
    "mcc": Measure("point", "MCC", "correlation with the label", HIGHER, SIGNED_UNIT, _mcc),
    "j": Measure("point", "J", "recall + specificity - 1", HIGHER, SIGNED_UNIT,
                 lambda c: (c.tp * c.neg - c.fp * c.pos) / (c.pos * c.neg),
                 ignores_prevalence=True),
    "lift": Measure("point", "Lift", "precision / prevalence", HIGHER, NON_NEGATIVE,
                    lambda c: c.tp * (c.pos + c.neg) / ((c.tp + c.fp) * c.pos)),
    "lr_pos": Measure("point", "LR+", "TPR / FPR", HIGHER, NON_NEGATIVE,
                      lambda c: c.tp * c.neg / (c.fp * c.pos),
                      ignores_prevalence=True, is_ratio=True),
    "lr_neg": Measure("point", "LR-", "FNR / specificity", LOWER, NON_NEGATIVE,
                      lambda c: c.fn * c.neg / (c.tn * c.pos),
                      ignores_prevalence=True, is_ratio=True),
    "dor": Measure("point", "DOR", "odds ratio: LR+ / LR-", HIGHER, NON_NEGATIVE,
                   lambda c: c.tp * c.tn / (c.fp * c.fn), ignores_prevalence=True, is_ratio=True),
    "cost": _count("Cost", "total price of the errors", LOWER,
                   lambda c: c.fp * c.prices[0] + c.fn * c.prices[1]),
    # Vickers and Elkin (2006)
    "net_benefit": Measure("point", "Net benefit", "TP - odds x FP, per row", HIGHER, (-inf, 1.0),
                           lambda c: (c.tp - c.fp * c.odds) / (c.pos + c.neg), takes_odds=True),
}
# fmt: on

ALIASES = {alias: name for name, measure in MEASURES.items() for alias in measure.aliases}
_ALIAS_TITLES = {
    "sensitivity": "Sensitivity",
    "average_precision": "Average precision",
    "log_loss": "Log loss",
}
IDENTITY_FIELDS = tuple(name for name, measure in MEASURES.items() if measure.kind == "identity")
AVERAGES = MACRO, WEIGHTED, MICRO = "macro", "weighted", "micro"
CONFUSION_CELLS = ("tp", "fp", "fn", "tn")


def alias_title(alias: str) -> str:
    """Return the heading for a measure that was asked for by another name: "PPV", "ROC AUC"."""
    return _ALIAS_TITLES.get(alias, alias.upper().replace("_", " "))
