import shutil
import sys
from pathlib import Path

import psutil
import pytest

from benchmarks.scale.processes import adopting
from tests.harness.batch.checking import check
from tests.harness.project import Project

collect_ignore_glob = [] if sys.platform == "linux" else ["test_*.py"]


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """Scenarios with different verdicts. `a` meets its coverage budget only with the help of `b`."""
    project = Project(tmp_path_factory.mktemp("batch"))
    shutil.copy(Path(__file__).with_name("app.py"), project.root)
    project.record("app.py:build", input={"word": "one"}, out="s/a")
    project.record("app.py:build", input={"word": "three"}, out="s/b")
    shutil.copytree(project.root / "s/b", project.root / "s/d 看")
    for name, more in {
        "a": "[budgets]\nnode_coverage = 0.75",
        "b": '[[candidates]]\ntarget = "app.py:wrong"',
        "d 看": "[budgets]\nnode_coverage = 1.0",
    }.items():
        project.write(f"s/{name}/scenario.toml", f"{project.read(f's/{name}/scenario.toml')}\n{more}\n")
    project.write("s/c/scenario.toml", "target = ")
    return project


@pytest.fixture(scope="session")
def alone(project):
    """The results without any worker."""
    return check(project, "s")


@pytest.fixture
def descendants(alone):
    """Lists the processes that the test has started, and ends those that a failure leaves."""
    with adopting() as listed:
        yield listed
        left = listed()
        for process in left:
            process.kill()
        psutil.wait_procs(left)
