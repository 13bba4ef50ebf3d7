"""The normal spelling of classes, slices and clusters, and their natural order."""

import re
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np

from rocpr_cli.inputs.cells.arrays import Arrow, text_bytes

_POINTED_WHOLE = r"^(-?[0-9]+)\.0+$"

_NUMBER = re.compile(r"[+-]?\d*\.?\d+(?:[eE][+-]?\d+)?")
_DIGITS = re.compile(r"\d{1,100}")


def normal_spelling(text: str) -> str:
    text = normalize("NFC", text.strip())
    return re.sub(_POINTED_WHOLE, r"\1", text) if text.endswith("0") else text


def may_be_respelt(texts: Arrow) -> bool:
    """A quick test of trimmed texts, which most ids and names fail."""
    offsets, letters = text_bytes(texts)
    letters = letters[offsets[0] : offsets[-1]]
    is_accented = (letters >= 0xC2) & (letters < 0xFE)  # the first bytes of UTF-8's letters
    return bool(is_accented.any() or np.any((letters[:-1] == ord(".")) & (letters[1:] == ord("0"))))


def comparable(texts: Arrow) -> Arrow:
    """Trimmed texts, made equal wherever their normal spellings are."""
    import pyarrow.compute as pc

    if not len(texts) or not may_be_respelt(texts):
        return texts
    return pc.replace_substring_regex(pc.utf8_normalize(texts, "NFD"), _POINTED_WHOLE, r"\1")


def in_natural_order(cells: Sequence[str]) -> list[str]:
    """Numbers come first, and the empty cell last."""
    numbers: list[str] = []
    words: list[str] = []
    for cell in sorted(cells):  # later sorts are stable, so this settles 1 against 1.0
        (numbers if cell.isdecimal() or _NUMBER.fullmatch(cell) else words).append(cell)
    return [*sorted(numbers, key=float), *sorted(words, key=_word_key)]


def _word_key(cell: str) -> str:
    """Runs of digits are led by their length, so that they sort by value as text."""

    def by_value(digits: re.Match[str]) -> str:
        number = digits[0].lstrip("0")
        return f"\0{chr(len(number) + 1)}{number}"

    return _DIGITS.sub(by_value, cell.casefold()) if cell else "\U0010ffff"
