"""`record` on many scenarios."""

import json

import pytest

from tests.harness.project import Project

APP = """
from outside import chain

def greet(state):
    return {"notes": [f"Hello {10 // len(state['notes'])}"]}

def part(state):
    return {"notes": ["Goodbye"]}

greeter, parter = chain(greet).compile(), chain(part).compile()
"""


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.write("app.py", APP)
    return project


def test_every_scenario_under_a_path_is_recorded_again_even_if_one_fails(project):
    for name, notes in {"a": '["x"]', "b/empty": "[]", "b/甲": '["x", "y"]'}.items():
        project.write(f"all/{name}/scenario.toml", f'target = "app.py:greeter"\nroot = "{project.root}"\n')
        project.write(
            f"all/{name}/scenario.toml",
            project.read(f"all/{name}/scenario.toml") + f"input.notes = {notes}\n",
        )
    project.write("app.py", APP.replace("10 //", "10 +"))
    assert project.run("record", "all", "--workers", "2").code == 0
    kept = project.files("all/b/empty")
    project.write("app.py", APP)
    code, output = project.run("record", "all", "--workers", "2")

    assert code == 2 and "2 recorded, 1 failed" in output and "ZeroDivisionError" in output, output
    assert project.files("all/b/empty") == kept
    assert project.trace("all/b/甲").result == {"notes": ["x", "y", "Hello 5"]}


def test_a_project_file_without_a_name_gives_a_scenario_for_each_graph(project):
    graphs = {"greeter": "./app.py:greeter", "../parter": "./app.py:parter"}
    project.write("langgraph.json", json.dumps({"graphs": graphs}))
    project.record("langgraph.json", "--workers", "2", input={"notes": ["x"]})

    assert project.trace("s/greeter").result["turns"] == [{"notes": ["x", "Hello 10"]}]
    assert project.trace("s/___parter").result["turns"] == [{"notes": ["x", "Goodbye"]}]


def test_one_input_for_many_scenarios_is_refused(project):
    for name in "ab":
        project.write(f"all/{name}/scenario.toml", 'target = "app.py:greeter"\n')
    code, output = project.run("record", "all", "--input", "{}")

    assert code == 2 and "would make these 2 the same" in output
