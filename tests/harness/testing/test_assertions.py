import asyncio
import concurrent.futures
import itertools
import operator
import re
import sys
import textwrap
import types
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from hypothesis import strategies as st
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import CachePolicy, interrupt

import agno_port
from harness import aassert_parity, assert_parity, assert_parity_for_all
from tests import ROOT

PAGE = (ROOT / "docs/ci.md").read_text(encoding="utf-8")
NUMBERS = st.fixed_dictionaries({"n": st.integers(0, 20)})


class State(TypedDict, total=False):
    n: int
    items: list
    log: Annotated[list, operator.add]


def chain(*actions, schema=State, engine=StateGraph, **options):
    named = list(zip("abc", actions, strict=False))
    return engine(schema).add_sequence(named).add_edge(START, "a").compile(**options)


def adding(step):
    return lambda state: {"n": state["n"] + step}


def failure(assertion, *graphs, **options):
    with pytest.raises(AssertionError) as caught:
        assertion(*graphs, **options)
    return str(caught.value)


def test_graphs_that_a_node_runs_may_not_change_places():
    def calling(*names, engine=StateGraph):
        graphs = [engine(State).add_node(name, adding(0)).add_edge(START, name).compile() for name in names]
        return chain(lambda state: {"n": sum(graph.invoke(state)["n"] for graph in graphs)}, engine=engine)

    baseline = calling("approve", "charge")
    assert_parity(baseline, calling("approve", "charge", engine=agno_port.StateGraph), input={"n": 0})

    swapped = calling("charge", "approve", engine=agno_port.StateGraph)
    assert "with charge comes before" in failure(assert_parity, baseline, swapped, input={"n": 0})


def test_a_wrong_write_is_found_though_the_result_is_the_same():
    baseline = chain(adding(1), adding(2))
    assert_parity(baseline, chain(adding(1), adding(2), engine=agno_port.StateGraph), input={"n": 0})

    text = failure(assert_parity, baseline, chain(adding(2), adding(1)), input={"n": 0})
    assert text == textwrap.dedent("""\
        the graphs diverge
          step 1, node a: the node writes something else
            path:      writes.n
            baseline:  1
            candidate: 2""")


def test_one_graph_is_compared_with_its_port():
    def engine(state):
        return {"log": [sys._getframe(1).f_globals["__name__"].partition(".")[0]]}

    assert re.search("baseline: .*langgraph.*\n.*agno_port", failure(assert_parity, chain(engine), input={}))


def test_async_graphs_run_with_or_without_a_loop():
    def waiting(step):
        async def node(state):
            await asyncio.sleep(0)
            return {"n": state["n"] + step}

        return chain(node)

    async def in_a_loop():
        await aassert_parity(waiting(1), input={"n": 0})
        with pytest.raises(AssertionError, match=r"writes\.n"):
            await aassert_parity(waiting(1), waiting(2), input={"n": 0})
        with pytest.raises(RuntimeError, match="await aassert_parity"):
            assert_parity(waiting(1), input={"n": 0})
        both = (aassert_parity(waiting(1), input={"n": 0}) for _ in range(2))
        assert "one after another" in str(await asyncio.gather(*both, return_exceptions=True))

    assert "writes.n" in failure(assert_parity, waiting(1), waiting(2), input={"n": 0})
    asyncio.run(in_a_loop())


def test_an_input_changed_in_place_reaches_neither_the_candidate_nor_the_caller():
    def clearing(state):
        state["items"].clear()
        return {"items": []}

    given = {"items": [1]}
    assert_parity(chain(clearing), input=given)
    text = failure(assert_parity, chain(clearing), chain(lambda state: {"items": []}), input=given)

    assert "changed in place" in text and "input.items" in text and given == {"items": [1]}


def test_a_config_changed_in_place_does_not_reach_the_candidate():
    def popping(state, config):
        return {"n": config["configurable"]["queue"].pop()}

    assert_parity(chain(popping), input={}, config={"configurable": {"queue": [1, 2]}})


def test_failing_alike_passes_only_when_it_is_expected():
    graph = chain(adding(1))
    assert "both graphs fail alike, with KeyError" in failure(assert_parity, graph, input={"items": []})
    assert "fail alike" in failure(assert_parity, graph, input={"items": []}, raises=ValueError)
    assert "neither raises" in failure(assert_parity, graph, input={"n": 1}, raises=KeyError)
    assert "diverge" in failure(assert_parity, graph, chain(lambda _: {}), input={}, raises=KeyError)
    assert_parity(graph, input={"items": []}, raises=KeyError)


@pytest.mark.parametrize("message", [HumanMessage("你好"), {"role": "user", "content": "你好"}])
def test_generated_ids_are_no_difference_and_a_factory_renews_a_fake(message):
    def build(id=None, **options):
        model = GenericFakeChatModel(messages=iter([AIMessage("好", id=id)]))
        return chain(lambda state: {"messages": [model.invoke(state["messages"])]}, **options)

    chat = {"messages": [message]}
    native = build(schema=agno_port.MessagesState, engine=agno_port.StateGraph)
    assert_parity(lambda: build(schema=MessagesState), input=chat)
    assert_parity(build(schema=MessagesState), native, input=chat)
    chosen = (build(id, schema=MessagesState) for id in ("greeting", "farewell"))
    assert "messages[0].id" in failure(assert_parity, *chosen, input=chat)


def test_each_side_has_its_own_saver_and_store():
    def counting(step):
        def node(state):
            seen = get_store().get(("seen",), "count").value["n"] + interrupt("how many?")
            get_store().put(("seen",), "count", {"n": seen + step})
            return {"log": [seen]}

        return chain(node, checkpointer=saver, store=store)

    saver, store = InMemorySaver(), InMemoryStore()
    store.put(("seen",), "count", {"n": 5})
    talk = {"input": {"n": 0}, "turns": [{"resume": 2}]}

    assert_parity(counting(1), **talk)
    assert "put into the store" in failure(assert_parity, counting(1), counting(2), **talk)
    assert store.get(("seen",), "count").value == {"n": 5} and not list(saver.list(None))


def test_the_candidate_is_not_served_from_the_baselines_cache():
    def cached(step):
        graph = StateGraph(State).add_node("a", adding(step), cache_policy=CachePolicy())
        return graph.add_edge(START, "a").compile(cache=cache)

    cache = InMemoryCache()
    assert_parity(cached(1), input={"n": 0})
    assert "writes.n" in failure(assert_parity, cached(1), cached(2), input={"n": 0})


def test_rules_and_a_ports_names_apply():
    ticks = itertools.count()
    noisy = chain(lambda state: {"n": next(ticks)})
    assert "writes.n" in failure(assert_parity, noisy, input={})
    assert_parity(noisy, input={}, rules=[{"path": "n", "ignore": True}])

    renamed = StateGraph(TypedDict("Renamed", {"count": int, "log": Annotated[list, operator.add]}))
    renamed.add_node("add", lambda state: {"count": state["count"] + 1}).add_edge(START, "add")
    names = {"nodes": {"a": "add"}, "fields": {"n": "count"}}
    for compare in ("steps", "writes"):
        assert_parity(chain(adding(1)), renamed, input={"n": 1}, port=names | {"compare": compare})


def test_a_workflow_is_a_candidate_if_each_run_builds_it():
    @dataclass
    class Counted(agno_port.AgnoState):
        n: int = 0

    def workflow(step):
        built = agno_port.AgnoWorkflow(agno_port.AgnoStateManager(Counted))
        built.add_node("a", lambda state: {"n": state.n + step})
        built.set_entry_point("a")
        return built

    baseline = chain(adding(1), schema=TypedDict("Plain", {"n": int}))
    assert_parity(baseline, lambda: workflow(1), input={"n": 1})
    assert "writes.n" in failure(assert_parity, baseline, lambda: workflow(2), input={"n": 1})
    with pytest.raises(TypeError, match="a function that builds it"):
        assert_parity(baseline, workflow(1), input={"n": 1})


def test_what_would_compare_nothing_is_refused_or_announced():
    graph = chain(adding(1))
    for graphs in ((graph, graph), [graph.builder] * 2, [graph.copy] * 2, (agno_port.port(graph),)):
        with pytest.raises(ValueError, match="with itself"):
            assert_parity(*graphs, input={"n": 0})
    with pytest.warns(UserWarning, match="ran on LangGraph on both sides"):
        assert_parity(chain(lambda state: graph.invoke(state)), input={"n": 0})
    assert "cannot be compared" in failure(assert_parity, chain(lambda _: {"n": (n for n in ())}), input={})


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        ("app.py:graph", {}, "expected a graph"),
        (chain(adding(0)), {"input": {"items": (n for n in ())}}, "own copy of the input"),
        (chain(adding(0)), {"rule": []}, "unexpected keyword argument 'rule'"),
        (chain(adding(0)), {"rules": [{"ignore": True}]}, "need a path"),
        (chain(adding(0)).copy({"store": object()}), {}, "own copy of the store"),
    ],
)
def test_wrong_usage_is_named(graph, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        assert_parity(graph, **{"input": {}} | options)


def test_the_plugin_offers_them_where_harness_is_the_projects_own(monkeypatch):
    monkeypatch.setattr("pytest_agno_port._own_harness._set_aside", {})
    monkeypatch.setitem(sys.modules, "harness", theirs := types.ModuleType("harness"))

    from pytest_agno_port import assert_parity as offered

    assert offered is not assert_parity and sys.modules["harness"] is theirs
    assert "writes.n" in failure(offered, chain(adding(1)), chain(adding(2)), input={"n": 0})


def test_no_class_in_the_process_stays_patched():
    def methods():
        classes = [object]
        for cls in classes:
            classes += [child for child in type.__subclasses__(cls) if child.__base__ is cls]
        members = ((cls, name, member) for cls in classes for name, member in vars(cls).items())
        return {
            (id(cls), name): one for cls, name, one in members if type(one) in (type(methods), classmethod)
        }

    def defining_a_store(state):
        late.append(type("Late", (BaseStore,), {"batch": batch}))
        pytest.fail("not an Exception")

    def batch(self, ops): ...

    late, graph = [], chain(defining_a_store)
    agno_port.port(graph)  # loads the bridge
    before = methods()
    assert_parity(chain(adding(1)), input={"n": 0})
    with pytest.raises(pytest.fail.Exception):
        assert_parity(graph, input={})
    after = methods()

    known = {cls for cls, _ in before}
    assert {key: one for key, one in after.items() if key[0] in known} == before
    assert late[0].batch is batch


def test_the_documented_examples_run_and_print_what_the_page_shows():
    scope = {"__name__": __name__}
    exec(compile(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], "ci.md", "exec"), scope)
    caught = []

    def noting(*graphs, **options):
        caught.append(failure(assert_parity_for_all, *graphs, **options))
        raise AssertionError(caught[0])

    scope["assert_parity_for_all"] = noting
    scope["test_the_engine_runs_the_shop"]()
    scope["test_a_wrong_threshold_is_found"]()

    assert f"```\n{caught[0]}\n```" in PAGE


def test_a_divergence_is_not_shrunk_into_a_shared_error():
    def dividing(limit):
        return chain(lambda state: {"n": 1 / state["n"] if state["n"] < limit else 0})

    text = failure(assert_parity_for_all, dividing(7), dividing(2000), inputs=NUMBERS)
    assert text.startswith("the smallest input that diverges: {'n': 7}")


def test_shared_errors_among_generated_inputs_must_be_expected_and_not_all():
    graph, few = chain(lambda state: {"n": 1 / state["n"]}), st.sampled_from([{"n": 1}, {"n": 0}])
    assert "on the input {'n': 0}, both graphs fail" in failure(assert_parity_for_all, graph, inputs=few)
    assert_parity_for_all(graph, inputs=few, raises=ZeroDivisionError)
    zero = st.just({"n": 0})
    assert "every input" in failure(assert_parity_for_all, graph, inputs=zero, raises=ZeroDivisionError)


def test_a_divergence_that_does_not_repeat_still_fails():
    answers = itertools.chain([1], itertools.repeat(0))
    graph = chain(lambda state: {"n": next(answers)})
    assert "not on every run" in failure(assert_parity_for_all, graph, inputs=NUMBERS, max_examples=3)


@pytest.mark.parametrize(
    "change, found",
    [("none", ""), ("result", "task_result.audit"), ("error", "task_result.audit"), ("call", "calls other")],
)
def test_a_task_counts_though_nobody_takes_its_result(change, found):
    def make(change):
        log = task(name="log")(lambda: None)

        @task
        def audit():
            if change != "call":
                log().result()
            return 1 / (change != "error") + (change == "result")

        return entrypoint()(lambda number: len(concurrent.futures.wait([audit()]).done))

    if found:
        assert found in failure(assert_parity, make("none"), agno_port.port(make(change)), input=1)
    else:
        assert_parity(make(change), input=1)


def test_entrypoints_are_compared_task_by_task():
    def counting(step):
        add = task(name="add")(lambda number: number + step)
        return entrypoint()(lambda number: add(add(number).result()).result() > 0)

    assert_parity(counting(1), input=1)
    assert "task_result.add" in failure(assert_parity, counting(1), agno_port.port(counting(2)), input=1)
