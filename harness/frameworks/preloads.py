"""What a template process imports for the frameworks, ahead of the replays that fork from it."""

from __future__ import annotations

from harness.versions import has_langgraph

VARIABLES = ("LANGGRAPH_",)  # prefixes of those that these modules read as they are imported
# LangChain imports these only when it first needs them, which is in nearly every run.
_ON_THE_FIRST_CALL = (
    "langchain_core.tracers.context",
    "langchain_core.tracers.stdout",
    "langchain_core.messages.block_translators.langchain_v0",
)


def for_every_run() -> tuple[str, ...]:
    """None of these may import our engine, which patches LangGraph and so must stay out of a baseline."""
    return ("langgraph.graph", "langgraph.prebuilt", *_ON_THE_FIRST_CALL) if has_langgraph() else ()


def for_candidates() -> tuple[str, ...]:
    """Asking the engine for these imports it, so only the candidates' template may."""
    from agno_port import AgnoWorkflow, observing
    from agno_port.checkpoint import InMemorySaver

    lazy = (AgnoWorkflow.__module__, InMemorySaver.__module__)  # the adapter needs them in every run
    return (*lazy, *(observing.PORTING_MODULES if has_langgraph() else ()))
