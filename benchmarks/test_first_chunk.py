"""How long a consumer waits for the start of a simulated model's answer, against all of it."""

import asyncio
import statistics
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, TypedDict

from langgraph.config import get_stream_writer
from langgraph.graph import StateGraph

from agno_port import AgnoState, AgnoWorkflow
from agno_port.streams import node_chunks, redact, sentences
from benchmarks.results import Results

SENTENCE = "The shares rose today after the firm reported strong earnings. "
WORDS = [f"{word} " for word in SENTENCE.split()] * 10
SECONDS_A_WORD = 0.01
ROUNDS = 7
LEAST_RATIO = 20


@dataclass
class State(AgnoState):
    answer: str = ""


class DictState(TypedDict):
    answer: str


async def model() -> AsyncGenerator[str, None]:
    for word in WORDS:
        await asyncio.sleep(SECONDS_A_WORD)
        yield word


async def write(state: State) -> AsyncGenerator[str | dict[str, str], None]:
    answer = ""
    async for word in model():
        answer += word
        yield word
    yield {"answer": answer}


async def write_on_langgraph(state: DictState) -> DictState:
    answer, send = "", get_stream_writer()
    async for word in model():
        answer += word
        send(word)
    return {"answer": answer}


def test_first_chunk(results: Results) -> None:
    workflow = AgnoWorkflow(State).add_node("write", write).set_entry_point("write").compile()
    graph = StateGraph(DictState).add_node("write", write_on_langgraph).set_entry_point("write").compile()

    async def whole_answer() -> AsyncGenerator[str, None]:
        yield (await workflow.ainvoke({}))["answer"]

    def chunks() -> Any:
        return node_chunks(workflow.astream({}))

    ways: dict[str, tuple[Callable[[], Any], str]] = {
        "the whole answer": (whole_answer, SENTENCE * 10),
        "the first sentence, redacted": (lambda: sentences(redact(chunks(), patterns=[r"sk-\w+"])), SENTENCE),
        "the first chunk": (chunks, WORDS[0]),
        "the first chunk, on LangGraph": (
            lambda: graph.astream({"answer": ""}, stream_mode="custom"),
            WORDS[0],
        ),
        "the first word of the model alone": (model, WORDS[0]),
    }
    with asyncio.Runner() as runner:
        # The ways take turns, so that a change in the machine's load reaches them all.
        rounds = [{name: runner.run(_wait(*way)) for name, way in ways.items()} for _ in range(ROUNDS)]
    results.waits = {name: statistics.median(waits[name] for waits in rounds) for name in ways}
    assert results.waits["the whole answer"] / results.waits["the first chunk"] >= LEAST_RATIO


async def _wait(start: Callable[[], Any], expected: str) -> float:
    started = time.perf_counter()
    async with aclosing(start()) as stream:
        first = await anext(stream)
        waited = time.perf_counter() - started
    assert first == expected
    return waited
