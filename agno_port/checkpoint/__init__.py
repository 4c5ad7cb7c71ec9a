"""Savers, which keep a thread's checkpoints between runs."""

from agno_port.checkpoint.memory import InMemorySaver

MemorySaver = InMemorySaver

__all__ = ["InMemorySaver", "MemorySaver"]
