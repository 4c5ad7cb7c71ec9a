"""The "merge" conflict policy: putting a run's step on top of what other runs have saved meanwhile.

For each key that the others changed, the step's writes are applied again, through the key's channel, to the
newest value. The step's checkpoint then follows the newest one, so the history stays a single line.

That is sound only for writes that a reducer combines. The step is refused if:

- this run has replaced a key, at any step, that another has written since this one began;
- another run has gone back to an earlier checkpoint, or has run the same tasks;
- the newest checkpoint waits at an interrupt, which would be lost.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from agno_port.checkpoint.log.chain import Record
from agno_port.checkpoint.records import Checkpoint
from agno_port.state.channels import ABSENT, Channel, Reducing, Topic, overwrite_in


class CannotMerge(Exception):
    """A step cannot go on top of the others'. The message completes "thread X ..."."""


class Merger:
    """What one run and the runs that overlap it have written.

    A key without a reducer belongs to one run for as long as they overlap: a later node may read it.
    """

    def __init__(self, channels: Mapping[str, Channel]) -> None:
        self._channels = channels
        self._replaced_here: set[str] = set()  # keys that this run has replaced
        self._written_by_others: set[str] = set()  # keys that others have written since it began

    def check(self, checkpoint: Checkpoint) -> None:
        """Raise `CannotMerge` if this run, with this step, has replaced a key that another wrote."""
        writes = (write for step in checkpoint.writes for write in step)
        replaced = {
            key for key, value in writes if not self._combines(key) or overwrite_in(value) is not ABSENT
        }
        self._replaced_here |= replaced
        if clash := sorted(self._replaced_here & self._written_by_others):
            raise CannotMerge(
                f"had '{clash[0]}', which has no reducer or was overwritten, written by another run"
            )

    def take_in_others(self, others: Sequence[Record], continued: int | None) -> None:
        """Learn what other runs wrote. `continued` is the checkpoint whose tasks this step has run."""
        for record in others:
            if record.get("is_branch"):
                raise CannotMerge("was taken back to an earlier checkpoint by another run")
            if continued is not None and record.get("continues") == continued:
                raise CannotMerge("had the same tasks run by another run")
            self._written_by_others.update(record.get("changed", ()))

    def rebase(
        self, checkpoint: Checkpoint, own_values: dict[str, Any], newest: Checkpoint, others: Sequence[Record]
    ) -> None:
        """Put `checkpoint` on top of `newest`. `others` lead there from the checkpoint's own base."""
        if any(record.interrupts and not record.finished for record in newest.records.values()):
            raise CannotMerge("was paused at an interrupt by another run")
        values = dict(own_values)
        for key in {key for record in others for key in record.get("changed", ())} & self._channels.keys():
            channel, value = self._channels[key], newest.values.get(key, ABSENT)
            if channel.expires:
                continue
            for step in checkpoint.writes:
                if writes := [write for written, write in step if written == key]:
                    value = channel.apply(key, channel.initial() if value is ABSENT else value, writes)
            values[key] = value
        checkpoint.values = {key: value for key, value in values.items() if value is not ABSENT}
        checkpoint.parent_id, checkpoint.is_merged = newest.id, True

    def _combines(self, key: str) -> bool:
        channel = self._channels[key]
        return isinstance(channel, Reducing | Topic) or channel.expires
