"""The names by which the layers below the adapters know a framework's code and data.

This is a table and imports nothing, so any layer may import it. It is the only module of `frameworks` that
they may. It names no module of our own engine: that adapter asks the engine, and registers its frames here.
"""

from typing import NamedTuple

LANGGRAPH_PACKAGE = "langgraph"
ENGINE_PACKAGE = "agno_port"
# The packages that run graphs. Their `Send`, `Command`, `Interrupt` and errors stand for each other.
GRAPH_PACKAGES = (LANGGRAPH_PACKAGE, ENGINE_PACKAGE)
FRAMEWORK_PACKAGES = (*GRAPH_PACKAGES, "agno")

LANGGRAPH_CORE_MODULE = "langgraph.types"  # can be imported only if LangGraph itself is installed
LANGGRAPH_STORE_MODULE = "langgraph.store.memory"  # comes with its savers, which a migrated app may keep
SAVER_BASE = "langgraph.checkpoint.base.BaseCheckpointSaver"
LANGGRAPH_SAVERS = "langgraph.checkpoint"
LANGGRAPH_STORES = "langgraph.store"
SERVER_RUNTIME = "ServerRuntime"  # the annotation by which a graph factory asks LangGraph's server for one
AGNO_MESSAGE_MODULE = "agno.models.message"

# LangGraph and our engine publish the running task under these keys of its config's `metadata`.
TASK_NODE = "langgraph_node"
TASK_STEP = "langgraph_step"
TASK_PATH = "langgraph_path"
TASK_NAMESPACE = "langgraph_checkpoint_ns"
# And under this key of its `configurable`, the function that takes its writes.
TASK_SEND = "__pregel_send"
# How the tags begin that they add to a run, and their keys in `metadata` and `configurable`.
ENGINE_TAGS = ("seq:step:", "graph:step:", "map:key:", "branch:", "condition:", "langsmith:hidden")
ENGINE_CONFIG_KEYS = ("__", "langgraph_", "checkpoint_", "thread_id", "task_id")
# How the note begins that both add to an error that leaves a task. It ends in the task's random id.
TASK_NOTE = "During task with name "
# The errors, in each one's `errors` module, that the engines word in their own ways and that apps catch.
WORDED_ERRORS = ("GraphRecursionError", "InvalidUpdateError", "EmptyInputError", "NodeTimeoutError")


class Frames(NamedTuple):
    """Which stack frames belong to the parts of a framework that call the app's code."""

    loops: tuple[str, ...] = ()  # prefixes of the modules that call nodes and routers
    reducers: tuple[str, ...] = ()  # prefixes of the modules that call reducers
    state_builders: tuple[tuple[str, str], ...] = ()  # the module and function that make a node's input


frames = Frames()  # of all the frameworks that are loaded; read it as `names.frames`, since it is replaced


def register_frames(more: Frames) -> None:
    global frames
    frames = Frames._make(tuple(dict.fromkeys(old + new)) for old, new in zip(frames, more, strict=True))


def package_of(module: object) -> str:
    """The top-level package in a module's name."""
    return str(module).partition(".")[0]
