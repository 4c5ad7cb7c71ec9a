import dataclasses
import functools
import json
import os
from typing import Any

import pytest

from harness.errors import BadInput
from harness.formats import scenario, storage, trace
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


def line(number):
    return f"Line {number}. ".ljust(100, "-")


GROWTHS = {
    "a list": lambda step: [line(n) for n in range(step)],
    "short items": lambda step: list(range(step * 5)),
    "a new opening each time": lambda step: [f"It is {step} o'clock.", *map(line, range(step)), "Answer."],
    "an old item edited": lambda step: [line(n) + "!" * (n == step // 2) for n in range(step)],
    "a window": lambda step: [line(n) for n in range(step // 2, step)],
    "a dict": lambda step: {f"{n}.md": line(n) for n in range(step)},
    "a report": lambda step: "".join(map(line, range(step))),
    "a report in a prompt": lambda step: f"Read this: {''.join(map(line, range(step)))} Now answer.",
    "newest first": lambda step: "".join(map(line, range(step, 0, -1))),
}


@pytest.mark.parametrize("growth", GROWTHS.values(), ids=GROWTHS)
def test_what_grows_at_each_step_takes_as_much_room_late_as_early(tmp_path, growth):
    versions = [growth(step) for step in range(200)]
    size = {steps: len(storage.dumps("box", 1, {"value": versions[:steps]})) for steps in (50, 100, 150, 200)}

    assert size[200] - size[150] < 1.1 * (size[100] - size[50])
    assert written_and_read(tmp_path / "box.json", versions) == versions


def keep(name, value):
    return {"$": "keep", "as": str(name), "value": value}


def same(name):
    return {"$": "same", "as": str(name)}


def splice(name, *parts):
    return {"$": "splice", "of": str(name), "parts": list(parts)}


def read(path, value):
    path.write_text(json.dumps({"format": "agno-port box", "version": 1, "value": value}))
    return storage.load(path, "box", 1, Box).value


@pytest.mark.parametrize(
    "reference",
    [
        same("b"),
        splice("b", [0, 1]),
        splice("a", [0, 3]),
        splice("a", [-1, 1]),
        splice("a", [0]),
        splice("a", ["0", "1"]),
        splice("a", {"new": "text"}),
        splice("a", {"old": []}),
        splice("a", None),
        keep("a", [3]),
    ],
)
def test_a_broken_reference_is_damage(tmp_path, reference):
    with pytest.raises(BadInput, match=r"box\.json: damaged"):
        read(tmp_path / "box.json", [keep("a", [1, 2]), reference])


def test_a_large_file_is_refused_unread(tmp_path):
    with (tmp_path / "input.json").open("wb") as file:
        file.write(b"\xff")  # not UTF-8, which reading would report
        file.truncate(storage.LARGEST_FILE + 1)

    with pytest.raises(BadInput, match=r"input\.json: larger than the limit of 256 MiB"):
        storage.read_text(tmp_path / "input.json")


def test_a_file_too_large_to_read_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "LARGEST_FILE", 2**20)
    storage.write_files({tmp_path / "fits": "x" * 2**20})
    with pytest.raises(BadInput, match="large: larger than the limit of 1 MiB"):
        storage.write_files({tmp_path / "small": "x", tmp_path / "large": "看" * 2**19})

    assert [path.name for path in tmp_path.iterdir()] == ["fits"]
    assert len(storage.read_text(tmp_path / "fits")) == 2**20


def test_a_deep_document_is_neither_written_nor_read(tmp_path):
    path, refusal = tmp_path / "box.json", "nested deeper than the limit of 200 levels"
    deepest = functools.reduce(lambda inner, _: [inner], range(storage.DEEPEST_FILE - 1), 0)
    by_reference = [keep(0, []), *(keep(n + 1, [same(n)]) for n in range(5000))]

    assert written_and_read(path, deepest) == deepest
    with pytest.raises(BadInput, match=refusal):
        written_and_read(path, [deepest])
    for value in ([deepest], by_reference):
        with pytest.raises(BadInput, match=rf"box\.json: {refusal}"):
            read(path, value)
    path.write_text("[" * 1_000_000)
    with pytest.raises(BadInput, match=refusal):
        storage.load(path, "box", 1, Box)


@pytest.mark.parametrize("seed", ["x", [0]])
def test_splices_that_double_are_refused_before_they_are_built(tmp_path, seed):
    doubled = [keep(n + 1, splice(n, [0, 2**n], [0, 2**n])) for n in range(60)]

    with pytest.raises(BadInput, match=r"box\.json: .* more than the limit of 4096 MiB"):
        read(tmp_path / "box.json", [keep(0, seed), *doubled])


def test_graph_runs_that_double_are_refused(tmp_path):
    runs = []
    for level in range(25):
        run = {"graph": "g", "engine": "e", "nodes": [], "input": 0}
        run["steps"] = [{"number": 1, "tasks": [{"node": "n", "input": 0, "runs": runs}]}]
        runs = [keep(level, run), same(level)]
    document = {"format": "agno-port trace", "version": 1, "take": "t", "runs": runs}
    (tmp_path / "trace.json").write_text(json.dumps(document))

    with pytest.raises(BadInput, match=r"trace\.json: .* limit of 2,000,000 steps"):
        trace.load(tmp_path / "trace.json")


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
