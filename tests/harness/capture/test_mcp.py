"""MCP with the real `mcp` package and langchain-mcp-adapters, and a real server on stdio and on HTTP."""

import json
import shutil
import socket
import threading
from types import SimpleNamespace

import pytest
import uvicorn

from harness.secrets.server_settings import secrets_in
from tests.harness.apps import mcp_server
from tests.harness.project import Project

KEY, PASSWORD = "from-a-variable-5150", "hunter2pass"
SECRETS = (KEY, PASSWORD, "zq81-in-the-code", "token-in-the-code-77", "in-the-url-4471", "in-a-header-9902")


@pytest.fixture(scope="module")
def desk():
    """`requests` are all that arrive, and `heard` what its tools were asked."""
    desk = SimpleNamespace(requests=[], heard=[])
    app = mcp_server.build(desk.heard.append).streamable_http_app()

    async def counting(scope, receive, send):
        desk.requests.append(scope["type"])
        await app(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listening, socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        url, dead_url = (f"http://127.0.0.1:{one.getsockname()[1]}/mcp" for one in (listening, dead))
        database = f"postgresql://ada:{PASSWORD}@127.0.0.1/desk"
        desk.env = {"DESK_URL": url, "DEAD_URL": dead_url, "DESK_KEY": KEY, "DESK_DB": database}
        server = uvicorn.Server(uvicorn.Config(counting, log_config=None, ws="none"))
        thread = threading.Thread(target=server.run, args=[[listening]], daemon=True)
        thread.start()
        yield desk
        server.should_exit = True
        thread.join(10)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory, desk):
    project = Project(tmp_path_factory.mktemp("mcp"), "mcp_clients", "mcp_server")
    project.record("mcp_clients.py:factory", input={"notes": []}, **desk.env)
    return project


@pytest.fixture
def project(tmp_path, recorded, desk):
    shutil.copytree(recorded.root, tmp_path / "moved", ignore=shutil.ignore_patterns("__pycache__"))
    desk.heard.clear()
    return Project(tmp_path / "moved")


def edited(project, old, new):
    assert old in project.read("mcp_clients.py")
    return project.read("mcp_clients.py").replace(old, new)


def test_every_use_replays_in_another_folder_without_a_server_or_a_secret(project, desk, tmp_path):
    project.record("mcp_clients.py:everything", out="all", **desk.env)
    log, requests = project.read("server.log"), len(desk.requests)
    moved = Project(project.root.rename(tmp_path / "again"))
    verdict = moved.judge(scenario="all")

    assert verdict.status == "parity", verdict.finding
    assert log.count("started") == 1 and moved.read("server.log") == log
    assert not moved.written_in_replays("server.log") and len(desk.requests) == requests
    remote, program, kept_open, errors = verdict.candidate.result
    assert "buy low" in remote["notes"] and "Hello, Ada" in remote["notes"]
    assert "你好 " in json.dumps(kept_open, ensure_ascii=False) and "没有 such order" in str(remote)
    assert errors == ["FileNotFoundError", "ConnectError"]
    starts = ["1.0 of 2.0", "asking", "SLOW ", "FAST ", "agrees: True", "['--api-key', "]
    starts += ["Unknown resource", "Timed out", "Invalid structured content", "Connection closed"]
    assert [note[: len(start)] for note, start in zip(program["notes"], starts, strict=True)] == starts
    stored = "".join(moved.files("all").values())
    assert "'--mode', 'paper']" in stored and not [secret for secret in SECRETS if secret in stored]
    assert "--db-pass" in stored and "tiger" not in stored and "lion" not in stored


@pytest.mark.parametrize(
    ("old", "new", "path"),
    [
        ('{"word": "buy"}', '{"word": "sell"}', "word"),
        ("        price =", '        await tools["chart"].ainvoke({})\n        price =', "chart"),
        ('] + "?key', '] + "/other?key', "server.url"),
        (
            "    async def trade(state):",
            '    async def trade(state):\n        REMOTE["url"] += "&v=2"',
            "server.query",
        ),
        ("in-a-header-9902", "in-a-header-9903", "x-api-key"),
    ],
)
def test_a_port_that_asks_otherwise_diverges(recorded, desk, old, new, path):
    recorded.write(port := f"port_{path.replace('.', '_').replace('-', '_')}.py", edited(recorded, old, new))
    requests = len(desk.requests)
    verdict = recorded.judge(f"{port}:factory")

    assert verdict.status == "diverged" and path in str(verdict.finding), verdict.finding
    assert len(desk.requests) == requests


@pytest.mark.parametrize(
    ("old", "new", "heard"),
    [
        ("SUMMARY", "Conclusion", []),
        ('{"word": "buy"}', '{"word": "sell"}', ["shout sell"]),  # after a tool that is listed as read-only
    ],
)
def test_a_renewal_makes_only_the_changed_calls(project, desk, old, new, heard):
    requests = len(desk.requests)
    project.write("mcp_clients.py", edited(project, old, new))
    code, output = project.run("renew", "s", **desk.env)

    assert code == 0 and "1 renewed" in output, output
    assert desk.heard == heard and (heard or len(desk.requests) == requests)
    assert not [secret for secret in SECRETS if secret in "".join(project.files().values())]


def test_a_renewal_repeats_a_side_effect_at_another_address_only_if_asked(project, desk):
    project.write("mcp_clients.py", edited(project, "?key=in-the-url-4471", "?key=in-the-url-4471&v=2"))
    code, output = project.run("renew", "s", **desk.env)
    assert code == 3 and "--repeat" in output and "shout buy" not in desk.heard, output

    desk.heard.clear()
    code, output = project.run("renew", "s", "--repeat", **desk.env)
    assert code == 0 and desk.heard == ["quote NVDA", "shout buy"], output


def test_a_renewal_stops_before_a_call_that_may_depend_on_a_skipped_tool(project, desk):
    summary = '        return {"notes": ["SUMMARY"'
    project.write(
        "mcp_clients.py", edited(project, summary, f'        await tools["chart"].ainvoke({{}})\n{summary}')
    )
    code, output = project.run("renew", "s", **desk.env)

    assert code == 3 and "--repeat" in output and not desk.heard, output


@pytest.mark.parametrize(
    ("name", "value", "found"),
    [
        ("--token", "plain-words-here", ["plain-words-here"]),
        ("--header", "Authorization: Bearer abc-def-123", ["abc-def-123"]),
        ("", "postgresql://ada:s3cret-pw@db/desk", ["s3cret-pw"]),
        ("", "https://mcp.example/s/9f8e7d6c5b4a39281706/mcp", ["9f8e7d6c5b4a39281706"]),
        ("--config", '{"apiKey": "k-12345678"}', ["k-12345678"]),
        ("-p", "Tr0ub4dor&3", ["Tr0ub4dor&3"]),
        ("--key-file", "/etc/desk/key.pem", []),
        ("-y", "@modelcontextprotocol/server-filesystem@2025.8.21", []),
        ("--mode", "paper", []),
    ],
)
def test_the_secrets_in_a_servers_settings(name, value, found):
    assert secrets_in(name, value) == found
