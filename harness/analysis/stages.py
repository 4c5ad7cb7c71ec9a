"""Finding the stages of a graph that can run side by side.

The edges cut the graph into chains of *parts*. A part is a node, or a loop or a branch with its nodes, and
can leave only to the next part. A stretch of a chain may be cut into stages wherever nothing after the cut
needs something before it. Two kinds of key do not count as needed: a counter, which every task that reads it
writes again, and a scratch key that a node without calls resets just before the cut. Of all stretches, those
are chosen that save the most recorded wait.

This is evidence, not proof. `agno-port overlap` replays the plan, and asks again without what failed.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from harness.analysis.evidence import SeenRun, Use, quotes_an_answer
from harness.formats.overlap import Group, Plan, Stage, label_of
from harness.formats.recording import with_inner_calls
from harness.formats.trace import ANY_NODE, END, ENTRY
from harness.values.frozen import Digests, Frozen

_LONGEST_GROUP = 32  # parts; every stretch up to this length is tried


@dataclass
class Refusals:
    """What a proof has ruled out: by node, why."""

    in_any_group: dict[str, str] = field(default_factory=dict)
    as_an_entry: dict[str, str] = field(default_factory=dict)


@dataclass
class Found:
    plan: Plan
    obstacles: list[str]  # why each other part that makes calls has to wait
    seconds_saved: float


def find(runs: list[SeenRun], refusals: Refusals | None = None) -> Found:
    """A plan is for one graph: of those that ran, the one with most to gain."""
    graphs: dict[tuple[str, ...], list[SeenRun]] = {}
    for seen in runs:
        graphs.setdefault(tuple(seen.run.nodes), []).append(seen)
    found = [_Graph(own, refusals or Refusals()).found() for own in graphs.values()]
    return max(found, key=lambda one: one.seconds_saved, default=Found(Plan(), [], 0.0))


class _Edges:
    def __init__(self, runs: list[SeenRun]) -> None:
        self._targets: dict[str, set[str]] = {}
        for run, steps in runs:
            pairs = [*run.edges, *([w.task.node, to] for step in steps for w in step for to in w.task.next)]
            if not run.edges:  # only LangGraph's are traced; the engine checks a plan against the real ones
                pairs += (
                    [a.task.node, b.task.node] for x, y in itertools.pairwise(steps) for a in x for b in y
                )
            for source, target in pairs:
                self._targets.setdefault(source, set()).add(target)

    def targets(self, node: str) -> set[str]:
        return self._targets.get(node, {END})

    def reached(self, source: str, avoided: str | None = None) -> list[str]:
        """Nearest first, from `source` itself."""
        seen = {source: None}
        for node in (pending := [source]):
            new = sorted(self.targets(node) - seen.keys() - {avoided}) if node not in (END, ANY_NODE) else []
            seen |= dict.fromkeys(new)
            pending += new
        return list(seen)

    def part_from(self, entry: str) -> tuple[list[str], str | None]:
        """Its nodes, and the node that is certain to follow them, if there is one."""
        for exit in self.reached(entry)[1:]:
            nodes = self.reached(entry, exit)
            if {END, ANY_NODE}.isdisjoint((*nodes, exit)) and set(nodes).isdisjoint(self.reached(exit)):
                return nodes, exit
        return [node for node in self.reached(entry) if entry in self.reached(node)], None


class _Part:
    def __init__(self, nodes: list[str], runs: list[SeenRun]) -> None:
        self.nodes, self.entry = nodes, nodes[0]
        self.steps = [
            [step for step in steps if any(w.task.node in nodes for w in step)] for _, steps in runs
        ]
        self.works = [work for steps in self.steps for step in steps for work in step]
        self.seconds = [sum(max(work.seconds for work in step) for step in steps) for steps in self.steps]
        self.calls = [call for work in self.works for call in work.calls]
        self.reads_all = any(work.access.reads is None for work in self.works)
        self.reads = {key for work in self.works for key in work.access.reads or ()}
        self.writes = {key for work in self.works for key in work.writes}
        self.uses = {use for work in self.works for use in work.uses}

    def only_adds_to(self, key: str) -> bool:
        readers = [work for work in self.works if key in (work.access.reads or ()) and work.after is not None]
        return not self.reads_all and all(
            type(new := (work.task.writes or {}).get(key)) is int and new == work.after.get(key)
            for work in readers
        )


@dataclass
class _Cut:
    """Between two parts. With no `obstacle`, a stage may begin there."""

    obstacle: str | None = None
    scratch: set[str] = field(default_factory=set)
    counters: set[str] = field(default_factory=set)
    reset: _Part | None = None


class _Graph:
    def __init__(self, runs: list[SeenRun], refusals: Refusals) -> None:
        self._runs, self._refusals, self._edges = runs, refusals, _Edges(runs)
        self._bar = functools.cache(self._why_in_order)
        self._is_reset = functools.cache(self._resets)

    def found(self) -> Found:
        found, last = Found(Plan(), [], 0.0), None
        for chain in self._chains():
            saved, stretches = self._best(chain)
            found.seconds_saved += saved
            found.plan.groups += [self._group(stages) for stages in stretches]
            grouped = {
                part for stages in stretches for stage in stages for part in stage[stage is stages[0] :]
            }
            calling = [index for index, part in enumerate(chain) if part.calls]
            if last and calling:
                found.obstacles.append(f"{chain[calling[0]].entry} is not certain to run until {last} has")
            for before, index in itertools.pairwise(calling):
                if chain[index] not in grouped and (why := self._why_waits(chain[before : index + 1])):
                    found.obstacles.append(why)
            for part in chain if len(calling) == 1 else ():
                callers = list(dict.fromkeys(work.task.node for work in part.works if work.calls))
                if len(callers) > 1:
                    found.obstacles.append(f"{', '.join(callers)} are in one loop or branch")
            last = chain[calling[-1]].entry if calling else last
        return found

    def _chains(self) -> Iterator[list[_Part]]:
        covered = {ENTRY}
        for first in dict.fromkeys(w.task.node for _, steps in self._runs for step in steps for w in step):
            chain, entry = list[_Part](), first if first not in covered else None
            while entry is not None and entry not in covered:
                nodes, entry = self._edges.part_from(entry)
                covered.update(nodes)
                chain.append(_Part(nodes, self._runs))
            if chain:
                yield chain

    def _best(self, chain: list[_Part]) -> tuple[float, list[list[list[_Part]]]]:
        """The seconds saved, and the stages of each group. Of equal choices, the shortest wins."""
        best: list[tuple[float, list[list[list[_Part]]]]] = [(0.0, [])]
        for end in range(1, len(chain) + 1):
            best.append(best[-1])
            for start in reversed(range(max(end - _LONGEST_GROUP, 0), end)):
                if self._bar(chain[start]) or not chain[end - 1].calls:
                    break
                stages = self._stages(chain[start:end])
                saved = round(best[start][0] + _saving(stages), 6)
                if len(stages) > 1 and saved > best[end][0]:
                    best[end] = saved, [*best[start][1], stages]
        return best[-1]

    def _stages(self, parts: list[_Part]) -> list[list[_Part]]:
        stages = [[parts[0]]]
        for index in range(1, len(parts)):
            if not any(p.calls for p in stages[-1]) or self._cut(parts[:index], parts[index:]).obstacle:
                stages[-1].append(parts[index])
            else:
                stages.append([parts[index]])
        return stages if any(part.calls for part in stages[-1]) else [parts]

    def _cut(self, before: list[_Part], after: list[_Part]) -> _Cut:
        if refused := self._refusals.as_an_entry.get(after[0].entry):
            return _Cut(f"{after[0].entry} cannot start early: {refused}")
        cut, writers = _Cut(), {key: part for part in before for key in sorted(part.writes)}
        for part in after:
            if part.reads_all and writers:
                return _Cut(
                    f"{part.entry} takes the whole state, which {[*writers.values()][-1].entry} changes"
                )
            for key in sorted(part.reads & writers.keys()):
                writer = writers[key]
                others = (writer.reads - {key}) & {one for p in (*before, *after) for one in p.writes}
                if cut.reset in (None, writer) and not others and self._is_reset(writer, key):
                    cut.scratch.add(key)
                    cut.reset = writer
                elif all(one.only_adds_to(key) for one in after) and _holds_numbers(writer, key):
                    cut.counters.add(key)
                else:
                    return _Cut(f"{part.entry} reads {key}, which {writer.entry} writes")
            for earlier in before if part.uses else ():
                for thing in _clashes(earlier.uses, part.uses):
                    return _Cut(f"{earlier.entry} and {part.entry} both use {thing}, and one may change it")
        return cut

    def _resets(self, part: _Part, key: str) -> bool:
        """Whether it leaves nothing in `key` of what came before."""
        if len(part.nodes) > 1 or part.calls or part.uses or part.reads_all:
            return False
        digests = Digests()
        for (_, steps), own in zip(self._runs, part.steps, strict=True):
            for work in (work for step in own for work in step if work.before and work.after):
                old, new = work.before.get(key), work.after.get(key)
                earlier = [call for step in steps for w in step if w.step < work.step for call in w.calls]
                if type(new) is not list and key in part.reads:
                    return False
                if _items(old, digests) & _items(new, digests) or quotes_an_answer(new, earlier):
                    return False
        return True

    def _why_in_order(self, part: _Part) -> str | None:
        """Why it can be in no group."""
        paused = {node for run, _ in self._runs if run.thread for node in run.thread["latest"]["next"]}
        tasks = [task for work in part.works for task in work.with_nested()]
        refused = [
            self._refusals.in_any_group[node] for node in part.nodes if node in self._refusals.in_any_group
        ]
        reasons = {
            "it never ran": not part.works,
            "it waits for an approval": any(task.interrupts for task in tasks),
            "it fails in a scenario": any(work.task.error for work in part.works),
            "a run pauses there": any(run.is_paused and not run.error for run, _ in self._runs)
            and not paused.isdisjoint(part.nodes),
            "it writes to the store": any(task.stores for task in tasks),
            "it changes the state in place": any(work.access.mutates for work in part.works),
            "it has tasks that run side by side already": any(
                len(step) > 1 or step[0].access.is_sent for steps in part.steps for step in steps
            ),
        }
        return next(itertools.chain((reason for reason, holds in reasons.items() if holds), refused), None)

    def _why_waits(self, parts: list[_Part]) -> str | None:
        for part in parts:
            if reason := self._bar(part):
                return f"{part.entry} stays in order: {reason}"
        cuts = [self._cut(parts[:index], parts[index:]) for index in range(1, len(parts))]
        return cuts[-1].obstacle if all(cut.obstacle for cut in cuts) else None

    def _group(self, stages: list[list[_Part]]) -> Group:
        parts = [part for stage in stages for part in stage]
        cuts = [self._cut(parts[: (at := parts.index(stage[0]))], parts[at:]) for stage in stages[1:]]
        resets = {cut.reset for cut in cuts}
        return Group(
            stages=[_stage(stage, [part.entry for part in stage if part in resets]) for stage in stages],
            scratch=sorted({key for cut in cuts for key in cut.scratch}),
            counters=sorted({key for cut in cuts for key in cut.counters}),
        )


def _stage(parts: list[_Part], resets: list[str]) -> Stage:
    nodes = [node for part in parts for node in part.nodes]
    ran = {work.task.node for part in parts for work in part.works}
    calls = with_inner_calls([call for part in parts for call in part.calls])
    return Stage(
        nodes=nodes,
        steps=max(map(sum, zip(*(map(len, part.steps) for part in parts), strict=True))),
        reset=resets[-1] if resets else None,
        calls=sorted(set(map(label_of, calls))),
        never_ran=[node for node in nodes if node not in ran],
    )


def _saving(stages: list[list[_Part]]) -> float:
    by_stage = [map(sum, zip(*(part.seconds for part in stage), strict=True)) for stage in stages]
    return sum(sum(seconds) - max(seconds) for seconds in zip(*by_stage, strict=True))


def _holds_numbers(part: _Part, key: str) -> bool:
    writes: Iterable[Mapping[str, Frozen]] = (work.task.writes or {} for work in part.works)
    return all(type(one[key]) is int for one in writes if key in one)


def _clashes(earlier: set[Use], later: set[Use]) -> list[str]:
    return sorted(one.thing for one in earlier for other in later if one.clashes_with(other))


def _items(value: Frozen, digests: Digests) -> set[str]:
    return set(map(digests.of, value)) if type(value) is list else set()
