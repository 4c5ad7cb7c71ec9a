import pytest
from langsmith import tracing_context

from tests.agno_port.bridges.langgraph import postgres


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch):
    """A developer's own LangSmith settings must not send these runs anywhere."""
    for prefix in ("LANGSMITH", "LANGCHAIN"):
        monkeypatch.setenv(f"{prefix}_TRACING_V2", "false")
        monkeypatch.delenv(f"{prefix}_TRACING", raising=False)
    with tracing_context(enabled=False):
        yield


@pytest.fixture(scope="session")
def postgres_url():
    with postgres.server() as url:
        yield url
