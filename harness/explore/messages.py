"""What the judge and the process of one side say to each other."""

from __future__ import annotations

from dataclasses import dataclass, field

from pydantic import BaseModel

from harness.explore.variations import Change, Choice
from harness.formats.outcome import Outcome
from harness.formats.recording import Call, Environment
from harness.runner.job import Job
from harness.values.frozen import Frozen


class Start(BaseModel):
    job: Job
    leads: bool  # it makes the recording that the other sides replay
    other_recordings: list[str] = []  # of the same app, to take stand-ins from
    libraries: list[str] | None = None  # to import ahead, if each run has to load the app for itself
    order: Frozen = None  # where there is no fork, the process runs just this one


@dataclass
class Order:
    """One run. The side that leads gets `changes` and `running`, and the others what it has made of them."""

    seconds: float
    changes: list[Change] = field(default_factory=list)
    running: list[str] = field(default_factory=list)  # the calls whose bodies it runs, as `named` gives them
    watched: list[str] = field(default_factory=list)  # those of them whose effects it is to tell
    calls: list[Call] = field(default_factory=list)
    given: dict[str, Frozen] = field(default_factory=dict)
    expected_bodies: dict[int, dict[str, str] | None] = field(default_factory=dict)


@dataclass
class Answer:
    outcome: Outcome
    calls: list[Call] = field(default_factory=list)
    given: dict[str, Frozen] = field(default_factory=dict)  # the input, turns and config
    choices: list[Choice] = field(default_factory=list)
    branches: dict[str, list[tuple[int, int]]] = field(default_factory=dict)
    with_effects: list[str] = field(default_factory=list)  # of the `watched`
    environment: Environment = field(default_factory=Environment)  # what the run has read of it
    app_files: list[str] = field(default_factory=list)  # only from the first run
    loop: list[str] | None = None  # the nodes that were still making calls when the run was ended
    has_hung: bool = False
