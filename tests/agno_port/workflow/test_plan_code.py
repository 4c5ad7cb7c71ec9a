"""Code as migration plans for Agno write it: ready defaults, plain dataclasses, role dicts and subclasses."""

import asyncio
import dataclasses
import operator
from dataclasses import dataclass, field
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, RemoveMessage
from langgraph.graph import StateGraph

from agno_port import (
    END,
    AgnoAgentState,
    AgnoState,
    AgnoStateManager,
    AgnoWorkflow,
    Command,
    ConcurrentAgnoWorkflow,
    LangGraphToAgnoAdapter,
    MemoryOptimizedStateManager,
    Send,
    convert_langgraph_updates_to_agno,
    interrupt,
)
from agno_port.checkpoint import InMemorySaver
from agno_port.errors import ConflictError, InvalidUpdateError
from fixtures.trading_desk.debates import new_debate
from fixtures.trading_desk.state import DeskState
from tests.agno_port.workflow.desk import Desk, chain, logs, on_a_loop, side_by_side

ASKS, SAYS = {"role": "user", "content": "Buy?"}, {"role": "analyst", "content": "Yes", "at": 3}


@on_a_loop
async def test_without_arguments_the_state_is_the_desks_and_each_run_starts_afresh():
    workflow = AgnoWorkflow().add_node("a", lambda state: {"messages": [*state.messages, SAYS]})
    workflow.set_entry_point("a").set_finish_point("a")
    await workflow.ainvoke(AgnoAgentState(company_of_interest="NVDA", messages=[ASKS]))
    state = await AgnoStateManager().get_state()

    assert (await workflow.state_manager.get_state()).messages == [ASKS, SAYS]
    assert (await workflow.ainvoke({}))["company_of_interest"] == ""
    assert (type(state), set(state.keys())) == (AgnoAgentState, set(DeskState.__annotations__))
    assert state.risk_debate_state == new_debate()


@on_a_loop
async def test_a_state_is_written_and_spread_as_a_dict():
    def edits(state):
        state["market_report"] = "up"
        return state

    workflow = chain(
        None, edits=edits, spreads=lambda state: {**state, "news_report": state["market_report"]}
    )
    assert (await workflow.ainvoke({}))["news_report"] == "up"
    assert dict(Desk(count=2).items())["count"] == 2
    with pytest.raises(KeyError):
        Desk()["tikcer"] = "X"
    with pytest.raises(TypeError, match="'items'"):
        dataclasses.make_dataclass("Cart", ["items"], bases=(AgnoState,))()


@pytest.mark.parametrize(
    ("options", "made"),
    [
        ({"enable_persistence": True}, ["agno_state"]),
        ({"enable_persistence": True, "persistence_dir": "kept"}, ["kept"]),
        ({"enable_persistence": False, "persistence_dir": "kept"}, []),
    ],
)
@on_a_loop
async def test_the_switch_decides_whether_the_state_is_saved(options, made, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = AgnoStateManager(**options), AgnoStateManager(**options)
    await first.update_state({"messages": [ASKS]})

    assert (await second.get_state()).messages == [ASKS] * len(made)
    assert [path.name for path in tmp_path.iterdir()] == made
    first.close(), second.close()


@dataclass
class Plain:
    log: Annotated[list[str], operator.add] = field(default_factory=list)
    state_version: str = "1.0.0"


@dataclass(frozen=True, slots=True)
class Frozen:
    log: Annotated[list[str], operator.add] = field(default_factory=list)
    state_version: str = "1.0.0"


@dataclass
class Labelled(AgnoState):
    log: Annotated[list[str], operator.add] = field(default_factory=list)
    state_version: str = "1.0.0"


@pytest.mark.parametrize("cls", [Plain, Frozen, Labelled])
@on_a_loop
async def test_a_dataclass_keeps_its_own_label_while_the_manager_counts(cls):
    def adds(text):
        return lambda state: dataclasses.replace(state, log=[*state.log, text])

    saver = InMemorySaver()
    workflow = side_by_side(AgnoWorkflow(AgnoStateManager(cls, saver=saver)), a=adds("a"), b=adds("b"))
    *_, last = [event async for event in workflow.astream(cls(log=["given"]))]
    manager = AgnoStateManager(cls, saver=saver)

    assert cls(**last[END]) == await manager.get_state() == cls(log=["given", "a", "b"])
    assert await manager.update_state({"state_version": "2.0.0"}, expected_version=3) == 4
    with pytest.raises(ConflictError):
        await manager.update_state({}, expected_version=3)
    assert (await manager.get_state()).state_version == "2.0.0"
    assert (await manager.get_state_history())[0].previous_state.state_version == "1.0.0"


@pytest.mark.parametrize("as_given", [lambda state: state, dict])
@pytest.mark.parametrize(
    ("write", "after"),
    [
        (lambda old: [SAYS], [ASKS, SAYS]),
        (lambda old: SAYS, [ASKS, SAYS]),
        (lambda old: [dict(ASKS)], [ASKS, ASKS]),
        (lambda old: [*old, SAYS], [ASKS, SAYS]),
        (lambda old: old, [ASKS]),
        (lambda old: [SAYS | {"id": "1"}, RemoveMessage(id="1")], [ASKS]),
    ],
)
@on_a_loop
async def test_converted_role_dicts_reach_the_manager_as_they_were(as_given, write, after):
    manager = AgnoStateManager()
    await manager.update_state({"messages": [ASKS]})
    state = as_given(await manager.get_state())
    await manager.update_state(
        convert_langgraph_updates_to_agno({"messages": write(state["messages"])}, state)
    )

    assert (await manager.get_state()).messages == after


@on_a_loop
async def test_converted_messages_take_the_form_that_the_manager_holds():
    cls = dataclasses.make_dataclass("Chat", [("messages", list[AnyMessage], field(default_factory=list))])
    for manager, write, held in (
        (AgnoStateManager(), AIMessage("Yes", id="1"), {"role": "assistant", "content": "Yes", "id": "1"}),
        (AgnoStateManager(cls), ASKS | {"id": "1"}, HumanMessage("Buy?", id="1")),
        (AgnoStateManager(Desk), ASKS | {"id": "1"}, HumanMessage("Buy?", id="1")),
    ):
        await manager.update_state(convert_langgraph_updates_to_agno({"messages": [write]}, {"messages": []}))
        assert (await manager.get_state()).messages == [held]


class Audited(MemoryOptimizedStateManager):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.seen, self.lock = [], asyncio.Lock()

    async def update_state(self, updates, node_name=None):
        if updates.get("ticker") == "refused":
            raise ValueError("refused")
        async with self.lock:
            upper = {"ticker": updates["ticker"].upper()} if "ticker" in updates else {}
            await super().update_state(updates | upper, node_name)
            [*_, last] = await self.get_state_history()
            self.seen.append((last.node_name, updates, (await self.get_state()).get("ticker")))


@pytest.mark.parametrize("saver", [None, InMemorySaver()])
@on_a_loop
async def test_an_override_sees_each_update_once_and_may_change_it(saver):
    def twice(state):
        yield {"log": ["1"]}
        yield Command(update={"log": ["2"]}, goto="last")

    manager, heard = Audited(state_class=Desk, saver=saver, max_history_size=2), []
    manager.add_listener(lambda updates, node: heard.append(node))
    workflow = side_by_side(AgnoWorkflow(manager), a=lambda state: {"ticker": "b"}, twice=twice)
    workflow.add_node("last", logs("last")).add_node("routed", lambda state: None)
    workflow.add_conditional_edges("a", lambda state: "routed" if state.ticker == "B" else END)

    await manager.update_state({"count": 1})
    result = await workflow.ainvoke({"ticker": "a"})
    await LangGraphToAgnoAdapter(manager).update_state({"count": 2})
    LangGraphToAgnoAdapter(manager)["ticker"] = "c"

    assert (result["ticker"], result["log"]) == ("B", ["1", "2", "last"])
    assert sorted(manager.seen, key=lambda one: one[0]) == [
        ("__start__", {"ticker": "a"}, "A"),
        ("a", {"ticker": "b"}, "B"),
        ("adapter", {"count": 2}, "B"),
        ("adapter", {"ticker": "c"}, "C"),
        ("last", {"log": ["last"]}, "B"),
        ("routed", {}, "B"),
        ("twice", {"log": ["1"]}, "A"),
        ("twice", {"log": ["2"]}, "A"),
        ("unknown", {"count": 1}, ""),
    ]
    assert sorted(heard) == sorted(name for name, *_ in manager.seen)
    assert len(await manager.get_state_history()) == 2


@on_a_loop
async def test_a_step_that_an_override_refuses_changes_nothing():
    manager = Audited(state_class=Desk)
    for node, error in ((lambda state: {"ticker": "refused"}, ValueError), (logs(1), InvalidUpdateError)):
        with pytest.raises(error):
            await side_by_side(AgnoWorkflow(manager), fine=logs("fine"), wrong=node).ainvoke()

    assert await manager.get_state() == Desk()


@on_a_loop
async def test_the_adapter_loses_no_message_through_an_override():
    manager = Audited(saver=InMemorySaver())
    said = [{"role": "user", "content": str(number)} for number in range(6)]
    await asyncio.gather(*(LangGraphToAgnoAdapter(manager).update_state({"messages": [one]}) for one in said))

    assert sorted((await manager.get_state()).messages, key=str) == said


@on_a_loop
async def test_a_subclass_runs_nodes_side_by_side_on_a_given_state():
    class Analysts(ConcurrentAgnoWorkflow):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.state_manager = MemoryOptimizedStateManager(5)
            self.add_node("market", lambda state: {"market_report": state.company_of_interest})
            self.add_node("news", lambda state: {"news_report": "none"})
            self.add_node("both", self.both).set_entry_point("both")

        async def both(self, state):
            updates = await self.execute_parallel_nodes(["market", "news"], state)
            return updates["market"] | updates["news"]

    workflow = Analysts()
    updates = await workflow.execute_parallel_nodes(["market"], AgnoAgentState(company_of_interest="A"))
    result = await workflow.ainvoke({"company_of_interest": "B"})

    assert updates == {"market": {"market_report": "A"}}
    assert (result["market_report"], result["news_report"]) == ("B", "none")
    history = await workflow.state_manager.get_state_history()
    assert [entry.node_name for entry in history] == ["__start__", "market", "__start__", "both"]


@dataclass
class Inner:
    log: Annotated[list[str], operator.add] = field(default_factory=list)
    ticker: str = ""
    scratch: int = 0


@pytest.mark.parametrize("kind", ["class", "own manager", "own saver", "same manager"])
@on_a_loop
async def test_a_workflow_that_is_a_node_adds_only_what_it_changed(kind):
    def speaks(state):
        yield "word"
        yield {"log": [f"inner saw {state.ticker}"]}

    manager = AgnoStateManager(Desk, saver=InMemorySaver())
    own = AgnoStateManager(Inner, saver=InMemorySaver() if kind == "own saver" else None)
    inner = chain({"class": Inner, "same manager": manager}.get(kind, own), speaks=speaks, two=logs("two"))
    outer = side_by_side(
        AgnoWorkflow(manager), beside=lambda s: {"log": ["beside"], "ticker": "Y"}, inner=inner
    )

    chunk, *_, last = [event async for event in outer.astream({"ticker": "X", "log": ["given"]})]

    assert chunk["__chunk__"] == ("speaks", "word")
    assert (last[END]["log"], last[END]["ticker"]) == (["given", "beside", "inner saw X", "two"], "Y")
    if kind == "own saver":
        assert (await AgnoStateManager(Inner, saver=own.saver).get_state()).log[-1] == "two"


@on_a_loop
async def test_an_inner_workflow_pauses_and_resumes_on_the_outer_ones_saver():
    saver, calls = InMemorySaver(), []

    def desk():
        def first(state):
            calls.append("first")
            return {"scratch": 7, "log": ["first"]}

        inner = chain(
            Inner, first=first, asks=lambda state: {"log": [f"{interrupt('Buy?')} {state.scratch}"]}
        )
        return chain(AgnoStateManager(Desk, saver=saver), inner=inner)

    assert (await desk().ainvoke({"log": ["given"]}))["__interrupt__"][0].value == "Buy?"
    assert (await desk().ainvoke(Command(resume="yes")))["log"] == ["given", "first", "yes 7"]
    assert calls == ["first"]


@on_a_loop
async def test_each_send_gets_its_own_run_of_an_inner_workflow():
    outer = chain(plan=logs("plan")).add_node("inner", chain(Inner, a=lambda state: {"log": [state.ticker]}))
    outer.add_conditional_edges("plan", lambda state: [Send("inner", {"ticker": one}) for one in "AB"])

    assert (await outer.ainvoke())["log"] == ["plan", "A", "B"]


@dataclass
class Totals:
    calls: Annotated[int, operator.add] = 0
    best: Annotated[int, lambda old, new: max(old, new)] = 0
    notes: Annotated[dict, operator.or_] = field(default_factory=dict)


def test_an_inner_workflow_shares_any_reducer_with_the_nodes_beside_it():
    def adds(name, best):
        return lambda state: {"calls": 1, "best": best, "notes": {name: 1}}

    inner = chain(Totals, a=adds("a", 8), b=adds("b", 6))
    outer = side_by_side(AgnoWorkflow(Totals), inner=inner, other=adds("c", 7))

    result = outer.invoke({"calls": 10, "best": 5, "notes": {"given": 1}})

    assert result == {"calls": 13, "best": 8, "notes": dict.fromkeys(["given", "a", "b", "c"], 1)}


def test_sends_to_an_inner_workflow_with_a_manager_add_no_item_twice():
    inner = chain(AgnoStateManager(Inner), a=lambda state: {"log": [state.ticker]})
    outer = chain(plan=logs("plan")).add_node("inner", inner)
    outer.add_conditional_edges("plan", lambda state: [Send("inner", {"ticker": one}) for one in "AB"])

    assert outer.invoke()["log"] == ["plan", "A", "B"]


def test_the_update_event_of_an_inner_workflow_or_a_whole_state_has_every_field():
    def events(builder):
        inner = builder(Inner).add_node("a", logs("a")).set_entry_point("a").compile()
        outer = builder(Inner).add_node("inner", inner).set_entry_point("inner")
        whole = builder(Inner).add_node("same", lambda state: state).set_entry_point("same")
        return [list(one.compile().stream({"log": ["given"], "ticker": "X"})) for one in (outer, whole)]

    assert events(AgnoWorkflow) == events(StateGraph)


def test_a_run_takes_its_messages_as_a_graph_does():
    workflow = AgnoWorkflow().add_node("a", lambda state: None).set_entry_point("a")

    messages = workflow.invoke({"messages": [("human", "NVDA"), AIMessage("Yes")]})["messages"]

    assert [(one["role"], one["content"]) for one in messages] == [("user", "NVDA"), ("assistant", "Yes")]


@on_a_loop
async def test_a_subclass_can_set_the_size_of_the_history():
    manager = AgnoStateManager()
    manager.max_history_size = 2
    for count in range(4):
        await manager.update_state({"tool_call_count": count})

    assert (manager.max_history_size, len(await manager.get_state_history())) == (2, 2)
