"""What `record` and `renew` print."""

from __future__ import annotations

import json
import shlex
from collections import Counter
from collections.abc import Sequence

from harness.check.closing import Recorded
from harness.check.renew import Renewed
from harness.check.verdict import Status
from harness.formats.outcome import Spent
from harness.formats.trace import LANGGRAPH
from harness.report.terminal import say, say_under, show_finding, show_noise, where
from harness.report.text import engines

_SUSPECTS_SHOWN = 5


def show_recorded(result: Recorded) -> None:
    original, folder = result.original, result.original.scenario.folder
    calls = Counter(call.kind for call in original.recording.calls)
    steps = sum(len(run.steps) for _, run in original.recorded.all_runs())
    counts = ", ".join(f"{count} {kind}" for kind, count in calls.items()) or "none"
    say_under(
        "recorded",
        f"{folder}  ({steps} steps{_engine_of(result)}; calls: {counts})",
        "bold yellow" if result.failure else "bold green",
    )
    _show_remarks(result, "it does not replay as recorded, so `check` will call it stale:")


def show_renewed(result: Renewed) -> None:
    if not (result.recorded or result.refusal):
        say_under("unchanged", f"{result.folder}  (it still replays)", "bold green")
        return
    is_renewed = result.status is Status.PARITY
    cost = f"  ({_cost([result.spent])})" if result.spent else ""
    say_under(
        "renewed" if is_renewed else "failed",
        f"{result.folder}{cost}",
        "bold green" if is_renewed else "bold red",
    )
    if result.refusal:
        say(f"  {result.refusal}")
    if result.recorded:
        _show_remarks(result.recorded, "the new run does not replay, so the old files were kept:")
    if not is_renewed:
        say(f"  To make the whole run live instead: agno-port record {shlex.quote(str(result.folder))}")


def _engine_of(result: Recorded) -> str:
    ran_on = result.original.recorded.engines()
    return "" if ran_on <= {LANGGRAPH} else f" on {engines(sorted(ran_on))}"


def tally_of_recorded(statuses: Sequence[Status]) -> str:
    counts = Counter(statuses)
    failed, good = counts[Status.UNREADABLE], counts[Status.PARITY]
    return _counted({"recorded": good, "recorded but stale": len(statuses) - good - failed, "failed": failed})


def tally_of_renewed(statuses: Sequence[Status], untouched: int, spent: Sequence[Spent]) -> str:
    good = statuses.count(Status.PARITY)
    counts = _counted({"renewed": good - untouched, "unchanged": untouched, "failed": len(statuses) - good})
    return f"{counts}; {_cost(spent)}"


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count)


def _cost(spent: Sequence[Spent]) -> str:
    kinds = Counter(kind for one in spent for kind in one.live)
    tokens = [one.tokens for one in spent if one.tokens is not None]
    calls = f"{kinds.total()} live call{'s' * (kinds.total() != 1)}" + f" [{_counted(kinds)}]" * bool(kinds)
    used = f"{sum(tokens):,} tokens" if tokens or not kinds["model"] else "tokens not reported"
    return f"{calls}, {used}, {sum(one.reused for one in spent)} reused"


def _show_remarks(result: Recorded, if_stale: str) -> None:
    original, folder = result.original, result.original.scenario.folder
    if result.failure:
        say(f"  The run ended in {result.failure.splitlines()[0]}")
    if unstored := original.recording.environment.not_stored:
        say(f"  It read {', '.join(unstored)}, not stored. If a replay needs that, set it under [env].")
    if original.fault:
        say_under("warning", if_stale, "bold yellow")
        show_finding(original.fault)
    if result.serial_config:
        config = shlex.quote(json.dumps(result.serial_config, ensure_ascii=False))
        say("  Parallel nodes may race for a cache or a shared value. To run them one at a time:")
        say(f"    agno-port record {shlex.quote(str(folder))} --config {config}")
    for summary in dict.fromkeys(f"{where(problem.place)}{problem.summary}" for problem in result.uncaptured):
        say_under("uncaptured", summary, "bold yellow")
    if result.captures_needed:
        options = " ".join(f"--capture {name}" for name in result.captures_needed)
        say(f"  To record that too: agno-port record {shlex.quote(str(folder))} {options}")
    removed, suspects = result.secrets.removed, result.secrets.suspects
    say(f"  Removed {removed} secret{'s' * (removed != 1)}.")
    for suspect in suspects[:_SUSPECTS_SHOWN]:
        say_under("warning", f"{suspect.file} may hold a secret at {suspect.place}", "bold yellow")
    if len(suspects) > _SUSPECTS_SHOWN:
        say(f"  It may hold {len(suspects) - _SUSPECTS_SHOWN} more.")
    if suspects:
        patterns = ", ".join(dict.fromkeys(f"'{suspect.pattern}'" for suspect in suspects))
        say("  If so, add this to scenario.toml and record again before you commit:")
        say(f"    secrets = [{patterns}]")
    if original.fault:  # last, so that all from the first rule on can be pasted
        show_noise(original.fault, folder, "This is the app's own noise.")
