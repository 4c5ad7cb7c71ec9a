"""The files, rows and printed text of a run as details, and how details are gathered for a comparison.

`details_in` gives one for each file, for each task's output and for each task's statements on a database.
That is the form that `Trace.unsteady` keeps. `Layout` then merges them as far as the two sides need: tasks
count only if both have the same ones, and order only where nothing concurrent decides it.
"""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from harness.formats.port import Port
from harness.formats.trace import (
    AFTER,
    SAVERS,
    TASK_PARTS,
    TASKS,
    THREADS,
    Detail,
    FileState,
    Place,
    Run,
    Trace,
    Written,
    nested_prefix,
)
from harness.formats.workflow_trace import AGNO, EXPORTED, is_hand_written
from harness.values.frozen import Digests, Frozen, map_text

# Rules name these, so they are unlike any usual key of a state.
_FILES, _ROWS, _STDOUT = "written_files", "written_rows", "stdout"
_MODES, _GIVEN = "file_modes", "given_files"
_SUMMARIES = {
    _FILES: "other files are written",
    _MODES: "a file gets other permissions",
    SAVERS: "threads are saved in another database, so those saved before are lost",
    _GIVEN: "a file has other content when it is read by",
    _ROWS: "other rows are written",
    _STDOUT: "something else is printed",
}
_OUTSIDE = Place([AFTER])
_NOT_IN_TEXT = re.compile(r"[\x00-\x06\x0e-\x1a]")
_IN_MEMORY = {"is_durable": False}
_FOLDER, _ABSENT = {"kind": "folder"}, {"kind": "absent"}
_NO_CONTENT = (None, {"appended": None})


def details_in(trace: Trace) -> list[Detail]:
    written = trace.written or Written()
    statements = defaultdict(list)
    for one in written.statements:
        statement = {"sql": one.sql} | ({} if one.parameters is None else {"parameters": one.parameters})
        statements[one.task or "", one.database].append(statement)
    rows: dict[str, dict[str, Frozen]] = defaultdict(dict)
    for (task, database), made in statements.items():
        rows[task][database] = made
    found = [
        *((_FILES, file.path, _content(file)) for file in written.files if file.kind != "mode"),
        *((_MODES, file.path, file.mode) for file in written.files if file.mode),
        *((_GIVEN, call, _by_name(files)) for call, files in written.given.items()),
        *((SAVERS, kind, databases) for kind, databases in written.savers.items()),
        *((_ROWS, task, made) for task, made in rows.items()),
        *((_STDOUT, task, text) for task, text in written.printed.items()),
    ]
    own = [Detail(key, part, _SUMMARIES[part], _OUTSIDE, value) for part, key, value in found]
    return [*(trace.details or ()), *own]


def _by_name(files: list[FileState]) -> Frozen:
    named = defaultdict(list)
    for file in files:
        named[file.path].append(_content(file))
    return {name: contents[0] if len(contents) == 1 else contents for name, contents in named.items()}


def _content(file: FileState) -> Frozen:
    if file.kind != "file":
        return {"kind": file.kind} | ({"to": file.text} if file.text else {})
    content: Frozen = {"digest": file.digest} if file.digest else file.text
    if file.text and _NOT_IN_TEXT.search(file.text):  # it has no lines or words, so it is steady or not
        content = {"digest": Digests().of(file.text)}
    return {"appended": content} if file.is_appended else content


class Layout:
    """How the details of a reference and a candidate are merged, so that they can be held side by side."""

    def __init__(self, expected: Trace, actual: Trace, port: Port) -> None:
        self._expected, self._is_on_agno = expected, bool(actual.engines() & {AGNO, EXPORTED})
        self._written = [trace.written or Written() for trace in (expected, actual)]
        self._contents = {one.path: _content(one) for one in self._written[0].files if one.kind == "file"}
        runs = [run for trace in (expected, actual) for _, run in trace.all_runs()]
        parallel = [run for run in runs if any(len(step.tasks) > 1 for step in run.steps)]
        # Graphs that start side by side are numbered in any order, and their tasks' names with them.
        self._has_racing_runs = any(run.sequence_id for run in runs)
        self._is_by_task = not (port.compare == "writes" or is_hand_written(actual) or self._has_racing_runs)
        self._concurrent = {task for written in self._written for task in written.concurrent}
        self._has_races = bool(parallel or self._has_racing_runs or self._concurrent)
        # The reader of a stream gets the events of parallel tasks in any order.
        if any(run.events for run in parallel) or self._has_racing_runs:
            self._concurrent.add("")
        self._places = dict(_tasks(expected.runs, Place([]))) if self._is_by_task else {}

    def of_candidate(self, details: list[Detail]) -> list[Detail]:
        """A port may keep for longer a thread that the original keeps in memory, since nothing is lost."""
        saved = [one.value for one in self._expected.details or () if one.part == THREADS]
        return self.merged(
            dataclasses.replace(one, value=in_memory)
            if one.part == THREADS
            and one.value not in saved
            and (in_memory := one.value | _IN_MEMORY) in saved
            else one
            for one in map(self._as_far_as_shown, self._at_the_originals_home(details))
        )

    def with_contents(self, stored: list[Detail]) -> Iterator[Detail]:
        """A file whose content a stored trace lacks is given the baseline's, if there is one."""
        for one in stored:
            is_lacking = one.part == _FILES and one.value in _NO_CONTENT
            yield dataclasses.replace(one, value=self._contents.get(one.key)) if is_lacking else one

    def _as_far_as_shown(self, detail: Detail) -> Detail:
        """A stored trace lacks some files' content. Threads may move to a saver of another kind."""
        ours, theirs = self._written
        if detail.part == _FILES and (content := self._contents.get(detail.key, "")) in _NO_CONTENT:
            return dataclasses.replace(detail, value=content) if detail.value != _ABSENT else detail
        if detail.part == SAVERS and theirs.savers.keys() - ours.savers.keys():
            kept = ours.savers.get(detail.key, [])
            return dataclasses.replace(detail, value=kept) if set(detail.value) <= set(kept) else detail
        return detail

    def _at_the_originals_home(self, details: list[Detail]) -> Iterable[Detail]:
        """A port in a folder of its own keeps beside itself what the original keeps beside itself."""
        ours, theirs = (written.home.split("/") for written in self._written)
        while len(ours) > 1 and len(theirs) > 1 and ours[-1] == theirs[-1]:
            ours, theirs = ours[:-1], theirs[:-1]
        home, moved = "/".join(ours), "/".join(theirs)
        used = repr([(one.key, one.value) for one in details_in(self._expected) if one.part in _SUMMARIES])
        folder = re.compile(rf"(?<![\w./-]){re.escape(moved)}(?![\w-]|\.\w)")
        if not home or not moved or home == moved or folder.search(used):
            return details

        def back(value: Frozen) -> Frozen:
            return map_text(value, lambda text: folder.sub(lambda _: home, text))

        return (
            dataclasses.replace(one, key=back(one.key), value=back(one.value))
            if one.part in _SUMMARIES
            else one
            for one in details
        )

    def merged(self, details: Iterable[Detail]) -> list[Detail]:
        by_part: dict[str, list[Detail]] = defaultdict(list)
        for detail in details:
            by_part[TASKS if detail.part in TASK_PARTS else detail.part].append(detail)  # in order of time
        if not self._is_by_task:
            by_part.pop(TASKS, None)
        return [
            *self._threads(by_part.pop(THREADS, [])),
            *self._files(by_part.pop(_FILES, [])),
            *self._modes(by_part.pop(_MODES, [])),
            *self._given(by_part.pop(_GIVEN, [])),
            *self._savers(by_part.pop(SAVERS, [])),
            *self._by_task(_ROWS, by_part.pop(_ROWS, [])),
            *self._by_task(_STDOUT, by_part.pop(_STDOUT, [])),
            *itertools.chain(*by_part.values()),
        ]

    def _threads(self, details: list[Detail]) -> Iterator[Detail]:
        """What is repeated is dropped: one way to delete calls another, and an edit is no run on Agno."""
        if not details:
            return
        is_ordered = not self._has_racing_runs and all(one.is_ordered for one in details)
        events: list[Frozen] = []
        for event in (one.value for one in details):
            is_once = not is_ordered or "is_durable" not in event
            if event not in (_since_saved(events) if is_ordered else events) * is_once + events[-1:]:
                events.append(event)
        yield dataclasses.replace(details[0], key="", place=_OUTSIDE, value=events, is_ordered=is_ordered)

    def _files(self, details: list[Detail]) -> Iterator[Detail]:
        """They share a dict, since a file's name may be noise. Agno makes the folder of a database itself."""
        logs = {_kind_of_file(path) for written in self._written for path in written.logs if self._has_races}
        kept = [one for one in details if not (self._is_on_agno and one.value == _FOLDER)]
        for is_ordered in (True, False):
            files = {one.key: one.value for one in kept if (_kind_of_file(one.key) in logs) != is_ordered}
            yield Detail(str(is_ordered), _FILES, _SUMMARIES[_FILES], _OUTSIDE, files, is_ordered)

    def _modes(self, details: list[Detail]) -> Iterator[Detail]:
        if all(written.has_modes for written in self._written):
            yield Detail("", _MODES, _SUMMARIES[_MODES], _OUTSIDE, {one.key: one.value for one in details})

    def _given(self, details: list[Detail]) -> Iterator[Detail]:
        """No stored trace has them. A port in a folder of its own may have written a file beside itself."""
        ours, theirs = self._written
        for one in (one for one in details if one.key in ours.given):
            absent = {file.path for file in theirs.given.get(one.key, ()) if file.kind == "absent"}
            unknown = absent if ours.home != theirs.home else set()
            files = {name: content for name, content in one.value.items() if name not in unknown}
            summary = f"{one.summary} {one.key}"
            yield dataclasses.replace(one, summary=summary, value=files, is_ordered=not self._has_races)

    def _savers(self, details: list[Detail]) -> Iterator[Detail]:
        """Only a kind that both sides use: moving to another is a decision, and not a slip."""
        return (one for one in details if all(one.key in written.savers for written in self._written))

    def _by_task(self, part: str, details: list[Detail]) -> Iterator[Detail]:
        in_tasks = []
        for detail in details:
            if self._is_by_task or (not detail.key and self._is_alike_outside(part)):
                place = self._places.get(detail.key, _OUTSIDE)
                yield dataclasses.replace(detail, place=place, is_ordered=detail.key not in self._concurrent)
            else:
                in_tasks.append(detail.value)
        if in_tasks:
            pooled: Frozen = (
                "\n".join(text.removesuffix("\n") for text in in_tasks) if part == _STDOUT else {}
            )
            for database, statements in (item for one in in_tasks if part == _ROWS for item in one.items()):
                pooled[database] = [*pooled.get(database, ()), *statements]
            yield Detail("all tasks", part, _SUMMARIES[part], _OUTSIDE, pooled, is_ordered=False)

    def _is_alike_outside(self, part: str) -> bool:
        """Whether the port has moved nothing into or out of its tasks, so that the rest keeps its order."""
        if part == _STDOUT:
            return len({written.printed.get("", "").count("\n") for written in self._written}) == 1
        return len({sum(not one.task for one in written.statements) for written in self._written}) == 1


def _since_saved(events: list[Frozen]) -> list[Frozen]:
    return list(itertools.takewhile(lambda event: "is_durable" not in event, reversed(events)))


def _kind_of_file(path: str) -> str:
    """What stays the same where a name holds a time or an id, or the port is in another folder."""
    return re.sub(r"\w*\d[\w-]*", "0", path.rpartition("/")[2])


def _tasks(runs: list[Run], caller: Place) -> Iterator[tuple[str, Place]]:
    """Each by the name that `Place.task` gives it."""
    for index, run in enumerate(runs):
        visits = Counter[str]()
        for number, step in enumerate(run.steps):
            for position, task in enumerate(step.tasks):
                name = f"{caller.task + '/' if caller.task else ''}{index}/{task.node}#{visits[task.node]}"
                visits[task.node] += 1
                node = (nested_prefix(caller.node) if caller.node else "") + task.node
                place = Place([*caller.address, index, number, position], step.number, node, name)
                yield name, place
                yield from _tasks(task.runs, place)
