"""The command as a process: streams, exit statuses, output files and report formats."""

import csv
import io
import json
import os
import re
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import numpy as np
import pandas as pd
import pytest
from conftest import CLEAN, COMMAND, EXAMPLES, process, write
from markdown_it import MarkdownIt
from reference import sample

from rocpr_cli.render.formats import terminal
from rocpr_cli.request.options import PANELS

NEW = EXAMPLES / "predictions.csv"
SCHEMA = json.loads((files("rocpr_cli") / "data" / "report.schema.json").read_text())
HOSTILE = [
    "<script>alert(1)</script>",
    "[/bold] $\\frac{ | *x*",
    "\x1b[2J\nline\tbreak",
    "=1+1",
    "![a](http://a.b) @all",
]


def test_the_default_table_fits_one_screen(rocpr):
    for ran in (rocpr(NEW), rocpr("--demo")):
        lines = ran.out.splitlines()
        assert len(lines) <= 25 and max(map(len, lines)) <= 80 and ran.err == ""
    assert all(
        words in rocpr(NEW).out
        for words in ("higher means positive", "Chance", "Youden", "Best F1", "182 / 30")
    )


def numbers_in(text):
    return Counter(re.findall(r"\d+(?:[.,]\d+)*(?:e[-+]?\d+)?", text))


@pytest.fixture
def grids(monkeypatch):
    """Collects the grids of the document as the terminal is asked to draw them."""
    drawn = []
    tables = terminal._tables

    def record(grid, *arguments):
        drawn.append(grid)
        return tables(grid, *arguments)

    monkeypatch.setattr(terminal, "_tables", record)
    return drawn


def numbers_cut(grids, output):
    """The numbers that the output shows whole less often than the grids hold them."""
    texts = [title for grid in grids for title in grid.header]
    texts += [cell.text for grid in grids for row in grid.rows for cell in row]
    numbers = numbers_in(" ".join(texts))
    assert numbers
    return numbers - numbers_in(output)


@pytest.mark.parametrize(
    "flags",
    [
        "--at youden --at max_mcc --at precision=0.9 --at top=5% --at cost=1:20 --interval"
        " bootstrap",
        "--by fold --baseline-score id --prevalence 0.001 -m brier,mcc,recall@fpr=0.01,j.oob"
        " --require auc>0.95",
        "--digits 12 --count id --by fold --shared-threshold",
        "--digits 17 --baseline-score id --interval bootstrap --require recall@fpr=0.0125>0.95",
        "--digits 17 --by fold --baseline-score id --no-regression recall@precision=0.91234567",
    ],
)
def test_busy_tables_fit_80_columns_with_no_number_cut(rocpr, grids, flags):
    ran = rocpr(NEW, "--resamples 50", flags)
    assert ran.status < 2 and max(map(len, ran.out.splitlines())) <= 80
    assert not numbers_cut(grids, ran.out)


@pytest.mark.parametrize("flags", ["--by customer_account_number", "--by share --digits 6"])
def test_a_long_slice_name_wraps_around_its_number(rocpr, grids, flags):
    frame = pd.read_csv(NEW)
    frame["customer_account_number"] = frame.fold + 123456789012
    frame["share"] = frame.fold / 7
    ran = rocpr(write(frame), "--baseline-score id", flags)
    assert ran.status == 0 and max(map(len, ran.out.splitlines())) <= 80
    assert not numbers_cut(grids, ran.out)


def test_no_number_is_cut_even_where_it_cannot_fit(rocpr, grids, monkeypatch):
    monkeypatch.setenv("COLUMNS", "16")
    ran = rocpr(NEW, "--digits 17")
    assert not numbers_cut(grids, ran.out)
    assert numbers_cut(grids, "\n".join(line[:16] for line in ran.out.splitlines()))


@pytest.mark.parametrize(
    "flags",
    [
        "--at 0.2 -m flagged",
        "--baseline-score old --no-regression auc,ap",
        "-s score -s old --at fpr=0.0125 -m auc.se,lr_pos.low --require recall@fpr=0.0125>0.99",
    ],
)
def test_long_names_stay_whole_at_80_columns(rocpr, flags):
    values = [f"latam_grocery_online_marketplace_{kind}" for kind in ("small", "large sellers")]
    frame = sample(0, 400).assign(merchant_category=values * 200, old=sample(1, 400).score)
    ran = rocpr(write(frame), "--by merchant_category", flags)
    assert ran.status < 2 and max(map(len, ran.out.splitlines())) <= 80
    assert ran.out.count("latam") == sum(map(ran.out.count, values)) > 0
    assert ran.out.endswith("\n")


def test_a_model_and_a_slice_too_long_for_a_line_get_one_each(rocpr):
    model, site = "m" * 50, "Massachusetts General Hospital Emergency Department"
    frame = sample(0, 400).assign(**{model: sample(1, 400).score}, site=[site, "b"] * 200)
    ran = rocpr(write(frame), "-s score -s", model, "--by site --require auc>0.99")
    assert max(map(len, ran.out.splitlines())) <= 80
    assert ran.out.count("Massa") == ran.out.count(site) > 0


def test_a_column_given_by_position_is_named(rocpr):
    ran = rocpr(write(sample(0, 50).assign(visits=2)), "--count 3")
    assert "visits" in ran.out and "3 times" not in ran.out


@pytest.mark.parametrize(
    ("labels", "scores", "code"),
    [
        ([1, 1, 0, 0], [1, 2, 3, 4], "below_chance"),
        ([1, 1, 0, 0], [1, 0, 0, 0], "hard_predictions"),
        ([1, 0, 1, 0], [4, 3, 2, 1], "tied_optimum"),
        ([1] + [0] * 200, range(201, 0, -1), "rare_positives"),
        ([1, 0], [0.5, 0.5], "constant_score"),
    ],
)
def test_warnings_have_codes_and_quiet_hides_them(rocpr, labels, scores, code):
    path = write(pd.DataFrame({"label": labels, "score": scores}))
    ran = rocpr(path, "-f json")
    assert code in [warning["code"] for warning in ran.json["warnings"]] and "warning:" in ran.err
    assert rocpr(path, "-f json -q") == (0, ran.out, "")


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "gone.csv --by fold --require auc>0.95 --no-regression ap --baseline-score id",
        "--weight fold --at cost=99:1 --at inf -m logloss",
    ],
)
def test_json_follows_its_schema_and_repeats_to_the_byte(rocpr, flags):
    ran = rocpr(NEW, "-f json --tune-on", EXAMPLES / "validation.csv", flags)
    jsonschema.validate(ran.json, SCHEMA)
    assert rocpr(NEW, "-f json -j 1 --tune-on", EXAMPLES / "validation.csv", flags).out == ran.out


def test_every_format_spells_undefined_and_infinite_its_own_way(rocpr):
    path, flags = write("label,score\n1,inf\n0,1\n"), "-m brier"
    assert rocpr(path, "--print brier,threshold").out == "nan\tinf\n"
    (result,) = rocpr(path, flags, "-f json").json["results"]
    (row,) = csv.DictReader(io.StringIO(rocpr(path, flags, "-f csv").out))
    assert (result["brier"], result["threshold@youden"], row["brier"], row["threshold@youden"]) == (
        None,
        "inf",
        "",
        "inf",
    )
    assert list(row) == [key for key in result if key != "input"]


def test_names_from_files_stay_text(rocpr):
    frame = pd.DataFrame(
        {"label": [1, 0] * 5, "=cmd()": [1.5, 0] * 5, "@site": np.repeat(HOSTILE, 2)}
    )
    flags = (
        "-s 2 --by 3 --require auc>1 -o r.md -o r.xml -o r.csv -o r.html --curve c.csv --plot"
        " out --show"
    )
    ran = rocpr(write(frame), flags)
    assert ran.status == 1 and "[/bold]" in ran.out and "\x1b" not in ran.out + ran.err
    page = MarkdownIt("gfm-like", {"linkify": False}).render(Path("r.md").read_text("utf-8"))
    assert "[/bold] $\\frac{ | *x*" in page and not any(
        tag in page for tag in ("<script", "<img", "<em>", "@all")
    )
    assert "<script>alert" not in Path("r.html").read_text("utf-8")
    assert len(ElementTree.parse("r.xml").findall(".//failure")) == 6
    for name in ("r.csv", "c.csv"):
        cells = [cell for row in csv.reader(Path(name).read_text().splitlines()) for cell in row]
        assert not any(cell.startswith(("=", "@")) for cell in cells)
    assert len(rocpr("data.csv -s 2 --by 3 --print group,auc").rows) == 6


def test_markdown_is_small_and_leads_with_failures(rocpr):
    frame = sample(0, 9000).assign(
        site=[f"{'long name ' * 30}{index % 900}" for index in range(9000)]
    )
    page = rocpr(write(frame), "--by site --require rows>0 --require auc>0.6 -f markdown").out
    assert (
        len(page.encode()) < 64_000
        and "failed" in page.splitlines()[0]
        and "FAIL" in page.splitlines()[4]
    )


def test_junit_has_one_uniquely_named_case_for_each_check_and_result(rocpr):
    suite = ElementTree.fromstring(
        rocpr(NEW, NEW, "gone.csv --by fold --require auc>0.95 --require ap>0 -f junit").out
    )
    names = [case.get("name") for case in suite.iter("testcase")]
    assert len(set(names)) == len(names) == 25 == int(suite.get("tests"))
    assert (suite.get("errors"), suite.get("failures")) == (
        "1",
        str(len(suite.findall(".//failure"))),
    )


def test_an_input_is_never_overwritten(rocpr, clean):
    os.link(clean, "alias.csv")
    for flags in ("-o clean.csv", "--curve ./clean.csv", "-o alias.csv"):
        assert rocpr(clean, flags).refused("is an input")
    assert rocpr(NEW, "--baseline clean.csv -o clean.csv").refused("is an input")
    with clean.open("rb") as redirected:
        assert process("-o", clean, stdin=redirected).refused("is an input")
    assert clean.read_text() == CLEAN


def test_outputs_are_checked_first_and_replaced_together(rocpr, clean, monkeypatch):
    assert rocpr("gone.csv --plot clean.csv").refused("not a folder")
    assert rocpr("gone.csv -o a.csv --curve a.csv").refused("two outputs")
    write("old", "r.json")
    assert rocpr(write("label,score\n", "bad.csv"), "-o r.json").status == 2
    assert json.loads(Path("r.json").read_text())["passed"] is False
    write("old", "r.json")
    monkeypatch.setattr("rocpr_cli.render.formats.rows.as_csv", lambda *_: 1 / 0)
    crashed = rocpr(clean, "-o r.json -o r.csv")
    assert crashed.status == 3 and "bug in rocpr" in crashed.err
    assert Path("r.json").read_text() == "old" and sorted(os.listdir()) == [
        "bad.csv",
        "clean.csv",
        "r.json",
    ]


def test_no_input_gives_help_and_exit_2():
    ran = process(stdin=subprocess.DEVNULL)
    assert ran.status == 2 and "Usage" in ran.out


def test_help_groups_every_option(rocpr):
    ran = rocpr("--help")
    assert ran.status == 0 and max(map(len, ran.out.splitlines())) <= 80
    # A flag counts only at the start of a row: one option's help may mention another.
    groups = dict(block.split("\n", 1) for block in ran.out.strip().split("\n\n"))
    for title, options in PANELS.items():
        shown = re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", groups[title], re.MULTILINE)
        assert shown == [option.flag for option in options]
    assert not re.search(r"<\w", ran.out)


def test_the_first_screen_of_help_has_the_examples_and_common_options(rocpr):
    screen = "\n".join(rocpr("-h").out.splitlines()[:23])
    assert "rocpr --demo" in screen
    for flag in ("--label COL", "--score COL", "--by COL", "--require CHECK", "--explain  "):
        assert flag in screen


def test_completion():
    words = {
        "_ROCPR_COMPLETE": "complete_bash",
        "COMP_WORDS": "rocpr --print auc,pre",
        "COMP_CWORD": "2",
    }
    assert process(env=os.environ | words).out.split() == ["auc,prevalence", "auc,precision"]


@pytest.mark.skipif(os.name != "posix", reason="needs SIGPIPE's convention")
@pytest.mark.parametrize("flags", ["", "-f json", "--print auc"])
def test_a_closed_stdout_is_silent(flags):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, NEW, *flags.split()], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


needs_terminal = pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
COLOUR = re.compile(r"\x1b\[(?:\d+;)*[349]\d[;m]")
ERASE_LINE = "\x1b[2K"
CURSOR_UP = "\x1b[1A"
SHOW_CURSOR = "\x1b[?25h"


def on_a_terminal(script, *arguments, streams=("stderr",), colour=True):
    """What a script writes to the streams that are attached to a terminal."""
    ours, theirs = os.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": "" if colour else "1"}
    attached = {"stdout": subprocess.DEVNULL} | dict.fromkeys(streams, theirs)
    screen = b""
    with subprocess.Popen(
        [sys.executable, "-c", script, *arguments], env=environment, **attached
    ) as run:
        os.close(theirs)
        # OSError is how Linux says that the other end has closed.
        with open(ours, "rb", buffering=0) as reader, suppress(OSError):
            while piece := reader.read(4096):
                screen += piece
    assert run.returncode == 0, screen
    return screen.decode()


@needs_terminal
@pytest.mark.parametrize("colour", [True, False])
def test_a_terminal_gets_progress_and_no_color_is_honoured(colour):
    script = """
from rocpr_cli.cli import main, progress_bars
progress_bars._DELAY_SECONDS = 0
main.run()
"""
    arguments = [NEW, "--interval", "bootstrap", "--resamples", "40000"]
    screen = on_a_terminal(script, *arguments, streams=("stdout", "stderr"), colour=colour)
    bars = [line for line in screen.splitlines() if "Resampling" in line]
    assert bars and any(map(COLOUR.search, bars)) == colour
    assert ("36m" in screen) == colour and bool(COLOUR.search(screen)) == colour


WAITING = """
import sys, time
from rocpr_cli.cli.progress_bars import ProgressBars
with ProgressBars() as bars, bars.task("Reading [/bold]{a}:x:\\x07.csv", 4) as advance:
    advance(1)
    time.sleep(float(sys.argv[1]))
"""


@needs_terminal
def test_quick_work_shows_no_progress():
    assert on_a_terminal(WAITING, "0.1") == ""


@needs_terminal
def test_progress_shows_names_as_text_and_leaves_nothing_behind():
    screen = on_a_terminal(WAITING, "1.5")
    assert "25%" in screen and "Reading [/bold]{a}:x:" in screen and "\a" not in screen
    ending = screen.rpartition(".csv")[2]
    assert ERASE_LINE in ending and SHOW_CURSOR in ending
    assert screen.count("\n") == screen.count(CURSOR_UP)


def modules_loaded_by(*arguments):
    script = """
import sys
from rocpr_cli.cli.main import main
assert main(sys.argv[1:]) == 0
print(*sys.modules, file=sys.stderr)
"""
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
    )
    return set(done.stderr.split())


def test_the_plain_run_imports_nothing_slow():
    loaded = modules_loaded_by(NEW)
    slow = {"pandas", "scipy", "matplotlib", "pyarrow.compute", "pydantic", "rich.progress"}
    assert "numpy" in loaded and not slow & loaded and "pyarrow.fs" not in loaded


def test_help_imports_nothing_slow():
    loaded = modules_loaded_by("--help")
    assert "typer" in loaded and not {"numpy", "matplotlib"} & loaded
