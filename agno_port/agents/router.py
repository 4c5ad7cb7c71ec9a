"""Choosing an agent by the rewards that earlier choices earned: tabular Q-learning."""

from __future__ import annotations

import json
import math
import random
import threading
from collections.abc import Iterable
from typing import Self

_VERSION = 1
_SETTINGS = ("seed", "exploration", "learning_rate", "discount")


class AdaptiveRouter:
    """Learns what each agent is worth in each situation, which is any text, such as a ticket's topic.

    In each situation it tries every agent once and then takes the best, apart from a random choice with the
    chance `exploration`. An agent's first rewards are averaged. Once that would give a new reward less weight
    than `learning_rate`, it gets that weight. A router that is restored with `from_json` makes the choices
    that the original would have made.
    """

    def __init__(
        self,
        agents: Iterable[str],
        *,
        seed: int = 0,
        exploration: float = 0.1,
        learning_rate: float = 0.1,
        discount: float = 0.9,
    ) -> None:
        self._agents = list(dict.fromkeys(agents))
        if isinstance(agents, str) or not self._agents or not all(isinstance(a, str) for a in self._agents):
            raise ValueError(f"A router needs a list of agents' names, not {agents!r}")
        if not (0 <= exploration <= 1 and 0 < learning_rate <= 1 and 0 <= discount <= 1):
            raise ValueError("exploration, learning_rate and discount lie between 0 and 1; the rate is not 0")
        self.seed, self.exploration = seed, exploration
        self.learning_rate, self.discount = learning_rate, discount
        self._table: dict[str, dict[str, tuple[float, int]]] = {}  # each value, and the rewards behind it
        self._choices = 0
        self._lock = threading.Lock()

    def choose(self, situation: str, among: Iterable[str] | None = None) -> str:
        """An agent that is untried here, or else the best; with the chance `exploration`, any."""
        agents = self._agents if among is None else list(among)
        if not agents:
            raise ValueError("There is no agent to choose among")
        self._check(situation, *agents)
        with self._lock:
            self._choices += 1
            # A generator for each choice, so that a count is all there is to store.
            chance = random.Random(f"{self.seed}:{self._choices}")
            values = self._values(situation)
        if chance.random() >= self.exploration:
            untried = [agent for agent in agents if agent not in values]
            best = None if untried else max(values[agent] for agent in agents)
            agents = untried or [agent for agent in agents if values[agent] == best]
        return agents[int(chance.random() * len(agents))]  # `choice` may change between Python's releases

    def learn(self, situation: str, agent: str, reward: float, next_situation: str | None = None) -> None:
        """Credit a choice. Give `next_situation` if the work went on, and needs another choice."""
        self._check(situation, agent)
        if next_situation is not None:
            self._check(next_situation)
        if not math.isfinite(reward):
            raise ValueError(f"A reward is a finite number, not {reward}")
        with self._lock:
            ahead = 0.0 if next_situation is None else max(self._values(next_situation).values(), default=0)
            row = self._table.setdefault(situation, {})
            value, count = row.get(agent, (0.0, 0))
            # A plain average at first, so the starting value of 0 favours no scale of rewards.
            step = max(self.learning_rate, 1 / (count + 1))
            row[agent] = value + step * (float(reward) + self.discount * ahead - value), count + 1

    def values(self, situation: str) -> dict[str, float]:
        """What each agent that has been tried in the situation is thought to be worth."""
        with self._lock:
            return self._values(situation)

    def to_json(self) -> str:
        with self._lock:
            settings = {name: getattr(self, name) for name in _SETTINGS}
            learned = {"agents": self._agents, "choices": self._choices, "table": self._table}
            return json.dumps({"version": _VERSION} | settings | learned, ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """A router that goes on exactly as the stored one would have."""
        try:
            stored = json.loads(text.removeprefix("\ufeff"))
            if stored["version"] != _VERSION:
                raise ValueError(f"it has version {stored['version']!r}, and this release reads {_VERSION}")
            router = cls(stored["agents"], **{name: stored[name] for name in _SETTINGS})
            router._choices = int(stored["choices"])
            for situation, row in stored["table"].items():
                router._check(situation, *row)
                if not all(math.isfinite(value) and count >= 1 for value, count in row.values()):
                    raise ValueError(f"the values for {situation!r} are damaged")
                router._table[situation] = {agent: (value, count) for agent, (value, count) in row.items()}
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"This is not a stored router that can be read: {error!r}") from error
        return router

    def _values(self, situation: str) -> dict[str, float]:
        return {agent: value for agent, (value, _) in self._table.get(situation, {}).items()}

    def _check(self, situation: str, *agents: str) -> None:
        if not isinstance(situation, str):  # JSON would turn it into one, and so lose what was learned
            raise TypeError(f"A situation is a text, not {situation!r}")
        if strangers := [agent for agent in agents if agent not in self._agents]:
            raise ValueError(f"The router does not know {strangers}; its agents are {self._agents}")
