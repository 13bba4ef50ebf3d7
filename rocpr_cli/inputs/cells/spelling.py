"""The normal spelling of classes, slices and clusters: NFC, no padding, and 7 for 7.0."""

import re
from unicodedata import normalize

import numpy as np

from rocpr_cli.inputs.cells.arrays import Arrow, text_bytes

_POINTED_WHOLE = r"^(-?[0-9]+)\.0+$"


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
