"""Random chains of stages, each run to an overlap plan and held to its plain run.

The plan always says that all stages may overlap, and the nodes often do what makes that wrong. The two runs
must still have the same events, checkpoints, store and errors, also over pauses and resumes. Unless the
engine has warned, they must make the same calls too.
"""

from __future__ import annotations

import asyncio
import dataclasses
import json
import logging
import operator
import random
import re
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypedDict

import pydantic
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, RemoveMessage

import agno_port
from agno_port import START, Command, RetryPolicy, StateGraph
from agno_port.checkpoint import InMemorySaver
from agno_port.store import InMemoryStore

_STAGES = 4  # at most
_TURNS = 4  # after a pause or an error
_ID = re.compile(r"(lc_run--)?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{32}\b")
HARMLESS = ("counts", "logs", "emits", "reads_input", "edits_message", "returns_input", "chats", "commands")
HARMFUL = (
    *("reads_earlier", "reads_whole", "dumps", "changes_in_place", "uses_counter", "copies_counter"),
    *("tests_presence", "reads_log", "reads_step", "uses_store", "pauses", "fails_once", "writes_id"),
    *("reads_object", "runs_graph", "router_reads_counter", "keeps_messages", "leaves"),
)


@dataclass(frozen=True)
class Case:
    habits: list[list[str]]  # of each stage
    laps: list[int]
    state: str
    is_async: bool
    has_async_nodes: bool
    is_saved: bool
    retries: bool
    modes: list[str]
    config: dict[str, Any]
    pauses_before: list[str]


def generate(seed: str) -> Case:
    draw = random.Random(seed)
    count, risk, is_async = draw.randint(2, _STAGES), draw.choice([0, 0.03, 0.1]), draw.random() < 0.5
    habits = [
        [one for one in HARMLESS if draw.random() < 0.4] + [one for one in HARMFUL if draw.random() < risk]
        for _ in range(count)
    ]
    config = {
        "max_concurrency": draw.choice([None, None, 1, 2, 3]),
        "recursion_limit": draw.choice([6, 11, 60, 60]),
    }
    return Case(
        habits,
        [draw.randint(0, 2) for _ in range(count)],
        draw.choice(["dict", "dict", "dataclass", "pydantic"]),
        is_async,
        is_async and draw.random() < 0.5,
        draw.random() < 0.6,
        draw.random() < 0.3,
        ["updates", *(one for one in ("values", "custom", "messages", "tasks") if draw.random() < 0.4)],
        config,
        [f"clear{draw.randrange(count)}"] if draw.random() < 0.1 else [],
    )


def _extend(left: list[Any], right: list[Any]) -> list[Any]:
    left.extend(right)
    return left


def _state_class(kind: str) -> Any:
    fields: dict[str, tuple[Any, Callable[[], Any]]] = {
        "messages": (Annotated[list[Any], agno_port.add_messages], list),
        "log": (Annotated[list[Any], operator.add], list),
        "trail": (Annotated[list[Any], _extend], list),
        "topic": (dict[str, Any], dict),
        "client": (Any, lambda: None),
        "count": (int, int),
        **{f"report{stage}": (Any, lambda: None) for stage in range(_STAGES)},
    }
    if kind == "dict":
        return TypedDict("State", {name: hint for name, (hint, _) in fields.items()})  # type: ignore[operator]
    if kind == "dataclass":
        made = [(name, hint, field(default_factory=make)) for name, (hint, make) in fields.items()]
        return dataclasses.make_dataclass("State", made)
    made_fields: Any = {
        name: (hint, pydantic.Field(default_factory=make)) for name, (hint, make) in fields.items()
    }
    return pydantic.create_model("State", **made_fields)


def _get(state: Any, key: str, default: Any = None) -> Any:
    return state.get(key, default) if isinstance(state, dict) else getattr(state, key)


def _ask(question: str) -> Any:
    """Out of sight of the check that a plan gets when it is loaded."""
    return operator.methodcaller("interrupt", question)(agno_port)


class _App:
    """One case's graph, and the calls that its nodes have made."""

    def __init__(self, case: Case, plan: Path | None) -> None:
        self.case = case
        self.calls: Counter[str] = Counter()
        self.most_at_once = self._at_once = 0
        self._failed: set[int] = set()
        self._lock = threading.Lock()
        self._inner = (
            StateGraph(dict).add_node("inner", lambda state: {"said": "x"}).add_edge(START, "inner").compile()
        )
        builder, previous = StateGraph(_state_class(case.state)), START
        for stage in range(len(case.habits)):
            work, tools, clear = _names(stage)
            policy = RetryPolicy(initial_interval=0, jitter=False, retry_on=ConnectionError)
            builder.add_node(
                work, self._node(self._work, stage), retry_policy=policy if case.retries else None
            )
            builder.add_node(tools, self._node(self._tools, stage))
            builder.add_node(clear, self._node(self._clear, stage))
            builder.add_conditional_edges(work, self._node(self._route, stage), [tools, clear])
            builder.add_edge(previous, work).add_edge(tools, work)
            previous = clear
        builder.add_node("aside", lambda state: {"log": ["aside"]})
        self.store = InMemoryStore()
        self.graph = builder.compile(
            InMemorySaver() if case.is_saved else None,
            store=self.store,
            interrupt_before=case.pauses_before,
            overlap=plan,
        )

    def _node(self, body: Callable[..., Any], stage: int) -> Any:
        def node(state: Any) -> Any:
            return body(state, stage, self.case.habits[stage])

        async def async_node(state: Any) -> Any:
            await asyncio.sleep(0)
            return node(state)

        return async_node if self.case.has_async_nodes else node

    def _call(self, request: str) -> None:
        with self._lock:
            self.calls[request] += 1
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        time.sleep(random.random() / 300)
        with self._lock:
            self._at_once -= 1

    def _work(self, state: Any, stage: int, habits: list[str]) -> Any:
        messages = _get(state, "messages")
        seen = [[message.content[:12] for message in messages], *self._reads(state, stage, habits)]
        self._call(request := f"{stage}: {_ID.sub('id', repr(seen))}")
        if (
            "fails_once" in habits and stage not in self._failed
        ):  # until the caller has seen it, whoever asks first
            raise ConnectionError(f"stage {stage}")
        reply = AIMessage(f"reply {stage}")
        if "chats" in habits:
            reply = GenericFakeChatModel(messages=iter([f"reply {stage}"])).invoke("hi")
        update = {"messages": [reply], f"report{stage}": {"saw": [request]}}
        if "edits_message" in habits:
            update["messages"] = [messages[0].model_copy(update={"name": f"by{stage}"}), reply]
        if "counts" in habits:
            update["count"] = 1 + _get(state, "count", 0) + stage
        if "logs" in habits:
            update |= {"log": [stage], "trail": [stage]}
        if "returns_input" in habits:
            update[f"report{stage}"] = _get(state, "topic")
        if "copies_counter" in habits:
            update[f"report{stage}"] = [_get(state, "count", 0) + 1]
        if "writes_id" in habits:
            update[f"report{stage}"] = f"after {messages[0].id}"
        if "emits" in habits:
            agno_port.get_stream_writer()({"from": stage})
        return Command(update=update) if "commands" in habits else update

    def _reads(self, state: Any, stage: int, habits: list[str]) -> Iterator[Any]:
        earlier = f"report{max(stage - 1, 0)}"
        reads: dict[str, Callable[[], Any]] = {
            "reads_input": lambda: _get(state, "topic")["name"],
            "reads_earlier": lambda: _get(state, earlier),
            "reads_whole": lambda: dict(state if isinstance(state, dict) else vars(state)).get(earlier),
            "dumps": lambda: len(json.dumps(state, default=lambda one: type(one).__name__)),
            "changes_in_place": lambda: _get(state, "topic")["notes"].append(stage),
            "uses_counter": lambda: f"{_get(state, 'count', 0)}",
            "tests_presence": lambda: isinstance(state, dict) and "count" in state,
            "reads_log": lambda: (len(_get(state, "log")), len(_get(state, "trail"))),
            "reads_step": lambda: agno_port.get_config()["metadata"]["langgraph_step"],
            "uses_store": lambda: _count_in(agno_port.get_store()),
            "pauses": lambda: _ask(f"may {stage}?"),
            "reads_object": lambda: len(_get(state, "client") or ""),
            "runs_graph": lambda: self._inner.invoke({"said": ""}),
        }
        return (reads[habit]() for habit in habits if habit in reads)

    def _route(self, state: Any, stage: int, habits: list[str]) -> str:
        laps = sum(message.content == f"tool {stage}" for message in _get(state, "messages"))
        if "router_reads_counter" in habits:
            laps += _get(state, "count", 0) % 2
        return _names(stage)[1 if laps < self.case.laps[stage] else 2]

    def _tools(self, state: Any, stage: int, habits: list[str]) -> Any:
        self._call(f"tool {stage}")
        update = {"messages": [("user", f"tool {stage}")]}
        return Command(update=update, goto="aside") if "leaves" in habits else update

    def _clear(self, state: Any, stage: int, habits: list[str]) -> Any:
        old = _get(state, "messages")[: -1 if "keeps_messages" in habits else None]
        going_on = HumanMessage(f"go on: {_get(state, 'topic')['name']}")
        return {"messages": [*(RemoveMessage(id=message.id) for message in old), going_on]}

    def run(self) -> list[Any]:
        """All that a caller can see of it, over several turns."""
        case, seen = self.case, list[Any]()
        config = {**case.config, "configurable": {"thread_id": "t"}}
        turn: Any = {
            "messages": [("user", "start")],
            "topic": {"name": "tides", "notes": []},
            "client": bytearray(2),
        }
        for _ in range(_TURNS if case.is_saved else 1):
            try:
                self._stream(turn, config, seen)
            except Exception as error:
                seen.append([type(error).__name__, str(error), getattr(error, "__notes__", ())])
                self._failed.update(int(stage) for stage in re.findall(r"^stage (\d)", str(error)))
            if not case.is_saved or not (snapshot := self.graph.get_state(config)).next:
                break
            turn = Command(resume="yes") if snapshot.interrupts else None
        for one in self.graph.get_state_history(config) if case.is_saved else ():
            tasks = [(task.name, task.result, task.interrupts, bool(task.error)) for task in one.tasks]
            seen.append(_shown([one.values, one.next, one.metadata["step"], tasks]))
        return [*seen, [item.value for item in self.store.search(("n",))]]

    def _stream(self, turn: Any, config: Any, seen: list[Any]) -> None:
        async def read() -> None:
            async for event in self.graph.astream(turn, config, stream_mode=self.case.modes):
                seen.append(_shown(event))

        if self.case.is_async:
            asyncio.run(read())
        else:
            seen.extend(map(_shown, self.graph.stream(turn, config, stream_mode=self.case.modes)))


def _count_in(store: Any) -> int:
    count = len(store.search(("n",), limit=99))
    store.put(("n",), str(count), {"count": count})
    return count


def _names(stage: int) -> list[str]:
    return [f"work{stage}", f"tools{stage}", f"clear{stage}"]


def _shown(value: Any) -> Any:
    if isinstance(value, BaseMessage):
        return [type(value).__name__, value.content, value.name, value.id]
    if isinstance(value, pydantic.BaseModel) or dataclasses.is_dataclass(value):
        return [type(value).__name__, _shown({name: getattr(value, name) for name in _fields_of(value)})]
    if isinstance(value, dict):
        return {key: _shown(part) for key, part in value.items()}
    return list(map(_shown, value)) if isinstance(value, list | tuple) else f"{type(value).__name__} {value}"


def _fields_of(value: Any) -> Any:
    return getattr(value, "__dataclass_fields__", None) or vars(value)


def _with_ids_numbered(seen: list[Any]) -> list[str]:
    numbers: dict[str, int] = {}
    return [_ID.sub(lambda id: f"#{numbers.setdefault(id[0], len(numbers))}", repr(one)) for one in seen]


def plan_of(case: Case) -> str:
    stages = (
        f'[[groups.stages]]\nnodes = {json.dumps(_names(stage))}\nreset = "clear{stage}"\nsteps = 2\n'
        for stage in range(len(case.habits))
    )
    tallies = 'unordered = ["calls", "_at_once", "most_at_once", "random"]\n'
    return tallies + '[[groups]]\nscratch = ["messages"]\ncounters = ["count"]\n' + "".join(stages)


@contextmanager
def _warnings() -> Iterator[list[str]]:
    warned: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        warned.append(record.getMessage())
        return False

    logging.getLogger("agno_port").addFilter(keep)
    try:
        yield warned
    finally:
        logging.getLogger("agno_port").removeFilter(keep)


@dataclass
class Finding:
    difference: str | None
    warnings: list[str]
    has_overlapped: bool


def judge(case: Case) -> Finding:
    with tempfile.TemporaryDirectory() as folder:
        (plan := Path(folder, "overlap.toml")).write_text(plan_of(case), encoding="utf-8")
        plain, overlapped = _App(case, None), _App(case, plan)
    expected = plain.run()
    with _warnings() as warned:
        actual = overlapped.run()
    differences = _differences(case, plain, overlapped, expected, actual, warned)
    return Finding(next(differences, None), warned, overlapped.most_at_once > 1)


def _differences(
    case: Case, plain: _App, overlapped: _App, expected: list[Any], actual: list[Any], warned: list[str]
) -> Iterator[str]:
    sides = [_with_ids_numbered(seen) for seen in (expected, actual)]
    if any("leaves" in habits for habits in case.habits):  # siblings stream, and so take ids, in any order
        sides = [sorted(_ID.sub("id", repr(one)) for one in seen) for seen in (expected, actual)]
    for one, other in zip([*sides[0], None], [*sides[1], None], strict=False):
        if one != other:
            yield f"the plain run has\n  {one}\nand the overlapped one\n  {other}"
    if missing := plain.calls - overlapped.calls:
        yield f"calls were left out: {list(missing)}"
    if (extra := overlapped.calls - plain.calls) and not warned:
        yield f"extra calls were made without a warning: {list(extra)}"
    if overlapped.most_at_once > (case.config["max_concurrency"] or _STAGES + 1):
        yield f"{overlapped.most_at_once} calls were under way at once"
    is_right = {habit for habits in case.habits for habit in habits} <= {*HARMLESS}
    yield from (warning for warning in warned if "could not start" in warning)
    if is_right and warned and not any("Recursion" in one for one in sides[0]):
        yield f"a right plan gave a warning: {warned[0]}"


def campaign(graphs: int, seed: int, say: Callable[[str], None]) -> int:
    """Returns how many cases differ."""
    failed = warned = overlapped = 0
    for number in range(graphs):
        found = judge(case := generate(f"{seed}/{number}"))
        warned, overlapped = warned + bool(found.warnings), overlapped + found.has_overlapped
        if found.difference:
            failed += 1
            say(f"case {number}: {case}\n{found.difference}\n")
    say(
        f"{graphs} graphs with seed {seed}: {failed} failed, "
        f"{overlapped} had calls overlap, {warned} had work discarded"
    )
    return failed
