import json

import pytest
from langgraph import prebuilt

from tests.harness.project import Project


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("tools"), "toolbox")
    config = '{"configurable": {"user": "ann"}}'
    project.record("toolbox:graph", "--config", config, input={"messages": [["user", "go"]]})
    return project


def test_every_kind_of_tool_is_answered_from_the_recording(project):
    verdict = project.judge()

    assert verdict.status == "parity", verdict.finding
    assert len(project.live_calls()) == 8  # once each, while recording
    result = verdict.candidate.result
    answers = {message["tool_call_id"].removeprefix("call_"): message for message in result["messages"][2:]}
    assert answers["quote"]["content"].startswith("quote NVDA ")
    assert answers["news"]["content"].startswith("news ")
    assert answers["clock"]["content"].startswith("clock ")
    assert answers["account"]["content"].startswith("account ann ")
    assert answers["broken"]["status"] == "error" and "vendor down" in answers["broken"]["content"]
    assert answers["chart"]["artifact"]["points"] == {"$": "tuple", "items": [1, 2.5]}
    assert answers["hand_over"]["content"] == "saw 2" and result["owner"].startswith("owner ")

    # The graph inside a tool is not skipped: it runs on the engine under test.
    nested = [(prefix, run.engine, run.nodes) for prefix, run in verdict.candidate.all_runs() if prefix]
    assert nested == [("tools > ", "agno_port", ["think"])]
    assert [len(run.spawn_path) for _, run in project.trace().all_runs()] == [
        0,
        1,
    ]  # so its siblings may race it


def test_a_tool_that_is_given_another_config_gets_no_recorded_answer(project):
    verdict = project.judge("toolbox:for_another_user")

    assert verdict.status == "diverged"
    assert (verdict.finding.place.node, verdict.finding.path) == ("tools", "request.configurable.user")


@pytest.fixture(scope="module")
def effects(tmp_path_factory):
    pytest.importorskip("pandas")
    if not hasattr(prebuilt, "ToolRuntime"):
        pytest.skip("this LangGraph has no ToolRuntime")
    project = Project(tmp_path_factory.mktemp("effects"), "effects")
    project.record("effects:main", "--capture", "effects:pages")
    return project


@pytest.mark.parametrize("candidate", [None, "effects:ported"])
def test_what_a_tool_does_to_the_run_is_done_again(effects, candidate):
    live_calls = effects.live_calls()
    verdict = effects.judge(candidate)

    assert verdict.status == "parity", verdict.finding
    assert verdict.candidate.engines() == {"agno_port"} and effects.live_calls() == live_calls
    events, messages = verdict.candidate.result["events"], verdict.candidate.result["messages"]
    assert [event.split()[0] for event in events[:4]] == ["before", "page", "before", "page"]
    assert events[4]["done"]["items"][1].startswith("event ") and events[5].startswith("event ")
    assert [message["artifact"]["$"] for message in messages if "artifact" in message] == ["frame"]
    # The Command routed here, and the node's own question got the second answer and not the tool's.
    assert messages[-1]["content"].startswith("paid yes ") and messages[-1]["content"].endswith(", no")
    assert [run.nodes for prefix, run in verdict.candidate.all_runs() if prefix] == [["think"]]


def test_wanting_more_of_an_answer_than_was_recorded_fails_though_it_is_swallowed(effects):
    verdict = effects.judge("effects:wants_more_than_text")

    assert verdict.status == "diverged" and "only the text of this Handle" in verdict.finding.summary


def test_a_tool_that_is_resumed_with_another_answer_is_not_answered_as_recorded(effects):
    verdict = effects.judge("effects:garbles_the_answer")

    assert verdict.status == "diverged" and "resumed with another value" in verdict.finding.summary


def test_what_a_tool_writes_to_the_state_by_itself_is_written_again(tmp_path):
    pytest.importorskip("deepagents")
    project = Project(tmp_path, "deep")
    project.record("deep:graph", input={"messages": [["user", "go"]]})
    verdict = project.judge()

    assert verdict.status == "parity", verdict.finding
    assert "notes " in str(verdict.candidate.result["files"]["/notes.md"]["content"])


DEFAULTS = """
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph

@tool
def quote(symbol: str, days: int = 5, currency: str = "USD") -> str:
    "A price."
    return f"{symbol} {days} {currency}"

def look(state):
    return {"text": quote.invoke({"symbol": "X", "currency": "CNY"})}

graph = StateGraph(dict).add_node(look).add_edge(START, "look").compile()
"""


@pytest.mark.parametrize(
    ("core", "edit", "status"),
    [("0.3.76", "", "parity"), ("0.3.76", '"days": 6, ', "stale"), ("1.2.5", "", "stale")],
)
def test_only_an_old_langchain_left_defaults_out_of_a_recording(tmp_path, core, edit, status):
    project = Project(tmp_path)
    project.write("app.py", DEFAULTS)
    project.record("app.py:graph", input={})
    stored = json.loads(project.read("s/recording.json"))
    assert stored["calls"][0]["request"]["args"].pop("days") == 5
    stored["origin"]["versions"]["langchain-core"] = core
    project.write("s/recording.json", json.dumps(stored))
    project.write("app.py", DEFAULTS.replace('"currency": ', f'{edit}"currency": '))

    assert project.judge().status == status
