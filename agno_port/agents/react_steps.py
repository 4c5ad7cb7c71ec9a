"""A function as a run of its own in a trace, which is given what a node would be given."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from langchain_core.runnables import Runnable, ensure_config

from agno_port import dialect
from agno_port.graph.actions import injected_into


class Step(Runnable[Any, Any]):
    def __init__(
        self, name: str, func: Callable[..., Any] | None, afunc: Callable[..., Any] | None = None
    ) -> None:
        self.name, self.func, self.afunc = name, func, afunc
        self._injected = injected_into(func or afunc)  # type: ignore[arg-type]

    def invoke(self, input: Any, config: Any = None, **options: Any) -> Any:
        if (func := self.func) is None:
            raise TypeError(f"'{self.name}' is async, so run the agent with ainvoke or astream")
        config = ensure_config(config)
        arguments = self._arguments(config) | options
        result = self._call_with_config(lambda value: func(value, **arguments), input, config)
        return result.invoke(input, config) if isinstance(result, Runnable) else result

    async def ainvoke(self, input: Any, config: Any = None, **options: Any) -> Any:
        if (afunc := self.afunc) is None:
            return self.invoke(input, config, **options)
        config = ensure_config(config)
        arguments = self._arguments(config) | options
        result = await self._acall_with_config(lambda value: afunc(value, **arguments), input, config)
        return await result.ainvoke(input, config) if isinstance(result, Runnable) else result

    def _arguments(self, config: Any) -> dict[str, Any]:
        runtime = config["configurable"][dialect.current().keys.runtime]
        offered = {
            "config": config,
            "runtime": runtime,
            "store": runtime.store,
            "writer": runtime.stream_writer,
            "previous": runtime.previous,
        }
        return {name: offered.get(name) for name in self._injected}
