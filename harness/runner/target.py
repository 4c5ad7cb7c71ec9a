"""Running a target: a graph, a function that returns one, the app's entry function, or a script.

This module tells which of those it has. Whatever turns out to be a graph goes to its framework's `Runner`.
"""

from __future__ import annotations

import asyncio
import copy
import functools
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any

from langchain_core.embeddings import Embeddings

from harness.errors import BadInput
from harness.formats.port import Port
from harness.formats.scenario import Caller
from harness.frameworks.adapters import FRAMEWORKS, is_builder, is_graph, runner_of
from harness.frameworks.graph_runner import first_given, on_a_thread, run_sync, with_a_store
from harness.frameworks.protocol import RunInputs, Runner, Server, Store, Turns
from harness.runner import entry_points, factories, loading
from harness.runner.langgraph_json import Index


class Target:
    """What a scenario runs. Creating one imports the app; `prepare` builds its graph, if that is a step."""

    def __init__(
        self,
        reference: str,
        *,
        has_input: bool,
        is_async: bool | None = None,
        is_served: bool = False,
        index: Index | None = None,
        turns: Callable[[], Turns] = list,
        port: Port | None = None,
        caller: Caller | None = None,
        checkpoints: Callable[[], list[dict[str, Any]]] = list,
        on_defined: entry_points.OnDefined | None = None,
    ) -> None:
        self._has_input = has_input
        self._is_async = is_async
        self._turns, self._checkpoints = turns, checkpoints
        self._caller = caller or Caller()
        self._port = port or Port()
        self.is_script = loading.is_file(reference)
        if self.is_script:
            path = loading.existing_file(reference)
            self._found: Any = lambda: entry_points.run_script(path, on_defined or {})
        else:
            self._found = loading.resolve(reference)
        if not (is_graph(self._found) or callable(self._found)):
            raise BadInput(f"{reference}: expected a graph or a function, found {type(self._found).__name__}")
        self._is_opened = not is_graph(self._found) and entry_points.is_context_manager(self._found)
        self._servers_store = _store_factory(index) if is_served else None

    @property
    def is_graph(self) -> bool:
        """Whether it is a graph or a builder, rather than a function."""
        return is_graph(self._found)

    def call_without_input(self, config: dict[str, Any]) -> Callable[[], Any] | None:
        """A function that calls the target, if that takes no input and so is a factory or the whole app."""
        if (
            self.is_graph
            or self._is_opened
            or entry_points.takes_input(self._found, has_input=self._has_input)
        ):
            return None
        return functools.partial(entry_points.call, self._found, config)

    def adopt(self, result: Any) -> bool:
        """If such a call's `result` is a graph or a builder, it is the target from now on."""
        if is_adopted := is_graph(result):
            self._found = result
        return is_adopted

    def prepare(self, config: dict[str, Any]) -> Callable[[Any], Callable[[], Any]]:
        """A function from the input to the run, which gives the result. Only the run is the app's work.

        A function that takes no input is called here, since only its result says whether it builds a
        graph or is the whole app. If it is the app, the run returns that result.
        """
        config = dict(config)
        context = config.pop("context", None)

        def inputs(input: Any) -> RunInputs:
            own_context = None if context is None else copy.deepcopy(context)  # a run may change it
            return RunInputs(
                input, self._turns(), config, own_context, self._port, self._caller, self._checkpoints()
            )

        if self._servers_store is not None:
            server = Server(config.get("configurable", {}), self._servers_store, self._is_async)
            return lambda input: functools.partial(self._run_served, inputs(input), server)
        if self._is_opened:
            return lambda input: functools.partial(self._run_while_open, inputs(input))
        found = self._found
        if not is_graph(found):
            if entry_points.takes_input(found, has_input=self._has_input):
                self._refuse_what_needs_a_graph(context)
                return lambda input: functools.partial(
                    entry_points.call, entry_points.with_input(found, input), config
                )
            if self.is_script or entry_points.is_no_factory(found):  # so calling it may cost money
                self._refuse_what_needs_a_graph(context)
            found = entry_points.call(found, config)
        if (runner := self._runner_of(found)) is None:
            self._refuse_what_needs_a_graph(context)
            return lambda input: lambda: found
        is_async = runner.is_async(self._is_async)
        finish: Callable[[Any], Any] = asyncio.run if is_async else run_sync

        def run_of(input: Any) -> Callable[[], Any]:
            given = inputs(input)
            plain = None if is_async else runner.plain_call(given)
            return plain or (lambda: finish(runner.run(given, is_async=is_async)))

        return run_of

    def _runner_of(self, found: Any) -> Runner | None:
        if self._caller.store and is_graph(found):
            found = found.compile() if is_builder(found) else found
            found = with_a_store(found, FRAMEWORKS) if hasattr(found, "store") else found
        return runner_of(found)

    def _run_while_open(self, inputs: RunInputs) -> Any:
        """The target is a context manager, which holds a session or a saver open for its graph."""

        def runner_in(found: Any) -> Runner:
            if (runner := self._runner_of(found)) is None:
                raise BadInput(
                    f"the target is a context manager, and yields no graph: {type(found).__name__}"
                )
            return runner

        async def run() -> Any:
            async with manager as found:
                return await runner_in(found).run(inputs, is_async=self._is_async is not False)

        if isinstance(manager := self._found(), AbstractAsyncContextManager):
            return asyncio.run(run())
        with manager as found:
            is_async = (runner := runner_in(found)).is_async(self._is_async)
            return (asyncio.run if is_async else run_sync)(runner.run(inputs, is_async=is_async))

    def _run_served(self, inputs: RunInputs, server: Server) -> Any:
        return asyncio.run(self._serve(inputs, server))

    async def _serve(self, inputs: RunInputs, server: Server) -> Any:
        """Run it as LangGraph's server would."""
        inputs = inputs._replace(config=on_a_thread(inputs.config))
        server = server._replace(new_store=functools.cache(server.new_store))  # a factory gets the run's
        async with AsyncExitStack() as stack:
            found = self._found
            if not is_graph(found):
                found = await factories.build(found, inputs, server, stack)
            if (runner := runner_of(found)) is None:
                raise BadInput(f"a server needs a graph, but the target gives a {type(found).__name__}")
            return await runner.serve(inputs, server)

    def _refuse_what_needs_a_graph(self, context: Any) -> None:
        if self._turns() or context is not None:
            what = "turns need" if self._turns() else "a context needs"
            raise BadInput(
                f"{what} a target that is a graph, or a function without parameters that returns one"
            )


def _store_factory(index: Index | None) -> Callable[[], Store] | None:
    """What makes the store that the server gives to a graph without one."""
    if index is None:
        return first_given(framework.store_factory(None) for framework in FRAMEWORKS)
    embed = loading.resolve(index.embed) if loading.is_file(loading.split(index.embed)[0]) else index.embed
    settings = index.model_dump(exclude_none=True) | {"embed": embed}
    try:
        if not (isinstance(embed, str | Embeddings) or callable(embed)):
            raise ValueError("expected an Embeddings object, a 'provider:model' name or a function")
        return first_given(framework.store_factory(settings) for framework in FRAMEWORKS)
    except Exception as error:
        raise BadInput(f"store.index.embed: {index.embed}: {loading.explain(error)}") from error
