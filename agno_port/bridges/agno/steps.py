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

from agno_port.bridges.agno import pauses, values
from agno_port.bridges.agno.driving import Drive, Report
from agno_port.bridges.agno.source import Source
from agno_port.bridges.agno.turn import Turn
from agno_port.either import finish

_ROUTER = "__next__"


class GraphLoop(Loop):
    """Its own steps only describe the graph. Each run gets a plain Loop of its own, so runs share nothing."""

    def __init__(self, source: Source, workflow: Workflow) -> None:
        self.source, self._workflow = source, workflow
        self._choices: list[Any] = [Step(name=name, executor=_misplaced) for name in source.outline.nodes]
        router = Router(name=_ROUTER, choices=self._choices, selector=_misplaced)
        # The engine holds the recursion limit: a Loop that runs out reports success.
        super().__init__([router], name=source.graph.get_name(), max_iterations=sys.maxsize)

    def execute(self, step_input: StepInput, **given: Any) -> StepOutput:  # type: ignore[override]
        turn = Turn(self.source, self._workflow, step_input, given, is_async=False)
        done = self._nothing()
        with _taken(turn):
            if turn.drive and turn.drive.tasks:
                done = self._loop(turn.drive, is_async=False).execute(step_input, **given)
        return turn.output(done)

    async def aexecute(self, step_input: StepInput, **given: Any) -> StepOutput:  # type: ignore[override]
        turn = Turn(self.source, self._workflow, step_input, given, is_async=True)
        done = self._nothing()
        async with turn.taken():
            if turn.drive and turn.drive.tasks:
                done = await self._loop(turn.drive, is_async=True).aexecute(step_input, **given)
        return turn.output(done)

    def execute_stream(self, step_input: StepInput, **given: Any) -> Iterator[Any]:  # type: ignore[override]
        turn = Turn(self.source, self._workflow, step_input, given, is_async=False)
        done = self._nothing()
        with _taken(turn, is_streamed=True):
            if turn.drive and turn.drive.tasks:
                events: Any = self._loop(turn.drive, is_async=False).execute_stream(step_input, **given)
                with closing(events):
                    for event in events:
                        if isinstance(event, StepOutput):
                            done = event
                        else:
                            yield event
        yield from self._ending(turn, done, given)

    async def aexecute_stream(  # type: ignore[override]
        self, step_input: StepInput, **given: Any
    ) -> AsyncIterator[Any]:
        turn = Turn(self.source, self._workflow, step_input, given, is_async=True)
        done = self._nothing()
        async with turn.taken(is_streamed=True):
            if turn.drive and turn.drive.tasks:
                events: Any = self._loop(turn.drive, is_async=True).aexecute_stream(step_input, **given)
                async with aclosing(events):
                    async for event in events:
                        if isinstance(event, StepOutput):
                            done = event
                        else:
                            yield event
        for event in self._ending(turn, done, given):
            yield event

    def create_iteration_review_requirement(  # type: ignore[override]
        self, step_index: int, iteration_output: Any, **_: Any
    ) -> StepRequirement:
        return pauses.requirement_of(iteration_output.content, self.name, step_index)

    def _nothing(self) -> StepOutput:
        return StepOutput(step_name=self.name, step_type=StepType.LOOP)

    def _loop(self, drive: Drive, *, is_async: bool) -> Loop:
        def select(_: StepInput) -> Any:
            steps: list[Any] = [_step(drive, task, is_async=is_async) for task in drive.tasks]
            return steps[0] if len(steps) == 1 else Parallel(*steps)

        async def is_over(_: list[StepOutput]) -> bool:
            await drive.advance()
            return not drive.tasks

        ends: Any = is_over if is_async else lambda outputs: finish(is_over(outputs))
        router = Router(name=_ROUTER, choices=self._choices, selector=select)
        return Loop([router], name=self.name, max_iterations=self.max_iterations, end_condition=ends)

    def _ending(self, turn: Turn, done: StepOutput, given: dict[str, Any]) -> Iterator[Any]:
        output = turn.output(done)
        if turn.pause is not None:
            run, asked = given["workflow_run_response"], pauses.requirement_of(turn.pause, self.name, 0)
            yield StepPausedEvent(
                run_id=run.run_id,
                session_id=run.session_id,
                workflow_id=run.workflow_id,
                workflow_name=run.workflow_name,
                step_id=asked.step_id,
                step_name=asked.step_name,
                step_index=asked.step_index,
                requires_confirmation=asked.requires_confirmation,
                confirmation_message=asked.confirmation_message,
                requires_user_input=asked.requires_user_input,
                user_input_message=asked.user_input_message,
                user_input_schema=[field.to_dict() for field in asked.user_input_schema or ()] or None,
            )
        yield output


STEP_TYPE_MAPPING[GraphLoop] = StepType.LOOP  # Agno goes by the exact class when it describes a workflow


def _step(drive: Drive, task: Any, *, is_async: bool) -> Step:
    def output(report: Report) -> StepOutput:
        return StepOutput(
            content=values.shown(report.update), success=not report.failure, error=report.failure
        )

    def node(_: StepInput) -> StepOutput:
        return output(finish(drive.perform(task)))

    async def async_node(_: StepInput) -> StepOutput:
        return output(await drive.perform(task))

    # Retries are the graph's own business: by default Agno would run a failing node four times.
    return Step(name=f"{task.node.name}", executor=async_node if is_async else node, max_retries=0)


@contextmanager
def _taken(turn: Turn, *, is_streamed: bool = False) -> Iterator[None]:
    """In a sync run the turn never suspends."""
    taken = turn.taken(is_streamed=is_streamed)
    finish(taken.__aenter__())
    try:
        yield
    except BaseException as error:
        if not finish(taken.__aexit__(type(error), error, error.__traceback__)):
            raise
    else:
        finish(taken.__aexit__(None, None, None))


def _misplaced(_: StepInput) -> Any:
    raise RuntimeError("The steps of an exported graph run only in the Workflow that to_agno returned")
