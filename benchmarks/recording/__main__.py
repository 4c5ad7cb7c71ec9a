"""`python -m benchmarks.recording` asks two servers in turn, one of which is being recorded."""

import os
import shlex
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from benchmarks import manual
from fixtures.scripted_server import Json, Reply, ToolCall, serve

_THREADS, _TURNS = 7, 25
_SHOWN = (1, 5, _TURNS)


def _script(request: Json) -> Reply:
    if request["messages"][-1]["role"] == "user":
        return Reply(tool_calls=[ToolCall("price", {"item": "tea"})])
    return Reply("It costs seven. " * 15)


@contextmanager
def _server(model: str, *, is_recorded: bool) -> Iterator[httpx.Client]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "uvicorn", "server:app", "--port", str(port), "--no-access-log"]
    with tempfile.TemporaryDirectory() as out:
        if is_recorded:
            record = ["record", "server:graph", "--out", out, "--workers", "2", "--run", shlex.join(command)]
            command = [sys.executable, "-m", "harness", *record]
        env = os.environ | {"OPENAI_BASE_URL": model, "OPENAI_API_KEY": "sk-scripted-0123456789"}
        with subprocess.Popen(
            command,
            cwd=Path(__file__).parent,
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            assert process.stdout is not None
            try:
                next(line for line in process.stdout if "Uvicorn running" in line)
                yield httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False)
            finally:
                process.send_signal(signal.SIGINT)
                output = process.stdout.read()
        if is_recorded and (process.returncode or f"\n{2 * _THREADS} recorded\n" not in output):
            raise SystemExit(output)


def main() -> None:
    seconds: dict[tuple[str, int], tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    with (
        serve(_script) as model,
        _server(model, is_recorded=False) as plain,
        _server(model, is_recorded=True) as seen,
    ):
        for way in ("invoke", "stream", "other"):
            for thread in range(_THREADS):
                for turn in range(1, _TURNS + 1):
                    for client, samples in zip((plain, seen), seconds[way, turn], strict=True):
                        started = time.perf_counter()
                        client.get(f"/{way}/{way}-{thread}").raise_for_status()
                        samples.append(time.perf_counter() - started)
                        time.sleep(0.02)  # or the collector's work on one request is timed with the next
    rows = []
    for (way, turn), sides in seconds.items():
        if turn in (_SHOWN if way != "other" else _SHOWN[-1:]):
            before, after = (statistics.median(side) * 1000 for side in sides)
            name = "A request that runs no graph" if way == "other" else f"`a{way}`, turn {turn}"
            rows.append((name, f"{before:.1f}", f"{after:.1f}", f"{after - before:.1f}"))
    text = manual.table(("Request", "Plain, ms", "Recorded, ms", "Added, ms"), rows)
    print(text := f"{manual.setting('langgraph', 'fastapi', 'uvicorn')}.\n\n{text}")
    if "--update-docs" in sys.argv:
        manual.update("benchmarks.md", "recording", text)


if __name__ == "__main__":
    main()
