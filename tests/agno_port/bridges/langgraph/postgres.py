"""A throwaway PostgreSQL server on loopback."""

from contextlib import contextmanager


@contextmanager
def server():
    """Yields the URL of a new server. Each xdist worker that needs one starts its own."""
    from tests.agno_port.checkpoint.servers import Postgres  # the oldest LangGraph is tested without psycopg

    with Postgres() as running:
        yield running.url
