import sys
import textwrap

import pytest

from harness.isolation.supervisor import SWITCH
from tests.harness.project import Project

APP = """
import contextlib, functools, json, os, shutil, sqlite3, sys, tempfile
from pathlib import Path
from langchain_core.tools import tool
from outside import IS_REPLAY, chain
{before}

def work():
{body}

def node(state):
    return {{"notes": [work()]}}

graph = chain(node)
"""


class App(Project):
    """One node, which notes what `work` returns."""

    environ = {}  # noqa: RUF012

    def define(self, body, before="", name="app.py"):
        body = textwrap.indent(textwrap.dedent(body), "    ")
        self.write(name, APP.format(body=body, before=textwrap.dedent(before)))

    def run(self, *arguments, **environ):
        return super().run(*arguments, **self.environ | environ)

    def recorded(self, body, before="", *options, **environ):
        """What `work` returned live."""
        self.define(body, before)
        self.record("app.py:graph", *options, input={"notes": []}, **environ)
        return self.trace().result["notes"][0]

    def check(self, *options):
        """The check, which has to leave every file as it was."""
        before = self.everything()
        result = self.run("check", "s", *options)
        assert self.everything() == before
        return result

    def has_parity(self):
        result = self.check()
        assert result.code == 0, result.output
        return True

    def everything(self):
        found = ((path, path.lstat()) for path in self.root.rglob("*"))
        return {
            path: (path.is_file() and path.read_bytes(), one.st_mode, one.st_mtime_ns) for path, one in found
        }

    def stored(self):
        return "".join(self.files().values())


@pytest.fixture
def app(tmp_path):
    return App(tmp_path / "项目")


@pytest.fixture(params=["with the kernel", "with Python alone"])
def either_way(request, app):
    """The second is how a replay is isolated on macOS and Windows."""
    if request.param == "with Python alone":
        app.environ = {SWITCH: "off"}
    elif sys.platform != "linux":
        pytest.skip("only Linux confines a replay")
    return app
