"""A case as plain data and as text: one graph, and the calls made on one thread of it.

Every field has a dull default, so the JSON of a case holds only what is special about it. The fields' names
are the keys of saved cases.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from harness.errors import BadInput, first_problem

END = "__end__"
SEND = "send:"  # before a node's name in a route

Key = Literal[
    "log",
    "total",
    "optional",
    "plain",
    "ephemeral",
    "any",
    "topic",
    "archive",
    "untracked",
    "delta",
    "messages",
]
Mode = Literal["updates", "values", "tasks", "checkpoints", "custom", "messages"]
Route = list[str]


class _Data(BaseModel):
    model_config = ConfigDict(extra="forbid")


class TaskCall(_Data):
    """A `@task` that a function calls. It makes its own calls, then interrupts, then fails, then returns."""

    tasks: list[TaskCall] = []
    questions: int = 0
    failures: int = 0
    always_fails: bool = False
    attempts: int = 0
    is_cached: bool = False
    is_caught: bool = False  # its caller goes on if it fails
    is_awaited_last: bool = False  # once the caller has made its other calls


class Behaviour(_Data):
    """What a function does: call tasks, then interrupt, then fail, then return."""

    tasks: list[TaskCall] = []
    questions: int = 0  # how often it calls `interrupt`
    failures: int = 0  # on its first visits
    always_fails: bool = False
    writes: list[Key] = []
    overwrites: list[Key] = []
    goto: list[Route] = []  # one for each visit, in rotation
    to_parent: bool = False
    returns_list: bool = False  # a Command and a dict, which both write


class Router(_Data):
    """The function of a conditional edge."""

    routes: list[Route] = []  # one for each visit, in rotation
    is_mapped: bool = False
    questions: int = 0
    failures: int = 0
    always_fails: bool = False


class Node(Behaviour):
    """A node: its function's behaviour, its edges and its policies."""

    next: list[str] = []
    router: Router | None = None
    is_deferred: bool = False
    attempts: int = 0  # of its retry policy, if any
    handler: Behaviour | None = None
    subgraph: Graph | None = None
    calls: int = 0  # how often its function invokes the subgraph; with 0 the subgraph is the node


class Join(_Data):
    """An edge that waits for all its sources."""

    sources: list[str] = Field(min_length=1)
    target: str


class Graph(_Data):
    """A graph or a subgraph."""

    keys: list[Key] = []
    counts_steps: bool = False  # whether the state has a `RemainingSteps` key
    nodes: dict[str, Node]
    entry: list[str] = []
    entry_router: Router | None = None
    joins: list[Join] = []
    interrupt_before: list[str] = []
    interrupt_after: list[str] = []
    checkpointer: bool | None = None  # of a subgraph
    # Then it is an entrypoint, made of its first node's function. With "final" it saves another value.
    returns: Literal["plain", "final"] | None = None


class Call(_Data):
    """One call on the thread: an input, a resume, a Command or an edit."""

    kind: Literal["input", "continue", "command", "edit"] = "input"
    writes: list[Key] = []
    overwrites: list[Key] = []
    goto: Route = []
    resume: Literal["bare", "first", "last", "all"] | None = None  # all but `bare` answer by id
    as_node: str | None = None
    back: int | None = None  # aims at this entry of the history, counted from the newest and wrapping
    in_subgraph: bool = False  # aims at the checkpoint of a waiting subgraph
    modes: list[Mode] = []  # streamed; with none the call is `invoke`
    subgraphs: bool = False
    durability: Literal["sync", "async", "exit"] | None = None
    recursion_limit: int = Field(default=8, ge=1)


class Case(_Data):
    """A graph, the calls made on it, and how they are run."""

    version: Literal[1] = 1
    graph: Graph
    calls: list[Call] = Field(min_length=1)
    has_saver: bool = True
    has_cache: bool = False  # then engines do not take turns, since neither reads the other's entries
    is_async: bool = False
    reverses_siblings: bool = False  # the order in which async siblings finish
    starts_ported: bool = False  # which engine the switching arm begins with

    def data(self) -> dict[str, Any]:
        return {"version": self.version, **self.model_dump(exclude_defaults=True)}


def load(path: Path) -> Case:
    try:
        return Case.model_validate_json(path.read_bytes())
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from error
    except ValidationError as error:
        raise BadInput(f"{path}: {first_problem(error)}") from error


def render(case: Case) -> str:
    """A line for each node and each call."""
    calls = [
        f"call {index}: {call.kind} {_fields(call, 'kind')}".rstrip() for index, call in enumerate(case.calls)
    ]
    return "\n".join([f"case {_fields(case, 'graph', 'calls')}".rstrip(), *_lines(case.graph, ""), *calls])


def _lines(graph: Graph, indent: str) -> Iterator[str]:
    yield f"{indent}graph {_fields(graph, 'nodes')}"
    for name, node in graph.nodes.items():
        yield f"{indent}  {name}: {_fields(node, 'subgraph')}".rstrip()
        if node.subgraph:
            yield from _lines(node.subgraph, indent + "    ")


def _fields(part: Any, *hidden: str) -> str:
    fields = part.model_dump(exclude_defaults=True, exclude=set(hidden))
    return " ".join(f"{key}={value}" for key, value in fields.items()).replace("'", "")
