"""`diff`: which recordings are the same, and how a change reads."""

import json
import re
import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from fixtures import scripted_server
from fixtures.scripted_server import Reply
from tests import ROOT
from tests.gold import assert_gold
from tests.harness.project import Project

GOLD = Path(__file__).with_name("gold")
FORMAT_1 = ROOT / "fixtures/trading_desk/scenarios/local_model"
MARKUP = "@ann #1 <img src=x> [a](http://b.example) | `` ` \\| **c** </del>\n# d \x1b[31m"


def answer(request):
    is_brief = "简要" in request["messages"][0]["content"]
    return Reply("We have refunded it today." if is_brief else "We have refunded order A-17 in full today.")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """The scenarios `first` and `again` of one app, and `edited`."""
    project = Project(tmp_path_factory.mktemp("reviewed"), "reviewed")
    source = project.read("reviewed.py")
    edited = source.replace("简要", "详细").replace("IS_CHECKED = False", "IS_CHECKED = True")
    for name, text in (("first", source), ("again", source), ("edited", edited)):
        project.write("reviewed.py", text)
        with scripted_server.serve(answer) as url:
            keys = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": scripted_server.API_KEY}
            project.record("reviewed.py:graph", input={"messages": [["user", "退款"]]}, out=name, **keys)
    return project.root


@pytest.fixture
def project(tmp_path, recorded):
    """Copies without their app, which `diff` does not need."""
    for name in ("first", "again", "edited"):
        shutil.copytree(recorded / name, tmp_path / name)
    return Project(tmp_path)


def replace(project, name, old, new):
    assert old in project.read(name)
    project.write(name, project.read(name).replace(old, new))


def test_two_recordings_of_an_unchanged_app_are_the_same(project):
    assert project.files("first")["trace.json"].count("\n") > 100 and project.files("first") != project.files(
        "again"
    )
    assert project.run("diff", "first", "again") == (0, "1 same; exit 0\n")


def test_changed_added_and_removed_scenarios(project):
    sides = {
        "old": {"退款": "first", "other/refund": "first", "kept": "first", "gone": "first"},
        "new": {"退款": "edited", "other/refund": "edited", "kept": "again", "fresh": "again"},
    }
    for side, scenarios in sides.items():
        for name, source in scenarios.items():
            shutil.copytree(project.root / source, project.root / side / name)
    code, output = project.run("diff", "old", "new", "--markdown", "out/diff.md")

    assert code == 1
    assert_gold(output, GOLD / "diff.txt")
    assert_gold(project.read("out/diff.md"), GOLD / "diff.md")
    assert_gold(project.run("diff", "first", "edited", "--all").output, GOLD / "diff_all.txt")


@pytest.mark.parametrize(
    ("file", "old", "new", "shown"),
    [
        ("recording.json", "1250", "1251", "[-1250-]{+1251+}"),
        ("recording.json", "1250", '"1250"', '{+"+}1250{+"+}'),
        ("recording.json", "Ticket ", "Ticket  ", "{+ +}"),
        ("trace.json", "12:00:00", "12:00:01", "[-00-]{+01+}"),  # a time that no run read from the clock
        ("trace.json", '"cents"', '"pence"', "pence"),
        ("scenario.toml", "version = 1", 'version = 1\nenv = { MODE = "test" }', "settings.env.MODE"),
    ],
)
def test_a_small_change_is_found(project, file, old, new, shown):
    replace(project, f"again/{file}", old, new)
    code, output = project.run("diff", "first", "again")

    assert code == 1 and shown in output, output


def test_an_id_that_is_linked_otherwise_is_a_change(project):
    ticket = re.search(r"Ticket ([\w-]+)", project.read("again/recording.json"))[1]
    replace(project, "again/recording.json", ticket, ticket[:-12] + "0" * 12)

    assert project.run("diff", "first", "again").code == 1


def test_a_rule_hides_a_change_only_if_both_sides_have_it(project):
    rule = '\n[[rules]]\npath = "ticket.due"\nignore = true\n'
    replace(project, "again/trace.json", "12:00:00", "12:00:01")
    project.write("again/scenario.toml", project.read("again/scenario.toml") + rule)
    assert "[-00-]{+01+}" in project.run("diff", "first", "again").output

    project.write("first/scenario.toml", project.read("first/scenario.toml") + rule)
    code, output = project.run("diff", "first", "again")
    assert code == 0 and "rules hide a difference" in output, output


def test_format_1_is_compared_also_as_windows_saves_it(project):
    for path in FORMAT_1.iterdir():
        project.write(f"saved/{path.name}", "\ufeff" + path.read_text(encoding="utf-8").replace("\n", "\r\n"))
    assert project.run("diff", str(FORMAT_1), "saved").code == 0

    replace(project, "saved/recording.json", "too timid", "too bold")
    code, output = project.run("diff", str(FORMAT_1), "saved")
    assert code == 1 and "order is too [-timid-]{+bold+}." in output, output


def test_the_apps_text_stays_text(project):
    replace(project, "again/recording.json", "Ticket", json.dumps(MARKUP)[1:-1])
    name = "@ann [x](y) _a_"
    for side, source in (("old", "first"), ("new", "again")):
        shutil.copytree(project.root / source, project.root / side / name)
    code, output = project.run("diff", "old", "new", "--markdown", "diff.md")

    assert code == 1 and "\x1b" not in output
    tokens = MarkdownIt("commonmark").enable("table").parse(project.read("diff.md"))
    inline = [child for token in tokens for child in token.children or ()]
    assert {one.content for one in inline if one.type == "html_inline"} == {
        "<del>",
        "</del>",
        "<ins>",
        "</ins>",
    }
    assert not {one.type for one in inline} & {"link_open", "image", "em_open"}
    assert "@ann" not in "".join(one.content for one in inline if one.type == "text")
    assert any(
        one.content.startswith(MARKUP.partition("\n")[0]) for one in inline if one.type == "code_inline"
    )


def test_many_changes_fit_a_screen_and_a_comment(project):
    for number in range(40):
        for side in ("old", "new"):
            shutil.copytree(project.root / "first", project.root / side / str(number))
        variables = "".join(f'V{at} = "{f"word{number}x{at} " * 50}"\n' for at in range(20))
        name = f"new/{number}/scenario.toml"
        project.write(name, f"{project.read(name)}\n[env]\n{variables}")
    code, output = project.run("diff", "old", "new", "--markdown", "diff.md")

    assert code == 1 and len(output.splitlines()) <= 50 and "more changes" in output, output
    assert len(project.read("diff.md")) <= 30_000 and "**40 changed.**" in project.read("diff.md")


def test_scenarios_that_repeat_an_edit_leave_room_for_another(project):
    for name in "abcdefghz":
        shutil.copytree(project.root / "first", project.root / "old" / name)
        shutil.copytree(project.root / "again", project.root / "new" / name)
        replace(project, f"new/{name}/recording.json", "Ticket", "Case" if name == "z" else "Request")
    output = project.run("diff", "old", "new").output

    assert output.count("{+Request+}") == output.count("{+Case+}") == 1, output


def test_bad_input_is_never_the_same(project):
    project.write("notes.md", "mine")
    project.write("edited/trace.json", "{")
    for arguments, reason in [
        (["first", "missing"], "no such file or folder"),
        (["first", "."], "two scenarios or two folders"),
        (["edited", "edited"], "unreadable"),
        (["first", "again", "--markdown", "notes.md"], "not written by agno-port"),
    ]:
        code, output = project.run("diff", *arguments)
        assert code == 2 and reason in output, output
    assert project.read("notes.md") == "mine"
