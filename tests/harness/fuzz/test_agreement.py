"""Every arm agrees with LangGraph, on generated cases and on those that once failed."""

from pathlib import Path

import pytest

from harness.fuzz import campaign
from harness.fuzz.cases import load, render
from harness.fuzz.comparison import judge

CASES = sorted(Path(__file__).with_name("cases").glob("*.json"))
FEATURES = (
    "cycle, join, deferred node, parallel nodes, router: mapped, router: unmapped, Send, Overwrite, "
    "Command: goto and update, Command: PARENT, subgraph: as a node, subgraph: called in a node, "
    "subgraph: checkpointer=True, subgraph: checkpointer=False, retry, error handler, interrupt: static, "
    "interrupt: in parallel, interrupt: in a subgraph, interrupt: second in a node, resume: bare, "
    "resume: by id, resume: None, resume: with update or goto, new input: paused thread, edit: as a node, "
    "edit: without as_node, fork: continue, raised: GraphRecursionError, durability: exit, async, no saver, "
    "key: messages, stream: messages, entrypoint: returns plain, entrypoint: returns final, task, "
    "task: calls tasks, task: cached, interrupt: in a task"
)


@pytest.fixture(scope="module")
def quick_run(tmp_path_factory):
    report = []
    totals = campaign.run(250, 0, tmp_path_factory.mktemp("findings"), report.append, shrink_seconds=0.5)
    return totals, "\n".join(report)


def test_generated_cases_agree(quick_run):
    totals, report = quick_run
    assert not totals.failures, report
    assert totals.unstable == 0


def test_every_feature_is_exercised(quick_run):
    totals, _ = quick_run
    assert [feature for feature in FEATURES.split(", ") if totals.features[feature] < 3] == []


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_saved_case_agrees(path):
    case = load(path)
    verdict = judge(case)
    assert not verdict.is_unstable
    assert not verdict.differences, "\n".join([render(case), *map(str, verdict.differences)])
