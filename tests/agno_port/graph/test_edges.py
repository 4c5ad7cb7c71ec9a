from typing import Literal

import pytest
from typing_extensions import TypedDict

from agno_port import END, START, port
from tests.agno_port.arms import Raised, State, check, gives, logs, raises, returns


class OnlyY(TypedDict):
    y: int


class OnlyX(TypedDict):
    x: int


@pytest.mark.parametrize(
    ("edges", "expected"),
    [
        ("> a, > x b", "a x b c"),
        ("> a c, > x b", "a x b c c"),
        ("> a, b", "a"),
        ("> a, > b, > x y z a, z b", "a b x c y z a b c"),
    ],
)
def test_a_join_waits_for_all_its_sources_and_rearms(edges, expected):
    check(lambda arm: arm.log(arm.graph(f"{edges}, c").add_edge(["a", "b"], "c")), expected.split())


def deferring(arm, edges, *names):
    builder = arm.StateGraph(State)
    for name in names:
        builder.add_node(name, logs(name), defer=True)
    return arm.graph(edges, builder)


@gives(["a", "b", "c", "d1", "d2", "d2"])
def test_deferred_nodes_start_together_once_nothing_else_runs(arm):
    return arm.log(deferring(arm, "> a b c, > d1 d2, a d2", "d1", "d2"))


@gives(["a", "d", "b"])
def test_a_send_ignores_the_deferral(arm):
    return arm.log(deferring(arm, "> a b", "d").add_conditional_edges(START, returns(arm.Send("d", {}))))


@gives([{"log": ["start", "a"]}])
def test_a_router_sees_its_own_tasks_writes_but_not_a_siblings(arm):
    seen = []
    graph = arm.graph("> a, > b", b=returns({"log": ["b"], "x": 1}))
    arm.invoke(graph.add_conditional_edges("a", lambda state: seen.append(state) or END), {"log": ["start"]})
    return seen


@gives([{"extra": 2, "x": 1}, {"log": [], "x": 1}])
def test_only_an_unannotated_router_reads_as_its_node_does_and_sees_unknown_keys(arm):
    seen = []

    def a(state: OnlyX):
        return {"extra": 2}

    def bare(state):
        return seen.append(state) or END

    def annotated(state: State):
        return seen.append(state) or END

    graph = arm.graph("> a", a=a).add_conditional_edges("a", bare).add_conditional_edges("a", annotated)
    arm.invoke(graph, {"x": 1})
    return seen


@pytest.mark.parametrize(
    ("route", "path_map", "expected"),
    [
        ("nowhere", None, ["a"]),
        ("go", {"go": "b"}, ["a", "b"]),
        (True, {True: "b", False: END}, ["a", "b"]),
        ("nowhere", {"go": "b"}, Raised(KeyError)),
        ("nowhere", ["b"], Raised(KeyError)),
        (END, ["b"], Raised(KeyError)),
        (None, None, Raised(ValueError)),
        (START, None, Raised(ValueError)),
        ([], None, ["a"]),
        (["b", "b"], None, ["a", "b"]),
        ({"b"}, None, ["a"]),
    ],
)
def test_where_a_route_leads(route, path_map, expected):
    check(
        lambda arm: arm.log(arm.graph("> a, b").add_conditional_edges("a", returns(route), path_map)),
        expected,
    )


@raises(KeyError)
def test_a_literal_return_hint_is_a_path_map(arm):
    def route(state) -> Literal["b"]:
        return END

    return arm.log(arm.graph("> a, b").add_conditional_edges("a", route))


@gives(["a"])
def test_a_command_from_a_router_is_ignored(arm):
    return arm.log(arm.graph("> a, b").add_conditional_edges("a", returns(arm.Command(goto="b"))))


def test_an_unknown_route_is_logged(caplog):
    def case(arm):
        caplog.clear()
        arm.log(arm.graph("> a").add_conditional_edges("a", returns("nowhere")))
        return "nowhere" in caplog.text

    check(case, True)


@gives(["log"])
def test_unreachable_nodes_dead_ends_and_nodes_named_like_keys_compile(arm):
    return arm.log(arm.graph("> log, unreachable"))


@pytest.mark.parametrize(
    "build",
    [
        lambda arm: arm.graph("a"),
        lambda arm: arm.graph("> a").add_edge("a", "nowhere"),
        lambda arm: arm.graph("> a").add_edge("nowhere", "a"),
        lambda arm: arm.graph("> a:b"),
        lambda arm: arm.graph("> a").add_node("a", logs("a")),
        lambda arm: arm.graph("> a").add_conditional_edges("a", returns(END), ["nowhere"]),
        lambda arm: arm.graph("> a").add_conditional_edges("a", logs(1)).add_conditional_edges("a", logs(2)),
    ],
)
def test_a_malformed_graph_does_not_compile(build):
    check(lambda arm: arm.compile(build(arm)), Raised(ValueError))


@gives(["a", "b"])
def test_a_sequence_is_chained_and_named_after_its_functions(arm):
    def a(state):
        return {"log": ["a"]}

    builder = arm.StateGraph(State).add_sequence([a, ("b", logs("b"))])
    return arm.log(builder.set_entry_point("a").set_finish_point("b"))


@gives({"log": ["a"]})
def test_changing_the_builder_does_not_change_a_compiled_graph(arm):
    def late(state: OnlyY):
        return {"log": ["late"]}

    builder = arm.graph("> a, b", a=returns({"log": ["a"], "y": 1}))
    compiled = builder.compile()
    builder.add_node(late).add_edge("a", "late").add_edge("a", "b").add_edge(["a"], "b")
    builder.add_conditional_edges("a", returns("b"))
    return arm.invoke(port(compiled) if arm.engine == "ported" else compiled, {})
