"""Simulated training runs and real cross-validation, for the tables of `interval_coverage.py`.

Each draw of a test set is scored as one slice. Two recipes, `score` and `old`, are equally good.
"""

import numpy as np
import pandas as pd
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import ndtr, ndtri
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold

from rocpr_cli import evaluate

PREVALENCE = 0.2
SHIFT = np.sqrt(2) * ndtri(0.85)  # between the classes' scores, for an AUC of 0.85
CUT = round(SHIFT / 2, 3)
SKILL_SD = {"alike": 0, "differ": 0.15}  # of a run's shift; 0.15 moves its AUC by about 0.025
RUN_NAMES = ("auc{}", "ap{}", f"recall{{}}@{CUT}", "eer{}")
RUN_COLUMNS = ("`auc`", "`ap`", "`recall`", "`eer`")
FEATURES = 10  # for each of the two recipes


def true_means(skill_sd):
    """The values of RUN_NAMES in the population, averaged over all possible runs."""
    nodes, weights = hermegauss(21)
    shifts = SHIFT + skill_sd * nodes
    recall = (np.arange(20_000) + 0.5) / 20_000
    fpr = ndtr(ndtri(recall) - shifts[:, None])
    precision = PREVALENCE * recall / (PREVALENCE * recall + (1 - PREVALENCE) * fpr)
    by_shift = ndtr(shifts / np.sqrt(2)), precision.mean(1), ndtr(shifts - CUT), ndtr(-shifts / 2)
    return [np.average(values, weights=weights) for values in by_shift]


def draw_runs(runs, skill_sd, positives, seed):
    """Half of a score's variance is the row's own, 30% the recipe's on it, and 20% the run's."""
    generator = np.random.default_rng([seed, runs, positives])
    rows = round(positives / PREVALENCE)
    label, hardness = generator.random(rows) < PREVALENCE, generator.normal(size=rows)

    def recipe():
        shifts = generator.normal(SHIFT, skill_sd, (runs, 1))
        noise = 0.3**0.5 * generator.normal(size=rows) + 0.2**0.5 * generator.normal(
            size=(runs, rows)
        )
        return (shifts * label + 0.5**0.5 * hardness + noise).ravel()

    columns = {"label": np.tile(label, runs), "score": recipe(), "old": recipe()}
    return pd.DataFrame({**columns, "seed": np.arange(runs).repeat(rows), "draw": seed})


def results_of(draws, **options):
    options |= {"score": "score", "baseline_score": "old", "by": "draw", "jobs": 1}
    return evaluate(pd.concat(draws), label="label", **options).to_frame().iloc[1:]


def share_covered(results, name, truth):
    return (
        (results[name.format(".low")] <= truth) & (truth <= results[name.format(".high")])
    ).mean()


def over_runs(runs, skill, positives, draws=1000, names=RUN_NAMES):
    """Coverage and false alarms for each name, and those of AUC with one run of each recipe."""
    frames = [draw_runs(runs, SKILL_SD[skill], positives, seed) for seed in range(draws)]
    measures = [name.format(field) for name in names for field in (".low", ".p")]
    results = pd.concat(
        results_of(frames[start : start + 200], runs="seed", measure=measures, resamples=100)
        for start in range(0, draws, 200)
    )
    one_run = results_of([frame[frame.seed == 0].drop(columns="seed") for frame in frames])
    truths = zip(names, true_means(SKILL_SD[skill]), strict=False)
    return [
        *(share_covered(results, name, truth) for name, truth in truths),
        *((results[name.format(".p")] < 0.05).mean() for name in names),
        (one_run["auc.p"] < 0.05).mean(),
    ]


def cross_validate(rows, folds, repeats, seed):
    """Out-of-fold scores of two logistic regressions, and the true AUC of each fold's first."""
    generator = np.random.default_rng([seed, rows])
    label = generator.random(rows) < PREVALENCE
    means = np.full(FEATURES, SHIFT / np.sqrt(FEATURES))
    noise = generator.normal(size=(3, rows, FEATURES))
    features = label[:, None] * means + (noise[0] + noise[1:]) / np.sqrt(2)
    splits = RepeatedStratifiedKFold(n_splits=folds, n_repeats=repeats, random_state=seed)
    frames, aucs = [], []
    for index, (train, test) in enumerate(splits.split(label, label)):
        new, old = (
            LogisticRegression(solver="liblinear").fit(x[train], label[train]) for x in features
        )
        scores = {
            "score": features[0][test] @ new.coef_[0],
            "old": features[1][test] @ old.coef_[0],
        }
        numbers = {"repeat": index // folds, "fold": index % folds, "draw": seed}
        frames.append(pd.DataFrame({"label": label[test], **scores, **numbers}))
        aucs.append(ndtr(new.coef_[0] @ means / np.linalg.norm(new.coef_) / np.sqrt(2)))
    return pd.concat(frames), np.mean(aucs)


def over_folds(rows, folds, repeats, draws=1000):
    """Coverage of the mean AUC, its false alarms, and those of one repeat's pooled rows."""
    frames, aucs = zip(
        *(cross_validate(rows, folds, repeats, seed) for seed in range(draws)), strict=True
    )
    results = results_of(frames, folds="fold", runs="repeat")
    pooled = results_of(
        [frame[frame.repeat == 0].drop(columns=["repeat", "fold"]) for frame in frames]
    )
    return [
        share_covered(results, "auc{}", np.mean(aucs)),
        (results["auc.p"] < 0.05).mean(),
        (pooled["auc.p"] < 0.05).mean(),
    ]
