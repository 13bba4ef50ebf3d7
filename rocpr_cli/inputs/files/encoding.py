"""The encoding of a text file: UTF-8 if it is valid as such, or else charset_normalizer's guess.

No detector is sure of a legacy encoding on a few words, so a guess is checked by the words in it.
"""

import codecs
import re
from collections.abc import Collection

from rocpr_cli.inputs.cells import vocabulary
from rocpr_cli.inputs.cells.classes import polarity

# Python's name for each encoding, and the name that messages use.
LEGACY = {"cp1252": "Windows-1252", "cp950": "Big5", "gb18030": "GBK", "cp932": "Shift-JIS"}
# The wide encodings, in which a character takes at least two bytes.
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_WIDE_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_WIDE_ASCII = re.compile(rb"\0[^\0]\0")  # how UTF-16 and UTF-32 store digits and delimiters
_MESS_THRESHOLD = 10.0  # high, or the library would reject tables of numbers as garbled text
_NON_ASCII_WORD = re.compile(r"[A-Za-z]*[^\x00-\x7f](?:[A-Za-z]|[^\x00-\x7f])*")
_COMMON_VALUES = ("男", "女")  # male and female, which are often a slice's name


def detect(sample: bytes) -> str | None:
    """Return Python's name for the encoding of `sample`, or None if no supported one fits."""
    is_wide = sample.startswith(_WIDE_BOMS) or _WIDE_ASCII.search(sample)
    if not is_wide and _is_utf8(sample):
        return "utf-8"
    from charset_normalizer import from_bytes

    # Almost any bytes are valid UTF-16, so it is not left to compete with the legacy encodings.
    supported = _WIDE if is_wide else list(LEGACY)
    match = from_bytes(sample, cp_isolation=supported, threshold=_MESS_THRESHOLD).best()
    return codecs.lookup(match.encoding).name if match else None


def proves_utf8(sample: bytes) -> bool:
    """Return whether the start of a file is valid UTF-8, and more than ASCII, which fits any."""
    return not sample.isascii() and b"\0" not in sample and _is_utf8(sample)


def _is_utf8(sample: bytes) -> bool:
    try:
        sample.decode()
    except UnicodeDecodeError:
        return sample.startswith(codecs.BOM_UTF8)
    return True


def trim_partial_character(sample: bytes) -> bytes:
    """Shorten the start of a file so that it ends between characters, in any supported encoding."""
    ends = range(len(sample) - len(sample) % 4, 0, -4)
    # In UTF-8 and the legacy encodings, a byte below "0" is always a character of its own.
    # A multiple of four bytes also suits UTF-16 and UTF-32.
    return sample[: next((end for end in ends if sample[end - 1] < ord("0")), len(sample))]


def is_contradicted(guess: str, sample: bytes) -> bool:
    """Return whether `sample` has a known column name, but only in another encoding than `guess`.

    With a column's name garbled, another column could be taken for the label or the score.
    """
    words = {name: known_words(sample.decode(name, "replace")) for name in ("utf-8", *LEGACY)}
    return not words.pop(guess) and any(map(vocabulary.is_known_name, set().union(*words.values())))


def known_words(text: str, typed: Collection[str] = ()) -> set[str]:
    """Return the non-ASCII words in `text` that rocpr knows, or that the user `typed` in options.

    A wrong encoding garbles such words, so finding any shows that `text` was decoded correctly.
    """
    known = set(filter(_is_known_non_ascii, set(_NON_ASCII_WORD.findall(text))))
    return known | {word for word in typed if not word.isascii() and word in text}


def _is_known_non_ascii(word: str) -> bool:
    if vocabulary.is_known_name(word.encode("ascii", "replace").decode()):
        return False  # known by its ASCII letters alone, which every encoding reads alike
    is_class = polarity(word.casefold()) is not None
    return is_class or word in _COMMON_VALUES or vocabulary.is_known_name(word)
