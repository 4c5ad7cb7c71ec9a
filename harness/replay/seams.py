"""Putting a tape between the app and the outside world."""

from __future__ import annotations

from harness.replay import models, network, tools
from harness.replay.player import Player
from harness.replay.recorder import Recorder


def install(tape: Recorder | Player) -> None:
    if isinstance(tape, Player):
        network.block(tape)
    models.install(tape)
    tools.install(tape)
