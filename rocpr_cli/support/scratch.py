"""Temporary files, for spilled rows and copied pipes, and a dict that lives in one."""

import io
import pickle
import threading
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any, TypeVar

from rocpr_cli.support.errors import RocprError

Key = TypeVar("Key")
Value = TypeVar("Value")
_HEADER_BYTES = 8  # before each value of a `DiskDict`, to hold its size


def _disk_error(error: OSError) -> RocprError:
    """Return the error to show when a temporary file cannot be created or written."""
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
        """Write bytes or an array at the end of the file, and return their offset."""
        unwritten = memoryview(data).cast("B")
        with self._lock:
            offset = self._file.seek(self.size)
            self.size += len(unwritten)
            try:
                while unwritten:
                    unwritten = unwritten[self._file.write(unwritten) :]
            except OSError as error:
                raise _disk_error(error) from None
        return offset

    def read_into(self, buffer: Any, offset: int) -> int:
        """Fill `buffer` from `offset` onwards, and return the number of bytes read."""
        with self._lock:
            self._file.seek(offset)
            return self._file.readinto(buffer) or 0


class ScratchFileReader(io.RawIOBase):
    """Reads a scratch file as a stream. Each reader has its own position."""

    def __init__(self, scratch: ScratchFile) -> None:
        self._scratch, self._position = scratch, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0, /) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._scratch.size}
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, buffer: Any, /) -> int:
        count = self._scratch.read_into(buffer, self._position)
        self._position += count
        return count


class DiskDict(MutableMapping[Key, Value]):
    """A dict that pickles its values to a scratch file, and reads one back at each lookup."""

    __slots__ = ("_offsets", "_scratch")

    def __init__(self, scratch: ScratchFile, values: Mapping[Key, Value]) -> None:
        self._scratch = scratch
        self._offsets: dict[Key, int] = {}
        self.update(values)

    def in_same_file(self, values: Mapping[Key, Value]) -> "DiskDict[Key, Value]":
        """Return a new dict of `values` that shares this one's file."""
        return DiskDict(self._scratch, values)

    def __setitem__(self, key: Key, value: Value) -> None:
        data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        self._offsets[key] = self._scratch.append(len(data).to_bytes(_HEADER_BYTES) + data)

    def __getitem__(self, key: Key) -> Value:
        offset = self._offsets[key]
        header = bytearray(_HEADER_BYTES)
        self._scratch.read_into(header, offset)
        data = bytearray(int.from_bytes(header))
        self._scratch.read_into(data, offset + _HEADER_BYTES)
        value: Value = pickle.loads(data)  # only this process can write to the file
        return value

    def __delitem__(self, key: Key) -> None:
        del self._offsets[key]

    def __contains__(self, key: object) -> bool:
        return key in self._offsets

    def __iter__(self) -> Iterator[Key]:
        return iter(self._offsets)

    def __len__(self) -> int:
        return len(self._offsets)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as a plain dict, since another process cannot open the file."""
        return dict, (), None, None, iter(self.items())
