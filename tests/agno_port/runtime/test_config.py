import sys
from dataclasses import dataclass
from types import ModuleType

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tracers.context import collect_runs
from langgraph.store.memory import InMemoryStore

from agno_port.runtime.callbacks import anyone_listens
from tests.agno_port.arms import Raised, State, check, gives, logs, returns
from tests.agno_port.chat import ScriptedModel


@dataclass
class Context:
    user: str


@gives(["me", None, None, Context("ada")])
def test_parameters_are_injected_by_name(arm):
    def a(state, config: RunnableConfig, *, store, writer, runtime):
        return {"log": [config["configurable"]["user"], store, writer("unheard"), runtime.context]}

    graph = arm.graph("> a", arm.StateGraph(State, Context), a=a)
    return arm.invoke(graph, {}, {"configurable": {"user": "me"}}, context={"user": "ada"})["log"]


def wrong_annotation(state, config: dict): ...


def wrong_name(state, cfg: RunnableConfig): ...


@pytest.mark.filterwarnings("ignore:The 'config' parameter")
@pytest.mark.parametrize("node", [wrong_annotation, wrong_name])
def test_config_needs_both_its_name_and_its_annotation(node):
    check(lambda arm: arm.log(arm.graph("> a", a=node)), Raised(TypeError))


@gives(["a", True, "ctx", None])
def test_helpers_find_the_running_task(arm):
    store = InMemoryStore()

    def a(state):
        name = arm.get_config()["metadata"]["langgraph_node"]
        return {
            "log": [name, arm.get_store() is store, arm.get_runtime().context, arm.get_stream_writer()(1)]
        }

    return arm.invoke(arm.compile(arm.graph("> a", a=a), store=store), {}, context="ctx")["log"]


@pytest.mark.parametrize("store", [None, InMemoryStore()])
def test_a_subgraph_gets_its_parents_context_and_store(store):
    def case(arm):
        inner = arm.graph("> a", a=lambda state, runtime: {"log": [runtime.context, runtime.store is store]})
        parent = arm.graph(
            "> child", arm.StateGraph(State, Context), child=arm.compile(inner, store=InMemoryStore())
        )
        graph = arm.compile(parent, store=store)
        return [arm.invoke(graph, {}, context=context)["log"] for context in ({"user": "ada"}, None)]

    check(case, [[Context("ada"), True], [None, True]])


def config_seen(arm, given=None, bound=None):
    builder = arm.StateGraph(State).add_node(
        "a", lambda state, config: {"log": [config]}, metadata={"own": 1}
    )
    return arm.log(arm.compile(arm.graph("> a", builder)).with_config(bound), given)[0]


@gives("me")
def test_unknown_config_keys_move_into_configurable(arm):
    return config_seen(arm, {"user": "me"})["configurable"]["user"]


@gives([[None, None], [["t"], 5]])
def test_tags_and_the_limit_are_absent_unless_set(arm):
    configs = [config_seen(arm), config_seen(arm, {"tags": ["t"], "recursion_limit": 5})]
    return [[config.get("tags"), config.get("recursion_limit")] for config in configs]


@gives([["both", "bound", "both"], {"a": 1, "b": 2}])
def test_bound_and_given_config_add_up(arm):
    bound = {"tags": ["both", "bound"], "metadata": {"lc_versions": {"a": 1}}}
    config = config_seen(arm, {"tags": ["both"], "metadata": {"lc_versions": {"b": 2}}}, bound)
    return [config["tags"], config["metadata"]["lc_versions"]]


@gives(
    [
        ("call", 2),
        ("langgraph_checkpoint_ns", "a"),
        ("langgraph_node", "a"),
        ("langgraph_path", ("__pregel_pull", "a")),
        ("langgraph_step", 1),
        ("langgraph_triggers", ("branch:to:a",)),
        ("own", 1),
        ("thread_id", "t"),
    ]
)
def test_metadata_describes_the_task(arm):
    metadata = dict(config_seen(arm, {"metadata": {"call": 2}, "thread_id": "t"})["metadata"])
    metadata["langgraph_checkpoint_ns"] = metadata["langgraph_checkpoint_ns"].partition(":")[0]
    return sorted(metadata.items())


@gives(["runnable", "returned"])
def test_a_runnable_can_be_a_node_or_a_nodes_result(arm):
    a, b = RunnableLambda(logs("runnable")), returns(RunnableLambda(logs("returned")))
    return arm.log(arm.graph("> a b", a=a, b=b))


class Listener(BaseCallbackHandler):
    """Notes each run as the path of names from the root."""

    def __init__(self):
        self.paths, self.open, self.models = {}, set(), []

    def on_chain_start(self, serialized, inputs, *, run_id, parent_run_id=None, name=None, **details):
        self.paths[run_id] = f"{self.paths.get(parent_run_id, '')}/{name}"
        self.open.add(run_id)

    def on_chain_end(self, outputs, *, run_id, **details):
        self.open.remove(run_id)

    on_chain_error = on_chain_end

    def on_chat_model_start(self, serialized, messages, *, parent_run_id, metadata, tags, **details):
        self.models.append((self.paths[parent_run_id], metadata["langgraph_node"], "mine" in tags))


def asking(arm):
    model = ScriptedModel(replies=[AIMessage("hi")])

    def ask(state):
        return {"log": [model.invoke("?").content]}

    async def ask_async(state):
        return {"log": [(await model.ainvoke("?")).content]}

    return ask_async if arm.is_async else ask


@gives([[("/LangGraph/a", "a", True), ("/LangGraph/child/LangGraph/b", "b", True)], set()])
def test_callbacks_reach_models_inside_nodes_unasked(arm):
    listener, child = Listener(), arm.compile(arm.graph("> b", b=asking(arm)))
    arm.log(arm.graph("> a child", a=asking(arm), child=child), {"callbacks": [listener], "tags": ["mine"]})
    return [listener.models, listener.open]


@gives(
    [
        [
            "/LangGraph",
            "/LangGraph/__start__",
            "/LangGraph/__start__/enter",
            "/LangGraph/a",
            "/LangGraph/a/leave",
        ],
        set(),
    ]
)
def test_callbacks_hear_of_routers_even_one_that_fails(arm):
    def enter(state):
        return "a"

    def leave(state):
        raise KeyError

    listener = Listener()
    graph = arm.graph("a").add_conditional_edges(arm.START, enter).add_conditional_edges("a", leave)
    assert arm.stream(graph, {}, {"callbacks": [listener]})[-1] == Raised(KeyError)
    return [list(listener.paths.values()), listener.open]


@gives(["ScriptedModel", "LangGraph"])
def test_a_listener_installed_by_a_context_manager_hears_the_graph(arm):
    with collect_runs() as collected:
        arm.log(arm.graph("> a", a=asking(arm)))
    return [run.name for run in collected.traced_runs]


@gives(
    [
        ("LangGraph", ["mine"], None, 1),
        ("a", ["graph:step:1", "mine"], "a", 1),
        ("RunnableLambda", ["mine", "seq:step:1"], "a", 1),
    ]
)
def test_spans_carry_the_runs_tags_and_metadata(arm):
    spans = []

    class Spans(BaseCallbackHandler):
        def on_chain_start(self, serialized, inputs, *, name, tags, metadata, **details):
            spans.append((name, sorted(tags), metadata.get("langgraph_node"), metadata["call"]))

    config = {"callbacks": [Spans()], "tags": ["mine"], "metadata": {"call": 1}}
    arm.log(arm.graph("> a", a=RunnableLambda(returns(None))), config)
    return spans


@pytest.mark.parametrize("name", ["langchain_core.tracers.context", "langsmith.utils"])
def test_a_tracing_module_that_is_still_being_imported_has_no_listeners(name, monkeypatch):
    monkeypatch.setitem(sys.modules, name, ModuleType(name))

    assert not anyone_listens({})
