"""What only the page needs of a scenario. These classes are part of the stored report format."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass
class Shape:
    """One graph with its subgraphs. An edge is a source's full name and a target's own name."""

    name: str
    nodes: list[str]
    edges: list[tuple[str, str]]  # as declared
    taken: list[tuple[str, str]]


@dataclass
class Timeline:
    graphs: list[Shape]
    rows: str | None  # JSON for the page's script, packed as a trace is; None if the page had no room
