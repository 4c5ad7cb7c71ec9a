"""`invoke` and `stream`, held to LangGraph's."""

import asyncio
import operator
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Annotated

import pytest
from langgraph.checkpoint.memory import InMemorySaver as TheirSaver
from langgraph.config import get_stream_writer
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from agno_port import AgnoState, AgnoStateManager
from agno_port.checkpoint import InMemorySaver
from tests import ROOT
from tests.agno_port.workflow.desk import Desk, chain, logs, on_a_loop


@dataclass
class Order(AgnoState):
    log: Annotated[list[str], operator.add] = field(default_factory=list)
    size: int = 0


@dataclass
class TheirOrder:
    log: Annotated[list[str], operator.add]
    size: int


NODES = {
    "a": logs("a"),
    "idle": lambda state: get_stream_writer()("working"),
    "asks": lambda state: {"size": interrupt("How many?")},
}


def without_ids(found):
    if isinstance(found, dict):
        return {key: without_ids(value) for key, value in found.items()}
    return (
        list(map(without_ids, found)) if isinstance(found, list | tuple) else getattr(found, "value", found)
    )


@pytest.mark.parametrize("mode", [None, "updates", "values", ["updates", "values", "custom"]])
@pytest.mark.parametrize("method", ["invoke", "stream"])
def test_they_give_what_langgraphs_do(method, mode):
    graph = StateGraph(TheirOrder).add_sequence(list(NODES.items())).add_edge(START, "a")
    options = {"config": {"configurable": {"thread_id": "1"}}} | ({"stream_mode": mode} if mode else {})

    def turns(app):
        for given in ({"log": ["given"], "size": 1}, Command(resume=5)):
            found = getattr(app, method)(given, **options)
            yield without_ids(found if method == "invoke" else list(found))

    ours = chain(AgnoStateManager(Order, saver=InMemorySaver()), **NODES)
    assert list(turns(ours)) == list(turns(graph.compile(TheirSaver())))


@pytest.mark.parametrize("mode", ["updates", "values"])
def test_a_readers_edit_does_not_reach_the_state_and_leaving_stops_the_run(mode):
    manager = AgnoStateManager(Desk)
    workflow = chain(manager, a=lambda state: {"notes": {"by": ["a"]}}, b=logs("b"), c=logs("c"))
    for event in workflow.stream({}, stream_mode=mode):
        if notes := event.get("a", event).get("notes"):
            notes["by"].append("reader")
            break

    assert asyncio.run(manager.get_state()) == Desk(notes={"by": ["a"]})
    next(unfinished := workflow.stream({}))
    assert workflow.invoke({})["log"] == ["b", "c"]
    with pytest.raises(RuntimeError, match="stopped"):
        list(unfinished)


@on_a_loop
async def test_they_work_under_a_running_loop_and_inside_a_node():
    def speaks(state):
        yield "word"

    async def outer(state):
        return {"log": chain(a=logs("inner")).invoke({})["log"]}

    assert chain(outer=outer).invoke({})["log"] == ["inner"]
    assert list(chain(speaks=speaks).stream({}, stream_mode="custom")) == ["word"]
    with pytest.raises(ZeroDivisionError):
        chain(a=lambda state: 1 / 0).invoke({})


@on_a_loop
async def test_a_call_that_would_wait_for_the_loop_that_it_blocks_is_refused():
    workflow = chain(AgnoStateManager(Desk), a=logs("a"))
    async for _ in workflow.astream({}):
        with pytest.raises(RuntimeError, match="wait forever"):
            workflow.invoke({})
        break


def test_each_thread_keeps_one_loop_which_ends_with_it():
    both, threads = threading.Barrier(2, timeout=10), []

    async def blocks(state):
        both.wait()
        threads.append(threading.current_thread())

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: [chain(blocks=blocks).invoke({}) for _ in range(2)], range(2)))

    assert (len(threads), len(set(threads))) == (4, 2)
    for thread in threads:
        thread.join(10)
        assert not thread.is_alive()


_SCRIPT = """
import asyncio, os, signal
from agno_port import AgnoWorkflow

async def waits(state):
    try:
        os.kill(os.getpid(), signal.SIGINT)
        await asyncio.sleep(60)
    finally:
        print("cancelled")

workflow = AgnoWorkflow().add_node("waits", waits).set_entry_point("waits")
try:
    workflow.invoke({})
except KeyboardInterrupt:
    print("interrupted")
next(left_open := workflow.stream({"trade_date": "today"}, stream_mode="values"))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="It sends a signal")
def test_ctrl_c_cancels_the_run_and_an_open_stream_does_not_hold_up_the_exit():
    done = subprocess.run(
        [sys.executable, "-c", _SCRIPT], cwd=ROOT, capture_output=True, text=True, timeout=50
    )

    assert (done.stdout.split(), done.stderr) == (["cancelled", "interrupted"], "")
