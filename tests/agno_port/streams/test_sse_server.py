"""The example, on a real server on loopback."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager

import httpx
import uvicorn

from agno_port import AgnoWorkflow
from examples import sse_server
from tests.agno_port.streams.sources import collect, run


@asynccontextmanager
async def serving(app):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        task = asyncio.create_task(server.serve([listener]))
        try:
            async with httpx.AsyncClient(base_url=url, trust_env=False, timeout=None) as client:
                yield client
        finally:
            server.should_exit = True
            await task


def app_of(node):
    workflow = AgnoWorkflow(sse_server.Chat).add_node("answer", node).set_entry_point("answer")
    return sse_server.create_app(workflow)


async def ask(client, question="Why?"):
    async with client.stream("POST", "/ask", json={"question": question}) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        async for line in response.aiter_lines():
            field, _, value = line.partition(": ")
            if field == "event":
                kind = value
            elif field == "data":
                yield kind, json.loads(value)


def test_overlapping_requests_each_get_their_own_text_unchanged():
    questions = ["为什么？\r\n\r\nevent: end\ndata: 第二行\r", " Why?\u2028"]

    async def scenario():
        async with serving(sse_server.app) as client:
            return await asyncio.gather(*(collect(ask(client, question)) for question in questions))

    for question, events in zip(questions, run(scenario()), strict=True):
        answer = f"You asked: {question}\n这是写好的回答。"
        assert [kind for kind, _ in events] == [*["chunk"] * 4, "node", "end"]
        assert "".join(fields["data"] for _, fields in events[:4]) == answer
        assert events[-1][1]["state"]["answer"] == answer


def test_a_chunk_arrives_while_its_node_runs_and_so_does_a_later_failure(caplog):
    received = asyncio.Event()

    async def node(state):
        yield "first"
        await received.wait()
        raise TimeoutError("private detail")

    async def scenario():
        async with serving(app_of(node)) as client:
            events = ask(client)
            assert await anext(events) == ("chunk", {"node": "answer", "data": "first"})
            received.set()
            assert await collect(events) == [("error", {"type": "TimeoutError"})]

    run(scenario())
    assert "private detail" in caplog.text


def test_a_disconnect_stops_the_run():
    stopped = asyncio.Event()

    async def node(state):
        try:
            yield "first"
            await asyncio.Future()
        finally:
            await asyncio.sleep(0)  # its clean-up may wait, too
            stopped.set()

    async def scenario():
        async with serving(app_of(node)) as client:
            events = ask(client)
            await anext(events)
            assert not stopped.is_set()
            await events.aclose()
            await stopped.wait()

    run(scenario())


def test_a_bad_request_is_refused_before_a_run():
    bodies = [b"", b"[]", b"{}", b'{"question": 1}', b"\xff", b" " * (sse_server.MAX_BODY_BYTES + 1)]

    async def scenario():
        async with serving(sse_server.app) as client:
            return [(await client.post("/ask", content=body)).status_code for body in bodies]

    assert run(scenario()) == [400, 400, 400, 400, 400, 413]
