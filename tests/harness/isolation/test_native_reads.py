"""What `import`, native code and programs read of files that a replay has changed."""

import json

import pytest

from harness.isolation.supervisor import SWITCH
from tests.harness.isolation.test_processes import on_linux, with_library

C = """
    import ctypes
    libc = ctypes.CDLL(None)
    libc.fopen.restype = libc.opendir.restype = ctypes.c_void_p

    def first_line(name):
        if file := libc.fopen(name.encode(), b"r"):
            libc.fgets(line := ctypes.create_string_buffer(99), 99, ctypes.c_void_p(file))
            return line.value.decode()
"""
DUCKDB = "duckdb.sql(\"select n from read_csv('out.csv')\").fetchall()[0][0]"
READERS = {
    "duckdb": "duckdb.connect().read_csv('out.csv').fetchall()[0][0]",
    "pyarrow.csv": "pyarrow.csv.read_csv('out.csv')['n'][0].as_py()",
    "polars": "polars.scan_csv(Path('out.csv')).collect()['n'][0]",
}
IMPORTS = {
    "import": "importlib.import_module('made').N",
    "runpy": "runpy.run_path('made.py')['N']",
    "spec": "(spec := importlib.util.spec_from_file_location('made', 'made.py')).loader.exec_module("
    "module := importlib.util.module_from_spec(spec)) or module.N",
}


def writes_csv(n, reader):
    return f"Path('out.csv').write_text('n\\n{n}\\n'); return {reader}"


def port(app, body, before=""):
    app.define(body, before, name="port.py")
    return app.check("--candidate", "port.py:graph")


def reads_what_it_wrote(app, body, before, name):
    """`body` writes its argument to the file of that name, and reads it back."""
    assert str(app.recorded(body(41), before)) == "41"
    code, output = port(app, body(42), before)
    assert code == 1 and "42" in output, output
    app.write(name, app.read(name).replace("41", "43"))
    assert app.has_parity()
    (app.root / name).unlink()
    return app.has_parity()


@pytest.mark.parametrize("how", IMPORTS)
def test_an_import_gets_the_module_that_the_replay_wrote(either_way, how):
    def body(n):
        # The same size and time, so that the live run's bytecode would pass for this source's.
        write = f"Path('made.py').write_text('N = {n}'); os.utime('made.py', (1, 1))"
        return f"{write}; importlib.invalidate_caches(); return {IMPORTS[how]}"

    assert reads_what_it_wrote(either_way, body, "import importlib.util, runpy", "made.py")


def test_a_module_is_first_as_the_live_run_found_it_then_rewritten_then_gone(either_way):
    either_way.write("plugins/rate.py", "N = 1")
    body = """
        from plugins import rate
        seen = [rate.N]
        Path("plugins/rate.py").write_text("N = 22")
        seen.append(importlib.reload(rate).N)
        Path("plugins/new.py").write_text("")
        os.remove("plugins/rate.py")
        del sys.modules["plugins.rate"]
        return seen + [bool(importlib.util.find_spec(f"plugins.{name}")) for name in ("rate", "new")]
    """
    assert either_way.recorded(body, "import importlib.util") == [1, 22, False, True]
    either_way.write("plugins/rate.py", "N = 3")
    (either_way.root / "plugins/new.py").unlink()

    assert either_way.has_parity()


def test_a_port_imports_its_new_module_from_a_folder_that_the_live_run_listed(app):
    body = "Path('made.txt').touch(); return len(os.listdir()) > 0"
    app.recorded(body)
    app.write("helpers.py", "")

    assert port(app, body, "import helpers").code == 0


def test_a_module_that_is_edited_during_the_live_run_is_not_stored(app):
    app.write("rate.py", "N = 'first'")
    edit = "import posix; posix.write(posix.open('rate.py', os.O_WRONLY), b\"N = 'later'\")"
    app.define(f"if not IS_REPLAY:\n    {edit}\nreturn rate.N", "import rate")

    app.run("record", "app.py:graph", "--out", "s", "--input", '{"notes": []}')

    assert "later" in app.read("rate.py") and "./rate.py" not in app.stored()


@pytest.mark.parametrize("library", READERS)
def test_a_reader_that_is_given_a_path_gets_what_the_replay_wrote(either_way, library):
    pytest.importorskip(library)

    assert reads_what_it_wrote(
        either_way, lambda n: writes_csv(n, READERS[library]), f"import {library}", "out.csv"
    )


@on_linux
def test_a_statement_reads_what_the_replay_wrote(app):
    pytest.importorskip("duckdb")

    assert reads_what_it_wrote(app, lambda n: writes_csv(n, DUCKDB), "import duckdb", "out.csv")


@pytest.mark.parametrize("name", ["out.csv", "**/o*.csv"])
def test_without_the_kernel_a_statement_that_names_a_changed_file_is_blocked(app, name):
    pytest.importorskip("duckdb")
    app.environ = {SWITCH: "off"}
    app.write("out.csv", "n\n41\n")
    reader = DUCKDB.replace("out.csv", name)
    app.recorded(f"Path('other.txt').touch(); return {reader}", "import duckdb")

    code, output = port(app, writes_csv(42, reader), "import duckdb")

    assert code and "out.csv, which the run has changed" in output and "--capture" in output, output


@on_linux
def test_a_file_that_duckdb_read_after_an_append_is_stored(app):
    pytest.importorskip("duckdb")
    app.write("out.csv", "n\n41\n")
    assert app.recorded(f"print(42, file=open('out.csv', 'a')); return {DUCKDB}", "import duckdb") == 41
    (app.root / "out.csv").unlink()

    assert app.has_parity()


@on_linux
def test_c_reads_what_the_replay_wrote(app):
    assert reads_what_it_wrote(app, "Path('n').write_text('{}'); return first_line('n')".format, C, "n")


@on_linux
@pytest.mark.parametrize("change", ["Path('kept').write_text('wrong')", "os.remove('kept')"])
def test_c_sees_a_change_that_only_the_port_makes(app, change):
    app.write("kept", "right")
    app.recorded("return first_line('kept')", C)

    assert port(app, f"{change}; return first_line('kept')", C).code == 1


@on_linux
def test_a_program_sees_the_replays_files_folders_and_links(app):
    with_library(app)
    app.write("old", "")
    app.write("kept", "kept")
    code = """if True:
        import os
        print(os.path.exists("old"), os.access("old", os.R_OK))
        print(os.path.getsize("new/file"), os.listdir("new"))
        print(os.readlink("link"), open("link").read(), os.path.islink("link"))
        print(os.stat("../kept", dir_fd=os.open("new", os.O_RDONLY)).st_size)
    """
    body = f"""
        os.remove("old"), os.mkdir("new"), Path("new/file").write_text("12"), os.symlink("kept", "link")
        os.environ["PYTHONSAFEPATH"] = "1"
        return starter.run({code!r}).split()
    """
    seen = ["False", "False", "2", "['file']", "kept", "kept", "True", "4"]
    assert app.recorded(body, "import starter") == seen
    app.write("old", "")
    app.write("new/file", "edited")
    app.write("new/more", "")
    (app.root / "link").unlink()

    assert app.has_parity()


@on_linux
@pytest.mark.parametrize(
    ("call", "attempt"),
    [
        ("Path('data/more').touch(); libc.opendir(b'data')", "list"),
        ("os.remove('data/tool'); libc.opendir(b'data')", "list"),
        ("Path('data/tool').write_text('other'); libc.execv(b'data/tool', None)", "run"),
        ("os.mkdir('data/new'); libc.chdir(b'data/new')", "enter"),
    ],
)
def test_what_cannot_be_redirected_is_blocked(app, call, attempt):
    app.write("data/tool", "")
    app.recorded("libc.opendir(b'data')", C)

    code, output = port(app, call, C)

    assert code and f"tried to {attempt} {app.root}/data" in output and "--capture" in output, output


@on_linux
def test_timed_rounds_hold_reads_only_if_a_check_needed_it(app):
    app.recorded("Path('n').write_text('41'); return Path('n').read_text()", C)
    app.define("Path('n').write_text('41'); return first_line('n')", C, name="port.py")
    (app.root / "n").unlink()
    results = [app.result(), app.result("port.py:graph")]
    jobs = [side.job for result in results for side in (result.original.baseline, result.candidate)]
    assert [job.reads_natively for job in jobs] == [False, False, False, True]

    report = app.root.parent / "report"
    code, output = app.report_briefly("s", "--candidate", "port.py:graph", "--out", str(report))

    assert code == 0 and "not measured" not in output, output
    (result,) = json.loads((report / "report.json").read_text(encoding="utf-8"))["scenarios"]
    assert result["measurement"]["candidate"]["latency"]["rounds"] >= 5


def test_a_watched_reader_still_finds_the_apps_variables_and_can_be_pickled(either_way):
    pytest.importorskip("duckdb"), pytest.importorskip("pyarrow")
    body = """
        Path("other.txt").touch()
        prices = pyarrow.table({"n": [41]})
        found = [*duckdb.sql("select n from prices").fetchall()[0]]
        found += duckdb.connect().execute("select n from prices").fetchall()[0]
        return [*found, pickle.loads(pickle.dumps(pyarrow.csv.read_csv)) is pyarrow.csv.read_csv]
    """

    assert either_way.recorded(body, "import duckdb, pickle, pyarrow.csv") == [41, 41, True]
    assert either_way.has_parity()


HIDDEN = {
    "overwritten": "Path('n').write_text('{}'); n = first_line('n'); Path('n').write_text('41'); return n",
    "unsteady": "Path('n').write_bytes(b'{}\\0' + os.urandom(9)); return first_line('n')",
    "temporary": "(n := Path(tempfile.mkdtemp(), 'n')).write_text('{}'); return first_line(str(n))",
}


@on_linux
@pytest.mark.parametrize("name", HIDDEN)
def test_without_the_kernel_c_does_not_hide_a_wrong_file(app, name):
    app.environ = {SWITCH: "off"}
    app.recorded(HIDDEN[name].format(41), C)

    code, output = port(app, HIDDEN[name].format(42), C)

    assert code and ("42" if "temporary" in name else "native code (ctypes)") in output, output
    assert app.has_parity()


@on_linux
def test_without_the_kernel_a_port_may_write_the_same_versions_or_have_no_native_reader(app):
    app.environ = {SWITCH: "off"}
    body = "Path('n').write_text('{}'); Path('n').write_text('41')"
    body += "; print(os.urandom(9).hex(), file=open('log', 'a'))"
    app.recorded(body.format(40), C)

    assert port(app, body.format(40), C).code == 0
    code, output = port(app, body.format(39))
    assert code == 0, output
