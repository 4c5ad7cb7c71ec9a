"""A provider's library is imported once for all replays, and no verdict shows it."""

import json

import pytest

from tests.harness.project import Project

# These stand in for the real packages, so that a test can see who imported them and what they found.
LIBRARY = """
import os
from string import capwords
import openai, tokenizer

LOADED_BY, MODE, calls = os.getpid(), os.getenv("MODE"), []
"""
SDK = 'import os\nLOADED_BY, REGION = os.getpid(), os.getenv("REGION")\n'
APP = """
import os, sys
from typing_extensions import TypedDict
from langchain_core.language_models import FakeListChatModel
from langgraph.graph import StateGraph

{before}
import langchain_openai as library

class ChatOpenAI(FakeListChatModel):
    pass

class State(TypedDict):
    seen: object

def look(state):
    ChatOpenAI(responses=["hello"]).invoke("hi")
    with open("loaded.log", "a") as log:
        print("here" if library.LOADED_BY == os.getpid() else "ahead", file=log)
    return {{"seen": {seen}}}

graph = StateGraph(State).add_node(look).set_entry_point("look").compile()
"""


class Site:
    def __init__(self, root, packages):
        self.project = Project(root, preloads_live=False)
        self.environ = {"PYTHONPATH": str(packages)}

    def write_app(self, seen, before=""):
        self.project.write("app.py", APP.format(seen=seen, before=before))

    def record(self, out="s", **env):
        settings = "".join(f"{name} = {json.dumps(value)}\n" for name, value in env.items())
        self.project.write(
            f"{out}/scenario.toml",
            f'version = 1\ntarget = "app:graph"\nroot = ".."\ninput = {{seen = 0}}\n[env]\n{settings}',
        )
        result = self.project.run("record", out, **self.environ)
        assert result.code == 0 and "warning" not in result.output, result.output

    def check(self, *arguments):
        """Where each replay's library was imported."""
        self.project.replays.clear()
        result = self.project.run("check", *arguments, **self.environ)
        assert result.code == 0, result.output
        return self.project.written_in_replays("loaded.log").split()

    def seen(self, scenario="s"):
        return self.project.trace(scenario).result["seen"]


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    for name, code in {
        "langchain_openai": LIBRARY,
        "openai": SDK,
        "tokenizer": "WHOSE = 'installed'",
    }.items():
        (folder / f"{name}.py").write_text(code)
    return folder


@pytest.fixture
def site(tmp_path, packages):
    return Site(tmp_path, packages)


def test_a_library_is_loaded_once_and_keeps_nothing_from_replay_to_replay(site):
    leave_traces = 'library.calls.append(1), os.environ.update(LEFT="1")'
    site.write_app(f'[len(library.calls), os.getenv("LEFT"), os.getenv("OWN"), {leave_traces}]')
    site.record("a", OWN="a")
    site.record("b")

    assert site.check("a", "b") == ["ahead"] * 4
    assert site.seen("b")[:3] == [0, None, None]


def test_an_sdk_is_loaded_ahead_whatever_the_class_of_the_model(site):
    app = APP.format(seen="'langchain_openai' in sys.modules", before="")
    site.project.write("app.py", app.replace("langchain_openai as", "openai as").replace("ChatOpenAI", "Own"))
    site.record()

    assert site.check("s") == ["ahead", "ahead"] and site.seen() is False


def test_a_library_is_not_among_the_modules_until_the_app_imports_it(site):
    site.write_app("early", 'early = [name in sys.modules for name in ("openai", "langchain_openai")]')
    site.record()

    assert site.check("s") == ["ahead", "ahead"] and site.seen() == [False, False]


@pytest.mark.parametrize(
    ("before", "env", "seen"),
    [
        pytest.param("", {"MODE": "given"}, "library.MODE", id="by the scenario"),
        pytest.param('os.environ["MODE"] = "given"', {}, "library.MODE", id="by the app"),
        pytest.param('import openai; os.environ["MODE"] = "given"', {}, "library.MODE", id="after the SDK"),
        pytest.param('os.environ["REGION"] = "given"', {}, "library.openai.REGION", id="for the SDK"),
    ],
)
def test_a_variable_that_a_library_reads_at_import_is_set_first(site, before, env, seen):
    site.write_app(seen, before)
    site.record(**env)

    assert site.check("s") == ["here", "here"] and site.seen() == "given"


def test_a_variable_of_one_scenario_does_not_reach_the_next_through_a_library(site):
    site.write_app("library.MODE")
    site.record("a", MODE="a")
    site.record("b")

    assert site.check("a", "b") == ["here", "here", "ahead", "ahead"]
    assert [site.seen(name) for name in "ab"] == ["a", None]


def test_a_library_takes_the_function_that_the_app_has_put_in_place(site):
    site.write_app('library.capwords("ab")', "import string; string.capwords = str.upper")
    site.record()

    assert site.check("s") == ["here", "here"] and site.seen() == "AB"


def test_a_hook_that_waits_for_the_import_of_a_library_is_called(site):
    hook = 'wrapt.register_post_import_hook(lambda module: module.calls.append("hook"), "langchain_openai")'
    site.write_app("library.calls", f"import wrapt; {hook}")
    site.record()

    assert site.check("s") == ["ahead", "ahead"] and site.seen() == ["hook"]


@pytest.mark.parametrize(
    ("module", "seen"),
    [
        ("langchain_openai", "library.WHOSE"),
        ("openai", "library.openai.WHOSE"),
        ("tokenizer", "library.tokenizer.WHOSE"),
    ],
)
def test_a_module_of_the_apps_shadows_a_library(site, module, seen):
    site.project.write(f"{module}.py", "import os\nLOADED_BY, WHOSE = os.getpid(), 'own'")
    site.write_app(seen)
    site.record()

    assert site.check("s") == ["here", "here"] and site.seen() == "own"


def test_a_library_that_a_template_cannot_import_is_left_to_the_replay(tmp_path):
    site = Site(tmp_path / "project", tmp_path)
    (tmp_path / "langchain_openai.py").write_text("import os, outside\nLOADED_BY = os.getpid()")
    (tmp_path / "openai.py").write_text("")
    site.write_app("1")
    site.record()

    assert site.check("s") == ["here", "here"]


def test_the_real_library_is_loaded_ahead_and_can_be_imported_anew(tmp_path):
    site = Site(tmp_path, "")
    site.environ = {}
    note = """
import importlib.util
importlib.util.find_spec("openai")
opened = []
sys.addaudithook(lambda event, about: event == "import" and opened.append(about[0]))
import langchain_openai, openai
langchain_openai.LOADED_BY = os.getpid() if "langchain_openai.chat_models" in opened else 0
"""
    site.write_app('[openai.api_version, library.ChatOpenAI(api_key="none").model_name]', note)
    site.record("a")
    site.record("b", OPENAI_API_VERSION="given")

    assert site.check("a", "b") == ["ahead", "ahead", "here", "here"]
    assert [site.seen(name)[0] for name in "ab"] == [None, "given"]
