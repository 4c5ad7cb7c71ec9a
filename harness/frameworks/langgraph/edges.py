"""The edges that a LangGraph graph declares, and those that a task or an edit takes.

An edge to a node shows in the writes. Choosing the end leaves none, and neither does choosing nothing, as
with an empty list of `Send`s. So the choices of routers and `Command`s are watched to tell those two apart.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from harness.formats.trace import ANY_NODE, END, nested_prefix
from harness.frameworks.names import TASK_SEND
from harness.observe.graph_methods import editing
from harness.patching.frames import callers
from harness.patching.registry import on_undo
from harness.patching.wrapping import wrap_method
from harness.per_run import PerRun

_EDGE_CHANNEL = "branch:to:"
_SEND_CHANNEL = "__pregel_tasks"
_TASK_ID = "__pregel_task_id"

# For each task that has made a choice: whether the end was part of it. An edit's task has no id, so it goes
# by that of its list of writes.
_has_ended = PerRun(dict[object, bool])


def watch() -> None:
    from langgraph.graph import _branch, state
    from langgraph.pregel import main
    from langgraph.types import Command

    def finish(
        original: Callable[..., Any], branch: Any, write: Any, input: Any, result: Any, config: Any
    ) -> Any:
        def write_watched(targets: Any, *args: Any) -> Any:
            _note_choice(config, targets)
            return write(targets, *args)

        return original(branch, write_watched, input, result, config)

    def follow_commands(original: Callable[..., Any], value: Any) -> Any:
        for one in value if isinstance(value, (list, tuple)) else [value]:
            if isinstance(one, Command) and isinstance(one.goto, (str, list)):
                writers = (frame for frame in callers() if frame.f_code.co_name == "do_write")
                config = next((frame.f_locals.get("config") for frame in writers), None)
                _note_choice(config, [one.goto] if isinstance(one.goto, str) else one.goto)
        return original(value)

    def apply_writes(
        original: Callable[..., Any], checkpoint: Any, channels: Any, tasks: Any, *args: Any
    ) -> Any:
        if edit := editing.get():
            levels = filter(None, edit.config.get("configurable", {}).get("checkpoint_ns", "").split("|"))
            prefix = "".join(
                nested_prefix(level.partition(":")[0]) for level in levels if not level.isdigit()
            )
            tasks = list(tasks)
            for task in (task for task in tasks if not hasattr(task, "id")):
                edit.edges.extend([prefix + task.name, target] for target in taken(edit.graph, task))
                _has_ended.get().pop(id(task.writes), None)
        return original(checkpoint, channels, tasks, *args)

    wrap_method(_branch.BranchSpec, "_finish", finish)
    wrap_method(state, "_control_branch", follow_commands)
    wrap_method(main, "apply_writes", apply_writes)
    on_undo(_has_ended.get().clear)


def _note_choice(config: Any, targets: Any) -> None:
    settings = (config or {}).get("configurable", {})
    key = id(getattr(settings.get(TASK_SEND), "__self__", None)) if editing.get() else settings.get(_TASK_ID)
    _has_ended.get()[key] = _has_ended.get().get(key, False) or any(target == END for target in targets)


def declared(graph: Any, prefix: str = "") -> Iterator[list[str]]:
    """With those of its subgraphs, so that one that never runs still counts."""
    builder = getattr(graph, "builder", None)
    if builder is None:
        return
    pairs = [
        *sorted(builder.edges),
        *((one, to) for many, to in sorted(builder.waiting_edges) for one in many),
    ]
    for name in ("__start__", *builder.nodes):
        pairs += [(name, target) for target in _choices(builder, name)]
    yield from ([prefix + source, target] for source, target in dict.fromkeys(pairs) if source in graph.nodes)
    for name, node in graph.nodes.items():
        for subgraph in node.subgraphs:
            yield from declared(subgraph, nested_prefix(prefix + name))


def taken(graph: Any, task: Any) -> list[str]:
    builder = getattr(graph, "builder", None)
    if builder is None:
        return []
    fixed = {target for source, target in builder.edges if source == task.name}
    fixed |= {target for sources, target in builder.waiting_edges if task.name in sources}
    chosen = [value.node for channel, value in task.writes if channel == _SEND_CHANNEL]
    chosen += [
        channel.removeprefix(_EDGE_CHANNEL) for channel, _ in task.writes if channel.startswith(_EDGE_CHANNEL)
    ]
    for source, target in builder.edges:
        if source == task.name and target in chosen:
            chosen.remove(target)
    # Where no choice was seen, as with cached writes, one that led nowhere else is taken for the end.
    key = task.id if hasattr(task, "id") else id(task.writes)
    has_ended = _has_ended.get().get(key, not chosen) and _choices(builder, task.name)
    return sorted(fixed.union(chosen, [END] if has_ended else []))


def routers(graph: Any) -> list[Any]:
    """The functions of its conditional edges, each as a Runnable."""
    branches = getattr(getattr(graph, "builder", None), "branches", {})
    return [branch.path for of_node in branches.values() for branch in of_node.values()]


def _choices(builder: Any, name: str) -> list[str]:
    """Where a node's routers and Commands say that they may lead."""
    targets = list(getattr(builder.nodes.get(name), "ends", None) or ())
    for branch in builder.branches.get(name, {}).values():
        targets += branch.ends.values() if branch.ends else [ANY_NODE]
    return targets
