"""Threads that stop in every way they can, for either library. Run as a script, it resumes them on ours."""

import json
import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Annotated, Any, TypedDict

RAN: list[str] = []
BROKEN: set[str] = set()  # the nodes that raise
STORIES: dict[str, "Story"] = {}


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    item: Any


def extend(items, writes):
    return [*items, *(item for write in writes for item in write)]


def langgraph():
    from langgraph import channels, func, graph, types

    names = {name: getattr(types, name) for name in ("Command", "Send", "interrupt")}
    delta = getattr(channels, "DeltaChannel", None)
    return SimpleNamespace(StateGraph=graph.StateGraph, task=func.task, DeltaChannel=delta, **names)


def ours():
    import agno_port
    from agno_port.channels import DeltaChannel

    names = ("Command", "Send", "interrupt", "StateGraph", "task")
    return SimpleNamespace(DeltaChannel=DeltaChannel, **{name: getattr(agno_port, name) for name in names})


@dataclass
class Story:
    build: Callable
    begin: Callable  # takes it to where it stops
    resume: str  # "bare", "by id" or "plain"
    runs_next: list[str]  # sorted


def at(thread):
    return {"configurable": {"thread_id": thread}}


def start(lib, graph, config):
    graph.invoke({"log": ["开始"]}, config)


def story(resume, runs_next, begin=start):
    def register(build):
        for way in resume.split(", "):
            STORIES[f"{build.__name__}, {way}"] = Story(build, begin, way, sorted(runs_next.split()))
        return build

    return register


def resumed(lib, name, saver, question_ids):
    """Answers every question, one run for each, and gives what ran and the final state."""
    RAN.clear()
    one = STORIES[name]
    graph = one.build(lib, saver)
    answers = {
        "plain": [None],
        "bare": [lib.Command(resume="好")],
        "by id": [lib.Command(resume={id: f"answer {n}"}) for n, id in enumerate(question_ids)],
    }
    for input in answers[one.resume]:
        graph.invoke(input, at(name))
    state = graph.get_state(at(name))
    return {"ran": sorted(RAN), "values": state.values, "next": list(state.next)}


def step(name, work=lambda state: None):
    def node(state):
        RAN.append(name)
        if name in BROKEN:
            raise OSError(f"{name} is down")
        return {"log": [[name, work(state)]]}

    return node


def asking(lib, name):
    return step(name, lambda state: lib.interrupt({"问题": name}))


def chain(lib, *, schema=State, **nodes):
    builder = lib.StateGraph(schema)
    for name, node in nodes.items():
        builder.add_node(name, node)
    for source, target in zip(["__start__", *nodes], nodes, strict=False):
        builder.add_edge(source, target)
    return builder


def inner(lib, schema=State, **options):
    nodes = {"draft": step("draft"), "review": asking(lib, "review"), "send": step("send")}
    return chain(lib, schema=schema, **nodes).compile(**options)


def delta_state(lib):
    return TypedDict("Deltas", {"log": Annotated[list, lib.DeltaChannel(extend, snapshot_frequency=3)]})


@story("bare, by id", "ask last")
def a_question(lib, saver):
    return chain(lib, first=step("first"), ask=asking(lib, "ask"), last=step("last")).compile(saver)


def answer_once(lib, graph, config):
    start(lib, graph, config)
    graph.invoke(lib.Command(resume="one", update={"item": "edited"}), config)


@story("bare, by id", "ask", answer_once)
def a_second_question(lib, saver):
    return chain(lib, ask=step("ask", lambda _: [lib.interrupt("1?"), lib.interrupt("2?")])).compile(saver)


@story("by id", "left right right")
def two_questions(lib, saver):
    builder = chain(lib, left=asking(lib, "left")).add_node("right", asking(lib, "right"))
    return builder.add_edge("__start__", "right").compile(saver)


@story("plain", "second")
def a_static_interrupt(lib, saver):
    return chain(lib, first=step("first"), second=step("second")).compile(saver, interrupt_before=["second"])


@story("bare", "ask both late")
def a_half_filled_join_and_a_deferred_node(lib, saver):
    builder = chain(lib, slow=step("slow"), ask=asking(lib, "ask"))
    builder.add_node("quick", step("quick")).add_node("both", step("both"))
    builder.add_node("late", step("late"), defer=True).add_edge("quick", "late")
    return builder.add_edge("__start__", "quick").add_edge(["quick", "ask"], "both").compile(saver)


@story("bare, by id", "both")
def a_question_behind_a_join(lib, saver):
    builder = chain(lib, a=step("a")).add_node("b", step("b")).add_node("both", asking(lib, "both"))
    return builder.add_edge("__start__", "b").add_edge(["b", "a"], "both").compile(saver)


@story("bare, by id", "work")
def pending_sends(lib, saver):
    work = step("work", lambda state: lib.interrupt("2?") if state["item"] == 2 else state["item"])
    builder = chain(lib, plan=step("plan")).add_node("work", work)
    builder.add_conditional_edges("plan", lambda _: [lib.Send("work", {"item": n}) for n in range(4)])
    return builder.compile(saver)


@story("bare", "ask chosen sent")
def a_finished_sibling(lib, saver):
    def sibling(state):
        return lib.Command(update=step("sibling")(state), goto=["chosen", lib.Send("sent", {"item": 7})])

    builder = chain(lib, ask=asking(lib, "ask")).add_node(sibling).add_edge("__start__", "sibling")
    builder.add_node("chosen", step("chosen")).add_node("sent", step("sent", operator.itemgetter("item")))
    return builder.compile(saver)


def fail(lib, graph, config):
    BROKEN.add("flaky")
    try:
        start(lib, graph, config)
    except OSError:
        pass
    finally:
        BROKEN.clear()


@story("plain", "flaky", fail)
def a_failure(lib, saver):
    return chain(lib, first=step("first"), flaky=step("flaky")).compile(saver)


@story("bare, by id", "review send last")
def a_subgraph(lib, saver):
    return chain(lib, first=step("first"), team=inner(lib), last=step("last")).compile(saver)


@story("bare, by id", "review send")
def a_subgraph_two_deep(lib, saver):
    return chain(lib, outer=chain(lib, lead=step("lead"), team=inner(lib)).compile()).compile(saver)


@story("bare, by id", "review send")
def a_subgraph_with_its_own_memory(lib, saver):
    return chain(lib, team=inner(lib, checkpointer=True)).compile(saver)


@story("bare, by id", "call review send")
def two_subgraphs_called_in_a_node(lib, saver):
    done, paused = chain(lib, search=step("search")).compile(), inner(lib)

    def call(state):
        RAN.append("call")
        return {"log": [done.invoke({})["log"], paused.invoke({})["log"]]}

    return chain(lib, call=call).compile(saver)


@story("bare", "call ask both late")
def a_subgraph_built_in_a_node(lib, saver):
    call = step("call", lambda _: a_half_filled_join_and_a_deferred_node(lib, None).invoke({}))
    return chain(lib, call=call).compile(saver)


@story("bare, by id", "call review")
def a_finished_task(lib, saver):
    @lib.task
    def pay(amount):
        RAN.append("pay")
        return amount or None

    @lib.task
    def review():
        RAN.append("review")
        return lib.interrupt("ok?")

    call = step("call", lambda _: [pay(0).result(), pay(5).result(), review().result()])
    return chain(lib, call=call).compile(saver)


def fork(lib, graph, config):
    start(lib, graph, config)
    graph.invoke(lib.Command(resume="abandoned"), config)
    before = next(state for state in graph.get_state_history(config) if state.next == ("ask",))
    graph.invoke(None, graph.update_state(before.config, {"item": "forked"}))


@story("bare", "ask last", fork)
def a_fork(lib, saver):
    return a_question(lib, saver)


@story("bare, by id", "handler", fail)
def an_error_handler(lib, saver):
    builder = lib.StateGraph(State).add_node("flaky", step("flaky"), error_handler=asking(lib, "handler"))
    return builder.add_edge("__start__", "flaky").compile(saver)


@story("bare", "ask e")
def a_delta_channel(lib, saver):
    steps = {name: step(name) for name in "abcd"}
    return chain(lib, schema=delta_state(lib), **steps, ask=asking(lib, "ask"), e=step("e")).compile(saver)


@story("bare", "call review send")
def a_hidden_subgraph_with_a_delta_channel(lib, saver):
    agents = {"writer": inner(lib, delta_state(lib))}
    return chain(lib, call=step("call", lambda _: agents["writer"].invoke({"log": ["go"]}))).compile(saver)


if __name__ == "__main__":
    sys.modules.update(langgraph=None)
    from agno_port.checkpoint import SqliteSaver

    with SqliteSaver(sys.argv[1]) as saver:
        ids = json.load(sys.stdin)
        json.dump({name: resumed(ours(), name, saver, ids[name]) for name in ids}, sys.stdout)
