"""The probe for a hand-written Agno `Workflow`. It imports nothing of Agno's.

Each `Step` is a task, whose input is `session_state` before it and whose writes are the fields that
changed. The steps of one `Parallel` share a step of the trace. Where the recorded app is a Workflow too, the
content that a step or the run puts out counts as one more field, since many keep nothing in their state.
"""

from __future__ import annotations

import functools
import itertools
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from harness.formats.trace import NESTING, Event, Place, Run, Step, Task, nested_prefix
from harness.formats.workflow_trace import AGNO, PAUSED, RAN_OUT, changes, session_as_thread
from harness.frameworks import saved_threads
from harness.frameworks.agno.conversation import Conversation, TurnHook, own_state, waiting_in
from harness.frameworks.agno.overlap import Overlap
from harness.frameworks.agno.scheduler import Branch, BranchScheduler
from harness.frameworks.protocol import Scheduling
from harness.observe.observer import Observer
from harness.observe.run_tracer import current_tracer
from harness.patching import threads
from harness.patching.method_hooks import Arguments, MethodScope, scoped
from harness.patching.registry import on_undo
from harness.patching.wrapping import when_imported, wrap_method
from harness.values.agno_messages import with_messages_as_said
from harness.values.failures import describe
from harness.values.freeze import freeze
from harness.values.frozen import Frozen

_WAYS = ("{}", "{}_stream", "a{}", "a{}_stream")
_CONTAINERS = ("Steps", "Loop", "Router", "Condition")
_CONTENT = "output content"


def observe(observer: Observer, scheduling: Scheduling, around_turns: list[TurnHook]) -> None:
    overlap = None
    if scheduling.overlapping:  # a Parallel then has no states in the trace: they never stand still
        scheduling.overlapping.add_listener(overlap := Overlap(_is_in_a_branch))
    threads.carry(_scope)

    def patch_workflow(module: Any) -> None:
        def begin(workflow: Any, given: Arguments) -> _Execution | None:
            # Inside a graph's node, a Workflow is that node's own business.
            return (
                None if current_tracer() else _RunScope(observer, scheduling, overlap, workflow, given.kwargs)
            )

        for way in _WAYS:
            for name in ("execute", "continue_execute"):
                scoped(module.Workflow, "_" + way.format(name), begin)

    def patch_part(name: str, kind: type[_PartScope], module: Any) -> None:
        for way in _WAYS:
            scoped(getattr(module, name), way.format("execute"), kind.begin)

    when_imported("agno.workflow.workflow", patch_workflow)
    when_imported("agno.db.base", functools.partial(_watch_deletions, observer))
    when_imported("agno.workflow.loop", _note_running_out)
    kinds = {"Step": _StepScope, "Parallel": _ParallelScope} | dict.fromkeys(_CONTAINERS, _PartScope)
    for name, kind in kinds.items():
        when_imported(f"agno.workflow.{name.lower()}", functools.partial(patch_part, name, kind))

    @contextmanager
    def tracing(conversation: Conversation) -> Iterator[None]:
        before = len(observer.runs)
        yield
        state = _frozen(conversation.state)
        if len(observer.runs) == before:  # an edit, or a turn that set no step going
            observer.begin(Run(conversation.workflow.name or "Workflow", AGNO, [], None, output=state))
        # Whether the db is its own or a lent one is in the conversation's result.
        observer.runs[-1].thread = session_as_thread(state, waiting_in(conversation.response), has_db=True)

    around_turns.append(tracing)
    on_undo(lambda: around_turns.remove(tracing))


def _watch_deletions(observer: Observer, module: Any) -> None:
    for base in (module.BaseDb, module.AsyncBaseDb):
        saved_threads.watch_deletions(observer, base, "delete_session", "delete_sessions")


class _Execution(MethodScope):
    """One execution of a workflow or of a part of one."""

    run: _RunScope
    branch: Branch | None = None  # inside a Parallel

    @contextmanager
    def inside(self) -> Iterator[None]:
        token = _scope.set(self)
        try:
            yield
        finally:
            _scope.reset(token)


_scope: ContextVar[_Execution | None] = ContextVar("agno_scope", default=None)


def _is_in_a_branch() -> bool:
    scope = _scope.get()
    return scope is not None and (scope.branch is not None or scope.run.is_in_a_branch)


class _RunScope(_Execution):
    def __init__(
        self,
        observer: Observer,
        scheduling: Scheduling,
        overlap: Overlap | None,
        workflow: Any,
        options: dict[str, Any],
    ) -> None:
        self.run, self.observer, self.port = self, observer, scheduling.port
        self._is_recorded_alike = scheduling.is_recorded_alike
        self.scheduler = overlap or BranchScheduler(self.port.branch_order)
        self.is_in_a_branch = _is_in_a_branch()  # of an outer Workflow
        self.parallels, self.lock = itertools.count(), threading.Lock()
        self._overlaps, self._has_db = overlap is not None, workflow.db is not None
        self._context, self._response = options["run_context"], options["workflow_run_response"]
        self.traced = Run(workflow.name or "Workflow", AGNO, [], self.state())
        self.traced.defaults = _frozen(workflow.session_state)
        if self._has_db and observer.locate().task is None:
            saved_threads.note_saved(observer, workflow.db, self._context.session_id)
        self._caller = observer.begin(self.traced)
        self._visits: Counter[str] = Counter()
        for requirement in (self._response.step_requirements or [])[-1:]:
            if (
                requirement.confirmed is False and not requirement.is_post_execution
            ):  # refusing is all that the step does
                task = self.add_task(requirement.step_name, None)[0]
                task.writes, self.traced.steps[-1].state = {}, task.input

    def state(self, branch: Branch | None = None) -> Frozen:
        is_moving = self._overlaps and (branch or self.is_in_a_branch)
        return {} if is_moving else _frozen(self._context.session_state)

    def content_of(self, output: Any) -> dict[str, Frozen]:
        return {_CONTENT: freeze(output.content)} if self._is_recorded_alike else {}

    def add_step(self) -> None:
        self.traced.steps.append(Step(len(self.traced.steps), []))

    def add_task(self, node: str, branch: Branch | None) -> tuple[Task, Place]:
        if branch is None:
            self.add_step()
        steps, caller = self.traced.steps, self._caller
        forks = list(map(list, zip(branch.parallels, branch.path, strict=True))) if branch else []
        steps[-1].tasks.append(Task(node, self.state(branch), branch=forks))
        path = node if caller.node is None else nested_prefix(caller.node) + node
        name = self.port.original_node(path).rpartition(NESTING)[2]
        label = f"{caller.task + '/' if caller.task else ''}{caller.address[-1]}/{name}#{self._visits[name]}"
        self._visits[name] += 1
        index = len(steps) - self._is_recorded_alike  # a graph spends its step 0 on the input
        return steps[-1].tasks[-1], Place(
            [*caller.address, index, len(steps[-1].tasks) - 1], None, path, label
        )

    def end(self, error: BaseException | None) -> None:
        traced, response = self.traced, self._response
        traced.output = self.state()
        traced.thread = session_as_thread(traced.output, waiting_in(response), has_db=self._has_db)
        traced.output = traced.output | self.content_of(response)
        if isinstance(error, Exception):
            traced.error = describe(error)
        elif response.status.name == "error":
            traced.error = {"raises": "RunStatus.error", "message": str(response.content)}


class _PartScope(_Execution):
    @classmethod
    def begin(cls, part: Any, _: Arguments) -> _Execution | None:
        around = _scope.get()
        # A step that a step's own code executes is part of that step.
        return (
            None
            if around is None or isinstance(around, _StepScope) or current_tracer()
            else cls(part, around)
        )

    def __init__(self, part: Any, around: _Execution) -> None:
        self.run, self._part = around.run, part
        self._parallel = around if isinstance(around, _ParallelScope) else None
        self.branch = self._parallel.branch_of(part) if self._parallel else around.branch
        if self.branch is not None:
            self.waits_for = self.run.scheduler.wait(self.branch, is_step=isinstance(self, _StepScope))

    def end(self, error: BaseException | None) -> None:
        if self._parallel and self.branch:
            self._parallel.branch_ended(self.branch)


class _ParallelScope(_PartScope):
    def start(self) -> None:
        self._left = len(self._part.steps)
        self._taken: set[int] = set()
        self._outer = self.branch or Branch(())
        self._steps_before = self._outer.steps
        self._parallels = (*self._outer.parallels, next(self.run.parallels))
        if self.branch is None:
            self.run.add_step()
        self.run.scheduler.add_running(max(self._left - 1, 0))

    def branch_of(self, part: Any) -> Branch:
        with self.run.lock:
            position = next(
                i for i, one in enumerate(self._part.steps) if one is part and i not in self._taken
            )
            self._taken.add(position)
        return Branch((*self._outer.path, position), self._steps_before, self._parallels)

    def branch_ended(self, branch: Branch) -> None:
        with self.run.lock:
            self._outer.steps = max(self._outer.steps, branch.steps)
            left = self._left = self._left - 1
        if left:  # the last one hands its turn back to whatever follows the Parallel
            self.run.scheduler.add_running(-1)

    def end(self, error: BaseException | None) -> None:
        if self.branch is None:
            self.run.traced.steps[-1].state = self.run.state()
        super().end(error)


class _StepScope(_PartScope):
    def start(self) -> None:
        with self.run.lock:
            self._task, self._place = self.run.add_task(self._part.name or "unnamed_step", self.branch)
        self._step = self.run.traced.steps[-1]

    @contextmanager
    def inside(self) -> Iterator[None]:
        with super().inside(), self.run.observer.inside(self._task, self._place):
            yield

    def on_result(self, item: Any) -> None:
        if type(item).__name__ == "StepOutput":  # a reader of its stream may stop here
            self._note_state()
            self._task.writes = (self._task.writes or {}) | self.run.content_of(item)
            self._task.interrupts = [PAUSED] if item.is_paused else []
            failure = {"raises": "a failed StepOutput", "message": str(item.error or item.content)}
            self._task.error = None if item.success else failure

    def end(self, error: BaseException | None) -> None:
        if isinstance(error, Exception):
            self._note_state()
            self._task.error = describe(error)
        super().end(error)

    def _note_state(self) -> None:
        self._step.state = self.run.state(self.branch)
        self._task.writes = changes(self._task.input, self._step.state)


def _note_running_out(module: Any) -> None:
    def noted(loop: Any, has_ended: Any, iteration: int) -> Any:
        scope = _scope.get()
        if scope and loop.end_condition and not has_ended and iteration >= loop.max_iterations:
            scope.run.traced.events.append(
                Event(RAN_OUT, [loop.name or "unnamed"], len(scope.run.traced.steps))
            )
        return has_ended

    def evaluate(original: Callable[..., Any], loop: Any, results: Any, current_iteration: int = 0) -> Any:
        return noted(loop, original(loop, results, current_iteration), current_iteration)

    async def aevaluate(
        original: Callable[..., Any], loop: Any, results: Any, current_iteration: int = 0
    ) -> Any:
        return noted(loop, await original(loop, results, current_iteration), current_iteration)

    wrap_method(module.Loop, "_evaluate_end_condition", evaluate)
    wrap_method(module.Loop, "_aevaluate_end_condition", aevaluate)


def _frozen(session_state: Any) -> Frozen:
    return with_messages_as_said(freeze(own_state(session_state)))
