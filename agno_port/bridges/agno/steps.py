"""The graph as Agno steps: a Loop whose Router picks, each time round, the nodes that are due."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, closing, contextmanager
from typing import Any

from agno.run.workflow import StepPausedEvent
from agno.workflow import Loop, Parallel, Router, Step, StepInput, StepOutput, Workflow
from agno.workflow.types import StepRequirement, StepType
from agno.workflow.workflow import STEP_TYPE_MAPPING

from agno_port.bridges.agno import pauses, tokens, values
from agno_port.bridges.agno.driver import Driver, TaskResult
from agno_port.bridges.agno.graph_call import ExportSource, GraphCall
from agno_port.sync_async import run_sync

_ROUTER = "__next__"


class _Router(Router):
    """Agno would prepare every choice again at each step, so a step's cost would grow with the graph."""

    def _prepare_steps(self) -> None:
        if not hasattr(self, "steps"):
            super()._prepare_steps()  # type: ignore[no-untyped-call]


class GraphLoop(Loop):
    """The Loop that runs a graph. Its own steps only describe it: each run gets a new, plain Loop."""

    def __init__(self, source: ExportSource, workflow: Workflow) -> None:
        self.source, self._workflow = source, workflow
        self._choices: list[Any] = [
            Step(name=name, executor=_outside_export) for name in source.outline.nodes
        ]
        router = Router(name=_ROUTER, choices=self._choices, selector=_outside_export)
        # The engine holds the recursion limit: a Loop that runs out reports success.
        super().__init__([router], name=source.graph.get_name(), max_iterations=sys.maxsize)

    def execute(self, step_input: StepInput, **given: Any) -> StepOutput:  # type: ignore[override]
        call = GraphCall(self.source, self._workflow, step_input, given, is_async=False)
        done = self._empty_output()
        with _running_sync(call):
            if call.driver and call.driver.tasks:
                done = self._loop(call, is_async=False).execute(step_input, **given)
        return call.output(done)

    async def aexecute(self, step_input: StepInput, **given: Any) -> StepOutput:  # type: ignore[override]
        call = GraphCall(self.source, self._workflow, step_input, given, is_async=True)
        done = self._empty_output()
        async with call.running():
            if call.driver and call.driver.tasks:
                done = await self._loop(call, is_async=True).aexecute(step_input, **given)
        return call.output(done)

    def execute_stream(self, step_input: StepInput, **given: Any) -> Iterator[Any]:  # type: ignore[override]
        call = GraphCall(self.source, self._workflow, step_input, given, is_async=False)
        done = self._empty_output()
        with _running_sync(call, is_streamed=True):
            if call.driver and call.driver.tasks:
                events: Any = self._loop(call, is_async=False).execute_stream(step_input, **given)
                with closing(events):
                    for event in events:
                        if isinstance(event, StepOutput):
                            done = event
                        else:
                            yield event
        yield from self._ending(call, done, given)

    async def aexecute_stream(  # type: ignore[override]
        self, step_input: StepInput, **given: Any
    ) -> AsyncIterator[Any]:
        call = GraphCall(self.source, self._workflow, step_input, given, is_async=True)
        done = self._empty_output()
        async with call.running(is_streamed=True):
            if call.driver and call.driver.tasks:
                events: Any = self._loop(call, is_async=True).aexecute_stream(step_input, **given)
                async with aclosing(events):
                    async for event in events:
                        if isinstance(event, StepOutput):
                            done = event
                        else:
                            yield event
        for event in self._ending(call, done, given):
            yield event

    def create_iteration_review_requirement(  # type: ignore[override]
        self, step_index: int, iteration_output: Any, **_: Any
    ) -> StepRequirement:
        return pauses.requirement_of(iteration_output.content, self.name, step_index)

    def _empty_output(self) -> StepOutput:
        return StepOutput(step_name=self.name, step_type=StepType.LOOP)

    def _loop(self, call: GraphCall, *, is_async: bool) -> Loop:
        driver = call.driver
        assert driver is not None

        def select(_: StepInput) -> Any:
            steps: list[Any] = [_step(call, driver, task, is_async=is_async) for task in driver.tasks]
            return steps[0] if len(steps) == 1 else Parallel(*steps)

        async def is_over(_: list[StepOutput]) -> bool:
            await driver.advance()
            return not driver.tasks

        ends: Any = is_over if is_async else lambda outputs: run_sync(is_over(outputs))
        router = _Router(name=_ROUTER, choices=self._choices, selector=select)
        return Loop([router], name=self.name, max_iterations=self.max_iterations, end_condition=ends)

    def _ending(self, call: GraphCall, done: StepOutput, given: dict[str, Any]) -> Iterator[Any]:
        output = call.output(done)
        if call.pause is not None:
            run, requirement = given["workflow_run_response"], pauses.requirement_of(call.pause, self.name, 0)
            yield StepPausedEvent(
                run_id=run.run_id,
                session_id=run.session_id,
                workflow_id=run.workflow_id,
                workflow_name=run.workflow_name,
                step_id=requirement.step_id,
                step_name=requirement.step_name,
                step_index=requirement.step_index,
                requires_confirmation=requirement.requires_confirmation,
                confirmation_message=requirement.confirmation_message,
                requires_user_input=requirement.requires_user_input,
                user_input_message=requirement.user_input_message,
                user_input_schema=[field.to_dict() for field in requirement.user_input_schema or ()] or None,
            )
        yield output


STEP_TYPE_MAPPING[GraphLoop] = StepType.LOOP  # Agno goes by the exact class when it describes a workflow


def _step(call: GraphCall, driver: Driver, task: Any, *, is_async: bool) -> Step:
    def output(result: TaskResult) -> StepOutput:
        return StepOutput(
            content=values.shown(result.update), success=not result.failure, error=result.failure
        )

    def node(_: StepInput) -> StepOutput:
        return output(run_sync(driver.perform(task)))

    async def async_node(_: StepInput) -> StepOutput:
        return output(await driver.perform(task))

    def streaming_node(_: StepInput) -> Iterator[Any]:
        with closing(tokens.streamed(driver, task, call.run_id)) as events:
            for event in events:
                yield output(event) if isinstance(event, TaskResult) else event

    async def async_streaming_node(_: StepInput) -> AsyncIterator[Any]:
        async with aclosing(tokens.astreamed(driver, task, call.run_id)) as events:
            async for event in events:
                yield output(event) if isinstance(event, TaskResult) else event

    executors: Any = (streaming_node, async_streaming_node) if call.has_tokens else (node, async_node)
    # Retries are the graph's own business: by default Agno would run a failing node four times.
    return Step(name=f"{task.node.name}", executor=executors[is_async], max_retries=0)


@contextmanager
def _running_sync(call: GraphCall, *, is_streamed: bool = False) -> Iterator[None]:
    """`call.running` for a sync run, in which it never suspends."""
    running = call.running(is_streamed=is_streamed)
    run_sync(running.__aenter__())
    try:
        yield
    except BaseException as error:
        if not run_sync(running.__aexit__(type(error), error, error.__traceback__)):
            raise
    else:
        run_sync(running.__aexit__(None, None, None))


def _outside_export(_: StepInput) -> Any:
    raise RuntimeError("The steps of an exported graph run only in the Workflow that to_agno returned")
