"""Write output files so that a failed run leaves the old ones intact, and no input is lost."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import BinaryIO

from rocpr_cli.request.values import is_url
from rocpr_cli.support.errors import RocprError, UsageError

Writer = Callable[[BinaryIO], object]
_MAX_SYMLINKS = 8


def extension_of(path: str) -> str:
    """Return the path's extension in lower case, with its dot."""
    return os.path.splitext(path)[1].lower()


def descriptor_of(path: str) -> int | None:
    """Return the file descriptor that a path such as /dev/stdout refers to, or None.

    Such a path must be written through its descriptor, as opening it again would truncate the file.
    """
    for _ in range(_MAX_SYMLINKS):
        path = os.path.abspath(path)
        if match := re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", path):
            return int(match[1])
        if not os.path.islink(path):
            break
        path = os.path.join(os.path.dirname(path), os.readlink(path))
    return None


def _file_identity(path: str | int) -> tuple[int, int] | str | None:
    """Return a key that is equal for any two names of one file, even one that does not exist yet.

    Return None for anything but a regular file, such as a device or a pipe. An int is a descriptor.
    """
    try:
        status = os.stat(path)
    except OSError:
        return os.path.normcase(os.path.realpath(path)) if isinstance(path, str) else None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def check_targets(targets: Iterable[str], inputs: Iterable[str]) -> None:
    """Raise `UsageError` for an output path that is unwritable, repeated or also an input.

    This is called before any work is done. An input of "-" is stdin.
    """
    targets = list(targets)
    protected = (
        {_file_identity(0 if path == "-" else path) for path in inputs} if targets else set()
    )
    seen = set()
    for target in targets:
        if is_url(target):
            raise UsageError(f"cannot write to the URL {target}; write to stdout and pipe it on")
        identity = _file_identity(target)
        if identity is not None and identity in protected:
            raise UsageError(f"{target} is an input, and would be overwritten; choose another name")
        if identity is not None and identity in seen:
            raise UsageError(f"{target} is named for two outputs")
        seen.add(identity)
        if descriptor_of(target) is None:
            _check_writable(target)


def _check_writable(target: str) -> None:
    if os.path.isdir(target):
        raise UsageError(f"cannot write {target}: it is a folder")
    folder = os.path.dirname(os.path.realpath(target))
    while not os.path.exists(folder) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    if not os.path.isdir(folder):
        raise UsageError(f"cannot write {target}: {os.path.basename(folder)} is not a folder")
    if os.path.exists(target) and not os.access(target, os.W_OK):
        raise UsageError(f"cannot write {target}: permission denied")
    if _file_identity(target) is not None:  # the folder must accept a temporary file
        probe = _temporary_path_beside(os.path.join(folder, "probe"))
        try:
            open(probe, "xb").close()
            os.remove(probe)
        except OSError as error:
            raise UsageError(f"cannot write {target}: {str(error.strerror).lower()}") from None


def _temporary_path_beside(path: str) -> str:
    return os.path.join(os.path.dirname(path), f".rocpr-{os.urandom(6).hex()}.tmp")


def write_all(writers: Mapping[str, Writer]) -> None:
    """Write each path with its writer, replacing the old files only once all have succeeded.

    Each file is first written under a temporary name beside its target. A device or a pipe cannot
    be replaced, so it is written directly.
    """
    temporary_paths: dict[str, str] = {}
    target = ""
    try:
        for target, write in writers.items():
            descriptor = descriptor_of(target)
            if descriptor is not None or _file_identity(target) is None:
                with open(target if descriptor is None else os.dup(descriptor), "wb") as file:
                    write(file)
                continue
            real_path = os.path.realpath(target)
            os.makedirs(os.path.dirname(real_path), exist_ok=True)
            temporary_paths[real_path] = _temporary_path_beside(real_path)
            with open(temporary_paths[real_path], "xb") as file:
                write(file)
            with suppress(FileNotFoundError):
                os.chmod(temporary_paths[real_path], stat.S_IMODE(os.stat(real_path).st_mode))
        for target, temporary in temporary_paths.items():
            os.replace(temporary, target)
    except OSError as error:
        raise RocprError(f"cannot write {target}: {str(error.strerror or error).lower()}") from None
    finally:
        for temporary in temporary_paths.values():
            with suppress(OSError):
                os.remove(temporary)
