import pytest
from typer.testing import CliRunner

from harness.commands import app
from harness.threads.savers import KEY_VARIABLE
from tests.agno_port.bridges.langgraph.conftest import no_tracing
from tests.agno_port.checkpoint.conftest import kind, open_saver, place, server_of

__all__ = ["kind", "no_tracing", "open_saver", "place", "server_of"]


@pytest.fixture
def cli(monkeypatch):
    """`agno-port threads ...` in this process."""
    monkeypatch.delenv(KEY_VARIABLE, raising=False)

    def cli(*arguments, exits=0):
        result = CliRunner().invoke(app, ["threads", *map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == exits, result.output
        return result.output

    return cli
