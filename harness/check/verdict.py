"""The verdict: whether one run did what its reference did.

`judge` is the only way to parity, for `check`, `record`, the pytest plugin and the assertions alike. It is
pure: it reads no file, starts no process and changes nothing that it is given. It asks, in this order:

1. Did the run get as far as the app, and did the engine accept the graph?
2. What is the first thing wrong in its trace, its ledger or its order? The earliest place wins.
3. If nothing is, did it do the right things at the wrong time? That can be asked only of traces that agree.
4. Does it have the details that are steady in the original, such as a request's headers or a printed line?

A baseline is judged against the recorded trace, and a difference makes the scenario stale. A candidate is
judged against the baseline, or against the recorded trace if there is none, and a difference is a divergence.
But a scenario whose input has been edited since it was recorded is stale, whatever the run did.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto

from harness.compare import order
from harness.compare.comparison import CompareOptions, ids_of
from harness.compare.credentials import other_credential
from harness.compare.details import Details
from harness.compare.findings import Finding, first_finding
from harness.compare.hidden_versions import unverified_file
from harness.compare.key_order import first_reordered
from harness.compare.noise import Noise, RuleUse, noise_in, rule_uses
from harness.compare.reference import Reference
from harness.formats.outcome import Outcome, OverlapUse
from harness.formats.port import Port
from harness.formats.readings import drawn_ids
from harness.formats.rules import Rule
from harness.formats.trace import LANGGRAPH, TASK_PARTS, Trace
from harness.frameworks.names import LANGGRAPH_SAVERS
from harness.secrets.marks import marks_in
from harness.values.differences import MISSING, frozen_differences
from harness.values.frozen import Digests, Frozen
from harness.values.ids import ids_in, named_by_hand

_UNCOMPARED_SECRETS = (
    "all else is as recorded, but the app uses a secret that comes from no variable, and only a baseline can "
    "tell whether it is the same one; to accept any in its place, add `secrets_by_place = true` to "
    "scenario.toml"
)
_TOO_OLD = "the recording is too old to show an edit made since then inside a tool or a captured function"
_TOO_OLD_ALONE = ", or a change to a request's headers, a thread's id, or what is printed or written"
_NEEDS_THE_ENGINE = "If it uses what only agno_port has, check it with --against recorded."
_RUN_ENDED = "the run ended"
_PATHS_NAMED = 4


class Status(StrEnum):
    """Worst first: over many scenarios, the first that occurs decides the exit code."""

    UNREADABLE = "unreadable"
    DIVERGED = "diverged"
    REFUSED = "refused"
    STALE = "stale"
    OVER_BUDGET = "over budget"  # at parity otherwise
    PARITY = "parity"

    @property
    def exit_code(self) -> int:
        return {"unreadable": 2, "diverged": 1, "refused": 1, "stale": 3, "over budget": 4, "parity": 0}[
            self.value
        ]


def worst(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=list(Status).index)


class Role(Enum):
    """What the judged run is."""

    BASELINE = auto()  # the scenario's target on LangGraph
    TAKEOVER = auto()  # the scenario's target, with its graphs moved to our engine
    AS_WRITTEN = auto()  # the scenario's target as it is now, on whichever engine that is
    PORT = auto()  # another target, which the user has named


@dataclass(frozen=True)
class JudgeOptions:
    role: Role
    rules: Sequence[Rule] = ()
    port: Port = field(default_factory=Port)
    secrets_by_place: bool = False
    given_ids: Collection[str] = ()  # ids in the input, which are never taken for generated ones
    given: Mapping[str, Frozen] = field(
        default_factory=dict
    )  # the scenario's input, turns and config, as now


@dataclass(frozen=True)
class Verdict:
    """The status, the reason for it, and the two sides that were compared."""

    status: Status
    finding: Finding | None = None
    reference: Reference | None = None  # None if no candidate could be held to it
    candidate: Trace | None = None
    port: Port = field(default_factory=Port)
    borrowed: Sequence[str] = ()  # LangGraph code that the candidate ran
    noise: Noise | None = None  # of a baseline that differs
    rules: Sequence[RuleUse] = ()  # at parity
    remarks: Sequence[str] = ()  # at parity: what was not compared, or differs and does not count
    rests_on_a_detail: bool = False  # or on an order; either may have been equal by luck in the original

    @property
    def sides(self) -> tuple[str, str]:
        """What the finding's expected and actual values come from."""
        if self.reference:
            return "baseline" if self.reference.baseline else "recorded", "candidate"
        return ("recorded", "replayed") if self.status is Status.STALE else ("baseline", "candidate")


def judge(
    reference: Reference, run: Outcome, options: JudgeOptions, reruns: Mapping[str, Outcome] | None = None
) -> Verdict:
    """`reruns` has a candidate's outcome for each of `order.other_schedules`, or a baseline's second one."""
    if options.role is Role.BASELINE:
        verdict = _judge_baseline(reference, run, options, [*(reruns or {}).values()])
    else:
        verdict = _judge_candidate(reference, run, options, reruns or {})
    is_against_live = options.role is Role.BASELINE or reference.baseline is None
    if is_against_live and verdict.status in (Status.DIVERGED, Status.STALE, Status.PARITY):
        return _of_edited_scenario(reference, options) or verdict
    return verdict


def between_engines(on_langgraph: Verdict, baseline: Reference, as_written: Verdict) -> Verdict:
    """For a ported app that does what was recorded, while its baseline has a fault."""
    if as_written.status is Status.REFUSED:
        return as_written
    found = on_langgraph.finding
    assert found is not None
    summary = f"the app replays as recorded, but not on LangGraph: {found.summary}"
    # The recorded side is our engine's, and so the candidate's.
    found = dataclasses.replace(
        found, summary=summary, expected=found.actual, actual=found.expected, details=(_NEEDS_THE_ENGINE,)
    )
    return Verdict(Status.DIVERGED, found, baseline, as_written.candidate, borrowed=as_written.borrowed)


def _of_edited_scenario(reference: Reference, options: JudgeOptions) -> Verdict | None:
    """On another input, a run may differ through no fault of the app, or have a detail pass for noise."""
    recorded = reference.recording.given if reference.recording else {}
    for name in (name for name in options.given if name in recorded):
        differences = list(frozen_differences(recorded[name], options.given[name], Digests()))
        # Only the recording is scrubbed. A key that is a secret is on each side under another name.
        has_secret_keys = any(marks_in(found.path) for found in differences)
        for found in differences:
            if not (marks_in([found.left, found.path]) or (has_secret_keys and found.left is MISSING)):
                summary = f"the {name} in scenario.toml changed after it was recorded; record it again"
                # Its values are not shown, since nothing has looked for secrets in the new ones.
                return Verdict(Status.STALE, Finding(f"{summary} (first at {_path_of(name, found.path)})"))
    return None


def _path_of(name: str, path: str) -> str:
    return name + "." * (path[:1] not in ("", "[")) + path


def _judge_candidate(
    reference: Reference, run: Outcome, options: JudgeOptions, reruns: Mapping[str, Outcome]
) -> Verdict:
    if run.no_result:
        finding = Finding(f"the candidate gave no result: {run.no_result}")
        return Verdict(Status.DIVERGED, finding, reference, port=options.port)
    compared = CompareOptions(
        options.rules,
        {*_chosen_ids(reference), *options.given_ids},
        options.port,
        () if reference.baseline else reference.modes_unlike_live,
    )
    status, found = _fault_before_comparing(run, options) or _compared(
        reference, run, reruns, options, compared
    )
    verdict = Verdict(
        status,
        found,
        None if status is Status.UNREADABLE else reference,
        run.trace,
        options.port,
        _borrowed(run),
    )
    if status is not Status.PARITY:
        return dataclasses.replace(verdict, rests_on_a_detail=bool(found and found.may_be_chance))
    details = Details(reference, run.trace, options.port)
    if found := details.first_finding(options.rules):
        return dataclasses.replace(verdict, status=Status.DIVERGED, finding=found, rests_on_a_detail=True)
    if options.role is Role.PORT and (found := unverified_file(reference, run)):
        return dataclasses.replace(verdict, status=Status.STALE, finding=found)
    return dataclasses.replace(
        verdict,
        rules=rule_uses(reference, run.trace, compared, details),
        remarks=[
            *_remarks(reference, run.trace, details.unsteady(options.rules), options.port),
            *_remarks_on_overlap(run.overlap),
        ],
    )


def _remarks_on_overlap(use: OverlapUse) -> Iterator[str]:
    if use.plans:
        yield "stages ran side by side, and only the calls that the overlap plan lists changed places"
    if use.abandoned:
        yield f"started early, with any calls, although the run ends before: {', '.join(use.abandoned)}"


def _remarks(reference: Reference, candidate: Trace, unsteady: list[str], port: Port) -> Iterator[str]:
    if reference.recording and not reference.has_bodies:
        yield _TOO_OLD if reference.baseline else _TOO_OLD + _TOO_OLD_ALONE
    own = sorted({run.graph for _, run in reference.trace.all_runs() if run.engine != LANGGRAPH})
    if own and reference.baseline and reference.recording:  # an assertion names both its sides
        yield f"not on LangGraph even in the baseline, so only held to the recording: {', '.join(own)}"
    if unsteady:
        more = f" and {len(unsteady) - _PATHS_NAMED} more" * (len(unsteady) > _PATHS_NAMED)
        yield f"not compared where the original itself varies: {', '.join(unsteady[:_PATHS_NAMED])}{more}"
    if candidate.written and candidate.written.is_cut_short:
        yield "only the first 1 MiB of printed text and 8 MiB of rows are compared"
    if place := first_reordered(reference.trace, candidate, port):
        yield f"the keys of a dict come in another order, first in {place}"


def _judge_baseline(
    reference: Reference, run: Outcome, options: JudgeOptions, again: list[Outcome]
) -> Verdict:
    if run.no_result:
        return Verdict(Status.STALE, Finding(f"the baseline gave no result: {run.no_result}"))
    if fault := _fault_in_loading(run):
        return Verdict(Status.UNREADABLE, Finding(fault))
    compared = CompareOptions(options.rules, without_modes=reference.modes_unlike_live)
    if finding := first_finding(reference.trace, run, compared):
        noise = noise_in(reference.trace, run, compared, reference.calls, again)
        return Verdict(Status.STALE, _traced_to_a_task(finding, reference, run, options), noise=noise)
    return Verdict(Status.PARITY)


def _fault_in_loading(run: Outcome) -> str | None:
    """An import that fails on a call that is not in the recording is judged by that call instead."""
    return run.bad_input if all(problem.kind == "unused" for problem in run.problems) else None


def _fault_before_comparing(run: Outcome, options: JudgeOptions) -> tuple[Status, Finding] | None:
    is_takeover = options.role is Role.TAKEOVER
    for refusal in run.refusals:
        return Status.REFUSED, Finding(f"agno_port does not support {refusal.feature}", refusal.place)
    # Comparing LangGraph with itself would say nothing about our engine.
    for graph in _graphs_on_langgraph(run) if is_takeover else ():
        summary = f"agno_port does not support '{graph}', which is a Pregel of its own kind"
        return Status.REFUSED, Finding(summary)
    for entry, problem in run.overlap.discarded:
        if not (run.overlap.abandoned and problem.startswith(_RUN_ENDED)):
            return Status.DIVERGED, Finding(f"the overlap plan is wrong about the stage '{entry}': {problem}")
    if options.role is Role.PORT:
        fault = _fault_in_loading(run)
        return (Status.UNREADABLE, Finding(f"candidate {fault}")) if fault else None
    if run.bad_input:
        return Status.DIVERGED, Finding(f"{'on our engine, ' * is_takeover}{run.bad_input}")
    return None


def _compared(
    reference: Reference,
    run: Outcome,
    reruns: Mapping[str, Outcome],
    options: JudgeOptions,
    compared: CompareOptions,
) -> tuple[Status, Finding | None]:
    disorder = order.within_steps(reference, run, reruns if options.role is Role.PORT else None, compared)
    if finding := first_finding(reference.trace, run, compared, disorder):
        finding = _traced_to_a_task(finding, reference, run, options)
        finding = dataclasses.replace(finding, summary=finding.summary + _hint_of_threads(reference, run))
        return Status.DIVERGED if finding.is_compared else Status.STALE, finding
    if finding := order.across_steps(
        reference, run, options.port, is_same_app=options.role is not Role.PORT
    ) or _changed_input(reference, run, compared):
        return Status.DIVERGED, finding
    if finding := other_credential(reference, run):
        return Status.DIVERGED, finding
    has_own_secrets = reference.secret_pairs is None and run.rekeyed and run.rekeyed.marks
    if has_own_secrets and not options.secrets_by_place:
        return Status.STALE, Finding(_UNCOMPARED_SECRETS, is_compared=False)
    return Status.PARITY, None


def _traced_to_a_task(finding: Finding, reference: Reference, run: Outcome, options: JudgeOptions) -> Finding:
    """Where a `@task` call differs before that, it is the likely cause."""
    if (
        finding.place
        and finding.is_compared
        and any(one.part in TASK_PARTS for one in run.trace.details or ())
    ):
        earlier = Details(reference, run.trace, options.port).first_finding(options.rules, parts=TASK_PARTS)
        if earlier and earlier.place and earlier.place.address < finding.place.address:
            return earlier
    return finding


def _changed_input(reference: Reference, run: Outcome, compared: CompareOptions) -> Finding | None:
    if reference.baseline is None:
        return None
    expected, actual = (Trace("", [], side.input_afterwards) for side in (reference.baseline, run))
    by_steps = dataclasses.replace(compared, port=compared.port.model_copy(update={"compare": "steps"}))
    finding = first_finding(expected, Outcome(actual), by_steps)
    return finding and dataclasses.replace(
        finding,
        summary="the caller's input is changed in place, and not alike",
        path="input" + str(finding.path).removeprefix("result"),
    )


def _chosen_ids(reference: Reference) -> set[str]:
    """The ids that the app chose, which a candidate must repeat. All others are matched one to one.

    An id counts as chosen if it came out the same in two runs, and from no recorded answer or random draw.
    With only one run to go by, it counts if it does not look generated.
    """
    own = ids_of(reference.recorded or reference.trace)
    if reference.recorded and (recording := reference.recording):  # an assertion replays no answer
        own -= set(ids_in([[call.response, call.chunks] for call in recording.calls]))
        own -= drawn_ids(recording.readings, own)
    return own & ids_of(reference.trace) if reference.recorded and reference.baseline else named_by_hand(own)


def _graphs_on_langgraph(run: Outcome) -> list[str]:
    return [one.graph for _, one in run.trace.all_runs() if one.engine == LANGGRAPH]


def _borrowed(run: Outcome) -> list[str]:
    graphs = sorted(set(_graphs_on_langgraph(run))) if len(run.trace.engines()) > 1 else []
    return [*run.borrowed, *(f"LangGraph's own loop, for the graph {name}" for name in graphs)]


def _hint_of_threads(reference: Reference, run: Outcome) -> str:
    has_langgraphs_saver = LANGGRAPH in run.trace.engines() or any(
        name.startswith(LANGGRAPH_SAVERS) for name in run.borrowed
    )
    if has_langgraphs_saver or not (reference.recording and reference.recording.has_threads(of_engine=False)):
        return ""
    return " (the live run continued a saved thread, which only a saver of LangGraph's is given in a replay)"
