import dataclasses
import os
from typing import Any

import pytest

from harness import scenario, storage
from harness.errors import BadInput
from harness.values.freeze import freeze


@dataclasses.dataclass
class Box:
    value: Any


def written_and_read(path, value):
    storage.write_files({path: storage.dumps("box", 1, {"value": value})})
    return storage.load(path, "box", 1, Box).value


def test_a_repeated_value_is_written_once_and_stays_readable(tmp_path):
    report = "看涨" * 200
    value = [{"step": step, "report": report} for step in range(50)]

    assert written_and_read(tmp_path / "box.json", value) == value
    assert (tmp_path / "box.json").read_text(encoding="utf-8").count(report) == 1


@pytest.mark.parametrize("value", [{"$": "same", "as": "x"}, "\ud800", "[\n1,\n 2]", [1e-9, -2], 2**5000])
def test_awkward_values_survive(tmp_path, value):
    assert written_and_read(tmp_path / "box.json", freeze(value)) == freeze(value)


def test_no_file_is_replaced_unless_all_can_be_written(tmp_path, monkeypatch):
    paths = [tmp_path / "first", tmp_path / "second"]
    storage.write_files(dict.fromkeys(paths, "old"))
    synced = []

    def fill_the_disk(descriptor):
        if synced:
            raise OSError(28, "No space left on device")
        synced.append(descriptor)

    monkeypatch.setattr(os, "fsync", fill_the_disk)
    with pytest.raises(BadInput, match="second: cannot be written: No space"):
        storage.write_files(dict.fromkeys(paths, "new"))

    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"first": "old", "second": "old"}


INPUTS = [
    "你好",
    0,
    {},
    {"a": None},
    {"t": {"x": 1}, "a": 1},
    [{"a": 1}, {"b": {"c": []}}],
    {"a.b": "\x1b\r\n"},
]


@pytest.mark.parametrize("old", INPUTS)
def test_an_input_replaces_another_in_the_settings_exactly(tmp_path, old):
    text = scenario.edit(
        tmp_path, '# mine\ntarget = "a:b"\n[env]\nA = "1"\n', {"input": old, "config": {"a": 1}}
    )
    for new in INPUTS:
        edited = scenario.edit(tmp_path, text, {"input": new, "captures": ["a:c"]})
        settings = scenario.parse(tmp_path, edited).settings

        assert repr(settings.input) == repr(new)
        assert (settings.config, settings.env, settings.captures) == ({"a": 1}, {"A": "1"}, ["a:c"])
        assert edited.startswith("# mine")
