"""The layering, the packaging, and the truth of the docs."""

import ast
import doctest
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections import defaultdict
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import pytest
import yaml
from conftest import EXAMPLES, ROOT

from rocpr_cli.request.measures import MEASURES
from rocpr_cli.request.options import OPTIONS
from rocpr_cli.support.diagnostics import MESSAGES

PACKAGE = ROOT / "rocpr_cli"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
LEVELS = {
    "support": 0,
    "request": 1,
    "stats": 2,
    "inputs": 3,
    "engines": 4,
    "analysis": 5,
    "pipeline": 6,
    "render": 6,
    "api": 7,
    "scoring": 8,
    "cli": 7,
}
needs_bash = pytest.mark.skipif(os.name != "posix", reason="the examples are written for bash")


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("layer", LEVELS)
def test_imports_run_one_way(layer):
    paths = [*(PACKAGE / layer).rglob("*.py"), *PACKAGE.glob(f"{layer}.py")]
    assert paths
    for path in paths:
        for top, *rest in imports_of(path):
            if top == "rocpr_cli":
                assert rest[0] == layer or LEVELS[rest[0]] < LEVELS[layer], (
                    f"{path} imports {rest[0]}"
                )
            elif top not in sys.stdlib_module_names:
                assert layer != "request" and (layer != "stats" or top in ("numpy", "scipy")), (
                    f"{path} imports {top}"
                )
                assert top != "typer" or layer == "cli"


def test_no_folders_import_each_other_in_a_circle():
    """Imports inside functions and for type checkers count too. Files directly in a folder are one
    node, and each of its subfolders is another."""
    imported = defaultdict(set)
    for path in PACKAGE.glob("*/**/*.py"):
        for names in imports_of(path):
            if names[0] == "rocpr_cli":
                folders = (ROOT.joinpath(*names[:length]) for length in range(len(names), 0, -1))
                imported[path.parent] |= {next(filter(Path.is_dir, folders))} - {
                    PACKAGE,
                    path.parent,
                }
    assert PACKAGE / "inputs/tables" in imported[PACKAGE / "inputs/detect"]
    order = list(TopologicalSorter(imported).static_order())  # a CycleError names the circle
    assert order[0] == PACKAGE / "support"


def test_every_class_says_what_it_is():
    silent = [
        f"{path.name}: {node.name}"
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.ClassDef) and not ast.get_docstring(node)
    ]
    assert silent == []


@pytest.mark.parametrize(
    "path",
    [path for path in sorted(PACKAGE.rglob("*.py")) if ">>> " in path.read_text("utf-8")],
    ids=lambda path: path.stem,
)
def test_the_examples_in_docstrings_print_what_is_shown(path):
    name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    outcome = doctest.testmod(import_module(name), optionflags=doctest.ELLIPSIS)
    assert outcome.attempted and not outcome.failed


def test_the_architecture_page_names_only_what_exists():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    page += (ROOT / "CONTRIBUTING.md").read_text("utf-8")
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", page.replace("`rocpr_cli/`", ""))
    assert paths and [path for path in paths if not (PACKAGE / path).exists()] == []
    source = "".join(path.read_text("utf-8") for path in PACKAGE.rglob("*.py"))
    defined = set(re.findall(r"(?:class|def) (\w+)", source))
    names = re.findall(r"`([A-Z][a-z][\w.]*|[a-z]+_[a-z_]+)`", page)
    assert names and {part for name in names for part in name.split(".")} - defined == set()


def shell(script):
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    environment = os.environ | {
        "PATH": path,
        "GITHUB_STEP_SUMMARY": "summary.md",
        "PYTHONIOENCODING": "utf-8",
    }
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", script],
        env=environment,
        capture_output=True,
        encoding="utf-8",
        stdin=subprocess.DEVNULL,
    )


def words_of(text):
    """Without the last digits of full-precision numbers, which may vary by machine."""
    return re.sub(r"\d\.\d{12,}", lambda number: f"{float(number[0]):.10g}", text).split()


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


@needs_bash
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "console")], ids=lambda page: page.name
)
def test_the_commands_in_the_docs_print_what_is_shown(page):
    """A `console` block is commands after `$ `, each with its stdout and stderr if any is shown."""
    shutil.copytree(EXAMPLES, "examples")
    for block in blocks(page, "console"):
        for command, shown in re.findall(
            r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE
        ):
            done = shell(command)
            assert done.returncode == ("# exits 1" in command), (command, done.stderr)
            assert not shown or words_of(done.stdout + done.stderr) == words_of(shown), command


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_the_python_in_the_docs_runs(page):
    shutil.copytree(EXAMPLES, "examples")
    done = subprocess.run(
        [sys.executable, "-c", "\n".join(blocks(page, "python"))], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")


def strings_in(node):
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from strings_in(child)
    elif isinstance(node, str):
        yield node


@needs_bash
@pytest.mark.parametrize(
    ("job", "product"),
    [
        ("github-actions.yml", "summary.md"),
        ("gitlab-ci.yml", "rocpr.xml"),
        ("dvc.yaml", "curves.json"),
    ],
)
def test_the_example_jobs_run(job, product):
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    (command,) = [
        text
        for text in strings_in(yaml.safe_load(Path(job).read_text()))
        if text.startswith("rocpr ")
    ]
    assert shell(command).returncode == 0 and Path(product).stat().st_size


def test_the_dvc_template_draws_a_line_for_each_result(rocpr):
    rocpr("--demo --by fold --curve curves.json")
    point = json.loads(Path("curves.json").read_text())["roc"][0]
    for plot in yaml.safe_load((EXAMPLES / "dvc.yaml").read_text())["plots"]:
        (declared,) = plot.values()
        template = json.loads((EXAMPLES / declared["template"]).read_text())
        (naming,) = template["transform"]
        assert template["encoding"]["color"]["field"] == naming["as"]
        assert all(key in naming["calculate"] for key in set(point) - {"fpr", "tpr", "threshold"})


def test_the_docs_name_every_option():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    flags = {option.flag for option in OPTIONS.values()}
    assert flags - set(re.findall(r"--[a-z-]+", manual)) == set()


def test_hosted_ci_runs_the_same_script():
    workflow = yaml.safe_load((ROOT / ".github/workflows/ci.yml").read_text())
    assert ".ci/run" in strings_in(workflow) and os.access(ROOT / ".ci/run", os.X_OK)


def test_the_docs_name_every_measure_and_warning():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    codes = {key.partition(".")[0] for key in MESSAGES}
    # A name ends at the backtick, or at the `@` of its point.
    named = set(re.findall(r"`(\w+)[`@]", manual))
    assert {*MEASURES, *codes} - named == set()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        headings = re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.MULTILINE)
        slugs = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]
        assert not anchor or anchor in slugs, (path, anchor)


def test_a_wheel_runs_outside_the_checkout():
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", os.getcwd()]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (wheel,) = Path().glob("*.whl")
    shutil.unpack_archive(wheel, ".", "zip")
    script = "import rocpr_cli as r; print(r.__file__, len(r.evaluate(demo=True).render('html')))"
    location, size = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True
    ).stdout.rsplit(maxsplit=1)
    assert Path(location).resolve().is_relative_to(Path.cwd().resolve()) and int(size) > 10_000
    assert (
        Path("rocpr_cli/data/report.schema.json").exists() and Path("rocpr_cli/py.typed").exists()
    )
