"""Model calls, recorded from loopback servers and replayed with the servers gone and no key."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langchain_openai import ChatOpenAI

from fixtures.scripted_server import HttpError, Reply, ToolCall, contents, serve
from harness.capture.seams.models import _frozen_conversation, _frozen_message, settings_of
from tests.harness.apps.outside import Talker
from tests.harness.project import Project

OPENAI_KEY = "sk-made-up-0123456789abcdefghij"
ANTHROPIC_KEY = "made-up-anthropic-key"
LONG = "word " * 30

REPLIES = {
    "你好": Reply("你好，世界"),
    "long": Reply(LONG),
    "short": Reply("quiet"),
    "tool": Reply(tool_calls=[ToolCall("Rating", {"stars": 4})]),
    "json": Reply.structured(stars=5),
    "expired": HttpError(401, f"Incorrect API key provided: {OPENAI_KEY}"),
}


class AnthropicMock(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        message = {"id": "msg_01", "type": "message", "role": "assistant", "model": "claude-mock"}
        message |= {"content": [{"type": "text", "text": "Hello"}], "stop_reason": "end_turn"}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(message | {"usage": {"input_tokens": 1, "output_tokens": 1}}).encode())


@contextmanager
def serve_anthropic():
    with HTTPServer(("127.0.0.1", 0), AnthropicMock) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_every_way_of_calling_a_model_replays_offline(tmp_path):
    pytest.importorskip("langchain_anthropic")
    project = Project(tmp_path, "providers", real_processes=True)
    with serve(lambda request: REPLIES[contents(request, "user")[-1]]) as url, serve_anthropic() as other:
        environ = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": OPENAI_KEY}
        environ |= {"ANTHROPIC_BASE_URL": other, "ANTHROPIC_API_KEY": ANTHROPIC_KEY}
        recorded = project.record("providers:graph", input={"notes": []}, **environ)
    verdict = project.judge()

    assert verdict.status == "parity", verdict.finding
    assert verdict.candidate.engines() == {"agno_port"}
    facts = {name: fact for note in verdict.candidate.result["notes"] for name, fact in note.items()}
    assert facts["invoke"] == facts["ainvoke"] == "你好，世界"
    for chunks in (facts["stream"], facts["astream"]):
        assert "".join(chunks) == LONG and len(list(filter(None, chunks))) == 4
    assert facts["tool_calls"][0]["args"] == facts["streamed_calls"][0]["args"] == {"stars": 4}
    assert facts["structured"] == [5, 4]
    assert (facts["cls"], facts["shouted"]) == ("Shouting", "QUIET")
    assert list(dict.fromkeys(facts["heard"])) == ["start", "token", "end"]
    assert facts["status"] == 401 and "<secret:OPENAI_API_KEY>" in facts["error"]
    assert facts["anthropic"] == "Hello"

    assert "11 model" in recorded.output
    assert all(call.seconds > 0 for call in project.calls())
    assert "你好，世界" in project.files()["recording.json"] and "你好，世界" in project.files()["trace.json"]
    assert not [name for name, text in project.files().items() if OPENAI_KEY in text or ANTHROPIC_KEY in text]


class Unlisting(Talker):
    """Like many providers' classes, it has no identifying parameters."""

    max_tokens: int | None = None
    stop_sequences: list[str] | None = None
    model_kwargs: dict = {}  # noqa: RUF012
    calls_made: int = 0


def test_a_setting_counts_though_the_models_class_does_not_list_it():
    model = Unlisting(max_tokens=5, stop_sequences=["."], model_kwargs={"min_p": 0.1}, calls_made=3)

    assert settings_of(model, "m", {"url_context": True, "base_url": "http://h"}) == {
        "temperature": 0.0,
        "max_tokens": 5,
        "stop_sequences": ["."],
        "min_p": 0.1,
        "url_context": True,
    }


def test_a_setting_that_is_listed_under_another_name_counts_once():
    model = ChatOpenAI(model="m", api_key=OPENAI_KEY, max_tokens=5, model_kwargs={"user": "ann"})

    assert settings_of(model, "m", {}) == {"max_completion_tokens": 5, "user": "ann"}


@pytest.mark.parametrize(
    "edit",
    [
        lambda messages: setattr(messages[5], "content", "other"),
        lambda messages: messages[6].content.append("more"),
        lambda messages: messages[7].additional_kwargs.update(n=True),
        lambda messages: messages.insert(3, HumanMessage("3")),
        lambda messages: messages.__delitem__(slice(18, None)),
    ],
)
def test_an_edit_to_an_earlier_message_of_a_long_conversation_shows(edit):
    messages = [AIMessage(str(number), additional_kwargs={"n": 1}) for number in range(20)]
    messages[6].content = ["six"]
    _frozen_conversation(messages)

    edit(messages)
    messages.append(AIMessage("new"))

    assert json.dumps(_frozen_conversation(messages)) == json.dumps(list(map(_frozen_message, messages)))
