"""Agents that are built once, on first use or ahead of it."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any

from agno_port.agents import blocking

_ABANDONED = object()
# The build on whose behalf the current code runs.
_building: ContextVar[_Build | None] = ContextVar("agno_port_building", default=None)


class _Build:
    def __init__(self, name: str) -> None:
        self.name = name
        self.outcome: Future[Any] = Future()  # not asyncio's, so that any thread's loop can wait for it
        self.outcome.set_running_or_notify_cancel()  # a waiter that is cancelled leaves it to the others
        self.task: asyncio.Task[None] | None = None
        self.needs: list[_Build] = []

    def waits_for(self, other: _Build) -> bool:
        return not self.outcome.done() and (self is other or any(one.waits_for(other) for one in self.needs))


class AgentPool:
    """Builds each agent once, however many tasks or threads ask at a time. A failed build is not kept."""

    def __init__(self, factories: Mapping[str, Callable[[], Any]] | None = None) -> None:
        self._recipes: dict[str, tuple[Callable[[], Any], Callable[[Any], Any] | None]] = {}
        self._builds: dict[str, _Build] = {}
        self._lock = threading.Lock()
        for name, factory in (factories or {}).items():
            self.register(name, factory)

    def register(
        self, name: str, factory: Callable[[], Any], *, warm_up: Callable[[Any], Any] | None = None
    ) -> None:
        """`warm_up(agent)` runs once, before anyone is given the agent. Either function may be async."""
        if not callable(factory):
            raise TypeError(f"The factory of agent '{name}' must be a function, not {factory!r}")
        with self._lock:
            if name in self._recipes:
                raise ValueError(f"The pool has an agent '{name}' already")
            self._recipes[name] = factory, warm_up

    async def get(self, name: str) -> Any:
        while True:
            outcome = self._build_of(name).outcome
            agent = outcome.result() if outcome.done() else await asyncio.wrap_future(outcome)
            if agent is not _ABANDONED:
                return agent

    async def warm_up(self, *names: str) -> None:
        """Build these agents, or all, side by side. The first failure is raised once the rest are done."""
        names = names or tuple(self._recipes)
        outcomes = await asyncio.gather(*map(self.get, names), return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome

    def _build_of(self, name: str) -> _Build:
        with self._lock:
            if name not in self._recipes:
                raise KeyError(f"The pool has no agent '{name}'; it has {list(self._recipes)}")
            build = self._builds.get(name)
            if build is None:
                build = self._builds[name] = _Build(name)
                build.task = asyncio.create_task(self._make(build))
                build.task.add_done_callback(lambda task: self._end(build, task))
            if asker := _building.get():
                if build.waits_for(asker):
                    raise RuntimeError(
                        f"Building agent '{asker.name}' needs '{name}', which needs it in turn"
                    )
                asker.needs.append(build)
            return build

    async def _make(self, build: _Build) -> None:
        _building.set(build)
        factory, warm_up = self._recipes[build.name]
        try:
            agent = await blocking.call(factory)
            if warm_up is not None:
                await blocking.call(warm_up, agent)
        except asyncio.CancelledError as error:
            if build.task is not None and build.task.cancelling():
                raise
            raise RuntimeError(f"The build of agent '{build.name}' cancelled itself") from error
        build.outcome.set_result(agent)

    def _end(self, build: _Build, task: asyncio.Task[None]) -> None:
        if build.outcome.done():
            return
        with self._lock:
            del self._builds[build.name]
        if task.cancelled():  # its loop has ended; a waiter on another loop starts afresh
            build.outcome.set_result(_ABANDONED)
        else:
            build.outcome.set_exception(task.exception())
