"""The ids and timings in which two live runs of an unchanged app differ.

A replay repeats these, so a check never meets them. Each is known by where it came from, and never by its
look alone: the recording's own draws, the period in which it ran, a provider's notes on its answer, or a
header.
"""

from __future__ import annotations

import bisect
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from harness.formats.readings import NS, Readings, drawn_ids
from harness.formats.recording import Call, Recording, with_inner_calls
from harness.formats.usage import is_model_call, json_in
from harness.values.agno_messages import is_agno_message
from harness.values.frozen import Frozen, TextMap, found_in, kind_of
from harness.values.ids import UUID, is_message_dict

NUMBERED = re.compile(r"<(id|uuid|hex\d+|name) \d+>")  # the first is `canonical`'s

_DRAWN = re.compile(rf"{UUID}|(?<![0-9a-f])[0-9a-f]{{8,32}}(?![0-9a-f])")
_TIME = re.compile(
    r"(?P<iso>\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d)(?:\.\d+|,\d{3}\b)?"
    r"|(?P<http>[A-Z][a-z]{2}, \d\d [A-Z][a-z]{2} \d{4} \d\d:\d\d:\d\d GMT)"
    r"|(?<![\w.])(?P<epoch>\d{10})(?:\.\d+|(?:\d{3}){1,3})?\b",
    re.ASCII,
)
_UNITS = 1, 10**3, 10**6, NS  # in a second
_UNTIMED = 5  # seconds that a run may spend outside its calls
# The ports that a system hands out by itself start here.
_FIRST_FREE_PORT = 32768
_LOCAL_PORT = re.compile(r"(?:(?<=127\.0\.0\.1:)|(?<=localhost:)|(?<=\[::1\]:))\d{5}\b")
_PROVIDERS_NOTE = re.compile(
    r"id|(request|response)_?id|system_fingerprint|obfuscation|(created|completed)(_at)?|createTime"
    r"|(\w+_)?(duration|time)|time_to_first_token|timings|timer|latencyMs|HTTPHeaders",
    re.IGNORECASE,
)
_PASSING_HEADER = re.compile(
    r"(date|age|expires|set-cookie|content-length|server-timing|cf-ray|traceparent|x-runtime|x-amz-(cf-id|id-2)"
    r"|[\w-]*(request-?id|trace-id|correlation-id|ratelimit-(remaining|reset)[\w-]*|-time|-ms)):",
    re.IGNORECASE,
)
_ID_KEYS = ("id", "call_id", "item_id")
_ARGUMENTS = ("input", "args", "arguments")  # what a model passes to a tool is data, whatever its keys
_SHORTEST_ID = 12
_MOST_READINGS_APART = 20  # between the start and the end of a duration
_ROUNDING = 5e-7  # of a difference between two values of `time.time()`


def answer_of(call: Call) -> Frozen:
    """Its response or its chunks, without what the server says about this one delivery."""
    answer = call.response if call.chunks is None else call.chunks
    if call.kind == "http" and isinstance(answer, dict):
        answer = _without_delivery(answer)
        if events := _events(call):
            answer["body"] = list(map(_without_notes, events)) if len(events) > 1 else _without_notes(*events)
    elif call.kind == "model":
        return list(map(_of_model, answer)) if isinstance(answer, list) else _of_model(answer)
    return answer


class Incidental:
    """What either of two recordings drew or read, so that equal values stay equal."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self._readings = [one.readings for one in recordings if one.readings]
        calls = (call for one in recordings for call in with_inner_calls(one.calls))
        self._names = {id for call in calls for id in _ids_of_provider(_events(call))}
        self._seconds: set[int] = set()
        self._durations: list[float] = []
        for readings in self._readings:
            self._note(readings)
        self._durations.sort()
        self._periods = list(filter(None, map(_period, recordings)))
        self._offsets = {0, *(readings.zone.offset for readings in self._readings if readings.zone)}

    def _note(self, readings: Readings) -> None:
        for sequence in readings.sequences.values():
            self._names.update(sequence.generated.get("tempfile", ()))
            for clock, steps in sequence.clocks.items():
                times = list(itertools.accumulate(steps))
                for position, end in enumerate(times):
                    starts = times[max(position - _MOST_READINGS_APART, 0) : position]
                    self._durations += [(end - start) / NS for start in starts]
                if clock.partition(" ")[0] == "time":
                    self._seconds.update((readings.start.get("time", 0) + time) // NS for time in times)

    def _is_of_a_run(self, second: int) -> bool:
        return second in self._seconds or any(second in period for period in self._periods)

    def _of_time(self, time: re.Match[str]) -> str:
        if time["epoch"]:
            return "<time>" if self._is_of_a_run(int(time["epoch"])) else time[0]
        try:
            read = datetime.fromisoformat(time["iso"]) if time["iso"] else parsedate_to_datetime(time["http"])
        except ValueError:
            return time[0]
        local = int(read.replace(tzinfo=UTC).timestamp())
        return "<time>" if any(self._is_of_a_run(local - offset) for offset in self._offsets) else time[0]

    def removed_from(self, values: Frozen, message_ids: Iterable[str]) -> Frozen:
        """Ids are numbered in order of appearance, except `message_ids`, which are left to `canonical`."""
        found = found_in(values, _DRAWN)
        own = {part for id in message_ids for part in (id, *_DRAWN.findall(id))}
        drawn = {id for readings in self._readings for id in drawn_ids(readings, found)} - own
        names = re.compile("|".join(map(re.escape, sorted(self._names - own, reverse=True))) or "(?!)")
        numbers: dict[str, int] = {}

        def numbered(kind: str, id: str) -> str:
            return f"<{kind} {numbers.setdefault(id, len(numbers) + 1)}>"

        def of_draw(id: re.Match[str]) -> str:
            return (
                numbered("uuid" if "-" in id[0] else f"hex{len(id[0])}", id[0]) if id[0] in drawn else id[0]
            )

        def of_text(text: str) -> str:
            text = _DRAWN.sub(of_draw, names.sub(lambda name: numbered("name", name[0]), text))
            text = _LOCAL_PORT.sub(
                lambda port: "<port>" if int(port[0]) >= _FIRST_FREE_PORT else port[0], text
            )
            return _TIME.sub(self._of_time, text)

        return _Walk(of_text, self).of(values)

    def of_number(self, number: float) -> Frozen:
        if NS < number < 2**63 and any(self._is_of_a_run(int(number // unit)) for unit in _UNITS):
            return "<time>"
        if round(number, 8) != number:  # a rounded one may be data that equals a duration by luck
            nearest = bisect.bisect_left(self._durations, number - _ROUNDING)
            if nearest < len(self._durations) and self._durations[nearest] <= number + _ROUNDING:
                return "<duration>"
        return number


class _Walk(TextMap):
    """Changes numbers and the provider's notes in messages too."""

    def __init__(self, change: Callable[[str], str], incidental: Incidental) -> None:
        super().__init__(change)
        self._incidental = incidental
        self._messages: dict[int, tuple[Frozen, Frozen]] = {}

    def of(self, value: Frozen) -> Frozen:
        if type(value) in (int, float):
            return self._incidental.of_number(value)
        if isinstance(value, dict) and (notes := _key_of_notes(value)) in value:
            if id(value) not in self._messages:
                self._messages[id(value)] = value, value | {notes: _without_notes(value[notes], kept="id")}
            value = self._messages[id(value)][1]
        if isinstance(value, dict) and _is_held_by_an_error(value):
            value = _without_delivery(value)
        changed = super().of(value)
        if isinstance(value, dict) and len(changed) < len(value):  # times as keys must not replace each other
            return {f"{self.of(key)} {at}": self.of(held) for at, (key, held) in enumerate(value.items(), 1)}
        return changed


def _period(recording: Recording) -> range | None:
    """The seconds in which it ran. Servers and the bodies of tools read the clock too, unrecorded."""
    try:
        end = int(datetime.fromisoformat(recording.origin.recorded_at).timestamp())
        return range(end - int(sum(call.seconds for call in recording.calls)) - _UNTIMED, end + 2)
    except (ValueError, OverflowError):
        return None


def _is_held_by_an_error(node: dict[str, Frozen]) -> bool:
    """Whether it is a part of an HTTP exchange, as the recorder stores those."""
    return "module" in node and "kind" in node and isinstance(node.get("headers"), list)


def _without_delivery(response: dict[str, Frozen]) -> dict[str, Frozen]:
    kept = {key: held for key, held in response.items() if key not in ("sizes", "seconds", "extras")}
    headers = [line for line in response.get("headers", ()) if not _PASSING_HEADER.match(str(line))]
    return kept | {"headers": headers}


def _key_of_notes(node: dict[str, Frozen]) -> str | None:
    if is_agno_message(node):
        return "metrics"
    return "response_metadata" if kind_of(node) == "message" or is_message_dict(node) else None


def _of_model(part: Frozen) -> Frozen:
    if not isinstance(part, dict):
        return part
    notes = {key: _without_notes(part[key]) for key in ("llm_output", "info") if key in part}
    return part | notes | {key: list(map(_of_model, part[key])) for key in ("generations",) if key in part}


def _without_notes(value: Frozen, *, kept: str = "", depth: int = 2) -> Frozen:
    """What the model said lies deeper, or in a list."""
    if not depth or not isinstance(value, dict):
        return value
    return {
        key: held if key in _ARGUMENTS else _without_notes(held, depth=depth - 1)
        for key, held in value.items()
        if key == kept or not _PROVIDERS_NOTE.fullmatch(key)
    }


def _events(call: Call) -> list[Frozen]:
    """The JSON in a model's answer over HTTP."""
    if call.kind != "http" or not isinstance(call.response, dict) or not is_model_call(call):
        return []
    return list(json_in(call.response.get("body", "")))


def _ids_of_provider(value: Frozen) -> Iterator[str]:
    for key, held in value.items() if isinstance(value, dict) else enumerate(value):
        if key in _ID_KEYS and isinstance(held, str) and len(held) >= _SHORTEST_ID:
            yield held
        elif isinstance(held, dict | list) and key not in _ARGUMENTS:
            yield from _ids_of_provider(held)
