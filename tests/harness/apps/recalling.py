"""A ready-made agent with two stores. The test moves it by changing its imports."""

import json
from pathlib import Path
from typing import Annotated

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.prebuilt import InjectedStore, create_react_agent
from langgraph.store.base import BaseStore, Item, PutOp
from langgraph.store.memory import InMemoryStore
from outside import ask


class Asker(BaseChatModel):
    _llm_type = property(lambda self: "asker")

    def bind_tools(self, tools):
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(self, messages, stop=None, run_manager=None, **options):
        calls = (
            [] if messages[-1].type == "tool" else [{"name": "remember", "args": {"fact": "茶"}, "id": "1"}]
        )
        return ChatResult(generations=[ChatGeneration(message=AIMessage(ask("model"), tool_calls=calls))])


class Diary(BaseStore):
    """One item, in a file."""

    def batch(self, ops):
        [op], path = ops, Path("diary.json")
        if isinstance(op, PutOp):
            path.write_text(json.dumps({"entry": ask("diary")}))
            return [None]
        times = {"created_at": "2024-01-01T00:00:00", "updated_at": "2024-01-02T00:00:00"}
        return [Item(namespace=op.namespace, key=op.key, value=json.loads(path.read_text()), **times)]

    async def abatch(self, ops):
        return self.batch(ops)


def embed(texts):
    return [[1.0, int(ask("embed")[-4:], 16)] for _ in texts]


def remember(fact: str, store: Annotated[BaseStore, InjectedStore]) -> str:
    """Keeps a fact."""
    store.put(("facts",), "drink", {"text": fact}, ttl=None)
    store.batch([PutOp(("audit",), "last", {"by": "tool"}, index=False)])
    diary = Diary()
    diary.put(("days",), "today", {"mood": "calm"})
    return str(diary.get(("days",), "today"))


def prompt(state, *, store: BaseStore):
    known = [(item.value, item.score) for item in store.search(("facts",), query="drinks")]
    return [SystemMessage(f"You know {known}"), *state["messages"]]


agent = create_react_agent(
    Asker(),
    [remember],
    prompt=prompt,
    pre_model_hook=lambda state: {"llm_input_messages": state["messages"][-2:]},
    post_model_hook=lambda state: {},
    store=InMemoryStore(index={"dims": 2, "embed": embed}),
    name="recaller",
)
