"""What `--context` and `--config` make of a scenario's config. test_served.py runs a graph with one."""

import pytest

from harness.check import record
from harness.errors import BadInput
from tests.harness.project import Project

OLD = {"recursion_limit": 5, "context": {"user": "old"}}
NEW = {"context": {"user": "甲"}}
CONTEXT, CONFIG = ("--context", '{"user": "甲"}'), ("--config", '{"tags": []}')


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.write("s/scenario.toml", 'target = "a:b"\n[config]\nrecursion_limit = 5\ncontext.user = "old"\n')
    project.write("context.json", '\ufeff{"user": "甲"}\r\n')
    return project


@pytest.mark.parametrize(
    ("arguments", "config"),
    [
        (["a:b", "--out", "s", *CONTEXT], NEW),
        (["a:b", "--out", "s", *CONFIG, "--context", "@context.json"], {"tags": []} | NEW),
        (["a:b", "--out", "s", "--context", "{}"], {"context": {}}),
        (["s", *CONTEXT], OLD | NEW),
        (["s", *CONFIG], {"tags": [], "context": OLD["context"]}),
        (["s"], None),
    ],
)
def test_the_context_is_kept_in_the_config(project, monkeypatch, arguments, config):
    def stop_before_the_run(folder, changes, **options):
        given.append(changes.get("config"))
        raise BadInput("stopped")

    given = []
    monkeypatch.setattr(record, "record", stop_before_the_run)
    project.run("record", *arguments)

    assert given == [config]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--context", "null"], "--context: expected a JSON object"),
        ([*CONTEXT, "--config", '{"context": {}}'], "not both"),
    ],
)
def test_a_wrong_context_is_refused(project, options, message):
    code, output = project.run("record", "s", *options)

    assert code == 2 and message in output
