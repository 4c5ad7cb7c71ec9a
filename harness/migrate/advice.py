"""What to do about each thing that cannot be moved by changing an import."""

from __future__ import annotations

from typing import NamedTuple

from agno_port.compat.versions import OLDEST, release_of
from harness.migrate.names import BUILDERS, MOVES, is_within, movable_start

OLDEST_PYTHON = "3.11"


class Advice(NamedTuple):
    """Why something is left, as a heading for all places of its kind, and what to do about it."""

    cause: str
    remedy: str


class Note(NamedTuple):
    """Something at a line that has to be done by hand."""

    line: int
    subject: str
    advice: Advice


_LOOP_LIBRARIES = (
    *(f"langchain.agents.{name}" for name in ("create_agent", "factory", "middleware", "AgentState", "*")),
    *("deepagents", "langmem", "trustcall"),
    *(f"langgraph_{name}" for name in ("supervisor", "swarm", "bigtool", "codeact", "reflection", "cua")),
)
_SERVER_LIBRARIES = ("langgraph_sdk", "langgraph_api", "langgraph_cli", "langgraph.pregel.remote")
_SAVER_LIBRARIES = ("langgraph_checkpoint_aws",)
_LOOPS = ("langgraph.pregel.Pregel", "langgraph.pregel.main.Pregel")

# Each needs LangGraph. `langchain` has parts that do not, so it is not among them.
PACKAGES = tuple(
    name for name in ("langgraph", *_LOOP_LIBRARIES, *_SERVER_LIBRARIES, *_SAVER_LIBRARIES) if "." not in name
)

LIBRARY = Advice(
    "Libraries built on LangGraph",
    "This library builds its graphs with LangGraph, which has to stay installed for it. Call "
    "agno_port.takeover() before it builds any, or rebuild them with agno_port.create_react_agent "
    "or StateGraph.",
)
SERVER = Advice(
    "LangGraph's server",
    "`langgraph dev` and Aegra serve the migrated graphs with no further edit. They import LangGraph, so "
    "keep it and their packages installed.",
)
SAVER_METHOD = Advice(
    "Code that reaches into a saver",
    "Our savers lack this. Read a thread with graph.get_state() or graph.get_state_history(), "
    "and change it with graph.update_state().",
)
SERDE = Advice(
    "A saver's serializer",
    "Our savers take no `serde`. Remove it: they have `encryption_key`, and "
    "agno_port.checkpoint.register_type for your own classes.",
)
KEYWORD = Advice(
    "Keywords that we do not take",
    "The class of ours takes no such keyword. Leave the argument out, or give an `operator` by position.",
)
TABLES = Advice(
    "Code that reaches into a saver",
    "This looks like a query of LangGraph's tables, which our savers do not fill. Use the saver's "
    "list_threads(), delete_thread() or prune(), or graph.get_state().",
)
OWN_SAVER = Advice(
    "Savers of your own",
    "A saver of your own has to derive from LangGraph's class, which the engine can run. Keep "
    "LangGraph for it, or use a saver from agno_port.checkpoint.",
)
WHOLE_MODULE = Advice(
    "Imports of a whole module",
    "The module itself is used, or is not used here. Import the names that you need, and run this again.",
)
STAR = Advice(
    "Imports of a whole module",
    "Other names in this file may come from here. Import those by name, delete this line, and run this "
    "again.",
)
CELL = Advice(
    "Notebook code that is not Python",
    "This cell does not parse as Python, so it is left as it is. Mend it, and run this again.",
)
MAGIC = Advice(
    "Notebook code that is not Python",
    "Code that a magic or a shell command runs is not rewritten. Change it by hand.",
)
OLD_PYTHON = Advice(
    "Python is too old",
    f"agno-port needs Python {OLDEST_PYTHON} or later. Move the project to one, and record there.",
)
OLD_LANGGRAPH = Advice(
    "LangGraph is too old",
    f"The engine follows LangGraph from {OLDEST} on, so it may not behave as this release does. Upgrade "
    "LangGraph first, test the app, and record it.",
)
REQUIREMENT = Advice(
    "Requirements",
    "Once nothing else is listed, remove this and add agno-port, by its git URL or a wheel. Name "
    "langchain-core too if the app uses it, since LangGraph brought it in. Then make any lock file again.",
)
SERVED_REQUIREMENT = Advice(
    REQUIREMENT.cause,
    "Keep this for the server, and add agno-port beside it, by its git URL or a wheel. Then make any lock "
    "file again.",
)
_PRIVATE = Advice(
    "Private names",
    "This is private to LangGraph and has no twin. Rewrite the code with public names.",
)
_NO_TWIN = Advice(
    "Names that we lack",
    "agno_port has no such name. In an annotation, write Any or your own alias. Otherwise replace it, "
    "or keep LangGraph installed.",
)
_BY_PREFIX = {
    _LOOP_LIBRARIES: LIBRARY,
    _SERVER_LIBRARIES: SERVER,
    _LOOPS: Advice(
        "Uses of Pregel",
        "In an annotation or an `isinstance` test, write agno_port.CompiledGraph. Rewrite a graph that is "
        "built from this class as a StateGraph or an @entrypoint.",
    ),
    ("langchain.tools",): Advice(
        "Imports from langchain.tools",
        "In LangChain 1 this module imports LangGraph. Take `tool` and the tool classes from "
        "langchain_core.tools, and ToolRuntime, InjectedState and InjectedStore from agno_port.",
    ),
    ("langgraph.checkpoint.serde",): SERDE,
    ("langgraph.checkpoint", *_SAVER_LIBRARIES): Advice(
        "Other savers, and their parts",
        "Our savers share no class or format with this. Use one from agno_port.checkpoint, and copy saved "
        "threads with `agno-port threads import`.",
    ),
    ("langgraph.store",): Advice(
        "Database stores",
        "The engine has no such store, but works with this one. Keep langgraph-checkpoint and the store's "
        "own package, which do not need the rest of LangGraph.",
    ),
    ("langgraph.cache",): Advice(
        "Database caches", "Use agno_port.cache.InMemoryCache, or keep langgraph-checkpoint for this cache."
    ),
    ("langgraph.channels", "langgraph.managed"): Advice(
        "Other channels and managed values",
        "The engine refuses these. Use a reducer, or a channel from agno_port.channels.",
    ),
}
_NEEDS_A_VERSION = "Calls that may need behaves_as"
_SAVERS = {"sqlite": "SqliteSaver", "postgres": "PostgresSaver", "redis": "RedisSaver"}


def needs_langgraph(dotted: str) -> bool:
    return is_within(dotted, *PACKAGES, *_LOOP_LIBRARIES, "langchain.tools") or dotted == "langchain.agents"


def is_for_a_server(requirement: str) -> bool:
    name = requirement.lower().replace("-", "_")
    return name in ("langgraph", *_SERVER_LIBRARIES) or name.startswith("langgraph_runtime")


def brings_langgraph_loop(dotted: str) -> bool:
    """Whether LangGraph's own code runs a graph or its tools while this name stays."""
    is_builder = is_within(dotted, "langgraph") and dotted.rpartition(".")[2] in BUILDERS
    return is_builder or is_within(dotted, *_LOOP_LIBRARIES) or dotted == "langchain.agents"


def on_name(dotted: str) -> Advice:
    parts = dotted.split(".")
    if parts[0] == "langgraph" and any(part.startswith("_") and not part.endswith("__") for part in parts):
        return _PRIVATE
    for kind, saver in _SAVERS.items():
        if is_within(dotted, f"langgraph.checkpoint.{kind}"):
            return _on_saver(kind, "Async" * parts[-1].startswith("Async") + saver)
    if dotted == "langchain.agents":
        return LIBRARY
    return next((one for prefixes, one in _BY_PREFIX.items() if is_within(dotted, *prefixes)), _NO_TWIN)


def on_text(dotted: str) -> Advice:
    """For a name inside a string."""
    remedy = "Point this import or patch at agno_port, or remove it."
    if moved := movable_start(dotted):
        new_name = MOVES[moved] + dotted.removeprefix(moved.rpartition(".")[0])
        remedy = f"Write {new_name}."
    return Advice("Names in strings, which are not rewritten", remedy)


def on_handing_on(version: str) -> Advice:
    return Advice(
        _NEEDS_A_VERSION,
        f'To behave as LangGraph {version} does, each call of this needs behaves_as="{version}", and not all '
        "could be found. Add it, say in `super().__init__`, and import the name from agno_port yourself.",
    )


def on_unknown_builder(version: str) -> Advice:
    return Advice(
        _NEEDS_A_VERSION,
        f'If this name stands for LangGraph\'s, add behaves_as="{version}" to the call, or behaves_as=None '
        "for the newest release's behaviour. If it is your own, import it under another name.",
    )


def on_behaviour(kept: str | None, installed: str | None) -> str:
    if installed and release_of(installed) < release_of(OLDEST):
        return (
            f"warning: LangGraph {installed} is older than any release that the engine follows. These graphs "
            f"will behave as {OLDEST} does."
        )
    if kept:
        return (
            f'behaves_as="{kept}" keeps the behaviour of the installed LangGraph, such as its recursion '
            "limit and what happens when a tool raises. Without it, a graph behaves as the newest does."
        )
    if installed:
        return f"The engine behaves as the installed LangGraph {installed} does."
    return (
        "warning: LangGraph is not installed, so these graphs will behave as its newest release does. Before "
        "1.0.6 a run stopped after 25 steps, and before 1.0.2 the model got a tool's exception. To keep "
        "an older release's behaviour, migrate the original files with that release installed."
    )


def on_lower_python(where: str, allowed: str) -> str:
    return (
        f"warning: {where} allows Python {allowed}, but agno-port needs {OLDEST_PYTHON} or later. Raise that "
        "bound when you add it, or uv and Poetry will refuse it."
    )


def on_other_langgraph(where: str, wanted: str, installed: str) -> str:
    return (
        f"warning: {where} asks for LangGraph {wanted}, but {installed} is installed, and the edits and the "
        "rehearsal follow that. Migrate in the app's own environment."
    )


def on_mixing(where: str) -> Advice:
    return Advice(
        "Our savers beside LangGraph's graphs",
        f"LangGraph still runs a graph ({where}), and refuses our savers. Call agno_port.takeover() first, "
        "or keep LangGraph's import for the saver that such a graph is compiled with.",
    )


def _on_saver(kind: str, saver: str) -> Advice:
    objects = {"sqlite": "a path or a sqlite3 connection", "postgres": "a URL, a connection or a pool"}
    takes = objects.get(kind, "a URL")
    threads = (
        "Saved threads cannot be read by it; `harness.threads.importing.import_threads` copies them"
        if kind == "redis"
        else "Saved threads need `agno-port threads import`"
    )
    return Advice(
        "LangGraph's database savers",
        f"Write `from agno_port.checkpoint import {saver}`, which takes {takes}. "
        f"{threads}, given the graph from before this migration.",
    )
