"""Score columns that belong to a class, by their name (`.pred_yes`, `p1`) or the file's layout."""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from rocpr_cli.inputs.cells import vocabulary
from rocpr_cli.inputs.cells.classes import ClassCounts, class_key, family_of, predicted_key
from rocpr_cli.inputs.cells.refs import ColumnRef
from rocpr_cli.inputs.cells.vocabulary import Words, words
from rocpr_cli.inputs.tables.sample import Sample

_NEGATIONS = frozenset(("not", "non", "no", "without"))
_SIDES = {
    True: ("1", "true", "yes", "pos", "positive"),
    False: ("0", "false", "no", "neg", "negative"),
}


class StatedClass(NamedTuple):
    """The class that a column is the score of, and a name that it shares with its siblings."""

    text: str
    group: str


def stated_classes(sample: Sample) -> dict[str, StatedClass]:
    table = sample.table
    if table.class_of:
        return {
            name: StatedClass(table.class_of[name], parent)
            for parent, names in table.children.items()
            for name in names
            if name in table.class_of
        }
    if not table.has_header:
        return {name: StatedClass(str(at), "") for at, name in enumerate(_bare_matrix(sample))}
    return {name: StatedClass(f"{at}:", "") for at, name in enumerate(_distribution(sample), 1)}


def _bare_matrix(sample: Sample) -> list[str]:
    """As numpy.savetxt writes the probabilities or logits of the classes 0, 1 and so on."""
    columns = [
        name
        for name, cells in sample.table.sample.items()
        if sample.is_numeric(name)
        and not sample.table.style(name).width
        and any(value % 1 > 0 for value in sample.values(ColumnRef(name)))
    ]
    refs = [ColumnRef(name, None, sample.file_role) for name in columns]
    is_matrix = len(refs) > 1 and (sample.has_logits or sample.add_up_evenly(refs, 1))
    return columns if is_matrix else []


def _distribution(sample: Sample) -> list[str]:
    """Weka heads the probabilities of its classes `1:a`, `2:b` with one name and then blanks."""
    table = sample.table
    if "actual" not in table.sample or "distribution" not in table.sample:
        return []
    later = table.columns[table.columns.index("distribution") + 1 :]
    unnamed = list(takewhile(re.compile(r"column \d+").fullmatch, later))
    return ["distribution", *unnamed] if unnamed else []


class Naming(NamedTuple):
    """How a column's name names a class."""

    key: str  # the class
    before: Words  # the rest of the column's name, which its siblings share
    after: Words
    is_terse: bool = False  # named by a digit or a letter, which may mean something else
    may_be_setting: bool = False  # as `seed=1`, where nothing says that the 1 is a class

    @property
    def stem(self) -> tuple[Words, Words]:
        return self.before, self.after


def _is_symbolic(key: str) -> bool:
    """Whether a class such as `-1` or `>50k` would lose its meaning if read as words."""
    return not (key[0].isalnum() and key[-1].isalnum())


def _spellings(class_counts: ClassCounts) -> dict[Words, str]:
    plain = [key for key in class_counts if not _is_symbolic(key)]
    found = {words(text): key for key in plain for text in (class_counts[key].spelling, key)}
    found.pop((), None)
    return found


def _symbolic_naming(ref: ColumnRef, keys: Sequence[str]) -> Naming | None:
    for key in keys if ref.element is None else ():
        before, found, after = ref.column.casefold().rpartition(key)
        if found and not before[-1:].isalnum() and not after[:1].isalnum():
            return Naming(key, words(before), words(after))
    return None


def _aliases(class_counts: ClassCounts, subject: Words) -> dict[Words, str]:
    """With labels 0 and 1, `True_probability` names class 1; with yes and no, so does `p1`."""
    family = family_of(class_counts)
    if family is None:
        return {}
    sides = {True: family.positive, False: family.negative}
    keys = {side: min(names & class_counts.keys() or names) for side, names in sides.items()}
    # Numbers stand for the classes in sorted order, where `case` comes before `control`.
    is_sorted = keys[False] < keys[True]
    return {
        (word,): keys[side]
        for side, names in _SIDES.items()
        for word in names
        if is_sorted or not word.isdigit()
    } | ({subject: keys[True]} if subject else {})


def _naming(
    ref: ColumnRef, spellings: dict[Words, str], aliases: dict[Words, str], subject: Words
) -> Naming | None:
    if ref.element is not None:
        key = (spellings | aliases).get((str(ref.element),))
        return None if key is None else Naming(key, (ref.column,), ("[]",))
    parts = words(ref.column)
    for known in (spellings, aliases):
        for size in range(min(len(parts), 8), 0, -1):
            for start in range(len(parts) - size, -1, -1):
                name = parts[start : start + size]
                before = parts[:start]
                after = parts[start + size :]
                if name not in known or (before and before[-1] in _NEGATIONS):
                    continue
                is_terse = known is aliases or (
                    size == 1 and (name[0].isdigit() or len(name[0]) == 1)
                )
                is_terse &= name[0].isascii()
                rest = tuple(word for word in before + after if word not in subject)
                is_whole_name = not before + after and not vocabulary.names_a_score(ref.column)
                if _is_equation(ref.column, name[0]):
                    may_be_setting = is_terse and not vocabulary.is_about_classes(rest)
                    return Naming(known[name], before, after, False, may_be_setting)
                if not is_terse or is_whole_name or vocabulary.only_says(rest):
                    return Naming(known[name], before, after, is_terse)
    return None


def _is_equation(column: str, word: str) -> bool:
    """`y=0` is one of the word 0, but `C=0.1` and `lr=1e-3` are of other numbers."""
    pattern = rf"= *{re.escape(word)}(?!\.0*[1-9]|\d|e-?\d)"
    return re.search(pattern, column.casefold()) is not None


def name_classes(
    sample: Sample, refs: Sequence[ColumnRef], class_counts: ClassCounts, label: str
) -> dict[ColumnRef, Naming]:
    """The class that each column names, with the siblings that name classes the labels lack."""
    subject = vocabulary.subject_of(label)
    spellings = _spellings(class_counts)
    aliases = _aliases(class_counts, subject)
    symbolic = sorted(filter(_is_symbolic, class_counts), key=len, reverse=True)
    stated = stated_classes(sample)
    by_layout = _stated_namings(stated, class_counts, spellings | aliases)
    known = {ref: by_layout[ref.column] for ref in refs if ref.column in by_layout}
    refs = [ref for ref in refs if ref.column not in stated]
    namings = {
        ref: naming
        for ref in refs
        if (naming := _symbolic_naming(ref, symbolic) or _naming(ref, spellings, aliases, subject))
    }
    for group in group_by_stem(namings):
        first = namings[group[0]]
        siblings = {
            ref: key for ref in refs if ref not in namings and (key := _sibling_key(ref, first))
        }
        everyone = [*group, *siblings]
        if first.may_be_setting and len(class_counts) <= 2 and not sample.add_up_evenly(group, 1):
            namings = {ref: naming for ref, naming in namings.items() if ref not in group}
            continue
        if not siblings:
            continue
        if {namings[ref].key for ref in group} >= class_counts.keys():
            are_alike = len({key.isdigit() for key in (first.key, *siblings.values())}) == 1
            are_logits = sample.has_logits and are_alike and len(group) > 1
            if len(everyone) > 2 and (
                len(group) > 2 or are_logits or sample.add_up_evenly(everyone, 1)
            ):
                namings |= {ref: first._replace(key=key) for ref, key in siblings.items()}
        elif group[0].element is not None or (first.is_terse and min(siblings.values()).isdigit()):
            # With labels 1 and 2, p0 and p1 count from zero: p1 is not class 1's probability.
            for ref in group:
                del namings[ref]
    return known | {ref: namings[ref] for ref in refs if ref in namings}


def _stated_namings(
    stated: Mapping[str, StatedClass], class_counts: ClassCounts, spellings: dict[Words, str]
) -> dict[str, Naming]:
    """Columns whose classes leave one of the label's out are in some other terms, and name none."""
    numbered = {key.partition(":")[0] + ":": key for key in class_counts if ":" in key}
    groups: dict[str, dict[str, Naming]] = defaultdict(dict)
    for column, (text, group) in stated.items():
        if (key := class_key(text)) not in class_counts:
            key = predicted_key(text)
        if key not in class_counts:
            is_weka = key.endswith(":")
            key = numbered.get(key, key) if is_weka else spellings.get((key,), key)
        groups[group][column] = Naming(key, (group,), ("[]",))
    return {
        column: naming
        for group in groups.values()
        if {naming.key for naming in group.values()} >= class_counts.keys()
        for column, naming in group.items()
    }


def _sibling_key(ref: ColumnRef, naming: Naming) -> str | None:
    if ref.element is not None:
        return str(ref.element) if naming.stem == ((ref.column,), ("[]",)) else None
    parts = words(ref.column)
    (before, after) = naming.stem
    middle = parts[len(before) : len(parts) - len(after)]
    if (
        middle
        and before + middle + after == parts
        and (before or after or not vocabulary.is_known(ref.column))
    ):
        return class_key(" ".join(middle))
    return None


def with_fellow_classes(
    sample: Sample,
    refs: list[ColumnRef],
    taken: Collection[str],
    class_counts: ClassCounts,
    label: str,
) -> list[ColumnRef]:
    """`prob_date` is no score by its name, but is one beside `prob_place` if `date` is a class."""
    every = sample.numeric_refs(taken)
    namings = name_classes(sample, every, class_counts, label)
    stems = {namings[ref].stem for ref in refs if ref in namings}
    wanted = {
        ref for ref in namings if namings[ref].stem in stems and namings[ref].key in class_counts
    }
    return refs if wanted <= set(refs) else list(filter(wanted.union(refs).__contains__, every))


def group_by_stem(namings: dict[ColumnRef, Naming]) -> list[list[ColumnRef]]:
    groups = defaultdict(list)
    for ref, naming in namings.items():
        groups[naming.stem].append(ref)
    return list(groups.values())


def covering_pattern(refs: Sequence[ColumnRef]) -> str:
    """The pattern that covers a model's columns, such as `confidence.*`."""
    names = [str(ref) for ref in refs]
    start = _shared_start(names)
    return f"{start}*{_shared_start([name[len(start) :][::-1] for name in names])[::-1]}"


def typed_as(refs: Sequence[ColumnRef]) -> str:
    """How a command line names these columns."""
    is_one_column = len(refs) > 1 and len({ref.column for ref in refs}) == 1
    name = covering_pattern(refs) if len(refs) > 1 else str(refs[0])
    return shlex.quote(refs[0].column if is_one_column else name)


def _shared_start(texts: Sequence[str]) -> str:
    alike = takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    return "".join(letters[0] for letters in alike)
