"""What labels mean: when two spellings are one class, and which class is positive."""

import re
from collections.abc import Collection, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from rocpr_cli.inputs.cells.numbers import MISSING, unwrap
from rocpr_cli.inputs.cells.spelling import normal_spelling
from rocpr_cli.support.prose import listing

_NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*|,0+|,\d\d?)?|\.\d+)(?:e[+-]?\d{1,3})?", re.ASCII)


_UNKNOWN_TO_WEKA = re.compile(r"\d+:\?")


class Family(NamedTuple):
    """The spellings of a known pair of classes, such as yes and no."""

    positive: frozenset[str]
    negative: frozenset[str]


# Kept apart, so that a third word such as the `n` among `t` and `f` is never taken for a synonym.
_PAIRS = """
    1/0 1/-1 +/- true,t/false,f yes,y/no,n positive,pos/negative,neg case,cases/control,controls
    target,tgt/nontarget,non-target,non_target present/absent
    是/否 陽性,阳性,陽,阳/陰性,阴性,陰,阴 真/假,偽 正/負,负 有/無,无 はい/いいえ
    wahr/falsch vrai/faux verdadero,verdadeiro,vero/falso waar/onwaar tosi/epätosi
    sant,sann,sand/falskt,usann,falsk prawda/fałsz pravda/nepravda igaz/hamis
    doğru,dogru/yanliş,yanlış истина/ложь ja/nein,nee,nej oui/non sí,si,sì/no sim/não да/нет
    positiv/negativ positivo/negativo 1,true/0,false
"""
FAMILIES = [
    Family(*(frozenset(side.split(",")) for side in pair.split("/"))) for pair in _PAIRS.split()
]
_WORDS = {family: family.positive | family.negative for family in FAMILIES}


class ClassCount(NamedTuple):
    """A class as the file first spells it, and its number of rows."""

    spelling: str
    rows: int


ClassCounts = dict[str, ClassCount]


@lru_cache(maxsize=1 << 14)
def class_key(cell: str) -> str:
    """One text for all spellings of a class: `1.0` and `tensor(1)` are `1`, and `YES` is `yes`.

    Codes such as `1.10` and `007` stay as they are.
    """
    text = " ".join(normal_spelling(unwrap(cell).casefold()).split())
    if len(text) >= 100 or not _NUMBER.fullmatch(text) or re.match(r"0\d", text):
        return text
    number = Decimal(text := text.replace(",", "."))
    if number == int(number):
        return str(int(number))
    return f"{number:f}".rstrip("0") if "e" in text else text


def predicted_key(cell: str) -> str:
    return class_key(class_key(cell).removeprefix("label_"))  # Hugging Face's default names


def typed_keys(*typed: str | None) -> frozenset[str]:
    """Every class that these values of `--positive` or `--negative` could name."""
    texts = [text for text in typed if text is not None]
    parts = (part for text in texts for part in text.split(",") if part.strip())
    return frozenset(map(class_key, (*texts, *parts)))


def classes_listed(label: str, classes: Collection[str]) -> set[str]:
    """The items of a label such as `cat,dog`, `['cat', 'dog']` or `cat dog`."""
    items = {class_key(item.strip("[](){}'\" ")) for item in re.split("[,;|]", label)}
    if len(items) > 1 and not _NUMBER.fullmatch(label):
        return items
    # A space or a slash, like a decimal comma, may as well be part of one class's name.
    items = set(map(class_key, re.split(r"[\s,/+&]+", label.strip())))
    return items if items <= set(classes) else set()


def is_no_class(key: str, requested: Collection[str] = ()) -> bool:
    """Whether a label is missing. `None` is a class if the user names it as one."""
    return (key in MISSING or is_unknown_to_weka(key)) and key not in requested


def is_unknown_to_weka(key: str) -> bool:
    """Weka numbers its classes, as in `2:no`, and writes a missing one as `1:?`."""
    return key.endswith("?") and _UNKNOWN_TO_WEKA.fullmatch(key) is not None


def shown(key: str, class_counts: ClassCounts) -> str:
    """A class as a report names it: a number plainly, and a word as the file spells it."""
    return _shown(key, class_counts[key].spelling) if key in class_counts else key


@lru_cache(maxsize=1 << 14)
def _shown(key: str, spelling: str) -> str:
    return key if _NUMBER.fullmatch(key) else unwrap(spelling)


def family_of(keys: Collection[str]) -> Family | None:
    fits = (family for family, words in _WORDS.items() if words.issuperset(keys))
    return next(fits, None) if keys else None


@lru_cache(maxsize=1024)
def polarity(key: str) -> bool | None:
    family = family_of([key])
    return None if family is None else key in family.positive


def add_counts(total: ClassCounts, more: Mapping[str, ClassCount]) -> None:
    for key, found in more.items():
        if earlier := total.get(key):
            found = ClassCount(min(earlier.spelling, found.spelling), earlier.rows + found.rows)
        total[key] = found


def describe(class_counts: ClassCounts) -> str:
    by_size = sorted(class_counts, key=lambda key: (-class_counts[key].rows, key))
    return listing(
        f"{shown(key, class_counts)[:40]} ({class_counts[key].rows:,})" for key in by_size
    )
