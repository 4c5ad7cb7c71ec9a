"""Making one replay repeatable: every round builds nothing anew, and gets the same readings and draws.

Readings and draws are stored by task, and a timed round has no observer to name its tasks. So the running
task is found from the step, node and Send that its config publishes.
"""

from __future__ import annotations

import functools
import gc
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from harness.capture import spawn_paths
from harness.capture.nondeterminism.sequences import running_config, running_task
from harness.capture.nondeterminism.sources import Nondeterminism
from harness.formats.port import Port
from harness.formats.trace import TASK_CALL, Place
from harness.frameworks import names
from harness.measure import profilers
from harness.observe.run_tracer import is_call
from harness.runner.target import Target

_caller: ContextVar[Place | None] = ContextVar("caller", default=None)  # of the running `@task`


class RepeatableTarget:
    """A target that can run many times. A graph is built once; anything else is called whole."""

    def __init__(self, target: Target, config: Callable[[], dict[str, Any]]) -> None:
        self._target = target
        self._config = config
        self.is_script = target.is_script
        self.is_graph = False
        self.run_of: Callable[[Any], Callable[[], Any]]  # from the input

    def run_first(self, input: Any, on_built: Callable[[], None]) -> Any:
        """Only its first result says whether a function without input is a factory or the whole app."""
        target = self._target
        if call := target.call_without_input(self._config()):
            self.run_of = lambda _: call
            if not target.adopt(result := call()):
                return result
        self.is_graph = target.is_graph
        self.run_of = target.prepare(self._config())
        on_built()
        return self.run_of(input)()


class Repeater:
    """Takes the clock, the draws, the spawn paths and the app's own savers back to where a round starts."""

    def __init__(self, nondeterminism: Nondeterminism, by_calls: Callable[[], Place], port: Port) -> None:
        """`by_calls` names a task that took no reading."""
        self._by_calls = by_calls
        self._original_node = functools.cache(port.original_node)
        self._nondeterminism = nondeterminism
        self._recorded: dict[tuple[Any, ...], list[Place]] = {}
        tasks = [
            (one.place, one.send) for one in nondeterminism.tracker.readings.sequences.values() if one.place
        ]
        for place, send in sorted(tasks, key=lambda task: task[0].address):
            self._recorded.setdefault((place.step, (place.node or "").split(" > ")[-1], send), []).append(
                place
            )
        self._claims: dict[tuple[Any, ...], dict[Any, Place]] = {}
        self._claiming = threading.Lock()
        self._savers: list[Any] = []
        self._locate_with(self._locate)
        if any(TASK_CALL in key for key in nondeterminism.tracker.readings.sequences):
            profilers.when_loaded(lambda profiler: profiler.wrap_task_calls(self._numbered))
        self.begin_here()

    def begin_here(self) -> None:
        """Each round starts from this moment."""
        self._rewind = self._nondeterminism.bookmark()
        self._rewind_spawn_paths = spawn_paths.bookmark()
        self._claims_before = {task: dict(claims) for task, claims in self._claims.items()}
        self._threads_before = {
            thread for saver in self._find_savers() for thread in profilers.threads_in(saver)
        }
        self._nondeterminism.patches.forget_uses()

    def rehearsed(self) -> None:
        # LangGraph reads the clock far more often than our engine, and must not pay more for our being here.
        self._nondeterminism.patches.undo_unused()
        self._nondeterminism.patches.give_libraries_plain_modules()
        self._savers = self._find_savers()

    def rewind(self, locate: Callable[[], Place] | None = None) -> None:
        self._rewind()
        self._claims = {task: dict(claims) for task, claims in self._claims_before.items()}
        self._locate_with(locate or self._locate)
        self._rewind_spawn_paths()
        # A thread's id, drawn or fixed, is the same in every round, and must still name a new thread.
        for saver in self._savers:
            for thread in set(profilers.threads_in(saver)) - self._threads_before:
                saver.delete_thread(thread)

    def _locate_with(self, locate: Callable[[], Place]) -> None:
        self._nondeterminism.tracker.locate = locate
        if self._nondeterminism.tracker.follows_threads():
            spawn_paths.count(locate)

    def _numbered(self, start: Callable[..., Any]) -> Callable[..., Any]:
        def start_numbered(*args: Any, **options: Any) -> Any:
            token = _caller.set(place := self._nondeterminism.tracker.locate())
            try:
                with spawn_paths.task_call(place):
                    return start(*args, **options)
            finally:
                _caller.reset(token)

        return start_numbered

    def _find_savers(self) -> list[Any]:
        things = gc.get_objects()
        # A class may be unhashable, and `id` would call the audit hook for each.
        keys = list(map(object.__hash__, map(type, things)))
        # There are far fewer classes than things, and `issubclass` is slow on an ABC.
        classes = dict(zip(keys, map(type, things), strict=True))
        savers = {key for key, cls in classes.items() if profilers.of_memory_saver(cls)}
        return [thing for thing, key in zip(things, keys, strict=True) if key in savers]

    def _locate(self) -> Place:
        """A task takes the first recorded place of its step, node and Send that no other task has taken."""
        if (caller := _caller.get()) and is_call(running_config()["metadata"][names.TASK_PATH]):
            return caller
        step, node, send = running_task()
        task = (step, node and self._original_node(node), send)
        places = self._recorded.get(task)
        if not places:
            return self._by_calls()
        if len(places) == 1:
            return places[0]
        # The same for a node, its retries and its routers, but not once it is resumed.
        identity = running_config()["configurable"].get(names.TASK_SEND)
        with self._claiming:
            claims = self._claims.setdefault(task, {})
            return claims.setdefault(identity, places[min(len(claims), len(places) - 1)])
