"""Asking for more output never turns a failing gate green.

Every gate here only just fails, so that the least change in its value or its p would let it pass.
"""

import numpy as np
import pandas as pd
import pytest
from conftest import write
from scipy.special import expit
from statsmodels.stats.multitest import multipletests

SLICES = ["--by shop", "--by age:40,60", "--by shop --by channel", "--by shop --min-rows 25"]
MEASURES = ["-m ks,eer", "-m brier,logloss,ece", "-m mcc.low@max_f1", "-m pauc.low@fpr=0.2,ap.se"]
POINTS = ["--at 0.3", "--at max_f1 --at recall=0.9", "--at top=10%"]
OUTPUTS = [
    *(f"-o r.{ending}" for ending in ("json", "csv", "md", "xml", "txt", "html")),
    *("--curve c.csv", "--curve c.json", "--mistakes m.csv", "--explain -o e.txt"),
]
STDOUT = ["--print rows", "--print ap,f1.low@0.4", "-f json", "-f junit", "--show", "--explain"]
DESIGNS = ["", "--weight weight", "--cluster customer", "--interval bootstrap"]
COMMON = "data.csv -l label -s score --baseline-score old --resamples 200"


class Population:
    """Random rows with two models, the new one of which can be made worse by degrees."""

    def __init__(self, seed):
        self.random = random = np.random.default_rng(seed)
        rows = random.integers(150, 300)
        label = random.random(rows) < random.uniform(0.3, 0.6)
        self.margin = random.normal(size=rows) + 2 * (label - 0.5)
        self.jitter = random.normal(scale=0.5, size=rows)
        self.frame = pd.DataFrame(
            {
                "label": label.astype(int),
                "old": expit(self.margin).round(4),
                "shop": random.choice(list("abcdef"), rows),
                "channel": random.choice(["app", "web"], rows),
                "age": random.integers(20, 80, rows),
                "weight": random.integers(1, 4, rows),
                "customer": random.integers(0, rows // 2, rows),
            }
        )

    def write(self, damage):
        margin = self.margin + self.jitter - damage * (self.frame.label - 0.5)
        write(self.frame.assign(score=expit(margin).round(4)))

    def additions(self, may_add_points=True):
        """One of each kind alone, and then one of every kind together."""
        kinds = [SLICES, MEASURES, OUTPUTS, STDOUT, *[POINTS] * may_add_points]
        picks = [[str(self.random.choice(kind)) for kind in kinds] for _ in range(2)]
        return [*picks[0], " ".join(picks[1])]


def worsen_until_it_just_fails(population, fails):
    passing, failing = -0.5, 2.0
    for _ in range(7):
        population.write(middle := (passing + failing) / 2)
        passing, failing = (passing, middle) if fails() else (middle, failing)
    population.write(failing)
    assert fails() and passing > -0.5


REQUIRED = [
    *("auc", "ap.low", "brier", "auc.delta_low", "ap.p", "auc.p_holm", "eer.high"),
    *("recall@0.5", "precision.low@fpr=0.2", "f1.delta@max_f1", "mcc.low@0.5", "recall", "f1.oob"),
]


@pytest.mark.parametrize(("seed", "name"), list(enumerate(REQUIRED * 2)))
def test_more_output_never_meets_a_bound_that_was_just_missed(rocpr, seed, name):
    population = Population(seed)
    population.write(damage=0.1)
    command = f"{COMMON} {DESIGNS[seed % len(DESIGNS)]}"
    ((value,),) = rocpr(command, "--print", name).rows
    # Missed from either side, and only on all rows, so that no slice can fail in its stead.
    gates = [f"{name}>={value + 1e-9!r} on all", f"{name}<={value - 1e-9!r} on all"]
    flags = [part for gate in gates for part in ("--require", gate)]
    for addition in ["", *population.additions(may_add_points=name not in ("recall", "f1.oob"))]:
        ran = rocpr(command, flags, addition)
        assert (ran.status, ran.err.count("failed: ")) == (1, 2), (addition, ran.err)


GUARDED = ["auc", "ap", "brier", "recall@0.5", "f1@max_f1", "logloss"]


@pytest.mark.parametrize(("seed", "name"), list(enumerate(GUARDED * 2, 100)))
def test_more_output_never_hides_a_regression_that_is_only_just_clear(rocpr, seed, name):
    population = Population(seed)
    gate = ["--no-regression", name + population.random.choice(["", " on all"])]
    command = f"{COMMON} {population.random.choice(DESIGNS)}"
    worsen_until_it_just_fails(population, lambda: rocpr(command, gate).status == 1)
    for addition in population.additions():
        ran = rocpr(command, gate, addition)
        assert ran.status == 1, (addition, ran.err)

    # The case is a telling one: adjusted together with the slices, its p would have passed.
    measure, at, point = name.partition("@")
    sliced = rocpr(command, gate, f"--by shop --print {measure}.p{at}{point}")
    p_values = [p for (p,) in sliced.rows if p is not None]
    assert sliced.status == 1
    assert p_values[0] < 0.05 < multipletests(p_values, method="holm")[1][0]


@pytest.mark.parametrize("gate", ["auc on slices", "ap on shop=a"])
def test_more_output_never_hides_a_regression_in_a_slice(rocpr, gate):
    population = Population(200)
    command = [*COMMON.split(), "--by", "shop", "--no-regression", gate]
    worsen_until_it_just_fails(population, lambda: rocpr(command).status == 1)
    for addition in [*MEASURES[:2], *POINTS[:2], *OUTPUTS, STDOUT[0]]:
        assert rocpr(command, addition).status == 1, addition


def test_figures_never_turn_a_gate_green(rocpr):
    population = Population(300)
    command = [*COMMON.split(), "--no-regression", "ap on all"]
    worsen_until_it_just_fails(population, lambda: rocpr(command).status == 1)
    assert rocpr(command, "--by shop --plot figures --plot-kind roc,slices").status == 1
