"""A call's answer before any change: the recorded answer that fits it best, or an invented one."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import gc
import inspect
import json
import re
import typing
from collections import Counter, defaultdict
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import TypeAdapter

from harness.capture.matching import MatchableCall
from harness.capture.tape import Request
from harness.explore import answers, schemas
from harness.explore.variations import TEXT, TOOL_CALLS, Schemas
from harness.formats.recording import Call, with_inner_calls
from harness.values.freeze import freeze
from harness.values.frozen import Frozen

# What a tool's code names if it acts on the graph, which no stored answer can stand for.
_STEERING = {"Command", "Send", "interrupt", "get_store", "InjectedStore", "ParentCommand"}
_DIMENSIONS = 8
_tools: dict[str, BaseTool] = {}


class Question(NamedTuple):
    """What a call asks, without its values."""

    topic: str  # the same whichever node asks
    site: str
    key: str
    schemas: Schemas | None  # of a model


class StandIn(NamedTuple):
    answer: dict[str, Frozen] | None  # None if the call runs, or ends as `like` did
    like: Call | None = None
    is_own: bool = False  # `like` is this very call in the recording


class StandIns:
    """`recordings` has the calls of each, with the one that is being varied first."""

    def __init__(self, recordings: list[list[Call]], clean: Callable[[Frozen], Frozen]) -> None:
        self._clean = clean
        self._by_site: defaultdict[str, list[Call]] = defaultdict(
            list
        )  # from the first recording that has it
        self._by_request: dict[str, Call] = {}
        self._by_topic: dict[str, Call] = {}  # whichever node asked
        self._own: dict[tuple[str, str], Call] = {}
        self._models: dict[str, Call] = {}
        lists_tools = calls_tools = False
        for calls in reversed(recordings):
            self._own, at_sites = {}, defaultdict(list)
            counts: Counter[tuple[str, str]] = Counter()
            for call in with_inner_calls(calls):
                topic, site, key, asked = question_of(call, counts)
                self._own[site, key] = call
                at_sites[site].append(call)
                if call.kind != "model" and call.finished:
                    self._by_request[self._digest(call)] = call
                if call.runs_live or answers.has_answer(call):
                    self._by_topic[topic] = self._models[call.kind] = call
                if asked and answers.has_answer(call):
                    lists_tools |= bool(asked.tools)
                    calls_tools |= bool(answers.plain_form(call).get(TOOL_CALLS))
            self._by_site |= at_sites
        self._hides_tools = calls_tools and not lists_tools  # a scripted model may ignore `bind_tools`

    def schemas_for(self, question: Question) -> Schemas | None:
        asked = question.schemas
        if asked and self._hides_tools and not (asked.tools or asked.output):
            return dataclasses.replace(asked, tools=_tool_schemas())
        return asked

    def for_call(self, call: Call, question: Question, request: Request, asked: Schemas | None) -> StandIn:
        own = self._own.get((question.site, question.key))
        same = own if call.kind == "model" else self._by_request.get(self._digest(call))
        if own and same and self._digest(own) == self._digest(same):
            same = own
        like = same or self._like(call, question, own)
        if _must_run(like, request) or (call.kind == "tool" and request.can_run and _steers(request.body)):
            return StandIn(None)
        if same:
            return StandIn(answers.plain_form(same) if answers.has_answer(same) else None, same, is_own=True)
        if like is None:
            return StandIn(_invented(call, request, asked), self._models.get("model") if asked else None)
        answer = answers.plain_form(like)
        if call.kind == "embedding" and "documents" in call.request:
            answer = {"result": answer["result"][:1] * len(call.request["documents"])}
        return StandIn(answer, like)

    def _like(self, call: Call, question: Question, own: Call | None) -> Call | None:
        """The same visit of its node, or else the last, since that one has ended the loop."""
        at_site = self._by_site.get(question.site, ())
        usable = [one for one in at_site if one.runs_live or answers.has_answer(one)]
        if any(one is own for one in usable):
            return own
        same_visit = (one for one in usable if _visit(one) == _visit(call))
        is_open = question.schemas and not question.schemas.output
        elsewhere = None if is_open else self._by_topic.get(question.topic)
        return next(same_visit, usable[-1] if usable else elsewhere)

    def _digest(self, call: Call) -> str:
        return "" if call.kind == "model" else MatchableCall(call, self._clean).key


def question_of(call: Call, counts: Counter[tuple[str, str]]) -> Question:
    """It counts the call. A tool call's id is left out, since a changed answer has other ids."""
    asked = schemas.asked_in(call.request["settings"]) if call.kind == "model" else None
    topic = _topic(call, asked)
    site = f"{call.place.node or ''}: {topic}"
    where = " ".join([call.place.task or "", *(str(one) for one in call.spawn_path if isinstance(one, int))])
    if call.kind == "tool":  # those of one task run side by side
        where += f" {json.dumps(call.request.get('args'), sort_keys=True)[:80]}"
    counts[site, where] += 1
    return Question(topic, site, f"{where} {counts[site, where]}", asked)


def _topic(call: Call, asked: Schemas | None) -> str:
    if asked:
        about = [*asked.tools, *(asked.output or {}).get("properties", ())]
    elif call.kind == "http":
        about = [re.sub(r"/[^/]*\d[^/]*", "/*", urlsplit(call.request["url"]).path)]
    else:
        about = [key for key in ("documents", "query") if call.kind == "embedding" and key in call.request]
    return " ".join([call.kind, call.name, *about])


def _visit(call: Call) -> int:
    number = (call.place.task or "").rpartition("#")[2]
    return int(number) if number.isdigit() else 0


def _must_run(like: Call | None, request: Request) -> bool:
    if like is None or not request.can_run:
        return False
    is_needed = bool(like.body and like.body.always_runs and not like.body.cannot_run)
    asks = any(effect.kind in ("question", "update") for effect in like.effects)
    return like.runs_live or (like.kind != "model" and (is_needed or asks))


def _steers(body: dict[str, object]) -> bool:
    function: Any = inspect.unwrap(body["body"]) if callable(body.get("body")) else None  # type: ignore[arg-type]
    if not isinstance(code := getattr(function, "__code__", None), CodeType):
        return False
    annotated = re.findall(r"\w+", str(function.__annotations__))
    held = (cell.cell_contents for cell in function.__closure__ or ())
    used = [*held, *map(function.__globals__.get, code.co_names)]
    return not _STEERING.isdisjoint([*code.co_names, *annotated]) or any(map(_is_a_graph, used))


def _is_a_graph(value: object) -> bool:
    return hasattr(type(value), "get_state_history")


def _invented(call: Call, request: Request, asked: Schemas | None) -> dict[str, Frozen]:
    turn = _visit(call)
    if asked is None:
        if call.kind == "http":
            return {"status": 200, "body": "{}"}
        if call.kind == "embedding":
            vector, texts = [_DIMENSIONS**-0.5] * _DIMENSIONS, call.request.get("documents")
            return {"result": vector if texts is None else [vector] * len(texts)}
        tool = loaded_tools().get(call.name) if call.kind == "tool" else None
        has_artifact = tool is not None and tool.response_format == "content_and_artifact"
        return {"result": _result_of(request.body.get("body"), call.name, has_artifact=has_artifact)}
    if asked.forced:
        name = asked.forced[turn % len(asked.forced)]
        args = schemas.example(asked.tools[name], asked.tools[name], turn)
        return {TEXT: "", TOOL_CALLS: [{"name": name, "args": args}]}
    text = json.dumps(schemas.example(asked.output, asked.output, turn)) if asked.output else None
    return {TEXT: text or "This is a stand-in answer.", TOOL_CALLS: []}


def _result_of(function: Any, name: str, *, has_artifact: bool) -> Frozen:
    """By the type that it says it returns."""
    with contextlib.suppress(Exception):  # it says none, or none that has a schema
        kind = TypeAdapter(typing.get_type_hints(function)["return"])
        schema = kind.json_schema()
        return freeze(kind.validate_python(schemas.example(schema, schema, name=f"result of {name}")))
    text = f"stand-in result of {name}"
    return freeze((text, {})) if has_artifact else text


def loaded_tools() -> dict[str, BaseTool]:
    """It remembers them, since `gc.freeze` hides all that there is by then."""
    found = (one for one in gc.get_objects() if BaseTool in type(one).__mro__)
    _tools.update((one.name, one) for one in found if hasattr(one, "name"))  # another may be half built
    return _tools


@functools.cache
def _tool_schemas() -> dict[str, Frozen]:
    found = {}
    for name, tool in sorted(loaded_tools().items()):
        with contextlib.suppress(Exception):  # its arguments have no schema, so no model could call it
            found[name] = convert_to_openai_tool(tool)["function"]["parameters"]
    return found
