"""Finding the label column, and pairing several labels with their scores."""

import re
import shlex
from collections.abc import Collection, Sequence
from os.path import commonprefix

from rocpr_cli.inputs.cells import vocabulary
from rocpr_cli.inputs.cells.classes import (
    family_of,
)
from rocpr_cli.inputs.cells.refs import TRUTH, ColumnRef
from rocpr_cli.inputs.detect.class_columns import stated_classes
from rocpr_cli.inputs.detect.score_columns import find_scores
from rocpr_cli.inputs.tables.sample import (
    Sample,
    is_pattern,
    requested_scores,
)
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import listing, quote


def named_label(sample: Sample, taken: Collection[str]) -> str | None:
    flat = _named_label(sample, {*taken, *sample.nested})
    return flat or (_named_label(sample, taken) if sample.nested else None)


def _named_label(sample: Sample, taken: Collection[str]) -> str | None:
    ranks = {
        name: vocabulary.label_rank(name) for name in sample.table.columns if name not in taken
    }
    for name in ranks:
        if name.rpartition(" (column ")[0] in sample.table.repeated:
            ranks[name] = vocabulary.label_rank(name.rpartition(" (column ")[0])
    named = [name for name, rank in ranks.items() if rank]
    usable = [name for name in named if sample.is_classlike(name) or sample.is_blank(name)]
    usable = usable or [name for name in named if ranks[name] > 1 and name.lower() != "true"]
    best = [name for name in usable if ranks[name] == max(map(ranks.__getitem__, usable))]
    if len(best) > 1:
        prefix = commonprefix(best)  # noqa: RUF071
        several = f", or take them all with --label {shlex.quote(prefix + '*')}" if prefix else ""
        raise sample.fail(f"the label could be {listing(best)}; choose with --label{several}")
    return best[0] if best else None


def find_label(sample: Sample, taken: Collection[str], typed_classes: Collection[str]) -> str:
    if (label := named_label(sample, taken)) is not None:
        return label
    columns = sample.table.columns
    candidates = [
        name
        for name in columns
        if name not in taken
        and not (vocabulary.is_known(name) or vocabulary.is_bookkeeping(name))
        and sample.is_classlike(name)
        and (len(sample.classes(name)) > 1 or family_of(sample.classes(name)))
    ]
    stems = [set(vocabulary.words(name)) for name in columns if vocabulary.is_known(name)]
    narrowings = (
        lambda name: name not in sample.nested,
        lambda name: not sample.classes(name).keys().isdisjoint(typed_classes),
        lambda name: any(set(vocabulary.words(name)) < stem for stem in stems),  # BSEP, BSEP_prob
        lambda name: (
            len(keys := sample.classes(name)) > 1
            and all(any(set(vocabulary.words(key)) <= stem for stem in stems) for key in keys)
        ),
        lambda name: len(sample.classes(name)) <= 2,
        lambda name: sample.is_thorough and len(sample.classes(name)) == 2,
    )
    for holds in narrowings:
        candidates = list(filter(holds, candidates)) or candidates
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise sample.fail(f"the label could be {listing(candidates)}; choose with --label")
    raise sample.fail(
        f"no label column among {listing(columns, 12)}; name it with --label"
        + ("" if sample.file_role == TRUTH else ", or give a file of labels with --truth")
    )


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
) -> dict[str, dict[str, ColumnRef]]:
    """For each model's pattern, the score of each label. `typed` are the values of the flag."""
    models: dict[str, list[ColumnRef]] = {}
    others: list[ColumnRef] = [] if typed else find_scores(sample, taken, ())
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


def _names(sample: Sample, refs: Sequence[ColumnRef]) -> dict[ColumnRef, str]:
    stated = stated_classes(sample)
    return {
        ref: f"{found.group}.{found.text}" if (found := stated.get(ref.column)) else str(ref)
        for ref in refs
    }


def _by_pattern(
    sample: Sample, refs: list[ColumnRef], labels: Sequence[str]
) -> dict[str, list[ColumnRef]]:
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
    refs: list[ColumnRef],
    flag: str,
    warnings: list[Diagnostic],
) -> dict[str, ColumnRef]:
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
