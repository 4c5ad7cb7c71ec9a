"""The analysis of one scenario, from a trace, its recording and what its tasks touched."""

from __future__ import annotations

from harness.analysis.results import Analysis
from harness.analysis.schedule import schedule
from harness.analysis.touches import Touch, accesses
from harness.formats.recording import Call
from harness.formats.trace import Trace


def analyse(trace: Trace, touches: list[Touch], calls: list[Call]) -> Analysis:
    by_address = {tuple(touch.address): touch for touch in touches}
    callers = {tuple(call.place.address[:-1]) for call in calls}
    return Analysis(None, accesses(trace, by_address, callers), schedule(trace, by_address, calls))
