"""Whether an earlier answer reaches a task's requests through certain keys of the state."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from harness.replay.recording import Call
from harness.values.frozen import HINTS, TAG, Frozen, dicts_in

_SHORTEST = 12  # characters; a shorter text may be there by chance
_COMPARED = 40  # an app may cut an answer short


def is_quoted(earlier: Iterable[Call], input: Frozen, keys: list[str], own: list[Call]) -> bool:
    asked = "\0".join(_texts([call.request for call in own]))
    held = "\0".join(_texts([input.get(key) for key in keys] if isinstance(input, dict) else input))
    openings = {text.strip()[:_COMPARED] for call in earlier for text in _answers(call)} if asked else ()
    return any(len(text) >= _SHORTEST and text in held and text in asked for text in openings)


def _answers(call: Call) -> Iterator[str]:
    yield from _texts(call.response)
    pieces = (part.get("content") for chunk in call.chunks or () for part in dicts_in(chunk))
    yield "".join(piece for piece in pieces if isinstance(piece, str))


def _texts(value: Frozen) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts([part for key, part in value.items() if key != TAG and key not in HINTS])
    elif isinstance(value, list):
        for part in value:
            yield from _texts(part)
