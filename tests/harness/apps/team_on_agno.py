"""The research team's Agno port, with its Agents run in other ways or sending something else."""

import asyncio
from unittest.mock import patch

from agno.models.openai import OpenAIChat
from agno.run.agent import RunOutput

from fixtures.research_team import agno_workflow as port
from fixtures.research_team import records

_ask, _Team = port._ask, port.Team


def changed(change):
    def team():
        change(made := _Team())
        return made

    with patch.object(port, "Team", team):
        return port.build_workflow()


def streamed():
    def ask(agent, prompt):
        events = agent.run(prompt, stream=True, yield_run_output=True)
        return [event for event in events if isinstance(event, RunOutput)][-1]

    port._ask = ask
    return port.build_workflow()


def asynchronous():
    async def ask(agent, prompt):
        if not agent.tools:
            return await agent.arun(prompt)
        events = agent.arun(prompt, stream=True, yield_run_output=True)
        return [event async for event in events if isinstance(event, RunOutput)][-1]

    port._ask = lambda agent, prompt: asyncio.run(ask(agent, prompt))
    return port.build_workflow()


def other_setting():
    return changed(lambda team: setattr(team._analyst.model, "frequency_penalty", 1.0))


def other_schema():
    class Review(port.Review):
        """The critic's verdict on a draft."""

        score: int = 0

    return changed(lambda team: setattr(team._critic, "output_schema", Review))


def other_tool():
    def search_archive(query: str, limit: int = 3):
        return records.search_archive(query)

    search_archive.__doc__ = records.search_archive.__doc__
    return changed(lambda team: setattr(team._researcher, "tools", [search_archive]))


def results_as_str():
    def sign_only(run_context, function_call, arguments):
        port._sign(run_context.messages)
        return function_call(**arguments)

    return changed(lambda team: setattr(team._researcher, "tool_hooks", [sign_only]))


def edits_in_a_subclass():
    class Terse(OpenAIChat):
        def invoke(self, messages, **options):
            return super().invoke(messages=messages[1:], **options)

    return changed(lambda team: setattr(team._critic, "model", Terse(id="scripted")))
