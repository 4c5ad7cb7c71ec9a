"""Threads that stop somewhere awkward and go on. Each is a function of a `savers.Thread`."""

import operator
from itertools import pairwise
from typing import Annotated

from langgraph.func import task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt
from typing_extensions import TypedDict

from tests.agno_port.bridges.langgraph.savers import Outage

BEGIN = {"log": []}


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    x: int


def builder(thread, edges, schema=State, deferred=(), **nodes):
    """Paths like `"> a b, a c"`. A node logs its name, or what its function in `nodes` returns."""

    def node(name):
        def run(state):
            entry = nodes[name](state) if name in nodes else name
            thread.ran.append(name)
            return {"log": [entry]}

        return run

    graph = StateGraph(schema)
    paths = [path.replace(">", START).split() for path in edges.split(",")]
    for name in sorted({name for path in paths for name in path} - {START}):
        graph.add_node(name, node(name), defer=name in deferred)
    for path in paths:
        for source, target in pairwise(path):
            graph.add_edge(source, target)
    return graph


def ask(state):
    return interrupt("?")


def two_questions_in_one_node(thread):
    thread.use(compiler(builder(thread, "> a b c", b=lambda state: interrupt("1?") + interrupt("2?"))))
    thread.invoke(BEGIN)
    thread.invoke(Command(resume="x"))
    assert thread.invoke(Command(resume="y")) == {"log": ["a", "xy", "c"]}
    assert thread.ran == ["a", "b", "c"]


def questions_answered_by_id(thread):
    thread.use(compiler(builder(thread, "> a, > b", a=ask, b=lambda state: interrupt("also?"))))
    thread.invoke(BEGIN, in_order=True)
    first, second = thread.state.interrupts
    thread.invoke(Command(resume={second.id: "B"}), in_order=True)
    assert thread.invoke(Command(resume={first.id: "A"})) == {"log": ["A", "B"]}
    assert thread.ran == ["b", "a"]


def static_interrupts(thread):
    thread.use(compiler(builder(thread, "> a b c d"), interrupt_before=["b"], interrupt_after=["c"]))
    assert thread.invoke(BEGIN) == {"log": ["a"]}
    assert thread.invoke(None) == {"log": ["a", "b", "c"]}
    assert thread.invoke(None)["log"] == thread.ran == ["a", "b", "c", "d"]


def a_half_filled_join(thread):
    graph = builder(thread, "> a, > b c, joined", c=ask).add_edge(["a", "c"], "joined")
    thread.use(compiler(graph, interrupt_before=["joined"]))
    thread.invoke(BEGIN)
    thread.invoke(Command(resume="yes"))
    assert thread.invoke(None) == {"log": ["a", "b", "yes", "joined"]}
    assert sorted(thread.ran) == ["a", "b", "c", "joined"]


def a_held_deferred_node(thread):
    graph = builder(thread, "> a last, a b c", deferred=["last"], b=ask)
    thread.use(compiler(graph, interrupt_before=["last"]))
    thread.invoke(BEGIN)
    assert thread.invoke(Command(resume="yes")) == {"log": ["a", "yes", "c"]}
    assert thread.invoke(None) == {"log": ["a", "yes", "c", "last"]}
    assert thread.ran == ["a", "b", "c", "last"]


def sends_of_which_some_finished(thread):
    graph = builder(thread, "> a, work end", work=lambda number: interrupt("?") if number == 1 else number)
    graph.add_conditional_edges("a", lambda state: [Send("work", number) for number in range(3)])
    thread.use(compiler(graph, interrupt_after=["a"]))
    thread.invoke(BEGIN)
    thread.invoke(None)
    assert thread.invoke(Command(resume="one")) == {"log": ["a", 0, "one", 2, "end"]}
    assert thread.ran == ["a", "work", "work", "work", "end"]


def a_paused_subgraph(thread):
    def build(saver):
        child = builder(thread, "> c1 c2 c3 c4", c2=ask, c4=ask).compile()
        parent = builder(thread, "> a, b").add_node("child", child)
        return parent.add_edge("a", "child").add_edge("child", "b").compile(saver)

    thread.use(build)
    thread.invoke(BEGIN)
    thread.invoke(Command(resume="x"))
    assert thread.state.tasks[0].state.next == ("c4",)
    assert thread.invoke(Command(resume="y")) == {"log": ["a", "a", "c1", "x", "c3", "y", "b"]}
    assert thread.ran == ["a", "c1", "c2", "c3", "c4", "b"]


def a_finished_task_call(thread):
    @task
    def double(number):
        thread.ran.append("double")
        return number * 2

    thread.use(compiler(builder(thread, "> a", a=lambda state: double(2).result() + interrupt("?"))))
    thread.invoke(BEGIN)
    assert thread.invoke(Command(resume=1)) == {"log": [5]}
    assert thread.ran == ["double", "a"]


def a_failed_node(thread):
    outages = [Outage("down")]

    def flaky(state):
        if outages:
            raise outages.pop()
        return "up"

    thread.use(compiler(builder(thread, "> a b c", b=flaky)))
    assert thread.invoke(BEGIN) == "down"
    assert thread.invoke(None) == {"log": ["a", "up", "c"]}
    assert thread.ran == ["a", "b", "c"]


def several_turns_of_a_chat(thread):
    def reply(state):
        return {"messages": [("ai", f"{len(state['messages'])} so far")]}

    thread.use(compiler(StateGraph(MessagesState).add_node(reply).add_edge(START, "reply")))
    for text in "abc":
        result = thread.invoke({"messages": [("user", text)]})
    assert [message.content for message in result["messages"]][1::2] == ["1 so far", "3 so far", "5 so far"]


def edits_between_steps(thread):
    thread.use(compiler(builder(thread, "> a b c d"), interrupt_before=["b", "d"]))
    thread.invoke(BEGIN)
    thread.update_state({"log": ["edit"]})
    thread.update_state({"x": 1}, as_node="b")
    thread.invoke(None)
    assert thread.invoke(None) == {"log": ["a", "edit", "c", "d"], "x": 1}
    assert thread.ran == ["a", "c", "d"]


def an_edit_beside_a_finished_sibling(thread):
    thread.use(compiler(builder(thread, "> a c, > b", a=ask)))
    thread.invoke(BEGIN)
    thread.update_state({"log": ["edit"]}, as_node="a")
    assert thread.invoke(None)["log"][-2:] == [
        "edit",
        "c",
    ]  # whether b's write is kept depends on the release
    assert thread.ran == ["b", "c"]


def an_answer_with_an_update(thread):
    thread.use(compiler(builder(thread, "> a b", a=lambda state: (interrupt("?"), state["x"])[1], b=ask)))
    thread.invoke(BEGIN)
    thread.invoke(Command(resume="yes", update={"x": 3}))
    assert thread.invoke(Command(resume="no")) == {"log": [3, "no"], "x": 3}


def saved_only_on_exit(thread):
    thread.use(compiler(builder(thread, "> a b d, a c", b=ask)))
    thread.invoke(BEGIN, durability="exit")
    assert thread.invoke(Command(resume="yes"), durability="exit") == {"log": ["a", "yes", "c", "d"]}
    assert thread.ran == ["a", "c", "b", "d"]


def compiler(graph, **options):
    # `compile` is looked up at each turn, since `takeover` replaces it.
    return lambda saver: graph.compile(saver, **options)


STORIES = [
    two_questions_in_one_node,
    questions_answered_by_id,
    static_interrupts,
    a_half_filled_join,
    a_held_deferred_node,
    sends_of_which_some_finished,
    a_paused_subgraph,
    a_finished_task_call,
    a_failed_node,
    several_turns_of_a_chat,
    edits_between_steps,
    an_edit_beside_a_finished_sibling,
    an_answer_with_an_update,
    saved_only_on_exit,
]
