"""LangGraph's savers, and a thread on one of them that can be driven the same way sync and async."""

import asyncio
import uuid
from contextlib import AsyncExitStack, contextmanager

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from tests.agno_port.bridges.langgraph.engines import LANGGRAPH, PORTED, assert_same, described, running_on

SAVERS = ["memory", "sqlite", "async sqlite", "postgres", "async postgres"]


class Storage:
    """An open saver. An async one is used through the graph's async methods, on a loop of its own."""

    def __init__(self, saver, runner=None):
        self.saver = saver
        self._runner = runner

    def call(self, graph, method, *arguments, **options):
        if self._runner is None:
            result = getattr(graph, method)(*arguments, **options)
            return list(result) if method == "get_state_history" else result
        result = getattr(graph, f"a{method}")(*arguments, **options)
        return self._runner.run(_listed(result) if method == "get_state_history" else result)


async def _listed(items):
    return [item async for item in items]


@contextmanager
def opened(kind, request):
    if kind == "memory":
        yield Storage(InMemorySaver())
        return
    if kind.endswith("sqlite"):
        classes, address = (SqliteSaver, AsyncSqliteSaver), ":memory:"
    else:
        from langgraph.checkpoint.postgres import PostgresSaver
        from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

        classes, address = (PostgresSaver, AsyncPostgresSaver), request.getfixturevalue("postgres_url")
    if not kind.startswith("async"):
        with classes[0].from_conn_string(address) as saver:
            saver.setup()
            yield Storage(saver)
        return
    with asyncio.Runner() as runner:
        stack = AsyncExitStack()
        try:
            saver = runner.run(stack.enter_async_context(classes[1].from_conn_string(address)))
            runner.run(saver.setup())
            yield Storage(saver, runner)
        finally:
            runner.run(stack.aclose())


class Thread:
    """A new thread, whose turns go to the given engines in rotation, each on a newly compiled graph."""

    def __init__(self, storage, engines):
        self.ran = []  # the story's nodes add their names
        self.seen = []
        self._storage = storage
        self._engines = list(engines)
        self._config = {"configurable": {"thread_id": str(uuid.uuid4())}}

    def use(self, build):
        """`build(saver)` compiles the graph."""
        self._build = build

    def invoke(self, input, *, at=None, in_order=False, **options):
        """`in_order` runs one task at a time, for a result that lists questions as they were asked."""
        config = {**(at or self._config), **({"max_concurrency": 1} if in_order else {})}
        return self._turn("invoke", input, config, **options)

    def update_state(self, values, *, at=None, **options):
        self._turn("update_state", at or self._config, values, **options)

    def history(self, engine):
        with running_on(engine):
            states = self._storage.call(self._build(self._storage.saver), "get_state_history", self._config)
        return [described(state) for state in reversed(states)]

    def _turn(self, method, *arguments, **options):
        engine, *others = self._engines
        self._engines = [*others, engine]
        with running_on(engine):
            graph = self._build(self._storage.saver)
            try:
                result = self._storage.call(graph, method, *arguments, **options)
            except Outage as error:
                result = str(error)
            self.state = self._storage.call(graph, "get_state", self._config, subgraphs=True)
        self.seen.append({"result": result if method == "invoke" else None, "state": described(self.state)})
        return result


class Outage(Exception):
    """A node's planned failure. A turn returns its text."""


def hand_over(story, storage):
    """Tells `story` wholly on LangGraph, then changing engine at every turn, starting with each."""

    def tell(*engines):
        thread = Thread(storage, engines)
        story(thread)
        # The history is read by the engine that did not start it.
        return {"turns": thread.seen, "ran": sorted(thread.ran), "history": thread.history(engines[-1])}

    expected = tell(LANGGRAPH)
    assert_same(expected, tell(LANGGRAPH, PORTED))
    assert_same(expected, tell(PORTED, LANGGRAPH))
