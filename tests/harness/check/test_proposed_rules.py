"""The rules that `record` prints are enough as they stand, and it prints none for a fault of the replay."""

import json
import textwrap

import pytest

from tests.corpus.app import App
from tests.harness.project import Project

HELPERS = """
import secrets, socket, uuid
from langchain_core.language_models import FakeListChatModel
from outside import IS_REPLAY

def ask(prompt):
    return FakeListChatModel(responses=["ok"]).invoke(prompt).content

def fresh():
    return str(uuid.UUID(bytes=os.urandom(16), version=4))

spent = [0]

@tool
def look_up(key: str) -> str:
    "Look up."
    spent[0] += 3
    return "found"

@tool
def buy(key: str) -> str:
    "Buy. No replay can run this body, since it opens a socket."
    spent[0] += 3
    with socket.create_server(("127.0.0.1", 0)) as shop, socket.create_connection(shop.getsockname()):
        return "bought"

def main(given):
    state = chain(work).compile().invoke(given)
    return RESULT
"""

NOISY = {
    "id in the state": ('{"out": fresh()}', "state"),
    "id in a prompt": ('{"out": ask(f"Ticket {(id := fresh())}."), "log": [id]}', "state"),
    "id as a tool's argument": ('{"out": look_up.invoke(fresh())}', "state"),
    "hex digits": ('{"out": {"by": f"job {secrets.token_hex(8)}"}, "log": [os.getpid()]}', "state"),
    "number in JSON": ('{"out": ask(json.dumps({"pid": os.getpid()}))}', "state"),
    "number after a tool": ('{"out": look_up.invoke("a"), "log": [os.getpid()]}', "state"),
    "address": ('{"out": f"made {object()!r} {secrets.token_hex(6)}"}', "state"),
    "JSON result": ("{}", 'json.dumps({"id": fresh(), "text": state["q"]})'),
    "bare result": ("{}", "fresh()"),
    "result that begins with a number": ("{}", 'f"{os.getpid()} is done"'),
    "list as result": ("{}", "[fresh(), fresh()]"),
    "error": ("{}[f'no order {fresh()}']", "state"),
}
FAULTS = {
    "skipped body": '{"out": buy.invoke("a"), "log": [spent[0]]}',
    "skipped body, in a prompt": '{"out": buy.invoke("a"), "log": [ask(f"Spent {spent[0]} so far")]}',
    "miss": '{"out": len(tried(lambda: look_up.invoke("b" if IS_REPLAY else "a") * 2)) + IS_REPLAY}',
    "blocked": '{"out": len(tried(lambda: IS_REPLAY and os.system("true") or "ran"))}',
}
TRIED = """
def tried(attempt):
    try:
        return attempt()
    except Exception as error:
        return str(error)
"""


def recorded(folder, writes, result="state"):
    project = Project(folder)
    source = f"{HELPERS.replace('RESULT', result)}{TRIED}\ndef work(state):\n    return {writes}\n"
    project.write("app.py", App(source).texts("")["app.py"])
    return project, project.run("record", "app.py:main", "--out", "s", "--input", json.dumps({"q": "hi"}))


@pytest.mark.parametrize("name", NOISY)
def test_all_from_the_first_rule_on_can_be_pasted_and_gives_parity(tmp_path, name):
    project, (_, output) = recorded(tmp_path, *NOISY[name])
    assert "This is the app's own noise" in output, output

    rules = textwrap.dedent(output[output.index("    [[rules]]") :])
    project.write("s/scenario.toml", f"{project.read('s/scenario.toml')}\n{rules}")

    for _ in range(2):
        code, checked = project.run("check", "s")
        assert code == 0, output + checked


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_of_the_replay_is_not_called_noise(tmp_path, name):
    project, (_, output) = recorded(tmp_path, FAULTS[name])
    code, checked = project.run("check", "s")

    assert code == 3
    assert "noise" not in output + checked and "[[rules]]" not in output + checked, output + checked
