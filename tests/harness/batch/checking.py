import contextlib
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import psutil


class Results(NamedTuple):
    code: int
    output: str
    json: str
    junit: str


def check(project, *arguments):
    """All that a check gives, without its times."""
    code, output = project.run("check", *arguments, "--json", "out.json", "--junit", "out.xml")
    files = []
    for name in ("out.json", "out.xml"):
        assert (project.root / name).exists(), output
        files.append(re.sub(r'(created_at": |timestamp=| time=)"[^"]*"', r'\1""', project.read(name)))
        (project.root / name).unlink()
    return Results(code, output, *files)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def hold(project):
    """The next replay of `a` hangs, under a name that it finds in this file."""
    project.write("hold-one", f"held-{os.getpid()}")


def held_replay(project):
    def held():
        return [one for one in psutil.process_iter(["name", "status"]) if one.info == wanted]

    wanted = {"name": project.read("hold-one"), "status": psutil.STATUS_SLEEPING}
    wait_until(held)
    (project.root / "hold-one").unlink()
    return held()[0]


@contextlib.contextmanager
def while_held(project, act):
    """Have `act` called with a replay that hangs, while the block goes on."""
    hold(project)
    with ThreadPoolExecutor(1) as thread:
        acted = thread.submit(lambda: act(held_replay(project)))
        yield
        acted.result()


def above(process, word):
    """The outermost of its ancestors with this word in its command."""
    return [one for one in process.parents() if word in one.cmdline()][-1]
