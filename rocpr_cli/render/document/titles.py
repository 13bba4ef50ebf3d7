"""Short names that tell the results of one report apart, and the names given by `--name`."""

import os
import re
from collections import Counter
from collections.abc import Sequence

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.result import Identity, Result, ResultTable
from rocpr_cli.inputs.rows.slices import SliceNames
from rocpr_cli.request.gates import OVERALL
from rocpr_cli.request.outputs import Presentation
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import listing, quote


class Titles:
    """Names a result by just those of its file, score, class and slice that vary in the report.

    `namings` are the values of --name, and `baseline_file` is that of --baseline.
    """

    def __init__(
        self,
        tables: Sequence[ResultTable],
        namings: Sequence[str] = (),
        baseline_file: str | None = None,
    ) -> None:
        files = list(dict.fromkeys(table.identity.file for table in tables))
        self.files = dict(zip(files, _shorten(files), strict=True)) if len(files) > 1 else {}
        self.by_class = {t.identity.file for t in tables if t.provenance.is_one_of_classes}
        models = {
            (table.identity.file, table.identity.score)
            for table in tables
            if not table.provenance.is_one_of_classes or table.is_average
        }
        self.names_scores = len(models) > len(files) or not (self.files or self.by_class)
        self.is_only_model = sum(not table.is_slices for table in tables) == 1
        self.is_sliced = any(table.is_slices for table in tables)
        self._averages = {table.identity.score for table in tables if table.is_average}
        self._baseline_file = baseline_file
        self._file_names: dict[str, str] = {}
        self._column_names: dict[str, str] = {}
        self.warnings: list[Diagnostic] = []
        if namings:
            self._take(namings, tables, files)

    @classmethod
    def of(cls, evaluation: Evaluation) -> "Titles":
        """For people."""
        namings = evaluation.presentation.name
        return cls(evaluation.results.tables, namings, evaluation.settings.baseline)

    def _take(
        self, namings: Sequence[str], tables: Sequence[ResultTable], files: list[str]
    ) -> None:
        scores = (table.identity.score for table in tables)
        rivals = (self._baseline_column(table) for table in tables if table.provenance.baseline)
        columns = list(dict.fromkeys((*scores, *rivals)))
        files = list(dict.fromkeys((*files, *filter(None, [self._baseline_file]))))
        for naming in namings:
            # Either side may hold an = too, so each is tried, from the longest name.
            for equals in reversed(list(re.finditer("=", naming))):
                typed, text = naming[: equals.start()].strip(), naming[equals.end() :].strip()
                if found := _columns_called(typed, columns):
                    self._column_names |= dict.fromkeys(found, text)
                    break
                if found := self._files_called(typed, files):
                    self._file_names[found[0]] = text
                    break
            else:
                reason = f"it names none of {listing(map(quote, (*columns, *files)), 6)}"
                option = f"--name {quote(naming)}"
                self.warnings.append(diagnose("unused_option", option=option, reason=reason))
        self._column_names = _told_apart(self._column_names, columns)
        self._file_names = _told_apart(self._file_names, files)
        self.files = {file: self._file_names.get(file, short) for file, short in self.files.items()}

    def _files_called(self, typed: str, files: list[str]) -> list[str]:
        """By its path, or as a table shows it, or by its last part; but never two at once."""
        for is_it in (
            lambda file: os.path.normpath(file) == os.path.normpath(typed),
            lambda file: typed in (self.files.get(file), self.file(file)),
            lambda file: typed in (last := os.path.basename(file), os.path.splitext(last)[0]),
        ):
            if len(found := list(filter(is_it, files))) == 1:
                return found
        return []

    def file(self, file: str) -> str:
        return self._file_names.get(file, "stdin" if file == "-" else file)

    def column(self, column: str) -> str:
        return self._column_names.get(column, column)

    def model(self, identity: Identity) -> str:
        file, score, _, class_name = identity
        is_named = score in self._column_names
        if file in self.by_class and is_named and score not in self._averages:
            class_name = self.column(score)
        if self.is_only_model and not is_named and file in self._file_names:
            return self.file(file)
        parts = [self.files.get(file, "")]
        parts.append(self.column(score) if self.names_scores else "")
        parts.append(class_name if file in self.by_class else "")
        return ": ".join(filter(None, parts)) or self.column(score)

    def whole_model(self, identity: Identity) -> str:
        """From one of its averages."""
        return self.model(identity).rpartition(": ")[0]

    def full(self, identity: Identity) -> str:
        if self.is_only_model:
            return identity.group
        return self.model(identity) + ("" if identity.group == OVERALL else f": {identity.group}")

    def short(self, result: Result) -> str:
        """In full, but for the `column=` that every slice repeats."""
        return self.full(result.identity._replace(group=slice_values(result)))

    def curve(self, identity: Identity) -> str:
        return self.full(identity) if self.is_sliced else self.model(identity)

    def _baseline_column(self, table: ResultTable) -> str:
        return (table.provenance.baseline or "").partition(f" in {self._baseline_file}")[0]

    def baseline(self, table: ResultTable) -> str:
        """What the table's results are compared with."""
        whole, column = table.provenance.baseline or "", self._baseline_column(table)
        file = self._baseline_file
        if file is None or whole == column:
            return self.column(whole)
        remark = whole.removeprefix(f"{column} in {file}")
        if file in self._file_names:
            return self.file(file) + remark
        if column in self._column_names and column != table.identity.score:
            return self.column(column) + remark
        return whole

    def baseline_curve(self, result: Result) -> str:
        """The name of the curve that a result's is compared with."""
        name = f"Baseline, {self.baseline(result.table).removesuffix(', unpaired')}"
        is_part = result.is_slice or result.provenance.is_one_of_classes
        return f"{name} ({self.full(result.identity)})" if is_part else name


def slice_values(result: Result) -> str:
    groups = result.table.groups
    if not isinstance(groups, SliceNames):
        return result.identity.group
    return ", ".join(cell or "(missing)" for cell in groups.cells(result.row))


def _told_apart(names: dict[str, str], every: list[str]) -> dict[str, str]:
    """A name that two would share keeps the real one beside it."""
    uses = Counter(names.get(real, real) for real in every)
    return {real: f"{text} ({real})" if uses[text] > 1 else text for real, text in names.items()}


def _columns_called(typed: str, columns: list[str]) -> list[str]:
    alike = [column for column in columns if column.casefold() == typed.casefold()]
    return [typed] if typed in alike else alike


def _shorten(paths: list[str]) -> list[str]:
    """Without the folders and the extension that all of them share."""
    parts = [re.split(r"[/\\]" if os.sep == "\\" else "/", path) for path in paths]
    while min(map(len, parts)) > 1 and len({part[0] for part in parts}) == 1:
        parts = [part[1:] for part in parts]
    while min(map(len, parts)) > 1 and len({part[-1] for part in parts}) == 1:
        parts = [part[:-1] for part in parts]
    names = ["/".join(part) for part in parts]
    endings = {os.path.splitext(name)[1] for name in names}
    if len(endings) == 1 and not any(character.isdigit() for character in min(endings)[:2]):
        names = [os.path.splitext(name)[0] for name in names]
    return names if all(names) and len(set(names)) == len(names) else paths


def presented(evaluation: Evaluation, presentation: Presentation) -> Evaluation:
    """With its title and names, and a warning for each name that nothing takes."""
    evaluation = evaluation._replace(presentation=presentation)
    if presentation.name and evaluation.results:
        evaluation.warnings.extend(Titles.of(evaluation).warnings)
    return evaluation
