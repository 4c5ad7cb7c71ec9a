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


def metadata_for(plan: Plan, checkpoint: Checkpoint, base: Checkpoint | None) -> dict[str, Any]:
    channels = {key: channel for key, channel in plan.channels.items() if isinstance(channel, DeltaChannel)}
    if not channels or (base is None and checkpoint.metadata["source"] == "update"):
        return {}
    earlier = base.metadata.get(private.DELTA_COUNTERS, {}) if base else {}
    elapsed = checkpoint.metadata["step"] - (base.metadata["step"] if base else -2)
    writes = (write for record in (base.records.values() if base else ()) for write in record.writes)
    overwritten = {key for key, value in writes if key in channels and overwrite_in(value) is not ABSENT}
    counters = {}
    for key, channel in channels.items():
        updates, steps = earlier.get(key, (0, 0))
        updates, steps = updates + (key in checkpoint.changed), steps + elapsed
        is_due = updates >= channel.snapshot_frequency or steps >= compat.MAX_STEPS_BETWEEN_SNAPSHOTS
        if key not in overwritten and not (is_due and key in checkpoint.values):
            counters[key] = (updates, steps)
    return {private.DELTA_COUNTERS: counters} if counters else {}
