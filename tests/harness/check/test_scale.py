"""Long, large and deep states, through `record` and `check`."""

import pytest

from harness.check.verdict import Status
from harness.values.frozen import DEEPEST
from tests.harness.apps.growing import ATTACHMENT
from tests.harness.project import Project

LENGTHS = (16, 28, 40)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("scale"), "growing")
    for steps in LENGTHS:
        input = {"messages": ["Hello"], "steps": steps}
        project.record("growing.py:chat", "--config", '{"recursion_limit": 99}', input=input, out=str(steps))
    return project


@pytest.mark.parametrize("name", ["recording.json", "trace.json"])
def test_each_step_adds_as_much_to_a_file_as_the_one_before(project, name):
    short, middle, long = (len(project.read(f"{steps}/{name}")) for steps in LENGTHS)

    assert 0 < long - middle < 1.05 * (middle - short)


def test_a_carried_value_is_stored_once_although_every_checkpoint_holds_it(project):
    checkpoints = project.trace("40").runs[0].thread["checkpoints"]

    assert sum(saved["values"].get("attachment") == ATTACHMENT for saved in checkpoints) == 40
    assert project.read("40/trace.json").count(ATTACHMENT) == 1


def test_a_change_inside_an_old_message_is_caught_at_its_step(project):
    finding = project.judge("growing.py:chat_that_edits_an_old_message", "40").finding

    assert (finding.place.step, finding.path) == (35, "state.messages[3].additional_kwargs")
    assert project.judge(scenario="40").status is Status.PARITY


def test_a_state_at_the_limit_is_compared_to_its_last_leaf(project):
    project.record("growing.py:shapes", input={"levels": DEEPEST})

    assert project.judge().status is Status.PARITY
    assert project.judge("growing.py:shapes_with_another_leaf").finding.path == "writes.deep" + ".in" * 99


def test_a_state_past_the_limit_is_not_compared(project):
    project.run("record", "growing.py:shapes", "--out", "over", "--input", f'{{"levels": {DEEPEST + 1}}}')
    result = project.run("check", "over")

    assert result.code == 3 and f"more than {DEEPEST} levels deep" in " ".join(result.output.split())


def nested_input(levels):
    return '{"levels": 2, "deep": ' + '{"a": ' * (levels - 1) + "0" + "}" * levels


def test_an_input_at_the_limit_is_recorded(project):
    project.record("growing.py:shapes", "--input", nested_input(DEEPEST), out="deep")

    assert project.judge(scenario="deep").status is Status.PARITY


@pytest.mark.parametrize("levels", [DEEPEST + 1, 100_000])
def test_an_input_or_a_scenario_past_the_limit_is_refused(project, levels):
    project.write("deep.json", nested_input(levels))
    project.write("typed/scenario.toml", f'target = "a:b"\ninput = {"[" * levels}{"]" * levels}')

    for name, command in {
        "deep.json": ("record", "growing.py:shapes", "--out", "no", "--input", "@deep.json"),
        "scenario.toml": ("check", "typed"),
    }.items():
        code, output = project.run(*command)

        assert code == 2 and f"{name}: nested deeper than the limit of 100 levels" in " ".join(output.split())
