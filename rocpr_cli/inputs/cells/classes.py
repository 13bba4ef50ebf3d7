"""What labels mean: when two spellings are one class, and which class is positive.

A class is identified by its key, the one text that `class_key` gives for all its spellings.
"""

import re
from collections.abc import Collection, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from rocpr_cli.inputs.cells.numbers import MISSING, unwrap, unwrap_as_spelt
from rocpr_cli.inputs.cells.spelling import normal_spelling
from rocpr_cli.support.prose import listing

_NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*|,0+|,\d\d?)?|\.\d+)(?:e[+-]?\d{1,3})?", re.ASCII)
_UNKNOWN_TO_WEKA = re.compile(r"\d+:\?")


class ClassPair(NamedTuple):
    """The spellings of a known pair of classes, such as yes and no."""

    positive: frozenset[str]
    negative: frozenset[str]


# Each item is positive/negative, with commas between synonyms. The pairs are kept apart, so that a
# third word such as the `n` among `t` and `f` is never taken for a synonym.
_PAIR_SPELLINGS = """
    1/0 1/-1 +/- true,t/false,f yes,y/no,n positive,pos/negative,neg case,cases/control,controls
    target,tgt/nontarget,non-target,non_target present/absent
    是/否 陽性,阳性,陽,阳/陰性,阴性,陰,阴 真/假,偽 正/負,负 有/無,无 はい/いいえ
    wahr/falsch vrai/faux verdadero,verdadeiro,vero/falso waar/onwaar tosi/epätosi
    sant,sann,sand/falskt,usann,falsk prawda/fałsz pravda/nepravda igaz/hamis
    doğru,dogru/yanliş,yanlış истина/ложь ja/nein,nee,nej oui/non sí,si,sì/no sim/não да/нет
    positiv/negativ positivo/negativo 1,true/0,false
"""
_CLASS_PAIRS = [
    ClassPair(*(frozenset(words.split(",")) for words in pair.split("/")))
    for pair in _PAIR_SPELLINGS.split()
]
_WORDS_BY_PAIR = {pair: pair.positive | pair.negative for pair in _CLASS_PAIRS}


class ClassCount(NamedTuple):
    """One of a class's spellings in the file, and its number of rows."""

    spelling: str
    rows: int


ClassCounts = dict[str, ClassCount]  # by class key


def caseless(text: str) -> str:
    """Return a text as classes are compared: in normal spelling, case-folded and singly spaced."""
    return " ".join(normal_spelling(text.casefold()).split())


@lru_cache(maxsize=1 << 14)
def class_key(cell: str) -> str:
    """Return one text for all spellings of a class: `1` for `1.0` or `tensor(1)`, `yes` for `YES`.

    Codes such as `1.10` and `007` stay as they are.
    """
    text = caseless(unwrap(cell))
    if len(text) >= 100 or not _NUMBER.fullmatch(text) or re.match(r"0\d", text):
        return text
    number = Decimal(text := text.replace(",", "."))
    if number == int(number):
        return str(int(number))
    return f"{number:f}".rstrip("0") if "e" in text else text


def predicted_key(cell: str) -> str:
    """Return the key of a predicted class, in which Hugging Face's `LABEL_1` means `1`."""
    return class_key(class_key(cell).removeprefix("label_"))


def requested_class_keys(*typed: str | None) -> frozenset[str]:
    """Return the key of every class that these values of --positive or --negative could name.

    `a,b` may be one class or two, so all three keys are included.
    """
    texts = [text for text in typed if text is not None]
    parts = (part for text in texts for part in text.split(",") if part.strip())
    return frozenset(map(class_key, (*texts, *parts)))


def classes_listed(label: str, classes: Collection[str]) -> set[str]:
    """Return the keys of the items in a label such as `cat,dog`, `['cat', 'dog']` or `cat dog`.

    The last form counts only if every item is one of the known `classes`.
    """
    items = {class_key(item.strip("[](){}'\" ")) for item in re.split("[,;|]", label)}
    if len(items) > 1 and not _NUMBER.fullmatch(label):
        return items
    # A space or a slash, like a decimal comma, may as well be part of one class's name.
    items = set(map(class_key, re.split(r"[\s,/+&]+", label.strip())))
    return items if items <= set(classes) else set()


def is_missing_class(key: str, requested: Collection[str] = ()) -> bool:
    """Return whether a label is missing. `None` is a class if it is among the `requested` keys."""
    return (key in MISSING or is_unknown_to_weka(key)) and key not in requested


def is_unknown_to_weka(key: str) -> bool:
    """Return whether this is Weka's missing class, `1:?`. It numbers classes, as in `2:no`."""
    return key.endswith("?") and _UNKNOWN_TO_WEKA.fullmatch(key) is not None


def shown(key: str, class_counts: ClassCounts) -> str:
    """Return a class's name for a report: a number plainly, and a word as the file spells it."""
    return _display_name(key, class_counts[key].spelling) if key in class_counts else key


@lru_cache(maxsize=1 << 14)
def _display_name(key: str, spelling: str) -> str:
    return key if _NUMBER.fullmatch(key) else unwrap_as_spelt(spelling)


def known_class_pair(keys: Collection[str]) -> ClassPair | None:
    """Return the known pair of classes that has all these keys, or None."""
    pairs = (pair for pair, words in _WORDS_BY_PAIR.items() if words.issuperset(keys))
    return next(pairs, None) if keys else None


@lru_cache(maxsize=1024)
def polarity(key: str) -> bool | None:
    """Return True for a known positive class such as `yes`, False for a negative, else None."""
    pair = known_class_pair([key])
    return None if pair is None else key in pair.positive


def add_counts(total: ClassCounts, counts: Mapping[str, ClassCount]) -> None:
    """Add `counts` to `total` in place. The least spelling wins, so that order does not matter."""
    for key, count in counts.items():
        if earlier := total.get(key):
            count = ClassCount(min(earlier.spelling, count.spelling), earlier.rows + count.rows)
        total[key] = count


def describe_classes(class_counts: ClassCounts) -> str:
    """List the classes for a message, largest first, each with its number of rows."""
    by_size = sorted(class_counts, key=lambda key: (-class_counts[key].rows, key))
    return listing(
        f"{shown(key, class_counts)[:40]} ({class_counts[key].rows:,})" for key in by_size
    )
