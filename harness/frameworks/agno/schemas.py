"""What the schemas of tools and of structured output mean, however a framework or a provider spells them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from harness.values.frozen import Frozen

_AGNOS_OWN = ("requires_confirmation", "external_execution", "approval_type")  # not meant for the model
_BY_NAME = ("properties", "$defs")  # their keys are the app's names, not keywords
_ANY_TOOL = ("any", "required")


def meant(setting: str, value: Frozen) -> Frozen:
    """Agno sorts the tools by name."""
    if setting == "tools" and isinstance(value, list):
        return sorted(map(tool_meant, value), key=_name)
    if setting == "response_format" and isinstance(value, dict) and value.keys() == {"type", "schema"}:
        return value["schema"]  # Anthropic's
    return value


def tools_like(tools: list[Frozen], recorded: list[Frozen]) -> list[Frozen]:
    """`tools` in the recorded order, and each as it was recorded if it means the same."""
    positions = {_name(tool): position for position, tool in enumerate(recorded)}
    ordered = sorted(tools, key=lambda tool: positions.get(_name(tool), len(recorded)))
    return [next((one for one in recorded if tool_meant(one) == tool), tool) for tool in ordered]


def choice_meant(choice: Any) -> Any:
    """The name of the one tool that the model has to call, or else "auto", "any" or "none"."""
    if isinstance(choice, dict):
        inner = choice.get("function") or choice.get("function_calling_config") or choice
        fields = {key: value for key, value in inner.items() if value not in ("function", "tool")}
        if fields.keys() == {"name"}:
            return fields["name"]
        if len(fields) == 1 and fields.keys() <= {"type", "mode"}:
            choice = str.lower(*fields.values())
    return "any" if choice in _ANY_TOOL else choice


def forced_tool(settings: Mapping[str, Frozen]) -> Frozen:
    """The only tool, if the model has to call it. That is one of LangChain's ways to structured output."""
    tools = settings.get("tools")
    is_forced = isinstance(tools, list) and len(tools) == 1 and settings.get("tool_choice") == _name(tools[0])
    return settings["tools"][0] if is_forced else None


def _name(tool: Any) -> str:
    return str(tool.get("function", tool).get("name") if isinstance(tool, dict) else tool)


def tool_meant(tool: Any) -> Any:
    if isinstance(tool, dict) and "input_schema" in tool:  # Anthropic's
        function = {"parameters" if key == "input_schema" else key: value for key, value in tool.items()}
        tool = {"type": "function", "function": function}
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
