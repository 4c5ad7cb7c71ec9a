import gzip
import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import requests

from harness.formats.trace import FileState
from harness.values.thaw import thaw
from tests import ROOT

COUNTER = """
    count = int(Path("count").read_text()) + 1
    Path("count").write_text(str(count))
    return count
"""


def test_the_overlay_behaves_as_the_real_file_system_does(tmp_path):
    command = [sys.executable, "-m", "tests.harness.isolation.operations", tmp_path, "40"]

    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert done.stdout == "40 agree\n", done.stderr


def test_a_replay_sees_its_own_changes_and_leaves_none(either_way, tmp_path):
    app, elsewhere = either_way, tmp_path / "elsewhere.txt"
    app.write("inbox/旧.txt", "first")
    body = f"""
        seen = [(path.name, path.read_text()) for path in Path("inbox").iterdir()]
        shutil.move("inbox/旧.txt", "done.txt")
        Path("out/deep").mkdir(parents=True)
        Path("out/deep/report.txt").write_text("report")
        Path({str(elsewhere)!r}).write_text("far")
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree("out", Path(folder, "copy"))
        return [seen, os.listdir("inbox"), Path("done.txt").read_text(), os.listdir("out/deep")]
    """
    assert app.recorded(body)[1:] == [[], "first", ["report.txt"]]
    app.write("inbox/later.txt", "a new customer")
    app.write("out/deep/report.txt", "edited by hand")
    elsewhere.write_text("edited too")

    assert app.has_parity() and elsewhere.read_text() == "edited too"


def test_a_port_that_deletes_everything_deletes_nothing(either_way):
    either_way.write("data/kept.txt", "kept")
    either_way.recorded("return os.listdir('data')")
    either_way.define("shutil.rmtree(os.getcwd()); os._exit(1)", name="port.py")

    code, output = either_way.check("--candidate", "port.py:graph")

    assert code == 1 and "exited with status 1" in output


def test_a_counter_replays_from_where_the_live_run_found_it_even_on_another_machine(app):
    app.write("count", "41")
    assert app.recorded(COUNTER) == 42
    app.write("count", "99")
    assert app.has_parity()

    (app.root / "count").unlink()
    app.root = Path(shutil.move(app.root, app.root.with_name("clone")))

    assert app.has_parity() and '"./count"' in app.stored()


def test_a_folder_that_the_run_wrote_to_need_not_exist(app):
    app.write("out/earlier.txt", "")
    app.recorded("return Path('out/report.txt').write_text('report')")
    shutil.rmtree(app.root / "out")

    assert app.has_parity()


def test_only_what_was_both_read_and_changed_is_stored(app):
    for name in ("memory.md", "audit.log", "prompt.txt", "report.txt", "old.tmp"):
        app.write(name, f"earlier {name}\n")
    body = """
        for name in ("audit.log", "memory.md"):
            with open(name, "a") as file:
                file.write("new line\\n")
        Path("report.txt").write_text("new report")
        os.remove("old.tmp")
        return [len(Path(name).read_text()) for name in ("memory.md", "prompt.txt", "report.txt")]
    """
    app.recorded(body)

    names = ("memory.md", "audit.log", "prompt.txt", "report.txt", "old.tmp")
    assert [name for name in names if f"earlier {name}" in app.stored()] == ["memory.md"]
    assert app.has_parity()


def test_what_a_tool_wrote_appears_when_the_tool_is_answered(app):
    before = """
        @tool
        def save(text: str) -> str:
            "Save it."
            Path("draft.txt").write_text(text)
            return "saved"
    """
    body = """
        seen = [os.path.exists("draft.txt")]
        for text in ("one", "two"):
            save.invoke({"text": text})
            seen.append(Path("draft.txt").read_text())
        return seen
    """
    assert app.recorded(body, before) == [False, "one", "two"]
    (app.root / "draft.txt").unlink()

    assert app.has_parity()


@pytest.mark.parametrize("charset", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_a_file_comes_back_byte_for_byte_and_without_its_secret(app, charset):
    key = "k3y" + "Zq81Lm0Pw7Xc"
    (app.root / "jar.txt").write_bytes(f"走势\r\n\r\nsession\t{key}\r\n".encode(charset))
    body = f"""
        lines = Path("jar.txt").read_bytes().decode({charset!r}).split("\\n")
        Path("jar.txt").write_text("")
        return [lines[:2], lines[2].split()[1] == os.environ["SHOP_TOKEN"]]
    """

    assert app.recorded(body, SHOP_TOKEN=key) == [["走势\r", "\r"], True]
    assert key not in app.stored().replace("\\u0000", "") and app.has_parity()


@pytest.mark.parametrize(
    ("content", "reason"),
    [(b"x" * (2**20 + 1), "it is over 1 MiB"), (gzip.compress(b"x"), "it is compressed")],
    ids=["large", "compressed"],
)
def test_a_file_that_cannot_be_stored_is_named_with_the_capture_that_helps(app, content, reason):
    (app.root / "big").write_bytes(content)
    app.define("size = len(Path('big').read_bytes()); Path('big').write_text(''); return size")

    output = app.run("record", "app.py:graph", "--out", "s", "--input", '{"notes": []}').output

    assert f"./big, which is not stored because {reason}" in output and "--capture app:work" in output
    assert len(app.stored()) < 5000 and app.check().code == 3


def test_the_trace_keeps_what_replayed_code_wrote_and_printed(app):
    app.write("audit.log", "earlier\n")
    app.write("old.tmp", "")
    before = """
        @tool
        def noisy() -> str:
            "It does not run in a replay."
            print("inside the tool")
            return str(Path("by_tool.txt").write_text("x"))
    """
    body = """
        print("买入", noisy.invoke({}))
        print("checked", file=open("audit.log", "a"))
        Path("draft").write_text("report"); os.replace("draft", "report.txt"); os.remove("old.tmp")
        with sqlite3.connect("shop.db") as db:
            db.execute("create table orders(item)")
            db.execute("insert into orders values (?)", ["tea"])
    """
    app.recorded(body, before)
    verdict = app.judge()

    written = app.trace().written
    assert written == verdict.reference.trace.written == verdict.candidate.written
    assert written.files == [
        FileState("./audit.log", "file", "checked\n", is_appended=True),
        FileState("./old.tmp", "absent"),
        FileState("./report.txt", "file", "report"),
    ]
    assert [(one.database, one.sql.split()[0], one.parameters) for one in written.statements] == [
        ("./shop.db", "create", None),
        ("./shop.db", "insert", ["tea"]),
        ("./shop.db", "COMMIT", None),
    ]
    assert written.printed == {"0/node#0": "买入 1\n"}


def test_a_write_that_gets_around_the_overlay_is_blocked(either_way):
    either_way.write("kept.txt", "kept")
    either_way.recorded("return 1")
    either_way.define("import posix\nwith contextlib.suppress(Exception): posix.unlink('kept.txt')\nreturn 1")

    code, output = either_way.check()

    assert code == 3 and "tried to change" in output and "kept.txt" in output


def test_every_round_of_a_report_starts_from_the_same_state(app):
    app.write("count", "41")
    before = """
        log = open("run.log", "a")
        db = sqlite3.connect("shop.db", check_same_thread=False)
        db.execute("pragma journal_mode = wal")
        db.execute("create table if not exists orders(item)")

        @functools.cache
        def audit():
            return sqlite3.connect("audit.db", isolation_level=None).execute("create table runs(n)")
    """
    body = """
        audit().execute("insert into runs values (1)")
        print("run", file=log, flush=True)
        db.execute("insert into orders values ('tea')"); db.commit()
        os.mkdir("once")
        count = int(Path("count").read_text()) + 1
        Path("count").write_text(str(count))
        return [count, Path("run.log").read_text(), db.execute("select count(*) from orders").fetchone()[0]]
    """
    assert app.recorded(body, before) == [42, "run\n", 1]
    unchanged = app.everything()

    code, output = app.report_briefly("s", "--out", str(app.root.parent / "report"))

    assert code == 0 and "not measured" not in output, output
    (result,) = json.loads((app.root.parent / "report/report.json").read_text(encoding="utf-8"))["scenarios"]
    assert result["measurement"]["candidate"]["latency"]["rounds"] >= 5
    assert app.everything() == unchanged


@pytest.mark.parametrize("earlier", [None, "old"])
def test_a_port_that_leaves_out_a_write_does_not_find_the_live_runs(app, earlier):
    if earlier:
        app.write("report", earlier)
    app.recorded("Path('report').write_text('new'); return Path('report').read_text()")
    app.define("return Path('report').read_text()", name="port.py")

    assert app.check("--candidate", "port.py:graph").code == 1


def test_a_log_that_is_opened_to_read_too_is_stored_only_if_it_is_read(app):
    for name in ("audit.log", "memory.md"):
        app.write(name, f"earlier {name}\n")
    body = """
        with open("audit.log", "a+") as log, open("memory.md", "a+") as memory:
            log.write("new"), memory.write("new"), memory.seek(0)
            return len(memory.read())
    """

    assert app.recorded(body) == 21 and app.has_parity()
    assert "earlier audit.log" not in app.stored()


KEY = "Zq81Lm0P" + "w7XcT5vB9nRe"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cookies.json", json.dumps({"sid": KEY, "lang": "kept"})),
        ("state.json", json.dumps({"cookies": [{"name": "sid", "value": KEY, "domain": "kept"}]})),
        ("cookie.txt", f"lang=kept; sid={KEY}"),
        ("users.csv", f'name,password\r\n"kept, Ann",{KEY}\r\nbob,letmein\r\n'),
    ],
)
def test_a_secret_goes_that_only_the_files_format_names(app, name, text):
    app.write(name, text)

    app.recorded(f"path = Path({name!r}); path.write_bytes(path.read_bytes())")

    assert KEY not in app.stored() and "letmein" not in app.stored() and "kept" in app.stored()
    assert app.has_parity()


def test_a_row_that_is_appended_loses_its_password(app):
    app.write("users.csv", "name,password\n")

    app.recorded("print('ann,hunter2', file=open('users.csv', 'a'))")

    assert "hunter2" not in app.stored() and "ann," in app.stored()


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_pickle_is_stored_only_if_it_has_no_secret(app, protocol):
    jar = requests.cookies.cookiejar_from_dict({"lang": "en", "sid": KEY})
    logins = [{"password": None}, {"password": "letmein"}]
    for name, value in {"jar": jar, "logins": logins, "plain": ["kept"]}.items():
        (app.root / name).write_bytes(pickle.dumps(value, protocol))
    body = """
        for path in map(Path, ["jar", "logins", "plain"]):
            path.write_bytes(pickle.dumps(pickle.loads(path.read_bytes())))
        sqlite3.connect("cache.db").execute("create table jars as select ?", [Path("jar").read_bytes()])
    """

    app.recorded(body, "import pickle")

    assert KEY not in app.stored() and "letmein" not in app.stored() and "kept" in app.stored()
    assert KEY.encode() not in thaw(app.trace().written.statements[0].parameters)[0]
    assert "./jar, which is not stored because it is a pickle with a secret" in app.stored()
