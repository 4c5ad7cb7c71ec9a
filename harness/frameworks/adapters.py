"""The list of adapters, and what is asked of all of them at once."""

from __future__ import annotations

import functools
from collections.abc import Callable

from harness.capture.recorder import Recorder
from harness.capture.tape import Tape
from harness.formats.outcome import Unported
from harness.frameworks import names, saved_threads
from harness.frameworks.agno.adapter import AgnoAdapter
from harness.frameworks.agno_port.adapter import AgnoPortAdapter
from harness.frameworks.langgraph.adapter import LangGraphAdapter
from harness.frameworks.protocol import Framework, Graph, Replay, Runner, RunWatcher, SavedThreads, Scheduling
from harness.observe.observer import Observer
from harness.patching.wrapping import when_imported

# The first that knows a thing gets it. LangGraph leads, so that a baseline needs nothing of our engine's.
# Agno comes after our engine, whose exports are Agno workflows too.
FRAMEWORKS: tuple[Framework, ...] = (
    LangGraphAdapter(),
    AgnoPortAdapter(),
    AgnoAdapter(),
)


def framework_of(thing: object) -> Framework | None:
    return next((framework for framework in FRAMEWORKS if framework.is_graph(thing)), None)


def is_builder(thing: object) -> bool:
    return hasattr(type(thing), "compile") and hasattr(type(thing), "add_node")


def is_graph(thing: object) -> bool:
    """Whether `runner_of` can run it. It may be uncompiled."""
    return is_builder(thing) or _framework_behind(thing) is not None


def runner_of(thing: Graph) -> Runner | None:
    """None if it is no graph. A builder is compiled first."""
    graph = thing.compile() if is_builder(thing) else thing
    framework = _framework_behind(graph)
    return None if framework is None else framework.runner(graph, FRAMEWORKS)


def when_loaded(action: Callable[[Framework], None]) -> None:
    """Call `action` with each adapter: now, or once the app has imported the package that it waits for."""

    def schedule(framework: Framework) -> None:
        if framework.waits_for is None:
            action(framework)
        else:
            when_imported(framework.waits_for, lambda _: action(framework))

    for framework in FRAMEWORKS:
        schedule(framework)


def observe(observer: Observer, scheduling: Scheduling | None = None) -> None:
    observer.on_run = functools.partial(saved_threads.note_run, observer)
    when_loaded(lambda framework: framework.observe(observer, scheduling))


def self_test(observer: Observer) -> str | None:
    return next(filter(None, (framework.self_test(observer) for framework in FRAMEWORKS)), None)


def record(recorder: Recorder) -> SavedThreads:
    """Set up a live run. What it returns fills up with the threads that the run finds in its savers."""
    threads: SavedThreads = {}
    when_loaded(_register_frames)
    when_loaded(lambda framework: framework.record(recorder))
    when_loaded(lambda framework: framework.record_storage(recorder, threads))
    return threads


def record_many(recorder: Recorder, watcher: RunWatcher) -> None:
    """Set up a process with many live runs."""
    when_loaded(_register_frames)
    when_loaded(lambda framework: framework.record(recorder))
    when_loaded(lambda framework: framework.watch_runs(recorder, watcher))


def share_stores(tape: Tape, *, is_live: bool) -> None:
    when_loaded(lambda framework: framework.share_stores(tape, is_live=is_live))


def identities(thing: object) -> list[object]:
    """`thing`, and what it shares with any graph that is a copy of it or has the same builder."""
    graph = thing if framework_of(thing) else getattr(thing, "bound", thing)
    framework = framework_of(graph)
    return [graph, *(framework.identities(graph) if framework else ())]


def renew(recorder: Recorder, old: Replay) -> None:
    """Set up a live run that has a replay's savers and stores."""
    when_loaded(lambda framework: framework.record(recorder))
    replay(old)


def replay(replay: Replay) -> None:
    when_loaded(_register_frames)
    when_loaded(lambda framework: framework.replay(replay))


def take_over() -> None:
    for framework in FRAMEWORKS:
        framework.take_over()


def overlap(plan: str | None) -> None:
    when_loaded(lambda framework: framework.overlap(plan))


def leave_to_langgraph(unported: Unported) -> None:
    when_loaded(lambda framework: framework.leave_to_langgraph(unported))


def _register_frames(framework: Framework) -> None:
    names.register_frames(framework.frames())


def _framework_behind(thing: object) -> Framework | None:
    """LangChain's `with_retry`, `with_types` and the like hold a graph as `bound`."""
    return framework_of(thing) or framework_of(getattr(thing, "bound", None))
