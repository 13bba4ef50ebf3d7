"""The chart of scores must show where the rows are."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.special import expit

from rocpr_cli import evaluate
from rocpr_cli.render.common.score_axis import ScoreAxis

ROWS = 20_000
_random = np.random.default_rng(0)
LABELS = _random.random(ROWS) < 0.3
_NORMAL = _random.normal(1.5 * LABELS)
SCORES = {
    "normal": _NORMAL,
    "tie": np.where(_NORMAL < 0, -5, _NORMAL),
    "infinite": np.select([_NORMAL > 2.5, _NORMAL < -2], [np.inf, -np.inf], _NORMAL),
    "five": np.clip(_NORMAL.round(), -1, 3),
    "p-values": 10 ** -np.exp(_NORMAL),
    "heavy": np.exp(3 * _NORMAL),
    "cauchy": _random.standard_cauchy(ROWS) + LABELS,
    "saturated": expit(8 * _NORMAL),
    "near one": 1 - 1e-9 * expit(-_NORMAL),
    "large": 1e12 + _NORMAL,
}


def histogram_of(scores, **options):
    return evaluate(LABELS, scores, **options).results[0].curves.histogram


@pytest.mark.parametrize("options", [{}, {"lower_is_positive": True}, {"memory": "256K"}])
@pytest.mark.parametrize("case", SCORES)
def test_each_bar_and_stem_is_the_share_of_the_rows_under_it(case, options):
    weights = np.arange(ROWS) % 3 + 0.5
    histogram = histogram_of(SCORES[case], weight=weights, **options)
    edges, ties = histogram.bars.edges, histogram.bars.ties
    for side, is_own in enumerate((LABELS, ~LABELS)):
        scores, shares = SCORES[case][is_own], weights[is_own] / weights[is_own].sum()
        assert histogram.tied[side] == pytest.approx([shares[scores == tie].sum() for tie in ties])
        is_spread = ~np.isin(scores, ties)
        scores, shares = scores[is_spread], shares[is_spread]
        if "lower_is_positive" in options:
            inside = np.histogram(-scores, -edges[::-1], weights=shares)[0][::-1]
        else:
            inside = np.histogram(scores, edges, weights=shares)[0]
        below, above = shares[scores < edges[0]].sum(), shares[scores > edges[-1]].sum()
        assert histogram.binned[side] == pytest.approx([below, *inside, above], abs=1e-9)


def test_a_large_tie_is_a_stem_with_nothing_beside_it():
    histogram = histogram_of(SCORES["tie"])
    assert list(histogram.bars.ties) == [-5]
    assert not histogram.binned[:, 1:-1][:, histogram.bars.edges[1:] < 0].any()


def test_few_distinct_scores_are_stems_alone():
    histogram = histogram_of(SCORES["five"])
    assert list(histogram.bars.ties) == [-1, 0, 1, 2, 3] and not histogram.binned.any()


def test_infinity_stands_apart_under_its_own_name():
    axis = ScoreAxis(histogram_of(SCORES["infinite"]))
    ticks = axis.ticks(40)
    assert "inf" in ticks[0].label and "inf" in ticks[-1].label and len(axis.breaks()) == 2
    assert axis.places(np.array([np.inf])) > axis.breaks()[1] > axis.edges[-1]


@pytest.mark.parametrize("case", ["p-values", "heavy", "cauchy", "saturated"])
def test_skewed_scores_do_not_collapse_into_one_bar(case):
    histogram = histogram_of(SCORES[case])
    assert histogram.binned.max(1).min() < 0.3 and histogram.bars.scale.kind != "linear"


@pytest.mark.parametrize("case", SCORES)
def test_tick_labels_differ_and_do_not_touch(case):
    figure = evaluate(LABELS, SCORES[case]).figure("scores")
    labels = figure.axes[0].get_xticklabels()
    boxes = [label.get_window_extent() for label in labels]
    assert len({label.get_text() for label in labels}) == len(labels) > 1
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))
