"""The table of measures: what each is called, means and needs, and how its interval is found.

A measure at a point is whole in its line here. The definitions are those of scikit-learn's
fbeta_score, matthews_corrcoef, balanced_accuracy_score and class_likelihood_ratios, except that a
ratio with a zero denominator is undefined.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from math import inf, nan
from operator import add
from typing import Any, Literal, NamedTuple

# What a measure is worked out from.
Kind = Literal["identity", "size", "curve", "probability", "point", "whole_model"]
HIGHER, LOWER, NEITHER = 1, -1, 0
SHARE, SIGNED, UNBOUNDED, ANY = (0.0, 1.0), (-1.0, 1.0), (0.0, inf), (-inf, inf)


class Confusion(NamedTuple):
    """The confusion matrix at a threshold. Each field is an array, one entry for each slice."""

    tp: Any
    fp: Any
    fn: Any
    tn: Any
    threshold: Any
    odds: Any = nan  # of the threshold, if it is a probability below 1

    @property
    def pos(self) -> Any:
        return self.tp + self.fn

    @property
    def neg(self) -> Any:
        return self.fp + self.tn


@dataclass(frozen=True)
class Rate:
    """The cells that a rate counts, and the others that it is out of."""

    hits: tuple[str, ...]
    misses: tuple[str, ...]

    @property
    def mixes_classes(self) -> bool:
        return set(self.hits + self.misses) not in ({"tp", "fn"}, {"fp", "tn"})

    def __call__(self, confusion: Confusion) -> Any:
        hits = reduce(add, [getattr(confusion, cell) for cell in self.hits])
        misses = reduce(add, [getattr(confusion, cell) for cell in self.misses])
        return hits / (hits + misses)


class Measure(NamedTuple):
    """One line of the table."""

    kind: Kind
    title: str
    meaning: str = ""
    better: int = NEITHER
    limits: tuple[float, float] = SHARE
    # At a point. It divides once, so that a value such as 7/10 meets a gate at 0.7.
    formula: Callable[[Confusion], Any] | None = None
    aliases: tuple[str, ...] = ()
    is_count: bool = False
    ignores_prevalence: bool = False  # so it skips the rescaling of negatives, and its rounding
    is_ratio: bool = False  # from 0 to infinity, with 1 in the middle
    influence: str = ""  # it is this area, stretched to its own limits, and shares its variance
    peak_of: str = ""  # it is this measure at Youden's point on the result's own rows
    takes_fpr_limit: bool = False
    takes_odds: bool = False  # at a point, it reads the threshold as a probability
    is_calibration: bool = False  # it has an analytic interval from each row's effect

    @property
    def rate(self) -> Rate | None:
        """A rate gets Wilson's interval where its threshold is fixed."""
        return self.formula if isinstance(self.formula, Rate) else None

    @property
    def needs_probabilities(self) -> bool:
        return self.kind == "probability" or self.takes_odds


def _size(title: str) -> Measure:
    return Measure("size", title, "", NEITHER, UNBOUNDED, is_count=True)


def _count(title: str, meaning: str, better: int, formula: Callable[[Confusion], Any]) -> Measure:
    return Measure("point", title, meaning, better, UNBOUNDED, formula, is_count=True)


def _rate(title: str, meaning: str, better: int, hits: str, misses: str, *aliases: str) -> Measure:
    rate = Rate(tuple(hits.split()), tuple(misses.split()))
    measure = Measure("point", title, meaning, better, SHARE, rate, aliases)
    return measure._replace(ignores_prevalence=not rate.mixes_classes)


def _calibration(title: str, meaning: str, better: int, limits: tuple[float, float]) -> Measure:
    return Measure("probability", title, meaning, better, limits, is_calibration=True)


def _mcc(c: Confusion) -> Any:
    spread = (c.pos * c.neg * ((c.tp + c.fp) * (c.tn + c.fn))) ** 0.5
    return ((c.tp * c.tn - c.fp * c.fn) / spread).clip(-1, 1)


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
    "prevalence": Measure("size", "Prevalence", "share of rows that are positive"),

    "auc": Measure("curve", "AUC", "a positive outranks a negative", HIGHER,
                   influence="auc", aliases=("roc_auc", "auroc")),
    "ap": Measure("curve", "AP", "average precision over recall", HIGHER,
                  influence="ap", aliases=("average_precision", "auprc", "pr_auc")),
    "gini": Measure("curve", "Gini", "2 AUC - 1", HIGHER, SIGNED, influence="auc"),
    "ks": Measure("curve", "KS", "largest TPR - FPR", HIGHER, peak_of="j"),
    "eer": Measure("curve", "EER", "error rate where FPR = FNR", LOWER),
    "pauc": Measure("curve", "Partial AUC", "McClish's scale", HIGHER, takes_fpr_limit=True),
    "pauc_raw": Measure("curve", "Raw partial AUC", "area up to that FPR", HIGHER,
                        takes_fpr_limit=True),

    "brier": Measure("probability", "Brier", "mean squared error", LOWER),
    "logloss": Measure("probability", "Log loss", "mean surprise, in nats", LOWER, UNBOUNDED,
                       aliases=("log_loss",)),
    "ece": _calibration("ECE", "calibration error, ten bins", LOWER, SHARE),
    "oe": _calibration("O/E", "positives seen / expected", NEITHER, UNBOUNDED),
    "calibration_slope": _calibration("Slope", "under 1 is overconfident", NEITHER, ANY),
    "calibration_intercept": _calibration("Intercept", "under 0 is risk overstated", NEITHER, ANY),
    "ne": _calibration("NE", "log loss / that of guessing", LOWER, UNBOUNDED),

    "top1": Measure("whole_model", "Top-1", "accuracy: true class is first", HIGHER),
    "top5": Measure("whole_model", "Top-5", "true class is in the top five", HIGHER),
    "cross_entropy": Measure("whole_model", "Cross-entropy", "mean surprise, in nats", LOWER,
                             UNBOUNDED),

    "threshold": Measure("point", "Threshold", "", NEITHER, ANY, lambda c: c.threshold),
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
    "f1": Measure("point", "F1", "blends precision and recall", HIGHER, SHARE,
                  lambda c: 2 * c.tp / (2 * c.tp + c.fp + c.fn)),
    "f2": Measure("point", "F2", "like F1, favouring recall", HIGHER, SHARE,
                  lambda c: 5 * c.tp / (5 * c.tp + c.fp + 4 * c.fn)),
    "accuracy": _rate("Accuracy", "rows called rightly", HIGHER, "tp tn", "fp fn"),
    "balanced_accuracy": Measure("point", "Bal. accuracy", "mean of TPR and 1 - FPR", HIGHER, SHARE,
                                 lambda c: (c.tp * c.neg + c.tn * c.pos) / (2 * c.pos * c.neg),
                                 ignores_prevalence=True),
    "mcc": Measure("point", "MCC", "correlation with the label", HIGHER, SIGNED, _mcc),
    "j": Measure("point", "J", "recall + specificity - 1", HIGHER, SIGNED,
                 lambda c: (c.tp * c.neg - c.fp * c.pos) / (c.pos * c.neg),
                 ignores_prevalence=True),
    "lift": Measure("point", "Lift", "precision / prevalence", HIGHER, UNBOUNDED,
                    lambda c: c.tp * (c.pos + c.neg) / ((c.tp + c.fp) * c.pos)),
    "lr_pos": Measure("point", "LR+", "TPR / FPR", HIGHER, UNBOUNDED,
                      lambda c: c.tp * c.neg / (c.fp * c.pos),
                      ignores_prevalence=True, is_ratio=True),
    "lr_neg": Measure("point", "LR-", "FNR / specificity", LOWER, UNBOUNDED,
                      lambda c: c.fn * c.neg / (c.tn * c.pos),
                      ignores_prevalence=True, is_ratio=True),
    "dor": Measure("point", "DOR", "odds ratio: LR+ / LR-", HIGHER, UNBOUNDED,
                   lambda c: c.tp * c.tn / (c.fp * c.fn), ignores_prevalence=True, is_ratio=True),
    "net_benefit": Measure("point", "Net benefit", "TP - odds x FP, per row", HIGHER, (-inf, 1.0),
                           lambda c: (c.tp - c.fp * c.odds) / (c.pos + c.neg), takes_odds=True),
}
# fmt: on

ALIASES = {alias: name for name, measure in MEASURES.items() for alias in measure.aliases}
IDENTITY = tuple(name for name, measure in MEASURES.items() if measure.kind == "identity")
AVERAGES = MACRO, WEIGHTED, MICRO = "macro", "weighted", "micro"
CELLS = ("tp", "fp", "fn", "tn")
