"""What the first screen says that a team gains."""

import dataclasses

from harness.analysis.results import Analysis, CallTimes, Schedule
from harness.measure.figures import Figures, Latency, Measurement, NodeTime, Profile, Saving, Share
from harness.report import build, markdown, page
from harness.report.outline import outline
from tests.harness.report.verdicts import figures, pair, report_of, result_of


def exactly(seconds):
    return Latency(seconds, seconds, seconds, 5)


def side(seconds, wait, **changes):
    return figures(seconds, call_seconds=wait, cpu=exactly(seconds), **changes)


def live(baseline, candidate, note=None, analysis=None):
    verdict = result_of(*pair("a"))
    verdict.original.recording.origin.note = note
    return report_of(verdict, measurement=Measurement(baseline, candidate, analysis))


def faster(wait, note=None, analysis=None, **changes):
    return live(side(0.12, wait, **changes), side(0.03, wait, **changes), note, analysis)


def gains(report):
    answer = outline(report).answers[2]
    rows = [f"{row.label}: {row.note}" for row in answer.chart.groups] if answer.chart else []
    return [answer.short, *rows, *(f"{line.lead} {line.text}".strip() for line in answer.lines)]


def test_where_models_dominate_only_cpu_is_gained():
    assert gains(faster(60))[:3] == ["4.0× less CPU", "Wall time: about the same", "CPU per run: 4.0× less"]
    assert gains(faster(0.06))[:2] == ["2.0× faster", "Wall time: 2.0× faster"]


def test_overlap_is_the_gain_and_the_next_step_until_a_plan_is_in_use():
    calls = [CallTimes("m", "a", 0, 20, 0, 20), CallTimes("m", "b", 20, 60, 0, 40)]
    report = faster(60, analysis=Analysis(schedule=Schedule(60, 40, calls=calls)))
    found = outline(report)
    assert found.answers[2].short == "33% less waiting with overlap"
    assert found.next_step.command == "agno-port overlap case --out overlap.toml"
    now, overlapped = (chart for chart in found.gains.charts if chart.kind == "timeline")
    assert (now.title, overlapped.title) == ("Calls now: 60 s", "Calls with overlap: 40 s")
    assert [group.bars[0].segments[0][1:3] for group in overlapped.groups] == [(0, 20), (0, 40)]
    report.scenarios[0].has_overlap_plan = True
    assert outline(report).next_step.command == "agno-port migrate ."


def test_a_slow_node_is_named_even_on_a_busy_machine():
    def timed(slow, **changes):
        nodes = [NodeTime("fetch", exactly(0.002)), NodeTime("rank", exactly(slow))]
        return side(0.008 + slow, 0, profile=Profile(node_times=nodes), **changes)

    for is_busy in (False, True):
        found = gains(report := live(timed(0.001, was_busy=is_busy), timed(0.2)))
        assert found[0] == "Slower, by 200 ms a run" and "rank takes 200 ms; it took 1.0 ms." in found
        assert outline(report).answers[2].lines[0].link == "#scenario=case&node=rank"


def test_a_busy_machine_gives_a_warning_and_no_ratio_of_times():
    report = faster(0.06, was_busy=True)
    assert gains(report) == ["Speed not known", "Memory: about the same", "Busy machine: remeasure."]
    assert "×" not in page.render(report) + markdown.render(report)


def test_a_saver_that_was_timed_in_memory_gives_no_wall_time():
    assert gains(faster(0.06, has_durable_saver=True))[1] == "Time without waits: 4.0× faster"
    assert gains(faster(60, has_durable_saver=True))[1] == "Wall time: about the same"


def test_more_bytes_on_the_present_saver_are_not_hidden_by_fewer_on_ours():
    def saving(*sizes):
        savings = [Saving("SqliteSaver", bool(at), "sync", size, 1, None) for at, size in enumerate(sizes)]
        return side(1, 0, profile=Profile(savings=savings))

    assert gains(live(saving(1000), saving(1000, 100)))[-1] == "Saved bytes: 10× fewer on its saver"
    assert gains(live(saving(1000), saving(18_000, 100)))[-1] == "Saved bytes: 18× more"


def test_one_quick_run_does_not_stand_for_the_app():
    report = build.report([*faster(60).scenarios, *faster(0).scenarios], None)
    assert gains(report)[:2] == ["4.0× less CPU", "Wall time: up to 4.0× faster"]
    report.scenarios[1].ends_in = "KeyError"
    assert gains(report)[1] == "Wall time: about the same"


def test_a_gain_within_the_spread_is_no_headline():
    found = gains(live(figures(1.1, call_seconds=1), figures(1, call_seconds=1)))
    assert found[:2] == ["No clear gain", "Wall time: about the same"]


def test_a_scripted_recording_gives_no_wall_time_anywhere():
    report = faster(0.06, "Scripted: by a test")
    assert gains(report)[1] == "Time without waits: 4.0× faster"
    assert "2.0×" not in page.render(report) + markdown.render(report)


def test_a_restructured_port_is_not_credited_with_the_originals_parallel_calls():
    for overlap, label in ((False, "Wall time"), (True, "Time without waits")):
        report = faster(60, calls_overlap=overlap)
        report.scenarios[0].compared_by = "writes"
        assert gains(report)[1].startswith(label)


def test_scenarios_without_figures_are_counted_and_the_cause_is_given():
    unmeasured = live(figures(1), Figures(failure="it hung"))
    assert gains(unmeasured) == ["Not measured", "It hung."]
    explored = dataclasses.replace(unmeasured.scenarios[0], measurement=None, explored=["an empty answer"])
    assert "1 of 2 measured." in gains(
        build.report([*faster(60).scenarios, *unmeasured.scenarios, explored], None)
    )


def test_another_ports_gain_is_not_the_reports_unless_it_is_the_candidate():
    (port,) = faster(0.06).scenarios
    port.candidate = "port:build"
    own = dataclasses.replace(port, candidate=None, measurement=None)
    assert gains(build.report([own, port], None))[0] == "Not measured"
    assert gains(build.report([port], "port:build"))[0] == "2.0× faster"


def test_memory_that_stays_outside_the_nodes_is_a_risk_too():
    found = outline(live(figures(1), figures(1, profile=Profile(shares=[Share(None, 0, 4096)]))))
    ((title, where, _),) = found.risks.tables[0].rows
    assert (title.text, where.text) == ("Keeps memory after each run", "agno_port, outside the nodes")


def test_what_was_not_looked_for_is_said():
    said = "Leaks, changes in place and idle nodes were not looked for in 1 of 1 recorded run."
    assert said in [line.text for line in outline(report_of(result_of(*pair("a")))).method.lines]
