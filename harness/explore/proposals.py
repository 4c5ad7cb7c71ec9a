"""Which variations to run next: the most promising single steps from runs that found something, and draws."""

from __future__ import annotations

import contextlib
import heapq
import itertools
import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import jsonschema  # type: ignore[import-untyped]
from hypothesis import strategies
from hypothesis.strategies import SearchStrategy
from hypothesis_jsonschema import from_schema

from harness.explore import drawing
from harness.explore.hints import is_number
from harness.explore.options import REMOTE, USUAL, Option
from harness.explore.variations import (
    ABSENT,
    CONFIG,
    JSON,
    TEXT,
    TOOL_CALLS,
    Change,
    Choice,
    Variation,
    changed,
    value_at,
    with_change,
)
from harness.values.frozen import Frozen

_BATCH = 8  # whatever the number of workers, so that a seed decides the order
_MOST_OPTIONS = 4000  # of one run
_TRIED_BEFORE = 3.5  # off a change's score, for each run that it was tried on
_TRIED_THERE = 0.15  # and for each other change that was tried at its site
_NEAR_AN_OPEN_EDGE = 4.0
_NEAR_ENOUGH = 0.1  # so that a small change does not put the whole queue in a new order
_FADING = 0.8
_DRAWN_AT_ONCE = 64
_MOST_COMBINED = 4


class _Parent(NamedTuple):
    variation: Variation
    choices: Sequence[Choice]
    options: list[Option]
    steers: Mapping[str, set[str]]  # by site, the nodes whose next step it is likely to decide


class Proposals:
    def __init__(self, seed: int) -> None:
        self._seeds = itertools.count(seed << 32)
        self._parents: list[_Parent] = []
        self._queue: list[tuple[float, int, Option, _Parent]] = []
        self._order = itertools.count()
        self._tries: Counter[int] = Counter()
        self._seen = {hash(frozenset())}
        self._open_edges: list[tuple[str, str]] = []
        self._pull = 1.0  # of those; it fades, since an edge may be out of reach
        self._drawn: list[Variation] = []
        self._strategies: dict[str, SearchStrategy[Frozen]] = {}

    @property
    def has_promising(self) -> bool:
        return self._best_score() > REMOTE

    def add(
        self, variation: Variation, choices: Sequence[Choice], options: Iterable[Option], nodes: Sequence[str]
    ) -> None:
        """A run to go on from. `nodes` are in the order in which it ran them."""
        best = heapq.nlargest(_MOST_OPTIONS, options, key=lambda option: option.score)
        self._parents.append(parent := _Parent(variation, choices, best, _steered(choices, nodes)))
        for option in best:
            heapq.heappush(
                self._queue, (-option.score - _NEAR_AN_OPEN_EDGE, next(self._order), option, parent)
            )

    def aim_at(self, edges: list[tuple[str, str]]) -> None:
        """Those that nothing has taken. It is called before each batch."""
        self._pull = self._pull * _FADING if edges == self._open_edges else 1.0
        self._open_edges = edges

    def next_batch(self) -> list[Variation]:
        """It is empty once nothing new is left to try."""
        batch = self._draw(
            0 if self._best_score() > USUAL else _BATCH // 4 if self.has_promising else _BATCH // 2
        )
        while len(batch) < _BATCH and self._best_score() > -math.inf:
            option, parent = heapq.heappop(self._queue)[2:]
            if self._is_worth_running(variation := with_change(parent.variation, *option.changes), parent):
                self._tries.update(_tried_as(option))
                batch.append(variation)
        return batch + self._draw(_BATCH - len(batch))

    def _best_score(self) -> float:
        """Scores only fall, so one is brought up to date when it comes to the top."""
        while self._queue:
            queued, order, option, parent = self._queue[0]
            itself, there = (self._tries[one] for one in _tried_as(option))
            score = option.score + self._nearness(option, parent) - _TRIED_BEFORE * itself
            score -= min(_TRIED_THERE * there, _TRIED_BEFORE)
            if score >= -queued - _NEAR_ENOUGH:
                return score
            heapq.heapreplace(self._queue, (-score, order, option, parent))
        return -math.inf

    def _nearness(self, option: Option, parent: _Parent) -> float:
        """How likely it is to decide an edge that nothing has taken."""
        if option.hint and any(target in option.hint.mentions for _, target in self._open_edges):
            # A router's numbers are few, so they can all be tried. Its words can go into any text.
            return _NEAR_AN_OPEN_EDGE * (1 if is_number(option.hint.value) else self._pull)
        steered = {node for change in option.changes for node in parent.steers.get(change.site, ())}
        return (
            _NEAR_AN_OPEN_EDGE * self._pull * 0.7 * any(source in steered for source, _ in self._open_edges)
        )

    def _draw(self, count: int) -> list[Variation]:
        if len(self._drawn) < count and (parents := [one for one in self._parents if one.options]):
            strategy = strategies.one_of(
                [
                    strategies.tuples(strategies.just(index), self._changes_to(one))
                    for index, one in enumerate(parents)
                ]
            )
            for index, steps in drawing.examples(strategy, _DRAWN_AT_ONCE, next(self._seeds)):
                variation = parents[index].variation
                for changes in steps:
                    variation = with_change(variation, *changes)
                if self._is_worth_running(variation, parents[index]):
                    self._drawn.append(variation)
        taken, self._drawn = self._drawn[:count], self._drawn[count:]
        return taken

    def _changes_to(self, parent: _Parent) -> SearchStrategy[list[Variation]]:
        def one_of(options: list[Option]) -> SearchStrategy[Variation]:
            return strategies.integers(0, len(options) - 1).map(lambda index: options[index].changes)

        likely = [one for one in parent.options if one.score > REMOTE] or parent.options
        kinds = [one_of(likely), one_of(likely[: len(likely) // 8 + 1])]
        if whole := [one for choice in parent.choices for one in self._whole_answers(choice)]:
            kinds.append(strategies.one_of(whole).map(lambda change: (change,)))
        return strategies.lists(strategies.one_of(kinds), min_size=1, max_size=_MOST_COMBINED)

    def _whole_answers(self, choice: Choice) -> Iterable[SearchStrategy[Change]]:
        """Anything that a schema allows."""
        if choice.schemas and choice.schemas.output:
            drawn = self._from(choice.schemas.output).map(lambda value: json.dumps(value, ensure_ascii=False))
            yield drawn.map(lambda text: Change(choice.site, choice.key, (TEXT,), text))
        for name, schema in choice.schemas.tools.items() if choice.schemas else ():
            calls = strategies.fixed_dictionaries({"name": strategies.just(name), "args": self._from(schema)})
            yield calls.map(lambda call: Change(choice.site, choice.key, (TOOL_CALLS,), [call]))

    def _from(self, schema: Frozen) -> SearchStrategy[Frozen]:
        if (key := json.dumps(schema)) not in self._strategies:
            self._strategies[key] = strategies.nothing()
            with contextlib.suppress(
                Exception
            ):  # the library cannot read every schema, such as a recursive one
                strategy = from_schema({"type": "object", "additionalProperties": False} | schema)
                if drawing.examples(strategy, 2, 0):
                    self._strategies[key] = strategy
        return self._strategies[key]

    def _is_worth_running(self, variation: Variation, parent: _Parent) -> bool:
        identity = hash(frozenset(change.identity for change in variation))
        if identity in self._seen:
            return False
        self._seen.add(identity)
        sites = {change.site for change in variation}
        asked = (one for one in parent.choices if one.site in sites and one.schemas)
        return all(_fits(one, changed(one, variation)) or not _fits(one, one.answer) for one in asked)


def _tried_as(option: Option) -> tuple[int, int]:
    """The change itself, and its site."""
    first = option.changes[0]
    return hash(tuple(one.identity for one in option.changes)), hash((first.site, len(option.changes) > 2))


def _steered(choices: Sequence[Choice], nodes: Sequence[str]) -> dict[str, set[str]]:
    """A node goes by what it was given itself, or else by the last thing that any node was given."""
    sites: defaultdict[str | None, set[str]] = defaultdict(set)
    for choice in choices:
        sites[choice.node].add(choice.site)
    steered: defaultdict[str, set[str]] = defaultdict(set, {CONFIG: set(nodes)})
    latest = sites[None]
    for node in nodes:
        for site in (latest := sites.get(node, latest)):
            steered[site].add(node)
    return steered


def _fits(choice: Choice, answer: dict[str, Frozen]) -> bool:
    """Whether a model that keeps to the request's schemas could give this answer."""
    assert choice.schemas
    calls, tools, forced = answer.get(TOOL_CALLS, []), choice.schemas.tools, choice.schemas.forced
    if forced and not (calls and all(call["name"] in forced for call in calls)):
        return False
    pairs = [(tools.get(call["name"], {}), call["args"]) for call in calls]
    if choice.schemas.output and not calls:
        pairs.append((choice.schemas.output, value_at(answer, (TEXT, JSON))))
    try:
        return all(
            value is not ABSENT and jsonschema.Draft202012Validator(one).is_valid(value)
            for one, value in pairs
        )
    except Exception:  # a provider's own dialect, which cannot rule anything out
        return True
