"""Each exemption has a case in which LangGraph shows its fault, and which needs it to pass."""

import sys
from pathlib import Path

import pytest

from harness.fuzz import exemptions
from harness.fuzz.arms import ORACLE, observe
from harness.fuzz.cases import load
from harness.fuzz.comparison import Expectation, judge
from harness.fuzz.exemptions import EXEMPTIONS
from tests import ROOT

FAULTS = Path(__file__).with_name("faults")


@pytest.mark.parametrize("exemption", EXEMPTIONS, ids=lambda exemption: exemption.name)
def test_exemption_is_needed_and_enough(exemption, monkeypatch):
    if exemption.name == "changed-while-saving" and sys.version_info >= (3, 12):
        pytest.skip("LangGraph starts its first save eagerly here, which is the one that this case races")
    case = load(FAULTS / f"{exemption.name}.json")
    verdict = judge(case)
    assert exemption.name in verdict.exemptions, "LangGraph no longer shows this fault"
    assert not verdict.differences
    assert not verdict.is_unstable

    monkeypatch.setattr(exemptions, "EXEMPTIONS", [other for other in EXEMPTIONS if other is not exemption])
    assert Expectation(case, observe(case, ORACLE)).first_difference("native")


def test_every_exemption_is_documented():
    page = (ROOT / "docs" / "contributing.md").read_text()
    assert [exemption.name for exemption in EXEMPTIONS if f"`{exemption.name}`" not in page] == []
