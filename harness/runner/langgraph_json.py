"""Projects made for LangGraph's server: a `langgraph.json` names their graphs, packages and variables."""

from __future__ import annotations

import io
from dataclasses import dataclass, field
from pathlib import Path

from dotenv import dotenv_values
from pydantic import BaseModel, ValidationError

from harness.errors import BadInput, first_problem
from harness.formats import scenario as scenarios
from harness.formats import storage

DEFAULT_FILE = "langgraph.json"


class _Described(BaseModel):
    path: str


class Index(BaseModel):
    """How the server's store searches by meaning."""

    dims: int
    embed: str  # PROVIDER:MODEL or FILE.py:NAME
    fields: list[str] | None = None


class _Store(BaseModel):
    index: Index | None = None


class _Project(BaseModel):
    graphs: dict[str, str | _Described]
    dependencies: list[str] = []
    env: str | dict[str, str] | None = None
    store: _Store | None = None


@dataclass
class Launch:
    """What it takes to import a target."""

    reference: str
    folders: list[Path] = field(default_factory=list)  # to import from
    env: dict[str, str] = field(default_factory=dict)
    is_served: bool = False
    index: Index | None = None


def split(reference: str) -> tuple[str, str | None] | None:
    """The project file and the graph's name; None for any other kind of target."""
    if reference.endswith(".json"):
        return reference, None
    file, found, name = reference.rpartition(".json:")
    return (f"{file}.json", name) if found else None


def launch(reference: str, root: Path) -> Launch:
    """Look a target up in its project file. Any other kind of target stays as it is."""
    parts = split(reference)
    if parts is None:
        return Launch(reference)
    path = (root / parts[0]).resolve()
    project = _read(path)
    name = next(iter(project.graphs)) if parts[1] is None and len(project.graphs) == 1 else parts[1]
    if name not in project.graphs:
        choices = ", ".join(f"{parts[0]}:{graph}" for graph in project.graphs) or "it lists none"
        raise BadInput(f"{reference}: name one of its graphs: {choices}")
    entry = project.graphs[name]
    home, index = path.parent, project.store.index if project.store else None
    if index:
        index.embed = _anchored(index.embed, home)
    graph = _anchored(entry if isinstance(entry, str) else entry.path, home)
    return Launch(graph, _folders(project, home), _env(project, home), True, index)


def graph_names(path: Path) -> list[str]:
    return list(_read(path.resolve()).graphs)


def _read(path: Path) -> _Project:
    try:
        return _Project.model_validate(scenarios.parse_json(storage.read_text(path), str(path)))
    except ValidationError as error:
        raise BadInput(f"{path}: {first_problem(error)}") from error


def _anchored(reference: str, home: Path) -> str:
    source, _, attribute = reference.rpartition(":")
    return f"{home / source}:{attribute}" if source.endswith(".py") else reference


def _folders(project: _Project, home: Path) -> list[Path]:
    """The server installs local dependencies, which makes a package importable by its own name."""
    local = [(home / name).resolve() for name in project.dependencies if name.startswith(".")]
    parents = [folder.parent for folder in local if (folder / "__init__.py").is_file()]
    return [folder for folder in (*parents, *(one / "src" for one in local), *local, home) if folder.is_dir()]


def _env(project: _Project, home: Path) -> dict[str, str]:
    if not isinstance(project.env, str):
        return project.env or {}
    if not (home / project.env).exists():  # it holds keys, so a checkout seldom has it
        return {}
    values = dotenv_values(stream=io.StringIO(storage.read_text(home / project.env)))
    return {name: value for name, value in values.items() if value is not None}
