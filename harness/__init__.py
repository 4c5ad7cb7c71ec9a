"""The judge: records a LangGraph app, replays it on two engines and compares every node."""

from harness.compare.differences import Difference, differences

__all__ = ["Difference", "differences"]
