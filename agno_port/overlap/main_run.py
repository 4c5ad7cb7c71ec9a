"""A run with an overlap plan. Its steps, checkpoints, task ids, retries and streams are the plain run's.

As it enters a stage, it starts a `SideRun` for each later stage of the group that is now certain to run. When
one of their tasks falls due, the task's node and routers are replaced by stand-ins. Each waits for the early
call, and gives its result if what that call read is what it would read now. Otherwise the side run is
dropped, and the real function is called. So a result never rests on the plan being right.
"""

from __future__ import annotations

import asyncio
import copy
import functools
import logging
from collections.abc import Iterator, Sequence
from typing import Any

from agno_port import metrics
from agno_port.graph.actions import Action
from agno_port.graph.plan import Plan
from agno_port.graph.subgraphs import subgraph_of
from agno_port.overlap.reach import Reach
from agno_port.overlap.shared import SharedMemory
from agno_port.overlap.side_run import EarlyCall, EarlyTask, SideRun, Slots, action_through, follows_graphs
from agno_port.overlap.stages import Group, Stage
from agno_port.overlap.values import CannotVouch
from agno_port.runtime import callbacks
from agno_port.runtime import run as runs
from agno_port.runtime.context import ambient_config
from agno_port.runtime.execution import for_a_future
from agno_port.runtime.task import Task

_PLACE_LABELS = ("langgraph_step", "langgraph_checkpoint_ns")


def new_run(plan: Plan, *arguments: Any) -> runs.Run:
    overlap = plan.overlap
    if overlap.is_meant_for(plan):
        return OverlappedRun(plan, *arguments)
    if (problem := overlap.why_unused()) and not overlap.has_warned:  # its graph may yet be compiled
        overlap.has_warned = True
        logging.getLogger("agno_port").warning(problem)
    return runs.Run(plan, *arguments)


class OverlappedRun(runs.Run):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._group: Group | None = None  # that it is in
        self._position = -1  # of its stage in that group
        self._sides: dict[int, SideRun] = {}  # by the position of their stages
        self._unsettled: list[SideRun] = []  # not counted as used or dropped yet
        self._shared: dict[SideRun, tuple[SharedMemory, Sequence[Stage]]] = {}  # until its stage falls due
        self._started: list[SideRun] = []
        self.slots = Slots(self.config.get("max_concurrency"), self.is_async)

    def next_step(self) -> list[Task] | None:
        tasks = super().next_step()
        if not tasks:
            return tasks
        places = [self.plan.overlap.places.get(task.node.name, (None, -1)) for task in tasks]
        group, position = places[0]
        is_lone = len(self.machine.tasks) == 1 and tasks[0].send_index is None
        if all(one is not self._group for one, _ in places) or (is_lone and position < self._position):
            self._leave_group()
        if group and is_lone and position > self._position:
            self._group, self._position = group, position
            if tasks[0].node.name == group.stages[position].entry:
                self._start_later_stages(group, position)
        for task, (group, position) in zip(tasks, places, strict=True) if self._sides else ():
            is_early = group is self._group and task.send_index is None
            side = self._sides.get(position) if is_early else None
            if side or self.config.get("max_concurrency"):
                _DueTask(self, task, side).take_over()
        return tasks

    async def close(self, *, has_failed: bool) -> None:
        try:
            self._leave_group()
            for side in self._started:
                await side.join(cancel=True)
            for side in list(self._unsettled):
                self._settle(side, "the run ended or paused before its turn" if side.untaken else None)
        finally:
            await super().close(has_failed=has_failed)

    def _leave_group(self) -> None:
        for side in self._sides.values():
            side.stop()
        self._group, self._position, self._sides = None, -1, {}

    def _start_later_stages(self, group: Group, first: int) -> None:
        if not self._may_overlap(group):
            return
        new, code_of, looks = [], functools.cache(self._code_of), dict[Any, Any]()
        for position in self._certain_after(group, first):
            stage, earlier = group.stages[position], group.stages[first:position]
            if position in self._sides or not self._can_start_early(stage):
                continue
            try:
                memory = SharedMemory(self, list(map(code_of, earlier)), code_of(stage), looks)
            except Exception as error:  # the search goes through any object that the app has
                self._keep_in_order(stage, str(error))
                continue
            announce = None
            if (hook := runs.step_hook) and not (announce := hook.stage_starts(self.plan.overlap.text)):
                break
            self._sides[position] = SideRun(self, group, first, position, self.slots, announce)
            new.append(self._sides[position])
            self._shared[new[-1]] = memory, earlier
        for index, side in enumerate(new):
            side.later = new[index + 1 :]
            side.start()
            self._started.append(side)
            self._unsettled.append(side)

    def _may_overlap(self, group: Group) -> bool:
        """Not where an early task's time or events would show in what the caller gets."""
        limit, options = self.config.get("max_concurrency"), self.options
        if self.is_nested or self.owner or options.step_timeout or limit == 1:
            return False
        if limit and any(self.plan.nodes[name].timeout for stage in group.stages for name in stage.nodes):
            return False  # the wait for a slot would count
        if self.span is None:
            return True
        hears_tokens = "messages" not in self.sink.own_modes or self._message_listener()
        return bool(hears_tokens) and not callbacks.taps_in(self.span)

    def _certain_after(self, group: Group, first: int) -> Iterator[int]:
        """The edges were checked when the plan was loaded. This run may still pause or run out of steps."""
        step, options = self.machine.step, self.options
        for position in range(first + 1, len(group.stages)):
            before, stage = group.stages[position - 1 : position + 1]
            step += before.steps
            pauses = (options.interrupt_before, options.interrupt_after)
            if step >= self.machine.stop or "*" in pauses:
                return
            if not {*before.nodes, *stage.nodes}.isdisjoint(name for names in pauses for name in names):
                return
            yield position

    def _can_start_early(self, stage: Stage) -> bool:
        return stage.entry not in self.plan.overlap.in_order and not any(
            node.timeout
            or (self.cache and node.spec.cache_policy)
            or (follows_graphs(self) and subgraph_of(node))
            for node in map(self.plan.nodes.__getitem__, stage.nodes)
        )

    def _message_listener(self) -> Any:
        from agno_port.runtime.streaming.handlers import MessageListener

        return next((one for one in self.span.inheritable_handlers if type(one) is MessageListener), None)

    async def drop(self, side: SideRun, problem: str) -> None:
        """The rest of its stage runs in order, once the task that is under way has ended."""
        side.stop()
        self._settle(side, problem)
        await side.join()

    async def check_shared_memory(self, side: SideRun) -> None:
        """Once, when the stages before it have ended."""
        if side not in self._shared:
            return
        memory, earlier = self._shared.pop(side)
        try:
            change = memory.change(list(map(self._code_of, earlier)), self._code_of(side.stage))
        except Exception as error:
            await self.drop(side, str(error))
            return
        if change and change.is_lasting:
            self._keep_in_order(side.stage, change.problem)
        elif change and change.is_its_own:
            self._warn(side.stage, change.problem)
        if change and not change.is_its_own:
            await self.drop(side, change.problem)

    def _code_of(self, stage: Stage) -> Reach:
        code: Reach = self.plan.overlap.code_of(stage, self.plan)
        return code

    def _keep_in_order(self, stage: Stage, problem: str) -> None:
        self.plan.overlap.in_order.add(stage.entry)
        self._warn(stage, f"{problem}, so it runs in order from now on")

    def _warn(self, stage: Stage, problem: str) -> None:
        _report(stage, "shares_memory", "The overlap plan is wrong about the stage %r: %s", problem)

    def is_dropped(self, side: SideRun) -> bool:
        return side not in self._unsettled

    def _settle(self, side: SideRun, problem: str | None) -> None:
        if self.is_dropped(side):
            return
        self._unsettled.remove(side)
        warning = "Discarding the early work of the stage %r, whose calls may be made again: %s"
        _report(side.stage, "discarded" if problem else "used", warning, problem)

    def show(self, call: EarlyCall) -> None:
        """Stream what an early call has held back. Call it from within the task that has fallen due."""
        for namespace, mode, data in call.events:
            if mode == "custom":
                self.stream_writer(data)
            elif mode == "messages":
                self._message_listener().emit((namespace, self._relabelled(data[1])), data[0])
            else:
                self.sink.keep((namespace, mode, data))

    def _relabelled(self, early: dict[str, Any]) -> dict[str, Any]:
        step, namespace = (ambient_config()["metadata"][name] for name in _PLACE_LABELS)
        if not self.plan.flags.tokens_name_their_task:
            return {**early, "langgraph_step": step}
        names = early.keys() & {"langgraph_checkpoint_ns", "checkpoint_ns"}
        return {**early, "langgraph_step": step, **dict.fromkeys(names, namespace)}


def _report(stage: Stage, outcome: str, warning: str, problem: str | None) -> None:
    """To the metrics and, if there is a problem, to the log and any observer."""
    if metrics.active is not None:
        metrics.active.early_stages.labels(stage.entry, outcome).inc()
    if problem:
        logging.getLogger("agno_port").warning(warning, stage.entry, problem)
        if runs.step_hook:
            runs.step_hook.stage_discarded(stage.entry, problem)


class _DueTask:
    """A task of the main run while side runs are at work. With a `side`, that may have done it already."""

    def __init__(self, run: OverlappedRun, task: Task, side: SideRun | None) -> None:
        self._run, self._task, self._side = run, task, side
        self._early: EarlyTask | None = None
        self._has_asked = False

    def take_over(self) -> None:
        node = self._task.node = copy.copy(self._task.node)
        node.action = self._stand_in(node.action, 0)
        node.branches = tuple(
            branch._replace(action=self._stand_in(branch.action, index))
            for index, branch in enumerate(node.branches, 1)
        )

    def _stand_in(self, action: Action, index: int) -> Action:
        async def call(state: Any, **injected: Any) -> Any:
            if (early := await self._taken(index, state)) is not None:
                self._run.show(early)
                if early.error is not None:
                    raise early.error
                return early.result
            async with self._run.slots.one():
                if self._run.is_async and action.afunc is not None:
                    return await action.afunc(state, **injected)
                assert action.func is not None
                if self._run.is_async:
                    return await asyncio.to_thread(for_a_future, action.func, state, **injected)
                return action.func(state, **injected)

        return action if action.func is None and not self._run.is_async else action_through(action, call)

    async def _taken(self, index: int, state: Any) -> EarlyCall | None:
        run, side, name = self._run, self._side, self._task.node.name
        if side is None or run.is_dropped(side):
            return None
        if index == 0:
            is_retry, self._has_asked = self._has_asked, True
            self._early = None if is_retry else await side.next_task()
            if self._early is None and side.failed_to_start:
                await run.drop(side, side.failed_to_start)
            await run.check_shared_memory(side)
        if self._early is None or run.is_dropped(side) or index >= len(self._early.calls):
            return None
        call = self._early.calls[index]
        try:
            if self._early.node != name:
                raise CannotVouch(f"it went on to '{self._early.node}' instead")
            call.result = call.reading.vouch_for(call.result, state, side.old_ids)
        except CannotVouch as error:
            await run.drop(side, f"in {'the router of ' * bool(index)}'{name}', {error}")
            return None
        return call
