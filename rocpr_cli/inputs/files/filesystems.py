"""The local disk and object stores behind one interface, so that rules for paths are written once.

Object stores go through `pyarrow.fs`. The local disk goes through `os`, because Arrow knows no
links, pipes or names outside UTF-8, and because importing it would slow every small run.
"""

import errno
import io
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import IO, Any, NamedTuple

from rocpr_cli.support.prose import without_credentials

_STORE_URL = re.compile(r"(?is)(s3|gs)://([^/]*)(.*)")
_VERSION_HEADERS = ("ETag", "Last-Modified", "generation")
_HEAD_BYTES = 1 << 18  # enough to detect a format from, and all of a small file
_BLOCK_BYTES = 4 << 20
_GCS_RETRY_SECONDS = 15  # its default is a quarter of an hour


class FileState(NamedTuple):
    """A file's size, and whatever else changes when it is written."""

    size: int
    version: tuple[object, ...]


class LocalDisk:
    """Files of this machine. A method that fails raises OSError."""

    join = staticmethod(os.path.join)
    exists = staticmethod(os.path.lexists)
    is_folder = staticmethod(os.path.isdir)

    def absolute(self, path: str) -> str:
        return os.path.abspath(path)

    def resolve(self, path: str) -> str:
        """Return the absolute path, with links followed."""
        return os.path.realpath(path)

    def parent(self, path: str) -> str:
        """Return the folder above. The root is its own parent."""
        return os.path.dirname(path)

    def entries(self, folder: str) -> list[tuple[str, bool]]:
        """List the names in a folder, each with whether it is a folder too."""
        with os.scandir(folder or ".") as entries:
            return [
                (entry.name, os.path.isdir(entry) if entry.is_symlink() else entry.is_dir())
                for entry in entries
            ]

    def identity(self, path: str) -> object:
        """Return a value that is equal for all the names and links of one file."""
        try:
            status = os.stat(0 if path == "-" else path)
        except OSError:
            return path
        return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)

    def state(self, file: str | int) -> FileState:
        status = os.stat(file)
        return FileState(status.st_size, (status.st_mtime_ns, status.st_ctime_ns))

    def open(self, path: str, state: FileState | None = None) -> IO[bytes]:
        """Open a seekable stream, for reading from start to end. Only stores use `state`."""
        return open(path, "rb")

    def open_ranges(self, path: str, state: FileState | None = None) -> Any:
        """Open a file for Arrow, which reads only the ranges that it needs."""
        import pyarrow as pa

        return pa.OSFile(path)


class ObjectStore:
    """`LocalDisk`'s methods for `s3://` and `gs://` URLs. A prefix that ends in `/` is a folder."""

    join = staticmethod(posixpath.join)

    def resolve(self, url: str) -> str:
        scheme, _, path = url.partition("://")
        return f"{scheme.lower()}://{path.rstrip('/')}"

    absolute = identity = resolve

    def parent(self, url: str) -> str:
        """Return the prefix above. A bucket is its own parent."""
        return posixpath.dirname(url) if url.count("/") > 2 else url

    def exists(self, url: str) -> bool:
        return self._type_of(url) != "NotFound"

    def is_folder(self, url: str) -> bool:
        return self._type_of(url) == "Directory"

    def _type_of(self, url: str) -> str:
        with _connected(url) as (store, path):
            return str(store.get_file_info(path).type.name)

    def entries(self, folder: str) -> list[tuple[str, bool]]:
        from pyarrow.fs import FileSelector

        with _connected(folder) as (store, path):
            # Arrow's plain listing of GCS leaves out the folders that have no marker object.
            listed = store.get_file_info(FileSelector(path, recursive=store.type_name == "gcs"))
        entries = set()
        for entry in listed:
            name, slash, _ = entry.path[len(path) + 1 :].partition("/")
            if not name:
                raise OSError(errno.EINVAL, "keys with // in them cannot be read; rename them")
            entries.add((name, bool(slash) or not entry.is_file))
        return sorted(entries)

    def state(self, url: str) -> FileState:
        with _connected(url) as (store, path), store.open_input_file(path) as file:
            headers = file.metadata()
            return FileState(file.size(), tuple(map(headers.get, _VERSION_HEADERS)))

    def open(self, url: str, state: FileState | None = None) -> IO[bytes]:
        return io.BufferedReader(_BlockReader(url, state or self.state(url)))

    def open_ranges(self, url: str, state: FileState | None = None) -> Any:
        return _RangeReader(url, state or self.state(url))

    def region(self, url: str) -> str:
        """Return the region of an S3 bucket."""
        with _connected(url) as (store, _):
            return str(store.region)


LOCAL_DISK = LocalDisk()
OBJECT_STORE = ObjectStore()


def is_remote(path: str) -> bool:
    """Return whether a path is an `s3://` or `gs://` URL."""
    return _STORE_URL.match(path) is not None


def filesystem_of(path: str) -> LocalDisk | ObjectStore:
    return OBJECT_STORE if is_remote(path) else LOCAL_DISK


def failure_text(error: BaseException) -> str:
    """Return a library's error in one line, without the server's XML or any credential."""
    text = re.split(r"<\?xml|<Error>", str(getattr(error, "strerror", None) or error))[0]
    text = " ".join(re.sub(r"\x1b\[\d*m|↳", "", text).split())  # deltalake colours its errors
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        if secret := os.environ.get(name):
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
    return without_credentials(text)[:300].rstrip(": ")


@contextmanager
def _connected(url: str) -> Iterator[tuple[Any, str]]:
    """Yield Arrow's file system for a URL, and the path in it. Any failure becomes an OSError."""
    import pyarrow as pa

    scheme, bucket, key = _STORE_URL.findall(url)[0]
    if not re.fullmatch(r"[\w.-]+", bucket):
        raise OSError(errno.EINVAL, "expected the full name of a bucket after ://")
    environment = tuple(item for item in os.environ.items() if item[0].startswith("AWS_"))
    try:
        yield _connect(scheme.lower(), bucket, environment), bucket + key.rstrip("/")
    except (OSError, pa.ArrowException, UnicodeError) as error:
        detail = failure_text(error)
        if isinstance(error, FileNotFoundError) or "NO_SUCH_BUCKET" in detail:
            raise FileNotFoundError(errno.ENOENT, "no such bucket or key", url) from None
        if re.search("ACCESS_DENIED|PERMISSION_DENIED|HTTP status 403", detail):
            raise PermissionError(errno.EACCES, "access denied; check the credentials") from None
        raise OSError(errno.EIO, f"the request failed ({detail})") from None


@lru_cache
def _connect(scheme: str, bucket: str, environment: object) -> Any:
    """Return Arrow's file system for a bucket.

    `environment` only keys the cache, so that a notebook may change its endpoint or keys.
    """
    from pyarrow.fs import FileSystem

    options = f"?retry_limit_seconds={_GCS_RETRY_SECONDS}" if scheme == "gs" else ""
    return FileSystem.from_uri(f"{scheme}://{bucket}{options}")[0]


class _RangeReader(io.RawIOBase):
    """An object as a seekable file. Each read is one request, and is answered in full or fails."""

    def __init__(self, url: str, state: FileState) -> None:
        self._url = url
        self._state = state
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0, /) -> int:
        position = offset + (0, self._position, self._state.size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return position

    def readinto(self, buffer: Any, /) -> int:
        start = self._position
        stop = min(start + len(buffer), self._state.size)
        if start >= stop:
            return 0
        if stop <= _HEAD_BYTES:
            data = memoryview(_head_of(self._url, self._state))[start:stop]
        else:
            data = self._read(start, stop)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _read(self, start: int, stop: int) -> memoryview:
        return memoryview(self.fetch(start, stop))

    @cached_property
    def _file(self) -> Any:
        with _connected(self._url) as (store, path):
            return store.open_input_file(path)

    def fetch(self, start: int, stop: int) -> bytearray:
        """Download a range, and raise OSError if any of it is missing.

        Arrow counts a short answer from S3 as a full one, and leaves the rest of the buffer as it
        was. So the last byte is marked first. If the mark survives, a second request with another
        mark shows whether the data really ends in that byte.
        """
        file, data = self._file, bytearray(stop - start)
        for mark in (0xF5, 0xFB):  # neither occurs in UTF-8
            data[-1] = mark
            with _connected(self._url):
                file.seek(start)
                size = file.readinto(data)
            if size == len(data) and data[-1] != mark:
                return data
        raise OSError(errno.EIO, "the server sent only part of the data")


class _BlockReader(_RangeReader):
    """Downloads large blocks, so that small reads do not each cost a request."""

    def __init__(self, url: str, state: FileState) -> None:
        super().__init__(url, state)
        self._blocks: dict[int, bytearray] = {}

    def _read(self, start: int, stop: int) -> memoryview:
        block_start = start - start % _BLOCK_BYTES
        if block_start not in self._blocks:
            # The latest block stays, since a reader of text looks ahead for the end of a line.
            self._blocks = dict(list(self._blocks.items())[-1:])
            block_stop = min(block_start + _BLOCK_BYTES, self._state.size)
            self._blocks[block_start] = self.fetch(block_start, block_stop)
        return memoryview(self._blocks[block_start])[start - block_start : stop - block_start]


@lru_cache(maxsize=8)
def _head_of(url: str, state: FileState) -> bytearray:
    """Return the first bytes of one version of an object, which detection reads many times."""
    return _RangeReader(url, state).fetch(0, min(state.size, _HEAD_BYTES))
