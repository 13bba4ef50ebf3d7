"""From a run's arguments to its data sets, and from each data set to an open `Table`.

`input_specs` expands the arguments into `InputSpec`s without reading any rows. `open_input` then
opens one, possibly in another process. Several files that are read as one data set are a pool,
and each file of a pool is a shard.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import filterfalse, pairwise
from math import inf
from typing import NamedTuple

from rocpr_cli.inputs.cells import vocabulary
from rocpr_cli.inputs.cells.classes import known_class_pair
from rocpr_cli.inputs.cells.refs import DATA, TRUTH
from rocpr_cli.inputs.detect.score_columns import find_scores, guessed_score_stops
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
    with_constant_column,
    with_label_matrix,
    with_labelled_scores,
    with_partition_columns,
)
from rocpr_cli.inputs.tables.formats import open_table
from rocpr_cli.inputs.tables.pool import open_shards
from rocpr_cli.inputs.tables.sample import Sample, find_column, match_column
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.request.settings import FILE_COLUMN, Settings
from rocpr_cli.support.budget import Budget
from rocpr_cli.support.diagnostics import Diagnostic, diagnose, raise_stops
from rocpr_cli.support.errors import InputError, UsageError
from rocpr_cli.support.prose import listing, quote

DEMO = os.path.join(os.path.dirname(os.path.dirname(__file__)), "data", "demo.csv")


class InputSpec(NamedTuple):
    """One data set to evaluate, described but not yet opened.

    It is a file, a Delta or Iceberg table, a pool of those, a pair of score lists, or a table in
    memory.

    Attributes
    ----------
    name : str
        The data set's name in reports: usually the argument as typed, with "-" for stdin.
    paths : tuple of str
        Its files. Two paths that are no pool are --positive-scores and --negative-scores.
    is_pool : bool
        Whether the files are shards of one table.
    table : Table or None
        The data, if it is in memory. `paths` is then empty.
    folder : str
        What relative paths start from, when a worker with another working directory opens them.
    copies : tuple of Source or None
        For each path that is a pipe, its saved content. Empty until `with_pipes_copied`.
    """

    name: str
    paths: tuple[str, ...] = ()
    is_pool: bool = False
    table: Table | None = None
    folder: str = ""
    copies: tuple[Source | None, ...] = ()

    @property
    def title(self) -> str:
        """The name to use in messages."""
        return "stdin" if self.name == "-" else self.name

    @property
    def is_one_file(self) -> bool:
        return not self.is_pool and not isinstance(self.paths[0], TablePath)

    @property
    def size(self) -> float:
        """The bytes of its files, or infinity unless they are all plain files on this machine."""
        paths = [_resolve_path(self.folder, path) for path in self.paths]
        if paths and all(map(os.path.isfile, paths)):
            with suppress(OSError):
                return sum(map(os.path.getsize, paths))
        return inf

    def source(self, index: int) -> Source:
        """Open the file at this index of `paths`, or return its saved copy."""
        if self.copies and (copy := self.copies[index]):
            return copy
        path = self.paths[index]
        name = path if self.is_pool or len(self.paths) > 1 else self.name
        return Source(_resolve_path(self.folder, path), name)

    def with_pipes_copied(self) -> "InputSpec":
        """Read any pipes now, and return a spec that can be opened more than once."""
        if self.is_reopenable or self.copies:
            return self
        paths = enumerate(self.paths)
        return self._replace(
            copies=tuple(self.source(index) if _is_pipe(path) else None for index, path in paths)
        )

    @property
    def is_reopenable(self) -> bool:
        """Whether another process can open it by its paths: it is neither a pipe nor in memory."""
        return self.table is None and not any(map(_is_pipe, self.paths))


def input_specs(arguments: Sequence[str], settings: Settings) -> list[InputSpec]:
    """Return the data sets that the FILE arguments and the options describe.

    Folders and patterns are expanded. Each file is a data set, unless --pool makes them one.
    """
    if settings.positive_scores and settings.negative_scores:
        if arguments:
            raise UsageError("--positive-scores cannot be used with FILE")
        score_lists = (settings.positive_scores, settings.negative_scores)
        for path in score_lists:
            refuse_unreadable_url(path)
        refuse_files_of_tables(score_lists)
        if len(set(map(file_identity, score_lists))) == 1:
            diagnostic = diagnose(
                "same_file", flag="--negative-scores", effect="nothing can differ"
            )
            raise_stops([diagnostic], score_lists[0])
        return [InputSpec(" vs ".join(score_lists), score_lists)]
    if settings.demo:
        if arguments:
            raise UsageError("--demo cannot be used with FILE")
        return [InputSpec("demo", (DEMO,))]
    files = expand(arguments)
    refuse_files_of_tables(files)
    if settings.pool or settings.has_run_files:
        name = " ".join(arguments) if len(arguments) <= 3 else f"{arguments[0]} ... {arguments[-1]}"
        return [_pool_spec(name, files)]
    return [InputSpec(str(file), (file,)) for file in files]


def input_files(arguments: Sequence[str], settings: Settings) -> Iterator[str]:
    """Yield every local file that a run may read, skipping arguments that lead to none.

    Raises UsageError if stdin is named twice.
    """
    extra_files = settings.truth, settings.baseline, settings.tune_on
    paths = [
        *arguments,
        *filter(None, (settings.positive_scores, settings.negative_scores, *extra_files)),
    ]
    if paths.count("-") > 1:
        raise UsageError("stdin (-) can be read only once")
    for path in filterfalse(is_remote, paths):
        with suppress(InputError):
            yield from expand([path])


def extra_file_spec(path: str) -> InputSpec:
    """Return the spec of a truth, baseline or tuning file. A folder or pattern becomes a pool."""
    files = expand([path])
    refuse_files_of_tables(files)
    return InputSpec(path, tuple(files)) if files == [path] else _pool_spec(path, files)


def _pool_spec(name: str, files: Sequence[str]) -> InputSpec:
    """Return one data set of all these files. A lone Delta or Iceberg table needs no pool."""
    if files == [name] and isinstance(files[0], TablePath):
        return InputSpec(name, tuple(files))
    return InputSpec(name, tuple(in_shard_order(files)), is_pool=True)


def open_extra_file(
    spec: InputSpec, settings: Settings, budget: Budget, file_role: str = DATA
) -> Table:
    """Open a spec from `extra_file_spec` as a table."""
    without_lists = replace(settings, positive_scores=None, negative_scores=None)
    return _open(spec, without_lists, budget, file_role, is_joined=file_role != DATA)


def open_input(spec: InputSpec, settings: Settings, budget: Budget) -> Table:
    """Open a spec from `input_specs` as a table."""
    is_joined = bool(settings.truth or (settings.baseline and settings.is_paired))
    return _open(spec, settings, budget, DATA, is_joined)


def _open(
    spec: InputSpec, settings: Settings, budget: Budget, file_role: str, is_joined: bool
) -> Table:
    """Open each file of a data set, add the derived columns, and combine them into one table."""
    if spec.table is not None:
        return with_label_matrix([spec.table], settings)[0]

    def open_file(index: int, file_budget: Budget) -> Table:
        if isinstance(path := spec.paths[index], TablePath):
            return _open_lake(path, spec.folder, settings, is_joined)
        table = open_table(spec.source(index), settings, file_budget)
        is_labels = table.is_bare_array and file_role == TRUTH
        return table.with_names(["label"]) if is_labels else table

    if spec.is_pool:
        files = open_shards(spec.name, len(spec.paths), open_file, budget)
        raise_stops(_shard_diagnostics(files, spec.folder))
    else:
        files = [open_file(index, budget) for index in range(len(spec.paths))]
    if spec.is_pool and settings.has_run_files and file_role != TRUTH:
        files = _with_file_column(files, spec)
    files = with_partition_columns(files, settings)
    if spec.is_pool or len(files) == 1:
        files = with_label_matrix(files, settings, file_role)
    if not spec.is_pool and len(files) == 1:
        return files[0]
    from rocpr_cli.inputs.tables.pool import Pool

    notes = [f"{len(files):,} files pooled"] if spec.is_pool and not settings.has_run_files else []
    if not spec.is_pool:
        positives = _as_labelled_list(files[0], "positive", settings)
        files = [positives, _as_labelled_list(files[1], "negative", settings)]
    return Pool(spec.name, files, settings.decimal, notes)


def _with_file_column(files: Sequence[Table], spec: InputSpec) -> list[Table]:
    """Give each file, which is a run or a fold, a column of its path below their common folder."""
    with_rows = {file.name for file in files if file.has_rows}
    for path in filterfalse(with_rows.__contains__, spec.paths):
        raise InputError(path, "no rows of data, so a run or fold would be missing")
    shared = os.path.commonprefix(spec.paths)  # noqa: RUF071
    folder = shared[: max(shared.rfind("/"), shared.rfind(os.sep)) + 1]
    return [with_constant_column(file, FILE_COLUMN, file.name[len(folder) :]) for file in files]


def _shard_diagnostics(shards: Sequence[Table], folder: str) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each shard that repeats another, or is rocpr's own --mistakes file."""
    shard_by_file: dict[object, Table] = {}
    for shard in filter(lambda shard: shard.has_rows, shards):  # tools link empty ones together
        # Two versions of one table share rows.
        path = shard.name.folder if isinstance(shard.name, TablePath) else shard.name
        first = shard_by_file.setdefault(file_identity(_resolve_path(folder, path)), shard)
        if first is not shard:
            yield diagnose("same_file.pool", other=first.title).at(shard.title)
        if len(shards) > 1 and ("mistake", "line") in pairwise(shard.columns):
            yield diagnose("own_output").at(shard.title)


def _open_lake(path: TablePath, folder: str, settings: Settings, is_joined: bool) -> Table:
    """Open a Delta or Iceberg table, unless it has several files and is joined by position."""
    from rocpr_cli.inputs.tables.lake import LakeTable

    table = LakeTable(path, _resolve_path(folder, path.folder), settings.decimal)
    if is_joined and not settings.id:
        cause = f"the rows of this {path.kind} table have no order, so they cannot pair by position"
        raise InputError(table.title, f"{cause}; name a key column with --id")
    return with_labelled_scores(table.with_struct_columns())


def _as_labelled_list(table: Table, class_name: str, settings: Settings) -> Table:
    """Return one class's score list with a `score` column, and `class_name` in a `label` column."""
    if not table.has_rows:
        raise InputError(table.title, "no scores")
    sample = Sample(table)
    if settings.score:
        score_names = {
            find_column(table, requested, "--score"): requested for requested in settings.score
        }
    else:
        refs = find_scores(sample, (), frozenset())
        score_names = {ref.column: "score" for ref in refs}
        if len(refs) > 1:
            raise InputError(table.title, f"choose among {listing(map(str, refs))} with --score")
        raise_stops(guessed_score_stops(sample, refs, (), frozenset(), "", settings))

    reserved = {"label", "score", *score_names.values()}
    columns = [
        score_names.get(column, f"{column} (own)" if column in reserved else column)
        for column in table.columns
    ]
    scores = with_constant_column(table.with_names(columns), "label", class_name)
    # A list with a label column of both classes is not one class's, unless --where picks one.
    splits = (split for where in settings.where for split in where.splits)
    filtered_columns = {match_column(scores, split.column) for split in splits}
    for column, new_name in zip(table.columns, columns, strict=True):
        classes = sample.classes(column) if vocabulary.label_rank(column) > 1 else {}
        if len(classes) > 1 and known_class_pair(classes) and new_name not in filtered_columns:
            alias = "" if new_name == column else f", which --where calls {quote(new_name)},"
            diagnostic = diagnose("labelled_list", column=quote(column) + alias, side=class_name)
            raise_stops([diagnostic], table.title)
    return scores


def _is_pipe(path: str) -> bool:
    is_special = not os.path.isfile(path) and os.path.exists(path)
    return path == "-" or (is_special and not isinstance(path, TablePath))


def _resolve_path(folder: str, path: str) -> str:
    return path if is_remote(path) else os.path.join(folder, path)
