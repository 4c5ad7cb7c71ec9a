"""The measured rows as ratios, and as tables."""

from benchmarks.engine.figures import LANGGRAPH, NATIVE, PORTED
from benchmarks.serving.rounds import Cost, mean

Costs = dict[str, list[Cost]]


def ratio(costs: Costs, side: str) -> Cost:
    """LangGraph's times over that side's."""
    return Cost(
        *(theirs / ours for theirs, ours in zip(mean(costs[LANGGRAPH]), mean(costs[side]), strict=True))
    )


def cells(costs: Costs) -> list[str]:
    ratios = (
        "{:.1f} / {:.1f}".format(*ratio(costs, side)) if side in costs else "" for side in (PORTED, NATIVE)
    )
    return [f"{mean(costs[LANGGRAPH]).cpu * 1e3:.2f}", f"{mean(costs[NATIVE]).cpu * 1e3:.2f}", *ratios]
