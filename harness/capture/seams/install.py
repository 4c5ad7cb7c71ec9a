"""Putting a tape between the app and the outside world."""

from __future__ import annotations

from concurrent.futures import Future

from harness.capture import http, mcp, network
from harness.capture.callbacks import noting
from harness.capture.details import config
from harness.capture.player import Player
from harness.capture.recorder import Recorder
from harness.capture.seams import models, shell, tools
from harness.capture.storage import native_libraries
from harness.patching.wrapping import wrap_method


def install(tape: Recorder | Player) -> network.Guard:
    """The seams that belong to no framework. Each adapter adds those of its own."""
    guard = network.Guard(tape, is_offline=isinstance(tape, Player))
    guard.install()
    native_libraries.install(guard)
    if isinstance(tape, Recorder):
        noting.watch(tape)
        wrap_method(Future, "cancel", tape.cancel)
    install_for_calls(tape, guard)
    shell.install(tape, is_offline=isinstance(tape, Player))
    return guard


def install_for_calls(tape: Recorder | Player, guard: network.Guard) -> None:
    """Only those for HTTP, MCP, models and tools."""
    http.install(tape, guard)
    config.watch_starts(tape)
    for seam in (mcp, models, tools):
        seam.install(tape)
