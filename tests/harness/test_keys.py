"""No key is stored or printed, and an expired one destroys nothing."""

import json

import pytest

from tests.harness.project import Project

VENDOR_KEY = "made/up+vendor=key"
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
    options = ["--config", json.dumps({"configurable": configurable}), "--origin", f"with {VENDOR_KEY}"]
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
