"""`TranscriptChannel`: `add_messages` in a run, and an append-only table of messages in a LangGraph saver.

LangGraph's channel object is kept only to work out which rows a saver must be sent.
"""

from __future__ import annotations

from typing import Any

from agno_port import sync_async
from agno_port.bridges.langgraph import private
from agno_port.bridges.langgraph.stored_checkpoints import stored_form
from agno_port.checkpoint.records import Checkpoint
from agno_port.graph.plan import Plan
from agno_port.state.channels import BinaryOperatorAggregate
from agno_port.state.messages import add_messages


class Transcript(BinaryOperatorAggregate):
    """Our channel for a `TranscriptChannel`."""

    def __init__(self, original: Any) -> None:
        super().__init__(list, add_messages)
        self.original = original


class TranscriptStorage:
    """Reads and writes a graph's transcripts along with its checkpoints."""

    def __init__(self, plan: Plan, saver: Any, is_async: bool) -> None:
        self._saver = saver
        self._is_async = is_async
        self._originals = {k: c.original for k, c in plan.channels.items() if isinstance(c, Transcript)}
        self._writing: dict[str, tuple[dict[str, Any], Any]] = {}  # by the checkpoint that it continues

    async def fill_in(self, checkpoint: Checkpoint, config: Any, *, may_continue: bool) -> None:
        """Fetch the messages that a stored checkpoint only points to."""
        held = dict(checkpoint.values)
        for key, pointer in stored_form(checkpoint)["channel_values"].items():
            if private.is_transcript_pointer(pointer):
                held[key] = await sync_async.call(
                    self._is_async, self._saver, "get_transcript", config=config, ref=pointer
                )
                checkpoint.values[key] = [entry.value for entry in held[key].entries]
        if may_continue and self._originals:
            # Now, before a node can change a message in place and hide the change from the comparison.
            self._writing[checkpoint.id] = self._start(held, stored_form(checkpoint))

    async def put(
        self, config: Any, checkpoint: Checkpoint, base: Checkpoint | None, new_versions: Any
    ) -> None:
        stored = {
            **stored_form(checkpoint),
            "channel_values": dict(stored_form(checkpoint)["channel_values"]),
        }
        arguments = (config, stored, checkpoint.metadata, new_versions)
        if not self._originals:
            await sync_async.call(self._is_async, self._saver, "put", *arguments)
            return
        writers, forks = self._writing[checkpoint.id] = (
            self._writing.pop(base.id) if base else self._start({}, None)
        )
        for key, writer in writers.items():
            if key in checkpoint.changed:
                writer.update([{"__overwrite__": checkpoint.values[key]}])
            if (rows := writer.checkpoint()) is not private.MISSING:
                stored["channel_values"][key] = rows
            else:  # still empty; a stored list would keep the thread from ever using the table
                for part in (stored["channel_values"], stored["channel_versions"], new_versions):
                    part.pop(key, None)
        private.mark_transcripts_put(writers, stored)  # first, as `put` may move the rows to a fork
        if forks is None:
            await sync_async.call(self._is_async, self._saver, "put", *arguments)
        else:
            await sync_async.call(self._is_async, forks, "put", self._saver, *arguments)

    def _start(self, held: dict[str, Any], stored: Any) -> tuple[dict[str, Any], Any]:
        writers = {
            key: one.from_checkpoint(held.get(key, private.MISSING)) for key, one in self._originals.items()
        }
        return writers, private.transcript_forks(stored)
