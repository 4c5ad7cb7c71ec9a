"""The functional API: `@entrypoint` makes a graph of one function, and `@task` a saved step within it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, get_args, get_origin

from agno_port.compat import interop
from agno_port.compat.versions import flags_of
from agno_port.compiled import CompiledGraph
from agno_port.graph import entrypoints
from agno_port.graph.actions import function_action
from agno_port.graph.blueprint import NodeSpec
from agno_port.graph.plan import Plan, require_async
from agno_port.policies import timeout_policy
from agno_port.runtime import caching
from agno_port.runtime.context import get_config

Context = TypeVar("Context")
Value = TypeVar("Value")
Saved = TypeVar("Saved")


def task(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    retry_policy: Any = None,
    cache_policy: Any = None,
    timeout: Any = None,
    retry: Any = None,
) -> Any:
    """Decorate a function so that calling it in an entrypoint or a node starts it and returns a future.

    Its result is saved, so a resumed run does not repeat it. `retry` is the older name of `retry_policy`.
    """
    policies = {"retry_policy": retry_policy or retry, "cache_policy": cache_policy}
    policies["timeout"] = timeout_policy(timeout)

    def decorate(body: Callable[..., Any]) -> Callable[..., Any]:
        named = functools.wraps(body)(functools.partial(body)) if name else body
        if name:
            named.__name__ = name
        if policies["timeout"]:
            action = function_action(named)
            require_async(str(action.name), action)

        @functools.wraps(named)
        def start(*args: Any, **kwargs: Any) -> Any:
            return get_config()["configurable"][interop.current().keys.call](
                named, (args, kwargs), **policies
            )

        cached = [caching.namespace_of_calls(named)] if cache_policy else []
        vars(start).update(
            policies,
            func=named,
            clear_cache=lambda cache: cache.clear(cached),
            aclear_cache=lambda cache: cache.aclear(cached),
        )
        return start

    return decorate if function is None else decorate(function)


@dataclass
class entrypoint(Generic[Context]):
    """Decorate a function of one input, to run it as a graph.

    It may also take `previous`, `config`, `store`, `writer` and `runtime`. `previous` is what its last run on
    the thread returned or saved. `config_schema` and `retry` are older names.
    """

    checkpointer: Any = None
    store: Any = None
    cache: Any = None
    context_schema: type[Context] | None = None
    cache_policy: Any = None
    retry_policy: Any = None
    timeout: Any = None
    config_schema: Any = None
    retry: Any = None
    behaves_as: str | None = None

    @dataclass(frozen=True, kw_only=True)
    class final(Generic[Value, Saved]):
        """Return this to give the caller `value`, and the next run `save` as its `previous`."""

        value: Value
        save: Saved

    def __call__(self, function: Callable[..., Any]) -> CompiledGraph:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise NotImplementedError("An entrypoint cannot be a generator. Stream with get_stream_writer()")
        signature = inspect.signature(function)
        if not signature.parameters:
            raise ValueError("An entrypoint must have at least one parameter, for its input")
        input = _type_in(next(iter(signature.parameters.values())).annotation)
        node = NodeSpec(function_action(function), input, timeout=self.timeout)
        context_schema = self.context_schema or self.config_schema
        returned, saved = _returned_and_saved(signature.return_annotation)
        blueprint = entrypoints.blueprint_of(function.__name__, node, returned, saved, context_schema)
        blueprint.flags = flags_of(self.behaves_as)
        graph = CompiledGraph(
            Plan(blueprint), store=self.store, checkpointer=self.checkpointer, cache=self.cache
        )
        policies = {"retry_policy": self.retry_policy or self.retry, "cache_policy": self.cache_policy}
        return graph.copy({"stream_eager": True, **{name: one for name, one in policies.items() if one}})


def _type_in(annotation: Any) -> Any:
    return Any if annotation in (inspect.Signature.empty, entrypoint.final) else annotation


def _returned_and_saved(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) is entrypoint.final else (_type_in(annotation),) * 2
