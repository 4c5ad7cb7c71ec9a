"""Native code, child processes and programs, against a server and files of the test's own."""

import os
import socket
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from harness.isolation.supervisor import SWITCH
from tests import ROOT
from tests.harness import web

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux confines a replay")

CHILDREN = """
    import multiprocessing, urllib.request
    from concurrent.futures import ProcessPoolExecutor

    def in_child(function, *arguments):
        with ProcessPoolExecutor(1, multiprocessing.get_context({method!r})) as pool:
            return pool.submit(function, *arguments).result()

    def post(url):
        with contextlib.suppress(Exception):
            urllib.request.urlopen(url + "/size", b"").close()
"""
LIBRARY = """
import subprocess, sys

def run(code):
    return subprocess.run([sys.executable, "-S", "-c", code], capture_output=True, text=True).stdout
"""
NATIVE = """
    import ctypes, socket, struct
    libc = ctypes.CDLL(None)

    def address(port):
        return struct.pack("=H", socket.AF_INET) + port.to_bytes(2) + bytes([127, 0, 0, 1]) + bytes(8)
"""


@pytest.fixture(scope="module")
def site():
    with web.serve() as site:
        site.address = f"http://127.0.0.1:{site.server_port}"
        yield site


def with_library(app):
    """It is installed for the user, so it is none of the app's own code."""
    base = app.root.parents[1] / "isolation-user"
    packages = Path(sysconfig.get_path("purelib", "posix_user", {"userbase": str(base)}))
    packages.mkdir(parents=True, exist_ok=True)
    (packages / "starter.py").write_text(LIBRARY)
    app.environ = app.environ | {"PYTHONUSERBASE": str(base), "PYTHONPATH": str(packages)}


def blocked_in(app, body, before=""):
    """What the check says of an app that does this only in a replay, and swallows any error."""
    app.recorded("return 1", before)
    app.define(f"with contextlib.suppress(Exception):\n    {body}\nreturn 1", before)
    code, output = app.check()
    assert code == 3 and "--capture app:" in output, output
    return output


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_python_child_shares_the_replays_files_and_reaches_no_server(either_way, site, method):
    app, before = either_way, CHILDREN.format(method=method)
    body = "in_child(Path('made.txt').write_text, 'by the child'); return Path('made.txt').read_text()"
    assert app.recorded(body, before) == "by the child"
    app.write("made.txt", "edited")
    assert app.has_parity()

    app.define(f"in_child(post, {site.address!r})\nreturn 'by the child'", before)
    code, output = app.check()

    assert code == 3 and "in a child process" in output and "--capture app:in_child" in output, output
    assert not site.heard


def test_pipes_socket_pairs_and_a_manager_keep_working(either_way):
    body = """
        import asyncio, multiprocessing, platform, socket
        one, other = socket.socketpair()
        socket.send_fds(one, [b"pair"], [1])
        open(os.devnull, "w").close(), open("/dev/stderr", "a").close()
        with multiprocessing.get_context("fork").Manager() as manager:
            shared = manager.list([1])[0]
        eval(compile("__import__('uuid').uuid1()", "<a library>", "eval"), {})
        multiprocessing.Lock(), platform.processor(), socket.getaddrinfo("localhost", 80)
        return [other.recv(4).decode(), shared, asyncio.run(asyncio.to_thread(int))]
    """

    assert either_way.recorded(body) == ["pair", 1, 0] and either_way.has_parity()


def test_uvloop_reaches_no_server(either_way, site):
    pytest.importorskip("uvloop")
    before = f"import asyncio, uvloop\nasync def ask(): await asyncio.open_connection(*{site.server_address})"

    assert f"reach 127.0.0.1:{site.server_port}" in blocked_in(either_way, "uvloop.run(ask())", before)


@on_linux
def test_a_librarys_program_runs_only_if_the_kernel_confines_it(app, site):
    with_library(app)
    assert app.recorded("return starter.run('print(1)')", "import starter") == "1\n" and app.has_parity()
    assert "which nothing here can confine" in app.run("check", "s", **{SWITCH: "off"}).output

    code = f"import urllib.request; urllib.request.urlopen('{site.address}/size')"
    output = blocked_in(app, f"starter.run({code!r})", "import starter")

    assert f"reach 127.0.0.1:{site.server_port} in a child process" in output and not site.heard


@on_linux
@pytest.mark.parametrize(
    ("call", "attempt"),
    [
        ("libc.creat(b'kept.txt', 0o600)", "change"),
        ("libc.unlink(b'kept.txt')", "change"),
        ("libc.rename(b'kept.txt', tempfile.mktemp().encode())", "change"),
        ("libc.chmod(b'kept.txt', 0)", "change"),
        ("libc.truncate(b'kept.txt', 0)", "change"),
        ("libc.connect(libc.socket(2, 1, 0), address(PORT), 16)", "reach 127.0.0.1"),
        ("libc.sendto(libc.socket(2, 2, 0), b'x', 1, 0, address(PORT), 16)", "reach 127.0.0.1"),
        ("libc.connect(libc.socket(1, 1, 0), b'\\1\\0server', 8)", "reach server"),
    ],
)
def test_native_code_gets_nothing_past_the_kernel(app, call, attempt, monkeypatch):
    app.write("kept.txt", "kept")
    monkeypatch.chdir(app.root)
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server("server", family=socket.AF_UNIX) as unix,
    ):
        udp.bind(tcp.getsockname())
        output = blocked_in(app, call.replace("PORT", str(tcp.getsockname()[1])), NATIVE)

        assert f"the app tried to {attempt}" in output and "--capture app:work" in output
        for server in (tcp, udp, unix):
            server.setblocking(False)
            with pytest.raises(BlockingIOError):
                server.recv(1) if server is udp else server.accept()


def test_another_process_gets_no_signal(either_way):
    with subprocess.Popen([sys.executable, "-S", "-c", "input()"], stdin=subprocess.PIPE) as other:
        assert f"signal the process {other.pid}" in blocked_in(either_way, f"os.kill({other.pid}, 15)")
        other.communicate(b"\n")

    assert other.returncode == 0


@on_linux
def test_the_kernel_confines_a_user_who_is_not_root_and_has_no_namespaces_and_redirects_their_reads():
    tests = "native_code and (creat or connect) or librarys_program or test_c_reads or test_a_program"
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        command = [
            sys.executable,
            "-m",
            "tests.harness.isolation.unprivileged",
            sys.executable,
            "-m",
            "pytest",
            __file__,
            Path(__file__).with_name("test_native_reads.py"),
        ]
        command += ["-q", "-k", tests, "-p", "no:cacheprovider", f"--basetemp={folder}/tests"]
        environ = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        done = subprocess.run(command, cwd=ROOT, env=environ, capture_output=True, text=True)

    assert "6 passed" in done.stdout and done.returncode == 0, done.stdout + done.stderr
