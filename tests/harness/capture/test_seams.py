"""Embeddings, completions, a tool's own function, streams that are cut short, and concurrent calls."""

from collections import Counter

import pytest

from tests.harness.project import Project


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("crowd"), "crowd")
    project.record("crowd:graph", input={"notes": []})
    return project


@pytest.fixture(scope="module")
def facts(project):
    live_calls = project.live_calls()
    verdict = project.judge()
    assert verdict.status == "parity", verdict.finding
    assert verdict.candidate.result == project.trace().result and project.live_calls() == live_calls
    return {name: fact for note in verdict.candidate.result["notes"] for name, fact in note.items()}


def test_equal_requests_each_get_their_own_answer_in_any_order(facts):
    assert len({facts[name] for name in ("left", "right", "sent0", "sent1", "sent2")}) == 5
    for name in ("batch", "abatch", "pooled", "gathered", "rolls"):
        assert len(set(facts[name])) == 3


def test_a_stream_that_is_cut_short_replays_as_far_as_it_was_read(project, facts):
    calls = [call for call in project.calls() if call.place.node == "cut_short"]

    assert [(len(call.chunks), call.finished) for call in calls] == [(n, False) for n in (1, 1, 3, 2)]
    assert len(set(facts["broken"])) == 3 and len(set(facts["cancelled"])) == 2


def test_embeddings_completions_and_direct_tool_calls_are_each_stored_once(project, facts):
    calls = Counter((call.kind, call.name) for call in project.calls() if call.place.node == "other_seams")

    assert calls == {
        ("embedding", "Vectors"): 3,
        ("embedding", "async-vectors"): 1,
        ("model", "Completer"): 4,
        ("tool", "roll"): 2,
        ("tool", "headline"): 1,
        ("tool", "lookup"): 1,
        ("tool", "threaded"): 1,
    }
    assert len(facts["vectors"]) == 5 and len(set(facts["completions"])) == 4
    assert facts["tokens"] == facts["streamed"] and len(facts["tokens"]) == 2
