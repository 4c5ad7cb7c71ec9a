"""Telling a replay's handlers what the live ones heard from inside a body."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from langchain_core.callbacks import AsyncCallbackManager, CallbackManager

from harness.capture.callbacks.scope import CUSTOM_EVENT, OWN_RUN, STARTS, TOKENS, Scope
from harness.capture.details import config
from harness.capture.errors import thaw_error
from harness.values.frozen import Frozen
from harness.values.thaw import CannotRebuild, thaw

Told = dict[str, Any]  # an effect's value, rebuilt


def rebuilt(value: Frozen) -> Told:
    told = dict(value)
    if value.get("request"):
        told["request"] = _arguments(value["request"])
    told["chunks"] = list(map(_arguments, value.get("chunks", ())))
    told["metadata"] = {key: _value(held) for key, held in value.get("metadata", {}).items()}
    return told


class Repeater:
    """Repeats the callbacks of one call. `bound` has the handlers in reach of its body, by name."""

    def __init__(self, scope: Scope, bound: Mapping[str, Any]) -> None:
        self._scope, self._bound = scope, bound
        self._runs: dict[str, Any] = {OWN_RUN: scope.own_run}
        self._chunks: dict[str, Iterator[Any]] = {}
        # This has the handlers of `get_usage_metadata_callback` and its like too.
        self._around = CallbackManager.configure(scope.callbacks)

    def tell(self, told: Told) -> None:
        self._keep(told, self._method(told, is_async=False)())

    async def atell(self, told: Told) -> None:
        result = self._method(told, is_async=True)()
        self._keep(told, await result if inspect.isawaitable(result) else result)

    def _method(self, told: Told, *, is_async: bool) -> Callable[[], Any]:
        name, run = told["method"], told["run"]
        if name in TOKENS:
            args, kwargs = next(self._chunks.setdefault(run, iter(told["chunks"])))
        else:
            args, kwargs = told["request"]
        manager = self._manager(told, is_async) if "inherits" in told else self._runs.get(run)
        if not is_async and hasattr(manager, "get_sync"):
            manager = manager.get_sync()  # type: ignore[union-attr]
        if name == CUSTOM_EVENT:
            kwargs = kwargs | {"run_id": getattr(manager, "parent_run_id", None)}
        method = getattr(manager, name, None) if name.startswith("on_") else None
        return lambda: method and method(*args, **kwargs)

    def _keep(self, told: Told, runs: Any) -> None:
        if told["method"] in STARTS:
            for index, run in enumerate(runs if isinstance(runs, list) else [runs]):
                self._runs[f"{told['run']}.{index}"] = run

    def _manager(self, told: Told, is_async: bool) -> Any:
        scope, inherits = self._scope, told["inherits"]
        handlers = [
            one
            for one in (*self._around.handlers, *scope.handlers)
            if (inherits if config.is_an_engines(one) else type(one).__name__ in told["classes"])
        ]
        handlers += [self._bound[name] for name in told["bound"] if name in self._bound]
        parent = self._runs.get(told["parent"])
        return (AsyncCallbackManager if is_async else CallbackManager)(
            handlers=list({id(one): one for one in handlers}.values()),
            parent_run_id=parent.run_id if parent else self._around.parent_run_id if inherits else None,
            tags=list(dict.fromkeys([*(scope.tags if inherits else ()), *told["tags"]])),
            metadata=(scope.metadata if inherits else {}) | told["metadata"],
        )


def _arguments(stored: Frozen) -> tuple[list[Any], dict[str, Any]]:
    kwargs = {name: _value(held) for name, held in stored.items() if name != "args"}
    return list(map(_value, stored["args"])), kwargs


def _value(stored: Frozen) -> Any:
    try:
        return thaw_error(stored["error"]) if "error" in stored else thaw(stored["is"])
    except CannotRebuild:  # its class is defined inside the body
        return None
