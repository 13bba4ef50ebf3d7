"""Which encoding some bytes are in."""

import codecs
import re
from collections.abc import Collection

from rocpr_cli.inputs.cells.classes import polarity
from rocpr_cli.inputs.detect import vocabulary

_UNICODE = ("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32")
LEGACY = {"cp1252": "Windows-1252", "cp950": "Big5", "gb18030": "GBK", "cp932": "Shift-JIS"}
_ANY_MESS = 10.0  # tables of numbers look like a mess to the library, so none is ruled out for it
_FOREIGN = re.compile(r"[A-Za-z]*[^\x00-\x7f](?:[A-Za-z]|[^\x00-\x7f])*")
_COMMON_VALUES = ("男", "女")  # besides the known classes


def detect(head: bytes, typed: Collection[str]) -> str | None:
    """The encoding of some lines, or None if they are not text. `typed` holds the user's words."""
    if _is_plain_ascii(head):
        return "utf-8"
    from charset_normalizer import CharsetMatch, from_bytes

    def merit(match: CharsetMatch) -> tuple[bool, bool, int]:
        text = str(match)
        is_table = "\0" not in text[:4] and text.count("\0") < len(text) / 4
        is_table &= "\n" in text or "\r" in text or not match.encoding.startswith("utf_16")
        if match.encoding == "utf_8":
            return is_table, True, 0
        # A header line is too little for statistics, but a word that we know settles the matter.
        return is_table, False, known_words(text, typed)

    matches = from_bytes(head, threshold=_ANY_MESS, cp_isolation=[*_UNICODE, *LEGACY])
    return codecs.lookup(max(matches, key=merit).encoding).name if matches else None


def known_words(text: str, typed: Collection[str]) -> int:
    """How many words that are not ASCII, and that we know or the user typed, the text holds."""
    words = set(_FOREIGN.findall(text))
    known = (
        word in _COMMON_VALUES or polarity(word.casefold()) is not None or vocabulary.is_known(word)
        for word in words
        if not vocabulary.is_known(word.encode("ascii", "replace").decode())
    )
    return sum(known) + sum(not word.isascii() and word in text for word in typed)


def _is_plain_ascii(head: bytes) -> bool:
    """Then there is nothing to weigh, unless NULs suggest UTF-16 or the text names an encoding."""
    if not head.isascii() or b"\0" in head:
        return False
    lower = head.lower()
    return b"coding" not in lower and b"charset" not in lower


def whole_letters(head: bytes) -> bytes:
    """The start of a longer file, cut where no encoding that we read is inside a letter."""
    ends = range(len(head) - len(head) % 4, 0, -4)
    return head[: next((end for end in ends if head[end - 1] < ord("0")), len(head))]
