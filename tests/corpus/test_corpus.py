"""Each app is recorded once, and then checked both with a baseline and against the recorded trace."""

import importlib
import pkgutil
from pathlib import Path

import pytest

from tests.corpus.app import App
from tests.harness import web
from tests.harness.project import Project

APPS = {
    f"{topic.name}.{name}": app
    for topic in pkgutil.iter_modules([str(Path(__file__).parent)])
    if not topic.name.startswith("test_")
    for name, app in vars(importlib.import_module(f"tests.corpus.{topic.name}")).items()
    if isinstance(app, App)
}
ON_OUR_ENGINE = "import agno_port\nagno_port.takeover()\n"
AGAINST_RECORDED = ("--against", "recorded")


def ports(kind):
    return [(name, edit) for name, app in APPS.items() for edit in getattr(app, kind)]


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    projects = {}

    def recorded(name):
        app = APPS[name]
        for library in app.needs:
            pytest.importorskip(library)
        if name not in projects:
            project = Project(tmp_path_factory.mktemp("corpus"), preloads_live=False)
            with web.serve() as site:
                project.texts = app.texts(site.url, site.dead_url)
                for file, text in project.texts.items():
                    project.write(file, text)
                project.record(f"app.py:{app.target}", *app.options, input={"q": "hi"}, **app.environ)
            projects[name] = project
        return projects[name]

    return recorded


def check_port(project, name, edit_name, edit, *options):
    """The port is a copy of the app in a folder of its own."""
    assert project.texts[edit.file].count(edit.old) == 1
    for file, text in project.texts.items():
        text = text.replace(edit.old, edit.new) if file == edit.file else text
        project.write(f"{edit_name}/{file}", ON_OUR_ENGINE * (file == "app.py") + text)
    target = APPS[name].port or f"app.py:{APPS[name].target}"
    return project.check_with_one_baseline("s", "--candidate", f"{edit_name}/{target}", *options)


@pytest.mark.sampled
@pytest.mark.parametrize("name", APPS)
def test_an_unchanged_app_has_parity_with_no_rule(recorded, name):
    for options in ((), AGAINST_RECORDED):
        code, output = recorded(name).check_with_one_baseline("s", *options)
        assert code == 0, output


@pytest.mark.parametrize("name", [name for name, app in APPS.items() if app.port])
def test_a_faithful_port_by_hand_has_parity(recorded, name):
    for options in ((), AGAINST_RECORDED):
        code, output = recorded(name).check_with_one_baseline("s", "--candidate", APPS[name].port, *options)
        assert code == 0, output


@pytest.mark.sampled
@pytest.mark.parametrize(("name", "port"), ports("harmless"))
def test_a_harmless_port_has_parity(recorded, name, port):
    edit = APPS[name].harmless[port]
    for options in ((),) if edit.needs_baseline else ((), AGAINST_RECORDED):
        code, output = check_port(recorded(name), name, port, edit, *options)
        assert code == 0, output


@pytest.mark.parametrize(("name", "port"), ports("wrong"))
def test_a_wrong_port_has_no_parity_and_is_told_why(recorded, name, port):
    edit = APPS[name].wrong[port]
    assert edit.says, "any failure would do"
    for options in ((),) if edit.needs_baseline else ((), AGAINST_RECORDED):
        code, output = check_port(recorded(name), name, port, edit, *options)
        assert code in (1, 3) and edit.says in output, output
    assert not [one.fault for one in recorded(name).originals.values() if one.fault]  # or any port would fail
