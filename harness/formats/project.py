"""`[tool.agno-port]` in a `pyproject.toml`: where a project's scenarios are, and what they share."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from harness.errors import BadInput, first_problem
from harness.formats import storage
from harness.formats.rules import Rule

FILE = "pyproject.toml"
TABLE = "tool.agno-port"

_Text = Annotated[str, Field(min_length=1)]


class Budgets(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    node_coverage: float | None = Field(default=None, gt=0, le=1)  # at least, over all scenarios of the graph
    edge_coverage: float | None = Field(default=None, gt=0, le=1)
    latency_ms: float | None = Field(default=None, gt=0)  # at most, for the candidate
    memory_mib: float | None = Field(default=None, gt=0)
    latency_ratio: float | None = Field(default=None, gt=0)  # at most, the candidate's over the baseline's
    memory_ratio: float | None = Field(default=None, gt=0)
    retained_kib: float | None = Field(default=None, gt=0)  # at most, for each further run of the candidate
    tokens: int | None = Field(default=None, ge=0)  # at most, in the recording

    def of_coverage(self) -> Budgets:
        return Budgets(node_coverage=self.node_coverage, edge_coverage=self.edge_coverage)

    @property
    def needs_timing(self) -> bool:
        return any((self.latency_ms, self.memory_mib, self.latency_ratio, self.memory_ratio))

    @property
    def needs_measuring(self) -> bool:
        return self.needs_timing or self.retained_kib is not None


class Shared(BaseModel):
    """The settings that both a project and a scenario can have."""

    model_config = ConfigDict(extra="forbid", strict=True)

    captures: list[str] = []
    env: dict[str, str] = {}
    secrets: list[re.Pattern[str]] = []  # what else must never be stored
    rules: list[Rule] = []
    budgets: Budgets = Budgets()
    coverage_exclude: list[_Text] = []
    overlap: str | None = None  # a plan's file, from the one that names it; a scenario opts out with ""


class _Table(Shared):
    paths: list[_Text] = []


@dataclass(frozen=True)
class Project:
    file: Path
    settings: _Table

    def captures_from(self, root: Path) -> list[str]:
        """As a scenario with that root would write them, since a recording knows a function by that name."""
        parts = (capture.rpartition(":") for capture in self.settings.captures)
        return [
            (self._seen_from(root, source).as_posix() if source.endswith(".py") else source) + colon + name
            for source, colon, name in parts
        ]

    def added_to(self, own: Shared, root: Path) -> dict[str, Any]:
        """The shared settings with a scenario's own, which win for a variable or a budget."""
        shared = self.settings.model_copy(update={"captures": self.captures_from(root)})
        lists = ("captures", "secrets", "rules", "coverage_exclude")
        return {name: list(dict.fromkeys(getattr(shared, name) + getattr(own, name))) for name in lists} | {
            "env": shared.env | own.env,
            "budgets": shared.budgets.model_copy(update=own.budgets.model_dump(exclude_none=True)),
        }

    def paths(self) -> list[Path]:
        """From the current folder."""
        for path in self.settings.paths:
            if not os.path.exists(self.file.parent / path):
                raise BadInput(f"{self.file}: {TABLE}.paths: {path}: no such file or folder")
        return [self._seen_from(Path.cwd(), path) for path in self.settings.paths]

    def _seen_from(self, folder: Path, path: str) -> Path:
        return Path(os.path.relpath(self.file.parent / path, folder))


def above(folder: Path) -> Project | None:
    """The nearest file with our table, in `folder` or above it."""
    folder = folder.resolve()
    for file in filter(os.path.isfile, (one / FILE for one in (folder, *folder.parents))):
        tools = storage.parse_toml(file, storage.read_text(file)).get("tool")
        for name in tools if isinstance(tools, dict) else ():
            if name != "agno-port" and re.fullmatch(r"agno[-_ ]?port", name, re.IGNORECASE):
                # Passing over it would have its secrets stored.
                raise BadInput(f"{file}: write [{TABLE}], not [tool.{name}]")
        if isinstance(tools, dict) and "agno-port" in tools:
            return Project(file, _validated(file, tools["agno-port"]))
    return None


def scenario_paths() -> list[Path]:
    """For a command that was given none."""
    project = above(Path.cwd())
    if project is None or not project.settings.paths:
        raise BadInput(
            f"name a scenario or a folder above many, or set `paths` under [{TABLE}] in "
            f"{project.file if project else FILE}"
        )
    return project.paths()


def _validated(file: Path, table: Any) -> _Table:
    if not isinstance(table, dict):
        raise BadInput(f"{file}: {TABLE}: expected a table")
    if unknown := sorted(table.keys() - _Table.model_fields.keys()):
        keys = ", ".join(sorted(_Table.model_fields))
        raise BadInput(f"{file}: {TABLE}.{unknown[0]}: unknown key; the keys are {keys}")
    try:
        return _Table.model_validate(table)
    except ValidationError as error:
        raise BadInput(f"{file}: {TABLE}.{first_problem(error)}") from error
