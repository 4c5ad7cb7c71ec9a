"""A scripted chat model, and messages reduced to what a test compares."""

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class ScriptedModel(BaseChatModel):
    """Gives the reply whose position is the number of AI messages so far, then repeats the last."""

    replies: list[AIMessage]

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        turn = min(sum(isinstance(message, AIMessage) for message in messages), len(self.replies) - 1)
        return ChatResult(generations=[ChatGeneration(message=self.replies[turn].model_copy(deep=True))])


def call(name, id="1", **args):
    return {"name": name, "args": args, "id": id, "type": "tool_call"}


def asks(*calls):
    return AIMessage("", tool_calls=list(calls))


def contents(messages):
    return [message.content for message in messages]
