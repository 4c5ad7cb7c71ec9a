"""When a tool pauses its task, a replay runs just the siblings that the live run's pool had started."""

import pytest

from tests.corpus.app import App
from tests.corpus.timing import tools_that_both_ask_in_threads
from tests.harness.project import Project

# A pool's second worker is late to start, so the pool drops its job when the first one raises.
LATE_WORKER = """
    from concurrent.futures.thread import _WorkItem
    import threading
    from outside import IS_REPLAY
    run = _WorkItem.run

    def late(job, *args):
        if bool(IS_REPLAY) is LATE_IN_REPLAY and threading.current_thread().name.endswith("_1"):
            time.sleep(0.3)
        run(job, *args)

    _WorkItem.run = late
"""


@pytest.mark.parametrize("is_late_in_replay", [False, True])
def test_a_sibling_that_starts_late_on_one_side_only(tmp_path, is_late_in_replay):
    project = Project(tmp_path)
    app = tools_that_both_ask_in_threads.source.replace("0.05", "0.02")
    source = LATE_WORKER.replace("LATE_IN_REPLAY", str(is_late_in_replay)) + app
    project.write("app.py", App(source).texts("")["app.py"])

    project.record("app.py:main", input={"q": "hi"})

    assert is_late_in_replay or any(call.cancelled for call in project.calls())
    assert project.judge().status == "parity"
