"""Reading a text file as UTF-8, whatever its encoding, in chunks that end between records.

Every offset here counts bytes of the UTF-8 text, after decompressing and transcoding.
"""

import codecs
import re
from collections.abc import Callable, Iterator
from copy import copy

import numpy as np

from rocpr_cli.inputs.files import encoding as encodings
from rocpr_cli.inputs.files.revisions import FileFacts, OtherEncoding, RevisionNeeded
from rocpr_cli.inputs.files.sources import Source
from rocpr_cli.support import limits
from rocpr_cli.support.errors import InputError

CHUNK_BYTES = 2 << 20
HEAD_BYTES = 1 << 16
_MIN_HEAD_LINES = 40
_LEADING_COMMENTS = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s*+(?:#|//)[^\r\n]*+)*+")


def last_line_end(data: bytes, before: int | None = None) -> int:
    """Return the offset just past the last LF or CR in `data[:before]`, or 0 if there is none."""
    newline = data.rfind(b"\n", 0, before)
    return max(newline, data.rfind(b"\r", newline + 1, before)) + 1


def count_lines(data: bytes) -> int:
    """Count the line endings in `data`: LF, CRLF or a lone CR."""
    # Unlike bytes.count, numpy releases the GIL.
    newlines = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
    return newlines + data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else newlines


def splits_line_end(before: bytes, after: bytes) -> bool:
    """Return whether a CRLF is cut between two pieces, so that `count_lines` counts it twice."""
    return before.endswith(b"\r") and after.startswith(b"\n")


class Text:
    """A `Source` read as text, in the encoding that --encoding names or its first bytes suggest."""

    def __init__(
        self, source: Source, start: bytes, requested: str | None, is_one_of_several: bool = False
    ) -> None:
        """`start` is the source's first bytes, and `requested` the value of --encoding.

        Of several files that are read together, that option may be meant for only some. So it is
        not applied to one of them that is plainly UTF-8.
        """
        self.source = source
        self.title = source.title
        if len(start) == HEAD_BYTES:
            start = encodings.trim_partial_character(start)
        if requested and is_one_of_several and encodings.proves_utf8(start):
            requested = "utf-8"
        detected = requested or encodings.detect(start)
        if detected is None:
            raise self._not_text_error()
        self.encoding = "utf-8" if detected == "utf-8-sig" else detected
        self._is_requested = requested is not None
        # An ASCII start fits several encodings, so later bytes may show another.
        self._is_provisional = requested is None and start.isascii()
        if self.guess and encodings.is_contradicted(self.encoding, start):
            cause = "the encoding is unclear; name it with --encoding, such as big5, gbk or cp1252"
            raise InputError(self.title, cause)

    def with_facts(self, facts: FileFacts) -> "Text":
        """Return this text in the encoding that an earlier attempt found, if it found one."""
        if facts.encoding is None:
            return self
        text = copy(self)
        text.encoding = facts.encoding
        text._is_provisional = False
        return text

    def _not_text_error(self, place: str | None = None) -> InputError:
        """Return the error for bytes that are not text."""
        cause = "binary data, or text in an unusual encoding (name it with --encoding)"
        return InputError(self.title, cause, place)

    @property
    def notes(self) -> list[str]:
        """A note for the report that names the encoding, unless it is UTF-8."""
        if self.guess:
            return [f"{self.guess} text (a guess; see --encoding)"]
        title = encodings.LEGACY.get(self.encoding, self.encoding.upper())
        return [] if self.encoding == "utf-8" else [f"{title} text"]

    @property
    def guess(self) -> str | None:
        """The name of the encoding if it is a detected legacy one, which bytes can never prove."""
        return None if self._is_requested else encodings.LEGACY.get(self.encoding)

    @property
    def is_raw(self) -> bool:
        """Whether the file is uncompressed UTF-8, so that offsets are positions in the file."""
        return self.encoding == "utf-8" and not self.source.codec

    def pieces(
        self, size: int, start: int = 0, stop: int | None = None, to_line_end: bool = False
    ) -> Iterator[bytes]:
        """Yield the text from offset `start` to `stop`, reading about `size` bytes at a time.

        `to_line_end` extends each piece to the end of its line if that is cheap, to save a copy.
        """
        decoder = codecs.getincrementaldecoder(self.encoding)()
        with self.source.open() as stream:
            offset = stream.seek(start) if self.is_raw else 0
            while stop is None or offset < stop:
                rest_of_line = 0
                if to_line_end and self.is_raw:
                    stream.seek(offset + size)
                    rest_of_line = len(stream.readline(HEAD_BYTES))
                    stream.seek(offset)
                piece = raw = stream.read(size + rest_of_line)
                if self.encoding != "utf-8":
                    piece = self._transcode(decoder, raw, offset)
                if not raw:
                    return
                wanted = piece[max(start - offset, 0) : None if stop is None else stop - offset]
                offset += len(piece)
                if wanted:
                    yield wanted

    def _transcode(self, decoder: codecs.IncrementalDecoder, raw: bytes, offset: int) -> bytes:
        try:
            return decoder.decode(raw, not raw).encode()
        except UnicodeError as error:
            valid_prefix = (
                raw[: getattr(error, "start", 0)].decode(self.encoding, "ignore").encode()
            )
            place = f"line {self.line_at(offset) + count_lines(valid_prefix)}"
            cause = f"this is not {self.encoding} text; name the encoding with --encoding"
            raise InputError(self.title, cause, place) from None

    def head(self) -> tuple[bytes, bool]:
        """Return enough complete lines to detect the format, and whether the file ends there."""
        size = HEAD_BYTES
        while True:
            pieces = self.pieces(size)
            head = next(pieces, b"")
            next_piece = next(pieces, b"")
            if not next_piece:
                return head, True
            comments = _LEADING_COMMENTS.match(head)
            lines = count_lines(head[comments.end() if comments else 0 :])
            if lines >= _MIN_HEAD_LINES or size > limits.LINE_BYTES:
                if not (end := last_line_end(head)):
                    raise self._long_line_error(0)
                return head[:end], False
            size *= 8

    def chunks(
        self,
        start: int,
        stop: int | None,
        end_of_records: Callable[[bytes, int, bool], int],
        min_bytes: int = 0,
    ) -> Iterator[tuple[int, bytes]]:
        """Yield the offset and bytes of each chunk of complete records between two offsets.

        `end_of_records(data, offset, is_last)` returns where the last complete record in `data`
        ends. With `is_last`, no more data follows, and it may raise for an unfinished record.
        """
        rest = b""
        for piece in self.pieces(max(CHUNK_BYTES, min_bytes), start, stop, to_line_end=True):
            data = rest + piece
            if len(data) > limits.LINE_BYTES and not last_line_end(data, limits.LINE_BYTES + 1):
                raise self._long_line_error(start)
            end = end_of_records(data, start, False)
            rest = data[end:]
            if end:
                yield start, data[:end]
            start += end
            if len(rest) > limits.LINE_BYTES:
                end_of_records(rest, start, True)
                raise self._long_line_error(start)
        if rest:
            end_of_records(rest, start, True)
            yield start, rest

    def _long_line_error(self, offset: int) -> InputError:
        cause = f"the line is longer than the limit of {limits.LINE_BYTES >> 20} MB"
        return InputError(self.title, cause, self.place(offset))

    def read(self, offset: int, size: int) -> bytes:
        return b"".join(self.pieces(CHUNK_BYTES, offset, offset + size))

    def line_at(self, offset: int) -> int:
        """Return the line number of an offset, from 1. It reads the file again, so is slow."""
        line = 1
        previous = b""
        for piece in self.pieces(CHUNK_BYTES, 0, offset):
            line += count_lines(piece)
            if splits_line_end(previous, piece):
                line -= 1
            previous = piece[-1:]
        if previous == b"\r" and self.read(offset, 1) == b"\n":
            line -= 1
        return line

    def place(self, offset: int) -> str:
        """Return "line N" for an offset, to put in an error."""
        return f"line {self.line_at(offset)}"

    def refuse_binary(self, data: bytes, offset: int) -> None:
        """Raise InputError if `data`, which starts at `offset`, has a NUL byte."""
        if (position := data.find(b"\0")) >= 0:
            raise self._not_text_error(self.place(offset + position))

    def undecodable_error(self, data: bytes, offset: int) -> Exception:
        """Return the exception to raise for `data`, which starts at `offset` and is not UTF-8.

        If the file began as ASCII and a legacy encoding fits, it asks for a new attempt in that.
        """
        if self._is_provisional:
            non_ascii = [line for line in data.splitlines(keepends=True) if not line.isascii()]
            detected = encodings.detect(b"".join(non_ascii[:500]))
            if detected in encodings.LEGACY:
                return RevisionNeeded(OtherEncoding(self.title, detected))
        try:
            data.decode()
        except UnicodeDecodeError as error:
            offset += error.start
        cause = "this is not UTF-8 text; name the encoding with --encoding"
        return InputError(self.title, cause, self.place(offset))

    def spans(self, start: int, size: int) -> list[tuple[int, int]]:
        """Split a raw file from `start` on into (start, stop) ranges of about `size` bytes.

        Each range begins at the start of a line.
        """
        edges = [start]
        while edges[-1] + size < self.source.size:
            window = self.read(edges[-1] + size, HEAD_BYTES)
            if not (end := last_line_end(window)):
                break
            edges.append(edges[-1] + size + end)
        return list(zip(edges, [*edges[1:], self.source.size], strict=True))
