"""Running graphs that were built with LangGraph."""
