"""Details, files and printed text in a verdict, on outcomes written out by hand."""

import dataclasses
import uuid

import pytest
from langchain_core.messages import AIMessage

from harness.check.verdict import Status
from harness.compare.details import changed_in
from harness.compare.reference import Reference
from harness.formats import storage, trace
from harness.formats.port import Port
from harness.formats.rules import Rule
from harness.formats.trace import LANGGRAPH, Detail, FileState, Place, Written
from harness.values.freeze import freeze
from tests.harness.check.test_verdict import outcome, recording, verdict_on


def run(printed="", headers=None, pay=2, **written):
    made = outcome(LANGGRAPH, pay=pay)
    made.trace.written = Written(printed=printed if isinstance(printed, dict) else {"": printed}, **written)
    made.trace.details = [Detail("call 0", "headers", "other headers", Place([]), headers)] * bool(headers)
    return made


def against_recorded(live, baseline):
    stored = dataclasses.replace(live.trace, unsteady=changed_in(baseline.trace, live.trace))
    return Reference(recording(version=3), stored)


def checked(live, baseline):
    return dataclasses.replace(against_recorded(live, baseline), baseline=baseline)


both_ways = pytest.mark.parametrize("reference", [checked, against_recorded])


@both_ways
def test_what_varies_is_left_out_with_a_remark(reference):
    original = reference(run("0.1 s", {"op": "Get", "n": "1"}), run("0.2 s", {"op": "Get", "n": "2"}))
    [remark] = verdict_on(original, run("0.3 s", {"op": "Get", "n": "3"})).remarks
    assert remark.endswith("varies: headers.n, stdout")
    verdict = verdict_on(original, run("0.3 s", {"op": "Put", "n": "3"}))
    assert (verdict.status, verdict.finding.path, verdict.rests_on_a_detail) == (
        Status.DIVERGED,
        "headers.op",
        True,
    )


@both_ways
def test_a_detail_may_be_neither_added_nor_lost_unless_the_original_does_so(reference):
    bare, sent = run(), run(headers={"op": "Get"})
    assert verdict_on(reference(bare, bare), sent).finding
    assert verdict_on(reference(sent, sent), bare).finding
    for candidate in (bare, sent):
        assert not verdict_on(reference(sent, bare), candidate).finding
        assert not verdict_on(reference(bare, sent), candidate).finding


def test_a_further_baseline_shows_what_was_equal_by_luck():
    original = checked(run("0.1 s: BUY"), run("0.1 s: BUY"))
    assert verdict_on(original, run("0.2 s: BUY")).finding
    original = dataclasses.replace(original, further_baselines=(run("0.0 s: BUY"),))
    assert not verdict_on(original, run("0.2 s: BUY")).finding
    assert verdict_on(original, run("0.2 s: SELL")).finding


def test_an_edit_since_the_recording_is_no_noise():
    edited = dataclasses.replace(checked(run("BUY"), run("BUY")), baseline=run("HOLD"))
    assert verdict_on(edited, run("HOLD")).remarks == []
    assert verdict_on(edited, run("SELL")).finding and verdict_on(edited, run("BUY")).finding


def test_an_old_trace_leaves_it_to_the_baseline():
    old = Reference(recording(version=2), outcome(LANGGRAPH).trace)
    [remark] = verdict_on(old, run("SELL")).remarks
    assert "too old" in remark and "printed" in remark
    assert verdict_on(dataclasses.replace(old, baseline=run("BUY")), run("SELL")).finding


def test_having_no_details_is_not_taken_for_an_old_format(tmp_path):
    storage.write_files({tmp_path / "t": trace.dumps(run().trace)})
    assert trace.load(tmp_path / "t").details == []


def test_generated_ids_are_matched_one_to_one():
    def printing(*positions):
        ids = [str(uuid.uuid4()), str(uuid.uuid4())]
        messages = freeze([AIMessage("", id=id) for id in ids])
        return run(" ".join(ids[position] for position in positions), pay=messages)

    for original in (checked(printing(0, 1, 0), printing(0, 1, 0)), Reference(baseline=printing(0, 1, 0))):
        verdict = verdict_on(original, printing(0, 1, 0))
        assert (verdict.status, verdict.remarks) == (Status.PARITY, [])
        assert verdict_on(original, printing(0, 1, 1)).finding.path == "stdout"


@pytest.mark.parametrize(
    ("rule", "hides"),
    [
        (Rule(pattern=r"v\d"), ["stdout", "headers"]),
        (Rule(path="stdout", ignore=True), ["stdout"]),
        (Rule(request="headers.agent", ignore=True), ["headers"]),
        (Rule(path="headers", ignore=True), []),
    ],
)
def test_rules_apply_and_their_use_is_told(rule, hides):
    original = checked(*[run("v1", {"agent": "v1"})] * 2)
    for part, port in {"stdout": run("v2", {"agent": "v1"}), "headers": run("v1", {"agent": "v2"})}.items():
        verdict = verdict_on(original, port, rules=[rule])
        assert [use.hid_from_candidate for use in verdict.rules] == [True] * (part in hides)


def test_which_task_prints_counts_unless_the_port_is_restructured():
    original = checked(*[run({"": "a\nb\n", "0/approve#0": "ok\n"})] * 2)
    moved, restructured = run({"": "a\nb\n", "0/pay#0": "ok\n"}), Port(compare="writes")
    assert verdict_on(original, moved).finding.place.node == "approve"
    assert not verdict_on(original, moved, port=restructured).finding
    assert not verdict_on(original, run("a\nok\nb\n"), port=restructured).finding
    assert verdict_on(original, run({"": "b\na\n", "0/pay#0": "ok\n"}), port=restructured).finding


def test_a_port_may_write_beside_itself():
    def writing(path, home):
        return run(files=[FileState(path, "file", "BUY")], home=home)

    original = checked(*[writing("./data/out", "./src")] * 2)
    assert not verdict_on(original, writing("./port/data/out", "./port/src")).finding
    assert not verdict_on(original, writing("./data/out", "./port/src")).finding
    assert verdict_on(original, writing("./port/out", "./port/src")).finding


def test_a_secret_that_only_the_live_run_knew_is_not_stored():
    [kept] = changed_in(run("using hunter2-hunter2 now").trace, run("using <secret #1> now").trace)
    assert kept.value == "using x now"


@pytest.mark.parametrize(
    ("ours", "theirs", "place"),
    [
        ([{"tea": 1, "rum": 2}], [{"rum": 2, "tea": 1}], "writes.x[0] of node pay"),
        ({1: 1, 2: 2}, {2: 2, 1: 1}, "writes.x of node pay"),
        ({"tea": 1, "rum": 2}, {"tea": 1, "rum": 2}, None),
        ({"x": 1, "__interrupt__": 2}, {"__interrupt__": 2, "x": 1}, None),
    ],
)
def test_keys_in_another_order_get_a_remark(ours, theirs, place):
    verdict = verdict_on(checked(*[run(pay=freeze(ours))] * 2), run(pay=freeze(theirs)))
    assert verdict.status is Status.PARITY
    assert [remark.partition("first in ")[2] for remark in verdict.remarks] == [place] * bool(place)
