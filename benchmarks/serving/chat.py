"""The chat app. Its model is sent the whole conversation and answers at once, as an OpenAI model would."""

import asyncio
import pydoc_data.topics
from functools import cache
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from benchmarks.serving.engines import Engine

ASKS = "Ask me first."


@cache
def _prose() -> str:
    """Python's own manual, so that the text compresses as English does."""
    return " ".join(" ".join(pydoc_data.topics.topics.values()).split())


def _text(position: int, length: int) -> str:
    start = position * 7919 % (len(_prose()) - length)
    return _prose()[start : start + length]


def question(position: int) -> HumanMessage:
    return HumanMessage(_text(position, 100))


def answer(position: int) -> AIMessage:
    given, made = 60 * position, 90 + position % 20
    usage = {"prompt_tokens": given, "completion_tokens": made, "total_tokens": given + made}
    return AIMessage(
        _text(position, 400),
        response_metadata={"token_usage": usage, "model_name": "scripted", "finish_reason": "stop"},
        usage_metadata={"input_tokens": given, "output_tokens": made, "total_tokens": given + made},
    )


def conversation(start: int, stop: int) -> list[BaseMessage]:
    return [(answer if at % 2 else question)(at) for at in range(start, stop)]


class Model(BaseChatModel):
    wait: float = 0  # seconds, in an async call

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _generate(self, messages: Any, stop: Any = None, run_manager: Any = None, **_: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=answer(len(messages)))])

    async def _agenerate(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **_: Any
    ) -> ChatResult:
        await asyncio.sleep(self.wait)
        return self._generate(messages)


def chat_graph(engine: Engine, saver: Any, *, wait: float | None = None) -> Any:
    """With a `wait` its node is async."""
    model = Model(wait=wait or 0)

    def reply(state: Any) -> dict[str, Any]:
        if state["messages"][-1].content == ASKS:
            engine.types.interrupt("May I?")
        return {"messages": [model.invoke(state["messages"])]}

    async def areply(state: Any) -> dict[str, Any]:
        return {"messages": [await model.ainvoke(state["messages"])]}

    builder = engine.graphs.StateGraph(engine.graphs.MessagesState)
    builder.add_node("reply", reply if wait is None else areply).add_edge(engine.graphs.START, "reply")
    return engine.ready(builder.compile(saver))
