"""An Agno `Workflow` as a target: a scenario's input and turns, in one new session."""

from __future__ import annotations

import asyncio
import copy
import inspect
import sys
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any, ClassVar

from agno_port import either
from harness.errors import BadInput
from harness.formats.workflow_trace import PAUSED
from harness.frameworks.agno.databases import empty_like

_SESSION = "scenario"
_AGNOS_KEYS = ("workflow_id", "workflow_name", "current_session_id", "current_run_id", "current_user_id")
_PARTS = ("steps", "else_steps", "choices", "workflow", "executor", "selector", "evaluator", "end_condition")


def is_workflow(thing: Any) -> bool:
    return isinstance(thing, getattr(sys.modules.get("agno.workflow.workflow"), "Workflow", ()))


def own_state(session_state: Mapping[str, Any] | None) -> dict[str, Any]:
    return {key: value for key, value in (session_state or {}).items() if key not in _AGNOS_KEYS}


def waiting_in(response: Any) -> list[str]:
    """The step that a run is paused before. Any other pause has no name."""
    if response is None or not response.is_paused:
        return []
    asked = next(reversed(response.step_requirements or ()), None)
    is_before_a_step = asked and asked.step_type == "Step" and not asked.is_post_execution
    return [asked.step_name if asked and is_before_a_step else PAUSED]


def _needs_async(part: Any) -> bool:
    if isinstance(part, list):
        return any(map(_needs_async, part))
    if is_workflow(part) or type(part).__module__.startswith("agno.workflow."):
        return any(_needs_async(getattr(part, name, None)) for name in _PARTS)
    functions = (part, type(part).__call__)
    return any(inspect.iscoroutinefunction(one) or inspect.isasyncgenfunction(one) for one in functions)


class Conversation:
    approvals: ClassVar[list[Any]] = []  # the port's; a process runs one job

    def __init__(
        self, workflow: Any, config: dict[str, Any], *, is_async: bool | None, context: Any = None
    ) -> None:
        self.workflow = workflow
        self.response: Any = None
        self._has_own_db = workflow.db is not None
        self._dependencies = {**config.get("configurable", {}), **(context or {})} or None
        self._is_async = _needs_async(workflow) if is_async is None else is_async

    def hold(self, input: Any, turns: list[dict[str, Any]]) -> dict[str, Any]:
        """The session's state after the input and after each turn."""
        if turns or self._has_own_db:
            vars(self.workflow)["db"] = empty_like(self.workflow.db)

        async def take_all() -> list[Any]:
            return [await self.take(turn) for turn in ({"input": input}, *turns)]

        states = (asyncio.run if self._is_async else either.finish)(take_all())
        return {"has_own_db": self._has_own_db, "states": states}

    async def take(self, turn: dict[str, Any]) -> dict[str, Any]:
        workflow, state = self.workflow, {}
        if "update" in turn:
            workflow.update_session_state(turn["update"], _SESSION)
        elif "input" in turn:
            state = copy.deepcopy(turn["input"]) if isinstance(turn["input"], dict) else {}
            options = {"session_id": _SESSION, "session_state": state, "dependencies": self._dependencies}
            await self._finish((workflow.arun if self._is_async else workflow.run)(turn["input"], **options))
        elif waiting_in(self.response) and self._answer(turn):
            go_on = workflow.acontinue_run if self._is_async else workflow.continue_run
            await self._finish(go_on(self.response))
        return own_state(state if workflow.db is None else workflow.get_session_state(_SESSION))

    async def _finish(self, result: Any) -> None:
        result = await result if inspect.isawaitable(result) else result
        if isinstance(result, Iterator | AsyncIterator):
            _ = list(result) if isinstance(result, Iterator) else [event async for event in result]
            result = self.workflow.db and self.workflow.get_last_run_output(_SESSION)
        self.response = result

    def _answer(self, turn: dict[str, Any]) -> bool:
        """Whether the run can go on."""
        if self.response.active_error_requirements:
            return False
        asked = self.response.step_requirements[-1]
        if "continue" in turn:  # it passes a breakpoint, but answers no question
            if is_breakpoint := asked.needs_confirmation and not asked.is_post_execution:
                asked.confirm()
            return bool(is_breakpoint and asked.is_resolved)
        answers = turn.get("answers", [turn.get("resume")])
        if len(answers) != 1:
            raise ValueError(f"the turn has {len(answers)} answers, but Agno asks one question at a time")
        self._resolve(asked, answers[0])
        return True

    def _resolve(self, asked: Any, answer: Any) -> None:
        if asked.requires_route_selection:
            asked.select(*(answer if isinstance(answer, list) else [answer]))
        elif asked.requires_user_input:
            fields = [field.name for field in asked.user_input_schema or ()]
            is_by_name = isinstance(answer, dict) and (len(fields) != 1 or answer.keys() == set(fields))
            asked.set_user_input(**(answer if is_by_name else {(fields or ["answer"])[0]: answer}))
            asked.confirm()
        elif asked.requires_executor_input:
            for call in (requirement["tool_execution"] for requirement in asked.executor_requirements):
                if not call.get("requires_confirmation"):
                    raise BadInput(
                        f"step {asked.step_name}: of a tool's pauses, only a confirmation is answered"
                    )
            for requirement in asked.executor_requirements:
                is_approved = self._approves(asked, answer)
                requirement["confirmation"] = requirement["tool_execution"]["confirmed"] = is_approved
        elif self._approves(asked, answer):
            asked.confirm()
        else:
            asked.reject(answer if isinstance(answer, str) else None)

    def _approves(self, asked: Any, answer: Any) -> bool:
        if not isinstance(answer, bool) and not self.approvals:
            raise BadInput(
                f"step {asked.step_name} asks for approval, and the answer is {answer!r}; "
                "list the answers that approve as `approvals` under [port] in scenario.toml"
            )
        return answer is True or answer in self.approvals
