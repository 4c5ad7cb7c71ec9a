"""Whether an earlier answer reaches a task's requests through certain keys of the state."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice

from harness.formats.recording import Call
from harness.values.frozen import HINTS, TAG, Frozen, dicts_in

_SHORTEST = 12  # characters; a shorter text may be there by chance
_COMPARED = 40  # an app may cut an answer short


def is_quoted(earlier: Iterable[Call], input: Frozen, keys: list[str], own: list[Call]) -> bool:
    asked = "\0".join(_texts([call.request for call in own]))
    held = "\0".join(_texts([input.get(key) for key in keys] if isinstance(input, dict) else input))
    return bool(asked) and any(text in held and text in asked for call in earlier for text in _samples(call))


def _samples(call: Call) -> Iterator[str]:
    """Of each text in its answer, the first stretch that is no echo of its request."""
    asked = "\0".join(_texts(call.request))
    for text in map(str.strip, _answers(call)):
        stretches = (text[start : start + _COMPARED] for start in range(0, len(text), _COMPARED))
        yield from islice((one for one in stretches if len(one) >= _SHORTEST and one not in asked), 1)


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
