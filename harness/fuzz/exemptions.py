"""The only differences allowed: where LangGraph crashes, corrupts or races, and how it stores deltas.

Each `Exemption` has a test for the fault, which looks only at what LangGraph showed of a call, and says what
is still compared. No other arm has a say, so a fault of ours cannot excuse itself.

Two more are never generated: a reducer that changes its left argument, whose write LangGraph may
apply twice, and a tuple in the state, which our savers keep and LangGraph's turn into a list.

What LangGraph does in each case:

- `empty-command`: an empty `Command` raises `UnboundLocalError`.
- `question-in-edit`: `interrupt()` in a router that `update_state` runs raises `KeyError`.
- `placeholder`: `durability="exit"` adds an empty checkpoint to hold a `DeltaChannel`'s writes.
- `rewound-to-placeholder`: a rerun takes a `checkpointer=True` subgraph back to before that checkpoint, where
  it has no state.
- `unreadable-state`: after conflicting writes, `get_state` raises `InvalidUpdateError`.
- `unreadable-history`: after two `Command`s conflict over a key, reading the history raises it too.
- `sync-without-saver`: `durability="sync"` raises `AttributeError` in a graph without a saver.
- `half-step-saved`: `durability="exit"` saves half of a step whose writes cannot be applied.
- `half-step-saved-in-subgraph`: it does the same in a subgraph.
- `half-step-loaded`: a subgraph starts from such a checkpoint.
- `changed-while-saving`: an async run changes a join or a `Topic` in a checkpoint that is not stored yet.
- `untracked-saved`: an edit or `durability="exit"` saves a write to an `UntrackedValue`.
- `untracked-only-task-saved`: that was the task's only write, so the task counts as finished.
- `untracked-loaded`: a run reads such a write back from its checkpoint.
- `delta-lost`: a write to a `DeltaChannel` by an edit, or by a thread's first `Command`, is not saved.
- `delta-in-old-checkpoints`: a `Command` that is aimed at an old checkpoint writes to a `DeltaChannel`, and
  so changes the later checkpoints.
- `delta-in-the-head`: that run saves no checkpoint, so the newest one is among those changed.
- `edit-mixed-into-result`: an edit is mixed into the earlier result of the task that it stands for.
- `answer-given-twice`: an error handler, or a task's task, gets a resume value that was taken already.
- `old-answer-reused`: an entrypoint that starts anew gets a resume value that was meant for an earlier run.
- `tasks-left-running`: a cancelled async subgraph does not cancel its parallel nodes.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness.fuzz.arms import PLACEHOLDERS, Observation, Seen, mark_of
from harness.fuzz.cases import Call, Case
from harness.fuzz.graphs import HANDLER
from harness.fuzz.langgraph_probe import FaultSign

_ONLY_UNTRACKED = re.compile(r"'result': \{'untracked': '[^']*'\}")


@dataclass(frozen=True)
class Evidence:
    """What LangGraph showed of one call."""

    call: Call
    mark: str  # in every value that the call gave
    seen: Seen
    before: Seen  # of the call before it
    signs: set[FaultSign]


def snapshots_in(seen: Seen) -> list[Any]:
    """Oldest first. There are none without a saver, or if reading them failed."""
    history = seen.get("history")
    return history if isinstance(history, list) else []


def crashes_on_empty_command(it: Evidence) -> bool:
    return it.call.kind == "command" and it.seen.get("result") == "<UnboundLocalError>"


def crashes_on_interrupt_in_edit(it: Evidence) -> bool:
    return it.call.kind == "edit" and it.seen.get("result") == "<KeyError>" and bool(it.seen["ran"])


def has_placeholder(it: Evidence) -> bool:
    return bool(it.seen.get(PLACEHOLDERS))


def shows_untracked(it: Evidence) -> bool:
    return "'untracked'" in repr([it.seen.get("history"), it.seen.get("state")])


def shows_untracked_only_task(it: Evidence) -> bool:
    """With that write saved it counts as finished. Otherwise it may leave no trace."""
    return bool(_ONLY_UNTRACKED.search(repr([it.seen.get("history"), it.seen.get("state")])))


def resumes_twice(it: Evidence) -> bool:
    """One that starts after the answer was taken can find it in a stale list of writes."""
    takers = {entry["function"] for entry in it.seen["ran"] if it.mark in entry["saw"]}
    in_tasks = [
        entry for entry in it.seen["ran"] if it.mark in entry["saw"] and entry["function"].count("@") > 1
    ]
    return len(in_tasks) > 1 or (len(takers) > 1 and any(taker.endswith(HANDLER) for taker in takers))


def reuses_old_answer(it: Evidence) -> bool:
    answers = (seen for entry in it.seen["ran"] for seen in entry["saw"] if isinstance(seen, str))
    return (it.call.kind == "input" or not snapshots_in(it.before)) and any(answers)


def loses_delta(it: Evidence) -> bool:
    """A thread's first Command does, and so does an edit as a node whose task has finished."""
    call, snapshots = it.call, snapshots_in(it.seen)
    if "delta" not in (*call.writes, *call.overwrites) or not snapshots:
        return False
    if call.kind == "command" and not snapshots_in(it.before):
        return it.mark not in snapshots[0]["values"].get("delta", ())
    is_saved_edit = call.kind == "edit" and not call.in_subgraph and isinstance(it.seen["result"], dict)
    return is_saved_edit and (it.mark not in snapshots[-1]["values"].get("delta", ()) or _drops_delta(it))


def _drops_delta(it: Evidence) -> bool:
    """A whole copy that falls due then hides the loss. In the switching arm they fall due at other times."""
    *earlier, edit = snapshots_in(it.seen)
    tasks = earlier[-1]["tasks"] if earlier and earlier[-1]["config"] == edit["parent_config"] else ()
    earlier_task = next((task for task in tasks if task["name"] == it.call.as_node), None)
    return earlier_task is not None and repr(it.mark) not in repr((earlier_task["result"] or {}).get("delta"))


def rewrites_old_deltas(it: Evidence) -> bool:
    """A Command's writes are kept on the checkpoint it was aimed at, and all its descendants replay them."""
    old = snapshots_in(it.before)
    if it.call.kind != "command" or it.call.back is None or not old:
        return False
    changed = [
        then
        for then, now in zip(old, snapshots_in(it.seen), strict=False)
        if _delta_in(then) != _delta_in(now)
    ]
    return len(changed) > 1  # the one that it was aimed at shows them rightly


def rewrites_the_heads_deltas(it: Evidence) -> bool:
    """If that run saves no checkpoint, one of those descendants is still the thread's state."""
    old, now = snapshots_in(it.before), snapshots_in(it.seen)
    if not rewrites_old_deltas(it) or len(now) != len(old):
        return False
    return bool(_delta_in(old[-1]) != _delta_in(now[-1]))


def _delta_in(snapshot: Any) -> Any:
    return (snapshot["values"] or {}).get("delta")  # an entrypoint may have no value


def mixes_edit_into_result(it: Evidence) -> bool:
    """A saver keeps the first write at each position, so part of an edit lands in its task's old result."""
    if it.call.kind != "edit":
        return False
    before, keys = _results_in(it.before), {*it.call.writes, *it.call.overwrites}
    return any(
        result not in (None, before.get(task)) and (before.get(task) is not None or result.keys() != keys)
        for task, result in _results_in(it.seen).items()
    )


def _results_in(seen: Seen) -> dict[str, Any]:
    return {task["id"]: task["result"] for snapshot in snapshots_in(seen) for task in snapshot["tasks"]}


_UNREADABLE = "<InvalidUpdateError>"


@dataclass(frozen=True)
class Exemption:
    """One known fault of LangGraph's, and how to compare a call that met it."""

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


def _sign(sign: FaultSign) -> Callable[[Evidence], bool]:
    return lambda it: sign in it.signs


def _unreadable(part: str) -> Callable[[Evidence], bool]:
    return lambda it: it.seen.get(part) == _UNREADABLE


def _nothing(_: Seen) -> Seen:
    return {}


def _without(*parts: str) -> Callable[[Seen], Seen]:
    return lambda seen: {part: value for part, value in seen.items() if part not in parts}


def _raising(error: str, *, instead_of: str) -> Callable[[Seen], Seen]:
    return lambda seen: {**seen, "result": f"<{error}>"} if seen.get("result") == f"<{instead_of}>" else seen


def _without_head(seen: Seen) -> Seen:
    kept = _without("state")(seen)
    return {**kept, "history": snapshots[:-1]} if (snapshots := snapshots_in(seen)) else kept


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

    if snapshots := snapshots_in(seen):
        seen = {**seen, "history": [one for one in snapshots if not is_placeholder(one["config"])]}
    return {part: unlinked(value) for part, value in seen.items()}


_correction = functools.partial(Exemption, is_last=False, is_correction=True)
_UNSAVED = _without("history", "state")

EXEMPTIONS = (
    _correction(
        "empty-command",
        crashes_on_empty_command,
        _raising("EmptyInputError", instead_of="UnboundLocalError"),
    ),
    _correction(
        "question-in-edit",
        crashes_on_interrupt_in_edit,
        _raising("GraphInterrupt", instead_of="KeyError"),
    ),
    _correction("placeholder", has_placeholder, _without_placeholder, only_arm="native"),
    Exemption("rewound-to-placeholder", _sign(FaultSign.REWOUND_TO_PLACEHOLDER), _nothing, only_arm="native"),
    Exemption("unreadable-state", _unreadable("state"), _without("state"), is_last=False),
    Exemption("unreadable-history", _unreadable("history"), _without("history")),
    Exemption("sync-without-saver", _sign(FaultSign.AWAITED_NO_SAVE), _nothing),
    Exemption("half-step-saved", _sign(FaultSign.SAVED_HALF_A_STEP), _without_head),
    Exemption("half-step-saved-in-subgraph", _sign(FaultSign.SAVED_HALF_A_NESTED_STEP), _without("state")),
    Exemption("half-step-loaded", _sign(FaultSign.LOADED_HALF_A_STEP), _nothing),
    Exemption("changed-while-saving", _sign(FaultSign.CHANGED_WHILE_SAVING), _UNSAVED),
    _correction("untracked-saved", shows_untracked, _without_untracked),
    Exemption("untracked-only-task-saved", shows_untracked_only_task, _UNSAVED),
    Exemption("untracked-loaded", _sign(FaultSign.LOADED_UNTRACKED), _nothing),
    Exemption("delta-lost", loses_delta, _UNSAVED),
    Exemption("delta-in-old-checkpoints", rewrites_old_deltas, _without("history")),
    Exemption("delta-in-the-head", rewrites_the_heads_deltas, _UNSAVED),
    Exemption("edit-mixed-into-result", mixes_edit_into_result, _without("history")),
    Exemption("answer-given-twice", resumes_twice, _nothing),
    Exemption("old-answer-reused", reuses_old_answer, _nothing),
    Exemption("tasks-left-running", _sign(FaultSign.LEFT_TASKS_RUNNING), _outside_subgraphs),
)
