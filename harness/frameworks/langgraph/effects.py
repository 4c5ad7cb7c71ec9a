"""Where a live run sees a call's effects: LangGraph's stream writer, a task's writes and `interrupt`."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from harness.capture.recorder import Recorder
from harness.capture.seams import effects
from harness.frameworks.names import TASK_SEND
from harness.patching.registry import patch
from harness.versions import has_langgraph

if TYPE_CHECKING or has_langgraph():
    from langgraph import config, runtime, types


def watch(recorder: Recorder) -> None:
    effects.watch_writers(recorder, runtime.Runtime)
    _watch_updates(recorder)
    effects.watch_interrupts(recorder, types.interrupt)


def task_functions() -> effects.TaskFunctions:
    """These work in the nodes of our engine too."""
    return effects.TaskFunctions(config.get_stream_writer, config.get_config, types.interrupt)


def _watch_updates(recorder: Recorder) -> None:
    """A tool may write to the state without returning a `Command`, as deepagents' file tools do."""
    initialise = types.PregelExecutableTask.__init__

    @functools.wraps(initialise)
    def initialise_watched(task: Any, *args: Any, **kwargs: Any) -> None:
        initialise(task, *args, **kwargs)
        if TASK_SEND in (settings := task.config.get("configurable", {})):
            settings[TASK_SEND] = functools.partial(effects.send_watched, recorder, settings[TASK_SEND])

    patch(types.PregelExecutableTask, "__init__", initialise_watched)
