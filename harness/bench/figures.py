"""What measuring gives. These classes are part of the stored report format."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


class CannotMeasure(Exception):
    """The message is shown in place of the figure."""


@dataclass
class Latency:
    """Seconds for one replayed run."""

    median: float
    lower_quartile: float
    upper_quartile: float
    rounds: int


@dataclass
class Figures:
    """One side's. Each figure that is missing has its cause beside it."""

    failure: str | None = None  # why there is no figure at all
    timed: Literal["graph run", "whole call"] | None = None
    latency: Latency | None = None
    call_seconds: float | None = None  # how long the live run waited for the calls of one timed run
    peak_bytes: int | None = None
    peak_failure: str | None = None
    imported_bytes: int | None = None
    imported_failure: str | None = None


@dataclass
class Measurement:
    baseline: Figures
    candidate: Figures
