"""The one file here that knows private names of the replay, of a target and of the engines."""

from __future__ import annotations

import asyncio
import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from agno_port import checkpoint
from harness.capture import spawn_paths
from harness.capture.seams import functions, models, tools
from harness.capture.tape import Codec, Request
from harness.frameworks import names
from harness.frameworks.agno import models as agno_models
from harness.frameworks.langgraph.classes import InMemorySaver
from harness.observe.history import Histories
from harness.observe.observer import Observer
from harness.runner import entry
from harness.runner import target as targets
from harness.values import freeze
from harness.values.frozen import Frozen

MEMORY_SAVERS = (InMemorySaver, checkpoint.InMemorySaver)
_UNWATCHED_LOOKUP = type(os.environ).__getitem__
_UNFOLLOWED_STARTS = [
    (owner, name, getattr(owner, name))
    for owner, name in (
        (threading.Thread, "start"),
        (ThreadPoolExecutor, "submit"),
        (asyncio.BaseEventLoop, "create_task"),
    )
]


@contextmanager
def cheap_seams(*, follows_threads: bool) -> Iterator[None]:
    """Requests hold the app's own objects, unfrozen, and nobody watches the environment.

    LangGraph starts more threads and tasks than our engine, so they are followed only if they must be.
    """
    with (
        ExitStack() as unfollowed,
        patch.object(models, "_request", _model_request),
        patch.object(agno_models, "_request", _agno_model_request),
        patch.multiple(tools, freeze_argument=_as_is, Codec=_NoCodec),
        patch.multiple(functions, freeze_argument=_as_is, freeze_handle=_as_is, Codec=_NoCodec),
        patch.object(type(os.environ), "__getitem__", _UNWATCHED_LOOKUP),
    ):
        for owner, name, original in () if follows_threads else _UNFOLLOWED_STARTS:
            unfollowed.enter_context(patch.object(owner, name, original))
        yield


@contextmanager
def forgetting_frozen_values() -> Iterator[None]:
    """The harness keeps what it has frozen, and the objects behind it, which would pass for a leak."""
    with patch.object(freeze, "_FREEZER", freeze.Freezer()):
        yield


def bookmark_lanes() -> Callable[[], None]:
    """A function after which threads are numbered again as they are from now on."""
    counts = {lane: next(counter) for lane, counter in spawn_paths._counters.items()}

    def rewind() -> None:
        spawn_paths._counters.clear()
        spawn_paths._counters.update({lane: itertools.count(count) for lane, count in counts.items()})

    rewind()
    return rewind


def forget_runs(observer: Observer) -> None:
    """So that the next run's checkpoints are numbered as the first one's were."""
    observer.runs.clear()
    observer._histories = Histories()


def threads(saver: Any) -> list[Any]:
    return list(vars(saver).get("storage" if isinstance(saver, InMemorySaver) else "_threads", ()))


def identity_of_task(config: Any) -> Any:
    """The same for a node, its retries and its routers, but not once it is resumed."""
    return config["configurable"].get(names.TASK_SEND)


class Entry:
    """A target that can run many times. A graph is built once; anything else is called whole."""

    def __init__(self, target: targets.Target, config: Callable[[], dict[str, Any]]) -> None:
        self._target = target
        self._config = config
        self.is_script = hasattr(target, "_script")
        self.is_graph = False
        self.run: Callable[[Any], Any]

    def run_first(self, input: Any, on_built: Callable[[], None]) -> Any:
        """Only its first result says whether a function without input is a factory or the whole app."""
        target = self._target
        if not _is_graph(target._found) and not entry.takes_input(target._found, has_input=target._has_input):
            call = functools.partial(entry.call, target._found, self._config())
            self.run = lambda _: call()
            result = call()
            if not _is_graph(result):
                return result
            target._found = result
        self.is_graph = _is_graph(target._found)
        self.run = target.prepare(self._config())
        on_built()
        return self.run(input)


class _NoCodec(Codec):
    def store(self, answer: Any) -> Frozen:
        return None


def _model_request(tape: Any, model: Any, messages: Any, *_: Any) -> Request:
    return Request("model", "", {"messages": [vars(message) for message in messages]}, _NoCodec())


def _agno_model_request(tape: Any, model: Any, options: dict[str, Any], *_: Any) -> Request:
    return _model_request(tape, model, options["messages"])


def _as_is(value: Any) -> Any:
    return value


def _is_graph(thing: Any) -> bool:
    return targets._is_graph(thing) or targets.is_builder(thing)
