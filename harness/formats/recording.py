"""The recording format: every answer the outside world gave in one live run."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from harness.formats import storage
from harness.formats.readings import Readings
from harness.formats.storage import stored_as
from harness.formats.trace import FileState, Place, Span, Written
from harness.values.frozen import Frozen

VERSION = 3
FIRST_WITH_BODIES = 3

Kind = Literal["model", "tool", "function", "embedding", "http", "mcp"]


@dataclass
class Effect:
    """Something that a call did to the graph's run, which a replay does again."""

    # It wrote a custom stream event, `interrupt()` answered it, it wrote to the state by itself, or a run
    # inside it told its callbacks of something.
    kind: Literal["event", "question", "update", "callback"]
    value: Frozen
    answer: Frozen = None
    after: int = 0  # how many chunks came before it


@dataclass
class Call:
    """One request to the outside world, and its answer."""

    kind: Kind
    name: str
    place: Place
    request: dict[str, Frozen]
    seconds: float = 0.0
    response: Frozen = None
    chunks: list[Frozen] | None = None  # instead of a response, for a stream
    error: dict[str, Frozen] | None = None
    finished: bool = True  # False if it was cancelled, or its reader stopped early
    runs_live: bool = False  # it runs a graph or pauses one, so a replay calls it for real
    effects: list[Effect] = field(default_factory=list)
    # Which of its task's threads or asyncio tasks made it. That tells apart equal calls made concurrently.
    spawn_path: list[int | str] = field(default_factory=list, metadata=stored_as("lane"))
    byte_range: str = ""  # of an HTTP request. A library's pool asks for the parts of a file in any order
    variant: int = 0  # of an MCP call: tells apart connections to one server that have other settings
    overlaps: bool = False  # another call of its task was under way when it started
    asked: int | None = None  # its rank by last `interrupt`, from 1, if others of its task asked too
    questions: list[int] = field(default_factory=list)  # the rank of each, if it took turns with those others
    cancelled: int = 0  # of a tool that paused its task: how many siblings a pool then never started
    left_after: int | None = None  # the chunks it had given when the graph's reader stopped, if under way
    files: list[FileState] = field(default_factory=list)  # that it left behind, and the app then used
    databases: dict[str, int] = field(default_factory=dict)  # that it wrote to: its position in `queries`
    body: Body | None = None  # None if the answer is a library's own, as a provider's model or HTTP is
    span: Span | None = field(default=None, compare=False)
    details: dict[str, Frozen] = field(default_factory=dict)  # of a call in a body; the trace has all others'
    new_secrets: list[str] = field(default_factory=list)  # paths in its details of those that each run makes


OPTIONAL = "?"  # before the digest of a part that the code may lack on another machine


@dataclass
class Body:
    """The code behind a call, and what a replay needs to run it again if that code changes."""

    # The parts that hold on any machine, as "digest name". In a dict, the scrubber would go by the names.
    fingerprint: list[str] = field(default_factory=list)
    unsteady: list[str] = field(default_factory=list)  # parts that differ between two runs of the same code
    reads: list[str] = field(default_factory=list)  # the app's files that it read, and the run left alone
    given: list[str] = field(default_factory=list)  # files that it read, and replayed code had written
    calls: list[Call] = field(default_factory=list)  # that it made
    written: Written | None = None  # files and rows
    files: list[FileState] = field(default_factory=list)  # that the run changed, as it found them
    databases: list[Database] = field(default_factory=list)  # its statements on tables that the run changed
    cannot_run: str | None = None  # why not
    always_runs: bool = False  # it changes something in memory that the run goes on to read
    is_varied: bool = False  # `explore` has chosen the answer, whatever the code would give

    def parts(self) -> dict[str, str]:
        return {name: digest for digest, _, name in (part.partition(" ") for part in self.fingerprint)}

    def set_parts(self, parts: dict[str, str]) -> None:
        self.fingerprint = stored_parts(parts)

    def keep_steady_parts(self, first: dict[str, str], second: dict[str, str]) -> None:
        """A part that differs between two runs, such as a cache that a skipped body fills, shows no edit."""
        unlike = (name for name, part in second.items() if first.get(name) != part)
        self.unsteady = list(dict.fromkeys([*self.unsteady, *unlike]))  # a reused one has some already
        stored = self.parts().items()
        self.set_parts({name: part for name, part in stored if is_as_expected(part, second.get(name))})


def stored_parts(parts: dict[str, str]) -> list[str]:
    return [f"{digest} {name}" for name, digest in parts.items()]


def is_as_expected(expected: str, actual: str | None) -> bool:
    """Whether a part of a body's fingerprint is unchanged. It is None if the code now lacks it."""
    return expected.startswith(OPTIONAL) if actual is None else actual == expected.removeprefix(OPTIONAL)


def with_inner_calls(calls: list[Call]) -> list[Call]:
    """These, and after them all that were made inside them. A call's position is its index here."""
    found = list(calls)
    for call in found:
        found += call.body.calls if call.body else ()
    return found


def named(call: Call) -> str:
    if call.kind == "http":
        return f"the HTTP endpoint {call.name}{urlsplit(call.request['url']).path}"
    return f"the {'MCP method' if call.kind == 'mcp' else call.kind} {call.name}"


def is_work_of(call: Call | None, open_calls: tuple[Call, ...]) -> bool:
    """Whether code inside `open_calls` is the body of `call` itself, or with None, of no skipped call."""
    if call is None:
        return skipped_call(open_calls) is None
    return bool(open_calls) and open_calls[-1].place is call.place


def skipped_call(open_calls: tuple[Call, ...]) -> Call | None:
    """The outermost of these calls that a replay answers, and so never runs the body of."""
    return next((call for call in open_calls if not call.runs_live), None)


@dataclass
class Table:
    """An SQLite table as it was before the run. One that did not exist has no definitions."""

    definitions: list[str] = field(default_factory=list)  # its own, its indexes' and its triggers'
    last_row: int | None = None
    keeps_older_rows: bool = False  # the run is known to have left those up to `last_row` as they were


@dataclass
class Query:
    """A statement and its result. One without `sql` stands for all that the body of a call wrote."""

    sql: str
    place: Place
    parameters: Frozen = None
    reads: list[str] = field(default_factory=list)  # tables
    writes: list[str] = field(default_factory=list)
    columns: list[str] | None = None
    rows: Frozen = None  # those that the app fetched
    is_whole: bool = False  # it went on to the end of them
    rowcount: int = -1
    lastrowid: int | None = None
    error: dict[str, Frozen] | None = None
    spawn_path: list[int | str] = field(default_factory=list, metadata=stored_as("lane"))


@dataclass
class Database:
    """What a run saw of the SQLite tables that it changed."""

    path: str
    tables: dict[str, Table]
    queries: list[Query] = field(default_factory=list)


@dataclass
class SecretShape:
    """The look of a secret: enough to make a dummy that passes an app's own check of its key."""

    length: int = 32
    like_openai: bool = False


@dataclass
class Environment:
    """The variables that the live run read."""

    values: dict[str, str] = field(default_factory=dict)
    secrets: dict[str, SecretShape] = field(default_factory=dict)
    not_stored: list[str] = field(default_factory=list)


@dataclass
class Origin:
    """When and with what a recording was made."""

    recorded_at: str
    versions: dict[str, str]
    models: list[str] = field(default_factory=list)  # class, model name and endpoint of each one called
    note: str | None = None
    libraries: list[str] = field(default_factory=list)  # the model providers' that the app imported
    is_explored: bool = False  # its answers are invented


@dataclass
class Frame:
    file: str
    number: int | None
    name: str
    line: str
    text: str  # as a traceback shows it


@dataclass
class Stack:
    """What the app kept of an error that is no behaviour: its frames, or an engine's wording of it."""

    task: str | None
    call: str  # the name of the one that it was formatted in, if any
    error: str  # the name of its class, if that was known
    frames: list[Frame]
    texts: list[str] = field(default_factory=list)  # an engine's notes, or its wording
    module: str = ""  # of its class
    message: str = ""  # tells apart the errors of calls that run side by side


@dataclass
class RacedRead:
    """A value that the app read back from a saver, which had stored it only after a later edit in place."""

    checkpoint: str
    channel: str
    handed_over: Frozen
    saved: Frozen


@dataclass
class Recording:
    """All that a replay needs in place of the outside world."""

    recording_id: str = field(metadata=stored_as("take"))  # the same in the trace made with it
    origin: Origin
    environment: Environment
    calls: list[Call]
    readings: Readings | None = None
    threads: dict[str, list[Frozen]] = field(default_factory=dict)  # the checkpoints that earlier runs left
    files: list[FileState] = field(default_factory=list)  # that the run changed, as it found them
    databases: list[Database] = field(default_factory=list)
    not_stored: list[str] = field(default_factory=list)  # a hint for each of those that could not be
    tracebacks: list[Stack] = field(default_factory=list)
    given: dict[str, Frozen] = field(default_factory=dict)  # the scenario's input, turns and config
    raced_reads: list[RacedRead] = field(default_factory=list)

    def has_threads(self, *, of_engine: bool) -> bool:
        return any(is_engine_checkpoint(thread[0]) is of_engine for thread in self.threads.values() if thread)

    umask: int | None = None  # that the live run started with
    version: int = VERSION  # of the file that it was read from


def load(path: Path) -> Recording:
    return storage.load(path, "recording", VERSION, Recording)


def dumps(recording: Recording) -> str:
    return storage.dumps("recording", VERSION, storage.plain(recording))


def is_engine_checkpoint(checkpoint: Frozen) -> bool:
    """Whether one of a recording's `threads` is from a saver of our engine's, and not of LangGraph's."""
    return "schedule" in checkpoint
