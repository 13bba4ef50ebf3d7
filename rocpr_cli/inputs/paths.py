"""From files, folders and patterns to a list of files."""

import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch

from rocpr_cli.spec.errors import InputError

# A list of what to leave out, since a shard with an odd name must not be lost in silence.
_NOT_DATA = """
    .crc .md .rst .png .jpg .jpeg .svg .pdf .html .xml .yaml .yml .toml .ini .cfg .log .lock .dvc
    .py .pyc .r .sh .ipynb .pkl .pickle .joblib .pt .pth .onnx .h5 .safetensors
"""


def expand(arguments: Iterable[str]) -> list[str]:
    return [file for argument in arguments for file in _expand_one(argument)]


def _expand_one(argument: str) -> list[str]:
    if os.path.isdir(argument):
        if files := list(_walk(argument)):
            return files
        raise InputError(argument, "the folder holds no data files")
    if os.path.lexists(argument) or not any(mark in argument for mark in "*?["):
        return [argument]
    from glob import glob

    found = (
        file
        for match in sorted(glob(os.path.expanduser(argument), recursive=True))
        for file in (_walk(match) if os.path.isdir(match) else [match])
        if not _is_scaffolding(file, argument)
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
    hidden = [part for part in (*folders, *[name] * ("." not in name)) if part.startswith("_")]
    return name.endswith(".crc") or not all(
        any(fnmatch(part, own) for own in typed) for part in hidden
    )


def _walk(folder: str) -> Iterator[str]:
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise InputError(folder, str(error.strerror).lower()) from None
    for name in names:
        path = os.path.join(folder, name)
        if name.startswith((".", "_", "~$")) or name.upper() in ("README", "README.TXT", "LICENSE"):
            continue
        if os.path.isdir(path):
            if not os.path.realpath(folder).startswith(os.path.realpath(path)):
                yield from _walk(path)
        elif os.path.splitext(name)[1].lower() not in _NOT_DATA.split():
            yield path
