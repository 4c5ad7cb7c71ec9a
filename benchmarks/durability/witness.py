"""A job whose tasks report to a side log, and the judge who compares that log with the saved thread.

A round of the job is three steps: one task, six Sends that run three at a time, and a subgraph of two steps.
Each execution of a task draws a ticket, writes it to the side log as it starts, and returns it to the state.
"""

import asyncio
import operator
import os
import random
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypedDict

from agno_port import END, START, Send, StateGraph
from agno_port.checkpoint.log.saver import LogSaver

SENDS, AT_ONCE = 6, 3
_WIDTHS = (1, SENDS, 1, 1)  # of a round's stages, the subgraph's included
TASKS_IN_ROUND = sum(_WIDTHS)
_BREAK = "break"


class State(TypedDict, total=False):
    round: int
    tickets: Annotated[list[str], operator.add]
    padding: bytes


class Execution(NamedTuple):
    stage: int
    branch: int
    ticket: str
    life: int  # how many breaks came before it


@dataclass
class Verdict:
    breaks: int = 0
    tasks: int = 0
    repeated: int = 0
    most_repeated: int = 0  # after one break
    faults: list[str] = field(default_factory=list)


class Job:
    def __init__(self, side_log: Path, padding: int = 0) -> None:
        """`padding` is how many bytes each round saves that cannot be compressed."""
        self._path, self._padding = side_log, padding
        side_log.touch()
        self.config = {
            "configurable": {"thread_id": side_log.name},
            "recursion_limit": 10**9,
            "max_concurrency": AT_ONCE,
        }

    def run(
        self, saver: LogSaver, *, is_over: Callable[[], bool], is_async: bool = False, **options: Any
    ) -> None:
        """Starts or continues the thread, until a round ends with `is_over()`."""
        graph = self._graph(is_over).compile(checkpointer=saver)
        input = None if graph.get_state(self.config).created_at else {"round": 0}
        if is_async:
            asyncio.run(graph.ainvoke(input, self.config, **options))
        else:
            graph.invoke(input, self.config, **options)

    def mark_break(self) -> None:
        """Once a run has been killed or has failed."""
        self._report(_BREAK)

    def progress(self) -> int:
        return self._path.read_bytes().count(b"\n")

    def saved(self, saver: LogSaver) -> Any:
        return self._graph(lambda: True).compile(checkpointer=saver).get_state(self.config)

    def judge(self, saver: LogSaver) -> Verdict:
        """Once the thread has run to its end."""
        state = self.saved(saver)
        verdict = judged(self._path.read_text().splitlines(), state.values["tickets"])
        if state.next or verdict.tasks != state.values["round"] * TASKS_IN_ROUND:
            verdict.faults.append(
                f"{verdict.tasks} tasks ran, and the thread ends at {state.values['round']}"
            )
        return verdict

    def _report(self, line: str) -> None:
        with self._path.open("ab", buffering=0) as file:  # one system call, which a kill cannot split
            file.write(f"{line}\n".encode())

    def _task(self, state: Any, stage: int) -> list[str]:
        ticket = os.urandom(8).hex()
        self._report(f"{state['round'] * len(_WIDTHS) + stage} {state.get('branch', 0)} {ticket}")
        time.sleep(random.uniform(0, 0.002))
        return [ticket]

    def _graph(self, is_over: Callable[[], bool]) -> Any:
        inner: Any = StateGraph(State)
        inner.add_node("draft", lambda state: {"tickets": self._task(state, 2)})
        inner.add_node("review", lambda state: {"tickets": self._task(state, 3)})
        subgraph = inner.add_edge(START, "draft").add_edge("draft", "review").compile()

        def plan(state: State) -> State:
            return {"tickets": self._task(state, 0), "padding": os.urandom(self._padding)}

        def fan_out(state: State) -> list[Send]:
            return [Send("work", {"round": state["round"], "branch": branch}) for branch in range(SENDS)]

        def gather(state: State) -> State:
            tickets = subgraph.invoke({"round": state["round"]})["tickets"]
            return {"tickets": tickets, "round": state["round"] + 1}

        graph: Any = StateGraph(State)
        graph.add_node(plan).add_node("work", lambda state: {"tickets": self._task(state, 1)}).add_node(
            gather
        )
        graph.add_edge(START, "plan").add_conditional_edges("plan", fan_out).add_edge("work", "gather")
        return graph.add_conditional_edges("gather", lambda state: END if is_over() else "plan")


def judged(lines: list[str], saved_tickets: list[str]) -> Verdict:
    """The thread must hold each task's last ticket, and only a task that a break cut off may have another."""
    verdict = Verdict()
    executions: dict[tuple[int, int], list[Execution]] = {}
    reached: dict[int, int] = {}  # by life: the furthest stage that had started
    for line in lines:
        if line == _BREAK:
            verdict.breaks += 1
        else:
            stage, branch, ticket = line.split()
            execution = Execution(int(stage), int(branch), ticket, verdict.breaks)
            executions.setdefault(execution[:2], []).append(execution)
            reached[execution.life] = max(execution.stage, reached.get(execution.life, 0))
    cut_off: Counter[int] = Counter()
    for *earlier, last in executions.values():
        for execution, following in zip(earlier, [*earlier[1:], last], strict=False):
            cut_off[execution.life] += 1
            if following.life == execution.life or execution.stage < reached[execution.life]:
                verdict.faults.append(f"a finished step ran again: {execution}")
    verdict.tasks, verdict.repeated = len(executions), cut_off.total()
    verdict.most_repeated = max(cut_off.values(), default=0)
    if verdict.most_repeated > AT_ONCE:
        verdict.faults.append(f"one break repeated {verdict.most_repeated} tasks, but {AT_ONCE} run at once")
    if saved_tickets != [executions[task][-1].ticket for task in sorted(executions)]:
        verdict.faults.append("the thread does not hold each task's last ticket, once and in order")
    return verdict
