"""Two real processes taking turns."""

import json
import subprocess
import sys

import pytest

from harness.runner.process import PYTHON

SIDE = """
import os, sys
from harness.measure import interleaver

interleaver._TURN_SECONDS = 0
name, early, status = sys.argv[1:]
own = interleaver.Interleaver()
print("the app's own output", sys.stdin.read(), flush=True)
for mark in name * int(early) + "|" + name.upper() * 3:
    if mark == "|":
        own.meet()
        continue
    with open("log", "a") as log:
        log.write(mark)
    if int(status):
        os._exit(int(status))
    own.share()
"""


@pytest.mark.parametrize(
    ("sides", "log", "status"),
    [
        (["a 1 0", "b 4 0"], "abbbbBABABA", 0),
        (["a 1 7", "b 2 0"], "abbBBB", 7),
        (["a 2 0"], "aaAAA", 0),
    ],
    ids=["both", "one dies", "alone"],
)
def test_sides_alternate_and_wait_for_each_other(tmp_path, sides, log, status):
    commands = [[sys.executable, "-c", SIDE, *side.split()] for side in sides]
    (tmp_path / "request").write_text(json.dumps({"commands": commands}))
    ended = subprocess.call(
        [*PYTHON, "harness.measure.interleaver", "request", "answer"], cwd=tmp_path, timeout=60
    )
    assert ((tmp_path / "log").read_text(), ended) == (log, status)
