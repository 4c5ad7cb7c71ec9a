"""What the schemas of tools and of structured output mean, however a framework or a provider spells them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from harness.values.frozen import Frozen

_AGNOS_OWN = ("requires_confirmation", "external_execution", "approval_type")  # not meant for the model
_BY_NAME = ("properties", "$defs")  # their keys are the app's names, not keywords
_SAY_NOTHING = (("description", ""), ("propertyNames", {"type": "string"}))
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
    by_name = {_name(tool): tool for tool in recorded}
    return [_tool_like(tool, by_name.get(_name(tool))) for tool in ordered]


def _tool_like(tool: Frozen, recorded: Frozen) -> Frozen:
    forms = [tool, tool_meant(recorded)]
    if isinstance(recorded, dict) and "input_schema" in recorded and "function" in tool:
        forms = [_renamed(form["function"], "parameters", "input_schema") for form in forms]
    return _like(forms[0], forms[1], recorded)


def _like(value: Frozen, meant: Frozen, recorded: Frozen) -> Frozen:
    """`value`, with all that `recorded` has beyond its meaning, so that only a real difference shows."""
    if value == meant:
        return recorded
    if not all(isinstance(one, dict) for one in (value, meant, recorded)):
        return value
    both = value.keys() & meant.keys() & recorded.keys()
    unmeant = {key: held for key, held in recorded.items() if key not in meant}
    return unmeant | value | {key: _like(value[key], meant[key], recorded[key]) for key in both}


def _renamed(fields: dict[str, Frozen], old: str, new: str) -> dict[str, Frozen]:
    return {new if key == old else key: value for key, value in fields.items()}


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
        tool = {"type": "function", "function": _renamed(tool, "input_schema", "parameters")}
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
        elif key not in ("default", "title") and (key, value) not in _SAY_NOTHING:
            kept[key] = value if key in ("enum", "const") else _schema(value)
    return kept
