"""Equal requests side by side, streams that are cut short, and the seams beside chat models."""

import asyncio
import itertools
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.embeddings import Embeddings
from langchain_core.language_models.llms import LLM
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk, GenerationChunk
from langchain_core.tools import Tool, tool
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Send
from outside import IS_REPLAY, Notes, Talker, ask
from pydantic import BaseModel

# Side-by-side calls arrive first to last in the live run, and last to first in a replay.


def delay(position):
    return 0.04 * (2 - position if IS_REPLAY else position)


class Late(BaseCallbackHandler):
    def on_chat_model_start(self, *args, metadata, **kwargs):
        time.sleep(delay(metadata["position"]))

    def on_tool_start(self, *args, tool_call_id=None, **kwargs):
        time.sleep(delay(int(tool_call_id or 0)))


def at(position):
    return {"callbacks": [Late()], "metadata": {"position": position}}


class Dripping(Talker):
    def _stream(self, messages, stop=None, run_manager=None, **options):
        try:
            while True:
                yield ChatGenerationChunk(message=AIMessageChunk(ask("drip")))
        finally:
            Talker().invoke("clean up")

    async def _astream(self, messages, stop=None, run_manager=None, **options):
        for count in itertools.count():
            await asyncio.sleep(0 if count < 2 else 60)
            yield ChatGenerationChunk(message=AIMessageChunk(ask("drip")))


class Vectors(Embeddings):
    def embed_documents(self, texts):
        return [[float(int(ask("vector")[-4:], 16))] for _ in texts]

    def embed_query(self, text):
        return self.embed_documents([text])[0]


class AsyncVectors(BaseModel, Vectors):
    model: str = "async-vectors"

    async def aembed_query(self, text):
        return [float(int(ask("vector")[-4:], 16))]


class Completer(LLM):
    _llm_type = property(lambda self: "completer")

    def _call(self, prompt, stop=None, run_manager=None, **options):
        return ask("completion")

    def _stream(self, prompt, stop=None, run_manager=None, **options):
        for _ in range(2):
            run_manager.on_llm_new_token(text := ask("token"))
            yield GenerationChunk(text=text)


class Tokens(BaseCallbackHandler):
    def __init__(self):
        self.heard = []

    def on_llm_new_token(self, token, **kwargs):
        self.heard.append(token)


@tool
def roll(sides: int = 6) -> str:
    """Sync."""
    return ask("roll")


@tool
async def headline(topic: str) -> str:
    """Async."""
    return ask("headline")


@tool
def threaded() -> str:
    """Calls a model and opens a socket in a thread of its own."""

    def work():
        answers.append(Talker().invoke("inside").content)
        with socket.create_server(("127.0.0.1", 0)) as own:
            socket.create_connection(own.getsockname()).close()

    answers = []
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    return answers[0]


def note(**facts):
    return {"notes": [facts]}


def say(position):
    return Talker().invoke("same", at(position)).content


def sent(position):
    return note(**{f"sent{position}": say(position)})


def left(state):
    return note(left=say(0))


def right(state):
    return note(right=say(2))


def side_by_side(state, config):
    batch = Talker().batch(["same"] * 3, [at(position) for position in range(3)])
    with ThreadPoolExecutor(3) as pool:
        pooled = list(pool.map(say, range(3)))
    calls = [{"name": "roll", "args": {}, "id": str(position)} for position in range(3)]
    rolls = ToolNode([roll]).invoke([AIMessage("", tool_calls=calls)], config | {"callbacks": [Late()]})
    return note(batch=[m.content for m in batch], pooled=pooled, rolls=[m.content for m in rolls])


async def gathered(state):
    answers = await asyncio.gather(*(Talker().ainvoke("same", at(position)) for position in range(3)))
    batch = await Talker().abatch(["same"] * 3, [at(position) for position in range(3)])
    return note(gathered=[answer.content for answer in answers], abatch=[m.content for m in batch])


async def cut_short(state):
    stream, astream, cancelled = Dripping().stream("close"), Dripping().astream("aclose"), []
    facts = {"closed": next(stream).content, "aclosed": (await anext(astream)).content}
    stream.close()
    await astream.aclose()
    facts["broken"] = [chunk.content for chunk in itertools.islice(Dripping().stream("break"), 3)]
    try:
        async with asyncio.timeout(0.5):
            async for chunk in Dripping().astream("cancel"):
                cancelled.append(chunk.content)
    except TimeoutError:
        facts["cancelled"] = cancelled
    return note(**facts)


async def other_seams(state):
    tokens, old_style = Tokens(), Tool("lookup", lambda query: ask("lookup"), "Has one input.")
    return note(
        vectors=[
            *Vectors().embed_documents(["甲", "乙"]),
            Vectors().embed_query(text="丙"),
            *await Vectors().aembed_documents(["丁"]),
            await AsyncVectors().aembed_query("戊"),
        ],
        completions=[Completer().invoke("a"), await Completer().ainvoke("b"), *Completer().batch(["c", "d"])],
        streamed=list(Completer().stream("e", {"callbacks": [tokens]})),
        tokens=tokens.heard,
        direct=[roll.func(20), await headline.coroutine("chips"), old_style.func("q"), roll.invoke({})],
        threaded=threaded.invoke({}),
    )


builder = StateGraph(Notes).add_node(sent).add_node(left).add_node(right)
builder.add_conditional_edges(START, lambda _: ["left", "right", *(Send("sent", n) for n in range(3))])
graph = builder.add_sequence([side_by_side, gathered, cut_short, other_seams]).add_edge(
    "left", "side_by_side"
)
