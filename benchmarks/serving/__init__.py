"""The work that servers do, on LangGraph and on our engine, each small and large."""
