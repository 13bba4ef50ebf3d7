"""What people run instead of rocpr. Each imports only what it uses and prints its AUC first."""

import sys


def _with_sklearn(labels, scores):
    from sklearn.metrics import average_precision_score, f1_score, roc_auc_score, roc_curve

    fpr, tpr, thresholds = roc_curve(labels, scores)
    youden = thresholds[(tpr - fpr).argmax()]
    auc, ap = roc_auc_score(labels, scores), average_precision_score(labels, scores)
    return auc, ap, youden, f1_score(labels, scores >= youden)


def sklearn(*paths):
    import pandas as pd

    for path in paths:
        frame = pd.read_csv(path, usecols=["label", "score"])
        print(*_with_sklearn(frame.label, frame.score))


def sklearn_folder(folder):
    from pathlib import Path

    sklearn(*sorted(Path(folder).iterdir()))


def polars_slices(path):
    """AUC and AP of every user, a line each. It is blind to ties."""
    import polars as pl

    label = pl.col("label")
    found = label.cum_sum().over("user")
    flagged = pl.int_range(1, pl.len() + 1).over("user")
    positives = label.sum()
    by_user = (
        pl.scan_csv(path)
        .select("label", "score", "user")
        .sort("score", descending=True)
        .with_columns(found=found, flagged=flagged)
        .group_by("user")
        .agg(
            auc=(pl.col("found") * (1 - label)).sum() / (positives * (pl.len() - positives)),
            ap=(label * pl.col("found") / pl.col("flagged")).sum() / positives,
        )
        .sort("user")
        .collect()
    )
    print(by_user.select("auc", "ap").write_csv(separator="\t", include_header=False))


def rapidstats(path, *weight):
    import polars as pl
    from rapidstats import metrics

    frame = pl.read_csv(path, columns=["label", "score", *weight])
    columns = [frame[name] for name in ("label", "score", *weight)]
    print(metrics.roc_auc(*columns), metrics.average_precision(*columns))


def rapidstats_bootstrap(path):
    import polars as pl
    from rapidstats import Bootstrap

    frame = pl.read_csv(path, columns=["label", "score"])
    low, auc, high = Bootstrap(iterations=2000, seed=0).roc_auc(frame["label"], frame["score"])
    print(auc, low, high)


def _print_areas(is_positive, scores):
    """AUC and AP by two sorts and three searches, with no checks: the quickest way we know."""
    import numpy as np

    positives, negatives = np.sort(scores[is_positive]), np.sort(scores[~is_positive])
    beaten = np.searchsorted(negatives, positives, "left")
    tied = np.searchsorted(negatives, positives, "right") - beaten
    true_positives = positives.size - np.searchsorted(positives, positives, "left")
    false_positives = negatives.size - beaten
    auc = np.mean(beaten + tied / 2) / negatives.size
    print(auc, np.mean(true_positives / (true_positives + false_positives)))


def numpy_polars(path):
    import polars as pl

    frame = pl.read_csv(path, columns=["label", "score"])
    _print_areas(frame["label"].to_numpy() > 0, frame["score"].to_numpy())


def numpy_pyarrow(path):
    """One file, or each file of a folder."""
    import os

    import numpy as np
    from pyarrow import csv

    options = csv.ConvertOptions(include_columns=["label", "score"])
    for file in sorted(entry.path for entry in os.scandir(path)) if os.path.isdir(path) else [path]:
        # to_numpy would import pandas
        labels, scores = (
            np.from_dlpack(column.combine_chunks())
            for column in csv.read_csv(file, convert_options=options)
        )
        _print_areas(labels > 0, scores)


def numpy_classes(path):
    import polars as pl

    frame = pl.read_parquet(path)
    labels = frame.drop_in_place("label").to_numpy()
    for index, column in enumerate(frame):
        _print_areas(labels == index, column.to_numpy())


def numpy_duckdb(scores, truth):
    import duckdb

    connection = duckdb.connect()
    connection.execute("set enable_progress_bar = false")
    query = "select t.label, s.score from read_csv(?) s join read_csv(?) t on s.id = t.id"
    joined = connection.execute(query, [scores, truth]).fetchnumpy()
    _print_areas(joined["label"] > 0, joined["score"])


def pyarrow(path):
    from pyarrow import csv

    csv.read_csv(path, convert_options=csv.ConvertOptions(include_columns=["label", "score"]))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
