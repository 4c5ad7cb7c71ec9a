import pytest
from prometheus_client import CollectorRegistry

from agno_port import metrics


@pytest.fixture
def counted():
    """Turns the metrics on. Call it with a counter's name for its counts by label values."""
    registry = CollectorRegistry()
    metrics.enable(registry)
    order = ("source", "target", "tool", "kind", "outcome")
    yield lambda name: {
        tuple(sample.labels[label] for label in order if label in sample.labels): sample.value
        for family in registry.collect()
        for sample in family.samples
        if sample.name == f"agno_port_{name}_total"
    }
    metrics.disable()
