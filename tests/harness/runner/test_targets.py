import shlex
import shutil

import pytest

from tests.harness.project import Project

EMPTY = {"notes": []}

PACKAGED_GRAPH = """
from outside import chain
from shop import nodes

graph = chain(nodes.sell)
"""
PACKAGED_NODES = """
from outside import ask

def fetch():
    return ask("fetch")

def sell(state):
    return {"notes": [fetch(), "right"]}
"""
THREADED_SCRIPT = """
import threading, time
from concurrent.futures import ThreadPoolExecutor
from outside import chain

def note(state):
    return {"notes": ["seen"]}

def later(seconds, word):
    time.sleep(seconds)
    graph.invoke({"notes": [word]})

graph, pool = chain(note).compile(), ThreadPoolExecutor()
later(0, "first")
pool.submit(later, 0.1, "pooled")
threading.Thread(target=later, args=(0.3, "BUY")).start()
"""
PROPAGATING = """
from outside import chain

def note(state):
    return {"notes": ["seen"]}

def propagate(ticker, day, *, depth=1):
    return chain(note).compile().invoke({"notes": [ticker, day, depth]})
"""
RACING = """
import functools, threading
from langgraph.graph import START, StateGraph
from outside import IS_REPLAY, Notes

both_missed, is_cached = threading.Barrier(2), threading.Event()

def fetch(is_side_by_side):
    if is_side_by_side:
        both_missed.wait()
    return 7

price = functools.cache(lambda is_side_by_side: fetch(is_side_by_side))

def a(state, config):
    notes = [price(not config.get("max_concurrency"))]
    is_cached.set()
    return {"notes": notes}

def b(state, config):
    if IS_REPLAY:
        is_cached.wait()
    return a(state, config)

graph = StateGraph(Notes).add_node(a).add_node(b).add_edge(START, "a").add_edge(START, "b")
"""


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, "entries")


@pytest.mark.parametrize(
    ("target", "input", "runs"),
    [
        ("entries.py:builder", EMPTY, 1),
        ("entries:factory", EMPTY, 1),
        ("entries:main", EMPTY, 2),
        ("entries:async_main", None, 2),
    ],
)
def test_each_form_of_target_runs_with_the_config(project, target, input, runs):
    project.record(target, "--config", '{"configurable": {"user": "ann"}}', input=input)
    verdict = project.judge()

    assert verdict.status == "parity", verdict.finding
    assert [run.engine for run in verdict.candidate.runs] == ["agno_port"] * runs
    assert "ann" in verdict.candidate.runs[0].output["notes"]


def test_a_run_that_ends_in_an_error_is_a_scenario(project):
    project.write("config.json", '{"recursion_limit": 3}')
    recorded = project.record("entries:run_endless", "--config", "@config.json", input=EMPTY)
    result = project.run("check", "s")

    assert "The run ended in GraphRecursionError" in recorded.output
    assert result.code == 0 and "(4 steps, 4 tasks, both end in GraphRecursionError)" in result.output


@pytest.mark.parametrize("target", ["leaves_early", "one_branch_fails"])
def test_a_run_that_is_cut_short_raises_no_false_alarm(project, target):
    project.record(f"entries:{target}", input=EMPTY if target == "one_branch_fails" else None)
    verdict = project.judge()

    assert verdict.status == "parity", verdict.finding


@pytest.mark.parametrize(
    ("target", "candidate", "path"),
    [
        ("reads_one_update", "reads_one_wrong_update", "writes.notes[0]"),
        ("pauses", "pauses_wrongly", "asks[0]"),
    ],
)
def test_the_last_thing_that_a_stream_said_is_compared(project, target, candidate, path):
    project.record(f"entries:{target}")
    verdict = project.judge(f"entries:{candidate}")

    assert (verdict.status, verdict.finding.path) == ("diverged", path)


@pytest.mark.parametrize(("target", "feature"), [("custom_channel", "Latest"), ("by_hand", "Pregel")])
def test_what_the_engine_lacks_is_refused_by_name(project, target, feature):
    project.record(f"entries:{target}", input=EMPTY)
    verdict = project.judge()

    assert (verdict.status, verdict.status.exit_code) == ("refused", 1)
    assert feature in verdict.finding.summary


def test_a_thread_left_running_does_not_hold_up_the_recording(tmp_path):
    project = Project(tmp_path, "entries", real_processes=True)

    assert "3 steps" in project.record("entries:leaves_a_thread").output


def test_a_users_own_harness_package_and_ours_both_work(tmp_path):
    project = Project(tmp_path, "entries", real_processes=True)
    project.write("harness/__init__.py", "")
    project.write("harness/errors.py", "from entries import graph")
    project.write("harness/cli.py", "from harness.errors import graph")
    project.record("harness.cli:graph", input=EMPTY, PYTHONPATH=str(project.root))

    assert project.judge().status == "parity"


@pytest.mark.parametrize("capture", ["shop.nodes:fetch", "shop/nodes.py:fetch"])
def test_a_port_in_a_copy_of_the_project_runs_its_own_modules(project, capture):
    project.write("shop/__init__.py", "")
    project.write("shop/graph.py", PACKAGED_GRAPH)
    project.write("shop/nodes.py", PACKAGED_NODES)
    shutil.copytree(project.root / "shop", project.root / "ported/shop")
    project.write("ported/shop/nodes.py", PACKAGED_NODES.replace("right", "wrong"))
    project.record("shop/graph.py:graph", "--capture", capture, input=EMPTY)
    verdict = project.judge("ported/shop/graph.py:graph")

    assert (verdict.status, verdict.finding.path) == ("diverged", "writes.notes[1]")
    assert project.live_calls() == ["fetch"]


def test_a_script_is_not_over_until_its_threads_are(project):
    project.write("script.py", THREADED_SCRIPT)
    project.write("wrong.py", THREADED_SCRIPT.replace("BUY", "SELL"))
    project.record("script.py")
    verdict = project.judge("wrong.py")

    assert len(project.trace().runs) == 3
    assert (verdict.status, verdict.finding.path) == ("diverged", "graph input.notes[0]")


@pytest.mark.parametrize(
    ("input", "depth"), [({"day": "周一", "ticker": "NVDA", "depth": 2}, 2), (["NVDA", "周一"], 1)]
)
def test_a_function_that_needs_several_arguments_gets_them_from_the_input(project, input, depth):
    project.write("desk.py", PROPAGATING)
    project.record("desk:propagate", input=input)

    assert project.trace().result == {"notes": ["NVDA", "周一", depth, "seen"]}


def test_an_input_that_lacks_an_argument_is_refused_with_the_names(project):
    project.write("desk.py", PROPAGATING)
    code, output = project.run("record", "desk:propagate", "--out", "s", "--input", '{"ticker": "NVDA"}')

    assert (code, 'give {"ticker": ..., "day": ...}' in output) == (2, True), output


def test_nodes_that_race_for_a_cache_are_given_the_command_that_runs_them_in_turn(project):
    project.write("racing.py", RACING)
    captures = ["--capture", "racing:fetch"]
    options = "--input", '{"notes": []}', "--config", '{"recursion_limit": 9}', *captures
    stale = project.run("record", "racing:graph", "--out", "my scenario", *options)
    again = project.run(*shlex.split(stale.output.splitlines()[-2])[1:])

    assert "will call it stale" in stale.output and "warning" not in again.output
    assert "recursion_limit = 9" in project.read("my scenario/scenario.toml")
    assert project.judge(scenario="my scenario").status == "parity"
