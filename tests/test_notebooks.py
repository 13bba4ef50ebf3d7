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
from matplotlib.colors import same_color
from matplotlib.figure import Figure
from matplotlib.image import imread
from nbclient import NotebookClient
from reference import sample
from sklearn.metrics import roc_auc_score

from rocpr_cli import InputError, UsageError, evaluate
from rocpr_cli.request.outputs import PLOT_KINDS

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
        ({"weight": 2}, UsageError, "an item for each row"),
        ({"weight": iter(FRAME.w)}, UsageError, "cannot take"),
        ({"tune_on": FRAME}, UsageError, "cannot take a DataFrame"),
        ({"baseline": evaluate(Y, P)}, UsageError, "cannot take a Report"),
        ({"show": True}, UsageError, "methods"),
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


@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize(
    "names",
    [("seed=0", "seed=1"), ("C=0.1", "C=10"), ("bias=False", "bias=True"), ("a=0", "a=.5", "a=1")],
)
def test_models_named_for_their_settings_are_no_classes(names, logits):
    columns = (4 * scores - 2 if logits else scores for scores in (P, FRAME.old, FRAME.w))
    models = dict(zip(names, columns, strict=False))
    found = [result["auc"] for result in evaluate(Y, models, logits=logits).results]
    assert found == pytest.approx([roc_auc_score(Y, scores) for scores in models.values()])


@pytest.mark.parametrize("stem", ["sick", "P(y", "class"])
def test_equations_that_add_up_are_classes(stem):
    assert evaluate(Y, {f"{stem}=0": 1 - P, f"{stem}=1": P})["auc"] == evaluate(Y, P)["auc"]


@pytest.mark.parametrize("name", ["class", "target", 2])
def test_an_array_of_slices_is_never_the_label_or_a_position(name):
    frame = pd.DataFrame({"sick": Y, "risk": P})
    report = evaluate(frame, score=2, by=(FRAME.sex - 1).rename(name))
    assert report.results[0]["auc"] == evaluate(Y, P)["auc"]


def test_a_baseline_may_name_its_classes():
    names = ["ant", "bee", "cat"]
    new, old = (pd.DataFrame(_random.dirichlet(np.ones(3), ROWS), columns=names) for _ in "ab")
    labels = np.array(names)[FRAME.n - 1]
    paired = evaluate(labels, new, baseline=old[names[::-1]]).to_frame()["auc.baseline"]
    assert list(paired) == pytest.approx(list(evaluate(labels, old).to_frame()["auc"]))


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
    assert len(set(labels)) == len(labels) and not axes.texts


def test_a_curve_takes_a_colour_that_the_callers_lines_lack():
    axes = Figure().subplots()
    (own,) = axes.plot([0, 1], [0, 1])
    evaluate(Y, P).figure(ax=axes)
    assert not any(same_color(own.get_color(), line.get_color()) for line in axes.lines[1:])


def test_a_second_report_leaves_the_first_in_view():
    axes = Figure().subplots()
    evaluate(Y, P).figure("decision", ax=axes)
    before = axes.viewLim.frozen()
    evaluate(Y * (FRAME.w < 0.3), P / 6).figure("decision", ax=axes)
    assert all(axes.viewLim.contains(*corner) for corner in before.corners())


@pytest.mark.parametrize(("first", "second"), [("confusion",) * 2, ("scores",) * 2, ("roc", "pr")])
def test_figures_that_cannot_be_read_together_are_not_overlaid(first, second):
    axes, report = Figure().subplots(), evaluate(Y, P)
    report.figure(first, ax=axes)
    with pytest.raises(UsageError, match="axes"):
        report.figure(second, ax=axes)
    axes.clear()
    assert report.figure(second, ax=axes) is axes.figure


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
