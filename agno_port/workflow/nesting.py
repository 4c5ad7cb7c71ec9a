"""A workflow as a node of another. The two exchange the fields that their states share."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Protocol

from agno_port.checkpoint.codec.copies import detached
from agno_port.compiled import CompiledGraph
from agno_port.control import END, Overwrite
from agno_port.errors import InvalidUpdateError
from agno_port.graph.actions import Action
from agno_port.state.channels import ABSENT
from agno_port.workflow.run import WorkflowRun, current_run
from agno_port.workflow.state import InnerUpdate, Layout, Replacements, is_same


class Nestable(Protocol):
    """What is needed here of an `AgnoWorkflow`."""

    name: str

    def _own_keys(self) -> list[str]: ...

    def _runnable(self) -> CompiledGraph: ...

    def _config(self, given: None) -> dict[str, Any]: ...

    async def _start_run(self, max_steps: int, config: None, *, may_nest: bool) -> WorkflowRun: ...


def as_node(workflow: Nestable) -> Action:
    """The node's update is what the inner run has changed, so a list with a reducer gets no item twice."""

    async def run_inner(state: Any) -> Any:
        outer = current_run.get().state
        layout, keys, graph = outer.store.layout, workflow._own_keys(), workflow._runnable()
        shared = [key for key in keys if key in layout.channels and key not in layout.bookkeeping]
        is_whole = layout.is_state(state)  # and not the argument of a Send
        fields = layout.peek(state) if is_whole else {}
        given = Replacements((key, fields[key]) for key in shared) if is_whole else state

        run = await workflow._start_run(outer.max_steps, None, may_nest=True)
        run.state.chunks, run.state.has_custom_stream = outer.chunks, outer.has_custom_stream
        run.state.is_node = True
        before = given if is_whole else run.state.store.values
        last = await run.execute(graph, given, workflow._config(None), output_keys=keys)
        if END not in last:
            raise RuntimeError(
                "A workflow that is a node has called interrupt(), but it has a saver of its own, so the "
                "outer run cannot resume it. Give the saver only to the outer workflow's manager."
            )
        update = InnerUpdate()
        update.fields = {key: last[END][key] for key in shared}
        sent = state if isinstance(state, Mapping) and not is_whole else {}
        for key, new in update.fields.items():
            old = before.get(key, ABSENT)
            if is_same(old, new) or is_same(sent.get(key, ABSENT), new):
                continue
            write = new if key in layout.plain_keys else _write_between(layout, key, old, new)
            update[key] = write if write is not ABSENT else Overwrite(new) if is_whole else new
        return update

    return Action(workflow, None, run_inner, (), workflow.name)


def _write_between(layout: Layout, key: str, old: Any, new: Any) -> Any:
    """A write with which the field's reducer turns `old` into `new`. Other nodes' writes then count too."""
    for write in _guesses(old, new):
        with suppress(InvalidUpdateError):
            result = layout.reduced({key: detached(old)}, {key: detached(write)}, "")[key]
            if is_same(result, new) or (
                type(new) is type(result) is float and math.isclose(result, new, rel_tol=1e-14)
            ):
                return write
    return ABSENT


def _guesses(old: Any, new: Any) -> Iterator[Any]:
    if type(old) is type(new):
        if isinstance(new, list | tuple | str):
            yield new[len(old) :]
        elif isinstance(new, dict):
            yield {key: value for key, value in new.items() if not is_same(old.get(key, ABSENT), value)}
        elif type(new) in (int, float, set):
            yield new - old
    elif type(old) is int and type(new) is float:
        yield new - old
    if old is not ABSENT:
        yield new
