"""The changes that are worth trying in what one run was given, each with a score for how promising it is."""

from __future__ import annotations

import itertools
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from harness.explore import schemas
from harness.explore.hints import NUMBER, Hint, around, is_number
from harness.explore.variations import (
    CONFIG,
    ERROR,
    JSON,
    TEXT,
    TOOL_CALLS,
    Change,
    Choice,
    Path,
    Variation,
    changed,
    parts,
    value_at,
)
from harness.values.frozen import TAG, Frozen

Lines: TypeAlias = Collection[tuple[str, int]]

# Scores. A value that the code tests for is `NAMED` at a field of that name, and `TESTED` anywhere else.
DECLARED, NAMED, TESTED, USUAL, REMOTE = 10.0, 9.0, 7.0, 5.0, 2.0
_NEWLY_REACHED, _NOT_REACHED = 3.0, -4.0  # for the line that tests it
_SPARE = -2.5
_DECLARATION = -2.0  # such as a `Literal`, or a node's name
_OF_ANOTHER_FIELD = -3.0  # for a value that is tested against a field which can be changed by itself
_TEXTS = {"content", "text", "messages"}
_EVERY_TIME = -1.0
_FEWEST_SITES_AT_ONCE = 4
_MOST_COMBINATIONS = 27
_LONGEST_LIST, _LONGEST_TEXT = 50, 100_000
_STATUSES = (500, 429, 404)
_NO_CHOICE = {"role", "id", "thread_id", "tool_call_id"}  # keys whose values only say what a thing is
_PLAIN_TEXT = "Nothing to add."
_FOR_A_MISSING_KEY: tuple[Frozen, ...] = (_PLAIN_TEXT, 1, {})


class Option(NamedTuple):
    score: float
    changes: Variation
    hint: Hint | None = None  # the test that it is likely to meet


class _Value(NamedTuple):
    score: float
    value: Frozen
    hint: Hint | None = None  # the test that it is likely to meet


class Options:
    """`reached` has the lines that the run came to, and `new` those that no earlier run did.

    `missing` is a key that the run has failed for want of.
    """

    def __init__(
        self,
        hints: Sequence[Hint],
        choices: Sequence[Choice],
        watched: Collection[str],
        reached: Lines,
        new: Lines,
        missing: str | None,
    ) -> None:
        def weight(hint: Hint) -> float:
            if not hint.line:
                return _DECLARATION
            if hint.file not in watched:  # a port's
                return -0.5
            return (
                _NEWLY_REACHED
                if (hint.file, hint.line) in new
                else _NOT_REACHED * ((hint.file, hint.line) not in reached)
            )

        self._choices, self._missing = choices, missing
        fields = {
            path[-1] for choice in choices for path, _ in parts(choice.answer) if len(path) > 1
        } - _TEXTS
        self._weighted = sorted(
            ((weight(hint) + _SPARE * hint.is_spare, hint) for hint in hints), key=lambda one: -one[0]
        )
        self._by_field: defaultdict[str, list[tuple[float, Hint]]] = defaultdict(list)
        self._words: dict[str, float] = {}
        self._tests_of_texts: dict[str, Hint] = {}
        self._numbers: dict[float, float] = {}
        self._sizes: dict[int, float] = {}
        joined: defaultdict[tuple[str, int], list[str]] = defaultdict(list)
        for bonus, hint in self._weighted:
            for name in sorted(hint.fields):
                self._by_field[name].append((bonus, hint))
            bonus += 1 if hint.fields & _TEXTS else _OF_ANOTHER_FIELD * bool(hint.fields & fields)
            if isinstance(hint.value, str):
                self._words[hint.value] = max(bonus, self._words.get(hint.value, bonus))
                if bonus >= 0:
                    self._tests_of_texts.setdefault(hint.value, hint)
                if hint.condition:
                    joined[hint.file, hint.condition].append(hint.value)
            elif is_number(hint.value):
                (self._sizes if hint.is_size else self._numbers).setdefault(hint.value, bonus)
        for words in joined.values():
            self._words.setdefault(" ".join(words), self._words[words[0]] - 1)

    def of(self, variation: Variation) -> Iterator[Option]:
        sites: defaultdict[str, list[Choice]] = defaultdict(list)
        for choice in self._choices:
            sites[choice.site].append(choice)
        # What has led round a loop once may lead to its limit.
        again = (replace(one, key=None) for one in variation if one.key and len(sites.get(one.site, ())) > 1)
        yield from (Option(DECLARED + _NEWLY_REACHED, (change,)) for change in again)
        tests: defaultdict[tuple[str, int], dict[frozenset[str], list[Change]]] = defaultdict(dict)
        for site, visits in sites.items():
            for choice in {id(one): one for one in (*visits[:2], visits[-1])}.values():
                for path, (score, value, hint) in self._in(choice, variation, visits):
                    change, is_silent = (
                        Change(site, choice.key, path, value),
                        not choice.answer.get(TEXT, True),
                    )
                    # A model that stops calling tools says something instead.
                    said = [((TEXT,), _PLAIN_TEXT)] * (is_silent and (path, value) == ((TOOL_CALLS,), []))
                    for key in (choice.key, None)[: 1 + (choice is visits[-1] and len(visits) > 1)]:
                        changes = tuple(Change(site, key, *one) for one in ((path, value), *said))
                        yield Option(score + _EVERY_TIME * (key is None), changes, hint)
                    if hint and hint.condition and score >= NAMED + _NOT_REACHED:
                        tests[hint.file, hint.condition].setdefault(hint.fields, []).append(change)
        for together in (one.values() for one in tests.values() if len(one) > 1):
            combined = itertools.islice(itertools.product(*together), _MOST_COMBINATIONS)
            yield from (Option(NAMED, changes) for changes in combined)
        # One run tries a word in all the texts of a long graph.
        texts = [site for site, visits in sites.items() if _is_free_text(visits[-1])]
        for word, bonus in self._words.items() if len(texts) >= _FEWEST_SITES_AT_ONCE else ():
            yield Option(NAMED + bonus, tuple(Change(site, None, (TEXT,), word) for site in texts))

    def _in(
        self, choice: Choice, variation: Variation, visits: list[Choice]
    ) -> Iterator[tuple[Path, _Value]]:
        answer = changed(choice, variation)
        is_call = "value" not in answer
        if is_call:
            yield from (((ERROR,), _Value(TESTED + 0.5, "failure")), ((ERROR,), _Value(TESTED, "timeout")))
        if choice.schemas and TOOL_CALLS in answer:
            yield from (((TOOL_CALLS,), one) for one in self._tool_calls(choice, answer[TOOL_CALLS]))
        if TEXT in answer:
            yield from (
                ((TEXT,), _Value(TESTED, one.answer[TEXT]))
                for one in visits
                if one.answer[TEXT] != answer[TEXT]
            )
        for path, old in parts(answer) if ERROR not in answer else ():
            if path and (path[0] != TOOL_CALLS or path[2:3] == ("args",)) and not _is_a_label(answer, path):
                declared = _declared(choice, answer, path)
                # A model's or a person's answer steers an app far more often than a record's field does.
                is_main = len(path) == 1 or path[0] in (TEXT, "value") or declared or path[-1] == "content"
                is_argument = path[0] == TOOL_CALLS and not (choice.schemas and choice.schemas.forced)
                distance = 0 if is_main and not is_argument else 3
                for one in self._values(path, old, declared, distance + (0 if choice.schemas else 0.5)):
                    if one.value != old or type(one.value) is not type(old):
                        yield path, one
                if isinstance(old, dict) and not declared and self._missing not in (None, *old):
                    score = DECLARED + 1 if answer is not choice.answer or not choice.is_recorded else REMOTE
                    yield from (
                        ((*path, str(self._missing)), _Value(score, one)) for one in _FOR_A_MISSING_KEY
                    )
                yield from self._further_fields(path, old, declared, is_config=choice.site == CONFIG)

    def _tool_calls(self, choice: Choice, old: list[Frozen]) -> Iterator[_Value]:
        assert choice.schemas
        tools = choice.schemas.tools
        known = {call["name"]: call for call in (*choice.answer[TOOL_CALLS], *old)}
        calls = [
            known.get(name) or {"name": name, "args": schemas.example(one, one)}
            for name, one in tools.items()
        ]
        lists = [(DECLARED, []), *((NAMED, [call]) for call in calls), (USUAL + 1, calls), (USUAL, old[::-1])]
        one = (old or calls)[:1]
        lists += [(TESTED + 1, one * 2), *((USUAL, [*old, call]) for call in calls if old)]
        for bonus, hint in self._by_field[TOOL_CALLS]:
            if hint.is_size and isinstance(hint.value, int) and hint.value < _LONGEST_LIST:
                lists += [(NAMED + bonus, one * int(size)) for size in around(hint.value)]
        yield from (_Value(score, found) for score, found in lists if found != old)

    def _values(self, path: Path, old: Frozen, declared: list[Frozen], distance: float) -> Iterator[_Value]:
        name = next((step for step in reversed(path[1:]) if isinstance(step, str) and step != JSON), "")
        listed = [
            value for one in declared for value in one.get("enum", [None] * (one.get("type") == "null"))
        ]
        yield from (_Value(DECLARED - distance - 4 * (value is None), value) for value in listed)
        if any("enum" in one or "format" in one for one in declared):
            return
        if old is None and declared:
            yield _Value(NAMED - distance, schemas.example(declared[0], {}))
        named = self._by_field[name] + self._by_field["status_code"] * (path == ("status",))
        for bonus, hint in named if name not in (TEXT, "content") else ():
            is_vague = (hint.value is None or hint.value is True) and not isinstance(old, bool)
            score = bonus + (TESTED - 1 if is_vague else NAMED)
            yield from (_Value(score, value, hint) for value in _for_hint(hint, old))
        for bonus, hint in (one for step in path[1:-1] for one in self._by_field[str(step)]):
            if isinstance(old, str) and isinstance(
                hint.value, str
            ):  # such as a message's text, in `messages`
                yield _Value(NAMED + bonus - distance, hint.value)
        if path == ("status",):
            yield from (_Value(USUAL + 1, status) for status in _STATUSES)
        elif isinstance(old, bool):
            yield _Value(DECLARED - 2 * distance, not old)
        elif is_number(old):
            bounds = [one[key] for one in declared for key in ("minimum", "maximum") if key in one]
            yield from (_Value(TESTED - distance, value) for value in bounds)
            yield from (_Value(USUAL - distance, type(old)(value)) for value in (0, -old, old * 1000))
            counted = [hint for bonus, hint in named if bonus >= 0 and is_number(hint.value)]
            for step in (1, -1):
                yield _Value(USUAL - distance, old + step)
                yield from (_Value(NAMED, old + step, hint) for hint in counted)
            for number, bonus in self._numbers.items():
                yield from (_Value(TESTED + bonus - distance, one) for one in _like(old, around(number)))
        elif isinstance(old, list):
            yield from (_Value(USUAL + 1 - distance, value) for value in ([], old[:1], old * 2, old[::-1]))
        elif isinstance(old, str):
            described = (re.findall(r"[\w-]+", one.get("description", ""))[:12] for one in declared)
            yield from (_Value(USUAL - distance, word) for words in described for word in words)
            tests = {} if distance > 1 else self._tests_of_texts
            yield from (_Value(score - distance, text, tests.get(text)) for score, text in self._texts(old))

    def _texts(self, old: str) -> Iterator[tuple[float, str]]:
        yield from (
            (TESTED, _PLAIN_TEXT),
            (USUAL + 1, ""),
            *(
                (NAMED if old in self._tests_of_texts else USUAL - 1, text)
                for text in (old.swapcase(), f" {old}\n")
            ),
        )
        for word, bonus in self._words.items():
            yield TESTED + bonus, word
            if old:
                yield TESTED - 0.2 + bonus, f"{old} {word}"
            # A port may have lost a `lower` or a `strip`, or may look at the start of the text alone.
            yield from (
                (USUAL + 0.5 + bonus, text) for text in (word.swapcase(), f" {word}\n", f"{word} {old}")
            )
        for number, bonus in self._numbers.items():
            for one in around(number):
                yield USUAL + bonus, NUMBER.sub(str(one), old, count=1) if NUMBER.search(old) else str(one)
        for size, bonus in self._sizes.items():
            yield from ((USUAL + bonus, text) for text in _of_sizes(old, size))

    def _further_fields(
        self, path: Path, old: Frozen, declared: list[Frozen], *, is_config: bool
    ) -> Iterator[tuple[Path, _Value]]:
        """Those that the schema allows or the code asks for, and that are not there."""
        if isinstance(old, dict) and declared:
            for name, part in (item for one in declared for item in one.get("properties", {}).items()):
                if name not in old:
                    yield (*path, name), _Value(NAMED, value := schemas.example(part, {}))
                    found = self._values((*path, name), value, schemas.alternatives(part, {}), 1)
                    yield from (((*path, name), one) for one in found)
        elif len([step for step in path if step != JSON]) == 1:
            for bonus, hint in (one for one in self._weighted if one[1].is_setting == is_config):
                for name, value in itertools.product(
                    sorted(hint.keys - {"configurable"}), _for_hint(hint, None)
                ):
                    if isinstance(old, dict) and TAG not in old and name not in old:
                        yield (
                            (*path, name),
                            _Value((DECLARED if is_config else USUAL + 1) + bonus, value, hint),
                        )
                    elif isinstance(old, str):  # the app may want a dict, or JSON, where none was recorded
                        whole = {name: value} if path == ("value",) else json.dumps({name: value})
                        yield path, _Value(USUAL - 1 + bonus, whole)


def _is_a_label(answer: Frozen, path: Path) -> bool:
    return path[-1] in _NO_CHOICE or (path[-1] == "type" and "content" in value_at(answer, path[:-1]))


def _is_free_text(choice: Choice) -> bool:
    return bool(choice.schemas and not (choice.schemas.output or choice.schemas.forced))


def _declared(choice: Choice, answer: Frozen, path: Path) -> list[Frozen]:
    """What the request's schemas say of the value at `path`."""
    if choice.schemas and path[:2] == (TEXT, JSON) and choice.schemas.output:
        return schemas.at(choice.schemas.output, path[2:])
    if choice.schemas and path[0] == TOOL_CALLS:
        schema = choice.schemas.tools.get(answer[TOOL_CALLS][path[1]]["name"])
        return schemas.at(schema, path[3:]) if schema else []
    return []


def _for_hint(hint: Hint, old: Frozen) -> list[Frozen]:
    """Values for a field that the code tests, on both sides of that test."""
    value = hint.value
    if hint.is_size:
        return _of_sizes(old, value)
    if isinstance(value, bool):
        return [True, False] if old is None or isinstance(old, bool) else [type(old)()]
    if is_number(value):
        return around(value) if old is None else _like(old, around(value)) if is_number(old) else []
    return [value] if value is None or old is None or isinstance(old, str) else []


def _like(old: float, numbers: list[float]) -> list[float]:
    return [float(one) for one in numbers] if isinstance(old, float) else numbers


def _of_sizes(old: Frozen, size: float) -> list[Frozen]:
    sizes = [int(one) for one in around(int(size)) if one >= 0]
    if isinstance(old, str) and size < _LONGEST_TEXT:
        return [((old or "x") * (one // len(old or "x") + 1))[:one] for one in sizes]
    return [(old * one)[:one] for one in sizes] if isinstance(old, list) and size < _LONGEST_LIST else []
