"""`judge`, on outcomes written out by hand. No process runs."""

import copy
import dataclasses
import uuid

import pytest
from langchain_core.messages import AIMessage

from harness.check.verdict import JudgeOptions, Role, Status, judge
from harness.compare.order import other_schedules
from harness.compare.reference import Reference
from harness.formats.ledger import Problem
from harness.formats.outcome import Made, Outcome, Pairs, Refusal
from harness.formats.port import Port
from harness.formats.recording import Call, Environment, Origin, Recording
from harness.formats.rules import Rule
from harness.formats.trace import AGNO_PORT, LANGGRAPH, Place, Run, Span, Step, Task, Trace
from harness.formats.workflow_trace import AGNO
from harness.values.freeze import freeze

CHARGE = Call("tool", "charge", Place([0, 1, 0, 0], 1, "pay", "0/pay#0"), {})
RECEIPT = dataclasses.replace(CHARGE, name="receipt")


def run(engine, **writes):
    """A step for each node, which writes the given value to `x`."""
    steps = [
        Step(number, [Task(node, {}, writes={"x": value})], {"x": value})
        for number, (node, value) in enumerate(writes.items())
    ]
    return Run("shop", engine, list(writes), {}, steps, steps[-1].state)


def outcome(engine=AGNO_PORT, approve=1, pay=2, **more):
    return Outcome(Trace("", [run(engine, approve=approve, pay=pay)]), **more)


def made(positions):
    return [Made(position, CHARGE.place) for position in positions]


def in_turn(engine, positions):
    made = [Made(position, CHARGE.place, Span(n, n)) for n, position in enumerate(positions, 1)]
    return Outcome(dataclasses.replace(outcome(engine).trace, moments=[[], [1]]), made=made)


def recording(*calls, **more):
    return Recording("", Origin("", {}), Environment(), list(calls), **more)


def checked(*calls, baseline=None, **live):
    baseline = baseline or outcome(LANGGRAPH, **live)
    return Reference(recording(*calls), outcome(LANGGRAPH, **live).trace, baseline)


def against_recorded(*calls, **live):
    return dataclasses.replace(checked(*calls, **live), baseline=None)


def asserted(*calls, **live):
    return Reference(baseline=outcome(LANGGRAPH, **live))


def verdict_on(reference, candidate, role=Role.PORT, reruns=None, **options):
    return judge(reference, candidate, JudgeOptions(role, **options), reruns)


every_reference = pytest.mark.parametrize("reference", [checked, against_recorded, asserted])


@every_reference
def test_the_same_run_has_parity(reference):
    verdict = verdict_on(reference(), outcome())
    assert (verdict.status, verdict.finding, verdict.status.exit_code) == (Status.PARITY, None, 0)


@every_reference
def test_the_first_difference_is_the_finding(reference):
    verdict = verdict_on(reference(), outcome(approve=0, pay=0))
    finding = verdict.finding

    assert (verdict.status, finding.place.node, finding.path) == (Status.DIVERGED, "approve", "writes.x")
    assert (finding.expected, finding.actual) == ("1", "0")
    assert verdict.sides == ("recorded" if reference is against_recorded else "baseline", "candidate")


@every_reference
def test_graphs_may_not_change_places(reference):
    def running(engine, *nodes):
        runs = [
            dataclasses.replace(run(engine, **{node: 1}), span=Span(n, n)) for n, node in enumerate(nodes, 1)
        ]
        return Trace("", runs, moments=[[], [1]])

    given, original = reference(), running(LANGGRAPH, "approve", "charge")
    given = Reference(given.recording, given.recorded and original, given.baseline and Outcome(original))

    assert verdict_on(given, Outcome(running(AGNO_PORT, "approve", "charge"))).status is Status.PARITY
    swapped = verdict_on(given, Outcome(running(AGNO_PORT, "charge", "approve")))
    assert swapped.status is Status.DIVERGED and "with charge comes before" in swapped.finding.summary


@pytest.mark.parametrize("kind", ["missed", "unused", "blocked"])
def test_any_entry_in_the_ledger_rules_out_parity(kind):
    verdict = verdict_on(checked(), outcome(problems=[Problem(kind, CHARGE.place, "why")]))
    assert (verdict.status, verdict.finding.summary) == (Status.DIVERGED, "why")


def test_the_earlier_of_a_ledger_entry_and_a_difference_is_the_finding():
    missed = [Problem("missed", CHARGE.place, "not recorded")]

    assert verdict_on(checked(), outcome(approve=0, problems=missed)).finding.place.node == "approve"
    assert verdict_on(checked(), outcome(pay=0, problems=missed)).finding.summary == "not recorded"


@pytest.mark.parametrize(("in_the_baseline", "status"), [([0, 1], Status.DIVERGED), ([1, 0], Status.PARITY)])
def test_a_tasks_calls_keep_their_order_if_the_original_does(in_the_baseline, status):
    baseline, candidate = in_turn(LANGGRAPH, in_the_baseline), in_turn(AGNO_PORT, [1, 0])
    assert verdict_on(checked(CHARGE, RECEIPT, baseline=baseline), candidate).status is status


def test_a_call_may_not_move_to_an_earlier_step():
    early = outcome(made=[Made(0, Place([0, 0, 0, 0], 0, "approve"))])

    assert verdict_on(checked(CHARGE), outcome(made=[Made(0, CHARGE.place)])).status is Status.PARITY
    assert "calls charge earlier" in verdict_on(checked(CHARGE), early).finding.summary


def test_a_parallel_must_end_the_same_under_every_schedule():
    def parallel(engine, total):
        tasks = [Task(node, {}, writes={"x": total}) for node in "ab"]
        steps = [Step(0, tasks, {"x": total})]
        return Outcome(Trace("", [Run("shop", engine, ["a", "b"], {}, steps, {"x": total})]))

    reference, port = Reference(baseline=parallel(LANGGRAPH, 2)), parallel(AGNO, 2)
    alike = dict.fromkeys(other_schedules(port, Port()), port)
    last = list(alike)[-1]

    assert verdict_on(reference, port, reruns=alike).status is Status.PARITY
    for other, says in ((parallel(AGNO, 1), "x is 1 and not 2"), (outcome(no_result="it hung"), "it hung")):
        verdict = verdict_on(reference, port, reruns=alike | {last: other})
        assert verdict.status is Status.DIVERGED and f"if they {last}, {says}" in verdict.finding.summary
    with pytest.raises(KeyError):  # a rerun that is left out cannot pass for one that agrees
        verdict_on(reference, port)


@pytest.mark.parametrize(
    ("role", "candidate", "status", "says"),
    [
        (Role.PORT, outcome(no_result="it hung"), Status.DIVERGED, "the candidate gave no result: it hung"),
        (Role.PORT, outcome(refusals=[Refusal(Place([]), "magic")]), Status.REFUSED, "not support magic"),
        (Role.PORT, outcome(bad_input="no such file"), Status.UNREADABLE, "candidate no such file"),
        (Role.TAKEOVER, outcome(bad_input="it fails"), Status.DIVERGED, "on our engine, it fails"),
        (Role.AS_WRITTEN, outcome(bad_input="it fails"), Status.DIVERGED, "it fails"),
        (Role.TAKEOVER, outcome(LANGGRAPH), Status.REFUSED, "'shop', which is a Pregel of its own kind"),
        (Role.BASELINE, outcome(no_result="it hung"), Status.STALE, "the baseline gave no result: it hung"),
        (Role.BASELINE, outcome(bad_input="no such file"), Status.UNREADABLE, "no such file"),
    ],
)
def test_a_run_that_did_not_get_to_do_the_work_has_no_parity(role, candidate, status, says):
    verdict = verdict_on(checked(), candidate, role)
    assert verdict.status is status and says in verdict.finding.summary


def test_a_baseline_that_differs_is_stale_and_gets_a_rule_only_for_noise():
    noisy = verdict_on(against_recorded(pay=0.25), outcome(LANGGRAPH, pay=0.5), Role.BASELINE)
    changed = verdict_on(against_recorded(pay="yes"), outcome(LANGGRAPH, pay="no"), Role.BASELINE)

    assert (noisy.status, noisy.sides, changed.status) == (
        Status.STALE,
        ("recorded", "replayed"),
        Status.STALE,
    )
    assert changed.noise.rules == [] and not changed.noise.covers_all
    assert noisy.noise.covers_all
    accepted = verdict_on(
        against_recorded(pay=0.25), outcome(LANGGRAPH, pay=0.5), Role.BASELINE, rules=noisy.noise.rules
    )
    assert accepted.status is Status.PARITY


def test_a_rule_that_only_the_candidate_needs_is_named():
    rules = [Rule(path="x", ignore=True), Rule(path="y", ignore=True)]
    verdict = verdict_on(checked(), outcome(pay=3), rules=rules)
    assert [use.effect for use in verdict.rules] == [
        "hid a difference that only the candidate shows",
        "unused",
    ]


def test_an_id_must_be_repeated_only_if_the_app_chose_it():
    first, second, third = (freeze(AIMessage("paid", id=str(uuid.uuid4()))) for _ in range(3))
    generated = checked(pay=first, baseline=outcome(LANGGRAPH, pay=second))

    assert verdict_on(generated, outcome(pay=third)).status is Status.PARITY
    assert verdict_on(checked(pay=first), outcome(pay=third)).status is Status.DIVERGED
    assert verdict_on(asserted(pay=first), outcome(pay=third)).status is Status.PARITY
    given = verdict_on(asserted(pay=first), outcome(pay=third), given_ids=[first["id"]])
    assert given.status is Status.DIVERGED


def test_without_a_baseline_a_secret_from_no_variable_needs_the_users_word():
    candidate = outcome(rekeyed=Pairs(marks={"a": "b"}))

    assert verdict_on(against_recorded(), candidate).status is Status.STALE
    assert verdict_on(against_recorded(), candidate, secrets_by_place=True).status is Status.PARITY


def test_judging_changes_nothing_that_it_is_given():
    reference = checked(CHARGE, RECEIPT, baseline=outcome(LANGGRAPH, made=made([0, 1])))
    candidate = outcome(pay=3, made=made([1, 0]))
    before = copy.deepcopy((reference, candidate))

    assert verdict_on(reference, candidate) == verdict_on(reference, candidate)
    assert (reference, candidate) == before
