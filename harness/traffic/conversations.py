"""Joining the runs of a thread into conversations, each of which becomes one scenario."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

from harness.traffic.collector import Kept
from harness.traffic.messages import Invocation

Conversation = list[Kept]


def conversations(runs: Iterable[Kept]) -> list[Conversation]:
    """A run goes on from another if it started at the checkpoint where that one ended.

    Any other begins a conversation, from the checkpoints that it found. That covers a thread that is older
    than the recording, a run that was left out, and two requests that raced on one thread.
    """
    found: list[Conversation] = []
    by_end: dict[tuple[str | None, str | None], Conversation] = {}
    for run in sorted(runs, key=lambda one: one.invocation.started):
        own = run.invocation
        earlier = by_end.pop((own.thread, own.before), None)
        if earlier is None or not _can_follow(earlier[-1].invocation, own):
            if "update" in own.turn:  # the next run finds its result
                continue
            found.append(earlier := [])
        earlier.append(run)
        if own.after and not own.has_failed:
            by_end[own.thread, own.after] = earlier
    return found


def given_by(conversation: Conversation) -> dict[str, Any]:
    """The settings of scenario.toml that repeat it."""
    invocations = [run.invocation for run in conversation]
    first = invocations[0]
    turns = [dict(first.turn)]
    for earlier, own in itertools.pairwise(invocations):
        turn = own.turn
        if _is_answered_by_id(own):  # the interrupts of a replay have other ids
            turn = {"answers": [turn["resume"][id] for id in earlier.asked]}
        turns.append(turn | ({} if own.config == first.config else {"config": own.config}))
    saved = {id for one in invocations for id in one.saved}
    found = {id: held for one in invocations for id, held in one.checkpoints.items() if id not in saved}
    return {
        "input": turns.pop(0)["input"] if "input" in first.turn else None,
        "turns": turns,
        "config": first.config,
        "checkpoints": list(found.values()),
    }


def _can_follow(earlier: Invocation, own: Invocation) -> bool:
    """What names a checkpoint or an interrupt by its id has to start from that very checkpoint."""
    if own.config.get("configurable", {}).get("checkpoint_id"):
        return False
    return not _is_answered_by_id(own) or own.turn["resume"].keys() == set(earlier.asked)


def _is_answered_by_id(invocation: Invocation) -> bool:
    answer = invocation.turn.get("resume")
    return isinstance(answer, dict) and bool(answer) and all(map(_is_an_id, answer))


def _is_an_id(key: str) -> bool:
    return len(key) == 32 and not key.strip("0123456789abcdef")
