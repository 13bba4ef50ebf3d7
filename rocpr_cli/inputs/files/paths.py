"""From files, folders and patterns to a list of files, on the local disk or in an object store."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import PurePath
from urllib.parse import unquote

from rocpr_cli.inputs.files.filesystems import filesystem_of, is_remote
from rocpr_cli.inputs.files.lakes import TablePath, as_iceberg_version, table_at
from rocpr_cli.request.values import is_url
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import without_credentials

# A list of what to leave out, since a shard with an odd name must not be lost in silence.
_NON_DATA_EXTENSIONS = """
    .crc .md .rst .png .jpg .jpeg .svg .pdf .html .xml .yaml .yml .toml .ini .cfg .log .lock .dvc
    .py .pyc .r .sh .ipynb .pkl .pickle .joblib .pt .pth .onnx .h5 .safetensors
"""
_WILDCARD = re.compile(r"[*?[]")


def expand(arguments: Iterable[str]) -> list[str]:
    """Return the files that these paths, folders and patterns stand for.

    A Delta, Iceberg or Hudi table is not expanded, but returned as one `TablePath`.
    """
    files = []
    for argument in arguments:
        refuse_unreadable_url(argument)
        try:
            files += _expand_argument(argument)
        except OSError as error:
            raise InputError(argument, str(error.strerror)) from None
    return files


def _natural_sort_key(path: str) -> str:
    """Return a key that puts `part-2` before `part-10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(40), path)


def in_shard_order(files: Sequence[str]) -> Sequence[str]:
    """Return the files as given, or by number if a shell has sorted them as text: 1, 10, 2."""
    locale_order = sorted(files, key=lambda file: re.sub(r"[\W_]", "", file))
    is_shell_order = list(files) in (sorted(files), locale_order)
    is_numbered = len({re.sub(r"\d+", "0", file) for file in files}) == 1
    return sorted(files, key=_natural_sort_key) if is_shell_order and is_numbered else files


def file_identity(path: str) -> object:
    """Return a value that is equal for all the names and links of one file."""
    return filesystem_of(path).identity(path)


def refuse_unreadable_url(argument: str) -> None:
    """Raise InputError for a URL that is not of an object store, or that holds credentials."""
    if not is_url(argument):
        return
    shown = without_credentials(argument)
    if not is_remote(argument) and not os.path.lexists(argument):
        advice = "download it, or pipe it in: curl -fsSL URL | rocpr"
        raise InputError(shown, f"rocpr fetches only s3:// and gs:// URLs; {advice}")
    if re.search(r"\*\*\*@|\?\*\*\*$", shown):
        advice = "set them in the environment, as in AWS_ACCESS_KEY_ID or AWS_ENDPOINT_URL"
        raise InputError(shown, f"a URL cannot hold credentials or options; {advice}")


def _expand_argument(argument: str) -> list[str]:
    filesystem = filesystem_of(argument)
    is_folder, is_pattern = False, bool(_WILDCARD.search(argument))
    with suppress(OSError):  # opening it will say what is wrong, and spare the rest of a batch
        is_folder = filesystem.is_folder(argument)
        is_pattern = is_pattern and not filesystem.exists(argument)
    if is_folder:
        if files := list(_walk(argument)):
            return files
        raise InputError(argument, "the folder holds no data files")
    if not is_pattern:
        return [as_iceberg_version(argument) or argument]
    matches = sorted(
        _glob(os.path.expanduser(argument)), key=lambda match: _natural_sort_key(match[0])
    )
    files = [
        file
        for match, is_folder in matches
        if match  # a leading ** matches the empty path too
        for file in (_walk(match) if is_folder else [match])
        if not _is_spark_scaffolding(file, argument) and not _is_datasets_metadata(file)
    ]
    if files:
        return list(dict.fromkeys(files))
    raise InputError(argument, "the pattern matches no files")


def _glob(pattern: str) -> Iterator[tuple[str, bool]]:
    """Yield each path that matches as in a shell, `**` included, and whether it is a folder."""
    filesystem = filesystem_of(pattern)
    parent, last = os.path.split(pattern)
    folders: Iterable[str] = [parent]
    if _WILDCARD.search(parent) and filesystem.parent(parent) != parent:
        folders = (path for path, is_folder in _glob(parent) if is_folder)
    for folder in folders:
        if last == "**":
            if not folder or filesystem.is_folder(folder):
                yield filesystem.join(folder, ""), True
            yield from _descendants(folder)
        elif _WILDCARD.search(last):
            for name, is_folder in _entries_if_any(folder):
                if fnmatch(name, last) and (last.startswith(".") or not name.startswith(".")):
                    yield filesystem.join(folder, name), is_folder
        elif filesystem.exists(path := filesystem.join(folder, last)):
            yield path, filesystem.is_folder(path)


def _descendants(folder: str) -> Iterator[tuple[str, bool]]:
    for name, is_folder in _entries_if_any(folder):
        if not name.startswith("."):
            path = filesystem_of(folder).join(folder, name)
            yield path, is_folder
            if is_folder:
                yield from _descendants(path)


def _entries_if_any(folder: str) -> list[tuple[str, bool]]:
    """List a folder, or return nothing if it is missing.

    An unreadable local folder is skipped, as in a shell. A failed request must not lose a shard.
    """
    with suppress(FileNotFoundError if is_remote(folder) else OSError):
        return filesystem_of(folder).entries(folder)
    return []


def _is_spark_scaffolding(path: str, pattern: str) -> bool:
    """Return whether this is a checksum, or a name like `_SUCCESS` that only a wildcard found."""
    *folders, name = re.split(r"[/\\]", path)
    typed = [
        part for part in re.split(r"[/\\]", os.path.expanduser(pattern)) if part.startswith("_")
    ]
    parts = folders if "." in name else [*folders, name]
    hidden = [
        part for part in parts if part.startswith("_") and not _is_underscored_partition(part)
    ]
    return name.endswith(".crc") or not all(
        any(fnmatch(part, typed_part) for typed_part in typed) for part in hidden
    )


def _is_datasets_metadata(path: str) -> bool:
    """Return whether this is metadata of Hugging Face's `datasets`, or its cached copy of rows."""
    folder, name = os.path.split(path)
    if name == "state.json" or fnmatch(name, "cache-*.arrow"):
        filesystem = filesystem_of(path)
        return filesystem.exists(filesystem.join(folder, "dataset_info.json"))
    return name in ("dataset_info.json", "dataset_infos.json", "dataset_dict.json")


def partitions_of(path: str) -> dict[str, str]:
    """Return the values that a file's `name=value` folders give it, with Hive's escapes undone."""
    folders = PurePath(path) if isinstance(path, TablePath) else PurePath(path).parent
    pairs = (folder.split("=", 1) for folder in folders.parts if "=" in folder[1:])
    return {
        unquote(name): "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, value in pairs
    }


def _is_underscored_partition(name: str) -> bool:
    """Return whether a folder is like `_day=3`, which holds data although it starts with `_`."""
    return name.startswith("_") and "=" in name


def _walk(folder: str, ancestors: tuple[PurePath, ...] = ()) -> Iterator[str]:
    """Yield the data files and tables in a folder, at any depth. `ancestors` detects link loops."""
    filesystem = filesystem_of(folder)
    resolved = PurePath(filesystem.resolve(folder))
    if any(ancestor.is_relative_to(resolved) for ancestor in ancestors):  # a link leads back
        return
    try:
        entries = sorted(filesystem.entries(folder), key=lambda entry: _natural_sort_key(entry[0]))
    except OSError as error:
        raise InputError(folder, str(error.strerror).lower()) from None
    if table := table_at(folder, [name for name, is_folder in entries if is_folder]):
        yield table
        return
    for name, is_folder in entries:
        path = filesystem.join(folder, name)
        is_hidden = name.startswith((".", "_", "~$")) and not _is_underscored_partition(name)
        if is_hidden or name.upper() in ("README", "README.TXT", "LICENSE"):
            continue
        if is_folder:
            yield from _walk(path, (*ancestors, resolved))
        elif _may_be_data(path):
            yield path


def _may_be_data(path: str) -> bool:
    extension = os.path.splitext(path)[1].lower()
    return extension not in _NON_DATA_EXTENSIONS.split() and not _is_datasets_metadata(path)
