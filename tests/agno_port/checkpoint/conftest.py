from contextlib import ExitStack

import pytest

from agno_port.checkpoint import InMemorySaver
from benchmarks.durability.places import SAVERS, SERVERS, Place


@pytest.fixture(scope="session")
def server_of():
    """Each server starts when it is first needed, once in each xdist worker."""
    with ExitStack() as stack:
        running = {}

        def server_of(kind):
            if kind not in running:
                running[kind] = stack.enter_context(SERVERS[kind]())
            return running[kind]

        yield server_of


@pytest.fixture(params=SAVERS)
def kind(request):
    """A test that is for other savers parametrizes this itself."""
    return request.param


@pytest.fixture
def place(kind, server_of, tmp_path):
    """An empty database."""
    if kind in SERVERS:
        return Place(kind, server_of(kind).new_url(), server_of(kind))
    return Place(kind, str(tmp_path / "线程.db"))


@pytest.fixture
def open_saver(kind, place):
    """Opens one more saver on the test's database, as another worker would."""
    memory = InMemorySaver().backend
    with ExitStack() as stack:

        def open_saver(**options):
            if kind != "memory":
                return stack.enter_context(place.open(**options))
            saver = InMemorySaver(**options)
            saver.backend = memory
            return saver

        yield open_saver
