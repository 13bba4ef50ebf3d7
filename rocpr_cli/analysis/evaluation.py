"""The outcome of a whole run, from which every output is rendered."""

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
    """The results, gate checks, warnings and errors of a run, as `pipeline.run` returns them.

    Attributes
    ----------
    plan : EvaluationPlan
        What was computed.
    results : Results
        The results of every data set that was scored.
    checks : Checks
        The outcome of each gate on each result.
    warnings : list of Diagnostic
        Warnings about the input, the values and the options.
    errors : list of InputError
        One for each file that could not be scored.
    presentation : Presentation
        Options that affect only how the results are displayed.

    Examples
    --------
    >>> from rocpr_cli import evaluate
    >>> report = evaluate([1, 0, 1, 0], [0.9, 0.6, 0.5, 0.1], require="auc>=0.9")
    >>> evaluation = report._evaluation
    >>> len(evaluation.results), evaluation.checks.failures, evaluation.passed
    (1, 1, False)
    """

    plan: EvaluationPlan
    results: Results
    checks: Checks
    warnings: list[Diagnostic]
    errors: list[InputError]
    presentation: Presentation = Presentation()

    @classmethod
    def from_error(cls, plan: EvaluationPlan, error: InputError) -> "Evaluation":
        """Return an evaluation with no results, so that outputs can still report `error`."""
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
        """Whether every file was scored and every gate held."""
        return not self.errors and not self.checks.failures
