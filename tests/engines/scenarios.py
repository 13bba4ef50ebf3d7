"""Data and options that every engine must agree on."""

import gzip
import os

import numpy as np
import pandas as pd
import pytest
from conftest import write
from reference import sample

EVERYTHING = {
    "at": ["youden", "max_f1", "max_mcc", "precision=0.6", "recall=0.9", "top=5%", "cost=1:4", 0.5],
    "measure": "auc.se,ap.se,eer,ks,brier,ece,pauc@fpr=0.2,oe,ne,calibration_slope,"
    "calibration_intercept,net_benefit,dor,threshold@eer,threshold.low@npv=0.8,"
    "threshold.low@precision=0.6,threshold.low@fpr=0.1",
}
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and rlimits")


def shaped(shape, rows=30_000):
    generator = np.random.default_rng(0)
    frame = sample(1, rows).assign(
        w=generator.uniform(0.1, 3, rows).round(3), site=generator.integers(4, size=rows)
    )
    if shape == "one score":
        frame.loc[generator.random(rows) < 0.9, "score"] = 0.5
    if shape == "skewed":
        frame["score"] **= 40
    return frame.sort_values({"sorted": "score", "by class": "label"}.get(shape, "w"))


def assert_same(got, want):
    assert list(got.columns) == list(want.columns)
    for name in want.columns.drop("file", errors="ignore"):
        if want[name].dtype.kind == "f" and not name.startswith("threshold"):
            np.testing.assert_allclose(
                got[name], want[name], rtol=1e-12, atol=1e-12 * want[name].abs().max(), err_msg=name
            )
        else:
            assert got[name].equals(want[name]), name


def spark_folder(frame):
    write("", "out/_SUCCESS")
    write(b"\0\1", "out/.part-0.crc")
    write("", "out/part-0.csv")
    write(frame[:0], "out/part-1.csv")
    write(frame[frame.label == 0][frame.columns[::-1]], "out/part-2.csv")
    positives = frame[frame.label == 1]
    write(
        gzip.compress(positives[:9].to_csv(sep=";", decimal=",", index=False).encode()),
        "out/part-3.csv.gz",
    )
    positives[9:].to_parquet("out/part-4.parquet", row_group_size=500)
    return "out"


JOIN = {"truth": "truth.csv", "id": "id"}
# Only the truth has `site`. The files' rows differ in width, so their partitions do not line up.
BY_POSITION = {"truth": "truth.csv", "where": "site!=2", "baseline_score": "old"}
CALIBRATION = "ne,oe,calibration_slope,ece.low,lr_pos@0.5,threshold.low@recall=0.9"
ROW_WORK = {
    "join": ("new.csv", JOIN | {"by": "site", "weight": "w"}),
    "join of shards": ("shards", JOIN | {"pool": True, "truth": "truth.parquet"}),
    "join that drops": ("some.csv", JOIN | {"drop_missing": True, "by": "site", "where": "w>0.5"}),
    "gate": (
        "new.csv",
        JOIN | {"baseline": "old.csv", "cluster": "user", "no_regression": "auc,ap"},
    ),
    "by position": ("all.csv", {"baseline": "ordered.csv", "baseline_score": "old", "by": "site"}),
    "by rank": ("all.csv", {"baseline": "site1.csv", "where": "site=1", "baseline_score": "old"}),
    "labels by position": (
        "ordered.csv",
        {"truth": "truth.csv", "where": "site!=2", "score": "old"},
    ),
    "three files by position": ("scores.csv", BY_POSITION | {"baseline": "ordered.csv"}),
    "baseline of the kept rows": ("scores.csv", BY_POSITION | {"baseline": "kept.csv"}),
    "paired": (
        "all.csv",
        {"baseline_score": "old", "by": "site", "weight": "w", "measure": "gini,ne"},
    ),
    "paired, with ties": ("all.csv", {"score": "tied", "baseline_score": "old", "count": "site"}),
    "clusters": ("all.csv", {"cluster": "user", "by": "site", "at": 0.5, "measure": CALIBRATION}),
    "giant cluster": ("all.csv", {"cluster": "giant", "baseline_score": "old", "prevalence": 0.1}),
    "few clusters": ("all.csv", {"cluster": "site", "at": "precision.low=0.5", "measure": "oe"}),
    "spanning clusters": (
        "all.csv",
        {
            "cluster": "giant",
            "by": "site",
            "baseline_slice": "rest",
            "at": 0.5,
            "measure": "recall",
        },
    ),
    "best": ("all.csv", {"score": ["old", "score", "tied"], "against_best": True}),
    "tuned": ("all.csv", {"tune_on": "tuning.csv", "cluster": "user", "baseline_score": "old"}),
    "runs": ("runs.csv", {"runs": "seed", "score": "score", "baseline_score": "old", "at": 0.5}),
    "runs by id": (
        "shuffled_runs.csv",
        JOIN | {"runs": "seed", "baseline": "old.csv", "by": "site", "cluster": "user"},
    ),
    "search": ("new.csv", JOIN | {"find_slices": "site,w", "baseline": "old.csv"}),
    "folds": ("all.csv", {"folds": "site", "id": "id", "baseline_score": "old", "weight": "w"}),
    "argmax": ("classes.csv", {"at": "argmax", "by": "site", "measure": "f1.low,recall.low"}),
    "prices": (
        "all.csv",
        {"at": "cost=1:w", "by": "site", "measure": "cost", "baseline_score": "old"},
    ),
    "classes": ("classes.csv", {"average": "macro,weighted,micro", "by": "site"}),
    "clustered classes": (
        "classes.csv",
        {"average": "micro,weighted", "cluster": "user", "by": "site"},
    ),
}


def row_work(name, rows=12_000):
    """Writes the files of one of ROW_WORK, and gives its path and options."""
    generator = np.random.default_rng(1)
    frame = shaped("shuffled", rows).reset_index(drop=True)
    frame["id"] = [f"/data/images/{number:07}/scan.png" for number in range(rows)]
    frame["old"] = (frame.score + generator.normal(0, 0.1, rows)).clip(0.01, 0.99)
    frame["tied"] = frame.score.where(generator.random(rows) < 0.2, 0.5)
    frame["user"] = generator.integers(rows // 6, size=rows)
    frame["giant"] = frame.user.where(generator.random(rows) < 0.4, -1)
    shuffled = frame.sample(frac=1, random_state=0)
    odds = np.exp(generator.normal(size=(rows, 3)) + np.eye(3)[frame.user % 3])
    classes = pd.DataFrame(odds / odds.sum(1, keepdims=True), columns=["p_0", "p_1", "p_2"])
    runs = pd.concat(
        frame.assign(seed=seed, score=frame.score + generator.normal(0, 0.1, rows))
        for seed in range(3)
    )
    files = {
        "all.csv": frame,
        "runs.csv": runs[["seed", "label", "score", "old"]],
        "shuffled_runs.csv": runs[["id", "seed", "score"]].sample(frac=1, random_state=0),
        "tuning.csv": frame[::2],
        "scores.csv": frame[["score"]],
        "kept.csv": frame[frame.site != 2][["old"]],
        "truth.csv": frame[["id", "label", "site", "w", "user"]],
        "new.csv": shuffled[["id", "score"]],
        "some.csv": shuffled[["id", "score"]][::3].replace({"id": {shuffled.id.iloc[0]: "new"}}),
        "old.csv": frame[["id", "old"]][::-1].rename(columns={"old": "score"}),
        "ordered.csv": frame[["id", "old"]],
        "site1.csv": frame[frame.site == 1][["label", "old", "site"]],
        "classes.csv": classes.assign(label=frame.user % 3, site=frame.site, user=frame.user),
        "shards/a.csv": shuffled[["score", "id"]][:5000],
    }
    path, options = ROW_WORK[name]
    for file, content in files.items():
        if file.partition("/")[0] in (path, *options.values()):
            write(content, file)
    if path == "shards":
        shuffled[["id", "score"]][5000:].to_parquet("shards/b.parquet")
        frame[["id", "label"]].to_parquet("truth.parquet")
    named = {"label": "label", "score": "score"} if path == "all.csv" else {}
    return path, named | options
