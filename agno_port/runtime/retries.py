"""Whether a failed attempt is tried again, and after how long."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from typing import Any


async def pause_before_retry(
    policies: Sequence[Any], error: Exception, attempt: int, *, is_async: bool
) -> bool:
    """Wait and return True, or return False at once. The first policy that covers the error rules."""
    policy = next((policy for policy in policies if _covers(policy.retry_on, error)), None)
    if policy is None or attempt >= policy.max_attempts:
        return False
    seconds = min(policy.max_interval, policy.initial_interval * policy.backoff_factor ** (attempt - 1))
    if policy.jitter:
        seconds += os.urandom(1)[0] / 256  # not from `random`, whose sequence is the app's
    if is_async:
        import asyncio

        await asyncio.sleep(seconds)
    else:
        time.sleep(seconds)
    return True


def _covers(retry_on: Any, error: Exception) -> bool:
    if isinstance(retry_on, Sequence):
        return isinstance(error, tuple(retry_on))
    if isinstance(retry_on, type) and issubclass(retry_on, Exception):
        return isinstance(error, retry_on)
    if callable(retry_on):
        return bool(retry_on(error))
    raise TypeError("retry_on must be an Exception class, a sequence of them, or a function")
