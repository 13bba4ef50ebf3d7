"""Files and pipes as bytes that can be read again, with any compression taken off.

Python's own readers take a damaged or padded later stream for the end of the file, without a word.
"""

import errno
import io
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from typing import IO, Any, NamedTuple

from rocpr_cli.inputs.files.filesystems import LOCAL_DISK, FileState, filesystem_of, is_remote
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import hint, listing
from rocpr_cli.support.scratch import ScratchFile, ScratchFileReader

_PIECE = 1 << 16

STDIN = "-"
_KEPT_IN_MEMORY = 1 << 20
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


class StreamsReader(io.RawIOBase):
    """Every stream in turn. Zeros may pad them; anything else must be another stream."""

    def __init__(self, raw: IO[bytes], new_decompressor: Callable[[], Any]) -> None:
        self._raw = raw
        self._new_decompressor = new_decompressor
        self._decompressor = new_decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any, /) -> int:
        plain = b""
        while not plain:
            packed = b""
            if self._decompressor.eof:
                if not (packed := self._after_padding()):
                    return 0
                self._decompressor = self._new_decompressor()
            elif self._decompressor.needs_input and not (packed := self._raw.read(_PIECE)):
                raise EOFError("the compressed data ends too soon")
            plain = self._decompressor.decompress(packed, len(buffer))
        buffer[: len(plain)] = plain
        return len(plain)

    def _after_padding(self) -> bytes:
        rest: bytes = self._decompressor.unused_data.lstrip(b"\0")
        while not rest and (more := self._raw.read(_PIECE)):
            rest = more.lstrip(b"\0")
        return rest


class Stamp(NamedTuple):
    """A file as it was before it was first read, to tell afterwards whether it has changed."""

    title: str
    file: str | int  # a path, a URL or a descriptor
    state: FileState

    @classmethod
    def of(cls, title: str, file: str | int) -> "Stamp":
        state = LOCAL_DISK.state(file) if isinstance(file, int) else filesystem_of(file).state(file)
        return cls(title, file, state)

    @property
    def size(self) -> int:
        return self.state.size

    def verify(self) -> None:
        try:
            if self == Stamp.of(self.title, self.file):
                return
        except OSError as error:
            if is_remote(str(self.file)) and not isinstance(error, FileNotFoundError):
                raise InputError(self.title, str(error.strerror)) from None
        cause = "the file changed while it was read; run again once it is written in full"
        raise InputError(self.title, cause) from None


class Source:
    """A pipe is copied aside first: detection, revisions and line numbers all read it again."""

    def __init__(self, path: str, name: str | None = None) -> None:
        self.name = name or path
        self.title = "stdin" if self.name == STDIN else self.name
        self.path: str | None = None
        self._copy: bytes | ScratchFile = b""
        self._member: str | None = None
        self.stamp: Stamp | None = None
        with self.guard():
            if path == STDIN:
                self._keep_stdin()
            elif is_remote(path) or stat.S_ISREG(os.stat(path).st_mode):
                self.path = filesystem_of(path).absolute(path)
                self.stamp = Stamp.of(self.title, self.path)
                self.size = self.stamp.size
            else:
                with open(path, "rb") as pipe:
                    self._keep(pipe)
            with self._raw() as raw:
                self.codec = _codec_of(raw)

    def _keep_stdin(self) -> None:
        if sys.stdin is None:
            raise InputError(self.title, "it is closed")
        stamp = None
        with suppress(OSError, AttributeError):  # a notebook's stdin has no descriptor
            if stat.S_ISREG(os.stat(sys.stdin.fileno()).st_mode):
                stamp = Stamp.of(self.title, sys.stdin.fileno())
        self._keep(sys.stdin.buffer)
        if stamp:
            stamp.verify()

    def _keep(self, stream: IO[bytes]) -> None:
        piece = stream.read(_KEPT_IN_MEMORY)
        if len(piece) < _KEPT_IN_MEMORY:
            self._copy = piece
            self.size = len(piece)
        else:
            scratch = ScratchFile()
            while piece:
                scratch.append(piece)
                piece = stream.read(_KEPT_IN_MEMORY)
            self._copy = scratch
            self.size = scratch.size
        self.path = None

    @property
    def is_picklable(self) -> bool:
        """Whether another process could read it."""
        return isinstance(self._copy, bytes)

    def _raw(self) -> IO[bytes]:
        if self.path and self.stamp:
            return filesystem_of(self.path).open(self.path, self.stamp.state)
        if isinstance(self._copy, bytes):
            return io.BytesIO(self._copy)
        return io.BufferedReader(ScratchFileReader(self._copy))

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self.guard(), ExitStack() as stack:
            raw = stack.enter_context(self._raw())
            yield stack.enter_context(self._unpack(raw)) if self.codec else raw

    @contextmanager
    def open_ranges(self) -> Iterator[Any]:
        """For Arrow, which reads only some ranges of a file. Call `make_seekable` first."""
        with self.guard():
            if self.path and self.stamp:
                stream = filesystem_of(self.path).open_ranges(self.path, self.stamp.state)
            else:
                stream = self._raw()
            with stream:
                yield stream

    def member(self, name: str) -> "Source":
        """One of the files in a zip archive."""
        source = copy(self)
        source.codec = "zip"
        source._member = name
        return source

    def make_seekable(self) -> None:
        if self.codec:
            with self.open() as stream:
                self._keep(stream)
            self.codec = ""

    def _unpack(self, raw: IO[bytes]) -> Any:
        if self.codec == "zstd":
            import pyarrow as pa

            return pa.CompressedInputStream(raw, "zstd")
        if self.codec == "zip":
            from zipfile import ZipFile

            archive = ZipFile(raw)
            if self._member is not None:
                return archive.open(self._member)
            names = [
                name
                for name in archive.namelist()
                if not name.endswith("/") and not os.path.basename(name).startswith(".")
            ]
            if len(names) != 1:
                held = f"{len(names)} files ({listing(names, 4)})" if names else "no file"
                raise InputError(self.title, f"the archive holds {held}; unpack the one to read")
            return archive.open(names[0])
        if self.codec == "xz":
            from lzma import FORMAT_XZ, LZMADecompressor

            return io.BufferedReader(StreamsReader(raw, lambda: LZMADecompressor(FORMAT_XZ)))
        if self.codec == "bz2":
            from bz2 import BZ2Decompressor

            return io.BufferedReader(StreamsReader(raw, BZ2Decompressor))
        from gzip import GzipFile

        return GzipFile(fileobj=raw)

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Word the failures of the file system and of decompressors."""
        try:
            yield
        except (OSError, EOFError) as error:
            if isinstance(error, FileNotFoundError) and not is_remote(error.filename or ""):
                cause = f"no such file.{_similar_file(error.filename or self.name)}"
                raise InputError(self.title, cause) from None
            if isinstance(error, OSError) and error.strerror:
                raise InputError(self.title, error.strerror.lower()) from None
            raise self.damaged(error) from None
        except Exception as error:
            is_zip_refusal = isinstance(error, RuntimeError) and getattr(self, "codec", "") == "zip"
            if is_zip_refusal or type(error).__module__ in ("zlib", "_lzma", "zipfile"):
                raise self.damaged(error) from None
            raise

    def damaged(self, error: BaseException) -> InputError:
        failure = error.__context__  # zipfile reports a failed read as damage
        if isinstance(failure, OSError) and failure.errno in (errno.EIO, errno.EACCES):
            return InputError(self.title, str(failure.strerror).lower())
        detail = " ".join(str(error).split())[:160]
        return InputError(self.title, f"the file is cut off or damaged ({detail})")


def _similar_file(path: str) -> str:
    folder, name = os.path.split(path)
    try:
        neighbours = os.listdir(folder or ".")[:2000]
    except OSError:
        return ""
    return hint(name, (other for other in neighbours if other[:2].lower() == name[:2].lower()))


def _codec_of(raw: IO[bytes]) -> str:
    start = raw.read(10)
    if start.startswith(b"\x1f\x8b"):
        return "gzip"
    if start.startswith(b"BZh") and start[4:] in (b"1AY&SY", b"\x17rE8P\x90"):
        return "bz2"
    if start.startswith(b"\xfd7zXZ\0"):
        return "xz"
    if re.match(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", start):  # or a skippable frame
        return "zstd"
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        from zipfile import ZipFile

        names = ZipFile(raw).namelist()
        return "" if _WORKBOOK_PARTS & set(names) or are_arrays(names) else "zip"
    return ""


def are_arrays(names: list[str]) -> bool:
    """Whether a zip archive of these files is one of NumPy's."""
    return bool(names) and all(name.endswith(".npy") and "/." not in name for name in names)
