"""Gates, the checks that decide the exit status, and their parsers.

--require takes a bound (`auc>=0.9`) and --no-regression a measure (`auc`). Either may end in
`on SCOPE`, which limits the results that it checks. `analysis/gates.py` evaluates them.
"""

import re
from typing import Any, NamedTuple

from rocpr_cli.request.conditions import COMPARE
from rocpr_cli.request.measures import AVERAGES
from rocpr_cli.request.names import Name, NameParser
from rocpr_cli.request.points import parse_real
from rocpr_cli.support.errors import UsageError
from rocpr_cli.support.prose import hint, quote

OVERALL, SLICES = "all", "slices"
_SCOPE_WORDS = (OVERALL, SLICES, *AVERAGES)


class StoredGate(str):
    """The text of a gate from a config file. `at` holds that file's --at values."""

    at: tuple[str, ...] = ()


class Requirement(NamedTuple):
    """A --require gate, such as `auc>=0.9`. With no scope it checks every result."""

    name: Name
    operator: str
    bound: float
    scope: str = ""

    def __str__(self) -> str:
        bound = repr(self.bound).removesuffix(".0")
        return _with_scope(f"{self.name}{self.operator}{bound}", self.scope)

    @property
    def checked(self) -> Name:
        """The name of the value that the gate looks at."""
        return self.name

    def holds(self, value: Any) -> Any:
        """Return whether a value meets the bound; for an array, element by element."""
        return COMPARE[self.operator](value, self.bound)


class RegressionGate(NamedTuple):
    """A --no-regression gate, which fails if a measure is significantly worse than its baseline."""

    name: Name
    scope: str = ""

    def __str__(self) -> str:
        return _with_scope(str(self.name), self.scope)

    @property
    def checked(self) -> Name:
        """The name of the value that the gate looks at: the difference from the baseline."""
        return self.name.with_field("delta")


Gate = Requirement | RegressionGate


def parse_requirement(typed: str, parser: NameParser) -> Requirement:
    """Parse one --require, refusing a bound outside the measure's range."""
    gate, scope = _split_scope(typed)
    match = re.fullmatch(r"([^<>]*[^<>=])(>=|<=|>|<)([^<>]+)", gate)
    bound = parse_real(match[3]) if match else None
    if match is None or bound is None:
        raise UsageError(
            f"cannot read the gate {quote(typed)}; write NAME, then >=, >, <= or <, then a number,"
            " in quotes so that the shell leaves it alone: --require 'auc>=0.9'"
        )
    name = parser.name(match[1])
    if name.definition.kind == "identity":
        raise UsageError(f"{quote(typed)}: {name} is text, and a gate needs a number")
    minimum, maximum = name.limits
    if not minimum <= bound <= maximum:
        advice = (
            f"; for a percentage, write {bound:g}%" if minimum <= bound / 100 <= maximum else ""
        )
        raise UsageError(f"{quote(typed)}: {name} lies between {minimum:g} and {maximum:g}{advice}")
    return Requirement(name, match[2], bound, scope)


def parse_regression_gates(typed: str, parser: NameParser) -> list[RegressionGate]:
    """Parse one --no-regression, which may list several measures with commas."""
    names, scope = _split_scope(typed)
    return [RegressionGate(name, scope) for name in parser.names([names])]


def _split_scope(typed: str) -> tuple[str, str]:
    """Split `GATE on SCOPE` into its two parts. The scope is "" if there is none."""
    gate, *rest = re.split(r"(?i)\s+on(?:\s+|$)", typed.strip(), maxsplit=1)
    if not rest or "=" in rest[0]:
        return gate, "".join(rest)
    if (scope := rest[0].lower()) not in _SCOPE_WORDS:
        advice = hint(scope, _SCOPE_WORDS) or (
            " Write all, slices, a slice such as site=eu, an average such as macro, or class=NAME."
        )
        raise UsageError(f"unknown scope {quote(rest[0])} in {quote(typed)}.{advice}")
    return gate, scope


def _with_scope(gate: str, scope: str) -> str:
    return f"{gate} on {scope}" if scope else gate
