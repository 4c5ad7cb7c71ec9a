"""Prometheus metrics. While they are off, a place that could report one only finds `active` to be None."""

from __future__ import annotations

from typing import Any

__all__ = ["disable", "enable"]

# From 10 µs, which an update in memory takes, to the minutes that an agent may.
_SECONDS = (1e-5, 1e-4, 1e-3, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 30, 120, 600)
_BYTES = tuple(4**power for power in range(1, 14))


class _Meters:
    def __init__(self, library: Any, registry: Any) -> None:
        self.registry = registry
        self.collectors: list[Any] = []

        def add(kind: Any, name: str, meaning: str, *labels: str, **options: Any) -> Any:
            self.collectors.append(kind(f"agno_port_{name}", meaning, labels, registry=registry, **options))
            return self.collectors[-1]

        def seconds(name: str, meaning: str, *labels: str) -> Any:
            return add(library.Histogram, f"{name}_seconds", meaning, *labels, buckets=_SECONDS)

        def size(name: str, meaning: str) -> Any:
            return add(library.Histogram, f"{name}_bytes", meaning, buckets=_BYTES)

        self.state_update = seconds("state_update", "Time to apply an update to a managed state")
        self.checkpoint = seconds("checkpoint", "Time to encode and store a checkpoint")
        self.agent = seconds("agent", "Time that a workflow's node took", "agent")
        self.stream_chunk = size("stream_chunk", "Size of a chunk of text or bytes that a node streamed")
        self.state_size = size("state_size", "Size of a saved state, serialized but not compressed")
        self.handoffs = add(library.Counter, "handoffs", "Handoffs", "source", "target", "outcome")
        self.tool_errors = add(library.Counter, "tool_errors", "Tool calls that failed", "tool", "kind")
        self.early_stages = add(library.Counter, "early_stages", "Stages started early", "stage", "outcome")
        self.agent_errors = add(
            library.Counter, "agent_errors", "Errors between agents", "source", "target", "kind"
        )


active: _Meters | None = None


def enable(registry: Any = None) -> None:
    """Report to a `CollectorRegistry`, by default prometheus-client's own."""
    global active
    try:
        import prometheus_client
    except ImportError as error:
        raise ImportError("Metrics need prometheus-client: pip install 'agno-port[metrics]'") from error
    registry = prometheus_client.REGISTRY if registry is None else registry
    if active is None or active.registry is not registry:
        disable()
        active = _Meters(prometheus_client, registry)


def disable() -> None:
    """Stop reporting, and take the metrics out of their registry."""
    global active
    meters, active = active, None
    if meters is not None:
        for collector in meters.collectors:
            meters.registry.unregister(collector)
