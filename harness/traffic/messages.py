"""What `record --run` and the processes of its command tell each other. None of it is ever on disk."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from harness.formats import storage
from harness.formats.outcome import Outcome
from harness.secrets.scrubber import KnownSecrets
from harness.values.frozen import Frozen

ORDER_VARIABLE = "AGNO_PORT_RECORDING"  # holds an `Order` as JSON; `startup/sitecustomize.py` reads it too
YES, NO = b"yes", b"no"


@dataclass
class Order:
    """What to record."""

    address: str  # that the collector listens on
    key: str  # with which every process gives one secret the same mark
    folder: str  # where a scenario might lie
    settings: str  # the text of its scenario.toml, so far
    file: str  # that defines the target
    attribute: str
    homes: list[str]  # the folders of the app's code


@dataclass
class Invocation:
    """How the app called its graph. Values are frozen."""

    started: int  # in nanoseconds
    turn: dict[str, Frozen]  # as in scenario.toml
    config: dict[str, Frozen]
    is_async: bool
    has_store: bool
    left_out: list[str]  # the objects in its config that cannot be stored
    thread: str | None
    has_failed: bool = False
    before: str | None = None  # the id of the checkpoint that it started from
    after: str | None = None  # and of the one that it ended at
    checkpoints: dict[str, Frozen] = field(default_factory=dict)  # that it found, by id
    saved: list[str] = field(default_factory=list)  # the ids of those that it made
    asked: list[str] = field(default_factory=list)  # the ids of its interrupts, in the order of their tasks


@dataclass
class Recorded:
    """One run, or what a process did while it imported the app."""

    outcome: Outcome
    secrets: KnownSecrets
    optional: list[int] = field(default_factory=list)  # the positions of calls that a replay may not make


@dataclass
class Message:
    """The first of its fields that is set says what it is."""

    process: str  # changes with a fork
    invocation: Invocation | None = None  # of a run that has ended, which is `recorded[0]`
    imports: dict[str, int] | None = None  # by app file, when it had been changed; `recorded` is their work
    skipped: str | None = None  # why a run is not recorded
    wants_room: bool = False  # for a run on `thread`; it is answered
    thread: str | None = None
    recorded: list[Recorded] = field(default_factory=list)

    def as_bytes(self) -> bytes:
        text = storage.dumps("message", 1, storage.plain(self), is_for_people=False)
        return text.encode(errors="backslashreplace")

    @classmethod
    def of(cls, data: bytes) -> Message:
        shape: Any = cls
        message: Message = storage.loads(data.decode(), "a recorded run", "message", 1, shape)
        return message
