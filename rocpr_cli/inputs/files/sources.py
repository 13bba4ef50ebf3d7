"""Files and pipes as bytes that can be read many times, decompressed if need be."""

import errno
import io
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import lru_cache
from typing import IO, Any, NamedTuple

from rocpr_cli.inputs.files.filesystems import LOCAL_DISK, FileState, filesystem_of, is_remote
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import hint, listing
from rocpr_cli.support.scratch import ScratchFile, ScratchFileReader

STDIN = "-"
_COMPRESSED_READ_BYTES = 1 << 16
_SMALL_FILE_BYTES = 1 << 18
_IN_MEMORY_BYTES = 1 << 20  # a longer pipe is copied to a scratch file
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


class FileStamp(NamedTuple):
    """A file's size and version before it was first read, to tell later whether it has changed."""

    title: str
    file: str | int  # a path, a URL or a descriptor
    state: FileState

    @classmethod
    def of(cls, title: str, file: str | int) -> "FileStamp":
        state = LOCAL_DISK.state(file) if isinstance(file, int) else filesystem_of(file).state(file)
        return cls(title, file, state)

    @property
    def size(self) -> int:
        return self.state.size

    def verify(self) -> None:
        """Raise InputError if the file has changed or gone since the stamp was taken."""
        try:
            if self == FileStamp.of(self.title, self.file):
                return
        except OSError as error:
            if is_remote(str(self.file)) and not isinstance(error, FileNotFoundError):
                raise InputError(self.title, str(error.strerror)) from None
        cause = "the file changed while it was read; run again once it is written in full"
        raise InputError(self.title, cause) from None


class Source:
    """The bytes of one input file, which can be opened any number of times.

    Detection, retries and the line numbers in errors all read the file again. So a pipe is copied
    at once, to memory or to a scratch file. Compression is detected from the first bytes.

    Parameters
    ----------
    path : str
        A local path, an `s3://` or `gs://` URL, or "-" for stdin.
    name : str, optional
        What to call the file in reports. The default is `path`.

    Attributes
    ----------
    title : str
        The name to use in messages: `name`, or "stdin".
    path : str or None
        The absolute path or URL, or None if the bytes are read from a copy.
    size : int
        The number of bytes as stored, before decompression.
    codec : str
        "gzip", "bz2", "xz", "zstd" or "zip", or "" if the bytes are not compressed.
    stamp : Stamp or None
        The file's state before it was read. None for a pipe.

    Raises
    ------
    InputError
        If the file is missing or cannot be read.
    """

    def __init__(self, path: str, name: str | None = None) -> None:
        self.name = name or path
        self.title = "stdin" if self.name == STDIN else self.name
        self.path: str | None = None
        self._copy: bytes | ScratchFile = b""
        self._member: str | None = None
        self.stamp: FileStamp | None = None
        with self._as_input_errors():
            if path == STDIN:
                self._copy_stdin()
            elif is_remote(path) or stat.S_ISREG(os.stat(path).st_mode):
                self.path = filesystem_of(path).absolute(path)
                self.stamp = FileStamp.of(self.title, self.path)
                self.size = self.stamp.size
            else:
                with open(path, "rb") as pipe:
                    self._copy_stream(pipe)
            with self._open_raw() as raw:
                self.codec = _detect_codec(raw)

    def _copy_stdin(self) -> None:
        """Copy stdin. If it is redirected from a file, check that the file did not change."""
        if sys.stdin is None:
            raise InputError(self.title, "it is closed")
        stamp = None
        with suppress(OSError, AttributeError):  # a notebook's stdin has no descriptor
            if stat.S_ISREG(os.stat(sys.stdin.fileno()).st_mode):
                stamp = FileStamp.of(self.title, sys.stdin.fileno())
        self._copy_stream(sys.stdin.buffer)
        if stamp:
            stamp.verify()

    def _copy_stream(self, stream: IO[bytes]) -> None:
        """Save a stream's bytes, and read from that copy from now on."""
        piece = stream.read(_IN_MEMORY_BYTES)
        if len(piece) < _IN_MEMORY_BYTES:
            self._copy = piece
            self.size = len(piece)
        else:
            scratch = ScratchFile()
            while piece:
                scratch.append(piece)
                piece = stream.read(_IN_MEMORY_BYTES)
            self._copy = scratch
            self.size = scratch.size
        self.path = None

    @property
    def is_picklable(self) -> bool:
        """Whether another process could read it, which a copy in a scratch file rules out."""
        return isinstance(self._copy, bytes)

    def _open_raw(self) -> IO[bytes]:
        if self.path and self.size <= _SMALL_FILE_BYTES:
            return io.BytesIO(_read_small_file(self))
        if self.path and self.stamp:
            return filesystem_of(self.path).open(self.path, self.stamp.state)
        if isinstance(self._copy, bytes):
            return io.BytesIO(self._copy)
        return io.BufferedReader(ScratchFileReader(self._copy))

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the decompressed bytes. A failure while they are read becomes an InputError."""
        with (
            self._as_input_errors(),
            self._open_raw() as raw,
            self._decompress(raw) if self.codec else raw as stream,
        ):
            yield stream

    @contextmanager
    def open_ranges(self) -> Iterator[Any]:
        """Open the file for Arrow to read by byte ranges. Call `make_seekable` first."""
        with self._as_input_errors():
            if self.path and self.stamp:
                stream = filesystem_of(self.path).open_ranges(self.path, self.stamp.state)
            else:
                stream = self._open_raw()
            with stream:
                yield stream

    def member(self, name: str) -> "Source":
        """Return the source of one file in this zip archive."""
        source = copy(self)
        source.codec = "zip"
        source._member = name
        return source

    def make_seekable(self) -> None:
        """Decompress a compressed file into a copy, so that it can be read at any offset."""
        if self.codec:
            with self.open() as stream:
                self._copy_stream(stream)
            self.codec = ""

    def _decompress(self, raw: IO[bytes]) -> Any:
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
                contents = f"{len(names)} files ({listing(names, 4)})" if names else "no file"
                raise InputError(
                    self.title, f"the archive holds {contents}; unpack the one to read"
                )
            return archive.open(names[0])
        if self.codec == "xz":
            from lzma import FORMAT_XZ, LZMADecompressor

            return io.BufferedReader(_MultiStreamReader(raw, lambda: LZMADecompressor(FORMAT_XZ)))
        if self.codec == "bz2":
            from bz2 import BZ2Decompressor

            return io.BufferedReader(_MultiStreamReader(raw, BZ2Decompressor))
        from gzip import GzipFile

        return GzipFile(fileobj=raw)

    @contextmanager
    def _as_input_errors(self) -> Iterator[None]:
        """Turn the exceptions of the file system and of decompressors into InputErrors."""
        try:
            yield
        except (OSError, EOFError) as error:
            if isinstance(error, FileNotFoundError) and not is_remote(error.filename or ""):
                cause = f"no such file.{_similar_file_hint(error.filename or self.name)}"
                raise InputError(self.title, cause) from None
            if isinstance(error, OSError) and error.strerror:
                raise InputError(self.title, error.strerror.lower()) from None
            raise self.damaged_error(error) from None
        except Exception as error:
            # zipfile raises these for a password, or for an offset before the start of the file.
            is_refusal = isinstance(error, RuntimeError) or type(error) is ValueError
            is_zip_refusal = is_refusal and getattr(self, "codec", "") == "zip"
            if is_zip_refusal or type(error).__module__ in ("zlib", "_lzma", "zipfile"):
                raise self.damaged_error(error) from None
            raise

    def damaged_error(self, error: BaseException) -> InputError:
        """Return the InputError for an exception that a decompressor or a parser raised."""
        failure = error.__context__  # zipfile reports a failed read as damage
        if isinstance(failure, OSError) and failure.errno in (errno.EIO, errno.EACCES):
            return InputError(self.title, str(failure.strerror).lower())
        detail = " ".join(str(error).split())[:160]
        return InputError(self.title, f"the file is cut off or damaged ({detail})")


@lru_cache(maxsize=1)
def _read_small_file(source: Source) -> bytes:
    """Return a file's bytes. The latest are kept, as detection and the scan open it five times."""
    assert source.path and source.stamp
    with filesystem_of(source.path).open(source.path, source.stamp.state) as stream:
        return stream.read()


class _MultiStreamReader(io.RawIOBase):
    """Decompresses a bz2 or xz file, which may hold several streams with zeros between them.

    Python's own readers silently take a damaged or padded later stream for the end of the file.
    """

    def __init__(self, raw: IO[bytes], new_decompressor: Callable[[], Any]) -> None:
        self._raw = raw
        self._new_decompressor = new_decompressor
        self._decompressor = new_decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any, /) -> int:
        decompressed = b""
        while not decompressed:
            compressed = b""
            if self._decompressor.eof:
                if not (compressed := self._read_past_padding()):
                    return 0
                self._decompressor = self._new_decompressor()
            elif self._decompressor.needs_input:
                compressed = self._raw.read(_COMPRESSED_READ_BYTES)
                if not compressed:
                    raise EOFError("the compressed data ends too soon")
            decompressed = self._decompressor.decompress(compressed, len(buffer))
        buffer[: len(decompressed)] = decompressed
        return len(decompressed)

    def _read_past_padding(self) -> bytes:
        """Return the first bytes of the next stream, or nothing at the end of the file."""
        rest: bytes = self._decompressor.unused_data.lstrip(b"\0")
        while not rest and (more := self._raw.read(_COMPRESSED_READ_BYTES)):
            rest = more.lstrip(b"\0")
        return rest


def _similar_file_hint(path: str) -> str:
    folder, name = os.path.split(path)
    try:
        neighbours = os.listdir(folder or ".")[:2000]
    except OSError:
        return ""
    return hint(
        name, (neighbour for neighbour in neighbours if neighbour[:2].lower() == name[:2].lower())
    )


def _detect_codec(raw: IO[bytes]) -> str:
    """Return the compression that a file's first bytes show, or "" for none.

    A workbook or an .npz file is a zip archive too, but has its own reader.
    """
    magic = raw.read(10)
    if magic.startswith(b"\x1f\x8b"):
        return "gzip"
    if magic.startswith(b"BZh") and magic[4:] in (b"1AY&SY", b"\x17rE8P\x90"):
        return "bz2"
    if magic.startswith(b"\xfd7zXZ\0"):
        return "xz"
    if re.match(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", magic):  # or a skippable frame
        return "zstd"
    if magic.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        from zipfile import ZipFile

        names = ZipFile(raw).namelist()
        return "" if _WORKBOOK_MEMBERS & set(names) or is_npz_archive(names) else "zip"
    return ""


def is_npz_archive(names: list[str]) -> bool:
    """Return whether a zip archive with these member names is a NumPy .npz file."""
    return bool(names) and all(name.endswith(".npy") and "/." not in name for name in names)
