"""The HTML report in real, headless Chromium."""

import os
import re
import shutil
from io import StringIO
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import EXAMPLES, write
from playwright.sync_api import sync_playwright
from reference import sample
from test_score_chart import LABELS, SCORES

from rocpr_cli import evaluate

NEW = EXAMPLES / "predictions.csv"
CELLS = ("tp", "fp", "fn", "tn")
PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture(scope="module")
def browser():
    path = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if path is None:
        (pytest.fail if os.environ.get("ROCPR_REQUIRE_BROWSER") else pytest.skip)(
            "no Chromium is installed"
        )
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def report(browser, rocpr):
    contexts, faults = [], []

    def open_report(*arguments, **device):
        assert rocpr(*arguments, "-o r.html").status < 2
        contexts.append(browser.new_context(offline=True, **device))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda message: faults.append(message.text))
        page.on(
            "request", lambda request: request.url.endswith("r.html") or faults.append(request.url)
        )
        page.goto(Path("r.html").resolve().as_uri())
        return page

    yield open_report
    for context in contexts:
        context.close()
    assert faults == []


def counts(page):
    return [float(page.locator(f"#{cell}").get_attribute("title")) for cell in CELLS]


def select(page, title):
    page.locator("#legend button", has=page.get_by_text(title, exact=True)).click()


def selected(page):
    """The curve that the legend marks, which must be the one that the charts show."""
    title = page.inner_text("#legend [aria-pressed=true] span")
    assert page.inner_text("#selected") == f"{title}:"
    return title


def sites():
    """Forty sites. The best of them has got worse, and is still among the best."""
    frame = sample(0, 8000).assign(site=[f"s{row % 40:02}" for row in range(8000)])
    lift = frame.label * (frame.site == "s07")
    return write(frame.assign(old=frame.score + lift, score=frame.score + lift / 9))


def markers(page):
    return [(m.get_attribute("cx"), m.get_attribute("cy")) for m in page.locator(".marker").all()]


@pytest.mark.parametrize("flags", ["", "--lower-is-positive", "--weight w --prevalence 0.01"])
def test_every_slider_position_agrees_with_print(report, rocpr, flags):
    path = write(sample(0, 30_000).assign(w=np.arange(30_000) % 7 / 3))
    page = report(path, flags)
    last, seen = int(page.locator("#slider").get_attribute("max")), set()
    for position in (0, 1, last // 3, last // 2, last):
        page.locator("#slider").fill(str(position))
        (printed,) = rocpr(path, flags, page.inner_text("#flag"), "--print tp,fp,fn,tn").rows
        assert counts(page) == pytest.approx(printed, rel=1e-12, abs=1e-8)
        seen.add(tuple(printed))
    assert len(seen) == 5


def test_buttons_keys_and_dragging(report, rocpr):
    page = report(NEW, "--at recall=0.99 --at 0.8")
    for title, point in (
        ("Youden", "youden"),
        ("Best F1", "max_f1"),
        ("recall=0.99", "recall=0.99"),
        ("At 0.8", "0.8"),
    ):
        page.get_by_role("button", name=title).click()
        assert [counts(page)] == rocpr(NEW, "--print tp,fp,fn,tn --at", point).rows
    tp = int(counts(page)[0])
    assert page.inner_text("#tp") == str(tp) and f"{tp} / 212" in page.inner_text("#rates")
    flagged = sum(counts(page)[:2])
    page.locator("#slider").press("ArrowLeft")
    assert sum(counts(page)[:2]) == flagged + 1
    for chart, (x, y) in (("#roc", (0.6, 0.1)), ("#pr", (0.4, 0.05)), ("#scores", (0.3, 0.5))):
        page.locator(chart).scroll_into_view_if_needed()
        before, box = markers(page), page.locator(chart).bounding_box()
        page.mouse.move(box["x"] + 50, box["y"] + 50)
        page.mouse.down()
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
        page.mouse.up()
        assert all(old != new for old, new in zip(before, markers(page), strict=True))
        assert [counts(page)] == rocpr(NEW, page.inner_text("#flag"), "--print tp,fp,fn,tn").rows


def test_slices_with_hostile_names_on_a_phone_in_the_dark(report, rocpr):
    name = "</script><img src=x onerror=alert(1)>" + "w" * 60
    path = write(
        sample(0, 200).assign(site=[name, "b"] * 100, id=[f"patient-{i}" for i in range(200)])
    )
    write(path.read_bytes(), "copy.csv")
    page = report(path, "--by site --require auc>0.99 --baseline copy.csv")
    assert all(text in page.inner_text("main") for text in ("Failed", name, "baseline"))
    assert "patient-" not in page.content()
    select(page, "site=b")
    assert [counts(page)] == rocpr(path, "--where site=b --print tp,fp,fn,tn").rows
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light


def test_the_page_stays_under_a_megabyte(rocpr):
    generator = np.random.default_rng(0)
    frame = sample(0, 120_000).assign(
        w=generator.random(120_000), g=np.minimum(generator.integers(4000, size=120_000) - 400, 0)
    )
    frame["score"] *= -1e-100
    assert rocpr(write(frame), "--weight w --by g --require auc>0.5 -o r.html").status == 1
    assert Path("r.html").stat().st_size < 1_000_000


@pytest.mark.parametrize(("rate", "level"), [("fpr", 0.1), ("fpr", 0.003), ("recall", 0.9)])
def test_all_curves_are_overlaid_and_read_at_one_rate(report, rocpr, rate, level):
    page = report("--demo")
    assert [page.locator(f"{chart} path.line").count() for chart in ("#roc", "#pr")] == [3, 3]
    page.select_option("#rate", rate)
    page.fill("#level", str(level))
    wanted = rocpr(f"--demo --at {rate}={level} --print recall,fpr,precision,tp,fp,fn,tn").rows
    for row, values in zip(page.locator("#legend tr").all(), wanted, strict=True):
        shown = [float(cell) for cell in row.locator("td").all_inner_texts()[3:]]
        assert shown == pytest.approx(values[:3], abs=5e-4)
    select(page, "bayes_prob")
    page.click("#go")
    assert counts(page) == wanted[2][3:]


def test_the_baseline_is_a_curve_with_a_flag_of_its_own(report, rocpr):
    command = NEW, "--baseline", EXAMPLES / "baseline.csv"
    page = report(*command)
    assert page.locator("#roc path.baseline").count() == 1
    page.locator("#legend button", has_text="Baseline").click()
    tp, fp, fn, tn = counts(page)
    ran = rocpr(*command, page.inner_text("#flag"), "-f csv")
    (result,) = pd.read_csv(StringIO(ran.out)).to_dict("records")
    offered = [value for name, value in result.items() if re.match("(recall|fpr).base", name)]
    assert offered == pytest.approx([tp / (tp + fn), fp / (fp + tn)])


def test_a_toggle_shades_the_auc_and_labels_the_corners(report):
    page = report(NEW)
    assert page.locator("#roc .area, #roc .label").count() == 0
    page.check("#teach")
    labels = page.locator("#roc .label").all_text_contents()
    names = {"Perfect", "Flag everything", "Flag nothing", "Always wrong", "Area: AUC 0.950"}
    assert names <= set(labels)
    x, y = corners(page.get_attribute("#roc .area", "d")).T
    assert -np.trapezoid(y - y[0], x) / np.ptp(x) ** 2 == pytest.approx(0.950, abs=0.002)
    page.check("#log")
    assert page.locator("#roc .area").count() == 0


def corners(path):
    return np.array(re.findall(r"([\d.]+),([\d.]+)", path or ""), float).reshape(-1, 2)


def test_a_failed_check_comes_first_and_links_to_its_curve(report, rocpr):
    flags = sites(), "-s score --baseline-score old --by site"
    page = report(*flags, ["--no-regression", "auc on slices"])
    assert page.locator("h2").first.inner_text() == "1 of 40 checks failed"
    assert page.locator("#legend button").first.inner_text().split() == ["site=s07", "FAIL"]
    assert page.locator(".slices tr").first.inner_text().split()[:2] == ["s07", "FAIL"]
    assert not page.locator("details table").is_visible()
    select(page, "all")
    page.locator("section").first.get_by_role("link").click()
    page.wait_for_url("**#curve-0*")
    assert selected(page) == "site=s07" and page.locator("#roc .rival").count() == 1
    assert [counts(page)] == rocpr(flags[0], "-s score --where site=s07 --print tp,fp,fn,tn").rows


def test_after_back_the_legend_and_the_charts_agree(report):
    page = report("--demo")
    select(page, "forest_prob")
    before = counts(page)
    page.goto("about:blank")
    page.go_back()
    assert selected(page) == "forest_prob" and counts(page) == before
    page.get_by_role("link", name="bayes_prob").first.click()
    assert selected(page) == "bayes_prob"
    page.go_back()
    page.wait_for_selector("#selected:has-text('forest_prob')")
    assert selected(page) == "forest_prob" and counts(page) == before


def test_arrow_keys_work_before_any_click(report):
    page = report(NEW)
    flagged = sum(counts(page)[:2])
    page.keyboard.press("ArrowRight")
    assert sum(counts(page)[:2]) == flagged - 1


def test_a_rate_is_never_rounded_to_nothing_or_all(report):
    page = report(write(sample(0, 30_000).assign(w=2)), "--weight w")
    last = int(page.get_attribute("#slider", "max"))
    for position in (1, 2, last - 2, last - 1):
        page.locator("#slider").fill(str(position))
        tp, fp, fn, tn = counts(page)
        shown = [float(text[2:]) for text in page.locator("#rates .strong").all_inner_texts()]
        for rate, true in zip(shown, (tp / (tp + fn), fp / (fp + tn)), strict=False):
            assert (rate in (0, 1)) == (true in (0, 1))
        rows, weight = f"{(tp + fp) / 2:,.0f} of 30,000", f"{tp + fp:,.0f} of 60,000"
        assert page.inner_text("#flagged") == f"{rows} rows flagged; by weight, {weight}"


@pytest.mark.parametrize("case", SCORES)
def test_the_solid_scores_add_up_to_the_matrix_and_the_flag_gives_it(report, rocpr, case):
    path = write(pd.DataFrame({"label": LABELS, "score": SCORES[case]}))
    page = report(path, "--score score --at recall=0.9")
    last = int(page.get_attribute("#slider", "max"))
    for position in (0, last // 2, last):
        page.locator("#slider").fill(str(position))
        tp, fp, fn, tn = counts(page)
        assert rocpr(path, page.inner_text("#flag"), "--score score --print tp,fp").rows == [
            [tp, fp]
        ]
        for side, rate in (("positive", tp / (tp + fn)), ("negative", fp / (fp + tn))):
            solid = height(page, f".{side}.flagged")
            whole = height(page, f".{side}.stem, .{side}.bars:not(.flagged)")
            assert solid / whole == pytest.approx(rate, abs=0.01)
    boxes = [tick.bounding_box() for tick in page.locator("#scores .tick").all()]
    assert all(left["x"] + left["width"] < right["x"] for left, right in pairwise(boxes))


def height(page, selector):
    """Of all such bars and stems, end to end."""
    paths = (
        node.get_attribute("d") or "" for node in page.locator("#scores").locator(selector).all()
    )
    return sum(np.ptp(corners(shape)[:, 1]) for path in paths for shape in path.split("M")[1:])


def swipe(page, start, end):
    session = page.context.new_cdp_session(page)
    for step, (x, y) in enumerate(np.linspace(start, end, 8).tolist()):
        kind = "touchMove" if step else "touchStart"
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_a_finger_scrolls_past_a_chart_and_drags_across_it(report):
    page = report(NEW, **PHONE)

    def middle():
        page.evaluate("document.getElementById('roc').scrollIntoView({block: 'center'})")
        box = page.locator("#roc").bounding_box()
        return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])

    start, before = middle(), counts(page)
    swipe(page, start, start + np.array([100, -20]))
    dragged, top = counts(page), page.evaluate("scrollY")
    assert dragged != before
    swipe(page, start, start + np.array([5, -150]))
    assert page.evaluate("scrollY") > top and counts(page) == dragged


def overflowing(page, width):
    """The visible cells that end beyond this width."""
    script = """width => [...document.querySelectorAll("table.grid :is(td, th)")]
        .filter(cell => cell.getBoundingClientRect().right > width).map(cell => cell.textContent)"""
    return page.evaluate(script, width)


WIDE = "-s score --baseline-score old --by site --no-regression auc -m brier,mcc,npv,lift,eer,ks"


def test_a_phone_shows_every_verdict_without_scrolling_sideways(report):
    page = report(sites(), WIDE, **PHONE)
    page.click("summary")
    page.evaluate("new Promise(requestAnimationFrame)")  # the tables are fitted once it is open
    assert "worse" in page.inner_text("main") and overflowing(page, 360) == []


def test_printing_keeps_every_column_and_the_passes_in_dark_ink(report):
    page = report(sites(), WIDE, "--digits 6", color_scheme="dark")
    ink = "getComputedStyle(document.body).color"
    on_screen = page.evaluate(ink)
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": 900})
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert overflowing(page, 680) == [] and page.locator("details table").is_visible()
    assert brightness(page.evaluate(ink)) < 60 and brightness(on_screen) > 200


def brightness(colour):
    return np.mean([int(part) for part in re.findall(r"\d+", colour)[:3]])


def test_other_views_appear_where_they_apply(report, rocpr):
    page = report(NEW)
    assert page.locator("#calibration circle").count() == 10
    assert page.locator(".slices, .confusion").count() == 0
    frame = sample(0, 200)
    assert not report(write(frame.assign(score=9 * frame.score))).is_visible("#calibration")
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.dirichlet(np.ones(3), 90), columns=["ant", "bee", "cat"])
    best, labels = frame.idxmax(axis=1), generator.choice(frame.columns, 90)
    page = report(write(frame.assign(label=labels)))
    cells = [int(text or 0) for text in page.locator(".heat tbody td").all_inner_texts()]
    assert cells == list(pd.crosstab(labels, best).to_numpy().ravel())


def test_runs_are_drawn_behind_their_mean_and_counted_at_one_threshold(report, rocpr):
    rows = sample(0, 300)
    runs = [
        rows.assign(seed=seed, score=rows.score + sample(seed, 300).score) for seed in (1, 2, 3)
    ]
    path = write(pd.concat(runs))
    page = report(path, "--runs seed")
    assert page.locator("#roc .run").count() == 3 and page.locator("#pr .spread").count() == 1
    assert "3 runs" in page.inner_text("#runs")
    page.locator("#slider").fill("400")
    (printed,) = rocpr(path, "--runs seed", page.inner_text("#flag"), "--print tp,fp,fn,tn").rows
    assert counts(page) == pytest.approx(printed)


def test_explain_starts_with_strips_and_the_score_of_each_step(report):
    page = report(write("label,score\n1,.9\n0,.7\n1,.6\n0,.4\n0,.1\n"), "--explain")
    assert page.locator("#roc .step").all_text_contents() == ["0.9", "0.7", "0.6", "0.4", "0.1"]
    assert page.get_attribute("#roc .strips", "d").count("M") == 2


@pytest.mark.parametrize("gate", ["--require recall@0.5>=0.99", "--no-regression recall@0.5"])
def test_a_failed_check_links_to_its_own_point(report, rocpr, gate):
    worse = EXAMPLES / "baseline.csv"
    page = report(worse, "--baseline", NEW, gate)
    page.locator("section").first.get_by_role("link").click()
    assert page.inner_text("#threshold") == "0.5"
    assert [counts(page)] == rocpr(worse, "--print tp,fp,fn,tn --at 0.5").rows


def test_a_link_to_a_rate_reads_every_curve_there(report):
    page = report("--demo --require recall@fpr=0.01>=0.5")
    page.locator("section").first.get_by_role("link").first.click()
    assert page.input_value("#level") == "0.01"


def test_every_point_of_a_long_curve_can_be_dragged_to(report, rocpr):
    rows = 200_000
    path = write(sample(0, rows).assign(w=np.random.default_rng(1).lognormal(size=rows)))
    page = report(path, "--weight w --at precision=0.8 --require recall@top=33333>0")
    for point in ("top=33333", "precision=0.8"):
        ((*cells, recall, precision),) = rocpr(
            path, "--weight w --print tp,fp,fn,tn,recall,precision --at", point
        ).rows
        page.locator("#pr").scroll_into_view_if_needed()
        box = page.locator("#pr").bounding_box()
        x, y = 46 + 246 * recall, 10 + 246 * (1 - precision)  # in the chart's own units
        scale = box["width"] / 312
        page.mouse.click(round(box["x"] + scale * x), round(box["y"] + scale * y))
        assert counts(page) == pytest.approx(cells, rel=1e-12)


@pytest.mark.parametrize("share_of_nulls", [0, 0.5])
def test_p_values_get_a_logarithmic_axis(report, share_of_nulls):
    generator = np.random.default_rng(0)
    tiny = 10 ** -(2 + generator.pareto(0.8, len(LABELS))).clip(max=300)
    is_null = ~LABELS | (generator.random(len(LABELS)) < share_of_nulls)
    frame = pd.DataFrame(
        {"label": LABELS, "p": np.where(is_null, generator.random(len(LABELS)), tiny)}
    )
    page = report(write(frame), "-s p --lower-is-positive")
    assert "log scale" in page.text_content("#scores")


def test_on_a_phone_the_counts_stay_in_view_of_the_slider_and_the_charts(report):
    page = report(NEW, **PHONE)
    for control, block in (("slider", "center"), ("pr", "end"), ("scores", "center")):
        page.evaluate(f"document.getElementById('{control}').scrollIntoView({{block: '{block}'}})")
        assert all(0 <= page.locator(f"#{cell}").bounding_box()["y"] < 680 for cell in CELLS)


def test_a_rate_may_be_typed_as_a_percentage(report):
    page = report("--demo")

    def read_at(text):
        page.fill("#level", text)
        return page.inner_text("#legend"), page.get_attribute("#level", "aria-invalid")

    assert read_at("5%") == read_at("0.05") == read_at(" 5 % ") == read_at("0,05") != read_at("0.5")
    assert read_at("0.05")[1] == "false" and read_at("5")[1] == read_at("")[1] == "true"


def test_the_slider_snaps_to_a_point_of_the_report(report, rocpr):
    path = write(sample(0, 30_000))
    page = report(path, "--at precision=0.8")
    page.get_by_role("button", name="precision=0.8").click()
    slider = page.locator("#slider")
    share = int(slider.input_value()) / int(slider.get_attribute("max"))
    slider.fill("0")
    slider.scroll_into_view_if_needed()
    box, thumb = slider.bounding_box(), 16  # pixels
    beside_it = box["x"] + thumb / 2 + share * (box["width"] - thumb) + 2
    page.mouse.click(beside_it, box["y"] + box["height"] / 2)
    assert [counts(page)] == rocpr(path, "--at precision=0.8 --print tp,fp,fn,tn").rows


def test_any_of_forty_slices_can_be_chosen(report, rocpr):
    path = sites()
    page = report(path, "-s score --baseline-score old --by site")
    titles = page.locator("#legend tr:not([hidden]) button span").all_inner_texts()
    assert {f"site=s{number:02}" for number in range(40)} <= set(titles)
    select(page, "site=s20")
    assert [counts(page)] == rocpr(path, "-s score --where site=s20 --print tp,fp,fn,tn").rows
    assert page.locator("#left-out").count() == 0
    from_library = evaluate(path, score="score", by="site").render("html")
    assert from_library.count('"isSlice":true') == 40


def test_the_slices_that_cannot_be_chosen_are_named(report):
    page = report(write(sample(0, 5500).assign(g=np.arange(5500) % 110)), "--by g")
    drawn = page.locator("#legend button span").all_inner_texts()[1:]
    named = re.findall(r"g=\d+", page.inner_text("#left-out"))
    assert sorted(drawn + named) == sorted(f"g={number}" for number in range(110))


def test_the_page_rounds_as_the_table_does(report, rocpr):
    scores = np.linspace(0.9, 0.1, 32) + np.pi / 1e4
    labels = [1] * 13 + [0] * 16 + [1] * 3  # a recall of 13 / 16, which is exactly 0.8125
    path = write(pd.DataFrame({"label": labels, "score": scores}))
    page = report(path)
    assert page.locator("#rates .strong").first.inner_text() == "= 0.812"
    assert "0.813" not in page.inner_text("main")
    for position in range(32):
        page.locator("#slider").fill(str(position))
        threshold = page.inner_text("#threshold")
        assert len(threshold) <= 5 and (scores >= float(threshold)).sum() == sum(counts(page)[:2])


def test_long_class_names_leave_the_matrix_readable_and_the_page_small(report):
    names = [
        f"{'a class with a very long name ' * 100}no{letter}" for letter in "abcdefghijklmnopqrst"
    ]
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.dirichlet(np.ones(20), 400)).assign(label=np.resize(names, 400))
    rows = (
        {"label": label, "scores": dict(zip(names, scores, strict=True))}
        for *scores, label in frame.itertuples(index=False)
    )
    page = report(
        write(pd.DataFrame(rows).to_json(orient="records", lines=True), "d.jsonl"),
        "--require auc>0.9",
    )
    assert Path("r.html").stat().st_size < 1_000_000
    assert page.evaluate("document.querySelector('.heat').offsetWidth") < 1100
    headings = page.locator(".heat tbody th").all_inner_texts()
    assert len(set(headings)) == 20 and headings[2].endswith("noc (3)")
