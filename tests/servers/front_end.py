"""The AG-UI adapter sends a front end the same events for our graphs as for the original."""

import asyncio
import runpy

import pytest
from ag_ui.core import RunAgentInput, UserMessage
from ag_ui_langgraph import LangGraphAgent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from agno_port import checkpoint, port, takeover
from tests.servers.running import HERE, OURS, migrated
from tests.servers.served import comparable


@pytest.fixture(scope="module")
def apps(tmp_path_factory):
    original = runpy.run_path(HERE / "app.py")
    with takeover():
        taken = runpy.run_path(HERE / "app.py")
    return {
        "original": original,
        "ported": {name: port(original[name]) for name in ("chat", "order")},
        "takeover": taken,
        "native": runpy.run_path(migrated(tmp_path_factory.mktemp("app"))),
    }


async def events(graph, saver, turns):
    graph, seen = graph.copy({"checkpointer": saver, "store": InMemoryStore()}), []
    for turn in turns:
        nothing = {"state": {}, "messages": [], "tools": [], "context": [], "forwarded_props": {}}
        given = RunAgentInput(thread_id="thread", run_id="run", **nothing | turn)
        async for event in LangGraphAgent(name="shop", graph=graph).run(given):
            # What is raw is LangChain's own event, which the `events` mode of the servers compares.
            if event.type != "RAW":
                seen.append(event.model_dump(mode="json", exclude={"raw_event", "timestamp"}))
    return seen


QUESTION = {"messages": [UserMessage(id="1", content="How much is tea?")], "state": {"note": "new"}}
ORDER = [{"state": {"item": "tea"}}, {"forwarded_props": {"command": {"resume": 2}}}]


@pytest.mark.parametrize(("name", "turns", "key"), [("chat", [QUESTION], "note"), ("order", ORDER, "log")])
def test_the_events_are_the_originals(apps, name, turns, key):
    original = asyncio.run(events(apps["original"][name], InMemorySaver(), turns))
    assert [event["snapshot"] for event in original if event["type"] == "STATE_SNAPSHOT"][-1][key]

    shown = {}
    for way in OURS:
        saver = checkpoint.InMemorySaver() if way == "native" else InMemorySaver()  # as `migrate` leaves it
        shown[way] = comparable(asyncio.run(events(apps[way][name], saver, turns)), way)
    assert shown == dict.fromkeys(OURS, comparable(original, "original"))
