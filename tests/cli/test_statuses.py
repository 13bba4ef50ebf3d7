"""Exit 1 means a failed gate, whatever happens to the streams, the workers or the machine."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest
from conftest import CLEAN, COMMAND, ROOT, process, write
from reference import sample

from rocpr_cli.cli import command
from rocpr_cli.support import processes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs bash, /dev/full and signals")


def shell(script):
    script = script.replace("rocpr", " ".join(COMMAND))
    return subprocess.run(["bash", "-c", script], capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("rocpr clean.csv 2> /dev/full", 0),
        ("rocpr clean.csv 2>&-", 0),
        ("rocpr clean.csv --plot p 2> /dev/full", 0),
        ("rocpr clean.csv --require 'auc>1' 2> /dev/full", 1),
        ("rocpr nosuch 2> /dev/full", 2),
        ("rocpr clean.csv > /dev/full", 2),
        ("rocpr --help > /dev/full", 2),
        ("rocpr --version > /dev/full", 2),
        ("_ROCPR_COMPLETE=nonsense rocpr", 2),
        ("MPLBACKEND=module://no.such rocpr clean.csv --plot p", 0),
        ("COLUMNS=0 rocpr clean.csv | grep AUC", 0),
        ("TMPDIR=/no/such rocpr clean.csv --print auc 2> errors && test ! -s errors", 0),
    ],
)
def test_status(clean, script, status):
    assert shell(f"unset PYTHONUNBUFFERED; {script}").returncode == status


@pytest.mark.parametrize(
    ("flags", "stream", "status"), [("--help", "stdout", 141), ("clean.csv", "stderr", 0)]
)
def test_a_reader_that_has_gone(clean, flags, stream, status):
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run([*COMMAND, flags], **{stream: writer}).returncode == status
    os.close(writer)


@pytest.mark.parametrize("error", [type("PanicException", (BaseException,), {})(), SystemExit(1)])
def test_a_panic_in_a_library_is_a_bug(rocpr, clean, monkeypatch, error):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(command, "execute", fail)
    assert rocpr(clean).status == 3


@pytest.mark.parametrize(
    "inputs", ["a.csv b.csv", "a*.csv", "clean.csv clean.csv --baseline a.csv"]
)
def test_a_batch_of_bad_files_leaves_no_green_report(rocpr, clean, inputs):
    reports = "-o r.xml -o r.json -o r.html -o r.md -o r.csv -o r.txt --plot p --curve c.csv"
    assert rocpr(clean, reports).status == 0
    write("", "a.csv")
    write("", "b.csv")
    assert rocpr(inputs, reports).status == 2
    assert (
        ElementTree.parse("r.xml").findall(".//error")
        and '"passed": false' in Path("r.json").read_text()
    )
    assert all(
        "could not be scored" in Path(f"r.{end}").read_text() for end in ("html", "md", "txt")
    )
    assert len(Path("r.csv").read_text().splitlines()) == 1


@pytest.mark.parametrize("flags", ["-o /dev/stdout >> log", "-o - >> log", "-o /dev/fd/3 3>> log"])
def test_a_report_is_appended_to_a_log_once(rocpr, clean, flags):
    write("before\n", "log")
    assert shell(f"rocpr clean.csv -f csv {flags}").returncode == 0
    assert Path("log").read_text() == "before\n" + rocpr(clean, "-f csv").out


@pytest.mark.parametrize("flags", ["{}", "clean.csv --baseline {}", "clean.csv -o {}"])
def test_a_url_is_refused_with_advice_to_pipe(rocpr, clean, flags):
    assert rocpr(flags.format("https://127.0.0.1/a.csv")).refused("URL", "pipe")


@pytest.fixture
def batch():
    for index in range(120):
        write(CLEAN, f"runs/{index:03}.csv")


@pytest.mark.parametrize("limit", [10, 16])
def test_a_batch_with_few_file_descriptors(batch, limit):
    done = shell(f"ulimit -n {limit}; rocpr runs -j 8 --memory 8G --print auc")
    assert (done.returncode, done.stdout) == (0, "0.7\n" * 120)


def test_a_batch_needs_no_shared_memory(batch):
    write("import _multiprocessing\n_multiprocessing.SemLock = None\n", "sitecustomize.py")
    search_path = os.pathsep.join((".", str(ROOT)))
    ran = process("runs", "-j", "2", "--print", "auc", env=os.environ | {"PYTHONPATH": search_path})
    assert ran.rows == [[0.7]] * 120


@pytest.mark.parametrize(
    ("start", "delay"), [("fork", 0), ("fork", 0.4), ("spawn", 0), ("spawn", 0.9)]
)
@pytest.mark.parametrize(("victim", "status"), [("parent", 143), ("worker", 2)])
def test_a_batch_ends_when_it_or_a_worker_is_stopped(victim, status, start, delay):
    for index in range(40):
        write(sample(index, 2000), f"runs/{index}.csv")
    flags = ["runs", "-j", "2", "--interval", "bootstrap", "--resamples", "20000"]
    # Once Arrow's file systems are loaded, a fork is not safe.
    unforked = [sys.executable, "-c", "import pyarrow.fs, rocpr_cli.cli.main as main; main.run()"]
    command = COMMAND if start == "fork" else unforked
    with subprocess.Popen([*command, *flags], stderr=subprocess.PIPE) as run:
        workers = []
        while len(workers) < 2:
            assert run.poll() is None
            children = psutil.Process(run.pid).children()
            workers = [
                child for child in children if "resource_tracker" not in " ".join(child.cmdline())
            ]
            time.sleep(0.01)
        time.sleep(delay)
        os.kill(*((run.pid, signal.SIGTERM) if victim == "parent" else (workers[0].pid, 9)))
        said = run.communicate(timeout=60)[1]
    assert run.returncode == status and (b"killed" in said) == (victim == "worker")
    assert not psutil.wait_procs(workers, timeout=10)[1]


def test_windows_gets_no_more_processes_than_it_can_wait_on(monkeypatch):
    assert processes.allowed_processes(128) == 128
    monkeypatch.setattr(sys, "platform", "win32")
    assert processes.allowed_processes(128) == 61
