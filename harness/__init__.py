"""The judge: records a LangGraph app, replays it on two engines and compares every node."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.compare.differences import Difference, differences

__all__ = ["Difference", "differences"]


def __getattr__(name: str) -> Any:
    """On first use, so that `agno-port --help` does not pay for them."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from harness.compare import differences

    return getattr(differences, name)
