"""The details of a run's calls, from when each call begins until they are stored.

Those of the outermost calls go into the trace. A baseline never makes the calls inside a body, so it cannot
show what is steady in them. Their details are stored with them, and a body that runs again is held to all of
those, but for what a live call was seen to change, such as a model's count of its calls. Random values, times
and a library's own are left out of any detail already.
"""

from __future__ import annotations

import marshal
from collections.abc import Callable, Iterator, Mapping

from harness.capture.details.credentials import is_credential, label_of
from harness.formats.ledger import Problem
from harness.formats.outcome import SentSecret
from harness.formats.recording import Call, named
from harness.formats.trace import Detail, Place
from harness.secrets.scrubber import Secrets
from harness.values.frozen import Frozen

Parts = dict[str, Frozen]
Describe = Callable[[], Parts]
_Path = tuple[str, ...]

_PARTS = {
    "http": ("headers",),
    "mcp": ("connection",),
    "model": ("connection", "model", "config"),
    "embedding": ("connection", "model"),
    "tool": ("config",),
    "function": ("config",),
}
_SUMMARIES = {
    "headers": "is sent other headers",
    "connection": "has another endpoint or credential",
    "model": "has another class or other fields",
    "config": "gets other callbacks, tags or config",
}
_CHANGES = "<changed by calls>"


class DetailLog:
    """Equal parts are one object, here and in what it gives."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._shared: dict[bytes, Frozen] = {}
        self._changed: dict[_Path, set[_Path]] = {}  # by a part's owner
        self._stored: dict[tuple[int, _Path], tuple[Frozen, list[tuple[str, str]]]] = {}
        # A replay's own marks are hashes, which are far longer than a recording's numbers.
        self.is_recorded: Callable[[str], bool] = lambda mark: 0 < len(mark) < len("<secret #000000000000>")

    def take(self, call: Call, describe: Describe | None) -> Parts:
        try:
            parts = describe() if describe else {}
        except Exception as error:  # from an object of the app's; its run must go on
            parts = dict.fromkeys(_PARTS[call.kind], f"<unreadable: {type(error).__name__}>")
        return {part: self._shared.setdefault(_key_of(value), value) for part, value in parts.items()}

    def note_changes(self, call: Call, before: Parts, describe: Describe) -> None:
        """What the real function of a call changes is its state, and no setting."""
        for part, value in self.take(call, describe).items():
            if value is not before.get(part, value) and isinstance(value, dict):
                self._changed.setdefault(_owner(call, part), set()).update(_changed(before[part], value, ()))

    def note_changes_in(self, recorded: Call) -> None:
        """Likewise, for a call that is not made again."""
        for part, value in recorded.details.items():
            self._changed.setdefault(_owner(recorded, part), set()).update(_marked_as_changed(value, ()))

    def stored(self, call: Call, parts: Parts) -> Parts:
        """Without secrets. Ask only once the run is over, when all of those are known."""
        return {part: self._labelled(call, part, value)[0] for part, value in parts.items()}

    def differences(self, recorded: Call, parts: Parts, place: Place) -> Iterator[Problem]:
        """How a call inside a body that runs again is unlike the recorded one."""
        for part, value in self._secrets.scrub(self.stored(recorded, parts)).items():
            expected = recorded.details.get(part, value)
            if (actual := _with_changes_marked_as_in(expected, value)) != expected:
                yield Problem(
                    "changed", place, f"{named(recorded)} {_SUMMARIES[part]}", actual, expected, part=part
                )

    def for_the_trace(
        self, calls: list[Call], made: Mapping[int, tuple[Place, Parts]]
    ) -> tuple[list[Detail], list[SentSecret]]:
        """`made` goes by position in `calls`. Whether a call had to be made is for the ledger to say."""
        details, sent = [], []
        for position, call in enumerate(calls):
            place, parts = made.get(position, (call.place, {}))
            for part in _PARTS[call.kind]:
                value, digests = self._labelled(call, part, parts.get(part))
                summary = f"{named(call)} {_SUMMARIES[part]}"
                details.append(
                    Detail(f"call {position}", part, summary, place, value, is_unknown=value is None)
                )
                sent += [SentSecret(position, path, digest) for path, digest in digests]
        return details, sent

    def _labelled(self, call: Call, part: str, value: Frozen) -> tuple[Frozen, list[tuple[str, str]]]:
        owner, digests = _owner(call, part), []

        def labelled(node: Frozen, path: str) -> Frozen:
            if is_credential(node):
                label, digest = label_of(node["secret"], self._secrets, self.is_recorded)
                digests.extend([(path, digest)] if digest else [])
                return node["scheme"] + label
            if isinstance(node, dict):
                return {name: labelled(held, f"{path}.{name}") for name, held in node.items()}
            if not isinstance(node, list):
                return node
            items = [labelled(item, path) for item in node]
            return sorted(items) if items and all(map(is_credential, node)) else items

        if (id(value), owner) not in self._stored:
            steady = value
            for path in sorted(self._changed.get(owner, ())):
                steady = _with_change_marked(steady, path)
            self._stored[id(value), owner] = labelled(steady, part), digests
        return self._stored[id(value), owner]


def steady_parts(live: Parts, replayed: Parts) -> Parts:
    """`live`, with what a replay had otherwise marked so that `differences` passes over it."""
    for path in list(_changed(live, live | replayed, ())):
        live = _with_change_marked(live, path)
    return live


def _with_changes_marked_as_in(recorded: Frozen, value: Frozen) -> Frozen:
    if not (isinstance(recorded, dict) and isinstance(value, dict)):
        return value
    marked = {name: held for name, held in recorded.items() if held == _CHANGES}
    return {
        name: _with_changes_marked_as_in(recorded.get(name), held) for name, held in value.items()
    } | marked


def _key_of(value: Frozen) -> bytes:
    try:
        return marshal.dumps(value, 2)  # exact about types, and version 2 ignores identity
    except ValueError:  # a subclass of `str`, say
        return ascii(value).encode()


def _owner(call: Call, part: str) -> _Path:
    """All calls share a config, but each model has its own fields."""
    return (part,) if part == "config" else (part, call.name)


def _changed(before: Frozen, after: Frozen, path: _Path) -> Iterator[_Path]:
    if isinstance(before, dict) and isinstance(after, dict) and not is_credential(before):
        for name in before | after:
            yield from _changed(before.get(name), after.get(name), (*path, name))
    elif before != after:
        yield path


def _marked_as_changed(value: Frozen, path: _Path) -> Iterator[_Path]:
    if value == _CHANGES:
        yield path
    for name, held in value.items() if isinstance(value, dict) else ():
        yield from _marked_as_changed(held, (*path, name))


def _with_change_marked(value: Frozen, path: _Path) -> Frozen:
    if not path:
        return _CHANGES
    if not isinstance(value, dict) or (len(path) > 1 and path[0] not in value):
        return value
    return value | {path[0]: _with_change_marked(value.get(path[0]), path[1:])}
