"""The ids that LangGraph gives to tasks and interrupts, worked out without it.

An imported checkpoint keeps them: its task records, its subgraphs' namespaces and the user all hold them.
They cannot be listed at import, since a `@task` call's id depends on a name that LangGraph does not store.
"""

from __future__ import annotations

from typing import Any

from agno_port.checkpoint.records import TaskName
from agno_port.checkpoint.saver import as_uuid


def task_id(checkpoint_id: str, namespace: str, step: int, task: TaskName) -> str:
    kind, *rest = task.path
    if task.within and rest[-1] is True:  # a `@task` call
        origin = [kind, path_text(rest[0]), str(rest[1])]
    elif task.within:  # an error handler
        origin = [task.triggers[0], rest[-2], task.within.rpartition(":")[2]]
    else:
        origin = [kind, str(rest[0])] if isinstance(rest[0], int) else [kind, *task.triggers]
    place = "|".join(filter(None, (namespace, task.within, task.node)))
    text = "".join((place, str(step), task.node, *origin))
    return as_uuid(_digest(bytes.fromhex(checkpoint_id.replace("-", "")) + text.encode()))


def path_text(path: Any) -> str:
    """A task's path as text that sorts in the order its writes apply."""
    if isinstance(path, tuple):
        return "~" + ", ".join(map(path_text, path))
    return f"{path:010d}" if isinstance(path, int) else str(path)


def interrupt_id(namespace: str, answered: int) -> str:
    return _digest((f"{namespace}|{answered}" if answered else namespace).encode())


def _digest(data: bytes) -> str:
    from xxhash import xxh3_128_hexdigest  # most apps have no imported thread

    return xxh3_128_hexdigest(data)
