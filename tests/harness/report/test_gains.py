"""What the first screen says that a team gains."""

import dataclasses

from harness.check.verdict import Status
from harness.compare.findings import Finding
from harness.formats.trace import Place
from harness.measure.figures import Figures, Latency, Measurement, Profile, Share, TimeSplit
from harness.report import build, markdown, page
from harness.report.outline import outline
from tests.harness.report.verdicts import (
    figures,
    pair,
    report_of,
    result_of,
    with_verdict,
)


def side(engine, nodes, wait, **changes):
    split = TimeSplit(*(Latency(seconds, seconds, seconds, 5) for seconds in (engine, nodes, 0)))
    return figures(engine + nodes, call_seconds=wait, profile=Profile(time=split), **changes)


def live(baseline, candidate, note=None):
    verdict = result_of(*pair("a"))
    verdict.original.recording.origin.note = note
    return report_of(verdict, measurement=Measurement(baseline, candidate))


def faster(wait, note=None, **changes):
    return live(side(0.1, 0.02, wait, **changes), side(0.01, 0.02, wait, **changes), note)


def gains(report):
    answer = outline(report).answers[2]
    return [answer.short, *answer.lines]


def test_where_models_dominate_the_gain_is_about_one():
    assert gains(faster(60))[:3] == [
        "About the same speed end to end",
        "With the recorded wait of 60.00 s: the calls dominate, so the ratio is about 1.",
        "The engine alone: 10.00× faster. With node code: 4.00× faster; at most 90.0 ms less a run.",
    ]
    assert gains(faster(0.06))[:2] == ["End to end: 2.00× faster", "With the recorded wait of 60.0 ms."]


def test_a_saver_that_was_timed_in_memory_gives_no_gain_end_to_end():
    short, why, _, caveat, *_ = gains(faster(0.06, has_durable_saver=True))
    assert (short, why) == ("End to end: not known", "The saver's database was not timed.")
    assert caveat.startswith("Both sides saved in memory")
    assert gains(faster(60, has_durable_saver=True))[0] == "About the same speed end to end"


def test_a_gain_within_the_spread_is_no_headline():
    short, whole, replay, *_ = gains(live(figures(1.1, call_seconds=1), figures(1, call_seconds=1)))
    assert short == "No clear difference end to end"
    assert "1.05× faster, within the spread" in whole and "1.10× faster, within the spread" in replay


def test_a_memory_ratio_stands_beside_the_size_of_the_process():
    assert gains(live(figures(1, peak=4096), figures(1, peak=1024)))[3] == (
        "Peak memory of a run: 4.00× smaller; at most 3.0 KiB less, in a process of 64.0 MiB."
    )


def test_a_scripted_recording_gives_no_end_to_end_gain_anywhere():
    report = faster(0.06, "Scripted: by a test")
    assert gains(report)[0] == "End to end: not known"
    assert "2.00×" not in page.render(report) + markdown.render(report)


def test_a_restructured_port_is_not_credited_with_the_originals_parallel_calls():
    for overlap, short in ((False, "About the same speed end to end"), (True, "End to end: not known")):
        report = faster(60, calls_overlap=overlap)
        report.scenarios[0].compared_by = "writes"
        assert gains(report)[0] == short


def test_sides_that_time_different_work_get_no_engine_ratio_either():
    assert "×" not in page.render(live(side(0.1, 0.02, 1, timed="whole call"), side(0.01, 0.02, 1)))


def test_scenarios_without_figures_are_counted_and_the_cause_is_given():
    unmeasured = live(figures(1), Figures(failure="it hung"))
    assert gains(unmeasured) == ["Not measured", "No scenario has figures to compare: it hung"]
    assert "Measured in 1 of 2 scenarios." in gains(
        build.report(faster(60).scenarios + unmeasured.scenarios, None)
    )


def test_a_listed_ports_gain_is_not_the_reports_unless_it_is_the_candidate():
    (port,) = faster(0.06).scenarios
    port.candidate = "port:build"
    own = dataclasses.replace(port, candidate=None, measurement=None)
    assert gains(build.report([own, port], None))[0] == "Not measured"
    assert gains(build.report([port], "port:build"))[0] == "End to end: 2.00× faster"


def test_memory_that_stays_outside_the_nodes_is_a_risk_too():
    report = live(figures(1), figures(1, profile=Profile(shares=[Share(None, 0, 4096)])))
    assert outline(report).risks[0] == "Keeps memory after each run: the candidate, outside its nodes."


def test_a_refusal_is_a_risk_and_what_was_not_looked_for_is_said():
    verdict = result_of(*pair("a"))
    verdict = with_verdict(
        verdict,
        status=Status.REFUSED,
        finding=Finding("agno_port does not support it", Place([0, 1, 0], 1, "a")),
    )
    assert outline(report_of(verdict)).risks == [
        "Refused feature: a.",
        "Leaks, changes in place and idle nodes were not looked for in 1 of 1 scenario.",
    ]
