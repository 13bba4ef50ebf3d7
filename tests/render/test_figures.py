"""Figures and terminal curves."""

import io
import logging
import os
import warnings
from itertools import combinations
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from conftest import EXAMPLES, process, write
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from matplotlib.text import Text
from reference import sample
from sklearn.metrics import precision_recall_curve, roc_curve

from rocpr_cli import evaluate
from rocpr_cli.request.outputs import PLOT_KINDS

NEW = EXAMPLES / "predictions.csv"
UNSLICED_KINDS = [kind for kind in PLOT_KINDS if kind != "slices"]
DAYS = (np.datetime64("2026-01-01") + np.arange(3000) % 400).astype(str)


def six_models():
    frame = sample(0, 500)
    names = ["_net $x$", "W" * 90, "c", "d", "e", "f"]
    return evaluate(
        frame.label, {name: frame.score + frame.label * i / 9 for i, name in enumerate(names)}
    )


REPORTS = {
    "one": lambda: evaluate(NEW),
    "six": six_models,
    "ties": lambda: evaluate(sample(0, 500, 3)),
    "rare": lambda: evaluate(sample(0, 100_000, prevalence=0.001, shift=2.5)),
    "slices": lambda: evaluate(sample(0, 3000).assign(g=np.arange(3000) % 30), by="g"),
    "weeks": lambda: evaluate(sample(0, 3000).assign(day=DAYS), by="day:week"),
    "bands": lambda: evaluate(
        NEW, interval="bootstrap", resamples=50, at=["fpr=0.05", 0.5, "top=10"]
    ),
    "infinite": lambda: evaluate([1, 0, 1, 0], [np.inf, 1, 1, -np.inf], lower_is_positive=True),
}


def visible_texts(figure):
    figure.canvas.draw()
    ticks = [
        label
        for axes in figure.axes
        for axis in (axes.xaxis, axes.yaxis)
        if axis.get_ticklabels()
        for label, at in zip(axis.get_ticklabels(), axis.get_ticklocs(), strict=True)
        if min(axis.get_view_interval()) <= at <= max(axis.get_view_interval())
    ]
    inside = [t for axes in figure.axes for t in (*axes.texts, axes.xaxis.label, axes.yaxis.label)]
    return [
        t for t in (*figure.texts, *figure.legends[0].get_texts(), *inside, *ticks) if t.get_text()
    ]


@pytest.mark.parametrize("case", REPORTS)
def test_no_text_overlaps_or_is_clipped(case):
    report = REPORTS[case]()
    for kind in PLOT_KINDS if case in ("slices", "weeks") else UNSLICED_KINDS:
        figure = report.figure(kind)
        texts = visible_texts(figure)
        boxes = [(text.get_text(), Text.get_window_extent(text)) for text in texts]
        assert [
            name
            for name, box in boxes
            if not (figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max))
        ] == []
        # The box of a slanted text is mostly empty.
        square = [b for b, text in zip(boxes, texts, strict=True) if text.get_rotation() % 90 == 0]
        assert [
            (kind, a, b) for (a, one), (b, other) in combinations(square, 2) if one.overlaps(other)
        ] == []


def test_the_legend_shows_names_as_typed_and_says_what_is_left_out():
    assert any(
        t.get_text().startswith("_net $x$: AUC") and not t.get_parse_math()
        for t in visible_texts(six_models().figure())
    )
    assert any(
        "23 more left out" in t.get_text() for t in visible_texts(REPORTS["slices"]().figure())
    )


def longest_line(figure):
    return max((line.get_xydata() for line in figure.axes[0].lines), key=len).T


def test_the_area_under_the_steps_is_ap():
    report = evaluate(sample(0, 300, 12))
    recall, precision = longest_line(report.figure("pr"))
    assert np.trapezoid(precision, recall) == pytest.approx(report["ap"])


@pytest.mark.parametrize("prevalence", [0.3, 0.001])
def test_thinning_moves_no_line_by_two_pixels(prevalence):
    frame = sample(0, 400_000, prevalence=prevalence, shift=2)
    report = evaluate(frame)
    x, y = longest_line(report.figure("roc"))
    fpr, tpr, _ = roc_curve(frame.label, frame.score)
    assert len(x) < 8000 and np.abs(np.interp(fpr + tpr, x + y, y) - tpr).max() < 0.002
    x, y = longest_line(report.figure("pr"))
    precision, recall, _ = precision_recall_curve(frame.label, frame.score)
    for at in np.random.default_rng(0).integers(len(recall) - 1, size=300):
        near = y[np.abs(x - recall[at]) < 0.0023]
        assert near.min() - 0.002 < precision[at] < near.max() + 0.002


@pytest.mark.parametrize(
    ("extension", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_every_kind_in_every_format_repeats_to_the_byte(rocpr, extension, start):
    assert rocpr(NEW, "--plot a --plot-kind all --plot-format", extension).status == 0
    assert sorted(os.listdir("a")) == sorted(f"{kind}.{extension}" for kind in UNSLICED_KINDS)
    rocpr(NEW, "--plot b --plot-format", extension)
    picture = Path(f"b/roc.{extension}").read_bytes()
    assert picture.startswith(start) and picture == Path(f"a/roc.{extension}").read_bytes()


def test_a_missing_font_gets_a_single_warning(rocpr, monkeypatch):
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    ran = rocpr(write(sample(0, 200).rename(columns={"score": "分數"})), "--plot out")
    assert ran.status == 0 and ran.err.count("font") == 1


def make_font(path, family, characters):
    """A font that draws each of the characters as a triangle."""
    pen = TTGlyphPen(None)
    pen.moveTo((100, 0))
    pen.lineTo((500, 800))
    pen.lineTo((900, 0))
    pen.closePath()
    builder = FontBuilder(1000, isTTF=True)
    builder.setupGlyphOrder([".notdef", "triangle"])
    builder.setupCharacterMap(dict.fromkeys(map(ord, characters), "triangle"))
    builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "triangle": pen.glyph()})
    builder.setupHorizontalMetrics({".notdef": (1000, 0), "triangle": (1000, 100)})
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": family, "styleName": "Regular", "psName": family})
    builder.setupOS2()
    builder.setupPost()
    builder.save(path)


@pytest.fixture
def install_font(monkeypatch, tmp_path):
    """Makes a font the only one on the system, as yet unknown to matplotlib's list."""
    manager = font_manager.fontManager
    monkeypatch.setattr(manager, "ttflist", list(manager.ttflist))

    def install(characters):
        path = str(tmp_path / "Triangles.ttf")
        make_font(path, "Triangles", characters)
        monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [path])
        return path

    return install


def global_state():
    return {
        "fonts": list(font_manager.fontManager.ttflist),
        "rcParams": dict(matplotlib.rcParams.copy()),
        "logging": logging.getLogger("matplotlib.font_manager").level,
        "warnings": list(warnings.filters),
    }


@pytest.mark.parametrize("is_listed", [True, False])
def test_the_library_uses_an_installed_font_and_changes_no_global_state(
    install_font, is_listed, caplog
):
    # A listed font is mixed with the usual one. Any other has to supply the Latin letters too.
    path = install_font("分數" if is_listed else "分數" + "".join(map(chr, range(32, 127))))
    if is_listed:
        font_manager.fontManager.addfont(path)
    frame = sample(0, 200)
    report = evaluate(frame.label, {"分數": frame.score})
    with matplotlib.rc_context({"lines.linewidth": 9}):
        before = global_state()
        figures = [report.figure(kind) for kind in ("roc", "scores")]
        assert global_state() == before
    for figure in figures:
        svg = io.StringIO()
        with warnings.catch_warnings(action="error"):  # as for a glyph that is missing
            figure.savefig(svg, format="svg")
            figure.savefig(io.BytesIO(), format="png")
        assert "分數" in svg.getvalue()
        pdf = io.BytesIO()
        figure.savefig(pdf, format="pdf")
        assert b"Triangles" in pdf.getvalue() and b"DejaVuSans" in pdf.getvalue()
    assert not caplog.records


def test_the_command_mixes_a_newly_installed_font_with_the_usual_one(rocpr, install_font):
    install_font("分數")
    path = write(sample(0, 200).rename(columns={"score": "分數"}))
    ran = rocpr(path, "--plot out --plot-kind roc --plot-format pdf")
    pdf = Path("out/roc.pdf").read_bytes()
    assert ran.status == 0 and "font" not in ran.err
    assert b"Triangles" in pdf and b"LastResort" not in pdf


@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "cp1252"])
def test_show_draws_both_curves_in_any_encoding(encoding):
    ran = process(NEW, "--show", env=os.environ | {"PYTHONIOENCODING": encoding})
    lines = ran.out.splitlines()
    assert (
        any("ROC" in line and "Precision" in line for line in lines) and max(map(len, lines)) <= 80
    )
    assert ran.out.isascii() == (encoding != "utf-8") and "\\u" not in ran.out
