"""A recording from LangGraph, checked after the app has left it: with turns, a saver and stores."""

import dataclasses
import datetime
import json

import pytest
from langgraph import types as theirs

import agno_port as ours
from harness import differences
from tests.harness.project import Project

TURNS = [{"resume": "yes"}, {"answers": ["no"]}, {"update": {"messages": ["edited"]}, "as_node": "review"}]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("leaving"), "leaving")
    project.record("leaving:graph", "--turns", json.dumps(TURNS), input={"messages": ["hi"]})
    listed = project.run("migrate", ".", "--write")
    assert (listed.code, "SqliteSaver" in listed.output) == (5, True), listed.output
    edited = project.read("leaving.py").replace("langgraph.checkpoint.sqlite", "agno_port.checkpoint")
    project.write("leaving.py", edited)
    assert project.run("migrate", ".").code == 0
    project.write("hidden/sitecustomize.py", "import sys\nsys.modules['langgraph'] = None\n")
    return project


def check_without_langgraph(project, *options):
    return project.run(
        "check", "s", "--against", "recorded", *options, PYTHONPATH=str(project.root / "hidden")
    )


def test_it_has_parity_without_langgraph_and_reaches_nothing(project):
    calls, database = project.live_calls(), (project.root / "chat.db").read_bytes()

    result = check_without_langgraph(project)

    assert result.code == 0, result.output
    assert (project.live_calls(), (project.root / "chat.db").read_bytes()) == (calls, database)
    assert {"archive", "event", "failure", "yes"} <= set(calls)


@pytest.mark.parametrize(
    ("right", "wrong", "path"),
    [("timeout=5", "timeout=6", "emits"), ('"likes", order)', '"likes", order, False)', "store[0].index")],
)
def test_a_wrong_edit_diverges_without_langgraph(project, right, wrong, path):
    project.write("wrong.py", project.read("leaving.py").replace(right, wrong))

    result = check_without_langgraph(project, "--candidate", "wrong:graph")

    assert (result.code, f"path:      {path}" in result.output) == (1, True), result.output


def test_a_plain_check_does_not_hold_the_engine_to_itself(project):
    result = project.run("check", "s", "--json", "out.json")

    assert result.code == 0, result.output
    assert "the app does not run on LangGraph, so the recorded trace stands in" in result.output
    (scenario,) = json.loads(project.read("out.json"))["scenarios"]
    assert (scenario["against"], scenario["baseline_engines"]) == ("recorded", ["langgraph"])


def values(of, text):
    return [
        of.Send(text, 1),
        of.Send("n", text, timeout=datetime.timedelta(seconds=2)),
        of.Command(goto=[of.Send("n", text)]),
        of.Command(graph=of.Command.PARENT, update={"a": of.Overwrite(text)}),
        of.Interrupt(text, "id"),
        of.StateUpdate(text),
        of.PregelTask("id", text, ()),
        of.GraphOutput(text),
    ]


def test_twins_are_equal_only_if_they_hold_the_same():
    assert differences(values(theirs, "a"), values(ours, "a")) == []
    assert all(map(differences, values(theirs, "a"), values(ours, "b")))


def test_an_interrupt_of_an_older_release_equals_ours():
    older = dataclasses.make_dataclass("Interrupt", ["value", "id"])
    older.__module__ = "langgraph.types"

    assert differences(older("a", "id"), ours.Interrupt("a", "id")) == []
    assert differences(older("a", "id"), ours.Interrupt("a", "id", {"type": "string"}))
