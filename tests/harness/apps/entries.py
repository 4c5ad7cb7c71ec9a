"""One small graph, offered in every form that a target can take."""

import asyncio
import threading
import time

from langgraph.channels import BaseChannel, LastValue
from langgraph.graph import START, StateGraph
from langgraph.pregel import NodeBuilder, Pregel
from outside import Notes, Talker, chain


def first(state, config):
    return {"notes": [Talker().invoke("first").content, config["configurable"].get("user")]}


def second(state):
    return {"notes": ["second"]}


builder = chain(first, second)
graph = builder.compile()
endless = chain(second).add_edge("second", "second").compile()


def factory():
    return builder.compile()


def main(input):
    before = Talker().invoke("before").content
    return [before, graph.invoke(input), list(graph.stream(input)), Talker().invoke("after").content]


async def async_main():
    other = chain(second).compile()
    return await asyncio.gather(graph.ainvoke({"notes": []}), other.ainvoke({"notes": []}))


def run_endless(input):
    return endless.invoke(input)


def leaves_early(graph=graph):
    for mode in ("updates", "values"):
        for count in (1, 2):
            for seen, _ in enumerate(graph.stream({"notes": []}, stream_mode=mode), 1):
                if seen == count:
                    break


def reads_one_update(note="right"):
    def write(state):
        return {"notes": [note]}

    for _ in chain(write, second).compile().stream({"notes": []}):
        break


def reads_one_wrong_update():
    reads_one_update("wrong")


def pauses(question="right"):
    from langgraph.types import interrupt

    def confirm(state):
        interrupt(question)

    for _ in chain(confirm).compile().stream({"notes": []}):
        pass


def pauses_wrongly():
    pauses("wrong")


def leaves_a_thread():
    threading.Thread(target=threading.Event().wait).start()
    graph.invoke({"notes": []})


class SlowToFail(Talker):
    def _generate(self, messages, stop=None, run_manager=None, **options):
        time.sleep(0.5)
        raise ConnectionError("gave up")


def one_branch_fails():
    """Live, the busy branch finishes first. In a replay the failure comes at once and cancels it."""

    async def fails(state):
        await SlowToFail().ainvoke("hello")

    async def busy(state):
        await asyncio.sleep(0.2)
        return await graph.ainvoke(state)

    return StateGraph(Notes).add_node(fails).add_node(busy).add_edge(START, "fails").add_edge(START, "busy")


class Latest(BaseChannel):
    ValueType = UpdateType = str
    value = None

    def from_checkpoint(self, checkpoint):
        return Latest(self.typ)

    def get(self):
        return self.value

    def update(self, values):
        self.value = values[-1] if values else self.value
        return bool(values)


def custom_channel():
    own = chain(second)
    own.channels["notes"] = Latest(list)
    return own.compile()


by_hand = Pregel(
    nodes={"a": NodeBuilder().subscribe_only("in").do(lambda input: "done").write_to("out")},
    channels={"in": LastValue(dict), "out": LastValue(str)},
    input_channels="in",
    output_channels="out",
)


def idle():
    return 1


NUMBER = 1
