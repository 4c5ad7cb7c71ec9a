"""No value of the app's ends a command in a traceback, and no fault of the recorder's reaches the app."""

import json
from xml.etree import ElementTree

import pytest

from tests.harness.project import Project

OPENING = """
import operator, sys
from typing import Annotated, Any, TypedDict
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph

class State(TypedDict, total=False):
    q: Any
    out: Any

class Echo(BaseChatModel):
    _llm_type = "echo"

    def _generate(self, messages, stop=None, run_manager=None):
        text = " ".join(message.content for message in messages)
        return ChatResult(generations=[ChatGeneration(message=AIMessage(text))])

def graph_of(work, name="work"):
    return StateGraph(State).add_node(name, work).add_edge(START, name).compile()
"""
EVERYWHERE = """
ODD = {odd}

@tool
def look(text: Any) -> Any:
    "Look."
    if text is None:
        raise ValueError(ODD)
    return {{ODD: text}}

def work(state, config):
    print(ODD.encode(errors="replace").decode())
    print(ODD, file=sys.stderr)
    try:
        look.invoke({{"text": None}})
    except ValueError as error:
        return {{"out": [Echo().invoke(ODD), look.invoke({{"text": state["q"]}}), str(error), error]}}

def main(input):
    graph_of(work).invoke(input)
    raise RuntimeError(ODD)

def other(input):
    graph_of(lambda state: {{"out": work(state, {{}})["out"][:2] + [ODD * 2]}}).invoke(input)
"""
HALF = "cut \ud83d"
ODD_TEXTS = {
    "halves of emojis": f"\ude00 \udcff {HALF}",
    "controls": "\x00\x1b[31m\r\u2028\uffff ]]> </script> [/bold] {0} %s \\",
}


def run(project, *arguments):
    code, output = (
        project.report_briefly(*arguments[1:]) if arguments[0] == "report" else project.run(*arguments)
    )
    assert "Traceback" not in output and "itself failed" not in output, output
    return code, output


@pytest.mark.parametrize("kind", ODD_TEXTS)
def test_an_odd_text_goes_through_every_command_and_format(tmp_path, kind):
    odd, project = ODD_TEXTS[kind], Project(tmp_path)
    project.write("app.py", OPENING + EVERYWHERE.format(odd=ascii(odd)))
    given = json.dumps({"q": [odd, {odd: 1}, 1e400, 10**30]})
    options = ("--input", given, "--config", json.dumps({"configurable": {"who": odd}}), "--origin", odd)
    assert run(project, "record", "app.py:main", "--out", "s", *options)[0] == 0
    outputs = ("--json", "out.json", "--junit", "out.xml")
    for candidate, expected in (((), 0), (("--candidate", "app.py:other"), 1)):
        for command in (("check", *outputs), ("check", "--workers", "2"), ("report", "--out", "r")):
            code, output = run(project, *command, "s", *candidate)
            assert code == expected, output
        assert json.loads(project.read("out.json")) and json.loads(project.read("r/report.json"))
        assert project.read("r/report.md") and project.read("r/index.html")
        ElementTree.parse(tmp_path / "out.xml")


@pytest.mark.parametrize("name", [HALF, "\x00\x1b[31m\n<b>"], ids=["half an emoji", "controls"])
def test_an_odd_node_name_gets_a_verdict(tmp_path, name):
    project = Project(tmp_path)
    project.write("app.py", OPENING + f"graph = graph_of(lambda state: {{'out': 1}}, {name!a})")
    code, output = run(project, "record", "app.py:graph", "--out", "s", "--input", '{"q": 1}')
    assert code == 0, output
    code, output = run(project, "report", "s", "--out", "r")
    assert code == (name == HALF), output  # LangGraph itself fails on that name, and our engine does not


UNPRINTABLE = """
class Mute(Exception):
    def __str__(self):
        raise TypeError("no text")
    __repr__ = __str__

@tool
def fail(fails: bool) -> Any:
    "Fail."
    if fails:
        raise Mute(10**5000)
    return Mute()

def work(state):
    fail.func(False)
    fail.func(True)

graph = graph_of(work)
"""


def test_an_error_that_cannot_be_printed_is_recorded(tmp_path):
    project = Project(tmp_path)
    project.write("app.py", OPENING + UNPRINTABLE)
    code, output = run(project, "record", "app.py:graph", "--out", "s", "--input", "{}")

    assert code == 0 and "ended in Mute" in output, output
    assert run(project, "check", "s")[0] == 0


UNRECORDABLE = {
    "an iterator as the prompt": "out = Echo()._generate(iter([AIMessage('hi')])).generations[0].text",
    "settings that fail": """
    class Own(Echo):
        _identifying_params = property(lambda self: 1 / 0)
    out = Own()._generate([AIMessage('hi')]).generations[0].text""",
    "an answer of its own kind": """
    class Own(Echo):
        def _generate(self, messages):
            return 'hi'
    out = Own()._generate([])""",
}


@pytest.mark.parametrize("kind", UNRECORDABLE)
def test_a_call_that_cannot_be_recorded_goes_ahead_and_is_reported(tmp_path, kind):
    project = Project(tmp_path)
    work = f"def work(state):\n    {UNRECORDABLE[kind].strip()}\n    return {{'out': out}}\n"
    project.write("app.py", f"{OPENING}{work}graph = graph_of(work)")
    code, output = run(project, "record", "app.py:graph", "--out", "s", "--input", "{}")

    assert code == 3 and "went ahead, but agno-port could not record it" in output, output
    assert project.trace().result == {"out": "hi"}
    assert run(project, "check", "s")[0] == 3


def test_all_inputs_are_recorded_before_a_stale_one_sets_the_exit_code(tmp_path):
    project = Project(tmp_path)
    project.write("app.py", OPENING + "graph = graph_of(lambda state: {'out': state['q'] and object()})")
    project.write("inputs.jsonl", '{"q": 1}\n{"q": 0}\n')

    assert run(project, "record", "app.py:graph", "--out", "s", "--input", "@inputs.jsonl")[0] == 3
    assert [run(project, "check", f"s/00{number}")[0] for number in (1, 2)] == [3, 0]
