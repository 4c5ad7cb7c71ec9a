import os
import signal
import subprocess
import sys

import pytest

from harness import signals
from harness.formats import storage
from tests import ROOT
from tests.harness.batch.checking import held_replay, hold, wait_until


@pytest.mark.parametrize(
    ("number", "send", "options"),
    [(signal.SIGTERM, os.kill, []), (signal.SIGINT, os.killpg, ["--workers", "2"])],
    ids=["SIGTERM alone", "Ctrl-C with workers"],
)
def test_a_signal_leaves_no_process_and_no_file(project, alone, descendants, tmp_path, number, send, options):
    (tmp_path / "out.json").write_text("as it was")
    (tmp_path / "out.xml").write_text(alone.junit, encoding="utf-8")  # an earlier verdict, which has to go
    files = ["--json", tmp_path / "out.json", "--junit", tmp_path / "out.xml"]
    hold(project)
    command = subprocess.Popen(
        [sys.executable, "-m", "harness", "check", "s/a", "s/c", *files, *options],
        cwd=project.root,
        env={"PYTHONPATH": str(ROOT), "TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    replay = held_replay(project)
    assert {replay, *replay.children()} < set(descendants())
    send(command.pid, number)
    send(command.pid, number)

    assert command.wait(60) in (128 + number, -number)  # the second may come when all is done
    assert descendants() == []
    assert command.communicate()[0].strip() == b""
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.json": "as it was"}


def test_a_kill_leaves_no_process_and_no_file_either(project, alone, descendants, tmp_path):
    hold(project)
    environ = {"PYTHONPATH": str(ROOT), "TMPDIR": str(tmp_path)}
    command = subprocess.Popen(
        [sys.executable, "-m", "harness", "check", "s/a"], cwd=project.root, env=environ
    )
    held_replay(project)
    assert list(tmp_path.iterdir())
    command.kill()
    command.wait()

    wait_until(lambda: not descendants() and not list(tmp_path.iterdir()))


@pytest.mark.parametrize(("moment", "kept"), [("fsync", "old"), ("replace", "new")])
def test_files_that_belong_together_are_all_old_or_all_new(tmp_path, monkeypatch, moment, kept):
    paths = [tmp_path / "recording", tmp_path / "trace"]
    storage.write_files(dict.fromkeys(paths, "old"))
    original = getattr(os, moment)
    monkeypatch.setattr(os, moment, lambda *given: (original(*given), signal.raise_signal(signal.SIGTERM)))
    with pytest.raises(signals.Stopped) as stop, signals.on_signals():
        storage.write_files(dict.fromkeys(paths, "new"))

    assert stop.value.exit_code == 143
    assert {path: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(paths, kept)


def test_a_second_signal_does_not_cut_the_cleaning_short():
    cleaned = []
    with pytest.raises(signals.Stopped) as stop, signals.on_signals():
        try:
            signal.raise_signal(signal.SIGINT)
        finally:
            signal.raise_signal(signal.SIGTERM)
            cleaned.append(True)

    assert cleaned and stop.value.exit_code == 130
