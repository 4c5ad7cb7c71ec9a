"""A scenario's turns answer each kind of pause that Agno has."""

import pytest
from agno.agent import Agent
from agno.models.base import Model
from agno.models.response import ModelResponse
from agno.tools import tool
from agno.workflow import Router, Step, StepOutput, Workflow
from agno.workflow.types import HumanReview

from harness.errors import BadInput
from harness.frameworks.agno.conversation import Conversation
from harness.frameworks.graph_runner import run_sync
from harness.frameworks.protocol import RunInputs


def marking(name, **review):
    def execute(step_input, run_context):
        run_context.session_state[name] = (step_input.additional_data or {}).get("user_input", True)
        return StepOutput()

    return Step(name=name, executor=execute, human_review=HumanReview(**review))


def states(step, *turns):
    workflow = Workflow(steps=[step], telemetry=False)
    return run_sync(Conversation(workflow, RunInputs({}, list(turns), {}), is_async=False).run())["states"]


@pytest.fixture(autouse=True)
def no_telemetry(monkeypatch):
    monkeypatch.setenv("AGNO_TELEMETRY", "false")


@pytest.mark.parametrize(
    ("turn", "state"),
    [({"resume": True}, {"pay": True}), ({"resume": False}, {}), ({"continue": True}, {"pay": True})],
)
def test_a_confirmation(turn, state):
    assert states(marking("pay", requires_confirmation=True), turn) == [{}, state]


def test_a_text_is_not_guessed_to_be_a_yes_or_a_no():
    with pytest.raises(BadInput, match="approvals"):
        states(marking("pay", requires_confirmation=True), {"resume": "好的"})


def test_input_stays_open_until_it_is_given():
    fields = [{"name": "city", "field_type": "str"}, {"name": "days", "field_type": "int"}]
    step, trip = (
        marking("trip", requires_user_input=True, user_input_schema=fields),
        {"city": "北京", "days": 2},
    )
    assert states(step, {"continue": True}, {"answers": [trip]}) == [{}, {}, {"trip": trip}]


def test_a_routers_selection():
    review = HumanReview(requires_user_input=True)
    router = Router(name="way", choices=[marking("sea"), marking("air")], human_review=review)
    assert states(router, {"resume": "air"}) == [{}, {"air": True}]


class Scripted(Model):
    def invoke(self, messages, **_):
        call = {"id": "call_1", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
        has_result = messages[-1].role == "tool"
        return ModelResponse(content="Done") if has_result else ModelResponse(tool_calls=[call])

    ainvoke = invoke_stream = ainvoke_stream = _parse_provider_response = _parse_provider_response_delta = (
        None
    )


@pytest.mark.parametrize("answer", [True, False])
def test_a_tools_confirmation(answer):
    refunds = []

    @tool(requires_confirmation=True)
    def refund():
        refunds.append("made")

    agent = Agent(model=Scripted(id="scripted"), tools=[refund], telemetry=False)
    workflow = Workflow(steps=[Step(name="desk", agent=agent)], telemetry=False)
    conversation = Conversation(workflow, RunInputs("Refund me", [{"resume": answer}], {}), is_async=False)
    run_sync(conversation.run())
    assert (refunds, conversation.response.content) == (["made"] * answer, "Done")


def test_the_config_and_the_context_are_its_dependencies():
    def execute(step_input, run_context):
        run_context.session_state.update(run_context.dependencies)
        return StepOutput()

    workflow = Workflow(steps=[Step(executor=execute)], telemetry=False)
    inputs = RunInputs({}, [], {"configurable": {"a": 1}}, {"b": 2})
    assert run_sync(Conversation(workflow, inputs, is_async=False).run())["states"] == [{"a": 1, "b": 2}]
