"""The JSON Schemas in a model's request, whichever the provider, and plausible values that fit them."""

from __future__ import annotations

import functools
import math

from harness.explore.variations import JSON, Path, Schemas
from harness.values.frozen import Frozen, dicts_in

_PARAMETERS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")
_TOOLS = ("tools", "functions", "toolConfig")
_TOOL_CHOICE = ("tool_choice", "function_call")
_ANY_TOOL = ("any", "required")
_DEEPEST = 6
_FORMATS = {
    "date": "2025-01-15",
    "date-time": "2025-01-15T09:30:00Z",
    "time": "09:30:00",
    "duration": "PT1H",
    "email": "someone@example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000001",
}


def asked_in(settings: dict[str, Frozen]) -> Schemas:
    offered = (one for key in _TOOLS for one in dicts_in(settings.get(key)) if _is_a_tool(one))
    tools = {one["name"]: next(one[key] for key in _PARAMETERS if key in one) for one in offered}
    others = [value for key, value in settings.items() if key not in _TOOLS]
    output = next((one for one in dicts_in(others) if "properties" in one), None)
    choice = [settings[key] for key in _TOOL_CHOICE if key in settings]
    named = [value for one in dicts_in(choice) for value in one.values()] + choice
    is_any = any(word in named for word in _ANY_TOOL)
    return Schemas(output, tools, [name for name in tools if name in named] or list(tools) * is_any)


def _is_a_tool(value: dict[str, Frozen]) -> bool:
    return isinstance(value.get("name"), str) and any(isinstance(value.get(key), dict) for key in _PARAMETERS)


def alternatives(schema: Frozen, root: Frozen) -> list[dict[str, Frozen]]:
    """The schemas, free of references and unions, of which a value has to fit one."""
    if not isinstance(schema, dict):
        return [{}]
    if isinstance(reference := schema.get("$ref"), str):
        steps = reference.split("/")[1:]
        return alternatives(functools.reduce(lambda at, step: at.get(step, {}), steps, root), root)
    if union := next((schema[key] for key in ("anyOf", "oneOf", "allOf") if schema.get(key)), None):
        return [one for part in union for one in alternatives(part, root)]
    if isinstance(schema.get("type"), list):
        return [schema | {"type": kind} for kind in schema["type"]]
    return [schema | {"enum": [schema["const"]]} if "const" in schema else schema]


def at(root: Frozen, path: Path) -> list[dict[str, Frozen]]:
    """The alternatives for the value at `path`. None if the schema has no such place."""
    found = alternatives(root, root)
    for step in path:
        inner = (
            one.get("items") if isinstance(step, int) else one.get("properties", {}).get(step)
            for one in found
        )
        found = [one for part in inner if part is not None for one in alternatives(part, root)]
    return [] if JSON in path else found


def example(schema: Frozen, root: Frozen, turn: int = 0, name: str = "text", depth: int = 0) -> Frozen:
    """Each further `turn` takes the next of a field's few values, so that a loop on that field ends."""
    options = alternatives(schema, root)
    own = options[-1 if depth > _DEEPEST else 0]  # a type that holds itself ends in null
    kind = str(own.get("type", "object" if "properties" in own else "string")).lower()
    if listed := own.get("enum") or ([True, False] if kind == "boolean" else None):
        return listed[turn % len(listed)]
    if kind == "object":
        wanted = own.get("properties", {}) if depth <= _DEEPEST else {}
        return {
            key: example(part, root, turn, key, depth + 1)
            for key, part in wanted.items()
            if key in own.get("required", ()) or not (isinstance(part, dict) and "default" in part)
        }
    if kind == "array":
        count = min(max(own.get("minItems", 0), depth <= _DEEPEST), own.get("maxItems", math.inf))
        items = own.get("prefixItems") or [own.get("items")] * count
        return [example(item, root, turn + index, name, depth + 1) for index, item in enumerate(items)]
    if kind in ("integer", "number"):
        low: Frozen = own.get("minimum", own.get("exclusiveMinimum", -math.inf))
        high: Frozen = own.get("maximum", own.get("exclusiveMaximum", math.inf))
        middle = (low + high) / 2 if math.isfinite(high - low) else min(max(1, low + 1), high - 1)
        return int(middle) if kind == "integer" else float(middle)
    text = _FORMATS.get(own.get("format", ""), f"stand-in {name}")
    return None if kind == "null" else text.ljust(own.get("minLength", 0), ".")[: own.get("maxLength")]
