"""Keeping the rows that `--where` asks for."""

import re
from collections.abc import Iterable

import numpy as np

from rocpr_cli.inputs.arrays import Array
from rocpr_cli.inputs.columns import Ref
from rocpr_cli.inputs.view import View

Condition = tuple[Ref, tuple[str, ...]]


def plain_text(text: str) -> str:
    """Text is compared as it is, except that formats disagree on `1.0` for 1 and on `True`."""
    if text.lower() in ("true", "false"):
        return text.lower()
    return text.partition(".")[0] if re.fullmatch(r"-?\d+\.0+", text) else text


def matching(
    view: View, conditions: Iterable[Condition], met: set[tuple[str, str]]
) -> Array | None:
    """Which rows meet every condition; None for all. Adds to `met` each value that occurs."""
    kept = None
    for ref, wanted in conditions:
        values, codes = view.coded(ref)
        plain = [plain_text(value) for value in values]
        accepted = {plain_text(value) for value in wanted}
        present = {plain[code] for code in np.bincount(codes).nonzero()[0]}
        met.update((ref.column, value) for value in wanted if plain_text(value) in present)
        mask = np.array([value in accepted for value in plain], bool)[codes]
        kept = mask if kept is None else kept & mask
    return kept
