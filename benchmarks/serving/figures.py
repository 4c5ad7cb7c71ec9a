"""The measured rows as ratios, and as tables."""

from benchmarks import manual
from benchmarks.engine.figures import LANGGRAPH, NATIVE, PORTED
from benchmarks.serving.rounds import Cost, mean
from benchmarks.serving.rows import NO_SAVER, Row

Costs = dict[str, list[Cost]]  # by side
Measured = dict[tuple[str, Row], Costs]  # by the kind of database too


def ratio(costs: Costs, side: str) -> Cost:
    """LangGraph's times over that side's."""
    theirs, ours = mean(costs[LANGGRAPH]), mean(costs[side])
    return Cost(theirs.cpu / ours.cpu, theirs.wall / ours.wall)


def shortfalls(kind: str, row: Row, costs: Costs) -> list[str]:
    """The clock counts only for our savers, since the others' work is the same on both engines."""
    held = [(NATIVE, "cpu", row.floor), (PORTED, "cpu", row.ported_floor)]
    held += [(NATIVE, "wall", row.floor)] * (kind != NO_SAVER)
    return [
        f"{side}, {clock}: {found:.2f} is under {floor:g}"
        for side, clock, floor in held
        if side in costs and (found := getattr(ratio(costs, side), clock)) < floor
    ]


def line(costs: Costs) -> str:
    ratios = ("{} {:.2f} / {:.2f}".format(side, *ratio(costs, side)) for side in costs if side != LANGGRAPH)
    return " | ".join([f"{_ms(costs, LANGGRAPH)} ms, ours {_ms(costs, NATIVE)}", *ratios])


def tables(measured: Measured) -> dict[str, str]:
    saved = {key: costs for key, costs in measured.items() if key[0] != NO_SAVER}
    others = [
        (
            *(row.title.format(row.size), _ms(costs, LANGGRAPH), _ms(costs, NATIVE)),
            _cell(costs, PORTED, row.ported_target, has_wall=False),
            _cell(costs, NATIVE, row.target, has_wall=False),
            f"{row.target:g}",
        )
        for (kind, row), costs in measured.items()
        if kind == NO_SAVER
    ]
    headings = ("Work", "LangGraph, ms", "native, ms", "Ratio, ported", "Ratio, native", "Target")
    found = {"other work": manual.table(headings, others)} if others else {}
    if saved:
        found |= {"our savers": _by_database(saved, NATIVE), "their savers": _by_database(saved, PORTED)}
    return found


def _by_database(measured: Measured, side: str) -> str:
    kinds = list(dict.fromkeys(kind for (kind, _), costs in measured.items() if side in costs))
    lines = []
    for row in dict.fromkeys(row for _, row in measured):
        target = row.target if side == NATIVE else row.ported_target
        found = [measured.get((kind, row), {}) for kind in kinds]
        times = f"{_ms(found[0], LANGGRAPH)} / {_ms(found[0], side)}" if found[0] else ""
        cells = (_cell(costs, side, target, has_wall=True) for costs in found)
        lines.append((row.title.format(row.size), times, *cells, f"{target:g}"))
    return manual.table(("Work", f"LangGraph / {side}, ms ({kinds[0]})", *kinds, "Target"), lines)


def _cell(costs: Costs, side: str, target: float, *, has_wall: bool) -> str:
    """A figure that misses its target is in italics."""
    ratios = ratio(costs, side)[: 1 + has_wall] if side in costs else ()
    return " / ".join(f"*{one:.1f}*" if round(one, 1) < target else f"{one:.1f}" for one in ratios)


def _ms(costs: Costs, side: str) -> str:
    return f"{mean(costs[side]).cpu * 1e3:.3g}"
