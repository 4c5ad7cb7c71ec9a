"""What a template process imports for the frameworks, ahead of the replays that fork from it."""

from __future__ import annotations

from harness.versions import has_langgraph

VARIABLES = ("LANGGRAPH_",)  # prefixes of those that these modules read as they are imported


def for_every_run() -> tuple[str, ...]:
    """None of these may import our engine, which patches LangGraph and so must stay out of a baseline."""
    return ("langgraph.graph", "langgraph.prebuilt") if has_langgraph() else ()


def for_candidates() -> tuple[str, ...]:
    bridge = ("agno_port.bridges.langgraph.porting", "agno_port.bridges.langgraph.savers")
    return ("agno_port", *(bridge if has_langgraph() else ()))
