"""Hand-written ports, judged through the names that scenario.toml maps."""

import shutil

import pytest

from harness.compare.comparison import CompareOptions, Comparison
from harness.errors import BadInput
from harness.formats import scenario
from harness.formats.port import Port
from harness.formats.trace import Run, Trace
from harness.values.freeze import freeze
from tests.harness.project import Project

FIELDS = """
[port.fields]
ticker = "symbol"
market_report = "reports.market"
news_report = "reports.news"
"debate.count" = "debate.rounds"
"""
ANALYSTS = '[port.nodes]\n"Market Analyst" = "stocks"\n"News Analyst" = "headlines"\n'
MERGED = f'{ANALYSTS}Judge = "desk"\nTrader = "desk"\n{FIELDS}'
SETTINGS = {
    "renamed": f'{ANALYSTS}Judge = "judge"\n{FIELDS}',
    "restructured": f'[port]\ncompare = "writes"\n{MERGED}',
    "lenient": f'[port]\ncompare = "writes"\nunmatched = ["pause"]\n{MERGED}',
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("ports"), "rewritten")
    project.record("rewritten:original", input={"ticker": "NVDA"})
    for name, settings in SETTINGS.items():
        shutil.copytree(project.root / "s", project.root / name)
        project.write(f"{name}/scenario.toml", f"{project.read('s/scenario.toml')}\n{settings}")
    return project


@pytest.mark.parametrize(
    ("folder", "candidate"),
    [
        ("renamed", "rewritten:renamed"),
        ("renamed", None),
        ("restructured", "rewritten:restructured"),
        ("lenient", "rewritten:stray_write"),
    ],
)
def test_a_faithful_port_has_parity(project, folder, candidate):
    verdict = project.judge(candidate, folder)

    assert verdict.status == "parity", verdict.finding


@pytest.mark.parametrize(
    ("folder", "candidate", "node", "path"),
    [
        ("s", "renamed", "__start__", "writes.ticker"),
        ("renamed", "renamed_wrongly", "Judge", "writes.debate.count"),
        ("renamed", "restructured", "__start__", "next"),
        ("restructured", "other_trade", "Trader", "writes.log[0]"),
        ("restructured", "no_trade", "Trader", "writes.log"),
        ("restructured", "stray_write", "pause", "writes.debate"),
        ("restructured", "other_reducer", None, "final state.log[1]"),
    ],
)
def test_a_wrong_port_diverges_under_the_originals_names(project, folder, candidate, node, path):
    verdict = project.judge(f"rewritten:{candidate}", folder)

    assert verdict.status == "diverged"
    assert (verdict.finding.place.node, verdict.finding.path) == (node, path)


def test_a_looser_comparison_says_so(project):
    result = project.run("check", "lenient", "--candidate", "rewritten:stray_write")

    assert "by writes and final state only, not compared: pause" in result.output


def test_the_order_of_a_threads_waiting_tasks_counts_unless_nodes_are_renamed():
    def waiting(*nodes):
        tasks = [{"node": node, "asks": [], "failed": False} for node in nodes]
        thread = {"latest": {"next": list(nodes), "tasks": tasks, "values": {}}, "checkpoints": []}
        return Trace("", [Run("graph", "langgraph", [], {}, thread=thread)])

    renamed = CompareOptions(port=Port(nodes={"b": "x"}))

    assert (
        Comparison(waiting("a", "b"), waiting("b", "a"), CompareOptions()).first_mismatch().part == "thread"
    )
    assert Comparison(waiting("a", "b"), waiting("x", "a"), renamed).first_mismatch() is None


def test_a_field_that_the_port_has_under_both_names_is_not_lost():
    mapped = Port(fields={"old": "new"}).in_original_fields({"old": 1, "new": 2})

    assert sorted(mapped.values()) == [1, 2]


def test_fields_are_mapped_in_a_state_that_is_returned_in_a_tuple():
    mapped = Port(fields={"ticker": "symbol"}).in_original_fields(freeze(({"symbol": "NVDA"}, "BUY")))

    assert mapped == freeze(({"ticker": "NVDA"}, "BUY"))


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('nodes = {a = "x", b = "x"}', 'need compare = "writes"'),
        ('nodes = {a = ["x", "y"]}', 'need compare = "writes"'),
        ('fields = {a = "x", b = "x"}', "the same name"),
        ('compare = "state"', "'steps' or 'writes'"),
    ],
)
def test_a_mapping_that_cannot_be_followed_is_refused(tmp_path, table, words):
    with pytest.raises(BadInput, match=words):
        scenario.parse(tmp_path, f"target = 'app:graph'\n[port]\n{table}")
