"""The only differences allowed: where LangGraph crashes, corrupts or races, and how it stores deltas.

Two more are never generated: a reducer that changes its left argument, whose write LangGraph may
apply twice, and a tuple in the state, which our savers keep and LangGraph's turn into a list.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness.fuzz import faults
from harness.fuzz.description import Case
from harness.fuzz.faults import Evidence
from harness.fuzz.observing import PLACEHOLDERS, Observation, Seen, mark_of
from harness.fuzz.watching import Sign

_UNREADABLE = "<InvalidUpdateError>"


@dataclass(frozen=True)
class Exemption:
    name: str
    applies: Callable[[Evidence], bool]
    keep: Callable[[Seen], Seen]  # what is still compared of the call
    is_last: bool = True  # the arms' threads may differ from here on
    is_correction: bool = False  # `keep` says what we should show, so our own output is left as it is
    only_arm: str | None = None  # the others must show what LangGraph does


def exemptions_in(case: Case, oracle: Observation) -> list[list[Exemption]]:
    """Those of each call that is compared."""
    found: list[list[Exemption]] = []
    before: Seen = {}
    for index, (call, seen, signs) in enumerate(zip(case.calls, oracle.calls, oracle.signs, strict=False)):
        evidence = Evidence(call, mark_of(index), seen, before, signs)
        found.append([exemption for exemption in EXEMPTIONS if exemption.applies(evidence)])
        if any(exemption.is_last for exemption in found[-1]):
            break
        before = seen
    return found


def as_played(case: Case, oracle: Observation) -> Case:
    """Where LangGraph's state was unreadable, its next call had no interrupt id or subgraph to aim at."""
    calls = case.calls[:1]
    for call, before in zip(case.calls[1:], oracle.calls, strict=False):
        is_blind = before.get("state") == _UNREADABLE
        unaimed = {"in_subgraph": False, "resume": call.resume and "bare"}
        calls.append(call.model_copy(update=unaimed) if is_blind else call)
    return case.model_copy(update={"calls": calls})


def _sign(sign: Sign) -> Callable[[Evidence], bool]:
    return lambda it: sign in it.signs


def _unreadable(part: str) -> Callable[[Evidence], bool]:
    return lambda it: it.seen.get(part) == _UNREADABLE


def _nothing(_: Seen) -> Seen:
    return {}


def _without(*parts: str) -> Callable[[Seen], Seen]:
    return lambda seen: {part: value for part, value in seen.items() if part not in parts}


def _raising(ours: str, *, instead_of: str) -> Callable[[Seen], Seen]:
    return lambda seen: {**seen, "result": f"<{ours}>"} if seen.get("result") == f"<{instead_of}>" else seen


def _without_head(seen: Seen) -> Seen:
    kept = _without("state")(seen)
    return {**kept, "history": snapshots[:-1]} if (snapshots := faults.snapshots_in(seen)) else kept


def _outside_subgraphs(seen: Seen) -> Seen:
    ran = [entry for entry in seen.get("ran", ()) if "/" not in entry["function"]]
    return {**_without("state")(seen), "ran": ran}


def _without_untracked(seen: Seen) -> Seen:
    def tracked(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: tracked(item) for key, item in value.items() if key != "untracked"}
        return type(value)(map(tracked, value)) if isinstance(value, list | tuple) else value

    return {part: tracked(value) if part in ("history", "state") else value for part, value in seen.items()}


def _without_placeholder(seen: Seen) -> Seen:
    def is_placeholder(config: dict[str, Any]) -> bool:
        return config.get("checkpoint_id") in seen.get(PLACEHOLDERS, ())

    def unlinked(value: Any) -> Any:
        if isinstance(value, dict):
            return None if is_placeholder(value) else {key: unlinked(item) for key, item in value.items()}
        return type(value)(map(unlinked, value)) if isinstance(value, list | tuple) else value

    if snapshots := faults.snapshots_in(seen):
        seen = {**seen, "history": [one for one in snapshots if not is_placeholder(one["config"])]}
    return {part: unlinked(value) for part, value in seen.items()}


_correction = functools.partial(Exemption, is_last=False, is_correction=True)
_UNSAVED = _without("history", "state")

EXEMPTIONS = (
    _correction(
        "empty-command",
        faults.crashes_on_empty_command,
        _raising("EmptyInputError", instead_of="UnboundLocalError"),
    ),
    _correction(
        "question-in-edit",
        faults.crashes_on_question_in_edit,
        _raising("GraphInterrupt", instead_of="KeyError"),
    ),
    _correction("placeholder", faults.has_placeholder, _without_placeholder, only_arm="native"),
    Exemption("rewound-to-placeholder", _sign(Sign.REWOUND_TO_PLACEHOLDER), _nothing, only_arm="native"),
    Exemption("unreadable-state", _unreadable("state"), _without("state"), is_last=False),
    Exemption("unreadable-history", _unreadable("history"), _without("history")),
    Exemption("sync-without-saver", _sign(Sign.AWAITED_NO_SAVE), _nothing),
    Exemption("half-step-saved", _sign(Sign.SAVED_HALF_A_STEP), _without_head),
    Exemption("half-step-saved-in-subgraph", _sign(Sign.SAVED_HALF_A_NESTED_STEP), _without("state")),
    Exemption("half-step-loaded", _sign(Sign.LOADED_HALF_A_STEP), _nothing),
    Exemption("changed-while-saving", _sign(Sign.CHANGED_WHILE_SAVING), _UNSAVED),
    _correction("untracked-saved", faults.shows_untracked, _without_untracked),
    Exemption("untracked-only-task-saved", faults.shows_untracked_only_task, _UNSAVED),
    Exemption("untracked-loaded", _sign(Sign.LOADED_UNTRACKED), _nothing),
    Exemption("delta-lost", faults.loses_delta, _UNSAVED),
    Exemption("delta-in-old-checkpoints", faults.rewrites_old_deltas, _without("history")),
    Exemption("delta-in-the-head", faults.rewrites_the_heads_deltas, _UNSAVED),
    Exemption("edit-mixed-into-result", faults.mixes_edit_into_result, _without("history")),
    Exemption("answer-given-twice", faults.answers_twice, _nothing),
    Exemption("tasks-left-running", _sign(Sign.LEFT_TASKS_RUNNING), _outside_subgraphs),
)
