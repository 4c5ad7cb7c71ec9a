"""What went wrong in a replay.

A replay fails from its ledger and never from an exception alone: apps swallow exceptions, and two
engines that fail alike would look equal.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from harness.formats.trace import Place
from harness.values.frozen import Frozen


@dataclass
class Problem:
    """An entry in the ledger."""

    kind: Literal["missed", "blocked", "unused", "uncaptured", "changed", "unverified"]
    place: Place
    summary: str
    request: Frozen = None  # for a miss: what was asked, and the nearest thing that was recorded
    nearest: Frozen = None
    capture: str | None = None  # the MODULE:FUNCTION whose capture would record the call
    part: str = "request"  # what `request` and `nearest` are
    call: str | None = None  # whose body is unverified, as `named` gives it


class ReplayError(Exception):
    """Raised into the app in place of an answer. The ledger has the entry, whether or not it is caught."""
