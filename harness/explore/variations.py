"""A variation is a list of changes to a recorded run, each to one value in something that the app was given.

What the app can be given otherwise is a `Choice`: its input, the answer of a call, the answer to a pause.
Each has a plain form that is the same for all providers, and a change names a value in that by its path:

    input, config, pause   {"value": ...}
    model                  {"text": "...", "tool_calls": [{"name": ..., "args": {...}}]}
    http                   {"status": 200, "body": "..."}
    any other call         {"result": ...}

A call's form may also have an "error", which is then raised.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from harness.values.frozen import TAG, Frozen

Path: TypeAlias = tuple[str | int, ...]

JSON = "$json"  # a step of a path, from a text into the JSON that it holds
ERROR, TEXT, TOOL_CALLS, VALUE = "error", "text", "tool_calls", "value"
CONFIG = "config"  # the site of what is under `configurable`
ERRORS = {"failure": "fails", "timeout": "times out"}
ABSENT: Any = object()

_ITEMS_VARIED = 2  # at the start of a list, besides its last
_DEEPEST = 9
_LONGEST_SHOWN = 70
_JSON_IN_TEXT = re.compile(r"\{.*\}|^\s*\[.*\]\s*$", re.DOTALL)


@dataclass(frozen=True)
class Change:
    site: str
    key: str | None  # of one choice at that site; None for all of them
    path: tuple[str | int, ...]  # not by its alias, which an older pydantic takes for a file's path
    value: Frozen

    @property
    def identity(self) -> str:
        return json.dumps([self.site, self.key, self.path, self.value])


Variation: TypeAlias = tuple[Change, ...]


@dataclass
class Schemas:
    """What a model was asked to keep to."""

    output: Frozen = None
    tools: dict[str, Frozen] = field(default_factory=dict)  # the parameters of each
    forced: list[str] = field(default_factory=list)  # it has to call one of these


@dataclass
class Choice:
    """Something that one run was given."""

    site: str  # the same for every visit of a node that asks the same thing
    key: str  # the same in every run that gets there the same way
    subject: str  # in words, such as "the model's answer"
    node: str | None
    answer: dict[str, Frozen]  # before any change
    is_recorded: bool = True
    schemas: Schemas | None = None
    would_run: bool = False  # unless `answer` is changed, the call's own code gives another


def with_change(variation: Variation, *changes: Change) -> Variation:
    """The new ones replace those that they would hide."""

    def is_hidden(old: Change, new: Change) -> bool:
        return old.site == new.site and new.key in (None, old.key) and old.path[: len(new.path)] == new.path

    return (*(old for old in variation if not any(is_hidden(old, new) for new in changes)), *changes)


def changed(choice: Choice, variation: Iterable[Change]) -> dict[str, Frozen]:
    answer = choice.answer
    for change in variation:
        if change.site == choice.site and change.key in (None, choice.key):
            answer = _with_value(answer, change.path, change.value)
    return answer


def value_at(whole: Frozen, path: Path) -> Frozen:
    for step in path:
        whole = _part(whole, step)
    return whole


def parts(value: Frozen, path: Path = ()) -> Iterator[tuple[Path, Frozen]]:
    """A value and those inside it that can be changed."""
    yield path, value
    steps: Iterable[str | int] = ()
    if isinstance(value, dict) and ":" in value.get(TAG, ":"):  # an object's fields, but not a date's
        steps = (name for name in value if not name.startswith(TAG))
    elif isinstance(value, list):
        steps = sorted({*range(len(value))[:_ITEMS_VARIED], *range(len(value))[-1:]})
    elif isinstance(value, str):
        steps = [JSON]
    for step in steps if len(path) < _DEEPEST else ():
        if (part := _part(value, step)) is not ABSENT:
            yield from parts(part, (*path, step))


def _part(whole: Frozen, step: str | int) -> Frozen:
    if step == JSON:
        found = _JSON_IN_TEXT.search(whole) if isinstance(whole, str) else None
        try:
            return json.loads(found[0], parse_constant=str) if found else ABSENT
        except ValueError:
            return ABSENT
    if isinstance(step, int):
        return whole[step] if isinstance(whole, list) and step < len(whole) else ABSENT
    return whole.get(step, ABSENT) if isinstance(whole, dict) else ABSENT


def _with_value(whole: Frozen, path: Path, value: Frozen) -> Frozen:
    """A path that leads nowhere changes nothing, except that its last step may add a key."""
    if not path:
        return value
    step, rest = path[0], path[1:]
    part = _part(whole, step)
    if part is ABSENT and (rest or step == JSON or not (isinstance(whole, dict) and isinstance(step, str))):
        return whole
    part = _with_value(part, rest, value)
    if step == JSON:
        return _JSON_IN_TEXT.sub(lambda _: json.dumps(part, ensure_ascii=False), whole, count=1)
    return [*whole[:step], part, *whole[step + 1 :]] if isinstance(step, int) else whole | {step: part}


def in_words(variation: Variation, choices: Sequence[Choice]) -> list[str]:
    """`choices` are those of the run that it led to. A change that the run never came to is left out."""
    lines = []
    for index, change in enumerate(variation):
        at_site = [one for one in choices if one.site == change.site]
        if choice := next((one for one in at_site if change.key in (None, one.key)), None):
            when = "every time" if change.key is None else f"time {at_site.index(choice) + 1}"
            where = f"in {choice.node}, " if choice.node else ""
            lines.append(
                where
                + _said(change, replace(choice, answer=changed(choice, variation[:index])))
                + f" ({when})" * (len(at_site) > 1)
            )
    return lines


def _said(change: Change, choice: Choice) -> str:
    if change.path == (ERROR,):
        return f"{choice.subject} {ERRORS[change.value]}"
    if change.path == (TOOL_CALLS,):
        return f"{choice.subject} calls {', '.join(call['name'] for call in change.value) or 'no tool'}"
    path = change.path[1:]
    if change.path[0] == TOOL_CALLS:
        path = (value_at(choice.answer, (*change.path[:2], "name")), *change.path[3:])
    elif change.path[0] == "status":
        path = change.path
    steps = (
        f"[{step}]" if isinstance(step, int) else f".{step}" for step in path if step not in (JSON, ABSENT)
    )
    name, old = "".join(steps).removeprefix("."), value_at(choice.answer, change.path)
    said = f"has {name} = {_shown(change.value)}" if name else f"is {_shown(change.value)}"
    if isinstance(old, str) and isinstance(change.value, str) and old and change.value.startswith(old):
        return (
            f"{choice.subject}{f': {name}' * bool(name)} also says {_shown(change.value[len(old) :].strip())}"
        )
    is_worth_showing = choice.is_recorded and old is not ABSENT and old != change.value
    return f"{choice.subject} {said}" + (f", not {_shown(old)}" if is_worth_showing else "")


def _shown(value: Frozen) -> str:
    text = json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}… ({len(text):,} characters)"
