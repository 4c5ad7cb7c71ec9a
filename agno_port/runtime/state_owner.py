"""The interface of something that holds a run's state in the run's place, as a workflow's manager does.

A plain run's machine has the only copy of the state. With an owner, the state outlives the run and may be
updated from outside it at any time. The owner's copy is then the one that counts. The machine has a
snapshot, which the run replaces with what the owner hands it: at the start, before each step, after each
outside update during a step, and for the commit. The owner never touches the machine or the thread.
"""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, Protocol

from agno_port.checkpoint.records import Checkpoint
from agno_port.runtime.context import StreamWriter
from agno_port.runtime.task import Task

Values = dict[str, Any]

# Ends a step. It takes the state before the step, the new value of each key that changed, and the updates
# that no task returned.
EndStep = Callable[[Values, Values, Sequence[Values]], None]


class StateOwner(Protocol):
    """Serves one async run."""

    @property
    def defaults(self) -> Mapping[str, Any]:
        """The values that the state started from."""

    @property
    def bookkeeping(self) -> tuple[str, ...]:
        """The keys that it keeps for itself."""

    @property
    def stream_writer(self) -> StreamWriter | None:
        """What the nodes get in place of the run's own, if anything."""

    def recursion_limit(self, saved: Checkpoint | None, *, has_new_input: bool) -> int:
        """The limit for a machine that starts from `saved`."""

    def start(self, saved: Checkpoint | None) -> Values:
        """The state that the run starts from."""

    def begin_step(self, take: Callable[[Values], None]) -> None:
        """Call `take` with the state now, and again after each outside update until the step commits."""

    def commit(self, tasks: Sequence[Task], end_step: EndStep) -> None:
        """Apply the writes of `tasks`, in that order. They count only if `end_step` returns."""

    def is_saved(self, values: Values) -> bool:
        """Whether the thread's newest checkpoint has these values."""

    def is_sealed(self, key: str, value: Any) -> bool:
        """Whether no code of the app can reach any part of this value, so that a saver need not look."""

    async def saving(self, values: Values, save: Coroutine[Any, Any, None]) -> None:
        """Run `save`, which stores `values`."""

    async def after_step(self, tasks: Sequence[Task]) -> None:
        """The step has been committed and saved. The run goes on when this returns."""

    def out_of_steps(self, due: Sequence[Task]) -> None:
        """The run has reached its limit. Raise if that is an error."""
