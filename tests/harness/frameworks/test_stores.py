"""What an app leaves in its store or its saver is compared, and a replay touches neither."""

import pytest

from tests.harness.project import Project

HI = {"messages": ["hi"]}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, "memories")


def test_another_memory_diverges_at_the_node_that_stores_it(project):
    project.record("memories:remembers_tea", input=HI)

    finding = project.judge("memories:remembers_coffee").finding

    assert project.judge().status == "parity"
    assert (finding.place.node, finding.expected, finding.actual) == ("bot", '"tea"', '"coffee"')


def test_a_memory_stored_with_other_options_diverges(project):
    project.record("memories:remembers_tea", input=HI)

    assert project.judge("memories:remembers_unsearchably").finding.path == "store[0].index"
    assert project.judge("memories:remembers_briefly").finding.path == "store[0].ttl"


def test_a_write_through_a_batch_counts_like_any_other(project):
    project.record("memories:remembers_tea", input=HI)

    assert project.judge("memories:batches_tea").status == "parity"
    assert project.judge("memories:batches_coffee").finding.path == "store[0].value.likes"


def test_a_random_key_is_no_difference_but_a_chosen_one_is(project):
    project.record("memories:remembers_anywhere", input=HI, out="random")
    project.record("memories:remembers_for_one", input=HI)

    assert project.judge(scenario="random").status == "parity"
    assert project.judge("memories:remembers_for_another").finding.path == "store[0].key"


def test_a_port_that_lost_its_saver_diverges(project):
    project.record("memories:chat", "--turns", '[{"input": {"messages": ["again"]}}]', input=HI)

    assert "has_own_saver" in project.judge("memories:chat_without_saver").finding.path


def test_an_edit_that_no_run_follows_is_compared(project):
    project.record("memories:approves")

    finding = project.judge("memories:rejects").finding

    assert project.judge().status == "parity"
    assert (finding.expected, finding.actual) == ('"approved"', '"rejected"')


def test_a_tool_that_uses_the_store_runs_again(project):
    project.record("memories:saves_by_tool", input=HI)

    verdict = project.judge()

    assert verdict.status == "parity", verdict.finding
    assert "Al" in verdict.candidate.result["messages"][-1]["content"]


@pytest.mark.parametrize("entry", ["seeds_its_store", "clears_its_chat"])
def test_direct_use_of_a_database_replays_and_leaves_it_alone(project, entry):
    project.record(f"memories:{entry}")
    database = project.root / "real.db"
    recorded = database.read_bytes()

    verdict = project.judge()

    assert verdict.status == "parity", verdict.finding
    assert database.read_bytes() == recorded
