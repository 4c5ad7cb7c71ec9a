"""Serves `served.py`. It gives the graph its saver, as servers do."""

import os
import uuid
from contextlib import asynccontextmanager

from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command
from served import graph


@asynccontextmanager
async def lifespan(app):
    async with AsyncSqliteSaver.from_conn_string("threads.db") as saver:
        graph.checkpointer = saver
        yield


app = FastAPI(lifespan=lifespan)


def given(thread, text):
    input = Command(resume=text) if text == "yes" else {"messages": [("user", text)]}
    return input, {"configurable": {"thread_id": thread, "connection": object()}}


@app.get("/ready")
def ready():
    return {"process": os.getpid(), "token": str(uuid.uuid4())}


@app.post("/invoke/{thread}")
async def invoke(thread: str, text: str):
    return (await graph.ainvoke(*given(thread, text)))["messages"][-1].content


@app.post("/stream/{thread}")
def stream(thread: str, text: str):
    async def words():
        async for message, _ in graph.astream(*given(thread, text), stream_mode="messages"):
            yield message.content

    return StreamingResponse(words())


@app.post("/events/{thread}")
def events(thread: str, text: str):
    async def words():
        async for event in graph.astream_events(*given(thread, text), version="v2"):
            if event["event"] == "on_chat_model_stream":
                yield event["data"]["chunk"].content

    return StreamingResponse(words())
