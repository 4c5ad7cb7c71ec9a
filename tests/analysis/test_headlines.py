"""What the first screen claims."""

from harness.bench.figures import Latency, Measurement, Profile, TimeSplit, Wait
from harness.bench.prepared import waits
from harness.replay.recording import Call
from harness.report import evidence
from harness.trace import Place
from harness.verdict import Finding, Status
from tests.report.verdicts import figures, pair, report_of, verdict_of


def side(engine, nodes, wait):
    split = TimeSplit(*(Latency(seconds, seconds, seconds, 5) for seconds in (engine, nodes, 0)))
    model = [Wait("model", wait, 1, wait, wait)]
    return figures(engine + nodes, call_seconds=wait, waits=model, profile=Profile(time=split))


def measured(wait, note=None):
    verdict = verdict_of(*pair("a"))
    verdict.recording.origin.note = note
    return report_of(verdict, measurement=Measurement(side(0.1, 0.02, wait), side(0.01, 0.02, wait)))


def test_where_models_dominate_the_gain_is_about_one():
    short, whole, engine, *_ = evidence.headlines(measured(60)).gains
    assert (short, "about 1" in whole) == ("About the same speed end to end", True)
    assert engine == "The engine alone: 10.00× faster. With node code: 4.00× faster."
    assert evidence.headlines(measured(0.06)).gains[0] == "End to end: 2.00× faster"


def test_a_gain_within_the_spread_is_called_so():
    report = report_of(verdict_of(*pair("a")), measurement=Measurement(figures(1.1), figures(1)))
    assert "1.10× faster, within the spread." in evidence.headlines(report).gains[2]


def test_a_scripted_recording_gives_no_end_to_end_gain():
    report = measured(0.06, "Scripted: by a test")
    assert evidence.headlines(report).gains[0] == "End to end: not known"
    (split,) = (section for section in evidence.sections(report) if section.title == "Time, split")
    gains, times = split.tables
    assert {gains.rows[0][-1].detail, times.rows[0][-2].detail} == {"scripted: no real latency"}


def test_a_refusal_is_a_risk_and_what_was_not_looked_for_is_said():
    verdict = verdict_of(*pair("a"))
    verdict.status = Status.REFUSED
    verdict.finding = Finding("agno_port does not support it", Place([0, 1, 0], 1, "a"))
    headlines = evidence.headlines(report_of(verdict))
    assert headlines.gains == []
    assert headlines.risks == [
        "Refused feature: a.",
        "Changes in place and idle nodes were not looked for in 1 of 1 scenario.",
    ]


def test_waits_are_those_of_each_steps_slowest_task():
    timed = [("model", 0, 2), ("tool", 0, 1), ("model", 0, 4), ("tool", 1, 5)]
    calls = [Call(kind, "", Place([0, 1, task, 0]), {}, seconds) for kind, task, seconds in timed]
    assert waits(calls) == [Wait("model", 6, 2, 2, 4), Wait("tool", 1, 1, 1, 1)]
