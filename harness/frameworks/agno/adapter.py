"""The adapter for an Agno `Workflow` that was written by hand: a port, or the app that is recorded.

Agno is an extra, so nothing here imports it before the app does. Its models and tools are intercepted only in
a port. In the recorded app they are one more library, whose calls are captured as HTTP.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from harness.capture.recorder import Recorder
from harness.formats.workflow_trace import AGNO
from harness.frameworks.agno import databases, models, probe, tools
from harness.frameworks.agno.conversation import Conversation, TurnHook, is_workflow, needs_async
from harness.frameworks.graph_runner import run_sync
from harness.frameworks.protocol import (
    Framework,
    Graph,
    Replay,
    RunInputs,
    Runner,
    Scheduling,
    Server,
)
from harness.observe.observer import Observer
from harness.patching.registry import patch
from harness.patching.wrapping import when_imported, wrap_method


class AgnoAdapter(Framework):
    name = AGNO

    def __init__(self) -> None:
        self._around_turns: list[TurnHook] = []
        self._is_own = False  # the scenario's own target runs, live or in a replay

    def is_graph(self, thing: object) -> bool:
        return is_workflow(thing)

    def runner(self, graph: Graph, frameworks: Sequence[Framework]) -> Runner:
        return _WorkflowRunner(graph, self._around_turns, is_port=not self._is_own)

    def observe(self, observer: Observer, scheduling: Scheduling | None) -> None:
        if scheduling is not None:
            probe.observe(observer, scheduling, self._around_turns)

    def record(self, recorder: Recorder) -> None:
        def refused(original: Callable[..., None], error: Exception, *args: Any, **options: Any) -> None:
            original(error, *args, **options)
            recorder.model_failed_unseen(getattr(error, "model_name", None) or "of an agent", error)

        self._is_own = True
        _switch_off_telemetry()
        # Without its key a model makes no call, and its agent gives the error's text as an answer.
        when_imported(
            "agno.exceptions",
            lambda errors: wrap_method(errors.ModelAuthenticationError, "__init__", refused),
        )

    def replay(self, replay: Replay) -> None:
        self._is_own = not replay.is_port
        _switch_off_telemetry()
        if replay.is_port:
            models.install(replay.player)
            tools.install(replay.player)
            databases.keep_off()


@dataclass
class _WorkflowRunner(Runner):
    workflow: Any
    around_turns: Sequence[TurnHook]
    is_port: bool
    fits_assertions = False

    def is_async(self, wanted: bool | None) -> bool:
        return needs_async(self.workflow) if wanted is None else wanted

    async def run(self, inputs: RunInputs, *, is_async: bool) -> Any:
        return await Conversation(
            self.workflow, inputs, is_async=is_async, is_port=self.is_port, around_turns=self.around_turns
        ).run()

    async def serve(self, inputs: RunInputs, server: Server) -> Any:
        """It runs as it would without a server, and so not on the server's loop."""
        is_async = self.is_async(server.is_async)
        finish: Any = asyncio.run if is_async else run_sync
        return await asyncio.to_thread(finish, self.run(inputs, is_async=is_async))


def _switch_off_telemetry() -> None:
    """Agno reports each run to its makers by default. No run of ours does."""
    os.environ["AGNO_TELEMETRY"] = "false"
    # The app may set the variable again.
    when_imported("agno.api.api", lambda api: patch(api.Api, "post_in_background", lambda *_, **__: None))
