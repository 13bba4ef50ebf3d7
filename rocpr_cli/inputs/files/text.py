"""A text file as UTF-8, in chunks that end at line ends. Offsets count those UTF-8 bytes."""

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
_ENOUGH_LINES = 40
_COMMENTS = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s*+(?:#|//)[^\r\n]*+)*+")


def last_line_end(data: bytes, before: int | None = None) -> int:
    feed = data.rfind(b"\n", 0, before)
    return max(feed, data.rfind(b"\r", feed + 1, before)) + 1


def count_lines(data: bytes) -> int:
    feeds = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))  # it frees the GIL
    return feeds + data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else feeds


def splits_line_end(before: bytes, after: bytes) -> bool:
    """Whether one CRLF is cut in two, so that `count_lines` counts it on both sides."""
    return before.endswith(b"\r") and after.startswith(b"\n")


class Text:
    """A source with an encoding: the one requested, or the one that its first bytes suggest."""

    def __init__(self, source: Source, start: bytes, requested: str | None) -> None:
        """`start` is the source's first bytes, and `requested` the value of --encoding."""
        self.source = source
        self.title = source.title
        if len(start) == HEAD_BYTES:
            start = encodings.whole_characters(start)
        detected = requested or encodings.detect(start)
        if detected is None:
            raise self.not_text()
        self.encoding = "utf-8" if detected == "utf-8-sig" else detected
        self._is_requested = requested is not None
        self._may_change = requested is None and start.isascii()
        if self.guess and encodings.is_contradicted(self.encoding, start):
            cause = "the encoding is unclear; name it with --encoding, such as big5, gbk or cp1252"
            raise InputError(self.title, cause)

    def with_facts(self, facts: FileFacts) -> "Text":
        if facts.encoding is None:
            return self
        text = copy(self)
        text.encoding = facts.encoding
        text._may_change = False
        return text

    def not_text(self, place: str | None = None) -> InputError:
        cause = "binary data, or text in an unusual encoding (name it with --encoding)"
        return InputError(self.title, cause, place)

    @property
    def notes(self) -> list[str]:
        if self.guess:
            return [f"{self.guess} text (a guess; see --encoding)"]
        title = encodings.LEGACY.get(self.encoding, self.encoding.upper())
        return [] if self.encoding == "utf-8" else [f"{title} text"]

    @property
    def guess(self) -> str | None:
        """The encoding's name if it is an older one, which bytes can suggest but never prove."""
        return None if self._is_requested else encodings.LEGACY.get(self.encoding)

    @property
    def is_raw(self) -> bool:
        """Whether offsets are positions in the file itself."""
        return self.encoding == "utf-8" and not self.source.codec

    def pieces(
        self, size: int, start: int = 0, stop: int | None = None, to_line_end: bool = False
    ) -> Iterator[bytes]:
        """`to_line_end` ends a piece with a line if that is cheap, which saves copying it later."""
        decoder = codecs.getincrementaldecoder(self.encoding)()
        with self.source.open() as stream:
            offset = stream.seek(start) if self.is_raw else 0
            while stop is None or offset < stop:
                extra = 0
                if to_line_end and self.is_raw:
                    stream.seek(offset + size)
                    extra = len(stream.readline(HEAD_BYTES))
                    stream.seek(offset)
                piece = raw = stream.read(size + extra)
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
            good = raw[: getattr(error, "start", 0)].decode(self.encoding, "ignore").encode()
            place = f"line {self.line_at(offset) + count_lines(good)}"
            cause = f"this is not {self.encoding} text; name the encoding with --encoding"
            raise InputError(self.title, cause, place) from None

    def head(self) -> tuple[bytes, bool]:
        """Enough whole lines to detect from, and whether they are all there is."""
        size = HEAD_BYTES
        while True:
            pieces = self.pieces(size)
            head = next(pieces, b"")
            more = next(pieces, b"")
            if not more:
                return head, True
            comments = _COMMENTS.match(head)
            lines = count_lines(head[comments.end() if comments else 0 :])
            if lines >= _ENOUGH_LINES or size > limits.LINE_BYTES:
                if not (end := last_line_end(head)):
                    raise self._too_long(0)
                return head[:end], False
            size *= 8

    def chunks(
        self, start: int, stop: int | None, end_of: Callable[[bytes, int, bool], int]
    ) -> Iterator[tuple[int, bytes]]:
        """`end_of(data, offset, is_last)` says where the last whole record in some data ends."""
        rest = b""
        for piece in self.pieces(CHUNK_BYTES, start, stop, to_line_end=True):
            data = rest + piece
            if len(data) > limits.LINE_BYTES and not last_line_end(data, limits.LINE_BYTES + 1):
                raise self._too_long(start)
            end = end_of(data, start, False)
            rest = data[end:]
            if end:
                yield start, data[:end]
            start += end
            if len(rest) > limits.LINE_BYTES:
                end_of(rest, start, True)
                raise self._too_long(start)
        if rest:
            end_of(rest, start, True)
            yield start, rest

    def _too_long(self, offset: int) -> InputError:
        cause = f"the line is longer than the limit of {limits.LINE_BYTES >> 20} MB"
        return InputError(self.title, cause, self.place(offset))

    def read(self, offset: int, size: int) -> bytes:
        return b"".join(self.pieces(CHUNK_BYTES, offset, offset + size))

    def line_at(self, offset: int) -> int:
        """The line number, as an editor shows it. Found by reading again, so only errors pay."""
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
        return f"line {self.line_at(offset)}"

    def refuse_binary(self, data: bytes, offset: int) -> None:
        if (position := data.find(b"\0")) >= 0:
            raise self.not_text(self.place(offset + position))

    def undecodable(self, data: bytes, offset: int) -> Exception:
        """The answer to bytes that matter and are not UTF-8."""
        if self._may_change:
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
        """Stretches of about `size` bytes that begin at the starts of lines."""
        edges = [start]
        while edges[-1] + size < self.source.size:
            window = self.read(edges[-1] + size, HEAD_BYTES)
            if not (end := last_line_end(window)):
                break
            edges.append(edges[-1] + size + end)
        return list(zip(edges, [*edges[1:], self.source.size], strict=True))
