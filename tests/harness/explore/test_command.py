"""`explore` as a user runs it: what it keeps, what it says, and what it leaves alone."""

import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from harness.check.scenario import check
from harness.explore import saving, search
from harness.explore.trials import Trials
from harness.formats import scenario
from harness.runner import process
from tests.harness.project import Project

APP = """
import ctypes, os, socket, time
from pathlib import Path
from typing import TypedDict
from langchain_core.language_models import FakeListChatModel
from langgraph.graph import END, START, StateGraph

class State(TypedDict, total=False):
    amount: int
    note: str
    done: str

model = FakeListChatModel(responses=["没问题"])
runs = []

def review(state):
    runs.append(1)
    with Path("seen.txt").open("a") as file:
        file.write("x")
    assert len(runs) == len(Path("seen.txt").read_text()) == 1, "something is left of another run"
    return {"note": model.invoke("Review").content}

def route(state):
    if "上报" in state["note"]:
        return "human"
    return "large" if state["amount"] > 25_000 else "pay"

def act(name):
    def node(state):
        ACTION
        return {"done": f"{name} {time.time()}"}
    return node

builder = StateGraph(State).add_node(review).add_edge(START, "review")
for name in ("human", "large", "pay"):
    builder.add_node(name, act(name)).add_edge(name, END)
graph = builder.add_conditional_edges("review", route, ["human", "large", "pay"]).compile()
"""
EXPLORE = ("explore", "s", "--out", "s/explored", "--workers", "1")


@pytest.fixture(autouse=True)
def ends_after_two_batches(monkeypatch):
    """It is enough for this app."""
    whole = search.Search._next_batch
    monkeypatch.setattr(
        search.Search, "_next_batch", lambda self: [] if self._finds.variations >= 16 else whole(self)
    )


def recorded(root, action="pass", ending=""):
    project = Project(root)
    project.write("app.py", APP.replace("ACTION", action) + ending)
    project.record("app:graph", input={"amount": 120}, out="s/one")
    return project


def explored(project):
    return {one.name: scenario.load(one).settings for one in sorted(project.root.glob("s/explored/*"))}


def test_the_fewest_variations_are_kept_as_scenarios_that_never_go_live(tmp_path):
    project = recorded(tmp_path)
    before = set(tmp_path.iterdir())
    code, output = project.run(*EXPLORE)
    assert code == 0 and "7 of 7 edges (4 only explored)" in output, output
    assert sorted(one.explored.changes for one in explored(project).values()) == [
        ['in review, the model\'s answer is "上报", not "没问题"'],
        ["the input has amount = 25001, not 120"],
    ]
    assert set(tmp_path.iterdir()) == before and project.read("seen.txt") == "x"

    project.write("pyproject.toml", "[tool.agno-port.budgets]\ntokens = 0\nlatency_ms = 0.0001\n")
    code, output = project.run("check", "s/explored")
    assert code == 0 and output.count("(explored, ") == 2, output

    project.write("app.py", project.read("app.py").replace('"Review"', '"Check"'))
    files = {name: project.files(f"s/explored/{name}") for name in explored(project)}
    assert "run: agno-port explore s/one --out s/explored" in project.run("check", "s/explored").output
    assert project.run("record", f"s/explored/{next(iter(files))}").code == 2
    assert project.run("renew", "s/explored").code == 2
    assert "2 explored" in project.run("renew", "s").output
    assert files == {name: project.files(f"s/explored/{name}") for name in files}


def test_a_later_search_replaces_only_what_an_earlier_one_wrote(tmp_path):
    project = recorded(tmp_path)
    project.write("port.py", project.read("app.py").replace("> 25_000", ">= 25_000"))
    code, output = project.run(*EXPLORE, "--candidate", "port:graph", "--keep-going")
    assert code == 1 and "with: the input has amount = 25000, not 120" in output, output
    [diverged] = [name for name in explored(project) if name.startswith("diverged")]
    [human] = [name for name in explored(project) if name.startswith("human")]
    assert project.run("check", f"s/explored/{diverged}", "--candidate", "port:graph").code == 1

    project.write(f"s/explored/{human}/notes.txt", "mine")
    project.write("app.py", project.read("app.py").replace("上报", "升级"))
    code, output = project.run(*EXPLORE)
    assert code == 0 and "1 earlier ones removed" in output, output
    assert project.files(f"s/explored/{human}") == {"notes.txt": "mine"}
    assert project.files(f"s/explored/{diverged}").keys() == set(scenario.FILES)
    assert project.run("check", "s").code == 0


def test_only_what_a_search_can_find_again_is_removed(tmp_path):
    project = recorded(tmp_path)
    for name, target, more in [
        ("old_0a1b2c", "app", ""),
        ("my_case", "app", ""),
        ("diverged_0a1b2c", "app", "has_diverged = true"),
        ("other_app_0a1b2c", "other", ""),
    ]:
        shutil.copytree(tmp_path / "s/one", tmp_path / "s/explored" / name)
        project.write(
            f"s/explored/{name}/scenario.toml",
            f'target = "{target}:graph"\nroot = "../../.."\n'
            f'[explored]\nrecording = "../../gone"\nchanges = []\nvariation = "[]"\n{more}',
        )
    code, output = project.run(*EXPLORE, "--seconds", "1")
    assert code == 0 and "1 earlier ones removed" in output and "my_case is as it was" in output, output
    assert "old_0a1b2c" not in explored(project)
    assert {"my_case", "diverged_0a1b2c", "other_app_0a1b2c"} <= explored(project).keys()


def test_a_port_that_is_wrong_only_now_and_then_fails(tmp_path, monkeypatch):
    project = recorded(tmp_path)
    project.write("port.py", project.read("app.py").replace("> 25_000", ">= 25_000"))
    # The check is the run in which the port happens to be right.
    monkeypatch.setattr(search, "check_one", lambda folder, *_: check(folder, "app:graph"))
    code, output = project.run(*EXPLORE, "--candidate", "port:graph")
    assert code == 1 and re.search(r"^diverged .*\n  with: .* 25000", output, re.MULTILINE), output
    assert "only now and then" in output


def test_a_divergence_that_cannot_be_saved_still_fails(tmp_path, monkeypatch):
    project = recorded(tmp_path)
    project.write("port.py", project.read("app.py").replace("> 25_000", ">= 25_000"))
    monkeypatch.setattr(saving, "_write", lambda *_: False)
    code, output = project.run(*EXPLORE, "--candidate", "port:graph")
    assert code == 1 and "amount = 25000" in output and "No scenario is saved" in output, output


def test_noise_from_loading_the_app_is_no_divergence(tmp_path):
    project = recorded(tmp_path, "print(SESSION)", "SESSION = os.urandom(4).hex()\n")
    code, output = project.run(*EXPLORE)
    assert code == 0 and "7 of 7 edges (4 only explored)" in output, output


TOOL = """
from langchain_core.tools import tool

@tool
def fee(amount: int) -> int:
    "The fee for a large payment."
    return amount // 100
"""
CALLS_THE_TOOL = 'if name == "large": return {"done": str(fee.invoke({"amount": state["amount"]}))}'


def test_a_port_is_held_to_a_tool_that_only_an_explored_branch_calls(tmp_path):
    project = recorded(tmp_path, CALLS_THE_TOOL, TOOL)
    project.write("wrong.py", project.read("app.py").replace("// 100", "// 10"))
    project.write("right.py", project.read("app.py").replace("// 100", "// 10 // 10"))
    assert project.run(*EXPLORE).code == 0
    code, output = project.run("check", "s", "--candidate", "right:graph")
    assert code == 3 and "the tool fee has changed" in output, output
    assert "run: agno-port explore s/one --out s/explored --candidate right:graph" in output

    code, output = project.run(*EXPLORE, "--candidate", "right:graph")
    assert code == 0 and project.run("check", "s", "--candidate", "right:graph").code == 0, output
    code, output = project.run(*EXPLORE, "--candidate", "wrong:graph")
    assert code == 1 and "node large: " in output and '"2500"' in output.replace("'", '"'), output


def test_an_edit_to_such_a_tool_is_noticed_without_a_baseline(tmp_path):
    project = recorded(tmp_path, CALLS_THE_TOOL, TOOL)
    assert project.run(*EXPLORE).code == project.run("check", "s", "--against", "recorded").code == 0
    project.write("app.py", project.read("app.py").replace("// 100", "// 10"))
    code, output = project.run("check", "s", "--against", "recorded")
    assert code == 3 and "the tool fee has changed" in output, output


def test_a_changed_tool_that_cannot_be_run_has_no_verdict(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        asking = TOOL.replace("return", f"socket.create_connection({server.getsockname()}); return")
        project = recorded(tmp_path, CALLS_THE_TOOL, asking)
        project.write("port.py", project.read("app.py").replace("// 100", "// 10"))
        code, output = project.run(*EXPLORE, "--candidate", "port:graph")
    assert code == 3 and "when the original's is run, the app tried to reach 127" in output, output


EFFECTS = """
from langchain_core.tools import tool

cart = []

@tool
def add(amount: int) -> str:
    "It changes memory."
    return cart.append(amount) or "added"

@tool
def export(amount: int) -> str:
    "It writes a file."
    return str(Path("order.txt").write_text(str(amount)))

@tool(response_format="content_and_artifact")
def look_up(amount: int):
    "It cannot be run."
    raise ConnectionError

def order(state):
    add.invoke(state), export.invoke(state), look_up.invoke(state)
    return {"done": f"{cart} {Path('order.txt').exists()}"}
"""


def test_a_tool_runs_if_a_stand_in_would_lack_its_effects(tmp_path):
    project = recorded(tmp_path, 'if name == "large": return order(state)', EFFECTS)
    code, output = project.run(*EXPLORE)
    assert code == 0 and "crashes" not in output, output
    assert "[25001] True" in [
        project.trace(f"s/explored/{one}").result.get("done") for one in explored(project)
    ]
    assert not (tmp_path / "order.txt").exists()


CALLS_A_SHOP = """
import httpx, secrets

def order(state):
    headers = {"Authorization": "Bearer live9Xk2mQ7pLz84Rt5VbN1w", "X-Auth-Token": secrets.token_hex(16)}
    httpx.post("http://127.0.0.1/orders", headers=headers, json=os.environ["SHOP_API_KEY"])
"""


def test_the_secrets_of_a_branch_are_compared_but_neither_kept_nor_needed(tmp_path):
    project, key = recorded(tmp_path, 'name == "large" and order(state)', CALLS_A_SHOP), "zq81Lmv0PaaT72xkq9"
    project.write("port.py", project.read("app.py").replace("live9Xk2", "test3Hj8"))
    code, output = project.run(*EXPLORE, "--candidate", "port:graph", SHOP_API_KEY=key)
    assert code == 1 and "another secret or generated value at headers.authorization" in output, output
    assert not re.search(
        f"{key}|live9Xk2", str([project.files(f"s/explored/{one}") for one in explored(project)])
    )
    code, output = project.run("check", "s/explored")
    assert code == 0, output


@pytest.mark.parametrize("obstacle", ["return {'done': os.urandom(8).hex()}", "ORDER"])
def test_a_run_that_cannot_be_kept_is_compared_as_far_as_it_goes(tmp_path, obstacle):
    with socket.create_server(("127.0.0.1", 0)) as server:
        obstacle = obstacle.replace("ORDER", f"socket.create_connection({server.getsockname()})")
        project = recorded(tmp_path, f'if name == "large": {obstacle}')
        wrong = '.content + "!" * (state["amount"] > 25_000)'
        project.write("port.py", project.read("app.py").replace(".content", wrong))
        code, output = project.run(*EXPLORE, "--candidate", "port:graph")
    assert code == 1 and "node review: the node writes" in output and "No scenario is saved" in output, output


def test_a_branch_that_reaches_out_is_blocked_and_listed(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        order = f"socket.create_connection({server.getsockname()})"
        native = 'ctypes.CDLL(None).mkdir(os.fsencode(os.path.abspath("orders")), 0o700)'
        project = recorded(tmp_path, f'{order} if name == "large" else name == "human" and {native}')
        code, output = project.run(*EXPLORE)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert code == 0 and re.search(r"^blocked +large: the app tried to reach 127", output, re.MULTILINE), (
        output
    )
    assert "not reached: " in output and not (tmp_path / "orders").exists() and not explored(project)


def test_a_crash_and_a_hang_are_listed_and_fail_nothing(tmp_path):
    project = recorded(tmp_path, '{"pay": 1, "large": 2}[name] == 2 and time.sleep(60)')
    code, output = project.run(*EXPLORE)
    assert code == 0 and "crashes    human: KeyError: 'human' (app.py, line" in output, output
    assert re.search(r"^hangs .*\n.*\n  with: the input has amount = 25001", output, re.MULTILINE), output


def test_an_app_may_start_a_thread_as_it_loads_and_call_port_itself(tmp_path):
    pool = (
        "from concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor(1)\npool.submit(int)\n"
    )
    project = recorded(
        tmp_path, "pool.submit(int).result()", pool + "import agno_port\ngraph = agno_port.port(graph)"
    )
    code, output = project.run(*EXPLORE)
    assert code == 0 and len(explored(project)) == 2 and "hangs" not in output, output
    assert output.count("coverage") == 1 and "7 of 7 edges (4 only explored)" in output, output


def test_without_a_baseline_it_still_finds_branches(tmp_path):
    project = recorded(tmp_path)
    project.write("app.py", project.read("app.py").replace("langgraph.graph", "agno_port"))
    code, output = project.run(*EXPLORE)
    assert code == 0 and "7 of 7 edges (4 only explored)" in output, output
    assert project.run("check", "s").code == 0


def test_without_forks_each_variation_is_a_new_process(tmp_path, monkeypatch):
    project = recorded(tmp_path)
    with project._inside({}):
        trials = Trials([check(Path("s/one"))], [], workers=1)
        monkeypatch.setattr(process, "CAN_FORK", False)
        with trials.started() as first:
            assert first.is_whole and not first.differences and len(first.lead.calls) == 1


@pytest.mark.parametrize(("out", "cause"), [("s/one", "this is a scenario"), ("app.py", "not a folder")])
def test_a_wrong_folder_is_refused(tmp_path, out, cause):
    project = recorded(tmp_path)
    code, output = project.run("explore", "s", "--out", out)
    assert code == 2 and cause in output


def test_ctrl_c_keeps_what_was_found(tmp_path):
    project = recorded(tmp_path, ending='builder.add_node("idle", act(""))\ngraph = builder.compile()\n')
    start = "from harness import cli, report; import harness.report.progress; "
    start += "report.progress._SECONDS_IN_A_LOG = 0; cli.main()"
    with subprocess.Popen(
        [sys.executable, "-c", start, *EXPLORE], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    ) as command:
        assert any("7 of 7 edges" in line for line in command.stderr)
        command.send_signal(signal.SIGTERM)
        command.communicate()
    assert command.returncode == 128 + signal.SIGTERM and len(explored(project)) == 2


def test_a_branch_that_differs_in_every_run_is_listed(tmp_path):
    project = recorded(tmp_path, 'if name == "large": return {"done": os.urandom(8).hex()}')
    code, output = project.run(*EXPLORE)
    assert code == 0 and re.search(r"^varies .*\n.*\n  with: the input has amount", output, re.MULTILINE), (
        output
    )
