"""A task's config. Most nodes never look at it, so it is built on first use."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from itertools import count
from typing import Any

from agno_port.checkpoint.saver import interrupt_id
from agno_port.compat.constants import PREVIOUS
from agno_port.runtime.config import Config
from agno_port.runtime.context import ExecutionInfo, Runtime
from agno_port.runtime.interrupts import INTERRUPT_IDS, RESUME, Scratchpad
from agno_port.runtime.run import Run
from agno_port.runtime.task import Task
from agno_port.runtime.thread import passing_down
from agno_port.state.updates import Write

_RUNTIME_FIELDS = {"writer": "stream_writer", "store": "store", "previous": "previous"}
_NOT_INHERITED = ("run_name", "run_id")


class TaskScope(MutableMapping[str, Any]):
    """A task while it runs. As a mapping it is the task's config, which `get_config` and LangChain read."""

    _config: Config | None = None
    listeners: Sequence[Any] = ()  # callback handlers for this task alone

    def __init__(self, run: Run, task: Task, call_task: Callable[..., Any]) -> None:
        self.run = run
        self.task = task
        self._call_task = call_task
        self.calls: list[Any] | None = None  # the futures of its `@task` calls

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
        config, keys = self.config, self.run.interop.keys
        runtime = config["configurable"][keys.runtime]
        whole = {"config": config, "runtime": runtime, "error": config["configurable"].get(keys.node_error)}
        return {n: whole[n] if n in whole else getattr(runtime, _RUNTIME_FIELDS[n]) for n in names}

    def amend(self, **entries: Any) -> None:
        """Change `configurable` for what runs from now on; a config already handed out stays as it was."""
        self._config = {**self.config, "configurable": {**self.config["configurable"], **entries}}

    def _build(self) -> Config:
        run, task, keys = self.run, self.task, self.run.interop.keys
        name, task_id = task.node.name, run.task_id(task)
        namespace = "|".join(filter(None, (run.namespace, task.name().within, f"{name}:{task_id}")))
        config = {k: v for k, v in run.config.items() if k not in _NOT_INHERITED}
        config["callbacks"] = config.get("callbacks") or run.interop.no_callbacks()
        config["metadata"] = {
            **run.config["metadata"],
            "langgraph_step": run.machine.step,
            "langgraph_node": name,
            "langgraph_triggers": task.triggers,
            "langgraph_path": task.path,
            "langgraph_checkpoint_ns": namespace,
            **(task.node.spec.metadata or {}),
        }
        inherited = run.config["configurable"]
        checkpoint_id = run.checkpoint_id()
        run_id = run.config.get("run_id")
        runtime = Runtime(
            context=run.context,
            store=run.store,
            stream_writer=run.stream_writer,
            previous=run.machine.values.get(PREVIOUS),
            execution_info=ExecutionInfo(
                checkpoint_id, namespace, task_id, inherited.get("thread_id"), run_id and str(run_id)
            ),
            control=run.control or run.own_control(),
            server_info=run.server_info,
        )
        make_id = run.thread.log.interrupt_id if run.thread else interrupt_id
        config["configurable"] = configurable = {
            # A nested graph uses its caller's saver, even if that is none.
            **({} if keys.checkpointer in inherited else passing_down(None)),
            **inherited,
            "checkpoint_map": {**inherited.get("checkpoint_map", {}), run.namespace: checkpoint_id},
            "checkpoint_id": None,
            "checkpoint_ns": namespace,
            keys.task_id: task_id,
            keys.runtime: runtime,
            keys.scratchpad: self._scratchpad(task_id, namespace, make_id),
            keys.read_state: self._read_state,
            keys.send: self._write,
            keys.call: functools.partial(self._call_task, self),
            INTERRUPT_IDS: make_id,
        }
        if task.failed is not None:
            configurable[keys.node_error] = run.plan.types.NodeError(task.failed.node.name, task.failed.error)
        run.interop.inject_config(configurable, self)
        return config

    def _scratchpad(self, task_id: str, namespace: str, make_id: Callable[[str, int], str]) -> Scratchpad:
        run = self.run
        record = run.thread.records.get(task_id) if run.thread else None
        resume_values = list(record.resume_values) if record else []
        by_id = run.config["configurable"].get(run.interop.keys.resume_map)
        if by_id and run.thread and run.thread.records:
            # The id of its next interrupt or, failing that, of its first.
            ids = [
                id
                for position in (len(resume_values), 0)
                for id in (make_id(namespace, position), *run.interop.interrupt_ids(namespace, position))
            ]
            resume_values += [by_id[id] for id in ids if id in by_id][:1]
        calls, interrupts, subgraphs = count().__next__, count().__next__, count().__next__
        return Scratchpad(
            run.machine.step,
            run.machine.stop,
            calls,
            interrupts,
            subgraphs,
            run.unaddressed_resume_value,
            resume_values,
        )

    def _read_state(self) -> Any:
        """The graph's state, for code whose input is something else, such as a Send of tool calls."""
        machine, task = self.run.machine, self.task
        if task.send_index is None:
            return dict(machine.preview(task, machine.plan.keys))
        return task.node.reader.read(machine.values, machine.stop - machine.step)

    def _write(self, writes: list[Write]) -> None:
        for key, value in writes:
            if key == RESUME:
                self.task.resume_values = list(value)
                self.task.router_resume_count += self.task.has_returned
            elif key in self.run.plan.channels:
                self.task.writes.append((key, value))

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
