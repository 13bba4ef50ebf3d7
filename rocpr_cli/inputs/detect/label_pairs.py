"""Pairing several labels with their scores, by the text that a `*` stands for."""

import re
from collections.abc import Collection, Sequence

from rocpr_cli.inputs.detect.columns import Ref, Sample, is_pattern, requested_scores
from rocpr_cli.inputs.detect.score_columns import find_scores
from rocpr_cli.inputs.detect.stated_classes import stated_classes
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import listing, quote


def starred_text(name: str, pattern: str) -> str | None:
    before, _, after = pattern.partition("*")
    found = re.fullmatch(f"{re.escape(before)}(.+){re.escape(after)}", name, re.IGNORECASE)
    return found and found[1]


def scores_of_labels(
    sample: Sample,
    labels: Sequence[str],
    typed: Sequence[str],
    flag: str,
    taken: Collection[str],
    warnings: list[Diagnostic],
) -> dict[str, dict[str, Ref]]:
    """For each model's pattern, the score of each label. `typed` are the values of the flag."""
    models: dict[str, list[Ref]] = {}
    others: list[Ref] = [] if typed else find_scores(sample, taken, ())
    for text in typed:
        refs = requested_scores(sample, text, flag, taken)
        if is_pattern(sample.table, text) and text.count("*") == 1 and refs[0].element is None:
            models[text] = refs
        else:
            others += refs
    if others:
        models |= _by_pattern(sample, others, labels)
    return {
        pattern: _paired(sample, labels, pattern, refs, flag, warnings)
        for pattern, refs in models.items()
    }


def _names(sample: Sample, refs: Sequence[Ref]) -> dict[Ref, str]:
    stated = stated_classes(sample)
    return {
        ref: f"{found.group}.{found.text}" if (found := stated.get(ref.column)) else str(ref)
        for ref in refs
    }


def _by_pattern(sample: Sample, refs: list[Ref], labels: Sequence[str]) -> dict[str, list[Ref]]:
    """Every pattern that has a column for each label; failing that, any, for the error."""
    names = _names(sample, refs)
    folded = {name.casefold() for name in names.values()}
    patterns = [
        f"{name[: found.start()]}*{name[found.end() :]}"
        for name in names.values()
        for found in re.finditer(re.escape(labels[0]), name, re.IGNORECASE)
    ]
    whole = [
        pattern
        for pattern in patterns
        if all(pattern.replace("*", label).casefold() in folded for label in labels)
    ]
    if len(whole) < 2:
        return {next(iter(whole or patterns), "*"): refs}
    return {one: [ref for ref in refs if starred_text(names[ref], one)] for one in whole}


def _paired(
    sample: Sample,
    labels: Sequence[str],
    pattern: str,
    refs: list[Ref],
    flag: str,
    warnings: list[Diagnostic],
) -> dict[str, Ref]:
    texts = {starred_text(name, pattern): ref for ref, name in _names(sample, refs).items()}
    folded = {text.casefold(): ref for text, ref in texts.items() if text}
    found = {label: texts.get(label) or folded.get(label.casefold()) for label in labels}
    scores = {label: ref for label, ref in found.items() if ref}
    if lacking := [quote(label) for label in labels if label not in scores]:
        raise sample.fail(
            f"no score for the label {listing(lacking, 4)} among {listing(map(str, refs))}; give"
            f" {flag} a pattern whose * stands for each label"
        )
    paired = set(scores.values())
    spare = [ref for ref in refs if ref not in paired]
    if any(ref.element is not None for ref in spare):
        raise sample.fail(f"{len(refs):,} scores in each row, but {len(labels):,} labels")
    if spare:
        warnings.append(diagnose("unpaired_score", scores=listing(map(str, spare), 4)))
    return scores
