"""How an app and its ports are written down."""

import textwrap
from dataclasses import dataclass, field
from typing import NamedTuple

# Every app starts with this. `{url}` is the site of tests/harness/web.py, which only the live run reaches.
# `{dead}` refuses connections.
OPENING = """\
import asyncio, json, operator, os, sqlite3, time
from pathlib import Path
from typing import Annotated, Any, TypedDict
from langchain_core.tools import tool
from langgraph.graph import END, START, StateGraph

URL, DEAD = {url!r}, {dead!r}

class State(TypedDict, total=False):
    q: str
    out: Any
    log: Annotated[list, operator.add]

def chain(*nodes, state=State):
    return StateGraph(state).add_sequence(nodes).add_edge(START, nodes[0].__name__)
"""
# Unless the app defines `graph` itself.
ENDING = """
if "graph" not in dir() and "work" in dir():
    graph = chain(work).compile()
"""


class Edit(NamedTuple):
    """A port: the app on our engine, with one text replaced in one of its files."""

    old: str
    new: str
    says: str = ""  # in the output of `check`
    file: str = "app.py"
    needs_baseline: bool = False  # a check against the recorded trace cannot tell


@dataclass
class App:
    source: str
    target: str = "graph"
    options: tuple[str, ...] = ()  # of `record`
    files: dict[str, str] = field(default_factory=dict)
    environ: dict[str, str] = field(default_factory=dict)  # of the live run only
    needs: tuple[str, ...] = ()  # libraries without which it is skipped
    wrong: dict[str, Edit] = field(default_factory=dict)
    harmless: dict[str, Edit] = field(default_factory=dict)
    port: str = ""  # a faithful port by hand among `files`, as "port.py:build"; the edits are then made to it

    def texts(self, url, dead=None):
        texts = {name: textwrap.dedent(text).replace("<URL>", url) for name, text in self.files.items()}
        return texts | {"app.py": OPENING.format(url=url, dead=dead) + textwrap.dedent(self.source) + ENDING}
