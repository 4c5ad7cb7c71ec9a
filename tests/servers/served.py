"""What a client of the real servers sees of our graphs is what it sees of the original. `tox -e servers`."""

import asyncio
import json
import re
import subprocess

import pytest
from langgraph_sdk import get_client

from tests.agno_port.checkpoint.servers import Postgres
from tests.servers.running import GRAPHS, OURS, PROGRAMS, Aegra, LangGraphDev, Recorded

ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{32}\b")
TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|\+00:00)?|\b\d{13}\b")
QUESTION = {"messages": [{"role": "user", "content": "How much is tea?"}]}
MODES = (
    "values",
    "updates",
    "messages",
    "messages-tuple",
    "custom",
    "tasks",
    "checkpoints",
    "debug",
    "events",
)
CHANNELS = ("values", "updates", "messages", "tools", "custom", "lifecycle", "input", "checkpoints")


@pytest.fixture(scope="module", params=["langgraph-dev", "aegra"])
def server(request):
    if request.param == "aegra":
        with Postgres() as postgres, Aegra(postgres) as running:
            yield running
    else:
        with LangGraphDev() as running:
            yield running


class Session:
    """A client, one graph and one thread."""

    def __init__(self, client, graph, thread):
        self.client, self.graph, self.thread = client, graph, thread

    async def stream(self, input=None, mode="values", **options):
        parts = self.client.runs.stream(self.thread, self.graph, input=input, stream_mode=mode, **options)
        return [(part.event, part.data) async for part in parts]

    async def state(self, **options):
        return await self.client.threads.get_state(self.thread, **options)

    async def saved(self):
        thread = await self.client.threads.get(self.thread)
        return {
            "thread": {key: thread.get(key) for key in ("status", "values", "interrupts")},
            "state": await self.state(subgraphs=True),
            "history": await self.client.threads.get_history(self.thread, limit=100),
        }


def comparable(seen, way):
    """Generated ids are numbered one to one. Times and the graph's name are left out."""
    numbers = {}
    text = json.dumps(seen, sort_keys=True, indent=1)
    text = ID.sub(lambda found: f"id{numbers.setdefault(found[0], len(numbers))}", text)
    return TIME.sub("0", text).replace(f"{way}-", "")


def alike(server, name, scenario):
    """Plays `scenario` on each form of a graph. Returns what it saw of the original."""

    async def play(way):
        async with get_client(url=server.url, api_key=None) as client, asyncio.timeout(60):
            thread = await client.threads.create()
            return await scenario(Session(client, f"{way}-{name}", thread["thread_id"]))

    async def play_all():
        return await asyncio.gather(*map(play, ("original", *OURS)))

    with server.log_printed():
        original, *ours = asyncio.run(play_all())
    shown = {way: comparable(seen, way) for way, seen in zip(OURS, ours, strict=True)}
    assert shown == dict.fromkeys(OURS, comparable(original, "original"))
    return original


def events_of(stream, kind):
    return [data for event, data in stream if event == kind]


@pytest.mark.parametrize("name", GRAPHS)
def test_schemas_drawing_and_subgraphs(server, name):
    async def scenario(session):
        assistants = session.client.assistants
        [found] = await assistants.search(graph_id=session.graph)
        assistant = found["assistant_id"]
        return {
            "name": found["name"],
            "schemas": await assistants.get_schemas(assistant),
            "drawn": [await assistants.get_graph(assistant, xray=xray) for xray in (False, True)],
            "subgraphs": await assistants.get_subgraphs(assistant, recurse=True),
        }

    seen = alike(server, name, scenario)
    assert seen["schemas"]["state_schema"]["properties"] and seen["drawn"][0]["edges"]
    assert list(seen["subgraphs"]) == ["approval"] * (name == "order")


@pytest.mark.parametrize("name", ["chat", "agent"])
@pytest.mark.parametrize("mode", MODES)
def test_each_stream_mode(server, name, mode):
    async def scenario(session):
        return await session.stream(QUESTION, ["values", mode] if mode != "values" else mode)

    seen = alike(server, name, scenario)
    assert events_of(seen, "values")[-1]["messages"][-1]["content"].strip() == "It costs 3"


def test_context_config_and_store(server):
    async def scenario(session):
        await session.stream(QUESTION, context={"name": "Ada"})
        first = await session.state()
        await session.stream(QUESTION, config={"configurable": {"name": "Bo", "tone": "dry"}})
        stored = await session.client.store.search_items(["users", "anonymous", session.thread])
        return (
            first["values"]["note"],
            sorted(stored["items"], key=lambda item: item["key"]),
            await session.saved(),
        )

    note, items, saved = alike(server, "chat", scenario)
    assert note.startswith("Ada 0 None") and len(items) == 2
    assert " 1 dry (" in saved["state"]["values"]["note"]


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_an_interrupt_in_a_subgraph(server, durability):
    async def scenario(session):
        options = {"mode": ["values", "updates", "debug"], "stream_subgraphs": True, "durability": durability}
        paused = await session.stream({"item": "tea"}, **options), await session.saved()
        return paused, await session.stream(command={"resume": 2}, **options), await session.saved()

    (_, paused), _, done = alike(server, "order", scenario)
    assert paused["state"]["tasks"][0]["interrupts"][0]["value"] == {"how many": "tea"}
    assert done["state"]["values"]["log"] == ["decided", "packed 2", "billed"]


def test_a_failure_an_edit_and_a_fork(server):
    async def scenario(session):
        threads, seen = session.client.threads, [await session.stream({"item": "tea"})]
        seen += [await session.stream(command={"resume": -1}), await session.saved()]
        edited = await threads.update_state(session.thread, {"amount": 1}, as_node="approval")
        seen += [edited, await session.stream(checkpoint=edited["checkpoint"], interrupt_before=["bill"])]
        seen += [paused := await session.state()]
        seen += [
            await session.stream(checkpoint=paused["checkpoint"]),
            await session.stream(checkpoint=edited["checkpoint"]),
        ]
        return [*seen, await session.saved()]

    seen = alike(server, "order", scenario)
    assert events_of(seen[1], "error")[0]["error"] == "ValueError"
    assert seen[-1]["state"]["values"]["log"] == ["decided", "packed 1", "billed"]


@pytest.mark.parametrize(("name", "first"), [("builder", "built"), ("factory", "dry"), ("opened", "opened")])
def test_builders_and_factories(server, name, first):
    async def scenario(session):
        options = {"input": {"log": ["go"]}, "config": {"configurable": {"tone": "dry"}}}
        threadless = await session.client.runs.wait(None, session.graph, **options)
        return threadless, await session.stream(**options), await session.saved()

    assert alike(server, name, scenario)[0] == {"log": ["go", first, "waited"]}


def test_an_entrypoint(server):
    async def scenario(session):
        seen = []
        for given in [{"input": {"item": "tea"}}, {"command": {"resume": 1}}] * 2:
            seen += [await session.stream(mode=["values", "updates"], **given)]
        return seen, await session.state()  # Aegra can show no state of an entrypoint before it has returned

    assert alike(server, "tally", scenario)[1]["values"] == {"total": 14}


@pytest.mark.parametrize("mode", ["custom", "tasks"])
def test_cancelling(server, mode):
    async def scenario(session):
        runs = session.client.runs
        options = {"input": {"log": ["forever"]}, "stream_mode": mode, "durability": "sync"}
        async for part in runs.stream(session.thread, session.graph, **options):
            if part.event == "metadata":
                run = part.data["run_id"]
            elif part.data == "waiting" or (part.event == "tasks" and part.data["name"] == "wait"):
                await runs.cancel(session.thread, run, wait=True)
        cancelled = (await runs.get(session.thread, run))["status"], await session.state()
        return cancelled, await session.stream({"log": ["again"]}), await session.saved()

    (status, state), _, saved = alike(server, "builder", scenario)
    assert (status, state["next"]) == ("interrupted", ["wait"])
    assert saved["state"]["values"]["log"] == ["forever", "built", "again", "built", "waited"]


@pytest.mark.filterwarnings("ignore:`client.threads.stream")
@pytest.mark.parametrize(("name", "input"), [("chat", QUESTION), ("order", {"item": "tea"})])
def test_the_event_protocol(server, name, input):
    async def scenario(session):
        async with session.client.threads.stream(session.thread, assistant_id=session.graph) as stream:
            await session.client.runs.join(session.thread, (await stream.run.start(input=input))["run_id"])
        # The client's own subscriptions end at a pause, after any number of its events.
        path, seen = f"/threads/{session.thread}/stream/events", []
        async for part in session.client.http.stream(path, "POST", json={"channels": CHANNELS}):
            seen.append((part.data["method"], params := part.data["params"]))
            is_roots = part.data["method"] == "lifecycle" and not params["namespace"]
            if is_roots and params["data"]["event"] in ("completed", "interrupted", "failed"):
                break
        return seen

    seen = alike(server, name, scenario)
    assert events_of(seen, "messages" if name == "chat" else "input.requested")


def loops_that_run(server, ways):
    """For each graph, whose loop has taken steps on its thread."""
    inputs = {"chat": QUESTION, "agent": QUESTION, "order": {"item": "tea"}, "tally": {"item": "tea"}}

    async def run(client, way, name):
        thread = (await client.threads.create())["thread_id"]
        seen = await Session(client, f"{way}-{name}", thread).stream(inputs.get(name, {"log": ["go"]}))
        assert not events_of(seen, "error")
        return (way, name), thread

    async def run_all():
        async with get_client(url=server.url, api_key=None) as client:
            threads = await asyncio.gather(*(run(client, way, name) for way in ways for name in GRAPHS))
            return threads, await client.runs.wait(None, "witness", input={"any": 1})

    with server.log_printed():
        threads, ran = asyncio.run(run_all())
    return {graph: [loop for loop in ran if thread in ran[loop]] for graph, thread in threads}


def test_our_engine_runs_our_graphs_and_no_others(server):
    ways = ("original", *OURS)
    expected = {(way, name): ["engine" if way in OURS else "langgraph"] for way in ways for name in GRAPHS}
    assert loops_that_run(server, ways) == expected


@pytest.mark.parametrize("way", ["native", "lasting"])
def test_an_app_that_is_alone_in_its_server(way):
    """No other app has loaded the bridge for it, and a takeover can last until the server compiles."""
    with LangGraphDev([way]) as server:
        assert loops_that_run(server, [way]) == {(way, name): ["engine"] for name in GRAPHS}


@pytest.mark.parametrize(
    ("way", "name", "turns"),
    [
        ("original", "chat", [{"input": QUESTION, "context": {"name": "Ada"}}] * 2),
        ("original", "order", [{"input": {"item": "tea"}}, {"command": {"resume": 2}}]),
        ("native", "order", [{"input": {"item": "tea"}}, {"command": {"resume": 2}}]),
    ],
)
def test_recording_what_the_server_runs(way, name, turns):
    async def talk(server):
        async with get_client(url=server.url, api_key=None) as client:
            session = Session(client, f"{way}-{name}", (await client.threads.create())["thread_id"])
            for turn in turns:
                assert not events_of(await session.stream(**turn), "error")

    with Recorded(way, name) as server, server.log_printed():
        asyncio.run(talk(server))
        server.crash()
        command = [PROGRAMS / "agno-port", "check", "scenarios"]
        checked = subprocess.run(command, cwd=server.folder, capture_output=True, text=True)

    assert checked.returncode == 0, checked.stdout + checked.stderr
    assert "\n1 parity" in checked.stdout and re.search(r"(\d+) of \1 nodes", checked.stdout)
