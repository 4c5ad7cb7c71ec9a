"""Ports with 15 faults in all, which the recorded scenario misses and `explore` finds."""

import json
import re
from pathlib import Path

import pytest

from benchmarks.explore import claims
from harness.explore.finds import Finds
from harness.explore.search import Search
from tests.harness.project import Project

# A search reports one divergence for each node, so a port can hold a fault in each. Those that take the most
# variations share the first.
PORTS = [
    {
        "intake": ("[:3]", "[:4]"),
        "triage": ('notes.append("fraud check")', 'notes.insert(0, "fraud check")'),  # two fields at once
        "cover": ("(ConnectionError, TimeoutError)", "ConnectionError"),
        "look_up": ('for call in state["calls"]', 'for call in state["calls"][:1]'),
        "review": ('"ESCALATE" in text', 'text.startswith("ESCALATE")'),
        "approve": ('("Pay?")).lower()', '("Pay?"))'),
    },
    {
        "intake": ('"] > LARGE', '"] >= LARGE'),
        "triage": ("urgency >= 4", "urgency > 4"),
        "cover": ('else "lapsed"', 'else "less 0"'),  # on another result of a tool
        "look_up": ('"earlier_claims": earlier_claims', '"claims": earlier_claims'),  # an unrecorded tool
        "review": ("revisions < MOST", "revisions <= MOST"),
    },
    {
        "intake": ('("KP", "SY")', '("KP",)'),
        "triage": ('"theft": "police liaison"', '"theft": "property"'),
        "escalate": ("Write to the manager", "Write to a manager"),
    },
    {"intake": ("config['configurable'].get('days_to_answer', 30)", "30")},
]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("claims"))
    project.write("claims.py", Path(claims.__file__).read_text(encoding="utf-8"))
    project.record("claims:graph", "--turns", json.dumps(claims.TURNS), input=claims.INPUT)
    return project


@pytest.mark.parametrize("faults", PORTS, ids="-".join)
def test_faults_that_the_recording_misses_are_each_caught_at_their_node(project, faults, monkeypatch):
    name, port = f"port{PORTS.index(faults)}", project.read("claims.py")
    for right, wrong in faults.values():
        assert port.count(right) == 1
        port = port.replace(right, wrong)
    project.write(f"{name}.py", re.sub(r"from langgraph\.\w+", "from agno_port", port))

    # A limit in variations, so that a busy machine changes nothing.
    def is_stopped(search):
        return len(search._finds.statuses) >= len(faults) or search._finds.variations >= 200

    monkeypatch.setattr(Search, "is_stopped", property(is_stopped))
    monkeypatch.setattr(Finds, "to_keep", lambda _: [])  # what only adds coverage takes long to save
    options = ("--out", f"{name}.out", "--candidate", f"{name}:graph", "--seed", "1", "--workers", "1")
    code, output = project.run("explore", "s", *options, "--keep-going", "--seconds", "600")

    # Had the recording shown a fault, it would be the one that diverged.
    found = re.findall(rf"^diverged +{name}.out/diverged_(\w+)_.*\n(?:  with.*\n)+.*node \1: ", output, re.M)
    assert code == 1 and sorted(found) == sorted(faults), output
