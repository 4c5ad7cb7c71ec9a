"""An app's libraries are loaded once for all its replays, and no verdict shows it."""

import json
import sysconfig
from pathlib import Path
from unittest.mock import patch

import pytest

from harness.runner import process
from tests.harness import forked
from tests.harness.project import Project

APP = """
import os
from typing_extensions import TypedDict
from langgraph.graph import StateGraph

{before}
import {name} as library

class State(TypedDict):
    seen: object

def look(state):
    with open("loaded.log", "a") as log:
        print("here" if library.LOADED_BY == os.getpid() else "ahead", file=log)
    return {{"seen": {seen}}}

graph = StateGraph(State).add_node(look).set_entry_point("look").compile()
"""


class Site:
    """One app, with libraries that are installed for the user."""

    def __init__(self, root, base):
        self.project = Project(root, real_processes=True)
        self.packages = Path(sysconfig.get_path("purelib", "posix_user", {"userbase": str(base)}))
        self.packages.mkdir(parents=True, exist_ok=True)
        self.environ = {"PYTHONUSERBASE": str(base), "PYTHONPATH": str(self.packages)}
        self.name = f"library_of_{root.name}"

    def install(self, code, suffix=""):
        (self.packages / f"{self.name}{suffix}.py").write_text(f"import os\nLOADED_BY = os.getpid()\n{code}")

    def write_app(self, seen, before="", file="app.py"):
        self.project.write(file, APP.format(name=self.name, seen=seen, before=before))

    def record(self, out="s", **env):
        self.project.write(f"{out}/scenario.toml", 'version = 1\ntarget = "app:graph"\nroot = ".."\n')
        settings = "".join(f"{name} = {json.dumps(value)}\n" for name, value in env.items())
        self.project.write(
            f"{out}/scenario.toml",
            f"{self.project.read(f'{out}/scenario.toml')}input = {{seen = 0}}\n[env]\n{settings}",
        )
        # As a stranger to the templates, the live run has no library loaded ahead and teaches them nothing.
        stranger = process.AppKey(str(self.project.root), ("live", out))
        with patch.object(self.project, "_run_live", self._live_as(stranger)):
            result = self.project.run("record", out, **self.environ)
        assert result.code == 0 and "warning" not in result.output, result.output

    def check(self, *arguments):
        self.project.replays.clear()
        return self.project.run("check", *arguments, **self.environ)

    def loaded(self):
        return self.project.written_in_replays("loaded.log").split()

    @staticmethod
    def _live_as(app):
        def run_job(job, timeout):
            with patch.object(process, "app_of", lambda job: app):
                return forked.run_job(job, timeout)

        return run_job


@pytest.fixture
def site(tmp_path, tmp_path_factory):
    return Site(tmp_path, tmp_path_factory.getbasetemp() / "user")


def test_a_library_is_loaded_once_and_keeps_nothing_from_replay_to_replay(site):
    site.install("calls = []")
    leave_traces = 'library.calls.append(1), os.environ.update(LEFT="1")'
    site.write_app(f'[len(library.calls), os.getenv("LEFT"), os.getenv("OWN"), {leave_traces}]')
    site.record("a", OWN="a")
    site.record("b")
    result = site.check("a", "b")

    assert result.code == 0, result.output
    assert site.loaded() == ["ahead"] * 4
    assert site.project.trace("b").result["seen"][:3] == [0, None, None]


@pytest.mark.parametrize(
    ("before", "env"),
    [("", {"MODE": "given"}), ('os.environ["MODE"] = "given"', {})],
    ids=["by the scenario", "by the app"],
)
def test_a_variable_that_a_library_reads_at_import_is_set_first(site, before, env):
    site.install('MODE = os.getenv("MODE")')
    site.write_app("library.MODE", before)
    site.record(**env)
    result = site.check("s")

    assert result.code == 0, result.output
    assert site.project.trace().result == {"seen": "given"}
    assert site.loaded() == ["here", "here"]


def test_a_variable_of_one_scenario_does_not_reach_the_next_through_a_library(site):
    site.install('MODE = os.getenv("MODE")')
    site.write_app("library.MODE")
    site.record("a")
    assert site.check("a").code == 0 and site.loaded() == ["ahead", "ahead"]
    site.record("b", MODE="b")

    assert site.check("a", "b").code == 0
    assert [site.project.trace(name).result["seen"] for name in "ab"] == [None, "b"]


GRAPH = """
from langgraph.graph import StateGraph
graph = StateGraph(dict).add_node("inner", lambda state: {"x": 1}).set_entry_point("inner").compile()
"""
THREAD = """
import threading
thread = threading.Thread(target=threading.Event().wait, daemon=True)
thread.start()
"""


@pytest.mark.parametrize(
    ("code", "before", "seen"),
    [
        pytest.param(GRAPH, "", "library.graph.invoke({})", id="compiles a graph"),
        pytest.param(THREAD, "", "library.thread.is_alive()", id="starts a thread"),
        pytest.param('os.environ["SET"] = "1"', "", 'os.getenv("SET")', id="sets a variable"),
        pytest.param(
            'TEXT = open("note").read()',
            'open("note", "w").write("new")',
            '[library.TEXT, open("note", "w").write("old")]',
            id="reads the app's file",
        ),
        pytest.param('os.makedirs("cache", exist_ok=True)', "", "1", id="makes a folder"),
        pytest.param(
            "from string import capwords",
            "import string; string.capwords = str.upper",
            'library.capwords("ab")',
            id="takes a function that is replaced",
        ),
        pytest.param(
            "try:\n    from outside import __name__ as FOUND\nexcept ImportError:\n    FOUND = None",
            "",
            "library.FOUND",
            id="imports the app",
        ),
    ],
)
def test_a_library_that_does_more_than_define_things_is_left_to_the_replay(site, code, before, seen):
    site.install(code)
    site.write_app(seen, before)
    site.record()
    result = site.check("s")

    assert result.code == 0, result.output
    assert site.loaded() == ["here", "here"]


def test_a_port_that_forgets_to_import_a_plugin_does_not_find_it_loaded(site):
    site.install("plugins = []")
    site.install(f"import {site.name}\n{site.name}.plugins.append('extra')", "_plugin")
    site.write_app("library.plugins", f"import {site.name}_plugin")
    site.write_app("library.plugins", f"if os.getenv('FIRST'): import {site.name}_plugin", "port.py")
    site.record("a", FIRST="1")
    site.record("b")
    result = site.check("a", "b", "--candidate", "port:graph")

    assert result.code == 1
    assert [
        line.split()[:2] for line in result.output.splitlines() if line.startswith(("parity", "diverged"))
    ] == [
        ["parity", "a"],
        ["diverged", "b"],
    ]


def test_a_library_that_does_not_survive_a_fork_is_no_fault_of_the_apps(site):
    site.install("")
    site.write_app("library.LOADED_BY == os.getpid() or os._exit(9)")
    site.record()

    assert site.check("s").code == 0
