"""Giving every round the recorded clock readings and draws, with no observer to name the tasks."""

from __future__ import annotations

import functools
import gc
import threading
from collections.abc import Callable
from typing import Any

from harness.capture import spawn_paths
from harness.capture.nondeterminism.scopes import running_config, running_task
from harness.capture.nondeterminism.sources import Nondeterminism
from harness.formats.port import Port
from harness.formats.trace import Place
from harness.measure import internals


class Repeater:
    def __init__(self, ambient: Nondeterminism, by_calls: Callable[[], Place], port: Port) -> None:
        """`by_calls` names a task that took no reading."""
        self._by_calls = by_calls
        self._original_node = functools.cache(port.original_node)
        self._ambient = ambient
        self._recorded: dict[tuple[Any, ...], list[Place]] = {}
        tasks = [(one.place, one.send) for one in ambient.strands.readings.sequences.values() if one.place]
        for place, send in sorted(tasks, key=lambda task: task[0].address):
            self._recorded.setdefault((place.step, (place.node or "").split(" > ")[-1], send), []).append(
                place
            )
        self._claims: dict[tuple[Any, ...], dict[Any, Place]] = {}
        self._claiming = threading.Lock()
        self._savers: list[Any] = []
        self._locate_with(self._locate)
        self.begin_here()

    def begin_here(self) -> None:
        """Each round starts from this moment."""
        self._rewind = self._ambient.bookmark()
        self._rewind_lanes = internals.bookmark_lanes()
        self._claims_before = {task: dict(claims) for task, claims in self._claims.items()}
        self._threads_before = {
            thread for saver in self._find_savers() for thread in internals.threads(saver)
        }
        self._ambient.lookups.forget_uses()

    def rehearsed(self) -> None:
        # LangGraph reads the clock far more often than our engine, and must not pay more for our being here.
        self._ambient.lookups.withdraw_unused()
        self._ambient.lookups.spare_libraries()
        self._savers = self._find_savers()

    def rewind(self, locate: Callable[[], Place] | None = None) -> None:
        self._rewind()
        self._claims = {task: dict(claims) for task, claims in self._claims_before.items()}
        self._locate_with(locate or self._locate)
        self._rewind_lanes()
        # A thread's id that the app draws is the same in every round, and must still name a new thread.
        for saver in self._savers:
            for thread in set(internals.threads(saver)) - self._threads_before:
                saver.delete_thread(thread)

    def _locate_with(self, locate: Callable[[], Place]) -> None:
        self._ambient.strands.locate = locate
        if self._ambient.strands.follows_threads():
            spawn_paths.count(locate)

    def _find_savers(self) -> list[Any]:
        if not self._ambient.strands.readings.sequences:
            return []
        things = gc.get_objects()
        classes = {id(cls): cls for cls in map(type, things)}  # far fewer, and `issubclass` is slow on an ABC
        savers = {key for key, cls in classes.items() if issubclass(cls, internals.MEMORY_SAVERS)}
        return [thing for thing in things if id(type(thing)) in savers]

    def _locate(self) -> Place:
        """A task takes the first recorded place of its step, node and Send that no other task has taken."""
        step, node, send = running_task()
        task = (step, node and self._original_node(node), send)
        places = self._recorded.get(task)
        if not places:
            return self._by_calls()
        if len(places) == 1:
            return places[0]
        identity = internals.identity_of_task(running_config())
        with self._claiming:
            claims = self._claims.setdefault(task, {})
            return claims.setdefault(identity, places[min(len(claims), len(places) - 1)])
