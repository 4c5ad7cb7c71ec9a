"""`renew`: what goes live after an edit, and what is left alone."""

import difflib
import re
import secrets
import shutil
import sqlite3

import pytest

from fixtures import scripted_server
from fixtures.scripted_server import HttpError, Reply
from tests.harness import web
from tests.harness.project import Project


class World:
    """A model that never answers the same twice, and a site."""

    def __init__(self, site):
        self.site, self.prompts, self.is_key_expired = site, [], False

    def answer(self, request):
        if self.is_key_expired:
            return HttpError(401, "the key has expired")
        self.prompts.append(request["messages"][-1]["content"].split()[0])
        return Reply(f"answer {secrets.token_hex(2)}")

    def reset(self):
        self.prompts.clear()
        self.site.heard.clear()
        self.is_key_expired = False


@pytest.fixture(scope="module")
def world():
    with web.serve() as site:
        world = World(site)
        with scripted_server.serve(world.answer) as url:
            world.env = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": scripted_server.API_KEY, "SITE": site.url}
            yield world


@pytest.fixture(scope="module")
def recorded(tmp_path_factory, world):
    project = Project(tmp_path_factory.mktemp("recorded"), "renewed")
    project.record("renewed.py:graph", input={"messages": [["user", "你好"]]}, **world.env)
    return project


@pytest.fixture
def project(tmp_path, recorded, world):
    shutil.copytree(recorded.root, tmp_path / "app", ignore=shutil.ignore_patterns("__pycache__"))
    world.reset()
    return Project(tmp_path / "app")


def renew(project, world, old, new, *options):
    assert old in project.read("renewed.py")
    project.write("renewed.py", project.read("renewed.py").replace(old, new))
    return project.run("renew", "s", *options, **world.env)


def changed_lines(before, after):
    lines = (
        line
        for name in before
        for line in difflib.unified_diff(before[name].splitlines(), after[name].splitlines(), n=0)
    )
    return [line for line in lines if line.startswith("+") and not line.startswith("+++")]


def test_a_scenario_that_replays_is_left_alone(project, world):
    before = project.files()
    code, output = project.run("renew", ".", **world.env)

    assert code == 0 and "1 unchanged; 0 live calls" in output
    assert project.files() == before and not world.prompts and not world.site.heard


def test_editing_the_last_prompt_costs_one_call_and_changes_nothing_else(project, world):
    before = project.files()
    project.write("renewed.py", project.read("renewed.py").replace("SUMMARY", "Conclude"))
    stale = project.run("check", "s")
    code, output = project.run("renew", "s", **world.env)

    assert stale.code == 3 and "agno-port renew s" in stale.output
    assert code == 0 and "1 live call [1 model]" in output and " 0 tokens" not in output, output
    assert world.prompts == ["Conclude"] and not world.site.heard
    assert project.read("runs.txt") == "1"
    assert sqlite3.connect(project.root / "orders.db").execute("select * from orders").fetchall() == [
        ("NOTE",)
    ]
    assert "run 1, row 1" in project.files()["trace.json"]
    keys = {line.partition(":")[0].strip('+ "') for line in changed_lines(before, project.files())}
    assert keys <= {"take", "recorded_at", "content", "id", "seconds"}
    assert len(changed_lines(before, project.files())) <= 15
    assert project.run("check", "s").code == 0


@pytest.mark.parametrize(
    ("old", "new", "prompts", "heard"),
    [
        ("PLAN", "Think", ["Think", "SUMMARY"], []),
        ("temperature=0", "temperature=1", ["PLAN", "SUMMARY"], []),
        ("SYMBOL", "600519", [], ["/info?of=600519"]),
        ("PRICE", "Costs", ["SUMMARY"], []),  # the tool runs on its recorded request
        ("PAID", "Sent", ["SUMMARY"], []),
        ("NOTE", "Another", [], []),
        ('"amount": 100', '"amount": 2000', ["SUMMARY"], ["/size", "/info?of=RECEIPT"]),
    ],
)
def test_only_what_an_edit_changes_goes_live(project, world, old, new, prompts, heard):
    code, output = renew(project, world, old, new)

    assert code == 0 and "1 renewed" in output, output
    assert (world.prompts, world.site.heard) == (prompts, heard)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('json={"amount": amount}', 'json={"amount": amount}, headers={"A": "b"}'),
        ("@tool\ndef pay(", '@tool("settle")\ndef pay('),
        ('pay.invoke({"amount": 100})', 'httpx.post(site("/size"), json={"amount": 100}).text'),
    ],
    ids=["new header", "renamed tool", "outside its tool"],
)
def test_an_unchanged_side_effect_is_not_made_again(project, world, old, new):
    code, output = renew(project, world, old, new)

    assert code == 3 and "would have its side effect once more" in output, output
    assert not world.site.heard


def test_a_model_on_another_address_has_not_changed(project, world):
    with scripted_server.serve(world.answer) as url:
        project.write("renewed.py", project.read("renewed.py").replace("SUMMARY", "Conclude"))
        code, output = project.run("renew", "s", **world.env | {"OPENAI_BASE_URL": url})

    assert code == 0 and world.prompts == ["Conclude"], output


def test_a_live_call_that_may_depend_on_a_skipped_side_effect_needs_consent(project, world):
    before = project.files()
    code, output = renew(project, world, "RECEIPT", "invoice")

    assert code == 3 and "may depend on the earlier call to" in output and "--repeat" in output, output
    assert project.files() == before and not world.site.heard

    code, output = project.run("renew", "s", "--repeat", **world.env)

    assert code == 0, output
    assert world.site.heard == ["/info?of=SYMBOL", "/size", "/info?of=invoice"] and not world.prompts


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("SUMMARY", "Conclude", "the key has expired"),
        ("def sum_up(state):", "def sum_up(state):\n    1 / 0", "ZeroDivisionError"),
        ('"SUMMARY"', "os.urandom(4).hex()", "the old files were kept"),
    ],
)
def test_a_failed_renewal_leaves_the_old_files_whole(project, world, old, new, reason):
    before, world.is_key_expired = project.files(), "expired" in reason
    code, output = renew(project, world, old, new)

    assert code == 3 and reason in output, output
    assert project.files() == before


LOGIN = """
import os, httpx
from pathlib import Path
from langchain_core.tools import tool
from outside import Talker, chain

@tool
def tally() -> str:
    "Count."
    count = Path("count.txt")
    count.write_text(count.read_text() + "|" if count.exists() else "|")
    return count.read_text()

@tool
def fetch(pin: str) -> str:
    "Fetch."
    return httpx.get(os.environ["SITE"] + "/info", headers={"Authorization": f"Bearer {pin}"}).text

def work(state):
    pin = "correct" + "horse7battery"
    notes = [pin, fetch.invoke(pin), tally.invoke({}), tally.invoke({})]
    return {"notes": [*notes, Talker().invoke("FIRST").content]}

graph = chain(work).compile()
"""


def test_secrets_and_files_that_only_a_tool_saw_are_stored_as_before(tmp_path, world):
    project = Project(tmp_path)
    project.write("app.py", LOGIN)
    project.record("app.py:graph", input={"notes": []}, **world.env)
    found = [[file.text for file in call.body.files] for call in project.calls() if call.name == "tally"]
    project.write("app.py", LOGIN.replace("FIRST", "Second"))
    world.reset()
    code, output = project.run("renew", "s", **world.env)

    assert code == 0 and not world.site.heard, output
    assert "horse7battery" not in "".join(project.files().values())
    assert [
        [file.text for file in call.body.files] for call in project.calls() if call.name == "tally"
    ] == found
    assert project.read("count.txt") == "||"


RACING = """
import os, time
from pathlib import Path
from langchain_core.language_models import FakeListChatModel
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph

@tool
def tally() -> str:
    "Count."
    count = Path("count.txt")
    count.write_text(count.read_text() + "|" if count.exists() else "|")
    return count.read_text()

def writer(name, words):
    def write(state):
        time.sleep(0.05 * (Path("slow.txt").read_text() == name))
        return {"messages": [FakeListChatModel(responses=[name]).invoke(words)]}
    return write

def count(state):
    return {"messages": [("user", "long " * 50 + tally.invoke({}) + tally.invoke({}) + "NOTE")]}

builder = StateGraph(MessagesState).add_node(count).add_edge(START, "count")
for name, words in (("left", "FIRST"), ("right", "Second")):
    builder.add_node(name, writer(name, words)).add_edge("count", name)

def main(given):
    for _ in builder.compile().stream(given, stream_mode=["messages", "updates", "values"]):
        pass
"""


def test_races_times_of_files_and_names_of_shared_values_stay_as_they_were(tmp_path):
    project = Project(tmp_path)
    project.write("app.py", RACING)
    project.write("slow.txt", "left")
    project.record("app.py:main", input={"messages": []})
    before = project.files()
    assert '"modified"' in before["recording.json"] and '"as"' in before["trace.json"]
    project.write("app.py", RACING.replace("FIRST", "First").replace("NOTE", "Note"))
    project.write("slow.txt", "right")
    code, output = project.run("renew", "s")

    assert code == 0 and "1 renewed" in output, output
    changed = changed_lines(before, project.files())
    assert [line for line in changed if not re.search('take|recorded_at|First|Note"|seconds', line)] == []
    assert project.run("check", "s").code == 0


def test_the_time_of_a_file_is_renewed_if_the_app_has_used_it(tmp_path):
    source = RACING.replace('"NOTE"', '"NOTE" + str(os.stat("count.txt").st_mtime_ns)')
    project = Project(tmp_path)
    project.write("app.py", source)
    project.write("slow.txt", "")
    project.record("app.py:main", input={"messages": []})
    project.write("app.py", source.replace("FIRST", "First"))
    code, output = project.run("renew", "s")

    assert code == 0 and project.run("check", "s").code == 0, output


UNRECORDED = """
import os, socket
from urllib.parse import urlsplit
from langchain_core.tools import tool

@tool
def pay(amount: int) -> str:
    "Pay, in a protocol that is not recorded."
    site = urlsplit(os.environ["SITE"])
    with socket.create_connection((site.hostname, site.port)) as line:
        line.sendall(b"GET /info HTTP/1.0\\r\\n\\r\\n")
        return str(bool(line.recv(1)))

def main():
    return pay.invoke({"amount": 100})
"""


@pytest.mark.parametrize(
    ("old", "new", "is_sent"),
    [("pay", "settle", False), ("int)", "int, tip: int = 0)", False), ("100", "5", True)],
)
def test_a_tool_whose_calls_are_unknown_runs_only_for_other_arguments(tmp_path, world, old, new, is_sent):
    project = Project(tmp_path)
    project.write("app.py", UNRECORDED)
    project.record("app.py:main", **world.env)
    project.write("app.py", UNRECORDED.replace(old, new))
    world.reset()
    code, output = project.run("renew", "s", **world.env)

    assert (code, bool(world.site.heard)) == (0 if is_sent else 3, is_sent), output


SECRET_IN_CODE = """
import httpx, os
from langgraph.graph import START, MessagesState, StateGraph

def look(state):
    httpx.get(os.environ["SITE"] + "/info?api_key=in-the-code-4471")

graph = StateGraph(MessagesState).add_node(look).add_edge(START, "look")
"""


def test_a_secret_in_the_code_is_no_reason_to_renew(tmp_path, world):
    project = Project(tmp_path)
    project.write("app.py", SECRET_IN_CODE)
    project.record("app.py:graph", input={"messages": []}, **world.env)

    assert "1 unchanged" in project.run("renew", "s", **world.env).output


SETTINGS = """
from langchain_openai import ChatOpenAI
from pydantic_settings import BaseSettings

class Settings(BaseSettings, env_file=".env"):
    chat_model: str
    chat_url: str
    chat_api_key: str
    team: str
    access: str

settings = Settings()
model = ChatOpenAI(model=settings.chat_model, base_url=settings.chat_url, api_key=settings.chat_api_key)

def main():
    ChatOpenAI(model=settings.chat_model, base_url=settings.chat_url, api_key=settings.access).invoke("Hi")
    return model.invoke("FIRST").content
"""


def test_a_models_settings_that_only_a_library_read_are_not_needed_again(tmp_path, world):
    project, url = Project(tmp_path), world.env["OPENAI_BASE_URL"]
    project.write("app.py", SETTINGS)
    project.write(
        ".env",
        f"CHAT_MODEL=chat-1\nCHAT_URL={url}\nCHAT_API_KEY={scripted_server.API_KEY}\nTEAM=blue\nACCESS=tiger",
    )
    project.record("app.py:main")
    project.write("app.py", SETTINGS.replace("FIRST", "Second"))
    assert project.run("renew", "s").code == 0 and world.prompts[-1] == "Second"
    (tmp_path / ".env").unlink()

    assert not re.search(f"blue|tiger|{scripted_server.API_KEY}", "".join(project.files().values()))
    assert project.run("check", "s", TEAM="red", ACCESS="tiger").code == 0
    assert "under [env]" in project.run("check", "s").output
