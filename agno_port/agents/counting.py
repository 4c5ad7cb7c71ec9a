"""What this package reports to the metrics. A label is a name that the app declared, or `UNKNOWN`."""

from __future__ import annotations

from agno_port import metrics

# A model can make up any number of names, and each label costs memory for good.
UNKNOWN = "(unknown)"


def tool_error(tool: str, kind: str) -> None:
    if metrics.active:
        metrics.active.tool_errors.labels(tool, kind).inc()


def handoff(source: str, target: str, outcome: str) -> None:
    if metrics.active:
        metrics.active.handoffs.labels(source, target, outcome).inc()


def agent_error(source: str, target: str, kind: str) -> None:
    if metrics.active:
        metrics.active.agent_errors.labels(source, target, kind).inc()
