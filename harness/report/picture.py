"""Each graph as shapes to draw. The page's script marks them for the chosen scenario."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field

from rich.cells import cell_len, set_cell_size

from harness.analysis.accesses import ENTRY
from harness.formats.trace import ANY_NODE, END, NESTING, nested_prefix
from harness.report import text
from harness.report.layout import Edge, Point, lay_out
from harness.report.model import NodeStatus, ScenarioResult, Shape

MOST_NODES, MOST_EDGES = 200, 600  # beyond which nobody could read it

_TERMINALS = {ENTRY: "START", END: "END", ANY_NODE: "?"}
_CELL = 7.25  # the width of a 12px monospace letter; a Chinese one takes two
_MOST_CELLS = 28
_HEIGHT, _TERMINAL_HEIGHT, _PADDING, _MARK = 28, 20, 10, 16


@dataclass
class DrawnNode:
    """A node, which holds a drawing if it runs a graph. `x` and `y` are its top left corner."""

    name: str
    label: str
    width: float
    height: float
    is_terminal: bool = False
    inner: Drawing | None = None
    x: float = 0
    y: float = 0


@dataclass
class Arrow:
    edge: Edge  # as in a Shape
    path: str
    is_taken: bool


@dataclass
class Drawing:
    width: float
    height: float
    figures: list[DrawnNode]
    arrows: list[Arrow]


@dataclass
class Picture:
    """One graph, gathered from the scenarios that ran it. A scenario is given by its position."""

    name: str
    scenarios: list[int] = field(default_factory=list)
    nodes: dict[str, None] = field(default_factory=dict)
    edges: dict[Edge, bool] = field(default_factory=dict)  # whether any scenario took it
    diverged: set[str] = field(default_factory=set)  # in any scenario; START may be among them

    def add(self, position: int, result: ScenarioResult, shape: Shape) -> None:
        self.scenarios.append(position)
        self.nodes |= dict.fromkeys(shape.nodes)
        self.edges |= {edge: self.edges.get(edge, False) for edge in shape.edges}
        self.edges |= dict.fromkeys(shape.taken, True)
        self.diverged |= {node.name for node in result.nodes if node.status is NodeStatus.DIVERGED}

    def drawing(self) -> Drawing | None:
        """The graph laid out, or None if it is too large."""
        has_chosen = {source for (source, _), is_taken in self.edges.items() if is_taken}
        members: dict[str, dict[str, None]] = {"": {}}
        edges: dict[str, list[Edge]] = {}
        known = set(self.nodes)
        for name in self.nodes:
            prefix = _prefix(name, known)
            members.setdefault(prefix, {})[name.removeprefix(prefix)] = None
        for source, target in sorted(self.edges, key=lambda edge: edge[0].count(NESTING)):
            if target != ANY_NODE or source not in has_chosen:
                prefix = _prefix(source, known)
                edge = source.removeprefix(prefix), target
                members.setdefault(prefix, {}).update(dict.fromkeys(edge))
                edges.setdefault(prefix, []).append(edge)
                known |= {source, prefix + target}  # a subgraph that never ran has only edges
        if len(known) > MOST_NODES or len(self.edges) > MOST_EDGES:
            return None
        return self._drawn("", members, edges)

    def _drawn(
        self, prefix: str, members: dict[str, dict[str, None]], edges: dict[str, list[Edge]]
    ) -> Drawing:
        figures = {}
        for name in sorted(members[prefix] or [ENTRY], key=lambda name: name != ENTRY):
            below = nested_prefix(prefix + name)
            inner = self._drawn(below, members, edges) if below in members else None
            figures[name] = self._figure(prefix, name, inner)
        layout = lay_out(
            {name: (one.width, one.height) for name, one in figures.items()}, edges.get(prefix, [])
        )
        for name, figure in figures.items():
            box = layout.boxes[name]
            figure.x, figure.y = box.x - box.width / 2, box.y - box.height / 2
        arrows = [
            Arrow(edge := (prefix + source, target), _path(route, source == target), self.edges[edge])
            for (source, target), route in layout.routes.items()
        ]
        in_reading_order = sorted(figures.values(), key=lambda one: (one.y + one.height / 2, one.x))
        return Drawing(layout.width, layout.height, in_reading_order, arrows)

    def _figure(self, prefix: str, name: str, inner: Drawing | None) -> DrawnNode:
        label = _TERMINALS.get(name) or text.printable(name).replace("\n", " ")
        if cell_len(label) > _MOST_CELLS:
            label = set_cell_size(label, _MOST_CELLS - 1).rstrip() + "…"
        width = cell_len(label) * _CELL + 2 * _PADDING
        if name in _TERMINALS and prefix + name not in self.diverged:
            return DrawnNode(prefix + name, label, width, _TERMINAL_HEIGHT, is_terminal=True)
        figure = DrawnNode(prefix + name, label, width + _MARK, _HEIGHT, inner=inner)
        if inner is not None:
            figure.width = max(figure.width, inner.width + 2 * _PADDING)
            figure.height += inner.height + _PADDING
        return figure


def pictures(results: list[ScenarioResult]) -> list[Picture]:
    found: dict[object, Picture] = {}
    for position, result in enumerate(results):
        for shape in result.timeline.graphs if result.timeline else ():
            # Which graphs its nodes call depends on the run.
            nodes = (node for node in shape.nodes if NESTING not in node)
            key = (shape.name, *nodes, *(edge for edge in shape.edges if NESTING not in edge[0]))
            found.setdefault(key, Picture(shape.name)).add(position, result, shape)
    return list(found.values())


def _prefix(name: str, nodes: set[str]) -> str:
    """That of the node whose graph holds `name`. A node's own name may look nested."""
    outer = name
    while NESTING in outer:
        outer = outer.rpartition(NESTING)[0]
        if outer in nodes:
            return nested_prefix(outer)
    return ""


def _path(route: list[Point], is_loop: bool) -> str:
    curves = [route[1:]]
    if not is_loop:
        curves = [
            [(x, (y + next_y) / 2), (next_x, (y + next_y) / 2), (next_x, next_y)]
            for (x, y), (next_x, next_y) in itertools.pairwise(route)
        ]
    spelled = (" ".join(f"{x:.0f},{y:.0f}" for x, y in points) for points in [route[:1], *curves])
    return "M" + "C".join(spelled)
