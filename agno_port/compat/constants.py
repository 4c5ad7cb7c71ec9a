"""Tags and trigger names, spelled as LangGraph does: tracing tools and stored threads know them."""

from __future__ import annotations

from collections.abc import Iterable

TAG_HIDDEN = "langsmith:hidden"  # on work that trace viewers and `updates` leave out
TAG_NOSTREAM = "nostream"

# Why a task runs.
TRIGGERED = "__pregel_pull"
KEY_PREFIX = "__pregel_"  # in `configurable`; a node may import LangGraph when its config is built already
SENT = "__pregel_push"

PREVIOUS = "__previous__"  # the key in which an entrypoint saves a value for its next run

EDGE, JOIN = "branch:to:", "join:"


def edge_trigger(target: str) -> str:
    return f"{EDGE}{target}"


def join_trigger(sources: Iterable[str], target: str) -> str:
    return f"{JOIN}{'+'.join(sources)}:{target}"
