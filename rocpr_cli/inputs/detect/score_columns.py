"""Guess which columns are scores when `--score` is not given, and judge how safe the guess is.

Throughout, `taken` holds the columns that have another use, and `classes` the label's classes. A
hard prediction is a predicted class, and a soft one is a real score.
"""

from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import pairwise, product

from rocpr_cli.inputs.cells import numbers, vocabulary
from rocpr_cli.inputs.cells.classes import class_key, known_class_pair
from rocpr_cli.inputs.cells.refs import ColumnRef
from rocpr_cli.inputs.detect.class_columns import stated_classes
from rocpr_cli.inputs.tables.sample import Sample, is_lower
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import listing, quote

_MIN_RANKS = 5  # fewer whole numbers may look like ranks by chance
_MAX_COMPARED_COLUMNS = 50  # keeps a wide table quick to plan


def is_hard(sample: Sample, column: str, classes: Collection[str]) -> bool:
    """Return whether a column holds predicted classes."""
    cells = sample.table.sample[column]
    keys = {class_key(cell) for cell in cells[:4]}
    if any("." in key for key in keys) and not any(key in classes for key in keys):
        return False  # the first cells rule out most columns of scores
    keys = set(sample.classes(column))
    return bool(keys) and (keys <= set(classes) or known_class_pair(keys) is not None)


def is_rank(sample: Sample, column: str) -> bool:
    """Return whether a column holds ranks, as search and recommender results do.

    Ranks count the rows off, or repeat the order of a column of real scores.
    """
    cells = sample.table.sample[column]
    if len(cells) < _MIN_RANKS or not all(
        cell.strip().isdecimal() and len(cell) < 12 for cell in cells
    ):
        return False
    ranks = list(map(int, cells))
    # Most rows are one more than the row above, though the count may restart for each query.
    counts_up = sum(below == above + 1 for above, below in pairwise(ranks)) > 0.7 * len(ranks)
    if counts_up or sorted(ranks) == list(range(1, len(ranks) + 1)):
        return True
    if len(set(ranks)) < len(ranks) or len(ranks) < 2 * _MIN_RANKS:
        return False
    order = sorted(range(len(ranks)), key=ranks.__getitem__)
    for name in sample.table.columns[:_MAX_COMPARED_COLUMNS]:
        if name != column and sample.is_numeric(name):
            values = sample.values(ColumnRef(name))
            is_descending = all(
                values[row] >= values[next_row] for row, next_row in pairwise(order)
            )
            is_varied = len(set(values)) > len(values) / 2
            if is_descending and is_varied and any(value % 1 for value in values):
                return True
    return False


class _FreeColumns:
    """The columns that have no use yet, classified by what their names and cells suggest."""

    def __init__(self, sample: Sample, taken: Collection[str], classes: Collection[str]) -> None:
        self.sample = sample
        self.classes = classes
        self.free = [name for name in sample.table.columns if name not in taken]

    @cached_property
    def named(self) -> dict[str, None]:
        """Return the columns named like a score, a prediction or a class, as an ordered set."""
        return dict.fromkeys(
            name
            for name in self.free
            if vocabulary.names_a_score(name)
            or vocabulary.names_a_prediction(name)
            or class_key(name) in self.classes
        )

    @cached_property
    def soft(self) -> dict[str, None]:
        """Return the `named` columns that hold numbers other than predicted classes."""
        return dict.fromkeys(
            name for name in self.named if self.sample.is_numeric(name) and not self.is_hard(name)
        )

    @cached_property
    def measurements(self) -> list[str]:
        """Return the numeric columns whose names suggest nothing, which may well be features."""
        return [
            name
            for name in self.free
            if name not in self.named
            and not vocabulary.is_bookkeeping(name)
            and vocabulary.label_rank(name) <= 2  # 3 is a name as plain as `y_true`
            and self.sample.is_numeric(name)
            and not self.sample.is_blank(name)
        ]

    def is_hard(self, name: str) -> bool:
        return is_hard(self.sample, name, self.classes)

    def is_constant(self, name: str) -> bool:
        return self.sample.spans_table and len(self.sample.classes(name)) == 1

    def is_rank(self, name: str) -> bool:
        return is_rank(self.sample, name)


def _called_just_score(columns: _FreeColumns) -> list[str]:
    """Return the columns called just `score`, in any known language."""
    if names := [name for name in columns.free if vocabulary.is_just_score(name)]:
        return names
    for name in filter(vocabulary.is_just_score, columns.sample.table.repeated):
        cause = f"several columns are named {quote(name)}; give --score a position"
        raise columns.sample.fail(cause)
    return []


def _of_stated_classes(columns: _FreeColumns) -> list[str]:
    """Return the columns that the layout assigns to classes, as in a matrix or Weka's output."""
    stated = stated_classes(columns.sample)
    return [name for name in columns.free if name in stated]


def _named_just_by_class(columns: _FreeColumns) -> list[str]:
    """Return columns named `cat` and `dog`, with the others that make them add up to 1.

    `DataFrame(proba, columns=model.classes_)` has columns for classes that no test row has.
    """
    sample = columns.sample
    class_named = {name for name in columns.soft if class_key(name) in columns.classes}
    if len(class_named) < 2:
        return []
    siblings = [
        name
        for name in columns.free
        if name in class_named or not (name in columns.named or vocabulary.is_bookkeeping(name))
        if sample.is_numeric(name)
    ]
    refs = [ColumnRef(name, None, sample.file_role) for name in siblings]
    return siblings if len(refs) > len(class_named) and sample.have_constant_sum(refs, 1) else []


def _named_like_scores(columns: _FreeColumns) -> list[str]:
    """Return columns such as `xgb_prob` and `y_pred`, if any of them holds real scores."""

    def is_flat_score(name: str) -> bool:
        """Keep a score by its name, since the top of a sorted file may show it as all 1s."""
        is_flat = len(columns.sample.classes(name)) == 1 or not vocabulary.names_a_prediction(name)
        return vocabulary.names_a_score(name) and columns.sample.is_numeric(name) and is_flat

    kept = (name for name in columns.named if name in columns.soft or is_flat_score(name))
    return list(kept) if columns.soft else []


def _by_elimination(columns: _FreeColumns) -> list[str]:
    """Return the likeliest of the remaining columns, when no name points to real scores.

    Row numbers, predicted classes, constants and ranks are a last resort. Several equally likely
    numeric columns are an error.
    """
    sample = columns.sample
    named = list(columns.named)
    unnamed = columns.measurements
    for is_unlikely in (sample.is_counter, columns.is_hard):
        unnamed = [name for name in unnamed if not is_unlikely(name)] or ([] if named else unnamed)
    for is_unlikely in (columns.is_constant, columns.is_rank):
        unnamed = [name for name in unnamed if not is_unlikely(name)] or unnamed
    strong = [
        name
        for name in named
        if vocabulary.names_a_score(name) and not (unnamed and columns.is_hard(name))
    ]
    candidates = strong or [*unnamed, *filter(sample.is_numeric, named)] or named
    if len(candidates) > 1 and not strong and any(map(sample.has_numbers, candidates)):
        raise sample.fail(f"the score could be {listing(candidates)}; choose with --score")
    return candidates


# The first rule that finds any column decides.
_RULES_BY_NAME = (_called_just_score, _of_stated_classes, _named_just_by_class, _named_like_scores)


def find_scores(
    sample: Sample, taken: Collection[str], classes: Collection[str]
) -> list[ColumnRef]:
    """Return the columns that look most like scores. Raise if there is none."""
    table = sample.table
    # Nested columns are tried only after the top-level ones.
    levels = [_FreeColumns(sample, {*taken, *table.children, *sample.nested_columns}, classes)]
    if sample.nested_columns:
        levels.append(_FreeColumns(sample, {*taken, *table.children}, classes))
    for rules in (_RULES_BY_NAME, [_by_elimination]):
        for columns, rule in product(levels, rules):
            if names := rule(columns):
                return [ref for name in names for ref in sample.refs(name)]
    raise sample.fail(
        f"no column of scores among {listing(table.columns, 12)}; name it with --score"
        + (", or set --delimiter" if len(table.columns) == 1 else "")
    )


def refuse_text(
    sample: Sample, refs: Sequence[ColumnRef], classes: Collection[str], flag: str
) -> None:
    """Raise if a score column holds text that is neither numbers nor predicted classes.

    It is then the wrong column, and an error about its first cell would mislead.
    """
    for column in dict.fromkeys(ref.column for ref in refs):
        is_text = not sample.has_numbers(column) and not sample.is_blank(column)
        if is_text and not is_hard(sample, column, classes):
            example = next(
                cell for cell in sample.table.sample[column] if not numbers.is_missing(cell)
            )
            raise sample.fail(
                f"no scores: column {quote(column)} holds text such as {quote(example.strip())},"
                f" and no numbers; name a column of numbers with {flag}"
            )


def _is_plainly_a_score(
    sample: Sample, score: ColumnRef, label: str, classes: Collection[str]
) -> bool:
    """Return whether a column is clearly a model's output, unlike `credit_score`."""
    return vocabulary.plainly_names_a_score(score.column, label, classes) or (
        vocabulary.may_name_a_probability(score.column)
        and not any(value < 0 or value > 1 for value in sample.values(score))
    )


def guessed_score_stops(
    sample: Sample,
    chosen: Sequence[ColumnRef],
    taken: Collection[str],
    classes: Collection[str],
    label: str,
    settings: Settings,
) -> list[Diagnostic]:
    """Return stops for scores that were guessed on little evidence.

    A guess is unsafe if it holds ranks, where low may mean positive, or if it may be a feature and
    another numeric column was passed over.
    """
    names = list(dict.fromkeys(ref.column for ref in chosen))
    score, flag = listing(map(quote, names), 3), sample.score_flag
    may_be_ranks = len(names) == 1 and not vocabulary.is_just_score(names[0])
    if may_be_ranks and is_rank(sample, names[0]) and not is_lower(sample, chosen[0], settings):
        return [diagnose("guessed_score.rank", score=score, flag=flag).at(sample.table.title)]
    columns = _FreeColumns(sample, {*taken, *names}, classes)
    if not any(_is_plainly_a_score(sample, ref, label, classes) for ref in chosen):
        rivals = columns.measurements
    else:
        # A `score` of one to five stars is a feature, if a prediction with fractions is beside it.
        rivals = [name for name in columns.soft if not sample.is_classlike(name)]
        if rivals and not (vocabulary.is_just_score(names[0]) and sample.is_classlike(names[0])):
            return []
    passed_over = [
        quote(name)
        for name in rivals
        if len(sample.classes(name)) > 2
        and not sample.is_counter(name)
        and not columns.is_rank(name)
    ]
    if passed_over:
        rival_names = f"{listing(passed_over, 5)} {'is' if len(passed_over) == 1 else 'are'}"
        stop = diagnose("guessed_score", score=score, others=rival_names, flag=flag)
        return [stop.at(sample.table.title)]
    return []
