"""The engine beside LangGraph, real Agno and a bare loop. Each side does the same work, and is checked."""
