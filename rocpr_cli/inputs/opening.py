"""What a run was given, as data sets that can each be opened on their own."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from rocpr_cli.inputs.detect.columns import DATA, TRUTH
from rocpr_cli.inputs.files.lakes import check_live
from rocpr_cli.inputs.files.paths import expand, refuse_url
from rocpr_cli.inputs.files.sources import Source
from rocpr_cli.inputs.shards import open_shards
from rocpr_cli.inputs.tables.constants import with_partitions
from rocpr_cli.inputs.tables.formats import open_table
from rocpr_cli.inputs.tables.label_matrix import with_label_matrix
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.budget import Budget
from rocpr_cli.support.diagnostics import Diagnostic, warning
from rocpr_cli.support.errors import InputError, UsageError

DEMO = os.path.join(os.path.dirname(os.path.dirname(__file__)), "data", "demo.csv")


class InputSpec(NamedTuple):
    """One data set: a file, the shards of a pool, two lists of scores, or a table in memory."""

    name: str
    paths: tuple[str, ...] = ()
    is_pool: bool = False
    table: Table | None = None
    folder: str = ""  # what the paths are relative to, when another machine opens them
    warnings: tuple[Diagnostic, ...] = ()
    copies: tuple[Source, ...] = ()  # of each path, if a pipe among them must be read twice

    def source(self, index: int) -> Source:
        if self.copies:
            return self.copies[index]
        path = self.paths[index]
        name = path if self.is_pool or len(self.paths) > 1 else self.name
        return Source(os.path.join(self.folder, path), name)

    def with_pipes_copied(self) -> "InputSpec":
        if self.is_plain_file or self.copies:
            return self
        return self._replace(copies=tuple(map(self.source, range(len(self.paths)))))

    @property
    def is_plain_file(self) -> bool:
        return self.table is None and all(
            path != "-" and (os.path.isfile(path) or not os.path.exists(path))
            for path in self.paths
        )


def data_sets(arguments: Sequence[str], settings: Settings) -> list[InputSpec]:
    if settings.positive_scores and settings.negative_scores:
        if arguments:
            raise UsageError("--positive-scores cannot be used with FILE")
        lists = (settings.positive_scores, settings.negative_scores)
        for path in lists:
            refuse_url(path)
        is_same = len({file_identity(path) for path in lists}) == 1
        warnings = (warning("same_file.lists"),) if is_same else ()
        return [InputSpec(" vs ".join(lists), lists, warnings=warnings)]
    if settings.demo:
        if arguments:
            raise UsageError("--demo cannot be used with FILE")
        return [InputSpec("demo", (DEMO,))]
    files = expand(arguments)
    if settings.pool:
        name = " ".join(arguments) if len(arguments) <= 3 else f"{arguments[0]} ... {arguments[-1]}"
        return [_pool(name, files, arguments)]
    if found := sorted(set(files) - set(arguments)):
        _check_tables(found, arguments)
    return [InputSpec(file, (file,)) for file in files]


def is_batch(specs: Sequence[InputSpec], arguments: Sequence[str]) -> bool:
    """Several data sets, or a folder or a pattern that happens to hold one."""
    first = specs[0]
    return len(specs) > 1 or (bool(arguments) and not first.is_pool and first.name != arguments[0])


def file_identity(path: str) -> tuple[int, int] | str:
    """What all the names and links of one file share."""
    try:
        status = os.stat(0 if path == "-" else path)
    except OSError:
        return path
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def _check_tables(files: Sequence[str], arguments: Sequence[str]) -> list[Diagnostic]:
    named = set(files)
    return check_live(files, [argument for argument in arguments if argument not in named])


def _pool(name: str, files: Sequence[str], arguments: Sequence[str]) -> InputSpec:
    warnings = _check_tables(files, arguments)
    firsts: dict[object, int] = {}
    for index, file in enumerate(files):
        if firsts.setdefault(os.path.realpath(file), index) != index:
            raise InputError(file, "given twice, so --pool would count its rows twice")
        # Tools that save space link equal files, which may be meant to count twice.
        twin = firsts.setdefault(file_identity(file), index)
        if twin != index and os.path.getsize(file):
            warnings.append(warning("same_file.pool", file=files[twin], other=file))
    return InputSpec(name, tuple(files), is_pool=True, warnings=tuple(warnings))


def input_files(specs: Sequence[InputSpec], settings: Settings) -> list[str]:
    others = filter(None, (settings.truth, settings.baseline, settings.tune_on))
    files = [*(path for spec in specs for path in spec.paths), *expand(others)]
    if files.count("-") > 1:
        raise UsageError("stdin (-) can be read only once")
    return files


def extra_file(path: str) -> InputSpec:
    """A truth, baseline or tuning file; a folder or pattern is taken as its shards."""
    files = expand([path])
    return InputSpec(path, (path,)) if files == [path] else _pool(path, files, [path])


def open_extra_file(
    spec: InputSpec, settings: Settings, budget: Budget, file_role: str = DATA
) -> Table:
    plain = replace(settings, positive_scores=None, negative_scores=None)
    return open_input(spec, plain, budget, file_role)


def open_input(spec: InputSpec, settings: Settings, budget: Budget, file_role: str = DATA) -> Table:
    if spec.table is not None:
        return with_label_matrix([spec.table], settings)[0]

    def open_file(index: int, room: Budget) -> Table:
        table = open_table(spec.source(index), settings, room)
        is_labels = table.is_bare_array and file_role == TRUTH
        return table.with_names(["label"]) if is_labels else table

    if spec.is_pool:
        files = open_shards(spec.name, len(spec.paths), open_file, budget)
    else:
        files = [open_file(index, budget) for index in range(len(spec.paths))]
    files = with_partitions(files, settings)
    if spec.is_pool or len(files) == 1:
        files = with_label_matrix(files, settings, file_role)
    if not spec.is_pool and len(files) == 1:
        return files[0]
    from rocpr_cli.inputs.tables.pool import Pool
    from rocpr_cli.inputs.tables.score_lists import labelled

    notes = [f"{len(files):,} files pooled"] if spec.is_pool else []
    if not spec.is_pool:
        files = [labelled(files[0], "positive", settings), labelled(files[1], "negative", settings)]
    return Pool(spec.name, files, settings.decimal, notes).with_warnings(spec.warnings)
