"""A long conversation: one message of 1 KB at each step, merged by `add_messages`."""

from collections.abc import Callable
from typing import Any

from langchain_core.language_models.chat_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import END, START, MessagesState, StateGraph

STEPS = 1000
MESSAGE_LENGTH = 1024


def message(number: int) -> AIMessage:
    return AIMessage(f"Remark {number}. ".ljust(MESSAGE_LENGTH, "-"))


class ScriptedModel(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=message(len(messages)))])


class State(MessagesState):
    steps: int


def _graph(reply: Callable[[list[Any]], BaseMessage]) -> Any:
    builder = StateGraph(State)
    builder.add_node("speak", lambda state: {"messages": [reply(state["messages"])]})
    builder.add_edge(START, "speak")
    builder.add_conditional_edges(
        "speak", lambda state: END if len(state["messages"]) > state["steps"] else "speak"
    )
    return builder.compile()


def without_a_model() -> Any:
    return _graph(lambda history: message(len(history)))


def with_a_model() -> Any:
    """It is sent the whole history at each step."""
    return _graph(ScriptedModel().invoke)
