"""The types of the keywords of `evaluate`, for type checkers only.

A checker cannot read a computed TypedDict, and a keyword accepts more types than its setting
holds, so this list is written by hand. A test keeps it equal to the declared options.
"""

import os
from collections.abc import Mapping, Sequence, Sized
from typing import Literal, TypedDict

FilePath = str | os.PathLike[str]
Column = str | int
Values = Sized  # an array, Series or list with an item for each row, or a dict of them by name


class Options(TypedDict, total=False):
    """The command's long flags, with underscores for hyphens. A flag that repeats takes a list."""

    demo: bool
    label: Column
    score: Column | Sequence[Column]
    positive: object
    negative: object
    lower_is_positive: bool
    lower: Column | Sequence[Column]
    logits: bool
    predicted: Column | Values
    drop_missing: bool
    truth: FilePath
    id: Column | Sequence[Column]
    positive_scores: FilePath
    negative_scores: FilePath
    where: str | Sequence[str]
    delimiter: str
    decimal: str
    encoding: str
    header: bool
    sheet: str | int
    config: FilePath | Sequence[FilePath]
    measure: str | Sequence[str]
    at: str | float | Sequence[str | float]
    average: str | Sequence[str]
    tune_on: FilePath
    weight: Column | Values
    count: Column | Values
    prevalence: float
    by: Column | Values | Sequence[Column | Values]
    find_slices: str | Sequence[str]
    min_rows: int
    shared_threshold: bool
    runs: Column | Values
    folds: Column | Values
    baseline: FilePath | Values
    baseline_score: Column | Values
    unpaired: bool
    baseline_slice: str
    against_best: bool
    interval: Literal["auto", "standard", "logit", "wald", "bootstrap", "none"]
    confidence: float
    resamples: int
    seed: int
    cluster: Column | Values
    require: str | Sequence[str]
    no_regression: str | Sequence[str]
    explain: bool
    title: str
    name: str | Sequence[str] | Mapping[str, str]
    plot_style: FilePath
    pool: bool
    jobs: int
    memory: str | int
    scheduler: str
