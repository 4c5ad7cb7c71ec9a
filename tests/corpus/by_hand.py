"""Ports written by hand: for Agno with its models and tools, and as an `AgnoWorkflow`."""

import functools
import textwrap

from tests.corpus.app import App, Edit

edit = functools.partial(Edit, file="port.py")

ON_AGNO = """
from agno.agent import Agent
from agno.workflow import Step, StepOutput, Workflow

def build():
    return Workflow(steps=[Step(name="work", executor=work)])
"""
ASKING = """
    from langchain_core.messages import HumanMessage, SystemMessage

    RATE = 3

    @tool
    def weather(city: str) -> str:
        \"""Look up the weather.\"""
        return f"{len(city) * RATE} below"

    def work(state):
        messages = [SystemMessage("Be brief."), HumanMessage(state["q"])]
        while (answer := model().bind_tools([weather]).invoke(messages)).tool_calls:
            messages += [answer, weather.invoke(answer.tool_calls[0])]
        return {"out": str(answer.text)}
"""


def on_agno(text):
    return {"files": {"port.py": ON_AGNO + textwrap.dedent(text)}, "port": "port.py:build"}


claude_with_a_function = App(
    """
    from langchain_anthropic import ChatAnthropic

    def model():
        return ChatAnthropic(model="claude-sonnet-4-5", base_url=URL, api_key="made-up-key")
    """
    + ASKING,
    needs=("agno", "langchain_anthropic"),
    **on_agno(
        """
        from agno.models.anthropic import Claude

        def weather(city: str, run_context) -> str:
            \"""Look up the weather.\"""
            return f"{len(city) * run_context.dependencies['rate']} below"

        def work(step_input, run_context):
            model = Claude(id="claude-sonnet-4-5", api_key="made-up-key", client_params={"base_url": "<URL>"})
            agent = Agent(model=model, system_message="Be brief.", tools=[weather], dependencies={"rate": 3})
            run_context.session_state["out"] = agent.run(run_context.session_state["q"]).messages[-1].content
            return StepOutput(content="")
        """
    ),
    wrong={
        "dependency": edit('"rate": 3', '"rate": 4', '"16 below"'),
        "endpoint": edit('"base_url": "', '"base_url": "http://127.0.0.1:1" or "', "connection.endpoint"),
        "limit": edit("Claude(id", "Claude(max_tokens=50, id", "request.settings.max_tokens"),
    },
)

gemini_with_a_toolkit = App(
    """
    from langchain_google_genai import ChatGoogleGenerativeAI

    def model():
        return ChatGoogleGenerativeAI(model="gemini-3-flash", base_url=URL, api_key="made-up-key")
    """
    + ASKING,
    needs=("agno", "langchain_google_genai"),
    **on_agno(
        """
        from agno.models.google import Gemini
        from agno.tools import Toolkit

        class Forecasts(Toolkit):
            def __init__(self, rate):
                self.rate = rate
                super().__init__(tools=[self.weather])

            def weather(self, city: str) -> str:
                \"""Look up the weather.\"""
                return "%d below" % (len(city) * self.rate)

        def work(step_input, run_context):
            client = {"http_options": {"base_url": "<URL>"}}
            model = Gemini(id="gemini-3-flash", api_key="made-up-key", client_params=client)
            agent = Agent(model=model, system_message="Be brief.", tools=[Forecasts(3)])
            run_context.session_state["out"] = agent.run(run_context.session_state["q"]).content
            return StepOutput(content="")
        """
    ),
    wrong={
        "toolkits_setting": edit("Forecasts(3)", "Forecasts(5)", '"20 below"'),
        "key": edit('"made-up-key"', '"another-made-up-key"', "credential", needs_baseline=True),
        "search": edit("Gemini(id", "Gemini(search=True, id", "request.settings.tools"),
    },
)

openai_with_a_subclass = App(
    """
    from langchain_openai import ChatOpenAI

    def model():
        return ChatOpenAI(model="gpt-4o", base_url=URL, api_key="made-up-key")
    """
    + ASKING,
    needs=("agno", "langchain_openai"),
    **on_agno(
        """
        from agno.models.openai import OpenAIChat

        class Chat(OpenAIChat):
            def get_request_params(self, **options):
                return dict(super().get_request_params(**options))

        async def weather(city: str) -> str:
            \"""Look up the weather.\"""
            return f"{3 * len(city)} below"

        async def work(step_input, run_context):
            model = Chat(id="gpt-4o", base_url="<URL>", api_key="made-up-key")
            agent = Agent(model=model, system_message="Be brief.", tools=[weather])
            run_context.session_state["out"] = (await agent.arun(run_context.session_state["q"])).content
            return StepOutput(content="")
        """
    ),
    wrong={
        "async_body": edit("} below", "} above", '"12 above"'),
        "header": edit("Chat(id", 'Chat(extra_headers={"X-Tier": "free"}, id', "connection.headers"),
        "parameters": edit("(**options))", "(**options), seed=1)", "request.settings.seed"),
        "parser": edit(
            "class Chat(OpenAIChat):",
            "class Chat(OpenAIChat):\n    def _parse_provider_response(self, *_, **__): ...",
            "its own `_parse_provider_response`",
        ),
    },
)

WORKFLOW = """
from dataclasses import dataclass, field
from typing import Any
from agno_port import AgnoState, AgnoToolExecutor, AgnoWorkflow

@dataclass
class State(AgnoState):
    q: str = ""
    out: Any = None
    log: list = field(default_factory=list)
"""

plain_functions = App(
    """
    import httpx

    @tool
    def size(text: str, times: int = 2) -> int:
        \"""Measure.\"""
        return httpx.post(URL + "/size", content=text * times).json()

    def work(state):
        return {"out": size.invoke({"text": state["q"]}) > 0}
    """,
    files={
        "port.py": WORKFLOW
        + textwrap.dedent(
            """
            import httpx

            def measure(text: str, times: int = 2) -> int:
                return int(httpx.post("<URL>/size", content=text * times).text)

            executor = AgnoToolExecutor({"size": measure})

            async def work(state):
                [done] = await executor.execute_tool_calls([{"name": "size", "args": {"text": state.q}}])
                return {"out": done["result"] > 0}

            workflow = AgnoWorkflow(State).add_node("work", work).set_entry_point("work")
            """
        )
    },
    port="port.py:workflow",
    wrong={
        "function_body": edit(".text)", ".text) + 1", "and it returns something else"),
        "function_default": edit("int = 2", "int = 3", "request.args.times"),
    },
)

READING = """
    def first(state):
        return {"out": state["q"] + "!"}

    def second(state):
        return {"out": state["out"] * 2}

    graph = chain(first, second).compile()
"""
STREAMING = WORKFLOW + textwrap.dedent(
    """
    workflow = AgnoWorkflow(State).add_node("first", lambda state: {"out": state.q + "!"})
    workflow.add_node("second", lambda state: {"out": state.out * 2})
    workflow.set_entry_point("first").add_edge("first", "second")

    async def run(start):
        events = [event async for event in workflow.astream(start)]
        return [[node, state["out"]] for event in events[:-1] for node, state in event.items()]
    """
)

reads_updates = App(
    READING
    + """
    def run(start):
        events = graph.stream(start, stream_mode="updates")
        return [[node, update["out"]] for event in events for node, update in event.items()]
    """,
    target="run",
    files={"port.py": STREAMING},
    port="port.py:run",
    wrong={
        "result": edit("events[:-1]", "events[1:-1]", "the target returns something else"),
        "write": edit("state.out * 2", "state.out * 3", "writes.out"),
        "not_streamed": edit(
            "[event async for event in workflow.astream(start)]",
            '[{"first": {"out": "hi!"}}, {"second": await workflow.ainvoke(start)}, {}]',
            "the graph returns something else",
        ),
    },
)

reads_values = App(
    READING
    + """
    async def run(start):
        states = [state async for state in graph.astream(start, stream_mode="values")]
        return [[node, state["out"]] for node, state in zip(["first", "second"], states[1:])]
    """,
    target="run",
    files={"port.py": STREAMING},
    port="port.py:run",
)

model_from_scratch = App(
    """
    import httpx
    from langchain_core.language_models import SimpleChatModel

    class Gateway(SimpleChatModel):
        model: str = "ours"
        _llm_type = "gateway"

        def _call(self, messages, *args, **kwargs):
            return httpx.post(URL + "/size", json={"text": messages[-1].content}).text

    def work(state):
        Gateway().invoke(state["q"])
        return {}
    """,
    needs=("agno",),
    **on_agno(
        """
        import httpx
        from agno.models.base import Model
        from agno.models.response import ModelResponse

        class Gateway(Model):
            def invoke(self, messages, **options):
                size = httpx.post("<URL>/size", json={"text": messages[-1].content}).text
                return ModelResponse(content=size)

            def invoke_stream(self, **options):
                yield self.invoke(**options)

            ainvoke = ainvoke_stream = _parse_provider_response = _parse_provider_response_delta = None

        def work(step_input, run_context):
            _ = Agent(model=Gateway(id="ours")).run(run_context.session_state["q"])
            return StepOutput(content="")
        """
    ),
    wrong={
        "sends": edit('{"text"', '{"prompt"', "request.json"),
        "parses": edit("content=size", 'content=size + "!"', "and it returns something else"),
    },
    harmless={"streamed": edit("_ = Agent(model=Gateway(", "*_, = Agent(stream=True, model=Gateway(")},
)
