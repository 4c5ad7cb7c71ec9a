"""`interrupt()`: pausing a run until its caller gives a resume value."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agno_port.checkpoint.saver import interrupt_id
from agno_port.compat import interop
from agno_port.errors import GraphInterrupt
from agno_port.results import Interrupt
from agno_port.runtime.context import get_config

RESUME = "__resume__"  # the key under which a task writes the resume values that it has used
INTERRUPT_IDS = "__interrupt_ids"  # in `configurable`: makes the ids that the thread's saver expects


@dataclass(slots=True)
class Scratchpad:
    """A task's counters and resume values. LangGraph's helpers read the same names."""

    step: int
    stop: int
    call_counter: Callable[[], int]
    interrupt_counter: Callable[[], int]
    subgraph_counter: Callable[[], int]
    get_null_resume: Callable[[bool], Any]  # the resume value that was given without an id
    resume: list[Any]


def interrupt(value: Any, *, response_schema: Any = None) -> Any:
    """Pause the run and show `value` to the caller; when resumed, return the resume value.

    A resumed node runs again from its start, and its calls get their resume values by position.
    A type given as `response_schema` validates the resume value; a dict is only shown.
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
    resume_value = pad.resume[position] if is_known else pad.get_null_resume(True)
    if not is_known and resume_value is None:
        place = (configurable["checkpoint_ns"], len(pad.resume))
        make_id = configurable.get(INTERRUPT_IDS)
        id = make_id(*place) if make_id else (*kinds.interrupt_ids(*place), interrupt_id(*place))[0]
        raised = Interrupt(value, id, adapter.json_schema() if adapter else response_schema)
        raise kinds.error(GraphInterrupt)((kinds.export(raised),))
    try:
        accepted = adapter.validate_python(resume_value) if adapter else resume_value
    except ValueError as error:  # the interrupt stays pending
        setattr(error, kinds.invalid_resume_mark, True)
        raise
    if not is_known:
        pad.resume.append(resume_value)
    configurable[kinds.keys.send]([(RESUME, pad.resume[: position + 1])])
    return accepted
