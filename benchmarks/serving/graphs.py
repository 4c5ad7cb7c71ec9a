"""The work that needs no saver, on each engine."""

import asyncio
import itertools
import uuid
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import cache
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.store.memory import InMemoryStore as TheirInMemoryStore

from agno_port import START
from agno_port.store import InMemoryStore
from benchmarks.engine import work
from benchmarks.engine.graphs import double
from benchmarks.engine.work import LIMIT, Count
from benchmarks.serving.engines import OURS, Engine
from benchmarks.serving.rounds import Prepare, repeating


def chain(engine: Engine, nodes: int, node: Any = work.add_one, schema: Any = Count) -> Any:
    names = [f"node_{index}" for index in range(nodes)]
    builder = engine.graphs.StateGraph(schema)
    builder.add_sequence(list(zip(names, work.copies_of(node, nodes), strict=True)))
    return builder.add_edge(START, names[0])


@cache
def _loop() -> asyncio.AbstractEventLoop:
    return asyncio.new_event_loop()


def awaiting(call: Callable[[], Awaitable[Any]]) -> Prepare:
    """On one loop for every round, as in a server."""
    return repeating(lambda: _loop().run_until_complete(call()))


class _Caller(BaseChatModel):
    """Asks for so many tool calls, `at_once` in each message, and then answers."""

    calls: int
    at_once: int

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **_: Any) -> Any:
        return self

    def _generate(self, messages: Any, stop: Any = None, run_manager: Any = None, **_: Any) -> ChatResult:
        done = sum(message.type == "tool" for message in messages)
        numbers = range(done, min(done + self.at_once, self.calls))
        calls = [{"name": "double", "args": {"number": one}, "id": f"call-{one}"} for one in numbers]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("Done.", tool_calls=calls))])


def agent(engine: Engine, calls: int, at_once: int | None = None) -> Prepare:
    with warnings.catch_warnings(action="ignore"):  # LangGraph has deprecated its own
        model = _Caller(calls=calls, at_once=at_once or calls)
        graph = engine.ready(engine.prebuilt.create_react_agent(model, [double], prompt="Be brief."))
    return repeating(lambda: [one.content for one in graph.invoke({"messages": ["Go"]}, LIMIT)["messages"]])


def agent_in_rounds(engine: Engine, calls: int) -> Prepare:
    return agent(engine, calls, 1)


def tasks(engine: Engine, count: int, saver: Any = None, *, at_once: bool = False) -> Prepare:
    add_one = engine.func.task(lambda number: number + 1)

    def main(number: int) -> Any:
        if at_once:
            return [one.result() for one in list(map(add_one, range(count)))]
        return [number := add_one(number).result() for _ in range(count)]

    graph = engine.ready(engine.func.entrypoint(saver)(main))
    return repeating(lambda: graph.invoke(0, {"configurable": {"thread_id": str(uuid.uuid4())}}))


def tasks_at_once(engine: Engine, count: int) -> Prepare:
    return tasks(engine, count, at_once=True)


def async_tasks(engine: Engine, count: int) -> Prepare:
    async def add_one(number: int) -> int:
        return number + 1

    start = engine.func.task(add_one)

    async def main(number: int) -> Any:
        return await asyncio.gather(*map(start, range(count)))

    graph = engine.ready(engine.func.entrypoint()(main))
    return awaiting(lambda: graph.ainvoke(0))


def tokens(engine: Engine, count: int) -> Prepare:
    model = GenericFakeChatModel(messages=itertools.repeat(" ".join(["word"] * (count // 2 + 1))))
    builder = engine.graphs.StateGraph(engine.graphs.MessagesState)
    builder.add_node("reply", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph = engine.ready(builder.add_edge(START, "reply").compile())
    return repeating(lambda: sum(1 for _ in graph.stream({"messages": ["Go"]}, stream_mode="messages")))


def events(engine: Engine, nodes: int) -> Prepare:
    graph = engine.ready(chain(engine, nodes, work.add_one_async).compile())

    async def kinds(stream: AsyncIterator[Any]) -> list[str]:
        return [event["event"] async for event in stream]

    return awaiting(lambda: kinds(graph.astream_events({"count": 0}, LIMIT)))


class _Listener(BaseCallbackHandler):
    heard = 0

    def on_chain_end(self, outputs: Any, **_: Any) -> None:
        self.heard += 1


def callback_handler(engine: Engine, nodes: int) -> Prepare:
    graph = engine.ready(chain(engine, nodes).compile())

    def run() -> Any:
        listener = _Listener()
        return graph.invoke({"count": 0}, LIMIT | {"callbacks": [listener]}), listener.heard

    return repeating(run)


def sync_nodes_awaited(engine: Engine, nodes: int) -> Prepare:
    graph = engine.ready(chain(engine, nodes).compile())
    return awaiting(lambda: graph.ainvoke({"count": 0}, LIMIT))


def store_search(engine: Engine, items: int) -> Prepare:
    store: Any = InMemoryStore() if engine is OURS else TheirInMemoryStore()
    for index in range(items):
        store.put(("users", str(index % 5)), f"key-{index}", {"kind": index % 7, "text": "note " * 20})
    query = {"filter": {"kind": {"$gt": 4}}, "limit": items}  # so that every item is looked at
    return repeating(lambda: sorted(one.key for one in store.search(("users",), **query)))
