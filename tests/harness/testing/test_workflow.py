"""The workflow's own shell steps, with a simulated GitHub API on loopback."""

import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from tests import ROOT

TEXT = (ROOT / ".github/workflows/parity.yml").read_text(encoding="utf-8")
WORKFLOW = yaml.safe_load(TEXT)
STEPS = {step["name"]: step for job in WORKFLOW["jobs"].values() for step in job["steps"] if "run" in step}
MARK = STEPS["Comment"]["env"]["MARK"]
BOT = "github-actions[bot]"

needs_tools = pytest.mark.skipif(
    not all(map(shutil.which, ("bash", "curl", "git", "jq"))), reason="needs curl, git and jq"
)


def run_step(name, folder, **environ):
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", STEPS[name]["run"]]
    environ = {"PATH": os.environ["PATH"], "RUNNER_TEMP": str(folder)} | environ
    return subprocess.run(command, cwd=folder, env=environ, capture_output=True, text=True)


@pytest.fixture
def pull_request(tmp_path):
    """Its comments, and a function that runs the comment step on a report."""
    comments = []

    class Api(BaseHTTPRequestHandler):
        def answer(self):
            url = urlsplit(self.path)
            sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            if self.headers["Authorization"] != "Bearer token" or len(sent.get("body", "")) > 65_536:
                return self.send_error(403)
            reply = []
            match self.command, url.path.removeprefix("/repos/o/r/issues/").split("/"):
                case "GET", ["7", "comments"]:
                    size, page = (int(parse_qs(url.query)[name][0]) for name in ("per_page", "page"))
                    reply = comments[(page - 1) * size : page * size]
                case "POST", ["7", "comments"]:
                    comments.append({"id": len(comments), "user": {"login": BOT}, **sent})
                case "PATCH", ["comments", id]:
                    comments[int(id)].update(sent)
                case _:
                    return self.send_error(404)
            self.send_response(200)
            self.end_headers()
            return self.wfile.write(json.dumps(reply).encode())

        do_GET = do_POST = do_PATCH = answer

    def post(report, result="success", token="token"):
        (tmp_path / "report.md").unlink(missing_ok=True)
        if report is not None:
            (tmp_path / "report.md").write_text(report, encoding="utf-8")
        url = f"http://127.0.0.1:{server.server_port}"
        runner = {"GITHUB_API_URL": url, "GITHUB_SERVER_URL": url, "GITHUB_REPOSITORY": "o/r"}
        given = {"TOKEN": token, "NUMBER": "7", "COMMIT": "abc123", "RESULT": result, "MARK": MARK}
        assert given.keys() == STEPS["Comment"]["env"].keys()
        return run_step("Comment", tmp_path, GITHUB_RUN_ID="1", **runner, **given).returncode

    with HTTPServer(("127.0.0.1", 0), Api) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield comments, post
        server.shutdown()


def test_the_docs_give_this_repositorys_workflow():
    page = (ROOT / "docs/ci.md").read_text(encoding="utf-8")
    assert "(../.github/workflows/parity.yml)" in page
    assert "two places marked `yours`" in page and TEXT.count("# yours") == 2


def test_the_pull_requests_code_and_text_never_meet_a_token_that_writes():
    gate, comment = WORKFLOW["jobs"].values()
    assert "pull_request_target" not in TEXT and "secrets." not in TEXT
    assert (WORKFLOW["permissions"], gate["permissions"]) == ({}, {"contents": "read"})
    assert not any("checkout" in step.get("uses", "") for step in comment["steps"])
    assert "head.repo.full_name == github.repository" in comment["if"]
    assert [name for name, step in STEPS.items() if "${{" in step["run"]] == []
    assert all("!cancelled()" in part["if"] for part in (comment, *gate["steps"][-3:]))


@needs_tools
@pytest.mark.parametrize("code", [0, 1, 2, 3, 4])
def test_the_check_step_exits_as_the_command_does_and_mutes_the_runner_meanwhile(tmp_path, code):
    (tmp_path / "agno-port").write_text(f'#!/bin/sh\nprintf "%s\\n" "$@"\nexit {code}\n')
    (tmp_path / "agno-port").chmod(0o755)
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    done = run_step("Check", tmp_path, PATH=path, SCENARIOS="my scenarios", GITHUB_RUN_ID="1")

    command = ["report", "my scenarios", "--out", f"{tmp_path}/parity"]
    assert done.stdout.splitlines() == ["::stop-commands::parity-1", *command, "::parity-1::"]
    assert done.returncode == code
    assert not {"continue-on-error", "if"} & {*STEPS["Check"], *WORKFLOW["jobs"]["gate"]}


@needs_tools
def test_the_summary_is_the_report_or_says_that_there_is_none(tmp_path):
    summary = tmp_path / "summary"
    assert run_step("Summarise", tmp_path, GITHUB_STEP_SUMMARY=str(summary)).returncode == 0
    assert "No verdict" in summary.read_text()
    summary.unlink()
    (tmp_path / "parity/report.md").write_text("# 报告\n", encoding="utf-8")
    assert run_step("Summarise", tmp_path, GITHUB_STEP_SUMMARY=str(summary)).returncode == 0
    assert summary.read_text(encoding="utf-8") == "# 报告\n"


@needs_tools
def test_what_a_pull_request_changes_in_the_scenarios_is_posted_and_passes_the_gate(pull_request, tmp_path):
    repository, (comments, post) = tmp_path / "repository", pull_request

    def commit():
        author = ["-c", "user.name=Ann", "-c", "user.email=ann@example.com", "-c", "commit.gpgsign=false"]
        for arguments in (["init"], ["add", "."], [*author, "commit", "--allow-empty", "--message", "Edit"]):
            subprocess.run(["git", *arguments], cwd=repository, check=True, capture_output=True)

    repository.mkdir()
    commit()  # the base has no scenarios yet
    shutil.copytree(ROOT / "fixtures/support_desk/scenarios/no_handoff", repository / "my scenarios/退款")
    commit()
    (tmp_path / "agno-port").write_text(f'#!/bin/sh\nexec "{sys.executable}" -m harness "$@"\n')
    (tmp_path / "agno-port").chmod(0o755)
    given = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
    done = run_step("Diff", repository, RUNNER_TEMP=str(tmp_path), SCENARIOS="my scenarios", **given)

    assert done.returncode == 0 and done.stdout.startswith("::stop-commands::"), done.stderr
    shutil.copy(tmp_path / "parity/diff.md", tmp_path)
    assert post("# agno-port report\n") == 0
    assert comments[0]["body"].endswith("**1 added.**\n\n- added: 退款\n\n# agno-port report\n")


@needs_tools
def test_one_comment_is_kept_up_to_date_among_many(pull_request, tmp_path):
    comments, post = pull_request
    others = [("someone", f"{MARK} quoted"), *[(BOT, "another job's")] * 120]
    comments += [{"id": id, "user": {"login": who}, "body": body} for id, (who, body) in enumerate(others)]
    report = '差异 "$(touch ran)" `touch ran` \\(1) %s\r\n'

    assert (post("parity"), post(report, "failure")) == (0, 0)

    assert [comment["body"] for comment in comments[:-1]] == [body for _, body in others]
    assert comments[-1]["body"].endswith(report) and "abc123: [failure]" in comments[-1]["body"]
    assert not (tmp_path / "ran").exists()


@needs_tools
def test_a_long_report_is_cut_a_missing_one_replaces_a_pass_and_a_refusal_fails(pull_request):
    comments, post = pull_request
    assert post("字" * 70_000) == 0 and "cut short" in comments[0]["body"]
    assert post(None, "failure") == 0 and "字" not in comments[0]["body"]
    assert post("parity", token="expired") != 0 and len(comments) == 1
