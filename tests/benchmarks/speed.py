"""Times whole processes side by side and prints the ratios: `python speed.py [TOPIC ...]`.

Each contest runs its two commands in turn and compares their medians. A peer's AUC must appear in
rocpr's report, so that neither wins by doing something else. Needs POSIX, for peak memory.
"""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import median
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
DATA = HERE.parent.parent / ".bench"
ROCPR = str(Path(sys.executable).with_name("rocpr"))
SLOW = 15  # seconds; a command that takes longer is run once
MORE_POINTS = (
    "youden max_f1 max_f2 max_mcc max_accuracy topleft 0.5 precision=0.9 recall=0.95 fpr=0.01"
    " top=1% cost=1:20"
)


class Contest(NamedTuple):
    work: str
    ours: str
    rival: str
    theirs: str
    faster: float | None = None  # the target: at least this many times faster
    slower: float | None = None  # or: at most this many times slower
    peak: int | None = None  # MB


def against_clean(work, ours, slower):
    return Contest(work, ours, "the clean file", "rocpr 10m.csv", slower=slower)


def main_job(work, file):
    return [
        Contest(work, file, "polars + rapidstats", f"rapidstats {file}", 3, peak=350),
        Contest(work, file, "pandas + scikit-learn", f"sklearn {file}", 12),
        Contest(work, file, "pyarrow, only reading", f"pyarrow {file}"),
    ]


# fmt: off
TOPICS = {
    "core": [
        *main_job("10M rows, 10% positive", "10m.csv"),
        *main_job("10M rows, 50% positive", "10m-balanced.csv"),
        Contest("1,000 rows", "1k.csv", "pandas + scikit-learn", "sklearn 1k.csv", 5),
    ],
    "input": [
        against_clean("Word labels", "10m-words.csv", 1.5),
        against_clean("`;` and decimal commas", "10m-commas.csv", 1.5),
        against_clean("A title row", "10m-title.csv", 1.5),
        against_clean("Join, shuffled whole-number ids",
                      "10m-submission.csv --truth 10m-truth.csv --id id", 5),
        against_clean("Join, shuffled text ids",
                      "10m-submission-text.csv --truth 10m-truth-text.csv --id id", 5),
    ],
    "decide": [
        Contest("10,000 slices of 1M rows", "1m-slices.csv --by site",
                "groupby + scikit-learn", "sklearn_groupby 1m-slices.csv", 15),
        Contest("10M weighted rows", "10m-weights.csv --weight weight",
                "polars + rapidstats", "rapidstats 10m-weights.csv weight", 1),
        against_clean("Ten more points", " --at ".join(["10m.csv", *MORE_POINTS.split()]), 1.25),
    ],
    "compare": [
        Contest("2,000 resamples of AUC and AP, 100,000 rows",
                "100k.csv --interval bootstrap --print auc,auc.low,auc.high,ap.low,ap.high",
                "rapidstats, AUC alone", "rapidstats_bootstrap 100k.csv", 5),
        Contest("Paired test, 1M rows", "1m-paired.csv --baseline-score old",
                "pROC", "R 1m-paired.csv", 2),
    ],
    "batch": [
        Contest("1,000 files of 1,000 rows", "files -f csv",
                "pandas + scikit-learn loop", "sklearn_folder files", 4),
        Contest("100M rows, `--memory 512M`", "100m.csv --memory 512M",
                "in memory", "rocpr 100m.csv", slower=2, peak=512),
        Contest("100M rows", "100m.csv", "10M rows", "rocpr 10m.csv", slower=12),
    ],
    "cluster": [
        Contest("10M rows, two Dask workers", "10m.csv --scheduler {address}",
                "one process", "rocpr 10m.csv"),
        Contest("100M rows, two Dask workers", "100m.csv --scheduler {address}",
                "one process", "rocpr 100m.csv"),
    ],
    "report": [against_clean("`--plot`", "10m.csv --plot figures", None)],
}
# fmt: on


def command_of(text):
    program, *arguments = text.split()
    for name in arguments:
        if (name.endswith(".csv") or name == "files") and not (DATA / name).exists():
            subprocess.run([sys.executable, HERE / "datasets.py", DATA, name], check=True)
    runner = {"rocpr": [ROCPR], "R": ["Rscript", HERE / "paired.R"]}
    return [*runner.get(program, [sys.executable, HERE / "peers.py", program]), *arguments]


def run_once(command):
    """Seconds, peak MB and stdout."""
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=DATA, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return (
        seconds,
        usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10),
        output.decode(),
    )


def hold(contest, address):
    commands = (
        command_of(f"rocpr {contest.ours.format(address=address)}"),
        command_of(contest.theirs),
    )
    runs = [[], []]
    for _ in range(5):
        for command, done in zip(commands, runs, strict=True):
            if sum(seconds for seconds, _, _ in done) < SLOW:
                done.append(run_once(command))
    ours, theirs = (median(seconds for seconds, _, _ in done) for done in runs)
    peak = max(megabytes for _, megabytes, _ in runs[0])
    if not contest.theirs.startswith(("rocpr", "pyarrow")):
        auc, shown = float(runs[1][0][2].split()[0]), re.findall(r"0\.\d+", runs[0][0][2])
        if not any(abs(float(text) - auc) < 1e-3 for text in shown):
            sys.exit(f"{contest.work}: rocpr does not show the peer's AUC, {auc}")
    ratio = f"{theirs / ours:.1f}× faster" if contest.faster else f"{ours / theirs:.2f}× the time"
    targets = [
        (contest.faster, f"≥ {contest.faster}×", lambda: theirs / ours >= contest.faster),
        (contest.slower, f"≤ {contest.slower}×", lambda: ours / theirs <= contest.slower),
        (contest.peak, f"≤ {contest.peak} MB", lambda: peak <= contest.peak),
    ]
    verdict = ", ".join(
        text + ("" if holds() else " **missed**") for is_set, text, holds in targets if is_set
    )
    cells = (
        contest.work,
        f"{ours:.2f}",
        f"{peak:,.0f}",
        contest.rival,
        f"{theirs:.2f}",
        ratio,
        verdict,
    )
    print(f"| {' | '.join(cells)} |", flush=True)


@contextmanager
def two_workers():
    """In a process of its own, since a child's peak memory starts from its parent's."""
    script = [sys.executable, HERE / "workers.py"]
    with subprocess.Popen(
        script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as cluster:
        yield cluster.stdout.readline().strip()
        print("\n" + cluster.communicate(f"{command_of('rocpr 10m.csv')[-1]}\n")[0], flush=True)


def has_proc():
    check = ["Rscript", "-e", "library(pROC)"]
    return shutil.which("Rscript") and not subprocess.run(check, capture_output=True).returncode


def main(topics):
    DATA.mkdir(exist_ok=True)
    run_once(command_of("rocpr 1k.csv --plot figures"))  # compiles, and fills the font cache
    print("| Work | rocpr, s | Peak MB | Against | Its time, s | Ratio | Target |")
    print("|---|--:|--:|---|--:|---|---|")
    for topic in topics or TOPICS:
        with two_workers() if topic == "cluster" else nullcontext() as address:
            for contest in TOPICS[topic]:
                if contest.rival == "pROC" and not has_proc():
                    print(
                        f"| {contest.work} | | | pROC | | skipped: R with pROC is not installed | |"
                    )
                else:
                    hold(contest, address)


if __name__ == "__main__":
    main(sys.argv[1:])
