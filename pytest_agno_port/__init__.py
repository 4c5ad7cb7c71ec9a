"""The pytest plugin: scenario folders as tests, and the assertions for two graphs.

pytest loads this into every suite of the environment. So it is a package of its own, under a name that
no project has, and loads neither the judge nor the engine until a scenario is collected.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_agno_port import _nodes
from pytest_agno_port._own_harness import own_harness
from pytest_agno_port._recognising import is_a_scenario, stands_for_a_scenario

if TYPE_CHECKING:
    from harness import aassert_parity, assert_parity, assert_parity_for_all

__all__ = ["aassert_parity", "assert_parity", "assert_parity_for_all"]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("agno-port", "scenarios as tests")
    group.addoption(
        "--agno-port-candidate",
        metavar="TARGET",
        type=_target,
        help="Judge this port, run as written, in place of each scenario's own target and candidates.",
    )
    group.addoption(
        "--agno-port-against",
        choices=("baseline", "recorded"),
        default="baseline",
        help="With `recorded`, hold the target as written to the recorded trace.",
    )


def _target(text: str) -> str:
    if not text.strip():  # as from an unset shell variable
        raise argparse.ArgumentTypeError("it is empty")
    return text


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "parity: a verdict on a recorded agno-port scenario")
    if config.args_source is pytest.Config.ArgsSource.TESTPATHS:
        config.args += _paths_beside_testpaths(config)


def _paths_beside_testpaths(config: pytest.Config) -> list[str]:
    """The project's `paths`, or a bare `pytest` would pass without its scenarios."""
    file = config.rootpath / "pyproject.toml"
    if not file.is_file() or b"tool.agno-port" not in file.read_bytes():
        return []
    with own_harness():
        from harness.errors import BadInput
        from harness.formats import project

        try:
            paths = found.paths() if (found := project.above(config.rootpath)) else []
        except BadInput as error:
            raise pytest.UsageError(str(error)) from error
    listed = [Path(argument).resolve() for argument in config.args]
    return [str(path) for path in paths if not any(map(path.resolve().is_relative_to, listed))]


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    """By default pytest would pass over a scenario with one of these names, and say nothing."""
    if collection_path.name not in ("build", "dist") or not is_a_scenario(collection_path):
        return None
    ignored = (config.invocation_params.dir / path for path in config.getoption("ignore") or ())
    return collection_path.resolve() in map(Path.resolve, ignored)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not stands_for_a_scenario(file_path):
        return None
    parent.config.stash.setdefault(_nodes.FOLDERS, {})[file_path.parent] = None
    return _nodes.ScenarioFile.from_parent(parent, path=file_path)


def __getattr__(name: str) -> Any:
    """For a project in which `from harness import ...` means a package of its own."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with own_harness() as harness:
        return getattr(harness, name)
