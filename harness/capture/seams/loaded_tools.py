"""The answer of a captured function, which may hold tools.

A tool is code, so a replay runs a function that returns tools, and gets the real ones. If the function needs
what a replay lacks, it returns *stand-ins* instead. These offer a model the same schema, and have only their
recorded answers. The function's fingerprint then serves for each of its tools, live and in a replay alike.
"""

from __future__ import annotations

import inspect
import weakref
from typing import Any, NamedTuple

from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_function
from langchain_core.utils.pydantic import get_fields

from harness.capture.arguments import tools_in
from harness.capture.tape import Codec, Tape
from harness.formats.recording import Call
from harness.values.freeze import freeze
from harness.values.frozen import TAG, Frozen, kind_of
from harness.values.thaw import can_rebuild, thaw

_FIELDS = ("name", "description", "return_direct", "response_format", "tags", "metadata", "extras")
_HANDLERS = ("handle_tool_error", "handle_validation_error")


class Loaded(NamedTuple):
    """What is known of a stand-in, or of a tool for which a replay will have one."""

    body: dict[str, object]  # of the function that returned it
    defaults: dict[str, Any]  # of its arguments


_loaded: dict[int, Loaded] = {}  # by the id of a tool


def loaded(tool: BaseTool) -> Loaded | None:
    return _loaded.get(id(tool))


class AnswerCodec(Codec):
    def __init__(self, tape: Tape, name: str, body: dict[str, object]) -> None:
        self._tape, self._name, self._body = tape, name, body

    def store(self, answer: Any) -> Frozen:
        return self._store(answer) if tools_in(answer) else super().store(answer)

    def stored(self, call: Call, answer: Any) -> None:
        if call.body and (tools := tools_in(answer)):
            call.body.always_runs = True
            for tool in tools if self._tape.has_reached_out(call) else ():
                self._note(tool, _defaults_of(tool))

    def answer(self, call: Call) -> Any:
        return self._rebuild(call.response)

    def _store(self, value: Any) -> Frozen:
        if isinstance(value, BaseTool):
            return {TAG: "tool", **_described(value)}
        if not tools_in(value):  # the text of a client, say, would be new each time
            stored, kind = super().store(value), type(value).__name__
            return stored | {"str": kind, "repr": kind} if kind_of(stored) == "text" else stored
        is_dict = isinstance(value, dict)
        items = list(map(self._store, value.values() if is_dict else value))
        shape = freeze(list(value)) if is_dict else "tuple" if isinstance(value, tuple) else "list"
        return {TAG: "tools", "in": shape, "items": items}

    def _rebuild(self, stored: Frozen) -> Any:
        if kind_of(stored) == "tool":
            return self._stand_in(thaw({name: held for name, held in stored.items() if name != TAG}))
        if kind_of(stored) != "tools":
            return thaw(stored)
        shape, items = stored["in"], list(map(self._rebuild, stored["items"]))
        if isinstance(shape, str):
            return tuple(items) if shape == "tuple" else items
        return dict(zip(thaw(shape), items, strict=True))

    def _stand_in(self, fields: dict[str, Any]) -> BaseTool:
        def func(*args: Any, **kwargs: Any) -> None:
            self._tape.reaches_out(f"run a tool that only a live call of {self._name} can load")

        async def coroutine(*args: Any, **kwargs: Any) -> None:
            func()

        defaults, is_sync = fields.pop("defaults"), fields.pop("sync")
        tool = StructuredTool(**fields, func=func if is_sync else None, coroutine=coroutine)
        self._note(tool, defaults)
        return tool

    def _note(self, tool: BaseTool, defaults: dict[str, Any]) -> None:
        _loaded[id(tool)] = Loaded(self._body, defaults)
        weakref.finalize(tool, _loaded.pop, id(tool), None)


def _described(tool: BaseTool) -> dict[str, Frozen]:
    schema = tool.args_schema
    fields = {name: getattr(tool, name) for name in (*_FIELDS, *_HANDLERS) if hasattr(tool, name)}
    fields |= {
        "args_schema": schema if isinstance(schema, dict) else convert_to_openai_function(tool)["parameters"],
        "defaults": _defaults_of(tool),
        "sync": vars(tool).get("func", True) is not None,
    }
    frozen = {
        name: freeze(value) for name, value in fields.items() if value is not None and not callable(value)
    }
    return {"defaults": {}} | {name: value for name, value in frozen.items() if can_rebuild(value)}


def _defaults_of(tool: BaseTool) -> dict[str, Any]:
    """A stand-in has a JSON Schema, from which LangChain fills in nothing."""
    fields = get_fields(tool.args_schema) if inspect.isclass(tool.args_schema) else {}
    optional = (
        name for name, field in fields.items() if hasattr(field, "is_required") and not field.is_required()
    )
    return {name: fields[name].default for name in optional if fields[name].default_factory is None}
