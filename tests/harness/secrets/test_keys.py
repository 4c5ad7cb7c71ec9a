"""No key is stored or printed, and an expired one destroys nothing."""

import base64
import json
import re

import pytest

from harness.check.verdict import Status
from tests.harness.project import Project

VENDOR_KEY = "made/up+vendor=key"
MODEL_KEY = "literal-model-key-in-source"
EMPTY = {"notes": []}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, "keyed")


def test_no_key_reaches_a_file_and_the_replay_needs_none(project):
    configurable = {
        "api_key": "typed-into-config",
        "github_token": "0123456789abcdefABCDEF",
        "database": "postgres://app:typed-db-password@db/main",
        "token": "ethereum",
    }
    project.write("s/scenario.toml", 'target = "x"\n[env]\nSORT_KEY = "date"\n')
    origin = f"with {VENDOR_KEY} and {MODEL_KEY}"  # only the run shows the second to be a key
    options = ["--config", json.dumps({"configurable": configurable}), "--origin", origin]
    recorded = project.record("keyed:graph", *options, input=EMPTY, VENDOR_API_KEY=VENDOR_KEY)
    checked = project.run("check", "s")

    assert checked.code == 0, checked.output
    everything = "".join([*project.files().values(), recorded.output, checked.output])
    keys = ["vendor=key", "vendor%3Dkey", "literal-model", "literalUrlKey", "literal-db", "typed-", "ABCDEF"]
    assert [key for key in keys if key in everything] == []
    assert "postgres://app:<secret:AGNO_PORT_DATABASE>@db/main" in project.files()["scenario.toml"]
    assert '"ethereum"' in project.files()["scenario.toml"]

    again = project.run("record", "s", VENDOR_API_KEY=VENDOR_KEY)
    assert again.code == 2 and "set AGNO_PORT_" in again.output


@pytest.mark.parametrize("target", ["raising", "swallowing", "swallowing_in_a_tool"])
def test_an_expired_key_does_not_replace_a_good_recording(project, target):
    project.record(f"keyed:{target}", input=EMPTY, VENDOR_API_KEY=VENDOR_KEY)
    before = project.files()
    result = project.run("record", "s", VENDOR_API_KEY=VENDOR_KEY, EXPIRED="1")

    assert result.code == 2 and "401" in result.output and "--force" in result.output
    assert "literal-model" not in result.output
    assert project.files() == before

    if target == "raising":
        assert project.run("record", "s", "--force", VENDOR_API_KEY=VENDOR_KEY, EXPIRED="1").code == 0
        assert project.trace().error["raises"] == "PermissionError"
    if target == "swallowing":  # the failure that it always has needs no flag
        assert project.run("record", "s", VENDOR_API_KEY=VENDOR_KEY).code == 0


def hand_out_keys(project, tail):
    project.write("late.env", f"LATE_API_KEY=lateValue0123456789{tail}\r\n")
    project.write(".env", f"UNSET_TOKEN=unsetValue0123456789{tail}\n")
    project.write("key.txt", f"fileValue0123456789{tail}")


@pytest.fixture(scope="module")
def leaky(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("leaky"), "leaky")
    project.write("s/scenario.toml", "target = 'x'\nsecrets = ['customer (C-\\d+)']\n")
    hand_out_keys(project, "wxyz")
    project.record("leaky:graph", input=EMPTY)
    return project


def test_no_copy_of_a_key_is_stored_however_it_came_or_went(leaky):
    stored = "".join(leaky.files().values())
    for _ in range(2):  # Basic authentication inside bytes is encoded twice
        runs = re.findall(r"[A-Za-z0-9+/]{16,}={0,2}", stored)
        stored += " ".join(str(base64.b64decode(run + "==")) for run in runs if len(run.rstrip("=")) % 4 != 1)
    stored += "".join(chunk["message"]["content"] for chunk in leaky.calls()[1].chunks)

    assert re.findall(r"Value|wxyz|lateVa|known0|90210|chosen-by", stored) == []
    assert "app:<secret:LATE_API_KEY>" in stored and "<secret:LATE_API_KEY masked>" in stored


def test_it_replays_under_longer_keys_from_the_same_files(leaky):
    hand_out_keys(leaky, "-another-and-longer")
    verdict = leaky.judge()

    assert verdict.status is Status.PARITY, verdict.finding


def test_a_crash_shows_no_key_that_only_the_child_knew(leaky):
    crash = 'print(LATE, os.environ["LITERAL_API_KEY"], "customer C-90210", flush=True)\nos._exit(3)'
    leaky.write("crash.py", leaky.read("leaky.py").replace("graph = chain(leaks)", crash))
    summary = leaky.judge("crash.py:graph").finding.summary

    assert re.search(r"status 3\n<secret:LATE_API_KEY> <secret #\w+> customer <secret #\w+>$", summary)


def test_a_port_that_puts_another_value_into_a_password_field_diverges(leaky):
    hand_out_keys(leaky, "wxyz")
    leaky.write("port.py", leaky.read("leaky.py").replace("chosen-by-app", "chosen-by-port"))
    result = leaky.run("check", "s", "--candidate", "port.py:graph")

    assert result.code == 1 and "password" in result.output and "chosen-by" not in result.output
