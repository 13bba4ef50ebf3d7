"""Seeded benchmark files. Run as `python datasets.py FOLDER NAME`, so the timer stays small."""

import sys
from pathlib import Path

import numpy as np
import polars as pl

MILLION = 1_000_000


def predictions(rows, prevalence=0.1, seed=0, first_id=0):
    generator = np.random.default_rng(seed)
    label = (generator.random(rows) < prevalence).astype(np.int8)
    score = 1 / (1 + np.exp(1.5 - 1.5 * label - generator.normal(size=rows)))
    return pl.DataFrame({"id": np.arange(rows) + first_id, "label": label, "score": score})


def with_column(frame, name, draw):
    return frame.with_columns(pl.Series(name, draw(np.random.default_rng(1), len(frame))))


def titled(path):
    with open(path, "wb") as file:
        file.write(b"Predictions of the spring model\n\n")
        predictions(10 * MILLION).write_csv(file)


def huge(path):
    with open(path, "wb") as file:
        for part in range(10):
            frame = predictions(10 * MILLION, seed=part, first_id=part * 10 * MILLION)
            frame.write_csv(file, include_header=part == 0)


def many_files(path):
    path.mkdir()
    for index in range(1000):
        predictions(1000, seed=index).write_csv(path / f"run{index:04}.csv")


def paired(path):
    frame = with_column(predictions(MILLION), "noise", lambda draw, n: draw.normal(0, 0.05, n))
    frame.with_columns(old=pl.col("score") + pl.col("noise")).drop("noise").write_csv(path)


def submission(path, id_text=pl.col("id")):  # noqa: B008
    frame = predictions(10 * MILLION).select(id_text.alias("id"), "score")
    frame.sample(fraction=1, shuffle=True, seed=0).write_csv(path)


def truth(path, id_text=pl.col("id")):  # noqa: B008
    predictions(10 * MILLION).select(id_text.alias("id"), "label").write_csv(path)


def users(path, extra=None):
    """10M rows of 200,000 users, with names, weights or another model's scores if asked."""
    frame = predictions(10 * MILLION)
    frame = with_column(frame, "user", lambda draw, n: draw.integers(200_000, size=n))
    if extra == "names":
        frame = frame.with_columns(user=pl.format("user_{}", pl.col("user") + 100_000))
    if extra == "weight":
        frame = with_column(frame, extra, lambda draw, n: draw.uniform(0.5, 2, n).round(4))
    if extra == "old":
        noise = np.random.default_rng(2).normal(0, 0.05, len(frame))
        frame = frame.with_columns(old=pl.col("score") + noise)
    frame.write_csv(path)


def gate(millions, columns, seed=None):
    """One of the three files of a gate, with five rows to a user; shuffled, if given a seed."""

    def save(path):
        rows = millions * MILLION
        frame = with_column(
            predictions(rows), "user", lambda draw, n: draw.integers(n // 5, size=n)
        )
        if "old" in columns:
            noise = np.random.default_rng(2).normal(0, 0.05, rows)
            frame = frame.with_columns(old=pl.col("score") + noise)
        frame = frame.select(columns).rename({"old": "score"}, strict=False)
        (frame if seed is None else frame.sample(fraction=1, shuffle=True, seed=seed)).write_csv(
            path
        )

    return save


def runs(count, rows):
    def save(path):
        frame = predictions(rows)
        noise = np.random.default_rng(2).normal(0, 0.05, (count, rows))
        seeds = (
            frame.with_columns(seed=seed, score=pl.col("score") + noise[seed])
            for seed in range(count)
        )
        pl.concat(seeds).write_csv(path)

    return save


def features(path):
    """Ten columns of text and ten of numbers. One pair of values has its scores shuffled."""
    frame, generator = predictions(MILLION), np.random.default_rng(1)
    words = {f"c{n}": generator.choice(list("abcdefghijkl"[: n + 3]), MILLION) for n in range(10)}
    numbers = {f"x{n}": generator.lognormal(3, 1, MILLION).round(n % 4) for n in range(10)}
    is_blind = (words["c0"] == "a") & (words["c2"] == "b")
    score = np.where(is_blind, generator.permutation(frame["score"].to_numpy()), frame["score"])
    frame.with_columns(score=score, **words, **numbers).write_csv(path)


def many_classes(path, rows=50_000, classes=1000):
    generator = np.random.default_rng(0)
    label = generator.integers(classes, size=rows)
    logits = generator.normal(size=(rows, classes))
    logits[np.arange(rows), label] += 3
    odds = np.exp(logits)
    scores = (odds / odds.sum(1, keepdims=True)).astype(np.float32)
    columns = {f"prob_{index}": scores[:, index] for index in range(classes)}
    pl.DataFrame({"label": label, **columns}).write_parquet(path)


def score_lists(items, rows=200):
    """A label, and a list with a probability for each of so many classes."""

    def save(path):
        generator = np.random.default_rng(0)
        scores = generator.dirichlet(np.ones(items), rows).tolist()
        label = generator.integers(items, size=rows)
        pl.DataFrame({"label": label, "probs": list(map(str, scores))}).write_csv(path)

    return save


def many_dates(count):
    """Ten rows for each date, shuffled and written out as in `03 Feb 1900`."""

    def save(path):
        days = np.random.default_rng(1).permutation(10 * count) // 10
        dates = pl.Series(np.datetime64("1900-01-01") + days).dt.strftime("%d %b %Y")
        predictions(10 * count).with_columns(day=dates).write_csv(path)

    return save


def long_text(path, rows=200_000):
    note = pl.format("{} {}", pl.col("id") % 50, pl.lit("word " * 1000))
    predictions(rows).with_columns(note=note).write_parquet(path)


def column_as_npy(name):
    def save(path):
        with open(path, "wb") as file:
            np.save(file, predictions(10 * MILLION)[name].to_numpy())

    return save


TEXT_ID = pl.format("user_{}", pl.col("id"))
WORDS = pl.col("label").replace_strict({0: "negative", 1: "positive"})
MAKERS = {
    "1k.csv": lambda path: predictions(1000).write_csv(path),
    "100k.csv": lambda path: predictions(100_000).write_csv(path),
    "10m.csv": lambda path: predictions(10 * MILLION).write_csv(path),
    "10m-balanced.csv": lambda path: predictions(10 * MILLION, 0.5).write_csv(path),
    "10m-words.csv": lambda path: predictions(10 * MILLION).with_columns(WORDS).write_csv(path),
    "10m-commas.csv": lambda path: predictions(10 * MILLION).write_csv(
        path, separator=";", decimal_comma=True
    ),
    "10m-title.csv": titled,
    "10m-submission.csv": submission,
    "10m-truth.csv": truth,
    "10m-submission-text.csv": lambda path: submission(path, TEXT_ID),
    "10m-truth-text.csv": lambda path: truth(path, TEXT_ID),
    "10m.parquet": lambda path: predictions(10 * MILLION).write_parquet(path),
    "10m-scores.npy": column_as_npy("score"),
    "10m-labels.npy": column_as_npy("label"),
    "10m-scores.csv": lambda path: predictions(10 * MILLION).drop("label").write_csv(path),
    "10m-labels.csv": lambda path: predictions(10 * MILLION).select("label").write_csv(path),
    "10m-weights.csv": lambda path: with_column(
        predictions(10 * MILLION), "weight", lambda draw, n: draw.uniform(0.5, 2, n).round(4)
    ).write_csv(path),
    "10m-users.csv": users,
    "10m-users-text.csv": lambda path: users(path, "names"),
    "10m-users-weights.csv": lambda path: users(path, "weight"),
    "10m-users-paired.csv": lambda path: users(path, "old"),
    "classes.parquet": many_classes,
    "1m-paired.csv": paired,
    "10-runs.csv": runs(10, MILLION),
    "100-runs.csv": runs(100, 100_000),
    "10-short-runs.csv": runs(10, 100_000),
    "1m-features.csv": features,
    "1k-items.csv": score_lists(1000),
    "10k-items.csv": score_lists(10_000),
    "10k-dates.csv": many_dates(10_000),
    "100k-dates.csv": many_dates(100_000),
    "long-text.parquet": long_text,
    "60k-slices.csv": lambda path: (
        predictions(6 * MILLION, 0.5).with_columns(user=pl.col("id") % 60_000).write_csv(path)
    ),
    "100m.csv": huge,
    "files": many_files,
}
for size in (12, 30):
    MAKERS[f"{size}m-truth.csv"] = gate(size, ["id", "label", "user"])
    MAKERS[f"{size}m-new.csv"] = gate(size, ["id", "score"], 0)
    MAKERS[f"{size}m-old.csv"] = gate(size, ["id", "old"], 1)

if __name__ == "__main__":
    target = Path(sys.argv[1], sys.argv[2])
    MAKERS[sys.argv[2]](draft := target.with_suffix(".draft"))
    draft.rename(target)
