"""What described nodes, routers and handlers do when an engine calls them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.fuzz.description import END, SEND, Behaviour, Call, Router
from harness.fuzz.freezing import Boom, freeze
from harness.fuzz.libraries import Library, value_for
from harness.fuzz.scheduling import DeterministicLoop

ALIAS = "to "  # before a target in a path map


@dataclass
class World:
    """What lies outside the graph, and so outlives retries, resumes and a change of engine."""

    turnstile: DeterministicLoop | None  # for an async case
    visits: Counter[str] = field(default_factory=Counter)
    ran: list[dict[str, Any]] = field(default_factory=list)
    features: set[str] = field(default_factory=set)


@dataclass
class Actor:
    library: Library
    world: World
    label: str  # the function's path from the root graph
    features: Sequence[str] = ()  # those exercised once it runs

    def enter(self, state: Any) -> dict[str, Any]:
        """Note the visit. Whatever else the function comes to see goes into the returned entry."""
        step = self.library.get_config().get("metadata", {}).get("langgraph_step")
        entry = {"function": self.label, "step": step, "input": freeze(state), "saw": []}
        self.world.ran.append(entry)
        self.world.features.update(self.features)
        return entry

    def act(self, behaviour: Behaviour, entry: dict[str, Any]) -> Any:
        library, features = self.library, self.world.features
        self.library.get_stream_writer()(self.label)
        visit = self._ask_and_fail(behaviour, entry)
        mark = f"{self.label}#{visit}"
        update = update_of(library, behaviour, mark)
        features.update(f"key: {key}" for key in update)
        if behaviour.overwrites:
            features.add("Overwrite")
        if not (behaviour.goto or behaviour.to_parent or behaviour.returns_list):
            return update or None
        features.add("Command: PARENT" if behaviour.to_parent else "Command: goto and update")
        command = library.Command(
            update=update or None,
            goto=self._targets(behaviour.goto, visit),
            graph=library.Command.PARENT if behaviour.to_parent else None,
        )
        return [command, {"log": [f"{mark}+"]}] if behaviour.returns_list else command

    def route(self, router: Router, state: Any) -> Any:
        visit = self._ask_and_fail(router, self.enter(state))
        return self._targets(router.routes, visit, ALIAS if router.is_mapped else "")

    def _ask_and_fail(self, function: Behaviour | Router, entry: dict[str, Any]) -> int:
        kind = "router" if isinstance(function, Router) else "node"
        for number in range(function.questions):
            self.world.features.add(f"interrupt: {'second in a ' if number else 'in a '}{kind}")
            if "/" in self.label:
                self.world.features.add("interrupt: in a subgraph")
            entry["saw"].append(freeze(self.library.interrupt(f"{self.label}?{number}")))
            self.world.features.add("interrupt: answered")
        visit = self.world.visits[self.label]
        self.world.visits[self.label] += 1
        if function.always_fails or visit < function.failures:
            self.world.features.add(f"failure: {kind}, {'always' if function.always_fails else 'at first'}")
            raise Boom
        return visit - function.failures

    def _targets(self, routes: list[list[str]], visit: int, prefix: str = "") -> Any:
        route = routes[visit % len(routes)] if routes else [END]
        if any(target.startswith(SEND) for target in route):
            self.world.features.add("Send")
        targets = targets_of(self.library, route, f"{self.label}#{visit}", prefix)
        return targets[0] if len(targets) == 1 else targets


def update_of(library: Library, writer: Behaviour | Call, mark: str) -> dict[str, Any]:
    return {
        **{key: value_for(key, mark) for key in writer.writes},
        **{key: library.Overwrite(value_for(key, mark)) for key in writer.overwrites},
    }


def targets_of(library: Library, route: list[str], mark: str, prefix: str = "") -> list[Any]:
    return [
        library.Send(target.removeprefix(SEND), {"log": [f"{mark}>{index}"]})
        if target.startswith(SEND)
        else prefix + target
        for index, target in enumerate(route)
    ]
