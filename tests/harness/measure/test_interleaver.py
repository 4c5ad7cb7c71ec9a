"""Real processes taking turns."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness.measure import interleaver
from harness.measure.sampling import is_settled
from harness.measure.sides import ENDING_FILE, Sides
from harness.runner.process import CAN_FORK, PYTHON

ENDINGS = {"ends": "exited with status 0", "dies": "exited with status 7", "hangs": "did not finish in 3 s"}


def main(folder):
    """A side. Its folder's name says what it does. The one named "s" is settled from the start."""
    interleaver._TURN_SECONDS = 0
    name, rounds, ending = folder.name.split()
    own = interleaver.Interleaver()
    print("the app's own output", sys.stdin.read(), flush=True)
    for marks in (name * int(rounds), name.upper() * 2):
        with own.taking_turns():
            for mark in marks:
                with open("log", "a") as log:
                    log.write(mark)
                if ending != "ends":
                    time.sleep(60 * (ending == "hangs"))
                    os._exit(7)
                if not own.goes_on(lambda: name == "s"):
                    break


@pytest.mark.parametrize(
    ("sides", "log", "are_forks"),
    [
        (["a 1 ends", "b 4 ends"], "abbbbABAB", False),
        (["a 1 dies", "b 2 ends", "c 3 ends"], "abcbccBCBC", CAN_FORK),
        (["a 2 ends", "b 2 hangs"], "abaAA", CAN_FORK),
        (["s 9 ends", "b 2 ends"], "sbsbsSBSB", CAN_FORK),
        (["a 2 ends"], "aaAA", CAN_FORK),
    ],
    ids=["both", "one dies", "one hangs", "one is settled", "alone"],
)
def test_sides_alternate_and_wait_for_each_other(tmp_path, sides, log, are_forks):
    (tmp_path / "side.py").write_text(Path(__file__).read_text())
    for side in sides:
        (tmp_path / side).mkdir()
    timeout = 3 if "b 2 hangs" in sides else 60
    request = Sides(module="side", folders=sides, are_forks=are_forks, timeout=timeout)
    (tmp_path / "request").write_text(request.model_dump_json())
    environ = os.environ | {"PYTHONPATH": str(tmp_path)}

    subprocess.check_call([*PYTHON, Sides.__module__, "request", "answer"], cwd=tmp_path, env=environ)

    assert (tmp_path / "log").read_text() == log
    for side in sides:
        assert ENDINGS[side.split()[-1]] in (tmp_path / side / ENDING_FILE).read_text()


def test_a_median_is_settled_by_enough_rounds_that_agree():
    assert is_settled([1.0, 1.01] * 7 + [9.0])
    assert not is_settled([1.0] * 14)
    assert not is_settled([1.0, 1.2] * 50)
