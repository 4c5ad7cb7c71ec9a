"""Importing a LangGraph saver's threads. Each is converted and verified in memory, and then written whole."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from agno_port.bridges.langgraph.thread_import.namespace_graphs import NamespaceGraphs
from agno_port.bridges.langgraph.thread_import.source_saver import CannotImport, SourceSaver
from agno_port.bridges.langgraph.thread_import.staging import StagedThread
from agno_port.checkpoint import backups
from agno_port.checkpoint.backups import Outcome, Threads
from agno_port.checkpoint.log.chain import reading
from agno_port.checkpoint.log.saver import LogSaver
from agno_port.checkpoint.log.thread_copy import ThreadCopy
from agno_port.errors import ConflictError, StorageError
from harness.values.differences import differences

_LONGEST_DIFFERENCE = 300  # characters


def import_threads(
    source: Any,
    destination: LogSaver,
    graph: Any,
    threads: Threads = None,
    *,
    replace: bool = False,
    lenient: bool = False,
) -> list[Outcome]:
    """Bring threads from any LangGraph saver to one of ours. `graph` is the app's, as LangGraph builds it.

    `lenient` also takes a thread that LangGraph itself reads only in part: one with a node or a key that
    the graph has lost, or with an object whose class cannot be found.
    """
    return list(Importer(source, graph, lenient=lenient).run(destination, threads, replace=replace))


class Importer:
    """Imports the threads of one saver, and yields what became of each as it goes."""

    def __init__(self, source: Any, graph: Any, *, lenient: bool) -> None:
        self._graphs = NamespaceGraphs(graph)
        self._source = SourceSaver(source, self._graphs.allowed_classes())
        self._is_lenient = lenient

    def run(self, destination: LogSaver, threads: Threads, *, replace: bool) -> Iterator[Outcome]:
        backups.require_ours(destination)
        for thread in backups.chosen(threads, self._source.threads):
            try:
                outcome = self._import(thread, destination, replace)
            except (CannotImport, StorageError, ConflictError) as error:
                outcome = Outcome(thread, "failed", str(error))
            except Exception as error:  # the source's driver and the app's reducers may raise anything
                outcome = Outcome(thread, "failed", f"{type(error).__name__}: {error}")
            yield outcome

    def _import(self, thread: str, destination: LogSaver, may_replace: bool) -> Outcome:
        if not (ids := self._source.checkpoint_ids(thread)):
            raise CannotImport(backups.NOT_IN_SOURCE)
        staged = StagedThread(self._source, thread, ids, destination.envelope)
        staged.fill(self._graphs, is_lenient=self._is_lenient)
        new, old = ThreadCopy.of(staged.saver, thread), ThreadCopy.of(destination, thread)
        assert new is not None
        if old is not None and not may_replace:
            old.check()
            if not _events(new) <= _events(old):
                raise CannotImport(backups.IN_THE_WAY)
            return Outcome(thread, "unchanged")
        for where, expected, actual in staged.comparisons():
            if found := differences(expected, actual):
                shown = str(found[0])[:_LONGEST_DIFFERENCE]
                raise CannotImport(f"at {where}, LangGraph and the copy differ: {shown}")
        if self._source.checkpoint_ids(thread) != ids:
            raise CannotImport("a run changed it while it was read")
        new.write_to(destination, old)
        return Outcome(thread, "copied" if old is None else "replaced")


def _events(copy: ThreadCopy) -> set[tuple[Any, ...]]:
    """What has happened on a thread. Two imports of it do not give the same bytes, but they do give these."""
    events: set[tuple[Any, ...]] = set()
    with reading(copy.thread):
        for namespace in copy.namespaces:
            chain, (_, first, stop) = copy.chain(namespace), copy.extent(namespace)
            for number, notes in chain.notes(first, stop, log_stop=stop).items():
                events.add(place := (namespace, chain.record(number)["id"]))
                for note in notes:
                    counts = (len(note.get(name, ())) for name in ("writes", "goto", "sends", "answers"))
                    marks = (name in note for name in ("finished", "interrupts", "error"))
                    events.add((*place, note["task"], *counts, *marks))
    return events
