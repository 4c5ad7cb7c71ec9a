"""An assertion compares the calls of two graphs that both run live."""

import asyncio
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypedDict

import httpx
import pytest
from hypothesis import strategies as st
from langchain_core.embeddings import Embeddings
from langchain_core.language_models import FakeListChatModel
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph

from harness import aassert_parity, assert_parity, assert_parity_for_all
from tests.harness import web

KEY = "sk-" + "a1B2c3D4" * 5


class State(TypedDict, total=False):
    n: Any


def doing(deed):
    def work(state):
        deed()

    return StateGraph(State).add_node(work).add_edge(START, "work").compile()


@tool
def approve(order: str = "7") -> str:
    """Approve."""
    return "yes"


@tool
def charge(cents: Any = 500) -> str:
    """Charge."""
    return "ok"


def refund(rate):
    @tool
    def refund(euros: int) -> int:
        """Refund."""
        return euros * rate

    return lambda: refund.invoke({"euros": 5})


def paying(cents=500, config=None):
    return lambda: charge.invoke({"cents": cents}, config)


def asking(prompt):
    return lambda: FakeListChatModel(responses=["Thanks"]).invoke(prompt)


class Flat(Embeddings):
    def embed_query(self, text):
        return [0.0]

    def embed_documents(self, texts):
        return [[0.0] for _ in texts]


def embedding(text):
    return lambda: Flat().embed_query(text)


def in_turn():
    approve.invoke({}), charge.invoke({})


def at_once():
    with ThreadPoolExecutor() as pool:
        pool.submit(approve.invoke, {})
        time.sleep(0.02)
        charge.invoke({})


@pytest.mark.parametrize(
    ("baseline", "candidate", "says"),
    [
        (paying(), paying(50_000), "request.args.cents"),
        (asking("Thank them"), asking("Insult them"), "request.messages[0].content"),
        (embedding("tea"), embedding("coffee"), "request.query"),
        (in_turn, paying(), "call to the tool approve was not made"),
        (paying(), lambda: [paying()(), paying()()], "more often"),
        (in_turn, lambda: [charge.invoke({}), approve.invoke({})], "comes before"),
        (in_turn, at_once, "does not wait"),
        (paying(config={"tags": ["audit"]}), paying(), "config.tags"),
        (refund(100), refund(10), "returns something else"),
    ],
)
def test_another_call_fails_though_no_state_shows_it(baseline, candidate, says):
    assert_parity(doing(baseline), input={})
    with pytest.raises(AssertionError) as raised:
        assert_parity(doing(baseline), doing(candidate), input={})
    assert says in str(raised.value)


def test_requests_inside_a_tool_count_and_no_secret_is_shown():
    def ordering(**options):
        @tool
        def order() -> None:
            """Order."""
            httpx.post(f"{site.url}/size", **{"json": {"n": 1}, "headers": {"x-api-key": KEY}} | options)

        return doing(lambda: order.invoke({}))

    with web.serve() as site:
        assert_parity(ordering(), input={})
        for other in ({"json": {"n": KEY}}, {"headers": {"x-api-key": KEY[::-1]}}, {"headers": {}}):
            with pytest.raises(AssertionError) as raised:
                assert_parity(ordering(), ordering(**other), input={})
            assert KEY not in str(raised.value) and KEY[::-1] not in str(raised.value)


def test_shared_fakes_run_once_for_each_side():
    class Ledger:
        def __init__(self):
            self.entries, self.last = [], ""

    @tool
    def note(text: str) -> int:
        """Note."""
        ledger.entries.append(text)
        return len(ledger.entries)

    ledger, model = Ledger(), FakeListChatModel(responses=["a", "a", "a"])
    graph = doing(lambda: note.invoke(model.invoke("hi").content))
    assert_parity(graph, input={}, config={"configurable": {"ledger": ledger}})

    assert (ledger.entries, model.i) == (["a", "a"], 2)


def test_a_fresh_uuid_needs_no_rule_and_a_time_needs_one_for_the_request():
    assert_parity(doing(lambda: paying(f"key {uuid.uuid4()}")()), input={})
    timed = doing(lambda: paying(time.time_ns())())

    assert_parity(timed, input={}, rules=[{"request": "args.cents", "ignore": True}])
    with pytest.raises(AssertionError, match=r"request\.args\.cents"):
        assert_parity(timed, input={}, rules=[{"path": "args.cents", "ignore": True}])


def test_an_async_graph_must_wait_too():
    def graph(is_waiting):
        async def work(state):
            approval = asyncio.create_task(approve.ainvoke({}))
            await (approval if is_waiting else asyncio.sleep(0.02))
            await asyncio.gather(approval, *(charge.ainvoke({"cents": cents}) for cents in (1, 2, 3)))

        return StateGraph(State).add_node(work).add_edge(START, "work").compile()

    async def main():
        await aassert_parity(graph(True), input={})
        with pytest.raises(AssertionError, match="does not wait"):
            await aassert_parity(graph(True), graph(False), input={})

    asyncio.run(main())


def test_the_smallest_input_with_another_call_is_found():
    def shop(most):
        def work(state):
            charge.invoke({"cents": min(state["n"], most)})

        return StateGraph(State).add_node(work).add_edge(START, "work").compile()

    with pytest.raises(AssertionError, match="'n': 11"):
        assert_parity_for_all(shop(99), shop(10), inputs=st.fixed_dictionaries({"n": st.integers(0, 50)}))
