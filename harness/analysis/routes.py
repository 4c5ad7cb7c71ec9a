"""What a graph's edges say about the order of its nodes."""

from __future__ import annotations

from harness.formats.trace import ANY_NODE, END, Run


class Routes:
    def __init__(self, run: Run) -> None:
        self._targets: dict[str, set[str]] = {}
        taken = ([task.node, target] for step in run.steps for task in step.tasks for target in task.next)
        for source, target in (*run.edges, *taken):
            self._targets.setdefault(source, set()).add(target)
        self._reached: dict[tuple[str, str | None], set[str]] = {}
        self._loops: dict[str, frozenset[str]] = {}

    def targets(self, node: str) -> set[str]:
        return self._targets.get(node, {END})

    def always_leads(self, source: str, node: str) -> bool:
        """Whether every way from `source` to the end passes `node`."""
        return source != node and self._reach(source, node).isdisjoint((END, ANY_NODE))

    def loop_of(self, node: str) -> frozenset[str]:
        """The nodes that share a cycle with `node`, itself included."""
        if node not in self._loops:
            around = (other for other in self._reach(node, None) if node in self._reach(other, None))
            self._loops[node] = frozenset((node, *around))
        return self._loops[node]

    def _reach(self, source: str, avoided: str | None) -> set[str]:
        if (source, avoided) not in self._reached:
            seen, pending = set[str](), [source]
            while pending:
                new = self.targets(pending.pop()) - seen - {avoided}
                seen |= new
                pending += new
            self._reached[source, avoided] = seen
        return self._reached[source, avoided]
