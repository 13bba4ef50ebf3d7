"""A truth or baseline file, which is read once however many files are matched with it."""

from rocpr_cli.inputs.detect import vocabulary
from rocpr_cli.inputs.detect.columns import BASELINE, Sample, fits_pattern, match_column
from rocpr_cli.inputs.join.sections import Sections
from rocpr_cli.inputs.revisions import Assumptions
from rocpr_cli.inputs.tables.block import ColumnRequest
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.request.settings import Settings


class JoinedFile:
    """Keeps a file's rows, and the assumptions they were read under, for a whole batch."""

    def __init__(self, opened: Table, file_role: str) -> None:
        self._opened = opened
        self.file_role = file_role
        self.assumptions = Assumptions()
        self.table = opened
        self.rows: Sections | None = None
        self.is_shared = True  # by several data sets

    def __getstate__(self) -> dict[str, object]:
        """Another process reads the rows for itself, as they may be in a scratch file."""
        return vars(self) | {"rows": None}

    def lend(self) -> Sections:
        """The rows, which it has read. They are given up unless another data set will want them."""
        rows = self.rows
        assert rows is not None
        if not self.is_shared:
            self.rows = None
        return rows._replace(is_shared=self.is_shared)

    def assume(self, assumptions: Assumptions) -> None:
        """The rows are dropped only if something new is known of this very file."""
        own = assumptions.about(self.file_role, [file.title for file in self._opened.files])
        if own != self.assumptions:
            self.assumptions = own
            self.table = self._opened.assuming(own, self.file_role)
            self.rows = None

    def request(self, settings: Settings) -> ColumnRequest:
        """Every column that some prediction file could call for."""
        table = self.table
        sample = Sample(table)
        named = {match_column(table, name) for name in settings.role_columns}
        is_baseline = self.file_role == BASELINE
        numbers = [column for column in table.columns if is_baseline and sample.is_numeric(column)]
        text = [
            column
            for column in table.columns
            if column in named
            or vocabulary.label_rank(column)
            or sample.is_classlike(column)
            or fits_pattern(column, settings.label or "")
            or (
                is_baseline
                and column not in numbers
                and (not settings.id or sample.has_numbers(column))
            )
            or (is_baseline and (vocabulary.is_id(column) or not table.has_header))
        ]
        return ColumnRequest(numbers=tuple(numbers), text=tuple(text))
