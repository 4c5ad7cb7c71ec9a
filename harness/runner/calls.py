"""Noting where a replay makes each recorded call."""

from __future__ import annotations

from harness.capture.player import Player
from harness.capture.tape import Request
from harness.formats.outcome import Made
from harness.formats.recording import Call


def watch(player: Player, made: list[Made]) -> None:
    # The player hands out a copy of the recorded call, which shares its place.
    positions = {id(call.place): position for position, call in enumerate(player.calls)}
    open_call = player.open

    def open_and_note(request: Request) -> tuple[Call, bool]:
        call, is_live = open_call(request)
        made.append(Made(positions[id(call.place)], player.locate()))
        return call, is_live

    player.open = open_and_note  # type: ignore[method-assign]
