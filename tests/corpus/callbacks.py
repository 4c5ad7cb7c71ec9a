"""Handlers and streams that hear of the runs inside a body which a replay skips."""

from tests.corpus.app import App, Edit

MODEL = """
    from langchain_core.callbacks import *
    from langchain_core.language_models import FakeListChatModel, FakeMessagesListChatModel
    from langchain_core.messages import AIMessage

    usage = {"input_tokens": 6, "output_tokens": 4, "total_tokens": 10}
    answer = AIMessage("ok", usage_metadata=usage, response_metadata={"model_name": "m"})
"""

token_counter = App(
    MODEL
    + """
    counter = UsageMetadataCallbackHandler()
    model = FakeMessagesListChatModel(responses=[answer], callbacks=[counter])

    @tool
    def shorten(text: str) -> str:
        \"""Shorten.\"""
        return model.invoke(text).content

    @tool
    def summarise(text: str) -> str:
        \"""Summarise.\"""
        return shorten.invoke(model.invoke(text).content)

    def work(state):
        with get_usage_metadata_callback() as counted:
            summarise.invoke("long")
        return {"out": [one.usage_metadata["m"]["total_tokens"] for one in (counted, counter)]}
    """,
    wrong={
        "inner_tag": Edit(
            "invoke(model.invoke(text)", 'invoke(model.invoke(text, {"tags": ["x"]})', "config.tags"
        )
    },
    harmless={"rewritten": Edit("return shorten.invoke(", 'return "" + shorten.invoke(')},
)

handler_with_work_of_its_own = App(
    MODEL
    + """
    import httpx
    from langgraph.config import get_stream_writer

    class Budget(BaseCallbackHandler):
        raise_error = True

        def __init__(self):
            self.heard, self.names = [], {}

        def on_tool_start(self, serialized, text, *, run_id, **_):
            self.names[run_id] = serialized["name"]

        def on_chat_model_start(self, serialized, messages, *, parent_run_id, name, tags, metadata, **_):
            parent = self.names[parent_run_id]
            self.heard.append([messages[0][0].content, parent, name, tags, metadata["team"]])
            if len(self.heard) > 5:
                raise RuntimeError("over budget")

        def on_llm_new_token(self, token, **_):
            get_stream_writer()(token)

        def on_llm_error(self, error, **_):
            self.heard.append(type(error).__name__)

        def on_llm_end(self, result, **_):
            httpx.post(URL + "/info", json={"said": result.generations[0][0].text})
            with open("usage.log", "a") as log:
                log.write("a call\\n")

    @tool
    def draft(text: str) -> str:
        \"""Draft.\"""
        config = {"run_name": "drafter", "tags": ["inner"], "metadata": {"team": "a"}}
        try:
            list(FakeListChatModel(responses=["no"], error_on_chunk_number=1).stream(text, config))
        except Exception:
            chunks = FakeListChatModel(responses=["yes"]).stream(text, config)
            return "".join(chunk.content for chunk in chunks)

    def work(state):
        Path("usage.log").write_text("")
        budget = Budget()
        said = draft.invoke("hi", {"callbacks": [budget]})
        return {"out": [said, budget.heard, Path("usage.log").read_text()]}
    """,
    wrong={"budget": Edit("> 5", "> 2", "a callback inside the tool draft raises RuntimeError")},
)

INNER_STREAM = (
    MODEL
    + """
    from langchain_core.output_parsers import StrOutputParser

    writer = FakeListChatModel(responses=["one two"]) | StrOutputParser()

    @tool
    async def write(text: str) -> str:
        \"""Write.\"""
        await adispatch_custom_event("progress", {"done": 0})
        await FakeListChatModel(responses=["hidden"]).ainvoke(text, {"tags": ["nostream"]})
        return await writer.ainvoke(text)

    async def work(state):
        return {"out": await write.ainvoke("hi")}
"""
)

messages_mode = App(
    INNER_STREAM
    + """
    async def main(given):
        stream = chain(work).compile().astream(given, stream_mode="messages")
        return [[chunk.content, about["langgraph_node"]] async for chunk, about in stream]
    """,
    target="main",
    wrong={
        "not_streamed": Edit(
            'stream_mode="messages")', 'stream_mode="messages", config={"tags": ["nostream"]})', "messages"
        )
    },
)

events = App(
    INNER_STREAM
    + """
    async def main(given):
        heard = [event async for event in chain(work).compile().astream_events(given)]
        inner = [event for event in heard if not event["event"].startswith("on_chain")]
        return [[event["event"], event["name"], len(event["parent_ids"])] for event in inner]
    """,
    target="main",
)

own_model_with_tokens = App(
    MODEL
    + """
    from langchain_core.language_models import SimpleChatModel

    class Gateway(SimpleChatModel):
        _llm_type = "gateway"

        def _call(self, messages, stop=None, run_manager=None, **_):
            run_manager.on_llm_new_token("thinking")
            return FakeMessagesListChatModel(responses=[answer]).invoke(messages).content

    class Tokens(BaseCallbackHandler):
        heard = []

        def on_llm_new_token(self, token, **_):
            self.heard.append(token)

    async def work(state):
        with get_usage_metadata_callback() as counted:
            await Gateway().ainvoke("hi", {"callbacks": [Tokens()]})
        return {"out": [Tokens.heard, counted.usage_metadata["m"]]}
    """,
)

agent_with_parallel_tools = App(
    MODEL
    + """
    from langchain.agents import create_agent
    from langchain_core.runnables import RunnableConfig
    from langgraph.checkpoint.memory import InMemorySaver

    class Planner(FakeMessagesListChatModel):
        def bind_tools(self, tools, **_):
            return self

    @tool
    def look_up(topic: str, config: RunnableConfig) -> str:
        \"""Look up.\"""
        return FakeListChatModel(responses=[topic * 2]).invoke(topic, config).content

    calls = [{"name": "look_up", "args": {"topic": topic}, "id": topic} for topic in ("tea", "rice")]
    planner = Planner(responses=[AIMessage("", tool_calls=calls), answer])

    async def main(given):
        agent = create_agent(planner, [look_up], name="buyer", checkpointer=InMemorySaver())
        config = {"tags": ["shop"], "configurable": {"thread_id": "1", "user": "ann"}}
        config["callbacks"] = [counter := UsageMetadataCallbackHandler()]
        stream = agent.astream({"messages": "hi"}, config, stream_mode="messages")
        return sorted([chunk.content async for chunk, _ in stream]), counter.usage_metadata
    """,
    target="main",
    needs=("langchain",),
    wrong={"no_tag": Edit('"tags": ["shop"], ', "", "config.tags")},
)

chain_streamed_inside_a_tool = App(
    INNER_STREAM.replace("await writer.ainvoke(text)", '"".join([one async for one in writer.astream(text)])')
    + """
    async def main(given):
        heard = chain(work).compile().astream_events(given)
        return [one["data"]["chunk"].content async for one in heard if one["event"] == "on_chat_model_stream"]
    """,
    target="main",
)
