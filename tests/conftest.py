import json
import math
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from reference import sample

from rocpr_cli.cli.main import main

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples"
COMMAND = [sys.executable, "-m", "rocpr_cli"]
LABELS = [1, 0, 1, 1, 0, 0, 1, 0, 0, 1, 0, 0]
SCORES = [0.92, 0.81, 0.77, 0.64, 0.64, 0.45, 0.41, 0.33, 0.27, 0.22, 0.15, 0.04]
CLEAN = "label,score\n" + "".join(f"{y},{s}\n" for y, s in zip(LABELS, SCORES, strict=True))


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.status in (0, 1), self.err
        return [[_number(cell) for cell in line.split("\t")] for line in self.out.splitlines()]

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def codes(self):
        return {warning["code"] for warning in self.json["warnings"]}

    def refused(self, *words):
        """Exit 2, no number, and one line that holds all the words."""
        assert (self.status, self.out) == (2, ""), self
        assert len(self.err.splitlines()) == 1 and all(word in self.err for word in words), self.err
        return True


def _number(text):
    try:
        number = float(text)
    except ValueError:
        return text
    return None if math.isnan(number) else number


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("COLUMNS", "FORCE_COLOR", "GITHUB_ACTIONS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def rocpr(capsys):
    """Runs the command in this process. Text is split at spaces; a list or a path is not."""

    def run(*parts):
        arguments = []
        for part in parts:
            arguments += (
                part.split()
                if isinstance(part, str)
                else part
                if isinstance(part, list)
                else [str(part)]
            )
        status = main(arguments)
        return Ran(status, *capsys.readouterr())

    return run


@pytest.fixture
def clean():
    return write(CLEAN, "clean.csv")


@pytest.fixture
def many_files():
    paths = [write(sample(seed, 50), f"runs/r{seed:03}/p.csv") for seed in range(110)]
    write("label,score\n", "runs/r050/p.csv")
    write("notes", "runs/README.md")
    return paths


def write(content, name="data.csv"):
    path = Path(name)
    path.parent.mkdir(exist_ok=True, parents=True)
    if hasattr(content, "to_csv"):
        content = content.to_csv(index=False)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def process(*arguments, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, timeout=120, **options
    )
    return Ran(done.returncode, done.stdout.decode(), done.stderr.decode())
