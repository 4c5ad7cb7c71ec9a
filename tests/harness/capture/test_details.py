"""What is stored of a call's details and of the callbacks inside it. The corpus has the verdicts."""

import platform

import pytest

from fixtures.scripted_server import Reply, contents, serve
from harness.capture.details.headers import sent_headers
from tests.harness import web
from tests.harness.project import Project

KEY = "sk-made-up-0123456789abcdefghij"
OPENING = """
from typing import Any, TypedDict
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph

class State(TypedDict, total=False):
    out: Any

def graph_of(work):
    return StateGraph(State).add_node(work).add_edge(START, "work").compile()
"""


@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        ({"User-Agent": "python-httpx/0.28.1", "Accept": "*/*", "Accept-Encoding": "br"}, {}),
        ({"User-Agent": "desk/1.0 Python-urllib/3.12"}, {"user-agent": "desk/1.0"}),
        ({"X-Sdk-Os": "Linux", "X-Sdk-Runtime": platform.python_version(), "X-Api": "2"}, {"x-api": "2"}),
        ({"Content-Type": "multipart/form-data; boundary=a1"}, {"content-type": "multipart/form-data"}),
        ({"Content-MD5": "abc", "Content-Length": "3", "Host": "a.test:80"}, {}),
        ({"Host": "b.test", "Api-Version": "2023-06-01"}, {"host": "b.test", "api-version": "2023-06-01"}),
        ({"X-Amz-Date": "20260102T101112Z"}, {"x-amz-date": "<time>"}),
    ],
)
def test_only_what_is_set_for_the_service_is_kept(sent, kept):
    assert sent_headers(sent.items(), "a.test") == kept


def test_no_credential_is_stored(tmp_path):
    secrets = ["hunter", "in-a-cookie", "a1b2c3d4e5f6a7b8c9", "swordfish", "open sesame", "letmein"]
    project = Project(tmp_path)
    with web.serve() as site:
        app = f"""
import httpx
from langchain_core.language_models import FakeListChatModel

class Model(FakeListChatModel):
    token: str = "swordfish"
    base_url: str = "http://ann:letmein@a.test/v1"

def ask():
    headers = {{"X-Acme": "a1b2c3d4e5f6a7b8c9", "X-Session": "open sesame"}}
    httpx.get("{site.url}/info", auth=("ann", "hunter"), cookies={{"id": "in-a-cookie"}}, headers=headers)
    return Model(responses=["ok"]).invoke("hi").content

@tool
def inside() -> str:
    "Ask."
    return ask()

def work(state):
    return {{"out": [ask(), inside.invoke({{}})]}}

graph = graph_of(work)
"""
        project.write("app.py", OPENING + app)
        project.record("app.py:graph", input={})
    stored = "".join(project.files().values())

    assert [secret for secret in secrets if secret in stored] == []
    assert project.run("check", "s", "--against", "recorded").code == 0


def test_a_providers_model_inside_a_tool_is_heard_in_checks_and_in_timed_rounds(tmp_path):
    app = """
from langchain_core.callbacks import UsageMetadataCallbackHandler
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

class Rating(BaseModel):
    stars: int

counter = UsageMetadataCallbackHandler()
model = ChatOpenAI(model="m", callbacks=[counter], stream_usage=True)

@tool
def rate() -> int:
    "Rate."
    model.invoke("quote")
    return model.with_structured_output(Rating).invoke("json").stars

def work(state):
    counter.usage_metadata.clear()
    return {"out": [rate.invoke({}), counter.usage_metadata["m"]["total_tokens"]]}

def main(given):
    return len(list(graph_of(work).stream(given, stream_mode=["messages", "updates"])))
"""
    replies = {"quote": Reply(f"Your key is {KEY}, so keep it safe"), "json": Reply.structured(stars=5)}
    project = Project(tmp_path)
    project.write("app.py", OPENING + app)
    with serve(lambda request: replies[contents(request, "user")[-1]]) as url:
        project.record("app.py:main", input={}, OPENAI_BASE_URL=url, OPENAI_API_KEY=KEY)
    effects = [effect.value for effect in project.calls()[0].effects]
    tokens = "".join(chunk["args"][0]["is"] for effect in effects for chunk in effect.get("chunks", ()))

    assert tokens.startswith("Your key is <secret:OPENAI_API_KEY>, so")
    code, output = project.report_briefly("s", "--out", "report")
    assert code == 0 and "not measured" not in output, output


def test_equal_details_are_stored_once(tmp_path):
    app = """
from langchain_core.language_models import FakeListChatModel

model = FakeListChatModel(responses=["ok"], name="a name to look for " * 5)

def work(state):
    return {"out": len([model.invoke(str(number)) for number in range(50)])}

graph = graph_of(work)
"""
    project = Project(tmp_path)
    project.write("app.py", OPENING + app)
    project.record("app.py:graph", input={})

    assert project.read("s/trace.json").count("a name to look for " * 5) == 1
