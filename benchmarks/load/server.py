"""The chat behind FastAPI. `ENGINE` and `DATABASE` in the environment say on what."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import Body, FastAPI

from benchmarks.serving.chat import chat_graph
from benchmarks.serving.engines import OURS, Engine

MODEL_WAIT = 0.2  # seconds
_CONNECTIONS = 16  # as many as our saver opens


@asynccontextmanager
async def _saver(engine: Engine, url: str) -> AsyncIterator[Any]:
    if engine == OURS:
        from agno_port.checkpoint import PostgresSaver

        async with PostgresSaver(url) as ours:
            yield ours
        return
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
    from psycopg_pool import AsyncConnectionPool

    settings = {"autocommit": True, "prepare_threshold": 0}
    pool: Any = AsyncConnectionPool(url, max_size=_CONNECTIONS, kwargs=settings, open=False)
    async with pool:
        await (theirs := AsyncPostgresSaver(pool)).setup()
        yield theirs


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    engine = Engine(os.environ["ENGINE"])
    async with _saver(engine, os.environ["DATABASE"]) as saver:
        app.state.graph = chat_graph(engine, saver, wait=MODEL_WAIT)
        yield


app = FastAPI(lifespan=_lifespan)


@app.post("/chat/{thread}")
async def chat(thread: str, text: str = Body()) -> tuple[int, str]:
    state = await app.state.graph.ainvoke(
        {"messages": [("user", text)]}, {"configurable": {"thread_id": thread}}
    )
    return len(state["messages"]), state["messages"][-1].content
