"""From files, folders and patterns to a list of files."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path
from urllib.parse import unquote

from rocpr_cli.inputs.files.lakes import is_log_folder
from rocpr_cli.request.values import is_url
from rocpr_cli.support.errors import InputError

# A list of what to leave out, since a shard with an odd name must not be lost in silence.
_NOT_DATA = """
    .crc .md .rst .png .jpg .jpeg .svg .pdf .html .xml .yaml .yml .toml .ini .cfg .log .lock .dvc
    .py .pyc .r .sh .ipynb .pkl .pickle .joblib .pt .pth .onnx .h5 .safetensors
"""


def expand(arguments: Iterable[str]) -> list[str]:
    return [file for argument in arguments for file in _expand_one(argument)]


def _by_number(path: str) -> str:
    """A sort key that puts `part-2` before `part-10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(40), path)


def in_shard_order(files: Sequence[str]) -> Sequence[str]:
    """As given, unless a shell has sorted their numbers as text: 1, 10, 2."""
    without_signs = sorted(files, key=lambda file: re.sub(r"[\W_]", "", file))  # as locales sort
    is_shells = list(files) in (sorted(files), without_signs)
    is_numbered = len({re.sub(r"\d+", "0", file) for file in files}) == 1
    return sorted(files, key=_by_number) if is_shells and is_numbered else files


def file_identity(path: str) -> tuple[int, int] | str:
    """What all the names and links of one file share."""
    try:
        status = os.stat(0 if path == "-" else path)
    except OSError:
        return path
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def refuse_url(argument: str) -> None:
    if is_url(argument) and not os.path.lexists(argument):
        fetch = "aws s3 cp URL -" if argument.startswith("s3") else "curl -fsSL URL"
        cause = f"rocpr does not fetch a URL; download it, or pipe it in: {fetch} | rocpr"
        raise InputError(argument, cause)


def _expand_one(argument: str) -> list[str]:
    refuse_url(argument)
    if os.path.isdir(argument):
        if files := list(_walk(argument)):
            return files
        raise InputError(argument, "the folder holds no data files")
    if os.path.lexists(argument) or not any(mark in argument for mark in "*?["):
        return [argument]
    from glob import glob

    found = (
        file
        for match in sorted(glob(os.path.expanduser(argument), recursive=True), key=_by_number)
        for file in (_walk(match) if os.path.isdir(match) else [match])
        if not _is_scaffolding(file, argument) and not is_log_folder(os.path.dirname(file))
        if not _is_datasets_metadata(file)
    )
    if files := list(dict.fromkeys(found)):
        return files
    raise InputError(argument, "the pattern matches no files")


def _is_scaffolding(path: str, pattern: str) -> bool:
    """Spark's `_SUCCESS`, `_temporary/` and checksums, where only a wildcard led to them."""
    *folders, name = re.split(r"[/\\]", path)
    typed = [
        part for part in re.split(r"[/\\]", os.path.expanduser(pattern)) if part.startswith("_")
    ]
    parts = folders if "." in name else [*folders, name]
    hidden = [part for part in parts if part.startswith("_") and not _is_partition(part)]
    return name.endswith(".crc") or not all(
        any(fnmatch(part, own) for own in typed) for part in hidden
    )


def _is_datasets_metadata(path: str) -> bool:
    """What Hugging Face's `datasets` keeps beside the rows. A cache file holds them again."""
    folder, name = os.path.split(path)
    if name == "state.json" or fnmatch(name, "cache-*.arrow"):
        return os.path.exists(os.path.join(folder, "dataset_info.json"))
    return name in ("dataset_info.json", "dataset_infos.json", "dataset_dict.json")


def partitions_of(path: str) -> dict[str, str]:
    """The values that a file's `name=value` folders give it, with Hive's escapes undone."""
    pairs = (folder.split("=", 1) for folder in Path(path).parent.parts if "=" in folder[1:])
    return {
        unquote(name): "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, value in pairs
    }


def _is_partition(name: str) -> bool:
    """A folder such as `_day=3` holds data, whatever its name starts with."""
    return name.startswith("_") and "=" in name


def _walk(folder: str, above: tuple[Path, ...] = ()) -> Iterator[str]:
    above = (*above, Path(folder).resolve())
    try:
        names = sorted(os.listdir(folder), key=_by_number)
    except OSError as error:
        raise InputError(folder, str(error.strerror).lower()) from None
    for name in names:
        path = os.path.join(folder, name)
        is_hidden = name.startswith((".", "_", "~$")) and not _is_partition(name)
        if is_hidden or name.upper() in ("README", "README.TXT", "LICENSE"):
            continue
        if os.path.isdir(path):
            real = Path(path).resolve()
            leads_back = any(entered.is_relative_to(real) for entered in above)
            if not leads_back and not is_log_folder(path):
                yield from _walk(path, above)
        elif _may_be_data(path):
            yield path


def _may_be_data(path: str) -> bool:
    extension = os.path.splitext(path)[1].lower()
    return extension not in _NOT_DATA.split() and not _is_datasets_metadata(path)
