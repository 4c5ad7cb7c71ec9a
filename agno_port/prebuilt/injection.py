"""Tool arguments that the graph supplies and the model never sees."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from types import UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Generic,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from langchain_core.tools import base as langchain
from langchain_core.tools.base import BaseTool, InjectedToolArg, get_all_basemodel_annotations
from pydantic_core import PydanticOmit, core_schema
from typing_extensions import TypeVar

from agno_port.compat.base_classes import InteropType, InteropValue
from agno_port.prebuilt.unheard import own_copy
from agno_port.runtime.context import tool_output_writer

Context = TypeVar("Context", default=Any)
State = TypeVar("State", default=Any)


class _OmittedFromSchema:
    """langchain-core 0.3 hides only `Annotated` arguments from the model, so pydantic hides this type."""

    def __class_getitem__(cls, parameters: Any) -> Any:
        return cls  # pydantic overlooks the methods below on a dataclass with parameters

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        return core_schema.is_instance_schema(cls)

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> Any:
        raise PydanticOmit


# The base of a type whose arguments the model is never shown.
if TYPE_CHECKING:
    _InjectedType = _OmittedFromSchema
else:
    _InjectedType = getattr(langchain, "_DirectlyInjectedToolArg", _OmittedFromSchema)


class InjectedState(InjectedToolArg):
    """`Annotated[dict, InjectedState]` receives the state, and `InjectedState("key")` one key of it."""

    def __init__(self, field: str | None = None) -> None:
        self.field = field


class InjectedStore(InjectedToolArg):
    """`Annotated[Any, InjectedStore]` receives the store that the graph was compiled with."""


@dataclass
class ToolRuntime(_InjectedType, Generic[Context, State]):
    """A parameter of this type receives everything the graph knows about the call."""

    state: State
    context: Context
    config: Any
    stream_writer: Any
    tool_call_id: str | None
    store: Any
    tools: list[Any] = field(default_factory=list)
    execution_info: Any = None
    server_info: Any = None

    def emit_output_delta(self, delta: Any) -> None:
        """Show partial output to a reader of the `tools` stream, if there is one."""
        if write := tool_output_writer.get():
            write(delta)


def runtime_for(call: dict[str, Any], config: Any, state: Any, runtime: Any, **details: Any) -> ToolRuntime:
    """It has a config of its own. `details` are more of its fields."""
    config = own_copy(config)
    config["metadata"]["lc_tool_call_id"] = call["id"]
    return ToolRuntime(
        state, runtime.context, config, runtime.stream_writer, call["id"], runtime.store, **details
    )


@dataclass
class ToolCallRequest(InteropValue, metaclass=InteropType):
    """What `wrap_tool_call` is given. `tool` is None if the model has named an unknown one."""

    tool_call: Any
    tool: BaseTool | None
    state: Any
    runtime: ToolRuntime

    def override(self, **changes: Any) -> ToolCallRequest:
        """A copy with these fields changed. A new `state` reaches the tool's injected arguments too."""
        # `replace` would make it of LangGraph's class, once that is loaded.
        changed = type(self)(**{one.name: getattr(self, one.name) for one in fields(self)} | changes)
        if "state" in changes and isinstance(changed.runtime, ToolRuntime):  # a test may give none
            changed.runtime = replace(changed.runtime, state=changed.state)
        return changed


class Injection:
    """Which of one tool's parameters the graph fills in."""

    def __init__(self, tool: BaseTool) -> None:
        schema = tool.get_input_schema()
        body = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
        hints = get_type_hints(body, include_extras=True) if body else {}
        hints |= get_all_basemodel_annotations(schema)
        declarations = getattr(schema, "model_fields", {})

        self._tool_name = tool.name
        self.hidden = {name for name, hint in hints.items() if is_injected(hint)}
        self._optional = {name for name, declared in declarations.items() if not declared.is_required()}
        self._state: dict[str, str | None] = {}
        self._store: list[str] = []
        self._runtime: dict[str, type] = {}
        for name, hint in hints.items():
            if marker := _marker(hint, InjectedState):
                self._state[name] = getattr(marker, "field", None) or None
            if _marker(hint, InjectedStore):
                self._store = [name]
            if (marker := _marker(hint, ToolRuntime)) or name == "runtime":
                # The tool validates its arguments, so it must be given the very class it names.
                self._runtime = {name: marker or ToolRuntime}
        self.supplied = {*self._state, *self._store, *self._runtime}
        self.reads_state = bool(self._state)
        # Early releases of langchain-core drop every argument that a tool's `args_schema` lacks.
        passed = {*declarations, *getattr(tool, "_injected_args_keys", ())}
        self._dropped = (self.supplied & self.hidden) - passed

    def request(
        self, tool: BaseTool, call: dict[str, Any], runtime: ToolRuntime, messages_key: str = "messages"
    ) -> tuple[BaseTool, dict[str, Any]]:
        """The tool to invoke, and the model's arguments with the graph's added."""
        arguments = self._arguments(call["args"], runtime, messages_key)
        return self._bound(tool, arguments), arguments

    def _bound(self, tool: BaseTool, arguments: dict[str, Any]) -> BaseTool:
        """`tool`, with those of the graph's `arguments` that would not reach its function bound to it."""
        if not self._dropped:
            return tool
        dropped = {name: value for name, value in arguments.items() if name in self._dropped}
        bodies = {kind: getattr(tool, kind, None) for kind in ("func", "coroutine")}
        bound = {kind: functools.partial(body, **dropped) for kind, body in bodies.items() if body}
        return tool.model_copy(update=bound)

    def _arguments(self, from_model: dict[str, Any], runtime: ToolRuntime, key: str) -> dict[str, Any]:
        """The model's arguments, less any it had no business giving, plus the graph's."""
        arguments = {name: value for name, value in from_model.items() if name not in self.hidden}
        if self._state:
            arguments.update(self._from_state(runtime.state, key))
        if self._store and runtime.store is None:
            raise ValueError(f"Tool '{self._tool_name}' asks for the store; compile the graph with one")
        arguments |= dict.fromkeys(self._store, runtime.store)
        return arguments | {name: kind(**vars(runtime)) for name, kind in self._runtime.items()}

    def _from_state(self, state: Any, messages_key: str) -> Iterator[tuple[str, Any]]:
        if isinstance(state, list):
            keys = list(self._state.values())
            if keys[0] is not None and keys != [messages_key]:
                raise ValueError(f"Tool '{self._tool_name}' reads the keys {keys}, but the state is a list")
            state = {messages_key: state}
        for name, key in self._state.items():
            if key is None:
                yield name, state
                continue
            try:
                yield name, state[key] if isinstance(state, dict) else getattr(state, key)
            except (KeyError, AttributeError):
                if name not in self._optional:
                    raise


def is_injected(hint: Any) -> bool:
    """Whether an argument of this type is not the model's to give."""
    kind = get_origin(hint) or hint
    is_injected_type = isinstance(kind, type) and issubclass(kind, _InjectedType)
    return is_injected_type or langchain._is_injected_arg_type(hint)


def _marker(hint: Any, kind: type) -> Any:
    """The class or instance in `hint` that stands for `kind`, or None."""
    found = list(_markers(hint, kind.__name__))
    if len(found) > 1:
        raise ValueError(f"A tool argument is annotated with {kind.__name__} more than once")
    return found[0] if found else None


def _markers(hint: Any, name: str) -> Iterator[Any]:
    # Matching by name finds LangGraph's markers too, without importing it.
    origin = get_origin(hint)
    kind = origin or (hint if isinstance(hint, type) else type(hint))
    is_marker = isinstance(kind, type) and issubclass(kind, (InjectedToolArg, _InjectedType))
    if is_marker and any(base.__name__ == name for base in kind.__mro__):
        yield origin or hint
    elif origin in (Annotated, Union, UnionType):
        for inner in get_args(hint):
            yield from _markers(inner, name)
