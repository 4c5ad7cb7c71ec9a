"""Pausing a run to ask a question."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agno_port.checkpoint.saver import interrupt_id
from agno_port.compat import interop
from agno_port.errors import GraphInterrupt
from agno_port.results import Interrupt
from agno_port.runtime.context import get_config

ANSWERS = "__resume__"  # the key under which a task writes the answers it has used
INTERRUPT_IDS = "__interrupt_ids"  # in `configurable`: makes the ids that the thread's saver expects


@dataclass(slots=True)
class Scratchpad:
    """A task's counters and answers. LangGraph's helpers read the same names."""

    step: int
    stop: int
    call_counter: Callable[[], int]
    interrupt_counter: Callable[[], int]
    subgraph_counter: Callable[[], int]
    get_null_resume: Callable[[bool], Any]  # the answer that was given without an id
    resume: list[Any]


def interrupt(value: Any, *, response_schema: Any = None) -> Any:
    """Pause the run and show `value` to the caller; when resumed, return their answer.

    A resumed node runs again from its start, and its calls are matched with answers by position.
    A type given as `response_schema` validates the answer; a dict is only shown.
    """
    kinds = interop.current()
    configurable = get_config()["configurable"]
    pad = configurable[kinds.keys.scratchpad]
    adapter = None
    if response_schema is not None and not isinstance(response_schema, dict):
        from pydantic import TypeAdapter

        adapter = TypeAdapter(response_schema)

    position = pad.interrupt_counter()
    is_known = position < len(pad.resume)
    answer = pad.resume[position] if is_known else pad.get_null_resume(True)
    if not is_known and answer is None:
        place = (configurable["checkpoint_ns"], len(pad.resume))
        make_id = configurable.get(INTERRUPT_IDS)
        id = make_id(*place) if make_id else (*kinds.interrupt_ids(*place), interrupt_id(*place))[0]
        question = Interrupt(value, id, adapter.json_schema() if adapter else response_schema)
        raise kinds.error(GraphInterrupt)((kinds.export(question),))
    try:
        accepted = adapter.validate_python(answer) if adapter else answer
    except ValueError as error:  # the question stays open
        setattr(error, kinds.invalid_resume_mark, True)
        raise
    if not is_known:
        pad.resume.append(answer)
    configurable[kinds.keys.send]([(ANSWERS, pad.resume[: position + 1])])
    return accepted
