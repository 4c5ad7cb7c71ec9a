"""A task's config. Most nodes never look at it, so it is built on first use."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, MutableMapping
from typing import Any

from agno_port.control import START
from agno_port.runtime.config import Config
from agno_port.runtime.context import ExecutionInfo, Runtime
from agno_port.runtime.machine import Task
from agno_port.runtime.run import CHILD_COUNTER, Run
from agno_port.state.messages import new_id

_RUNTIME_FIELDS = {"writer": "stream_writer", "store": "store", "previous": "previous"}
_NOT_INHERITED = ("run_name", "run_id")


class Scope(MutableMapping[str, Any]):
    __slots__ = ("_config", "run", "task")

    def __init__(self, run: Run, task: Task) -> None:
        self.run = run
        self.task = task
        self._config: Config | None = None

    @property
    def config(self) -> Config:
        if self._config is None:
            self._config = self._build()
        return self._config

    @property
    def namespace(self) -> str:
        return str(self.config["configurable"]["checkpoint_ns"])

    def arguments(self, names: tuple[str, ...]) -> dict[str, Any]:
        """The keyword arguments that an action asked to be given."""
        config = self.config
        runtime = config["configurable"][self.run.dialect.runtime_key]
        whole = {"config": config, "runtime": runtime}
        return {n: whole[n] if n in whole else getattr(runtime, _RUNTIME_FIELDS[n]) for n in names}

    def _build(self) -> Config:
        run, task = self.run, self.task
        name, task_id = task.node.name, new_id()
        namespace = f"{run.namespace}|{name}:{task_id}" if run.namespace else f"{name}:{task_id}"
        config = {"callbacks": None} | {k: v for k, v in run.config.items() if k not in _NOT_INHERITED}
        config["metadata"] = {
            **run.config["metadata"],
            "langgraph_step": run.machine.step,
            "langgraph_node": name,
            **self._origin(),
            "langgraph_checkpoint_ns": namespace,
            **(task.node.spec.metadata or {}),
        }
        thread_id, run_id = run.config["configurable"].get("thread_id"), run.config.get("run_id")
        info = ExecutionInfo(new_id(), namespace, task_id, thread_id, run_id and str(run_id))
        runtime = Runtime(context=run.context, store=run.store, execution_info=info)
        config["configurable"] = configurable = {
            **run.config["configurable"],
            "checkpoint_id": None,
            "checkpoint_ns": namespace,
            CHILD_COUNTER: itertools.count(),
            run.dialect.task_key: task_id,
            run.dialect.runtime_key: runtime,
            run.dialect.state_key: self._read_state,
        }
        run.dialect.furnish(configurable, self)
        return config

    def _read_state(self) -> Any:
        """The graph's state, for code whose input is something else, such as a Send of tool calls."""
        machine, task = self.run.machine, self.task
        if task.send_index is None:
            return dict(machine.preview(task, machine.plan.keys))
        return task.node.reader.read(machine.values, machine.stop - machine.step)

    def _origin(self) -> dict[str, Any]:
        """Why the task runs, spelled as tracing tools know it."""
        name, index = self.task.node.name, self.task.send_index
        if index is not None:
            return {
                "langgraph_triggers": ("__pregel_push",),
                "langgraph_path": ("__pregel_push", index, False),
            }
        joins = [f"join:{'+'.join(j.sources)}:{name}" for j in self.run.plan.joins if j.target == name]
        triggers = (START,) if name == START else (f"branch:to:{name}", *sorted(joins))
        return {"langgraph_triggers": triggers, "langgraph_path": ("__pregel_pull", name)}

    def copy(self) -> Config:
        return self.config.copy()

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, key: str) -> Any:
        return self.config[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self.config[key] = value

    def __delitem__(self, key: str) -> None:
        del self.config[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.config)

    def __len__(self) -> int:
        return len(self.config)
