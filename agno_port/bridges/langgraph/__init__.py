"""Running graphs that were built with LangGraph."""

from agno_port.bridges.langgraph.porting import port, takeover

__all__ = ["port", "takeover"]
