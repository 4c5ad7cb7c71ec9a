"""Plain HTTP and raw SDK calls, recorded from loopback servers and replayed with the servers gone."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from fixtures import scripted_server
from harness.capture.http import bodies, messages
from harness.secrets.scrubber import Secrets
from tests.harness import web
from tests.harness.project import Project

KEY = "vendor-key-0123456789abcdef"
PASSWORD = "口令-pässword-0123456789"
CLIENTS = ["requests", "urllib", "httpx", "httpx2", "aiohttp", "curl"]

SMALL_APP = """
import contextlib, os, sys, httpx, requests
from langchain_core.tracers.langchain import wait_for_all_tracers
from outside import chain

SITE = os.environ["SITE"]

def app(query, body, lines):
    def fetch(state):
        with contextlib.suppress(Exception):
            requests.post(f"{SITE}/size?{query}", data=body, headers={"X-Run": str(os.getpid())})
        with contextlib.suppress(Exception), httpx.stream("GET", f"{SITE}/endless") as response:
            list(zip(range(lines), response.iter_lines()))
        return {"notes": [name for name in ("aiohttp", "curl_cffi") if name in sys.modules]}
    return chain(fetch).compile()

def main():
    result = app("a=1&b=2", '{"x": 1, "y": [2]}', 1).invoke({"notes": []})
    wait_for_all_tracers()
    return result

def respelled():
    return app("b=2&a=1", '{"y":[2],"x":1}', 1).invoke({"notes": []})

def other_body():
    return app("a=1&b=2", '{"x": 1.0, "y": [2]}', 1).invoke({"notes": []})

def reads_on():
    return app("a=1&b=2", '{"x": 1, "y": [2]}', 10_000).invoke({"notes": []})
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    for library in ("aiohttp", "curl_cffi", "openai"):
        pytest.importorskip(library)
    project = Project(tmp_path_factory.mktemp("http"), "clients")
    with web.serve() as site, scripted_server.serve(lambda _: scripted_server.Reply("word " * 20)) as url:
        environ = {"SITE": site.url, "DEAD": site.dead_url, "VENDOR_API_KEY": KEY}
        environ |= {"VENDOR_PASSWORD": PASSWORD}
        environ |= {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": scripted_server.API_KEY}
        alone = subprocess.run(
            [sys.executable, "clients.py"], cwd=project.root, env=environ, capture_output=True, check=False
        )
        assert alone.returncode == 0, alone.stderr.decode()
        project.record("clients:graph", input={"notes": []}, **environ)
    return SimpleNamespace(project=project, alone=json.loads(alone.stdout), verdict=project.judge())


def facts_of(result):
    return {name: facts for note in result["notes"] for name, facts in note.items()}


def test_the_app_sees_the_same_by_itself_while_recorded_and_in_a_replay(run):
    assert run.verdict.status == "parity", run.verdict.finding
    assert facts_of(run.project.trace().result) == facts_of(run.alone)
    assert facts_of(run.verdict.candidate.result) == facts_of(run.alone)


@pytest.mark.parametrize("client", CLIENTS)
def test_streams_redirects_and_errors_replay(run, client):
    facts = facts_of(run.verdict.candidate.result)[client]

    assert "贵州茅台" in str(facts["quote"])
    assert facts["moved"][:2] == ["涨停", "/gbk"]
    assert len(facts["events"]) == 2 and "one" in facts["events"][0] and "two" in facts["events"][1]
    assert all("vu" in head and "caf" in head for head in facts["accented"])
    assert "tick" in facts["endless"]
    assert all(facts[name] not in (None, "ReplayError") for name in ("dead", "broken", "missing"))


def test_the_recording_is_readable_and_holds_no_credential(run):
    files = run.project.files()

    assert sorted(files) == ["recording.json", "scenario.toml", "trace.json"]
    assert all(
        text in files["recording.json"] for text in ("贵州茅台", "涨停", "压缩", "voilà", "bad key <secret")
    )
    for secret in (KEY, "ssword-0123456789", web.COOKIE, web.ISSUED_TOKEN, scripted_server.API_KEY):
        assert secret not in "".join(files.values())


def test_calls_are_placed_in_their_nodes_and_stored_once(run):
    calls = run.project.calls()

    assert [call.kind for call in calls if call.place.node == "by_tool"] == ["tool"]
    from_threads = [call for call in calls if call.request.get("body", "").startswith("x")]
    assert len(from_threads) == 15 and {call.place.node for call in from_threads} == {"by_requests"}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("small"))
    project.write("small.py", SMALL_APP)
    with web.serve() as site:
        tracing = {"LANGSMITH_TRACING": "true", "LANGSMITH_ENDPOINT": site.url, "LANGSMITH_API_KEY": KEY}
        project.record("small:main", SITE=site.url, **tracing)
    assert any(path.startswith("/runs") for path in site.heard)
    return project


def test_tracing_uploads_are_not_the_apps_calls(small):
    assert [call.request["url"].rpartition("/")[2] for call in small.calls()] == ["size", "endless"]


def test_headers_and_spelling_are_no_part_of_a_request(small):
    verdict = small.judge("small:respelled")

    assert verdict.status == "parity", verdict.finding
    assert verdict.candidate.result["notes"] == []  # no client is imported that the app does not use


def test_another_body_fails_though_the_app_swallows_the_error(small):
    verdict = small.judge("small:other_body")

    assert (verdict.status, verdict.finding.path) == ("diverged", "request.json.x")


def test_reading_further_than_the_live_run_did_fails(small):
    verdict = small.judge("small:reads_on")

    assert verdict.status == "diverged" and "did not wait for the end" in verdict.finding.summary


@pytest.mark.parametrize("body", [b"", "\ufeff你好\r\n".encode(), "涨".encode("gbk"), web.BINARY])
def test_a_body_comes_back_byte_for_byte_in_its_pieces(body):
    pieces = [piece for piece in (body[:1], body[1:]) if piece]
    stored = json.loads(json.dumps(bodies.store(pieces, "text/plain; charset=no-such", "gzip")))

    assert bodies.rebuild(stored, is_whole=True) == pieces


@pytest.mark.parametrize(
    ("stored", "sent"),
    [
        ({"reason": "é", "headers": ["a: Ã©"]}, b"\xe9\r\na: \xc3\xa9"),
        ({"reason": "é", "headers": ["a: é"], "url": "http://h/"}, b"\xc3\xa9\r\na: \xe9"),
        ({"reason": "", "headers": ["a: 口"]}, "\r\na: 口".encode()),
    ],
    ids=["earlier release", "earlier release with aiohttp", "secret filled in"],
)
def test_a_head_stored_without_charsets_comes_back_as_sent(stored, sent):
    head = messages.Head.rebuilt({"status": 200, "version": "HTTP/1.1"} | stored)

    assert head.as_sent() == b"HTTP/1.1 200 " + sent + b"\r\n\r\n"


@pytest.mark.parametrize(
    "urls",
    [
        ("http://h/?q=%D5%C7", "http://h/?q=%B5%F8"),
        ("http://h/?q=1&q=2", "http://h/?q=2&q=1"),
        ("http://h/a%2Fb", "http://h/a/b"),
        ("http://h:81/", "http://h/"),
    ],
)
def test_urls_that_may_mean_something_else_stay_apart(urls):
    one, other = (messages.describe("GET", url, "", b"", Secrets({})) for url in urls)

    assert one != other
