"""Which encoding some bytes are in."""

import codecs
import re

from rocpr_cli.inputs import vocabulary

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_LEGACY = ("cp1252", "cp950", "gb18030", "cp932")
TITLES = {"cp1252": "Windows-1252", "cp950": "Big5", "gb18030": "GBK", "cp932": "Shift-JIS"}
_FOREIGN = re.compile(r"[^\x00-\x7f]+")
_COMMON_LABELS = frozenset(("是", "否", "陽性", "陰性", "阳性", "阴性", "はい", "いいえ"))


def _decoded(data: bytes, encoding: str) -> str | None:
    try:
        return codecs.getincrementaldecoder(encoding)().decode(data)  # the end may be mid-letter
    except UnicodeError:
        return None


def detect(head: bytes, expected: tuple[str, ...]) -> str | None:
    """The encoding of the start of a file, or None if it is not text."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[0:2000:2].count(0), head[1:2000:2].count(0)
    if max(even, odd) > min(len(head), 2000) / 4 > 4 * min(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8" if _decoded(head, "utf-8") is not None else detect_legacy(head, expected)


def detect_legacy(data: bytes, expected: tuple[str, ...]) -> str | None:
    """The older encoding that fits. `expected` holds words that the user has typed."""
    lines = [line for line in data.splitlines() if not line.isascii()]
    data = b"\n".join(lines[:500])
    texts = {name: text for name in _LEGACY if (text := _decoded(data, name)) is not None}

    # A header line is too little for statistics, but a word that we know settles the matter.
    def known_words(encoding: str) -> int:
        text = texts[encoding]
        runs = set(_FOREIGN.findall(text))
        return sum(run in _COMMON_LABELS or vocabulary.is_known(run) for run in runs) + sum(
            not word.isascii() and word in text for word in expected
        )

    if not texts:
        return None
    if known_words(best := max(texts, key=known_words)):
        return best
    western = _FOREIGN.findall(texts.get("cp1252", ""))
    if western and sum(len(run) == 1 for run in western) > 0.8 * len(western):
        return "cp1252"  # accents stand alone among plain letters
    from charset_normalizer import from_bytes

    guess = from_bytes(data, cp_isolation=list(texts)).best()
    return guess.encoding if guess else next(iter(texts))
