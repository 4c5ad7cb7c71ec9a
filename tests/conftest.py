import gc
import os
import signal

import pytest

from tests import NO_CERTIFICATES, quick

pytest.register_assert_rewrite("tests.gold", "tests.harness.project")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="skip each test that starts a process or a server")
    parser.addoption(
        "--sample-corpus", action="store_true", help="check every wrong port, but parity for only some apps"
    )


def pytest_configure():
    os.environ.pop("SSL_CERT_FILE", None)
    os.environ.update(NO_CERTIFICATES)
    gc.set_threshold(50_000)  # as the `agno-port` command does, which many tests run in this process


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    gc.disable()  # what the tests import stays to the end, so no collection need walk through it
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_finish(session):
    if session.config.getoption("quick"):
        quick.install()


@pytest.fixture(scope="session", autouse=True)
def heeding_ctrl_c():
    """A test run in the background inherits that it is ignored, and so would the commands that tests stop."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    with quick.skipping_after_an_attempt():
        return (yield)
