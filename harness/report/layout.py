"""A directed graph in layers, from top to bottom, after Sugiyama: break cycles, rank, order, place."""

from __future__ import annotations

import bisect
import graphlib
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean

Edge = tuple[str, str]
Point = tuple[float, float]

_GAP, _LAYER_GAP, _LANE = 16, 24, 2
_LOOP = 18  # how far an edge from a node to itself stands out
_PORT_GAP = 14
_SWEEPS = 8
_CENTRING = 0.8  # without this pull, a chain of forks drifts sideways


@dataclass(eq=False)
class Box:
    """A node, or the lane that a long edge takes through a layer. `x` and `y` are its centre."""

    width: float
    height: float
    x: float = 0
    y: float = 0
    margin: float = 0  # kept free on both sides
    above: list[Box] = field(default_factory=list, repr=False)
    below: list[Box] = field(default_factory=list, repr=False)


@dataclass
class Layout:
    width: float
    height: float
    boxes: dict[str, Box]
    routes: dict[Edge, list[Point]]  # from source to target


def lay_out(sizes: dict[str, Point], edges: list[Edge]) -> Layout:
    """The search for cycles starts at the first node, so that the edges that lead back to it point up."""
    boxes = {name: Box(*size) for name, size in sizes.items()}
    downward = _without_cycles(list(sizes), [edge for edge in edges if edge[0] != edge[1]])
    ranks = _ranks(sizes, downward.values())
    layers: list[list[Box]] = [[] for _ in range(max(ranks.values()) + 1)]
    for name, box in boxes.items():
        layers[ranks[name]].append(box)
        box.margin = _LOOP * ((name, name) in edges)
    chains = {}
    for edge, (top, bottom) in downward.items():
        lanes = [Box(_LANE, 0) for _ in range(ranks[top] + 1, ranks[bottom])]
        for rank, lane in enumerate(lanes, ranks[top] + 1):
            layers[rank].append(lane)
        chains[edge] = [boxes[top], *lanes, boxes[bottom]]
        for upper, lower in itertools.pairwise(chains[edge]):
            upper.below.append(lower)
            lower.above.append(upper)

    layers = _ordered(layers)
    width, reach = _place_across(layers), _place_down(layers)
    routes = _routes(chains, reach)
    for edge, route in routes.items():
        if downward[edge] != edge:
            route.reverse()
    routes |= {edge: _loop(boxes[edge[0]]) for edge in edges if edge[0] == edge[1]}
    return Layout(width, layers[-1][0].y + reach[layers[-1][0]], boxes, routes)


def _without_cycles(nodes: list[str], edges: list[Edge]) -> dict[Edge, Edge]:
    """Each edge, turned round if it closes a cycle."""
    targets: dict[str, list[str]] = {node: [] for node in nodes}
    for source, target in edges:
        targets[source].append(target)
    finished: dict[str, int] = {}
    seen: set[str] = set()

    def search(node: str) -> None:
        if node not in seen:
            seen.add(node)
            for target in targets[node]:
                search(target)
            finished[node] = len(finished)

    for node in nodes:
        search(node)
    return {(a, b): (a, b) if finished[a] > finished[b] else (b, a) for a, b in edges}


def _ranks(nodes: Iterable[str], edges: Iterable[Edge]) -> dict[str, int]:
    sources: dict[str, list[str]] = {node: [] for node in nodes}
    for source, target in edges:
        sources[target].append(source)
    ranks: dict[str, int] = {}
    for node in graphlib.TopologicalSorter(sources).static_order():
        ranks[node] = max((ranks[source] + 1 for source in sources[node]), default=0)
    return ranks


def _ordered(layers: list[list[Box]]) -> list[list[Box]]:
    """Each box moves towards its neighbours. The order with the fewest crossings wins."""
    places = {box: place for layer in layers for place, box in enumerate(layer)}
    tried = []
    for sweep in range(_SWEEPS):
        for layer in reversed(layers) if sweep % 2 else layers:
            pulls = {box: (box.below if sweep % 2 else box.above) or [box] for box in layer}
            layer.sort(key={box: fmean(places[one] for one in pulls[box]) for box in layer}.__getitem__)
            places |= {box: place for place, box in enumerate(layer)}
        tried.append((sum(_crossings(layer, places) for layer in layers), sweep, list(map(list, layers))))
    return min(tried)[2]


def _crossings(layer: list[Box], places: dict[Box, int]) -> int:
    ends: list[int] = []
    crossings = 0
    for end in (end for box in layer for end in sorted(places[one] for one in box.below)):
        position = bisect.bisect(ends, end)
        crossings += len(ends) - position
        ends.insert(position, end)
    return crossings


def _place_across(layers: list[list[Box]]) -> float:
    for sweep in range(2 * _SWEEPS + 1):
        for layer in reversed(layers) if sweep % 2 else layers:
            between = (fmean(one.x for one in [*box.above, *box.below] or [box]) for box in layer)
            _spread(layer, [x * _CENTRING for x in between])
    boxes = list(itertools.chain(*layers))
    left = min(box.x - box.width / 2 for box in boxes)
    for box in boxes:
        box.x -= left
    return max(box.x + box.width / 2 + box.margin for box in boxes)


def _spread(layer: list[Box], wishes: list[float]) -> None:
    """As near to its wish as each box can be without an overlap: those that collide move as one block."""
    gaps = ((a.width + b.width) / 2 + a.margin + _GAP for a, b in itertools.pairwise(layer))
    offsets = list(itertools.accumulate(gaps, initial=0.0))
    blocks: list[list[float]] = []
    for wish, offset in zip(wishes, offsets, strict=True):
        blocks.append([wish - offset])
        while len(blocks) > 1 and fmean(blocks[-2]) > fmean(blocks[-1]):
            blocks[-2:] = [blocks[-2] + blocks[-1]]
    starts = (start for block in blocks for start in [fmean(block)] * len(block))
    for box, start, offset in zip(layer, starts, offsets, strict=True):
        box.x = start + offset


def _place_down(layers: list[list[Box]]) -> dict[Box, float]:
    """Gives half the height of each box's layer."""
    reach, top = {}, 0.0
    for layer in layers:
        height = max(box.height for box in layer)
        for box in layer:
            box.y, reach[box] = top + height / 2, height / 2
        # An edge that runs far sideways needs room to be told from its neighbours.
        widest = max((abs(box.x - one.x) for box in layer for one in box.below), default=0)
        top += height + _LAYER_GAP + min(widest / 12, 3 * _LAYER_GAP)
    return reach


def _routes(chains: dict[Edge, list[Box]], reach: dict[Box, float]) -> dict[Edge, list[Point]]:
    """An edge runs straight through each layer, and bends only between them, so it crosses no node."""
    leaving = _ports({edge: (chain[0], chain[1]) for edge, chain in chains.items()})
    arriving = _ports({edge: (chain[-1], chain[-2]) for edge, chain in chains.items()})
    routes = {}
    for edge, (top, *lanes, bottom) in chains.items():
        route = [(leaving[edge], top.y + top.height / 2), (leaving[edge], top.y + reach[top])]
        route += [(lane.x, lane.y + side * reach[lane]) for lane in lanes for side in (-1, 1)]
        route += [(arriving[edge], bottom.y - reach[bottom]), (arriving[edge], bottom.y - bottom.height / 2)]
        routes[edge] = list(dict.fromkeys(route))
    return routes


def _ports(ends: dict[Edge, tuple[Box, Box]]) -> dict[Edge, float]:
    """Where each edge meets the first of its two boxes: side by side, in the order of the second."""
    meeting: dict[Box, list[Edge]] = {}
    for edge, (box, _) in sorted(ends.items(), key=lambda item: item[1][1].x):
        meeting.setdefault(box, []).append(edge)
    return {
        edge: box.x + (place - (len(edges) - 1) / 2) * min(_PORT_GAP, box.width * 0.8 / len(edges))
        for box, edges in meeting.items()
        for place, edge in enumerate(edges)
    }


def _loop(box: Box) -> list[Point]:
    right = box.x + box.width / 2
    return [(right, box.y - 7), (right + _LOOP, box.y - 14), (right + _LOOP, box.y + 14), (right, box.y + 7)]
