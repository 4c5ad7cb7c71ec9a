"""Differential fuzzing: random graphs and calls, run on LangGraph and on the engine."""
