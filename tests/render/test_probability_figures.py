"""The calibration figure and the decision curve."""

import os

import numpy as np
import pandas as pd
import pytest
from conftest import write
from reference import sample
from scipy import stats
from scipy.special import expit

from rocpr_cli import evaluate


def legend_of(figure):
    return "\n".join(text.get_text() for text in figure.legends[0].get_texts())


def dots(figure):
    return figure.axes[0].lines[-1].get_xydata()[::-1].T


def rare(rows=200_000):
    generator = np.random.default_rng(0)
    p = expit(generator.normal(-9, 2.3, rows))
    return pd.DataFrame({"label": generator.random(rows) < p, "score": p})


def test_bins_hold_equal_counts_and_have_wilson_intervals():
    frame = sample(0, 1000, shift=0.6)
    report = evaluate(frame)
    figure = report.figure("calibration")
    bins = frame.groupby(pd.qcut(frame.score, 10), observed=True)
    np.testing.assert_allclose(dots(figure), [bins.score.mean(), bins.label.mean()])
    bars = np.array(figure.axes[0].collections[0].get_segments())[::-1, :, 1]
    wanted = [stats.binomtest(k, 100).proportion_ci(method="wilson") for k in bins.label.sum()]
    np.testing.assert_allclose(bars, wanted)
    asked = evaluate(frame, measure="oe,calibration_slope")
    assert (
        f"Slope {asked['calibration_slope']:.2f} ({asked['calibration_slope.low']:.2f} to"
        in legend_of(figure)
    )
    assert f"O/E {asked['oe']:.2f}" in legend_of(figure)
    assert [patch.get_data().values.sum() for patch in figure.axes[1].patches] == pytest.approx(
        [1, -1]
    )


def test_clusters_lengthen_the_bars():
    frame = sample(0, 500).assign(patient=range(500))
    plain, copies = (
        report.figure("calibration").axes[0].collections[0].get_segments()
        for report in (evaluate(frame), evaluate(pd.concat([frame] * 4), cluster="patient"))
    )
    np.testing.assert_allclose(copies, plain)


def test_a_large_tie_is_one_bin_and_the_rest_share_the_others():
    frame = sample(0, 6000)
    frame.loc[600:, "score"] = 0.001
    x, _ = dots(evaluate(frame).figure("calibration"))
    assert len(x) == 10 and x[0] == pytest.approx(0.001) and x[1] > 0.05


def test_rare_positives_get_log_axes_and_more_than_one_dot():
    report = evaluate(rare())
    figure = report.figure("calibration")
    x, y = dots(figure)
    assert (figure.axes[0].get_xscale(), figure.axes[0].get_yscale()) == ("log", "log")
    assert np.count_nonzero(x > 0.003) >= 4 and np.allclose(y[x > 0.003], x[x > 0.003], rtol=0.5)
    assert report.figure("decision").axes[0].get_xscale() == "log"


def test_the_figure_outlives_its_file():
    report = evaluate(write(sample(0, 300)))
    os.remove("data.csv")
    assert len(dots(report.figure("calibration"))[0]) == 7


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"prevalence": 0.1}], ids=str)
def test_the_decision_curve_is_net_benefit_beside_all_and_none(options):
    frame = sample(0, 400, shift=2).assign(w=[1, 3] * 200)
    report = evaluate(frame, **options)
    everyone, nobody, model = (
        line.get_xydata() for line in report.figure("decision").axes[0].lines
    )
    at, benefit = model[::37].T
    asked = evaluate(frame, at=at.tolist(), measure="net_benefit", **options)
    assert [asked[f"net_benefit@{t!r}"] for t in at.tolist()] == pytest.approx(benefit)
    assert np.interp(report["prevalence"], *everyone.T) == pytest.approx(0, abs=1e-4)
    assert not nobody[:, 1].any()


def test_the_decision_curve_stops_where_no_model_helps():
    frame = sample(0, 3000, prevalence=0.1).assign(score=lambda f: f.score / 4)
    assert 0.2 <= evaluate(frame).figure("decision").axes[0].get_xlim()[1] < 0.3


def test_other_scores_are_left_out_with_one_warning(rocpr):
    frame = sample(0, 300).assign(margin=lambda f: f.score * 9 - 4)
    ran = rocpr(write(frame), "-s score -s margin --plot p --plot-kind calibration,decision")
    assert ran.status == 0 and ran.err.count("not probabilities") == 1
