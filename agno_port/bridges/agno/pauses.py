"""A graph's pause as an Agno requirement, and the resolved requirement as the graph's next input."""

from __future__ import annotations

import json
import uuid
from typing import Any, TypedDict

from agno.workflow.types import OnReject, StepRequirement, UserInputField

from agno_port.bridges.agno.values import shown
from agno_port.control import Command


class InputRequest(TypedDict):
    """One interrupt, as the field of a requirement that a person fills in."""

    field: str
    id: str
    text: str


class Pause(TypedDict):
    """What a paused run waits for, as it is stored in the session."""

    id: str  # new for each pause, so that an answer cannot be used for a later one
    questions: list[InputRequest]
    confirmation: str | None


def new_pause(interrupts: list[Any], stops: list[str]) -> Pause:
    requests = [
        InputRequest(
            field="answer" if len(interrupts) == 1 else f"answer_{number}", id=one.id, text=_text(one)
        )
        for number, one in enumerate(interrupts, 1)
    ]
    confirmation = f"Paused {' and '.join(stops) or 'for approval'}. Continue?"
    return Pause(
        id=str(uuid.uuid4()), questions=requests, confirmation=confirmation if stops or not requests else None
    )


def message_of(pause: Pause) -> str:
    return "\n".join(filter(None, [*(one["text"] for one in pause["questions"]), pause["confirmation"]]))


def requirement_of(pause: Pause, step_name: str | None, step_index: int) -> StepRequirement:
    """Agno takes it for one made before the step, so on continuing it enters the step again."""
    fields = [UserInputField(one["field"], "any", one["text"]) for one in pause["questions"]]
    return StepRequirement(
        step_id=pause["id"],
        step_name=step_name,
        step_index=step_index,
        step_type="Loop",
        requires_confirmation=pause["confirmation"] is not None,
        confirmation_message=pause["confirmation"],
        on_reject=OnReject.cancel,
        requires_user_input=bool(fields),
        user_input_message=message_of(pause) if fields else None,
        user_input_schema=fields or None,
        output_review_message=message_of(pause),
    )


def is_answered(pause: Pause, requirement: StepRequirement | None) -> bool:
    """Judged by our own record, since a client sends the whole requirement back, with its demands."""
    if requirement is None or requirement.step_id != pause["id"] or requirement.confirmed is False:
        return False
    given = _given(requirement)
    is_confirmed = pause["confirmation"] is None or requirement.confirmed is True
    return is_confirmed and all(given.get(one["field"]) is not None for one in pause["questions"])


def take_answer(pause: Pause, requirement: StepRequirement) -> Command[Any] | None:
    given = _given(requirement)
    # Agno stores the requirement with the run, and drops a run that is not JSON.
    requirement.user_input = shown(requirement.user_input)
    for field in requirement.user_input_schema or ():
        field.value = shown(field.value)
    resume_values = {one["id"]: given[one["field"]] for one in pause["questions"]}
    return Command(resume=resume_values) if resume_values else None


def _given(requirement: StepRequirement) -> dict[str, Any]:
    filled = {field.name: field.value for field in requirement.user_input_schema or ()}
    return filled | (requirement.user_input or {})


def _text(interrupt: Any) -> str:
    value = shown(interrupt.value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
