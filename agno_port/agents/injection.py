"""Tool arguments that the graph supplies and the model never sees."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from types import UnionType
from typing import Annotated, Any, Generic, Union, get_args, get_origin, get_type_hints

# LangChain keeps an argument out of a tool's schema only if its annotation inherits one of its markers.
from langchain_core.tools.base import (
    BaseTool,
    InjectedToolArg,
    _DirectlyInjectedToolArg,
    _is_injected_arg_type,
    get_all_basemodel_annotations,
)
from typing_extensions import TypeVar

from agno_port.runtime.context import tool_output_writer

Context = TypeVar("Context", default=Any)
State = TypeVar("State", default=Any)


class InjectedState(InjectedToolArg):
    """`Annotated[dict, InjectedState]` receives the state, and `InjectedState("key")` one key of it."""

    def __init__(self, field: str | None = None) -> None:
        self.field = field


class InjectedStore(InjectedToolArg):
    """`Annotated[Any, InjectedStore]` receives the store that the graph was compiled with."""


@dataclass
class ToolRuntime(_DirectlyInjectedToolArg, Generic[Context, State]):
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


class Injection:
    """Which of one tool's parameters the graph fills in."""

    def __init__(self, tool: BaseTool) -> None:
        schema = tool.get_input_schema()
        body = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
        hints = get_type_hints(body, include_extras=True) if body else {}
        hints |= get_all_basemodel_annotations(schema)
        fields = getattr(schema, "model_fields", {})

        self._tool_name = tool.name
        self.hidden = {name for name, hint in hints.items() if _is_injected_arg_type(hint)}
        self._optional = {name for name, declared in fields.items() if not declared.is_required()}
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

    def arguments(self, from_model: dict[str, Any], runtime: ToolRuntime, key: str) -> dict[str, Any]:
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
    is_marker = isinstance(kind, type) and issubclass(kind, (InjectedToolArg, _DirectlyInjectedToolArg))
    if is_marker and any(base.__name__ == name for base in kind.__mro__):
        yield origin or hint
    elif origin in (Annotated, Union, UnionType):
        for inner in get_args(hint):
            yield from _markers(inner, name)
