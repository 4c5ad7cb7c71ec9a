import pytest

from tests.harness.project import Project


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("tools"), "toolbox")
    config = '{"configurable": {"user": "ann"}}'
    project.record("toolbox:graph", "--config", config, input={"messages": [["user", "go"]]})
    return project


def test_every_kind_of_tool_is_answered_from_the_recording(project):
    verdict = project.judge()

    assert verdict.status == "parity", verdict.finding
    assert len(project.live_calls()) == 8  # once each, while recording
    result = verdict.candidate.result
    answers = {message["tool_call_id"].removeprefix("call_"): message for message in result["messages"][2:]}
    assert answers["quote"]["content"].startswith("quote NVDA ")
    assert answers["news"]["content"].startswith("news ")
    assert answers["clock"]["content"].startswith("clock ")
    assert answers["account"]["content"].startswith("account ann ")
    assert answers["broken"]["status"] == "error" and "vendor down" in answers["broken"]["content"]
    assert answers["chart"]["artifact"]["points"] == {"$": "tuple", "items": [1, 2.5]}
    assert answers["hand_over"]["content"] == "saw 2" and result["owner"].startswith("owner ")

    # The graph inside a tool is not skipped: it runs on the engine under test.
    nested = [(prefix, run.engine, run.nodes) for prefix, run in verdict.candidate.all_runs() if prefix]
    assert nested == [("tools > ", "agno_port", ["think"])]


def test_a_tool_that_is_given_another_config_gets_no_recorded_answer(project):
    verdict = project.judge("toolbox:for_another_user")

    assert verdict.status == "diverged"
    assert (verdict.finding.place.node, verdict.finding.path) == ("tools", "request.configurable.user")
