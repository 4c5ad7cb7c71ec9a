"""The judge: records a LangGraph app, replays it on two engines and compares every node."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.testing.assertions import aassert_parity, assert_parity, assert_parity_for_all
    from harness.values.differences import Difference, differences

__all__ = ["Difference", "aassert_parity", "assert_parity", "assert_parity_for_all", "differences"]

# These load on first use, so that `agno-port --help` does not pay for them.
_LAZY = {
    "Difference": "harness.values.differences",
    "differences": "harness.values.differences",
    "aassert_parity": "harness.testing.assertions",
    "assert_parity": "harness.testing.assertions",
    "assert_parity_for_all": "harness.testing.assertions",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
