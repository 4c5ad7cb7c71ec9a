"""The counts by which LangGraph decides when to store a delta channel whole.

We store one whole whenever it changes. The counts go on as if we did not, so that a thread's metadata
and LangGraph's next snapshot do not depend on which engine ran a step.
"""

from __future__ import annotations

from typing import Any

from agno_port.bridges.langgraph import compat, private
from agno_port.checkpoint.records import Checkpoint
from agno_port.graph.plan import Plan
from agno_port.state.channels import ABSENT, DeltaChannel, overwrite_in


class DeltaCounters:
    def __init__(self, plan: Plan) -> None:
        self._channels = {key: kind for key, kind in plan.channels.items() if isinstance(kind, DeltaChannel)}
        self._written_before: dict[str, set[str]] = {}  # the keys with pending writes, by checkpoint id

    def loaded(self, found: Any) -> None:
        self._written_before[found.checkpoint["id"]] = {key for _, key, _ in found.pending_writes or ()}

    def metadata_for(self, checkpoint: Checkpoint, base: Checkpoint | None) -> dict[str, Any]:
        if not self._channels or (base is None and checkpoint.metadata["source"] == "update"):
            return {}
        earlier = base.metadata.get(private.DELTA_COUNTERS, {}) if base else {}
        elapsed = checkpoint.metadata["step"] - (base.metadata["step"] if base else -2)
        restarted = self._not_replayable(checkpoint, base) if base else set()
        counters = {}
        for key, channel in self._channels.items():
            updates, steps = earlier.get(key, (0, 0))
            updates, steps = updates + (key in checkpoint.changed), steps + elapsed
            is_due = updates >= channel.snapshot_frequency or steps >= compat.MAX_STEPS_BETWEEN_SNAPSHOTS
            if key not in restarted and not (is_due and key in checkpoint.values):
                counters[key] = (updates, steps)
        return {private.DELTA_COUNTERS: counters} if counters else {}

    def _not_replayable(self, checkpoint: Checkpoint, base: Checkpoint) -> set[str]:
        """Keys that were overwritten, or whose writes at `base` an edit, a fork or new input left behind."""
        writes = (write for record in base.records.values() for write in record.writes)
        keys = {key for key, value in writes if key in self._channels and overwrite_in(value) is not ABSENT}
        if checkpoint.metadata["source"] != "loop":
            keys |= self._written_before.get(base.id, set())
        return keys
