"""What a run was given, as data sets that can each be opened on their own."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from rocpr_cli.engines.budget import Budget
from rocpr_cli.inputs.formats import EmptyFile, open_table
from rocpr_cli.inputs.paths import expand
from rocpr_cli.inputs.table import Table
from rocpr_cli.spec.errors import InputError, UsageError
from rocpr_cli.spec.settings import Settings

DEMO = os.path.join(os.path.dirname(os.path.dirname(__file__)), "data", "demo.csv")


class Given(NamedTuple):
    """One data set: a file, the shards of a pool, two lists of scores, or a table in memory."""

    name: str
    paths: tuple[str, ...] = ()
    is_pool: bool = False
    table: Table | None = None
    folder: str = ""  # what the paths are relative to, when another machine opens them

    @property
    def is_plain_file(self) -> bool:
        return self.table is None and all(
            path != "-" and (os.path.isfile(path) or not os.path.exists(path))
            for path in self.paths
        )


def data_sets(arguments: Sequence[str], settings: Settings) -> list[Given]:
    if settings.positive_scores and settings.negative_scores:
        if arguments:
            raise UsageError("--positive-scores cannot be used with FILE")
        lists = (settings.positive_scores, settings.negative_scores)
        return [Given(" vs ".join(lists), lists)]
    if settings.demo:
        if arguments:
            raise UsageError("--demo cannot be used with FILE")
        return [Given("demo", (DEMO,))]
    files = expand(arguments)
    if not settings.pool:
        return [Given(file, (file,)) for file in files]
    real = [os.path.realpath(file) for file in files]
    if len(set(real)) < len(real):
        twice = next(file for index, file in enumerate(files) if real[index] in real[:index])
        raise InputError(twice, "given twice, so --pool would count its rows twice")
    name = " ".join(arguments) if len(arguments) <= 3 else f"{arguments[0]} ... {arguments[-1]}"
    return [Given(name, tuple(files), is_pool=True)]


def input_files(givens: Sequence[Given], settings: Settings) -> list[str]:
    others = filter(None, (settings.truth, settings.baseline, settings.tune_on))
    files = [*(path for given in givens for path in given.paths), *expand(others)]
    if files.count("-") > 1:
        raise UsageError("stdin (-) can be read only once")
    return files


def side_file(path: str, settings: Settings, budget: Budget) -> Table:
    """A truth, baseline or tuning file; a folder or pattern is taken as its shards."""
    files = expand([path])
    plain = replace(settings, positive_scores=None, negative_scores=None)
    return open_given(Given(path, tuple(files), files != [path]), plain, budget)


def open_given(given: Given, settings: Settings, budget: Budget) -> Table:
    if given.table is not None:
        return given.table

    def open_path(path: str, name: str) -> Table:
        return open_table(os.path.join(given.folder, path), settings, budget.reserve, name)

    if not given.is_pool and len(given.paths) == 1:
        return open_path(given.paths[0], given.name)
    from rocpr_cli.inputs.pool import ClassList, Pool

    shards: list[Table] = []
    if given.is_pool:
        for path in given.paths:
            with suppress(EmptyFile):
                shards.append(open_path(path, path))
        return Pool(given.name, shards)
    for path, label in zip(given.paths, ("positive", "negative"), strict=True):
        shards.append(ClassList(open_path(path, path), label, settings))
    pool = Pool(given.name, shards)
    pool.notes = []
    return pool
