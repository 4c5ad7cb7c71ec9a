"""Keys that the engine computes for each node instead of storing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any


class Managed:
    def __init__(self, from_steps_left: Callable[[int], Any]) -> None:
        self.from_steps_left = from_steps_left


REMAINING_STEPS = Managed(lambda left: left)
IS_LAST_STEP = Managed(lambda left: left == 1)

RemainingSteps = Annotated[int, REMAINING_STEPS]
IsLastStep = Annotated[bool, IS_LAST_STEP]
