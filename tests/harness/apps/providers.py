"""Every way of calling a model, on two real client libraries."""

import openai
from langchain_anthropic import ChatAnthropic
from langchain_core.callbacks import BaseCallbackHandler
from langchain_openai import ChatOpenAI
from outside import chain
from pydantic import BaseModel


class Rating(BaseModel):
    stars: int


class Listener(BaseCallbackHandler):
    def __init__(self):
        self.heard = []

    def on_chat_model_start(self, *args, **kwargs):
        self.heard.append("start")

    def on_llm_new_token(self, token, **kwargs):
        self.heard.append("token")

    def on_llm_end(self, *args, **kwargs):
        self.heard.append("end")


class Shouting(ChatOpenAI):
    def invoke(self, *args, **kwargs):
        answer = super().invoke(*args, **kwargs)
        answer.content = answer.content.upper()
        return answer


model = ChatOpenAI(model="scripted", max_retries=0)


def note(**facts):
    return {"notes": [facts]}


def plain(state):
    return note(invoke=model.invoke("你好").content, stream=[chunk.content for chunk in model.stream("long")])


async def awaited(state):
    chunks = [chunk.content async for chunk in model.astream("long")]
    return note(ainvoke=(await model.ainvoke("你好")).content, astream=chunks)


def with_tools(state):
    bound = model.bind_tools([Rating])
    first, *rest = bound.stream("tool")
    return note(tool_calls=bound.invoke("tool").tool_calls, streamed_calls=sum(rest, first).tool_calls)


def structured(state):
    by_schema = model.with_structured_output(Rating).invoke("json")
    by_tool = model.with_structured_output(Rating, method="function_calling").invoke("tool")
    return note(structured=[isinstance(answer, Rating) and answer.stars for answer in (by_schema, by_tool)])


def own_class(state):
    listener = Listener()
    shouting = Shouting(model="scripted", streaming=True, callbacks=[listener])
    return note(shouted=shouting.invoke("short").content, cls=type(shouting).__name__, heard=listener.heard)


def refused(state):
    try:
        model.invoke("expired")
    except openai.AuthenticationError as error:
        return note(status=error.status_code, error=str(error))


def second_provider(state):
    answer = ChatAnthropic(model="claude-mock", max_tokens=64, max_retries=0).invoke("hi")
    return note(anthropic=answer.text, message=answer)


graph = chain(plain, awaited, with_tools, structured, own_class, refused, second_provider)
