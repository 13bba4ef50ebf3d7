"""Times whole processes side by side and prints the ratios: `python speed.py [TOPIC ...]`.

Each contest runs its two commands in turn and compares their medians. A peer's numbers must appear
in rocpr's report, so that neither wins by doing something else. Needs POSIX, for peak memory.
"""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import contextmanager, nullcontext
from math import isclose, isfinite
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
DATA = HERE.parent.parent / ".bench"
ROCPR = str(Path(sys.executable).with_name("rocpr"))
SLOW = 15  # seconds; a command that takes longer is run once
MORE_POINTS = (
    "youden max_f1 max_f2 max_mcc max_accuracy topleft 0.5 precision=0.9 recall=0.95 fpr=0.01"
    " top=1% cost=1:20"
)


def shows(report, value):
    return any(abs(float(text) - value) < 1e-3 for text in re.findall(r"0\.\d+", report))


def shows_the_auc(ours, theirs):
    return shows(ours, float(theirs.split()[0]))


def shows_the_mean_auc(ours, theirs):
    mean = fmean(filter(isfinite, map(float, theirs.split()[::2])))
    return any(shows(line, mean) for line in ours.splitlines() if line.startswith("Mean"))


def prints_every_slice(ours, theirs):
    """rocpr prints the AUC and AP of all rows first."""
    pairs = zip(map(float, ours.split()[2:]), map(float, theirs.split()), strict=True)
    return all(abs(a - b) < 1e-12 if isfinite(b) else not isfinite(a) for a, b in pairs)


class Contest(NamedTuple):
    work: str
    ours: str
    rival: str = ""  # with none, the work is only timed
    theirs: str = ""
    faster: float | None = None  # the target: at least this many times faster
    slower: float | None = None  # or: at most this many times slower
    peak: int | None = None  # MB
    agrees: Callable[[str, str], bool] = shows_the_auc  # given the two outputs, if it is a peer


def against_clean(work, ours, slower):
    return Contest(work, ours, "the clean file", "rocpr 10m.csv", slower=slower)


def against_slices(work, ours, slower=3):
    return Contest(work, ours, "the default table", f"rocpr {USERS}", slower=slower)


def main_job(work, file):
    return [
        Contest(work, file, "polars + rapidstats", f"rapidstats {file}", 3, peak=350),
        Contest(work, file, "pandas + scikit-learn", f"sklearn {file}", 12),
        Contest(work, file, "pyarrow, only reading", f"pyarrow {file}"),
    ]


def prints_the_same(ours, theirs):
    """rocpr prints the averages of classes last."""
    pairs = zip(ours.split(), theirs.split(), strict=False)
    return len(ours) > len(theirs) / 2 and all(isclose(float(a), float(b)) for a, b in pairs)


def against_script(work, ours, reader, theirs, slower, table_slower, peak):
    rival, values = f"numpy + {reader}", f"{ours} --print auc,ap"
    return [
        Contest(
            f"{work}, AUC and AP",
            values,
            rival,
            theirs,
            slower=slower,
            peak=peak,
            agrees=prints_the_same,
        ),
        Contest(
            "The default table",
            ours,
            rival,
            theirs,
            slower=table_slower,
            peak=peak,
            agrees=lambda *_: True,
        ),
    ]


def gate(size):
    files = f"{size}-new.csv --truth {size}-truth.csv --baseline {size}-old.csv"
    return f"{files} --id id --cluster user"


def at_points(count):
    return "100k.csv -f csv" + "".join(f" --at {number / count}" for number in range(count))


def ten_times(work, ours, a_tenth):
    return Contest(work, ours, "a tenth as many", f"rocpr {a_tenth}", slower=10)


JOIN = "10m-submission.csv --truth 10m-truth.csv --id id"
USERS = "10m-users.csv --by user"
# fmt: off
TOPICS = {
    "core": [
        *main_job("10M rows, 10% positive", "10m.csv"),
        *main_job("10M rows, 50% positive", "10m-balanced.csv"),
        Contest("1,000 rows", "1k.csv", "pandas + scikit-learn", "sklearn 1k.csv", 4),
    ],
    "scripts": [
        *against_script("10M rows", "10m.csv", "polars", "numpy_polars 10m.csv", 0.9, 1, 300),
        *against_script("1,000 rows", "1k.csv", "pyarrow", "numpy_pyarrow 1k.csv", 1.3, 1.5, 150),
        *against_script("1,000 files of 1,000 rows", "files",
                        "pyarrow", "numpy_pyarrow files", 1.5, 2, 300),
        *against_script("50,000 rows of 1,000 classes in Parquet", "classes.parquet",
                        "polars", "numpy_classes classes.parquet", 2, 4, 500),
        *against_script("Join of 10M shuffled whole-number ids", JOIN,
                        "DuckDB", "numpy_duckdb 10m-submission.csv 10m-truth.csv", 1, 1.1, 900),
    ],
    "input": [
        against_clean("Word labels", "10m-words.csv", 1.5),
        against_clean("`;` and decimal commas", "10m-commas.csv", 1.5),
        against_clean("A title row", "10m-title.csv", 1.5),
        Contest("Two `.npy` files", "10m-scores.npy --truth 10m-labels.npy",
                "Parquet", "rocpr 10m.parquet", slower=1),
        against_clean("Labels by position", "10m-scores.csv --truth 10m-labels.csv", 1.5),
        against_clean("The same, with ids to check", "10m-scores.csv --truth 10m-truth.csv", None),
    ],
    "slices": [
        Contest("10M rows in 200,000 slices, AUC and AP", f"{USERS} --print auc,ap",
                "polars", "polars_slices 10m-users.csv", slower=1, agrees=prints_every_slice),
        Contest("The same, named by text", "10m-users-text.csv --by user --print auc,ap",
                "polars", "polars_slices 10m-users-text.csv", agrees=prints_every_slice),
        Contest("The default table of those slices", USERS, "polars", "polars_slices 10m-users.csv",
                slower=2, peak=800, agrees=shows_the_mean_auc),
        Contest("Summaries of them", f"{USERS} --print auc,ap,auc.mean,auc.gap,ap.weighted_mean",
                "AUC and AP alone", f"rocpr {USERS} --print auc,ap", slower=1.25),
        Contest("`--find-slices` in 1M rows of 20 columns", "1m-features.csv --find-slices *",
                "one `--by`", "rocpr 1m-features.csv --by c0", slower=5),
        against_slices("The table with `--baseline-slice rest`",
                       f"{USERS} --baseline-slice rest", 1.25),
        against_slices("The table with `--weight`",
                       "10m-users-weights.csv --by user --weight weight"),
        against_slices("The table with a paired baseline",
                       "10m-users-paired.csv --by user --baseline-score old"),
    ],
    "decide": [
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
        Contest("10 runs of 1M rows", "10-runs.csv --runs seed",
                "`--by seed`", "rocpr 10-runs.csv --by seed", slower=1.5),
        Contest("100 runs of 100,000 rows", "100-runs.csv --runs seed", "10 such runs",
                "rocpr 10-short-runs.csv --runs seed", slower=10),
    ],
    "batch": [
        Contest("1,000 files of 1,000 rows", "files -f csv",
                "pandas + scikit-learn loop", "sklearn_folder files", 6),
        Contest("100M rows, `--memory 512M`", "100m.csv --memory 512M",
                "in memory", "rocpr 100m.csv", slower=2, peak=512),
        Contest("1,000 classes, `--memory 512M`", "classes.parquet --memory 512M", peak=512),
        Contest("100M rows", "100m.csv", "10M rows", "rocpr 10m.csv", slower=12),
    ],
    "gate": [
        Contest("Join of 10M shuffled text ids",
                "10m-submission-text.csv --truth 10m-truth-text.csv --id id", peak=900),
        Contest("Join of 10M whole-number ids, `--memory 512M`", f"{JOIN} --memory 512M", peak=512),
        Contest("30M rows joined, paired and clustered, `--memory 512M`",
                f"{gate('30m')} --memory 512M",
                "ample memory", f"rocpr {gate('30m')} --memory 20G", slower=3, peak=512),
    ],
    "growth": [
        ten_times("1,000 `--at` points", at_points(1000), at_points(100)),
        ten_times("A list of 10,000 scores in each row",
                  "10k-items.csv --print auc", "1k-items.csv --print auc"),
        ten_times("100,000 distinct dates",
                  "100k-dates.csv --by day:year", "10k-dates.csv --by day:year"),
        Contest("`--where` on 5 KB texts in Parquet, `--memory 512M`",
                "long-text.parquet --where note!=x --memory 512M", peak=512),
        Contest("JUnit for 60,000 slices and three gates, `--memory 512M`",
                "60k-slices.csv --by user --require auc>0 --require ap>0 --require rows>0"
                " -o gates.xml --memory 512M", peak=512),
    ],
    "small-workers": [
        Contest("12M rows joined, paired and clustered, two Dask workers of 700 MB",
                f"{gate('12m')} --scheduler {{address}}",
                "one process", f"rocpr {gate('12m')}", peak=350),
    ],
    "cluster": [
        Contest("10M rows, two Dask workers", "10m.csv --scheduler {address}",
                "one process", "rocpr 10m.csv"),
        Contest("100M rows, two Dask workers", "100m.csv --scheduler {address}",
                "one process", "rocpr 100m.csv", slower=3),
    ],
    "report": [
        against_clean("`--plot`", "10m.csv --plot figures", None),
        against_clean("`--mistakes`", "10m.csv --mistakes=mistakes.csv", 2),
    ],
}
# fmt: on


def command_of(text):
    program, *arguments = text.split()
    for name in arguments:
        is_data = name.endswith((".csv", ".parquet", ".npy", "files")) and not name.startswith("-")
        if is_data and not (DATA / name).exists():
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


def time_in_turn(commands):
    """For each command, its median seconds, its peak MB and its stdout."""
    runs = [[] for _ in commands]
    for _ in range(5):
        for command, done in zip(commands, runs, strict=True):
            if sum(seconds for seconds, _, _ in done) < SLOW:
                done.append(run_once(command))
    columns = (zip(*done, strict=True) for done in runs)
    return [(median(seconds), max(peaks), outputs[0]) for seconds, peaks, outputs in columns]


def hold(contest, address):
    texts = filter(None, (f"rocpr {contest.ours.format(address=address)}", contest.theirs))
    (ours, peak, report), *rivals = time_in_turn(list(map(command_of, texts)))
    comparison = ("",) * 4
    if rivals:
        ((theirs, their_peak, their_report),) = rivals
        is_peer = not contest.theirs.startswith(("rocpr", "pyarrow"))
        if is_peer and not contest.agrees(report, their_report):
            sys.exit(f"{contest.work}: rocpr and the peer disagree")
        if contest.rival in ("one process", "ample memory") and report != their_report:
            sys.exit(f"{contest.work}: the two reports differ")
        ratio = (
            f"{theirs / ours:.1f}× faster" if contest.faster else f"{ours / theirs:.2f}× the time"
        )
        comparison = contest.rival, f"{theirs:.2f}", f"{their_peak:,.0f}", ratio
    targets = [
        (contest.faster, f"≥ {contest.faster}×", lambda: theirs / ours >= contest.faster),
        (contest.slower, f"≤ {contest.slower}×", lambda: ours / theirs <= contest.slower),
        (contest.peak, f"≤ {contest.peak} MB", lambda: peak <= contest.peak),
    ]
    verdict = ", ".join(
        text + ("" if holds() else " **missed**") for is_set, text, holds in targets if is_set
    )
    cells = contest.work, f"{ours:.2f}", f"{peak:,.0f}", *comparison, verdict
    print(f"| {' | '.join(cells)} |", flush=True)


@contextmanager
def two_workers(memory):
    """In a process of its own, since a child's peak memory starts from its parent's."""
    script = [sys.executable, HERE / "workers.py", memory]
    with subprocess.Popen(
        script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as cluster:
        yield cluster.stdout.readline().strip()
        cluster.communicate()


def has_proc():
    check = ["Rscript", "-e", "library(pROC)"]
    return shutil.which("Rscript") and not subprocess.run(check, capture_output=True).returncode


def main(topics):
    DATA.mkdir(exist_ok=True)
    run_once(command_of("rocpr 1k.csv --plot figures"))  # compiles, and fills the font cache
    print("| Work | rocpr, s | MB | Against | s | MB | Ratio | Target |")
    print("|---|--:|--:|---|--:|--:|---|---|")
    for topic in topics or TOPICS:
        memory = {"cluster": "auto", "small-workers": "700MB"}.get(topic)
        with two_workers(memory) if memory else nullcontext() as address:
            for contest in TOPICS[topic]:
                if contest.rival == "pROC" and not has_proc():
                    print(f"| {contest.work} | | | pROC | | | skipped: needs R with pROC | |")
                else:
                    hold(contest, address)


if __name__ == "__main__":
    main(sys.argv[1:])
