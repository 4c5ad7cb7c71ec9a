"""What a run of a target brings back: its trace, and the ledger of what went wrong in it."""

from __future__ import annotations

import os
from dataclasses import dataclass, field

from harness.formats.ledger import Problem
from harness.formats.recording import Call, Recording
from harness.formats.trace import Place, Span, Trace
from harness.values.frozen import Frozen


@dataclass
class Pairs:
    """What a candidate inherits. It must never be stored: with `key`, a guess could be confirmed."""

    key: str = field(default_factory=lambda: os.urandom(16).hex(), repr=False)
    marks: dict[str, str] = field(default_factory=dict)  # by this run's mark, the one it is written as


@dataclass
class Refusal:
    """A feature that our engine lacks, and where the app asked for it."""

    place: Place
    feature: str


@dataclass
class Made:
    """Where a replay made a recorded call."""

    position: int  # in the recording
    place: Place
    span: Span | None = None


@dataclass
class RerunBody:
    """The body of a call that a replay ran, because it had changed."""

    position: int
    made: list[Made]  # the calls inside it


@dataclass
class MemoryChange:
    """The body of a call left something in its reach otherwise than it found it."""

    position: int
    part: str  # the name of one such part of its fingerprint
    is_the_apps: bool  # rather than inside a library's object, where pools and caches change all the time


@dataclass
class Spent:
    """What a renewal has cost."""

    live: list[str]  # the kind of each call that was made
    reused: int
    tokens: int | None
    stop: Problem | None = None  # why it did not go on


@dataclass
class Unported:
    """What a baseline has seen of an app that may have switched engines."""

    was_asked: bool = False  # the app called `port` or `takeover`, which did nothing
    has_replaced_saver: bool = False  # one of LangGraph's stood in for one of our engine's
    uses_engine_saver: bool = False  # other than through a graph on LangGraph


@dataclass
class SentSecret:
    """A credential that comes from no variable. It must never be stored: a guess could be confirmed."""

    position: int  # of the call, in the recording
    path: str  # in its details
    digest: str


@dataclass(frozen=True)
class HiddenVersion:
    """A version of a file that native code could not see. It must never be stored, like a `SentSecret`."""

    path: str
    digest: str


@dataclass(frozen=True)
class CodeFile:
    """A Python file that a replay with edits ran."""

    path: str  # free of links
    module: str | None
    is_edited: bool  # it ran with the edits


@dataclass
class OverlapUse:
    """What a replay did with an overlap plan."""

    plans: list[str] = field(default_factory=list)  # the text of each to which a stage started early
    discarded: list[list[str]] = field(default_factory=list)  # each a stage's entry, and why
    abandoned: list[str] = field(default_factory=list)  # nodes that began early, and whose turn never came


@dataclass(frozen=True)
class Outcome:
    """One run of a target. `recording` and `failed_inside` are a live run's only."""

    trace: Trace
    recording: Recording | None = None
    failed_inside: list[Call] = field(default_factory=list)  # model errors that a tool or capture swallowed
    problems: list[Problem] = field(default_factory=list)  # the ledger
    made: list[Made] = field(default_factory=list)  # in the order in which it made them
    # By the position of a call: all parts of its body's fingerprint. Like `rekeyed`, it is never stored.
    fingerprints: dict[int, dict[str, str]] = field(default_factory=dict)
    storable_parts: list[list[str]] = field(default_factory=list)  # of those, as each call's `Body` has them
    spent: Spent | None = None  # in a renewal
    changed_memory: list[MemoryChange] = field(default_factory=list)  # in a live run
    sent_secrets: list[SentSecret] = field(default_factory=list)
    reruns: list[RerunBody] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    borrowed: list[str] = field(default_factory=list)
    unported: Unported = field(default_factory=Unported)
    overlap: OverlapUse = field(default_factory=OverlapUse)
    is_enforced: bool = False  # its isolation, by the kernel
    reads_natively: bool = False  # the kernel has redirected a read to a private copy
    hidden_versions: list[HiddenVersion] = field(default_factory=list)  # only without the kernel
    native_readers: list[str] = field(default_factory=list)  # the libraries that may have missed those
    files_run: list[CodeFile] = field(default_factory=list)  # those with the name of one of the job's edits
    rekeyed: Pairs | None = None
    input_afterwards: Frozen = None  # the caller's own input object after the run, if there is a caller
    no_result: str | None = None  # why its process hung or died before it could answer
    bad_input: str | None = None  # the target could not be loaded
    crash: str | None = None  # the traceback of a fault of our own
    failure: str | None = None  # the trace's error in one line, with its place in the user's files
