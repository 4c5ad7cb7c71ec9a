import dataclasses

import pytest

from agno_port.compat.versions import NEWEST
from agno_port.runtime.starting import StartMode, StartRequest, choose_mode

PAUSED = StartRequest("nothing", saved_source="loop", can_resume=True)
NAMED = PAUSED._replace(names_checkpoint=True)
NESTED = PAUSED._replace(given="input", is_nested=True)
RESUME = StartMode("resume", reuses_records=True)
FORK = StartMode("fork", rewinds=True, saves_command=False)

CASES = {
    "input on a new thread": (StartRequest("input"), StartMode("input")),
    "input drops a paused step": (PAUSED._replace(given="input"), StartMode("input")),
    "no input and no checkpoint": (StartRequest("nothing"), StartMode("refuse")),
    "a Command on a new thread": (StartRequest("command"), StartMode("input")),
    "no input resumes": (PAUSED, RESUME),
    "a resume value resumes": (PAUSED._replace(given="resume value"), RESUME),
    "a server's retry resumes": (PAUSED._replace(given="input", is_retry=True), RESUME),
    "a named checkpoint forks": (NAMED, FORK),
    "a resume value at a named checkpoint": (NAMED._replace(given="resume value"), RESUME),
    "the same, once the thread has moved on": (
        NAMED._replace(given="resume value", is_superseded=True),
        StartMode("resume"),
    ),
    "an edit is not copied": (NAMED._replace(saved_source="update"), StartMode("resume", rewinds=True)),
    "an edit that has run is": (NAMED._replace(saved_source="update", is_superseded=True), FORK),
    "a subgraph resumes with its root": (NESTED._replace(told_to_resume=True), RESUME),
    "a subgraph starts with its root": (NESTED._replace(told_to_resume=False), StartMode("input")),
    "a subgraph without input": (NESTED._replace(given="nothing", told_to_resume=False), StartMode("idle")),
    "a subgraph's own named checkpoint": (
        NESTED._replace(told_to_resume=True, names_checkpoint=True, is_in_checkpoint_map=True),
        FORK,
    ),
}


@pytest.mark.parametrize(("asked", "expected"), CASES.values(), ids=CASES)
def test_the_mode_of_a_start(asked, expected):
    assert choose_mode(asked, NEWEST) == expected


@pytest.mark.parametrize(
    ("flag", "asked", "expected"),
    [
        ("forks_on_rerun", NAMED, StartMode("resume", rewinds=True)),
        ("rewinds_on_rerun", NAMED, FORK._replace(rewinds=False)),
        ("keeps_old_checkpoints", NAMED, FORK._replace(saves_command=True)),
        ("reuses_results_in_subgraphs", NESTED._replace(told_to_resume=True), StartMode("resume")),
        ("reuses_results_at_named_checkpoint", NAMED._replace(given="resume value"), StartMode("resume")),
    ],
)
def test_older_releases_start_differently(flag, asked, expected):
    assert choose_mode(asked, dataclasses.replace(NEWEST, **{flag: False})) == expected
