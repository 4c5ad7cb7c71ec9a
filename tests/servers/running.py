"""`langgraph dev` and Aegra on loopback. Each serves the app on LangGraph, and in three ways on ours."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.agno_port.checkpoint.servers import Server

HERE, PROGRAMS = Path(__file__).parent, Path(sys.executable).parent
GRAPHS = ("chat", "agent", "order", "builder", "factory", "opened", "tally")
OURS = ("ported", "takeover", "native")
# The servers get no other variable, so they have no key or address with which to report anything.
QUIET = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "1",
    "LANGSMITH_TRACING": "false",
    "OTEL_ENABLED": "false",
    "OTEL_TARGETS": "",
}

PORTED = """
from contextlib import asynccontextmanager

import original
from agno_port import port

chat, agent, order, builder = map(port, (original.chat, original.agent, original.order, original.builder))
tally = port(original.tally)


def factory(config):
    return port(original.factory(config))


@asynccontextmanager
async def opened(config):
    async with original.opened(config) as graph:
        yield port(graph)
"""
# A takeover that lasted would reach the original too, which the same process serves.
TAKEOVER = """
from contextlib import asynccontextmanager

from agno_port import takeover

with takeover():
    import taken
    from taken import agent, chat, order, tally

    builder = taken.builder.compile()


def factory(config):
    with takeover():
        return taken.factory(config)


@asynccontextmanager
async def opened(config):
    async with taken.opened(config) as builder:
        with takeover():
            graph = builder.compile()
        yield graph
"""
LASTING = "import agno_port\n\nagno_port.takeover()\n"
WITNESS = """
from langgraph.graph import START, StateGraph
from langgraph.pregel._loop import PregelLoop

from agno_port.runtime.run import Run

ran = {"langgraph": set(), "engine": set()}


def watch(cls, method, name):
    original = getattr(cls, method)

    def watched(self, *args, **kwargs):
        ran[name].add(str(self.config["configurable"].get("thread_id")))
        return original(self, *args, **kwargs)

    setattr(cls, method, watched)


watch(PregelLoop, "tick", "langgraph")
watch(Run, "next_step", "engine")
graph = StateGraph(dict).add_node("tell", lambda state: {name: sorted(ids) for name, ids in ran.items()})
graph = graph.add_edge(START, "tell").compile()
"""


def migrated(folder):
    """The path of a copy of the app in `folder`, after `migrate`."""
    path = shutil.copy(HERE / "app.py", folder / "native.py")
    done = subprocess.run(
        [PROGRAMS / "agno-port", "migrate", path, "--write"], capture_output=True, text=True
    )
    assert "from langgraph" not in path.read_text(), done.stderr
    return path


def write_project(folder, ways):
    migrated(folder)
    for name in ("original", "taken"):
        shutil.copy(HERE / "app.py", folder / f"{name}.py")
    (folder / "lasting.py").write_text(LASTING + (HERE / "app.py").read_text())
    for name, source in {"ported": PORTED, "takeover": TAKEOVER, "witness": WITNESS}.items():
        (folder / f"{name}.py").write_text(source)
    graphs = {f"{way}-{name}": f"./{way}.py:{name}" for way in ways for name in GRAPHS}
    graphs["witness"] = "./witness.py:graph"
    (folder / "langgraph.json").write_text(json.dumps({"dependencies": ["."], "graphs": graphs}))


class GraphServer(Server):
    crash_signal = signal.SIGKILL

    def __init__(self, ways=("original", *OURS)):
        super().__init__()
        self._ways = ways

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def new_url(self):
        return self.url

    @contextmanager
    def log_printed(self):
        log = self._log.fileno()
        start = os.fstat(log).st_size
        try:
            yield
        finally:
            print(os.pread(log, os.fstat(log).st_size - start, start).decode(errors="replace"))

    def _prepare(self):
        write_project(self.folder, self._ways)

    def _command(self, *arguments, **variables):
        variables |= QUIET | {"HOME": self.folder, "PATH": PROGRAMS}
        assigned = [f"{name}={value}" for name, value in variables.items()]
        return ["env", "-i", *assigned, self.program, *arguments, "--host=127.0.0.1", f"--port={self.port}"]

    def _answers(self):
        try:
            return httpx.post(f"{self.url}/assistants/search", json={}, trust_env=False).is_success
        except httpx.TransportError:
            return False


class LangGraphDev(GraphServer):
    """It fails a run that blocks its event loop."""

    def _find(self):
        return PROGRAMS / "langgraph"

    def _command(self):
        return super()._command("dev", "--no-browser", "--no-reload", "--n-jobs-per-worker=8")


class Recorded(LangGraphDev):
    """Under `agno-port record --run`, which saves the scenarios at Ctrl-C."""

    crash_signal = signal.SIGINT

    def __init__(self, way, name):
        super().__init__([way])
        self._target = f"{way}.py:{name}"

    def _command(self):
        command = list(map(str, super()._command()))
        start = command.index(str(self.program))
        record = [PROGRAMS / "agno-port", "record", self._target, "--out=scenarios"]
        return [*command[:start], *record, "--run", shlex.join(command[start:])]


class Aegra(GraphServer):
    def __init__(self, postgres):
        super().__init__()
        self._postgres = postgres

    def _find(self):
        return PROGRAMS / "uvicorn"

    def _command(self):
        return super()._command(
            "aegra_api.main:app", DATABASE_URL=self._postgres.url, AEGRA_CONFIG="langgraph.json"
        )
