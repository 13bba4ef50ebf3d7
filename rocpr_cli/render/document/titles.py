"""Give the results of a report short names that tell them apart, applying --name."""

import os
import re
from collections import Counter
from collections.abc import Sequence

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.result import Identity, Result, ResultTable
from rocpr_cli.inputs.rows.slices import MISSING_TITLE, SliceNames
from rocpr_cli.request.gates import OVERALL
from rocpr_cli.request.outputs import Presentation
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import listing, quote


class Titles:
    """Names each result by only those of its file, score column, class and slice that vary.

    `name_options` are the values of --name, each "COLUMN=TEXT" or "FILE=TEXT"; one that matches
    nothing adds to `warnings`. `baseline_file` is the value of --baseline.
    """

    def __init__(
        self,
        tables: Sequence[ResultTable],
        name_options: Sequence[str] = (),
        baseline_file: str | None = None,
    ) -> None:
        files = list(dict.fromkeys(table.identity.file for table in tables))
        # Each file's short name; empty if there is only one file, which then needs none.
        self.files = dict(zip(files, _shorten_paths(files), strict=True)) if len(files) > 1 else {}
        self._multiclass_files = {
            table.identity.file for table in tables if table.provenance.is_in_class_set
        }
        model_keys = {
            (table.identity.file, table.identity.score)
            for table in tables
            if not table.provenance.is_in_class_set or table.is_average
        }
        self._shows_score_column = len(model_keys) > len(files) or not (
            self.files or self._multiclass_files
        )
        self.is_only_model = sum(not table.is_by_slice for table in tables) == 1
        self._is_sliced = any(table.is_by_slice for table in tables)
        self._average_names = {table.identity.score for table in tables if table.is_average}
        self._baseline_file = baseline_file
        self._file_names: dict[str, str] = {}
        self._column_names: dict[str, str] = {}
        self.warnings: list[Diagnostic] = []
        if name_options:
            self._apply_name_options(name_options, tables, files)

    @classmethod
    def of(cls, evaluation: Evaluation) -> "Titles":
        """Return the titles for an evaluation, with its --name options applied."""
        name_options = evaluation.presentation.name
        return cls(evaluation.results.tables, name_options, evaluation.settings.baseline)

    def _apply_name_options(
        self, name_options: Sequence[str], tables: Sequence[ResultTable], files: list[str]
    ) -> None:
        """Match each --name to score columns or to a file, and record the new name."""
        scores = (table.identity.score for table in tables)
        baseline_columns = (
            self._baseline_column(table) for table in tables if table.provenance.baseline
        )
        columns = list(dict.fromkeys((*scores, *baseline_columns)))
        files = list(dict.fromkeys((*files, *filter(None, [self._baseline_file]))))
        for name_option in name_options:
            # Either side may hold an = too, so each = is tried, from the last.
            for equals in reversed(list(re.finditer("=", name_option))):
                target, text = (
                    name_option[: equals.start()].strip(),
                    name_option[equals.end() :].strip(),
                )
                if matching_columns := _find_columns(target, columns):
                    self._column_names |= dict.fromkeys(matching_columns, text)
                    break
                if (file := self._find_file(target, files)) is not None:
                    self._file_names[file] = text
                    break
            else:
                reason = f"it names none of {listing(map(quote, (*columns, *files)), 6)}"
                option = f"--name {quote(name_option)}"
                self.warnings.append(diagnose("unused_option", option=option, reason=reason))
        self._column_names = _disambiguate(self._column_names, columns)
        self._file_names = _disambiguate(self._file_names, files)
        self.files = {file: self._file_names.get(file, short) for file, short in self.files.items()}

    def _find_file(self, target: str, files: list[str]) -> str | None:
        """Return the only file that has `target` as its path, its short name or its base name."""
        for is_match in (
            lambda file: os.path.normpath(file) == os.path.normpath(target),
            lambda file: target in (self.files.get(file), self.file(file)),
            lambda file: target in (base := os.path.basename(file), os.path.splitext(base)[0]),
        ):
            if len(matches := list(filter(is_match, files))) == 1:
                return matches[0]
        return None

    def file(self, file: str) -> str:
        """Name a file: by its --name, as "stdin", or by its path."""
        return self._file_names.get(file, "stdin" if file == "-" else file)

    def column(self, column: str) -> str:
        """Name a score column: by its --name, if it has one."""
        return self._column_names.get(column, column)

    def model(self, identity: Identity) -> str:
        """Name a result without its slice, as "file: column: class" less what never varies."""
        file, score, _, class_name = identity
        is_renamed = score in self._column_names
        if file in self._multiclass_files and is_renamed and score not in self._average_names:
            class_name = self.column(score)
        if self.is_only_model and not is_renamed and file in self._file_names:
            return self.file(file)
        parts = [self.files.get(file, "")]
        parts.append(self.column(score) if self._shows_score_column else "")
        parts.append(class_name if file in self._multiclass_files else "")
        return ": ".join(filter(None, parts)) or self.column(score)

    def whole_model(self, identity: Identity) -> str:
        """Name a multiclass model, given the identity of one of its averages."""
        return self.model(identity).rpartition(": ")[0]

    def full(self, identity: Identity) -> str:
        """Name a result with its slice: "forest: site=eu", or "site=eu" if there is one model."""
        if self.is_only_model:
            return identity.group
        return self.model(identity) + ("" if identity.group == OVERALL else f": {identity.group}")

    def short(self, result: Result) -> str:
        """Name a result like `full`, without the slice's column names: "forest: eu"."""
        return self.full(result.identity._replace(group=slice_values(result)))

    def curve(self, identity: Identity) -> str:
        """Name a result's curve in a legend."""
        return self.full(identity) if self._is_sliced else self.model(identity)

    def _baseline_column(self, table: ResultTable) -> str:
        """Return the baseline's description without " in FILE" and what follows it."""
        return (table.provenance.baseline or "").partition(f" in {self._baseline_file}")[0]

    def baseline(self, table: ResultTable) -> str:
        """Name what the table's results are compared with: "score in old.csv"."""
        description, column = table.provenance.baseline or "", self._baseline_column(table)
        file = self._baseline_file
        if file is None or description == column:
            return self.column(description)
        remark = description.removeprefix(f"{column} in {file}")
        if file in self._file_names:
            return self.file(file) + remark
        if column in self._column_names and column != table.identity.score:
            return self.column(column) + remark
        return description

    def baseline_curve(self, result: Result) -> str:
        """Name the curve of a result's baseline in a legend: "Baseline, score in old.csv"."""
        name = f"Baseline, {self.baseline(result.table).removesuffix(', unpaired')}"
        is_slice_or_class = result.is_slice or result.provenance.is_in_class_set
        return f"{name} ({self.full(result.identity)})" if is_slice_or_class else name


def slice_values(result: Result) -> str:
    """Return a slice's values without their column names: "eu, male"."""
    groups = result.table.groups
    if not isinstance(groups, SliceNames):
        return result.identity.group
    return ", ".join(cell or MISSING_TITLE for cell in groups.cells(result.row))


def apply_presentation(evaluation: Evaluation, presentation: Presentation) -> Evaluation:
    """Return the evaluation with these options set, warning of each --name that matches nothing."""
    evaluation = evaluation._replace(presentation=presentation)
    if presentation.name and evaluation.results:
        evaluation.warnings.extend(Titles.of(evaluation).warnings)
    return evaluation


def _disambiguate(new_names: dict[str, str], originals: list[str]) -> dict[str, str]:
    """Add the original to each new name that is not unique: "Forest (rf_prob)"."""
    uses = Counter(new_names.get(original, original) for original in originals)
    return {
        original: f"{text} ({original})" if uses[text] > 1 else text
        for original, text in new_names.items()
    }


def _find_columns(target: str, columns: list[str]) -> list[str]:
    """Return the column named `target`, or else all that match it in another letter case."""
    matches = [column for column in columns if column.casefold() == target.casefold()]
    return [target] if target in matches else matches


def _shorten_paths(paths: list[str]) -> list[str]:
    """Strip the leading and trailing parts and the extension that all the paths share."""
    split_paths = [re.split(r"[/\\]" if os.sep == "\\" else "/", path) for path in paths]
    while min(map(len, split_paths)) > 1 and len({parts[0] for parts in split_paths}) == 1:
        split_paths = [parts[1:] for parts in split_paths]
    while min(map(len, split_paths)) > 1 and len({parts[-1] for parts in split_paths}) == 1:
        split_paths = [parts[:-1] for parts in split_paths]
    names = ["/".join(parts) for parts in split_paths]
    extensions = {os.path.splitext(name)[1] for name in names}
    # A dot before a digit, as in lr0.01, starts no extension.
    if len(extensions) == 1 and not any(character.isdigit() for character in min(extensions)[:2]):
        names = [os.path.splitext(name)[0] for name in names]
    return names if all(names) and len(set(names)) == len(names) else paths
