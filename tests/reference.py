"""Random data, and a slow, exact reading of the docs' measures that shares no code with rocpr."""

from fractions import Fraction
from math import inf, sqrt

import numpy as np
import pandas as pd


def sample(seed, rows=60, levels=None, prevalence=0.4, shift=1.0):
    generator = np.random.default_rng(seed)
    label = (generator.random(rows) < prevalence).astype(int)
    label[:4] = 1, 0, 1, 0
    score = 1 / (1 + np.exp(-generator.normal(size=rows) - shift * (label - 0.5)))
    return pd.DataFrame(
        {"label": label, "score": np.round(score * levels) / levels if levels else score}
    )


class Reference:
    def __init__(self, labels, scores, weights=None, prevalence=None):
        weights = [1] * len(labels) if weights is None else weights
        rows = [
            (bool(y), float(s), Fraction(str(w)))
            for y, s, w in zip(labels, scores, weights, strict=True)
            if w
        ]
        self.pos = sum(w for y, _, w in rows if y)
        neg = sum(w for y, _, w in rows if not y)
        self.neg = neg if prevalence is None else self.pos * (1 / Fraction(str(prevalence)) - 1)
        self.rows = [(y, s, w if y else w * self.neg / neg) for y, s, w in rows]
        self.thresholds = sorted({s for _, s, _ in rows}, reverse=True)
        self._counts = {}

    def counts(self, threshold):
        if threshold not in self._counts:
            tp, fp = (
                sum((w for y, s, w in self.rows if y == side and s >= threshold), Fraction())
                for side in (1, 0)
            )
            self._counts[threshold] = tp, fp, self.pos - tp, self.neg - fp
        return self._counts[threshold]

    def auc(self):
        wins = sum(
            w * v * (1 if s > t else Fraction(1, 2) * (s == t))
            for y, s, w in self.rows
            if y
            for z, t, v in self.rows
            if not z
        )
        return wins / (self.pos * self.neg)

    def ap(self):
        return sum(w * self.at("precision", s) for y, s, w in self.rows if y) / self.pos

    def roc(self):
        return [(0, 0), *((self.at("fpr", t), self.at("recall", t)) for t in self.thresholds)]

    def eer(self):
        points = self.roc()
        for (x0, y0), (x1, y1) in zip(points, points[1:], strict=False):  # noqa: RUF007
            if x1 + y1 >= 1:
                return x0 + (x1 - x0) * (1 - x0 - y0) / (x1 + y1 - x0 - y0)
        raise AssertionError

    def ece(self):
        gaps = [Fraction()] * 10
        for y, s, w in self.rows:
            gaps[sum(s > edge / 10 for edge in range(1, 10))] += w * (y - Fraction(s))
        return sum(map(abs, gaps)) / (self.pos + self.neg)

    @staticmethod
    def odds(threshold):
        probability = Fraction(min(threshold, 1))
        return probability / (1 - probability)

    def at(self, measure, threshold):
        """None where the measure is undefined."""
        tp, fp, fn, tn = self.counts(threshold)
        pos, neg = self.pos, self.neg
        try:
            return {
                "tp": lambda: tp,
                "fp": lambda: fp,
                "fn": lambda: fn,
                "tn": lambda: tn,
                "flagged": lambda: tp + fp,
                "precision": lambda: tp / (tp + fp),
                "npv": lambda: tn / (tn + fn),
                "recall": lambda: tp / pos,
                "fnr": lambda: fn / pos,
                "specificity": lambda: tn / neg,
                "fpr": lambda: fp / neg,
                "f1": lambda: 2 * tp / (2 * tp + fp + fn),
                "f2": lambda: 5 * tp / (5 * tp + fp + 4 * fn),
                "accuracy": lambda: (tp + tn) / (pos + neg),
                "balanced_accuracy": lambda: (tp / pos + tn / neg) / 2,
                "mcc": lambda: float(tp * tn - fp * fn) / sqrt((tp + fp) * (tn + fn) * pos * neg),
                "mcc2": lambda: (
                    (tp * tn - fp * fn) * abs(tp * tn - fp * fn) / ((tp + fp) * (tn + fn))
                ),
                "j": lambda: tp / pos - fp / neg,
                "closeness": lambda: -((fn / pos) ** 2) - (fp / neg) ** 2,
                "lift": lambda: tp / (tp + fp) / (pos / (pos + neg)),
                "lr_pos": lambda: (tp / pos) / (fp / neg),
                "lr_neg": lambda: (fn / pos) / (tn / neg),
                "dor": lambda: tp * tn / (fp * fn),
                "net_benefit": lambda: (tp - fp * self.odds(threshold)) / (pos + neg),
                "evenness": lambda: -abs(fp / neg - fn / pos),
            }[measure]()
        except ZeroDivisionError:
            return None

    def choose(self, point):
        """Candidates run from fewest flagged to most, and `max` keeps the first of equals."""
        kind, _, text = point.partition("=")
        candidates, at = self.thresholds, self.at
        if kind == "cost":
            a, b = map(Fraction, text.split(":"))
            return min([inf, *candidates], key=lambda t: a * at("fp", t) + b * at("fn", t))
        if not text:
            merits = {"youden": "j", "topleft": "closeness", "max_mcc": "mcc2", "eer": "evenness"}
            measure = merits.get(kind, kind[4:])
            candidates = [inf] * (kind == "max_accuracy") + [
                t for t in candidates if at(measure, t) is not None
            ]
            return max(candidates, key=lambda t: at(measure, t), default=None)
        bound = Fraction(text[:-1]) / 100 * (self.pos + self.neg) if "%" in text else Fraction(text)
        if kind == "top":
            return min((t for t in candidates if at("flagged", t) <= bound), default=None)
        met = [
            t
            for t in candidates
            if at(kind, t) is not None
            and (at(kind, t) <= bound if kind == "fpr" else at(kind, t) >= bound)
        ]
        if kind in ("recall", "npv"):
            return next(iter(met), None)
        return max(met, key=lambda t: at("tp", t), default=None)
