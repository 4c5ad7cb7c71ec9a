"""Apps in which what happens first is down to timing."""

from tests.corpus.app import App, Edit

SAVER = """
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command, Send, interrupt
    THREAD = {"configurable": {"thread_id": "1"}}
"""
MODEL = """
    from langchain_core.language_models import FakeListChatModel
    from langgraph.graph import MessagesState
    from langgraph.types import Send
"""
IN_PLACE = """
    class Notes(TypedDict, total=False):
        q: str
        notes: list

    def start(state):
        return {"notes": []}

    DEF work(state):
        state["notes"].append("worked")
        return state

    steps = [start, *((f"step{n}", work) for n in range(6))]
    graph = chain(*steps, state=Notes).compile(InMemorySaver())
"""
SAVES_OTHER_VALUES = "the saved thread holds other values"
FORGETFUL = """
    class Forgetful(InMemorySaver):
        def put(self, config, checkpoint, *rest):
            values = {k: v[:2] if k == "notes" else v for k, v in checkpoint["channel_values"].items()}
            return super().put(config, {**checkpoint, "channel_values": values}, *rest)

    def main(given):
        return graph.copy({"checkpointer": InMemorySaver()}).invoke(given, THREAD)
"""

append_in_place = App(
    SAVER + IN_PLACE.replace("DEF", "def") + FORGETFUL,
    "main",
    wrong={"saves_less": Edit('r": InMemorySaver()', 'r": Forgetful()', SAVES_OTHER_VALUES)},
)
append_in_place_async = App(SAVER + IN_PLACE.replace("DEF", "async def"))

QUESTIONS = """
    def review(state):
        time.sleep(os.urandom(1)[0] / 50_000)
        return {"log": [[state["q"], interrupt("Approve?")]]}

    builder = StateGraph(State).add_node(review)
    builder.add_conditional_edges(START, lambda _: [Send("review", {"q": str(n)}) for n in range(5)])
"""
equal_questions = App(
    SAVER
    + QUESTIONS
    + """
    def main(given):
        graph = builder.compile(InMemorySaver())
        first = graph.invoke(given, THREAD)
        answers = {one.id: answer for one, answer in zip(graph.get_state(THREAD).interrupts, "abcde")}
        return first, graph.invoke(Command(resume=answers), THREAD)
    """,
    "main",
    wrong={"answers_swapped": Edit('"abcde"', '"bacde"', "graph input.resume")},
)
equal_questions_streamed = App(
    SAVER
    + QUESTIONS
    + """
    def main(given):
        graph = StateGraph(State).add_node("inner", builder.compile()).add_edge(START, "inner")
        graph = graph.compile(InMemorySaver())
        list(graph.stream(given, THREAD, stream_mode="updates", subgraphs=True))
        tasks = graph.get_state(THREAD, subgraphs=True).tasks[0].state.tasks
        answers = {task.interrupts[0].id: answer for task, answer in zip(tasks, "abcde")}
        return graph.invoke(Command(resume=answers), THREAD)
    """,
    "main",
)
equal_messages = App(
    MODEL
    + """
    def answer(state):
        time.sleep(os.urandom(1)[0] / 50_000)
        return {"messages": FakeListChatModel(responses=["ok"]).invoke("hi")}

    def main(given):
        builder = StateGraph(MessagesState).add_node(answer)
        graph = builder.add_conditional_edges(START, lambda _: [Send("answer", {})] * 5).compile()
        return len(list(graph.stream({"messages": []}, stream_mode=["messages", "updates", "values"])))
    """,
    "main",
)

TOOLS = """
    from langchain_core.messages import AIMessage
    from langgraph.graph import MessagesState
    from langgraph.prebuilt import ToolNode

    def asking(name, delay):
        @tool(name)
        DEF ask() -> str:
            "Look something up, then ask for approval."
            SLEEP(delay)
            return interrupt(name)

        return ask

    async def main(given):
        tools = ToolNode([asking("slow", 0.05), asking("fast", 0)])
        graph = StateGraph(MessagesState).add_node(tools).add_edge(START, "tools").compile(InMemorySaver())
        calls = [{"name": name, "args": {}, "id": f"call_{name}"} for name in ("slow", "fast")]
        state = RUN({"messages": [AIMessage("", tool_calls=calls)]}, THREAD)
        while "__interrupt__" in state:
            state = RUN(Command(resume={q.id: f"yes to {q.value}" for q in state["__interrupt__"]}), THREAD)
        return [message.content for message in state["messages"][1:]]
"""
tools_that_both_ask = App(
    SAVER
    + TOOLS.replace("DEF", "async def")
    .replace("SLEEP", "await asyncio.sleep")
    .replace("RUN", "await graph.ainvoke"),
    "main",
    wrong={"says_no": Edit("yes to", "no to", "the graph is given another input")},
)
tools_that_both_ask_in_threads = App(
    SAVER + TOOLS.replace("DEF", "def").replace("SLEEP", "time.sleep").replace("RUN", "graph.invoke"), "main"
)

first_token = App(
    MODEL
    + """
    def work(state):
        return {"out": FakeListChatModel(responses=["Hello"], sleep=0.01).invoke(state["q"]).content}

    def main(given):
        for chunk, _ in chain(work).compile().stream(given, stream_mode="messages"):
            return chunk.content
    """,
    "main",
    wrong={"writes_unread": Edit('["q"]).content}', '["q"]).content.upper()}', "writes.out")},
)
ASYNC_READER = """
    @tool
    async def charge(cents: int) -> str:
        "Charge."
        return "paid"

    async def work(state):
        await charge.ainvoke({"cents": 5})
        return {"out": (await FakeListChatModel(responses=["Hello"], sleep=0.03).ainvoke(state["q"])).content}

    async def main(given):
        graph = chain(work, ("again", work)).compile()
"""
first_token_async = App(
    MODEL
    + ASYNC_READER
    + """
        async for chunk, _ in graph.astream(given, stream_mode="messages"):
            return chunk.content
    """,
    "main",
    wrong={"no_charge": Edit('await charge.ainvoke({"cents": 5})', "pass", "charge was not made")},
)
first_token_of_events = App(
    MODEL
    + ASYNC_READER
    + """
        async for event in graph.astream_events(given):
            if event["event"] == "on_chat_model_stream":
                return event["data"]["chunk"].content
    """,
    "main",
)
first_update_of_a_parallel_step = App(
    MODEL
    + """
    def slow(state):
        return {"log": [FakeListChatModel(responses=["slow"], sleep=0.05).invoke("a").content]}

    def fast(state):
        time.sleep(0.01)
        return {"log": ["fast"]}

    def main(given):
        graph = chain(slow).add_node(fast).add_edge(START, "fast").compile()
        return next(graph.stream(given))
    """,
    "main",
)

AS_THEY_END = """
    @tool
    DEF fetch(n: int) -> int:
        "Fetch."
        SLEEP((4 - n) / 100)
        return n
"""
futures_as_completed = App(
    AS_THEY_END.replace("DEF", "def").replace("SLEEP", "time.sleep")
    + """
    from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, as_completed, wait

    def work(state):
        with ThreadPoolExecutor(4) as pool:
            futures = {pool.submit(fetch.invoke, {"n": n}) for n in range(4)}
            out = [future.result() for future in as_completed(futures)]
            done, _ = wait([pool.submit(fetch.invoke, {"n": n}) for n in (0, 3)], None, FIRST_COMPLETED)
        return {"out": out, "log": sorted(future.result() for future in done)}
    """,
    wrong={"drops_one": Edit("in as_completed(futures)]", "in as_completed(futures)][:-1]", "writes.out")},
)
tasks_as_completed = App(
    AS_THEY_END.replace("DEF", "async def").replace("SLEEP", "await asyncio.sleep")
    + """
    async def work(state):
        out = [await one for one in asyncio.as_completed([fetch.ainvoke({"n": n}) for n in range(4)])]
        pending, log = {asyncio.create_task(fetch.ainvoke({"n": n})) for n in range(3)}, []
        while pending:
            done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
            log += sorted(task.result() for task in done)
        return {"out": out, "log": log}
    """
)
append_without_a_write = App(
    SAVER
    + IN_PLACE.replace("DEF", "def").replace("return state", "return {}")
    + """
    from langgraph.checkpoint.sqlite import SqliteSaver

    def main(given):
        with SqliteSaver.from_conn_string("threads.db") as saver:
            graph = chain(*steps, state=Notes).compile(saver)
            return graph.invoke(given, THREAD), graph.get_state(THREAD).values
    """,
    "main",
    needs=("langgraph.checkpoint.sqlite",),
)
futures_in_order = App(
    AS_THEY_END.replace("DEF", "def").replace("SLEEP", "time.sleep")
    + """
    from concurrent.futures import ThreadPoolExecutor, as_completed

    def work(state):
        with ThreadPoolExecutor(2) as pool:
            futures = [pool.submit(fetch.invoke, {"n": n}) for n in range(2)]
            return {"out": [future.result() for future in futures]}
    """,
    wrong={"as_they_end": Edit("in futures]", "in as_completed(futures)]", "writes.out")},
    harmless={
        "sorted": Edit(
            "[future.result() for future in futures]", "sorted(one.result() for one in as_completed(futures))"
        )
    },
)
tools_that_ask_at_once = App(
    SAVER + TOOLS.replace("DEF", "def").replace("SLEEP(delay)", "").replace("RUN", "graph.invoke"), "main"
)

# The first node's step is saved only once the second has edited it, and the app reads that back.
LATE_SAVE = """
    from langchain_core.messages import HumanMessage
    from langgraph.graph import MessagesState

    def start(state):
        return {"messages": [HumanMessage("start")]}

    DEF ask(state):
        state["messages"].append(HumanMessage("asked", id=f"asked-{len(state['messages'])}"))
        edited.set()
        return {"messages": [HumanMessage(interrupt("Go on?"))]}

    builder = chain(start, ask, state=MessagesState)
"""
late_save = App(
    SAVER
    + LATE_SAVE.replace("DEF", "def")
    + """
    import threading
    from langgraph.checkpoint.sqlite import SqliteSaver

    edited = threading.Event()

    class Late(SqliteSaver):
        def put(self, config, checkpoint, metadata, versions):
            assert metadata["step"] != 1 or edited.wait(2), "the next step waits for this save"
            return super().put(config, checkpoint, metadata, versions)

    def main(given):
        graph = builder.compile(Late(sqlite3.connect("threads.db", check_same_thread=False)))
        graph.invoke({"messages": []}, THREAD)
        last = graph.invoke(Command(resume="yes"), THREAD)
        assert len(last["messages"]) == 4
        return last, [len(one.values["messages"]) for one in graph.get_state_history(THREAD)]
    """,
    "main",
    needs=("langgraph.checkpoint.sqlite",),
    wrong={"starts_otherwise": Edit('Message("start")', 'Message("begin")', "writes.messages")},
)
late_save_async = App(
    SAVER
    + LATE_SAVE.replace("DEF", "async def")
    + """
    edited = asyncio.Event()

    class Late(InMemorySaver):
        async def aput(self, *args):
            await asyncio.sleep(0.01)
            return await super().aput(*args)

    async def main(given):
        graph = builder.compile(Late())
        await graph.ainvoke({"messages": []}, THREAD)
        last = await graph.ainvoke(Command(resume="yes"), THREAD)
        return last, [len(one.values["messages"]) async for one in graph.aget_state_history(THREAD)]
    """,
    "main",
)
saver_that_cannot_list = App(
    SAVER
    + """
    from langgraph.checkpoint.base import BaseCheckpointSaver

    class Minimal(BaseCheckpointSaver):
        memory = InMemorySaver()

        def get_tuple(self, config):
            return self.memory.get_tuple(config)

        def put(self, *args):
            return self.memory.put(*args)

        def put_writes(self, *args):
            return self.memory.put_writes(*args)

        def get_next_version(self, *args):
            return self.memory.get_next_version(*args)

    def work(state):
        return {"log": [state["q"]]}

    def main(given):
        return chain(work).compile(Minimal()).invoke(given, THREAD)
    """,
    "main",
)

# Each tool gets every other answer.
IN_TURNS = """
    from langchain_core.messages import AIMessage
    from langgraph.graph import MessagesState
    from langgraph.prebuilt import ToolNode

    def asking(name, delay):
        @tool(name)
        DEF ask() -> str:
            "Ask twice."
            SLEEP(delay)
            first = interrupt(f"{name} 1")
            SLEEP(0.03)
            return f"{first}, {interrupt(f'{name} 2')}"

        return ask

    async def main(given):
        tools = ToolNode([asking("late", 0.015), asking("early", 0)])
        graph = StateGraph(MessagesState).add_node(tools).add_edge(START, "tools").compile(InMemorySaver())
        calls = [{"name": name, "args": {}, "id": f"call_{name}"} for name in ("late", "early")]
        state = RUN({"messages": [AIMessage("", tool_calls=calls)]}, THREAD)
        for answer in "abcd":
            state = RUN(Command(resume=answer), THREAD)
        return [message.content for message in state["messages"][1:]]
"""
tools_that_take_turns = App(
    SAVER + IN_TURNS.replace("DEF", "def").replace("SLEEP", "time.sleep").replace("RUN", "graph.invoke"),
    "main",
    wrong={"other_question": Edit("{name} 2", "{name} again", "does not pause with the same")},
)
async_tools_that_take_turns = App(
    SAVER
    + IN_TURNS.replace("DEF", "async def")
    .replace("SLEEP", "await asyncio.sleep")
    .replace("RUN", "await graph.ainvoke"),
    "main",
)
