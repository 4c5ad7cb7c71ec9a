"""An app that reads the clock and draws by chance in every way it can think of."""

import asyncio
import dataclasses
import datetime
import email.utils
import operator
import random
import secrets
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path
from random import choice
from time import perf_counter
from typing import Annotated, TypedDict

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, RetryPolicy, Send, interrupt
from outside import Talker, chain
from pydantic import BaseModel, Field

IMPORTED_AT = datetime.datetime.now()
SEED = 42
own_generator = random.Random()
saver = InMemorySaver()


def taken():
    return [datetime.datetime.now(), perf_counter(), random.random(), uuid.uuid4()]


def stamped(log, entries):
    return [*log, *([entry, time.time(), uuid.uuid4()] for entry in entries)]


class State(TypedDict):
    facts: Annotated[dict, operator.or_]
    log: Annotated[list, stamped]


class Ticket(BaseModel):
    opened: datetime.datetime = Field(default_factory=datetime.datetime.now)
    number: uuid.UUID = Field(default_factory=uuid.uuid4)


@dataclasses.dataclass
class Note:
    timer = time.monotonic
    written: float = dataclasses.field(default_factory=time.time)


class Moment(datetime.datetime):
    pass


class Stopwatch(BaseCallbackHandler):
    """The engines open other spans, so they call this a different number of times."""

    def on_chain_start(self, *args, **kwargs):
        taken()


def reads(state):
    began = time.time()
    now = datetime.datetime.now()
    answer = Talker().invoke(f"It is {now}, {time.strftime('%c %Z')}. Pick {choice(range(10**9))}.").content
    time.sleep(0.02)
    facts = {
        "began": began,
        "took": time.time() - began,
        "now": now,
        "zone": [now.astimezone().isoformat(), now.timestamp(), datetime.datetime.fromtimestamp(began)],
        "dates": [date.today(), datetime.datetime.today(), datetime.datetime.now(datetime.UTC), IMPORTED_AT],
        "times": [time.time_ns(), time.monotonic(), time.perf_counter_ns(), time.ctime(), time.asctime()],
        "tuples": [list(time.localtime()), list(time.gmtime()), time.strftime("%Y", time.gmtime(0))],
        "utc": datetime.datetime.utcnow(),
        "subclass": [type(Moment.now()).__name__, str(Moment.now())],
        "defaults": [Ticket(), Note(), Note().timer()],
        "draws": [
            own_generator.random(),
            random.Random().random(),
            uuid.uuid1(),
            random.sample(range(99), 9),
        ],
        "answer": answer,
    }
    with Path("libraries.log").open("a") as log:  # what a library sees, as when it signs a request
        log.write(f"{email.utils.make_msgid(domain='app')[1:]}\n")
    return {"facts": facts, "log": ["read"]}


def seeds(state):
    random.seed(SEED)
    return {"facts": {"seeded": [random.random(), random.randint(1, 1000)]}, "log": ["seeded"]}


def fans_out(state):
    return [Send("branch", index) for index in range(random.randint(3, 4))]


def branch(index):
    time.sleep(secrets.randbelow(10) / 1000)
    return {"facts": {f"branch {index}": taken()}, "log": [index]}


def slowly(index):
    time.sleep(secrets.randbelow(10) / 1000)
    return taken()


async def slowly_async():
    await asyncio.sleep(secrets.randbelow(10) / 1000)
    return taken()


async def gathered():
    return await asyncio.gather(*(slowly_async() for _ in range(4)))


def spreads(state):
    with ThreadPoolExecutor(4) as pool:
        threads = [*pool.map(slowly, range(4)), *RunnableLambda(slowly).batch([0, 1, 2])]
    return {"facts": {"threads": threads, "tasks": asyncio.run(gathered())}}


@tool
def quote() -> str:
    """A replay does not run this body."""
    random.seed(7)
    return str(taken())


@tool
def delegate() -> str:
    """A replay runs this body, since it runs a graph."""
    return str([taken(), inner.invoke({"notes": []}), taken()])


def calls(state):
    return {"facts": {"calls": [taken(), quote.invoke({}), taken(), delegate.invoke({}), taken()]}}


def polls(state):
    began, turns = time.monotonic(), 0
    while time.monotonic() < began + 0.2 or turns < 1:
        turns += 1
    return {"facts": {"waited": time.monotonic() - began}}


attempts = []


def retries(state):
    attempts.append(taken())
    if len(attempts) % 2:
        raise ConnectionError
    return {"facts": {"attempts": attempts[-2:]}}


def asks(state):
    return {"facts": {"asked": [taken(), interrupt(taken()), taken()]}}


class Order(BaseModel):
    total: int = 0
    placed: datetime.datetime = Field(default_factory=datetime.datetime.now)


def nested(state):
    return {"notes": taken()}


def adds(order):
    return {"total": order.total + order.placed.microsecond + 1}


inner = chain(nested).compile()


def orders():
    builder = StateGraph(Order).add_node(adds).add_edge(START, "adds")
    builder.add_conditional_edges("adds", lambda order: "adds" if order.total < 10**6 + 1 else "__end__")
    return builder.compile()


def main(input):
    builder = StateGraph(State).add_sequence([reads, seeds]).add_edge(START, "reads")
    builder.add_node(branch).add_conditional_edges("seeds", fans_out).add_edge("branch", "spreads")
    builder.add_sequence([spreads, calls, polls]).add_edge("polls", "retries")
    builder.add_node(retries, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    graph = builder.add_node(asks).add_edge("retries", "asks").compile(checkpointer=saver)
    config = {"configurable": {"thread_id": str(uuid.uuid4())}, "callbacks": [Stopwatch()]}
    graph.invoke({"facts": {}, "log": []}, config)
    result = graph.invoke(Command(resume=taken()), config)
    return result | {"order": orders().invoke({}, {"recursion_limit": 100}), "last": taken()}
