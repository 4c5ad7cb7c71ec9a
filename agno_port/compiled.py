"""A graph that can be run."""

from __future__ import annotations

import copy
import functools
import os
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import aclosing, closing
from types import MappingProxyType
from typing import Any, Self

from agno_port import sync_async
from agno_port.checkpoint.saver import Saver
from agno_port.compat import interop, runnable
from agno_port.graph.plan import Plan
from agno_port.graph.settings import FixedAttribute, Settings, refusal
from agno_port.results import INTERRUPT
from agno_port.runtime import caching, sync_driver
from agno_port.runtime import config as configs
from agno_port.runtime.config import RunOptions
from agno_port.runtime.run import Run
from agno_port.runtime.saved_state import SavedState
from agno_port.runtime.streaming import copies
from agno_port.runtime.streaming.events import NO_SINK, StreamFormat, StreamMode
from agno_port.state.schema import default_keys, fields_of


class CompiledGraph(SavedState, Settings, runnable.RunnableMixin):
    """What `StateGraph.compile()` and `port()` return."""

    _shows_models = True  # under `version="v2"`, the state as an instance of its class

    def __init__(
        self,
        plan: Plan,
        *,
        name: str | None = None,
        config: Mapping[str, Any] | None = None,
        store: Any = None,
        checkpointer: Any = None,
        cache: Any = None,
        interrupt_before: Any = None,
        interrupt_after: Any = None,
        debug: bool = False,
    ) -> None:
        self._plan = plan
        self.name: str | None = name or "LangGraph"
        self.config = config
        self.store = store
        self.checkpointer = checkpointer
        self.cache = cache
        self.interrupt_before_nodes = interrupt_before or []
        self.interrupt_after_nodes = interrupt_after or []
        self.debug = debug
        self.step_timeout: float | None = None
        self.stream_mode: StreamMode = "updates"
        for names in (self.interrupt_before_nodes, self.interrupt_after_nodes):
            for node in () if names == "*" else names:
                if node not in plan.nodes:
                    raise ValueError(f"Interrupt node `{node}` not found")

    def invoke(
        self, input: Any, config: Any = None, *, stream_mode: StreamMode = "values", **options: Any
    ) -> Any:
        """Run until it ends or pauses. Returns the output keys or, for another mode, all its events."""
        if stream_mode != "values":
            return list(self.stream(input, config, stream_mode=stream_mode, **self._showing_output(options)))
        run = self._new_run(input, config, (), is_async=False, **self._showing_output(options))
        for _ in sync_driver.drive(run):
            pass
        return self._result(run, options)

    async def ainvoke(
        self, input: Any, config: Any = None, *, stream_mode: StreamMode = "values", **options: Any
    ) -> Any:
        if stream_mode != "values":
            return await _listed(
                self.astream(input, config, stream_mode=stream_mode, **self._showing_output(options))
            )
        run = self._new_run(input, config, (), is_async=True, **self._showing_output(options))
        async for _ in _async_driver().drive(run):
            pass
        return self._result(run, options)

    def stream(
        self, input: Any, config: Any = None, *, stream_mode: StreamMode | None = None, **options: Any
    ) -> Iterator[Any]:
        """Yield the run's events. It advances only as they are read, and stops if the stream is closed."""
        stream_format = self._stream_format(stream_mode, config, options)
        run = self._new_run(input, config, stream_format.modes, is_async=False, **options)
        if stream_format.is_v2:
            run.stream_as_v2()
        copied = copies.event_copier(run)
        with closing(sync_driver.drive(run)) as events:
            for event in events:
                yield stream_format.of(copied(event))

    async def astream(
        self, input: Any, config: Any = None, *, stream_mode: StreamMode | None = None, **options: Any
    ) -> AsyncIterator[Any]:
        stream_format = self._stream_format(stream_mode, config, options)
        run = self._new_run(input, config, stream_format.modes, is_async=True, **options)
        if stream_format.is_v2:
            run.stream_as_v2()
        copied = copies.event_copier(run)
        async with aclosing(_async_driver().drive(run)) as events:
            async for event in events:
                yield stream_format.of(copied(event))

    def astream_events(self, input: Any, config: Any = None, *, version: str = "v2", **options: Any) -> Any:
        if version == "v3":
            return interop.any_installed().stream_events(self, input, config, options, is_async=True)
        options.pop("transformers", None)
        events = super().astream_events(input, config, version=version, **options)
        return copies.copied_callback_events(events) if isinstance(self.checkpointer, Saver) else events

    def stream_events(self, input: Any, config: Any = None, *, version: str = "v2", **options: Any) -> Any:
        if version != "v3":
            raise refusal(f"stream_events(version='{version}'); use astream_events")
        return interop.any_installed().stream_events(self, input, config, options, is_async=False)

    def with_config(self, config: Any = None, **settings: Any) -> Self:
        """The same graph with more config bound to it."""
        return self.copy({"config": configs.merge(self.config, config, settings)})

    def copy(self, update: Mapping[str, Any] | None = None) -> Self:
        """The same graph with some settings, such as `checkpointer`, replaced."""
        return self._changed({"_shows_models": False, **(update or {})})  # LangGraph's copies show dicts

    def _changed(self, settings: Mapping[str, Any]) -> Self:
        duplicate = copy.copy(self)
        for name, value in settings.items():
            setattr(duplicate, name, value)
        return duplicate

    @FixedAttribute
    def nodes(self) -> Mapping[str, Any]:
        from agno_port.graph.node_view import NodeView

        return MappingProxyType({name: NodeView(node) for name, node in self._plan.all_nodes.items()})

    @property
    def InputType(self) -> Any:
        return self._plan.input_schema

    @property
    def OutputType(self) -> Any:
        return self._plan.output_schema

    def get_name(self, suffix: str | None = None, *, name: str | None = None) -> str:
        name = name or self.name or type(self).__name__
        if not suffix:
            return name
        return name + suffix.title() if name[0].isupper() else f"{name}_{suffix.lower()}"

    def get_input_jsonschema(self, config: Any = None) -> Any:
        if (plan := self._plan).is_entrypoint:
            return self.get_input_schema(config).model_json_schema()
        return _schemas().state_json(plan, plan.input_schema, plan.entry.writable, self.get_name("Input"))

    def get_output_jsonschema(self, config: Any = None) -> Any:
        if (plan := self._plan).is_entrypoint:
            return self.get_output_schema(config).model_json_schema()
        keys = filter(plan.channels.__contains__, fields_of(plan.output_schema))
        return _schemas().state_json(plan, plan.output_schema, keys, self.get_name("Output"))

    def get_output_schema(self, config: Any = None) -> Any:
        return _schemas().output_model(self._plan, self.output_channels, self.get_name("Output"))

    def get_context_jsonschema(self) -> Any:
        return self.context_schema and _schemas().context_json(self.context_schema)

    def config_schema(self, *, include: Sequence[str] | None = None) -> Any:
        return _schemas().config_model(self.context_schema, include or (), self.get_name("Config"))

    def get_config_jsonschema(self, *, include: Sequence[str] | None = None) -> Any:
        return self.config_schema(include=include).model_json_schema()

    def get_graph(self, config: Any = None, *, xray: int | bool = False) -> Any:
        """The graph as a LangChain `Graph`, which can draw itself."""
        from agno_port.graph.drawing import drawable

        return drawable(self._plan, self.interrupt_before_nodes, self.interrupt_after_nodes, xray)

    async def aget_graph(self, config: Any = None, *, xray: int | bool = False) -> Any:
        return self.get_graph(config, xray=xray)

    def clear_cache(self, nodes: Sequence[str] | None = None) -> None:
        sync_async.run_sync(self._clear_cache(nodes, is_async=False))

    async def aclear_cache(self, nodes: Sequence[str] | None = None) -> None:
        await self._clear_cache(nodes, is_async=True)

    async def _clear_cache(self, names: Sequence[str] | None, *, is_async: bool) -> None:
        if self.cache is None:
            raise ValueError("This graph has no cache to clear")
        nodes = [node for name, node in self._plan.nodes.items() if not names or name in names]
        await sync_async.call(is_async, self.cache, "clear", list(map(caching.namespace_of, nodes)))

    def _strictly(self) -> Self:
        return self._changed({"_plan": self._plan.with_settings({"is_strict": True, "checks_routes": True})})

    def _overlapping(self, path: str | os.PathLike[str]) -> Self:
        from agno_port.overlap.stages import load

        return self._changed({"_plan": load(path).applied_to(self._plan)})

    def _showing_output(self, options: dict[str, Any]) -> dict[str, Any]:
        if options.get("output_keys") is not None:
            return options
        return options | {"output_keys": default_keys(self._plan.output_keys)}

    def _stream_format(
        self, stream_mode: StreamMode | None, config: Any, options: dict[str, Any]
    ) -> StreamFormat:
        if stream_mode is None:
            inside_a_node = interop.current().keys.task_id in (config or {}).get("configurable", {})
            stream_mode = "values" if inside_a_node else self.stream_mode
        subgraphs, is_v2 = bool(options.get("subgraphs")), options.get("version") == "v2"
        return StreamFormat(self._plan, stream_mode, subgraphs, is_v2, self._shows_models)

    def _result(self, run: Run, options: dict[str, Any]) -> Any:
        output = run.output()
        if options.get("version") == "v2":
            output = self._plan.as_output(output) if self._shows_models else output
            return self._plan.types.GraphOutput(output, tuple(run.interrupts))
        if run.interrupts:
            return {**(output if isinstance(output, dict) else {}), INTERRUPT: run.interrupts}
        return output

    def _new_run(
        self,
        input: Any,
        config: Any,
        modes: Sequence[str],
        *,
        is_async: bool,
        output_keys: str | Sequence[str] | None = None,
        print_mode: StreamMode = (),
        **given: Any,
    ) -> Run:
        if output_keys is None:
            output_keys = default_keys(self._plan.stream_keys)
        elif output_keys is not self._plan.output_keys:
            self._plan.checked_keys(output_keys)
        if given.get("debug") or self.debug:
            print_mode = ("updates", "values")
        durability = given.get("durability")
        if (saves_each_step := given.get("checkpoint_during")) is not None:  # its older spelling
            if durability is not None:
                raise ValueError("Cannot use both `checkpoint_during` and `durability`; keep `durability`")
            durability = "async" if saves_each_step else "exit"
        options = RunOptions(
            self.get_name(),
            output_keys,
            is_async,
            frozenset(modes) if modes else NO_SINK.own_modes,
            (print_mode,) if isinstance(print_mode, str) else print_mode,
            bool(given.get("subgraphs")),
            given.get("context"),
            self.store,
            self.cache,
            self.checkpointer,
            given.get("interrupt_before") or self.interrupt_before_nodes,
            given.get("interrupt_after") or self.interrupt_after_nodes,
            durability,
            given.get("control"),
            self.step_timeout,
            self.stream_eager,
            given.get("_state_owner"),
        )
        config = configs.for_run(self.config, config, self._plan.flags)
        if self._plan.overlap is None:
            return Run(self._plan, input, config, options)
        from agno_port.overlap.main_run import new_run

        return new_run(self._plan, input, config, options)


@functools.cache
def _async_driver() -> Any:
    """It imports asyncio, which costs as much as the rest of the engine."""
    from agno_port.runtime import async_driver

    return async_driver


def _schemas() -> Any:
    """It imports pydantic and LangChain."""
    from agno_port.graph import schemas

    return schemas


async def _listed(events: AsyncIterator[Any]) -> list[Any]:
    return [event async for event in events]
