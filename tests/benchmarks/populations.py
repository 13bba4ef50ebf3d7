"""The populations that the coverage simulation samples, and their true values.

A true value is that of two million rows, worked out here without rocpr.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

LARGE = 2_000_000


class Population(NamedTuple):
    """Normal scores. The positives' are shifted so that, before any other trait, AUC is `auc`."""

    title: str
    auc: float
    spread: float = 1  # of the positives, where the negatives' is 1
    hidden: float = 0  # the share of positives that score like negatives
    step: float = 0  # scores are rounded to multiples of this
    prevalence: float = 0.2
    reweighted: float | None = None  # --prevalence
    is_weighted: bool = False
    cluster_rows: int = 1  # they share their class, and half of their variance
    sites: int = 0  # clusters of log-normal size and mixed class, sharing a fifth of the variance
    sharpness: float = 1  # a factor on the log-odds, and a term added to them
    bias: float = 0

    @property
    def shift(self):
        return np.hypot(1, self.spread) * ndtri(self.auc)

    @property
    def options(self):
        is_clustered = self.sites or self.cluster_rows > 1
        given = {"weight": self.is_weighted and "w", "cluster": is_clustered and "c"}
        return {k: v for k, v in (given | {"prevalence": self.reweighted}).items() if v}

    def draw(self, positives, generator, sites=None):
        """`old` is an equally good model, whose errors correlate with those of `score` at 0.5."""
        rows, size = round(positives / self.prevalence), self.cluster_rows
        cluster, shared = np.arange(rows) // size, 0.5
        if self.sites:
            sizes = generator.lognormal(0, 0.8, sites or self.sites)
            cluster, shared = generator.choice(len(sizes), rows, p=sizes / sizes.sum()), 0.2
        label = np.arange(rows) < positives
        while not self.reweighted:
            label = np.repeat(generator.random(rows // size) < self.prevalence, size)
            if min(label.sum(), (~label).sum()) >= 2 * size:
                break

        def noise():
            # A site moves its two classes apart or together, as well as up or down.
            common = generator.normal(size=(cluster.max() + 1, 2))[cluster, label.astype(int)]
            return shared**0.5 * common + (1 - shared) ** 0.5 * generator.normal(size=rows)

        both, stands_out = noise(), label & (generator.random(rows) >= self.hidden)
        errors = ((both + noise()) / np.sqrt(2) for _ in range(2))
        new, old = (np.where(stands_out, self.shift + self.spread * one, one) for one in errors)
        if self.step:
            new, old = (np.round(one / self.step) * self.step for one in (new, old))
        weights = generator.lognormal(0, 0.6, rows)
        columns = {"label": label, "score": new, "old": old, "w": weights, "c": cluster}
        return pd.DataFrame(columns | {"p": self.probability(new)})

    def probability(self, score):
        """Calibrated where the spreads are equal, until `sharpness` and `bias` spoil it."""
        log_odds = logit(self.reweighted or self.prevalence) + self.shift * (score - self.shift / 2)
        return expit(self.sharpness * log_odds + self.bias)

    def draws(self, positives, count):
        """Samples in one table, to be scored as slices."""
        generator = np.random.default_rng([positives, *self.title.encode()])
        samples = (self.draw(positives, generator).assign(draw=index) for index in range(count))
        return pd.concat(samples, ignore_index=True)


class Truth:
    def __init__(self, population):
        even = population._replace(prevalence=0.5, reweighted=population.prevalence)
        rows = even.draw(LARGE // 2, np.random.default_rng(0), sites=LARGE // 4)
        self.prevalence = population.reweighted or population.prevalence
        self.label, self.score = rows.label.to_numpy(), rows.score.to_numpy()
        self.weights = np.where(self.label, self.prevalence, 1 - self.prevalence)
        self.probability = population.probability(self.score)
        self.classes = np.sort(self.score[self.label]), np.sort(self.score[~self.label])

    def areas(self):
        scored = {"y_true": self.label, "y_score": self.score, "sample_weight": self.weights}
        return {"auc": roc_auc_score(**scored), "ap": average_precision_score(**scored)}

    def at(self, threshold):
        tpr, fpr = (1 - own.searchsorted(threshold) / len(own) for own in self.classes)
        tp, fp = self.prevalence * tpr, (1 - self.prevalence) * fpr
        fn, tn = self.prevalence - tp, 1 - self.prevalence - fp
        with np.errstate(all="ignore"):
            return {
                "recall": tpr,
                "specificity": 1 - fpr,
                "precision": tp / (tp + fp),
                "npv": tn / (tn + fn),
                "j": tpr - fpr,
                "f1": 2 * tp / (2 * tp + fp + fn),
                "lr_pos": tpr / fpr,
                "lr_neg": (1 - tpr) / (1 - fpr),
                "dor": tp * tn / (fp * fn),
            }

    def threshold(self, point):
        """The one that a bound on a rate picks, or NaN if none meets it."""
        rate, _, bound = point.partition("=")
        candidates = np.unique(self.score)
        meeting = candidates[self.at(candidates)[rate] >= float(bound)]
        if not len(meeting):
            return np.nan
        return meeting[-1] if rate in ("recall", "npv") else meeting[0]

    def youden(self):
        candidates = np.unique(self.score)
        return candidates[self.at(candidates)["j"].argmax()]

    def calibration(self):
        label, p, weights = self.label, self.probability, self.weights
        log_odds, intercept = logit(p), 0
        for _ in range(30):
            fitted = expit(log_odds + intercept)
            step = weights @ (label - fitted) / (weights @ (fitted * (1 - fitted)))
            intercept += np.clip(step, -1, 1)
        line = LogisticRegression(C=np.inf, tol=1e-8).fit(log_odds[:, None], label, weights)
        gaps = np.bincount((p * 10).astype(int), weights * (label - p))
        constant = np.full(len(p), self.prevalence)
        losses = [log_loss(label, one, sample_weight=weights) for one in (p, constant)]
        return {
            "ece": abs(gaps).sum() / weights.sum(),
            "oe": weights @ label / (weights @ p),
            "calibration_slope": line.coef_.item(),
            "calibration_intercept": intercept,
            "ne": losses[0] / losses[1],
        }


@lru_cache(maxsize=1)
def truth_of(population):
    return Truth(population)


PLAIN = Population("normal", 0.85)
WEIGHTS = Population("weights", 0.85, is_weighted=True)
CLUSTERS = Population("clusters of 5", 0.85, cluster_rows=5)
RARE = Population("1% prevalence", 0.9, prevalence=0.01)
REWEIGHTED = Population("`--prevalence 2%`", 0.9, reweighted=0.02)
SITES = Population("30 uneven sites", 0.85, sites=30)
RANKED = [
    Population("normal, AUC 0.7", 0.7),
    Population("normal, AUC 0.95", 0.95),
    Population("normal, AUC 0.99", 0.99),
    Population("2× spread, AUC 0.95", 0.95, spread=2),
    Population("3× spread, AUC 0.99", 0.99, spread=3),
    Population("⅓ spread, AUC 0.95", 0.95, spread=1 / 3),
    Population("two kinds", 0.99, hidden=0.1),
    Population("heavy ties", 0.9, step=1.5),
    RARE,
    REWEIGHTED,
    WEIGHTS,
    CLUSTERS,
    Population("10 uneven sites", 0.85, sites=10),
    SITES,
]
PROBABLE = [
    PLAIN._replace(title="calibrated"),
    Population("calibrated, AUC 0.7", 0.7),
    Population("calibrated, AUC 0.97", 0.97),
    Population("overconfident", 0.85, sharpness=2),
    Population("underconfident", 0.85, sharpness=0.5),
    Population("odds a third too low", 0.85, bias=-0.4),
    Population("2× spread", 0.85, spread=2),
    RARE,
    RARE._replace(title="1%, odds a tenth", bias=-2.3),
    REWEIGHTED,
    WEIGHTS,
    CLUSTERS,
    SITES,
]
RESAMPLED = [PLAIN, RANKED[3], RANKED[7], WEIGHTS, SITES]
NOISE = [Population(f"{share:.0%} positive", 0.5, prevalence=share) for share in (0.05, 0.2, 0.8)]
