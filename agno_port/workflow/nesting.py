"""A workflow as a node of another. The two exchange the fields that their states share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

from agno_port.compiled import CompiledGraph
from agno_port.control import END
from agno_port.graph.actions import Action
from agno_port.workflow.run import WorkflowRun, current_run
from agno_port.workflow.state import Replacements, is_same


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
        changed = {
            key: last[END][key]
            for key in shared
            if key not in before or not is_same(before[key], last[END][key])
        }
        if not is_whole:
            sent = state if isinstance(state, Mapping) else {}
            return {key: new for key, new in changed.items() if not (key in sent and is_same(sent[key], new))}
        return layout.as_appends(layout.as_update(Replacements(changed), None, "The inner workflow"), before)

    return Action(workflow, None, run_inner, (), workflow.name)
