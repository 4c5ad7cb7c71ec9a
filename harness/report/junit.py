"""The report as JUnit XML: a test case for each verdict."""

from __future__ import annotations

from collections.abc import Sequence
from xml.etree import ElementTree

from harness.check.verdict import Status
from harness.report.model import Divergence, Report
from harness.report.text import printable

# Anything else gave no verdict, which is an error.
_CANDIDATES_FAULT = (Status.DIVERGED, Status.REFUSED, Status.OVER_BUDGET)


def render(report: Report, seconds: Sequence[float] = ()) -> str:
    """`seconds` are each verdict's. They are not in the model, so that equal checks give equal JSON."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="agno-port", timestamp=report.created_at)
    for result, taken in zip(report.scenarios, seconds or [0] * len(report.scenarios), strict=True):
        case = ElementTree.SubElement(suite, "testcase", classname="agno-port", name=printable(result.title))
        case.set("time", f"{taken:.3f}")
        if result.status is not Status.PARITY:
            tag = "failure" if result.status in _CANDIDATES_FAULT else "error"
            lines = _lines(result.divergence or Divergence("; ".join(result.budgets_missed) or result.status))
            message = lines[0].partition("\n")[0]
            problem = ElementTree.SubElement(case, tag, type=result.status.value, message=message)
            problem.text = "\n".join(lines)
    suite.set("tests", str(len(report.scenarios)))
    suite.set("failures", str(len(suite.findall("*/failure"))))
    suite.set("errors", str(len(suite.findall("*/error"))))
    suite.set("time", f"{sum(seconds):.3f}")
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _lines(found: Divergence) -> list[str]:
    step = "" if found.step is None else f"step {found.step}, "
    lines = [(f"{step}node {found.node}: " if found.node else "") + found.summary]
    if found.path is not None:
        lines += [
            f"path: {found.path}",
            f"{found.expected_from}: {found.expected}",
            f"{found.actual_from}: {found.actual}",
        ]
    return [printable(line) for line in (*lines, *found.details)]
