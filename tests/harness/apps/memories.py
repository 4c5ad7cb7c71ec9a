"""Apps whose work ends up in a store or a saver, where no node's writes show it."""

import uuid

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.store.base import PutOp
from langgraph.store.memory import InMemoryStore

import agno_port

THREAD = {"configurable": {"thread_id": "1"}}


def _one_node(builder, node, **options):
    return builder(MessagesState).add_node("bot", node).add_edge(START, "bot").compile(**options)


def _remembering(builder, drink, key=lambda: "profile", **options):
    def remember(state, *, store):
        store.put(("users",), key(), {"likes": drink}, **options)

    return _one_node(builder, remember, store=InMemoryStore())


remembers_tea = _remembering(StateGraph, "tea")
remembers_coffee = _remembering(agno_port.StateGraph, "coffee")
remembers_unsearchably = _remembering(agno_port.StateGraph, "tea", index=False)
remembers_briefly = _remembering(agno_port.StateGraph, "tea", ttl=None)
remembers_anywhere = _remembering(StateGraph, "tea", lambda: str(uuid.uuid4()))
remembers_for_one = _remembering(StateGraph, "tea", lambda: str(uuid.UUID(int=1)))
remembers_for_another = _remembering(agno_port.StateGraph, "tea", lambda: str(uuid.UUID(int=2)))


def _batching(drink):
    def remember(state, *, store):
        store.batch(PutOp(("users",), "profile", {"likes": one}) for one in [drink])

    return _one_node(StateGraph, remember, store=InMemoryStore())


batches_tea, batches_coffee = _batching("tea"), _batching("coffee")


def _count(state):
    return {"messages": [("ai", f"seen {len(state['messages'])}")]}


chat = _one_node(StateGraph, _count, checkpointer=InMemorySaver())
chat_without_saver = _one_node(agno_port.StateGraph, _count)


def _run_then_edit(builder, text):
    graph = _one_node(builder, _count, checkpointer=InMemorySaver())
    graph.invoke({"messages": ["hi"]}, THREAD)
    graph.update_state(THREAD, {"messages": [text]})


def approves():
    _run_then_edit(StateGraph, "approved")


def rejects():
    _run_then_edit(agno_port.StateGraph, "rejected")


@tool
def save(name: str, runtime: ToolRuntime) -> str:
    """Save the user's name."""
    runtime.store.put(("users",), "name", {"name": name})
    return "saved"


def _ask(state):
    return {"messages": [AIMessage("", tool_calls=[{"name": "save", "args": {"name": "Al"}, "id": "c1"}])]}


def _recall(state, *, store):
    return {"messages": [("ai", str([item.value for item in store.search(("users",))]))]}


saves_by_tool = (
    StateGraph(MessagesState)
    .add_sequence([_ask, ToolNode([save]), _recall])
    .add_edge(START, "_ask")
    .compile(store=InMemoryStore())
)


def seeds_its_store():
    from langgraph.store.sqlite import SqliteStore  # which is slow to import

    with SqliteStore.from_conn_string("real.db") as store:
        store.setup()
        store.put(("users",), "profile", {"likes": "tea"})
        return _one_node(StateGraph, _recall, store=store).invoke({"messages": ["hi"]})


def clears_its_chat():
    with SqliteSaver.from_conn_string("real.db") as saver:
        graph = _one_node(StateGraph, _count, checkpointer=saver)
        graph.invoke({"messages": ["hi"]}, THREAD)
        saver.delete_thread("1")
        return graph.invoke({"messages": ["hi"]}, THREAD)
