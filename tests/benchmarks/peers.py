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


def sklearn_groupby(path):
    import pandas as pd

    frame = pd.read_csv(path, usecols=["label", "score", "site"])
    print(*_with_sklearn(frame.label, frame.score))
    print(frame.groupby("site").apply(lambda rows: _with_sklearn(rows.label, rows.score)))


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


def pyarrow(path):
    from pyarrow import csv

    csv.read_csv(path, convert_options=csv.ConvertOptions(include_columns=["label", "score"]))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
