"""A script that runs `helpdesk.py` in many ways, each on a thread of that name."""

import contextlib
import os
import random
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import httpx
from helpdesk import build
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
from outside import Talker, chain

graph = build(InMemorySaver(), InMemoryStore())


def on(thread, **more):
    return {"configurable": {"thread_id": thread, **more}}


def do(thread, what, **more):
    return graph.invoke({"do": what}, on(thread, **more))


class Uploader(BaseCallbackHandler):
    def on_llm_end(self, response, **_):
        httpx.get(f"{os.environ['SITE']}/quote")


def unrelated(state):
    return {"notes": [Talker().invoke("not ours").content]}


def main():
    Path("own-key.txt").write_text(str(uuid.uuid4()))
    chain(unrelated).compile().invoke({"notes": []})

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda thread: [do(thread, "talk"), do(thread, "talk")], ["one", "two"]))

    do("edited", "talk")
    graph.update_state(on("edited"), {"notes": ["by hand"]})
    do("edited", "talk")

    pauses = do("by-id", "ask")["__interrupt__"]
    graph.invoke(Command(resume={one.id: one.value.upper() for one in reversed(pauses)}), on("by-id"))

    pauses = do("partly", "ask")["__interrupt__"]
    graph.invoke(Command(resume={pauses[1].id: "only this"}), on("partly"))

    do("failing", "talk")
    with contextlib.suppress(ValueError):
        do("failing", "fail")
    do("failing", "talk")

    next(graph.stream({"do": "talk"}, on("left"), stream_mode="values"))
    do("left", "talk")

    Path("count.txt").write_text("7")
    for thread in ("counting", "counting", "interleaved", "between", "interleaved"):
        do(thread, "count")

    for thread in ("store", "store-too", "store"):
        do(thread, "remember")

    do("token", "log_in", api_key="typed-0123456789abcdef")
    do("token", "talk")
    Path("drawn.txt").write_text(do("drawn", "draw")["notes"][0])
    do("drawn", "send_key")

    graph.with_config(callbacks=[Uploader()], tags=["copy"]).invoke({"do": "talk"}, on("handled"))

    with patch("harness.observe.run_tracer._freeze_writes", side_effect=RuntimeError):
        assert do("spoiled", "talk")["notes"]

    random.seed(1)
    assert random.random() == random.Random(1).random()


if __name__ == "__main__":
    main()
