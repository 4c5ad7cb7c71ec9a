"""What a child process is asked to do, and what it brings back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel

from harness.formats.ledger import Problem
from harness.formats.port import Port
from harness.formats.recording import Call, Recording
from harness.formats.trace import Place, Trace
from harness.secrets.rekeying import Pairs


class Job(BaseModel):
    mode: Literal["record", "replay", "self-test"]
    folder: str  # the scenario's, absolute
    settings: str  # the text of its scenario.toml, which for a new scenario is not on disk yet
    target: str | None = None  # instead of the scenario's own
    target_root: str | None = None  # where `target` is looked up
    port: Port = Port()  # that leads to `target`'s names
    note: str | None = None  # on a recording's origin; only the live run knows every secret to scrub from it
    takeover: bool = False
    is_timed: bool = False  # it has passed a check, so what it writes need not be watched again
    overlaps_branches: bool = False  # those of an Agno Parallel, which otherwise take turns
    answers_misses: bool = False  # with the nearest recorded answer; the ledger has them all the same
    rekeyed: Pairs | None = None  # its secrets with the recorded ones; None lets the job pair them
    libraries: list[str] = []  # that the app is known to import, and that may be loaded ahead of it


@dataclass
class Refusal:
    place: Place
    feature: str


@dataclass
class Made:
    """Where a replay made a recorded call."""

    position: int  # in the recording
    place: Place


@dataclass
class Outcome:
    trace: Trace
    recording: Recording | None = None
    failed_inside: list[Call] = field(default_factory=list)  # model errors that a tool or capture swallowed
    problems: list[Problem] = field(default_factory=list)
    sequences: dict[str, list[int]] = field(default_factory=dict)
    made: list[Made] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    borrowed: list[str] = field(default_factory=list)
    is_enforced: bool = False  # its isolation, by the kernel
    rekeyed: Pairs | None = None
    bad_input: str | None = None  # the target could not be loaded
    crash: str | None = None  # the traceback of a fault of our own
    failure: str | None = None  # the trace's error in one line, with its place in the user's files
