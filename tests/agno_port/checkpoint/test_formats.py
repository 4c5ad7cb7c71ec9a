"""Threads that each format version has written. These files are never written again."""

import shutil
from pathlib import Path

import pytest

from agno_port import Command
from agno_port.checkpoint import SqliteSaver
from agno_port.checkpoint.codec.envelope import FORMAT
from harness import differences
from tests.agno_port.checkpoint import sample

SAMPLES = sorted(Path(__file__).with_name("samples").glob("format_*.db"))


def test_the_current_format_has_a_sample():
    assert [path.stem for path in SAMPLES] == [f"format_{version}" for version in range(1, FORMAT + 1)]


@pytest.mark.parametrize("thread", sample.KEYS)
@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_a_stored_thread_opens_whole_and_resumes(path, thread, tmp_path):
    config = {"configurable": {"thread_id": thread}}
    with (
        SqliteSaver(":memory:") as fresh,
        SqliteSaver(shutil.copy(path, tmp_path), encryption_key=sample.KEYS[thread]) as old,
    ):
        written_now, stored = sample.paused(fresh, thread), sample.graph(old)

        def shown(graph):
            return [
                (one.values, one.next, [task.result for task in one.tasks])
                for one in graph.get_state_history(config)
            ]

        assert differences(shown(stored), shown(written_now)) == []
        sample.RAN.clear()
        result = stored.invoke(Command(resume="yes"), config)

    assert sample.RAN == ["ask", "close"] and result["log"] == ["yes", "price", "close"]
