import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.harness.project import Project

SCRIPT = """
from __future__ import annotations
from outside import ask, chain

def fetch():
    return ask("fetch")

class Feed:
    def read(self):
        return ask("read")

def node(state):
    return {"notes": [fetch(), Feed().read()]}

chain(node).compile().invoke({"notes": []})
"""

FRAMES = """
import pandas
from outside import ask, chain

def history():
    days = pandas.date_range("2024-05-01", periods=2, tz="America/New_York", name="Date")
    return pandas.DataFrame({"close": [1.5, float("nan")], "note": [ask("row"), "涨"]}, index=days)

def node(state):
    table = history()
    return {"notes": [table, table.to_csv(), float(table["close"].sum())]}

graph = chain(node)
"""


def options(*captures):
    return [word for capture in captures for word in ("--capture", capture)]


def test_captured_functions_are_answered_however_the_app_reaches_them(tmp_path):
    project = Project(tmp_path, "captures", "vendor")
    names = [f"vendor:{name}" for name in ("headline", "pages", "profile", "exhausted", "Client.get")]
    project.record("captures:graph", *options(f"{tmp_path}/vendor.py:price", *names), input={"notes": []})
    verdict = project.judge()

    assert verdict.status == "parity", verdict.finding
    assert len(project.live_calls()) == 8  # once each, while recording
    [facts] = verdict.candidate.result["notes"]
    assert facts["by_name"]["symbol"] == "NVDA" and facts["from_a_table"]["range"]["items"] == [1, 5]
    assert facts["awaited"].startswith("headline ") and facts["method"].startswith("get /a ")
    assert len(set(facts["pages"])) == 2 and len(set(facts["cached"])) == 1
    assert facts["error"][0].startswith("quota ") and facts["error"][1] == 0
    assert str(tmp_path) not in "".join(project.files().values())


def test_a_script_can_have_its_own_functions_captured(tmp_path):
    project = Project(tmp_path)
    project.write("run.py", SCRIPT)
    project.record("run.py", *options("run:fetch", "run.py:Feed.read"))

    assert project.judge().status == "parity"
    assert project.live_calls() == ["fetch", "read"]


def test_a_data_frame_comes_back_as_a_data_frame(tmp_path):
    pytest.importorskip("pandas")
    project = Project(tmp_path)
    project.write("frames.py", FRAMES)
    project.record("frames:graph", *options("frames:history"), input={"notes": []})

    assert project.live_calls() == ["row"]
    assert project.trace().result["notes"][2] == 1.5


REFUSED = """
import http.client, os, urllib.error, urllib.parse, urllib.request
from outside import chain

def node(state):
    # A call that gets neither a status nor an error.
    http.client.HTTPConnection(urllib.parse.urlsplit(os.environ["VENDOR"]).netloc).request("PUT", "/")
    try:
        return {"notes": [urllib.request.urlopen(os.environ["VENDOR"]).status]}
    except urllib.error.HTTPError:
        return {"notes": ["no data"]}

graph = chain(node)
"""


def test_a_swallowed_401_does_not_replace_a_good_recording(tmp_path):
    statuses = [200, 401]

    class Vendor(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(statuses.pop(0))
            self.end_headers()

    project = Project(tmp_path)
    project.write("app.py", REFUSED)
    with HTTPServer(("127.0.0.1", 0), Vendor) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        project.record("app:graph", input={"notes": []}, VENDOR=url)
        good = project.files()
        result = project.run("record", "s", VENDOR=url)
        server.shutdown()

    assert result.code == 2 and "failed: status 401" in result.output
    assert project.files() == good


LAZY_ANNOTATIONS = """
from langchain_core.tools import StructuredTool
from outside import chain

def fetch(name: Unimported) -> Unimported:
    return name * 2

def shout(text: Unimported, times: Unimported = 2):
    return text.upper() * times

tool = StructuredTool(name="shout", description="", func=shout, args_schema={"type": "object"})

def main() -> Unimported:
    def asks(state):
        return {"notes": [fetch("a"), tool.invoke({"text": "b"})]}
    return chain(asks).compile().invoke({"notes": []})
"""


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once before Python 3.14")
def test_an_annotation_may_name_what_only_a_type_checker_imports(tmp_path):
    project = Project(tmp_path)
    project.write("app.py", LAZY_ANNOTATIONS)
    project.record("app:main", "--capture", "app:fetch")

    assert [call.kind for call in project.calls()] == ["function", "tool"]
    assert project.judge().candidate.result["notes"] == ["aa", "BB"]
