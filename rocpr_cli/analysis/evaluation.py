"""Everything that a run found."""

from typing import NamedTuple

from rocpr_cli.analysis.gates import Checks
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.result import Results
from rocpr_cli.request.names import Name
from rocpr_cli.request.outputs import Presentation
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.diagnostics import Diagnostic
from rocpr_cli.support.errors import InputError


class Evaluation(NamedTuple):
    """What every output is made from. `errors` are the files of a batch that were not scored."""

    plan: EvaluationPlan
    results: Results
    checks: Checks
    warnings: list[Diagnostic]
    errors: list[InputError]
    presentation: Presentation = Presentation()

    @classmethod
    def of_failure(cls, plan: EvaluationPlan, error: InputError) -> "Evaluation":
        return cls(plan, Results([]), Checks([]), [], [error])

    @property
    def settings(self) -> Settings:
        return self.plan.settings

    @property
    def names(self) -> tuple[Name, ...]:
        """The columns of a full report; empty if only --print was computed."""
        plan = self.plan
        is_asked = any(name in plan.asked for name in plan.whole_model_columns)
        if is_asked or self.results.whole_models:
            return plan.columns + plan.whole_model_columns
        return plan.columns

    @property
    def passed(self) -> bool:
        return not self.errors and not self.checks.failures
