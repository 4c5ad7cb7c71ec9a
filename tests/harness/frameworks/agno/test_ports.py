"""Workflows written by hand for real Agno, judged against recordings made on LangGraph."""

import pytest

from fixtures.catalog import FIXTURES
from harness.check.verdict import Status
from tests.harness.project import Project

SETTINGS = """
[[turns]]
resume = "yes"

[port]
approvals = ["yes"]

[[candidates]]
target = "orders_on_agno.py:renamed"
approvals = ["yes"]
nodes = { ship = "send" }
fields = { shipping = "postage" }

[[candidates]]
target = "orders_on_agno.py:merged"
approvals = ["yes"]
compare = "writes"
nodes = { tax = "fees", ship = "fees" }

[[candidates]]
target = "orders_on_agno.py:merged_wrongly"
approvals = ["yes"]
compare = "writes"
nodes = { tax = "fees", ship = "fees" }
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("agno"), "orders", "orders_on_agno", "team_on_agno")
    settings = 'target = "orders.py:build"\nroot = ".."\ninput = { price = 100 }\n'
    project.write("s/scenario.toml", settings + SETTINGS)
    assert project.run("record", "s").code == 0

    recorded = FIXTURES / "research_team/scenarios/first_draft"
    for file in recorded.iterdir():
        text = file.read_text(encoding="utf-8").replace('"../../../.."', f"'{FIXTURES.parent}'")
        text += '\n[port]\napprovals = ["publish"]\n' if file.suffix == ".toml" else ""
        project.write(f"team/{file.name}", text)
    return project


@pytest.mark.parametrize("port", ["port", "streamed_on_files", "wants_telemetry", "renamed", "merged"])
def test_a_right_port_has_parity_and_leaves_its_database_alone(project, port):
    verdict = project.judge(f"orders_on_agno.py:{port}")
    assert (verdict.status, verdict.finding) == (Status.PARITY, None)
    assert verdict.candidate.engines() == {"agno"}
    assert not list(project.root.glob("real_sessions/*"))


@pytest.mark.parametrize(
    ("port", "node", "words"),
    [
        ("skips_a_failure", "audit", "ZeroDivisionError"),
        ("skips_a_failure_inside", "audit", "ZeroDivisionError"),
        ("leaves_out_a_step", "open", "audit"),
        ("runs_out", "haggle", "the Loop 'haggling' ran out of iterations"),
        ("overwrites_a_list", "haggle", "writes.log"),
        ("sees_an_earlier_sibling", "tax", "writes.tax"),
        ("sees_a_later_sibling", "tax", "if they run last to first, tax is 15 and not 10"),
        ("approves_in_a_loop", "pay", "ignores human_review"),
        ("approves_in_a_router", "pay", "ignores human_review"),
        ("approves_too_late", "pay", "before any pause"),
        ("merged_wrongly", "tax", "writes.tax"),
        ("has_no_db", None, "has_own_db"),
    ],
)
def test_a_wrong_port_is_caught_at_its_node(project, port, node, words):
    verdict = project.judge(f"orders_on_agno.py:{port}")
    assert (verdict.status, verdict.finding.place.node) == (Status.DIVERGED, node), verdict.finding
    assert words in " ".join(map(str, vars(verdict.finding).values()))


@pytest.mark.parametrize("port", ["streamed", "asynchronous"])
def test_agents_get_langchains_answers_however_they_run(project, port):
    verdict = project.judge(f"team_on_agno.py:{port}", "team")
    assert (verdict.status, verdict.finding) == (Status.PARITY, None)


@pytest.mark.parametrize(
    ("port", "node", "path"),
    [
        ("other_setting", "analyst", "request.settings.frequency_penalty"),
        ("other_schema", "critic", "request.settings.response_format"),
        ("other_tool", "research", "request.settings.tools[0]"),
        ("results_as_str", "research", "request.messages[3].content"),
        ("edits_in_a_subclass", "critic", "request.messages"),
    ],
)
def test_an_agent_that_sends_anything_else_misses(project, port, node, path):
    finding = project.judge(f"team_on_agno.py:{port}", "team").finding
    assert "is not in the recording" in finding.summary, finding
    assert finding.place.node == node
    assert finding.path.startswith(path)


def test_a_loop_that_runs_out_must_fail_as_the_graph_does(project):
    config = ("--config", '{"recursion_limit": 4}')
    project.record("orders.py:endless", *config, input={"rounds": 0}, out="endless")

    assert project.judge("orders_on_agno.py:stops_loudly", "endless").status is Status.PARITY
    finding = project.judge("orders_on_agno.py:stops_quietly", "endless").finding
    assert (finding.place.node, finding.path, finding.actual) == ("haggle", "error", "None")


def test_an_export_is_compared_node_by_node(project):
    verdict = project.judge("orders.py:exported")
    assert (verdict.status, verdict.finding) == (Status.PARITY, None)
    assert verdict.candidate.engines() == {"agno_port in agno"}

    finding = project.judge("orders.py:exported_wrongly").finding
    assert (finding.place.node, finding.path, finding.actual) == ("ship", "writes.shipping", "60")
