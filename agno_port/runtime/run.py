"""One run of a graph: its machine, its config, and the events its caller asked for."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Collection, Sequence
from typing import Any

from agno_port import dialect
from agno_port.control import Command
from agno_port.errors import EmptyInputError, GraphRecursionError, InvalidUpdateError
from agno_port.graph.plan import Plan
from agno_port.runtime.callbacks import HIDDEN
from agno_port.runtime.config import Config
from agno_port.runtime.context import config_variable
from agno_port.runtime.machine import Machine, Task
from agno_port.state.channels import ABSENT
from agno_port.state.schema import ROOT, is_model
from agno_port.state.updates import command_writes

Event = tuple[str, Any]  # stream mode, data

CHILD_COUNTER = "__child_counter"  # in a task's `configurable`: numbers the graphs that the task calls


class Run:
    def __init__(
        self,
        plan: Plan,
        name: str,
        input: Any,
        config: Config,
        *,
        context: Any,
        store: Any,
        modes: Collection[str],
        output_keys: str | Sequence[str],
    ) -> None:
        self.dialect = dialect.current()
        self.config_variable = config_variable()
        self.plan = plan
        self.name = config.get("run_name") or name
        self.config = config
        self.span: Any = None  # LangChain's run manager, when someone listens

        configurable = config["configurable"]
        self.is_nested = self.dialect.task_key in configurable
        self.namespace: str = configurable.get("checkpoint_ns", "") if self.is_nested else ""
        if self.is_nested and (earlier := next(configurable.get(CHILD_COUNTER, itertools.count()))):
            self.namespace += f"|{earlier}"
        if isinstance(context, dict) and is_model(plan.context_schema):
            context = plan.context_schema(**context)
        parent = configurable.get(self.dialect.runtime_key)
        self.context = context or getattr(parent, "context", None)
        self.store = store if parent is None else parent.store

        self.events: deque[Event] = deque()
        self.wants_updates = "updates" in modes and HIDDEN not in config.get("tags", ())
        self.wants_values = "values" in modes
        self._single_key = output_keys if isinstance(output_keys, str) else None
        self._output_keys = dict.fromkeys([output_keys] if isinstance(output_keys, str) else output_keys)
        self._output: dict[str, Any] | None = None

        limit = config.get("recursion_limit", plan.default_recursion_limit)
        if limit < 1:
            raise ValueError("recursion_limit must be at least 1")
        self.machine = Machine(plan, input, limit)
        self._take_input(input)

    def finished(self, task: Task) -> None:
        if self.wants_updates and task.node is not self.plan.entry:
            self.events.append(("updates", {task.node.name: self._update_of(task)}))

    def commit(self) -> None:
        before = self.machine.values
        changes = self.machine.commit()
        for key in changes:
            if key in self._output_keys and changes[key] is not ABSENT:
                if key in self.plan.topics and changes[key] is before.get(key):
                    continue  # publishing nothing is no write
                self._output = self.machine.values
                if self.wants_values:
                    self.events.append(("values", self.output()))
                break

    def output(self) -> Any:
        """The output keys as of the last step that wrote one; None if no step has."""
        values = self._output
        if values is None:
            return None
        if self._single_key is not None:
            return values.get(self._single_key)
        return {key: values[key] for key in self._output_keys if key in values}

    def check_limit(self) -> None:
        if self.machine.step > self.machine.stop:
            raise self.dialect.error(GraphRecursionError)(
                f"Recursion limit of {self.machine.stop} reached before the graph finished. "
                "If it needs more steps, raise `recursion_limit` in the config."
            )

    def _take_input(self, input: Any) -> None:
        if input is None:
            raise self.dialect.error(EmptyInputError)("Received no input, and there is no run to continue")
        if not isinstance(input, self.dialect.commands):
            return
        if input.resume is not None:
            raise RuntimeError("Command(resume=...) needs a checkpointer")
        if input.graph == Command.PARENT:
            raise self.dialect.error(InvalidUpdateError)("There is no parent graph")
        if not input.update and not input.goto:
            raise self.dialect.error(EmptyInputError)("Received an empty Command as input")
        # As on LangGraph, the update applies here and again as the input of step 0.
        self.machine.seed([write for write in command_writes(input) if write[0] in self.plan.channels])

    def _update_of(self, task: Task) -> Any:
        writes = [write for write in task.writes if write[0] in self._output_keys]
        if self._single_key is not None:
            parts = [value for _, value in writes]
        elif len(merged := dict(writes)) == len(writes):
            return merged or None
        else:
            parts = [{key: value} for key, value in writes]
        return parts[0] if len(parts) == 1 else parts or None


def default_keys(keys: Sequence[str]) -> str | Sequence[str]:
    """A state with no fields is shown as its bare value."""
    return ROOT if tuple(keys) == (ROOT,) else keys
