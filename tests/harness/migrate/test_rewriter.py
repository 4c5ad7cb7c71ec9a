"""One file's imports: what they become, and what is listed."""

import re

import pytest

from harness.migrate import advice
from harness.migrate.rewriter import CannotRewrite, rewrite
from tests import ROOT

MOVED = {
    "alias": (
        "from langgraph.graph  import END as 结束,StateGraph  # 图\n",
        "from agno_port  import END as 结束,StateGraph  # 图\n",
    ),
    "nested": (
        "if TYPE_CHECKING:\n\tfrom langgraph.graph.state import CompiledStateGraph\n"
        "def f():\n\tx = 1; from langgraph.types import Send; return Send\n",
        "if TYPE_CHECKING:\n\tfrom agno_port.types import CompiledStateGraph\n"
        "def f():\n\tx = 1; from agno_port import Send; return Send\n",
    ),
    "mixed": (
        "# above\nfrom langgraph.types import Send, StreamPart, All, Command  # why\n",
        "# above\nfrom agno_port import Send, Command  # why\nfrom langgraph.types import StreamPart\n"
        "from agno_port.types import All\n",
    ),
    "mixed, with a pragma": (
        "from langgraph.types import Send, All  # noqa: F401",
        "from agno_port import Send  # noqa: F401\nfrom agno_port.types import All  # noqa: F401",
    ),
    "mixed, in a suite": (
        "if x: from langgraph.types import Send, All\n",
        "if x: from agno_port import Send; from agno_port.types import All\n",
    ),
    "mixed, over lines": (
        "def f():\n    from langgraph.types import (  # top\n        Send,  # one\n"
        "        StreamPart,  # two\n"
        "        Command,\n        All  # four\n    )\n",
        "def f():\n    from agno_port import (  # top\n        Send,  # one\n        Command\n    )\n"
        "    from langgraph.types import (\n        StreamPart,  # two\n    )\n"
        "    from agno_port.types import (\n        All  # four\n    )\n",
    ),
    "mixed, with trailing commas": (
        "from langgraph.types import (\n    Send,\n    All,  # last\n)\n",
        "from agno_port import (\n    Send,\n)\nfrom agno_port.types import (\n    All,  # last\n)\n",
    ),
    "mixed, continued": (
        "from langgraph.types import Send, \\\n    All\n",
        "from agno_port import Send\nfrom agno_port.types import All\n",
    ),
    "module under an alias": (
        "import os, langgraph.graph as g\nx: 'g.StateGraph' = (g.message.add_messages)\n",
        "import os\nimport agno_port as g\nx: 'g.StateGraph' = (g.add_messages)\n",
    ),
    "module from its package": (
        "from langgraph import (\n    prebuilt,  # tools\n    errors,\n)\n"
        "prebuilt.ToolNode, errors.GraphInterrupt\n",
        "# tools\nimport agno_port as prebuilt\nfrom agno_port import errors\n"
        "prebuilt.ToolNode, errors.GraphInterrupt\n",
    ),
    "dotted": (
        "import langgraph.graph\nimport langgraph.types  # too\nimport langgraph.checkpoint.memory\n"
        "def f(a: 'langgraph.types.Send'):\n"
        "    return langgraph.types.Command.PARENT, langgraph.checkpoint.memory.MemorySaver()\n",
        "import agno_port\nimport agno_port.checkpoint\n# too\n"
        "def f(a: 'agno_port.Send'):\n"
        "    return agno_port.Command.PARENT, agno_port.checkpoint.MemorySaver()\n",
    ),
    "module that is still needed": (
        "import langgraph.types as t\nt.Send, t.StreamPart\ndef f(t):\n    return t.Send\n",
        "import langgraph.types as t\nimport agno_port\nagno_port.Send, t.StreamPart\n"
        "def f(t):\n    return t.Send\n",
    ),
    "star": (
        "from langgraph.graph import *\nprint(END, __file__)\n",
        "from agno_port import END, START, MessageGraph, MessagesState, StateGraph, add_messages\n"
        "print(END, __file__)\n",
    ),
    "star that is still needed": (
        "from langgraph.func import *\ntask, other\n",
        "from langgraph.func import *\nfrom agno_port import entrypoint, task\ntask, other\n",
    ),
}


@pytest.mark.parametrize("case", MOVED)
def test_imports_move_once(case):
    before, after = MOVED[case]

    assert rewrite(before.encode()).source.decode() == after
    assert rewrite(after.encode()).source.decode() == after


@pytest.mark.parametrize(
    ("encoding", "ending"), [("utf-8-sig", "\r\n"), ("gbk", "\n"), ("utf-8", "\r"), ("big5", "\r\n")]
)
def test_encoding_and_line_ends_are_kept(encoding, ending):
    def saved(text):
        cookie = "" if encoding.startswith("utf") else f"# coding: {encoding}\n"
        return f"{cookie}# 中文\n{text}\x0c\nx = 1  \n".replace("\n", ending).encode(encoding)

    before, after = MOVED["mixed, over lines"]

    assert rewrite(saved(before)).source == saved(after)


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ("from langgraph.checkpoint.sqlite import SqliteSaver", "agno-port threads import"),
        ("from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver", "import AsyncPostgresSaver"),
        ("from langgraph.store.postgres import PostgresStore", "Keep langgraph-checkpoint"),
        ("from langgraph._internal._runnable import RunnableCallable", "private"),
        ("from langgraph.graph.message import _messages_delta_reducer", "private"),
        ("from langgraph.pregel import Pregel", "CompiledGraph"),
        ("from langgraph.graph.ui import push_ui_message", "no such name"),
        ("from langchain.agents import create_agent", "takeover"),
        ("from langchain import agents", "takeover"),
        ("import langchain; langchain.agents.create_agent()", "takeover"),
        ("from langchain.tools import tool", "langchain_core.tools"),
        ("import langgraph_supervisor", "takeover"),
        ("from langgraph_swarm import *", "takeover"),
        ("from deepagents import create_deep_agent", "takeover"),
        ("from langgraph_sdk import get_client", "server"),
        ("import langgraph.graph as g; use(g)", "module itself"),
        ("import langgraph", "module itself"),
        ("importlib.import_module('langgraph')", "string"),
        ("__import__(f'langgraph.{name}')", "string"),
        ("patch('langgraph.graph.StateGraph.compile')", "Write agno_port.StateGraph.compile"),
        ("self.checkpointer.get_tuple(config)", "get_state"),
        ("BinaryOperatorAggregate(list, operator=add)", "by position"),
        ("db.execute('select distinct thread_id from checkpoints')", "tables"),
        ("for t in ('writes', 'checkpoints'): db.execute(f'DELETE FROM {t} WHERE thread_id = ?')", "tables"),
        ("InMemorySaver(serde=mine)", "encryption_key"),
        (
            "from langgraph.checkpoint.base import BaseCheckpointSaver as B\nclass Mine(B[str]): ...",
            "your own",
        ),
    ],
)
def test_what_cannot_move_stays_and_is_listed(source, says):
    result = rewrite(given := f"\n{source}\n".encode())

    ((line, _, advised),) = result.notes
    assert (result.source, line) == (given, 2)
    assert says in " ".join(advised)


def test_the_insides_of_a_saver_are_listed():
    source = (
        b"kept = MemorySaver()\nkept.storage.clear()\nkept.get(c)\napp.checkpointer.writes\ncrew.storage\n"
    )

    assert [note.subject for note in rewrite(source).notes] == [
        "kept.storage",
        "kept.get",
        "app.checkpointer.writes",
    ]


def test_lookalikes_are_left_alone():
    source = (
        b'"""from langgraph.graph import END"""\nfrom .langgraph.graph import END\nimport langgraph_app\n'
        b"from langchain.agents import AgentExecutor\nfrom langchain.chat_models import init_chat_model\n"
        b"tags = ['langgraph', 'langgraph.json', metadata['langgraph_node']]\nmemory.get('a')\n"
    )

    assert (rewrite(source).source, rewrite(source).notes) == (source, [])


def test_a_star_that_may_give_other_names_is_listed():
    assert rewrite(MOVED["star that is still needed"][0].encode()).notes == [
        (1, "langgraph.func.*", advice.STAR)
    ]


@pytest.mark.parametrize(
    "source", [b"def (:\n", b"x = '\xff'\n", b"# coding: none\n", "x\n".encode("utf-16")]
)
def test_what_is_not_python_is_refused(source):
    with pytest.raises(CannotRewrite):
        rewrite(source)


def test_the_guides_examples_are_what_it_does():
    guide = (ROOT / "docs" / "migration.md").read_text(encoding="utf-8")
    examples = re.findall(r"^\| `(.*import .*)` \| `(.*import .*)` \|$", guide, re.M)

    assert len(examples) > 5
    assert [(before, rewrite(before.encode()).source.decode()) for before, _ in examples] == examples
