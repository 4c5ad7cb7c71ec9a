"""Apps that were never on LangGraph. The tests replace the words in capitals."""

import os
from dataclasses import dataclass

from outside import Talker

from agno_port import AgnoState, AgnoStateManager, AgnoWorkflow


@dataclass
class Draft(AgnoState):
    text: str = ""


def managed():
    async def write(state):
        return {"text": (await Talker().ainvoke(f"SUMMARY {state.text}")).content}

    workflow = AgnoWorkflow(AgnoStateManager(Draft))
    workflow.add_node("write", write)
    workflow.set_entry_point("write")
    return workflow


def weather(city: str) -> str:
    """Look the weather up."""
    return f"WEATHER in {city}"


def agent(prompt, **options):
    from agno.agent import Agent
    from agno.models.openai import OpenAIChat

    model = OpenAIChat(id="scripted", base_url=os.environ["SITE"])
    return Agent(model=model, system_message=prompt, **options)


def alone(question):
    return agent("SUMMARY", tools=[weather]).run(question).content


def on_agno():
    from agno.workflow import Parallel, Step, StepOutput, Workflow
    from agno.workflow.types import HumanReview

    def note(name, text, **options):
        def execute(step_input, run_context):
            run_context.session_state.setdefault("notes", []).append(text())
            return StepOutput(content=name)

        return Step(name=name, executor=execute, **options)

    steps = [
        Step(name="plan", agent=agent("PLAN", tools=[weather])),
        Parallel(note("left", lambda: agent("left").run("?").content), note("right", lambda: "RIGHT")),
        note("sum_up", lambda: alone("?"), human_review=HumanReview(requires_confirmation=True)),
        Step(name="sign", executor=lambda step_input: StepOutput(content="SIGNATURE")),
    ]
    return Workflow(name="desk", steps=steps)
