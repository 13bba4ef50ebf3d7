"""The grammar of gates: `auc>=0.9` and `auc`, each perhaps followed by `on SCOPE`."""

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
    """A gate's text, with the `at` of the config file that holds it."""

    at: tuple[str, ...] = ()


class Requirement(NamedTuple):
    """A gate such as `auc>=0.9`. With no scope it checks every result."""

    name: Name
    operator: str
    bound: float
    scope: str = ""

    def __str__(self) -> str:
        bound = repr(self.bound).removesuffix(".0")
        return _scoped(f"{self.name}{self.operator}{bound}", self.scope)

    @property
    def checked(self) -> Name:
        return self.name

    def holds(self, value: Any) -> Any:
        """For one value, or for an array of them."""
        return COMPARE[self.operator](value, self.bound)


class RegressionGate(NamedTuple):
    """A measure that may not be clearly worse than its baseline."""

    name: Name
    scope: str = ""

    def __str__(self) -> str:
        return _scoped(str(self.name), self.scope)

    @property
    def checked(self) -> Name:
        return self.name.with_field("delta")


Gate = Requirement | RegressionGate


def _scoped(gate: str, scope: str) -> str:
    return f"{gate} on {scope}" if scope else gate


def _split_scope(typed: str) -> tuple[str, str]:
    gate, *rest = re.split(r"(?i)\s+on(?:\s+|$)", typed.strip(), maxsplit=1)
    if not rest or "=" in rest[0]:
        return gate, "".join(rest)
    if (scope := rest[0].lower()) not in _SCOPE_WORDS:
        advice = hint(scope, _SCOPE_WORDS) or (
            " Write all, slices, a slice such as site=eu, an average such as macro, or class=NAME."
        )
        raise UsageError(f"unknown scope {quote(rest[0])} in {quote(typed)}.{advice}")
    return gate, scope


def parse_requirement(typed: str, parser: NameParser) -> Requirement:
    gate, scope = _split_scope(typed)
    parts = re.fullmatch(r"([^<>]*[^<>=])(>=|<=|>|<)([^<>]+)", gate)
    bound = parse_real(parts[3]) if parts else None
    if parts is None or bound is None:
        raise UsageError(
            f"cannot read the gate {quote(typed)}; write NAME, then >=, >, <= or <, then a number,"
            " in quotes so that the shell leaves it alone: --require 'auc>=0.9'"
        )
    name = parser.name(parts[1])
    if name.about.kind == "identity":
        raise UsageError(f"{quote(typed)}: {name} is text, and a gate needs a number")
    least, most = name.limits
    if not least <= bound <= most:
        advice = f"; for a percentage, write {bound:g}%" if least <= bound / 100 <= most else ""
        raise UsageError(f"{quote(typed)}: {name} lies between {least:g} and {most:g}{advice}")
    return Requirement(name, parts[2], bound, scope)


def parse_regression_gates(typed: str, parser: NameParser) -> list[RegressionGate]:
    names, scope = _split_scope(typed)
    return [RegressionGate(name, scope) for name in parser.names([names])]
