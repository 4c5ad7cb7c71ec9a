import asyncio
import threading
from collections import Counter

import pytest
from langchain_core.messages import AIMessage
from prometheus_client import CollectorRegistry
from pydantic import BaseModel

from agno_port import (
    END,
    START,
    AgnoStateManager,
    AgnoWorkflow,
    Chunk,
    Command,
    RetryPolicy,
    Send,
    StateGraph,
    convert_langgraph_updates_to_agno,
    get_stream_writer,
    interrupt,
    metrics,
)
from agno_port.checkpoint import InMemorySaver
from agno_port.checkpoint.log.session import Session
from agno_port.errors import GraphRecursionError, InvalidUpdateError
from tests.agno_port.workflow.desk import Desk, chain, logs, on_a_loop, side_by_side


@pytest.fixture(params=["alone", "saved"])
def manager(request):
    return AgnoStateManager(Desk, saver=InMemorySaver() if request.param == "saved" else None)


async def as_reopened(manager):
    return await (AgnoStateManager(Desk, saver=manager.saver) if manager.saver else manager).get_state()


def counting_to(limit, manager=Desk):
    workflow = AgnoWorkflow(manager).add_node("add", lambda state: {"count": state.count + 1})
    workflow.set_entry_point("add")
    return workflow.add_conditional_edges("add", lambda state: state.count < limit, {True: "add", False: END})


@on_a_loop
async def test_a_run_yields_the_state_after_each_node_and_leaves_it_in_the_manager(manager):
    async def second(state):
        return {"log": [state.ticker]}

    workflow, labels, heard = chain(manager, first=logs("a"), second=second, quiet=lambda state: None), [], []
    workflow.labels["first"] = "📊 市场分析"
    workflow.add_progress_callback(labels.append)
    manager.add_listener(lambda updates, node: heard.append(node))

    events = [event async for event in workflow.compile().astream({"ticker": "X"})]

    assert [(name, state["log"]) for event in events for name, state in event.items()] == [
        ("first", ["a"]),
        *((name, ["a", "X"]) for name in ("second", "quiet", END)),
    ]
    assert events[-1][END] == vars(await as_reopened(manager))
    assert (labels, heard) == (["📊 市场分析", "second", "quiet"], [START, "first", "second", "quiet"])
    assert list(workflow.node_timings) == list(events[-1][END]["performance_metrics"]["nodes"]) == heard[1:]
    assert (await manager.get_state_history("second"))[0].previous_state.log == ["a"]


@on_a_loop
async def test_a_run_may_use_exactly_its_steps(manager):
    assert (await counting_to(3).ainvoke(max_steps=3))["count"] == 3
    with pytest.raises(GraphRecursionError, match="3 steps, and 'add'"):
        await counting_to(9, manager).ainvoke(max_steps=3)
    with pytest.raises(GraphRecursionError):
        await counting_to(9, manager).ainvoke(max_steps=2)

    assert (await as_reopened(manager)).count == 5


@pytest.mark.parametrize(
    ("node", "error", "words"),
    [
        (lambda state: 1 / 0, ZeroDivisionError, "division"),
        (lambda state: {"cuont": 1}, InvalidUpdateError, "'bad'.*'cuont'"),
        (lambda state: {"log": [1]}, InvalidUpdateError, "'bad'.*'log'"),
        (lambda state: "text", InvalidUpdateError, "'bad'.*'text'"),
        (lambda state: Command(goto="nowhere"), InvalidUpdateError, "'bad'.*'nowhere'"),
    ],
)
@on_a_loop
async def test_an_error_surfaces_and_its_step_changes_nothing(manager, node, error, words):
    with pytest.raises(error, match=words):
        async for _ in chain(manager, good=logs("kept"), bad=node).astream({}):
            pass

    assert await as_reopened(manager) == await manager.get_state() == Desk(log=["kept"])


@on_a_loop
async def test_a_wrong_graph_or_input_is_refused_before_anything_runs():
    with pytest.raises(ValueError, match="missing"):
        chain(a=logs("a")).add_edge("a", "missing").compile()
    with pytest.raises(InvalidUpdateError, match="'tikcer'"):
        await chain(a=pytest.fail).ainvoke({"tikcer": "X"})
    with pytest.raises(ValueError, match="max_steps"):
        await chain(a=pytest.fail).ainvoke({}, max_steps=0)


@on_a_loop
async def test_a_node_may_edit_its_state_and_return_it(manager):
    def edits(state):
        state.log.append("edited")
        state.debate.count += 1
        return state

    def only_edits(state):
        state.log.append("lost")

    workflow = side_by_side(AgnoWorkflow(manager), a=edits, b=only_edits, c=lambda state: {"total": 1})
    final = await workflow.ainvoke(Desk(log=["given"], total=5))

    assert (final["log"], final["debate"].count, final["total"]) == (["given", "edited"], 1, 6)
    assert (await workflow.ainvoke(final))["log"] == ["given", "edited", "edited"]


@on_a_loop
async def test_what_a_node_appends_to_its_state_keeps_what_others_add(manager):
    async def appends(state):
        await manager.update_state({"log": ["outside"], "messages": [("user", "Wait")]})
        state.log.append("edited")
        state.messages.append(AIMessage("Done"))
        return state

    def converts(state):
        return convert_langgraph_updates_to_agno({"log": ["converted"]}, state)

    async def rereads(state):
        await manager.update_state({"log": ["own"]})
        return await manager.get_state()

    workflow = side_by_side(AgnoWorkflow(manager), a=appends, b=converts).add_node("c", rereads)
    await workflow.add_edge("a", "c").ainvoke()

    state = await as_reopened(manager)
    assert state.log == ["outside", "edited", "converted", "own"]
    assert [message.content for message in state.messages] == ["Wait", "Done"]


@on_a_loop
async def test_a_state_that_is_yielded_twice_is_appended_once():
    def edits(state):
        for text in "ab":
            state.log.append(text)
            yield state

    assert (await chain(edits=edits).ainvoke())["log"] == ["a", "b"]


class Order(BaseModel, extra="allow"):
    lines: list[str] = []


@on_a_loop
async def test_a_pydantic_value_that_a_node_edits_is_an_update_like_any_other(manager):
    def edits(state):
        state.notes["order"].lines.append("kept")
        return state

    def fails(state):
        state.notes["order"].rush = True
        raise ConnectionError

    with pytest.raises(ConnectionError):
        await chain(manager, edits=edits, quiet=lambda state: state, fails=fails).ainvoke(
            {"notes": {"order": Order()}}
        )

    _, edited, quiet = await manager.get_state_history()
    assert (edited.previous_state.notes, quiet.updates) == ({"order": Order()}, {})
    assert (await as_reopened(manager)).notes == {"order": Order(lines=["kept"])}


@on_a_loop
async def test_a_counter_keeps_its_zeros():
    final = await chain(a=lambda state: {"notes": {"votes": Counter(buy=0, sell=-1)}}).ainvoke()

    assert dict(final["notes"]["votes"]) == {"buy": 0, "sell": -1}


@on_a_loop
async def test_a_manager_is_not_shared_by_two_threads_of_a_config(manager):
    async def calls(state, config):
        return await workflow.ainvoke({}, config)

    workflow, ann, bob = chain(manager, a=logs("a")), *({"configurable": {"thread_id": n}} for n in "AB")
    await workflow.ainvoke({}, ann)
    await workflow.ainvoke({}, ann)

    with pytest.raises(ValueError, match="its own AgnoStateManager"):
        await workflow.ainvoke({}, bob)
    await manager.reset_state()
    assert (await workflow.ainvoke({}, bob))["log"] == ["a"]
    outer = StateGraph(dict).add_node("a", calls).add_edge(START, "a").compile()
    assert (await outer.ainvoke({}, ann))["log"] == ["a", "a"]
    afresh = counting_to(1)
    assert [(await afresh.ainvoke({}, config))["count"] for config in (ann, bob)] == [1, 1]


@pytest.mark.parametrize("calls", range(1, 7))
@on_a_loop
async def test_an_update_outlives_a_run_that_is_cancelled_while_its_saver_works(calls, monkeypatch):
    manager, loop = AgnoStateManager(Desk, saver=InMemorySaver()), asyncio.get_running_loop()
    run, left, off_loop = asyncio.create_task(counting_to(50, manager).ainvoke()), [calls], Session.off_loop

    async def slowly(session, is_async, work, *arguments):
        result = await off_loop(session, is_async, work, *arguments)
        left[0] -= is_async
        if is_async and not left[0]:
            await manager.update_state({"log": ["outside"]})
            loop.call_soon(run.cancel)
            await asyncio.sleep(0)
        return result

    monkeypatch.setattr(Session, "off_loop", slowly)
    with pytest.raises(asyncio.CancelledError):
        await run

    assert (await as_reopened(manager)).log == (await manager.get_state()).log == ["outside"]


@on_a_loop
async def test_arguments_have_their_documented_names():
    manager, heard = AgnoStateManager(state_class=Desk), []
    workflow = AgnoWorkflow(state_manager=manager).add_node(name="a", fn=logs("a")).set_entry_point("a")
    workflow.add_conditional_edges(source="a", path=lambda state: "done", path_map={"done": END})
    workflow.add_progress_callback(fn=heard.append)
    manager.add_listener(fn=lambda updates, node_name: heard.append(updates))
    manager.remove_listener(fn=print)
    await workflow.ainvoke(initial_state={}, max_steps=1)

    assert heard == ["a", {"log": ["a"]}]


@on_a_loop
async def test_siblings_may_not_replace_each_others_writes():
    workflow = side_by_side(AgnoWorkflow(Desk), a=lambda state: {"count": 1}, b=lambda state: {"count": 2})

    with pytest.raises(InvalidUpdateError, match="'a' and 'b' both wrote 'count'"):
        await workflow.ainvoke()


@on_a_loop
async def test_sync_and_async_nodes_all_overlap():
    barrier = threading.Barrier(12, timeout=30)

    def blocking(state):
        barrier.wait()
        return {"total": 1}

    async def waiting(state):
        return await asyncio.to_thread(blocking, state)

    nodes = {f"n{index}": waiting if index < 2 else blocking for index in range(12)}

    assert (await side_by_side(AgnoWorkflow(Desk), **nodes).ainvoke())["total"] == 12


@on_a_loop
async def test_sends_run_under_the_concurrency_limit():
    running, most = set(), []

    async def work(number):
        running.add(number)
        await asyncio.sleep(0)
        most.append(len(running))
        running.remove(number)
        return {"log": [str(number)]}

    workflow = AgnoWorkflow(Desk, max_concurrency=3).add_node("work", work)
    workflow.add_conditional_edges(START, lambda state: [Send("work", number) for number in range(8)])

    assert ((await workflow.ainvoke())["log"], max(most)) == (list("01234567"), 3)


@on_a_loop
async def test_chosen_nodes_run_side_by_side_as_one_step(manager):
    barrier = asyncio.Barrier(2)

    async def meets(state):
        await barrier.wait()
        return Command(update={"log": [state.ticker]}, goto="never")

    workflow = chain(manager, a=meets, b=meets, never=pytest.fail)
    await manager.update_state({"ticker": "X"})

    assert await workflow.execute_parallel_nodes(["a", "b"]) == {name: {"log": ["X"]} for name in "ab"}
    assert ((await as_reopened(manager)).log, set(workflow.node_timings)) == (["X", "X"], {"a", "b"})
    with pytest.raises(ValueError, match="'c'"):
        await workflow.execute_parallel_nodes(["a", "c"])


@on_a_loop
async def test_a_generators_chunks_arrive_as_it_runs_and_no_faster_than_they_are_read():
    made = []

    async def writer(state):
        for word in ("你", "好"):
            made.append(word)
            yield word
            yield {"log": [word], "ticker": word}

    def blocking(state):
        yield b"sync"
        get_stream_writer()({"a": "dict"})

    workflow, seen = chain(writer=writer, blocking=blocking), []
    async for event in workflow.add_conditional_edges("writer", lambda state: END).astream():
        await asyncio.sleep(0)
        seen += [(event["__chunk__"], len(made))] if "__chunk__" in event else []

    assert seen[:2] == [(Chunk("writer", "你"), 1), (Chunk("writer", "好"), 2)]
    assert [chunk for chunk, _ in seen[2:]] == [("blocking", b"sync"), ("blocking", {"a": "dict"})]
    assert (event[END]["log"], event[END]["ticker"]) == (["你", "好"], "好")


@on_a_loop
async def test_leaving_a_stream_stops_its_node_and_frees_the_manager(manager):
    closed = []

    async def endless(state):
        try:
            while not state.ticker:
                yield "more"
        finally:
            closed.append(state.ticker)

    workflow = chain(manager, endless=endless, after=logs("after"))
    left = workflow.astream({})
    await anext(left)

    assert ((await workflow.ainvoke({"ticker": "X"}))["log"], closed) == (["after"], ["", "X"])
    with pytest.raises(RuntimeError, match="stopped"):
        await anext(left)


@on_a_loop
async def test_runs_on_a_class_share_nothing_and_runs_on_a_manager_take_turns(manager):
    async def slow(state):
        await asyncio.sleep(0)
        await workflow.state_manager.update_state({"log": [state.ticker]})

    workflow = chain(slow=slow)
    for _ in range(2):
        finals = await asyncio.gather(*(workflow.ainvoke({"ticker": name}) for name in "AB"))
        assert [final["log"] for final in finals] == [["A"], ["B"]]

    workflow = chain(manager, slow=slow)
    finals = await asyncio.gather(*(workflow.ainvoke({"ticker": name}) for name in "AB"))
    assert [final["log"] for final in finals] == [["A"], ["A", "B"]]


@on_a_loop
async def test_updates_from_outside_a_run_are_seen_and_kept(manager):
    async def direct(state):
        await manager.update_state({"log": ["direct"], "count": 1}, "inside")
        return {"log": ["returned"]}

    async def listener(updates, node):
        if node in ("direct", "last"):
            await manager.update_state({"log": ["heard"]}, "listener")

    manager.add_listener(listener)
    workflow = AgnoWorkflow(manager).add_node("direct", direct).set_entry_point("direct")
    workflow.add_node("last", lambda state: {"log": [state.log[-1].upper()]})
    await workflow.add_conditional_edges("direct", lambda state: state.count, {1: "last"}).ainvoke()

    state = await as_reopened(manager)
    assert (state.log, state.state_version) == (["direct", "returned", "heard", "HEARD", "heard"], 6)


@on_a_loop
async def test_a_workflow_runs_inside_a_node_but_not_on_the_same_manager(manager):
    async def nested(state):
        return {"count": (await counting_to(3).ainvoke())["count"]}

    assert (await chain(manager, nested=nested).ainvoke(max_steps=1))["count"] == 3
    with pytest.raises(RuntimeError, match="its own run"):
        await chain(manager, nested=lambda state: counting_to(3, manager).ainvoke()).ainvoke()


@on_a_loop
async def test_a_paused_run_is_answered_through_another_manager():
    saver = InMemorySaver()

    def desk():
        def approve(state):
            return {"log": [f"{interrupt('Buy?')} {state.count} {state.ticker}"]}

        return chain(AgnoStateManager(Desk, saver=saver), plan=logs("plan"), approve=approve)

    *_, last = [event async for event in desk().astream({})]
    await desk().state_manager.update_state({"count": 5})
    final = await desk().ainvoke(Command(resume="yes", update={"ticker": "X"}))

    assert ([asked.value for asked in last["__interrupt__"]], final["log"]) == (["Buy?"], ["plan", "yes 5 X"])
    assert vars(await desk().state_manager.get_state()) == final


@on_a_loop
async def test_a_failed_run_is_continued_and_an_unsaved_step_does_not_count():
    manager = AgnoStateManager(Desk, saver=InMemorySaver())
    results = [{"notes": {"client": object()}}, ConnectionError(), {"log": ["second"]}]

    def flaky(state):
        if isinstance(result := results.pop(0), Exception):
            raise result
        return result

    workflow = chain(manager, first=logs("first"))
    workflow.add_node("flaky", flaky, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    with pytest.raises(TypeError, match="'notes'"):
        await workflow.add_edge("first", "flaky").ainvoke()

    assert await manager.get_state() == Desk(log=["first"])
    assert (await workflow.ainvoke())["log"] == ["first", "second"]


@on_a_loop
async def test_metrics_are_reported_only_while_they_are_on():
    async def writer(state):
        yield "你好"

    async def run():
        manager = AgnoStateManager(Desk, saver=InMemorySaver())
        await manager.update_state({"ticker": "x" * 5000})
        return [event async for event in chain(manager, writer=writer).astream({})]

    registry = CollectorRegistry()
    metrics.enable(registry)
    try:
        await run()
        found = {sample.name: sample for family in registry.collect() for sample in family.samples}
    finally:
        metrics.disable()
    await run()

    value = {name.removeprefix("agno_port_"): sample.value for name, sample in found.items()}
    assert (value["stream_chunk_bytes_sum"], value["state_update_seconds_count"]) == (6, 3)
    assert value["checkpoint_seconds_count"] == value["state_size_bytes_count"] == 4
    assert 4 * 5000 < value["state_size_bytes_sum"] < 4 * 5500
    assert found["agno_port_agent_seconds_count"].labels == {"agent": "writer"}
    assert list(registry.collect()) == []
