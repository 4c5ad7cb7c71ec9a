"""Code that serves both `invoke` and `ainvoke` is written once, as coroutines.

In a sync run they await only each other and never suspend, so `run_sync` can run them with no loop.
"""

from __future__ import annotations

from collections.abc import Coroutine
from typing import Any, TypeVar

Result = TypeVar("Result")


def run_sync(coroutine: Coroutine[Any, Any, Result]) -> Result:
    """Run a coroutine that never suspends to its end."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        result: Result = done.value
        return result
    coroutine.close()
    raise RuntimeError("a sync run tried to wait for the event loop")


async def call(is_async: bool, owner: Any, method: str, /, *args: Any, **kwargs: Any) -> Any:
    """`owner.method(...)`, or in an async run `await owner.amethod(...)`."""
    if is_async:
        return await getattr(owner, f"a{method}")(*args, **kwargs)
    return getattr(owner, method)(*args, **kwargs)


async def maybe_await(is_async: bool, value: Any) -> Any:
    """`value`, which in an async run has to be awaited first."""
    return await value if is_async else value
