import threading

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from pydantic import BaseModel

from tests.agno_port.arms import THREAD, asking, gives, returns
from tests.agno_port.chat import asks, call


def model(text):
    return GenericFakeChatModel(messages=iter([AIMessage(text)]))


def nested(arm, inner):
    return arm.graph(
        "> child", arm.MessagesState, child=arm.compile(arm.graph("> inner", arm.MessagesState, inner=inner))
    )


def names(namespace):
    return tuple(part.partition(":")[0] for part in namespace)


@gives(
    [
        [{"log": []}, {"log": [], "__interrupt__": ("?",)}, {"log": ["b"]}],
        [{"log": []}, {"log": ["yes", "b"]}],
    ]
)
def test_values_around_an_interrupt(arm):
    thread = arm.thread(arm.graph("> a, > b", a=asking(arm, "?")))
    return [thread.stream(input, stream_mode="values") for input in ({"log": []}, arm.Command(resume="yes"))]


@gives(([], [(("child",), "custom", "hi")]))
def test_a_childs_custom_events_need_subgraphs(arm):
    graph = nested(arm, lambda state, writer: writer("hi"))
    shown = arm.stream(graph, {"messages": []}, stream_mode=["custom"], subgraphs=True)
    return arm.stream(graph, {"messages": []}, stream_mode="custom"), [
        (names(ns), *rest) for ns, *rest in shown
    ]


class Count(BaseModel):
    n: int = 0


@gives(
    (
        [
            {"type": "values", "ns": (), "data": Count(n=1), "interrupts": ()},
            {"type": "values", "ns": (), "data": Count(n=1), "interrupts": ("?",)},
        ],
        Count(n=2),
        (),
    )
)
def test_the_second_format_is_typed(arm):
    thread = arm.thread(arm.graph("> a", Count, a=lambda state: {"n": arm.interrupt("?")}))
    events = thread.stream({"n": 1}, stream_mode="values", version="v2")
    output = thread.invoke(arm.Command(resume="2"), version="v2")
    return events, output.value, output.interrupts


@gives(
    [
        {"name": "a", "input": {"log": []}, "triggers": ("branch:to:a",)},
        {"name": "a", "error": None, "result": {"log": ["a"]}, "interrupts": []},
    ]
)
def test_tasks_start_and_end_under_one_id(arm):
    events = arm.stream(arm.graph("> a"), {"log": []}, stream_mode="tasks")
    assert len({event.pop("id") for event in events}) == 1
    return events


@gives(([], [(-1, ["__start__"], []), (0, ["a"], []), (1, [], ["a"])]))
def test_checkpoints_need_a_saver(arm):
    events = arm.thread(arm.graph("> a")).stream({"log": []}, stream_mode="checkpoints")
    unsaved = arm.stream(arm.graph("> a"), {"log": []}, stream_mode="checkpoints")
    return unsaved, [(event["metadata"]["step"], event["next"], event["values"]["log"]) for event in events]


@gives([(-1, "checkpoint"), (0, "checkpoint"), (1, "task"), (1, "task_result"), (1, "checkpoint")])
def test_debug_numbers_both(arm):
    events = arm.thread(arm.graph("> a")).stream({"log": []}, THREAD, stream_mode="debug")
    return [(event["step"], event["type"]) for event in events]


@gives(
    [
        ("AIMessageChunk", "one", "a"),
        ("AIMessageChunk", " ", "a"),
        ("AIMessageChunk", "two", "a"),
        ("AIMessage", "made", "b"),
    ]
)
def test_messages_are_tokens_and_unseen_message_objects(arm):
    def hidden(state):
        model("secret").invoke("hi", {"tags": ["nostream"]})
        return {"messages": [("ai", "a tuple"), AIMessage("made"), *state["messages"]]}

    graph = arm.graph(
        "> a b", arm.MessagesState, a=lambda state: {"messages": [model("one two").invoke("hi")]}, b=hidden
    )
    events = arm.stream(graph, {"messages": []}, stream_mode="messages")
    return [
        (type(message).__name__, message.content, metadata["langgraph_node"]) for message, metadata in events
    ]


@gives((["one two"], [(("child",), "one"), (("child",), " "), (("child",), "two")]))
def test_a_childs_tokens_need_subgraphs(arm):
    graph = nested(arm, lambda state: {"messages": [model("one two").invoke("hi")]})
    whole = arm.stream(graph, {"messages": []}, stream_mode="messages")
    tokens = arm.stream(graph, {"messages": []}, stream_mode="messages", subgraphs=True)
    return [message.content for message, _ in whole], [
        (names(ns), message.content) for ns, (message, _) in tokens
    ]


@gives([True])
def test_tokens_reach_the_reader_while_the_node_still_runs(arm):
    was_read, seen = threading.Event(), []

    def node(state):
        model("token").invoke("hi")
        seen.append(was_read.wait(30))

    arm.stream(arm.graph("> a", a=node), {}, stream_mode="messages", on_event=lambda event: was_read.set())
    return seen


@gives([("tool-started", None), ("tool-output-delta", "half"), ("tool-finished", None)])
def test_tools_report_their_progress(arm):
    def slow(runtime):
        """Works in two halves."""
        runtime.emit_output_delta("half")
        return "whole"

    slow.__annotations__["runtime"] = arm.ToolRuntime
    graph = arm.graph("> tools", arm.MessagesState, tools=arm.ToolNode([tool(slow)]))
    events = arm.stream(graph, {"messages": [asks(call("slow"))]}, stream_mode="tools")
    assert {event["tool_call_id"] for event in events} == {"1"}
    return [(event["event"], event.get("delta")) for event in events]


def test_print_mode_prints_and_yields_nothing_more(capsys):
    @gives(([{"a": {"x": 2}}], ["{'log': [], 'x': 1}", "{'log': [], 'x': 2}"]))
    def case(arm):
        events = arm.stream(arm.graph("> a", a=returns({"x": 2})), {"x": 1}, print_mode="values")
        return events, [line.partition(" ")[2] for line in capsys.readouterr().out.splitlines()]

    case()
