"""The JUnit XML report: a test case for each check, and for each file that could not be scored."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.result import Result
from rocpr_cli.render.common.formatting import check_value
from rocpr_cli.support.prose import printable

_CASES_PER_CHUNK = 200


def render(evaluation: Evaluation, digits: int) -> Iterator[str]:
    """Yield the XML in chunks. With no gates, each result is a passing test case."""
    errors = len(evaluation.errors)
    tests = errors + len(evaluation.checks or evaluation.results)
    counts = f'tests="{tests}" failures="{evaluation.checks.failures}" errors="{errors}"'
    yield (
        '<?xml version="1.0" encoding="utf-8"?>\n'
        f'<testsuites {counts} name="rocpr">\n'
        f'  <testsuite name="rocpr" {counts} skipped="0">'
    )
    cases = _cases(evaluation, digits)
    while chunk := list(islice(cases, _CASES_PER_CHUNK)):
        suite = Element("testsuite")
        suite.extend(chunk)
        indent(suite, level=1)
        yield (
            tostring(suite, "unicode").removeprefix("<testsuite>").removesuffix("\n  </testsuite>")
        )
    yield "\n  </testsuite>\n</testsuites>\n"


def _cases(evaluation: Evaluation, digits: int) -> Iterator[Element]:
    """Yield the test cases: the errors, and then the checks or else the results."""
    name_counts: Counter[str] = Counter()
    for error in evaluation.errors:
        message = printable(str(error))
        element = _case(error.file, f"read [{error.file}]", name_counts)
        SubElement(element, "error", message=message).text = message
        yield element
    if not evaluation.checks:  # CI systems take a report with no cases for a broken one
        for result in evaluation.results:
            yield _case(result.identity.file, f"scored [{_subject(result)}]", name_counts)
    # A name starts with its gate, so it can be forgotten after that gate's last check.
    checks_left: Counter[str] = Counter()
    for column in evaluation.checks.columns:
        checks_left[column.gate] += len(column.passed)
    counts_by_gate: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for check in evaluation.checks:
        name = f"{check.gate} [{_subject(check.result)}]"
        element = _case(check.result.identity.file, name, counts_by_gate[check.gate])
        outcome = printable(check.reason) or (
            f"{check.name}{'' if check.requirement else '.delta'} is {check_value(check, digits)}"
        )
        if check.passed:
            SubElement(element, "system-out").text = outcome
        else:
            SubElement(element, "failure", message=outcome).text = f"{check.gate} failed: {outcome}"
        yield element
        checks_left[check.gate] -= 1
        if not checks_left[check.gate]:
            del counts_by_gate[check.gate]


def _case(file: str, name: str, name_counts: Counter[str]) -> Element:
    """Return an empty test case, and count its name. GitLab drops repeats, so they are numbered."""
    name = printable(name)
    name_counts[name] += 1
    unique = name if name_counts[name] == 1 else f"{name} #{name_counts[name]}"
    # Jenkins takes what follows the last dot for the class, and the rest for its package.
    classname = f"rocpr.{printable(file).replace('.', '_')}"
    return Element("testcase", classname=classname, name=unique)


def _subject(result: Result) -> str:
    """Return the text that identifies a result in a test case's name."""
    file, score, group, class_name = result.identity
    if result.provenance.is_in_class_set:
        return f"{file}, {score}, {class_name}, {group}"
    return f"{file}, {score}, {group}"
