"""Noting where a replay makes each recorded call."""

from __future__ import annotations

from harness.engines.job import Made
from harness.replay.player import Player
from harness.replay.recording import Call
from harness.replay.tape import Request


def watch(player: Player, made: list[Made]) -> None:
    # The player hands out a copy of the recorded call, which shares its place.
    positions = {id(call.place): position for position, call in enumerate(player.calls)}
    open_call = player.open

    def open_and_note(request: Request) -> tuple[Call, bool]:
        call, is_live = open_call(request)
        made.append(Made(positions[id(call.place)], player.locate()))
        return call, is_live

    player.open = open_and_note  # type: ignore[method-assign]
