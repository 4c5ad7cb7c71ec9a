"""The manual's command lines, settings and short Python examples. Longer ones run with their subject."""

import doctest
import inspect
import re
import shlex
from pathlib import Path
from typing import TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver as TheirSaver
from langgraph.graph import StateGraph as TheirGraph
from typer.main import get_command

from agno_port import START, CompiledGraph, MessagesState, StateGraph, checkpoint
from agno_port.checkpoint import InMemorySaver, SqliteSaver
from agno_port.errors import UnreadableThreadError
from agno_port.overlap.stages import OverlapPlan
from harness import commands
from harness.formats import project, scenario
from tests.manual import PAGES, blocks

THREAD = {"configurable": {"thread_id": "1"}}
COMMAND = get_command(commands.app)
PROGRAM = r"(?:agno-port|python -m harness) "


def run(page, number=0, **given):
    exec(compile(blocks(PAGES[page], "python")[number], page, "exec"), given)
    return given


def echo(builder=StateGraph, state=MessagesState):
    return builder(state).add_node("echo", lambda state: {}).add_edge(START, "echo")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command_lines(pattern):
    """A pattern for whole lines looks only in code blocks, since a line of prose may start with the name."""
    for page, text in PAGES.items():
        if pattern.startswith("^"):
            text = "\n".join(re.findall(r"(?ms)^ *```.*?^ *```", text))
        for line in re.findall(pattern, text.replace("\\\n", " "), re.MULTILINE):
            yield page, line


def command_of(words):
    command = COMMAND
    while words and hasattr(command, "commands") and not words[0].startswith("-"):
        command, words = command.commands[words[0]], words[1:]
    return command, words


def test_every_command_and_option_that_is_named_exists():
    in_blocks = rf"^(?:\$ | +run: )?{PROGRAM}(.*)"
    in_prose = rf"`{PROGRAM}(?!(?:recording|trace)`)([^`]*)`"  # those two name file formats
    lines = [*command_lines(in_blocks), *command_lines(in_prose)]
    assert {"README.md", "ci.md", "savers.md", "reference.md"} <= {page for page, _ in lines}
    for page, line in lines:
        command, words = command_of(shlex.split(line, comments=True))
        known = {"--help", *(name for parameter in command.params for name in parameter.opts)}
        assert set(re.findall(r"(?<![\w-])--[\w-]+", " ".join(words))) <= known, (page, line)


def test_every_command_line_that_can_be_pasted_is_accepted():
    lines = list(command_lines(rf"^(?:\$ )?{PROGRAM}(?!.*\[--)(.*)"))  # not a synopsis
    assert "README.md" in dict(lines)
    for page, line in lines:
        command, words = command_of(shlex.split(line, comments=True))
        assert command.make_context(f"{page}: {line}", words).args == []


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(PAGES[page], "toml")])
def test_the_settings_shown_are_valid(page, tmp_path):
    for text in blocks(PAGES[page], "toml"):
        if text.startswith("[tool."):
            (tmp_path / "pyproject.toml").write_text(text)
            assert project.above(tmp_path).settings.paths
            continue
        if "[[groups]]" in text:
            assert OverlapPlan(page, text.encode()).groups
            continue
        whole = text if text.startswith("version") else f'target = "app.py:graph"\n{text}'
        assert scenario.parse(Path(), whole).settings.model_fields_set - {"target"}


def test_the_readme_switches_engines():
    graph = run("README.md", graph=echo(TheirGraph).compile())["graph"]

    assert isinstance(graph, CompiledGraph)
    assert graph.invoke({"messages": ["Hello"]})["messages"][0].content == "Hello"


def test_the_example_of_differences_prints_what_it_says():
    (text,) = blocks(PAGES["limits.md"], "python")
    result = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, "page", None, 0))

    assert result.attempted and not result.failed


def test_the_savers_page_saves_a_thread():
    run("savers.md", builder=echo())

    with SqliteSaver("threads.db") as saver:
        assert echo().compile(saver).get_state(THREAD).values["messages"][0].content == "Hello"


def test_the_savers_page_saves_a_type_of_ones_own():
    class Money:
        def __init__(self, cents):
            self.cents = cents

    run("savers.md", 2, Money=Money)
    with SqliteSaver("threads.db") as saver:
        echo(state=dict).compile(saver).invoke({"price": Money(5)}, THREAD)
    with SqliteSaver("threads.db") as saver:
        history = echo(state=dict).compile(saver).get_state_history(THREAD)
        assert list(history)[1].values["price"].cents == 5


def test_the_savers_page_upgrades_a_thread():
    class Old(TypedDict):
        name: str

    class New(TypedDict):
        first: str
        last: str

    saver = InMemorySaver()
    echo(state=Old).compile(saver).invoke({"name": "Ada Byron"}, THREAD)
    run("savers.md", 3, State=New)

    assert echo(state=New).compile(saver).get_state(THREAD).values == {"first": "Ada", "last": "Byron"}


def test_the_savers_page_encrypts():
    with run("savers.md", 4, SqliteSaver=SqliteSaver)["saver"] as saver:
        echo().compile(saver).invoke({"messages": ["Hello"]}, THREAD)

    with pytest.raises(UnreadableThreadError, match="encrypt"), SqliteSaver("threads.db") as saver:
        echo().compile(saver).get_state(THREAD)


def test_the_savers_page_gives_each_saver_what_it_takes(monkeypatch):
    """Its servers do not exist, so only the signatures are real."""
    called = []
    for name in ("SqliteSaver", "PostgresSaver", "RedisSaver"):
        bind = inspect.signature(getattr(checkpoint, name)).bind
        monkeypatch.setattr(checkpoint, name, lambda *args, bind=bind: called.append(bind(*args)))
    run("savers.md", 1)

    assert len(called) == 3


def test_the_savers_page_backs_up_and_imports():
    ours, theirs = InMemorySaver(), TheirSaver()
    echo().compile(ours).invoke({"messages": ["Hello"]}, THREAD)
    graph = echo(TheirGraph).compile(theirs)
    graph.invoke({"messages": ["Hello"]}, THREAD)
    run("savers.md", 5, saver=ours, SqliteSaver=SqliteSaver)
    run("savers.md", 6, langgraph_saver=theirs, graph=graph, SqliteSaver=SqliteSaver)

    for file in ("monday.db", "threads.db"):
        with SqliteSaver(file) as saver:
            assert echo().compile(saver).get_state(THREAD).values["messages"][0].content == "Hello"
