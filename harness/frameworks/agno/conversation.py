"""An Agno `Workflow` as a target: a scenario's input and turns, in one new session."""

from __future__ import annotations

import copy
import inspect
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any

from harness.errors import BadInput
from harness.formats.workflow_trace import PAUSED
from harness.frameworks.agno.databases import empty_like
from harness.frameworks.protocol import THREAD_ID, RunInputs
from harness.frameworks.saved_threads import in_place_of

_AGNOS_KEYS = ("workflow_id", "workflow_name", "current_session_id", "current_run_id", "current_user_id")
_PARTS = ("steps", "else_steps", "choices", "workflow", "executor", "selector", "evaluator", "end_condition")

TurnHook = Callable[["Conversation"], AbstractContextManager[None]]


def is_workflow(thing: Any) -> bool:
    return isinstance(thing, getattr(sys.modules.get("agno.workflow.workflow"), "Workflow", ()))


def own_state(session_state: Mapping[str, Any] | None) -> dict[str, Any]:
    return {key: value for key, value in (session_state or {}).items() if key not in _AGNOS_KEYS}


def waiting_in(response: Any) -> list[str]:
    """The step that a run is paused before. Any other pause has no name."""
    if response is None or not response.is_paused:
        return []
    requirement = next(reversed(response.step_requirements or ()), None)
    is_before_a_step = requirement and requirement.step_type == "Step" and not requirement.is_post_execution
    return [requirement.step_name if requirement and is_before_a_step else PAUSED]


def needs_async(part: Any) -> bool:
    if isinstance(part, list):
        return any(map(needs_async, part))
    if is_workflow(part) or type(part).__module__.startswith("agno.workflow."):
        return any(needs_async(getattr(part, name, None)) for name in _PARTS)
    functions = (part, type(part).__call__)
    return any(inspect.iscoroutinefunction(one) or inspect.isasyncgenfunction(one) for one in functions)


class Conversation:
    """One session of a workflow. `response` and `state` are as the latest turn left them.

    With `is_port` the turns were written for another app, and one that does not fit is bad input. The
    scenario's own Workflow may be running live, so nothing that it has paid for is thrown away.
    """

    def __init__(
        self,
        workflow: Any,
        inputs: RunInputs,
        *,
        is_async: bool,
        is_port: bool = True,
        around_turns: Sequence[TurnHook] = (),
    ) -> None:
        self.workflow = workflow
        self._is_port = is_port
        self.response: Any = None
        self.state: dict[str, Any] = {}
        self._inputs, self._is_async, self._around_turns = inputs, is_async, around_turns
        self._dependencies = {**inputs.config.get("configurable", {}), **(inputs.context or {})} or None

    async def run(self) -> dict[str, Any]:
        """The session's state after the input and after each turn."""
        has_own_db, states = self.workflow.db is not None, []
        if self._inputs.turns or has_own_db:
            vars(self.workflow)["db"] = in_place_of(self.workflow.db, empty_like(self.workflow.db))
        for turn in ({"input": self._inputs.input}, *self._inputs.turns):
            with ExitStack() as hooks:
                for hook in self._around_turns:
                    hooks.enter_context(hook(self))
                self.state = await self._run_turn(turn)
            states.append(self.state)
        return {"has_own_db": has_own_db, "states": states}

    async def _run_turn(self, turn: dict[str, Any]) -> dict[str, Any]:
        workflow, state = self.workflow, {}
        if "update" in turn:
            workflow.update_session_state(turn["update"], THREAD_ID)
        elif "input" in turn:
            state = copy.deepcopy(turn["input"]) if isinstance(turn["input"], dict) else {}
            options = {"session_id": THREAD_ID, "session_state": state, "dependencies": self._dependencies}
            await self._finish((workflow.arun if self._is_async else workflow.run)(turn["input"], **options))
        elif waiting_in(self.response) and self._answer(turn):
            go_on = workflow.acontinue_run if self._is_async else workflow.continue_run
            await self._finish(go_on(self.response))
        return own_state(state if workflow.db is None else workflow.get_session_state(THREAD_ID))

    async def _finish(self, result: Any) -> None:
        result = await result if inspect.isawaitable(result) else result
        if isinstance(result, Iterator | AsyncIterator):
            _ = list(result) if isinstance(result, Iterator) else [event async for event in result]
            result = self.workflow.db and self.workflow.get_last_run_output(THREAD_ID)
        self.response = result

    def _answer(self, turn: dict[str, Any]) -> bool:
        """Whether the run can go on."""
        if self.response.active_error_requirements:
            return False
        requirement = self.response.step_requirements[-1]
        if "continue" in turn:  # it passes a breakpoint, but gives no resume value
            if is_breakpoint := requirement.needs_confirmation and not requirement.is_post_execution:
                requirement.confirm()
            return bool(is_breakpoint and requirement.is_resolved)
        answers = turn.get("answers", [turn.get("resume")])
        if len(answers) != 1:
            raise ValueError(f"the turn has {len(answers)} answers, but Agno takes one at a time")
        self._resolve(requirement, answers[0])
        return True

    def _resolve(self, requirement: Any, answer: Any) -> None:
        if requirement.requires_route_selection:
            requirement.select(*(answer if isinstance(answer, list) else [answer]))
        elif requirement.requires_user_input:
            fields = [field.name for field in requirement.user_input_schema or ()]
            is_by_name = isinstance(answer, dict) and (len(fields) != 1 or answer.keys() == set(fields))
            requirement.set_user_input(**(answer if is_by_name else {(fields or ["answer"])[0]: answer}))
            requirement.confirm()
        elif requirement.requires_executor_input:
            for call in requirement.executor_requirements:
                if not call["tool_execution"].get("requires_confirmation"):
                    raise (BadInput if self._is_port else ValueError)(
                        f"step {requirement.step_name}: of a tool's pauses, only a confirmation is answered"
                    )
            for call in requirement.executor_requirements:
                is_approved = self._approves(requirement, answer)
                call["confirmation"] = call["tool_execution"]["confirmed"] = is_approved
        elif self._approves(requirement, answer):
            requirement.confirm()
        else:
            requirement.reject(answer if isinstance(answer, str) else None)

    def _approves(self, requirement: Any, answer: Any) -> bool:
        if self._is_port and not isinstance(answer, bool) and not self._inputs.port.approvals:
            raise BadInput(
                f"step {requirement.step_name} asks for approval, and the answer is {answer!r}; "
                "list the answers that approve as `approvals` under [port] in scenario.toml"
            )
        return answer is True or answer in self._inputs.port.approvals
