"""Ports with one fault each, which the recorded scenario misses and `explore` finds."""

import json
import re
from pathlib import Path

import pytest

from benchmarks.explore import claims
from harness.explore.search import Search
from tests.harness.project import Project

FAULTS = {
    "a limit that includes itself": ("intake", '"] > LARGE', '"] >= LARGE'),
    "a lost member": ("intake", '("KP", "SY")', '("KP",)'),
    "a longer slice": ("intake", "[:3]", "[:4]"),
    "an ignored setting": ("intake", "config['configurable'].get('days_to_answer', 30)", "30"),
    "a wrong entry": ("triage", '"theft": "police liaison"', '"theft": "property"'),
    "a limit that excludes itself": ("triage", "urgency >= 4", "urgency > 4"),
    "two fields at once": ("triage", 'notes.append("fraud check")', 'notes.insert(0, "fraud check")'),
    "a tool's result": ("cover", 'else "lapsed"', 'else "less 0"'),
    "an uncaught timeout": ("cover", "(ConnectionError, TimeoutError)", "ConnectionError"),
    "only the first tool call": ("look_up", 'for call in state["calls"]', 'for call in state["calls"][:1]'),
    "a tool that nobody recorded": (
        "look_up",
        '"earlier_claims": earlier_claims',
        '"claims": earlier_claims',
    ),
    "a word only at the start": ("review", '"ESCALATE" in text', 'text.startswith("ESCALATE")'),
    "one more round": ("review", "revisions < MOST", "revisions <= MOST"),
    "a prompt on an unrecorded branch": ("escalate", "Write to the manager", "Write to a manager"),
    "a lost lower": ("approve", '("Pay?")).lower()', '("Pay?"))'),
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("claims"))
    project.write("claims.py", Path(claims.__file__).read_text(encoding="utf-8"))
    project.record("claims:graph", "--turns", json.dumps(claims.TURNS), input=claims.INPUT)
    return project


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_that_the_recording_misses_is_caught_at_its_node(project, fault, monkeypatch):
    node, right, wrong = FAULTS[fault]
    name, source = fault.replace(" ", "_").replace("'", ""), project.read("claims.py")
    assert source.count(right) == 1
    port = source.replace(right, wrong).replace("from langgraph.graph", "from agno_port")
    project.write(f"{name}.py", port.replace("from langgraph.types", "from agno_port"))

    options = ("--out", f"{name}.out", "--candidate", f"{name}:graph", "--seed", "1", "--workers", "1")
    whole = Search._next_batch  # a limit in variations, so that a busy machine changes nothing
    monkeypatch.setattr(
        Search, "_next_batch", lambda self: whole(self) if self._finds.variations < 160 else []
    )
    code, output = project.run("explore", "s", *options, "--seconds", "600")

    # Had the recording shown the fault, it would be the one that diverged.
    assert code == 1 and re.search(rf"^diverged +{name}.out/diverged_{node}_", output, re.MULTILINE), output
    assert f"node {node}: " in output
