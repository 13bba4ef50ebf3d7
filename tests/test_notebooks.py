"""The library as a notebook uses it: arrays as options, tables, and figures on given axes."""

import base64
import io
import json

import nbformat
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import EXAMPLES
from matplotlib.figure import Figure
from matplotlib.image import imread
from nbclient import NotebookClient
from reference import sample
from sklearn.metrics import roc_auc_score

from rocpr_cli import InputError, UsageError, evaluate
from rocpr_cli.request.plot_kinds import PLOT_KINDS

ROWS = 300
_random = np.random.default_rng(0)
FRAME = sample(0, ROWS).assign(
    w=_random.random(ROWS),
    n=_random.integers(1, 4, ROWS),
    patient=_random.integers(60, size=ROWS),
    site=_random.choice(["eu", "us"], ROWS),
    sex=_random.integers(1, 3, ROWS),
    old=_random.random(ROWS),
)
Y, P = FRAME.label, FRAME.score
FORMS = [pd.Series, np.asarray, list, tuple, pa.array]


def numbers(report):
    return report.to_frame().select_dtypes("number")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("keyword", "column"),
    [
        ("weight", "w"),
        ("count", "n"),
        ("cluster", "patient"),
        ("by", "site"),
        ("by", "sex"),
        ("baseline", "old"),
    ],
)
def test_an_array_does_what_its_column_does(form, keyword, column):
    named = {"baseline_score" if keyword == "baseline" else keyword: column}
    expected = numbers(evaluate(FRAME, score="score", **named))
    for data in ((Y, P), (FRAME[["label", "score"]],)):
        found = numbers(evaluate(*data, **{keyword: form(FRAME[column])}))
        pd.testing.assert_frame_equal(found, expected)


def test_weights_agree_with_scikit_learn():
    expected = roc_auc_score(Y, P, sample_weight=FRAME.w)
    assert evaluate(Y, P, weight=FRAME.w)["auc"] == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("by", "first"),
    [
        (FRAME.site, "site=eu"),
        (FRAME.site.to_numpy(), "group=eu"),
        ({"region": FRAME.site.to_list()}, "region=eu"),
        (FRAME[["site", "sex"]], "site=eu,sex=1"),
        (pa.table(FRAME[["site", "sex"]]), "site=eu,sex=1"),
        ([FRAME.site.to_list(), FRAME.sex.to_numpy()], "group=eu,group_2=1"),
        (["score:0.3"], "score=..0.3"),
        ([FRAME.site, "score:0.3"], "site=eu,score=..0.3"),
        ((P > 0.3).rename("score"), "score_2=False"),
        (pd.cut(FRAME.old, [0, 0.5, 1]), "old=(0.0, 0.5]"),
    ],
)
def test_slices_are_named_after_their_arrays(by, first):
    report = evaluate(Y, P, by=by)
    assert report.results[1]["group"] == first
    assert report.results[0]["auc"] == evaluate(Y, P)["auc"]


def test_a_frames_own_column_keeps_its_name():
    report = evaluate(FRAME, score="score", by=FRAME.site)
    assert [result["group"] for result in report.results] == ["all", "site=eu", "site=us"]


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"weight": FRAME.w.to_numpy()[1:]}, InputError, "weight has 299"),
        ({"by": FRAME.sex.to_list()[1:]}, InputError, "group has 299"),
        ({"cluster": FRAME.patient[::-1]}, InputError, "different indexes"),
        ({"weight": -FRAME.w}, InputError, "0 or more"),
        ({"weight": FRAME[["w", "n"]]}, UsageError, "one array, not 2"),
        ({"baseline": FRAME.old, "unpaired": True}, UsageError, "unpaired"),
        ({"by": ["sight"]}, InputError, "no column"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(options, error, words):
    with pytest.raises(error, match=words):
        evaluate(Y, P, **options)


@pytest.mark.parametrize("options", [{"weight": FRAME.w}, {"by": [FRAME.site]}])
def test_an_array_is_not_matched_to_a_file(options):
    with pytest.raises(UsageError, match="only beside data in memory"):
        evaluate(EXAMPLES / "predictions.csv", **options)


def test_a_baseline_may_be_a_matrix_of_probabilities():
    both = np.column_stack((1 - FRAME.old, FRAME.old))
    assert evaluate(Y, P, baseline=both)["auc.baseline"] == evaluate(Y, FRAME.old)["auc"]
    labels, new, old = FRAME.n - 1, *_random.dirichlet(np.ones(3), (2, ROWS))
    paired = evaluate(labels, new, baseline=old).to_frame()["auc.baseline"]
    assert list(paired) == pytest.approx(list(evaluate(labels, old).to_frame()["auc"]))


def test_a_dict_of_models_keeps_its_order_and_takes_no_other_column():
    names = [*(f"m{number}" for number in range(1, 12)), "s", "w"]
    models = {name: _random.random(ROWS) for name in names}
    report = evaluate(Y, models, weight=FRAME.w, by=FRAME.sex)
    assert [result["score"] for result in report.results[::3]] == names


def test_a_model_of_text_is_not_hidden_by_one_with_a_longer_name():
    with pytest.raises(InputError, match="'m1'"):
        evaluate(Y, {"m1": ["x"] * ROWS, "m10": P})


def test_a_dict_may_hold_a_column_for_each_class():
    shares = _random.dirichlet(np.ones(3), ROWS)
    labels = np.array(["cat", "cattle", "dog"])[FRAME.n - 1]
    report = evaluate(labels, dict(zip(("cat", "cattle", "dog"), shares.T, strict=True)))
    assert report["top1"] == np.mean(shares.argmax(1) == FRAME.n - 1)


def test_titles_and_names_reach_tables_and_figures_but_not_json():
    report = evaluate(Y, {"a": P, "b": FRAME.old}, title="Cohort", name={"a": "New", "c": "Gone"})
    for text in (str(report), report._repr_html_()):
        assert "Cohort" in text and "New" in text
    assert report.figure("roc").get_suptitle() == "Cohort"
    assert [result["score"] for result in json.loads(report.render("json"))["results"]] == [
        "a",
        "b",
    ]
    assert "unused_option" in [warning["code"] for warning in report.warnings]


def test_html_tables_hold_text_as_text():
    report = evaluate(Y, {"<script>$a$": P, "b": FRAME.old}, require="auc>0.99", explain=True)
    page = report._repr_html_()
    assert "<script" not in page and "&lt;script&gt;$a$" in page
    assert "FAIL" in page and "pairs" in page


@pytest.mark.parametrize("kind", PLOT_KINDS)
def test_every_kind_draws_on_the_callers_axes_alone(kind):
    figure = Figure()
    left, right = figure.subplots(1, 2)
    assert evaluate(Y, FRAME.old, by=FRAME.site).figure(kind, ax=right) is figure
    figure.savefig(io.BytesIO())
    assert not left.has_data() and not left.get_title() and not figure.legends
    assert any(axes.has_data() for axes in (right, *right.child_axes))


def test_two_reports_share_axes_in_different_colours():
    axes = Figure().subplots()
    axes.set_title("Mine")
    for name, scores in (("new", P), ("old", FRAME.old)):
        evaluate(Y, {name: scores}).figure("roc", ax=axes)
    labels = [text.get_text() for text in axes.get_legend().get_texts()]
    handles = dict(zip(labels, axes.get_legend().legend_handles, strict=True))
    new, old = (next(handles[t] for t in labels if t.startswith(name)) for name in ("new", "old"))
    assert new.get_color() != old.get_color() and axes.get_title() == "Mine"
    assert len(set(labels)) == len(labels)


def test_a_real_kernel_shows_tables_and_each_figure_once():
    cells = [
        "from rocpr_cli import evaluate\nreport = evaluate(demo=True)\nreport",
        "report.figure('roc')",
        "import matplotlib.pyplot as plt\n_, ax = plt.subplots()\nreport.figure('pr', ax=ax);",
        "report.figure('calibration')",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, timeout=180).execute()
    (tables,), *figures = (
        [output["data"] for output in cell.outputs if "data" in output] for cell in notebook.cells
    )
    assert "<table" in tables["text/html"] and "0.950" in tables["text/html"]
    for (shown,) in figures:
        assert imread(io.BytesIO(base64.b64decode(shown["image/png"]))).std() > 0
