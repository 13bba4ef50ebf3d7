"""Work out which class each score column is for, from its name or from the file's layout.

`prob_cat` names the class `cat`. The rest of the name, `prob_*`, is its stem, and columns with one
stem are siblings: one model's scores for different classes. Classes are identified by their key,
the normalized spelling that `class_key` gives.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile
from os.path import commonprefix
from typing import NamedTuple

from rocpr_cli.inputs.cells import vocabulary
from rocpr_cli.inputs.cells.classes import (
    ClassCounts,
    caseless,
    class_key,
    known_class_pair,
    predicted_key,
)
from rocpr_cli.inputs.cells.numbers import plain_forms
from rocpr_cli.inputs.cells.refs import ColumnRef
from rocpr_cli.inputs.cells.vocabulary import Words, words
from rocpr_cli.inputs.tables.sample import Sample

_NEGATIONS = frozenset(("not", "non", "no", "without"))  # `p_not_fraud` is not for `fraud`
# The words by which a column may name the positive or the negative class of any known pair.
_ALIASES = {
    True: ("1", "true", "yes", "pos", "positive"),
    False: ("0", "false", "no", "neg", "negative"),
}


class StatedClass(NamedTuple):
    """A column's class as the file's layout gives it, and the group of columns that it is in."""

    text: str
    group: str


class ClassNaming(NamedTuple):
    """A column's name, split into the class that it names and the words around that."""

    key: str  # the class
    before: Words
    after: Words  # `[]` if a list index or the layout gives the class
    is_terse: bool = False  # named by a digit, a letter or an alias, which may mean something else
    may_be_setting: bool = False  # as `seed=1`, where nothing says that the 1 is a class

    @property
    def stem(self) -> tuple[Words, Words]:
        """Return the words around the class, which all columns of one model share."""
        return self.before, self.after


def stated_classes(sample: Sample) -> dict[str, StatedClass]:
    """Return the classes of the columns whose class is given by the layout, not by a name.

    These are nested scores keyed by class, a matrix without a header, and Weka's output.
    """
    table = sample.table
    if table.class_by_column:
        return {
            name: StatedClass(table.class_by_column[name], parent)
            for parent, names in table.children.items()
            for name in names
            if name in table.class_by_column
        }
    if not table.has_header:
        return {
            name: StatedClass(str(index), "") for index, name in enumerate(_matrix_columns(sample))
        }
    return {
        name: StatedClass(f"{index}:", "") for index, name in enumerate(_weka_columns(sample), 1)
    }


def _matrix_columns(sample: Sample) -> list[str]:
    """Return the columns of a `numpy.savetxt` matrix of the scores of classes 0, 1, and so on."""
    columns = [
        name
        for name, cells in sample.table.sample.items()
        if sample.is_numeric(name)
        and not sample.table.style(name).width
        and any(value % 1 > 0 for value in sample.values(ColumnRef(name)))
    ]
    refs = [ColumnRef(name, None, sample.file_role) for name in columns]
    is_matrix = len(refs) > 1 and (sample.has_logits or sample.have_constant_sum(refs, 1))
    return columns if is_matrix else []


def _weka_columns(sample: Sample) -> list[str]:
    """Return Weka's probability columns, which are for the classes `1:a`, `2:b`, and so on.

    Only the first has a name, `distribution`. The rest of the header is blank.
    """
    table = sample.table
    if "actual" not in table.sample or "distribution" not in table.sample:
        return []
    later = table.columns[table.columns.index("distribution") + 1 :]
    unnamed = list(takewhile(re.compile(r"column \d+").fullmatch, later))
    return ["distribution", *unnamed] if unnamed else []


def name_classes(
    sample: Sample, refs: Sequence[ColumnRef], class_counts: ClassCounts, label: str
) -> dict[ColumnRef, ClassNaming]:
    """Return the class that each column names, leaving out the columns that name none.

    A sibling may name a class that no row has, as when a small test set lacks a rare class. `label`
    is the name of the label column.
    """
    subject = vocabulary.subject_of(label)
    spellings = _spellings(class_counts)
    aliases = _aliases(class_counts, subject)
    sizes = sorted(set(map(len, spellings | aliases)), reverse=True)
    symbolic = sorted(filter(_is_symbolic, class_counts), key=len, reverse=True)
    stated = stated_classes(sample)
    by_layout = _stated_namings(stated, class_counts, spellings | aliases)
    stated_namings = {ref: by_layout[ref.column] for ref in refs if ref.column in by_layout}
    refs = [ref for ref in refs if ref.column not in stated]
    namings = {
        ref: naming
        for ref in refs
        if (
            naming := _symbolic_naming(ref, symbolic)
            or _naming(ref, spellings, aliases, sizes, subject)
        )
    }
    for group in group_by_stem(namings):
        first = namings[group[0]]
        siblings = {
            ref: key for ref in refs if ref not in namings and (key := _sibling_key(ref, first))
        }
        model_columns = [*group, *siblings]
        # `seed=0` and `seed=1` are two runs, unless they add up as probabilities do.
        if (
            first.may_be_setting
            and len(class_counts) <= 2
            and not sample.have_constant_sum(group, 1)
        ):
            namings = {ref: naming for ref, naming in namings.items() if ref not in group}
            continue
        if not siblings:
            continue
        if {namings[ref].key for ref in group} >= class_counts.keys():
            # Every class has its column, so any others may be for classes that no row has.
            are_alike = len({key.isdigit() for key in (first.key, *siblings.values())}) == 1
            are_logits = sample.has_logits and are_alike and len(group) > 1
            if len(model_columns) > 2 and (
                len(group) > 2 or are_logits or sample.have_constant_sum(model_columns, 1)
            ):
                namings |= {ref: first._replace(key=key) for ref, key in siblings.items()}
        elif group[0].element is not None or (first.is_terse and min(siblings.values()).isdigit()):
            # With labels 1 and 2, p0 and p1 count from zero: p1 is not class 1's probability.
            for ref in group:
                del namings[ref]
    return stated_namings | {ref: namings[ref] for ref in refs if ref in namings}


def _is_symbolic(key: str) -> bool:
    """Return whether a class, such as `-1` or `>50k`, would lose its meaning as plain words."""
    return not (key[0].isalnum() and key[-1].isalnum())


def _spellings(class_counts: ClassCounts) -> dict[Words, str]:
    """Map the words of each class that is not symbolic to its key."""
    plain = [key for key in class_counts if not _is_symbolic(key)]
    spellings = {words(text): key for key in plain for text in (class_counts[key].spelling, key)}
    spellings.pop((), None)
    return spellings


def _symbolic_naming(ref: ColumnRef, keys: Sequence[str]) -> ClassNaming | None:
    """Find a symbolic class in a name such as `prob_>50K`. `keys` come longest first."""
    if ref.element is not None or not keys:
        return None
    name = caseless(plain_forms(ref.column))
    for key in keys:
        before, match, after = name.rpartition(key)
        if match and not before[-1:].isalnum() and not after[:1].isalnum():
            return ClassNaming(key, words(before), words(after))
    return None


def _aliases(class_counts: ClassCounts, subject: Words) -> dict[Words, str]:
    """Map other words for the two classes to their keys.

    With labels 0 and 1, `True_probability` names class 1. With yes and no, `p1` names yes. So does
    `p_fraud` if the label is `is_fraud`, whose `subject` is `fraud`.
    """
    family = known_class_pair(class_counts)
    if family is None:
        return {}
    keys = {
        is_positive: min(names & class_counts.keys() or names)
        for is_positive, names in ((True, family.positive), (False, family.negative))
    }
    # Tools number the classes in sorted order, where `case` is 0 and `control` is 1.
    is_positive_last = keys[False] < keys[True]
    aliases: dict[Words, str] = {
        (word,): keys[is_positive]
        for is_positive, names in _ALIASES.items()
        for word in names
        if is_positive_last or not word.isdigit()
    }
    if subject:
        aliases[subject] = keys[True]
    return aliases


def _naming(
    ref: ColumnRef,
    spellings: dict[Words, str],
    aliases: dict[Words, str],
    sizes: Sequence[int],
    subject: Words,
) -> ClassNaming | None:
    """Find the class among the words of a column's name, or return None.

    A class's own spelling beats an alias, a longer match beats a shorter, and a later an earlier. A
    terse match needs support from the rest of the name: `prob_1` is for class 1, `model_1` is not.
    `sizes` are the classes' lengths in words, longest first.
    """
    if ref.element is not None:
        index = (str(ref.element),)
        key = aliases.get(index, spellings.get(index))
        return None if key is None else ClassNaming(key, (ref.column,), ("[]",))
    parts = words(ref.column)
    for keys_by_words in (spellings, aliases):
        for size in sizes:
            for start in range(len(parts) - size, -1, -1):
                name = parts[start : start + size]
                before = parts[:start]
                after = parts[start + size :]
                if name not in keys_by_words or (before and before[-1] in _NEGATIONS):
                    continue
                is_terse = keys_by_words is aliases or (
                    size == 1 and (name[0].isdigit() or len(name[0]) == 1)
                )
                is_terse &= name[0].isascii()
                rest = tuple(word for word in before + after if word not in subject)
                is_whole_name = not before + after and not vocabulary.names_a_score(ref.column)
                if _is_equation(ref.column, name[0]):
                    may_be_setting = is_terse and not vocabulary.is_about_classes(rest)
                    return ClassNaming(keys_by_words[name], before, after, False, may_be_setting)
                if not is_terse or is_whole_name or vocabulary.only_says(rest):
                    return ClassNaming(keys_by_words[name], before, after, is_terse)
    return None


def _is_equation(column: str, word: str) -> bool:
    """Return whether the name has `=word`. For the word 0, `y=0` does and `C=0.1` does not."""
    pattern = rf"= *{re.escape(word)}(?!\.0*[1-9]|\d|e-?\d)"
    return "=" in column and re.search(pattern, column.casefold()) is not None


def _stated_namings(
    stated: Mapping[str, StatedClass], class_counts: ClassCounts, spellings: dict[Words, str]
) -> dict[str, ClassNaming]:
    """Match the classes that the layout gives to the label's classes.

    A group of columns that lacks one of the label's classes must number or spell them in some other
    way, so it is left out.
    """
    weka_keys = {key.partition(":")[0] + ":": key for key in class_counts if ":" in key}
    groups: dict[str, dict[str, ClassNaming]] = defaultdict(dict)
    for column, (text, group) in stated.items():
        if (key := class_key(text)) not in class_counts:
            key = predicted_key(text)
        if key not in class_counts:
            is_weka = key.endswith(":")
            key = weka_keys.get(key, key) if is_weka else spellings.get((key,), key)
        groups[group][column] = ClassNaming(key, (group,), ("[]",))
    return {
        column: naming
        for group in groups.values()
        if {naming.key for naming in group.values()} >= class_counts.keys()
        for column, naming in group.items()
    }


def _sibling_key(ref: ColumnRef, naming: ClassNaming) -> str | None:
    """Return the class that a column would name if it has the stem of `naming`, or None."""
    if ref.element is not None:
        return str(ref.element) if naming.stem == ((ref.column,), ("[]",)) else None
    parts = words(ref.column)
    before, after = naming.stem
    middle = parts[len(before) : len(parts) - len(after)]
    if (
        middle
        and before + middle + after == parts
        and (before or after or not vocabulary.is_known_name(ref.column))
    ):
        return class_key(" ".join(middle))
    return None


def with_sibling_classes(
    sample: Sample,
    refs: list[ColumnRef],
    taken: Collection[str],
    class_counts: ClassCounts,
    label: str,
) -> list[ColumnRef]:
    """Return `refs` with the siblings that name one of the label's classes, in file order.

    `prob_date` looks like a date column, but it is a score beside `prob_place` if `date` is a
    class.
    """
    numeric = sample.numeric_refs(taken)
    namings = name_classes(sample, numeric, class_counts, label)
    stems = {namings[ref].stem for ref in refs if ref in namings}
    wanted = {
        ref for ref in namings if namings[ref].stem in stems and namings[ref].key in class_counts
    }
    if wanted <= set(refs):
        return refs
    wanted.update(refs)
    return [ref for ref in numeric if ref in wanted]


def group_by_stem(namings: dict[ColumnRef, ClassNaming]) -> list[list[ColumnRef]]:
    """Group the columns by stem, which gives one list for each model."""
    groups = defaultdict(list)
    for ref, naming in namings.items():
        groups[naming.stem].append(ref)
    return list(groups.values())


def covering_pattern(refs: Sequence[ColumnRef]) -> str:
    """Return a pattern that matches all of a model's columns, such as `confidence.*`."""
    names = [str(ref) for ref in refs]
    prefix = commonprefix(names)  # noqa: RUF071
    suffix = commonprefix([name[len(prefix) :][::-1] for name in names])[::-1]  # noqa: RUF071
    return f"{prefix}*{suffix}"


def as_score_argument(refs: Sequence[ColumnRef]) -> str:
    """Return the shell-quoted value of `--score` that selects these columns."""
    is_one_column = len(refs) > 1 and len({ref.column for ref in refs}) == 1
    name = covering_pattern(refs) if len(refs) > 1 else str(refs[0])
    return shlex.quote(refs[0].column if is_one_column else name)
