"""A seeded simulation of how often 95% intervals cover, and how often tests raise a false alarm.

`python interval_coverage.py [TABLE ...]` prints the tables of docs/, or some of them by name.
The truth for a measure at a chosen point is the population's value at the sample's threshold.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import populations
import run_coverage
import search_coverage
from populations import CLUSTERS, PLAIN, WEIGHTS, Population, truth_of
from scipy.special import ndtri

from rocpr_cli import evaluate

DRAWS, RESAMPLES = 1000, 500
POSITIVES = (15, 50, 200)
PREVALENCE = PLAIN.prevalence
AT_FIXED = ("recall", "specificity", "precision", "npv", "lr_pos", "lr_neg", "dor")
BOUNDS = ("recall=0.95", "specificity=0.95", "precision=0.5", "npv=0.95")
CALIBRATION = ("ece", "oe", "calibration_slope", "calibration_intercept", "ne")
AT_CHOSEN = (
    *(f"{name}@youden" for name in ("j", "recall", "specificity", "precision", "lr_pos", "dor")),
    *("f1@max_f1", "recall@fpr=0.05", "specificity@recall=0.9", "threshold@youden"),
)
PAIRED = ("auc", "ap", "j@youden", "f1@max_f1")
SLICE_ALARMS = ("`auc`", "`ap`", "`recall`", "`auc`, one slice", "A mark", "They differ")


def with_field(name, field):
    measure, at, point = name.partition("@")
    return f"{measure}.{field}{at}{point}"


def shift_for(auc):
    return Population("", auc).shift


def scored(population, positives, names, field="low", draws=DRAWS, **options):
    """A row for each draw. They are scored as slices, a million rows or so at a time."""
    rows = population.draws(positives, draws)
    options = {"score": "score", "resamples": RESAMPLES, **population.options, **options}
    options["measure"] = [with_field(name, field) for name in names]
    parts = rows.groupby(rows.draw // (1 + draws * 10**6 // len(rows)))
    reports = (evaluate(part, label="label", by="draw", jobs=1, **options) for _, part in parts)
    return pd.concat([report.to_frame().iloc[1:] for report in reports])


def covered(results, name, truth):
    """Among the draws that have an interval."""
    low, high = (results[with_field(name, field)].to_numpy(float) for field in ("low", "high"))
    has_interval = ~np.isnan(low + truth) | ~np.isnan(high + truth)
    return ((low <= truth) & (truth <= high))[has_interval].mean() if has_interval.any() else np.nan


def analytic(population, positives):
    """Rates and ratios are taken at two thresholds, and the worse counts."""
    truth, cuts = truth_of(population), (round(population.shift / 2, 3), round(ndtri(0.97), 3))
    fixed = [f"{name}@{cut}" for name in AT_FIXED for cut in cuts]
    results = scored(population, positives, ["auc", "ap", *fixed])
    return [
        *(covered(results, name, value) for name, value in truth.areas().items()),
        *(min(covered(results, f"{n}@{c}", truth.at(c)[n]) for c in cuts) for n in AT_FIXED),
    ]


def thresholds(population, positives):
    truth = truth_of(population)
    # A bound that flagging everything meets, or flagging next to nothing, picks no threshold.
    bounds = [b for b in BOUNDS if b != "npv=0.95" or truth.prevalence > 0.05]
    results = scored(population, positives, [f"threshold@{bound}" for bound in bounds])
    return [
        covered(results, f"threshold@{b}", truth.threshold(b)) if b in bounds else np.nan
        for b in BOUNDS
    ]


def calibration(population, positives):
    results = scored(population, positives, CALIBRATION, score="p")
    truths = truth_of(population).calibration()
    if (population.sharpness, population.bias, population.spread) == (1, 0, 1):
        truths["ece"] = 0
    return [covered(results, name, truths[name]) for name in CALIBRATION]


def chosen(population, positives):
    points = ["youden", "max_f1", "fpr=0.05", "recall=0.9"]
    results, truth = scored(population, positives, AT_CHOSEN, at=points), truth_of(population)
    shares = []
    for name in AT_CHOSEN[:-1]:
        measure, _, point = name.partition("@")
        shares.append(covered(results, name, truth.at(results[f"threshold@{point}"])[measure]))
    return [*shares, covered(results, AT_CHOSEN[-1], truth.youden())]


def alarms(population, positives):
    results = scored(population, positives, PAIRED, "p", baseline_score="old")
    return [(results[with_field(name, "p")] < 0.05).mean() for name in PAIRED]


def false_proofs(population, positives):
    """Scores are noise, so J is 0, and precision is the prevalence at every threshold."""
    floor = f"threshold@precision.low={population.prevalence + 0.001:.3f}"
    results = scored(population, positives, ["j"], at=["youden", floor.partition("@")[2]])
    return [(results["j.low@youden"] > 0).mean(), results[floor].notna().mean()]


def identical_slices(task):
    """Whether any of the ways of calling a slice worse, or the slices different, does so."""
    (slices, positives, auc), seed = task
    generator = np.random.default_rng([seed, slices, positives])
    rows = slices * round(positives / PREVALENCE)
    label = generator.random(rows) < PREVALENCE
    data = {
        "label": label,
        "score": shift_for(auc) * label + generator.normal(size=rows),
        "site": np.arange(rows) % slices,
    }
    options = {"by": "site", "at": shift_for(auc) / 2, "no_regression": "auc,ap,recall", "jobs": 1}
    rest, first = (evaluate(data, baseline_slice=base, **options) for base in ("rest", "site=0"))
    plain = evaluate(data, by="site", jobs=1)
    line = plain.render("markdown").partition("lowest AUC first")[2].partition("|")[0]
    alarms = alarms_of(rest)
    return [
        *(name in alarms for name in ("auc", "ap", "recall")),
        "auc" in alarms_of(first),
        "clearly worse" in line,
        "by more than chance" in line,
    ]


def alarms_of(report):
    """The measures found worse. A slice too small for a test fails too, but is no false alarm."""
    failed = () if report.passed else (check for check in report.checks if not check["passed"])
    return {check["name"].partition("@")[0] for check in failed if check["p_holm"] is not None}


def equal_models(task):
    (models, positives, auc), seed = task
    generator = np.random.default_rng([seed, models, positives])
    rows = round(positives / PREVALENCE)
    label = generator.random(rows) < PREVALENCE
    noise = (generator.normal(size=rows) + generator.normal(size=(models, rows))) / np.sqrt(2)
    scores = {f"model {index}": shift_for(auc) * label + own for index, own in enumerate(noise)}
    report = evaluate(label, scores, against_best=True, no_regression="auc,ap", jobs=1)
    return [name in alarms_of(report) for name in ("auc", "ap")]


def over_seeds(trial, *setting):
    return np.mean([trial((setting, seed)) for seed in range(DRAWS)], axis=0)


def lowest_over_sizes(trial, population):
    return np.fmin.reduce([trial(population, positives) for positives in POSITIVES])


def by_size(trial, names, designs):
    columns = ["Design", "Positives", *map("`{}`".format, names)]
    return trial, columns, list(product(designs, POSITIVES))


def by_design(trial, names, designs):
    columns = ["Design", *map("`{}`".format, names)]
    return partial(lowest_over_sizes, trial), columns, [(design,) for design in designs]


TABLES = {
    "analytic": by_design(analytic, ("auc", "ap", *AT_FIXED), populations.RANKED),
    "thresholds": by_design(thresholds, BOUNDS, populations.RANKED),
    "calibration": by_design(calibration, CALIBRATION, populations.PROBABLE),
    "chosen": by_design(chosen, AT_CHOSEN, populations.RESAMPLED),
    "paired": by_size(alarms, PAIRED, (PLAIN, WEIGHTS, CLUSTERS)),
    "noise": by_size(false_proofs, ("j.low>0", "precision.low="), populations.NOISE),
    "slices": (
        partial(over_seeds, identical_slices),
        ("Slices", "Positives", "True AUC", *SLICE_ALARMS),
        list(product((2, 20, 200), (10, 50), (0.7, 0.9))),
    ),
    "best": (
        partial(over_seeds, equal_models),
        ("Models", "Positives", "True AUC", "`auc`", "`ap`"),
        list(product((5, 40), (20, 100), [0.85])),
    ),
    "runs": (
        run_coverage.over_runs,
        ("Runs", "In skill", "Positives", *run_coverage.RUN_COLUMNS * 2, "One run"),
        list(product((2, 3, 5, 10), run_coverage.SKILL_SD, (30, 200))),
    ),
    "search": (
        search_coverage.trial,
        ("Design", "Rows", "Noise reported", "Planted, first", "More than one"),
        [
            *product(["plain"], (500, 2000, 5000)),
            *product(list(search_coverage.DESIGNS)[1:], (500, 5000)),
            *product(search_coverage.PEERS, (500, 5000)),
        ],
    ),
    "folds": (
        run_coverage.over_folds,
        ("Rows", "Folds", "Repeats", "Covered", "False alarms", "Pooled"),
        [(rows, *design) for rows in (200, 1000) for design in ((3, 1), (5, 1), (10, 1), (5, 3))],
    ),
}


def main(names):
    with ProcessPoolExecutor() as pool:
        for name in names or TABLES:
            trial, columns, settings = TABLES[name]
            print(f"\n{name}, %\n\n| {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) - 1)}")
            found = pool.map(trial, *zip(*settings, strict=True))
            for setting, shares in zip(settings, found, strict=True):
                keys = (one.title if isinstance(one, Population) else str(one) for one in setting)
                cells = ("" if np.isnan(share) else f"{100 * share:.1f}" for share in shares)
                print(f"| {' | '.join((*keys, *cells))} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
