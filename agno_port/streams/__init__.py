"""Operators on async streams. Each takes its sources first, owns them, and returns a `Stream`.

The operators on text take strings or LangChain's message chunks, and drop all of a message but its text. A
merge reads one item ahead in each source. Each source is read in a single asyncio task, so timeouts and
context variables inside it keep working.
"""

from agno_port.streams.buffering import interruptible, prefetch
from agno_port.streams.compression import compress, decompress
from agno_port.streams.deltas import apply_deltas, state_deltas
from agno_port.streams.json_stream import partial_json
from agno_port.streams.merging import Named, merge, merge_by_priority
from agno_port.streams.node_events import node_chunks, node_states
from agno_port.streams.redaction import redact
from agno_port.streams.stream import Stream
from agno_port.streams.text import sentences

__all__ = [
    "Named",
    "Stream",
    "apply_deltas",
    "compress",
    "decompress",
    "interruptible",
    "merge",
    "merge_by_priority",
    "node_chunks",
    "node_states",
    "partial_json",
    "prefetch",
    "redact",
    "sentences",
    "state_deltas",
]
