"""Rules: the differences that a scenario declares to be the app's own noise.

A rule names a place in the state with `path`, or one in a call's request with `request`, and never both: a
state and a model's request each have `messages`. A pattern that names neither applies to all text.
"""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Sequence
from typing import Self

import tomlkit
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from harness.values import paths
from harness.values.frozen import TAG, Digests, Frozen
from harness.values.ids import Canonical, canonical
from harness.values.paths import Leaf, Rewriter

_MASK = "<noise>"
_KINDS = ("ignore", "pattern", "tolerance", "unordered")

Change = Callable[[Frozen], Frozen]


class Rule(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    path: str | None = None
    request: str | None = None  # a path too
    ignore: bool = False
    pattern: str | None = None
    tolerance: float | None = Field(default=None, gt=0, lt=1)
    unordered: bool = False

    @field_validator("path", "request")
    @classmethod
    def _is_a_path(cls, path: str | None) -> str | None:
        if path is not None:
            paths.parse(path)
        return path

    @field_validator("pattern")
    @classmethod
    def _is_a_pattern(cls, pattern: str) -> str:
        try:
            matches_nothing = re.compile(pattern).fullmatch("")
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from error
        if matches_nothing:
            raise ValueError("it matches empty text, so it would match everywhere")
        return pattern

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if sum(bool(getattr(self, kind)) for kind in _KINDS) != 1:
            raise ValueError("a rule has one of ignore = true, pattern, tolerance, or unordered = true")
        if not self.steps and (self.ignore or self.unordered):
            raise ValueError("ignore and unordered need a path or a request")
        if self.path and self.request:
            raise ValueError("a rule has a path or a request; write one rule for each")
        if self.request and self.tolerance:
            raise ValueError("a call is looked up by its request, so a tolerance cannot apply")
        return self

    @property
    def steps(self) -> paths.Path:
        path = self.path or self.request
        return paths.parse(path) if path else ()

    def for_requests(self) -> Rule:
        """The same rule for that path in a request."""
        return self.model_copy(update={"path": None, "request": self.path or self.request})

    def lines(self) -> list[str]:
        """As TOML, with patterns in the quotes that need no escapes."""
        return [
            f"{name} = '{value}'"
            if isinstance(value, str) and value.isprintable() and "'" not in value
            else f"{name} = {tomlkit.item(value).as_string()}"
            for name, value in self.model_dump(exclude_defaults=True).items()
        ]

    def __str__(self) -> str:
        return ", ".join(self.lines())


class Masks:
    """Rules at work. Ids are numbered between `arranged` and `masked`, so that no pattern hides a link."""

    def __init__(self, rules: Sequence[Rule], *, of_requests: bool = False) -> None:
        self._rules = rules
        rules = [rule for rule in rules if not (rule.path if of_requests else rule.request)]
        texts = [(rule, _Blanker(rule.pattern)) for rule in rules if rule.pattern]
        self._everywhere: list[Change] = [blank for rule, blank in texts if not rule.steps]
        self._patterns: list[Change] = [Rewriter(rule.steps, blank) for rule, blank in texts]
        self._any_pattern: list[Change] = [blank for _, blank in texts]
        self._arrangements: list[Change] = [
            *(Rewriter(rule.steps, lambda _: paths.DROP) for rule in rules if rule.ignore),
            *(Rewriter(rule.steps, self._sorted) for rule in rules if rule.unordered),
        ]
        self._tolerances = [(rule.steps, rule.tolerance) for rule in rules if rule.tolerance]
        self._digests = Digests()
        self._canonical = Canonical()

    def arranged(self, value: Frozen) -> Frozen:
        return _through(self._arrangements, value)

    def masked(self, value: Frozen) -> Frozen:
        return _through(self._patterns, value)

    def masked_error(self, error: Frozen) -> Frozen:
        """An error's class always counts, and no path leads into its message."""
        if not isinstance(error, dict) or "message" not in error:
            return error
        return {**error, "message": _through(self._everywhere, error["message"])}

    @functools.cached_property
    def of_requests(self) -> Masks:
        return Masks(self._rules, of_requests=True)

    def request(self, content: Frozen) -> Frozen:
        masks = self.of_requests
        arranged = masks.arranged(content)
        return masks.masked(self._canonical.of(arranged)) if masks._patterns else arranged

    @property
    def has_tolerance(self) -> bool:
        return bool(self._tolerances)

    def tolerates(self, leaf: Leaf) -> bool:
        return (type(leaf.left), type(leaf.right)) == (float, float) and any(
            paths.covers(path, leaf.keys) and math.isclose(leaf.left, leaf.right, rel_tol=tolerance)
            for path, tolerance in self._tolerances
        )

    def _sorted(self, value: Frozen) -> Frozen:
        if (items := paths.items_of(value)) is None:
            return value
        ordered = sorted(
            items, key=lambda item: self._digests.of(_through(self._any_pattern, canonical(item)))
        )
        return paths.with_items(value, ordered)


def _through(changes: list[Change], value: Frozen) -> Frozen:
    for change in changes:
        value = change(value)
    return value


class _Blanker:
    """Blanks what a pattern matches in every text of a value, or only its groups if it has any."""

    def __init__(self, pattern: str) -> None:
        self._pattern = re.compile(pattern)
        self._done: dict[int, tuple[Frozen, Frozen]] = {}

    def __call__(self, value: Frozen) -> Frozen:
        if id(value) not in self._done:
            self._done[id(value)] = (self._blanked(value), value)
        return self._done[id(value)][0]

    def _blanked(self, value: Frozen) -> Frozen:
        if isinstance(value, str):
            return (
                value
                if value.startswith("<id ") and value.endswith(">")
                else self._pattern.sub(_blank, value)
            )
        if isinstance(value, list):
            return [self(item) for item in value]
        if not isinstance(value, dict):
            return value
        blanked: dict[str, Frozen] = {}
        for key, item in value.items():
            name = key if TAG in value else self(key)
            while name in blanked:  # keys that differ only in noise stay apart
                name += _MASK
            blanked[name] = item if key == TAG else self(item)
        return dict(sorted(blanked.items()))


def _blank(found: re.Match[str]) -> str:
    spans = sorted(found.span(group) for group in range(1, found.re.groups + 1) if found[group] is not None)
    kept, position = [], found.start()
    for start, end in spans if found.re.groups else [found.span()]:
        if start >= position and end <= found.end():
            kept.append(found.string[position:start])
            position = end
    return _MASK.join([*kept, found.string[position : found.end()]])
