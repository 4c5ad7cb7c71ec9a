"""Reusing a node's earlier writes and routes for the same input."""

from __future__ import annotations

from typing import Any

from agno_port import sync_async
from agno_port.checkpoint.records import TaskRecord
from agno_port.control import Send
from agno_port.graph.plan import Node
from agno_port.runtime.run import Run
from agno_port.runtime.task import Task
from agno_port.state.channels import ABSENT


def namespace_of(node: Node) -> tuple[str, ...]:
    source = node.action.source
    function = f"{getattr(source, '__module__', '')}.{getattr(source, '__qualname__', type(source).__name__)}"
    # Apart from LangGraph's entries, which have another form.
    return ("__agno_port_writes", function, node.name)


def namespace_of_calls(function: Any) -> tuple[str, ...]:
    """The one that `clear_cache` of LangGraph's `@task` clears. Our keys in it are hashed in another way."""
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None)
    module = getattr(function, "__module__", None)
    return ("__pregel_ns_writes", f"{module}.{name}" if name and module else "__dynamic__")


async def take_hits(run: Run, tasks: list[Task]) -> list[Task]:
    """Fill in the tasks that the cache knows. Returns the others."""
    keyed = [(task, _key(task)) for task in tasks if task.node.spec.cache_policy]
    found = (
        await sync_async.call(run.is_async, run.cache, "get", tuple(key for _, key in keyed)) if keyed else {}
    )
    for task, key in keyed:
        task.cache_key = key  # now, since the node may change its input
        if entry := found.get(key):
            sends = [Send(node, arg) for node, arg in entry["sends"]]
            writes = [(name, value) for name, value in entry["writes"]]
            task.restore(TaskRecord(True, writes, entry["goto"], sends, entry.get("result", ABSENT)))
            if run.thread:
                await run.thread.put_writes(run.task_id(task), task.name(), task.record())
            if run.reporter:
                run.reporter.replayed(task)
    return [task for task in tasks if not task.has_returned]


async def store(run: Run, task: Task) -> None:
    entry = {
        "writes": task.writes,
        "goto": task.goto,
        "sends": [(send.node, send.arg) for send in task.sends],
    }
    if task.result is not ABSENT:
        entry["result"] = task.result
    await sync_async.call(
        run.is_async, run.cache, "set", {task.cache_key: (entry, task.node.spec.cache_policy.ttl)}
    )


def _key(task: Task) -> Any:
    make = task.node.spec.cache_policy.key_func
    key = make(task.input) if task.caller is None else make(*task.input[0], **task.input[1])
    import hashlib

    digest = hashlib.blake2b(key.encode() if isinstance(key, str) else key, digest_size=16)
    if task.caller is not None:
        digest.update(task.node.name.encode())  # tasks made by one factory share their namespace
        return namespace_of_calls(task.node.action.source), digest.hexdigest()
    return namespace_of(task.node), digest.hexdigest()
