"""Who gets which function. This file counts as app code."""

import copy
import email.utils
import time

import pytest

from harness.patching.app_only import AppOnlyPatches


@pytest.fixture
def patches():
    patches = AppOnlyPatches()
    patches.patch_function(time, "time", lambda: 1.0)
    yield patches
    patches.forget_uses()
    patches.undo_unused()
    email.utils.time = time


def test_the_app_gets_the_stand_in_and_a_library_the_real_function(patches):
    assert time.time() == copy.deepcopy(time.time)() == 1.0
    assert "1970" not in email.utils.formatdate()


def test_a_line_that_has_run_often_still_gets_the_stand_in(patches):
    assert {time.time() for _ in range(200)} == {1.0}


def test_a_clock_that_the_app_puts_in_wins_until_it_is_taken_out(patches):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda: 2.0)
        assert time.time() == 2.0
    assert time.time() == 1.0


def test_a_benchmark_leaves_libraries_a_plain_module(patches):
    email.utils.formatdate()
    assert time.time() == 1.0
    patches.undo_unused()
    patches.give_libraries_plain_modules()

    assert type(email.utils.time) is type(copy) and time.time() == 1.0
    patches.forget_uses()
    patches.undo_unused()
    assert type(time) is type(copy) and time.time() > 1.0
