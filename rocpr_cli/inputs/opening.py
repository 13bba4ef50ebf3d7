"""What a run was given, as data sets that can each be opened on their own."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import filterfalse, pairwise
from typing import NamedTuple

from rocpr_cli.inputs.cells import vocabulary
from rocpr_cli.inputs.cells.classes import family_of
from rocpr_cli.inputs.cells.refs import DATA, TRUTH
from rocpr_cli.inputs.detect.score_columns import find_scores, score_doubts
from rocpr_cli.inputs.files.filesystems import is_remote
from rocpr_cli.inputs.files.lakes import TablePath, refuse_files_of_tables
from rocpr_cli.inputs.files.paths import (
    expand,
    file_identity,
    in_shard_order,
    refuse_unreadable_url,
)
from rocpr_cli.inputs.files.sources import Source
from rocpr_cli.inputs.tables.derived import (
    with_constant,
    with_label_matrix,
    with_labelled_scores,
    with_partitions,
)
from rocpr_cli.inputs.tables.formats import open_table
from rocpr_cli.inputs.tables.pool import open_shards
from rocpr_cli.inputs.tables.sample import Sample, find_column, match_column
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.budget import Budget
from rocpr_cli.support.diagnostics import Diagnostic, diagnose, raise_stops
from rocpr_cli.support.errors import InputError, UsageError
from rocpr_cli.support.prose import listing, quote

DEMO = os.path.join(os.path.dirname(os.path.dirname(__file__)), "data", "demo.csv")


class InputSpec(NamedTuple):
    """One data set: a file or lake table, a pool of them, two score lists, or data in memory."""

    name: str
    paths: tuple[str, ...] = ()
    is_pool: bool = False
    table: Table | None = None
    folder: str = ""  # what the paths are relative to, when another machine opens them
    copies: tuple[Source | None, ...] = ()  # for each path, if it is a pipe that is read twice

    @property
    def title(self) -> str:
        return "stdin" if self.name == "-" else self.name

    @property
    def is_one_file(self) -> bool:
        return not self.is_pool and not isinstance(self.paths[0], TablePath)

    def source(self, index: int) -> Source:
        if self.copies and (copy := self.copies[index]):
            return copy
        path = self.paths[index]
        name = path if self.is_pool or len(self.paths) > 1 else self.name
        return Source(_located(self.folder, path), name)

    def with_pipes_copied(self) -> "InputSpec":
        if self.is_plain_file or self.copies:
            return self
        paths = enumerate(self.paths)
        return self._replace(
            copies=tuple(self.source(index) if _is_pipe(path) else None for index, path in paths)
        )

    @property
    def is_plain_file(self) -> bool:
        """Whether another process can open it by its paths."""
        return self.table is None and not any(map(_is_pipe, self.paths))


def _is_pipe(path: str) -> bool:
    is_special = not os.path.isfile(path) and os.path.exists(path)
    return path == "-" or (is_special and not isinstance(path, TablePath))


def _located(folder: str, path: str) -> str:
    return path if is_remote(path) else os.path.join(folder, path)


def data_sets(arguments: Sequence[str], settings: Settings) -> list[InputSpec]:
    if settings.positive_scores and settings.negative_scores:
        if arguments:
            raise UsageError("--positive-scores cannot be used with FILE")
        lists = (settings.positive_scores, settings.negative_scores)
        for path in lists:
            refuse_unreadable_url(path)
        refuse_files_of_tables(lists)
        if len(set(map(file_identity, lists))) == 1:
            same = diagnose("same_file", flag="--negative-scores", effect="nothing can differ")
            raise_stops([same], lists[0])
        return [InputSpec(" vs ".join(lists), lists)]
    if settings.demo:
        if arguments:
            raise UsageError("--demo cannot be used with FILE")
        return [InputSpec("demo", (DEMO,))]
    files = expand(arguments)
    refuse_files_of_tables(files)
    if settings.pool:
        name = " ".join(arguments) if len(arguments) <= 3 else f"{arguments[0]} ... {arguments[-1]}"
        return [_pool(name, files)]
    return [InputSpec(str(file), (file,)) for file in files]


def _pool(name: str, files: Sequence[str]) -> InputSpec:
    if files == [name] and isinstance(files[0], TablePath):
        return InputSpec(name, tuple(files))
    return InputSpec(name, tuple(in_shard_order(files)), is_pool=True)


def _stray_shards(shards: Sequence[Table], folder: str) -> Iterator[Diagnostic]:
    firsts: dict[object, Table] = {}
    for shard in filter(lambda shard: shard.has_rows, shards):  # tools link empty ones together
        # Two versions of one table share rows.
        path = shard.name.folder if isinstance(shard.name, TablePath) else shard.name
        first = firsts.setdefault(file_identity(_located(folder, path)), shard)
        if first is not shard:
            yield diagnose("same_file.pool", other=first.title).at(shard.title)
        if len(shards) > 1 and ("mistake", "line") in pairwise(shard.columns):
            yield diagnose("own_output").at(shard.title)


def input_files(arguments: Sequence[str], settings: Settings) -> Iterator[str]:
    """Every local file that a run may read, even if some of its arguments lead to none."""
    others = settings.truth, settings.baseline, settings.tune_on
    paths = [
        *arguments,
        *filter(None, (settings.positive_scores, settings.negative_scores, *others)),
    ]
    if paths.count("-") > 1:
        raise UsageError("stdin (-) can be read only once")
    for path in filterfalse(is_remote, paths):
        with suppress(InputError):
            yield from expand([path])


def extra_file(path: str) -> InputSpec:
    """A truth, baseline or tuning file; a folder or pattern is taken as its shards."""
    files = expand([path])
    refuse_files_of_tables(files)
    return InputSpec(path, tuple(files)) if files == [path] else _pool(path, files)


def open_extra_file(
    spec: InputSpec, settings: Settings, budget: Budget, file_role: str = DATA
) -> Table:
    plain = replace(settings, positive_scores=None, negative_scores=None)
    return _open(spec, plain, budget, file_role, is_joined=file_role != DATA)


def open_input(spec: InputSpec, settings: Settings, budget: Budget) -> Table:
    is_joined = bool(settings.truth or (settings.baseline and settings.is_paired))
    return _open(spec, settings, budget, DATA, is_joined)


def _open_lake(path: TablePath, folder: str, settings: Settings, is_joined: bool) -> Table:
    from rocpr_cli.inputs.tables.lake import LakeTable

    table = LakeTable(path, _located(folder, path.folder), settings.decimal)
    if is_joined and not settings.id and len(table.data_files) > 1:
        cause = f"the rows of this {path.kind} table have no order, so they cannot pair by position"
        raise InputError(table.title, f"{cause}; name a key column with --id")
    return with_labelled_scores(table.with_structs())


def _open(
    spec: InputSpec, settings: Settings, budget: Budget, file_role: str, is_joined: bool
) -> Table:
    if spec.table is not None:
        return with_label_matrix([spec.table], settings)[0]

    def open_file(index: int, room: Budget) -> Table:
        if isinstance(path := spec.paths[index], TablePath):
            return _open_lake(path, spec.folder, settings, is_joined)
        table = open_table(spec.source(index), settings, room)
        is_labels = table.is_bare_array and file_role == TRUTH
        return table.with_names(["label"]) if is_labels else table

    if spec.is_pool:
        files = open_shards(spec.name, len(spec.paths), open_file, budget)
        raise_stops(_stray_shards(files, spec.folder))
    else:
        files = [open_file(index, budget) for index in range(len(spec.paths))]
    files = with_partitions(files, settings)
    if spec.is_pool or len(files) == 1:
        files = with_label_matrix(files, settings, file_role)
    if not spec.is_pool and len(files) == 1:
        return files[0]
    from rocpr_cli.inputs.tables.pool import Pool

    notes = [f"{len(files):,} files pooled"] if spec.is_pool else []
    if not spec.is_pool:
        files = [labelled(files[0], "positive", settings), labelled(files[1], "negative", settings)]
    return Pool(spec.name, files, settings.decimal, notes)


def labelled(table: Table, class_name: str, settings: Settings) -> Table:
    """The list with the columns `label`, which holds the class's name, and `score`."""
    if not table.has_rows:
        raise InputError(table.title, "no scores")
    sample = Sample(table)
    if settings.score:
        names = {find_column(table, typed, "--score"): typed for typed in settings.score}
    else:
        refs = find_scores(sample, (), frozenset())
        names = {ref.column: "score" for ref in refs}
        if len(refs) > 1:
            raise InputError(table.title, f"choose among {listing(map(str, refs))} with --score")
        raise_stops(score_doubts(sample, refs, (), frozenset(), "", settings))

    reserved = {"label", "score", *names.values()}
    columns = [
        names.get(column, f"{column} (own)" if column in reserved else column)
        for column in table.columns
    ]
    scores = with_constant(table.with_names(columns), "label", class_name)
    splits = (split for where in settings.where for split in where.splits)
    filtered = {match_column(scores, split.column) for split in splits}
    for column, new_name in zip(table.columns, columns, strict=True):
        classes = sample.classes(column) if vocabulary.label_rank(column) > 1 else {}
        if len(classes) > 1 and family_of(classes) and new_name not in filtered:
            alias = "" if new_name == column else f", which --where calls {quote(new_name)},"
            stop = diagnose("labelled_list", column=quote(column) + alias, side=class_name)
            raise_stops([stop], table.title)
    return scores
