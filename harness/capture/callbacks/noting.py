"""Noting, in a live run, what the callback managers inside each body are told."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from langchain_core.callbacks import manager as managers

from harness.capture.bodies.fingerprint import is_app_class
from harness.capture.callbacks.scope import CUSTOM_EVENT, OWN_RUN, STARTS, TOKENS, scope_of
from harness.capture.details import config
from harness.capture.errors import freeze_error
from harness.capture.recorder import Recorder
from harness.capture.tape import Codec
from harness.formats.recording import Call, Effect
from harness.frameworks.names import ENGINE_CONFIG_KEYS
from harness.patching.wrapping import wrap_method
from harness.per_run import PerRun
from harness.values.frozen import Frozen

_UPLOADS = "langchain_core.tracers.langchain"  # a replay turns tracing off
_RUN_MANAGERS = (
    "RunManager",
    *(f"CallbackManagerFor{kind}Run" for kind in ("LLM", "Chain", "Tool", "Retriever")),
)


def watch(recorder: Recorder) -> None:
    bodies = PerRun(dict[int, _Body])  # by the id of the call

    @contextmanager
    def entering(call: Call) -> Iterator[None]:
        if call.body is not None and id(call) not in bodies.get():
            bodies.get()[id(call)] = _Body(call, recorder)
        yield

    @contextmanager
    def noting(method: str, manager: Any, args: Any, kwargs: Any) -> Iterator[list[Any]]:
        """The caller adds what the method returns to the list."""
        noted: list[tuple[_Body, Effect]] = []
        with suppress(Exception):  # the live run goes on, whatever cannot be stored
            for call in recorder.calls_with_effects() if manager.handlers else ():
                if (body := bodies.get().get(id(call))) and (
                    effect := body.note(method, manager, args, kwargs)
                ):
                    noted.append((body, effect))
        returned: list[Any] = []
        try:
            with recorder.without_effects_for([body.call for body, _ in noted if body.finds_all(manager)]):
                yield returned
        except Exception:
            for _, effect in noted:
                effect.answer = "raises"
            raise
        for body, effect in noted if method in STARTS else ():
            body.started(effect, returned[0])

    def tell(method: str, original: Callable[..., Any], manager: Any, /, *args: Any, **kwargs: Any) -> Any:
        with noting(method, manager, args, kwargs) as returned:
            returned.append(original(manager, *args, **kwargs))
        return returned[0]

    async def atell(
        method: str, original: Callable[..., Any], manager: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        with noting(method, manager, args, kwargs) as returned:
            returned.append(await original(manager, *args, **kwargs))
        return returned[0]

    recorder.add_live_listener(entering)
    for prefix, name in itertools.product(("", "Async"), ("CallbackManager", *_RUN_MANAGERS)):
        cls = getattr(managers, prefix + name)
        for method, function in list(vars(cls).items()):
            if method.startswith("on_") and inspect.isfunction(function):
                wrap_method(cls, method, functools.partial(atell if prefix else tell, method))


class _Body:
    """The runs inside one call."""

    def __init__(self, call: Call, recorder: Recorder) -> None:
        self.call = call
        self._scope = scope_of(call, recorder.open_calls())
        self._bound = {id(handler): name for name, handler in recorder.handlers_in_reach_of(call).items()}
        self._runs = {self._scope.own_run.run_id: OWN_RUN} if self._scope.own_run else {}
        self._chunks: dict[str, list[Frozen]] = {}  # by run
        self._numbers = itertools.count()

    def note(self, method: str, manager: Any, args: Any, kwargs: Any) -> Effect | None:
        is_start = method in (*STARTS, CUSTOM_EVENT)
        if not (self._has_listeners(manager) if is_start else manager.run_id in self._runs):
            return None
        run = str(next(self._numbers)) if is_start else self._runs[manager.run_id]
        value: dict[str, Frozen] = {"method": method, "run": run}
        if method in STARTS and args and isinstance(args[0], dict):  # its `repr` may show a client's login
            args = (
                {name: held for name, held in args[0].items() if name not in ("repr", "graph")},
                *args[1:],
            )
        told = {
            "args": list(map(_stored, args)),
            **{name: _stored(held) for name, held in kwargs.items() if name != "run_id"},
        }
        if method not in TOKENS:
            value |= {"request": told} | (self._audience(manager) if is_start else {})
        elif run in self._chunks:
            self._chunks[run].append(told)
        else:
            value |= {"request": None, "chunks": self._chunks.setdefault(run, [told])}
        self.call.effects.append(effect := Effect("callback", value, after=len(self.call.chunks or ())))
        return effect

    def started(self, effect: Effect, runs: Any) -> None:
        for index, run in enumerate(runs if isinstance(runs, list) else [runs]):
            self._runs[run.run_id] = f"{effect.value['run']}.{index}"

    def finds_all(self, manager: Any) -> bool:
        """Whether a replay has all of the app's handlers. It lacks one that the body itself makes."""
        known = {*self._bound, *map(id, self._scope.handlers)}
        return all(id(handler) in known for handler in manager.handlers if is_app_class(type(handler)))

    def _has_listeners(self, manager: Any) -> bool:
        return any(type(handler).__module__ != _UPLOADS for handler in manager.handlers)

    def _audience(self, manager: Any) -> dict[str, Frozen]:
        """Tags and metadata are stored as far as they add to the inherited ones."""
        inherits = manager.parent_run_id is not None
        tags, metadata = (self._scope.tags, self._scope.metadata) if inherits else ([], {})
        return {
            "inherits": inherits,
            "parent": self._runs.get(manager.parent_run_id),
            "classes": [type(one).__name__ for one in manager.handlers if not config.is_an_engines(one)],
            "bound": [self._bound[id(one)] for one in manager.handlers if id(one) in self._bound],
            "tags": [str(tag) for tag in manager.tags if tag not in tags],
            "metadata": {
                str(key): _stored(held)
                for key, held in manager.metadata.items()
                if metadata.get(key, self) is not held and not str(key).startswith(ENGINE_CONFIG_KEYS)
            },
        }


def _stored(value: Any) -> Frozen:
    if isinstance(value, BaseException):
        return {"error": freeze_error(value if isinstance(value, Exception) else RuntimeError(repr(value)))}
    return {"is": Codec().store(value)}
