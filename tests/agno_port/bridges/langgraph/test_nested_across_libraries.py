"""A graph of one library, called in a node of the other's, resumes as if both were LangGraph's."""

import inspect

import pytest
from langgraph.func import entrypoint

from agno_port.checkpoint import InMemorySaver
from agno_port.errors import UnsupportedFeatureError
from tests.agno_port.arms import ARMS, SYNC, THREAD, Arm, Thread, asking, check
from tests.agno_port.chat import asks, call

LANGGRAPH, NATIVE = Arm("langgraph", False), Arm("native", False)
every_child = pytest.mark.parametrize("inner", SYNC, ids=lambda arm: arm.engine)


def order(inner, charges, **options):
    def charge(state):
        charges.append(1)
        return {"log": ["charged"]}

    return inner.compile(inner.graph("> charge ask", charge=charge, ask=asking(inner, "Ship?")), **options)


def on_a_thread(arm, builder):
    """A ported graph is given our saver, which LangGraph's loop could not use."""
    thread = arm.thread(builder)
    if arm.engine == "ported":
        thread.graph.checkpointer = InMemorySaver()
    return thread


def invoking(arm, child):
    async def node(state):
        return await child.ainvoke({})

    return node if arm.is_async else lambda state: child.invoke({})


def streaming(arm, child):
    async def node(state, config):
        return [state async for state in child.astream({}, config)][-1]

    return node if arm.is_async else lambda state, config: list(child.stream({}, config))[-1]


@every_child
@pytest.mark.parametrize("calling", [invoking, streaming, lambda arm, child: child])
def test_it_is_shown_edited_and_resumed_without_repeating_a_node(inner, calling):
    def case(arm):
        charges = []
        thread = on_a_thread(arm, arm.graph("> a", a=calling(arm, order(inner, charges))))
        asked = thread.invoke({})["__interrupt__"]
        [task] = thread.state(subgraphs=True).tasks
        thread.update({"log": ["edited"]}, config=task.state.config)
        steps = [snapshot.metadata["step"] for snapshot in thread.history(thread.state().tasks[0].state)]
        thread.invoke(None)
        return asked, task.state.next, steps, thread.resume("yes")["log"], len(charges)

    check(case, (["Ship?"], ("ask",), [2, 1, 0, -1], ["charged", "edited", "yes"], 1))


@every_child
def test_it_remembers_between_runs_if_told_to(inner):
    def case(arm):
        child = inner.compile(inner.graph("> b"), checkpointer=True)
        thread = on_a_thread(arm, arm.graph("> a", a=invoking(arm, child)))
        return [thread.invoke({})["log"] for _ in range(2)]

    check(case, [["b"], ["b", "b", "b"]])


@every_child
def test_one_that_is_not_saved_has_no_state_to_show(inner):
    def case(arm):
        thread = on_a_thread(arm, arm.graph("> a", a=order(inner, [], checkpointer=False)))
        thread.invoke({})
        return [task.state for task in thread.state(subgraphs=True).tasks]

    check(case, [None])


@every_child
def test_a_tool_can_call_it(inner):
    def case(arm):
        charges = []
        child = order(inner, charges)

        def buy():
            """Places an order."""
            return child.invoke({})["log"][-1]

        thread = on_a_thread(arm, arm.graph("> tools", arm.MessagesState, tools=arm.ToolNode([buy])))
        thread.invoke({"messages": [asks(call("buy"))]})
        return thread.resume("yes")["messages"][-1].content, len(charges)

    check(case, ("yes", 1), ARMS)


def test_a_langgraph_graph_with_its_own_thread_keeps_its_own_saver():
    child = LANGGRAPH.graph("> b").compile(LANGGRAPH.InMemorySaver())
    own = {"configurable": {"thread_id": "own"}}
    NATIVE.thread(NATIVE.graph("> a", a=lambda state: child.invoke({}, own))).invoke({})
    assert child.get_state(own).values == {"log": ["b"]}


@pytest.mark.parametrize("arm", [NATIVE, Arm("native", True)], ids=["sync", "async"])
def test_what_only_langgraph_can_run_is_refused_unless_it_is_not_saved(arm):
    ran = []
    child = entrypoint()(lambda _: ran.append(1))
    graph = arm.graph("> a", a=invoking(arm, child)).compile(InMemorySaver())
    with pytest.raises(UnsupportedFeatureError, match="node 'a' calls"):
        Thread(arm, graph).invoke({})
    assert not ran
    child.checkpointer = False
    arm.invoke(graph, None, THREAD)
    assert ran == [1]


def test_langgraphs_methods_stay_of_their_kind():
    graph = LANGGRAPH.graph("> a").compile()
    assert inspect.iscoroutinefunction(graph.ainvoke)
    assert inspect.isgeneratorfunction(graph.stream)
    assert inspect.isasyncgenfunction(graph.astream)
    assert "config" in inspect.signature(graph.invoke).parameters
