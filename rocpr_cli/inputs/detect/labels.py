"""Find the label column, and pair the labels of a multi-label file with their scores."""

import re
import shlex
from collections.abc import Collection, Sequence
from os.path import commonprefix

from rocpr_cli.inputs.cells import vocabulary
from rocpr_cli.inputs.cells.classes import known_class_pair
from rocpr_cli.inputs.cells.refs import TRUTH, ColumnRef
from rocpr_cli.inputs.detect.class_columns import stated_classes
from rocpr_cli.inputs.detect.score_columns import find_scores
from rocpr_cli.inputs.tables.sample import Sample, is_pattern, requested_scores
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import listing, quote


def named_label(sample: Sample, taken: Collection[str]) -> str | None:
    """Return the column whose name most plainly says that it is the label, or None.

    Columns in `taken` are skipped, top-level columns beat nested ones, and a tie is an error.
    """
    top_level = _best_named_label(sample, {*taken, *sample.nested_columns})
    return top_level or (_best_named_label(sample, taken) if sample.nested_columns else None)


def _best_named_label(sample: Sample, taken: Collection[str]) -> str | None:
    ranks = {
        name: vocabulary.label_rank(name) for name in sample.table.columns if name not in taken
    }
    for name in ranks:  # a header that repeats `label` is read as `label (column 3)`
        if name.rpartition(" (column ")[0] in sample.table.repeated:
            ranks[name] = vocabulary.label_rank(name.rpartition(" (column ")[0])
    named = [name for name, rank in ranks.items() if rank]
    usable = [name for name in named if sample.is_classlike(name) or sample.is_blank(name)]
    # A plain name (rank 2 for `label`, 3 for `y_true`) wins whatever the column holds. But `True`
    # may be the score of a class.
    usable = usable or [name for name in named if ranks[name] > 1 and name.lower() != "true"]
    best_rank = max((ranks[name] for name in usable), default=None)
    best = [name for name in usable if ranks[name] == best_rank]
    if len(best) > 1:
        prefix = commonprefix(best)  # noqa: RUF071
        several = f", or take them all with --label {shlex.quote(prefix + '*')}" if prefix else ""
        raise sample.fail(f"the label could be {listing(best)}; choose with --label{several}")
    return best[0] if best else None


def find_label(sample: Sample, taken: Collection[str], typed_classes: Collection[str]) -> str:
    """Return the label column, by its name or else by its values. Raise unless exactly one fits.

    `typed_classes` are the classes that `--positive` names.
    """
    if (label := named_label(sample, taken)) is not None:
        return label
    columns = sample.table.columns
    candidates = [
        name
        for name in columns
        if name not in taken
        and not (vocabulary.is_known_name(name) or vocabulary.is_bookkeeping(name))
        and sample.is_classlike(name)
        and (len(sample.classes(name)) > 1 or known_class_pair(sample.classes(name)))
    ]
    known_names = [
        set(vocabulary.words(name)) for name in columns if vocabulary.is_known_name(name)
    ]

    def has_classes_in_column_names(name: str) -> bool:
        keys = sample.classes(name)
        return len(keys) > 1 and all(
            any(set(vocabulary.words(key)) <= words for words in known_names) for key in keys
        )

    # In turn, each narrows the candidates, unless it would leave none.
    preferences = (
        lambda name: name not in sample.nested_columns,
        lambda name: not sample.classes(name).keys().isdisjoint(typed_classes),
        # `churn` beside `churn_prob`.
        lambda name: any(set(vocabulary.words(name)) < words for words in known_names),
        # The classes `cat` and `dog` beside `prob_cat` and `prob_dog`.
        has_classes_in_column_names,
        lambda name: len(sample.classes(name)) <= 2,
        # The top of a file sorted by label shows one class, so only a thorough sample counts.
        lambda name: sample.spans_table and len(sample.classes(name)) == 2,
    )
    for is_preferred in preferences:
        candidates = list(filter(is_preferred, candidates)) or candidates
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise sample.fail(f"the label could be {listing(candidates)}; choose with --label")
    raise sample.fail(
        f"no label column among {listing(columns, 12)}; name it with --label"
        + ("" if sample.file_role == TRUTH else ", or give a file of labels with --truth")
    )


def wildcard_text(name: str, pattern: str) -> str | None:
    """Return the part of `name` that the `*` in `pattern` matches, or None if it does not fit."""
    before, _, after = pattern.partition("*")
    match = re.fullmatch(f"{re.escape(before)}(.+){re.escape(after)}", name, re.IGNORECASE)
    return match and match[1]


def scores_of_labels(
    sample: Sample,
    labels: Sequence[str],
    typed: Sequence[str],
    flag: str,
    taken: Collection[str],
    warnings: list[Diagnostic],
) -> dict[str, dict[str, ColumnRef]]:
    """Map each model's column pattern, such as `prob_*`, to its score for each label name.

    `typed` holds the values given for `flag`. With none, the scores are guessed. A score that has
    no label adds to `warnings`.
    """
    models: dict[str, list[ColumnRef]] = {}
    ungrouped: list[ColumnRef] = [] if typed else find_scores(sample, taken, ())
    for text in typed:
        refs = requested_scores(sample, text, flag, taken)
        if is_pattern(sample.table, text) and text.count("*") == 1 and refs[0].element is None:
            models[text] = refs
        else:
            ungrouped += refs
    if ungrouped:
        models |= _group_by_pattern(sample, ungrouped, labels)
    return {
        pattern: _pair_with_labels(sample, labels, pattern, refs, flag, warnings)
        for pattern, refs in models.items()
    }


def _searchable_names(sample: Sample, refs: Sequence[ColumnRef]) -> dict[ColumnRef, str]:
    """Return the text to search for a label in each column: its name, or `group.class`."""
    stated = stated_classes(sample)
    return {
        ref: f"{stated_class.group}.{stated_class.text}"
        if (stated_class := stated.get(ref.column))
        else str(ref)
        for ref in refs
    }


def _group_by_pattern(
    sample: Sample, refs: list[ColumnRef], labels: Sequence[str]
) -> dict[str, list[ColumnRef]]:
    """Group the columns by every pattern that has a column for each label.

    If no pattern has, return the nearest one, so that the error can name the missing labels.
    """
    names = _searchable_names(sample, refs)
    folded = {name.casefold() for name in names.values()}
    patterns = [
        f"{name[: match.start()]}*{name[match.end() :]}"
        for name in names.values()
        for match in re.finditer(re.escape(labels[0]), name, re.IGNORECASE)
    ]
    complete = [
        pattern
        for pattern in patterns
        if all(pattern.replace("*", label).casefold() in folded for label in labels)
    ]
    if len(complete) < 2:
        return {next(iter(complete or patterns), "*"): refs}
    return {
        pattern: [ref for ref in refs if wildcard_text(names[ref], pattern)] for pattern in complete
    }


def _pair_with_labels(
    sample: Sample,
    labels: Sequence[str],
    pattern: str,
    refs: list[ColumnRef],
    flag: str,
    warnings: list[Diagnostic],
) -> dict[str, ColumnRef]:
    """Map each label to its column among one model's `refs`. Raise if a label has none."""
    texts = {
        wildcard_text(name, pattern): ref for ref, name in _searchable_names(sample, refs).items()
    }
    folded = {text.casefold(): ref for text, ref in texts.items() if text}
    matches = {label: texts.get(label) or folded.get(label.casefold()) for label in labels}
    scores = {label: ref for label, ref in matches.items() if ref}
    if lacking := [quote(label) for label in labels if label not in scores]:
        raise sample.fail(
            f"no score for the label {listing(lacking, 4)} among {listing(map(str, refs))}; give"
            f" {flag} a pattern whose * stands for each label"
        )
    paired = set(scores.values())
    unpaired = [ref for ref in refs if ref not in paired]
    if any(ref.element is not None for ref in unpaired):
        raise sample.fail(f"{len(refs):,} scores in each row, but {len(labels):,} labels")
    if unpaired:
        warnings.append(diagnose("unpaired_score", scores=listing(map(str, unpaired), 4)))
    return scores
