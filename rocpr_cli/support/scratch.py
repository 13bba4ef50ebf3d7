"""Temporary files, for spilled rows and copied pipes, and a dict that lives in one."""

import io
import pickle
import threading
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any, TypeVar

from rocpr_cli.support.errors import RocprError

Key = TypeVar("Key")
Value = TypeVar("Value")


def _disk_error(error: OSError) -> RocprError:
    import tempfile

    folder = f" {tempfile.tempdir}" if tempfile.tempdir else ""
    return RocprError(
        f"cannot write to the temporary folder{folder}: {error.strerror or error}."
        " Free some space there, or set TMPDIR to a larger disk"
    )


class ScratchFile:
    """A private temporary file with no name, so that nothing is left however the process ends."""

    def __init__(self) -> None:
        from tempfile import TemporaryFile
        from weakref import finalize

        try:
            self._file = TemporaryFile(prefix="rocpr-", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise _disk_error(error) from None
        finalize(self, self._file.close)
        self._lock = threading.Lock()
        self.size = 0

    def append(self, data: Any) -> int:
        """Write a buffer at the end, and return where it starts."""
        left = memoryview(data).cast("B")
        with self._lock:
            start = self._file.seek(self.size)
            self.size += len(left)
            try:
                while left:
                    left = left[self._file.write(left) :]
            except OSError as error:
                raise _disk_error(error) from None
        return start

    def read_into(self, buffer: Any, start: int) -> int:
        with self._lock:
            self._file.seek(start)
            return self._file.readinto(buffer) or 0


class ScratchFileReader(io.RawIOBase):
    """A scratch file as a stream with a position of its own."""

    def __init__(self, scratch: ScratchFile) -> None:
        self._scratch, self._position = scratch, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0, /) -> int:
        self._position = offset + (0, self._position, self._scratch.size)[whence]
        return self._position

    def readinto(self, buffer: Any, /) -> int:
        count = self._scratch.read_into(buffer, self._position)
        self._position += count
        return count


class DiskDict(MutableMapping[Key, Value]):
    """A dict whose values are read back each time that they are looked up."""

    __slots__ = ("_scratch", "_starts")

    def __init__(self, scratch: ScratchFile, values: Mapping[Key, Value]) -> None:
        self._scratch = scratch
        self._starts: dict[Key, int] = {}
        self.update(values)

    def beside(self, values: Mapping[Key, Value]) -> "DiskDict[Key, Value]":
        """Other values, in the same file."""
        return DiskDict(self._scratch, values)

    def __setitem__(self, key: Key, value: Value) -> None:
        data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        self._starts[key] = self._scratch.append(len(data).to_bytes(8) + data)

    def __getitem__(self, key: Key) -> Value:
        start = self._starts[key]
        self._scratch.read_into(size := bytearray(8), start)
        self._scratch.read_into(data := bytearray(int.from_bytes(size)), start + 8)
        value: Value = pickle.loads(data)  # only this process can write to the file
        return value

    def __delitem__(self, key: Key) -> None:
        del self._starts[key]

    def __contains__(self, key: object) -> bool:
        return key in self._starts

    def __iter__(self) -> Iterator[Key]:
        return iter(self._starts)

    def __len__(self) -> int:
        return len(self._starts)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process cannot open the file, so it gets a plain dict."""
        return dict, (), None, None, iter(self.items())
