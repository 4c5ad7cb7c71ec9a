import gc

import pytest

pytest.register_assert_rewrite("tests.gold", "tests.harness.project")


def pytest_collection_finish():
    """What the tests have imported stays to the end, so no collection need walk through it."""
    gc.freeze()
