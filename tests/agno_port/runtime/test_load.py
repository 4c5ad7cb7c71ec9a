import asyncio
import gc
import operator
import threading
from typing import Annotated, TypedDict

import pytest

from agno_port import START, Send, StateGraph, get_runtime
from agno_port.runtime.run import Run


class Threads(TypedDict):
    seen: Annotated[set[int], operator.or_]


def fan_out(count, node):
    graph = StateGraph(Threads).add_node("work", node)
    return graph.add_conditional_edges(START, lambda state: [Send("work", n) for n in range(count)]).compile()


def run_on(is_async, graph):
    return asyncio.run(graph.ainvoke({})) if is_async else graph.invoke({})


@pytest.mark.parametrize("is_async", [False, True])
def test_a_thousand_blocking_nodes_overlap_on_a_few_threads(is_async):
    barrier = threading.Barrier(4, timeout=30)

    def blocks(number):
        barrier.wait()
        return {"seen": {threading.get_ident()}}

    assert 4 <= len(run_on(is_async, fan_out(1000, blocks))["seen"]) <= 32


@pytest.mark.parametrize("is_async", [False, True])
def test_siblings_share_one_control_and_a_finished_run_is_let_go(is_async):
    gc.collect()
    before = sum(type(one) is Run for one in gc.get_objects())
    graph = fan_out(20, lambda number: {"seen": {id(get_runtime().control)}})

    assert len(run_on(is_async, graph)["seen"]) == 1
    gc.collect()
    assert sum(type(one) is Run for one in gc.get_objects()) <= before
