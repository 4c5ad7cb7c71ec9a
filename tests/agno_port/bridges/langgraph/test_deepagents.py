"""deepagents, unmodified. Its default backend keeps files in the graph's state."""

import datetime
from types import SimpleNamespace

import pytest
from deepagents import create_deep_agent
from langchain.agents.middleware import TodoListMiddleware
from langgraph.types import Command

from tests.agno_port.bridges.langgraph.conversations import converse, says, texts
from tests.agno_port.bridges.langgraph.models import call, script

APPROVE = Command(resume={"decisions": [{"type": "approve"}]})


@pytest.fixture(autouse=True)
def still_clock(monkeypatch):
    """Files carry the time at which they were written. The real clock orders checkpoints."""
    clock = SimpleNamespace(now=lambda zone: datetime.datetime(2020, 1, 1, tzinfo=zone))
    monkeypatch.setattr("deepagents.backends.utils.datetime", clock)


def write(path, content):
    return call("write_file", file_path=path, content=content)


def test_files_and_a_todo_list_last_over_turns():
    todos = [{"content": "Write", "status": "in_progress"}]

    def build(saver):
        model = script(
            call("write_todos", todos=todos),
            [write("/a.txt", "one"), write("/b.txt", "two")],
            "Written",
            call("edit_file", file_path="/a.txt", old_string="one", new_string="three"),
            call("read_file", file_path="/a.txt"),
            "Edited",
        )
        return create_deep_agent(model, middleware=[TodoListMiddleware()], checkpointer=saver), model

    result = converse(build, says("Write"), says("Edit"))[-1]
    assert (result["todos"], list(result["files"])) == (todos, ["/a.txt", "/b.txt"])
    assert "three" in texts(result)[-2]


def test_a_sub_agent_shares_files_and_both_pause_for_approval():
    def build(saver):
        delegate = call("task", description="Take notes", subagent_type="scribe")
        model = script(write("/plan.txt", "plan"), delegate, "All done")
        scribe = script(call("read_file", file_path="/plan.txt"), write("/notes.txt", "notes"), "Noted")
        helper = {"name": "scribe", "description": "Writes", "system_prompt": "Write", "model": scribe}
        graph = create_deep_agent(
            model, subagents=[helper], interrupt_on={"write_file": True}, checkpointer=saver
        )
        return graph, model, scribe

    *pauses, done = converse(build, says("Go"), APPROVE, APPROVE)
    asked = [pause["__interrupt__"][0].value["action_requests"][0]["args"]["file_path"] for pause in pauses]
    assert asked == list(done["files"]) == ["/plan.txt", "/notes.txt"]
    assert texts(done)[-2:] == ["Noted", "All done"]
