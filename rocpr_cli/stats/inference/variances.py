"""Variances from each row's influence, for paired rows and for clusters.

With G clusters the sum of squares is scaled by G / (G - 1), as in ssc of the R package fixest.
"""

import numpy as np

from rocpr_cli.request.measures import MEASURES
from rocpr_cli.stats.core.rows import SlicedRows
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.core.sums import Totals
from rocpr_cli.stats.inference.influence import Influence
from rocpr_cli.stats.inference.intervals import quantile
from rocpr_cli.stats.inference.wilson import DesignEffects, normal_quantile


def pooled_variance(effects: Array, rows: SlicedRows) -> Array:
    """The variance that these effects imply, with no regard to class."""
    if rows.rows.clusters is None:
        return rows.by_slice(rows.times_square(np.square(effects)))
    squares = rows.over_clusters(np.square(rows.by_cluster(effects)))
    count = rows.over_clusters()
    return np.where(count > 1, squares * count / (count - 1), np.nan)


def variance_of(effects: Array, rows: SlicedRows, influence: Influence, totals: Totals) -> Array:
    """Likewise for one class against another: of one model's effects, or the differences of two."""
    if rows.rows.clusters is not None:
        return np.where(
            np.minimum(*count_clusters(rows)) > 1, pooled_variance(effects, rows), np.nan
        )
    squares = rows.times_square(np.square(effects))
    pos, neg = rows.by_class_and_slice(squares)
    variance = pos * influence.correction(totals.pos.rows)
    variance += neg * influence.correction(totals.neg.rows)
    return np.where(np.minimum(totals.pos.rows, totals.neg.rows) > 1, variance, np.nan)


def count_clusters(rows: SlicedRows) -> list[Array]:
    """How many clusters hold positives, and how many negatives."""
    return [rows.over_clusters(mass > 0) for mass in rows.cluster_masses]


def effective_clusters(rows: SlicedRows) -> list[Array]:
    """By class, how many equal clusters the rows are worth: Kish's formula over clusters."""
    return [
        rows.over_clusters(mass) ** 2 / np.maximum(rows.over_clusters(mass**2), 1e-300)
        for mass in rows.cluster_masses
    ]


def design_effects(
    rows: SlicedRows, flagged: Array, measure: str, confidence: float
) -> DesignEffects:
    """How much clusters inflate the variance of the rates at a threshold."""
    positive = rows.rows.positive
    cells = {
        "tp": positive & flagged,
        "fp": ~positive & flagged,
        "fn": positive & ~flagged,
        "tn": ~positive & ~flagged,
    }
    pos = design_effect(rows, cells["tp"], cells["fn"], confidence)
    neg = design_effect(rows, cells["fp"], cells["tn"], confidence)
    if (rate := MEASURES[measure].rate) is None:
        return DesignEffects(pos, neg)
    hits = np.logical_or.reduce([cells[cell] for cell in rate.hits])
    misses = np.logical_or.reduce([cells[cell] for cell in rate.misses])
    return DesignEffects(pos, neg, design_effect(rows, hits, misses, confidence))


def design_effect(rows: SlicedRows, hits: Array, misses: Array, confidence: float | None) -> Array:
    """The variance of a rate by the jackknife over clusters, against that of independent rows.

    Given a level, it also holds the square of Student's t over the normal quantile, as in Korn and
    Graubard's (1998) effective sample size. At the worst, a cluster is worth one row.
    """
    slices, _ = rows.cluster_places
    own_hits, own_mass = rows.by_cluster(hits), rows.by_cluster(hits | misses)
    mass, hit_mass = rows.over_clusters(own_mass), rows.over_clusters(own_hits)
    hit_square, miss_square = (rows.by_slice(rows.times_square(one)) for one in (hits, misses))
    rate, count = hit_mass / mass, rows.over_clusters(own_mass > 0)
    without_each = (own_hits - rate[slices] * own_mass) / (mass[slices] - own_mass)
    jackknife = rows.over_clusters(without_each**2) * (count - 1) / count
    independent = ((1 - rate) ** 2 * hit_square + rate**2 * miss_square) / mass**2
    effect = np.maximum(jackknife / independent, 1)
    cluster_square = rows.over_clusters(own_mass**2)
    if confidence is not None:
        # The variance rests on the clusters that hold the rarer outcome.
        spread_over = (
            rows.over_clusters(own) ** 2 / rows.over_clusters(own**2)
            for own in (own_hits, own_mass - own_hits)
        )
        freedom = np.fmax(np.minimum(*spread_over) - 1, 1)
        effect *= (quantile(confidence, freedom) / normal_quantile(confidence)) ** 2
    # With one outcome or one cluster there is nothing to measure.
    is_measured = (hit_square > 0) & (miss_square > 0) & (count > 1)
    worst = cluster_square / (hit_square + miss_square)
    capped: Array = np.fmax(np.where(is_measured, np.fmin(effect, worst), worst), 1)
    return capped
