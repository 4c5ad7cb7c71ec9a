"""One recording, many candidates."""

import shutil

import pytest

from tests.harness.project import Project

INPUT = {"messages": [["user", "go"]]}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("desk"), "desk")
    project.record("desk:graph", input=INPUT)
    return project


@pytest.fixture
def copy(project, tmp_path):
    """Moved, too: nothing in a scenario depends on where the project lies."""
    shutil.copytree(project.root, tmp_path / "moved")
    return Project(tmp_path / "moved")


@pytest.mark.parametrize("candidate", [None, "desk.py:on_our_engine"])
def test_fresh_ids_branches_sends_and_subgraphs_have_parity(project, candidate):
    verdict = project.judge(candidate)

    assert verdict.status == "parity", verdict.finding
    assert verdict.candidate.engines() == {"agno_port"}
    steps = [[task.node for task in step.tasks] for step in verdict.candidate.runs[0].steps[1:]]
    assert steps == [["plan"], ["bear", "bull"], ["join"], ["worker"] * 3, ["review"]]
    assert len(project.live_calls()) == 6  # once each, while recording


@pytest.mark.parametrize(
    ("fault", "node", "path", "words"),
    [
        ("in_place", "join", "state.sources[1]", "in place"),
        ("swapped_answers", "plan", "writes.messages[1].tool_call_id", "writes something else"),
        ("chosen_id", "plan", "writes.messages[3].id", "writes something else"),
        ("send", "worker", "input.n", "another input"),
        ("subgraph", "review > draft", "writes.rating", "writes something else"),
        ("raises", "bull", None, "was not made"),
        ("temperature", "bear", "request.settings.temperature", "not in the recording"),
        ("swallowed_miss", "bear", "request.messages[0].content", "not in the recording"),
        ("call_dropped", "join", None, "was not made"),
        ("network", "bear", None, "a replay is offline"),
    ],
)
def test_a_fault_is_found_at_its_node(project, fault, node, path, words):
    verdict = project.judge(f"desk:with_{fault}")

    assert verdict.status == "diverged"
    assert (verdict.finding.place.node, verdict.finding.path) == (node, path)
    assert words in verdict.finding.summary


def test_a_candidate_that_runs_no_graph_diverges(project):
    verdict = project.judge("desk:no_graph")

    assert (verdict.status, verdict.finding.path) == ("diverged", "graphs")


def test_a_candidate_that_crashes_diverges(project):
    verdict = Project(project.root, real_processes=True).judge("desk:with_crash")

    assert verdict.status == "diverged" and "exited with status 7" in verdict.finding.summary


def test_a_candidate_that_does_not_exist_is_bad_input(project):
    verdict = project.judge("desk:nothing")

    assert verdict.status.exit_code == 2 and "no attribute 'nothing'" in verdict.finding.summary


def test_an_overwritten_value_is_printed_as_step_node_path_and_both_values(copy):
    result = copy.run("check", "s", "--candidate", "desk:with_overwritten")

    assert result.code == 1
    assert [" ".join(line.split()) for line in result.output.splitlines()[1:5]] == [
        "step 1, node plan: the node writes something else",
        "path: writes.rating",
        'baseline: "hold"',
        'candidate: "sell"',
    ]


def test_parity_says_so_when_the_candidate_never_left_langgraph(copy):
    result = copy.run("check", "s", "--candidate", "desk:graph")

    assert result.code == 0 and "the candidate ran on LangGraph" in result.output


@pytest.mark.parametrize(
    ("fault", "timeout", "words"),
    [("overwritten", 120, "writes.rating"), ("crash", 120, "status 7"), ("hang", 2, "did not finish in 2 s")],
)
def test_an_app_that_no_longer_replays_is_stale(copy, fault, timeout, words):
    settings = copy.read("s/scenario.toml").replace("desk:graph", f"desk:with_{fault}")
    copy.write("s/scenario.toml", f"timeout = {timeout}\n{settings}")
    result = Project(copy.root, real_processes=True).run("check", "s")

    assert result.code == 3 and words in result.output


def test_a_candidate_that_hangs_diverges(copy):
    copy = Project(copy.root, real_processes=True)
    assert copy.judge("desk:no_graph").reference.baseline is not None  # the baseline has had its full time
    copy.write("s/scenario.toml", f"timeout = 2\n{copy.read('s/scenario.toml')}")
    verdict = copy.judge("desk:with_hang")

    assert verdict.status == "diverged" and "did not finish" in verdict.finding.summary


def test_a_broken_scenario_does_not_stop_the_others(copy):
    copy.write("a_broken/scenario.toml", "target = ")
    result = copy.run("check", ".")

    assert result.code == 2 and "1 unreadable, 1 parity; exit 2" in result.output


@pytest.mark.parametrize("options", [(), ("--against", "recorded")])
def test_an_edited_input_is_stale_and_says_so(copy, options):
    copy.write("s/scenario.toml", copy.read("s/scenario.toml").replace('"go"', '"stop"'))

    code, output = copy.run("check", "s", *options)

    assert code == 3 and "the input in scenario.toml changed" in output, output
    assert "input.messages[0][1]" in output


def test_an_edited_input_is_stale_even_if_the_app_does_the_same_but_a_secret_key_is_no_edit(tmp_path):
    project = Project(tmp_path, "desk")
    project.write("app.py", f"from desk import graph\ndef main(given): return graph.invoke({INPUT})")
    settings = 'target = "app.py:main"\nroot = ".."\ninput = {q = "go", sk-abcdefghijklmnop1234567890 = 1}'
    project.write("s/scenario.toml", settings)
    assert project.run("record", "s").code == 0

    project.write("s/scenario.toml", settings.replace('"go"', '"stop"'))
    code, output = project.run("check", "s", "--against", "recorded")

    assert code == 3 and "(first at input.q)" in output, output
