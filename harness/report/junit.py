"""The report as JUnit XML: a test case for each scenario."""

from __future__ import annotations

from xml.etree import ElementTree

from harness.report.model import Divergence, Report
from harness.report.text import printable
from harness.verdict import Status

_CANDIDATES_FAULT = (
    Status.DIVERGED,
    Status.REFUSED,
    Status.OVER_BUDGET,
)  # anything else gave no verdict, which is an error


def render(report: Report) -> str:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="agno-port", timestamp=report.created_at)
    for result in report.scenarios:
        case = ElementTree.SubElement(suite, "testcase", classname="agno-port", name=printable(result.title))
        if result.status is not Status.PARITY:
            tag = "failure" if result.status in _CANDIDATES_FAULT else "error"
            lines = _lines(result.divergence or Divergence("; ".join(result.budgets_missed) or result.status))
            problem = ElementTree.SubElement(case, tag, type=result.status.value, message=lines[0])
            problem.text = "\n".join(lines)
    suite.set("tests", str(len(report.scenarios)))
    suite.set("failures", str(len(suite.findall("*/failure"))))
    suite.set("errors", str(len(suite.findall("*/error"))))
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
