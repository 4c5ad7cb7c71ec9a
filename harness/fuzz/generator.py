"""The Hypothesis strategy for cases.

Hypothesis supplies each case's source of randomness and the odds below do the rest. Drawing every
field through Hypothesis would skew those odds towards empty graphs and near repeats.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from random import Random
from typing import TypeVar

import hypothesis
from hypothesis import strategies

from harness.fuzz.cases import (
    END,
    SEND,
    Behaviour,
    Call,
    Case,
    Graph,
    Join,
    Key,
    Mode,
    Node,
    Router,
    TaskCall,
)

Item = TypeVar("Item")

_NAMES = ("a", "B", "c10", "c2", "e")  # their string order is neither this one nor the natural one
_REDUCED: tuple[Key, ...] = ("log", "total", "optional", "delta")
_SHAREABLE: tuple[Key, ...] = ("total", "optional", "plain", "ephemeral", "any", "topic", "untracked")
# A subgraph returns all that it was given, so sharing these would double them at every visit.
_GROWING: tuple[Key, ...] = ("archive", "delta")
_RETURNED: tuple[Key, ...] = ("log", "messages")  # an entrypoint has no channels for the others to mean
_MODES: tuple[list[Mode], ...] = (
    [],
    [],
    ["updates"],
    ["updates", "values"],
    ["updates", "values"],
    ["updates", "values", "custom"],
    ["values", "tasks"],
    ["updates", "checkpoints"],
)
_BATCH = 100


def cases() -> strategies.SearchStrategy[Case]:
    return strategies.randoms(use_true_random=True).map(lambda random: _Author(random).case())


def distinct_cases(seed: int) -> Iterator[Case]:
    """An endless, repeatable series in which no graph comes twice."""
    seen: set[int] = set()
    for number in itertools.count():
        for case in _batch(f"{seed}/{number}"):
            if (identity := hash(case.graph.model_dump_json())) not in seen:
                seen.add(identity)
                yield case


def _batch(seed: str) -> list[Case]:
    drawn = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=_BATCH,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(cases())
    def collect(case: Case) -> None:
        drawn.append(case)

    collect()
    return drawn


def _graphs_in(graph: Graph) -> Iterator[Graph]:
    yield graph
    for node in graph.nodes.values():
        yield from _graphs_in(node.subgraph) if node.subgraph else ()


class _Author:
    def __init__(self, random: Random) -> None:
        self.random = random
        # Each case has a few themes. With everything at once, runs would end at their first step.
        self.asks, self.fails, self.nests = self.chance(0.5), self.chance(0.35), self.chance(0.35)
        self.halts = self.chance(0.25)
        self.is_async = self.chance(0.2)  # these cost the most
        self.has_asking_handler = False

    def chance(self, odds: float) -> bool:
        return self.random.random() < odds

    def some(self, items: Sequence[Item], odds: float) -> list[Item]:
        return [item for item in items if self.chance(odds)]

    def case(self) -> Case:
        graph, has_saver = self.graph(()), self.chance(0.85)
        count = self.random.choice((2, 2, 3, 3, 4)) if has_saver else self.random.choice((1, 1, 2))
        case = Case(
            graph=graph,
            calls=[self.call(graph, index, has_saver) for index in range(count)],
            has_saver=has_saver,
            is_async=self.is_async,
            reverses_siblings=self.is_async and self.chance(0.5),
            starts_ported=self.chance(0.5),
        )
        if self.chance(0.2):
            self.add_messages(case)
        if self.chance(0.25):
            self.add_tasks(case)
        return case

    def add_messages(self, case: Case) -> None:
        for graph in _graphs_in(case.graph):
            graph.keys.append("messages")
            for node in self.some(list(graph.nodes.values()), 0.7):
                node.writes.append("messages")
        # After a handoff LangGraph counts what the router reads as streamed, which shows if an id recurs.
        hands_off = any(node.to_parent for graph in _graphs_in(case.graph) for node in graph.nodes.values())
        for call in self.some(case.calls, 0.7):
            call.writes += ["messages"] if call.writes else []
            call.modes += ["messages"] if call.modes and not hands_off else []

    def add_tasks(self, case: Case) -> None:
        """And make entrypoints of some graphs."""
        case.has_cache = self.chance(0.25)
        for graph in _graphs_in(case.graph):
            if self.chance(0.6):
                graph.returns = self.random.choice(("plain", "final"))
                graph.nodes = dict([max(graph.nodes.items(), key=lambda pair: bool(pair[1].subgraph))])
                [node] = graph.nodes.values()
                node.writes = [key for key in node.writes if key in _RETURNED]
                # A subgraph's Command to an entrypoint is its result, with all that it writes.
                for inner in node.subgraph.nodes.values() if node.subgraph else ():
                    inner.writes = [key for key in inner.writes if key != "untracked" or not inner.to_parent]
            for node in self.some(list(graph.nodes.values()), 1 if graph.returns else 0.4):
                node.tasks = self.task_calls(case.has_cache, 0.2)
        for call in case.calls if case.graph.returns else ():
            call.goto, call.overwrites, call.as_node = [], [], call.as_node and next(iter(case.graph.nodes))
            call.writes = [key for key in call.writes if key in _RETURNED]

    def task_calls(self, may_cache: bool, nesting: float) -> list[TaskCall]:
        calls = [TaskCall(is_awaited_last=self.chance(0.3)) for _ in range(self.random.choice((1, 2, 2, 3)))]
        for call in calls:
            self.disturb(call, 0.8)
            call.attempts, call.is_caught = self.random.choice((0, 0, 2)), self.fails and self.chance(0.3)
            call.is_cached = may_cache and self.chance(0.5)
            call.tasks = self.task_calls(may_cache, 0) if self.chance(nesting) else []
        return calls

    def graph(self, ancestors: tuple[list[str], ...]) -> Graph:
        pick = self.random.choice
        size = pick((1, 2, 2, 3) if ancestors else (2, 3, 3) if self.nests else (2, 3, 3, 4, 4, 5))
        names = self.random.sample(_NAMES, size)
        keys: list[Key] = ["log", *self.some(_SHAREABLE if ancestors else _SHAREABLE + _GROWING, 0.18)]
        host = pick(names) if self.nests and (not ancestors or self.chance(0.3 - len(ancestors) / 7)) else ""
        graph = Graph(
            keys=keys,
            counts_steps=self.chance(0.1),
            nodes={name: self.node(name, names, keys, ancestors, name == host) for name in names},
            entry=names[:1],
            checkpointer=pick((None, None, None, True, False)) if ancestors else None,
        )
        for index in range(1, size):
            self.connect(graph, names[:index], names[index])
        if self.chance(0.1):
            graph.entry, graph.entry_router = [], Router(routes=[[names[0], *self.route(names, names)]])
        if self.chance(0.04):  # a cycle that only the recursion limit ends
            graph.nodes[names[-1]].next.append(pick(names))
        if self.halts:
            graph.interrupt_before, graph.interrupt_after = self.some(names, 0.25), self.some(names, 0.2)
        return graph

    def connect(self, graph: Graph, earlier: list[str], name: str) -> None:
        """Make `name` reachable."""
        if len(earlier) > 1 and self.chance(0.3):
            graph.joins.append(Join(sources=self.random.sample(earlier, 2), target=name))
            if self.chance(0.8):
                return
        source = graph.nodes[self.random.choice(earlier)]
        routes = source.router.routes if source.router else [] if source.to_parent else source.goto
        if self.chance(0.25):
            graph.entry.append(name)
        elif routes:
            routes[0] += self.random.choice(([name], [name], [SEND + name], [SEND + name] * 2))
        else:
            source.next.append(name)

    def node(
        self, name: str, names: list[str], keys: list[Key], ancestors: tuple[list[str], ...], is_host: bool
    ) -> Node:
        later = names[names.index(name) + 1 :]
        node = Node(next=self.some(later, 0.12), is_deferred=self.chance(0.12))
        if is_host or (self.nests and not ancestors and self.chance(0.1)):
            node.subgraph, node.calls = (
                self.graph((*ancestors, names)),
                self.random.choice((0, 0, 0, 1, 1, 2)),
            )
        if node.subgraph is None or node.calls:
            self.behave(node, keys, names, later)
            if ancestors and self.chance(0.2):
                node.to_parent, node.goto = True, [self.route(ancestors[-1], [])]
        if self.chance(0.3):
            node.router = Router(routes=self.routes(names, later), is_mapped=self.chance(0.5))
            self.disturb(node.router, 0.7)
        if self.fails and (node.failures or node.always_fails or node.router or node.subgraph):
            node.attempts = self.random.choice((0, 0, 2, 3))
            if self.chance(0.35):
                node.handler = Behaviour()
                self.behave(node.handler, keys, names, later, trouble=0.4)
                if not self.is_async:
                    node.handler.questions = self.sync_handler_questions()
        return node

    def sync_handler_questions(self) -> int:
        """Questions are listed as asked, and on a pool a handler has no fixed turn. So it asks alone."""
        if self.asks or self.has_asking_handler or self.chance(0.7):
            return 0
        self.has_asking_handler = True
        return 1

    def behave(
        self, function: Behaviour, keys: list[Key], names: list[str], later: list[str], trouble: float = 1
    ) -> None:
        function.writes, function.overwrites = self.writes(keys)
        if self.chance(0.2):
            function.goto = self.routes(names, later)
        function.returns_list = self.chance(0.04)
        self.disturb(function, trouble)

    def disturb(self, function: Behaviour | Router | TaskCall, scale: float) -> None:
        if self.asks and self.chance(0.4 * scale):
            function.questions = self.random.choice((1, 1, 1, 2))
        if self.fails and self.chance(0.4 * scale):
            function.failures = self.random.choice((0, 1, 1, 1, 2))
            function.always_fails = not function.failures

    def writes(self, keys: list[Key]) -> tuple[list[Key], list[Key]]:
        written = [key for key in keys if self.chance(0.85 if key == "log" else 0.4)]
        replaced = self.some([key for key in written if key in _REDUCED], 0.06)
        return [key for key in written if key not in replaced], replaced

    def routes(self, names: list[str], later: list[str]) -> list[list[str]]:
        # Any route may lead back, but the last leads on, so that most cycles end.
        first = [self.route(names, later) for _ in range(self.random.choice((0, 1, 1, 2)))]
        return [*first, self.route(later, later)]

    def route(self, names: list[str], receivers: list[str]) -> list[str]:
        """Sends only go forward: in a cycle they would multiply."""
        targets = [*names, *(SEND + name for name in receivers), END]
        return self.random.choices(targets, k=self.random.choice((0, 1, 1, 1, 1, 2)))

    def call(self, graph: Graph, index: int, has_saver: bool) -> Call:
        pick, names = self.random.choice, list(graph.nodes)
        call = Call()
        if index and (has_saver or self.chance(0.2)):
            self.follow_up(call, graph)
        elif self.chance(0.06):
            call.kind = pick(("command", "edit")) if has_saver else "command"
        if call.kind in ("input", "edit") or (
            call.kind == "command" and self.chance(0.2 if call.resume else 0.9)
        ):
            call.writes, call.overwrites = self.writes(graph.keys)
        if call.kind == "edit":
            call.as_node = pick(names) if self.chance(0.55) and not call.in_subgraph else None
            return call
        if call.kind == "command" and self.chance(0.15 if call.resume else 0.7):
            call.goto = self.route(names, names)
        call.modes = list(pick(_MODES))
        call.subgraphs = bool(call.modes) and self.nests and self.chance(0.6)
        if self.chance(0.3 if has_saver else 0.05):
            call.durability = pick(("sync", "async", "exit", "exit"))
        if self.chance(0.08):
            call.recursion_limit = self.random.randint(1, 4)
        return call

    def follow_up(self, call: Call, graph: Graph) -> None:
        odds = {
            "resume": 9 if self.asks or self.has_asking_handler else 0.2,
            "continue": 5 if self.halts or self.fails else 1,
            "input": 1.5,
            "edit": 2.5,
            "fork": 2,
            "command": 0.7,
        }
        match self.random.choices(list(odds), list(odds.values()))[0]:
            case "resume":
                call.kind = "command"
                call.resume = self.random.choice(("bare", "bare", "bare", "all", "all", "first", "last"))
            case "continue":
                call.kind = "continue"
            case "edit":
                call.kind = "edit"
            case "command":
                call.kind = "command"
            case "fork":
                call.kind = self.random.choice(("continue", "continue", "continue", "edit", "input"))
                call.back = self.random.randint(0, 4)
        if call.back is None and call.kind != "input":
            if self.chance(0.04):
                call.back = self.random.randint(0, 2)
            elif self.nests:
                call.in_subgraph = self.chance(0.5 if call.kind == "edit" else 0.1)
