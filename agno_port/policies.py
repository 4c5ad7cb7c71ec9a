"""How a node is retried, timed and cached."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from agno_port.compat.base_classes import InteropValue

# Mistakes in code or data, which another attempt would only repeat.
_PERMANENT = (
    ArithmeticError,
    ImportError,
    LookupError,
    NameError,
    OSError,
    ReferenceError,
    RuntimeError,
    StopAsyncIteration,
    StopIteration,
    SyntaxError,
    TypeError,
    ValueError,
)


def is_transient(error: Exception) -> bool:
    if any(cls.__name__ in ("HTTPStatusError", "HTTPError") for cls in type(error).__mro__):
        response: Any = getattr(error, "response", False)
        if response is not False:
            return not response or 500 <= response.status_code < 600
    return isinstance(error, ConnectionError) or not isinstance(error, _PERMANENT)


class RetryPolicy(NamedTuple):
    initial_interval: float = 0.5
    backoff_factor: float = 2.0
    max_interval: float = 128.0
    max_attempts: int = 3
    jitter: bool = True
    retry_on: Any = is_transient  # an exception class, several, or a test


def retry_policies(given: Any) -> tuple[Any, ...]:
    """A policy is itself a tuple, so it is told from a sequence of them by its fields."""
    return (given,) if hasattr(given, "max_attempts") else tuple(given or ())


def input_key(*args: Any, **kwargs: Any) -> bytes:
    """The default cache key. The bytes are only hashed, never stored or loaded."""
    import pickle

    return pickle.dumps(_in_key_order((args, kwargs)))


def _in_key_order(value: Any) -> Any:
    if isinstance(value, Mapping):
        return sorted(((key, _in_key_order(item)) for key, item in value.items()), key=lambda p: repr(p[0]))
    return tuple(map(_in_key_order, value)) if isinstance(value, (list, tuple)) else value


@dataclass(frozen=True, kw_only=True)
class CachePolicy:
    key_func: Callable[..., str | bytes] = input_key
    ttl: int | None = None  # seconds


@dataclass(frozen=True, kw_only=True)
class TimeoutPolicy(InteropValue):
    run_timeout: Any = None  # seconds or a timedelta
    idle_timeout: Any = None
    refresh_on: Literal["auto", "heartbeat"] = "auto"


@dataclass(frozen=True, kw_only=True)
class TracePolicy:
    """What tracers record of a node, in place of its real input and output."""

    process_inputs: Callable[[Any], Any] | None = None
    process_outputs: Callable[[Any], Any] | None = None


def timeout_policy(given: Any) -> TimeoutPolicy | None:
    """Seconds, a timedelta or either library's policy, as a policy in seconds."""
    if given is None:
        return None
    if not hasattr(given, "run_timeout"):
        given = TimeoutPolicy(run_timeout=given)
    if given.refresh_on not in ("auto", "heartbeat"):
        raise ValueError("refresh_on must be 'auto' or 'heartbeat'")
    limits = {name: _seconds(name, getattr(given, name)) for name in ("run_timeout", "idle_timeout")}
    return TimeoutPolicy(**limits, refresh_on=given.refresh_on) if any(limits.values()) else None


def _seconds(name: str, limit: Any) -> float | None:
    if limit is None:
        return None
    seconds = limit.total_seconds() if hasattr(limit, "total_seconds") else float(limit)
    if seconds <= 0:
        raise ValueError(f"{name} must be greater than 0")
    return seconds
