"""The normal spelling of classes, slices and clusters, and their natural order."""

import re
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np

from rocpr_cli.inputs.cells.arrays import Arrow, text_bytes

_INTEGER_AS_FLOAT = r"^(-?[0-9]+)\.0+$"
_NUMBER = re.compile(r"[+-]?\d*\.?\d+(?:[eE][+-]?\d+)?")
_DIGITS = re.compile(r"\d{1,100}")


def normal_spelling(text: str) -> str:
    """Strip a text, compose its accents (NFC), and write a whole number such as `7.0` as `7`."""
    text = normalize("NFC", text.strip())
    return re.sub(_INTEGER_AS_FLOAT, r"\1", text) if text.endswith("0") else text


def may_need_normalizing(texts: Arrow) -> bool:
    """Return whether `normal_spelling` might change any of these stripped texts.

    It is a quick test, which spares most ids and names the slow path.
    """
    offsets, data = text_bytes(texts)
    data = data[offsets[0] : offsets[-1]]
    is_non_ascii = (data >= 0xC2) & (data < 0xFE)  # a UTF-8 lead byte
    return bool(is_non_ascii.any() or np.any((data[:-1] == ord(".")) & (data[1:] == ord("0"))))


def comparable_texts(texts: Arrow) -> Arrow:
    """Rewrite stripped texts so that they are equal wherever their normal spellings are."""
    import pyarrow.compute as pc

    if not len(texts) or not may_need_normalizing(texts):
        return texts
    return pc.replace_substring_regex(pc.utf8_normalize(texts, "NFD"), _INTEGER_AS_FLOAT, r"\1")


def in_natural_order(cells: Sequence[str]) -> list[str]:
    """Sort numbers first, by value, then words, with `a2` before `a10`, then the empty cell."""
    numbers: list[str] = []
    words: list[str] = []
    for cell in sorted(cells):  # later sorts are stable, so this settles 1 against 1.0
        (numbers if cell.isdecimal() or _NUMBER.fullmatch(cell) else words).append(cell)
    return [*sorted(numbers, key=float), *sorted(words, key=_natural_sort_key)]


def _natural_sort_key(cell: str) -> str:
    """Return a key in which each run of digits is led by its length, and so sorts by value."""

    def by_value(digits: re.Match[str]) -> str:
        number = digits[0].lstrip("0")
        return f"\0{chr(len(number) + 1)}{number}"

    return _DIGITS.sub(by_value, cell.casefold()) if cell else "\U0010ffff"
