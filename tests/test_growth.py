"""Work grows in step with what is asked. Calls are counted, as times would vary."""

import cProfile
import pstats

import numpy as np
import pandas as pd
import pytest


def calls_by_function(rocpr, arguments):
    with cProfile.Profile() as profile:
        ran = rocpr(arguments, "-j 1")
    assert ran.status == 0, ran.err
    return {function: row[1] for function, row in pstats.Stats(profile).stats.items()}


def quadratic_functions(rocpr, arguments_for, size):
    """Those called over ten times as often at five times the size, and not just once an item."""
    rocpr(arguments_for(size))  # imports what the run needs
    small, large = (calls_by_function(rocpr, arguments_for(n)) for n in (size, 5 * size))
    return [
        function
        for function, calls in large.items()
        if calls > 10 * max(small.get(function, calls), 5 * size)
    ]


@pytest.mark.parametrize("output", ["report.json", "report.html"])
def test_calls_grow_linearly_with_the_points(rocpr, clean, output):
    def arguments_for(count):
        return [str(clean), "-o", output, *(f"--at={i / count}" for i in range(count))]

    assert quadratic_functions(rocpr, arguments_for, 20) == []


def test_a_list_is_not_searched_for_numbers_once_an_item(rocpr):
    def searches(width):
        scores = np.random.default_rng(0).dirichlet(np.ones(width), 12)
        pd.DataFrame({"label": [0, 1, 2] * 4, "probs": list(scores)}).to_parquet("lists.parquet")
        calls = calls_by_function(rocpr, ["lists.parquet", "--print", "top1"])
        return sum(count for (_, _, name), count in calls.items() if name == "looks_numeric")

    assert 0 < searches(100) <= searches(10)
