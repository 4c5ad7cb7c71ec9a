"""A scripted chat model that streams, and keeps what it was asked."""

import json
import re

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from pydantic import Field


class Script(BaseChatModel):
    """Gives its replies in order. A call too many is an error."""

    replies: list[AIMessage]
    prompts: list = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "script"

    def bind_tools(self, tools, **options):
        return self

    def _next_reply(self, messages):
        self.prompts.append([message.model_copy(deep=True) for message in messages])
        return self.replies[len(self.prompts) - 1].model_copy(deep=True)

    def _generate(self, messages, stop=None, run_manager=None, **options):
        return ChatResult(generations=[ChatGeneration(message=self._next_reply(messages))])

    def _stream(self, messages, stop=None, run_manager=None, **options):
        reply = self._next_reply(messages)
        for word in re.findall(r"\S+\s*", reply.content):
            yield ChatGenerationChunk(message=AIMessageChunk(word))
        for index, asked in enumerate(reply.tool_calls):
            part = {
                "name": asked["name"],
                "args": json.dumps(asked["args"]),
                "id": asked["id"],
                "index": index,
            }
            yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=[part]))


def script(*replies):
    """A reply is a text, a tool call or a list of tool calls."""
    messages = []
    for turn, reply in enumerate(replies):
        calls = [] if isinstance(reply, str) else reply if isinstance(reply, list) else [reply]
        calls = [{**one, "id": f"{one['name']}-{turn}-{index}"} for index, one in enumerate(calls)]
        messages.append(AIMessage("" if calls else reply, tool_calls=calls))
    return Script(replies=messages)


def call(name, /, **args):
    return {"name": name, "args": args, "type": "tool_call"}
