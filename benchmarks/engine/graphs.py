"""The work as graphs. One definition serves LangGraph, our own API, and a port of LangGraph's graph."""

import os
import sqlite3
import tempfile
import warnings
from collections.abc import Callable
from contextlib import ExitStack, closing
from itertools import pairwise
from typing import Annotated, Any, TypedDict

import pydantic
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph import graph as their_graph
from langgraph import prebuilt as their_prebuilt
from langgraph import types as their_types
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver as TheirInMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver as TheirSqliteSaver
from langgraph.graph.message import _messages_delta_reducer

import agno_port
from agno_port import END, START, checkpoint
from benchmarks.engine import work
from benchmarks.engine.work import LIMIT, THREAD, Count, Gate, Total, Work

_WIDTH = 200  # keys of the wide state


class _DeltaChat(TypedDict):
    messages: Annotated[list[Any], DeltaChannel(_messages_delta_reducer)]


class _Order(pydantic.BaseModel):
    count: int = 0
    ticker: str = "NVDA"
    prices: list[float] = [1.5] * 10
    limits: dict[str, int] = {"day": 1, "week": 5}


class _Caller(BaseChatModel):
    """Calls a tool until the conversation is long enough."""

    turns: int

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _generate(self, messages: Any, stop: Any = None, run_manager: Any = None, **_: Any) -> ChatResult:
        call = {"name": "double", "args": {"number": len(messages)}, "id": f"call-{len(messages)}"}
        calls = [call] if len(messages) < 2 * self.turns else []
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


@tool
def double(number: int) -> int:
    """Twice the number."""
    return 2 * number


class Graphs:
    def __init__(self, *, is_native: bool = False, is_ported: bool = False, has_deltas: bool = False) -> None:
        self._api: Any = agno_port if is_native else their_graph
        self._prebuilt: Any = agno_port if is_native else their_prebuilt
        self._send: Any = agno_port.Send if is_native else their_types.Send
        self._chat_state = _DeltaChat if has_deltas else self._api.MessagesState
        self._is_ported, self._has_our_savers = is_ported, is_native or is_ported

    def sync_chain(self, nodes: int) -> Work:
        graph = self._chain(nodes, work.add_one)
        return Work(lambda: graph.invoke({"count": 0}, LIMIT), {"count": nodes}, nodes)

    def async_chain(self, nodes: int) -> Work:
        graph = self._chain(nodes, work.add_one_async)
        return work.on_one_loop(lambda: graph.ainvoke({"count": 0}, LIMIT), {"count": nodes}, nodes)

    def loop(self, steps: int) -> Work:
        graph = self._looping(Count, work.add_one, lambda state: state["count"] < steps)
        return Work(lambda: graph.invoke({"count": 0}, LIMIT), {"count": steps}, steps)

    def sends(self, count: int) -> Work:
        graph = self._fanning(count, lambda number: {"total": number}, 1)
        return Work(lambda: graph.invoke({"total": 0}), {"total": count}, count)

    def chat(self, steps: int) -> Work:
        graph = self._chatting(steps)
        return Work(lambda: len(graph.invoke({"messages": []}, LIMIT)["messages"]), steps, steps)

    def chat_in_memory(self, steps: int) -> Work:
        graph = self._chatting(steps)
        saver = checkpoint.InMemorySaver if self._has_our_savers else TheirInMemorySaver
        return Work(lambda: _saved_chat(graph, saver()), steps, steps)

    def chat_on_sqlite(self, steps: int, on_size: Callable[[int], Any] = bool) -> Work:
        graph = self._chatting(steps)
        saver: Any = checkpoint.SqliteSaver if self._has_our_savers else TheirSqliteSaver

        def run() -> int:
            with ExitStack() as stack:
                folder = stack.enter_context(tempfile.TemporaryDirectory())
                with saver.from_conn_string(path := os.path.join(folder, "chat.db")) as opened:
                    length = _saved_chat(graph, opened)
                with closing(sqlite3.connect(path)) as database:
                    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                on_size(sum(entry.stat().st_size for entry in os.scandir(folder)))
            return length

        return Work(run, steps, steps)

    def build(self, nodes: int) -> Work:
        return Work(lambda: self.built(nodes) is not None, True)

    def built(self, nodes: int) -> Any:
        return self._chain(nodes, work.add_one)

    def waiting_runs(self, runs: int, while_waiting: Callable[[], Any] = bool) -> Work:
        gate = Gate(runs, while_waiting)

        async def wait(state: Count) -> Count:
            await gate.wait()
            return {"count": 1}

        async def start() -> Any:
            return (await graph.ainvoke({"count": 0}))["count"]

        graph = self._chain(1, wait)
        return work.on_one_loop(lambda: gate.run_all(start), runs, runs)

    def wide_state(self, nodes: int) -> Work:
        fields = {"count": int} | {f"key_{index}": str for index in range(_WIDTH - 1)}
        graph = self._chain(nodes, lambda state: work.add_one(state), TypedDict("Wide", fields))  # type: ignore[operator]
        start = dict.fromkeys(fields, "text") | {"count": 0}
        return Work(lambda: graph.invoke(start, LIMIT)["count"], nodes, nodes)

    def pydantic_state(self, nodes: int) -> Work:
        graph = self._chain(nodes, lambda state: {"count": state.count + 1}, _Order)
        return Work(lambda: graph.invoke(_Order(), LIMIT)["count"], nodes, nodes)

    def subgraphs(self, count: int) -> Work:
        inner = self._api.StateGraph(Total)
        inner.add_sequence([(name, lambda state: {"total": 1}) for name in "abc"]).add_edge(START, "a")
        graph = self._fanning(count, inner.compile(), {"total": 0})
        return Work(lambda: graph.invoke({"total": 0}), {"total": 3 * count}, count)

    def tool_agent(self, turns: int) -> Work:
        model, graph = _Caller(turns=turns), self._api.StateGraph(self._chat_state)
        graph.add_node("agent", lambda state: {"messages": [model.invoke(state["messages"])]})
        graph.add_node("tools", self._prebuilt.ToolNode([double]))
        graph.add_edge(START, "agent").add_edge("tools", "agent")
        agent = self._compiled(graph.add_conditional_edges("agent", self._prebuilt.tools_condition))
        return Work(lambda: len(agent.invoke({"messages": ["Go"]}, LIMIT)["messages"]), 2 * turns + 2, turns)

    def _compiled(self, builder: Any) -> Any:
        return agno_port.port(builder.compile()) if self._is_ported else builder.compile()

    def _chain(self, nodes: int, node: Any, schema: Any = Count) -> Any:
        builder, names = self._api.StateGraph(schema), [f"node_{index}" for index in range(nodes)]
        for name, own in zip(names, work.copies_of(node, nodes), strict=True):
            builder.add_node(name, own)
        for source, target in pairwise([START, *names, END]):
            builder.add_edge(source, target)
        return self._compiled(builder)

    def _looping(self, schema: Any, node: Any, goes_on: Any) -> Any:
        builder = self._api.StateGraph(schema).add_node("step", node).add_edge(START, "step")
        return self._compiled(
            builder.add_conditional_edges("step", lambda state: "step" if goes_on(state) else END)
        )

    def _fanning(self, count: int, node: Any, argument: Any) -> Any:
        builder = self._api.StateGraph(Total).add_node("work", node)
        builder.add_conditional_edges(START, lambda _: [self._send("work", argument) for _ in range(count)])
        return self._compiled(builder)

    def _chatting(self, steps: int) -> Any:
        work.texts(steps)
        with warnings.catch_warnings(action="ignore"):  # DeltaChannel says that it is in beta
            return self._looping(
                self._chat_state,
                lambda state: {"messages": [work.reply(steps, len(state["messages"]))]},
                lambda state: len(state["messages"]) < steps,
            )


def _saved_chat(graph: Any, saver: Any) -> int:
    return len(
        graph.copy({"checkpointer": saver}).invoke({"messages": []}, THREAD, durability="sync")["messages"]
    )
