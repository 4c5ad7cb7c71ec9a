"""Giving every round the recorded clock readings and draws, with no observer to name the tasks."""

from __future__ import annotations

import gc
import threading
from collections.abc import Callable
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config

from harness.bench import internals
from harness.replay.ambient import Ambient
from harness.replay.strands import running_task
from harness.trace import Place


class Repeater:
    def __init__(self, ambient: Ambient) -> None:
        self._ambient = ambient
        self._recorded: dict[tuple[Any, ...], list[Place]] = {}
        tasks = [(one.place, one.send) for one in ambient.strands.readings.strands.values() if one.place]
        for place, send in sorted(tasks, key=lambda task: task[0].address):
            self._recorded.setdefault((place.step, (place.node or "").split(" > ")[-1], send), []).append(
                place
            )
        self._claims: dict[tuple[Any, ...], dict[Any, Place]] = {}
        self._claiming = threading.Lock()
        self._savers: list[Any] = []
        ambient.strands.locate = self._locate
        self.begin_here()

    def begin_here(self) -> None:
        """Each round starts from this moment."""
        self._rewind = self._ambient.bookmark()
        self._claims_before = {task: dict(claims) for task, claims in self._claims.items()}
        self._threads_before = {
            thread for saver in self._find_savers() for thread in internals.threads(saver)
        }
        self._ambient.lookups.forget_uses()

    def rehearsed(self) -> None:
        # LangGraph reads the clock far more often than our engine, and must not pay more for our being here.
        self._ambient.lookups.withdraw_unused()
        self._savers = self._find_savers()

    def rewind(self, locate: Callable[[], Place] | None = None) -> None:
        self._rewind()
        self._claims = {task: dict(claims) for task, claims in self._claims_before.items()}
        self._ambient.strands.locate = locate or self._locate
        # A thread's id that the app draws is the same in every round, and must still name a new thread.
        for saver in self._savers:
            for thread in set(internals.threads(saver)) - self._threads_before:
                saver.delete_thread(thread)

    def _find_savers(self) -> list[Any]:
        if not self._ambient.strands.readings.strands:
            return []
        return [thing for thing in gc.get_objects() if issubclass(type(thing), internals.MEMORY_SAVERS)]

    def _locate(self) -> Place:
        """A task takes the first recorded place of its step, node and Send that no other task has taken."""
        task = running_task()
        places = self._recorded.get(task)
        if not places:
            return Place([0])
        if len(places) == 1:
            return places[0]
        identity = internals.identity_of_task(var_child_runnable_config.get())
        with self._claiming:
            claims = self._claims.setdefault(task, {})
            return claims.setdefault(identity, places[min(len(claims), len(places) - 1)])
