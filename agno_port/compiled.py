"""A graph that can be run."""

from __future__ import annotations

import copy
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import aclosing, closing
from typing import Any, NoReturn, Self

from agno_port import dialect
from agno_port.errors import UnsupportedFeatureError
from agno_port.graph.plan import Plan
from agno_port.runtime import config as configs
from agno_port.runtime import sync_driver
from agno_port.runtime.run import Event, Run, default_keys

_REFUSED_MODES = ("messages", "custom", "tasks", "checkpoints", "debug", "tools")
_REFUSED_OPTIONS = ("interrupt_before", "interrupt_after", "print_mode", "debug", "control", "subgraphs")
_REFUSED_SETTINGS = (
    "checkpointer",
    "cache",
    "interrupt_before_nodes",
    "interrupt_after_nodes",
    "step_timeout",
)

StreamMode = str | Sequence[str]


def _refused(name: str) -> Any:
    def method(self: Any, *args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedFeatureError(f"{name}()")

    return method


class CompiledGraph:
    """What `StateGraph.compile()` and `port()` return."""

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
        self._check_settings()

    def invoke(
        self, input: Any, config: Any = None, *, stream_mode: StreamMode = "values", **options: Any
    ) -> Any:
        """Run to the end and return the output keys, or for another mode the list of its events."""
        options = self._showing_output(options)
        if stream_mode != "values":
            return list(self.stream(input, config, stream_mode=stream_mode, **options))
        run = self._start(input, config, (), **options)
        for _ in sync_driver.drive(run):
            pass
        return run.output()

    async def ainvoke(
        self, input: Any, config: Any = None, *, stream_mode: StreamMode = "values", **options: Any
    ) -> Any:
        from agno_port.runtime import async_driver

        options = self._showing_output(options)
        if stream_mode != "values":
            return [event async for event in self.astream(input, config, stream_mode=stream_mode, **options)]
        run = self._start(input, config, (), **options)
        async for _ in async_driver.drive(run):
            pass
        return run.output()

    def stream(
        self, input: Any, config: Any = None, *, stream_mode: StreamMode | None = None, **options: Any
    ) -> Iterator[Any]:
        """Yield each task's `updates` or each step's `values`. The run advances only as they are read."""
        mode = self._stream_mode(stream_mode, config)
        with closing(sync_driver.drive(self._start(input, config, mode, **options))) as events:
            for event in events:
                yield _shape(event, mode)

    async def astream(
        self, input: Any, config: Any = None, *, stream_mode: StreamMode | None = None, **options: Any
    ) -> AsyncIterator[Any]:
        from agno_port.runtime import async_driver

        mode = self._stream_mode(stream_mode, config)
        async with aclosing(async_driver.drive(self._start(input, config, mode, **options))) as events:
            async for event in events:
                yield _shape(event, mode)

    def with_config(self, config: Any = None, **settings: Any) -> Self:
        """The same graph with more config bound to it."""
        bound = copy.copy(self)
        bound.config = configs.merge(self.config, config, settings)
        return bound

    def get_name(self, suffix: str | None = None, *, name: str | None = None) -> str:
        return f"{name or self.name}{suffix or ''}"

    get_state = _refused("get_state")
    aget_state = _refused("aget_state")
    get_state_history = _refused("get_state_history")
    aget_state_history = _refused("aget_state_history")
    update_state = _refused("update_state")
    aupdate_state = _refused("aupdate_state")
    stream_events = _refused("stream_events")
    astream_events = _refused("astream_events")
    batch = _refused("batch")
    abatch = _refused("abatch")
    get_graph = _refused("get_graph")

    def _showing_output(self, options: dict[str, Any]) -> dict[str, Any]:
        if options.get("output_keys") is None:
            options["output_keys"] = default_keys(self._plan.output_keys)
        return options

    def _stream_mode(self, given: StreamMode | None, config: Any) -> StreamMode:
        if given is not None:
            return given
        inside_a_node = dialect.current().task_key in (config or {}).get("configurable", {})
        return "values" if inside_a_node else self.stream_mode

    def _check_settings(self) -> None:
        for setting in (*_REFUSED_SETTINGS, "debug"):
            if getattr(self, setting) not in (None, False, [], ()):
                raise UnsupportedFeatureError(setting.removesuffix("_nodes"))

    def _start(
        self,
        input: Any,
        config: Any,
        stream_mode: StreamMode,
        *,
        context: Any = None,
        output_keys: str | Sequence[str] | None = None,
        version: str = "v1",
        **options: Any,
    ) -> Run:
        self._check_settings()
        modes = (stream_mode,) if isinstance(stream_mode, str) else stream_mode
        refused = [f"stream_mode='{mode}'" for mode in modes if mode in _REFUSED_MODES]
        refused += [option for option in _REFUSED_OPTIONS if options.get(option)]
        if refused or version != "v1":
            feature = refused[0] if refused else f"version='{version}'"
            raise dialect.current().error(UnsupportedFeatureError)(feature)
        if output_keys is None:
            output_keys = default_keys(self._plan.keys)
        for key in [output_keys] if isinstance(output_keys, str) else output_keys:
            if key not in self._plan.channels:
                raise ValueError(f"Output key '{key}' is not a key of the state")
        return Run(
            self._plan,
            self.get_name(),
            input,
            configs.for_run(self.config, config),
            context=context,
            store=self.store,
            modes=modes,
            output_keys=output_keys,
        )


def _shape(event: Event, stream_mode: StreamMode) -> Any:
    """Only a list of modes, not a tuple, labels its events."""
    return event if isinstance(stream_mode, list) else event[1]
