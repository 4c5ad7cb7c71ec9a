"""Agno's model classes, asked in this process what LangChain's were asked by a scripted provider."""

import asyncio
import os
from operator import eq
from typing import Literal
from unittest.mock import patch

import pytest
from pydantic import BaseModel, Field

from harness.capture.details.models import connection_of
from harness.capture.player import Player
from harness.capture.recorder import Recorder
from harness.capture.seams import models as langchain_seam
from harness.compare.agno_messages import alike
from harness.compare.findings import first_finding
from harness.formats.outcome import Outcome
from harness.formats.trace import Place, Trace
from harness.frameworks.agno import models
from harness.frameworks.agno.outgoing import connection, outgoing
from harness.patching.registry import undoing
from harness.secrets.scrubber import Secrets
from harness.values.freeze import freeze
from tests.harness import web

pytest.importorskip("langchain_anthropic")
pytest.importorskip("langchain_google_genai")

from agno.agent import Agent
from agno.models.anthropic import Claude
from agno.models.deepseek import DeepSeek
from agno.models.google import Gemini
from agno.models.message import Message
from agno.models.openai import OpenAIChat, OpenAILike, OpenAIResponses
from agno.run.agent import RunOutput
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_openai import ChatOpenAI

CLAUDE, GEMINI, GPT = "claude-sonnet-4-5", "gemini-3-flash", "gpt-4o"
KEY = "made-up-key"
CLASSES = {CLAUDE: Claude, GEMINI: Gemini, GPT: OpenAIChat}
ORIGINALS = {CLAUDE: ChatAnthropic, GEMINI: ChatGoogleGenerativeAI, GPT: ChatOpenAI}
HARM = "HARM_CATEGORY_HARASSMENT"
THINKING = {"type": "enabled", "budget_tokens": 1024}


class Spot(BaseModel):
    name: str = Field(max_length=20)


class Answer(BaseModel):
    """Where it is cold."""

    city: str = Field(description="Its name")
    spots: list[Spot] = []


class OtherAnswer(BaseModel):
    city: str


def weather(city: str, unit: Literal["C", "F"] = "C", near: dict[str, Spot] | None = None) -> str:
    """Look up the weather."""
    return "cold"


def clock(city: str) -> str:
    """Look up the time."""
    return "noon"


def here():
    return Place([0])


@pytest.fixture(scope="module")
def url():
    with web.serve() as site, patch.dict(os.environ, AGNO_TELEMETRY="false"):
        yield site.url


@pytest.fixture
def record(url):
    def record(name, *, tools=(), schema=None, streams=False, opening=("Be brief.",), ask="Why?", **settings):
        recorder = Recorder(Secrets({}), here)
        with undoing():
            langchain_seam.install(recorder)
            method = {"method": settings.pop("method")} if "method" in settings else {}
            model = ORIGINALS[name](model=name, base_url=url, api_key=KEY, **settings)
            model = model.with_structured_output(schema, **method) if schema else model
            model = model.bind_tools(tools) if tools else model
            messages = [*map(SystemMessage, opening), HumanMessage(ask)]
            while True:
                first, *rest = model.stream(messages) if streams else [model.invoke(messages)]
                answer = sum(rest, first)
                if not getattr(answer, "tool_calls", None):
                    return recorder.calls()
                messages += [answer, ToolMessage("cold", tool_call_id=answer.tool_calls[0]["id"])]

    return record


def replay(calls, model, *, way="run", ask="Why?", **options):
    """What the agent answers, and the first finding."""
    player = Player(calls, Secrets({}), here)
    with undoing():
        models.install(player)
        agent = Agent(model=model, telemetry=False, **({"system_message": "Be brief."} | options))
        if way == "stream":
            events = agent.run(ask, stream=True, yield_run_output=True)
            output = [RunOutput(), *(event for event in events if isinstance(event, RunOutput))][-1]
        else:
            output = asyncio.run(agent.arun(ask)) if way == "async" else agent.run(ask)
    return output.content, first_finding(Trace("", []), Outcome(Trace("", []), problems=player.ledger()))


def path_of(calls, model, **options):
    finding = replay(calls, model, **options)[1]
    return finding and (finding.path or finding.summary).removeprefix("request.")


@pytest.mark.parametrize("way", ["run", "stream", "async"])
@pytest.mark.parametrize(
    ("name", "streams"), [*((name, False) for name in CLASSES), (CLAUDE, True), (GEMINI, True)]
)
def test_a_loop_of_tools_at_the_providers_defaults(record, name, streams, way):
    calls = record(name, tools=[weather, clock], streams=streams)

    content, finding = replay(calls, CLASSES[name](id=name), tools=[clock, weather], way=way)

    assert finding is None
    assert content.endswith("It is cold.")


@pytest.mark.parametrize("name", CLASSES)
def test_other_tools_or_another_prompt_miss(record, name):
    calls, model = record(name, tools=[weather, clock]), CLASSES[name](id=name)

    assert path_of(calls, model, tools=[weather]).startswith("settings.tools")
    assert path_of(calls, model).startswith("settings.tools")
    assert path_of(calls, model, tools=[weather, clock], system_message="Hi.") == "messages[0].content"


@pytest.mark.parametrize("way", ["run", "stream"])
@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
@pytest.mark.parametrize("name", CLASSES)
def test_structured_output(record, name, method, way):
    calls, model = record(name, schema=Answer, method=method), CLASSES[name](id=name)

    assert replay(calls, model, output_schema=Answer, way=way) == (Answer(city="Oslo"), None)
    assert path_of(calls, model, output_schema=OtherAnswer).startswith("settings")
    assert path_of(calls, model).startswith("settings")


@pytest.mark.parametrize(
    ("name", "original", "cls", "port"),
    [
        (CLAUDE, {"max_tokens": 9, "temperature": 0}, Claude, {"max_tokens": 9, "temperature": 0}),
        (CLAUDE, {"stop": ["END"], "top_k": 3}, Claude, {"stop_sequences": ["END"], "top_k": 3}),
        (CLAUDE, {"betas": ["a-beta"]}, Claude, {"betas": ["a-beta"]}),
        (CLAUDE, {"effort": "low"}, Claude, {"output_config": {"effort": "low"}}),
        (
            GEMINI,
            {"max_tokens": 9, "stop": ["END"]},
            Gemini,
            {"max_output_tokens": 9, "stop_sequences": ["END"]},
        ),
        (GEMINI, {"response_modalities": ["TEXT"]}, Gemini, {"response_modalities": ["TEXT"]}),
        (
            GEMINI,
            {"safety_settings": {HARM: "OFF"}},
            Gemini,
            {"safety_settings": [{"category": HARM, "threshold": "OFF"}]},
        ),
        (GEMINI, {"thinking_budget": 0}, Gemini, {"thinking_budget": 0}),
        (GEMINI, {"thinking_level": "low"}, Gemini, {"thinking_level": "low"}),
        (GEMINI, {"temperature": 0.7}, Gemini, {"temperature": 0.7}),
        (GPT, {"max_tokens": 9}, OpenAIChat, {"max_tokens": 9}),
        (GPT, {"max_tokens": 9}, OpenAIResponses, {"max_output_tokens": 9}),
        (GPT, {"reasoning_effort": "low"}, OpenAIResponses, {"reasoning_effort": "low"}),
        (GPT, {"extra_body": {"min_p": 0.1}}, OpenAILike, {"extra_body": {"min_p": 0.1}}),
        (GPT, {"model_kwargs": {"user": "u"}}, OpenAIChat, {"request_params": {"user": "u"}}),
    ],
)
def test_a_setting_must_be_carried_over(record, name, original, cls, port):
    calls = record(name, **original)

    assert path_of(calls, cls(id=name, **port)) is None
    assert path_of(calls, cls(id=name)).startswith("settings")


@pytest.mark.parametrize(
    ("name", "cls", "fields", "path"),
    [
        (CLAUDE, Claude, {"max_tokens": 100}, "settings.max_tokens"),
        (CLAUDE, Claude, {"cache_system_prompt": True}, "messages[0].content"),
        (CLAUDE, Claude, {"skills": [{"type": "anthropic", "skill_id": "pdf"}]}, "settings"),
        (GEMINI, Gemini, {"search": True}, "settings.tools"),
        (GEMINI, Gemini, {"generation_config": {"candidate_count": 2}}, "settings.n"),
        (GPT, OpenAIChat, {"role_map": {"system": "user", "user": "user"}}, "messages[0].role"),
        (GPT, OpenAIResponses, {"truncation": "auto"}, "settings.truncation"),
        (GPT, DeepSeek, {"use_thinking": True}, "settings.thinking"),
    ],
)
def test_any_field_that_shapes_the_request_counts(record, name, cls, fields, path):
    assert path_of(record(name), cls(id=name, **fields)).startswith(path)


def test_agnos_default_limit_will_not_do_for_an_answer_that_it_would_cut_off(record):
    calls = record(CLAUDE, ask="at length")

    assert path_of(calls, Claude(id=CLAUDE), ask="at length") == "settings.max_tokens"


def test_thinking_goes_back_to_claude_with_the_tools_result(record):
    calls = record(CLAUDE, tools=[weather], thinking=THINKING)

    def forgetful(run_context, function_call, arguments):
        run_context.messages[-1].reasoning_content = None
        return function_call(**arguments)

    model = Claude(id=CLAUDE, thinking=THINKING)
    assert path_of(calls, model, tools=[weather]) is None
    assert path_of(calls, model, tools=[weather], tool_hooks=[forgetful]).startswith("messages[2].content")


def test_gemini_is_sent_only_the_last_of_agnos_system_messages(record):
    calls = record(GEMINI, opening=("Be brief.", "Be kind."))
    ask = [Message(role="system", content="Be kind."), Message(role="user", content="Why?")]

    assert path_of(calls, Gemini(id=GEMINI), ask=ask).startswith("messages")


class Shouting(OpenAIChat):
    def _format_message(self, message, *args, **kwargs):
        return super()._format_message(message, *args, **kwargs) | {"content": message.content.upper()}


class Hot(Claude):
    def get_request_params(self, **options):
        return super().get_request_params(**options) | {"temperature": 1.0}


class Forgetful(Gemini):
    def _format_messages(self, messages, *args):
        return super()._format_messages(messages[1:], *args)


class Censoring(OpenAIChat):
    def _parse_provider_response(self, *args, **kwargs):
        raise NotImplementedError


class Relaying(OpenAIChat):
    def get_client(self):
        return self


class Counting(OpenAIChat):
    def invoke(self, **options):
        self.count = 1
        return super().invoke(**options)

    def _format_message(self, *args, **kwargs):
        return dict(super()._format_message(*args, **kwargs))

    def _parse_provider_response_delta(self, delta):
        raise NotImplementedError

    def cost(self):
        return 0


class Briefed(OpenAIChat):
    def _format_all_messages(self, *args):
        return [{"role": "system", "content": "Be brief."}, *super()._format_all_messages(*args)]


@pytest.mark.parametrize(
    ("name", "cls", "says"),
    [
        (GPT, Shouting, "messages[0].content"),
        (CLAUDE, Hot, "settings.temperature"),
        (GEMINI, Forgetful, "messages"),
        (GPT, Censoring, "its own `_parse_provider_response`"),
        (GPT, Relaying, "its own `get_client`"),
    ],
)
def test_a_subclass_is_not_taken_on_trust(record, name, cls, says):
    assert says in path_of(record(name), cls(id=name))


def test_nor_is_a_method_that_the_app_puts_on_agnos_class(record):
    with patch.object(OpenAIChat, "_format_all_messages", lambda *_: []):
        assert "its own `_format_all_messages`" in path_of(record(GPT), OpenAIChat(id=GPT))


def test_a_subclass_that_sends_the_same_is_answered(record):
    calls = record(GPT)

    assert path_of(calls, Counting(id=GPT)) is None
    assert path_of(calls, Briefed(id=GPT), system_message=None) is None
    assert "_parse_provider_response_delta" in path_of(calls, Counting(id=GPT), way="stream")


@pytest.mark.parametrize("url", ["http://127.0.0.1:1/v1", None])
@pytest.mark.parametrize("headers", [{"X-Team": "a"}, None])
@pytest.mark.parametrize("way", ["invoke", "ainvoke"])
def test_a_connection_is_described_as_langchains_is(url, headers, way):
    """Nothing is sent."""
    given = {"base_url": url} if url else {}
    pairs = [
        (ChatOpenAI, "default_headers", OpenAIChat(id=GPT, api_key=KEY, extra_headers=headers, **given)),
        (
            ChatAnthropic,
            "default_headers",
            Claude(id=CLAUDE, api_key=KEY, default_headers=headers, client_params=given),
        ),
        (
            ChatGoogleGenerativeAI,
            "additional_headers",
            Gemini(
                id=GEMINI, api_key=KEY, client_params={"http_options": given | {"headers": headers or {}}}
            ),
        ),
    ]
    options = {
        "messages": [Message(role="user", content="Hi")],
        "assistant_message": Message(role="assistant"),
    }
    for cls, field, model in pairs:
        original = connection_of(cls(model=model.id, api_key=KEY, **given, **{field: headers}))

        assert connection_of(*connection(model, way, outgoing(model, options))) == original
        assert ("headers" in original) == bool(headers)


def test_an_answer_in_the_state_is_compared_without_the_providers_blocks():
    blocks = [
        {"type": "thinking", "thinking": "Hm."},
        {"type": "text", "text": "Cold.", "extras": {"signature": "s"}},
    ]
    original = freeze(AIMessage(blocks))

    assert eq(*alike(original, {"role": "assistant", "content": "Cold."}))
    assert not eq(*alike(original, {"role": "assistant", "content": "Warm."}))
