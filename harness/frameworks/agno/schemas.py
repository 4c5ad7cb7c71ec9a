"""Each framework spells a tool's schema in its own way, and Agno sorts the tools by name."""

from __future__ import annotations

from typing import Any

from harness.formats.recording import Call
from harness.formats.trace import Place
from harness.values.frozen import Frozen

_AGNOS_OWN = ("requires_confirmation", "external_execution", "approval_type")  # not meant for the model
_BY_NAME = ("properties", "$defs")  # their keys are the app's names, not keywords


class RecordedTools:
    def __init__(self, calls: list[Call]) -> None:
        self._offers = [
            (call.place.task or "", tools)
            for call in calls
            if call.kind == "model" and isinstance(tools := call.request["settings"].get("tools"), list)
        ]

    def spelling_of(self, tools: list[Any], place: Place) -> list[Any]:
        """`tools` as they were recorded, each as far as it means the same."""
        meant = {_name(tool): _meaning(tool) for tool in tools}

        def fit(offer: tuple[str, list[Frozen]]) -> tuple[int, bool]:
            task, recorded = offer
            same = sum(meant[_name(tool)] == _meaning(tool) for tool in recorded)
            return same, f"{task}/".startswith(f"{place.task}/")

        names = sorted(map(_name, tools))
        alike = [offer for offer in self._offers if sorted(map(_name, offer[1])) == names]
        if not alike or len(meant) < len(tools):
            return list(map(_meaning, tools))
        recorded = max(alike, key=fit)[1]
        return [tool if _meaning(tool) == meant[_name(tool)] else meant[_name(tool)] for tool in recorded]


def _name(tool: Any) -> str:
    return str(tool.get("function", tool).get("name") if isinstance(tool, dict) else tool)


def _meaning(tool: Any) -> Any:
    if not isinstance(tool, dict) or "function" not in tool:
        return tool
    function = {key: value for key, value in tool["function"].items() if key not in _AGNOS_OWN and value}
    return tool | {"function": function | {"parameters": _schema(function.get("parameters", {}))}}


def _schema(schema: Any) -> Any:
    """Agno leaves out defaults and titles. A default shows in the arguments that the tool is called with."""
    if isinstance(schema, list):
        return list(map(_schema, schema))
    if not isinstance(schema, dict):
        return schema
    kept = {}
    for key, value in schema.items():
        if key in _BY_NAME and isinstance(value, dict):
            kept[key] = {name: _schema(inner) for name, inner in value.items()}
        elif key == "required" and isinstance(value, list):
            kept |= {key: sorted(value)} if value else {}
        elif key not in ("default", "title") and (key, value) != ("description", ""):
            kept[key] = value if key in ("enum", "const") else _schema(value)
    return kept
