"""Which of LangGraph's names the engine has too, and where. A name keeps its spelling when it moves."""

from __future__ import annotations

ENGINE = "agno_port"
BUILDERS = ("StateGraph", "MessageGraph", "ToolNode", "create_react_agent", "entrypoint")

_ERRORS = (
    "EmptyInputError GraphBubbleUp GraphDrained GraphInterrupt GraphRecursionError InvalidUpdateError "
    "NodeCancelledError NodeError NodeTimeoutError ParentCommand"
)
_CHANNELS = "AnyValue BinaryOperatorAggregate DeltaChannel EphemeralValue LastValue Topic UntrackedValue"
_TOOLS = "InjectedState InjectedStore ToolNode ToolRuntime tools_condition"
_AGENT = (
    "create_react_agent AgentState AgentStatePydantic AgentStateWithStructuredResponse "
    "AgentStateWithStructuredResponsePydantic"
)
_STORE = "BaseStore GetOp Item ListNamespacesOp MatchCondition Op PutOp SearchOp"
_STORE_DETAILS = "IndexConfig InvalidNamespaceError Result SearchItem TTLConfig"
_INBOX = "ActionRequest HumanInterrupt HumanInterruptConfig HumanResponse"
_ALIASES = "All Checkpointer Durability StreamMode"
_VARIABLES = "ContextT InputT OutputT StateT"

# By module under `langgraph`: what `import *` gives.
_EXPORTED = {
    "cache.base": "BaseCache",
    "cache.memory": "InMemoryCache",
    "channels": _CHANNELS,
    "channels.any_value": "AnyValue",
    "channels.binop": "BinaryOperatorAggregate",
    "channels.delta": "DeltaChannel",
    "channels.ephemeral_value": "EphemeralValue",
    "channels.last_value": "LastValue",
    "channels.topic": "Topic",
    "channels.untracked_value": "UntrackedValue",
    "checkpoint.base": "BaseCheckpointSaver",
    "checkpoint.memory": "InMemorySaver MemorySaver",
    "config": "get_config get_store get_stream_writer",
    "constants": "END START TAG_HIDDEN TAG_NOSTREAM",
    "errors": f"{_ERRORS} NodeInterrupt",
    "func": "entrypoint task",
    "graph": "END START MessageGraph MessagesState StateGraph add_messages",
    "graph.message": "REMOVE_ALL_MESSAGES MessageGraph MessagesState add_messages",
    "graph.state": "CompiledStateGraph StateGraph",
    "managed": "IsLastStep RemainingSteps",
    "managed.is_last_step": "IsLastStep",
    "prebuilt": f"{_TOOLS} create_react_agent",
    "prebuilt.chat_agent_executor": _AGENT,
    "prebuilt.interrupt": _INBOX,
    "prebuilt.tool_node": _TOOLS,
    "runtime": "RunControl Runtime get_runtime",
    "store.base": _STORE,
    "store.memory": "InMemoryStore",
    "typing": _VARIABLES,
    "types": (
        "CachePolicy Command GraphOutput Interrupt Overwrite PregelTask RetryPolicy Send StateSnapshot "
        f"StateUpdate StreamWriter TimeoutPolicy TracePolicy interrupt {_ALIASES}"
    ),
}
# Other places that apps take them from: old homes, and modules that merely import them.
_ALSO_FOUND = {
    "constants": "Interrupt Send",
    "errors": "Command Interrupt",
    "graph.message": "AnyMessage Messages StateGraph push_message",
    "graph.state": "END START BaseStore CachePolicy Checkpointer Command RetryPolicy Send",
    "managed.is_last_step": "RemainingSteps",
    "prebuilt.tool_node": "ToolCallRequest",
    "pregel.types": "All CachePolicy PregelTask RetryPolicy StateSnapshot StreamMode StreamWriter",
    "store.base": _STORE_DETAILS,
    "store.memory": "BaseStore",
    "utils.config": "get_config get_store",
}
# Any other name is in `agno_port` itself.
_SUBMODULES = {
    "cache": "BaseCache InMemoryCache",
    "store": f"{_STORE} {_STORE_DETAILS} InMemoryStore",
    "types": f"{_ALIASES} {_INBOX} {_VARIABLES} CompiledStateGraph TAG_HIDDEN TAG_NOSTREAM",
    "channels": _CHANNELS,
    "checkpoint": "BaseCheckpointSaver InMemorySaver MemorySaver",
    "errors": _ERRORS,
}
_HOMES = {name: f"{ENGINE}.{module}" for module, names in _SUBMODULES.items() for name in names.split()}

EXPORTS = {f"langgraph.{module}": names.split() for module, names in _EXPORTED.items()}
# From a dotted name of LangGraph's to our module that has it.
MOVES = {
    f"langgraph.{module}.{name}": _HOMES.get(name, ENGINE)
    for table in (_EXPORTED, _ALSO_FOUND)
    for module, names in table.items()
    for name in names.split()
}

# Keywords that only LangGraph's takes. A call that gives one is listed.
NOT_TAKEN = {
    "AnyValue": ("key",),
    "BaseCache": ("serde",),
    "BinaryOperatorAggregate": ("operator",),
    "InMemoryCache": ("serde",),
    "InMemorySaver": ("factory", "serde"),
    "LastValue": ("key",),
    "MemorySaver": ("factory", "serde"),
}

# Any other name of ours works in LangGraph's loop and its `ToolNode`.
NEED_OUR_LOOP = {"InMemorySaver", "MemorySaver"}


def is_within(dotted: str, *packages: str) -> bool:
    return any(dotted == package or dotted.startswith(f"{package}.") for package in packages)


def movable_start(dotted: str) -> str | None:
    """The part of a name such as `langgraph.types.Command.PARENT` that moves."""
    while dotted and dotted not in MOVES:
        dotted = dotted.rpartition(".")[0]
    return dotted or None
