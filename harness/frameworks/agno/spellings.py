"""One request as LangChain and Agno each spell it.

A recording holds what LangChain's model class was given, and a port's model says what it would send. Both are
reduced to what they *mean*: one name for each setting, and messages without a provider's blocks. The port's
request is then written like the nearest recorded one wherever the two mean the same. What is left differs,
and the player reports it like any other miss.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from harness.formats.recording import Call, with_inner_calls
from harness.formats.trace import Place
from harness.frameworks.agno import schemas
from harness.values.agno_messages import content_said, thinking_in
from harness.values.frozen import Frozen, kind_of

# Settings that only hold others, and what the names inside begin with.
_GROUPS = dict.fromkeys(
    ("model_kwargs", "extra_body", "config", "options", "thinking_config", "output_config", "text"), ""
) | {"reasoning": "reasoning_", "inferenceConfig": ""}
_NAMES = {
    name: meant
    for meant, names in {
        "max_tokens": ("max_completion_tokens", "max_output_tokens", "num_predict", "maxTokens"),
        "stop": ("stop_sequences", "stopSequences"),
        "top_p": ("topP",),
        "n": ("candidate_count",),
        "reasoning": ("think",),
        "reasoning_effort": ("effort", "thinking_level"),
        "response_format": ("format", "output_format", "response_schema", "response_json_schema"),
        "tool_choice": ("tool_config",),
    }.items()
    for name in names
}
_ASSUMED = {"n": 1, "tool_choice": "auto", "use_previous_interaction_id": False}  # where nothing is said
_STRUCTURED_OUTPUT_BETA = "structured-outputs-"  # Agno asks for it whenever it sends a schema
# A provider's own spelling of an answer's tool calls and thinking, which each framework sends back by itself.
_ECHOED = ("function_call", "reasoning_content", "__gemini_function_call_thought_signatures__")


def settings_meant(settings: Mapping[str, Any]) -> dict[str, Any]:
    meant: dict[str, Any] = {}
    for key, value in settings.items():
        if key in _GROUPS and isinstance(value, dict):
            meant |= settings_meant({_GROUPS[key] + name: held for name, held in value.items()})
        elif not key.startswith("_"):  # those are LangChain's notes to itself
            name = _NAMES.get(key, key)
            meant[name] = _setting_meant(name, value)
    if "response_format" in meant and meant.get("response_mime_type") == "application/json":
        del meant["response_mime_type"]
    return {key: value for key, value in meant.items() if value not in (None, [], {}, _ASSUMED.get(key))}


def _setting_meant(name: str, value: Any) -> Any:
    value = _without_enums(value) if name not in ("tools", "response_format") else value
    if name == "safety_settings" and isinstance(value, dict):  # LangChain's is by category
        pairs = value["items"] if kind_of(value) == "dict" else value.items()
        value = [{"category": category, "threshold": threshold} for category, threshold in pairs]
    if name == "safety_settings" and isinstance(value, list):
        return sorted(value, key=lambda one: str(one.get("category") if isinstance(one, dict) else one))
    if name == "stop" and isinstance(value, str):
        return [value]
    if name == "betas" and isinstance(value, list):
        return sorted(one for one in map(str, value) if not one.startswith(_STRUCTURED_OUTPUT_BETA))
    if name == "tool_choice":
        return schemas.choice_meant(value)
    if name == "reasoning_effort" and isinstance(value, str):
        return value.lower()  # Gemini's client writes it in capitals
    return value


def _without_enums(value: Any) -> Any:
    if isinstance(value, dict):
        return (
            value["value"] if kind_of(value) == "enum" else {k: _without_enums(v) for k, v in value.items()}
        )
    return list(map(_without_enums, value)) if isinstance(value, list) else value


def _message_meant(message: Frozen) -> Frozen:
    role = message.get("role")
    meant = message | {"content": content_said(message.get("content"), is_answer=role == "ai")}
    if thinking := thinking_in(message.get("content")):
        meant["thinking"] = thinking
    if role == "tool":
        meant.pop("name", None)  # the id of its call says which tool
    if role == "ai" and "extras" in meant:
        extras = {key: value for key, value in meant.pop("extras").items() if key not in _ECHOED}
        meant |= {"extras": extras} if extras else {}
    return meant


@dataclass(eq=False)
class Recorded:
    """A recorded call to a chat model, and what it means."""

    call: Call

    @functools.cached_property
    def settings(self) -> dict[str, Frozen]:
        return {
            key: schemas.meant(key, value)
            for key, value in settings_meant(self.call.request["settings"]).items()
        }

    @functools.cached_property
    def messages(self) -> list[Frozen]:
        return list(map(_message_meant, self.call.request["messages"]))

    def spelling_of(self, messages: list[Frozen], settings: Mapping[str, Frozen]) -> dict[str, Frozen]:
        """A request with these, in which all that means the same as here is written as it is here."""
        request = self.call.request
        written = list(map(_message_like, messages, request["messages"], self.messages))
        return {"messages": written + messages[len(written) :], "settings": self._settings_like(settings)}

    def _settings_like(self, settings: Mapping[str, Frozen]) -> dict[str, Frozen]:
        recorded = self.call.request["settings"]
        differing = {
            key for key in {*settings, *self.settings} if settings.get(key) != self.settings.get(key)
        }
        written = {}
        for key, value in recorded.items():
            names = settings_meant({key: value}).keys()
            if differing.isdisjoint(names):
                written[key] = value
            elif names == {"tools"} and "tools" in settings:
                written[key] = schemas.tools_like(settings["tools"], value)
            else:
                written |= {
                    name if key in _GROUPS else key: settings[name] for name in names & settings.keys()
                }
        return written | {key: settings[key] for key in differing - self.settings.keys()}


def _message_like(message: Frozen, recorded: Frozen, recorded_meant: Frozen) -> Frozen:
    """Field by field, since a rule or a secret may account for one that differs."""
    meant = _message_meant(message)
    if meant.get("role") != recorded_meant["role"]:
        return message
    same = {key for key in {*recorded, "thinking"} if meant.get(key) == recorded_meant.get(key)}
    if "thinking" not in same:  # it is recorded in the content
        same.discard("content")
    elif "content" in same:
        meant.pop("thinking", None)
    return meant | {key: recorded[key] for key in recorded if key in same}


class RecordedRequests:
    def __init__(self, calls: list[Call]) -> None:
        self._by_name: dict[str, list[Recorded]] = {}
        self._taken: collections.Counter[Recorded] = collections.Counter()
        for call in with_inner_calls(calls):
            if call.kind == "model":
                recorded, deployment = Recorded(call), call.request["settings"].get("azure_deployment")
                for name in {_name_meant(call.name), deployment} - {None}:
                    self._by_name.setdefault(name, []).append(recorded)

    def of(self, model: Any) -> list[Recorded]:
        """On Azure the deployment chooses the model, and LangChain may know no other name."""
        deployment = getattr(model, "azure_deployment", None)
        return self._by_name.get(deployment or "") or self._by_name.get(_name_meant(model.id), [])

    def nearest(
        self, options: Mapping[Recorded, Mapping[str, Frozen]], messages: list[Frozen], place: Place
    ) -> Recorded:
        """`options` has the request's settings as each recorded call would read them."""
        meant = list(map(_message_meant, messages))

        def fit(one: Recorded) -> tuple[int, ...]:
            settings, has_as_many = options[one], len(one.call.request["messages"]) == len(meant)
            same = sum(a == b for a, b in zip(one.messages, meant, strict=True)) if has_as_many else -1
            is_of_task = f"{one.call.place.task}/".startswith(f"{place.task}/")
            is_equal = settings == one.settings
            alike = sum(settings.get(key) == value for key, value in one.settings.items())
            return is_equal and has_as_many, same, is_equal, -self._taken[one], is_of_task, alike

        best = max(options, key=fit)
        self._taken[best] += 1
        return best


def _name_meant(name: str) -> str:
    return name.removeprefix("models/")  # Gemini takes both
