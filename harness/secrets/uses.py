"""Finding a variable's short secret in places that do not name it one.

A live run cannot tell the password `admin` from the word. A replay can, since it has a stand-in for the
password: wherever it shows that variable's mark and the live run a short text, that text was the secret.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from harness.formats import storage
from harness.formats.ledger import Problem
from harness.formats.recording import Recording
from harness.formats.trace import Trace
from harness.secrets.chunks import Path
from harness.secrets.marks import MARK, OPENING, variable_of, variables_named_in
from harness.values.frozen import Frozen, map_text

_SHORT = r"[^<>\n]{1,15}?"  # a longer secret was replaced everywhere


def with_uses_marked(recording: Recording, live: Trace, replay: Trace, problems: Iterable[Problem]) -> Trace:
    """`live` with marks for those texts, or `live` itself if neither it nor `recording` had any.

    The recording's requests and statements are changed in place.
    """
    has_changed = False
    for problem in problems:
        uses = _Uses()
        uses.marked(problem.nearest, problem.request)
        for call in recording.calls if uses.found else ():
            if call.place.task == problem.place.task and _holds_all(call.request, uses.found):
                for path, (_, new) in uses.found.items():
                    call.request = _with_text(call.request, path, new)
                has_changed = True
                break
    uses, replayed = _Uses(), storage.plain(replay)
    marked = uses.marked(storage.plain(live), replayed if variables_named_in(replayed) else None)
    written = dict(texts for path, texts in uses.found.items() if path[:2] == ("written", "statements"))
    for query in (query for database in recording.databases for query in database.queries if query.writes):
        query.sql, query.parameters = map_text(
            [query.sql, query.parameters], lambda one: written.get(one, one)
        )
    return storage.adapter(Trace).validate_python(marked) if has_changed or uses.found else live


class _Uses:
    def __init__(self) -> None:
        self.found: dict[Path, tuple[str, str]] = {}  # the live text and the replay's
        self._done: dict[tuple[int, int], tuple[Frozen, Frozen, Frozen]] = {}

    def marked(self, live: Frozen, replayed: Frozen, path: Path = ()) -> Frozen:
        if isinstance(live, str) and isinstance(replayed, str) and _differ_by_a_secret(live, replayed):
            self.found[path] = (live, replayed)
            return replayed
        if type(live) is not type(replayed) or not isinstance(live, (dict, list)):
            return live
        if (key := (id(live), id(replayed))) not in self._done:
            result = live.copy()
            steps = live.keys() & replayed if isinstance(live, dict) else range(min(len(live), len(replayed)))
            for step in steps:
                result[step] = self.marked(live[step], replayed[step], (*path, step))
            self._done[key] = (result, live, replayed)  # holding them keeps their ids from passing to others
        return self._done[key][0]


def _differ_by_a_secret(live: str, replayed: str) -> bool:
    if OPENING not in replayed or live == replayed:
        return False
    position, texts = 0, MARK.split(replayed)[::3]
    for before, mark, after in zip(texts, MARK.finditer(replayed), texts[1:], strict=False):
        position += len(before) if live.startswith(before, position) else len(live)
        either = re.escape(mark[0]) + (f"|{_SHORT}" if variable_of(mark[0]) else "")
        follows = re.escape(after[:20]) or r"\Z|<"
        if not (found := re.compile(f"(?:{either})(?={follows})").match(live, position)):
            return False
        position = found.end()
    return live[position:] == texts[-1]


def _holds_all(request: Frozen, found: dict[Path, tuple[str, str]]) -> bool:
    return all(_at(request, path) == old for path, (old, _) in found.items())


def _at(value: Frozen, path: Path) -> Frozen:
    try:
        return _at(value[path[0]], path[1:]) if path else value
    except (LookupError, TypeError):
        return None


def _with_text(value: Frozen, path: Path, text: str) -> Frozen:
    if not path:
        return text
    copy = value.copy()
    copy[path[0]] = _with_text(value[path[0]], path[1:], text)
    return copy
