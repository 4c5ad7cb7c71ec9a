"""What servers and front ends read of a graph. `tox -e servers` tries the real ones."""

import asyncio
import operator
import random
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Annotated, NotRequired

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langgraph.errors import UnknownInterruptError
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from langgraph.stream.transformers import UpdatesTransformer
from langgraph.types import StateSnapshot
from pydantic import BaseModel, Field, create_model
from typing_extensions import TypedDict

import agno_port
from agno_port import END, START
from agno_port.errors import UnsupportedFeatureError
from tests.agno_port.arms import ARMS, ASYNC, SYNC, gives

pytestmark = pytest.mark.filterwarnings("ignore::langgraph.warnings.LangGraphDeprecationWarning")


def alike(case, arms=SYNC):
    """What `case` gives on LangGraph, once our engine has given the same."""
    oracle, *ours = map(case, arms)
    assert ours == [oracle] * len(ours)
    return oracle


@gives((True, True, True, False, True))
def test_the_classes_that_a_server_tests_for(arm):
    child = arm.compile(arm.graph("> ask", ask=lambda state: arm.interrupt("sure?")))
    builder = arm.graph("> child", child=child)
    thread = arm.thread(builder)
    thread.stream({})
    return (
        isinstance(builder, StateGraph),
        isinstance(thread.graph, Pregel),
        isinstance(thread.graph.nodes["child"].bound, CompiledStateGraph),
        callable(thread.graph),  # it would be taken for a factory
        isinstance(thread.state(subgraphs=True).tasks[0].state, StateSnapshot),
    )


def test_a_builder_inherits_no_method_of_langgraphs():
    public = {name for name in vars(StateGraph) if not name.startswith("_")}
    assert {getattr(agno_port.StateGraph, name).__module__.partition(".")[0] for name in public} == {
        "agno_port"
    }


class Model(BaseModel):
    text: str = "none"


@dataclass
class Data:
    text: Annotated[str, Field(description="Any text")]
    maybe: int | None
    log: Annotated[list[str], Field(title="All of it"), operator.add] = field(default_factory=list)
    count: int = 3


class Plain:
    text: str


def typed(arm):
    class Typed(arm.MessagesState):
        news: Annotated[list[str], arm.Topic(str)]
        left: NotRequired[arm.RemainingSteps]

    return Typed


class Context(TypedDict):
    user: str


@pytest.mark.parametrize("name", [None, "lower"])
@pytest.mark.parametrize(
    ("state", "context"), [(Model, Data), (Data, Model), (Plain, None), (typed, Context), (list[str], None)]
)
def test_schemas(state, context, name):
    def case(arm):
        builder = arm.StateGraph(state(arm) if state is typed else state, context)
        graph = arm.compile(arm.graph("> a", builder)).copy({"name": name} if name else {})
        keys = [key for key in graph.stream_channels_list if key != "__root__"]
        return (
            graph.get_input_jsonschema(),
            graph.get_output_jsonschema(),
            graph.get_output_schema().model_json_schema(),
            graph.get_context_jsonschema(),
            graph.get_config_jsonschema(include=["tags"]),
            create_model(
                graph.get_name("State"), **{key: (graph.channels[key].UpdateType, None) for key in keys}
            ).model_json_schema(),
        )

    assert alike(case)[0]


@pytest.mark.parametrize("kind", [int, Model, Context])
def test_an_entrypoint(kind):
    def case(arm):
        def work(input: kind) -> kind:
            return input

        graph = arm.entrypoint()(work)
        graph = agno_port.port(graph) if arm.engine == "ported" else graph
        schemas = graph.get_input_jsonschema(), graph.get_output_jsonschema()
        return schemas, list(graph.nodes), graph.stream_channels_list, graph.get_graph().draw_mermaid()

    assert alike(case)[1] == ["work"]


def test_only_langgraph_describes_and_deprecates_an_agents_state():
    def schema(arm):
        return arm.create_react_agent(GenericFakeChatModel(messages=iter(())), []).get_input_jsonschema()

    original = schema(SYNC[0])
    del original["description"], original["deprecated"]
    assert schema(agno_port) == original


def random_graph(arm, dice):
    names, builder = list("abcde")[: dice.randint(2, 5)], arm.StateGraph(Context)
    for name in names:
        declared = {target: f"to {target}" for target in dice.sample([*names, END], dice.choice([0, 0, 2]))}
        builder.add_node(name, print, defer=dice.random() < 0.2, destinations=declared or None)
    for name in (START, *names):
        for target in dice.sample([*names, END], dice.choice([0, 1, 1, 2])):
            if name < target or target == END:
                builder.add_edge(name, target)
        if name == START or dice.random() < 0.3:
            builder.add_conditional_edges(name, print, dice.choice([None, dice.sample([*names, END], 2)]))
    return arm.compile(builder.add_edge(dice.sample(names, 2), dice.choice(names)))


def test_random_graphs_are_drawn_as_on_langgraph():
    def drawn(arm, seed):
        found = random_graph(arm, random.Random(seed)).get_graph().to_json()
        for node in found["nodes"]:
            node.get("data", {}).pop("id", None)  # the path of a class, which the servers drop too
        return found

    for seed in range(40):
        alike(lambda arm, seed=seed: drawn(arm, seed))


@gives(({"log": ["a"]}, {"team": "x"}), SYNC)
def test_a_node_alone(arm):
    node = arm.compile(arm.graph("> a").add_node("b", print, metadata={"team": "x"})).nodes
    return node["a"].invoke({}), node["b"].metadata


def test_a_native_node_cannot_be_changed():
    graph = agno_port.StateGraph(dict).add_node("a", print).add_edge(START, "a").compile()
    with pytest.raises(UnsupportedFeatureError, match="`bound`"):
        graph.nodes["a"].bound = None


@gives(([("shop", "", "ada")], ["a", "child"]))
def test_a_server_is_named_to_nodes_and_counts_them(arm):
    def tell(state, runtime):
        server = runtime.server_info
        return {"log": [(server.graph_id, server.assistant_id, server.user.identity)]}

    graph, counted = arm.graph("> child", child=arm.compile(arm.graph("> a", a=tell))), []
    settings = {"graph_id": "shop", "langgraph_auth_user": SimpleNamespace(identity="ada")}
    return arm.log(graph, {"configurable": settings | {"__pregel_node_finished": counted.append}}), counted


@gives([("not_pending", ("0" * 32,)), ("empty_map", ()), ("ambiguous", ()), ["a", "b"]])
def test_a_strict_resume(arm):
    def ask(state):
        return {"log": [arm.interrupt("who?")]}

    graph, seen = arm.thread(arm.graph("> a, > b", a=ask, b=ask)).graph, []
    config = {"configurable": {"thread_id": "1", "__pregel_strict_resume": True}}
    ids = [one.id for one in arm.invoke(graph, {}, config)["__interrupt__"]]
    for answer in ({"0" * 32: "x"}, {}, "x"):
        with pytest.raises(UnknownInterruptError) as refused:
            arm.invoke(graph, arm.Command(resume=answer), config)
        assert refused.value.pending_ids == tuple(sorted(ids))
        seen.append((refused.value.reason, refused.value.interrupt_ids))
    answers = dict(zip(ids, "ab", strict=True))
    return [*seen, sorted(arm.invoke(graph, arm.Command(resume=answers), config)["log"])]


@gives(
    [
        *[(1, "start", None), (1, "progress", None), (1, "finish", "ConnectionError")],
        *[(2, "start", None), (2, "progress", None), (2, "finish", None)],
    ],
    ASYNC,
)
def test_a_server_watches_attempts_that_have_a_timeout(arm):
    async def work(state, runtime):
        runtime.heartbeat()
        if runtime.execution_info.node_attempt == 1:
            raise ConnectionError

    retry = arm.RetryPolicy(initial_interval=0, jitter=False)
    timeout = arm.TimeoutPolicy(idle_timeout=60, refresh_on="heartbeat")
    builder, events = arm.StateGraph(Context).add_node(work, retry_policy=retry, timeout=timeout), []
    arm.invoke(
        arm.graph("> work", builder), {}, {"configurable": {"__pregel_timed_attempt_observer": events.append}}
    )
    return [(event.context.attempt, event.event, event.error_type) for event in events]


@gives([("rolled back",)], ASYNC)
def test_a_node_hears_why_it_is_cancelled(arm):
    async def cancelled():
        started, heard = asyncio.Event(), []

        async def wait(state):
            started.set()
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError as error:
                heard.append(error.args)
                raise

        run = asyncio.create_task(arm.compile(arm.graph("> a, > b", a=wait)).ainvoke({}))
        await started.wait()
        run.cancel("rolled back")
        await asyncio.wait([run])
        return heard

    return asyncio.run(cancelled())


@gives((Model, dict), SYNC)
def test_a_copy_shows_its_state_as_a_dict(arm):
    graph = arm.compile(arm.graph("> a", Model, a=lambda state: {"text": "a"}))
    return tuple(type(one.invoke({}, version="v2").value) for one in (graph, graph.with_config(tags=["b"])))


def test_the_event_protocol():
    def case(arm):
        def speak(state):
            return {"log": [GenericFakeChatModel(messages=iter(["one two"])).invoke("hi").text]}

        child = arm.compile(arm.graph("> speak", speak=speak))
        graph = arm.compile(arm.graph("> a child", child=child), transformers=[UpdatesTransformer])

        async def read():
            return [event async for event in await graph.astream_events({}, version="v3")]

        shown = []
        for event in asyncio.run(read()) if arm.is_async else graph.stream_events({}, version="v3"):
            method, data = event["method"], event["params"]["data"]
            data = data[0].get("delta") if method == "messages" else data.get("event", data)
            shown.append((method, len(event["params"]["namespace"]), data))
        return shown

    for is_async in (False, True):
        shown = alike(case, [arm for arm in ARMS if arm.is_async == is_async])
        assert ("messages", 1, {"type": "text-delta", "text": "two"}) in shown
        assert ("updates", 0, {"a": {"log": ["a"]}}) in shown
