"""What a child process is asked to do."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel

from harness.formats.outcome import Pairs
from harness.formats.port import Port


class Job(BaseModel):
    mode: Literal["record", "renew", "replay", "self-test"]
    folder: str  # the scenario's, absolute
    settings: str  # the text of its scenario.toml, which for a new scenario is not on disk yet
    drafts: str | None = None  # a folder with the recording and trace to use in place of the scenario's
    repeats: bool = False  # a renewal makes unchanged calls again too, other than to models
    target: str | None = None  # instead of the scenario's own
    target_root: str | None = None  # where `target` is looked up
    port: Port = Port()  # that leads to `target`'s names
    note: str | None = None  # on a recording's origin; only the live run knows every secret to scrub from it
    edits: dict[
        str, str
    ] = {}  # by real path: the bytes, as Latin-1, that a replay finds in place of a file's
    takeover: bool = False
    overlap: str | None = None  # the file of an overlap plan in place of the scenario's; empty for no plan
    is_baseline: bool = False  # the app's own `port` and `takeover` then do nothing
    has_workflow: bool = False  # an Agno Workflow is among the runs of the recorded trace
    is_timed: bool = False  # it has passed a check, so what it writes need not be watched again
    reads_natively: bool = False  # as its check or the other side's did, so a timed run has to allow for it
    overlaps_branches: bool = False  # those of an Agno Parallel, which otherwise take turns
    answers_misses: bool = False  # with the nearest recorded answer; the ledger has them all the same
    # By the position of a call: the fingerprint with which its body may be skipped, or None to run it anyway.
    expected_bodies: dict[int, dict[str, str] | None] = {}
    takes_fingerprints: bool = False  # of all bodies, for a later replay to be held to
    stores_fingerprints: bool = False  # it also gives the parts of those that may be stored
    rekeyed: Pairs | None = None  # its secrets with the recorded ones; None lets the job pair them
    judge_socket: int | None = None  # a live run's descriptor; see `live_start.py`
    libraries: list[str] = []  # that the app is known to import, and that may be loaded ahead of it
