import asyncio
import json
import operator
import socket
import subprocess
import sys
import threading
from typing import Annotated, TypedDict

import httpx
import pytest
import uvicorn
from agno.db.in_memory import InMemoryDb
from agno.db.sqlite import SqliteDb
from agno.os import AgentOS
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.errors import GraphRecursionError
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send, interrupt

from agno_port import AgnoState, AgnoWorkflow, to_agno
from agno_port.checkpoint import InMemorySaver
from tests import ROOT
from tests.manual import blocks, section

ways = pytest.mark.parametrize("way", ["sync", "async", "sync stream", "async stream"])


class State(TypedDict):
    log: Annotated[list, operator.add]


def chain(schema=State, **nodes):
    return StateGraph(schema).add_sequence(list(nodes.items())).add_edge(START, next(iter(nodes)))


def call(way, workflow, method, value, events=None):
    """The run's output; for a stream, the stored one."""
    options = {"stream": True, "stream_events": True} if "stream" in way else {}

    async def on_loop():
        got = getattr(workflow, f"a{method}")(value, **options)
        got = await got if asyncio.iscoroutine(got) else got
        return [event async for event in got] if options else got

    got = asyncio.run(on_loop()) if "async" in way else getattr(workflow, method)(value, **options)
    if not options:
        return got
    events = [] if events is None else events
    events.extend(got)
    return workflow.get_run_output(events[-1].run_id)


@ways
def test_cycles_and_overlapping_sends_match_langgraph(way):
    both = threading.Barrier(2, timeout=10)
    graph = chain(plan=lambda state: {"log": ["plan"]})
    graph.add_node("work", lambda number: (both.wait(), {"log": [number]})[1]).add_edge("work", "plan")
    graph.add_conditional_edges("plan", lambda s: [Send("work", n) for n in (1, 2) if len(s["log"]) < 5])
    workflow, events = to_agno(graph, db=InMemoryDb()), []

    assert workflow.result(call(way, workflow, "run", {}, events)) == graph.compile().invoke({})
    named = [event.step_name for event in events if event.event == "StepCompleted"]
    assert named == (["plan", "work", "work"] * 2 + ["plan"] if "stream" in way else [])


@ways
def test_a_failure_and_the_recursion_limit_fail(way):
    ran = []
    failing = to_agno(chain(a=lambda state: ran.append(1) or 1 / 0), db=InMemoryDb())
    with pytest.raises(ZeroDivisionError):
        call(way, failing, "run", {})
    assert (ran, failing.get_last_run_output().status) == ([1], "ERROR")
    endless = chain(a=lambda state: {}).add_edge("a", "a")
    with pytest.raises(GraphRecursionError):
        call(way, to_agno(endless, config={"recursion_limit": 3}), "run", {})


@ways
def test_each_approval_pauses(way):
    inner = chain(ask=lambda state: {"log": [interrupt("可以吗?"), interrupt("sure?")]}).compile()
    graph = chain(inner=inner, pay=lambda state: {"log": ["paid"]}).compile(interrupt_before=["pay"])
    workflow = to_agno(graph, db=InMemoryDb())
    run = call(way, workflow, "run", {})
    for question, answer in (("可以吗?", False), ("sure?", {"n": 1})):
        assert (run.is_paused, run.content) == (True, question)
        run.step_requirements[-1].set_user_input(answer=answer)
        run = call(way, workflow, "continue_run", run)
    assert (run.is_paused, run.content) == (True, "Paused before pay. Continue?")
    run.step_requirements[-1].confirm()
    run = call(way, workflow, "continue_run", run)
    assert (run.status, workflow.result(run)) == ("COMPLETED", {"log": [False, {"n": 1}, "paid"]})


def test_a_pause_before_the_first_node_can_be_rejected():
    ran = []
    workflow = to_agno(chain(pay=ran.append).compile(interrupt_before=["pay"]), db=InMemoryDb())
    run = workflow.run({})
    run.step_requirements[-1].reject()
    assert (workflow.continue_run(run).status, ran) == ("CANCELLED", [])


def test_without_a_db_a_pause_needs_a_checkpointer():
    graph = chain(ask=lambda state: {"log": [interrupt("ok?")]})
    with pytest.raises(RuntimeError, match="Pass a db"):
        to_agno(graph).run({})
    workflow = to_agno(to_agno(graph).source.graph.copy({"checkpointer": InMemorySaver()}))
    run = workflow.run({})
    run.step_requirements[-1].set_user_input(answer="yes")
    assert workflow.result(workflow.continue_run(run)) == {"log": ["yes"]}
    with pytest.raises(NotImplementedError, match="AgnoWorkflow"):
        to_agno(AgnoWorkflow(AgnoState))


def test_overlapping_runs_do_not_mix():
    async def main():
        everyone = asyncio.Barrier(5)

        async def echo(state):
            await everyone.wait()
            return state

        workflow = to_agno(chain(echo=echo))
        runs = await asyncio.wait_for(asyncio.gather(*(workflow.arun({"log": [n]}) for n in range(5))), 10)
        return [workflow.result(run)["log"] for run in runs]

    assert asyncio.run(main()) == [[n, n] for n in range(5)]


def test_agentos_answers_a_pause_that_another_process_left(tmp_path):
    (example,) = blocks(section("workflows.md", "Export to Agno"), "python")
    code = f"import os; os.chdir({str(tmp_path)!r})\n{example}workflow.run('退款', session_id='s')"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
    graph = chain(
        MessagesState, reply=lambda state: {"messages": [("ai", interrupt("Again?") + interrupt("?"))]}
    )
    workflow = to_agno(graph, id="desk", db=SqliteDb(db_file=str(tmp_path / "agno.db")))
    paused = workflow.get_last_run_output("s")
    app = AgentOS(workflows=[workflow], telemetry=False).get_app()
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = threading.Thread(target=server.run, args=([listener],))
        serving.start()

        def post(path, **form):
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/workflows/desk/runs{path}"
            form = {"session_id": "s", "stream": "false", **form}
            return httpx.post(url, data=form, trust_env=False, timeout=60).raise_for_status()

        def answer(requirement, text):
            resolved = json.dumps([{**requirement, "user_input": {"answer": text}}])
            return post(f"/{paused.run_id}/continue", step_requirements=resolved).json()

        try:
            old = paused.step_requirements[-1].to_dict()
            second = answer(old, "好")["step_requirements"][-1]
            assert answer(old, "sent twice")["status"] == "PAUSED"
            assert answer(second, "的")["content"] == "好的"
            assert "event: StepPaused" in post("", message="more", stream="true").text
        finally:
            server.should_exit = True
            serving.join()
    messages = workflow.get_state("s").values["messages"]
    assert [(one.type, one.content) for one in messages] == [
        ("human", "退款"),
        ("ai", "好的"),
        ("human", "more"),
    ]


@pytest.mark.parametrize("way", ["sync stream", "async stream"])
def test_tokens_are_streamed_as_they_come_under_their_own_steps(way):
    heard = threading.Event()

    def speaks(text):
        def node(state):
            reply = GenericFakeChatModel(messages=iter([text])).invoke("?")
            assert heard.wait(10)  # so the reader has had a token before this node ends
            return {"messages": [reply]}

        return node

    graph = chain(MessagesState, left=speaks("It rose"), says=lambda state: {"messages": [AIMessage("Done")]})
    graph.add_node("right", chain(MessagesState, deep=speaks("a b")).compile()).add_edge(START, "right")
    workflow, events = to_agno(graph), []

    def hear(event):
        events.append(event)
        if event.event == "RunContent":
            heard.set()

    async def on_loop():
        async for event in workflow.arun("?", stream=True):
            hear(event)

    asyncio.run(on_loop()) if "async" in way else list(map(hear, workflow.run("?", stream=True)))

    said = {}
    for event in (event for event in events if event.event == "RunContent"):
        said.setdefault((event.step_name, event.agent_name), []).append(event.content)
        assert event.workflow_run_id == events[-1].run_id and json.loads(event.to_json())["content"]
    assert said == {
        ("left", "left"): ["It", " ", "rose"],
        ("right", "deep"): ["a", " ", "b"],
        ("says", "says"): ["Done"],
    }
    assert events[-1].content == "Done"
    quiet = to_agno(chain(MessagesState, left=speaks("No")), stream_executor_events=False)
    assert "RunContent" not in [event.event for event in quiet.run("?", stream=True)]
