"""`[tool.agno-port]`, and the budgets that came with it."""

import configparser
import contextlib
import re
import shlex
import shutil

import pytest
from typer.main import get_command

from harness.batch import cluster_worker
from harness.batch.judging import Options
from harness.check.coverage import CoverageCounter, RunCoverage
from harness.commands import app
from harness.formats import scenario, usage
from harness.formats.recording import Body, Call
from harness.formats.trace import Place
from harness.measure.budgets import coverage_missed
from tests.harness.project import Project
from tests.manual import blocks, section

APP = """
import collections, functools, os
from typing import TypedDict
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from outside import Talker, ask

class State(TypedDict, total=False):
    out: str
    pid: int

def fetch(): return ask("fetch") + " acct_0123456789abcdef"
def work(state):
    Talker().invoke("hello")
    return {"out": f"{fetch()} {os.environ['MODE']}", "pid": os.getpid()}

graph = StateGraph(State).add_node(work).add_node("spare", work).add_edge(START, "work").compile()

kept, recent, table = [], collections.deque(maxlen=6), functools.cache(lambda: bytes(500_000))
def leaks(state): kept.append(bytes(10_000))
def caches(state):
    recent.append(bytes(20_000))
    return {"out": "x" * (len(table()) // 10)}

saved = StateGraph(State).add_sequence([leaks, caches]).add_edge(START, "leaks").compile(InMemorySaver())
def serve(input): return saved.invoke(input, {"configurable": {"thread_id": "1"}})
"""
SETTINGS = """\ufeff[project]
name = "报价"

[tool.agno-port]
paths = ["场景"]
captures = ["app.py:fetch"]
secrets = ['acct_[0-9a-z]{16}']
coverage_exclude = ["spare"]
env = { MODE = "shared" }
budgets = { node_coverage = 1 }

[[tool.agno-port.rules]]
path = "pid"
ignore = true
""".replace("\n", "\r\n")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("shared"))
    project.write("app.py", APP)
    project.write("pyproject.toml", SETTINGS)
    project.record("app.py:graph", input={}, out="场景/one")
    return project


@pytest.fixture
def project(recorded, tmp_path):
    return Project(shutil.copytree(recorded.root, tmp_path / "copy"))


def add(project, text, folder="场景/one"):
    project.write(f"{folder}/scenario.toml", text + "\n" + project.read(f"{folder}/scenario.toml"))


def test_the_first_recording_has_the_shared_captures_secrets_and_variables(recorded):
    assert [call.name for call in recorded.calls("场景/one") if call.kind == "function"] == ["app.py:fetch"]
    assert recorded.trace("场景/one").result["out"].endswith("> shared")
    assert not any("acct_0123" in text for text in recorded.files("场景/one").values())
    assert "fetch" not in recorded.read("场景/one/scenario.toml")


def test_bare_commands_work_from_any_folder_and_name_what_is_shared(project):
    inside = Project(project.root / "deep")
    code, output = inside.run("check")

    assert code == 0 and "parity     ../场景/one" in output, output
    assert "rule (path = 'pid', ignore = true): hid the app's noise" in output and "excluded: spare" in output
    assert inside.run("renew").code == 0
    assert inside.run("record").code == 2
    assert project.live_calls() == ["model", "fetch"]


def test_a_scenario_adds_to_the_lists_and_wins_for_one_key(project):
    add(
        project,
        'captures = ["app.py:fetch", "m:f"]\nenv = { MODE = "own", A = "1" }\nbudgets = { tokens = 9 }',
    )
    settings = scenario.load(project.root / "场景/one").settings

    assert settings.captures == ["app.py:fetch", "m:f"] and settings.env == {"MODE": "own", "A": "1"}
    assert (settings.budgets.tokens, settings.budgets.node_coverage) == (9, 1)


def test_the_project_is_found_from_the_folder_or_else_the_root(project, tmp_path):
    project.write("package/pyproject.toml", "[tool.ruff]\n")
    inner = scenario.parse(project.root / "package", 'target = "a:b"')
    outside = scenario.parse(tmp_path, 'target = "a:b"\nroot = "copy"')

    assert (inner.settings.captures, outside.settings.captures) == (["../app.py:fetch"], ["app.py:fetch"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tool.agno-port]\nsecret = []", "tool.agno-port.secret: unknown key; the keys are budgets, "),
        ("[tool.agno-port.budgets]\ntokens = 'many'", "tool.agno-port.budgets.tokens: "),
        ("[tool.agno-port]\npaths = ['gone']", "tool.agno-port.paths: gone: no such file"),
        ("[tool.agno_port]", "write [tool.agno-port], not [tool.agno_port]"),
        ("[tool]\nagno-port = 1", "tool.agno-port: expected a table"),
        ("[tool.agno-port", "not valid TOML"),
    ],
)
def test_a_wrong_setting_names_the_file(project, text, message):
    project.write("pyproject.toml", text)
    code, output = project.run("check")

    assert code == 2 and f"{project.root / 'pyproject.toml'}: {message}" in output


def test_a_dask_worker_needs_the_same_settings(project, monkeypatch):
    monkeypatch.setattr(cluster_worker, "software", dict)
    check = cluster_worker.ClusterCheck(str(project.root), str(project.root), Options(), {})
    with contextlib.chdir(project.root):
        expected = {
            path: cluster_worker.digest(path) for path in cluster_worker.paths_behind("场景/one", None)
        }
    project.write("pyproject.toml", "[tool.agno-port]")

    with pytest.raises(cluster_worker.WorkerMismatch, match=r"pyproject\.toml differs"):
        cluster_worker.judge(check, expected, "场景/one")
    del expected[str(project.root / "pyproject.toml")]
    with pytest.raises(cluster_worker.WorkerMismatch, match="there are none here"):
        cluster_worker.judge(check, expected, "场景/one")


@pytest.mark.parametrize(
    ("pattern", "counted"),
    [
        ("team > *", "1 of 2 nodes, 1 of 2 edges"),
        ("team", "1 of 1 nodes, 1 of 1 edges"),
        ("team > M[x].b", "1 of 3 nodes, 1 of 2 edges"),
        ("desk -> team", "1 of 4 nodes, 1 of 2 edges"),
        ("desk: *", "not counted"),
        ("other: *", "1 of 4 nodes, 1 of 3 edges"),
    ],
)
def test_exclusions(pattern, counted):
    nodes = {"__start__": True, "desk": True, "team": False, "team > a": False, "team > M[x].b": False}
    edges = [("__start__", "desk", True), ("desk", "team", False), ("team > a", "M[x].b", False)]
    counter = CoverageCounter()
    counter.add("s", [RunCoverage("", "", "desk", nodes, edges, [pattern])])
    (coverage,) = counter.coverage()

    assert str(coverage) == counted and coverage.excluded == [pattern] * (pattern != "other: *")
    assert bool(list(coverage_missed({"node_coverage": 1}, [coverage]))) == (pattern != "team")


def test_only_the_node_that_leaks_is_named_beside_caches_and_a_saver(project):
    project.write("pyproject.toml", "[tool.agno-port]\nbudgets.retained_kib = 1")
    project.record("app.py:serve", input={})
    code, output = project.run("check", "s")

    assert code == 4 and output.count(" keeps ") == 1 and "node leaks keeps 9.8 KiB" in output, output
    assert float(re.search(r"retained_kib is ([\d.]+)", output)[1]) < 9.8 + 1


def test_tokens_without_a_count_miss_the_budget(project):
    add(project, "budgets.tokens = 1000")
    code, output = project.run("check")

    assert code == 4 and "tokens could not be measured: the answer of the model Talker at node work" in output


def test_tokens_over_the_budget_miss_it(project, monkeypatch):
    add(project, "budgets.tokens = 1000")
    monkeypatch.setattr(usage, "tokens_of", lambda calls: 1001)
    code, output = project.run("check")

    assert code == 4 and "tokens is 1,001, over its budget of 1,000" in output


def test_tokens_are_counted_inside_tools_and_one_missing_count_is_seen():
    def call(kind, **rest):
        return Call(kind, "x", Place([0]), {}, **rest)

    counted = call("model", response={"input_tokens": 3, "output_tokens": 4})
    silent, refused = call("model", response={}), call("model", error={"str": "429"})
    calls = [counted, refused, call("embedding"), call("tool", body=Body(calls=[counted, silent]))]

    assert usage.tokens_of(calls) == 14 and list(usage.without_a_count(calls)) == [silent]


def test_the_manuals_tox_commands_are_accepted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # reading the arguments removes earlier results
    (text,), tox = blocks(section("ci.md", "tox"), "ini"), configparser.ConfigParser()
    tox.read_string(text)
    for name in ("verify", "report", "record", "gate"):
        program, command, *words = shlex.split(tox[f"testenv:{name}"]["commands"].replace("{posargs}", ""))
        assert program == "agno-port"
        assert get_command(app).commands[command].make_context(name, words).args == []
