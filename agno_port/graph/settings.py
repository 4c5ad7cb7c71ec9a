"""The attributes of a compiled graph that change its plan, and those that cannot be changed."""

from __future__ import annotations

from collections.abc import Callable
from types import MappingProxyType
from typing import Any

from agno_port.compat import interop
from agno_port.control import START
from agno_port.errors import UnsupportedFeatureError
from agno_port.graph.plan import Plan
from agno_port.state.schema import default_keys


class FixedAttribute(property):
    """An attribute that describes the graph's structure. Without a getter, this kind of graph lacks it."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, graph: Any, value: Any) -> None:
        raise refusal(f"setting `{self._name}` on a compiled graph; change the builder and compile it again")


def refusal(feature: str) -> Exception:
    return interop.current().error(UnsupportedFeatureError)(feature)


def _in_plan(name: str, read: Callable[[Any], Any] = lambda value: value) -> Any:
    def change(graph: Settings, value: Any) -> None:
        graph._plan = graph._plan.with_settings({name: value})

    return property(lambda graph: read(getattr(graph._plan, name)), change)


def _listed(keys: Any) -> Any:
    keys = default_keys(keys)
    return keys if isinstance(keys, str) else list(keys)


class Settings:
    """The part of `CompiledGraph` whose attributes an app may set after compiling."""

    _plan: Plan
    _transformers: tuple[Any, ...] = ()
    stream_eager = False

    retry_policy = _in_plan("retry_policy")
    cache_policy = _in_plan("cache_policy")
    context_schema = _in_plan("context_schema")
    output_channels = _in_plan("output_keys", _listed)
    stream_channels = _in_plan("stream_keys", _listed)

    input_channels = FixedAttribute(lambda graph: START)
    builder = FixedAttribute()
    channels = FixedAttribute(lambda graph: MappingProxyType(graph._plan.channels))
    node_error_handler_map = FixedAttribute()
    schema_to_mapper = FixedAttribute()
    trigger_to_nodes = FixedAttribute()

    @property
    def stream_transformers(self) -> tuple[Any, ...]:
        return self._transformers

    @stream_transformers.setter
    def stream_transformers(self, factories: Any) -> None:
        self._transformers = tuple(factories or ())

    @property
    def stream_channels_asis(self) -> Any:
        return self.stream_channels

    @property
    def stream_channels_list(self) -> list[str]:
        keys = self._plan.stream_keys
        return [keys] if isinstance(keys, str) else list(keys)
