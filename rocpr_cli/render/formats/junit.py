"""The JUnit XML report: a test case for each check, and for each file that could not be scored."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.result import Result
from rocpr_cli.render.common.formatting import check_value
from rocpr_cli.support.prose import printable


def render(evaluation: Evaluation, digits: int) -> str:
    """Return the XML. With no gates, each result is a passing test case."""
    suite = Element("testsuite", name="rocpr")
    name_counts: Counter[str] = Counter()

    def add_case(file: str, name: str) -> Element:
        name = printable(name)
        name_counts[name] += 1
        unique = (
            name if name_counts[name] == 1 else f"{name} #{name_counts[name]}"
        )  # GitLab drops repeats
        # Jenkins takes what follows the last dot for the class, and the rest for its package.
        classname = f"rocpr.{printable(file).replace('.', '_')}"
        return SubElement(suite, "testcase", classname=classname, name=unique)

    for error in evaluation.errors:
        message = printable(str(error))
        element = add_case(error.file, f"read [{error.file}]")
        SubElement(element, "error", message=message).text = message
    for check in evaluation.checks:
        element = add_case(check.result.identity.file, f"{check.gate} [{_subject(check.result)}]")
        outcome = printable(check.reason) or (
            f"{check.name}{'' if check.requirement else '.delta'} is {check_value(check, digits)}"
        )
        if check.passed:
            SubElement(element, "system-out").text = outcome
        else:
            SubElement(element, "failure", message=outcome).text = f"{check.gate} failed: {outcome}"
    if not evaluation.checks:  # CI systems take a report with no cases for a broken one
        for result in evaluation.results:
            add_case(result.identity.file, f"scored [{_subject(result)}]")
    counts = {
        "tests": str(len(suite)),
        "failures": str(evaluation.checks.failures),
        "errors": str(len(evaluation.errors)),
    }
    suite.attrib.update(counts, skipped="0")
    root = Element("testsuites", counts, name="rocpr")
    root.append(suite)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'


def _subject(result: Result) -> str:
    """Return the text that identifies a result in a test case's name."""
    file, score, group, class_name = result.identity
    if result.provenance.is_in_class_set:
        return f"{file}, {score}, {class_name}, {group}"
    return f"{file}, {score}, {group}"
