"""What the app's own code read from the clock and drew by chance, as a recording holds it."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass
class Readings:
    seed: int = 0
