"""From files, folders and patterns to a list of files."""

import os
from collections.abc import Iterable, Iterator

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
        if os.path.basename(file) != "_SUCCESS" and not file.endswith(".crc")
    )
    if files := list(dict.fromkeys(found)):
        return files
    raise InputError(argument, "the pattern matches no files")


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
