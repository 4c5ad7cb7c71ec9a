"""Captured functions that return tools."""

import pytest

from tests.harness.project import Project

APP = """
import subprocess, sys
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from outside import ask, chain

def discover():
    BEFORE

    @tool
    def look_up(word: str, times: int = 2) -> str:
        '''Look a word up.'''
        return ask(word * times)

    return {"tools": [look_up], "count": 1}

def node(state):
    found = discover()
    (look_up,) = found["tools"]
    return {"notes": [found["count"], convert_to_openai_tool(look_up), look_up.invoke({"word": "你"})]}

graph = chain(node)
"""


@pytest.mark.parametrize("before", ["pass", "subprocess.run([sys.executable, '-Sc', ''])"])
def test_a_replay_has_the_tools_whether_or_not_it_can_run_their_loader(tmp_path, before):
    project, app = Project(tmp_path), APP.replace("BEFORE", before)
    project.write("app.py", app)
    project.record("app:graph", "--capture", "app:discover", input={"notes": []})
    verdict = project.judge()

    assert verdict.status == "parity", verdict.finding
    count, schema, answer = verdict.candidate.result["notes"]
    assert (count, schema["function"]["description"]) == (1, "Look a word up.")
    assert answer.startswith("你你 ") and project.live_calls() == ["你你"]
    project.write("app.py", app.replace("word * times", "word"))
    assert project.run("check", "s").code == 3
