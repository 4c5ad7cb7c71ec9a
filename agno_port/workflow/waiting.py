"""Seeing work through that must not be left half done."""

from __future__ import annotations

import asyncio
from typing import Any


async def waited_out(task: asyncio.Future[Any]) -> None:
    """Even if cancelled meanwhile, as anyio does at every await."""
    cancellation = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation is not None:
        raise cancellation
