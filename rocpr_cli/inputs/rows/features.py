"""Read the columns that `--find-slices` searches, its *features*, as one float for each cell.

A number is itself, and a date is its count of days. Any other cell is a *word*, such as `web` or
a blank. A word is a NaN whose spare bits hold a hash of its text, so it takes no more memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from rocpr_cli.inputs.cells.arrays import Array, Arrow, coded, from_numpy, texts_of, to_numpy
from rocpr_cli.inputs.cells.dates import is_missing_date, read_day
from rocpr_cli.inputs.cells.keys import hashes_of
from rocpr_cli.inputs.cells.refs import ColumnRef
from rocpr_cli.inputs.cells.spelling import comparable_texts
from rocpr_cli.inputs.rows.joined_block import JoinedBlock
from rocpr_cli.request.conditions import Periods

MIN_VALUE_SHARE = 0.001  # of the rows; a rarer value is no slice
MAX_STRAY_WORDS = 3  # a column of numbers or dates may have so many, and still be cut into ranges
_NAN_BITS = np.uint64(0x7FF8 << 48)


class Feature(NamedTuple):
    """A column to search. Whole numbers may be codes, so each value is a slice, as for text."""

    ref: ColumnRef
    kind: Literal["text", "number", "whole number", "date"]
    days: Periods = Periods("day")  # how it writes dates


@dataclass(repr=False, eq=False)
class FeatureWords:
    """What a scan learns of one feature's words."""

    spellings: dict[int, str] = field(default_factory=dict)  # of the common ones, by their bits
    strays: set[str] = field(default_factory=set)  # a few that are not even missing values

    def add(self, other: "FeatureWords") -> None:
        for bits, text in other.spellings.items():
            self.spellings[bits] = min(text, self.spellings.get(bits, text))
        if len(self.strays) <= MAX_STRAY_WORDS:
            self.strays |= other.strays


def read_features(
    block: JoinedBlock, features: Sequence[Feature], sizes: Array
) -> tuple[Array, dict[ColumnRef, FeatureWords]]:
    """Return a matrix of rows × features, and their words. `sizes` is what each row counts for."""
    matrix = np.empty((len(features), block.rows))
    words = {}
    for values, feature in zip(matrix, features, strict=True):
        ref, kind, _ = feature
        values[:], is_stray = _read_values(block, feature)
        if len(rows := np.isnan(values).nonzero()[0]):
            texts = block.text(ref) if kind in ("text", "date") else block.words(ref)
            words[ref] = FeatureWords()
            if is_stray is not None:
                strays = texts.take(from_numpy(is_stray.nonzero()[0])).unique()
                words[ref].strays = set(texts_of(strays[: MAX_STRAY_WORDS + 1]))
            texts = texts if len(rows) == block.rows else texts.take(from_numpy(rows))
            min_size = sizes.sum() * MIN_VALUE_SHARE / 4
            values[rows], words[ref].spellings = _hash_words(texts, sizes[rows], min_size)
    return matrix.T, words


def _read_values(block: JoinedBlock, feature: Feature) -> tuple[Array | float, Array | None]:
    """Return each row's number or NaN, and a mask of the cells that `--where` could not bound."""
    ref, kind, days = feature
    if kind == "text":
        return np.nan, None
    if kind != "date":
        return block.numbers(ref)[:2]
    texts, codes = coded(block.text(ref, as_days=True))
    numbers = np.array(
        [day.toordinal() if (day := read_day(text, days)) else np.nan for text in texts]
    )
    is_stray = np.isnan(numbers) & ~np.array(list(map(is_missing_date, texts)), bool)
    return numbers[codes], is_stray[codes]


def _hash_words(texts: Arrow, sizes: Array, min_size: float) -> tuple[Array, dict[int, str]]:
    """Return each word as a NaN, and the spelling of those that are common in this block."""
    encoded = texts.dictionary_encode()
    codes = to_numpy(encoded.indices, np.int32)
    bits = hashes_of(comparable_texts(encoded.dictionary)) >> np.uint64(13) | _NAN_BITS
    common = (np.bincount(codes, sizes) >= max(min_size, 1)).nonzero()[0]
    spellings = texts_of(encoded.dictionary.take(from_numpy(common)))
    pairs = sorted(zip(bits[common].tolist(), spellings, strict=True), reverse=True)
    return bits.view(float).take(codes), dict(pairs)
