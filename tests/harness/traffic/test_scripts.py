"""`record --run` around scripts and test suites."""

import shlex
import sys
from collections import defaultdict

import pytest

from harness.formats import recording, scenario
from harness.formats.readings import drawn_ids
from tests.harness import web
from tests.harness.project import Project

PYTHON = shlex.quote(sys.executable)


def record(project, target, command, *options, **environ):
    return project.run("record", target, "--out", "s", "--run", f"{PYTHON} {command}", *options, **environ)


def by_thread(project):
    found = defaultdict(list)
    for one in map(scenario.load, scenario.find([project.root / "s"])):
        found[one.settings.config["configurable"]["thread_id"]].append(one)
    return found


@pytest.fixture(scope="module")
def driven(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("driven"), "helpdesk", "helpdesk_driver")
    with web.serve() as site:
        project.write("pyproject.toml", f'[tool.agno-port.env]\nSITE = "{site.url}"\n')
        result = record(project, "helpdesk:build", "helpdesk_driver.py", "--workers", "2")
    assert result.code == 0 and "warning" not in result.output, result.output
    return project, result.output, by_thread(project)


def kinds_of_turns(one):
    first = [] if one.settings.input is None else ["input"]
    return [*first, *(next(iter(turn)) for turn in one.settings.turns)]


def test_runs_become_turns_for_as_long_as_each_goes_on_from_the_last(driven):
    assert {thread: list(map(kinds_of_turns, found)) for thread, found in driven[2].items()} == {
        **{thread: [["input", "input"]] for thread in ("one", "two", "counting", "store", "token", "drawn")},
        **{thread: [["input"]] for thread in ("left", "between", "store-too", "handled")},
        "edited": [["input", "update", "input"]],
        "by-id": [["input", "answers"]],
        "partly": [["input"], ["resume"]],
        "failing": [["input", "input"], ["input"]],
        "interleaved": [["input"], ["input"]],  # another thread changed its file in between
    }
    assert driven[2]["by-id"][0].settings.turns == [{"answers": ["A", "B"]}]


@pytest.mark.parametrize("thread", ["edited", "by-id", "partly", "failing", "store", "token"])
def test_they_have_parity(driven, thread):
    assert driven[0].judge(None, driven[2][thread][-1].folder).status == "parity"


def test_it_says_which_runs_it_left_out(driven):
    assert "1 run: it was cancelled, or its reader left" in driven[1]
    assert "1 run: agno-port itself failed (RuntimeError" in driven[1]


def test_only_the_calls_that_a_replay_makes_are_stored(driven):
    calls = driven[0].calls(driven[2]["handled"][0].folder)
    assert [call.request["messages"][0]["content"][:5] for call in calls] == ["greet", "model"]


def test_no_secret_of_any_turn_is_stored(driven):
    project, _, found = driven
    stored = "".join(path.read_text("utf-8") for path in (project.root / "s").glob("*/*"))
    drawn, own = project.read("drawn.txt"), project.read("own-key.txt")
    assert not [one for one in (web.ISSUED_TOKEN, "typed-0123456789abcdef", drawn) if one in stored]
    assert not drawn_ids(recording.load(found["drawn"][0].recording_path).readings, [drawn, own])


def test_an_edited_prompt_is_renewed_from_the_saved_checkpoint(driven, tmp_path):
    project, _, found = driven
    folder = str(found["failing"][-1].folder)
    source = project.read("helpdesk.py")
    try:
        project.write("helpdesk.py", source.replace("{STARTED} ", "{STARTED}: "))
        assert "1 live call" in (result := project.run("renew", folder)).output and result.code == 0
    finally:
        project.write("helpdesk.py", source)
    assert project.run("renew", folder).code == 0


ROUTED = """
from {engine} import START, StateGraph
from outside import Notes, Talker

def low(state):
    return {{"notes": [Talker().invoke("low").content]}}

def high(state):
    return {{"notes": ["high"]}}

builder = StateGraph(Notes).add_node(low).add_node(high)
graph = builder.add_conditional_edges(START, lambda state: state["notes"][0], ["low", "high"]).compile()

if __name__ == "__main__":
    for level in ("low", "low", "high", "low"):
        graph.invoke({{"notes": [level]}})
"""


def inputs_in(project):
    return [scenario.load(one).settings.input["notes"][0] for one in scenario.find([project.root / "s"])]


def test_only_runs_that_add_coverage_to_the_folder_are_kept(tmp_path):
    project = Project(tmp_path)
    project.write("app.py", ROUTED.format(engine="langgraph.graph"))
    result = record(project, "app.py:graph", "app.py", "--limit", "1")
    assert result.code == 0 and "3 runs: the limit of 1 was reached" in result.output, result.output
    result = record(project, "app.py:graph", "app.py", "--new-coverage")
    assert result.code == 0 and "3 runs: it adds no coverage" in result.output, result.output
    assert inputs_in(project) == ["low", "high"]


def test_a_test_suite_on_our_engine_is_recorded_even_if_it_fails(tmp_path):
    project = Project(tmp_path)
    project.write("app.py", ROUTED.format(engine="agno_port"))
    project.write(
        "test_app.py",
        "from agno_port.checkpoint.memory import InMemorySaver\nfrom app import builder\n\n"
        "def test_it():\n"
        "    graph, config = builder.compile(InMemorySaver()), {'configurable': {'thread_id': 't'}}\n"
        "    next(graph.stream({'notes': ['low']}, config))\n"
        "    graph.invoke({'notes': ['low']}, config)\n"
        "    assert not graph.invoke({'notes': ['low']}, config)\n",
    )
    result = record(project, "app:builder", "-m pytest -q", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert result.code == 0 and "the command ended with exit code 1" in result.output, result.output
    (found,) = by_thread(project)["t"]
    assert found.settings.checkpoints and len(found.settings.turns) == 1
    assert project.run("check", "s").code == 0


def test_runs_of_code_that_has_been_edited_since_are_left_out(tmp_path):
    project = Project(tmp_path)
    project.write("app.py", ROUTED.format(engine="agno_port") + "    open(__file__, 'a').write('# edited')\n")
    result = record(project, "app.py:graph", "app.py")
    assert result.code == 2 and "4 runs: app.py was edited" in result.output, result.output


WORKFLOW = """
import asyncio
from dataclasses import dataclass
from agno_port import AgnoState, AgnoWorkflow, to_agno

@dataclass
class Desk(AgnoState):
    ticker: str = ""

flow = AgnoWorkflow(Desk).add_node("shout", lambda desk: {"ticker": desk.ticker.upper()})
flow.set_entry_point("shout")

if __name__ == "__main__":
    asyncio.run(flow.ainvoke({"ticker": "nvda"}))
"""

HELD_OPEN = """
import asyncio
from contextlib import asynccontextmanager
from langchain_core.language_models import FakeListChatModel
from langgraph.graph import START, StateGraph
from outside import Notes

@asynccontextmanager
async def flow():
    (loaded,) = await asyncio.gather(FakeListChatModel(responses=["tools"]).ainvoke("List them"))
    builder = StateGraph(Notes).add_node("use", lambda state: {"notes": [loaded.content]})
    yield builder.add_edge(START, "use").compile()

async def main():
    async with flow() as graph:
        await graph.ainvoke({"notes": []})

if __name__ == "__main__":
    asyncio.run(main())
"""


@pytest.mark.parametrize("source", [WORKFLOW, HELD_OPEN], ids=["workflow", "context manager with a task"])
def test_targets_that_are_no_plain_graphs_are_recorded(tmp_path, source):
    project = Project(tmp_path)
    project.write("app.py", source)
    result = record(project, "app.py:flow", "app.py")
    assert result.code == 0 and "1 recorded" in result.output, result.output
    assert project.run("check", "s").code == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["app.py:grahp"], "has no attribute 'grahp'"),
        (["ap:graph"], "no module named 'ap'"),
        (["app.py"], "name the graph"),
        (["app.py:low"], "give its parameters defaults"),
        (["flows.py:build"], "an AgnoWorkflow that a function builds"),
        (["flows.py:exported"], "the runs of an Agno Workflow"),
        (["app.py:graph", "--input", "{}"], "the command gives each input"),
        (["app.py:graph", "--out", "app.py/s"], "not a folder"),
    ],
)
def test_bad_input_is_refused_before_the_command_starts(tmp_path, arguments, cause):
    project = Project(tmp_path)
    project.write("app.py", ROUTED.format(engine="agno_port"))
    project.write("flows.py", WORKFLOW + "def build(): return AgnoWorkflow(Desk)\nexported = to_agno(flow)")
    result = project.run("record", "--out", "s", *arguments, "--run", "echo > started")
    assert result.code == 2 and cause in result.output, result.output
    assert not (tmp_path / "started").exists()
