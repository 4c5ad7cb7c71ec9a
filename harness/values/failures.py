"""What a trace keeps of an exception, to be compared."""

from __future__ import annotations

import dis
from collections.abc import Callable

from harness.frameworks.names import GRAPH_PACKAGES
from harness.values.frozen import Frozen


def describe(error: BaseException) -> Frozen:
    """What a trace keeps. Each engine words its own errors, so their text is a note, not the message."""
    text = {"engine_says" if is_raised_by_an_engine(error) else "message": printed(error)}
    return {"raises": type(error).__name__, **text}


def printed(value: object, way: Callable[[object], str] = str) -> str:
    """The app's own `__str__` may fail, and the app need never have called it."""
    try:
        return way(value)
    except Exception:
        return f"<{type(value).__name__} that cannot be printed>"


def is_raised_by_an_engine(error: BaseException) -> bool:
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is None:
        return False
    package = last.tb_frame.f_globals.get("__name__", "").partition(".")[0]
    # A builtin reducer that fails also ends in an engine frame, but not at a `raise`.
    return (
        package in GRAPH_PACKAGES
        and dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    )
