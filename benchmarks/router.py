"""The adaptive router against fixed routes, on simulated tickets: `python -m benchmarks.router`.

Each agent solves each topic with a hidden chance. The router starts from nothing and sees only whether
a ticket was solved. The fixed routes are chosen in hindsight, on the very tickets that score them.
"""

import random
from collections.abc import Callable
from statistics import mean
from typing import NamedTuple

from agno_port.agents import AdaptiveRouter

AGENTS = [f"agent {number}" for number in range(4)]
TOPICS = [f"topic {number}" for number in range(6)]
SEEDS = range(20)
TICKETS = 10_000

Skills = dict[str, dict[str, float]]


class Solved(NamedTuple):
    router: float
    best_agent: float  # the best one agent for every ticket
    best_table: float  # the best one agent for each topic


def _drawn(chance: random.Random) -> dict[str, float]:
    return {agent: chance.uniform(0.2, 0.9) for agent in AGENTS}


def differing(chance: random.Random) -> list[Skills]:
    return [{topic: _drawn(chance) for topic in TOPICS}]


def changing(chance: random.Random) -> list[Skills]:
    return [skills for _ in range(3) for skills in differing(chance)]


def uniform(chance: random.Random) -> list[Skills]:
    return [dict.fromkeys(TOPICS, _drawn(chance))]


WORKLOADS = {
    "Skills differ by topic, and change twice": changing,
    "Skills differ by topic": differing,
    "One agent is best at everything": uniform,
}


def simulate(workload: Callable[[random.Random], list[Skills]], seed: int, tickets: int = TICKETS) -> Solved:
    chance = random.Random(seed)
    periods = workload(chance)
    router = AdaptiveRouter(AGENTS, seed=seed)
    routed, fixed = 0, {topic: dict.fromkeys(AGENTS, 0) for topic in TOPICS}
    for number in range(tickets):
        topic, difficulty = chance.choice(TOPICS), chance.random()
        skills = periods[number * len(periods) // tickets][topic]
        chosen = router.choose(topic)
        is_solved = difficulty < skills[chosen]
        router.learn(topic, chosen, is_solved)
        routed += is_solved
        for agent in AGENTS:
            fixed[topic][agent] += difficulty < skills[agent]
    best_agent = max(sum(row[agent] for row in fixed.values()) for agent in AGENTS)
    best_table = sum(max(row.values()) for row in fixed.values())
    return Solved(routed / tickets, best_agent / tickets, best_table / tickets)


def main() -> None:
    print("| Workload | Router | Best single agent | Router wins | Best agent for each topic | Router wins |")
    print("|---|---|---|---|---|---|")
    for title, workload in WORKLOADS.items():
        runs = [simulate(workload, seed) for seed in SEEDS]
        cells = [title, f"{mean(run.router for run in runs):.1%}"]
        for rival in ([run.best_agent for run in runs], [run.best_table for run in runs]):
            wins = sum(run.router > score for run, score in zip(runs, rival, strict=True))
            cells += [f"{mean(rival):.1%}", f"{wins} of {len(runs)}"]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
