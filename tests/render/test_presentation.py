"""Titles, names, style sheets, and what a figure for a paper needs."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import EXAMPLES, write
from matplotlib.colors import to_hex
from matplotlib.image import imread
from reference import sample
from sklearn.metrics import roc_auc_score

from rocpr_cli import evaluate

NEW, OLD = EXAMPLES / "predictions.csv", EXAMPLES / "baseline.csv"
NAMING = ["--title", "Held-out <cohort> $1$", "--name", "forest_prob=Last release"]


def svg_texts(path):
    return [node.text for node in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def legend_of(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_people_see_the_title_and_names(rocpr):
    ran = rocpr("--demo --plot p --plot-format svg -o r.html -o r.md", NAMING)
    for text in (ran.out, Path("r.html").read_text("utf-8"), Path("r.md").read_text("utf-8")):
        assert "Held-out" in text and "Last release" in text
    texts = svg_texts("p/roc.svg")
    assert NAMING[1] in texts and any(text.startswith("Last release: AUC") for text in texts)


@pytest.mark.parametrize("output", ["-f csv", "-f json", "-f junit", "--print score,auc"])
def test_programs_see_neither(rocpr, output):
    assert rocpr("--demo -o r.txt", output, NAMING).out == rocpr("--demo", output).out


def test_an_empty_title_leaves_a_figure_with_none():
    assert evaluate(NEW, title="").figure().get_suptitle() == ""


def test_a_file_takes_a_name_and_a_name_of_nothing_is_warned_of(rocpr):
    ran = rocpr(NEW, OLD, "--name baseline.csv=Before --name nothing=Else")
    assert "Before" in ran.out and "nothing=Else" in ran.err
    assert rocpr(NEW, "--name score").refused("--name")


def test_a_style_sheet_sets_size_resolution_fonts_and_colours(rocpr):
    sheet = write(
        "figure.figsize: 3.5, 3\nsavefig.dpi: 200\nfont.family: DejaVu Serif\n"
        "axes.prop_cycle: cycler(color=['aa0011'])\n",
        "journal.mplstyle",
    )
    assert rocpr(NEW, "--plot p --plot-kind all --plot-style", sheet).status == 0
    assert {imread(path).shape[:2] for path in Path("p").iterdir()} == {(600, 700)}
    axes = evaluate(NEW, plot_style=sheet).figure().axes[0]
    curve = max(axes.lines, key=lambda line: len(line.get_xdata()))
    assert to_hex(curve.get_color()) == "#aa0011"
    assert axes.xaxis.label.get_fontfamily() == ["DejaVu Serif"]


def test_a_faulty_style_sheet_is_named(rocpr):
    assert rocpr(NEW, "--plot p --plot-style gone.mplstyle").refused("gone.mplstyle")
    assert rocpr(NEW, "--plot p --plot-style", OLD).refused("not a matplotlib style sheet")
    sheet = write("font.size: 9\nfigure.figsiz: 3, 3\ntext.usetex: True\n", "s.mplstyle")
    ran = rocpr(NEW, "--plot p --plot-style", sheet)
    assert ran.status == 0 and "figsiz" in ran.err and "usetex" in ran.err


def test_a_folder_named_like_a_picture_is_warned_of(rocpr):
    ran = rocpr(NEW, "--plot fig.pdf")
    assert "--plot-format pdf" in ran.err and "roc.png" in os.listdir("fig.pdf")


def test_all_kinds_are_those_that_apply(rocpr):
    frame = sample(0, 200)
    ran = rocpr(write(frame.assign(score=frame.score * 50)), "--plot p --plot-kind all")
    assert "warning" not in ran.err and "det.png" in os.listdir("p")
    assert not {"calibration.png", "decision.png", "slices.png"} & set(os.listdir("p"))


@pytest.mark.parametrize(("kind", "name"), [("roc", "auc"), ("pr", "ap")])
def test_legends_have_every_interval(kind, name):
    report = evaluate(demo=True)
    for result, entry in zip(report.results, legend_of(report.figure(kind)), strict=False):
        assert f"{result[f'{name}.low']:.3f} to {result[f'{name}.high']:.3f}" in entry
    assert " to " not in "".join(legend_of(evaluate(demo=True, interval="none").figure(kind)))


@pytest.mark.parametrize(("models", "lines"), [(2, 2), (3, 0)])
def test_youden_lines_are_dropped_among_many_models(models, lines):
    frame = sample(0, 300)
    scores = {f"m{i}": frame.score + frame.label * i / 9 for i in range(models)}
    drawn = (line.get_xdata() for line in evaluate(frame.label, scores).figure().axes[0].lines)
    assert sum(len(x) == 2 and x[0] == x[1] for x in drawn) == lines


def test_rare_positives_get_a_log_axis_of_fpr():
    (inset,) = evaluate(sample(0, 50_000, prevalence=0.002, shift=2.5)).figure().axes[0].child_axes
    assert inset.get_xscale() == "log" and inset.get_xlim()[0] <= 1e-3
    assert not evaluate(NEW).figure().axes[0].child_axes


@pytest.mark.parametrize("options", [{}, {"lower": "old"}, {"cluster": "patient", "weight": "w"}])
def test_the_baseline_is_drawn_with_its_own_area(options):
    frame = sample(0, 400).assign(patient=np.arange(400) // 3, w=np.arange(400) % 3 + 1)
    frame["old"] = frame.score * np.random.default_rng(1).random(400)
    figure = evaluate(frame, score="score", baseline_score="old", **options).figure()
    lines = [line.get_xydata().T for line in figure.axes[0].lines if len(line.get_xdata()) > 2]
    old = -frame.old if "lower" in options else frame.old
    weights = frame.w if "weight" in options else None
    wanted = [roc_auc_score(frame.label, own, sample_weight=weights) for own in (frame.score, old)]
    assert sorted(np.trapezoid(y, x) for x, y in lines) == pytest.approx(sorted(wanted))
    assert any(entry.startswith("Baseline") for entry in legend_of(figure))


def test_a_junit_class_is_not_the_files_extension(rocpr):
    report = ElementTree.fromstring(rocpr(NEW, "--require auc>0.5 -f junit").out)
    (name,) = {case.get("classname") for case in report.iter("testcase")}
    package, _, own = name.rpartition(".")
    assert package == "rocpr" and own.endswith("predictions_csv")


def test_a_baseline_of_other_rows_has_its_own_chance_level():
    other = write(sample(1, 500, prevalence=0.7), "other.csv")
    report = evaluate(sample(0, 500), baseline=other, unpaired=True)
    heights = (line.get_ydata() for line in report.figure("pr").axes[0].lines)
    levels = sorted(y[0] for y in heights if len(y) == 2 and y[0] == y[1])
    assert levels == [report["prevalence"], evaluate(other)["prevalence"]]
    assert "other_prevalence" in [warning["code"] for warning in report.warnings]


def test_a_stored_report_is_doubted_only_at_another_prevalence(rocpr):
    rocpr(write(sample(1, 500, prevalence=0.7)), "-o other.json")
    rocpr(OLD, "-o same.json")
    assert "other_prevalence" in rocpr(NEW, "--baseline other.json -f json").codes
    assert "other_prevalence" not in rocpr(NEW, "--baseline same.json -f json").codes


@pytest.mark.parametrize("kind", ["roc", "det", "gain", "calibration", "decision", "slices"])
def test_no_figure_of_curves_leaves_the_baselines_out_in_silence(kind):
    report = evaluate(NEW, baseline=OLD, by="fold")
    assert any("baseline" in entry for entry in legend_of(report.figure(kind)))


def test_two_models_given_one_name_can_be_told_apart(rocpr):
    out = rocpr("--demo --name forest_prob=Old --name bayes_prob=Old").out
    assert "Old (forest_prob)" in out and "Old (bayes_prob)" in out


def test_where_lower_is_positive_the_lowest_score_names_the_class():
    labels, losses = np.arange(60) % 3, np.random.default_rng(0).random((60, 3))
    report = evaluate(labels, losses, lower_is_positive=True)
    assert report.figure("confusion").axes[0].get_xlabel() == "Lowest-scoring class"
    assert "scores lowest" in str(report) and "against lowest-scoring" in report.render("html")


def test_a_small_sheet_takes_fewer_panels_and_says_so():
    sheet = write("figure.figsize: 3.5, 3\n", "s.mplstyle")
    figure = evaluate(NEW, by="fold", plot_style=sheet).figure("threshold")
    assert len(figure.axes) == 2 and any("4 more left out" in text for text in legend_of(figure))


def test_a_long_title_is_wrapped_and_is_never_a_formula():
    title = "Cost from $\\frac{ to $5_^ in the cohort that was held out, " * 3
    figure = evaluate(NEW, title=title).figure()
    (text,) = figure.texts
    assert text.get_text().split() == title.split() and "\n" in text.get_text()
    assert text.get_window_extent().width < figure.bbox.width


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_shortened_threshold_flags_the_same_rows_of_narrow_floats(dtype):
    labels, scores = [1, 1, 1, 0, 0, 0], np.array([0.9, 0.8, 0.41045, 0.41, 0.2, 0.1], dtype)
    (shown,) = re.findall(r"flag a score >= this +(\S+)", str(evaluate(labels, scores)))
    assert evaluate(labels, scores, at=shown)["fp"] == 0


def test_several_negative_classes_are_named():
    report = evaluate(["fraud", "legit", "fraudulent"], [0.9, 0.1, 0.8], positive="fraud")
    assert "(positive: fraud; negative: fraudulent, legit)" in str(report)
