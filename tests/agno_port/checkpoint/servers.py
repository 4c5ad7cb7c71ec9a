"""Throwaway PostgreSQL, PgBouncer and Redis servers on loopback, which can be crashed and started again."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import psycopg
import pytest
import redis

_STARTING_SECONDS = 60


class Server(ABC):
    """Its files go in a new folder under `parent`. A PostgreSQL waits for the disk only if durable."""

    crash_signal: signal.Signals
    user: str | None = None

    def __init__(self, parent: Path | None = None, *, is_durable: bool = False) -> None:
        self.program, self.is_durable, self._parent = self._find(), is_durable, parent
        self.password, self.port = secrets.token_hex(16), free_port()
        self._process: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def new_url(self) -> str:
        """Of an empty database. Earlier ones may be emptied."""

    @abstractmethod
    def _find(self) -> Path: ...

    @abstractmethod
    def _command(self) -> list[str]: ...

    @abstractmethod
    def _answers(self) -> bool: ...

    def _prepare(self) -> None:  # noqa: B027
        pass

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix=f"{self.program.name}-", dir=self._parent))
        self._log = tempfile.TemporaryFile()  # not in the folder, whose disk may be filled
        try:
            self._prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.crash()
        self._log.close()
        shutil.rmtree(self.folder)

    def start(self) -> None:
        """Unless it is running. Returns when it answers."""
        deadline = time.monotonic() + _STARTING_SECONDS
        for _ in range(2):  # the first may be one that is still dying
            if self._process is None or self._process.poll() is not None:
                self._process = subprocess.Popen(
                    self._command(), cwd=self.folder, user=self.user, stdout=self._log, stderr=self._log
                )
            while self._process.poll() is None and time.monotonic() < deadline:
                if self._answers():
                    return
                time.sleep(0.02)
        self._log.seek(0)
        raise RuntimeError(f"{self.program} did not start:\n{self._log.read().decode()[-2000:]}")

    def crash(self) -> None:
        """It gets no chance to save anything."""
        if self._process is not None:
            self._process.send_signal(self.crash_signal)
            self._process.wait()


class Postgres(Server):
    crash_signal = signal.SIGQUIT  # unlike SIGKILL, it takes the server's other processes along
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root

    @property
    def url(self) -> str:
        return f"postgresql://tests:{self.password}@127.0.0.1:{self.port}/postgres"

    def new_url(self) -> str:
        schema = f"tests_{secrets.token_hex(6)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {schema}")
        return f"{self.url}?options=-csearch_path%3D{schema}"

    def _find(self) -> Path:
        # Debian keeps the server's programs off the PATH.
        found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        return _installed(found, "postgresql").with_name("postgres")

    def _prepare(self) -> None:
        (self.folder / "password").write_text(self.password)
        if self.user:
            for path in (self.folder, self.folder / "password"):
                shutil.chown(path, self.user)
        command = [str(self.program.with_name("initdb")), "--pgdata=data", "--encoding=UTF8", "--locale=C"]
        command += ["--username=tests", "--auth=md5", "--pwfile=password", "--no-sync", "--wal-segsize=1"]
        done = subprocess.run(command, cwd=self.folder, user=self.user, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def _command(self) -> list[str]:
        settings = ["--unix_socket_directories=", f"--fsync={self.is_durable}"]
        return [str(self.program), "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), *settings]

    def _answers(self) -> bool:
        return _takes_logins(self.url)


class PgBouncer(Server):
    """In transaction mode. Its few server connections take turns, so a client keeps meeting another."""

    crash_signal = signal.SIGKILL
    user = Postgres.user

    def __init__(self, behind: Postgres) -> None:
        super().__init__()
        self._behind = behind

    @property
    def url(self) -> str:
        return f"postgresql://tests:{self._behind.password}@127.0.0.1:{self.port}/postgres"

    def new_url(self) -> str:
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        return self.url

    def _find(self) -> Path:
        return _installed(shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer"), "pgbouncer")

    def _prepare(self) -> None:
        (self.folder / "users").write_text(f'"tests" "{self._behind.password}"\n')
        (self.folder / "settings").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={self._behind.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = md5\nauth_file = users\nignore_startup_parameters = options\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
        )
        if self.user:
            shutil.chown(self.folder, self.user)

    def _command(self) -> list[str]:
        return [str(self.program), "settings"]

    def _answers(self) -> bool:
        return _takes_logins(self.url)


class Redis(Server):
    crash_signal = signal.SIGKILL

    @property
    def url(self) -> str:
        return f"redis://:{self.password}@127.0.0.1:{self.port}/0"

    def new_url(self) -> str:
        with self.client() as client:
            client.flushall()
        return self.url

    @contextmanager
    def client(self) -> Iterator[Any]:
        with redis.Redis.from_url(self.url) as client:
            yield client

    def _find(self) -> Path:
        found = shutil.which("redis-server")
        _installed(found, "redis-server")
        return Path(str(found))  # not resolved: the program goes by the name that it is called by

    def _command(self) -> list[str]:
        access = ["--bind", "127.0.0.1", "--port", str(self.port), "--requirepass", self.password]
        saving = ["--save", "", "--appendonly", "yes", "--appendfsync", "always"]
        return [str(self.program), *access, *saving]

    def _answers(self) -> bool:
        try:
            with self.client() as client:
                return bool(client.ping())
        except redis.ConnectionError:
            return False


def _takes_logins(url: str) -> bool:
    try:
        psycopg.connect(url).close()
    except psycopg.OperationalError:
        return False
    return True


def _installed(program: str | Path | None, package: str) -> Path:
    if program is None:
        message = f"{package} is not installed: apt-get install {package}"
        if os.environ.get("CI"):
            pytest.fail(message)
        pytest.skip(message)
    return Path(program).resolve()


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
