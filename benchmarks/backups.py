"""How long `agno-port threads backup`, `restore` and `import` take: python -m benchmarks.backups"""

import argparse
import os
import platform
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite import SqliteSaver as LangGraphSaver
from langgraph.graph import END, START, MessagesState, StateGraph

from agno_port import port
from agno_port.checkpoint import InMemorySaver, SqliteSaver
from agno_port.checkpoint.log.thread_copy import ThreadCopy
from benchmarks.durability.places import SAVERS, new_place

STEPS = 100


def graph() -> Any:
    """It adds a message of 1 KB at each step. The text is random, so it compresses worse than prose."""
    text = random.Random(0).randbytes
    builder = StateGraph(MessagesState)
    builder.add_node("speak", lambda state: {"messages": [AIMessage(text(512).hex())]})
    builder.add_edge(START, "speak")
    builder.add_conditional_edges("speak", lambda state: END if len(state["messages"]) > STEPS else "speak")
    return builder.compile()


def converse(runner: Any, saver: Any, thread: str) -> None:
    config = {"configurable": {"thread_id": thread}, "recursion_limit": 2 * STEPS}
    runner.copy({"checkpointer": saver}).invoke({"messages": ["Hello"]}, config)


def seconds_of(threads: int, *arguments: object) -> float:
    """Of the whole command, which must copy every thread."""
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-m", "harness", "threads", *map(str, arguments)])
    assert output.split() == [str(threads).encode(), b"copied"], output
    return time.perf_counter() - start


def time_backups(folder: Path, threads: int) -> None:
    converse(port(graph()), memory := InMemorySaver(), "one")
    one = ThreadCopy.of(memory, "one")
    assert one is not None
    with SqliteSaver(seed := folder / "seed.db") as saver:
        for number in range(threads):
            ThreadCopy(f"thread {number}", one.stamp, one.entries, one.envelope).write_to(saver, None)
    print(f"{threads:,} threads of {STEPS} steps, {_megabytes(seed)} as an SQLite file\n")
    print("| Saver | Restore from the file, s | Backup to a new file, s |\n|---|---|---|")
    for kind in SAVERS:
        with new_place(kind) as place:
            restore = seconds_of(threads, "restore", seed, place.address)
            backup = seconds_of(threads, "backup", place.address, folder / f"{kind}.db")
        print(f"| {kind} | {restore:.0f} | {backup:.0f} |", flush=True)


def time_import(folder: Path, threads: int) -> None:
    old, new = folder / "langgraph.db", folder / "imported.db"
    with LangGraphSaver.from_conn_string(str(old)) as saver:
        for number in range(threads):
            converse(graph(), saver, f"thread {number}")
    seconds = seconds_of(threads, "import", old, new, "--graph", "benchmarks.backups:graph")
    print(f"\nImport of {threads} such threads: {_megabytes(old)} to {_megabytes(new)} in {seconds:.0f} s")


def _megabytes(path: Path) -> str:
    return f"{path.stat().st_size / 1e6:.1f} MB"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1000)
    parser.add_argument("--imported", type=int, default=3)
    options = parser.parse_args()
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as temporary:
        time_backups(Path(temporary), options.threads)
        time_import(Path(temporary), options.imported)
