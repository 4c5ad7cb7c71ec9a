"""With no listener, an agent skips LangChain's wrappers. Nothing that the app can see may differ."""

import asyncio
import functools
import re
import threading
from contextlib import contextmanager, nullcontext

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.globals import set_debug
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda, RunnableSequence, ensure_config
from langchain_core.tools import BaseTool, StructuredTool, tool
from langchain_core.tracers.context import collect_runs

from agno_port import create_react_agent
from agno_port.prebuilt import agent_model, unheard
from tests.agno_port.chat import ScriptedModel, asks, call

CONFIG = {"tags": ["app"], "metadata": {"user": "Al"}, "configurable": {"model": "m"}, "run_name": "desk"}
both_ways = pytest.mark.parametrize("is_async", [False, True])


class Model(ScriptedModel):
    def bind_tools(self, tools, **options):
        return self


class Listener(BaseCallbackHandler):
    run_inline = True

    def __init__(self, log):
        self.log = log

    def note(self, *_, parent_run_id, tags=None, metadata=None, **__):
        self.log.append((bool(parent_run_id), sorted(tags or ()), metadata))

    on_chat_model_start = on_chain_start = on_tool_start = on_tool_end = note


def without_ids(value):
    return re.sub(r"[0-9a-f]{8}-[0-9a-f-]{27}|0x[0-9a-f]+|\d+\.\d+", "", repr(value))


def shown(config):
    manager = config["callbacks"]
    told = manager and (bool(manager.parent_run_id), manager.tags, manager.inheritable_tags, manager.metadata)
    return config | {"callbacks": told, "configurable": sorted(config["configurable"])}


def run(agent, is_async):
    given = {"messages": ["Go"]}
    return asyncio.run(agent.ainvoke(given, CONFIG)) if is_async else agent.invoke(given, CONFIG)


def all_that_is_seen(is_async, listens, capsys):
    log = []

    def look(n: int, config: RunnableConfig, callbacks=None) -> dict:
        """Looks around."""
        log.append((shown(config), shown(ensure_config()), callbacks.metadata))
        RunnableLambda(str).with_listeners(on_start=lambda run: log.append(sorted(run.tags))).invoke(n)
        return {"n": n}

    async def alook(n: int, config: RunnableConfig, callbacks=None) -> dict:
        return look(n, config, callbacks)

    def prompt(state):
        log.append(shown(ensure_config()))
        return state["messages"]

    def own(name):
        return [Listener(log)] if listens == name else None

    options = {"tags": ["tool"], "metadata": {"own": 1}, "callbacks": own("tool")}
    tools = [
        StructuredTool.from_function(look, verbose=listens == "verbose", **options),
        StructuredTool.from_function(look, alook, name="alook", **options),
    ]
    calls = call("look", n="1"), call("alook", "2", n=2), call("look", "3", n="no number")
    model = Model(replies=[*map(asks, calls), AIMessage("done")], callbacks=own("model"))
    agent = create_react_agent(model, tools, prompt="Be brief." if listens else prompt)
    with {"debug": debugging, "hook": collect_runs}.get(listens, nullcontext)() as hook:
        messages = run(agent, is_async)["messages"]
    traced = [child.name for root in getattr(hook, "traced_runs", ()) for child in root.child_runs]
    return without_ids([messages, log, traced]), capsys.readouterr().out.count("\n")


@contextmanager
def debugging():
    set_debug(True)
    try:
        yield
    finally:
        set_debug(False)


@both_ways
@pytest.mark.parametrize("listens", [None, "model", "tool", "verbose", "debug", "hook"])
def test_all_is_as_through_the_wrappers(is_async, listens, monkeypatch, capsys):
    found, original = [], unheard.unheard_manager

    def look_for_listeners(*args, **options):
        found.append(original(*args, **options))
        return found[-1]

    for module in (unheard, agent_model):
        monkeypatch.setattr(module, "unheard_manager", look_for_listeners)
    seen = all_that_is_seen(is_async, listens, capsys)
    assert sum(map(bool, found)) == {None: 7, "model": 7, "tool": 4, "verbose": 5}.get(listens, 0)

    for module in (unheard, agent_model):
        monkeypatch.setattr(module, "are_langchains", lambda *_: False)
    assert seen == all_that_is_seen(is_async, listens, capsys)


@tool
def where() -> int:
    """Says on which thread it runs."""
    return threading.get_ident()


def asking_where(tool=where, times=1):
    calls = [call("where", str(number)) for number in range(times)]
    return create_react_agent(Model(replies=[asks(*calls), AIMessage("done")]), [tool])


@both_ways
@pytest.mark.parametrize(
    ("owner", "method"), [(BaseTool, "invoke"), (BaseTool, "run"), (RunnableSequence, "")]
)
def test_a_patched_method_is_called(is_async, owner, method, monkeypatch):
    name, heard = method or ("ainvoke" if is_async else "invoke"), []
    original = getattr(owner, name)

    @functools.wraps(original)
    def patched(*args, **options):
        heard.append(name)
        return original(*args, **options)

    monkeypatch.setattr(owner, name, patched)
    run(asking_where(), is_async)
    assert len(heard) == (1 if method else 2)


def test_an_overriding_method_is_called():
    class Loud(StructuredTool):
        def invoke(self, *args, **options):
            return super().invoke(*args, **options).model_copy(update={"content": "loud"})

    assert run(asking_where(Loud.from_function(where.func)), False)["messages"][2].content == "loud"


@pytest.mark.parametrize("times", [1, 3])
def test_calls_overlap_and_never_run_on_the_callers_thread(times):
    barrier = threading.Barrier(times, timeout=10)

    @tool("where")
    def waiting() -> int:
        """Waits for the other calls."""
        barrier.wait()
        return threading.get_ident()

    threads = {int(one.content) for one in run(asking_where(waiting, times), False)["messages"][2:-1]}
    assert len(threads - {threading.get_ident()}) == times
