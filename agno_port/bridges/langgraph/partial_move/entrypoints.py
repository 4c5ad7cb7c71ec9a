"""Our `entrypoint.final` is LangGraph's from now on, since its `@entrypoint` would return ours unopened."""

from langgraph.func import entrypoint

from agno_port import functional

functional.entrypoint.final = entrypoint.final  # type: ignore[misc, assignment]
