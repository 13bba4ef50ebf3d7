"""How often --find-slices reports noise, and how often it finds a planted slice.

These make the tables of `interval_coverage.py`. The peer is sliceline, if it is installed.
"""

from contextlib import suppress

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from rocpr_cli import evaluate

DRAWS, PEER_DRAWS = 500, 50  # of noise; a slice is planted in two fifths as many
DESIGNS = {
    "plain": {},
    "AUC 0.97, 10% positive": {},
    "weights": {"weight": "w"},
    "clusters of 5": {"cluster": "user"},
    "a paired baseline": {"baseline_score": "old"},
}
# By default it favours large slices; a higher alpha favours high loss.
PEERS = {"sliceline, defaults": {}, "sliceline, alpha 0.95": {"alpha": 0.95}}
FEATURES = ["device", "country", *(f"c{n}" for n in range(8)), *(f"x{n}" for n in range(9)), "day"]
PLANTED = "device=web,country=jp"


def draw(design, rows, seed, is_planted=False):
    """Twenty columns of noise. In the planted slice, of 6% of the rows, scores have no signal."""
    generator = np.random.default_rng([seed, rows])
    size = 5 if design == "clusters of 5" else 1
    auc, prevalence = (0.97, 0.1) if design.startswith("AUC") else (0.85, 0.3)

    def by_cluster(values):
        return values[: rows // size].repeat(size)

    def noise():
        return (by_cluster(generator.normal(size=rows)) + generator.normal(size=rows)) / np.sqrt(2)

    columns = {
        "device": generator.choice(["web", "ios", "android", "tv"], rows),
        "country": generator.choice(["jp", "us", "de", "br"], rows, p=[0.24, 0.36, 0.2, 0.2]),
        **{f"c{n}": generator.choice(list("abcdefghi"[: n + 2]), rows) for n in range(8)},
        **{f"x{n}": generator.lognormal(3, 1, rows).round(n % 3) for n in range(9)},
        "day": (np.datetime64("2026-01-01") + generator.integers(365, size=rows)).astype(str),
    }
    columns["x8"][generator.random(rows) < 0.1] = np.nan
    frame = pd.DataFrame({name: by_cluster(values) for name, values in columns.items()})
    label = by_cluster(generator.random(rows) < prevalence)
    is_blind = is_planted & (frame.device == "web") & (frame.country == "jp")
    shown = np.where(is_blind, generator.random(rows) < prevalence, label)
    shift, shared = np.sqrt(2) * ndtri(auc), noise()
    new, old = (
        shift * (signal - 0.5) + (shared + noise()) / np.sqrt(2) for signal in (shown, label)
    )
    log_odds = np.log(prevalence / (1 - prevalence))
    return frame.assign(
        label=label,
        score=expit(shift * new + log_odds),
        old=old,
        w=generator.lognormal(0, 0.6, rows),
        user=np.arange(rows) // size,
    )


def found_in(frame, design):
    report = evaluate(
        frame, label="label", score="score", find_slices=FEATURES, jobs=1, **DESIGNS[design]
    )
    return [result["group"] for result in report.results[1:]]


def found_by_peer(frame, options):
    """sliceline's slices of high log loss, with numbers cut into quintiles."""
    from sliceline.slicefinder import Slicefinder

    features = frame[FEATURES].assign(day=pd.to_datetime(frame.day).astype("int64"))
    for name in FEATURES[10:]:
        features[name] = pd.qcut(features[name], 5, labels=False).fillna(-1)
    losses = -np.log(np.where(frame.label, frame.score, 1 - frame.score))
    finder = Slicefinder(k=5, max_l=2, verbose=False, **options).fit(features.astype(str), losses)
    return [
        ",".join(f"{name}={value}" for name, value in zip(FEATURES, row, strict=True) if value)
        for row in finder.top_slices_
    ]


def shares(finder, design, rows, draws):
    noise = [finder(draw(design, rows, seed)) for seed in range(draws)]
    planted = [finder(draw(design, rows, seed, is_planted=True)) for seed in range(draws * 2 // 5)]
    return [
        np.mean([bool(found) for found in noise]),
        np.mean([found[:1] == [PLANTED] for found in planted]),
        np.mean([len(found) > 1 for found in planted]),
    ]


def trial(design, rows, draws=DRAWS):
    """Anything found in noise; the planted slice found first; and anything found beside it."""
    if design in DESIGNS:
        return shares(lambda frame: found_in(frame, design), design, rows, draws)
    with suppress(ImportError):
        return shares(lambda frame: found_by_peer(frame, PEERS[design]), "plain", rows, PEER_DRAWS)
    return [np.nan] * 3
