"""Tells LangGraph's faults from what it showed of a call. No other arm has a say."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from harness.fuzz.building import HANDLER
from harness.fuzz.description import Call
from harness.fuzz.observing import PLACEHOLDERS, Seen
from harness.fuzz.watching import Sign

_ONLY_UNTRACKED = re.compile(r"'result': \{'untracked': '[^']*'\}")


@dataclass(frozen=True)
class Evidence:
    call: Call
    mark: str  # in every value that the call gave
    seen: Seen
    before: Seen  # of the call before it
    signs: set[Sign]


def snapshots_in(seen: Seen) -> list[Any]:
    """Oldest first. There are none without a saver, or if reading them failed."""
    history = seen.get("history")
    return history if isinstance(history, list) else []


def crashes_on_empty_command(it: Evidence) -> bool:
    return it.call.kind == "command" and it.seen.get("result") == "<UnboundLocalError>"


def crashes_on_question_in_edit(it: Evidence) -> bool:
    return it.call.kind == "edit" and it.seen.get("result") == "<KeyError>" and bool(it.seen["ran"])


def has_placeholder(it: Evidence) -> bool:
    return bool(it.seen.get(PLACEHOLDERS))


def shows_untracked(it: Evidence) -> bool:
    return "'untracked'" in repr([it.seen.get("history"), it.seen.get("state")])


def shows_untracked_only_task(it: Evidence) -> bool:
    """With that write saved it counts as finished. Otherwise it may leave no trace."""
    return bool(_ONLY_UNTRACKED.search(repr([it.seen.get("history"), it.seen.get("state")])))


def answers_twice(it: Evidence) -> bool:
    """A handler that starts after the answer was taken can find it in a stale list of writes."""
    takers = {entry["function"] for entry in it.seen["ran"] if it.mark in entry["saw"]}
    return len(takers) > 1 and any(taker.endswith(HANDLER) for taker in takers)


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
    twin = next((task for task in tasks if task["name"] == it.call.as_node), None)
    return twin is not None and repr(it.mark) not in repr((twin["result"] or {}).get("delta"))


def rewrites_old_deltas(it: Evidence) -> bool:
    """A Command's writes are kept on the checkpoint it was aimed at, and all its descendants replay them."""
    old = snapshots_in(it.before)
    if it.call.kind != "command" or it.call.back is None or not old:
        return False
    changed = [
        then
        for then, now in zip(old, snapshots_in(it.seen), strict=False)
        if then["values"].get("delta") != now["values"].get("delta")
    ]
    return len(changed) > 1  # the one that it was aimed at shows them rightly


def rewrites_the_heads_deltas(it: Evidence) -> bool:
    """If that run saves no checkpoint, one of those descendants is still the thread's state."""
    old, now = snapshots_in(it.before), snapshots_in(it.seen)
    if not rewrites_old_deltas(it) or len(now) != len(old):
        return False
    return bool(old[-1]["values"].get("delta") != now[-1]["values"].get("delta"))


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
