"""A process that imports the libraries once and forks for each replay: importing is most of what one costs.

It never loads an app, so nothing passes from one replay to the next.
"""

from __future__ import annotations

import gc
import importlib
import json
import os
import sys
from importlib.util import find_spec
from pathlib import Path

from harness.engines import child


def main(*libraries: Path) -> None:
    """For each order on standard input, answer with the fork's id, and then with its exit status."""
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # a library may print while it loads
    for library in map(str, libraries):
        if find_spec(library.partition(".")[0]):
            importlib.import_module(library)
    gc.freeze()  # or each fork would copy every page, just to collect garbage
    for line in sys.stdin:
        if (fork := os.fork()) == 0:
            os.setsid()
            with replies:
                print(os.getpid(), file=replies)  # only now can it be ended as a group
            return _serve(**json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1]), file=replies)
    return None


def _serve(request: str, answer: str, log: str, cwd: str, environ: dict[str, str]) -> None:
    with open(os.devnull) as nothing, open(log, "wb") as output:
        for source, target in ((nothing, 0), (output, 1), (output, 2)):
            os.dup2(source.fileno(), target)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environ)
    child.main(Path(request), Path(answer))
