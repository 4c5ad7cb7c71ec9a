"""A scenario folder, and the `scenario.toml` that says what to run."""

from __future__ import annotations

import json
import os
import tomllib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator
from tomlkit.items import AoT, Table

from harness.errors import BadInput, first_problem
from harness.formats import project, storage
from harness.formats.port import Candidate, Port
from harness.formats.project import Project, Shared
from harness.values.freeze import freeze
from harness.values.frozen import Frozen

VERSION = 1

SETTINGS_FILE = "scenario.toml"
RECORDING_FILE = "recording.json"
TRACE_FILE = "trace.json"
FILES = (SETTINGS_FILE, RECORDING_FILE, TRACE_FILE)

GIVEN = ("input", "turns", "config", "checkpoints")

_TURNS = ({"input"}, {"resume"}, {"answers"}, {"continue"}, {"update"}, {"update", "as_node"})


class Caller(BaseModel):
    """What the app gave its graph in a run that `record --run` saw. Values may then be frozen objects."""

    model_config = ConfigDict(extra="forbid", strict=True)

    saver: bool = False
    store: bool = False  # which other runs share, so its reads are recorded even if it is in memory


class Explored(BaseModel):
    """How `explore` made a scenario. Its answers are invented, so it is never run live or measured."""

    model_config = ConfigDict(extra="forbid", strict=True)

    recording: str  # the folder of the recorded scenario that it started from, relative to its own
    changes: list[str] = []  # in words
    variation: str = "[]"  # the same as JSON, for the next `explore` to start from
    has_diverged: bool = False  # so it is kept even if it adds no coverage


class Settings(Shared, BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, populate_by_name=True)

    version: int = VERSION
    target: str
    root: str = "."  # the app's working directory, relative to the scenario
    input: Any = None
    turns: list[dict[str, Any]] = []  # what follows the input, on the same thread
    config: dict[str, Any] = {}
    caller: Caller | None = None
    checkpoints: list[dict[str, Any]] = []  # that the thread starts with
    secrets_by_place: bool = False  # without a baseline, any secret will do where the recording has one
    timeout: float = Field(default=120, gt=0, le=86_400)  # seconds, for one replay
    is_async: bool | None = Field(default=None, alias="async")
    port: Port = Port()  # for a --candidate that is not among `candidates`
    candidates: list[Candidate] = []
    explored: Explored | None = None

    def given(self) -> dict[str, Frozen]:
        """What the target is run with."""
        names = (name for name in GIVEN if name != "checkpoints" or self.checkpoints)
        return {name: freeze(getattr(self, name)) for name in names}

    def port_for(self, target: str) -> Port:
        return next((one for one in self.candidates if one.target == target), self.port)

    @field_validator("candidates")
    @classmethod
    def _each_is_listed_once(cls, candidates: list[Candidate]) -> list[Candidate]:
        if len({one.target for one in candidates}) < len(candidates):
            raise ValueError("a target is listed twice")
        if not all(one.target for one in candidates):  # the original would be compared with itself
            raise ValueError("a target is empty")
        return candidates

    @field_validator("turns")
    @classmethod
    def _each_does_one_thing(cls, turns: list[dict[str, Any]]) -> list[dict[str, Any]]:
        for number, turn in enumerate(turns, 1):
            is_known = turn.keys() - {"config"} in _TURNS and turn.get("continue", True) is True
            if not isinstance(turn.get("config", {}), dict):
                raise ValueError(f"the config of turn {number} must be a table")
            if not is_known or not isinstance(turn.get("answers", []), list):
                raise ValueError(
                    f"turn {number} must have one of input, resume, answers (a list), "
                    "continue = true, or update (with or without as_node)"
                )
        return turns


class Scenario(BaseModel):
    folder: Path
    settings: Settings  # with those of its project
    project: Project | None = None
    drafts: Path | None = None  # holds a recording and a trace that have not replaced its own yet

    @property
    def root(self) -> Path:
        return (self.folder / self.settings.root).resolve()

    def find_project(self) -> Project | None:
        """A scenario that is kept outside the project still has to keep its app's secrets."""
        return project.above(self.folder) or project.above(self.root)

    @property
    def overlap_plan(self) -> Path | None:
        name, home = self.settings.overlap, self.settings_path
        if name is None and self.project:
            name, home = self.project.settings.overlap, self.project.file
        if name and not (home.parent / name).is_file():
            raise BadInput(f"{home}: overlap: {name}: no such file; make it with `agno-port overlap`")
        return (home.parent / name).resolve() if name else None

    @property
    def settings_path(self) -> Path:
        return self.folder / SETTINGS_FILE

    @property
    def recording_path(self) -> Path:
        return (self.drafts or self.folder) / RECORDING_FILE

    @property
    def trace_path(self) -> Path:
        return (self.drafts or self.folder) / TRACE_FILE


def find(paths: Iterable[Path]) -> list[Path]:
    """The scenario folders at or under `paths`, each once."""
    folders: dict[Path, Path] = {}
    for path in paths:
        if not os.path.exists(path):
            raise BadInput(f"{path}: no such file or folder")
        found = list(under(path)) if path.is_dir() else [path.parent] * (path.name == SETTINGS_FILE)
        if not found:
            raise BadInput(f"{path}: no {SETTINGS_FILE} here or below; make one with `agno-port record`")
        folders |= {folder.resolve(): folder for folder in found}
    return list(folders.values())


def under(root: Path, is_skipped: Callable[[Path], bool] = lambda folder: False) -> Iterator[Path]:
    """Links are followed. A folder that has lost its settings or cannot be read is listed, and so fails."""
    seen: set[str] = set()
    unreadable: list[OSError] = []
    for folder, children, files in os.walk(root, onerror=unreadable.append, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            children.clear()
            continue
        seen.add(real)
        children[:] = sorted(one for one in children if one[0] != "." and not is_skipped(Path(folder, one)))
        if SETTINGS_FILE in files or _holds_a_take(Path(folder), files):
            yield Path(folder)
    yield from (Path(error.filename) for error in unreadable)


def _holds_a_take(folder: Path, files: list[str]) -> bool:
    """One of the two files may be another tool's, so by itself it has to say that it is ours."""
    found = [folder / name for name in (RECORDING_FILE, TRACE_FILE) if name in files]
    if len(found) != 1:
        return bool(found)
    try:
        with found[0].open("rb") as file:
            return b'"agno-port ' in file.read(200)
    except OSError:
        return True


def load(folder: Path) -> Scenario:
    return parse(folder, storage.read_text(folder / SETTINGS_FILE))


def is_explored(folder: Path) -> bool:
    """One that cannot be read is not, so that whoever goes on with it says why."""
    try:
        return load_own(folder).settings.explored is not None
    except BadInput:
        return False


def load_own(folder: Path) -> Scenario:
    """Without its project's settings. Its app need not be there."""
    return _parse_own(folder, storage.read_text(folder / SETTINGS_FILE))


def parse(folder: Path, text: str) -> Scenario:
    scenario = _parse_own(folder, text)
    if not scenario.root.is_dir():
        raise BadInput(f"{scenario.settings_path}: root: {scenario.root} is not a folder")
    if found := scenario.find_project():
        merged = found.added_to(scenario.settings, scenario.root)
        scenario.project, scenario.settings = found, scenario.settings.model_copy(update=merged)
    if scenario.settings.explored:
        scenario.settings.budgets = scenario.settings.budgets.of_coverage()
    return scenario


def _parse_own(folder: Path, text: str) -> Scenario:
    path = folder / SETTINGS_FILE
    values = _read_toml(path, text)
    for name in GIVEN:
        if f"{name}_json" in values:
            if name in values:
                raise BadInput(f"{path}: give either {name} or {name}_json, not both")
            values[name] = parse_json(str(values.pop(f"{name}_json")), f"{path}: {name}_json")
    try:
        return Scenario(folder=folder, settings=Settings.model_validate(values))
    except ValidationError as error:
        raise BadInput(f"{path}: {first_problem(error)}") from error


def edit(folder: Path, text: str, changes: dict[str, Any]) -> str:
    """The settings `text` with `changes` made and its comments kept. None removes an entry."""
    _read_toml(folder / SETTINGS_FILE, text)
    document = tomlkit.parse(text)
    for name, value in changes.items():
        is_kept = value is not None and _toml_keeps(value)
        document.pop(f"{name}_json", None)
        if not is_kept or _is_table(document.get(name)) != _is_table(tomlkit.item(value)):
            document.pop(name, None)
        # Older releases of tomlkit crash if they add a value behind a removed one, or in place of a table.
        document = tomlkit.parse(tomlkit.dumps(document))
        if is_kept:
            document[name] = value
        elif value is not None:
            document[f"{name}_json"] = _json_text(value)
    return tomlkit.dumps(document)


def _json_text(value: Any) -> str:
    """Half a surrogate pair cannot be in TOML, but its JSON escape can."""
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()


def _is_table(item: object) -> bool:
    return isinstance(item, (Table, AoT))


def parse_json(text: str, source: str) -> Any:
    try:
        value = json.loads(text)
    except RecursionError as error:
        raise storage.too_deep(source) from error
    except ValueError as error:
        raise BadInput(f"{source}: not valid JSON: {error}") from error
    storage.check_nesting(source, value)
    return value


def parse_json_lines(text: str, source: str) -> list[Any]:
    lines = enumerate(text.split("\n"), 1)  # not splitlines: JSON may hold other line breaks as they are
    values = [parse_json(line, f"{source}, line {number}") for number, line in lines if line.strip()]
    if not values:
        raise BadInput(f"{source}: holds no input")
    return values


def _read_toml(path: Path, text: str) -> dict[str, Any]:
    values = storage.parse_toml(path, text)
    for value in values.values():
        storage.check_nesting(path, value)
    storage.check_version(path, values.get("version", VERSION), VERSION)
    return values


def _toml_keeps(value: Any) -> bool:
    """TOML has no null and puts tables last, and an app may print its input in key order."""
    try:
        return json.dumps(
            tomllib.loads(tomlkit.dumps({"value": value}).encode().decode())["value"]
        ) == json.dumps(value)
    except (ValueError, TypeError):
        return False
