"""Which columns are scores when the user has not said, and how sure that is."""

from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import pairwise, product

from rocpr_cli.inputs.cells import numbers, vocabulary
from rocpr_cli.inputs.cells.classes import class_key, family_of
from rocpr_cli.inputs.cells.refs import ColumnRef
from rocpr_cli.inputs.detect.class_columns import stated_classes
from rocpr_cli.inputs.tables.sample import Sample, is_lower
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import listing, quote

_FEWEST_RANKS = 5


def is_hard(sample: Sample, column: str, classes: Collection[str]) -> bool:
    """Whether a column holds predicted classes."""
    cells = sample.table.sample[column]
    keys = {class_key(cell) for cell in cells[:4]}
    if any("." in key for key in keys) and not any(key in classes for key in keys):
        return False
    keys = set(sample.classes(column))
    return bool(keys) and (keys <= set(classes) or family_of(keys) is not None)


def is_rank(sample: Sample, column: str) -> bool:
    """Whole numbers that count the rows off, or that only repeat the order of another column."""
    cells = sample.table.sample[column]
    if len(cells) < _FEWEST_RANKS or not all(c.strip().isdecimal() and len(c) < 12 for c in cells):
        return False
    ranks = list(map(int, cells))
    counts_up = sum(b == a + 1 for a, b in pairwise(ranks)) > 0.7 * len(ranks)  # as for each query
    if counts_up or sorted(ranks) == list(range(1, len(ranks) + 1)):
        return True
    if len(set(ranks)) < len(ranks) or len(ranks) < 2 * _FEWEST_RANKS:
        return False
    order = sorted(range(len(ranks)), key=ranks.__getitem__)
    for other in sample.table.columns[:50]:
        if other != column and sample.is_numeric(other):
            values = sample.values(ColumnRef(other))
            falls = all(values[a] >= values[b] for a, b in pairwise(order))
            if falls and len(set(values)) > len(values) / 2 and any(v % 1 for v in values):
                return True
    return False


class _Columns:
    """The columns that have no part yet, sorted by what their names and cells suggest."""

    def __init__(self, sample: Sample, taken: Collection[str], classes: Collection[str]) -> None:
        self.sample = sample
        self.classes = classes
        self.free = [name for name in sample.table.columns if name not in taken]

    @cached_property
    def named(self) -> dict[str, None]:
        return dict.fromkeys(
            name
            for name in self.free
            if vocabulary.names_a_score(name)
            or vocabulary.names_a_prediction(name)
            or class_key(name) in self.classes
        )

    @cached_property
    def soft(self) -> dict[str, None]:
        """Named like scores, and holding numbers that are not just predicted classes."""
        return dict.fromkeys(
            name for name in self.named if self.sample.is_numeric(name) and not self.is_hard(name)
        )

    @cached_property
    def measurements(self) -> list[str]:
        """Columns of numbers whose names say nothing."""
        return [
            name
            for name in self.free
            if name not in self.named
            and not vocabulary.is_bookkeeping(name)
            and vocabulary.label_rank(name) <= 2
            and self.sample.is_numeric(name)
            and not self.sample.is_blank(name)
        ]

    def is_hard(self, name: str) -> bool:
        return is_hard(self.sample, name, self.classes)

    def is_constant(self, name: str) -> bool:
        return self.sample.is_thorough and len(self.sample.classes(name)) == 1

    def is_rank(self, name: str) -> bool:
        return is_rank(self.sample, name)


def _called_just_score(columns: _Columns) -> list[str]:
    if found := [name for name in columns.free if vocabulary.is_just_score(name)]:
        return found
    for name in filter(vocabulary.is_just_score, columns.sample.table.repeated):
        cause = f"several columns are named {quote(name)}; give --score a position"
        raise columns.sample.fail(cause)
    return []


def _of_stated_classes(columns: _Columns) -> list[str]:
    stated = stated_classes(columns.sample)
    return [name for name in columns.free if name in stated]


def _named_just_by_class(columns: _Columns) -> list[str]:
    """With their siblings for the classes that no row has."""
    sample = columns.sample
    bare = {name for name in columns.soft if class_key(name) in columns.classes}
    if len(bare) < 2:
        return []
    siblings = [
        name
        for name in columns.free
        if name in bare or not (name in columns.named or vocabulary.is_bookkeeping(name))
        if sample.is_numeric(name)
    ]
    refs = [ColumnRef(name, None, sample.file_role) for name in siblings]
    return siblings if len(refs) > len(bare) and sample.add_up_evenly(refs, 1) else []


def _named_like_scores(columns: _Columns) -> list[str]:
    def is_flat_score(name: str) -> bool:
        """The top of a sorted file may show a true score as all ones; its name keeps it in."""
        is_flat = len(columns.sample.classes(name)) == 1 or not vocabulary.names_a_prediction(name)
        return vocabulary.names_a_score(name) and columns.sample.is_numeric(name) and is_flat

    kept = (name for name in columns.named if name in columns.soft or is_flat_score(name))
    return list(kept) if columns.soft else []


def _left_over(columns: _Columns) -> list[str]:
    sample = columns.sample
    named = list(columns.named)
    others = columns.measurements
    for is_unlikely in (sample.is_counter, columns.is_hard):
        others = [name for name in others if not is_unlikely(name)] or ([] if named else others)
    for is_unlikely in (columns.is_constant, columns.is_rank):
        others = [name for name in others if not is_unlikely(name)] or others
    strong = [
        name
        for name in named
        if vocabulary.names_a_score(name) and not (others and columns.is_hard(name))
    ]
    candidates = strong or [*others, *filter(sample.is_numeric, named)] or named
    if len(candidates) > 1 and not strong and any(map(sample.has_numbers, candidates)):
        raise sample.fail(f"the score could be {listing(candidates)}; choose with --score")
    return candidates


# The first rule that finds any column decides.
_BY_NAME = (_called_just_score, _of_stated_classes, _named_just_by_class, _named_like_scores)


def find_scores(
    sample: Sample, taken: Collection[str], classes: Collection[str]
) -> list[ColumnRef]:
    table = sample.table
    levels = [_Columns(sample, {*taken, *table.children, *sample.nested}, classes)]
    if sample.nested:
        levels.append(_Columns(sample, {*taken, *table.children}, classes))
    for rules in (_BY_NAME, [_left_over]):
        for columns, rule in product(levels, rules):
            if found := rule(columns):
                return [ref for name in found for ref in sample.refs(name)]
    raise sample.fail(
        f"no column of scores among {listing(table.columns, 12)}; name it with --score"
        + (", or set --delimiter" if len(table.columns) == 1 else "")
    )


def refuse_text(
    sample: Sample, refs: Sequence[ColumnRef], classes: Collection[str], flag: str
) -> None:
    """A column with no number at all is the wrong column, and no one cell is to blame."""
    for column in dict.fromkeys(ref.column for ref in refs):
        is_text = not sample.has_numbers(column) and not sample.is_blank(column)
        if is_text and not is_hard(sample, column, classes):
            example = next(c for c in sample.table.sample[column] if not numbers.is_missing(c))
            raise sample.fail(
                f"no scores: column {quote(column)} holds text such as {quote(example.strip())},"
                f" and no numbers; name a column of numbers with {flag}"
            )


def _is_plainly_a_score(
    sample: Sample, score: ColumnRef, label: str, classes: Collection[str]
) -> bool:
    return vocabulary.plainly_names_a_score(score.column, label, classes) or (
        vocabulary.may_name_a_probability(score.column)
        and not any(value < 0 or value > 1 for value in sample.values(score))
    )


def score_doubts(
    sample: Sample,
    chosen: Sequence[ColumnRef],
    taken: Collection[str],
    classes: Collection[str],
    label: str,
    settings: Settings,
) -> list[Diagnostic]:
    """Stops for scores that were guessed on little evidence."""
    names = list(dict.fromkeys(ref.column for ref in chosen))
    score, flag = listing(map(quote, names), 3), sample.score_flag
    may_be_ranks = len(names) == 1 and not vocabulary.is_just_score(names[0])
    if may_be_ranks and is_rank(sample, names[0]) and not is_lower(sample, chosen[0], settings):
        return [diagnose("guessed_score.rank", score=score, flag=flag).at(sample.table.title)]
    columns = _Columns(sample, {*taken, *names}, classes)
    if not any(_is_plainly_a_score(sample, ref, label, classes) for ref in chosen):
        rivals = columns.measurements
    else:
        # A `score` of one to five stars is a feature, if a prediction with fractions is beside it.
        is_rating = vocabulary.is_just_score(names[0]) and sample.is_classlike(names[0])
        rivals = [
            name for name in (columns.soft if is_rating else ()) if not sample.is_classlike(name)
        ]
    passed_over = [
        quote(name)
        for name in rivals
        if len(sample.classes(name)) > 2
        and not sample.is_counter(name)
        and not columns.is_rank(name)
    ]
    if passed_over:
        others = f"{listing(passed_over, 5)} {'is' if len(passed_over) == 1 else 'are'}"
        return [
            diagnose("guessed_score", score=score, others=others, flag=flag).at(sample.table.title)
        ]
    return []
