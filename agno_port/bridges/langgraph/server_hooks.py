"""What LangGraph's server asks of a run through private keys of its config."""

from __future__ import annotations

import datetime
import logging
import math
import time
from collections.abc import Collection
from typing import Any

from agno_port.bridges.langgraph import private
from agno_port.runtime.run import Run
from agno_port.runtime.scope import TaskScope


def check_resume(run: Run, answered: Collection[str] | None, pending: set[str]) -> None:
    """Under `strict_resume`, refuse an answer that no open interrupt would take."""
    if not run.config["configurable"].get(private.STRICT_RESUME):
        return
    unknown = sorted({*(answered or ())} - pending)
    if unknown:
        reason, message = "not_pending", f"No open interrupt has the id {unknown[0]}"
    elif answered is None and len(pending) > 1:
        reason, message = "ambiguous", "There are multiple pending interrupts, so an answer needs its id"
    elif answered is not None and not answered:
        reason, message = "empty_map", "The resume value is a dict with no interrupt's id in it"
    else:
        return
    raise private.UnknownInterruptError(
        message, reason=reason, interrupt_ids=unknown, pending_ids=sorted(pending)
    )


def attempt_observer(scope: TaskScope, policy: Any) -> AttemptObserver | None:
    tell = scope["configurable"].get(private.ATTEMPT_OBSERVER)
    return None if tell is None else AttemptObserver(tell, scope, policy)


class AttemptObserver:
    """Reports an attempt that has a timeout, so that the server can end one that blocks its event loop."""

    def __init__(self, tell: Any, scope: TaskScope, policy: Any) -> None:
        info = scope["configurable"][private.KEYS.runtime].execution_info
        self._tell, self._idle_timeout, self._reported_at = tell, policy.idle_timeout, -math.inf
        self._attempt = private.AttemptContext(
            task_id=info.task_id,
            task_name=scope.task.node.name,
            attempt=info.node_attempt,
            run_id=info.run_id,
            thread_id=info.thread_id,
            checkpoint_ns=info.checkpoint_ns,
            started_at=_now(),
            run_timeout_secs=policy.run_timeout,
            idle_timeout_secs=policy.idle_timeout,
            refresh_on=policy.refresh_on if policy.idle_timeout else None,
        )
        self._report("start")

    def progressed(self) -> None:
        """Every token is progress, so it is reported at most four times in an idle timeout."""
        if self._idle_timeout and time.monotonic() - self._reported_at >= self._idle_timeout / 4:
            self._reported_at = time.monotonic()
            self._report("progress", progress_at=_now())

    def finished(self, error: BaseException | None) -> None:
        failure = {} if error is None else {"error_type": type(error).__name__, "error_message": str(error)}
        self._report("finish", finished_at=_now(), status="error" if failure else "success", **failure)

    def _report(self, event: str, **details: Any) -> None:
        try:
            self._tell(private.AttemptEvent(self._attempt, event, **details))
        except Exception:  # a fault in watching must not fail the run
            logging.getLogger("agno_port").exception("The server's observer of timeouts failed")


def _now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC)
