"""Delta, Iceberg and Hudi tables. They keep deleted files, and only a log says which are live."""

import gzip
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import unquote

from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import plural

_ICEBERG_VERSION = re.compile(r"v?(\d+)(?:-[\w-]+)?(?:\.gz)?\.metadata\.json(?:\.gz)?")
_HUDI_COMMIT = re.compile(r"(\d+)(?:_\d+)?\.(?:delta)?commit")
_REMEDY = "read it with its own engine, and save the rows as plain Parquet"


class Lake(NamedTuple):
    """A table's folder, and how to ask its log for the live files: None if it cannot say."""

    root: str
    kind: str
    live_files: Callable[[str], set[str] | None]


def _names(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def _lake_at(folder: str) -> Lake | None:
    if os.path.isdir(os.path.join(folder, "_delta_log")):
        return Lake(folder, "a Delta", _live_in_delta)
    if os.path.isdir(os.path.join(folder, ".hoodie")):
        return Lake(folder, "a Hudi", _live_in_hudi)
    if _iceberg_versions(folder):
        return Lake(folder, "an Iceberg", _live_in_iceberg)
    return None


def is_log_folder(path: str) -> bool:
    """Iceberg's log, which unlike the others has no hidden name."""
    parent, name = os.path.split(os.path.abspath(path))
    return name == "metadata" and bool(_iceberg_versions(parent))


def check_live(files: Sequence[str], folders: Sequence[str]) -> None:
    """Refuse files that may hold deleted rows. `folders` were asked for whole."""

    @cache
    def lake_around(folder: str) -> Lake | None:
        parent = os.path.dirname(folder)
        return _lake_at(folder) or (None if parent == folder else lake_around(parent))

    by_lake = defaultdict(set)
    for file in map(_located, files):
        if lake := lake_around(os.path.dirname(file)):
            by_lake[lake].add(file)
    whole = [os.path.join(os.path.realpath(folder), "") for folder in folders]
    for lake, asked in by_lake.items():
        try:
            live = lake.live_files(lake.root)
        except (OSError, EOFError, ValueError, LookupError, TypeError, AttributeError):
            live = None  # a damaged log vouches for nothing
        is_whole = os.path.join(lake.root, "").startswith(tuple(whole))
        if fault := _fault(asked, live, is_whole):
            raise InputError(
                _shown(lake.root), f"this is {lake.kind} table, and {fault}; {_REMEDY}"
            )


def _fault(asked: set[str], live: set[str] | None, is_whole: bool) -> str | None:
    if live is None:
        return "its log does not show that every file is live, so some may hold deleted rows"
    if dead := sorted(asked - live):
        example = os.path.basename(dead[0])
        return f"by its log, {plural(len(dead), 'file')} here may hold deleted rows ({example})"
    if is_whole and live - asked:
        return f"its log lists {plural(len(live - asked), 'file')} that the folder lacks"
    return None


def _located(file: str) -> str:
    """A file's place with its folder's links resolved; the file itself may link into a cache."""
    folder, name = os.path.split(file)
    return os.path.join(os.path.realpath(folder), name)


def _shown(root: str) -> str:
    return os.path.relpath(root) if root.startswith(os.getcwd()) else root


def _all_files(root: str) -> Iterator[str]:
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "_delta_log"]
        yield from (os.path.join(folder, name) for name in names)


def _parquet_files(root: str) -> set[str]:
    return {file for file in _all_files(root) if file.endswith(".parquet")}


def _live_in_delta(root: str) -> set[str] | None:
    """Replays the commits, from the last checkpoint if the first ones have been cleaned away."""
    log = os.path.join(root, "_delta_log")
    names = _names(log)
    commits = [name for name in names if re.fullmatch(r"\d+\.json", name)]
    versions = [int(name.partition(".")[0]) for name in commits]
    checkpoints = [name for name in names if re.fullmatch(r"\d+\.checkpoint.*\.parquet", name)]
    added: dict[str, Any] = {}
    start = 0
    if versions != list(range(len(versions))) or not versions:
        if not checkpoints:
            return None
        from pyarrow.parquet import read_table

        last = checkpoints[-1].partition(".")[0]
        start = int(last) + 1
        for name in (name for name in checkpoints if name.startswith(last)):
            actions = read_table(os.path.join(log, name), columns=["add"])["add"].to_pylist()
            added |= {action["path"]: action for action in actions if action}
    for version in range(start, max(versions, default=-1) + 1):
        with open(os.path.join(log, commits[versions.index(version)]), "rb") as commit:
            actions = [json.loads(line) for line in commit if line.strip()]
        for action in actions:
            added.pop(action.get("remove", {}).get("path"), None)
        added |= {action["add"]["path"]: action["add"] for action in actions if "add" in action}
    if any(action.get("deletionVector") for action in added.values()):
        return None  # rows are deleted inside live files
    return {os.path.normpath(os.path.join(root, unquote(path))) for path in added}


def _iceberg_versions(root: str) -> dict[int, str]:
    found = map(_ICEBERG_VERSION.fullmatch, _names(os.path.join(root, "metadata")))
    return {int(name[1]): os.path.join(root, "metadata", name[0]) for name in found if name}


def _live_in_iceberg(root: str) -> set[str] | None:
    """All of them, if the current snapshot counts as many files and bytes as the folder holds."""
    _, path = max(_iceberg_versions(root).items())
    with (gzip.open if ".gz" in os.path.basename(path) else open)(path, "rb") as file:
        table = json.load(file)
    summaries = {snapshot["snapshot-id"]: snapshot["summary"] for snapshot in table["snapshots"]}
    summary = summaries[table["current-snapshot-id"]]
    files = _parquet_files(root)
    size = sum(map(os.path.getsize, files))
    is_all_live = (
        int(summary["total-data-files"]) == len(files)
        and int(summary.get("total-files-size", size)) == size
        and not int(summary.get("total-delete-files", 0))
    )
    return files if is_all_live else None


def _live_in_hudi(root: str) -> set[str] | None:
    """Each file group's newest committed file, unless groups were replaced or have logs."""
    timeline = os.path.join(root, ".hoodie")
    names = [*_names(timeline), *_names(os.path.join(timeline, "timeline"))]
    has_logs = any(".log." in os.path.basename(file) for file in _all_files(root))
    if has_logs or any(name.endswith(".replacecommit") for name in names):
        return None
    committed = {commit[1] for commit in map(_HUDI_COMMIT.fullmatch, names) if commit}
    newest: dict[str, tuple[str, str]] = {}
    for file in _parquet_files(root):
        group, _, instant = file.removesuffix(".parquet").rsplit("_", 2)
        if instant in committed:
            newest[group] = max(newest.get(group, ("", "")), (instant, file))
    return {file for _, file in newest.values()}
