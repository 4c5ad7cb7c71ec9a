"""Putting a tape between the app and the outside world."""

from __future__ import annotations

from harness.replay import (
    agno_telemetry,
    completions,
    effects,
    embeddings,
    http,
    models,
    native,
    native_files,
    network,
    tools,
)
from harness.replay.player import Player
from harness.replay.recorder import Recorder


def install(tape: Recorder | Player) -> network.Guard:
    agno_telemetry.switch_off()
    guard = network.Guard(tape, is_offline=isinstance(tape, Player))
    guard.install()
    native.install(guard)
    native_files.install(guard)
    http.install(tape, guard)
    for seam in (models, completions, embeddings, tools):
        seam.install(tape)
    if isinstance(tape, Recorder):
        effects.watch(tape)
    return guard
