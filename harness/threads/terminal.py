"""Threads as lines for a terminal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from rich.cells import cell_len

from agno_port.checkpoint.backups import Outcome
from harness.report import terminal
from harness.threads import passwords
from harness.threads.document import Json, dumps
from harness.threads.summary import ThreadSummary

_LONGEST_VALUE = 200  # characters
_LAST_ITEMS = 3


def show_list(summaries: list[ThreadSummary]) -> None:
    rows = [["THREAD", "STATUS", "CHECKPOINTS", "UPDATED (UTC)", "NEXT"]]
    rows += [[_printable(str(cell)) for cell in summary] for summary in summaries]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    padded = (
        (cell + " " * (n - cell_len(cell)) for cell, n in zip(row, widths, strict=True)) for row in rows
    )
    terminal.say("\n".join("  ".join(cells).rstrip() for cells in padded))


def show_thread(document: Json) -> None:
    terminal.say("\n".join(map(_printable, (f"thread {document['thread']}", *_state_lines(document)))))


def show_outcomes(outcomes: Iterable[Outcome], addresses: list[str]) -> int:
    """Returns the exit code."""
    counts: Counter[str] = Counter()
    for thread, status, reason in outcomes:
        counts[status] += 1
        if status == "failed":
            line = f"{_printable(thread)}: {terminal.one_line(reason)}"
            terminal.say(passwords.hidden(line, addresses), "failed: ", to_stderr=True)
        elif status == "replaced":
            terminal.say(_printable(thread), "replaced: ", "bold yellow")
    terminal.say(", ".join(f"{count} {status}" for status, count in counts.items()) or "no threads")
    return 1 if counts["failed"] else 0


def show_expired(outcomes: Iterable[tuple[str, Exception | None]], verb: str) -> int:
    """Returns the exit code."""
    expired = failed = 0
    for thread, error in outcomes:
        if error is None:
            expired += 1
            terminal.say(_printable(thread), f"{verb}: ", "bold yellow")
        else:
            failed += 1
            terminal.say(f"{_printable(thread)}: {terminal.one_line(str(error))}", "failed: ", to_stderr=True)
    terminal.say(f"{expired} {verb}" + (f", {failed} failed" if failed else ""))
    return 1 if failed else 0


def _printable(text: str) -> str:
    """`say` deals with the other control characters. A line break would forge a line."""
    return text.replace("\n", "\\n")


def _state_lines(state: Json) -> Iterator[str]:
    yield f"{state['status']} at step {state['metadata']['step']}, since {state['created_at']}"
    yield f"checkpoint {state['checkpoint_id']}, the newest of {state['checkpoints']}"
    for key, value in state["values"].items():
        if isinstance(value, list) and len(dumps(value)) > _LONGEST_VALUE:
            yield f"state {key}: {len(value)} in all, ending in"
            yield from (f"  {_cut(item)}" for item in value[-_LAST_ITEMS:])
        else:
            yield f"state {key}: {_cut(value)}"
    for task in state["tasks"]:
        input = f", given {_cut(task['input'])}" if "input" in task else ""
        yield f"task {task['node'] or task['id']}: {task['status']}{input}"
        for interrupt in task.get("questions", ()) if task["status"] == "asking" else ():
            yield f"  interrupt {interrupt['id']}: {_cut(interrupt['value'])}"
        if "error" in task and task["status"] in ("failed", "handled"):
            yield f"  error: {_cut(task['error'])}"
    for join in state["joins"]:
        yield f"join {join['node']}: waits for {', '.join(join['waits_for'])}"
    for namespace, subgraph in state["subgraphs"].items():
        yield f"subgraph {namespace}"
        yield from (f"  {line}" for line in _state_lines(subgraph))


def _cut(value: Any) -> str:
    text = dumps(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
